"""Formulas that notice edits, so that figures and reasons can be marked as out of date.

Three tables of constants hold the book as it was written: `was` has its heading lines, `old` its
condition lines, and `oldfield` its fields. A condition or a field is compared by its *signature*,
which is its parts joined into one text. Signatures are built twice, by formulas from the sheets
and by Python from the book, and the two must agree to the letter.
"""

from itertools import zip_longest

import numpy as np

from rulekit._utils.values import printable
from rulekit.book.figures import figures_of
from rulekit.export.excel.engine.fields import NO_LIMIT
from rulekit.export.excel.engine.formulas import nested_if, position
from rulekit.export.excel.engine.lines import BAND_TIER, FALSE_DIGIT
from rulekit.export.excel.engine.loan_terms import has_new_terms, term_keys
from rulekit.export.excel.engine.tables import SPARE_ROW, Array, Columns, EngineSheet, Layout
from rulekit.io.workbook.grammar import fields_of, join_items, known_items, trim
from rulekit.io.workbook.lines import Line, lines_of
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook


def condition_edit_columns() -> Columns:
    """Give the columns of the table `line` that tell whether a condition is new or changed."""
    return {
        # The limit is left out and compared as a number, since a number has many spellings.
        "signature": (
            'IF([is_condition]=1,[id]&"|"&[side]&"|"&[field_text]&"|"&[test]&"|"&[items]&"|"&'
            '[blank_digit],"")'
        ),
        "is_new": Array(
            "IF([is_condition]=1,--(SUMPRODUCT(EXACT(old_signature,[signature])*"
            "(old_limit=[limit]))=0),0)"
        ),
    }


def heading_edit_columns(layout: Layout) -> Columns:
    """Give the columns of the table `line` that tell, on a heading, how its rule was edited."""
    has_new_type_or_points = (
        'OR(INDEX(was_type,[was])&""<>[type]&"",INDEX(was_points,[was])&""<>[points]&"")'
    )
    is_reordered = f"AND([is_ordered]=1,[tier]<{BAND_TIER},INDEX(was_priority,[was])<>[priority])"
    return {
        # The rule's row in the table `was`, or 0 if the rule is new.
        "was": Array(f"IF([is_heading]=1,{position('[id]', 'was_id')},0)"),
        # A condition was added, changed or deleted, or the whole rule is new.
        "has_new_conditions": (
            "IF([is_heading]=1,--(SUMPRODUCT((line_id=[id])*line_is_new)+"
            "SUMPRODUCT((old_id=[id])*old_is_gone)+([was]=0)>0),0)"
        ),
        # The edit can move applicants from one rule to another, which outdates the counts.
        "moves_rows": nested_if(
            ("[is_heading]=0", "0"),
            ("[has_new_conditions]=1", "1"),
            otherwise=f"--OR({has_new_type_or_points},{is_reordered})",
        ),
        "has_new_answer": 'IF([was]=0,0,--(INDEX(was_answer,[was])&""<>[answer]))',
        "has_old_reason": 'IF([was]=0,0,--EXACT(INDEX(was_reason,[was])&"",[reason]))',
        # The reason is still the one that rulekit worded, but for a rule that has since changed.
        "is_reason_stale": (
            "IF([has_old_reason]=0,0,"
            "INDEX(was_is_worded,[was])*([has_new_conditions]+[has_new_answer]>0))"
        ),
        "has_new_terms": f"IF([was]=0,0,--{has_new_terms(layout, '[was]', '[n]')})",
        "is_edited": (
            "[is_heading]*([moves_rows]+[has_new_answer]+[has_new_terms]+1-[has_old_reason]>0)"
        ),
    }


def add_original_tables(engine: EngineSheet, book: RuleBook, layout: Layout) -> None:
    """Add the tables that hold the book as it was written."""
    lines = lines_of(book)
    _add_original_headings(engine, book, [line for line in lines if line.type], layout)
    _add_original_conditions(engine, [line for line in lines if line.test])
    _add_original_fields(engine, fields_of(book))


def _add_original_headings(
    engine: EngineSheet, book: RuleBook, headings: list[Line], layout: Layout
) -> None:
    rule_by_id = {rule.id: rule for rule in book.all_rules}
    # The base of a points book is a heading but no rule, so the default rule fills its row.
    rules = [rule_by_id.get(line.id, book.default) for line in headings]
    rate_name = "bad_rate" if book.has_decisions else "confidence"
    columns: Columns = {
        "type": [line.type for line in headings],
        "priority": [line.priority for line in headings],
        "answer": [line.answer for line in headings],
        "points": [line.points for line in headings],
        "id": [trim(line.id) for line in headings],
        "reason": [trim(line.reason) for line in headings],
        # The reason was worded by rulekit, and not by a person.
        "is_worded": [int(rule.effects is not None) for rule in rules],
        "risk": [rule.risk for rule in rules],
        "rate": [getattr(figures_of(book, rule), rate_name) for rule in rules],
    }
    # The spare row has no id, and holds the default rule's terms.
    all_terms = [*(line.terms for line in headings), book.default.terms]
    for key, name in zip_longest(term_keys(layout.n_terms), book.term_types, fillvalue=""):
        values = [terms.get(name) for terms in all_terms]
        columns[key] = [trim(value) if isinstance(value, str) else value for value in values]
    engine.add_table("was", len(headings) + SPARE_ROW, columns)


def _add_original_conditions(engine: EngineSheet, conditions: list[Line]) -> None:
    conditions = conditions or [Line("")]  # A table needs at least one row.
    columns: Columns = {
        "id": [trim(line.id) for line in conditions],
        "field": [trim(line.field) for line in conditions],
        "signature": [_condition_signature(line) for line in conditions],
        "limit": [line.value if isinstance(line.value, float) else 0 for line in conditions],
        "is_gone": Array(
            "--(SUMPRODUCT(EXACT(line_signature,[signature])*(line_limit=[limit]))=0)"
        ),
    }
    engine.add_table("old", len(conditions), columns)


def _add_original_fields(engine: EngineSheet, fields: list[Column]) -> None:
    signatures = [_field_signature(column) for column in fields] or [""]
    ranges = [np.clip(column.accepted, -float(NO_LIMIT), float(NO_LIMIT)) for column in fields]
    is_same = "EXACT(field_signature,[signature])*(field_low=[low])*(field_high=[high])"
    columns: Columns = {
        "signature": signatures,
        "low": [float(low) for low, _high in ranges],
        "high": [float(high) for _low, high in ranges],
        "is_gone": Array(f'IF([signature]="",0,--(SUMPRODUCT({is_same})=0))'),
    }
    engine.add_table("oldfield", len(signatures), columns)


def _condition_signature(line: Line) -> str:
    if not line.test:
        return ""
    items = line.value if isinstance(line.value, str) else line.codes
    parts = [trim(line.id), line.side or 1, trim(line.field), line.test, items, _blank_digit(line)]
    return "|".join(map(str, parts))


def _blank_digit(line: Line) -> int:
    """Give what the formula `line_blank_digit` gives for this line."""
    if line.test == "blank":
        return 0
    if line.test == "not_blank":
        return FALSE_DIGIT
    if line.blank == "match":
        return 0
    if line.blank == "no_match":
        return FALSE_DIGIT
    return 1


def _field_signature(column: Column) -> str:
    known = known_items(column)
    unseen = join_items(column.unseen_codes)
    return printable(f"{trim(column.name)}|{column.kind}|{known}|{int(column.pooled)}|{unseen}")
