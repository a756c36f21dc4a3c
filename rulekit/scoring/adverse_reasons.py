"""This module gives up to four reasons, in words and codes, to each row that is not approved.

These are the principal reasons that an adverse action notice states. `reason_plan.py` chooses them.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.values import Cells, Indices, Labels, Mask, Texts
from rulekit.book.data import Book
from rulekit.model.conditions import Condition
from rulekit.model.schema import Column
from rulekit.scoring.deciding import Decisions
from rulekit.scoring.matching import Matcher
from rulekit.scoring.reason_plan import CODE_COLUMNS, Reason, ReasonGroup, compile_reasons
from rulekit.text.reasons import MOST_REASONS, is_vague, true_part
from rulekit.text.wording import describe_all, joined

REASON_COLUMNS = tuple(f"reason_{place + 1}" for place in range(MOST_REASONS))


def adverse_reasons(book: Book, decisions: Decisions) -> dict[str, Texts]:
    """Give reason_1 to reason_4, and their codes if the book has any. An unused place is ""."""
    plan, n_rows = decisions.plan, len(decisions.decider)
    matcher = Matcher(decisions.cells, n_rows)
    position_of = {answer.id: position for position, answer in enumerate(plan.answers)}
    # The plan holds the groups only of a book with codes, whose deployed forms need them too.
    answers = list(itertools.compress(plan.answers, np.bincount(decisions.decider)))
    groups = plan.reason_groups or compile_reasons(book, plan.suspects, answers)
    texts = np.full((MOST_REASONS, n_rows), "", object)
    codes = texts.copy()
    n_reasons = np.zeros(n_rows, np.intp)
    for group in groups:
        has_answer = np.isin(decisions.decider, [position_of[each.id] for each in group.answers])
        waiting = np.flatnonzero(has_answer & (n_reasons == 0))
        if not len(waiting):
            continue
        for reason, passed in _passed_reasons(group, matcher.take(waiting)):
            rows = waiting[passed]
            rows = rows[n_reasons[rows] < MOST_REASONS]
            if not len(rows):
                continue
            words = _words_for_rows(book, reason, decisions, rows)
            # No code is given twice or, in a book without codes, no text.
            earlier, this = (codes, reason.code) if book.reason_codes else (texts, words)
            is_new = (earlier[:, rows] != this).all(axis=0)
            rows = rows[is_new]
            codes[n_reasons[rows], rows] = reason.code
            texts[n_reasons[rows], rows] = words[is_new]
            n_reasons[rows] += 1
    columns = dict(zip(REASON_COLUMNS, texts, strict=True))
    return columns | dict(zip(CODE_COLUMNS, codes, strict=True)) if book.reason_codes else columns


def _passed_reasons(group: ReasonGroup, matcher: Matcher) -> Iterator[tuple[Reason, Mask]]:
    """Give each of the group's reasons, with the rows that it is true of."""
    passed = np.array([matcher.passes(each.tests) != each.negated for each in group.reasons])
    if group.nearest_only:
        rule_of_reason, rule_ids = pd.factorize(np.array([each.rule.id for each in group.reasons]))
        n_against = [passed[rule_of_reason == rule].sum(axis=0) for rule in range(len(rule_ids))]
        passed &= rule_of_reason[:, None] == np.argmin(n_against, axis=0)
    return zip(group.reasons, passed, strict=True)


def reason_text(book: Book, reason: Reason) -> str:
    """Word a reason so that it is true of everyone who is given it."""
    rule = reason.rule
    if reason.given and reason.given.text:
        return reason.given.text
    if reason.conditions and reason.is_met:
        return joined(describe_all(reason.conditions, book.schema))
    if reason.conditions:
        return _describe_unmet(book, reason.conditions)
    if rule.conditions and (is_vague(rule.reason) or not rule.reason):
        return "; ".join(joined(describe_all(side, book.schema)) for side in rule.sides)
    return rule.reason or rule.id


def _words_for_rows(book: Book, reason: Reason, decisions: Decisions, rows: Indices) -> Texts:
    """Word a reason for each row. A text that the lender did not give says just what is true."""
    if not (reason.given and reason.given.text):
        if reason.rule is book.default:
            return decisions.notes[rows]
        cells = {each.column: decisions.cells[each.column].take(rows) for each in reason.conditions}
        if reason.conditions and reason.is_met:
            facts = (
                _describe_true_part(each, book.schema[each.column], cells[each.column])
                for each in reason.conditions
            )
            return functools.reduce(lambda texts, fact: texts + _(" and ") + fact, facts)
        if len(reason.conditions) > 1:
            return _describe_failures(book, reason, Matcher(cells, len(rows)))
    return _repeated(reason_text(book, reason), len(rows))


def _describe_true_part(condition: Condition, column: Column, cells: Cells) -> Texts:
    """Word, for each row, just the part of a condition that is true of it."""
    is_blank = cells.blank
    texts = _repeated(true_part(condition, column, math.nan), len(is_blank))
    if isinstance(cells, Labels):
        level_of_row, codes = pd.factorize(cells.codes[~is_blank])
        words = [true_part(condition, column, cells.spellings[code]) for code in codes]
        texts[~is_blank] = np.array(words, object)[level_of_row]
    else:
        for code in column.special:
            texts[cells.values == code] = true_part(condition, column, code)
    texts[is_blank] = true_part(condition, column, None)
    return texts


def _describe_failures(book: Book, reason: Reason, matcher: Matcher) -> Texts:
    """Name, for each row, the conditions that it fails. Each pattern of failures is worded once."""
    is_unmet = np.array([~matcher.passes([test]) for test in reason.tests])
    patterns, pattern_of_row = np.unique(is_unmet.T, axis=0, return_inverse=True)
    texts = [
        _describe_unmet(book, itertools.compress(reason.conditions, each)) for each in patterns
    ]
    return np.array(texts, object)[pattern_of_row.ravel()]


def _describe_unmet(book: Book, conditions: Iterable[Condition]) -> str:
    return _("Not met: {condition}", condition=joined(describe_all(conditions, book.schema)))


def _repeated(text: str, n_rows: int) -> Texts:
    return np.array([text], object).repeat(n_rows)
