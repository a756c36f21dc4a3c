"""Rows counted by outcome, from which every figure follows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.errors import RulekitError

Z95 = 1.959963984540054
TRAIN, TEST, RECOUNT = "train", "test", "recount"


@dataclass(frozen=True)
class Counts:
    """`rows` by outcome: (good, bad) with a bad label, or one number with no outcomes.

    Weighted rows also have `weights` by outcome and, unless the weights are counts, the sums of
    their `squares`. `amounts` are the sums of a book's column of exposure.
    """

    rows: tuple[int, ...]
    weights: tuple[float, ...] | None = None
    squares: tuple[float, ...] | None = None
    amounts: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        sums = (self.rows, self.weights, self.squares, self.amounts)
        if any(
            each is not None and (len(each) != len(self.rows) or min(each, default=-1) < 0)
            for each in sums
        ):
            raise RulekitError("Counts must not be negative, and need one weight per outcome.")

    @property
    def mass(self) -> tuple[float, ...]:
        return self.rows if self.weights is None else self.weights

    @property
    def n_rows(self) -> int:
        return sum(self.rows)

    @property
    def weight(self) -> float:
        return sum(self.mass)

    @property
    def bads(self) -> float:
        return self.mass[-1] if len(self.mass) > 1 else math.nan

    @property
    def bad_rate(self) -> float:
        return ratio(self.bads, self.weight)

    @property
    def effective_size(self) -> float:
        return effective_size(self.weight, sum(self.squares or ()))

    @property
    def interval(self) -> tuple[float, float]:
        return self.wilson(Z95)

    def wilson(self, z: float) -> tuple[float, float]:
        """Wilson's score interval for the bad rate."""
        size, rate = self.effective_size, self.bad_rate
        if not size or math.isnan(rate):
            return math.nan, math.nan
        centre = rate + z * z / (2 * size)
        spread = z * math.sqrt((rate * (1 - rate) + z * z / (4 * size)) / size)
        low, high = ((centre + side * spread) / (1 + z * z / size) for side in (-1, 1))
        return (low if rate > 0 else 0.0), (high if rate < 1 else 1.0)


def ratio(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def effective_size(weight: float, squares: float | None) -> float:
    """The number of equal rows that would give rates as precise as these (Kish)."""
    return float(weight * (weight / squares) if squares else weight)


def size_of(weights: Floats, are_counts: bool) -> float:
    return effective_size(weights.sum(), None if are_counts else float(weights @ weights))


def add_up(every: Iterable[Counts], n_outcomes: int = 2) -> Counts:
    """`n_outcomes` matters only if there is nothing to add."""
    parts = list(every)
    n_outcomes = len(parts[0].rows) if parts else n_outcomes

    def summed(sums: Iterable[tuple[float, ...] | None]) -> tuple[float, ...] | None:
        return tuple(map(math.fsum, zip(*filter(None, sums), strict=True))) or None

    return Counts(
        tuple(sum(part.rows[i] for part in parts) for i in range(n_outcomes)),
        summed(part.mass for part in parts) if any(part.weights for part in parts) else None,
        summed(part.squares for part in parts),
        summed(part.amounts for part in parts),
    )


def count_groups(
    groups: Indices | Mask,
    n_groups: int,
    outcomes: Indices,
    n_outcomes: int,
    weights: Floats | None = None,
    weights_are_counts: bool = False,
    exposure: Floats | None = None,
) -> list[Counts]:
    """The counts of each group. Rows whose outcome is -1 are left out."""
    keys = groups.astype(np.intp) * (n_outcomes + 1) + outcomes + 1

    def sums(of: Floats | None) -> list[Any]:
        cells = np.bincount(keys, of, n_groups * (n_outcomes + 1))
        return [tuple(each) for each in cells.reshape(n_groups, n_outcomes + 1)[:, 1:].tolist()]

    squares = None if weights is None or weights_are_counts else weights**2
    amounts = exposure if exposure is None or weights is None else exposure * weights
    more = [
        [None] * n_groups if each is None else sums(each) for each in (weights, squares, amounts)
    ]
    return [Counts(*parts) for parts in zip(sums(None), *more, strict=True)]


def rates_differ(first: Counts, second: Counts, z: float = Z95) -> bool:
    """Whether Newcombe's interval for the difference of two bad rates leaves out zero."""
    lower, higher = sorted((first, second), key=lambda counts: counts.bad_rate)
    allowance = math.hypot(
        lower.wilson(z)[1] - lower.bad_rate, higher.bad_rate - higher.wilson(z)[0]
    )
    return higher.bad_rate - lower.bad_rate > allowance


@dataclass(frozen=True)
class Followed:
    """Some rows by a guide: their mean `score`, and how many it would approve, refer and decline.

    It approves as many rows in all as the book does, its safest, and declines likewise.
    """

    score: float
    decisions: tuple[float, float, float]


@dataclass(frozen=True)
class Fidelity:
    """`correlation` is Spearman's, of the book's risk and the guide. `gini` is the guide's."""

    correlation: float | None
    by_rule: Mapping[str, Followed]
    gini: float | None = None


@dataclass(frozen=True)
class Sample:
    """A book applied to one table.

    `by_rule` lacks any rule that an edit has outdated. `no_outcome` rows were left out.
    `origin` is how `build` chose a hold-out. `by_score` has the rows that a points book's
    bands decide, and `overridden` has those that overrides decide, by the risk that they keep.
    """

    total: Counts
    by_rule: Mapping[str, Counts]
    no_outcome: int = 0
    origin: Literal["random", "latest", "file"] | None = None
    by_score: tuple[tuple[int, Counts], ...] = ()
    overridden: tuple[tuple[float, Counts], ...] = ()
    fidelity: Fidelity | None = None
    boosted_gini: float | None = None
