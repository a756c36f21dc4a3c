"""The steps by which a tree grows: a node is searched, and is then split or stays a leaf.

`TreeGrower` takes them on rows in memory, and `CountedGrower` on counts from a database.
"""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Floats
from rulekit.induction.criteria import TOLERANCE
from rulekit.induction.histograms import Block, HistogramBlock, less_others, make_blocks
from rulekit.induction.rows import UNPLACED, Rows, Split, TrainingSet, partition_rows
from rulekit.induction.splitter import (
    ColumnScore,
    SplitCandidates,
    SplitChoice,
    SplitChooser,
    Splitter,
    split_of,
)
from rulekit.model.nodes import Stop
from rulekit.settings import TreeSettings

_SEARCH_COST = 4  # the work of searching one sorted value, in the cells that `map_columns` counts

# The rows of a node: for each feature that its path tests, the codes that lead there.
Region = tuple[tuple[int, frozenset[int]], ...]
# For each feature, the counts of shape (classes, codes).
Histograms = list[Floats]
# What was worked out at the nodes of earlier trees on the same rows.
Memory = dict[Hashable, Any]
T = TypeVar("T")


@dataclass(eq=False, repr=False)
class TreeNode:
    """A node of a tree that is still being grown or pruned. `counts` has shape (classes,)."""

    counts: Floats
    choice: SplitChoice = field(default_factory=SplitChoice)
    children: list["TreeNode"] = field(default_factory=list)

    def make_leaf(self, stop: Stop) -> None:
        self.choice = SplitChoice(stop=stop)
        self.children = []

    def walk(self) -> Iterator["TreeNode"]:
        """Yield the subtree's nodes, parents first. Children removed on the way are not visited."""
        pending = [self]
        while pending:
            node = pending.pop()
            yield node
            pending.extend(reversed(node.children))


@dataclass(frozen=True, eq=False)
class OpenNode:
    """The working data of a leaf that may yet be split.

    It is kept apart from the `TreeNode`, so that its memory is freed once the leaf is settled.
    """

    rows: Rows
    counts: Floats
    states: list[Any]  # one for each block of columns; see `histograms`
    path: tuple[int, ...] = ()  # the feature of each split above it
    region: Region = ()  # only where the rows are counted elsewhere


def total_gain(data: TrainingSet, choice: SplitChoice, node_counts: Floats) -> float:
    """Return a split's gain times its node's weight, which is comparable between nodes."""
    gain: float = choice.gain * data.class_weighted(node_counts).sum()
    return gain


class TreeGrower:
    """Searches and splits the nodes of one tree. A limit that is a share is of `total_weight`.

    Trees that differ only in their limits on depth, size and gain have many nodes in common. Their
    growers can share a `memory`, so that each node is searched and split once.
    """

    def __init__(
        self,
        data: TrainingSet,
        settings: TreeSettings,
        total_weight: float,
        memory: Memory | None = None,
    ) -> None:
        self.data = data
        self.settings = settings
        self._min_leaf_weight = settings.leaf_floor(total_weight)
        self._min_split_weight = settings.split_floor(total_weight)
        self._chooser = SplitChooser(data, settings, total_weight)
        self._n_sorted_columns = sum(feature.kind == "exact" for feature in data.features)
        self._memory: Memory | None = None
        # A node with sorted columns is as large as its rows, and too large to keep.
        if memory is not None and not self._n_sorted_columns:
            search = (settings.criterion, settings.categorical_split, self._min_leaf_weight)
            self._memory = memory.setdefault((*search, data.soft_labels is None), {})
        self._blocks = self._recalled("blocks", lambda: make_blocks(data))

    def _recalled(self, key: Hashable, work: Callable[[], T]) -> T:
        if self._memory is None:
            return work()
        if key not in self._memory:
            self._memory[key] = work()
        result: T = self._memory[key]
        return result

    def root(self, rows: Rows) -> OpenNode:
        return self._recalled("root", lambda: self.open_node(rows))

    def open_node(self, rows: Rows, path: Sequence[int] = ()) -> OpenNode:
        """Make a node to grow from. `path` has the feature of each split above it."""
        states = [block.make_state(rows) for block in self._blocks]
        return OpenNode(rows, self.data.class_counts(rows), states, tuple(path))

    def choose_split(
        self, node: OpenNode, max_branches: float, forced_feature: int | None
    ) -> SplitChoice:
        if stop := self._reason_to_stop(node, max_branches):
            return SplitChoice(stop=stop)
        settings = self.settings
        if settings.categorical_split == "binary":
            max_branches = 2
        limits = (frozenset(node.path), max_branches, forced_feature)
        return self._recalled(
            (node, *limits, settings.max_conditions, settings.min_gain, settings.min_gain_ratio),
            lambda: self._chooser.choose_split(self._candidates(node), *limits),
        )

    def _reason_to_stop(self, node: OpenNode, max_branches: float) -> Stop | None:
        """Apply the pre-pruning limits that need no search. `SplitChooser` applies the others."""
        weight = node.counts.sum()
        if not weight:
            return "empty"
        if weight - np.max(node.counts) < TOLERANCE:
            return "pure"
        if len(node.path) >= (self.settings.max_depth or math.inf):
            return "max_depth"
        if weight < self._min_split_weight - TOLERANCE:
            return "min_samples_split"
        if weight < 2 * self._min_leaf_weight - TOLERANCE:
            return "min_samples_leaf"
        if max_branches < 2:
            return "max_leaf_nodes"
        return None

    def ranked_choices(
        self, node: OpenNode, max_branches: float, max_choices: int
    ) -> Iterator[SplitChoice]:
        """Yield the greedy choice at a node, and then the splits of the next best columns."""
        if stop := self._reason_to_stop(node, max_branches):
            yield SplitChoice(stop=stop)
            return
        candidates = self._candidates(node)
        greedy = self._chooser.choose_split(candidates, frozenset(node.path), max_branches)
        yield greedy
        if not greedy.split:
            return
        settings = self.settings
        losers = [score for score in greedy.scores if score.verdict in ("lost", "below_average")]
        for loser in sorted(losers, key=lambda score: -score.gain)[: max_choices - 1]:
            if loser.gain >= settings.min_gain and loser.gain_ratio >= settings.min_gain_ratio:
                yield SplitChoice(greedy.scores, split_of(candidates, loser.feature), loser.gain)

    def best_splits(self, node: OpenNode) -> list[tuple[ColumnScore, Split]]:
        """Give every usable column's best split at a node, with its score and verdict."""
        candidates = self._candidates(node) if len(node.rows) else []
        scores = self._chooser.choose_split(candidates, frozenset(node.path), math.inf).scores
        return [(score, split_of(candidates, score.feature)) for score in scores]

    def _candidates(self, node: OpenNode) -> list[SplitCandidates]:
        return self._recalled(node, lambda: self._find_candidates(node))

    def _find_candidates(self, node: OpenNode) -> list[SplitCandidates]:
        splitter = Splitter(self.data, self.settings, self._min_leaf_weight, node.counts)
        jobs = [
            (block, state, chunk)
            for block, state in zip(self._blocks, node.states, strict=True)
            for chunk in block.column_chunks(len(node.rows))
        ]

        def search(job: tuple[Block, Any, slice]) -> SplitCandidates:
            block, state, chunk = job
            return splitter.find_candidates(block.column_counts(state, node.rows, chunk))

        # Histograms are small, so only sorted columns can make threads worthwhile.
        return map_columns(search, jobs, _SEARCH_COST * self._n_sorted_columns * len(node.rows))

    def split_node(self, node: OpenNode, split: Split) -> list[OpenNode]:
        """Apply a column's best split, and return the children."""
        return self._recalled((node, split.feature), lambda: self._children(node, split))

    def _children(self, node: OpenNode, split: Split) -> list[OpenNode]:
        fractional = self.settings.missing == "fractional"
        parts = partition_rows(split, self.data, node.rows, fractional=fractional)
        states_by_block = [
            block.child_states(state, node.rows, parts)
            for block, state in zip(self._blocks, node.states, strict=True)
        ]
        path = (*node.path, split.feature)
        return [
            OpenNode(part.rows, self.data.class_counts(part.rows), states, path)
            for part, *states in zip(parts, *states_by_block, strict=True)
        ]


class _Want(NamedTuple):
    """Some regions to count, and the one that is then their `parent` less them, if there is one."""

    parent: Region
    regions: list[Region]
    remainder: Region | None


class CountedGrower(TreeGrower):
    """Grows a tree from histograms that something else counts, such as a database.

    A count is costly whether it is for one node or for many. So a split has no children until they
    are counted. The caller grows the tree, has all that was wanted counted together, and grows it
    again. Each round goes one level deeper, and the last gives the tree that rows in memory would.

    `data` describes the features, and has no rows. `root` has the histograms of all the rows.
    """

    def __init__(self, data: TrainingSet, settings: TreeSettings, root: Histograms) -> None:
        self.top = OpenNode(data.all_rows(), counts=root[0].sum(axis=1), states=[])
        super().__init__(data, settings, float(self.top.counts.sum()), memory={})
        self._histograms: dict[Region, Histograms] = {(): root}
        self.wants: list[_Want] = []

    def count_wants(self, count: Callable[[list[Region]], list[Histograms]]) -> None:
        """Have the children that the last round lacked counted. Their regions share no row."""
        regions = [region for want in self.wants for region in want.regions]
        self._histograms.update(zip(regions, count(regions), strict=True))
        for want in self.wants:
            if want.remainder is not None:
                family = (self._histograms[region] for region in (want.parent, *want.regions))
                self._histograms[want.remainder] = [
                    less_others(whole, others) for whole, *others in zip(*family, strict=True)
                ]
        self.wants = []

    def _find_candidates(self, node: OpenNode) -> list[SplitCandidates]:
        blocks = [block for block in self._blocks if isinstance(block, HistogramBlock)]
        states = [block.stacked(self._histograms[node.region]) for block in blocks]
        return super()._find_candidates(replace(node, states=states))

    def split_node(self, node: OpenNode, split: Split) -> list[OpenNode]:
        """Give the children or, if they are yet to be counted, none."""
        children = super().split_node(node, split)
        to_search = [child for child in children if not self._reason_to_stop(child, math.inf)]
        if all(child.region in self._histograms for child in to_search):
            return children
        largest = max(children, key=lambda child: child.counts.sum())
        histogram = self._histograms[node.region][split.feature]
        is_unplaced = split.branches_of(np.arange(histogram.shape[1])) == UNPLACED
        if any(child is largest for child in to_search) and not histogram[:, is_unplaced].any():
            others = [child for child in children if child is not largest and child.counts.any()]
            want = _Want(node.region, [child.region for child in others], largest.region)
        else:
            want = _Want(node.region, [child.region for child in to_search], None)
        self.wants.append(want)
        return []

    def _children(self, node: OpenNode, split: Split) -> list[OpenNode]:
        feature, parent = split.feature, dict(node.region)
        histogram = self._histograms[node.region][feature]
        branch_of_code = split.branches_of(np.arange(histogram.shape[1]))
        children = []
        for branch in range(split.n_branches):
            takes_code = branch_of_code == branch
            codes = frozenset(np.flatnonzero(takes_code).tolist())
            region = tuple(sorted((parent | {feature: codes & parent.get(feature, codes)}).items()))
            counts = histogram[:, takes_code].sum(axis=1)
            children.append(OpenNode(node.rows, counts, [], (*node.path, feature), region))
        return children
