"""This module gives up to four specific reasons for each applicant who is not approved.

These are the principal reasons that an adverse action notice states. Throughout, `rows` is an
array of positions in the table.
"""

import itertools
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.values import Indices, Labels, Texts
from rulekit.book.data import Book
from rulekit.book.figures import bins_by_shortfall
from rulekit.book.kinds import kind_of
from rulekit.book.steps import Scorecard
from rulekit.model.conditions import Condition, Interval, Levels, no_numbers
from rulekit.model.schema import Column
from rulekit.rules import Rule
from rulekit.scoring.deciding import Decisions
from rulekit.scoring.matching import Matcher, where_each_is_true
from rulekit.scoring.reason_plan import CODE_COLUMNS, CodedReason
from rulekit.text.reasons import MOST_REASONS, driving_conditions, is_vague, stated_reasons
from rulekit.text.wording import describe, describe_all, joined

REASON_COLUMNS = tuple(f"reason_{place + 1}" for place in range(MOST_REASONS))


class _ReasonTable:
    """The reasons that each row has been given so far.

    `texts` has shape (MOST_REASONS, n_rows), with "" in unused places. `n_reasons` has shape
    (n_rows,).
    """

    def __init__(self, n_rows: int) -> None:
        self.texts = np.full((MOST_REASONS, n_rows), "", object)
        self.n_reasons = np.zeros(n_rows, np.intp)

    def add(self, rows: Indices, reason: str | Texts) -> None:
        """Give the rows one more reason, unless they have it already or have no room for it.

        `reason` is one text for all of them, or an array with a text for each.
        """
        texts = np.broadcast_to(np.asarray(reason, object), len(rows))
        has_room = self.n_reasons[rows] < MOST_REASONS
        is_new = (self.texts[:, rows] != texts).all(axis=0)
        is_added = has_room & is_new
        rows = rows[is_added]
        self.texts[self.n_reasons[rows], rows] = texts[is_added]
        self.n_reasons[rows] += 1

    def unexplained(self, rows: Indices) -> Indices:
        """Return those of the rows that have no reason yet."""
        return np.compress(self.n_reasons[rows] == 0, rows)


def reason_columns(book: Book, table: pd.DataFrame, decisions: Decisions) -> dict[str, Texts]:
    """Return the columns reason_1 to reason_4, each of shape (n_rows,). An unused place is ""."""
    reasons = _ReasonTable(len(table))
    for index, rule in enumerate(book.deciders):
        rows = np.flatnonzero(decisions.decider == index)
        if rule.decision == "approve" or not len(rows):
            continue
        if rule is book.default:
            reasons.texts[0, rows] = decisions.notes[rows]
            continue
        if rule in book.bands:
            _add_points_reasons(book, table, decisions, rows, reasons)
        else:
            _add_own_reasons(book, rule, table, rows, reasons)
            _add_nearest_approval_reasons(book, table, reasons.unexplained(rows), reasons)
        reasons.add(reasons.unexplained(rows), rule.reason)
    return dict(zip(REASON_COLUMNS, reasons.texts, strict=True))


def _add_own_reasons(
    book: Book, rule: Rule, table: pd.DataFrame, rows: Indices, reasons: _ReasonTable
) -> None:
    """Add the rule's written reasons, or else the facts of each of its sides that is true."""
    if written := _written_reasons(book, rule):
        for reason in written:
            reasons.add(rows, reason)
        return
    for side in rule.one_per_side():
        true_rows = rows
        if rule.alternatives:
            is_true = where_each_is_true(side.conditions, book.schema_for(rule), table.iloc[rows])
            true_rows = rows[is_true.all(axis=0)]
        for fact in _condition_facts(book, side, table, true_rows):
            reasons.add(true_rows, fact)


def _written_reasons(book: Book, rule: Rule) -> list[str]:
    """List the reasons that a person wrote for the rule, leaving out the vague ones."""
    if rule.effects is not None:
        return []
    return [reason for reason in stated_reasons(rule, book.schema) if not is_vague(reason)]


def _condition_facts(book: Book, rule: Rule, table: pd.DataFrame, rows: Indices) -> list[Texts]:
    """Word each of the rule's driving conditions for the rows. Each array has a text per row."""
    columns = book.schema.series_of(table)
    facts = []
    for condition in driving_conditions(rule):
        name = condition.column
        facts.append(describe_true_part(condition, book.schema[name], columns[name].iloc[rows]))
    return facts


def describe_true_part(condition: Condition, column: Column, series: pd.Series) -> Texts:
    """Word, for each row, just the part of a condition that is true of it.

    "Income is at most 100, or blank" becomes "Income is at most 100" or "Income is blank", because
    a value that is too low and one that was not supplied are different reasons.
    """
    cells, name = column.read(series), column.name
    texts = np.full(len(series), describe(replace(condition, blank=None), column), object)
    if isinstance(cells, Labels):
        assert isinstance(condition, Levels)
        if condition.levels and set(column.levels) != condition.levels:
            by_code = [
                describe(Levels(name, frozenset([level])), column) for level in cells.spellings
            ]
            texts = np.array([*by_code, ""], object)[cells.codes]  # code -1 picks the last entry
    else:
        assert isinstance(condition, Interval)
        if not condition.has_all_numbers:
            only_numbers = replace(condition, codes=frozenset(), blank=None)
            texts[:] = describe(only_numbers, replace(column, special=()))
        for code in condition.codes:
            texts[cells.values == code] = describe(no_numbers(name, codes=[code]), column)
    texts[cells.blank] = describe(Levels(name, blank=True), column)
    return texts


def describe_unmet(book: Book, conditions: Iterable[Condition]) -> str:
    return _("Not met: {condition}", condition=joined(describe_all(conditions, book.schema)))


def _add_points_reasons(
    book: Book, table: pd.DataFrame, decisions: Decisions, rows: Indices, reasons: _ReasonTable
) -> None:
    """Add the rules that cost each row most points or, if none did, those that would add most."""
    scorecard = decisions.plan.body
    assert isinstance(scorecard, Scorecard) and decisions.matches is not None
    is_matched = dict(zip(book.rules, decisions.matches[:, rows], strict=True))
    for rule in scorecard.costly_rules:
        matched_rows = rows[is_matched[rule]]
        if len(matched_rows):
            _add_lost_points(book, rule, table, matched_rows, reasons)

    is_unexplained = reasons.n_reasons[rows] == 0
    if kind_of(book).has_bins:  # to miss a bin means nothing, for one may be in a better
        for rule in bins_by_shortfall(book):
            trailing_rows = rows[is_unexplained & is_matched[rule]]
            if len(trailing_rows):
                _add_lost_points(book, rule, table, trailing_rows, reasons)
        return
    rewarding_rules = [rule for rule in book.rules if (rule.points or 0) > 0]
    for rule in sorted(rewarding_rules, key=lambda rule: rule.points or 0, reverse=True):
        missed_rows = rows[is_unexplained & ~is_matched[rule]]
        if len(missed_rows):
            _add_missed_points(book, rule, table, missed_rows, reasons)


def _add_lost_points(
    book: Book, rule: Rule, table: pd.DataFrame, rows: Indices, reasons: _ReasonTable
) -> None:
    """Add one reason to rows that match a rule which costs them points."""
    if _written_reasons(book, rule):
        reasons.add(rows, rule.reason)
    elif facts := _condition_facts(book, rule, table, rows):
        texts = facts[0]
        for fact in facts[1:]:
            texts = texts + _(" and ") + fact
        reasons.add(rows, texts)


def _add_missed_points(
    book: Book, rule: Rule, table: pd.DataFrame, rows: Indices, reasons: _ReasonTable
) -> None:
    """Add one reason to rows that miss a rule with positive points: the conditions they fail."""
    # The shape is (n_conditions, n_rows). Each distinct pattern of failures is worded only once.
    is_unmet = ~where_each_is_true(rule.conditions, book.schema, table.iloc[rows])
    patterns, pattern_of_row = np.unique(is_unmet.T, axis=0, return_inverse=True)
    texts = [
        describe_unmet(book, itertools.compress(rule.conditions, pattern)) for pattern in patterns
    ]
    reasons.add(rows, np.array(texts, object)[pattern_of_row.ravel()])


def _add_nearest_approval_reasons(
    book: Book, table: pd.DataFrame, rows: Indices, reasons: _ReasonTable
) -> None:
    """Add the conditions that each row fails in the approving rule that it misses by the fewest.

    This explains an "everyone else" rule, which has no conditions of its own to give as reasons.
    """
    approving = [rule for rule in book.rules if rule.decision == "approve" and rule.conditions]
    if not len(rows) or not approving:
        return
    conditions = [condition for rule in approving for condition in rule.conditions]
    is_unmet = ~where_each_is_true(conditions, book.schema, table.iloc[rows])
    # This gives one array for each rule, of shape (n_conditions_of_the_rule, n_rows).
    rule_ends = np.cumsum([len(rule.conditions) for rule in approving])
    unmet_by_rule = np.split(is_unmet, rule_ends[:-1])
    nearest = np.argmin([unmet.sum(axis=0) for unmet in unmet_by_rule], axis=0)
    for index, rule in enumerate(approving):
        for condition, fails in zip(rule.conditions, unmet_by_rule[index], strict=True):
            reasons.add(rows[fails & (nearest == index)], describe_unmet(book, [condition]))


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
