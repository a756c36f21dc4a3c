"""The training rows as small integer codes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from rulekit._utils.values import Floats, Indices

BLANK = 0


@dataclass(frozen=True)
class Feature:
    """One column. Code 0 is a blank, then come `n_special` special codes, then `n_bins` bins.

    | kind    | a bin is         | `values`                      |
    |---------|------------------|-------------------------------|
    | exact   | a distinct value | those values                  |
    | binned  | a range          | the thresholds between ranges |
    | ordered | a level          | none                          |
    | levels  | a level          | none                          |

    `monotone` is +1 where the last class must not grow rarer as the column rises, and -1 where it
    must not grow commoner.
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
        return 1 + self.n_special

    @property
    def n_codes(self) -> int:
        return self.first_bin + self.n_bins


@dataclass(frozen=True)
class Rows:
    """Positions in the training set, with their weights (None when all are 1)."""

    index: Indices
    weights: Floats | None = None

    def __len__(self) -> int:
        return len(self.index)

    def take(self, positions: Indices) -> Self:
        weights = None if self.weights is None else self.weights.take(positions)
        return replace(self, index=self.index.take(positions), weights=weights)


@dataclass(frozen=True)
class TrainingSet:
    """`class_weights` steer the choice of splits, and never count towards a least size.

    `declared_classes` may exceed `n_classes`, where the target declares classes that have no rows.
    With `chances`, each row is that much of the second class and the rest of the first.
    """

    features: list[Feature]
    classes: Indices
    n_classes: int
    weights: Floats | None = None
    class_weights: Floats | None = None
    declared_classes: int = 0
    chances: Floats | None = None
    impurity: Callable[[Floats], Floats] | None = None  # in place of the criterion's

    def all_rows(self) -> Rows:
        return Rows(np.arange(len(self.classes)), self.weights)

    def subset(self, index: Indices) -> Self:
        features = [replace(each, codes=each.codes.take(index)) for each in self.features]
        weights = None if self.weights is None else self.weights.take(index)
        chances = None if self.chances is None else self.chances.take(index)
        classes = self.classes.take(index)
        return replace(self, features=features, classes=classes, weights=weights, chances=chances)

    def by_class(self, rows: Rows) -> Floats:
        """(classes, rows): each row's weight in each class."""
        weights = 1.0 if rows.weights is None else rows.weights
        if self.chances is not None:
            second = self.chances.take(rows.index) * weights
            return np.array([weights - second, second])
        spread = np.zeros((self.n_classes, len(rows)))
        spread[self.classes.take(rows.index), np.arange(len(rows))] = weights
        return spread

    def mass(self, rows: Rows) -> Floats:
        """The rows' weight in each class."""
        if self.chances is not None:
            return np.asarray(self.by_class(rows).sum(axis=1))
        classes = self.classes.take(rows.index)
        return np.bincount(classes, rows.weights, self.n_classes).astype(float)

    def steered(self, mass: Floats) -> Floats:
        if self.class_weights is None:
            return mass
        return mass * self.class_weights.reshape(-1, *[1] * (mass.ndim - 1))
