"""The steps by which a tree grows: a node is searched, and is then split or stays a leaf.

`TreeGrower` takes them on rows in memory, and `CountedGrower` on counts from a database.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Floats, Mask
from rulekit.induction.criteria import TOLERANCE
from rulekit.induction.histograms import (
    Block,
    HistogramBlock,
    group_features,
    less_others,
    make_blocks,
)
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


@dataclass(frozen=True)
class OpenNode:
    """The working data of a leaf that may yet be split.

    It is kept apart from the `TreeNode`, so that its memory is freed once the leaf is settled.
    """

    rows: Rows
    counts: Floats
    states: list[Any]  # one for each block of columns; see `histograms`
    depth: int = 0
    path_features: frozenset[int] = frozenset()  # the columns tested on the way here


def total_gain(data: TrainingSet, choice: SplitChoice, node_counts: Floats) -> float:
    """Return a split's gain times its node's weight, which is comparable between nodes."""
    gain: float = choice.gain * data.class_weighted(node_counts).sum()
    return gain


class TreeGrower:
    """Searches and splits the nodes of one tree. A limit that is a share is of `total_weight`."""

    def __init__(self, data: TrainingSet, settings: TreeSettings, total_weight: float) -> None:
        self.data = data
        self.settings = settings
        self._min_leaf_weight = settings.leaf_floor(total_weight)
        self._min_split_weight = settings.split_floor(total_weight)
        self._chooser = SplitChooser(data, settings, total_weight)
        self._n_sorted_columns = sum(feature.kind == "exact" for feature in data.features)

    @cached_property
    def _blocks(self) -> list[Block]:
        return make_blocks(self.data)

    def open_node(self, rows: Rows, path: Sequence[int] = ()) -> OpenNode:
        """Make a node to grow from. `path` has the feature of each split above it."""
        states = [block.make_state(rows) for block in self._blocks]
        return OpenNode(rows, self.data.class_counts(rows), states, len(path), frozenset(path))

    def choose_split(
        self, node: OpenNode, max_branches: float, forced_feature: int | None
    ) -> SplitChoice:
        if stop := self._reason_to_stop(node, max_branches):
            return SplitChoice(stop=stop)
        candidates = self._find_candidates(node)
        return self._chooser.choose_split(
            candidates, node.path_features, max_branches, forced_feature
        )

    def _reason_to_stop(self, node: OpenNode, max_branches: float) -> Stop | None:
        """Apply the pre-pruning limits that need no search. `SplitChooser` applies the others."""
        weight = node.counts.sum()
        if not weight:
            return "empty"
        if weight - np.max(node.counts) < TOLERANCE:
            return "pure"
        if node.depth >= (self.settings.max_depth or math.inf):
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
        candidates = self._find_candidates(node)
        greedy = self._chooser.choose_split(candidates, node.path_features, max_branches)
        yield greedy

        settings = self.settings
        losers = [score for score in greedy.scores if score.verdict in ("lost", "below_average")]
        for loser in sorted(losers, key=lambda score: -score.gain)[: max_choices - 1]:
            if loser.gain >= settings.min_gain and loser.gain_ratio >= settings.min_gain_ratio:
                choice = self._chooser.choose_split(
                    candidates, node.path_features, max_branches, forced_feature=loser.feature
                )
                yield replace(choice, scores=_with_later_winner(greedy.scores, loser.feature))

    def best_splits(self, node: OpenNode) -> list[tuple[ColumnScore, Split]]:
        """Give every usable column's best split at a node, with its score and verdict."""
        candidates = self._find_candidates(node) if len(node.rows) else []
        scores = self._chooser.rank_columns(candidates, node.path_features)
        return [(score, split_of(candidates, score.feature)) for score in scores]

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

    def split_node(self, node: OpenNode, choice: SplitChoice) -> list[OpenNode]:
        """Apply the chosen split, and return the children."""
        assert choice.split
        fractional = self.settings.missing == "fractional"
        parts = partition_rows(choice.split, self.data, node.rows, fractional=fractional)
        states_by_block = [
            block.child_states(state, node.rows, parts)
            for block, state in zip(self._blocks, node.states, strict=True)
        ]
        path_features = node.path_features | {choice.split.feature}
        return [
            OpenNode(
                rows=part.rows,
                counts=self.data.class_counts(part.rows),
                states=[states[branch] for states in states_by_block],
                depth=node.depth + 1,
                path_features=path_features,
            )
            for branch, part in enumerate(parts)
        ]


def _with_later_winner(scores: list[ColumnScore], feature: int) -> list[ColumnScore]:
    """Copy the scores, recording that looking ahead preferred `feature` to the greedy winner."""
    copies = [replace(score) for score in scores]
    for score in copies:
        if score.feature == feature:
            score.verdict = "won_later"
        elif score.verdict == "won":
            score.verdict = "lost_later"
    return copies


@dataclass(frozen=True)
class _CountedNode(OpenNode):
    region: Region = ()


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
        self.top = _CountedNode(data.all_rows(), counts=root[0].sum(axis=1), states=[])
        super().__init__(data, settings, float(self.top.counts.sum()))
        self._counted_blocks = [HistogramBlock(data, each) for each in group_features(data)]
        self._blocks = [*self._counted_blocks]  # in place of those that would count rows
        self._histograms: dict[Region, Histograms] = {(): root}
        self._candidates: dict[Region, list[SplitCandidates]] = {}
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
        assert isinstance(node, _CountedNode)
        if node.region not in self._candidates:
            states = [each.stacked(self._histograms[node.region]) for each in self._counted_blocks]
            self._candidates[node.region] = super()._find_candidates(replace(node, states=states))
        return self._candidates[node.region]

    def split_node(self, node: OpenNode, choice: SplitChoice) -> list[OpenNode]:
        """Give the children or, if they are yet to be counted, none."""
        assert isinstance(node, _CountedNode) and choice.split
        feature = choice.split.feature
        histogram = self._histograms[node.region][feature]
        branch_of_code = choice.split.branches_of(np.arange(histogram.shape[1]))
        children = [
            self._child(node, feature, branch_of_code == branch)
            for branch in range(choice.split.n_branches)
        ]
        to_search = [child for child in children if not self._reason_to_stop(child, math.inf)]
        if all(child.region in self._histograms for child in to_search):
            return [*children]
        largest = max(children, key=lambda child: child.counts.sum())
        has_unplaced_rows = histogram[:, branch_of_code == UNPLACED].any()
        if any(child is largest for child in to_search) and not has_unplaced_rows:
            others = [child for child in children if child is not largest and child.counts.any()]
            want = _Want(node.region, [child.region for child in others], largest.region)
        else:
            want = _Want(node.region, [child.region for child in to_search], None)
        self.wants.append(want)
        return []

    def _child(self, parent: _CountedNode, feature: int, takes_code: Mask) -> _CountedNode:
        codes_by_feature = dict(parent.region)
        codes = frozenset(np.flatnonzero(takes_code).tolist())
        codes_by_feature[feature] = codes & codes_by_feature.get(feature, codes)
        region = tuple(sorted(codes_by_feature.items(), key=lambda item: item[0]))
        return _CountedNode(
            rows=parent.rows,
            counts=self._histograms[parent.region][feature][:, takes_code].sum(axis=1),
            states=[],
            depth=parent.depth + 1,
            path_features=parent.path_features | {feature},
            region=region,
        )
