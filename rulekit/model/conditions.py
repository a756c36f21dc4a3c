"""This module defines conditions on one column, and evaluates them on a column's cells.

For each cell, a condition is true, false or unknown. Its `blank` field is the result for a blank
cell, where None means unknown. The result is always unknown for text in a numeric column, for a
number outside its accepted range, and for a level that neither the condition nor the column knows.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from pydantic import ConfigDict, with_config

from rulekit._utils.values import Cells, Floats, Labels, Mask, Numbers
from rulekit.errors import RulekitError
from rulekit.model.schema import UNKNOWN_LEVEL, Column


# The validation of a book refuses infinities, which are an interval's open ends.
@with_config(ConfigDict(allow_inf_nan=True, revalidate_instances="never"))
@dataclass(frozen=True)
class Interval:
    """A condition that is true for the numbers from `low` to `high`, and for the listed `codes`.

    A special code of the column, such as 999 for "not asked", is not a quantity. It matches only
    if it is in `codes`, even if its value lies between the limits.
    """

    column: str
    low: float = -math.inf
    high: float = math.inf
    low_closed: bool = False
    high_closed: bool = True
    codes: frozenset[float] = frozenset()
    blank: bool | None = None

    def __post_init__(self) -> None:
        if math.isnan(self.low) or math.isnan(self.high):
            raise RulekitError(f'A limit on "{self.column}" is not a number.')
        # The fields are normalised, so that conditions with the same meaning compare equal.
        low, high = float(self.low), float(self.high)
        includes_both_ends = self.low_closed and self.high_closed and math.isfinite(low)
        if low > high or (low == high and not includes_both_ends):
            low, high = math.inf, -math.inf  # the one form of an empty interval
        object.__setattr__(self, "low", low)
        object.__setattr__(self, "high", high)
        object.__setattr__(self, "low_closed", self.low_closed and math.isfinite(low))
        object.__setattr__(self, "high_closed", self.high_closed or math.isinf(high))

    @property
    def has_numbers(self) -> bool:
        return self.low <= self.high

    @property
    def has_all_numbers(self) -> bool:
        return self.low == -math.inf and self.high == math.inf

    @property
    def is_only_blanks(self) -> bool:
        return bool(self.blank) and not (self.has_numbers or self.codes)

    @property
    def limits(self) -> dict[str, float]:
        """The finite ends by their comparisons, the lower first, as in {">": 2, "<=": 7}."""
        above, below = ">=" if self.low_closed else ">", "<=" if self.high_closed else "<"
        ends = {above: self.low, below: self.high}
        return {symbol: end for symbol, end in ends.items() if math.isfinite(end)}

    def spans(self, value: float) -> bool:
        """Say whether a number lies between the limits, even if it is a special code."""
        is_above_low = value >= self.low if self.low_closed else value > self.low
        is_below_high = value <= self.high if self.high_closed else value < self.high
        return is_above_low and is_below_high

    def spans_each(self, values: Floats) -> Mask:
        """Mark the values that lie between the limits. NaN lies in no interval."""
        if self.has_all_numbers:
            return ~np.isnan(values)
        inside = np.full(len(values), self.has_numbers)
        if math.isfinite(self.low):
            inside &= values >= self.low if self.low_closed else values > self.low
        if math.isfinite(self.high):
            inside &= values <= self.high if self.high_closed else values < self.high
        return inside

    def outside(self) -> list["Interval"]:
        """Give the ranges of all other numbers, from the lowest. They have no codes or blanks."""
        if not self.has_numbers:
            return [Interval(self.column)]
        below = Interval(self.column, high=self.low, high_closed=not self.low_closed)
        above = Interval(self.column, low=self.high, low_closed=not self.high_closed)
        return [piece for piece in (below, above) if piece.has_numbers]

    def __and__(self, other: Self) -> Self:
        # Where two limits are equal, comparing these pairs picks the open one, which is stricter.
        low, low_open = max((self.low, not self.low_closed), (other.low, not other.low_closed))
        high, high_closed = min((self.high, self.high_closed), (other.high, other.high_closed))
        return type(self)(
            self.column,
            low,
            high,
            low_closed=not low_open,
            high_closed=high_closed,
            codes=self.codes & other.codes,
            blank=_three_valued_and(self.blank, other.blank),
        )


@dataclass(frozen=True)
class Levels:
    """A condition that is true for `levels` or, with `complement`, for every other known level."""

    column: str
    levels: frozenset[str] = frozenset()
    complement: bool = False
    blank: bool | None = None

    @property
    def is_only_blanks(self) -> bool:
        return bool(self.blank) and not (self.levels or self.complement)

    def has(self, known_level: str) -> bool:
        return (known_level in self.levels) != self.complement

    def opposite(self) -> Self:
        """Give the condition that is true where this is false, and unknown where this is."""
        return replace(self, complement=not self.complement, blank=three_valued_not(self.blank))

    def __and__(self, other: Self) -> Self:
        blank = _three_valued_and(self.blank, other.blank)
        if self.complement and other.complement:
            return type(self)(self.column, self.levels | other.levels, complement=True, blank=blank)
        if self.complement:
            shared = frozenset(filter(self.has, other.levels))
        else:
            shared = frozenset(filter(other.has, self.levels))
        return type(self)(self.column, shared, blank=blank)


Condition = Interval | Levels


def no_numbers(name: str, *, codes: Iterable[float] = (), blank: bool | None = None) -> Interval:
    """Give a condition that no quantity meets, though these special codes and a blank may."""
    return Interval(name, low=math.inf, high=-math.inf, codes=frozenset(codes), blank=blank)


def accepted_numbers(column: Column) -> Interval:
    return Interval(column.name, *column.accepted, low_closed=True)


def only_blanks(column: Column) -> Condition:
    if column.kind == "number":
        return no_numbers(column.name, blank=True)
    return Levels(column.name, blank=True)


def thresholds_of(conditions: Iterable[Condition]) -> list[float]:
    """List the distinct limits of these conditions, from the lowest."""
    intervals = [each for each in conditions if isinstance(each, Interval)]
    ends = {end for interval in intervals for end in (interval.low, interval.high)}
    return sorted(filter(math.isfinite, ends))


def levels_named_by(conditions: Iterable[Condition]) -> set[str]:
    return {level for each in conditions if isinstance(each, Levels) for level in each.levels}


def merge(first: Condition, second: Condition) -> Condition:
    """Combine two conditions on the same column into one that is true where both are."""
    if isinstance(first, Interval) and isinstance(second, Interval):
        return first & second
    assert isinstance(first, Levels) and isinstance(second, Levels)
    return first & second


def merge_by_column(conditions: Iterable[Condition]) -> tuple[Condition, ...]:
    """Leave one condition on each column, so that `x > 2` and `x <= 7` become one range."""
    merged: dict[str, Condition] = {}
    for condition in conditions:
        earlier = merged.get(condition.column)
        merged[condition.column] = merge(earlier, condition) if earlier else condition
    return tuple(merged.values())


def is_true(condition: Condition, column: Column, cells: Cells) -> Mask:
    """Mark the cells for which the condition is true. The shape is (n_rows,)."""
    if isinstance(condition, Interval):
        assert isinstance(cells, Numbers)
        matches = condition.spans_each(cells.values) & ~column.is_beyond(cells.values)
        for code in column.special:
            matches[cells.values == code] = code in condition.codes
    else:
        assert isinstance(cells, Labels)
        known = set(cells.spellings)
        if column.screened:
            known.discard(UNKNOWN_LEVEL)
        elif not column.pooled:
            known = {*column.levels, *condition.levels}
        matches = cells.among(filter(condition.has, known))
    return matches | cells.blank if condition.blank else matches


def three_valued_not(result: bool | None) -> bool | None:
    return None if result is None else not result


def three_valued_or(results: Collection[bool | None]) -> bool | None:
    """Combine results as SQL's OR does, with None for unknown."""
    if True in results:
        return True
    return None if None in results else False


def _three_valued_and(first: bool | None, second: bool | None) -> bool | None:
    """Combine two results as SQL's AND does, with None for unknown."""
    if first is False or second is False:
        return False
    return True if first and second else None
