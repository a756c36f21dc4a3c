"""A chosen split, and how it divides rows among its branches."""

from dataclasses import dataclass

import numpy as np

from rulekit._utils.values import Floats, Indices
from rulekit.learning.induction.criteria import TIE
from rulekit.learning.induction.features import Rows, TrainingSet

UNPLACED = -1


@dataclass(frozen=True)
class Split:
    """`table` gives the branch of each low code: the blank, special codes, and unordered levels.

    Any higher code takes the second branch if it is above `cut`. For a number, `threshold` is
    that cut as a value; it is infinite where all numbers take the first branch.
    """

    feature: int
    table: Indices
    n_branches: int = 2
    cut: int | None = None
    threshold: float = np.inf

    def branches(self, data: TrainingSet, rows: Rows) -> Indices:
        codes = data.features[self.feature].codes.take(rows.index)
        if self.cut is None:
            return self.table.take(codes)
        branches = (codes > self.cut).view(np.int8)
        low = np.flatnonzero(codes < len(self.table))
        branches[low] = self.table.take(codes.take(low))
        return branches


@dataclass(frozen=True)
class Part:
    """The rows of one branch, and their positions among the parent's rows."""

    rows: Rows
    positions: Indices


def divide(
    split: Split, data: TrainingSet, rows: Rows, fractional: bool, shares: Floats | None = None
) -> list[Part]:
    """The rows of each branch.

    With `fractional`, an unplaced row goes down every branch, its weight shared as the placed
    rows' is unless `shares` are given. Otherwise it goes no further, as in a book.
    """
    branches = split.branches(data, rows)
    unplaced = branches == UNPLACED
    if not (fractional and unplaced.any()):
        chosen = (np.flatnonzero(branches == branch) for branch in range(split.n_branches))
        return [Part(rows.take(positions), positions) for positions in chosen]
    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if shares is None:
        placed = np.bincount(branches[~unplaced], weights[~unplaced], split.n_branches)
        shares = placed.astype(float)
    total = shares.sum()
    shares = shares / total if total > TIE else np.full(split.n_branches, 1 / split.n_branches)
    parts = []
    for branch, share in enumerate(shares):
        positions = np.flatnonzero((branches == branch) | (unplaced & (share > TIE)))
        shared = weights[positions] * np.where(unplaced[positions], share, 1.0)
        parts.append(Part(Rows(rows.index[positions], shared), positions))
    return parts
