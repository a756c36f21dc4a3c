"""Searches for a better tree than the greedy one, by a beam search over whole trees.

The best few trees of each size are kept, and each is grown by its most promising splits. A tree is
judged by its Gini once the leaves that break a monotone constraint share their risk, as its rules
will have to. This is safe on a guide's soft labels, but would overfit raw outcomes.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from rulekit._utils.progress import step
from rulekit.induction.criteria import TIE_DECIMALS, TOLERANCE
from rulekit.induction.growth import TreeGrower, TreeNode, total_gain
from rulekit.induction.rows import Rows, partition_rows
from rulekit.induction.splitter import SplitChoice
from rulekit.model.risk_estimates import pool_adjacent_violators

_COLUMNS_AT_ROOT, _COLUMNS_PER_NODE = 12, 6
_SPLITS_PER_TREE = 10
_WIDEST_BEAM = 30
# The work grows with the square of a tree's size, so a larger tree gets a narrower beam.
MOST_LEAVES = 110


@dataclass(eq=False)
class _Node:
    """A node that many trees may share. `path` has the feature of each split above it.

    `region` has a bit for each code that leads here, in each of those features. `known` has
    the search's nodes by depth and region, since splits in another order lead to the same rows.
    """

    grower: TreeGrower
    rows: Rows
    path: tuple[int, ...] = ()
    region: Mapping[int, int] = field(default_factory=dict)
    forced_feature: int | None = None
    known: dict[Hashable, "_Node"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.counts = self.grower.data.class_counts(self.rows)
        weighted = self.grower.data.class_weighted(self.counts)
        self.weight = max(float(weighted.sum()), TOLERANCE)
        self.risk = float(weighted[-1]) / self.weight
        self._children: dict[int, list[_Node]] = {}

    @cached_property
    def choices(self) -> list[SplitChoice]:
        """The columns' scores are left out, since a wide table's would fill the memory."""
        return [SplitChoice([], each.split, each.gain, each.stop) for each in self.search()]

    def search(self) -> list[SplitChoice]:
        """Give the splits to try, the greedy one first, or else why there is none."""
        node = self.grower.open_node(self.rows, self.path)
        max_branches = (self.grower.settings.max_leaf_nodes or MOST_LEAVES) - len(self.path)
        if self.forced_feature is not None:
            return [self.grower.choose_split(node, max_branches, self.forced_feature)]
        n_columns = _COLUMNS_PER_NODE if self.path else _COLUMNS_AT_ROOT
        return list(self.grower.ranked_choices(node, max_branches, n_columns))

    @cached_property
    def options(self) -> list["_Option"]:
        data = self.grower.data
        return [
            _Option(round(float(total_gain(data, choice, self.counts)), TIE_DECIMALS), self, index)
            for index, choice in enumerate(self.choices)
            if choice.split
        ]

    def children(self, choice: int) -> list["_Node"]:
        if choice not in self._children:
            self._children[choice] = list(self._divided(choice))
        return self._children[choice]

    def _divided(self, choice: int) -> Iterator["_Node"]:
        grower, split = self.grower, self.choices[choice].split
        assert split
        branches = split.branches_of(np.arange(grower.data.features[split.feature].n_codes))
        fractional = grower.settings.missing == "fractional"
        parts = partition_rows(split, grower.data, self.rows, fractional=fractional)
        path = (*self.path, split.feature)
        for branch, part in enumerate(parts):
            bits = np.packbits(branches == branch, bitorder="little").tobytes()
            codes = int.from_bytes(bits, "little") & self.region.get(split.feature, -1)
            region = {**self.region, split.feature: codes}
            # The fractions of a row do depend on the order of the splits.
            key = (self, choice, branch) if fractional else (len(path), frozenset(region.items()))
            if key not in self.known:
                self.known[key] = _Node(grower, part.rows, path, region, known=self.known)
            yield self.known[key]


class _Option(NamedTuple):
    """One of a leaf's `choices`, with its total gain."""

    gain: float
    leaf: _Node
    choice: int


def _in_order(first: _Node, second: _Node) -> tuple[_Node, _Node] | None:
    """Give two leaves, the safer first, if one monotone column alone separates them."""
    apart = [
        index for index, bits in first.region.items() if not bits & second.region.get(index, -1)
    ]
    if len(apart) != 1:
        return None
    feature = first.grower.data.features[apart[0]]
    bins, others = (leaf.region[apart[0]] >> feature.first_bin for leaf in (first, second))
    if not (feature.monotone and bins and others):
        return None
    return (first, second) if (bins < others) == (feature.monotone > 0) else (second, first)


@dataclass(frozen=True)
class _Tree:
    """A tree with these `leaves`, which is its `parent` with the `last` split made."""

    leaves: list[_Node]
    parent: "_Tree | None" = None
    last: _Option | None = None

    def grown(self) -> Iterator["_Tree"]:
        """Yield this tree with one more split, for each of those that gain most."""
        options = [option for leaf in self.leaves for option in leaf.options]
        options.sort(key=attrgetter("gain"), reverse=True)
        for option in options[: _SPLITS_PER_TREE if self.parent else _COLUMNS_AT_ROOT]:
            others = [leaf for leaf in self.leaves if leaf is not option.leaf]
            yield _Tree(others + option.leaf.children(option.choice), self, option)

    @cached_property
    def order(self) -> list[tuple[_Node, _Node]]:
        """The pairs of leaves that `_in_order` gives."""
        if not (self.parent and self.last):
            return []
        _, leaf, choice = self.last
        order = [pair for pair in self.parent.order if leaf not in pair]
        neighbours = [pair[pair[0] is leaf] for pair in self.parent.order if leaf in pair]
        for child in leaf.children(choice):
            order += filter(None, (_in_order(child, other) for other in neighbours))
            neighbours.append(child)
        return order

    @cached_property
    def ceiling(self) -> float:
        """The Gini before any leaves share their risk, which can only lower it."""
        return _gini([(leaf.risk, leaf.weight) for leaf in self.leaves])

    @cached_property
    def gini(self) -> float:
        if not any(safer.risk > riskier.risk for safer, riskier in self.order):
            return self.ceiling
        place = {leaf: index for index, leaf in enumerate(self.leaves)}
        safer_places: dict[int, set[int]] = {index: set() for index in place.values()}
        for safer, riskier in self.order:
            safer_places[place[riskier]].add(place[safer])
        risks, weights = [leaf.risk for leaf in self.leaves], [leaf.weight for leaf in self.leaves]
        return _gini(
            zip(pool_adjacent_violators(risks, weights, safer_places), weights, strict=True)
        )

    @property
    def splits(self) -> dict[_Node, int]:
        """The choice at each inner node."""
        if not (self.parent and self.last):
            return {}
        return self.parent.splits | {self.last.leaf: self.last.choice}


def _built(node: _Node, splits: Mapping[_Node, int]) -> TreeNode:
    if node not in splits:
        return TreeNode(node.counts, SplitChoice(stop=node.choices[0].stop or "max_leaf_nodes"))
    choice = node.search()[splits[node]]
    if splits[node] and choice.split:  # looking ahead preferred another column to the greedy one
        for score in choice.scores:
            if score.feature == choice.split.feature:
                score.verdict = "won_later"
            elif score.verdict == "won":
                score.verdict = "lost_later"
    return TreeNode(
        node.counts, choice, [_built(each, splits) for each in node.children(splits[node])]
    )


def _gini(risks_and_weights: Iterable[tuple[float, float]]) -> float:
    """Gini is the mean distance between two rows' risks, over 2 p (1 - p) for the mean risk p."""
    distances = total = bads = 0.0
    for risk, weight in sorted(risks_and_weights):
        distances += weight * (risk * total - bads)
        total, bads = total + weight, bads + risk * weight
    return round(distances / max(bads * (total - bads), TOLERANCE), TIE_DECIMALS)


def _best(trees: list[_Tree], width: int) -> list[_Tree]:
    """Give the first tree of each of the `width` highest Ginis.

    Trees of one Gini are nearly always the same leaves, which were split in another order.
    """
    by_leaves: dict[frozenset[_Node], _Tree] = {}
    for tree in trees:
        by_leaves.setdefault(frozenset(tree.leaves), tree)
    trees = list(by_leaves.values())
    first_with: dict[float, int] = {}
    highest: list[float] = []
    for index in sorted(range(len(trees)), key=lambda index: -trees[index].ceiling):
        if len(highest) == width and trees[index].ceiling < highest[-1]:
            break
        gini = trees[index].gini
        first_with[gini] = min(index, first_with.get(gini, index))
        highest = sorted({*highest, gini}, reverse=True)[:width]
    return [trees[first_with[gini]] for gini in highest]


def look_ahead(
    grower: TreeGrower, rows: Rows, max_leaves: int, first_split: int | None
) -> TreeNode:
    """Return the root of the best tree found, of at most `max_leaves`, up to `MOST_LEAVES`."""
    root = _Node(grower, rows, forced_feature=first_split)
    width = min(MOST_LEAVES**2 // max_leaves**2, _WIDEST_BEAM)
    best = _Tree([root])
    by_size = defaultdict(list, {1: [best]})
    for size in range(1, max_leaves + 1):
        step("Searching beyond the greedy split", size, max_leaves)
        for tree in _best(by_size.pop(size, []), width):
            if tree.gini > best.gini or not best.parent:
                best = tree
            for larger in tree.grown() if size < max_leaves else ():
                by_size[len(larger.leaves)].append(larger)
    return _built(root, best.splits)
