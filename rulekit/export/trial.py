"""The decision plan is written as JSON here, for the report's form that tries an applicant.

templates/trial.js runs it. Tests name their columns, and steps their answers, by position.
"""

import math
import sys
from dataclasses import asdict
from typing import Any

from rulekit._utils.arithmetic import SCALE
from rulekit._utils.language import _
from rulekit._utils.near_matches import MISSING_MARKS
from rulekit.book.column_styles import used_columns_of
from rulekit.book.steps import Scorecard
from rulekit.export.phone_outline import outline_rows
from rulekit.io.tables.book_numbers import groups_with_points, most_thousands, refused_percentages
from rulekit.io.tables.number_formats import number_grammar
from rulekit.io.workbook.grammar import fields_of
from rulekit.model.conditions import Interval
from rulekit.model.predicates import LevelTest, Test, Tests
from rulekit.model.schema import UNKNOWN_LEVEL, UNKNOWN_NUMBER, Column
from rulekit.rules import Rule
from rulekit.scoring.adverse_reasons import reason_text
from rulekit.scoring.input_checks import places_of_fractions
from rulekit.scoring.notes import note_fields, note_words
from rulekit.scoring.reason_plan import ReasonGroup
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer
from rulekit.text.loan_terms import terms_text
from rulekit.text.reasons import MOST_REASONS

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
        "plan": _PlanWriter(book, columns).write(),
        "outline": [[row.parent, [rule.id for rule in row.rules]] for row in outline_rows(book)],
        "words": {"blank": _("blank"), "other": _("any other")},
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
    """`read_as` is the column as a file is read for it, which has a format even in an old book."""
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
        "mostThousands": _finite(most_thousands(written)) if written else 0,
        "refusedPercentages": refused_percentages(read_as),
    }


def _finite(value: float) -> float:
    return max(-sys.float_info.max, min(value, sys.float_info.max))


def _answer(rule: Rule) -> Json:
    return {
        "id": rule.id,
        "words": answer(rule),
        "decision": rule.decision,
        "risk": rule.risk,
        "reason": rule.reason,
        "loanTerms": terms_text(rule),
    }


class _PlanWriter:
    def __init__(self, book: RuleBook, columns: list[Column]) -> None:
        self._book, self._plan = book, book.plan
        self._input_at = {column.name: index for index, column in enumerate(columns)}
        self._answer_at = {rule.id: index for index, rule in enumerate(book.plan.answers)}
        # Rules share many of their tests, so each is written once and named by its position.
        self._test_at: dict[Test, int] = {}

    def write(self) -> Json:
        plan = self._plan
        written = {
            "answers": [_answer(rule) for rule in plan.answers],
            "noteOrder": [self._input_at[column.name] for column in plan.columns_as_first_tested],
            "steps": [
                {"tests": self._tests(step.tests), "answer": self._answer_at[step.answer.id]}
                for step in plan.steps
            ],
            "scorecard": self._scorecard(plan.body) if isinstance(plan.body, Scorecard) else None,
            "suspects": [
                [
                    {"notFalse": self._tests(rule.not_false), "unknown": self._tests(rule.unknown)}
                    for rule in group
                ]
                for group in plan.suspects
            ],
            "reasonGroups": [self._reason_group(group) for group in plan.reason_groups],
            "mostCodes": len(plan.code_outputs),
        }
        return written | {"tests": [self._test(test) for test in self._test_at]}

    def _reason_group(self, group: ReasonGroup) -> Json:
        return {
            "answers": [answer.id for answer in group.answers],
            "reasons": [
                {
                    "tests": self._tests(reason.tests),
                    "code": reason.code,
                    "text": reason_text(self._book, reason),
                }
                for reason in group.reasons
            ],
        }

    def _scorecard(self, scorecard: Scorecard) -> Json:
        return {
            "terms": [
                {
                    "id": term.rule.id,
                    "points": term.rule.points,
                    "tests": self._tests(term.true),
                    "notFalse": self._tests(term.not_false),
                }
                for term in scorecard.terms
            ],
            "scale": vars(scorecard.scale),
            "bands": [
                {"floor": band.from_score, "answer": self._answer_at[band.id]}
                for band in scorecard.bands
            ],
            "costly": [{"id": rule.id, "reason": rule.reason} for rule in scorecard.costly_rules],
            "mostReasons": MOST_REASONS,
        }

    def _tests(self, tests: Tests) -> list[int]:
        return [self._test_at.setdefault(test, len(self._test_at)) for test in tests]

    def _test(self, test: Test) -> Json:
        written: Json = {"input": self._input_at[test.column], "blank": test.blank}
        if isinstance(test, LevelTest):
            return written | {"levels": test.levels, "negated": test.negated}
        written |= {"without": test.without, "values": test.values, "text": test.text}
        return written | {"spans": [_span(span) for span in test.spans]}


def _span(span: Interval) -> Json:
    return {
        "low": span.low if math.isfinite(span.low) else None,
        "high": span.high if math.isfinite(span.high) else None,
        "lowClosed": span.low_closed,
        "highClosed": span.high_closed,
    }
