"""Impurity, in bits for entropy. Every function takes masses with the classes on axis 0."""

from collections.abc import Callable

import numpy as np

from rulekit._utils.values import Floats
from rulekit.learning.induction.settings import Criterion

TIE = 1e-6  # gains, ratios and weights closer than this are equal, as in J48
_KNOTS = 200
_TINY = np.finfo(float).tiny


def total_entropy(mass: Floats) -> Floats:
    """Weight x entropy. In this form the branches of a split simply add up."""
    total: Floats = _x_log_x(mass.sum(axis=0)) - _x_log_x(mass).sum(axis=0)
    return total


def total_gini(mass: Floats) -> Floats:
    """Weight x Gini impurity."""
    weight = mass.sum(axis=0)
    total: Floats = weight - np.square(mass).sum(axis=0) / np.maximum(weight, _TINY)
    return total


def total_impurity(criterion: Criterion, mass: Floats) -> Floats:
    return total_gini(mass) if criterion == "gini" else total_entropy(mass)


def ranking_impurity(chances: Floats, weights: Floats | None) -> Callable[[Floats], Floats]:
    """An impurity whose fall is, to first order, the rise in Gini (2 AUC - 1) under these chances.

    Gini is the mean distance between two rows' risks, over 2 p (1 - p). So a leaf is worth the mean
    distance from its own risk to every row's chance.
    """
    values, position = np.unique(chances, return_inverse=True)
    shares = np.bincount(position, weights)
    shares = shares / shares.sum()
    mean, ranks = values @ shares, np.cumsum(shares) - shares / 2
    # Ranks rise evenly between tied chances, so that parting two neighbouring values still gains.
    steps = np.linspace(ranks[0], ranks[-1], _KNOTS)
    knots, slopes = np.interp(steps, ranks, values), (steps[:-1] + steps[1:]) - 1
    worth = np.append(0, np.cumsum(slopes * np.diff(knots))) / (2 * mean * (1 - mean))

    def total(mass: Floats) -> Floats:
        weight = mass.sum(axis=0)
        found: Floats = -weight * np.interp(mass[-1] / np.maximum(weight, _TINY), knots, worth)
        return found

    return total


def entropy(mass: Floats) -> Floats:
    bits: Floats = total_entropy(mass) / np.maximum(mass.sum(axis=0), _TINY)
    return bits


def _x_log_x(x: Floats) -> Floats:
    product: Floats = np.log2(np.maximum(x, _TINY))
    product *= x
    return product
