"""Reason codes against a second reading of docs/reasons.md, one applicant at a time."""

import math
from dataclasses import replace

import pandas as pd
import pytest
from answers import RANDOM, book_for
from random_books import CARD, with_random_codes
from slowness import slow_except
from truths import condition_truth, rule_truth, side_truth, value_of

from rulekit import Interval
from rulekit._utils.near_matches import BLANK_LEVELS
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.text.reasons import driving_conditions

CODES = [f"reason_code_{place}" for place in (1, 2, 3, 4)]
TEXTS = [f"reason_{place}" for place in (1, 2, 3, 4)]


class Reading:
    """Each method gives (code, text) pairs. The text is empty where it is generated."""

    def __init__(self, book, row):
        self.book, self.row = book, row
        self.given = {(c.column or c.rule, c.when): (c.code, c.text) for c in book.reason_codes}

    def truth(self, condition):
        name = condition.column
        return condition_truth(condition, self.book.schema[name], self.value(name))

    def value(self, name):
        return value_of(self.book, name, self.row)

    def is_blank(self, name):
        value, column = self.value(name), self.book.schema[name]
        is_mark = column.screened and value in BLANK_LEVELS and value in column.blank_marks
        return pd.isna(value) or value == "" or is_mark

    def fault(self, rule, condition):
        column, value = self.book.schema[condition.column], self.value(condition.column)
        if self.is_blank(column.name):
            return "blank"
        if column.kind == "category" or value in column.special or not condition.has_numbers:
            return "any"
        if self.truth(condition) is False:
            is_point = condition.low == condition.high
            return (
                "low"
                if value < condition.low or (value == condition.low and not is_point)
                else "high"
            )
        sides = (condition.low > -math.inf, condition.high < math.inf)
        if sides != (True, True):
            return {(True, False): "high", (False, True): "low"}.get(sides, "any")
        if column.monotone:
            return {"down": "low", "up": "high"}[column.monotone]
        alone = [
            each
            for each in self.book.rules
            if rule.points is not None
            and [c.column for c in each.conditions] == [column.name]
            and each.conditions[0].has_numbers
        ]
        best = max(alone, key=lambda each: each.points).conditions[0] if alone else Interval("")
        if (best & condition).has_numbers:
            return "any"
        return "low" if value <= best.low else "high"

    def of_column(self, rule, condition):
        name = condition.column
        general = self.given.get((name, "any"), (name, ""))
        return self.given.get((name, self.fault(rule, condition)), general)

    def own(self, rule):
        return [self.given.get((rule.id, "any"), (rule.id, ""))]

    def met(self, rule):
        if (rule.id, "any") in self.given:
            return self.own(rule)
        sides = [s for s in rule.one_per_side() if rule_truth(self.book, s, self.row)]
        return [self.of_column(rule, c) for side in sides for c in driving_conditions(side)]

    def unmet(self, rule):
        return [self.of_column(rule, c) for c in rule.conditions if self.truth(c) is False]

    def of_default(self):
        book = self.book
        groups = [[rule] for rule in book.overrides]
        groups += [[rule] for rule in book.rules] if book.kind == "list" else [book.rules]
        for rules in groups:
            sides = [side for rule in rules for side in rule.sides]
            unknown = [side for side in sides if side_truth(book, side, self.row) is None]
            if blamed := [c.column for side in unknown for c in side if self.truth(c) is None]:
                keys = [(name, "blank") for name in blamed if self.is_blank(name)]
                return [self.given[key] for key in keys if key in self.given]
        return []

    def of_score(self):
        rules = self.book.rules
        matched = [rule for rule in rules if rule_truth(self.book, rule, self.row)]
        costly = sorted((r for r in matched if r.points < 0), key=lambda rule: rule.points)
        rewarding = sorted((r for r in rules if r.points > 0), key=lambda rule: -rule.points)
        lost = [reason for rule in costly for reason in self.met(rule)]
        if self.book.kind == "scorecard" and not lost:

            def shortfall(rule):
                name = rule.conditions[0].column
                return max(r.points for r in rules if r.conditions[0].column == name) - rule.points

            trailing = sorted(filter(shortfall, matched), key=lambda rule: -shortfall(rule))
            return [reason for rule in trailing for reason in self.met(rule)]
        return lost or [reason for rule in rewarding for reason in self.unmet(rule)]

    def of_nearest_approval(self):
        approving = [r for r in self.book.rules if r.decision == "approve" and r.conditions]
        for rule in approving:
            if [truth for truth in map(self.truth, rule.conditions) if not truth] == [False]:
                return self.unmet(rule)
        return self.unmet(min(approving, key=lambda r: len(r.conditions))) if approving else []

    def reasons(self, rule):
        effects = dict(rule.effects or ())
        raises_risk = any(effects.get(each.column, 1) > 0 for each in rule.conditions)
        if rule.decision == "approve":
            return []
        if rule is self.book.default:
            found = self.of_default()
        elif rule in self.book.bands:
            found = self.of_score()
        elif rule in self.book.rules and not raises_risk and (rule.id, "any") not in self.given:
            found = self.of_nearest_approval() or self.met(rule)
        else:
            found = self.met(rule)
        text_of = {}
        for code, text in found or self.own(rule):
            text_of.setdefault(code, text)
        return list(text_of.items())[:4]


def with_safest_referred(book):
    """A strict cut-off, under which a rule with no adverse condition is not approved."""
    approving = [rule for rule in book.rules if rule.decision == "approve"]
    strict = min(approving, key=lambda rule: (len(rule.conditions) > 0, rule.risk))
    referred = replace(strict, decision="refer", outcome="bad")
    return replace(book, rules=tuple(referred if r is strict else r for r in book.rules))


def with_no_points_taken(book):
    """Only missed points can explain a score, and no score is approved."""
    rules = tuple(replace(rule, points=abs(rule.points), outcome="good") for rule in book.rules)
    return replace(book, rules=rules, bands=book.bands[:1], overrides=())


STRICT = {
    "strict tree": (with_safest_referred, 0),
    "strict list": (with_safest_referred, "learned list"),
    "strict points": (with_no_points_taken, 6),
    "strict card": (with_no_points_taken, CARD),
}


@pytest.mark.parametrize(
    "name",
    slow_except(
        [1, 6, CARD, "strict tree"],
        [*RANDOM, "learned list", "learned points", "long points", *STRICT],
    ),
)
def test_everyone_not_approved_gets_distinct_codes_as_the_manual_says(name):
    change, source = STRICT.get(name, (replace, name))
    book = change(book_for(source))
    book = with_random_codes(book, name if name in RANDOM else len(name))
    applicants = edge_applicants(book, 150)
    applicants = applicants.sample(min(len(applicants), 200), random_state=0)
    answers = book.apply(applicants, reasons=True)
    by_id = {rule.id: rule for rule in book.deciders}
    for row, answer in zip(applicants.to_dict("records"), answers.to_dict("records"), strict=True):
        expected = Reading(book, row).reasons(by_id[answer["rule"]])
        assert bool(expected) == (answer["decision"] != "approve")
        padding = [""] * (4 - len(expected))
        assert [answer[each] for each in CODES] == [code for code, _ in expected] + padding, row
        assert [answer[each] for each in TEXTS[len(expected) :]] == padding
        for (_, text), column in zip(expected, TEXTS, strict=False):
            assert answer[column] == text if text else answer[column]
    plain = replace(book, reason_codes=()).apply(applicants, reasons=True)
    assert list(answers) == [*plain, *CODES]
    pd.testing.assert_frame_equal(answers.drop(columns=CODES + TEXTS), plain.drop(columns=TEXTS))
