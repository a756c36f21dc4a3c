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
from scipy import sparse

from rulekit._utils.progress import track
from rulekit._utils.values import Floats, Indices
from rulekit.induction.features import BLANK, Feature
from rulekit.induction.points import RIDGE, Regression
from rulekit.induction.rows import TrainingSet
from rulekit.model.counts import Z95, effective_size, woe_and_iv
from rulekit.settings import TreeSettings

NO_BIN = -1  # for blanks that were too few to learn from
_PRIOR_ROWS = 20  # of the portfolio's bad rate, which keep a rare level from the ends of the order

_MIN_GAIN = 0.2  # of log-likelihood, for a step; it is low because a guide's chances hold no noise
_FINE_CUT_COST = Z95**2 / 2  # so a cut that is not round must be better beyond chance
_MIN_IV = 0.01  # a column with less would need a huge coefficient, and could not be explained
_MIN_NEW_SHARE = 0.02  # of a column's variance, that the other columns must leave unexplained
_CONVERGED_STEP = 1e-4


@dataclass(frozen=True)
class Binning:
    """The bins of one column: its ranges or groups of levels, its special codes, then blanks.

    A cut is the number of the column's ordinary codes that come before it. `bin_of_code` has an
    entry for each code of the feature, and `woe` has one for each bin.
    """

    cuts: tuple[int, ...]
    bin_of_code: Indices
    woe: Floats
    iv: float

    @property
    def n_bins(self) -> int:
        return len(self.woe)

    @property
    def woe_of_code(self) -> Floats:
        return np.where(self.bin_of_code == NO_BIN, 0.0, self.woe[self.bin_of_code])


class ColumnBinner:
    """Bins one feature, whose `counts` of goods and bads have shape (2, codes).

    A range or a group of levels needs `min_weight`, and a special code needs `min_code_weight` to
    be a bin of its own. Where a column has too few of either, they join its riskiest bin.
    """

    def __init__(
        self, feature: Feature, counts: Floats, min_weight: float, min_code_weight: float
    ) -> None:
        self.feature = feature
        self._counts = counts
        self._totals = counts.sum(1)
        self._min_weight = min_weight
        self._order = self._ordinary_codes_in_order()
        weights = counts.sum(0)
        special = range(BLANK + 1, feature.first_bin)
        self._rare_codes = [code for code in special if weights[code] < min_code_weight]
        self._own_bins = [code for code in special if code not in self._rare_codes]
        if feature.places_blanks:
            self._own_bins.append(BLANK)
        if weights[self._order].sum() < min_weight:
            self._rare_codes += self._order.tolist()
            self._order = self._order[:0]

    def refinements(self, present: Binning | None) -> Iterator[Binning]:
        """Yield each acceptable binning with one more cut. A column not yet in use needs no cut."""
        cuts = present.cuts if present else ()
        new_cuts = [cut for cut in range(1, len(self._order)) if cut not in cuts]
        options = [tuple(sorted((*cuts, cut))) for cut in new_cuts]
        if present is None and self._own_bins:
            options.append(())
        for option in options:
            binning = self._binning(option)
            if binning and self._has_plain_trend(binning.woe[: len(option) + 1]):
                yield binning

    def n_fine_cuts(self, binning: Binning | None) -> int:
        """Count the cuts that are not round numbers, as 113 is not and 110 is."""
        is_round = self.feature.is_round
        if binning is None or is_round is None:
            return 0
        return sum(not is_round[cut - 1] for cut in binning.cuts)

    def _ordinary_codes_in_order(self) -> Indices:
        """Levels with no order of their own go from the riskiest down, after any with no rows."""
        codes = np.arange(self.feature.first_bin, self.feature.n_codes)
        if self.feature.kind != "levels":
            return codes
        bads, weights = self._counts[1, codes], self._counts[:, codes].sum(0)
        portfolio_rate = self._totals[1] / self._totals.sum()
        rates = (bads + _PRIOR_ROWS * portfolio_rate) / (weights + _PRIOR_ROWS)
        return codes[np.argsort(-np.where(weights > 0, rates, 1), kind="stable")]

    def _binning(self, cuts: tuple[int, ...]) -> Binning | None:
        """Make the bins for these cuts, or give None if one would be too small."""
        n_ranges = len(cuts) + 1 if len(self._order) else 0
        bin_of_code = np.full(self.feature.n_codes, NO_BIN)
        bin_of_code[self._order] = np.searchsorted(cuts, np.arange(len(self._order)), "right")
        bin_of_code[self._own_bins] = n_ranges + np.arange(len(self._own_bins))
        counts = self._counts_by_bin(bin_of_code)
        if (counts[:, :n_ranges].sum(0) < self._min_weight).any():
            return None
        n_rows = len(self.feature.codes)
        if self._rare_codes:
            # Too little is known of these to give them points, so they join the riskiest bin.
            bin_of_code[self._rare_codes] = woe_and_iv(counts, self._totals, n_rows)[0].argmin()
            counts = self._counts_by_bin(bin_of_code)
        woe, iv = woe_and_iv(counts, self._totals, n_rows)
        return Binning(cuts, bin_of_code, woe, float(iv.sum()))

    def _counts_by_bin(self, bin_of_code: Indices) -> Floats:
        return np.array([np.bincount(bin_of_code - NO_BIN, row)[1:] for row in self._counts])

    def _has_plain_trend(self, woe: Floats) -> bool:
        """Risk must follow any monotone constraint. With none, it may turn once, as in a U."""
        directions = np.sign(np.diff(woe))
        if not directions.all():
            return False
        if self.feature.monotone:
            return bool((directions == -self.feature.monotone).all())
        n_turns = np.count_nonzero(np.diff(directions))
        return bool(n_turns <= (0 if self.feature.kind == "levels" else 1))


_Model = Regression[dict[int, Binning]]  # its terms are the binnings, by feature


class _Step(NamedTuple):
    merit: float
    feature: int
    binning: Binning


class FittedCard(NamedTuple):
    """The last regression. The `binnings` are by feature, and every array is in their order.

    A bin adds its column's coefficient times its WoE to the log-odds of good. `correlations` are
    between the columns' WoE, with shape (columns, columns).
    """

    binnings: dict[int, Binning]
    coefficients: Floats
    std_errors: Floats
    correlations: Floats

    @property
    def vifs(self) -> Floats:
        """Each is 1 / (1 - R squared), for the regression of a column's WoE on the others'."""
        return np.asarray(np.linalg.inv(self.correlations).diagonal())


def fit_scorecard(
    data: TrainingSet, settings: TreeSettings, chances: Floats, max_bins: int, negligible: float
) -> FittedCard:
    """Choose up to `max_bins` bins in all, following a guide's `chances` that each row is bad.

    The columns come in order of falling IV. Each has a bin that moves the log-odds by more than
    `negligible`.
    """
    by_outcome = data.counts_by_row(data.all_rows())
    if not by_outcome.any(axis=1).all():  # there is no WoE without both goods and bads
        return FittedCard({}, np.empty(0), np.empty(0), np.empty((0, 0)))
    weights, total = data.row_weights, float(data.row_weights.sum())
    floors = settings.leaf_floor(total), settings.blanks_floor(total)
    binners = [
        ColumnBinner(feature, _sums_by_code(feature, by_outcome.T).T, *floors)
        for feature in data.features
    ]
    if not data.weights_are_counts:  # a gain is measured against the effective sample size
        weights = weights * effective_size(total, float(weights @ weights)) / total
    chosen = _choose_bins(_Fitter(binners, 1 - chances, weights), max_bins)
    by_iv = dict(sorted(chosen.items(), key=lambda item: -item[1].iv))
    is_good = 1 - data.classes.astype(float)
    model = _Fitter(binners, is_good, weights).fit_with_right_signs(by_iv, negligible)
    std_errors = _std_errors(model, is_robust=not (data.weights is None or data.weights_are_counts))
    covariance = np.atleast_2d(np.cov(model.design[1:], aweights=weights, bias=True))
    deviations = np.sqrt(covariance.diagonal())
    correlations = covariance / np.outer(deviations, deviations)  # np.corrcoef takes no weights
    return FittedCard(model.terms, model.coefficients[1:], std_errors[1:], correlations)


def _std_errors(model: _Model, is_robust: bool) -> Floats:
    """Sampling weights need the robust (sandwich) form, since they do not count loans."""
    covariance = np.linalg.inv(model.hessian)
    if is_robust:
        influences = covariance @ (model.design * model.residual)
        covariance = influences @ influences.T
    return np.sqrt(covariance.diagonal())


class _Fitter:
    """Fits each row's chance of being good, as `goods` gives it, to the WoE of some binnings."""

    def __init__(self, binners: list[ColumnBinner], goods: Floats, weights: Floats) -> None:
        self.binners = binners
        self._goods = goods
        self._weights = weights
        self._last_slopes: dict[int, float] = {}  # by feature; the next fit starts from them

    def fit_with_right_signs(self, binnings: dict[int, Binning], negligible: float = 0) -> _Model:
        """Drop any column that the others supersede: its sign reverses, or it is `negligible`."""
        while True:
            model = self._fit(binnings)
            slopes = dict(zip(binnings, model.coefficients[1:], strict=True))
            superseded = [
                feature
                for feature, binning in binnings.items()
                if slopes[feature] * np.abs(binning.woe).max() <= negligible
            ]
            if not superseded:
                return model
            weakest = min(superseded, key=slopes.__getitem__)
            binnings = {key: each for key, each in binnings.items() if key != weakest}

    def _fit(self, binnings: dict[int, Binning]) -> _Model:
        columns = [
            binning.woe_of_code[self.binners[feature].feature.codes]
            for feature, binning in binnings.items()
        ]
        good_rate = np.average(self._goods, weights=self._weights)
        slopes = [self._last_slopes.get(feature, 0) for feature in binnings]
        start = np.array([np.log(good_rate / (1 - good_rate)), *slopes])
        model = Regression(
            binnings, columns, self._goods, self._weights, start=start, tolerance=_CONVERGED_STEP
        )
        self._last_slopes = dict(zip(binnings, model.coefficients[1:].tolist(), strict=True))
        return model


def _choose_bins(fitter: _Fitter, max_bins: int) -> dict[int, Binning]:
    binners = fitter.binners
    # By feature, these are the binnings to which one step could lead.
    options = {
        feature: [each for each in binner.refinements(None) if each.iv >= _MIN_IV]
        for feature, binner in enumerate(binners)
    }
    model = fitter.fit_with_right_signs({})
    for _ in track(range(max_bins), "Choosing the bins"):
        n_spare = max_bins - sum(binning.n_bins for binning in model.terms.values())
        step = max(_best_steps(model, binners, options, n_spare), default=None)
        if step is None:
            break
        options[step.feature] = list(binners[step.feature].refinements(step.binning))
        wanted = model.terms | {step.feature: step.binning}
        model = fitter.fit_with_right_signs(wanted)
        for dropped in wanted.keys() - model.terms.keys():
            del options[dropped]
    return model.terms


def _best_steps(
    model: _Model, binners: list[ColumnBinner], options: dict[int, list[Binning]], n_spare: int
) -> Iterator[_Step]:
    """Yield each feature's best step, if it has one that gains enough with `n_spare` more bins."""
    row_values = np.column_stack([*(model.design * model.curvature), model.residual])
    for feature, binnings in options.items():
        n_present = model.terms[feature].n_bins if feature in model.terms else 0
        affordable = [each for each in binnings if each.n_bins - n_present <= n_spare]
        if not affordable:
            continue
        sums = _sums_by_code(binners[feature].feature, row_values)
        gains = _estimate_gains(model, feature, affordable, sums)
        n_fine = binners[feature].n_fine_cuts
        adds_fine_cut = [n_fine(each) > n_fine(model.terms.get(feature)) for each in affordable]
        gains -= _FINE_CUT_COST * np.array(adds_fine_cut)
        costs = np.array([each.n_bins - n_present for each in affordable])
        merits = np.where(gains >= _MIN_GAIN, gains / costs, 0)
        if merits.any():
            yield _Step(float(merits.max()), feature, affordable[merits.argmax()])


def _sums_by_code(feature: Feature, row_values: Floats) -> Floats:
    """Add up values of shape (rows, n) by the feature's code, to the shape (codes, n)."""
    n_rows = len(row_values)
    entries = (np.ones(n_rows), feature.codes, np.arange(n_rows + 1))
    return np.asarray(sparse.csc_array(entries, shape=(feature.n_codes, n_rows)) @ row_values)


def _estimate_gains(model: _Model, feature: int, options: list[Binning], sums: Floats) -> Floats:
    """Estimate the log-likelihood that each option would gain over the feature's present bins.

    `sums` has, by code, the curvature times each row of the design, and then the residual.
    """
    cross_curvature, residual = sums[:, :-1], sums[:, -1]
    curvature = cross_curvature[:, 0]  # the intercept's row of the design is all ones
    is_other = np.array([True, *(other != feature for other in model.terms)])
    inverse = np.linalg.inv(model.hessian[np.ix_(is_other, is_other)])
    cross_curvature = cross_curvature[:, is_other]

    present = np.zeros(len(sums))  # the log-odds that the feature now adds, by code
    if feature in model.terms:
        present = model.coefficients[~is_other] * model.terms[feature].woe_of_code
    # As a quadratic form on the codes, this is the curvature that the others leave unexplained.
    unexplained = np.diag(curvature) - cross_curvature @ inverse @ cross_curvature.T
    residual_without = residual + unexplained @ present

    woe = np.array([option.woe_of_code for option in options])
    slopes = woe @ residual_without
    variances = ((woe @ unexplained) * woe).sum(1)
    is_usable = (slopes > 0) & (variances > _MIN_NEW_SHARE * (woe**2 @ curvature))
    gains = (slopes**2 / (variances + RIDGE) - present @ unexplained @ present) / 2
    return np.where(is_usable, gains, 0)
