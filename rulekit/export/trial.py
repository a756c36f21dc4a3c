"""The decision plan is written as JSON here, for the report's form that tries an applicant.

templates/trial.js runs it. It is the data of `plain_plan.py`, with what a form needs besides.
"""

import sys
from dataclasses import asdict
from typing import Any

from rulekit._utils.arithmetic import SCALE
from rulekit._utils.language import _
from rulekit._utils.near_matches import MISSING_MARKS
from rulekit.book.column_styles import used_columns_of
from rulekit.export.diagram.outline import outline_rows
from rulekit.io.tables.for_schema import groups_with_points, most_thousands, refused_percentages
from rulekit.io.tables.numbers import number_grammar
from rulekit.io.workbook.grammar import fields_of
from rulekit.model.predicates import Test, Tests
from rulekit.model.schema import UNKNOWN_LEVEL, UNKNOWN_NUMBER, Column
from rulekit.rules import Rule
from rulekit.scoring.adverse_reasons import reason_text
from rulekit.scoring.input_checks import places_of_fractions
from rulekit.scoring.notes import note_fields, note_words
from rulekit.scoring.plain_plan import plain_rules, plain_test
from rulekit.scoring.reason_plan import ReasonGroup
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer
from rulekit.text.loan_terms import terms_text

Json = dict[str, Any]

# As one word, the marks do not turn up when a page is searched for a stray "None" or "nan".
_BLANKS = "_".join(sorted(MISSING_MARKS))


def trial_data(book: RuleBook) -> Json:
    columns = [column for column in fields_of(book) if column.name in book.plan.inputs]
    columns.sort(key=lambda column: column.formula is not None)  # parts are read first
    read_as = {column.name: column for column in (*columns, *used_columns_of(book))}
    return {
        "inputs": [_input(column, read_as[column.name]) for column in columns],
        "grammar": number_grammar() | {"blanks": _BLANKS},
        "notes": note_words(),
        "deriving": {"scale": SCALE, "unknown": UNKNOWN_NUMBER},
        "plan": _plan(book, columns),
        "outline": [[row.parent, [rule.id for rule in row.rules]] for row in outline_rows(book)],
        "words": {
            "blank": _("blank"),
            "other": _("any other"),
            "lacking": _(
                "Your trial.html.j2 lacks these outputs. Add them, and write the report again:"
            ),
        },
    }


def _input(column: Column, read_as: Column) -> Json:
    written: Json = {
        "name": column.name,
        "title": f"{column.title} ({column.unit})" if column.unit else column.title,
        "fields": note_fields(column),
    }
    if column.kind == "number":
        return written | _number_input(column, read_as)
    # A screen refuses a new level in a closed column, and tests then know it by this name.
    is_refused = column.screened and not column.pooled
    return written | {
        "levels": column.known_levels,
        "labels": dict(column.value_labels),
        "other": UNKNOWN_LEVEL if is_refused else None,
        "notesOther": column.screened and column.pooled,
    }


def _number_input(column: Column, read_as: Column) -> Json:
    """`read_as` is the column as a file is read for it, which always has a format."""
    written = read_as.format
    return {
        "special": column.special,
        "words": column.words,
        "unseen": column.unknown_codes,
        "formula": column.formula and asdict(column.formula),
        "accepted": column.accepted_as_part,
        "fractionPlaces": places_of_fractions(column),
        "symbol": written.symbol if written else "",
        "decimal": written and written.decimal,
        "places": written and written.places,
        "groupsWithPoints": groups_with_points(written),
        "mostThousands": min(most_thousands(written), sys.float_info.max) if written else 0,
        "refusedPercentages": refused_percentages(read_as),
    }


def _answer(rule: Rule) -> Json:
    return {
        "id": rule.id,
        "words": answer(rule),
        "decision": rule.decision,
        "risk": rule.risk,
        "reason": rule.reason,
        "loanTerms": terms_text(rule),
    }


def _plan(book: RuleBook, columns: list[Column]) -> Json:
    plan = book.plan
    input_at = {column.name: position for position, column in enumerate(columns)}
    test_at: dict[Test, int] = {}

    def write(tests: Tests) -> list[int]:
        """Rules share many of their tests, so each is written once and named by its position."""
        return [test_at.setdefault(test, len(test_at)) for test in tests]

    def reason_group(group: ReasonGroup) -> Json:
        reasons = [
            {"if": write(reason.tests), "code": reason.code, "text": reason_text(book, reason)}
            for reason in group.reasons
        ]
        return {"answers": [answer.id for answer in group.answers], "reasons": reasons}

    written = plain_rules(plan, write) | {
        "answers": [_answer(rule) for rule in plan.answers],
        "noteOrder": [input_at[column.name] for column in plan.columns_as_first_tested],
        "suspects": [
            [{"notFalse": write(rule.not_false), "unknown": write(rule.unknown)} for rule in group]
            for group in plan.suspects
        ],
        "reasonGroups": [reason_group(group) for group in plan.reason_groups],
        "mostCodes": len(plan.code_outputs),
    }
    tests = [plain_test(test) | {"column": input_at[test.column]} for test in test_at]
    return written | {"tests": tests}
