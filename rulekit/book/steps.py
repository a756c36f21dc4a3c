"""The parts of a decision plan: steps of yes-or-no tests, and the two ways to combine them.

Each kind of book compiles its rules into a `FirstMatch` or a `Scorecard`. Every engine can
translate both, so a new kind that is built from them needs no change in any engine.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

from rulekit.book.data import Book
from rulekit.model.predicates import (
    NumberTest,
    Tests,
    can_all_pass,
    not_false_tests,
    true_tests,
    unknown_tests,
)
from rulekit.model.risk import Scale
from rulekit.rules import Band, Rule, Side


@dataclass(frozen=True)
class Step:
    """One branch of the decision: an applicant who passes all the `tests` is given `answer`.

    The tests come from `rule`. The answer is that rule where the tests show it to be true, and
    the default rule where they show that a value which it needs is unknown.
    """

    tests: Tests
    rule: Rule
    answer: Rule

    @property
    def is_match(self) -> bool:
        return self.answer is self.rule


@dataclass(frozen=True)
class CompiledRule:
    """A rule's conditions as tests. Each tuple has one test for each condition, in order."""

    rule: Rule
    default: Rule
    true: Tests
    not_false: Tests
    unknown: Tests

    @classmethod
    def of(cls, rule: Rule, book: Book, side: Side | None = None) -> Self:
        """Compile the rule's conditions or, for a rule with OR, one `side` of it."""
        conditions = rule.conditions if side is None else side
        return cls(
            rule,
            book.default,
            true=true_tests(conditions, book.schema_for(rule)),
            not_false=not_false_tests(conditions, book.schema),
            unknown=unknown_tests(conditions, book.schema),
        )

    def match_steps(self) -> list[Step]:
        """Give the step that passes where the rule is true, or none if it never can be."""
        return [Step(self.true, self.rule, self.rule)] if can_all_pass(self.true) else []

    def stopping_steps(self) -> list[Step]:
        """Give the step that, after the match, catches whoever is left and is not ruled out."""
        if self.not_false != self.true and can_all_pass(self.not_false):
            return [Step(self.not_false, self.rule, self.default)]
        return []

    def unknown_steps(self) -> list[Step]:
        """Give steps that pass only where the rule is unknown, in whatever order they are tried."""
        steps = []
        for index, unknown in enumerate(self.unknown):
            tests = (*self.not_false[:index], unknown, *self.not_false[index + 1 :])
            if can_all_pass(tests):
                steps.append(Step(tests, self.rule, self.default))
        return steps


# The rules to blame when an applicant gets the default. The first group with an unknown rule is
# the cause, and the applicant's note names the columns that left its rules unknown.
Suspects = tuple[tuple[CompiledRule, ...], ...]


@dataclass(frozen=True)
class FirstMatch:
    """The first step that an applicant passes gives the answer, which is one of `rules`."""

    rules: tuple[Rule, ...]
    steps: tuple[Step, ...]
    suspects: Suspects

    @classmethod
    def in_order(cls, rules: tuple[Rule, ...], book: Book) -> Self:
        """Try the rules one by one, and stop at the first that is true or unknown."""
        compiled = [
            tuple(CompiledRule.of(rule, book, side) for side in rule.sides) for rule in rules
        ]
        steps: list[Step] = []
        for sides in compiled:
            # One true side is enough, so every side is tried before any counts as unknown.
            steps += [step for side in sides for step in side.match_steps()]
            steps += [step for side in sides for step in side.stopping_steps()]
        return cls(rules, tuple(steps), suspects=tuple(compiled))


@dataclass(frozen=True)
class Scorecard:
    """The points of every true term are added to the scale's base, and the total's band answers.

    An applicant for whom any term is unknown has no score, and gets the default rule.
    `bands` run from the lowest scores up, and a score on a floor takes the band above it.
    """

    terms: tuple[CompiledRule, ...]
    scale: Scale
    bands: tuple[Band, ...]

    @property
    def suspects(self) -> Suspects:
        return (self.terms,)

    @property
    def unknown_steps(self) -> list[Step]:
        return [step for term in self.terms for step in term.unknown_steps()]

    @property
    def costly_rules(self) -> list[Rule]:
        """The rules that take points, the costliest first. A band's reason lists those matched."""
        costly = [term.rule for term in self.terms if (term.rule.points or 0) < 0]
        return sorted(costly, key=lambda rule: rule.points or 0)


def for_typed_inputs(steps: Iterable[Step]) -> list[Step]:
    """Drop what only text in a numeric column could reach, for formats whose inputs have types."""
    kept: list[Step] = []
    for step in steps:
        tests = tuple(
            replace(test, text=False) if isinstance(test, NumberTest) else test
            for test in step.tests
        )
        is_repeat = bool(kept) and (kept[-1].tests, kept[-1].rule) == (tests, step.rule)
        if can_all_pass(tests) and not is_repeat:
            kept.append(replace(step, tests=tests))
    return kept
