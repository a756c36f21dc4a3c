"""Up to four specific reasons for each applicant who is not approved."""

import functools
import itertools
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.values import Indices, Labels, Texts, named_columns
from rulekit.conditions import Condition, Interval, Levels
from rulekit.model.book import Book, Rule
from rulekit.model.steps import Scorecard
from rulekit.schema import Column
from rulekit.scoring.deciding import Decisions
from rulekit.scoring.matching import where_each_is_true
from rulekit.text.reasons import MOST_REASONS, driving_conditions, is_vague, stated_reasons
from rulekit.text.wording import describe, describe_all, joined

REASON_COLUMNS = tuple(f"reason_{place + 1}" for place in range(MOST_REASONS))


class _Slots:
    """Each row's reasons so far."""

    def __init__(self, n_rows: int) -> None:
        self.words = np.full((MOST_REASONS, n_rows), "", object)
        self.filled = np.zeros(n_rows, np.intp)

    def add(self, rows: Indices, words: str | Texts) -> None:
        texts = np.broadcast_to(np.asarray(words, object), len(rows))
        fits = (self.filled[rows] < MOST_REASONS) & (self.words[:, rows] != texts).all(axis=0)
        rows = rows[fits]
        self.words[self.filled[rows], rows] = texts[fits]
        self.filled[rows] += 1

    def empty(self, rows: Indices) -> Indices:
        return np.compress(self.filled[rows] == 0, rows)


def reason_columns(book: Book, table: pd.DataFrame, decisions: Decisions) -> dict[str, Texts]:
    slots = _Slots(len(table))
    for index, rule in enumerate(book.deciders):
        rows = np.flatnonzero(decisions.decider == index)
        if rule.decision == "approve" or not len(rows):
            continue
        if rule is book.default:
            slots.words[0, rows] = decisions.notes[rows]
            continue
        if rule in book.bands:
            _by_points(book, table, decisions, rows, slots)
        else:
            for words in _written(book, rule) or _facts(book, rule, table, rows):
                slots.add(rows, words)
            _by_nearest_approval(book, table, slots.empty(rows), slots)
        slots.add(slots.empty(rows), rule.reason)
    return dict(zip(REASON_COLUMNS, slots.words, strict=True))


def _written(book: Book, rule: Rule) -> list[str]:
    """A person's own reasons, but for those that say nothing."""
    stated = stated_reasons(rule, book.schema) if rule.effects is None else []
    return [each for each in stated if not is_vague(each)]


def _facts(book: Book, rule: Rule, table: pd.DataFrame, rows: Indices) -> list[Texts]:
    """For each condition that weighed, the part of it that is true of each row."""
    series = named_columns(table)
    return [
        _true_part(each, book.schema[each.column], series[each.column].iloc[rows])
        for each in driving_conditions(rule)
    ]


def _true_part(condition: Condition, column: Column, series: pd.Series) -> Texts:
    """A value that was not supplied is another reason than one that is too high."""
    cells, name = column.read(series), column.name
    words = np.full(len(series), describe(replace(condition, blank=None), column), object)
    if isinstance(cells, Labels):
        assert isinstance(condition, Levels)
        if condition.levels and set(column.levels) != condition.levels:
            own = [describe(Levels(name, frozenset([each])), column) for each in cells.spellings]
            words = np.array([*own, ""], object)[cells.codes]
    else:
        assert isinstance(condition, Interval)
        if not condition.has_all_numbers:
            span = replace(condition, codes=frozenset(), blank=None)
            words[:] = describe(span, replace(column, special=()))
        for code in condition.codes:
            only = Interval(name, 1, 0, codes=frozenset([code]))
            words[cells.values == code] = describe(only, column)
    words[cells.blank] = describe(Levels(name, blank=True), column)
    return words


def _unmet(book: Book, *conditions: Condition) -> str:
    return _("Not met: {condition}", condition=joined(describe_all(conditions, book.schema)))


def _by_points(
    book: Book, table: pd.DataFrame, decisions: Decisions, rows: Indices, slots: _Slots
) -> None:
    """The rules that took most or, if none took any, those that would have added most."""
    scorecard = decisions.plan.body
    assert isinstance(scorecard, Scorecard) and decisions.matches is not None
    matched = dict(zip(book.rules, decisions.matches[:, rows], strict=True))
    for rule in scorecard.costly_rules:
        if not len(hit := rows[matched[rule]]):
            continue
        if _written(book, rule):
            slots.add(hit, rule.reason)
        elif facts := _facts(book, rule, table, hit):
            slots.add(hit, functools.reduce(lambda a, b: a + _(" and ") + b, facts))
    unexplained = slots.filled[rows] == 0
    for rule in sorted(book.rules, key=lambda each: -(each.points or 0)):
        if (rule.points or 0) > 0 and len(missed := rows[unexplained & ~matched[rule]]):
            failed = ~where_each_is_true(rule.conditions, book.schema, table.iloc[missed])
            ways, way_of = np.unique(failed.T, axis=0, return_inverse=True)
            words = [_unmet(book, *itertools.compress(rule.conditions, way)) for way in ways]
            slots.add(missed, np.array(words, object)[way_of.ravel()])


def _by_nearest_approval(book: Book, table: pd.DataFrame, rows: Indices, slots: _Slots) -> None:
    """For "everyone else": what they lack of the approving rule that they miss by least."""
    approving = [r.conditions for r in book.rules if r.decision == "approve" and r.conditions]
    if not (len(rows) and approving):
        return
    conditions = list(itertools.chain(*approving))
    is_unmet = ~where_each_is_true(conditions, book.schema, table.iloc[rows])
    failed = np.split(is_unmet, np.cumsum([len(rule) for rule in approving[:-1]], dtype=int))
    nearest = np.argmin([each.sum(axis=0) for each in failed], axis=0)
    for index, rule in enumerate(approving):
        for condition, fails in zip(rule, failed[index], strict=True):
            slots.add(rows[fails & (nearest == index)], _unmet(book, condition))
