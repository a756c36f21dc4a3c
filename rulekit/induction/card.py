"""Learns a classic scorecard: a logistic regression on the WoE of each column's bins.

The bins are chosen stepwise, together with the regression. Each step adds the column or the cut
that most improves the whole model for each bin that it costs, so that no bins are spent on what
other columns say already. Steps are ranked by a quadratic model of the loss, and the coefficients
are then fitted again. Log-odds here are of good to bad, so every coefficient must be positive.

The search follows a guide's chances, which are less noisy than the outcomes. The WoE and the last
fit use the outcomes alone, so that a validator can reproduce the points from the bins.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulekit._utils.progress import track
from rulekit._utils.values import Floats
from rulekit.induction.card_bins import Binning, ColumnBinner
from rulekit.induction.features import Feature

_MIN_GAIN = 0.2  # of log-likelihood, for a step; it is low because a guide's chances hold no noise
_MIN_IV = 0.01  # a column with less would need a huge coefficient, and could not be explained
_RIDGE = 1e-3
_MIN_NEW_SHARE = 0.02  # of a column's variance, that the other columns must leave unexplained
_MAX_NEWTON_STEPS = 50
_CONVERGED_STEP = 1e-4


class FittedColumn(NamedTuple):
    """A column of the card. A bin adds `coefficient` times its WoE to the log-odds of good."""

    feature: int
    binning: Binning
    coefficient: float


@dataclass(frozen=True)
class _Model:
    binnings: dict[int, Binning]  # by feature
    coefficients: Floats  # (1 + columns,), with the intercept first
    design: Floats  # (1 + columns, rows)
    residual: Floats  # (rows,): minus the derivative of the loss by the log-odds
    curvature: Floats  # (rows,): the second derivative
    hessian: Floats

    @property
    def n_bins(self) -> int:
        return sum(binning.n_bins for binning in self.binnings.values())


class _Step(NamedTuple):
    merit: float
    feature: int
    binning: Binning


def fit_card(
    binners: list[ColumnBinner], bads: Floats, chances: Floats, weights: Floats, max_bins: int
) -> list[FittedColumn]:
    """Choose up to `max_bins` bins in all. `bads` is 1 for a bad row, and `chances` the guide's.

    The `weights` must add up to the effective sample size, against which a gain is measured.
    """
    chosen = _choose_bins(_Regression(binners, 1 - chances, weights), max_bins)
    model = _Regression(binners, 1 - bads, weights).fit_with_right_signs(chosen)
    pairs = zip(model.binnings.items(), model.coefficients[1:].tolist(), strict=True)
    return [FittedColumn(feature, binning, slope) for (feature, binning), slope in pairs]


class _Regression:
    """Fits each row's chance of being good, as `goods` gives it, to the WoE of some binnings."""

    def __init__(self, binners: list[ColumnBinner], goods: Floats, weights: Floats) -> None:
        self.binners = binners
        self._goods = goods
        self._weights = weights
        self._last_slopes: dict[int, float] = {}  # by feature; the next fit starts from them

    def fit_with_right_signs(self, binnings: dict[int, Binning]) -> _Model:
        """Drop any column whose sign the others reverse, since they have superseded it."""
        model = self._fit(binnings)
        while (model.coefficients[1:] <= 0).any():
            weakest = list(model.binnings)[int(model.coefficients[1:].argmin())]
            model = self._fit({key: each for key, each in model.binnings.items() if key != weakest})
        return model

    def _fit(self, binnings: dict[int, Binning]) -> _Model:
        """Fit by Newton's method, with damped steps, since a full one can diverge."""
        from scipy import special

        columns = [
            binning.woe_of_code[self.binners[feature].feature.codes]
            for feature, binning in binnings.items()
        ]
        design = np.array([np.ones(len(self._goods)), *columns])
        intercept = special.logit(np.average(self._goods, weights=self._weights))
        coefficients = np.array([intercept, *(self._last_slopes.get(key, 0) for key in binnings)])
        for _ in range(_MAX_NEWTON_STEPS):
            predicted = special.expit(coefficients @ design)
            residual = self._weights * (self._goods - predicted)
            curvature = self._weights * predicted * (1 - predicted)
            hessian = (design * curvature) @ design.T + _RIDGE * np.eye(len(design))
            step = np.linalg.solve(hessian, design @ residual - _RIDGE * coefficients)
            step_size = np.abs(step).max()
            if step_size < _CONVERGED_STEP:
                break
            coefficients = coefficients + step / max(step_size, 1)
        self._last_slopes = dict(zip(binnings, coefficients[1:].tolist(), strict=True))
        return _Model(binnings, coefficients, design, residual, curvature, hessian)


def _choose_bins(regression: _Regression, max_bins: int) -> dict[int, Binning]:
    binners = regression.binners
    # By feature, these are the binnings to which one step could lead.
    options = {
        feature: [each for each in binner.refinements(None) if each.iv >= _MIN_IV]
        for feature, binner in enumerate(binners)
    }
    model = regression.fit_with_right_signs({})
    for _ in track(range(max_bins), "Choosing the bins"):
        step = max(_best_steps(model, binners, options, max_bins - model.n_bins), default=None)
        if step is None:
            break
        options[step.feature] = list(binners[step.feature].refinements(step.binning))
        wanted = model.binnings | {step.feature: step.binning}
        model = regression.fit_with_right_signs(wanted)
        for dropped in wanted.keys() - model.binnings.keys():
            del options[dropped]
    return model.binnings


def _best_steps(
    model: _Model, binners: list[ColumnBinner], options: dict[int, list[Binning]], n_spare: int
) -> Iterator[_Step]:
    """Yield each feature's best step, if it has one that gains enough with `n_spare` more bins."""
    row_values = np.column_stack([*(model.design * model.curvature), model.residual])
    for feature, binnings in options.items():
        n_present = model.binnings[feature].n_bins if feature in model.binnings else 0
        affordable = [each for each in binnings if each.n_bins - n_present <= n_spare]
        if not affordable:
            continue
        sums = _sums_by_code(binners[feature].feature, row_values)
        gains = _estimate_gains(model, feature, affordable, sums)
        costs = np.array([each.n_bins - n_present for each in affordable])
        merits = np.where(gains >= _MIN_GAIN, gains / costs, 0)
        if merits.any():
            yield _Step(float(merits.max()), feature, affordable[merits.argmax()])


def _sums_by_code(feature: Feature, row_values: Floats) -> Floats:
    """Add up values of shape (rows, n) by the feature's code, to the shape (codes, n)."""
    from scipy import sparse

    n_rows = len(row_values)
    entries = (np.ones(n_rows), feature.codes, np.arange(n_rows + 1))
    return np.asarray(sparse.csc_array(entries, shape=(feature.n_codes, n_rows)) @ row_values)


def _estimate_gains(model: _Model, feature: int, options: list[Binning], sums: Floats) -> Floats:
    """Estimate the log-likelihood that each option would gain over the feature's present bins.

    `sums` has, by code, the curvature times each row of the design, and then the residual.
    """
    cross_curvature, residual = sums[:, :-1], sums[:, -1]
    curvature = cross_curvature[:, 0]  # the intercept's row of the design is all ones
    is_other = np.array([True, *(other != feature for other in model.binnings)])
    inverse = np.linalg.inv(model.hessian[np.ix_(is_other, is_other)])
    cross_curvature = cross_curvature[:, is_other]

    present = np.zeros(len(sums))  # the log-odds that the feature now adds, by code
    if feature in model.binnings:
        present = model.coefficients[~is_other] * model.binnings[feature].woe_of_code
    # As a quadratic form on the codes, this is the curvature that the others leave unexplained.
    unexplained = np.diag(curvature) - cross_curvature @ inverse @ cross_curvature.T
    residual_without = residual + unexplained @ present

    woe = np.array([option.woe_of_code for option in options])
    slopes = woe @ residual_without
    variances = ((woe @ unexplained) * woe).sum(1)
    is_usable = (slopes > 0) & (variances > _MIN_NEW_SHARE * (woe**2 @ curvature))
    gains = (slopes**2 / (variances + _RIDGE) - present @ unexplained @ present) / 2
    return np.where(is_usable, gains, 0)
