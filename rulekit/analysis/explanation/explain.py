"""Why one applicant got their decision, and what would change it."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.values import matched_names, named_columns, require_columns
from rulekit.analysis.explanation.recourse import approved_range, smallest_change
from rulekit.conditions import is_true, is_unknown
from rulekit.errors import RulekitError, warn
from rulekit.learning.sensitive import trait_of
from rulekit.model.kinds import kind_of
from rulekit.rules import Rule, RuleBook
from rulekit.schema import Decision, Label
from rulekit.scoring.adverse_reasons import REASON_COLUMNS
from rulekit.text.wording import describe, predicate


@dataclass(frozen=True)
class Explanation:
    """`conditions` sets the applicant's values against the rules that bore on the decision.

    `changes` is the smallest change that reaches approval, under the rule `approved_by`, and
    leaves the `fixed` columns alone. It is empty if the applicant is approved, or cannot be. Its
    `range` says what else a number could be, with the other changes as they stand.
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
    if isinstance(applicant, Mapping | pd.Series):
        applicant = pd.DataFrame({name: [applicant[name]] for name in applicant.keys()})  # noqa: SIM118
    row = pd.DataFrame(named_columns(applicant))
    if len(row) != 1:
        raise RulekitError(f"explain takes one applicant, and this table has {len(row):,} rows.")
    kept = _fixed(book, [fixed] if isinstance(fixed, str) else fixed, row)
    answer = book.apply(row, reasons=True).iloc[0]
    rule = next(each for each in book.deciders if each.id == answer["rule"])
    changed = None
    if rule.decision in ("refer", "decline"):
        changed = smallest_change(book, row, kept)
    with use_language(book.lang):
        conditions = pd.DataFrame(
            _against_conditions(book, rule, row),
            columns=["rule", "points", "column", "value", "condition", "holds"],
            dtype=object,
        )
        changes = [
            (name, row[name].iloc[0], value, _range_words(book, row.assign(**changed or {}), name))
            for name, value in (changed or {}).items()
        ]
    return Explanation(
        book,
        rule.id,
        rule.decision,
        rule.outcome,
        float(answer["risk"]) if book.has_decisions else None,
        None if pd.isna(answer.get("score")) else int(answer["score"]),
        answer["note"],
        tuple(filter(None, answer[list(REASON_COLUMNS)])),
        conditions if kind_of(book).has_score else conditions.drop(columns="points"),
        pd.DataFrame(changes, columns=["column", "value", "new_value", "range"], dtype=object),
        _confirmed(book, row, changed) if changed else None,
        tuple(name for name in book.used_columns if name in kept),
    )


def _range_words(book: RuleBook, approved: pd.DataFrame, name: str) -> str:
    column = book.schema[name]
    return (
        predicate(approved_range(book, approved, name), column) if column.kind == "number" else ""
    )


def _fixed(book: RuleBook, names: Iterable[str], row: pd.DataFrame) -> list[str]:
    settings = book.provenance.settings
    known = [*(each.name for each in (*book.schema.columns, *book.schema.spare)), *row.columns]
    given = matched_names(names, dict.fromkeys(known))
    require_columns(given, known, "for fixed")
    return [*given, *settings.get("fixed", ()), *settings.get("protected", ())]


def _confirmed(book: RuleBook, row: pd.DataFrame, changed: Mapping[str, Any]) -> str:
    after = book.apply(row.assign(**changed)).iloc[0]
    if after["decision"] != "approve":
        raise RuntimeError(f"The change {changed} was found for approval, and does not reach it.")
    for name in changed:
        if trait := trait_of(book.schema[name]):
            warn(
                f'The change moves "{name}", which looks like {trait}. To rule that out, name it '
                "in fixed."
            )
    return str(after["rule"])


def _against_conditions(
    book: RuleBook, decider: Rule, row: pd.DataFrame
) -> Iterator[tuple[Any, ...]]:
    """The deciding rule, the points rules that applied, or the rules that could not be told."""

    def answers(rule: Rule) -> list[bool | None]:
        found: list[bool | None] = []
        for each in rule.conditions:
            column = book.schema[each.column]
            cells = column.read(row[each.column])
            is_known = not is_unknown(each, column, cells)[0]
            found.append(bool(is_true(each, column, cells)[0]) if is_known else None)
        return found

    rules = [decider]
    if decider in book.bands:
        rules = sorted((r for r in book.rules if all(answers(r))), key=lambda r: r.points or 0)
    elif decider is book.default:
        every = ((rule, answers(rule)) for rule in (*book.overrides, *book.rules))
        rules = [rule for rule, found in every if None in found and False not in found][:1]
    for rule in rules:
        for each, holds in zip(rule.conditions, answers(rule), strict=True):
            words = describe(each, book.schema[each.column])
            yield rule.id, rule.points, each.column, row[each.column].iloc[0], words, holds
