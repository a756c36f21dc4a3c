"""Conditions are turned into plain yes-or-no tests here.

A condition is true, false or unknown for a cell, and no engine has a notion of "unknown" that
matches ours. So each condition becomes three tests: it is true, it is not false, and it is unknown.
Blanks, special codes and new levels are settled in the tests, and no engine has to think of them.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from rulekit.model.conditions import Condition, Interval, Levels, accepted_numbers
from rulekit.model.schema import UNKNOWN_LEVEL, Column, Schema


@dataclass(frozen=True)
class NumberTest:
    """A number passes if it is in one of `spans` and not in `without`, or is one of `values`.

    `blank` is the result for a blank cell, and `text` for a cell that holds no number.
    """

    column: str
    spans: tuple[Interval, ...]
    without: tuple[float, ...]
    values: tuple[float, ...]
    blank: bool
    text: bool

    @property
    def can_pass(self) -> bool:
        return bool(self.spans or self.values or self.blank or self.text)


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
        spans = [_known_part(condition, column)]
        passing_codes = condition.codes - set(column.unknown_codes)
        return _number_test(column, spans, passing_codes, blank, text=False)
    if _reads_any_level(column):
        listed = _listed_levels(condition, column, with_unknown=condition.complement)
        return LevelTest(column.name, listed, negated=condition.complement, blank=blank)
    passing = tuple(filter(condition.has, _known_levels(condition, column)))
    return LevelTest(column.name, passing, negated=False, blank=blank)


def _is_not_false(condition: Condition, column: Column) -> Test:
    blank = condition.blank is not False
    if isinstance(condition, Interval):
        spans = [_known_part(condition, column), *accepted_numbers(column).outside()]
        passing_codes = condition.codes | set(column.unknown_codes)
        return _number_test(column, spans, passing_codes, blank, text=True)
    if _reads_any_level(column):
        listed = _listed_levels(condition, column, with_unknown=not condition.complement)
        return LevelTest(column.name, listed, negated=condition.complement, blank=blank)
    failing = tuple(level for level in _known_levels(condition, column) if not condition.has(level))
    return LevelTest(column.name, failing, negated=True, blank=blank)


def _is_unknown(condition: Condition, column: Column) -> Test:
    blank = condition.blank is None
    if isinstance(condition, Interval):
        spans = accepted_numbers(column).outside()
        return _number_test(column, spans, frozenset(column.unknown_codes), blank, text=True)
    if _reads_any_level(column):
        unknown = (UNKNOWN_LEVEL,) if column.screened else ()
        return LevelTest(column.name, unknown, negated=False, blank=blank)
    return LevelTest(column.name, _known_levels(condition, column), negated=True, blank=blank)


def _reads_any_level(column: Column) -> bool:
    """Whether every level that reaches a test is known, apart from `UNKNOWN_LEVEL`."""
    return column.pooled or column.screened


def _listed_levels(condition: Levels, column: Column, with_unknown: bool) -> tuple[str, ...]:
    listed = tuple(sorted(condition.levels))
    return (*listed, UNKNOWN_LEVEL) if with_unknown and column.screened else listed


def _known_levels(condition: Levels, column: Column) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*column.levels, *sorted(condition.levels)]))


def _known_part(interval: Interval, column: Column) -> Interval:
    """Give the interval's numbers, without any that are outside the accepted range."""
    return replace(interval & accepted_numbers(column), codes=frozenset(), blank=None)


def _number_test(
    column: Column, spans: list[Interval], passing_codes: frozenset[float], blank: bool, text: bool
) -> NumberTest:
    """A code is no quantity, so it is cut out of the spans, or added to them, as a single value."""
    codes = sorted({*column.special, *column.unknown_codes})
    spanned = [code for code in codes if any(span.spans(code) for span in spans)]
    without = tuple(code for code in spanned if code not in passing_codes)
    values = tuple(code for code in codes if code in passing_codes and code not in spanned)
    points = [(code, code) for code in without]
    filled = tuple(
        span for span in spans if span.has_numbers and (span.low, span.high) not in points
    )
    return NumberTest(column.name, filled, without=without, values=values, blank=blank, text=text)
