"""Searches for a better tree than the greedy one.

From the root down, each node tries its best few columns and finishes each subtree greedily. Every
node met on the way is kept, and the answer is the best tree of the allowed size among all of them.
This is safe on a guide's soft labels, but would overfit raw outcomes.

The search meets thousands of nodes, so it keeps only their splits and gains. Rows, histograms and
the columns' scores are worked out again for the few nodes that it comes back to.

Gains here are total gains, and an array of them is indexed by extra leaves, as in `SplitGains`.
"""

import heapq
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from rulekit._utils.progress import step
from rulekit._utils.values import Floats
from rulekit.induction.growth import OpenNode, TreeGrower, TreeNode, total_gain
from rulekit.induction.pruning import SplitGains
from rulekit.induction.splitter import SplitChoice
from rulekit.model.nodes import Stop

_COLUMNS_PER_NODE = 12
_MAX_DEPTH = 100
_MAX_NODES = 4_000
_SPLITS_IN_PRICE = 3  # a leaf's price is the mean gain of the greedy tree's weakest few splits
_MIN_PRICE_SHARE = 0.25  # a split that gains this share of a leaf's price may lead to better ones


@dataclass(eq=False)
class _SearchNode:
    """A node, with every split that has been tried on it, the greedy one first."""

    stop: Stop  # why it is a leaf, if it ends as one
    tried: list["_TriedSplit"] = field(default_factory=list)
    # The most that the node can gain with each number of extra leaves, by the splits tried so far.
    best_gains: Floats = field(default_factory=lambda: np.zeros(1))


@dataclass(eq=False)
class _TriedSplit:
    """One way to split a search node."""

    choice: SplitChoice  # without the columns' scores
    gain: float
    children: list[_SearchNode]

    def gains(self, max_leaves: int) -> SplitGains:
        return SplitGains(self.gain, [child.best_gains for child in self.children], max_leaves)


def look_ahead(
    grower: TreeGrower,
    top: OpenNode,
    greedy_root: TreeNode,
    max_leaves: int,
    *,
    keep_root_split: bool,
) -> TreeNode:
    """Return the root of the best tree found. The greedy tree sets the price of a leaf."""
    gains = sorted(
        total_gain(grower.data, node.choice, node.counts)
        for node in greedy_root.walk()
        if node.children
    )
    leaf_price = float(np.mean(gains[:_SPLITS_IN_PRICE]))
    root_choice = greedy_root.choice if keep_root_split else None
    return _LookaheadSearch(grower, top, max_leaves, leaf_price, root_choice).run()


@dataclass
class _LookaheadSearch:
    """One search. `leaf_price` is what a leaf must gain, to compare subtrees of unequal size."""

    grower: TreeGrower
    top: OpenNode
    max_leaves: int
    leaf_price: float
    root_choice: SplitChoice | None  # the split that the root must keep
    n_nodes: int = 0

    def run(self) -> TreeNode:
        root = self._grow_greedily(self.top)
        arrivals = itertools.count()
        # The highest gain comes first, and then the earliest.
        queue = [(0.0, next(arrivals), root, self.top)]
        while queue and self.n_nodes < _MAX_NODES:
            step("Searching beyond the greedy split", self.n_nodes, _MAX_NODES)
            _, _, node, open_node = heapq.heappop(queue)
            untried = itertools.islice(self._choices(open_node), 1, None)
            node.tried += [self._try_split(open_node, choice) for choice in untried]
            best_split = max(node.tried, key=self._net_gain)
            open_children = self.grower.split_node(open_node, best_split.choice)
            for child, open_child in zip(best_split.children, open_children, strict=True):
                if child.tried:
                    priority = -child.best_gains.max()
                    heapq.heappush(queue, (priority, next(arrivals), child, open_child))
        self._update_subtree(root)
        return self._extract_tree(root, self.top, int(root.best_gains.argmax()))

    def _forced_choice(self, open_node: OpenNode) -> SplitChoice | None:
        return self.root_choice if open_node is self.top else None

    def _choices(self, open_node: OpenNode) -> Iterator[SplitChoice]:
        """Yield the splits to try at a node, the greedy one first. They are the same each time."""
        if forced := self._forced_choice(open_node):
            return iter([forced])
        max_branches = self.max_leaves - open_node.depth
        return self.grower.ranked_choices(open_node, max_branches, _COLUMNS_PER_NODE)

    def _grow_greedily(self, open_node: OpenNode) -> _SearchNode:
        """Make a search node and the greedy subtree under it."""
        self.n_nodes += 1
        choice = next(self._choices(open_node))
        node = _SearchNode(choice.stop or "max_leaf_nodes")
        gain = total_gain(self.grower.data, choice, open_node.counts)
        is_worthwhile = self._forced_choice(open_node) or gain > _MIN_PRICE_SHARE * self.leaf_price
        if choice.split and is_worthwhile and open_node.depth < _MAX_DEPTH:
            node.tried.append(self._try_split(open_node, choice))
            self._update_gains(node)
        return node

    def _try_split(self, open_node: OpenNode, choice: SplitChoice) -> _TriedSplit:
        open_children = self.grower.split_node(open_node, choice)
        children = [self._grow_greedily(child) for child in open_children]
        gain = total_gain(self.grower.data, choice, open_node.counts)
        return _TriedSplit(replace(choice, scores=[]), gain, children)

    def _net_gain(self, split: _TriedSplit) -> float:
        """Return a split's gain less the price of its leaves, at the size where that is highest."""
        gains = split.gains(self.max_leaves).best
        return float((gains - self.leaf_price * np.arange(len(gains))).max())

    def _update_gains(self, node: _SearchNode) -> None:
        as_leaf = np.zeros(1)
        options = [as_leaf, *(split.gains(self.max_leaves).best for split in node.tried)]
        node.best_gains = np.full(max(map(len, options)), -np.inf)
        for gains in options:
            node.best_gains[: len(gains)] = np.maximum(node.best_gains[: len(gains)], gains)

    def _update_subtree(self, node: _SearchNode) -> None:
        for split in node.tried:
            for child in split.children:
                self._update_subtree(child)
        self._update_gains(node)

    def _extract_tree(self, node: _SearchNode, open_node: OpenNode, extra_leaves: int) -> TreeNode:
        """Build the subtree that earns `node.best_gains[extra_leaves]`."""
        if not extra_leaves:
            return TreeNode(open_node.counts, SplitChoice(stop=node.stop))
        gains = {split: split.gains(self.max_leaves) for split in node.tried}
        large_enough = [split for split in node.tried if len(gains[split].best) > extra_leaves]
        best_split = max(large_enough, key=lambda split: gains[split].best[extra_leaves])
        choice = list(self._choices(open_node))[node.tried.index(best_split)]
        open_children = self.grower.split_node(open_node, choice)
        shares = gains[best_split].shares(extra_leaves)
        children = map(self._extract_tree, best_split.children, open_children, shares)
        return TreeNode(open_node.counts, choice, list(children))
