"""The plan's reason groups are run on a DataFrame here, and each code gets its text."""

import numpy as np
import pandas as pd

from rulekit._utils.values import Indices, Texts
from rulekit.book.data import Book
from rulekit.scoring.adverse_reasons import REASON_COLUMNS, describe_true_part, describe_unmet
from rulekit.scoring.deciding import Decisions
from rulekit.scoring.matching import Matcher
from rulekit.scoring.reason_plan import CODE_COLUMNS, CodedReason
from rulekit.text.reasons import MOST_REASONS, is_vague
from rulekit.text.wording import describe, describe_all, joined


def coded_reason_columns(book: Book, table: pd.DataFrame, decisions: Decisions) -> dict[str, Texts]:
    """Return reason_1 to reason_4, and then their codes. An unused place is ""."""
    plan, series = decisions.plan, book.schema.series_of(table)
    matcher = Matcher.read((each.name for each in plan.columns_as_first_tested), plan.schema, table)
    position_of = {answer.id: position for position, answer in enumerate(plan.answers)}
    texts = np.full((MOST_REASONS, len(table)), "", object)
    codes = texts.copy()
    n_reasons = np.zeros(len(table), np.intp)

    def texts_for(reason: CodedReason, rows: Indices) -> str | Texts:
        """A text that the lender did not give says just what is true of each row."""
        if reason.given and reason.given.text:
            return reason.given.text
        if reason.rule is book.default:
            return decisions.notes[rows]
        if reason.condition and reason.is_met:
            name = reason.condition.column
            return describe_true_part(reason.condition, book.schema[name], series[name].iloc[rows])
        return reason_text(book, reason)

    for group in plan.reason_groups:
        has_answer = np.isin(decisions.decider, [position_of[each.id] for each in group.answers])
        waiting = np.flatnonzero(has_answer & (n_reasons == 0))
        if not len(waiting):
            continue
        cells = matcher.take(waiting)
        for reason in group.reasons:
            rows = waiting[cells.passes(reason.tests)]
            rows = rows[n_reasons[rows] < MOST_REASONS]
            rows = rows[(codes[:, rows] != reason.code).all(axis=0)]
            if len(rows):
                codes[n_reasons[rows], rows] = reason.code
                texts[n_reasons[rows], rows] = texts_for(reason, rows)
                n_reasons[rows] += 1
    return dict(zip((*REASON_COLUMNS, *CODE_COLUMNS), (*texts, *codes), strict=True))


def reason_text(book: Book, reason: CodedReason) -> str:
    """Word a reason so that it is true of everyone who is given it."""
    rule, condition = reason.rule, reason.condition
    if reason.given and reason.given.text:
        return reason.given.text
    if condition and reason.is_met:
        return describe(condition, book.schema[condition.column])
    if condition:
        return describe_unmet(book, [condition])
    if rule.conditions and (is_vague(rule.reason) or not rule.reason):
        return "; ".join(joined(describe_all(side, book.schema)) for side in rule.sides)
    return rule.reason or rule.id
