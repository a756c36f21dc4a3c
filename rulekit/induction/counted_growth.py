"""Grows a tree from histograms that something else counts, such as a database.

A count is costly whether it is for one node or for many. So the usual growth loop runs until it has
met every node whose children are not yet counted, those are counted together, and the loop starts
again. Each round reaches one level deeper, and the last gives the tree that rows in memory would.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulekit._utils.values import Floats, Mask
from rulekit.induction.features import Rows, TrainingSet
from rulekit.induction.growth import OpenNode, Start, TreeGrower, TreeNode
from rulekit.induction.histograms import HistogramBlock, group_features, less_others
from rulekit.induction.settings import TreeSettings
from rulekit.induction.split_choice import SplitChoice
from rulekit.induction.splits import UNPLACED
from rulekit.induction.splitter import SplitCandidates

# The rows of a node: for each feature that its path tests, the codes that lead there.
Region = tuple[tuple[int, frozenset[int]], ...]
# For each feature, the counts of shape (classes, codes).
Histograms = list[Floats]
# Counts regions that share no row.
Counter = Callable[[Sequence[Region]], list[Histograms]]

_NO_ROWS = Rows(np.zeros(0, np.intp))


@dataclass(frozen=True)
class _CountedNode(OpenNode):
    region: Region = ()


class _Want(NamedTuple):
    """Some regions to count, and the one that is then their `parent` less them, if there is one."""

    parent: Region
    regions: list[Region]
    remainder: Region | None


class _CountedBlock(HistogramBlock):
    def make_state(self, rows: Rows) -> Floats:
        raise NotImplementedError("The rows are elsewhere.")

    def state_of(self, histograms: Histograms) -> Floats:
        state = np.zeros((self._data.n_classes, len(self.features), self._width))
        for position, feature in enumerate(self.features):
            state[:, position, : histograms[feature].shape[1]] = histograms[feature]
        return state


class CountedGrower(TreeGrower):
    """`data` describes the features, and has no rows. `root` has the histograms of all of them."""

    def __init__(
        self, data: TrainingSet, settings: TreeSettings, root: Histograms, count: Counter
    ) -> None:
        self._count = count
        self._counted_blocks = [_CountedBlock(data, each) for each in group_features(data)]
        self._histograms: dict[Region, Histograms] = {(): root}
        self._candidates: dict[Region, list[SplitCandidates]] = {}
        self._wants: list[_Want] = []
        super().__init__(data, settings, _NO_ROWS, Start([*self._counted_blocks]))

    def grow(self, max_leaves: float, first_split: int | None, widest: float) -> TreeNode:
        while True:
            self._wants = []
            root = super().grow(max_leaves, first_split, widest)
            if not self._wants:
                return root
            self._count_wants()

    def find_candidates(self, node: OpenNode) -> list[SplitCandidates]:
        assert isinstance(node, _CountedNode)
        if node.region not in self._candidates:
            self._candidates[node.region] = super().find_candidates(node)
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
        self._wants.append(want)
        return []

    def _open_root(self, rows: Rows, start: Start) -> OpenNode:
        counts = self._histograms[()][0].sum(axis=1)
        return _CountedNode(rows, counts, self._states(()))

    def _child(self, parent: _CountedNode, feature: int, takes_code: Mask) -> _CountedNode:
        codes_by_feature = dict(parent.region)
        codes = frozenset(np.flatnonzero(takes_code).tolist())
        codes_by_feature[feature] = codes & codes_by_feature.get(feature, codes)
        region = tuple(sorted(codes_by_feature.items(), key=lambda item: item[0]))
        return _CountedNode(
            rows=_NO_ROWS,
            counts=self._histograms[parent.region][feature][:, takes_code].sum(axis=1),
            states=self._states(region),
            depth=parent.depth + 1,
            path_features=parent.path_features | {feature},
            region=region,
        )

    def _states(self, region: Region) -> list[Floats]:
        if region not in self._histograms or region in self._candidates:
            return []  # it is not to be searched, or not again
        return [block.state_of(self._histograms[region]) for block in self._counted_blocks]

    def _count_wants(self) -> None:
        regions = [region for want in self._wants for region in want.regions]
        self._histograms.update(zip(regions, self._count(regions), strict=True))
        for want in self._wants:
            if want.remainder is not None:
                family = (self._histograms[region] for region in (want.parent, *want.regions))
                self._histograms[want.remainder] = [
                    less_others(whole, others) for whole, *others in zip(*family, strict=True)
                ]
