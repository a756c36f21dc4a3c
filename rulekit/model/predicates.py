"""Conditions are turned into plain yes-or-no tests here.

A condition is true, false or unknown for a cell, and no engine has a notion of "unknown" that
matches ours. So each condition becomes three tests: it is true, it is not false, and it is unknown.
Blanks, special codes and new levels are settled in the tests, and no engine has to think of them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from rulekit.conditions import Condition, Interval, Levels
from rulekit.schema import Column, Schema


@dataclass(frozen=True)
class NumberTest:
    """A number passes if it is in `span` and not in `without`, or if it is one of `values`.

    `blank` is the result for a blank cell, and `text` for a cell that holds no number.
    """

    column: str
    span: Interval | None
    without: tuple[float, ...]
    values: tuple[float, ...]
    blank: bool
    text: bool

    @property
    def can_pass(self) -> bool:
        return bool(self.span or self.values or self.blank or self.text)


@dataclass(frozen=True)
class LevelTest:
    """A level passes if it is one of `levels` or, when `negated`, if it is not.

    `blank` is the result for a blank cell, whether or not the test is negated.
    """

    column: str
    levels: tuple[str, ...]
    negated: bool
    blank: bool

    @property
    def can_pass(self) -> bool:
        return bool(self.levels or self.negated or self.blank)


Test = NumberTest | LevelTest
Tests = tuple[Test, ...]


def can_all_pass(tests: Tests) -> bool:
    return all(test.can_pass for test in tests)


def true_tests(conditions: Iterable[Condition], schema: Schema) -> Tests:
    """Give, for each condition, the test that passes where it is true."""
    return tuple(_is_true(condition, schema[condition.column]) for condition in conditions)


def not_false_tests(conditions: Iterable[Condition], schema: Schema) -> Tests:
    """Give, for each condition, the test that passes where it is true or unknown."""
    return tuple(_is_not_false(condition, schema[condition.column]) for condition in conditions)


def unknown_tests(conditions: Iterable[Condition], schema: Schema) -> Tests:
    """Give, for each condition, the test that passes where it is unknown."""
    return tuple(_is_unknown(condition, schema[condition.column]) for condition in conditions)


def _is_true(condition: Condition, column: Column) -> Test:
    blank = condition.blank is True
    if isinstance(condition, Interval):
        passing_codes = condition.codes - set(column.unseen_codes)
        return _number_test(condition, column, passing_codes, blank=blank, text=False)
    if column.pooled:
        listed = tuple(sorted(condition.levels))
        return LevelTest(column.name, listed, negated=condition.complement, blank=blank)
    passing = tuple(filter(condition.has, _known_levels(condition, column)))
    return LevelTest(column.name, passing, negated=False, blank=blank)


def _is_not_false(condition: Condition, column: Column) -> Test:
    blank = condition.blank is not False
    if isinstance(condition, Interval):
        passing_codes = condition.codes | set(column.unseen_codes)
        return _number_test(condition, column, passing_codes, blank=blank, text=True)
    if column.pooled:
        return replace(_is_true(condition, column), blank=blank)
    failing = tuple(level for level in _known_levels(condition, column) if not condition.has(level))
    return LevelTest(column.name, failing, negated=True, blank=blank)


def _is_unknown(condition: Condition, column: Column) -> Test:
    blank = condition.blank is None
    if isinstance(condition, Interval):
        codes = column.unseen_codes
        return NumberTest(column.name, span=None, without=(), values=codes, blank=blank, text=True)
    if column.pooled:
        return LevelTest(column.name, (), negated=False, blank=blank)
    return LevelTest(column.name, _known_levels(condition, column), negated=True, blank=blank)


def _known_levels(condition: Levels, column: Column) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*column.levels, *sorted(condition.levels)]))


def _number_test(
    interval: Interval, column: Column, passing_codes: frozenset[float], *, blank: bool, text: bool
) -> NumberTest:
    """A code is no quantity, so it is cut out of the span, or added to it, as a single value."""
    codes = sorted({*column.special, *column.unseen_codes})
    without = tuple(code for code in codes if code not in passing_codes and interval.spans(code))
    values = tuple(code for code in codes if code in passing_codes and not interval.spans(code))
    span: Interval | None = replace(interval, codes=frozenset(), blank=None)
    if not interval.has_numbers or (interval.low == interval.high and without):
        span = None
    return NumberTest(column.name, span, without=without, values=values, blank=blank, text=text)
