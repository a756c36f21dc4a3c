"""Grows a tree best first: the next leaf to be split is always the one that gains the most."""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Floats
from rulekit.induction.criteria import TIE_DECIMALS, TOLERANCE
from rulekit.induction.features import Rows, TrainingSet
from rulekit.induction.histograms import Block, SortedBlock, make_blocks
from rulekit.induction.settings import TreeSettings
from rulekit.induction.split_choice import ColumnScore, SplitChoice, SplitChooser
from rulekit.induction.splits import Split, partition_rows
from rulekit.induction.splitter import SplitCandidates, Splitter
from rulekit.model.nodes import Stop

_SEARCH_COST = 4  # the work of searching one sorted value, in the cells that `map_columns` counts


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


class Start(NamedTuple):
    """Where in a larger tree a grower's root is. The `blocks` are shared by many such growers."""

    blocks: list[Block]
    depth: int = 0
    path_features: frozenset[int] = frozenset()


class _QueuedLeaf(NamedTuple):
    """A leaf that waits in the heap. The highest gain comes first, and then the earliest."""

    negative_gain: float
    arrival: int
    node: TreeNode
    open_node: OpenNode


class _SearchJob(NamedTuple):
    """Some columns of one block, to be searched by one thread."""

    block: Block
    state: Any
    chunk: slice


def total_gain(data: TrainingSet, choice: SplitChoice, node_counts: Floats) -> float:
    """Return a split's gain times its node's weight, which is comparable between nodes."""
    gain: float = choice.gain * data.class_weighted(node_counts).sum()
    return gain


class TreeGrower:
    """Grows a tree on some rows of the training set, and offers each step of that on its own."""

    def __init__(
        self, data: TrainingSet, settings: TreeSettings, rows: Rows, start: Start | None = None
    ) -> None:
        start = start or Start(make_blocks(data))
        self._data = data
        self._settings = settings
        self._blocks = start.blocks
        self._n_sorted_columns = sum(
            len(block.features) for block in self._blocks if isinstance(block, SortedBlock)
        )
        self.root = self._open_root(rows, start)
        total_weight = float(self.root.counts.sum())
        self._min_leaf_weight = settings.leaf_floor(total_weight)
        self._min_split_weight = settings.split_floor(total_weight)
        self._chooser = SplitChooser(data, settings, total_weight)

    def grow(self, max_leaves: float, first_split: int | None, widest: float) -> TreeNode:
        """Grow the tree and return its root.

        `first_split` is a feature that the root must test. No split has over `widest` branches.
        """
        queue: list[_QueuedLeaf] = []
        arrivals = itertools.count()
        n_leaves = 1

        def enqueue(node: TreeNode, open_node: OpenNode, forced_feature: int | None = None) -> None:
            max_branches = min(max_leaves - n_leaves + 1, widest)
            node.choice = self._choose_split(open_node, max_branches, forced_feature)
            if node.choice.split:
                gain = round(total_gain(self._data, node.choice, node.counts), TIE_DECIMALS)
                heapq.heappush(queue, _QueuedLeaf(-gain, next(arrivals), node, open_node))

        root = TreeNode(self.root.counts)
        enqueue(root, self.root, first_split)
        while queue:
            _, _, node, open_node = heapq.heappop(queue)
            assert node.choice.split
            n_added = node.choice.split.n_branches - 1
            if n_leaves + n_added > max_leaves:
                # The split no longer fits, but one with fewer branches may.
                enqueue(node, open_node)
                continue
            n_leaves += n_added
            for open_child in self.split_node(open_node, node.choice):
                child = TreeNode(open_child.counts)
                node.children.append(child)
                enqueue(child, open_child)
        return root

    def ranked_choices(
        self, node: OpenNode, max_branches: float, max_choices: int
    ) -> Iterator[SplitChoice]:
        """Yield the greedy choice at a node, and then the splits of the next best columns."""
        if stop := self._reason_to_stop(node, max_branches):
            yield SplitChoice(stop=stop)
            return
        candidates = self.find_candidates(node)
        greedy = self._chooser.choose_split(candidates, node.path_features, max_branches)
        yield greedy

        settings = self._settings
        losers = [score for score in greedy.scores if score.verdict in ("lost", "below_average")]
        for loser in sorted(losers, key=lambda score: -score.gain)[: max_choices - 1]:
            if loser.gain >= settings.min_gain and loser.gain_ratio >= settings.min_gain_ratio:
                choice = self._chooser.choose_split(
                    candidates, node.path_features, max_branches, forced_feature=loser.feature
                )
                yield replace(choice, scores=_with_later_winner(greedy.scores, loser.feature))

    def root_splits(self) -> list[tuple[ColumnScore, Split]]:
        """Give every usable column's best split at the root, with its score and verdict."""
        if not len(self.root.rows):
            return []
        return self._chooser.every_split(self.find_candidates(self.root), self.root.path_features)

    def find_candidates(self, node: OpenNode) -> list[SplitCandidates]:
        """Find every column's best split at a node."""
        splitter = Splitter(self._data, self._settings, self._min_leaf_weight, node.counts)
        jobs = [
            _SearchJob(block, state, chunk)
            for block, state in zip(self._blocks, node.states, strict=True)
            for chunk in block.column_chunks(len(node.rows))
        ]

        def search(job: _SearchJob) -> SplitCandidates:
            columns = job.block.column_counts(job.state, node.rows, job.chunk)
            return splitter.find_candidates(columns)

        # Histograms are small, so only sorted columns can make threads worthwhile.
        return map_columns(search, jobs, _SEARCH_COST * self._n_sorted_columns * len(node.rows))

    def split_node(self, node: OpenNode, choice: SplitChoice) -> list[OpenNode]:
        """Apply the chosen split, and return the children."""
        assert choice.split
        fractional = self._settings.missing == "fractional"
        parts = partition_rows(choice.split, self._data, node.rows, fractional=fractional)
        states_by_block = [
            block.child_states(state, node.rows, parts)
            for block, state in zip(self._blocks, node.states, strict=True)
        ]
        path_features = node.path_features | {choice.split.feature}
        return [
            OpenNode(
                rows=part.rows,
                counts=self._data.class_counts(part.rows),
                states=[states[branch] for states in states_by_block],
                depth=node.depth + 1,
                path_features=path_features,
            )
            for branch, part in enumerate(parts)
        ]

    def _open_root(self, rows: Rows, start: Start) -> OpenNode:
        states = [block.make_state(rows) for block in self._blocks]
        counts = self._data.class_counts(rows)
        return OpenNode(rows, counts, states, start.depth, start.path_features)

    def _choose_split(
        self, node: OpenNode, max_branches: float, forced_feature: int | None
    ) -> SplitChoice:
        if stop := self._reason_to_stop(node, max_branches):
            return SplitChoice(stop=stop)
        return self._chooser.choose_split(
            self.find_candidates(node), node.path_features, max_branches, forced_feature
        )

    def _reason_to_stop(self, node: OpenNode, max_branches: float) -> Stop | None:
        """Return why a node must be a leaf, where that is clear before any search."""
        weight = node.counts.sum()
        if not weight:
            return "empty"
        if weight - np.max(node.counts) < TOLERANCE:
            return "pure"
        if node.depth >= (self._settings.max_depth or math.inf):
            return "max_depth"
        if weight < self._min_split_weight - TOLERANCE:
            return "min_samples_split"
        if weight < 2 * self._min_leaf_weight - TOLERANCE:
            return "min_samples_leaf"
        if max_branches < 2:
            return "max_leaf_nodes"
        return None


def _with_later_winner(scores: list[ColumnScore], feature: int) -> list[ColumnScore]:
    """Copy the scores, recording that looking ahead preferred `feature` to the greedy winner."""
    copies = [replace(score) for score in scores]
    for score in copies:
        if score.feature == feature:
            score.verdict = "won_later"
        elif score.verdict == "won":
            score.verdict = "lost_later"
    return copies
