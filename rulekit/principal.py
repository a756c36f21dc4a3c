"""Up to four specific reasons for each applicant who is not approved."""

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rulekit.conditions import Condition
from rulekit.deciding import Decided, costly_rules
from rulekit.language import _
from rulekit.matching import Matcher, Texts
from rulekit.reasons import MOST_REASONS, is_vague, stated_reasons
from rulekit.values import Indices
from rulekit.wording import describe_all, joined

if TYPE_CHECKING:
    from rulekit.rules import Rule, RuleBook

REASON_COLUMNS = tuple(f"reason_{place + 1}" for place in range(MOST_REASONS))


class _Slots:
    """Each row's reasons so far."""

    def __init__(self, n_rows: int) -> None:
        self.words = np.full((MOST_REASONS, n_rows), "", object)
        self.filled = np.zeros(n_rows, np.intp)

    def add(self, rows: Indices, words: str) -> None:
        rows = rows[self.filled[rows] < MOST_REASONS]
        for earlier in self.words[:-1]:
            rows = rows[earlier[rows] != words]
        self.words[self.filled[rows], rows] = words
        self.filled[rows] += 1

    def empty(self, rows: Indices) -> Indices:
        return np.compress(self.filled[rows] == 0, rows)


def reason_columns(book: "RuleBook", table: pd.DataFrame, decided: Decided) -> dict[str, Texts]:
    slots = _Slots(len(table))
    for index, rule in enumerate(book.deciders):
        rows = np.flatnonzero(decided.decider == index)
        if rule.decision == "approve" or not len(rows):
            continue
        if rule is book.default:
            slots.words[0, rows] = decided.notes[rows]
            continue
        if rule in book.bands:
            _by_points(book, decided, rows, slots)
        else:
            for words in specific_reasons(book, rule):
                slots.add(rows, words)
            _by_nearest_approval(book, table, slots.empty(rows), slots)
        slots.add(slots.empty(rows), rule.reason)
    return dict(zip(REASON_COLUMNS, slots.words, strict=True))


def specific_reasons(book: "RuleBook", rule: "Rule") -> list[str]:
    """A rule's conditions stand in for a reason that is missing or says nothing."""
    stated = [each for each in stated_reasons(rule, book.schema) if not is_vague(each)]
    return stated or describe_all(rule.conditions, book.schema)


def _unmet(book: "RuleBook", *conditions: Condition) -> str:
    return _("Not met: {condition}", condition=joined(describe_all(conditions, book.schema)))


def _by_points(book: "RuleBook", decided: Decided, rows: Indices, slots: _Slots) -> None:
    """The rules that took most or, if none took any, those that would have added most."""
    assert decided.matches is not None
    matched = dict(zip(book.rules, decided.matches[:, rows], strict=True))
    for rule in costly_rules(book):
        if parts := specific_reasons(book, rule):
            is_own = rule.effects is None and not is_vague(rule.reason) and rule.reason
            slots.add(rows[matched[rule]], rule.reason if is_own else joined(parts))
    unexplained = slots.filled[rows] == 0
    for rule in sorted(book.rules, key=lambda each: -(each.points or 0)):
        if (rule.points or 0) > 0:
            slots.add(rows[unexplained & ~matched[rule]], _unmet(book, *rule.conditions))


def _by_nearest_approval(
    book: "RuleBook", table: pd.DataFrame, rows: Indices, slots: _Slots
) -> None:
    """For "everyone else": what they lack of the approving rule that they miss by least."""
    approving = [r.conditions for r in book.rules if r.decision == "approve" and r.conditions]
    if not (len(rows) and approving):
        return
    matcher = Matcher(book.schema, table.iloc[rows], approving)
    failed = [~matcher.every_match([(each,) for each in rule])[0] for rule in approving]
    nearest = np.argmin([each.sum(axis=0) for each in failed], axis=0)
    for index, rule in enumerate(approving):
        for condition, fails in zip(rule, failed[index], strict=True):
            slots.add(rows[fails & (nearest == index)], _unmet(book, condition))
