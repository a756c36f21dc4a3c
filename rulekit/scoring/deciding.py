"""The decision plan is run on a DataFrame here."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, assert_never

import numpy as np
import pandas as pd

from rulekit._utils.values import Cells, Floats, Indices, Mask, Texts
from rulekit.book.kinds import band_positions
from rulekit.book.steps import FirstMatch, Scorecard
from rulekit.scoring.matching import Matcher
from rulekit.scoring.notes import notes_for
from rulekit.scoring.plan import DecisionPlan, output_of
from rulekit.text.reasons import MOST_REASONS

_NO_OVERRIDE = -1


@dataclass(frozen=True)
class Decisions:
    """What a plan gave each row of a table.

    `cells` are the tested columns, as they were read.
    `decider` is the position of the row's rule in `plan.answers`, which is `book.deciders`.
    `risk` is NaN in a book with no bad label. A scorecard also gives each row's `score`, which is
    NaN where there is none, and `matches`, of shape (rules, rows).
    """

    plan: DecisionPlan
    cells: Mapping[str, Cells]
    decider: Indices
    risk: Floats
    notes: Texts
    score: Floats | None = None
    matches: Mask | None = None

    @property
    def is_overridden(self) -> Mask:
        return self.decider < len(self.plan.overrides.rules)

    @property
    def is_in_band(self) -> Mask:
        """The rows that a score's band decided, and not an override or the default."""
        assert self.score is not None
        return ~self.is_overridden & ~np.isnan(self.score)


def decide(plan: DecisionPlan, table: pd.DataFrame) -> Decisions:
    matcher = Matcher.read((each.name for each in plan.columns_as_first_tested), plan.schema, table)
    decisions = decide_without_notes(plan, matcher)
    defaulted = np.flatnonzero(decisions.decider == len(plan.answers) - 1)
    return replace(decisions, notes=notes_for(plan, table, matcher, defaulted))


def decide_without_notes(plan: DecisionPlan, matcher: Matcher) -> Decisions:
    """Decide rows that have been read already. The result's `notes` are empty."""
    default = len(plan.answers) - 1
    score = matches = None
    match plan.body:
        case FirstMatch():
            decider = matcher.answer_positions(plan.body, plan.answers, none=default)
        case Scorecard(bands=bands):
            score, matches = _add_points(plan.body, matcher)
            in_band = plan.answers.index(bands[0]) + band_positions(bands, score)
            decider = np.where(np.isnan(score), default, in_band)
        case _:
            assert_never(plan.body)
    if plan.overrides.rules:
        override = matcher.answer_positions(plan.overrides, plan.answers, none=_NO_OVERRIDE)
        decider = np.where(override == _NO_OVERRIDE, decider, override)
    risk = np.array([answer.risk for answer in plan.answers], float).take(decider)
    if isinstance(plan.body, Scorecard) and score is not None:
        score[decider == default] = np.nan
        risk = np.where(np.isnan(risk), plan.body.scale.risk(score), risk)
    return Decisions(plan, matcher.cells, decider, risk, np.empty(0, object), score, matches)


def _add_points(scorecard: Scorecard, matcher: Matcher) -> tuple[Floats, Mask]:
    """Give each row's score, which is NaN if a term is unknown, and each term's matches."""
    matches = np.array([matcher.passes(term.true) for term in scorecard.terms])
    score = np.full(matcher.n_rows, float(scorecard.scale.base))
    is_unknown = np.zeros(matcher.n_rows, bool)
    for term, matched in zip(scorecard.terms, matches, strict=True):
        score += matched * (term.rule.points or 0)
        is_unknown |= matcher.passes(term.not_false) & ~matched
    score[is_unknown] = np.nan
    return score, matches


def as_frame(decisions: Decisions, index: pd.Index) -> pd.DataFrame:
    """Lay the decisions out as `RuleBook.apply` returns them."""
    plan = decisions.plan

    def column(name: str) -> Any:
        if name == "risk":
            return decisions.risk
        if name == "score":
            return pd.Series(decisions.score).astype("Int64").array
        if name == "note":
            return decisions.notes
        values = [output_of(answer, name) for answer in plan.answers]
        if plan.term_types.get(name) == "whole":
            return pd.array(values, "Int64").take(decisions.decider)
        if plan.term_types.get(name) == "number":
            return np.array(values, float).take(decisions.decider)
        has_text = any(isinstance(value, str) for value in values)
        return np.array(values, object if has_text else None).take(decisions.decider)

    columns = {name: column(name) for name in (*plan.outputs, "note")}
    if isinstance(plan.body, Scorecard):
        _list_costliest_rules(plan.body, decisions, columns["reason"])
    # The dtype is stated, because pandas would otherwise convert every text column.
    series = {
        name: pd.Series(values, index, dtype=values.dtype, copy=False)
        for name, values in columns.items()
    }
    return pd.DataFrame(series, copy=False)


def _list_costliest_rules(scorecard: Scorecard, decisions: Decisions, reasons: Texts) -> None:
    """Replace a band's reason with those of the rules that took the most points, if any did."""
    assert decisions.matches is not None
    in_band = decisions.is_in_band
    rule_ids = (term.rule.id for term in scorecard.terms)
    matched = dict(zip(rule_ids, decisions.matches, strict=True))
    # Each distinct list of reasons is built once, and a row holds only its list's position.
    lists: list[tuple[str, ...]] = [()]
    position = np.zeros(len(reasons), np.intp)
    length = np.zeros(len(reasons), np.int8)
    for rule in scorecard.costly_rules:
        rows = np.flatnonzero(matched[rule.id] & in_band & (length < MOST_REASONS))
        codes, shorter_lists = pd.factorize(position[rows])
        position[rows] = len(lists) + codes
        length[rows] += 1
        lists += [(*lists[shorter], rule.reason) for shorter in shorter_lists]
    has_lost = length > 0
    reasons[has_lost] = np.array(["; ".join(words) for words in lists], object)[position[has_lost]]
