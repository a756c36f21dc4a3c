"""This module explains why one applicant got their decision, and what would change it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.values import as_pandas, matched_names, named_columns, require_columns
from rulekit.analysis.explanation.recourse import (
    derived_from,
    find_approved_range,
    find_smallest_change,
)
from rulekit.analysis.explanation.searches import SearchLimitError
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError, warn
from rulekit.learning.sensitive import trait_of
from rulekit.model.conditions import Condition
from rulekit.model.predicates import not_false_tests, true_tests
from rulekit.model.schema import Decision, Label
from rulekit.rules import Rule
from rulekit.scoring.adverse_reasons import REASON_COLUMNS
from rulekit.scoring.matching import Matcher
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.wording import describe, predicate


@dataclass(frozen=True)
class Explanation(ShownInNotebook):
    """The result of `explain`: the decision on one applicant, its grounds, and a way to approval.

    `conditions` sets the applicant's values against the rules that bore on the decision.
    `changes` is the smallest change that reaches approval, under the rule `approved_by`, and
    leaves the `fixed` columns alone. It is empty if the applicant is approved, or cannot be. Its
    `range` says what else a number could be, with the other changes as they stand. If the book has
    codes, `reason_codes` has that of each of the `reasons`. If `search_gave_up`, the book was too
    large to search, and the empty `changes` does not mean that no change would be approved.
    """

    book: RuleBook
    rule: str
    decision: Decision | None
    outcome: Label
    risk: float | None
    score: int | None
    note: str
    reasons: tuple[str, ...]
    conditions: pd.DataFrame
    changes: pd.DataFrame
    approved_by: str | None
    fixed: tuple[str, ...]
    reason_codes: tuple[str, ...] = ()
    search_gave_up: bool = False

    def __repr__(self) -> str:
        return f"<Explanation: {self.rule}, {self.decision or self.outcome}>"


def explain(
    book: RuleBook,
    applicant: pd.DataFrame | pd.Series | Mapping[str, Any],
    *,
    fixed: str | Iterable[str] = (),
) -> Explanation:
    """Explain the decision on one applicant: a dict, a Series or a table of one row.

    No change is proposed to a column in `fixed`, nor to one that was `fixed` or `protected` when
    the book was learned.
    """
    require_book(book)
    row = as_one_row(applicant, "explain")
    fixed_columns = _fixed_columns(book, [fixed] if isinstance(fixed, str) else fixed, row)
    answer = book.apply(row, reasons=True).iloc[0]
    decider = next(rule for rule in book.deciders if rule.id == answer["rule"])
    new_values: dict[str, Any] = {}
    search_gave_up = False
    if decider.decision in ("refer", "decline"):
        try:
            new_values = find_smallest_change(book, row, fixed_columns) or {}
        except SearchLimitError:
            search_gave_up = True
            warn(
                "The search for the smallest change reached its limit, so none is given, though "
                "one may exist. To narrow the search, name more columns in `fixed=`."
            )
    with use_language(book.lang):
        conditions = _conditions_table(book, decider, row)
        changes = _changes_table(book, row, new_values)
    approved_by = _confirm_approval(book, row, new_values) if new_values else None
    for name in new_values:
        if trait := trait_of(book.schema[name]):
            warn(
                f'The change moves "{name}", which looks like {trait}. To rule that out, name it '
                "in `fixed=`."
            )
    return Explanation(
        book=book,
        rule=decider.id,
        decision=decider.decision,
        outcome=decider.outcome,
        risk=float(answer["risk"]) if book.has_decisions else None,
        score=None if pd.isna(answer.get("score")) else int(answer["score"]),
        note=answer["note"],
        reasons=tuple(reason for reason in answer[list(REASON_COLUMNS)] if reason),
        conditions=conditions,
        changes=changes,
        approved_by=approved_by,
        fixed=tuple(name for name in book.used_columns if name in fixed_columns),
        reason_codes=tuple(answer[name] for name in book.plan.code_outputs if answer[name]),
        search_gave_up=search_gave_up,
    )


def as_one_row(applicant: pd.DataFrame | pd.Series | Mapping[str, Any], taker: str) -> pd.DataFrame:
    """Give one applicant as a table. `taker` names, in an error, what needs the applicant."""
    if isinstance(applicant, Mapping | pd.Series):
        # Iterating over a Series would give its values, and not its names.
        applicant = pd.DataFrame({name: [applicant[name]] for name in applicant.keys()})  # noqa: SIM118
    row = pd.DataFrame(named_columns(as_pandas(applicant)))
    if len(row) != 1:
        raise RulekitError(f"{taker} takes one applicant, and this table has {len(row):,} rows.")
    return row


def _fixed_columns(book: RuleBook, names: Iterable[str], row: pd.DataFrame) -> list[str]:
    """List the columns not to change: those in `names`, and the book's fixed and protected ones."""
    settings = book.provenance.settings
    book_columns = [column.name for column in book.schema.all_columns]
    known = [*book_columns, *row.columns]
    given = matched_names(names, dict.fromkeys(known))
    require_columns(given, known, "for fixed")
    return [*given, *settings.get("fixed", ()), *settings.get("protected", ())]


def _conditions_table(book: RuleBook, decider: Rule, row: pd.DataFrame) -> pd.DataFrame:
    series = book.schema.series_of(row)
    applicant = Matcher.read(book.tested_columns, book.schema, row)
    records = []
    for rule in _relevant_rules(book, decider, applicant):
        for condition in rule.all_conditions:
            name = condition.column
            text = describe(condition, book.schema[name])
            holds = _holds(book, rule, condition, applicant)
            value = None if book.schema[name].formula and holds is None else series[name].iloc[0]
            records.append((rule.id, rule.points, name, value, text, holds))
    headings = ["rule", "points", "column", "value", "condition", "holds"]
    table = pd.DataFrame(records, columns=headings, dtype=object)
    return table if kind_of(book).has_score else table.drop(columns="points")


def _relevant_rules(book: RuleBook, decider: Rule, applicant: Matcher) -> list[Rule]:
    """Choose the rules whose conditions account for the decision.

    For a score band, they are the points rules that matched, the costliest first. For the default
    rule, it is the first rule that is unknown. Any other decider accounts for itself, by those of
    its sides that are true.
    """

    def answers(rule: Rule) -> list[bool | None]:
        return [_holds(book, rule, condition, applicant) for condition in rule.conditions]

    if decider in book.bands:
        matched = [rule for rule in book.rules if all(answers(rule))]
        return sorted(matched, key=lambda rule: rule.points or 0)
    if decider is book.default:
        for rule in (*book.overrides, *book.rules):
            for side in rule.one_per_side():
                if None in answers(side) and False not in answers(side):
                    return [side]
        return []
    return [side for side in decider.one_per_side() if all(answers(side))]


def _holds(book: RuleBook, rule: Rule, condition: Condition, applicant: Matcher) -> bool | None:
    """Tell whether the applicant meets the condition. None means that this is unknown."""
    if applicant.passes(true_tests([condition], book.schema_for(rule)))[0]:
        return True
    return None if applicant.passes(not_false_tests([condition], book.schema))[0] else False


def _changes_table(
    book: RuleBook, row: pd.DataFrame, new_values: Mapping[str, Any]
) -> pd.DataFrame:
    records = []
    for name, new_value in new_values.items():
        column = book.schema[name]
        range_text = ""
        # A part of a derived column has no range that the rules' own limits would give.
        if column.kind == "number" and not derived_from(book, name):
            approved_range = find_approved_range(book, row.assign(**new_values), name)
            range_text = predicate(approved_range, column)
        records.append((name, row[name].iloc[0], new_value, range_text))
    return pd.DataFrame(records, columns=["column", "value", "new_value", "range"], dtype=object)


def _confirm_approval(book: RuleBook, row: pd.DataFrame, new_values: Mapping[str, Any]) -> str:
    """Check the solver's change by applying the book, and return the id of the approving rule."""
    answer = book.apply(row.assign(**new_values)).iloc[0]
    if answer["decision"] != "approve":
        raise RuntimeError(
            f"The change {new_values} was found for approval, and does not reach it."
        )
    return str(answer["rule"])
