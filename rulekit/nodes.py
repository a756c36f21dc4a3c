"""A fitted tree as frozen data that knows nothing of its learner.

A tree is a flat tuple of nodes with the root first and every parent before its children, so that
no depth of tree needs recursion.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple

from rulekit.conditions import Condition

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
]
Verdict = Literal[
    "won",
    "forced",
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
    """A column's best split at one node. The gain is net of C4.5's charge for the search."""

    column: str
    gain: float
    split_information: float
    verdict: Verdict

    @property
    def gain_ratio(self) -> float:
        return self.gain / self.split_information if self.split_information else 0.0


@dataclass(frozen=True)
class Node:
    """`condition` leads here from the parent, and `weights` are the training rows by class.

    A leaf says why it stopped and, in a book, which rule it became.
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
        return next(
            (each for each in self.candidates if each.verdict in ("won", "forced", "won_later")),
            None,
        )


Tree = tuple[Node, ...]


def depths(tree: Tree) -> list[int]:
    found = [0] * len(tree)
    for index, node in enumerate(tree):
        for child in node.children:
            found[child] = found[index] + 1
    return found


def descendants(tree: Tree, top: int) -> Iterator[int]:
    """`top` and every node under it, each parent before its children."""
    pending = [top]
    while pending:
        index = pending.pop()
        yield index
        pending.extend(reversed(tree[index].children))


def importances(tree: Tree, measure: Literal["gain", "gain_ratio"]) -> dict[str, float]:
    """Each column's share of the tree's gain or ratio, with splits weighted by their rows."""
    earned: dict[str, float] = {}
    for node in tree:
        if node.children and (winner := node.winner):
            worth = node.weight * getattr(winner, measure)
            earned[winner.column] = earned.get(winner.column, 0.0) + worth
    total = sum(earned.values()) or 1.0
    return {column: worth / total for column, worth in earned.items()}
