"""The training data, with every column held as small integer codes.

Throughout this package, "counts" are sums of row weights, with the classes on axis 0.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from rulekit._utils.values import Floats, Indices

BLANK = 0  # the code of a missing value


@dataclass(frozen=True)
class Feature:
    """One column, with a code for each row.

    Code 0 is a blank, and the next `n_special` codes are special values, such as 999 for "no
    record". Together these are the *reserved* codes, which have no place in the column's order.
    The `n_bins` bins follow.

    | kind    | a bin is           | `values`                      |
    |---------|--------------------|-------------------------------|
    | exact   | a distinct value   | those values                  |
    | binned  | a range            | the thresholds between ranges |
    | ordered | an ordered level   | none                          |
    | levels  | an unordered level | none                          |

    With `places_blanks`, a split learns which branch the blanks take; otherwise it leaves them
    unplaced. `monotone` is +1 where the last class must not grow rarer as the column rises, and -1
    where it must not grow commoner.
    """

    kind: Literal["exact", "binned", "ordered", "levels"]
    codes: Indices
    n_bins: int
    values: Floats | None = None
    n_special: int = 0
    places_blanks: bool = False
    monotone: int = 0

    @property
    def first_bin(self) -> int:
        """The code of the first bin, which is also the number of reserved codes."""
        return 1 + self.n_special

    @property
    def n_codes(self) -> int:
        return self.first_bin + self.n_bins


@dataclass(frozen=True)
class Rows:
    """Some rows of the training set: their positions, and their weights (None when all are 1)."""

    index: Indices
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Indices) -> Self:
        weights = None if self.weights is None else self.weights.take(positions)
        return replace(self, index=self.index.take(positions), weights=weights)


@dataclass(frozen=True)
class TrainingSet:
    """The coded columns, with the class and weight of every row.

    `class_weights` affect the choice of splits, and never count towards a minimum size.
    `declared_classes` may exceed `n_classes`, where the target declares classes that have no rows.
    `soft_labels` are a guide model's probabilities of the second class. Where they are given, each
    row counts that much towards the second class and the rest towards the first.
    With `weights_are_counts`, a row stands for as many loans as its weight.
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

    @property
    def loans(self) -> Floats:
        """How many loans each row is."""
        if self.weights_are_counts and self.weights is not None:
            return self.weights
        return np.ones(len(self.classes))

    def all_rows(self) -> Rows:
        return Rows(np.arange(len(self.classes)), self.weights)

    def rows_at(self, index: Indices) -> Rows:
        return Rows(index, None if self.weights is None else self.weights.take(index))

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

    def class_weighted(self, counts: Floats) -> Floats:
        """Multiply counts of shape (classes, ...) by the class weights, if there are any."""
        if self.class_weights is None:
            return counts
        other_axes = (1,) * (counts.ndim - 1)
        return counts * self.class_weights.reshape(-1, *other_axes)
