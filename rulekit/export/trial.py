"""The decision plan is written as JSON here, for the report's form that tries an applicant.

templates/trial.js runs it. It is the data of `plain_plan.py`, with what a form needs besides.
"""

import sys
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rulekit._utils.arithmetic import SCALE
from rulekit._utils.language import _
from rulekit._utils.near_matches import MISSING_MARKS
from rulekit.book.column_styles import used_columns_of
from rulekit.export.text_width import JOINTS
from rulekit.io.tables.for_schema import groups_with_points, most_thousands, refused_percentages
from rulekit.io.tables.numbers import number_grammar
from rulekit.io.workbook.grammar import fields_of
from rulekit.model.conditions import Condition, Levels
from rulekit.model.predicates import Test, Tests
from rulekit.model.schema import UNKNOWN_LEVEL, UNKNOWN_NUMBER, Column
from rulekit.rules import Rule
from rulekit.scoring.adverse_reasons import reason_text
from rulekit.scoring.input_checks import places_of_fractions
from rulekit.scoring.notes import note_fields, note_words
from rulekit.scoring.plain_plan import plain_rules, plain_test
from rulekit.scoring.reason_plan import Reason, ReasonGroup, compile_reasons
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer
from rulekit.text.loan_terms import terms_text
from rulekit.text.reasons import MOST_REASONS, true_part
from rulekit.text.wording import bracketed, describe_all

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
        "joints": JOINTS.pattern,
        "words": {
            "blank": _("blank"),
            "other": _("any other"),
            "and": _(" and "),
            "unmet": _("Not met: {condition}"),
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
    fact_at: dict[Condition, int] = {}

    def write(tests: Tests) -> list[int]:
        """Rules share many of their tests, so each is written once and named by its position."""
        return [test_at.setdefault(test, len(test_at)) for test in tests]

    def reason_group(group: ReasonGroup) -> Json:
        return {
            "answers": [answer.id for answer in group.answers],
            "nearestOnly": group.nearest_only,
            "reasons": [
                {"if": write(reason.tests)} | _reason(book, reason, fact_at)
                for reason in group.reasons
            ],
        }

    groups = plan.reason_groups
    if book.has_decisions and not groups:
        groups = compile_reasons(book, plan.suspects, plan.answers)
    written = plain_rules(plan, write) | {
        "answers": [_answer(rule) for rule in plan.answers],
        "noteOrder": [input_at[column.name] for column in plan.columns_as_first_tested],
        "suspects": [
            [{"notFalse": write(rule.not_false), "unknown": write(rule.unknown)} for rule in group]
            for group in plan.suspects
        ],
        "reasonGroups": [reason_group(group) for group in groups],
        "mostReasons": MOST_REASONS,
    }
    tests = [plain_test(test) | {"column": input_at[test.column]} for test in test_at]
    facts = [_facts(each, book.schema[each.column], input_at[each.column]) for each in fact_at]
    return written | {"tests": tests, "facts": facts}


def _reason(book: RuleBook, reason: Reason, fact_at: dict[Condition, int]) -> Json:
    """Write a reason. Its words may depend on the applicant, as in `adverse_reasons.py`."""
    written: Json = {"rule": reason.rule.id, "negated": reason.negated}
    if book.reason_codes:
        written["code"] = reason.code
    if not (reason.given and reason.given.text):
        if reason.rule is book.default:
            return written | {"isNote": True}
        if reason.conditions and reason.is_met:
            met = [fact_at.setdefault(each, len(fact_at)) for each in reason.conditions]
            return written | {"met": met}
        if len(reason.conditions) > 1:  # each has a test, and those that fail are named
            each_words = describe_all(reason.conditions, book.schema)
            return written | {"unmet": [[each, bracketed(each)] for each in each_words]}
    return written | {"text": reason_text(book, reason)}


def _facts(condition: Condition, column: Column, position: int) -> Json:
    """Word the true part of a condition for a blank, for each level or code, and for any other."""
    values: Sequence[str | float] = column.special
    if isinstance(condition, Levels):
        values = [
            level
            for level in column.known_levels
            if (level in condition.levels) != condition.complement
        ]
    return {
        "column": position,
        "blank": true_part(condition, column, None),
        "values": [(value, true_part(condition, column, value)) for value in values],
        "other": true_part(condition, column, f"({_('any other')})"),
    }
