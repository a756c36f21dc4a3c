"""A split of one column, and how it divides rows among its branches."""

from dataclasses import dataclass

import numpy as np

from rulekit._utils.values import Floats, Indices
from rulekit.induction.criteria import TOLERANCE
from rulekit.induction.features import Rows, TrainingSet

UNPLACED = -1  # stands for the branch of a code that a split sends to none


@dataclass(frozen=True)
class Split:
    """A test that sends each code of one feature to a branch.

    `branch_of_code` lists the branches of the blank, the special codes and any unordered levels.
    A higher code takes the second branch if it is above `cut`, and otherwise the first. For a
    number, `threshold` is that cut as a value; it is infinite where all numbers take the first.
    """

    feature: int
    branch_of_code: Indices
    n_branches: int = 2
    cut: int | None = None
    threshold: float = np.inf

    def assign_branches(self, data: TrainingSet, rows: Rows) -> Indices:
        """Return the branch of each row, or UNPLACED."""
        return self.branches_of(data.features[self.feature].codes.take(rows.index))

    def branches_of(self, codes: Indices) -> Indices:
        if self.cut is None:
            return self.branch_of_code.take(codes)
        branches = (codes > self.cut).view(np.int8)
        reserved = np.flatnonzero(codes < len(self.branch_of_code))
        branches[reserved] = self.branch_of_code.take(codes.take(reserved))
        return branches


@dataclass(frozen=True)
class BranchRows:
    """The rows that take one branch, and their positions among the parent's rows."""

    rows: Rows
    positions: Indices


def partition_rows(
    split: Split, data: TrainingSet, rows: Rows, *, fractional: bool, shares: Floats | None = None
) -> list[BranchRows]:
    """Divide the rows among the branches of a split.

    With `fractional`, an unplaced row goes down every branch, as in C4.5. Its weight is divided in
    proportion to `shares`, which default to the weight of the placed rows in each branch. Without
    `fractional` it goes no further, as in a rule book.
    """
    branches = split.assign_branches(data, rows)
    is_unplaced = branches == UNPLACED
    parts = []
    if not (fractional and is_unplaced.any()):
        for branch in range(split.n_branches):
            positions = np.flatnonzero(branches == branch)
            parts.append(BranchRows(rows.take(positions), positions))
        return parts

    weights = np.ones(len(rows)) if rows.weights is None else rows.weights
    if shares is None:
        placed = np.bincount(branches[~is_unplaced], weights[~is_unplaced], split.n_branches)
        shares = placed.astype(float)
    for branch, share in enumerate(_normalise(shares)):
        positions = np.flatnonzero((branches == branch) | (is_unplaced & (share > TOLERANCE)))
        branch_weights = weights[positions] * np.where(is_unplaced[positions], share, 1.0)
        parts.append(BranchRows(Rows(rows.index[positions], branch_weights), positions))
    return parts


def _normalise(shares: Floats) -> Floats:
    """Scale the shares to add up to 1, or make them equal if they are all about zero."""
    total = float(shares.sum())
    if total > TOLERANCE:
        return shares / total
    return np.full(len(shares), 1 / len(shares))
