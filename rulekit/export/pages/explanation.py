"""One applicant's decision."""

from typing import Any

import pandas as pd

from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import _
from rulekit._utils.values import is_number, spell
from rulekit.analysis.explanation.explain import Explanation
from rulekit.export.blocks import Block, Bullets, Field, Page, Section, Table
from rulekit.model.kinds import kind_of
from rulekit.schema import Column
from rulekit.text.listing import hit_policy, risk_meaning
from rulekit.text.wording import decision_word, level, quantity, special_code


def explanation_page(found: Explanation, subtitle: str) -> Page:
    book = found.book
    answer = decision_word(found.decision) if found.decision else str(found.outcome)
    parts = [_("{answer}, by {rule}.", answer=answer, rule=found.rule)]
    if found.score is not None:
        parts.append(_("The score is {score}.", score=found.score))
    if found.risk is not None:
        parts.append(_("The risk is {risk}.", risk=percent(found.risk)))
        parts += [] if book.has_bad_rates else [risk_meaning(book)]
    blocks: list[Block] = [found.note] if found.note and found.note not in found.reasons else []
    if found.reasons:
        blocks.append(Bullets(_("Principal reasons, the weightiest first"), found.reasons))
    if len(found.conditions):
        blocks.append(_conditions_table(found))
    if found.decision in ("refer", "decline"):
        blocks.append(_changes(found))
    section = Section("why", _("Explanation"), blocks)
    return Page(
        _("Why this decision?"), subtitle, " ".join(parts), sections=[section], lang=book.lang
    )


def _conditions_table(found: Explanation) -> Table:
    book, frame = found.book, found.conditions
    answers = {True: _("yes"), False: _("no"), None: _("cannot tell")}
    shown = frame.assign(
        value=[
            _value(v, book.schema[n]) for n, v in zip(frame["column"], frame["value"], strict=True)
        ],
        holds=[answers[each] for each in frame["holds"]],
    )
    if kind_of(book).has_score:
        again = frame["rule"].duplicated() | frame["points"].isna()
        shown["points"] = [
            "" if skip else f"{n:+}" for n, skip in zip(frame["points"], again, strict=True)
        ]
    fields = {
        "rule": Field(_("Rule")),
        "points": Field(_("Points"), "exact"),
        "condition": Field(_("Condition")),
        "value": Field(_("The applicant's value")),
        "holds": Field(_("Met")),
    }
    return Table.of(
        _("The applicant against the conditions"),
        shown,
        fields,
        hit_policy(book) * kind_of(book).has_score,
    )


def _changes(found: Explanation) -> Block:
    kept = _("Held fixed: {columns}.", columns=listed(found.fixed)) * bool(found.fixed)
    if found.changes.empty:
        return f"{_('No change to the columns that may move would reach approval.')} {kept}".strip()
    schema = found.book.schema
    rows = [
        [schema[name].title, _value(old, schema[name]), _value(new, schema[name]), span]
        for name, old, new, span in found.changes.to_numpy()
    ]
    note = _("The book then approves, by {rule}.", rule=found.approved_by)
    fields = [
        Field(_("Column")),
        Field(_("Now")),
        Field(_("Nearest that would do")),
        Field(_("Range that would do")),
    ]
    return Table(
        _("The smallest change that reaches approval"), fields, rows, f"{note} {kept}".strip()
    )


def _value(value: Any, column: Column) -> str:
    if pd.isna(value) or value == "":
        return _("blank")
    if column.kind == "number" and is_number(value):
        return (special_code if value in column.special else quantity)(float(spell(value)), column)
    return level(spell(value), column)
