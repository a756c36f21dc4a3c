"""A book's conditions as plain yes-or-no tests, for engines that know nothing of "unknown".

SQL, PMML and DMN are all written from these, so they cannot differ in what a condition means.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

from rulekit._utils.values import NUMERAL, spell
from rulekit.conditions import Condition, Interval, Levels
from rulekit.schema import Column

if TYPE_CHECKING:
    from rulekit.rules import Rule, RuleBook

InputType = Literal["number", "text", "code", "boolean"]


@dataclass(frozen=True)
class NumberTest:
    """The numbers in `span` but for those `without`, and the further `values`.

    `text` is the answer for a cell that is neither a number nor a blank.
    """

    column: Column
    span: Interval | None
    without: tuple[float, ...]
    values: tuple[float, ...]
    blank: bool
    text: bool

    @property
    def is_possible(self) -> bool:
        return bool(self.span or self.values or self.blank or self.text)


@dataclass(frozen=True)
class LevelTest:
    """The `levels` or, if `negated`, any value but those. A blank is no value."""

    column: Column
    levels: tuple[str, ...]
    negated: bool
    blank: bool

    @property
    def is_possible(self) -> bool:
        return bool(self.levels or self.negated or self.blank)

    @property
    def spellings(self) -> list[str]:
        """For formats that test a cell as it comes, with no step that reads it first."""
        return [each for level in self.levels for each in self.column.spellings_of(level)]


Test = NumberTest | LevelTest
Tests = tuple[Test, ...]


@dataclass(frozen=True)
class Step:
    """Who passes all `tests` meets `rule` or, unless `is_met`, cannot be judged by it."""

    tests: Tests
    rule: "Rule"
    is_met: bool = True


def override_steps(book: "RuleBook") -> list[Step]:
    """The first step passed counts. Who cannot be judged goes to the default rule."""
    return list(_in_order(book, book.overrides))


def rule_steps(book: "RuleBook") -> list[Step]:
    """The same for the rules of a tree or a list. Who passes none goes to the default rule."""
    if book.kind == "list":
        return [
            each
            for each in _in_order(book, book.rules)
            if each.is_met or each.rule is not book.rules[-1]
        ]
    return [step for rule in book.rules for step in _in_order(book, [rule]) if step.is_met]


def own_steps(book: "RuleBook", rule: "Rule") -> list[Step]:
    """The same for one rule on its own, as in a points book. Who passes none does not meet it."""
    return list(_in_order(book, [rule]))


def unjudged_steps(book: "RuleBook") -> list[Step]:
    """Who passes any of these has no score, whatever order they are tried in."""
    steps = []
    for rule in book.rules:
        pairs = [(each, book.schema[each.column]) for each in rule.conditions]
        open_tests = tuple(_unless_false(*pair) for pair in pairs)
        for at, pair in enumerate(pairs):
            tests = (*open_tests[:at], _if_unknown(*pair), *open_tests[at + 1 :])
            steps += [Step(tests, rule, False)] * _are_possible(tests)
    return steps


def for_typed_inputs(steps: Iterable[Step]) -> list[Step]:
    """Without what only text among numbers could reach, for formats whose inputs have types."""
    kept: list[Step] = []
    for step in steps:
        tests = tuple(
            replace(t, text=False) if isinstance(t, NumberTest) else t for t in step.tests
        )
        is_repeat = bool(kept) and (kept[-1].tests, kept[-1].rule) == (tests, step.rule)
        if _are_possible(tests) and not is_repeat:
            kept.append(replace(step, tests=tests))
    return kept


def known_levels(book: "RuleBook", column: Column) -> list[str]:
    """The column's own levels, and any that only a rule names."""
    conditions = (each for rule in book.all_rules for each in rule.conditions)
    named = {
        level
        for each in conditions
        if isinstance(each, Levels) and each.column == column.name
        for level in each.levels
    }
    return list(dict.fromkeys([*column.levels, *sorted(named)]))


def input_type(book: "RuleBook", column: Column) -> InputType:
    """How a system is likely to hold the column. A code is a category spelt in numbers."""
    if column.kind == "number":
        return "number"
    levels = known_levels(book, column)
    if levels and set(levels) <= {"True", "False"}:
        return "boolean"
    return "code" if levels and all(map(is_spelt_number, levels)) else "text"


def is_spelt_number(level: str) -> bool:
    """True for 7 and 1.5, but not for 007, which only text can be."""
    return bool(NUMERAL.fullmatch(level)) and spell(float(level)) == level


def _in_order(book: "RuleBook", rules: Iterable["Rule"]) -> Iterator[Step]:
    for rule in rules:
        pairs = [(each, book.schema[each.column]) for each in rule.conditions]
        met = tuple(_if_true(*pair) for pair in pairs)
        open_tests = tuple(_unless_false(*pair) for pair in pairs)
        if _are_possible(met):
            yield Step(met, rule)
        if open_tests != met and _are_possible(open_tests):
            yield Step(open_tests, rule, False)


def _are_possible(tests: Sequence[Test]) -> bool:
    return all(test.is_possible for test in tests)


def _if_true(condition: Condition, column: Column) -> Test:
    blank = condition.blank is True
    if isinstance(condition, Interval):
        return _numbers(condition, column, condition.codes - set(column.unseen_codes), blank, False)
    if column.pooled:
        return LevelTest(column, tuple(sorted(condition.levels)), condition.complement, blank)
    return LevelTest(column, tuple(filter(condition.has, _known(condition, column))), False, blank)


def _unless_false(condition: Condition, column: Column) -> Test:
    blank = condition.blank is not False
    if isinstance(condition, Interval):
        return _numbers(condition, column, condition.codes | set(column.unseen_codes), blank, True)
    if column.pooled:
        return replace(_if_true(condition, column), blank=blank)
    failing = tuple(each for each in _known(condition, column) if not condition.has(each))
    return LevelTest(column, failing, True, blank)


def _if_unknown(condition: Condition, column: Column) -> Test:
    blank = condition.blank is None
    if isinstance(condition, Interval):
        return NumberTest(column, None, (), column.unseen_codes, blank, True)
    if column.pooled:
        return LevelTest(column, (), False, blank)
    return LevelTest(column, _known(condition, column), True, blank)


def _known(condition: Levels, column: Column) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*column.levels, *sorted(condition.levels)]))


def _numbers(
    interval: Interval, column: Column, passing: frozenset[float], blank: bool, text: bool
) -> NumberTest:
    codes = sorted({*column.special, *column.unseen_codes})
    without = tuple(code for code in codes if code not in passing and interval.spans(code))
    values = tuple(code for code in codes if code in passing and not interval.spans(code))
    span = replace(interval, codes=frozenset(), blank=None)
    is_empty = not span.has_numbers or (span.low == span.high and bool(without))
    return NumberTest(column, None if is_empty else span, without, values, blank, text)
