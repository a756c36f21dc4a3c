"""The terms of a fitted scorecard are turned into a book of whole points here."""

import math
from dataclasses import replace

import numpy as np

from rulekit._utils.values import Floats, Mask
from rulekit.book.kinds import bands_for
from rulekit.induction.features import BLANK, Feature
from rulekit.induction.points import fit_scorecard
from rulekit.learning.fitting import CodedTable, level_bins
from rulekit.learning.flatten import default_rule
from rulekit.learning.preparing import Prepared
from rulekit.learning.settings import Settings
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.counts import count_groups
from rulekit.model.risk import Cutoffs, Scale
from rulekit.model.risk_estimates import portfolio_rate
from rulekit.model.schema import Column, Schema
from rulekit.rules import Rule, rule_ids, shortest_form
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import reworded

_RULES_WITH_NO_LIMIT = 40
_BASE_ITERATIONS = 50


def points_book(prepared: Prepared, coded: CodedTable, chances: Floats | None) -> RuleBook:
    """`coded` has the guide's chances as soft labels, and may be a sample of the prepared rows."""
    settings, schema, data = prepared.settings, prepared.schema, coded.data
    assert data.soft_labels is not None and settings.max_conditions is not None
    weights = np.ones(len(data.soft_labels)) if data.weights is None else data.weights
    least_share = settings.leaf_floor(prepared.total_weight) / prepared.total_weight
    terms = fit_scorecard(
        data,
        settings.max_rules or _RULES_WITH_NO_LIMIT,
        settings.max_conditions,
        least_share * weights.sum(),
    )

    scale = scale_from(settings)
    rules, scores = [], np.zeros(len(weights))
    for coded_conditions, log_odds, matched in terms:
        if points := round(-log_odds * scale.per_log_odds):
            conditions = tuple(
                decode_condition(
                    each.accepts, coded.columns[each.feature], data.features[each.feature]
                )
                for each in coded_conditions
            )
            rules.append(points_rule(conditions, points, schema))
            scores += points * matched
    rules.sort(key=lambda rule: rule.points or 0)
    mean_risk = float(np.average(data.soft_labels, weights=weights))
    scale = replace(scale, base=base_score(scale, scores, weights, mean_risk))
    return book_with_score(prepared, rules, scale, chances)


def scale_from(settings: Settings) -> Scale:
    return Scale(score=settings.scale_score, odds=settings.scale_odds, double=settings.scale_double)


def book_with_score(
    prepared: Prepared, rules: list[Rule], scale: Scale, chances: Floats | None = None
) -> RuleBook:
    """Number the rules in their order, and give them a default and the starting bands."""
    schema = prepared.schema
    rules = rules or [points_rule((), 0, schema)]  # a book must have one
    default = _default_rule(prepared, chances)
    assert default.risk is not None
    cutoffs = Cutoffs.starting_values(default.risk)
    ids = rule_ids(len(rules))
    return RuleBook(
        schema,
        tuple(replace(rule, id=rule_id) for rule, rule_id in zip(rules, ids, strict=True)),
        default,
        kind=prepared.settings.kind,
        bands=bands_for(cutoffs, scale, schema.target),
        scale=scale,
        cutoffs=cutoffs,
    )


def _default_rule(prepared: Prepared, chances: Floats | None) -> Rule:
    one_group = np.zeros_like(prepared.outcomes)
    n_outcomes = prepared.schema.target.n_counted
    (total,) = count_groups(one_group, 1, prepared.outcomes, n_outcomes, prepared.weights)
    mean_chance = None if chances is None else float(np.average(chances, weights=prepared.weights))
    return default_rule(prepared.schema, total, portfolio_rate(total, mean_chance))


def points_rule(conditions: tuple[Condition, ...], points: int, schema: Schema) -> Rule:
    good, bad = schema.target.outcomes
    rule = Rule("", conditions, bad if points < 0 else good, points=points, effects=())
    return reworded(rule, schema)


def base_score(scale: Scale, scores: Floats, weights: Floats, mean_risk: float) -> int:
    """Find, by fixed-point iteration, the base at which the rows' risks average `mean_risk`."""
    wanted = scale.score_at(mean_risk)
    base = wanted - float(np.average(scores, weights=weights))
    for _ in range(_BASE_ITERATIONS):
        reached = float(np.average(scale.risk(base + scores), weights=weights))
        base += wanted - scale.score_at(reached)
    return round(base)


def decode_condition(accepts: Mask, column: Column, feature: Feature) -> Condition:
    """`accepts` has a flag for the blank, then for each level or code, then for each bin."""
    blank = bool(accepts[BLANK]) if column.knows_blanks else None
    if column.kind == "category":
        takes_other = column.has_other and bool(accepts[-1])
        flags = zip(level_bins(column), accepts[1:], strict=False)
        listed = frozenset(
            level for levels, is_accepted in flags if is_accepted != takes_other for level in levels
        )
        return shortest_form(Levels(column.name, listed, takes_other, blank), column)
    assert feature.values is not None
    edges = [-math.inf, *feature.values.tolist(), math.inf]
    bins = np.flatnonzero(accepts[feature.first_bin :])
    low, high = (edges[bins[0]], edges[bins[-1] + 1]) if len(bins) else (math.inf, -math.inf)
    code_flags = zip(column.special, accepts[1:], strict=False)
    codes = frozenset(code for code, is_accepted in code_flags if is_accepted)
    return Interval(column.name, low, high, codes=codes, blank=blank)
