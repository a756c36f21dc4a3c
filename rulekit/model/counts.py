"""This module counts rows by outcome. A book stores counts, and derives its figures from them."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from rulekit._utils.values import Floats, Mask
from rulekit.errors import RulekitError

Z95 = 1.959963984540054  # the normal quantile for a two-sided 95% interval
_SMOOTHING = 0.5  # rows added to both outcomes of a bin that lacks one, to keep its WoE finite

# The standard names in `Book.samples`: training, hold-out, and the rows given to `recount`.
TRAIN, TEST, RECOUNT = "train", "test", "recount"


@dataclass(frozen=True)
class Counts:
    """The totals of a group of rows. Each tuple has one entry for each outcome.

    With a bad label the outcomes are (good, bad), and with no observed outcome there is one entry.
    `rows` counts the rows. Weighted rows also have the sums of their `weights` and, unless the
    weights are counts, of the weights' `squares`. `amounts` sums the book's exposure column, and
    `losses` what the bad loans lost. Where the weights are counts, `rows` is set to the loans that
    they stand for, so that every figure is that of the expanded table.
    """

    rows: tuple[int, ...]
    weights: tuple[float, ...] | None = None
    squares: tuple[float, ...] | None = None
    amounts: tuple[float, ...] | None = None
    losses: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        for sums in (self.rows, self.weights, self.squares, self.amounts, self.losses):
            if sums is None:
                continue
            if not sums or len(sums) != len(self.rows) or min(sums) < 0:
                raise RulekitError("Counts must not be negative, and need one weight per outcome.")
        if self.weights is not None and self.squares is None:
            loans = tuple(max(round(weight), int(weight > 0)) for weight in self.weights)
            object.__setattr__(self, "rows", loans)

    @property
    def mass(self) -> tuple[float, ...]:
        """The weight of each outcome. A row weighs 1 if there are no weights."""
        return self.rows if self.weights is None else self.weights

    @property
    def n_rows(self) -> int:
        return sum(self.rows)

    @property
    def weight(self) -> float:
        return sum(self.mass)

    @property
    def bads(self) -> float:
        """The weight of the bad rows, or NaN if no outcome was observed."""
        return self.mass[-1] if len(self.mass) > 1 else math.nan

    @property
    def bad_rate(self) -> float:
        return ratio(self.bads, self.weight)

    @property
    def effective_size(self) -> float:
        return effective_size(self.weight, sum(self.squares or ()))

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% confidence interval for the bad rate."""
        return self.wilson(Z95)

    def emptied(self) -> "Counts":
        """Give the counts of no rows, with the same kinds of sum as these."""
        zeros = (0.0,) * len(self.rows)
        sums = (self.weights, self.squares, self.amounts, self.losses)
        return Counts((0,) * len(self.rows), *(None if each is None else zeros for each in sums))

    def money(self, prefix: str = "") -> dict[str, float]:
        """Give the amounts lent, gone bad and lost. It is empty if there are none.

        The last two entries are the goods and the bads. Any before them have no outcome yet, and
        are left out of the rate.
        """
        if self.amounts is None or len(self.amounts) < 2:
            return {}
        *_no_outcome, good, bad = self.amounts
        figures = {
            "exposure": sum(self.amounts),
            "bad_exposure": bad,
            "bad_rate_by_amount": ratio(bad, good + bad),
        }
        if self.losses is not None:
            figures["loss"] = sum(self.losses)
        return {prefix + name: value for name, value in figures.items()}

    def wilson(self, z: float) -> tuple[float, float]:
        """Return Wilson's score interval for the bad rate, at the normal quantile `z`.

        It is computed by hand, because it runs in hot loops and the counts may be fractional.
        """
        size, rate = self.effective_size, self.bad_rate
        if not size or math.isnan(rate):
            return math.nan, math.nan
        centre = rate + z * z / (2 * size)
        spread = z * math.sqrt((rate * (1 - rate) + z * z / (4 * size)) / size)
        denominator = 1 + z * z / size
        low = (centre - spread) / denominator if rate > 0 else 0.0
        high = (centre + spread) / denominator if rate < 1 else 1.0
        return low, high


class Money(NamedTuple):
    """What each row lent and lost, and whether it lacked an amount. All have shape (n_rows,)."""

    lent: Floats
    lost: Floats | None
    is_missing: Mask


def ratio(part: float, whole: float) -> float:
    """Divide `part` by `whole`, or return NaN if `whole` is zero."""
    return part / whole if whole else math.nan


def effective_size(weight: float, squares: float | None) -> float:
    """Return Kish's effective sample size, from the sum of the weights and of their squares.

    That is the number of unweighted rows that would give equally precise rates. With no
    `squares`, each unit of weight counts as one row.
    """
    return float(weight * (weight / squares) if squares else weight)


def size_of(weights: Floats, are_counts: bool) -> float:
    """Return the effective sample size of rows with these weights."""
    squares = None if are_counts else float(weights @ weights)
    return effective_size(weights.sum(), squares)


def add_up(every: Iterable[Counts], n_outcomes: int = 2) -> Counts:
    """Add counts together. `n_outcomes` is used only if there is nothing to add."""
    parts = list(every)
    if parts:
        n_outcomes = len(parts[0].rows)
    is_weighted = any(part.weights for part in parts)
    return Counts(
        rows=tuple(sum(part.rows[outcome] for part in parts) for outcome in range(n_outcomes)),
        weights=_sum_by_outcome(part.mass for part in parts) if is_weighted else None,
        squares=_sum_by_outcome(part.squares for part in parts),
        amounts=_sum_by_outcome(part.amounts for part in parts),
        losses=_sum_by_outcome(part.losses for part in parts),
    )


def _sum_by_outcome(parts: Iterable[tuple[float, ...] | None]) -> tuple[float, ...] | None:
    """Add tuples entry by entry, and skip any None. The result is None if all of them are."""
    present = [part for part in parts if part]
    if not present:
        return None
    return tuple(math.fsum(entries) for entries in zip(*present, strict=True))


def rates_differ(first: Counts, second: Counts, z: float = Z95) -> bool:
    """Say whether two bad rates differ by more than chance would explain.

    They do if Newcombe's interval for their difference does not include zero.
    """
    lower, higher = sorted((first, second), key=lambda counts: counts.bad_rate)
    margin_above_lower = lower.wilson(z)[1] - lower.bad_rate
    margin_below_higher = higher.bad_rate - higher.wilson(z)[0]
    return higher.bad_rate - lower.bad_rate > math.hypot(margin_above_lower, margin_below_higher)


@dataclass(frozen=True)
class Followed:
    """How the guide, which is the model or score that a book imitates, treats one rule's rows.

    `score` is the guide's mean score, and `decisions` is the weight of the rows that it would
    approve, refer and decline. Over the whole sample it is made to approve as many rows as the
    book does, starting from its safest, and to decline as many, starting from its riskiest.
    """

    score: float
    decisions: tuple[float, float, float]


@dataclass(frozen=True)
class Fidelity:
    """How closely a book follows its guide on one sample.

    `correlation` is Spearman's, between the book's risk and the guide's scores. `gini` is the
    guide's own Gini coefficient.
    """

    correlation: float | None
    by_rule: Mapping[str, Followed]
    gini: float | None = None


@dataclass(frozen=True)
class Extreme:
    """The loans at a risky end of a column, counted under each rule that decides any of them.

    They are over `limit` if it `is_high`, and else at or under it. For levels, it is a rank from 0.
    With no `limit`, they are the loans in which the column is blank, whether risky or not.
    """

    column: str
    limit: float | None
    is_high: bool
    by_rule: Mapping[str, Counts]

    @property
    def total(self) -> Counts:
        return add_up(self.by_rule.values())


@dataclass(frozen=True)
class Sample:
    """The counts that came from applying a book to one table.

    - `by_rule` is keyed by rule id, and lacks any rule whose counts an edit has outdated.
    - `no_outcome` is the number of rows that were left out because they have no outcome.
    - `origin` is how `build` chose the rows, if they are a hold-out.
    - `by_score` counts the rows that a points book's bands decide, by their score.
    - `overridden` is no longer counted. It is carried along, so that a saved book stays whole.
    - `boosted_gini` is the Gini coefficient of a boosted model on these rows, for comparison.
    - `where` is the condition by which `check` chose the rows, if it is not the book's own.
    - `extremes` are columns' risky ends and blanks, or None if these rows were not searched.
    - `low_ratios` has the column, group and approval ratio of each protected group that was
      flagged when the book was last evaluated, so that a saved book keeps the caution.
    """

    total: Counts
    by_rule: Mapping[str, Counts]
    no_outcome: int = 0
    origin: Literal["random", "latest", "file"] | None = None
    by_score: tuple[tuple[int, Counts], ...] = ()
    overridden: tuple[tuple[float, Counts], ...] = ()
    fidelity: Fidelity | None = None
    boosted_gini: float | None = None
    where: str | None = None
    extremes: tuple[Extreme, ...] | None = field(
        default=None, compare=False, metadata={"saved": True}
    )
    low_ratios: tuple[tuple[str, str, float], ...] = field(
        default=(), compare=False, metadata={"saved": True}
    )


def woe_and_iv(counts: Floats, totals: Floats, n_rows: int) -> tuple[Floats, Floats]:
    """Give each bin's WoE, ln(share of goods / share of bads), and its part of the column's IV.

    `counts` has shape (2, bins), and `totals` has the weights of all `n_rows` rows, with shape
    (2,). Both have the goods first.
    """
    one_row = min(1.0, totals.sum() / n_rows)  # it is less where the weights are shares
    lacks_an_outcome = ~counts.all(0)
    goods, bads = (counts + _SMOOTHING * one_row * lacks_an_outcome) / totals[:, None]
    woe = np.log(goods / bads)
    return woe, (goods - bads) * woe
