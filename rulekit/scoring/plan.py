"""The decision plan: a book compiled into what an engine needs to decide an applicant.

Python, SQL, PMML, DMN and the report's script each translate this plan, and none of them reads
the book's conditions. The workbook interprets its own Edit sheet, so that it can follow edits, and
tests/agreement holds it to the same answers.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from rulekit._utils.values import NUMERAL, fold, spell
from rulekit.book.data import Book
from rulekit.book.kinds import kind_of
from rulekit.book.steps import FirstMatch, Scorecard, Step, Suspects
from rulekit.errors import RulekitError, quoted
from rulekit.model.conditions import levels_named_by
from rulekit.model.loan_terms import TermType
from rulekit.model.schema import Column, Schema
from rulekit.rules import Rule
from rulekit.scoring.reason_plan import CODE_COLUMNS, ReasonGroup, compile_reasons

InputType = Literal["number", "worded", "text", "code", "boolean"]


@dataclass(frozen=True)
class Input:
    """A column that the plan tests. `levels` are its own, and any that only a rule names."""

    column: Column
    levels: tuple[str, ...]

    @property
    def known_levels(self) -> tuple[str, ...]:
        return (*self.levels, *self.column.rare_levels)

    @property
    def type(self) -> InputType:
        """How a system is likely to hold the column.

        A code is a category spelt in numbers. A worded column has words among its numbers.
        """
        if self.column.kind == "number":
            return "worded" if self.column.words else "number"
        levels = self.known_levels
        if levels and set(levels) <= {"True", "False"}:
            return "boolean"
        if levels and all(map(is_spelt_number, levels)):
            return "code"
        return "text"


@dataclass(frozen=True)
class DecisionPlan:
    """The first step of `overrides` that an applicant passes gives the answer, or else `body` does.

    With no answer from either, it is `default`. The risk is the answer's own, and a band's is that
    of the score. A scorecard scores everyone whose terms are all known, unless they get `default`.

    `inputs` are the columns that an applicant supplies, and then the derived ones.
    `answers` are all the rules that can be given, with the overrides first and the default last.
    `outputs` names what every form of the book gives for an applicant, in order. The last of them
    are the loan terms, whose types are in `term_types`. `reason_groups` then give the reason codes
    of an applicant who is not approved, and are empty if the book has no codes.
    """

    schema: Schema
    inputs: dict[str, Input]
    body: FirstMatch | Scorecard
    overrides: FirstMatch
    default: Rule
    answers: tuple[Rule, ...]
    outputs: tuple[str, ...]
    term_types: dict[str, TermType]
    suspects: Suspects
    reason_groups: tuple[ReasonGroup, ...]

    @property
    def steps(self) -> tuple[Step, ...]:
        """The overrides' steps, and then the body's if it has any. The first to pass decides."""
        own = self.body.steps if isinstance(self.body, FirstMatch) else ()
        return (*self.overrides.steps, *own)

    @property
    def code_outputs(self) -> tuple[str, ...]:
        """What a deployed book gives after its `outputs`, and `apply` gives with `reasons`."""
        return CODE_COLUMNS if self.reason_groups else ()

    @property
    def supplied(self) -> dict[str, Input]:
        return {name: each for name, each in self.inputs.items() if each.column.formula is None}

    @property
    def derived(self) -> list[Column]:
        return [each.column for each in self.inputs.values() if each.column.formula is not None]

    def values_of(self, output: str) -> dict[str, Any]:
        """Give what each answer puts in an output, by its id, unless it puts nothing."""
        values = {answer.id: output_of(answer, output) for answer in self.answers}
        return {rule_id: value for rule_id, value in values.items() if value is not None}

    @property
    def columns_as_first_tested(self) -> list[Column]:
        """Notes and errors name the columns in this order."""
        tests = (test for group in self.suspects for rule in group for test in rule.true)
        return [self.inputs[name].column for name in dict.fromkeys(test.column for test in tests)]


def compile_plan(book: Book) -> DecisionPlan:
    """Compile a book. `RuleBook.plan` does this once, and keeps the result."""
    body = kind_of(book).compile_rules(book)
    overrides = FirstMatch.in_order(book.overrides, book)
    suspects = (*overrides.suspects, *body.suspects)
    outputs = ["rule", "decision", "risk"] if book.has_decisions else ["rule", "outcome"]
    if isinstance(body, Scorecard):
        outputs.append("score")
    return DecisionPlan(
        schema=book.schema,
        inputs=inputs_of(book),
        body=body,
        overrides=overrides,
        default=book.default,
        answers=book.deciders,
        outputs=(*outputs, "reason", *book.term_types),
        term_types=book.term_types,
        suspects=suspects,
        reason_groups=compile_reasons(book, suspects, book.deciders) if book.reason_codes else (),
    )


def output_of(rule: Rule, name: str) -> Any:
    """Give what a rule itself puts in an output. It is None for a term that the rule lacks."""
    if name == "rule":
        return rule.id
    if name in ("decision", "outcome", "risk", "points", "reason"):
        return getattr(rule, name)
    return rule.terms.get(name)


def inputs_of(book: Book) -> dict[str, Input]:
    inputs = {}
    for name in book.columns_in_use:
        column, named = book.schema[name], levels_named_by(book.conditions_on(name))
        inputs[name] = Input(column, tuple(dict.fromkeys([*column.levels, *sorted(named)])))
    return inputs


def is_spelt_number(level: str) -> bool:
    """This is true of 7 and 1.5, but not of 007, which only text can hold."""
    return bool(NUMERAL.fullmatch(level)) and spell(float(level)) == level


def refuse_clashes(
    present: Iterable[object],
    added: Iterable[str],
    remedy: str = 'Pass a prefix, such as `prefix="book_"`, to give the new columns other names.',
    case_sensitive: bool = False,
) -> None:
    """Most databases ignore the letter case of names, so by default this does too."""
    key: Callable[[str], str] = str if case_sensitive else fold
    taken = set(map(key, added))
    if clashes := [name for name in present if key(str(name)) in taken]:
        raise RulekitError(
            f"There is already a column {quoted(clashes)}, and the book adds one of that name. "
            f"{remedy}"
        )
