"""Makes the books that add up points: a points book of rules, and a scorecard of bins."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.book.kinds import bands_for
from rulekit.induction.points import fit_points
from rulekit.induction.scorecard import fit_scorecard
from rulekit.learning.coding import decode_condition
from rulekit.learning.flatten import default_rule
from rulekit.learning.preparing import Prepared
from rulekit.learning.settings import Settings
from rulekit.model.conditions import Condition
from rulekit.model.provenance import FittedColumn, Provenance
from rulekit.model.risk import Cutoffs, Scale, short
from rulekit.model.risk_estimates import portfolio_rate
from rulekit.model.tally import count_groups
from rulekit.rules import Rule, rule_ids
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import reworded
from rulekit.tree import CodedTable

_RULES_WITH_NO_LIMIT = 40
_BINS_WITH_NO_LIMIT = 200
_BASE_ITERATIONS = 50
_CORRELATION_DECIMALS = 4


class _Line(NamedTuple):
    """A rule to be, and the coded rows that it matches."""

    conditions: tuple[Condition, ...]
    points: int
    matches: Mask


def points_book(prepared: Prepared, coded: CodedTable, chances: Floats | None) -> RuleBook:
    """`coded` has the guide's chances as soft labels, and may be a sample of the prepared rows."""
    settings, data = prepared.settings, coded.data
    assert data.soft_labels is not None and settings.max_conditions is not None
    least_share = settings.leaf_floor(prepared.total_weight) / prepared.total_weight
    max_rules = settings.max_rules or _RULES_WITH_NO_LIMIT
    min_weight = least_share * data.row_weights.sum()
    lines = []
    for term, log_odds, matches in fit_points(data, max_rules, settings.max_conditions, min_weight):
        if points := round(-log_odds * _scale(settings).per_log_odds):
            conditions = tuple(
                decode_condition(
                    each.accepts, coded.columns[each.feature], data.features[each.feature]
                )
                for each in term
            )
            lines.append(_Line(conditions, points, matches))
    lines.sort(key=lambda line: line.points)
    scale = _based(_scale(settings), lines, data.soft_labels, data.row_weights)
    return _book(prepared, lines, scale, chances)


def scorecard_book(prepared: Prepared, coded: CodedTable, chances: Floats) -> RuleBook:
    """`chances` are the guide's, one for each coded row.

    A bin of WoE 0 gets no points, so an applicant's reasons are their bins below the average.
    """
    settings, data = prepared.settings, coded.data
    scale, max_bins = _scale(settings), settings.max_rules or _BINS_WITH_NO_LIMIT
    half_a_point = 0.5 / scale.per_log_odds
    card = fit_scorecard(data, settings, chances, max_bins, negligible=half_a_point)
    lines, regression = [], []
    for (index, binning), coefficient, std_error, vif, correlations in zip(
        card.binnings.items(),
        card.coefficients,
        card.std_errors,
        card.vifs,
        card.correlations,
        strict=True,
    ):
        column, feature = coded.columns[index], data.features[index]
        for position, woe in enumerate(binning.woe):
            accepts = binning.bin_of_code == position
            condition = decode_condition(accepts, column, feature)
            points = round(coefficient * woe * scale.per_log_odds)
            lines.append(_Line((condition,), points, accepts[feature.codes]))
        rounded = tuple(round(each, _CORRELATION_DECIMALS) for each in correlations.tolist())
        regression.append(
            FittedColumn(column.name, short(coefficient), short(std_error), short(vif), rounded)
        )
    book = _book(prepared, lines, _based(scale, lines, data.classes, data.row_weights), None)
    return replace(book, provenance=Provenance(regression=tuple(regression)))


def _scale(settings: Settings) -> Scale:
    return Scale(score=settings.scale_score, odds=settings.scale_odds, double=settings.scale_double)


def _based(scale: Scale, lines: list[_Line], risks: Floats | Indices, weights: Floats) -> Scale:
    """Find, by fixed-point iteration, the base at which the scores give the mean of `risks`."""
    scores = sum((line.points * line.matches for line in lines), np.zeros(len(weights)))
    wanted = scale.score_at(float(np.average(risks, weights=weights)))
    base = wanted - float(np.average(scores, weights=weights))
    for _ in range(_BASE_ITERATIONS):
        reached = float(np.average(scale.risk(base + scores), weights=weights))
        base += wanted - scale.score_at(reached)
    return replace(scale, base=round(base))


def _book(prepared: Prepared, lines: list[_Line], scale: Scale, chances: Floats | None) -> RuleBook:
    """Number the rules in their order, and give them a default and the starting bands."""
    schema, outcomes, weights = prepared.schema, prepared.outcomes, prepared.weights
    good, bad = schema.target.outcomes
    drafts = [(line.conditions, line.points) for line in lines] or [((), 0)]  # a book needs a rule
    rules = [
        Rule(rule_id, conditions, bad if points < 0 else good, points=points, effects=())
        for rule_id, (conditions, points) in zip(rule_ids(len(drafts)), drafts, strict=True)
    ]
    [total] = count_groups(np.zeros_like(outcomes), 1, outcomes, schema.target.n_counted, weights)
    mean_chance = None if chances is None else float(np.average(chances, weights=weights))
    default = default_rule(schema, total, portfolio_rate(total, mean_chance))
    assert default.risk is not None
    cutoffs = Cutoffs.starting_values(default.risk)
    return RuleBook(
        schema,
        tuple(reworded(rule, schema) for rule in rules),
        default,
        kind=prepared.settings.kind,
        bands=bands_for(cutoffs, scale, schema.target),
        scale=scale,
        cutoffs=cutoffs,
    )
