"""This page explains the decision for one applicant."""

from collections.abc import Iterator
from typing import Any

import pandas as pd

from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import _
from rulekit._utils.values import is_number, spell
from rulekit.analysis.explanation.explain import Explanation
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import Block, Bullets, Field, Page, Section, Table
from rulekit.export.pages.common import yes_or_no
from rulekit.model.schema import Column
from rulekit.text.listing import hit_policy, risk_meaning
from rulekit.text.wording import decision_word, level, quantity, special_code


def explanation_page(explanation: Explanation) -> Page:
    section = Section("why", _("Explanation"), list(_blocks(explanation)))
    return Page(_("Why this decision?"), finding=_finding(explanation), sections=[section])


def _blocks(explanation: Explanation) -> Iterator[Block]:
    if explanation.note and explanation.note not in explanation.reasons:
        yield explanation.note
    reasons = list(explanation.reasons)
    if explanation.reason_codes:
        pairs = zip(explanation.reason_codes, reasons, strict=True)
        reasons = [f"[{code}] {reason}" for code, reason in pairs]
    if reasons:
        yield Bullets(_("Principal reasons, the weightiest first"), reasons)
    if len(explanation.conditions):
        yield _conditions_table(explanation)
    if explanation.decision in ("refer", "decline"):
        yield _changes_block(explanation)


def _finding(explanation: Explanation) -> str:
    decision = explanation.decision
    answer = decision_word(decision) if decision else str(explanation.outcome)
    sentences = [_("{answer}, by {rule}.", answer=answer, rule=explanation.rule)]
    if explanation.score is not None:
        sentences.append(_("The score is {score}.", score=explanation.score))
    if explanation.risk is not None:
        sentences.append(_("The risk is {risk}.", risk=percent(explanation.risk)))
        if not explanation.book.has_bad_rates:
            sentences.append(risk_meaning(explanation.book))
    return " ".join(sentences)


def _conditions_table(explanation: Explanation) -> Table:
    book, conditions = explanation.book, explanation.conditions
    values = [
        _value_text(value, book.schema[name])
        for name, value in zip(conditions["column"], conditions["value"], strict=True)
    ]
    shown = conditions.assign(value=values)
    note = ""
    if kind_of(book).has_score:
        # A rule has a row for each of its conditions, and only the first shows its points.
        hidden = conditions["rule"].duplicated() | conditions["points"].isna()
        shown["points"] = [
            "" if is_hidden else f"{points:+}"
            for points, is_hidden in zip(conditions["points"], hidden, strict=True)
        ]
        note = hit_policy(book)
    fields = {
        "rule": Field(_("Rule")),
        "points": Field(_("Points"), "exact"),
        "condition": Field(_("Condition")),
        "value": Field(_("The applicant's value")),
        "holds": Field(_("Met"), words=yes_or_no),
    }
    return Table.of(_("The applicant against the conditions"), shown, fields, note)


def _changes_block(explanation: Explanation) -> Block:
    """Tabulate the smallest change that would reach approval, or say that there is none."""
    fixed_note = ""
    if explanation.fixed:
        fixed_note = " " + _("Held fixed: {columns}.", columns=listed(explanation.fixed))
    if explanation.search_gave_up:
        return _("The search for the smallest change reached its limit. One may still exist.")
    if explanation.changes.empty:
        return _("No change to the columns that may move would reach approval.") + fixed_note
    rows = []
    for name, old, new, allowed_range in explanation.changes.to_numpy():
        column = explanation.book.schema[name]
        rows.append(
            [column.title, _value_text(old, column), _value_text(new, column), allowed_range]
        )
    fields = [
        Field(_("Column")),
        Field(_("Now")),
        Field(_("Nearest approved value")),
        Field(_("Approved range")),
    ]
    note = _("The book then approves, by {rule}.", rule=explanation.approved_by) + fixed_note
    return Table(_("The smallest change that reaches approval"), fields, rows, note)


def _value_text(value: Any, column: Column) -> str:
    if pd.isna(value) or value == "":
        return _("blank")
    if column.kind == "number" and is_number(value):
        number = float(spell(value))
        return special_code(number, column) if value in column.special else quantity(number, column)
    return level(spell(value), column)
