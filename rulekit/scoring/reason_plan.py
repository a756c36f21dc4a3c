"""A book's reason codes are compiled here into yes-or-no tests, for every engine to translate.

docs/reasons.md says in words which reasons an applicant is given.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from rulekit.book.data import Book
from rulekit.book.figures import bins_by_shortfall
from rulekit.book.kinds import kind_of
from rulekit.book.steps import CompiledRule, Suspects
from rulekit.model.conditions import Condition, Interval, Levels, no_numbers, only_blanks
from rulekit.model.predicates import Tests, can_all_pass, true_tests
from rulekit.model.reason_codes import ReasonCode, When
from rulekit.rules import Rule, Side
from rulekit.text.reasons import MOST_REASONS, driving_conditions

CODE_COLUMNS = tuple(f"reason_code_{place + 1}" for place in range(MOST_REASONS))


@dataclass(frozen=True)
class CodedReason:
    """A reason that is true of an applicant who passes all the `tests`.

    It is about `rule` as a whole, or about one `condition` of it, which the applicant has met or
    has not. `when` says what is wrong with the value. `given` is the book's code for that, if it
    has one.
    """

    tests: Tests
    rule: Rule
    given: ReasonCode | None
    condition: Condition | None = None
    when: When = "any"
    is_met: bool = True

    @property
    def code(self) -> str:
        if self.given:
            return self.given.code
        return self.condition.column if self.condition else self.rule.id


@dataclass(frozen=True)
class ReasonGroup:
    """Reasons, the weightiest first, for applicants whose answer is one of `answers`.

    An applicant's group is the first for their answer in which they pass any reason. They get the
    first four of its reasons that they pass, skipping a code that they already have.
    """

    answers: tuple[Rule, ...]
    reasons: tuple[CodedReason, ...]


class _Part(NamedTuple):
    """Some values of one column, which are all wrong in the same way."""

    when: When
    values: Condition


def compile_reasons(book: Book, suspects: Suspects) -> tuple[ReasonGroup, ...]:
    """Whoever is not approved passes some reason. A book with no codes has no groups."""
    if not book.reason_codes:
        return ()
    groups = []
    for answers, reasons in _ReasonCompiler(book).groups(suspects):
        possible = tuple(reason for reason in reasons if can_all_pass(reason.tests))
        if answers and possible:
            groups.append(ReasonGroup(answers, possible))
    return tuple(groups)


def fillers_of_place(
    groups: Iterable[ReasonGroup], place: int
) -> Iterator[tuple[int, CodedReason]]:
    """Give the reasons that could take a place, each with its group's number, which is from 1.

    A reason can take the place after as many others as its group has codes before it.
    """
    for number, group in enumerate(groups, start=1):
        earlier_codes: set[str] = set()
        for reason in group.reasons:
            if len(earlier_codes - {reason.code}) >= place:
                yield number, reason
            earlier_codes.add(reason.code)


class _ReasonCompiler:
    def __init__(self, book: Book) -> None:
        self._book = book
        self._codes = {each.key: each for each in book.reason_codes}

    def groups(self, suspects: Suspects) -> Iterator[tuple[tuple[Rule, ...], list[CodedReason]]]:
        book = self._book
        adverse_bands = tuple(band for band in book.bands if band.decision != "approve")
        if adverse_bands:
            for reasons in self._of_score():
                yield adverse_bands, reasons
        for rule in book.deciders:
            if rule is book.default:
                groups = self._of_default(suspects)
            elif rule.decision == "approve":
                continue
            else:
                groups = self._of_decider(rule)
            for reasons in groups:
                yield (rule,), reasons

    def _of_decider(self, rule: Rule) -> list[list[CodedReason]]:
        if self._own_code(rule):
            return [[self._whole(rule)]]
        own = [self._whole(rule)]
        if rule.conditions:
            # With one side, the answer itself shows that every condition is met.
            sides = rule.one_per_side()
            own = [each for side in sides for each in self._met(side, is_known=len(sides) == 1)]
        if rule in self._book.rules and _has_no_adverse_condition(rule):
            return [*self._of_nearest_approval(), own]
        return [own]

    def _of_nearest_approval(self) -> list[list[CodedReason]]:
        """Give the one condition that keeps an applicant from an approving rule.

        If they miss every such rule by more, give what they fail in the shortest.
        """
        rules = self._book.rules
        approving = [rule for rule in rules if rule.decision == "approve" and rule.conditions]
        groups = [self._unmet(rule, alone=True) for rule in approving]
        if approving:
            shortest = min(approving, key=lambda rule: len(rule.conditions))
            if len(shortest.conditions) > 1:
                groups.append(self._unmet(shortest))
        return groups

    def _of_score(self) -> list[list[CodedReason]]:
        """Give the rules that took points, and then the points that were missed."""
        book = self._book
        costly = [rule for rule in sorted(book.rules, key=_points) if _points(rule) < 0]
        lost = [reason for rule in costly for reason in self._matched(rule)]
        if kind_of(book).has_bins:
            # To miss a bin means nothing, since the applicant may be in a better one.
            return [
                lost,
                [each for rule in bins_by_shortfall(book) for each in self._matched(rule)],
            ]
        rewarding = [rule for rule in book.rules if _points(rule) > 0]
        rewarding.sort(key=_points, reverse=True)
        return [lost, [reason for rule in rewarding for reason in self._unmet(rule)]]

    def _matched(self, rule: Rule) -> list[CodedReason]:
        if self._own_code(rule):
            return [self._whole(rule, self._tests(rule.conditions))]
        return self._met(rule, is_known=False)

    def _of_default(self, suspects: Suspects) -> list[list[CodedReason]]:
        """Give the codes for blanks of the columns that the note blames, or else the default's."""
        default = self._book.default
        groups: list[list[CodedReason]] = []
        other_causes: list[CodedReason] = []
        for rules in suspects:
            if blanks := [reason for rule in rules for reason in self._coded_blanks(rule)]:
                # Whomever an earlier rule has stopped is not told of these blanks.
                groups += [other_causes, blanks]
                other_causes = []
            steps = (step for rule in rules for step in rule.unknown_steps())
            other_causes += [self._whole(default, step.tests) for step in steps]
        return [*groups, [self._whole(default)]]

    def _coded_blanks(self, compiled: CompiledRule) -> Iterator[CodedReason]:
        for index, unknown in enumerate(compiled.unknown):
            given = self._codes.get((unknown.column, "", "blank"))
            if given and unknown.blank:
                blank = only_blanks(self._book.schema[unknown.column])
                others = (*compiled.not_false[:index], *compiled.not_false[index + 1 :])
                tests = (*self._tests((blank,)), *others)
                yield CodedReason(tests, compiled.rule, given, blank, "blank")

    def _met(self, rule: Rule, is_known: bool) -> list[CodedReason]:
        """Give the rule's driving conditions. They count only if the whole rule is true."""
        reasons = []
        for condition in driving_conditions(rule):
            others = () if is_known else _without(rule.conditions, condition)
            parts = self._true_parts(rule, condition)
            for when, values in parts:
                tested = others if is_known and len(parts) == 1 else (values, *others)
                given = self._column_code(condition.column, when)
                tests = true_tests(tested, self._book.schema_for(rule))
                reasons.append(CodedReason(tests, rule, given, values, when))
        return reasons

    def _unmet(self, rule: Rule, alone: bool = False) -> list[CodedReason]:
        """Give the rule's false conditions. If `alone`, one counts only if the rest are true."""
        reasons = []
        for condition in rule.conditions:
            others = _without(rule.conditions, condition) if alone else ()
            for when, values in self._false_parts(condition):
                tests = self._tests((values, *others))
                given = self._column_code(condition.column, when)
                reasons.append(CodedReason(tests, rule, given, condition, when, is_met=False))
        return reasons

    def _true_parts(self, rule: Rule, condition: Condition) -> list[_Part]:
        if isinstance(condition, Levels):
            parts = [_Part("any", replace(condition, blank=False))]
        else:
            numbers = replace(condition, codes=frozenset(), blank=False)
            parts = [
                _Part(self._direction(rule, numbers), numbers),
                _Part("any", no_numbers(condition.column, codes=condition.codes, blank=False)),
            ]
        if condition.blank:
            parts.append(_Part("blank", only_blanks(self._book.schema[condition.column])))
        schema = self._book.schema_for(rule)
        return [part for part in parts if can_all_pass(true_tests([part.values], schema))]

    def _false_parts(self, condition: Condition) -> list[_Part]:
        column = self._book.schema[condition.column]
        if isinstance(condition, Levels):
            parts = [_Part("any", replace(condition.opposite(), blank=False))]
        else:
            parts = [_Part(_side(each), replace(each, blank=False)) for each in condition.outside()]
            other_codes = set(column.special) - condition.codes
            parts.append(_Part("any", no_numbers(column.name, codes=other_codes, blank=False)))
        if condition.blank is False:
            parts.append(_Part("blank", only_blanks(column)))
        return parts

    def _direction(self, rule: Rule, numbers: Interval) -> When:
        """Say whether these numbers are too low or too high. For a range, that may be unclear."""
        if not (math.isfinite(numbers.low) and math.isfinite(numbers.high)):
            return _side(numbers)
        if monotone := self._book.schema[numbers.column].monotone:
            return "low" if monotone == "down" else "high"
        best = self._best_numbers(numbers.column) if rule.points is not None else None
        if best is None or (best & numbers).has_numbers:
            return "any"
        return "low" if best.low >= numbers.high else "high"

    def _best_numbers(self, name: str) -> Interval | None:
        """Find the numbers that get most points, among the rules on this column alone."""
        for rule in sorted(self._book.rules, key=_points, reverse=True):
            match rule.conditions:
                case (Interval() as numbers,) if numbers.column == name and numbers.has_numbers:
                    return numbers
        return None

    def _whole(self, rule: Rule, tests: Tests = ()) -> CodedReason:
        return CodedReason(tests, rule, self._own_code(rule))

    def _own_code(self, rule: Rule) -> ReasonCode | None:
        return self._codes.get(("", rule.id, "any"))

    def _column_code(self, name: str, when: When) -> ReasonCode | None:
        return self._codes.get((name, "", when)) or self._codes.get((name, "", "any"))

    def _tests(self, conditions: Side) -> Tests:
        return true_tests(conditions, self._book.schema)


def _has_no_adverse_condition(rule: Rule) -> bool:
    """This is true of "everyone else", and of a rule whose every condition lowered the risk."""
    effects = dict(rule.effects or ())
    return all(effects.get(condition.column, math.inf) <= 0 for condition in rule.conditions)


def _side(numbers: Interval) -> When:
    """Say whether a range with at most one limit holds the low numbers or the high ones."""
    if math.isfinite(numbers.low):
        return "high"
    return "low" if math.isfinite(numbers.high) else "any"


def _without(conditions: Side, left_out: Condition) -> Side:
    return tuple(condition for condition in conditions if condition is not left_out)


def _points(rule: Rule) -> int:
    return rule.points or 0
