"""Every test of `monitor` is entered here, with its share of the chance of a false alarm."""

import math

import numpy as np
from numpy.typing import ArrayLike

from rulekit._utils.values import Floats, Mask

FALSE_ALARM_RATE = 0.01  # the chance of any alert in a run, if nothing has changed
# Each family of tests has its share of that chance, and the shares add up to 1. Most goes to the
# approvals' bad rate. A drift that is large enough to matter is seldom a close call.
SHARES = {
    "approvals": 0.45,
    "months": 0.08,
    "segments": 0.05,
    "ages": 0.06,
    "vintages": 0.10,
    "rules": 0.08,
    "rules by month": 0.02,
    "stability": 0.04,
    "quality": 0.02,
    "overrides": 0.05,
    "arms": 0.05,
}
_LEAST_SKEW = 0.01  # a gamma distribution with this skewness is as good as normal


def is_significant(family: str, p_values: ArrayLike) -> Mask:
    """Judge all of a run's tests of one family. NaN stands for a test that was not made.

    They divide the family's share equally, so more rules or months raise no more false alarms.
    """
    chances = np.asarray(p_values, float)
    n_tests = max(int(np.count_nonzero(~np.isnan(chances))), 1)
    return chances < FALSE_ALARM_RATE * SHARES[family] / n_tests


def chance_of_rise(
    hits: ArrayLike, size: ArrayLike, hits_before: ArrayLike, size_before: ArrayLike
) -> float:
    """Give the one-sided p-value that a rate has risen, allowing for the error of both samples.

    Each argument is one effective count, or one for each stratum, such as a rule. This is the
    Cochran-Mantel-Haenszel test. Its tail is taken from a gamma distribution of the same skewness,
    since the normal one gives far too many alerts where few hits are expected.
    """
    from scipy import special

    counts = np.array([hits, size, hits_before, size_before], float).reshape(4, -1)
    now, n_now, before, n_before = counts[:, (counts[1] >= 1) & (counts[3] >= 1)]
    if not len(now):
        return math.nan
    total = n_now + n_before
    rate, share = (now + before) / total, n_now / total
    variances = rate * (1 - rate) * n_now * n_before / (total - 1)
    if (variance := variances.sum()) <= 0:
        return 1.0
    third_moment = variances @ ((1 - 2 * rate) * (1 - 2 * share) * total / np.fmax(total - 2, 1))
    z = ((now - n_now * rate).sum() - 0.5) / math.sqrt(variance)
    skew = third_moment / variance**1.5
    shape = 4 / max(abs(skew), _LEAST_SKEW) ** 2
    tail, z = (special.gammaincc, z) if skew >= 0 else (special.gammainc, -z)
    return float(tail(shape, max(shape + z * math.sqrt(shape), 0)))


def chance_of_spread(before: Floats, after: Floats) -> float:
    """Give the p-value of a G-test that two samples' counts by bin come from one population."""
    from scipy import special

    counts = np.array([before, after])[:, (before > 0) | (after > 0)]
    if counts.shape[1] < 2 or not counts.sum(axis=1).all():
        return 1.0
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = 2 * special.xlogy(counts, counts / expected).sum()
    return float(special.chdtrc(counts.shape[1] - 1, max(statistic, 0)))
