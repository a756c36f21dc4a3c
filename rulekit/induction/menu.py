"""The conditions from which `rule_search` builds its rules. Each is known by its number."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from scipy import sparse

from rulekit._utils.thresholds import midpoint
from rulekit._utils.values import Floats, Indices, Mask
from rulekit.induction.features import BLANK, Feature
from rulekit.induction.rows import TrainingSet

Conjunction = tuple[int, ...]  # a rule, as the numbers of its conditions

_MOST_CUTS = 128  # in one feature
_PRIOR_SHARE = 0.002  # of all rows, by which a code's mean score is drawn towards the average
_ODD_CUT_PRICE = 5  # where a condition with a round cut costs 1
_TIE_PRICE = 1e-3
_NEAR_SHARE = 0.2  # of the rows that fail a condition, on which a near one may differ from it


class Menu:
    """Conditions on coded features.

    `flags` has an array of shape (conditions, codes) for each feature, which says where each holds,
    and `prices` has one of shape (conditions,). Conditions are numbered on from feature to feature.
    """

    def __init__(self, flags: Sequence[Mask], prices: Sequence[Floats]) -> None:
        self.flags = flags
        self.prices = np.concatenate(prices)
        self.sizes = np.array([len(each) for each in flags])
        self.starts = self.sizes.cumsum() - self.sizes
        self.feature_of: list[int] = np.repeat(np.arange(len(flags)), self.sizes).tolist()
        self.features: list[int] = np.flatnonzero(self.sizes).tolist()  # those that it tests

    @classmethod
    def of(cls, data: TrainingSet, scores: Floats, *, is_whole: bool) -> Self:
        """Offer the conditions that could pick out rows with high `scores`, of shape (n, rows).

        A monotone feature is only cut towards its risky end.
        Rules that are a whole book must treat as risky what training says nothing of.
        """
        flags, prices = [], []
        for feature in data.features:
            offers = [_conditions(feature, each, data.row_weights, is_whole) for each in scores]
            flags.append(np.vstack([each for each, _ in offers]))
            prices.append(np.concatenate([each for _, each in offers]))
        return cls(flags, prices)

    def nearest(self, feature: int, codes: Indices, is_true: Mask) -> int | None:
        """Find the condition of a feature that holds for much the same rows, if there is one."""
        flags = self.flags[feature]
        agreement = flags @ np.bincount(codes, 2.0 * is_true - 1, flags.shape[1])
        if agreement.max(initial=0) <= is_true.sum() - _NEAR_SHARE * (~is_true).sum():
            return None
        return int(self.starts[feature] + agreement.argmax()) if len(flags) else None

    def accepts(self, condition: int) -> Mask:
        feature = self.feature_of[condition]
        return np.asarray(self.flags[feature][condition - self.starts[feature]])

    def by_feature(self, rule: Conjunction) -> dict[int, Mask]:
        """Give the codes that a rule accepts in each feature. Two cuts of one make a range."""
        accepts: dict[int, Mask] = {}
        for condition in rule:
            feature = self.feature_of[condition]
            accepts[feature] = self.accepts(condition) & accepts.get(feature, True)
        return accepts


class MenuSums:
    """Adds up values over the rows that meet each condition of a menu, for all of them at once."""

    def __init__(self, menu: Menu, features: Sequence[Feature]) -> None:
        used = [features[index] for index in menu.features]
        offsets = np.cumsum([0, *(feature.n_codes for feature in used)], dtype=np.int32)
        self._keys = np.column_stack([feature.codes for feature in used]) + offsets[:-1]
        self._keys = self._keys.astype(np.int32, copy=False)
        self._ones = np.ones(self._keys.size)
        # A run of codes is the difference of two running totals, so this matrix is nearly empty.
        flags = sparse.block_diag(
            [sparse.csr_array(menu.flags[index], dtype=float) for index in menu.features], "csr"
        )
        self._ends = flags @ (sparse.eye_array(offsets[-1]) - sparse.eye_array(offsets[-1], k=-1))

    def __call__(self, rows: Indices, values: Floats) -> Floats:
        """`values` has the shape (rows, n), and the result (conditions, n)."""
        keys, width = self._keys.take(rows, axis=0).ravel(), self._keys.shape[1]
        starts = np.arange(0, len(keys) + 1, width, dtype=np.int32)
        shape = (self._ends.shape[1], len(rows))
        by_code = sparse.csc_array((self._ones[: len(keys)], keys, starts), shape) @ values
        return np.asarray(self._ends @ by_code.cumsum(axis=0))


def coarsened(feature: Feature) -> Feature:
    """Give ranges to a feature that has a bin for each value. They end midway between values."""
    if feature.kind != "exact" or feature.values is None:
        return feature
    starts = _spread(feature.n_bins)[1:-1]
    edges = np.array([midpoint(*feature.values[start - 1 : start + 1]) for start in starts])
    bins = np.searchsorted(starts, np.arange(feature.n_bins), "right")
    codes = np.append(np.arange(feature.first_bin), feature.first_bin + bins).take(feature.codes)
    return replace(feature, kind="binned", codes=codes, n_bins=len(edges) + 1, values=edges)


def _spread(n_bins: int) -> Indices:
    """Give the places at which so many bins may be cut, with both ends."""
    return np.unique(np.linspace(0, n_bins, _MOST_CUTS).astype(int))


def _conditions(
    feature: Feature, scores: Floats, weights: Floats, is_whole: bool
) -> tuple[Mask, Floats]:
    """Give a feature's conditions and their prices.

    Each joins a run of bins from one end to some of the reserved codes, from the highest scoring
    down. Unordered levels are put in the order of their scores.
    """
    codes = np.arange(feature.n_codes)
    sizes = np.bincount(feature.codes, weights, len(codes))
    excess = weights * (scores - np.average(scores, weights=weights))
    means = np.bincount(feature.codes, excess, len(codes)) / (sizes + _PRIOR_SHARE * sizes.sum())
    is_usable = (codes != BLANK) | feature.places_blanks
    is_bin = codes >= feature.first_bin
    is_unseen = sizes == 0
    if feature.kind != "levels":
        is_unseen[is_bin] = is_unseen[is_bin].all()
    is_free = is_usable & ~is_unseen

    bins, reserved = codes[is_free & is_bin], codes[is_free & ~is_bin]
    if feature.kind == "levels":
        bins = bins[np.argsort(means[bins], kind="stable")]
    cuts = _spread(len(bins))
    cut_prices = np.ones(len(cuts))
    if feature.is_round is not None:
        cut_prices[1:-1] = np.where(feature.is_round[cuts[1:-1] - 1], 1, _ODD_CUT_PRICE)
    above, below = _tails(bins, cuts, len(codes)), _tails(bins[::-1], len(bins) - cuts, len(codes))
    runs = {1: above, -1: below, 0: np.vstack([above, below[1:-1]])}[feature.monotone]
    run_prices = np.append(cut_prices, cut_prices[1:-1])[: len(runs)]

    needs_blank = is_whole and is_free[BLANK] and feature.doubts_blanks
    means[BLANK] = np.inf if needs_blank else means[BLANK]
    reserved = reserved[np.argsort(means[reserved], kind="stable")]
    extras = _tails(reserved, np.arange(len(reserved) + (not needs_blank)), len(codes))
    flags = (runs[:, None] | extras).reshape(-1, len(codes))
    # Where no row settles whether a code belongs, a book takes it in and a mined rule does not.
    is_loose = is_free & (~is_bin | (feature.kind == "levels"))
    n_against = (flags != is_whole)[:, is_loose].sum(axis=1)
    prices = run_prices.repeat(len(extras)) + _TIE_PRICE * n_against
    is_offered = flags.any(axis=1) & ~flags[:, is_free].all(axis=1)
    return (flags | (is_usable & is_unseen & is_whole))[is_offered], prices[is_offered]


def _tails(order: Indices, starts: Indices, n_codes: int) -> Mask:
    """Flag the codes of `order[start:]` for each start, in the shape (starts, codes)."""
    place = np.full(n_codes, -1)
    place[order] = np.arange(len(order))
    return place >= starts[:, None]
