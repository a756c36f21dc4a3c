"""The bins of a fitted scorecard are turned into rules of whole points here."""

from dataclasses import replace

import numpy as np

from rulekit._utils.values import Floats
from rulekit.induction.card import FittedColumn, fit_card
from rulekit.induction.card_bins import ColumnBinner
from rulekit.induction.features import TrainingSet
from rulekit.learning.fitting import CodedTable
from rulekit.learning.points import (
    base_score,
    book_with_score,
    decode_condition,
    points_rule,
    scale_from,
)
from rulekit.learning.preparing import Prepared
from rulekit.learning.settings import Settings
from rulekit.model.counts import effective_size
from rulekit.scoring.rule_book import RuleBook

_BINS_WITH_NO_LIMIT = 200


def scorecard_book(prepared: Prepared, coded: CodedTable, chances: Floats) -> RuleBook:
    """`chances` are the guide's, one for each coded row.

    A bin of WoE 0 gets no points, so an applicant's reasons are their bins below the average.
    """
    data, scale = coded.data, scale_from(prepared.settings)
    weights = np.ones(len(data.classes)) if data.weights is None else data.weights
    rules, scores = [], np.zeros(len(weights))
    for index, binning, coefficient in _fit_columns(prepared.settings, data, chances, weights):
        column, feature = coded.columns[index], data.features[index]
        all_points = [round(coefficient * woe * scale.per_log_odds) for woe in binning.woe.tolist()]
        if not any(all_points):
            continue
        for position, points in enumerate(all_points):
            accepts = binning.bin_of_code == position
            condition = decode_condition(accepts, column, feature)
            rules.append(points_rule((condition,), points, prepared.schema))
            scores += points * accepts[feature.codes]
    bad_rate = float(np.average(data.classes, weights=weights))
    scale = replace(scale, base=base_score(scale, scores, weights, bad_rate))
    return book_with_score(prepared, rules, scale)


def _fit_columns(
    settings: Settings, data: TrainingSet, chances: Floats, weights: Floats
) -> list[FittedColumn]:
    """Fit the card, and put its columns in order of falling IV."""
    total = float(weights.sum())
    by_outcome = data.counts_by_row(data.all_rows())
    if not by_outcome.any(axis=1).all():  # there is no WoE without both goods and bads
        return []
    binners = []
    for feature in data.features:
        by_code = [np.bincount(feature.codes, row, feature.n_codes) for row in by_outcome]
        counts = np.array(by_code, float)
        binners.append(
            ColumnBinner(feature, counts, settings.leaf_floor(total), settings.blanks_floor(total))
        )
    sample_size = total
    if not settings.weights_are_counts:
        sample_size = effective_size(total, float(weights @ weights))
    columns = fit_card(
        binners,
        bads=data.classes.astype(float),
        chances=chances,
        weights=weights * sample_size / total,
        max_bins=settings.max_rules or _BINS_WITH_NO_LIMIT,
    )
    return sorted(columns, key=lambda column: -column.binning.iv)
