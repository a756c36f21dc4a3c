"""Conditions on one column, and the one place that evaluates them.

A condition is true, false or unknown for a cell. Its `blank` field is the answer for a blank,
where None means unknown. Text in a number, and a level that neither the condition nor the column
knows, are always unknown.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from rulekit._utils.values import Cells, Floats, Labels, Mask, Numbers
from rulekit.errors import RulekitError
from rulekit.schema import Column


@dataclass(frozen=True)
class Interval:
    """The numbers from `low` to `high`, and the special `codes` listed.

    A special code of the column is never inside the interval, whatever its value.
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
        # One form for each meaning, so that equal conditions compare equal.
        low, high = float(self.low), float(self.high)
        point = self.low_closed and self.high_closed and math.isfinite(low)
        if low > high or (low == high and not point):
            low, high = math.inf, -math.inf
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

    def spans(self, value: float) -> bool:
        """Whether a number lies between the limits, be it a special code or not."""
        above = value > self.low or (value == self.low and self.low_closed)
        return above and (value < self.high or (value == self.high and self.high_closed))

    def spans_each(self, values: Floats) -> Mask:
        """Do as `spans` does for an array of numbers. NaN lies in no interval."""
        if self.has_all_numbers:
            return ~np.isnan(values)
        inside = np.full(len(values), self.has_numbers)
        if math.isfinite(self.low):
            inside &= values >= self.low if self.low_closed else values > self.low
        if math.isfinite(self.high):
            inside &= values <= self.high if self.high_closed else values < self.high
        return inside

    def __and__(self, other: Self) -> Self:
        low, low_open = max((each.low, not each.low_closed) for each in (self, other))
        high, high_closed = min((each.high, each.high_closed) for each in (self, other))
        blank = _both(self.blank, other.blank)
        codes = self.codes & other.codes
        return type(self)(self.column, low, high, not low_open, high_closed, codes, blank)


@dataclass(frozen=True)
class Levels:
    """The `levels` listed or, with `complement`, every known level but those."""

    column: str
    levels: frozenset[str] = frozenset()
    complement: bool = False
    blank: bool | None = None

    def has(self, known_level: str) -> bool:
        return (known_level in self.levels) != self.complement

    def __and__(self, other: Self) -> Self:
        blank = _both(self.blank, other.blank)
        if self.complement and other.complement:
            return type(self)(self.column, self.levels | other.levels, True, blank)
        listed, rest = (other, self) if self.complement else (self, other)
        return type(self)(self.column, frozenset(filter(rest.has, listed.levels)), False, blank)


Condition = Interval | Levels


def merge(first: Condition, second: Condition) -> Condition:
    """The one condition that holds where both do."""
    if isinstance(first, Interval) and isinstance(second, Interval):
        return first & second
    assert isinstance(first, Levels) and isinstance(second, Levels)
    return first & second


def is_true(condition: Condition, column: Column, cells: Cells) -> Mask:
    if isinstance(condition, Interval):
        assert isinstance(cells, Numbers)
        true = condition.spans_each(cells.values)
        for code in column.special:
            true[cells.values == code] = code in condition.codes
    else:
        assert isinstance(cells, Labels)
        known = cells.spellings if column.pooled else (*column.levels, *condition.levels)
        true = cells.among(filter(condition.has, known))
    return true | cells.blank if condition.blank else true


def is_unknown(condition: Condition, column: Column, cells: Cells) -> Mask:
    blank = cells.blank
    unknown = blank & (condition.blank is None)
    if isinstance(cells, Numbers):
        return unknown if cells.text is None else unknown | cells.text
    assert isinstance(condition, Levels)
    if column.pooled:
        return unknown
    return unknown | ~(blank | cells.among((*column.levels, *condition.levels)))


def _both(first: bool | None, second: bool | None) -> bool | None:
    if first is False or second is False:
        return False
    return True if first and second else None
