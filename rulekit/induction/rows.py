"""The training rows, and how a split divides them among its branches.

Throughout this package, "counts" are sums of row weights, with the classes on axis 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from rulekit._utils.values import Floats, Indices
from rulekit.induction.criteria import TOLERANCE
from rulekit.induction.features import Feature

UNPLACED = -1  # stands for the branch of a code that a split sends to none


@dataclass(frozen=True)
class Rows:
    """Some rows of the training set: their positions, and their weights (None when all are 1)."""

    index: Indices
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Indices | slice) -> "Rows":
        return Rows(
            self.index[positions], None if self.weights is None else self.weights[positions]
        )


@dataclass(frozen=True)
class TrainingSet:
    """The coded columns, with the class and weight of every row.

    `class_weights` affect the choice of splits, and never count towards a minimum size.
    `declared_classes` may exceed `n_classes`, where the target declares classes that have no rows.
    `soft_labels` are a guide model's probabilities of the second class. Where they are given, each
    row counts that much towards the second class and the rest towards the first.
    With `weights_are_counts`, a row stands for as many loans as its weight.
    `loans_per_weight` turns a weight into a number of loans, by which chance is judged.
    Rows with the same number in `groups` are set aside together, for hold-out pruning.
    `impurity` replaces the total impurity of the settings' criterion.
    """

    features: list[Feature]
    classes: Indices
    n_classes: int
    weights: Floats | None = None
    class_weights: Floats | None = None
    declared_classes: int = 0
    soft_labels: Floats | None = None
    impurity: Callable[[Floats], Floats] | None = None
    weights_are_counts: bool = False
    groups: Indices | None = None
    loans_per_weight: float = 1.0

    @property
    def loans(self) -> Floats:
        """How many loans each row is."""
        return self.row_weights if self.weights_are_counts else np.ones(len(self.classes))

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.classes)) if self.weights is None else self.weights

    def all_rows(self) -> Rows:
        return Rows(np.arange(len(self.classes)), self.weights)

    def subset(self, index: Indices) -> Self:
        return replace(
            self,
            features=[replace(column, codes=column.codes.take(index)) for column in self.features],
            classes=self.classes.take(index),
            weights=None if self.weights is None else self.weights.take(index),
            soft_labels=None if self.soft_labels is None else self.soft_labels.take(index),
            groups=None if self.groups is None else self.groups.take(index),
        )

    def counts_by_row(self, rows: Rows) -> Floats:
        """Return each row's weight in each class, with shape (classes, rows)."""
        weights = 1.0 if rows.weights is None else rows.weights
        if self.soft_labels is not None:
            second_class = self.soft_labels.take(rows.index) * weights
            return np.array([weights - second_class, second_class])
        counts = np.zeros((self.n_classes, len(rows)))
        counts[self.classes.take(rows.index), np.arange(len(rows))] = weights
        return counts

    def class_counts(self, rows: Rows) -> Floats:
        """Return the rows' total weight in each class, with shape (classes,)."""
        if self.soft_labels is not None:
            return np.asarray(self.counts_by_row(rows).sum(axis=1))
        classes = self.classes.take(rows.index)
        if rows.weights is None and self.n_classes == 2:  # the usual case, which has a quicker way
            n_second = np.count_nonzero(classes)
            return np.array([len(rows) - n_second, n_second], float)
        return np.bincount(classes, rows.weights, self.n_classes).astype(float)

    def weight_of(self, rows: Rows) -> float:
        return float(self.class_counts(rows).sum())

    def class_weighted(self, counts: Floats) -> Floats:
        """Multiply counts of shape (classes, ...) by the class weights, if there are any."""
        if self.class_weights is None:
            return counts
        other_axes = (1,) * (counts.ndim - 1)
        return counts * self.class_weights.reshape(-1, *other_axes)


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

    def branches_of(self, codes: Indices) -> Indices:
        """Return the branch of each code, or UNPLACED."""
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
    branches = split.branches_of(data.features[split.feature].codes.take(rows.index))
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
    if shares.sum() <= TOLERANCE:
        shares = np.ones(split.n_branches)
    for branch, share in enumerate(shares / shares.sum()):
        positions = np.flatnonzero((branches == branch) | (is_unplaced & (share > TOLERANCE)))
        branch_weights = weights[positions] * np.where(is_unplaced[positions], share, 1.0)
        parts.append(BranchRows(Rows(rows.index[positions], branch_weights), positions))
    return parts
