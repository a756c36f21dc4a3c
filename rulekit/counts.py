"""Rows counted by outcome, from which every figure follows."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from rulekit.errors import RulekitError
from rulekit.values import Floats, Indices

Z95 = 1.959963984540054
TRAIN, TEST, RECOUNT = "train", "test", "recount"


@dataclass(frozen=True)
class Counts:
    """`rows` by outcome: (good, bad) with a bad label, or one number with no outcomes.

    Weighted rows also have `weights` by outcome and, unless the weights are counts, the sum of
    their `squares`.
    """

    rows: tuple[int, ...]
    weights: tuple[float, ...] | None = None
    squares: float | None = None

    def __post_init__(self) -> None:
        if len(self.mass) != len(self.rows) or min(*self.rows, *self.mass, self.squares or 0, 0):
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
        """The number of equal rows that would give rates as precise as these (Kish)."""
        return self.weight * (self.weight / self.squares) if self.squares else self.weight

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


def add_up(every: Iterable[Counts], n_outcomes: int = 2) -> Counts:
    """`n_outcomes` matters only if there is nothing to add."""
    parts = list(every)
    n_outcomes = len(parts[0].rows) if parts else n_outcomes
    rows = tuple(sum(part.rows[i] for part in parts) for i in range(n_outcomes))
    if all(part.weights is None for part in parts):
        return Counts(rows)
    weights = tuple(math.fsum(part.mass[i] for part in parts) for i in range(n_outcomes))
    return Counts(rows, weights, math.fsum(part.squares or 0 for part in parts) or None)


def count_groups(
    groups: Indices,
    n_groups: int,
    outcomes: Indices,
    n_outcomes: int,
    weights: Floats | None = None,
    weights_are_counts: bool = False,
) -> list[Counts]:
    """The counts of each group. Rows whose outcome is -1 are left out."""
    keys = groups.astype(np.intp) * (n_outcomes + 1) + outcomes + 1

    def table(of: Floats | None) -> Floats:
        cells = np.bincount(keys, of, n_groups * (n_outcomes + 1))
        return cells.reshape(n_groups, -1)[:, 1:].astype(float)

    rows = [tuple(each) for each in table(None).astype(int).tolist()]
    if weights is None:
        return [Counts(each) for each in rows]
    squares = [None] * n_groups if weights_are_counts else table(weights**2).sum(1).tolist()
    parts = zip(rows, table(weights).tolist(), squares, strict=True)
    return [Counts(each, tuple(mass), square) for each, mass, square in parts]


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
    `origin` says in words where the rows came from. `by_score` has the rows that a points book's
    bands decide, and `overridden` has those that overrides decide, by the risk that they keep.
    """

    total: Counts
    by_rule: Mapping[str, Counts]
    no_outcome: int = 0
    origin: str = ""
    by_score: tuple[tuple[int, Counts], ...] = ()
    overridden: tuple[tuple[float, Counts], ...] = ()
    fidelity: Fidelity | None = None
    boosted_gini: float | None = None
