"""Finds the columns in which risk has a clear trend, and makes each such trend a constraint.

A trend is judged from a column's counts by bin and outcome, which an engine can give too. Blanks
and special codes have no place in the column's order, and so no part in its trend.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from rulekit._utils.arithmetic import Formula
from rulekit._utils.values import Floats, Indices
from rulekit.errors import RulekitError, keyword, warn
from rulekit.induction.features import sample_rows
from rulekit.induction.histograms import sums_by_code
from rulekit.learning.coding import MONOTONE_SIGNS
from rulekit.learning.preparing import Prepared
from rulekit.learning.settings import Settings
from rulekit.model.provenance import Trend
from rulekit.model.risk_estimates import pool_adjacent_violators
from rulekit.model.schema import Direction, Schema
from rulekit.tree import CodedTable

_CLEAR_Z = 3.0
_N_BANDS = 8
_MOST_UNEXPLAINED = 0.05  # of the differences between the bands' bad rates, beyond chance
_DIRECTIONS: dict[int, Direction | None] = {1: "up", -1: "down", 0: None}
_TRIALS, _STEPS = 500, 17  # in which a formula is tried over its parts' ranges


def find_trend(counts: Floats, loan_weights: Floats, *, only_clear: bool = True) -> Trend | None:
    """Judge counts of shape (2, bins): the goods and the bads, from the lowest bin up.

    `loan_weights` has the weight of one good loan and of one bad loan. The tests count loans, and
    the bad rates are weighted.
    """
    counts = counts[:, counts.any(axis=0)]
    if counts.shape[1] < 2 or not counts.any(axis=1).all():
        return None
    loans = counts / loan_weights[:, None]
    sizes = loans.sum(axis=0)
    ranks = (sizes.cumsum() - sizes / 2) / sizes.sum()
    bad_rate = loans[1].sum() / sizes.sum()
    variance = bad_rate * (1 - bad_rate)
    z = float(loans[1] @ (ranks - 0.5) / math.sqrt(variance * sizes @ (ranks - 0.5) ** 2))
    if only_clear and abs(z) < _CLEAR_Z:
        return None

    _bands, starts = np.unique((ranks * _N_BANDS).astype(int), return_index=True)
    banded = np.add.reduceat(loans, starts, axis=1)[:, :: 1 if z > 0 else -1]
    if only_clear and _turns_back(banded[1] / banded.sum(axis=0), banded.sum(axis=0), variance):
        return None
    goods, bads = np.add.reduceat(counts, starts, axis=1)
    rates = np.round(bads / (goods + bads), 4)
    return Trend("up" if z > 0 else "down", round(z, 1), tuple(rates.tolist()))


def _turns_back(rates: Floats, sizes: Floats, variance: float) -> bool:
    """Tell whether bad rates that should rise differ too much from the nearest that do."""
    chain = {band: {band - 1} - {-1} for band in range(len(rates))}
    rising = np.array(pool_adjacent_violators(rates.tolist(), sizes.tolist(), chain))
    # Both are chi-squared statistics, to which chance adds about one for each band.
    unexplained = sizes @ (rates - rising) ** 2 / variance
    in_all = sizes @ (rates - np.average(rates, weights=sizes)) ** 2 / variance
    return bool(unexplained - len(rates) > _MOST_UNEXPLAINED * in_all)


def trends_of(
    coded: CodedTable, histograms: Sequence[Floats], loan_weights: Floats, settings: Settings
) -> dict[str, Trend]:
    """`histograms` has the counts of each column, with shape (2, codes)."""
    trends = {}
    for column, feature, counts in zip(coded.columns, coded.data.features, histograms, strict=True):
        named = settings.direction_of(column.name)
        if feature.kind == "levels" or not (named or settings.follows_trend(column.name)):
            continue
        trend = find_trend(counts[:, feature.first_bin :], loan_weights)
        if not (trend or named) and column.name in settings.matrix_axes[:2]:
            trend = _unclear_trend(column.name, counts[:, feature.first_bin :], loan_weights)
        if trend and trend.direction != named:
            trends[column.name] = trend
    return trends


def _unclear_trend(name: str, counts: Floats, loan_weights: Floats) -> Trend | None:
    """The rows and the columns of a matrix need a direction, so that it has a staircase."""
    if trend := find_trend(counts, loan_weights, only_clear=False):
        warn(
            f'"{name}" has no clear trend in one direction. The matrix takes risk to go '
            f"{trend.direction} as it rises (z = {trend.z}). To let risk go both ways, set "
            f"{keyword('monotone', {name: 'none'})}."
        )
    return trend


def mean_weights(outcomes: Indices, weights: Floats | None, are_counts: bool) -> Floats:
    """Give the weight of one good loan, and of one bad loan."""
    if weights is None or are_counts:
        return np.ones(2)
    n_loans = np.bincount(outcomes, weights > 0, 2)
    return np.divide(np.bincount(outcomes, weights, 2), n_loans, out=np.ones(2), where=n_loans > 0)


def trends_in_memory(coded: CodedTable, prepared: Prepared) -> dict[str, Trend]:
    """A long table is judged by a sample, as its bins are."""
    data, target = coded.data, prepared.schema.target
    if target.bad is None or not target.is_observed:
        return {}
    rows = data.all_rows().take(sample_rows(len(data.classes)))
    histograms = list(
        sums_by_code(data.features, rows.index, data.counts_by_row(rows)).swapaxes(0, 1)
    )
    loan_weights = mean_weights(data.classes[rows.index], rows.weights, data.weights_are_counts)
    return trends_of(coded, histograms, loan_weights, prepared.settings)


def with_directions(
    coded: CodedTable, trends: Mapping[str, Trend], schema: Schema, settings: Settings
) -> tuple[CodedTable, dict[str, Trend]]:
    """Constrain each column that has a trend, unless the user named another direction.

    Also give the trends that are now constraints, and those that the user overruled.
    """
    overruled = {name: trend for name, trend in trends.items() if settings.direction_of(name)}
    trends = {name: trend for name, trend in trends.items() if name not in overruled}
    signs = {column.name: MONOTONE_SIGNS[column.monotone] for column in coded.columns}
    signs |= {name: MONOTONE_SIGNS[trend.direction] for name, trend in trends.items()}
    for column in coded.columns:
        if column.formula:
            _reconcile(column.name, column.formula, signs, schema, settings)
    columns = tuple(replace(each, monotone=_DIRECTIONS[signs[each.name]]) for each in coded.columns)
    features = [
        replace(feature, monotone=signs[column.name])
        for column, feature in zip(columns, coded.data.features, strict=True)
    ]
    kept = {
        name: each for name, each in trends.items() if _DIRECTIONS[signs[name]] == each.direction
    }
    data = replace(coded.data, features=features)
    return replace(coded, columns=columns, data=data), kept | overruled


def _reconcile(
    name: str, formula: Formula, signs: dict[str, int], schema: Schema, settings: Settings
) -> None:
    """Change `signs` so that a derived column gets round the direction of none of its parts.

    Each part's direction implies one for the derived column, which takes it if it has none of its
    own. A part whose trend disagrees is left free, and one that the user named is refused.
    """
    implied = {
        part: signs[part] * _slope(formula, part, schema)
        for part in formula.parts
        if signs.get(part)
    }
    named = [part for part in implied if settings.direction_of(part)]
    proposed = {implied[part] for part in named or implied}
    if settings.follows_trend(name) and not signs[name] and len(proposed) == 1:
        [signs[name]] = proposed
    for part, sign in implied.items():
        if sign and sign == signs[name]:
            continue
        if part in named:
            raise RulekitError(
                f'"{name}" is derived from "{part}", and rules on it could go against the '
                f'direction that `monotone=` gives "{part}". Give the column and its parts '
                f'directions that agree, or exclude "{name}".'
            )
        signs[part] = 0


def _slope(formula: Formula, part: str, schema: Schema) -> int:
    """Give +1 if the result never falls as the part rises, -1 if it never rises, and else 0."""
    random = np.random.default_rng(0)
    values = {}
    for name in formula.parts:
        written = schema[name].format
        low, high = written.extent if written else (-1.0, 1.0)
        steps = np.linspace(low, high, _STEPS)
        values[name] = steps[:, None] if name == part else random.choice(steps, _TRIALS)
    changes = np.diff(formula.calculate(values), axis=0)
    return int((changes > 0).any()) - int((changes < 0).any())
