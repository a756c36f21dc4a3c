"""Impurity measures. Entropy is in bits.

Each takes class counts with the classes on axis 0, and reduces that axis. A "total" impurity is
the impurity times the weight of the rows; in that form the branches of a split simply add up.
"""

from collections.abc import Callable

import numpy as np

from rulekit._utils.values import Floats

TOLERANCE = 1e-6  # gains, ratios and weights closer than this are equal, as in J48
TIE_DECIMALS = 6  # the same precision, for values that are rounded to be sorted or stored
_N_KNOTS = 200  # of the piecewise linear curve in the ranking impurity
_TINY = np.finfo(float).tiny


def entropy(counts: Floats) -> Floats:
    bits: Floats = total_entropy(counts) / np.maximum(counts.sum(axis=0), _TINY)
    return bits


def total_entropy(counts: Floats) -> Floats:
    total: Floats = _x_log_x(counts.sum(axis=0)) - _x_log_x(counts).sum(axis=0)
    return total


def total_gini(counts: Floats) -> Floats:
    weight = counts.sum(axis=0)
    total: Floats = weight - np.square(counts).sum(axis=0) / np.maximum(weight, _TINY)
    return total


def information_gain(counts: Floats, impurity: Callable[[Floats], Floats] = total_entropy) -> float:
    """Return the fall in impurity for each row, given counts of shape (classes, branches)."""
    decrease = impurity(counts.sum(axis=1)) - impurity(counts).sum()
    return max(float(decrease), 0.0) / (float(counts.sum()) or 1)


def make_ranking_impurity(
    soft_labels: Floats, weights: Floats | None
) -> Callable[[Floats], Floats]:
    """Make a total impurity whose decrease is, to first order, the rise in Gini (2 AUC - 1).

    Gini is the mean distance between two rows' risks, over 2 p (1 - p), where p is the mean risk.
    So a leaf is worth the mean distance from its own risk to every row's soft label. That distance
    is tabulated once, up to a constant, as a piecewise linear function of the leaf's risk.
    """
    values, inverse = np.unique(soft_labels, return_inverse=True)
    shares = np.bincount(inverse, weights)
    shares = shares / shares.sum()
    mean = values @ shares
    ranks = np.cumsum(shares) - shares / 2
    # Ranks rise evenly between tied labels, so that separating two neighbouring values still gains.
    knot_ranks = np.linspace(ranks[0], ranks[-1], _N_KNOTS)
    knots = np.interp(knot_ranks, ranks, values)
    slopes = (knot_ranks[:-1] + knot_ranks[1:]) - 1
    distances = np.append(0, np.cumsum(slopes * np.diff(knots))) / (2 * mean * (1 - mean))

    def ranking_impurity(counts: Floats) -> Floats:
        weight = counts.sum(axis=0)
        risk = counts[-1] / np.maximum(weight, _TINY)
        total: Floats = -weight * np.interp(risk, knots, distances)
        return total

    return ranking_impurity


def _x_log_x(x: Floats) -> Floats:
    product: Floats = np.log2(np.maximum(x, _TINY))
    product *= x
    return product
