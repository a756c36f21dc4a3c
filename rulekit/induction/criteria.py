"""Impurity, in bits for entropy. Every function takes masses with the classes on axis 0."""

import numpy as np

from rulekit.induction.settings import Criterion
from rulekit.values import Floats

TIE = 1e-6  # gains, ratios and weights closer than this are equal, as in J48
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


def entropy(mass: Floats) -> Floats:
    bits: Floats = total_entropy(mass) / np.maximum(mass.sum(axis=0), _TINY)
    return bits


def _x_log_x(x: Floats) -> Floats:
    product: Floats = np.log2(np.maximum(x, _TINY))
    product *= x
    return product
