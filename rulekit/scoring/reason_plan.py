"""This module chooses the reasons of applicants who are not approved, as yes-or-no tests.

docs/reasons.md describes the choice. `adverse_reasons.py` runs it on a table and words each reason,
and every deployed form translates it to give the codes.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rulekit.book.data import Book
from rulekit.book.figures import bins_by_shortfall
from rulekit.book.kinds import kind_of
from rulekit.book.steps import CompiledRule, Suspects
from rulekit.model.conditions import Condition, Interval, Levels, no_numbers, only_blanks
from rulekit.model.predicates import Tests, can_all_pass, true_tests
from rulekit.model.reason_codes import ReasonCode, When
from rulekit.rules import Rule, Side
from rulekit.text.reasons import MOST_REASONS, driving_conditions, is_vague, stated_reasons

CODE_COLUMNS = tuple(f"reason_code_{place + 1}" for place in range(MOST_REASONS))

_Part = tuple[When, Condition]  # some values of one column, which are all wrong in the same way


@dataclass(frozen=True)
class Reason:
    """A reason that is true of an applicant who passes all the `tests`.

    It is about `rule` as a whole, or about some `conditions` of it, which the applicant has met or
    has not. `when` says what is wrong with the value. `given` is the lender's own code or wording.

    In a book with codes, a reason has at most one condition. Only in a book without codes is one
    ever `negated`, and so true of an applicant who fails any of the tests.
    """

    tests: Tests
    rule: Rule
    given: ReasonCode | None = None
    conditions: Side = ()
    when: When = "any"
    is_met: bool = True
    negated: bool = False

    @property
    def column(self) -> str:
        return self.conditions[0].column if self.conditions else ""

    @property
    def code(self) -> str:
        return self.given.code if self.given else self.column or self.rule.id


@dataclass(frozen=True)
class ReasonGroup:
    """Reasons, the weightiest first, for applicants whose answer is one of `answers`.

    An applicant's group is the first for their answer in which they pass any reason. They get the
    first four of its reasons that they pass, skipping one that they already have.

    A book without codes may ask for the `nearest_only`: of the rules that the reasons are about,
    only the one with the fewest reasons against the applicant counts.
    """

    answers: tuple[Rule, ...]
    reasons: tuple[Reason, ...]
    nearest_only: bool = False


def compile_reasons(
    book: Book, suspects: Suspects, answers: Sequence[Rule]
) -> tuple[ReasonGroup, ...]:
    """Give the groups for these answers. Whoever is not approved passes some reason."""
    groups = []
    for group in _ReasonCompiler(book).groups(suspects, answers):
        possible = (each for each in group.reasons if each.negated or can_all_pass(each.tests))
        groups.append(replace(group, reasons=tuple(possible)))
    return tuple(group for group in groups if group.reasons)


def fillers_of_place(groups: Iterable[ReasonGroup], place: int) -> Iterator[tuple[int, Reason]]:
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

    def groups(self, suspects: Suspects, answers: Sequence[Rule]) -> Iterator[ReasonGroup]:
        book = self._book
        adverse = [rule for rule in answers if rule.decision != "approve"]
        if bands := tuple(rule for rule in adverse if rule in book.bands):
            yield from _groups_for(bands, self._of_score())
        for rule in adverse:
            if rule is book.default:
                yield from _groups_for((rule,), self._of_default(suspects))
            elif rule in book.bands:
                yield ReasonGroup((rule,), (self._whole(rule),))
            else:
                yield from self._of_decider(rule)

    def _of_decider(self, rule: Rule) -> Iterator[ReasonGroup]:
        if stated := self._stated(rule):
            yield ReasonGroup((rule,), tuple(Reason((), rule, given) for given in stated))
            return
        if not self._codes and not rule.conditions:
            yield ReasonGroup((rule,), self._unmet_in_approvals(), nearest_only=True)
        elif self._codes and rule in self._book.rules and _has_no_adverse_condition(rule):
            yield from _groups_for((rule,), self._of_nearest_approval())
        # With one side, the answer itself shows that every condition is met.
        sides = rule.one_per_side()
        met = tuple(each for side in sides for each in self._met(side, is_known=len(sides) == 1))
        yield ReasonGroup((rule,), met if rule.conditions else (self._whole(rule),))

    def _stated(self, rule: Rule) -> list[ReasonCode]:
        """Give the rule's own code or, in a book without codes, what a person wrote for it."""
        if self._codes:
            own_code = self._whole(rule).given
            return [own_code] if own_code else []
        if rule.effects is not None:
            return []
        texts = [text for text in stated_reasons(rule, self._book.schema) if not is_vague(text)]
        if texts and rule.points is not None:
            texts = [rule.reason]  # a points rule takes only one of the four places
        return [ReasonCode(rule=rule.id, code=rule.id, text=text) for text in texts]

    def _approving_rules(self) -> list[Rule]:
        return [rule for rule in self._book.rules if rule.decision == "approve" and rule.conditions]

    def _unmet_in_approvals(self) -> tuple[Reason, ...]:
        rules = self._approving_rules()
        return tuple(self._not_true(rule, (each,)) for rule in rules for each in rule.conditions)

    def _of_nearest_approval(self) -> list[list[Reason]]:
        """Give the one condition that keeps an applicant from an approving rule.

        If they miss every such rule by more, give what they fail in the shortest.
        """
        approving = self._approving_rules()
        groups = [self._unmet(rule, alone=True) for rule in approving]
        if approving:
            shortest = min(approving, key=lambda rule: len(rule.conditions))
            if len(shortest.conditions) > 1:
                groups.append(self._unmet(shortest))
        return groups

    def _of_score(self) -> list[list[Reason]]:
        """Give the rules that took points, and then the points that were missed."""
        book = self._book
        costly = [rule for rule in sorted(book.rules, key=_points) if _points(rule) < 0]
        lost = [reason for rule in costly for reason in self._matched(rule)]
        if kind_of(book).has_bins:
            # To miss a bin means nothing, since the applicant may be in a better one.
            trailing = bins_by_shortfall(book)
            return [lost, [reason for rule in trailing for reason in self._matched(rule)]]
        rewarding = [rule for rule in book.rules if _points(rule) > 0]
        rewarding.sort(key=_points, reverse=True)
        return [lost, [reason for rule in rewarding for reason in self._unmet(rule)]]

    def _matched(self, rule: Rule) -> list[Reason]:
        """Give the reasons of a points rule. Without codes, its conditions make up just one."""
        tests = self._tests(rule.conditions)
        if stated := self._stated(rule):
            return [Reason(tests, rule, given) for given in stated]
        if self._codes or not rule.conditions:
            return self._met(rule, is_known=False)
        return [Reason(tests, rule, conditions=tuple(driving_conditions(rule)))]

    def _of_default(self, suspects: Suspects) -> list[list[Reason]]:
        """Give the codes for blanks of the columns that the note blames, or else the default's."""
        default = self._book.default
        if not self._codes:
            return [[self._whole(default)]]
        groups: list[list[Reason]] = []
        other_causes: list[Reason] = []
        for rules in suspects:
            if blanks := [reason for rule in rules for reason in self._coded_blanks(rule)]:
                # Whomever an earlier rule has stopped is not told of these blanks.
                groups += [other_causes, blanks]
                other_causes = []
            steps = (step for rule in rules for step in rule.unknown_steps())
            other_causes += [self._whole(default, step.tests) for step in steps]
        return [*groups, [self._whole(default)]]

    def _coded_blanks(self, compiled: CompiledRule) -> Iterator[Reason]:
        for index, unknown in enumerate(compiled.unknown):
            given = self._codes.get((unknown.column, "", "blank"))
            if given and unknown.blank:
                blank = only_blanks(self._book.schema[unknown.column])
                others = (*compiled.not_false[:index], *compiled.not_false[index + 1 :])
                tests = (*self._tests((blank,)), *others)
                yield Reason(tests, compiled.rule, given, (blank,), "blank")

    def _met(self, rule: Rule, is_known: bool) -> list[Reason]:
        """Give the rule's driving conditions. They count only if the whole rule is true."""
        reasons = []
        for condition in driving_conditions(rule):
            others = () if is_known else _without(rule.conditions, condition)
            parts = self._true_parts(rule, condition)
            for when, values in parts:
                tested = others if is_known and len(parts) == 1 else (values, *others)
                given = self._column_code(condition.column, when)
                tests = true_tests(tested, self._book.schema_for(rule))
                reasons.append(Reason(tests, rule, given, (values,), when))
        return reasons

    def _unmet(self, rule: Rule, alone: bool = False) -> list[Reason]:
        """Give the rule's false conditions. If `alone`, one counts only if the rest are true."""
        if not self._codes:
            return [self._not_true(rule, rule.conditions)]
        reasons = []
        for condition in rule.conditions:
            others = _without(rule.conditions, condition) if alone else ()
            for when, values in self._false_parts(condition):
                tests = self._tests((values, *others))
                given = self._column_code(condition.column, when)
                reasons.append(Reason(tests, rule, given, (condition,), when, is_met=False))
        return reasons

    def _not_true(self, rule: Rule, conditions: Side) -> Reason:
        return Reason(self._tests(conditions), rule, None, conditions, is_met=False, negated=True)

    def _true_parts(self, rule: Rule, condition: Condition) -> list[_Part]:
        """Divide a condition's values by their fault, since each fault may have its own code."""
        if not self._codes:
            return [("any", condition)]
        parts: list[_Part]
        if isinstance(condition, Levels):
            parts = [("any", replace(condition, blank=False))]
        else:
            numbers = replace(condition, codes=frozenset(), blank=False)
            parts = [
                (self._direction(rule, numbers), numbers),
                ("any", no_numbers(condition.column, codes=condition.codes, blank=False)),
            ]
        if condition.blank:
            parts.append(("blank", only_blanks(self._book.schema[condition.column])))
        schema = self._book.schema_for(rule)
        return [(when, each) for when, each in parts if can_all_pass(true_tests([each], schema))]

    def _false_parts(self, condition: Condition) -> list[_Part]:
        column = self._book.schema[condition.column]
        parts: list[_Part]
        if isinstance(condition, Levels):
            parts = [("any", replace(condition.opposite(), blank=False))]
        else:
            parts = [(_side(each), replace(each, blank=False)) for each in condition.outside()]
            other_codes = set(column.special) - condition.codes
            parts.append(("any", no_numbers(column.name, codes=other_codes, blank=False)))
        if condition.blank is False:
            parts.append(("blank", only_blanks(column)))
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

    def _whole(self, rule: Rule, tests: Tests = ()) -> Reason:
        return Reason(tests, rule, self._codes.get(("", rule.id, "any")))

    def _column_code(self, name: str, when: When) -> ReasonCode | None:
        return self._codes.get((name, "", when)) or self._codes.get((name, "", "any"))

    def _tests(self, conditions: Side) -> Tests:
        return true_tests(conditions, self._book.schema)


def _groups_for(answers: tuple[Rule, ...], choices: list[list[Reason]]) -> list[ReasonGroup]:
    return [ReasonGroup(answers, tuple(reasons)) for reasons in choices]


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
