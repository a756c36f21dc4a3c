"""A scorecard's terms as a book of whole points."""

import math
from dataclasses import replace

import numpy as np

from rulekit._utils.values import Floats
from rulekit.conditions import Condition, Interval, Levels
from rulekit.learning.fitting import CodedTable
from rulekit.learning.flatten import rule_ids
from rulekit.learning.induction.features import BLANK, Feature
from rulekit.learning.induction.scorecard import fit_scorecard
from rulekit.learning.induction.terms import CodedCondition
from rulekit.learning.paths import shortest
from rulekit.learning.settings import Settings
from rulekit.model.kinds.points import bands_for
from rulekit.risk import Cutoffs
from rulekit.rules import Rule, RuleBook
from rulekit.scale import Scale
from rulekit.schema import Column, Schema
from rulekit.text.reasons import reworded


def points_book(
    coded: CodedTable, schema: Schema, settings: Settings, default: Rule, least_share: float
) -> RuleBook:
    data = coded.data
    assert data.soft_labels is not None and default.risk is not None
    weights = np.ones(len(data.soft_labels)) if data.weights is None else data.weights
    scale = Scale(0, settings.scale_score, settings.scale_odds, settings.scale_double)
    found = fit_scorecard(
        data, settings.max_rules or 40, settings.max_conditions or 3, least_share * weights.sum()
    )
    rules, scores = [], np.zeros(len(weights))
    for term, log_odds, matched in found:
        if points := round(-log_odds * scale.per_log_odds):
            conditions = tuple(
                _condition(each, coded.columns[each.feature], data.features[each.feature])
                for each in term
            )
            rule = Rule(
                "", conditions, schema.target.outcomes[points < 0], points=points, effects=()
            )
            rules.append(reworded(rule, schema))
            scores += points * matched
    rules = sorted(rules, key=lambda rule: rule.points or 0) or [
        reworded(Rule("", (), schema.target.outcomes[0], points=0, effects=()), schema)
    ]
    scale = replace(
        scale,
        base=_base(scale, scores, weights, float(np.average(data.soft_labels, weights=weights))),
    )
    cutoffs = Cutoffs.starting_values(default.risk)
    named = tuple(
        replace(rule, id=name) for rule, name in zip(rules, rule_ids(len(rules)), strict=True)
    )
    return RuleBook(
        schema,
        named,
        default,
        kind="points",
        bands=bands_for(cutoffs, scale, schema.target),
        scale=scale,
        cutoffs=cutoffs,
    )


def _base(scale: Scale, scores: Floats, weights: Floats, mean_risk: float) -> int:
    """The whole number that makes the mean risk right."""
    base = scale.score_at(mean_risk) - float(np.average(scores, weights=weights))
    for _ in range(50):
        base += scale.score_at(mean_risk) - scale.score_at(
            float(np.average(scale.risk(base + scores), weights=weights))
        )
    return round(base)


def _condition(test: CodedCondition, column: Column, feature: Feature) -> Condition:
    table = test.accepts
    blank = bool(table[BLANK]) if column.knows_blanks else None
    if column.kind == "category":
        takes_pool = column.pooled and bool(table[-1])
        listed = (
            level
            for level, held in zip(column.levels, table[1:], strict=False)
            if held != takes_pool
        )
        return shortest(Levels(column.name, frozenset(listed), takes_pool, blank), column)
    assert feature.values is not None
    edges, bins = (
        [-math.inf, *feature.values.tolist(), math.inf],
        np.flatnonzero(table[feature.first_bin :]),
    )
    low, high = (edges[bins[0]], edges[bins[-1] + 1]) if len(bins) else (math.inf, -math.inf)
    codes = frozenset(code for code, held in zip(column.special, table[1:], strict=False) if held)
    return Interval(column.name, low, high, codes=codes, blank=blank)
