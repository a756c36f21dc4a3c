"""Searches for a better tree than the greedy one, by a beam search over whole trees.

The best few trees of each size are kept, and each is grown by its most promising splits. A tree is
judged by its Gini once the leaves that break a monotone constraint share their risk, as its rules
will have to. This is safe on a guide's soft labels, but would overfit raw outcomes.
"""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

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

    `region` has a bit for each code that leads here, in each of those features.
    """

    grower: TreeGrower
    rows: Rows
    path: tuple[int, ...] = ()
    region: Mapping[int, int] = field(default_factory=dict)
    forced_feature: int | None = None

    def __post_init__(self) -> None:
        self.counts = self.grower.data.class_counts(self.rows)
        weighted = self.grower.data.class_weighted(self.counts)
        self.weight = max(float(weighted.sum()), TOLERANCE)
        self.risk = float(weighted[-1]) / self.weight
        self._children: dict[int, list[_Node]] = {}

    @cached_property
    def choices(self) -> list[SplitChoice]:
        """The columns' scores are left out, since a wide table's would fill the memory."""
        return [replace(choice, scores=[]) for choice in self.search()]

    def search(self) -> list[SplitChoice]:
        """Give the splits to try, the greedy one first, or else why there is none."""
        node = self.grower.open_node(self.rows, self.path)
        max_branches = (self.grower.settings.max_leaf_nodes or MOST_LEAVES) - len(self.path)
        if self.forced_feature is not None:
            return [self.grower.choose_split(node, max_branches, self.forced_feature)]
        n_columns = _COLUMNS_PER_NODE if self.path else _COLUMNS_AT_ROOT
        return list(self.grower.ranked_choices(node, max_branches, n_columns))

    @cached_property
    def gains(self) -> list[float]:
        splits = (choice for choice in self.choices if choice.split)
        gains = (total_gain(self.grower.data, choice, self.counts) for choice in splits)
        return [round(gain, TIE_DECIMALS) for gain in gains]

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
        for branch, part in enumerate(parts):
            bits = np.packbits(branches == branch, bitorder="little").tobytes()
            codes = int.from_bytes(bits, "little") & self.region.get(split.feature, -1)
            region = {**self.region, split.feature: codes}
            yield _Node(grower, part.rows, (*self.path, split.feature), region)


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
    """`splits` has the choice at each inner node, and `order` the pairs that `_in_order` gives."""

    leaves: list[_Node]
    splits: Mapping[_Node, int]
    order: list[tuple[_Node, _Node]]

    def grown(self) -> Iterator["_Tree"]:
        """Yield this tree with one more split, for each of those that gain most."""
        options = [(leaf, choice) for leaf in self.leaves for choice in range(len(leaf.gains))]
        n_tried = _SPLITS_PER_TREE if self.splits else _COLUMNS_AT_ROOT
        for leaf, choice in heapq.nlargest(n_tried, options, lambda at: at[0].gains[at[1]]):
            yield self._with_split(leaf, choice)

    def _with_split(self, leaf: _Node, choice: int) -> "_Tree":
        order = [pair for pair in self.order if leaf not in pair]
        neighbours = [pair[pair[0] is leaf] for pair in self.order if leaf in pair]
        for child in leaf.children(choice):
            order += filter(None, (_in_order(child, other) for other in neighbours))
            neighbours.append(child)
        leaves = [each for each in self.leaves if each is not leaf] + leaf.children(choice)
        return _Tree(leaves, {**self.splits, leaf: choice}, order)

    @cached_property
    def gini(self) -> float:
        risks, weights = [leaf.risk for leaf in self.leaves], [leaf.weight for leaf in self.leaves]
        if any(safer.risk > riskier.risk for safer, riskier in self.order):
            place = {leaf: index for index, leaf in enumerate(self.leaves)}
            safer_places: dict[int, set[int]] = {index: set() for index in place.values()}
            for safer, riskier in self.order:
                safer_places[place[riskier]].add(place[safer])
            risks = pool_adjacent_violators(risks, weights, safer_places)
        return round(_gini(risks, weights), TIE_DECIMALS)

    def built_from(self, node: _Node) -> TreeNode:
        if node not in self.splits:
            return TreeNode(node.counts, SplitChoice(stop=node.choices[0].stop or "max_leaf_nodes"))
        choice = self.splits[node]
        children = [self.built_from(child) for child in node.children(choice)]
        return TreeNode(node.counts, node.search()[choice], children)


def _gini(risks: Sequence[float], weights: Sequence[float]) -> float:
    """Gini is the mean distance between two rows' risks, over 2 p (1 - p) for the mean risk p."""
    distances = total = bads = 0.0
    for risk, weight in sorted(zip(risks, weights, strict=True)):
        distances += weight * (risk * total - bads)
        total, bads = total + weight, bads + risk * weight
    return distances / max(bads * (total - bads), TOLERANCE)


def _best(trees: Iterable[_Tree], width: int) -> list[_Tree]:
    """Trees of one Gini are nearly always the same leaves, which were split in another order."""
    distinct: dict[float, _Tree] = {}
    for tree in trees:
        distinct.setdefault(tree.gini, tree)
    return [distinct[gini] for gini in heapq.nlargest(width, distinct)]


def look_ahead(
    grower: TreeGrower, rows: Rows, max_leaves: int, first_split: int | None
) -> TreeNode:
    """Return the root of the best tree found, of at most `max_leaves`, up to `MOST_LEAVES`."""
    root = _Node(grower, rows, forced_feature=first_split)
    width = min(MOST_LEAVES**2 // max_leaves**2, _WIDEST_BEAM)
    best = _Tree([root], {}, [])
    by_size = defaultdict(list, {1: [best]})
    for size in range(1, max_leaves + 1):
        step("Searching beyond the greedy split", size, max_leaves)
        for tree in _best(by_size.pop(size, []), width):
            if tree.gini > best.gini or not best.splits:
                best = tree
            for larger in tree.grown() if size < max_leaves else ():
                by_size[len(larger.leaves)].append(larger)
    return best.built_from(root)
