"""This module holds a fitted tree as frozen data, which is independent of the learner.

A tree is a flat tuple of nodes, with the root first and every parent before its children. It can
therefore be walked without recursion, however deep it is.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from rulekit.model.conditions import Condition

# Why a node is a leaf. Most values name the setting that stopped its growth.
Stop = Literal[
    "empty",
    "pure",
    "max_depth",
    "max_leaf_nodes",
    "max_conditions",
    "min_samples_split",
    "min_samples_leaf",
    "min_gain",
    "min_gain_ratio",
    "no_gain",
    "pruned",
    "by_hand",
    "edited",
]
# Why a column's best split was chosen at a node, or was not. The two "later" verdicts come from
# looking ahead, at the subtree that would grow from the split.
Verdict = Literal[
    "won",
    "forced",
    "by_hand",
    "won_later",
    "lost",
    "lost_later",
    "below_average",
    "min_gain",
    "min_gain_ratio",
    "max_conditions",
    "max_leaf_nodes",
]


class Candidate(NamedTuple):
    """A column's best split at one node. The gain is net of C4.5's threshold search penalty."""

    column: str
    gain: float
    split_information: float
    verdict: Verdict

    @property
    def gain_ratio(self) -> float:
        return self.gain / self.split_information if self.split_information else 0.0


@dataclass(frozen=True)
class Node:
    """One node of a tree.

    `weights` holds the weight of the training rows in each class. `condition` leads here from the
    parent, and `children` are indices into the tree. A leaf records in `stop` why it was not
    split and, if the tree is in a book, the id of the `rule` that it became.
    """

    weights: tuple[float, ...]
    condition: Condition | None = None
    children: tuple[int, ...] = ()
    stop: Stop | None = None
    rule: str | None = None
    candidates: tuple[Candidate, ...] = ()

    @property
    def weight(self) -> float:
        return sum(self.weights)

    @property
    def winner(self) -> Candidate | None:
        """The candidate that was chosen for this node's split, if there is one."""
        for candidate in self.candidates:
            if candidate.verdict in ("won", "forced", "by_hand", "won_later"):
                return candidate
        return None


Tree = tuple[Node, ...]


def depths(tree: Tree) -> list[int]:
    """Return the depth of each node. The root has depth 0."""
    node_depths = [0] * len(tree)
    for index, node in enumerate(tree):
        for child in node.children:
            node_depths[child] = node_depths[index] + 1
    return node_depths


def parents_of(tree: Tree) -> dict[int, int]:
    """Map the index of each node but the root to that of its parent."""
    return {child: index for index, node in enumerate(tree) for child in node.children}


def descendants(tree: Tree, top: int) -> Iterator[int]:
    """Yield the index of `top` and of every node under it, depth first and parents first."""
    pending = [top]
    while pending:
        index = pending.pop()
        yield index
        pending.extend(reversed(tree[index].children))


def branch_conditions(tree: Tree, node: int) -> list[Condition]:
    """Return the condition of each of a node's children. A leaf has none."""
    return [condition for child in tree[node].children if (condition := tree[child].condition)]


def path_to(tree: Tree, node: int) -> list[Condition]:
    """Return the conditions that lead from the root to a node, in order."""
    # In depth-first order, the last child that is not past the node leads to it. Trying that one
    # first reads only the nodes on the path, and the others are there for any other order.
    parents: dict[int, int] = {}
    pending = [0]
    while (index := pending.pop()) != node:
        children = [child for child in tree[index].children if child <= node]
        parents |= dict.fromkeys(children, index)
        pending += children
    conditions = []
    while condition := tree[node].condition:
        conditions.append(condition)
        node = parents[node]
    return conditions[::-1]


def linked(nodes: Sequence[Node], parents: Sequence[int | None]) -> Tree:
    """Give each node its children, from the index of each node's parent. The root has none."""
    children: dict[int | None, list[int]] = defaultdict(list)
    for index, parent in enumerate(parents):
        children[parent].append(index)
    return tuple(replace(node, children=tuple(children[index])) for index, node in enumerate(nodes))


def grafted(tree: Tree, node: int, subtree: Tree) -> Tree:
    """Put a subtree in a node's place. The nodes that were under it are left unlinked."""
    offset = len(tree) - 1
    top, *others = (
        replace(each, children=tuple(child + offset for child in each.children)) for each in subtree
    )
    top = replace(top, condition=tree[node].condition)
    return (*tree[:node], top, *tree[node + 1 :], *others)


def importances(tree: Tree, measure: Literal["gain", "gain_ratio"]) -> dict[str, float]:
    """Return each column's share of the tree's gain or gain ratio. A split weighs by its rows."""
    gains: dict[str, float] = {}
    for node in tree:
        if node.children and (winner := node.winner):
            weighted_gain = node.weight * getattr(winner, measure)
            gains[winner.column] = gains.get(winner.column, 0.0) + weighted_gain
    total = sum(gains.values()) or 1.0
    return {column: gain / total for column, gain in gains.items()}
