"""Whether two samples differ, by how much, and whether chance could explain it."""

import math

import numpy as np

from rulekit._utils.values import Floats

_EMPTY_BIN = 0.5  # rows given to a bin that is empty in one sample alone


def psi(before: Floats, after: Floats) -> float:
    """The population stability index of two samples' rows by bin."""
    used = (before > 0) | (after > 0)
    if not (before.sum() and after.sum()):
        return math.nan
    old, new = (np.where(each > 0, each, _EMPTY_BIN)[used] / each.sum() for each in (before, after))
    return float((new - old) @ np.log(new / old))


def chance_of_spread(before: Floats, after: Floats) -> float:
    """The p-value of a G-test that two samples come from one population."""
    from scipy import stats

    rows = np.array([before, after])[:, (before > 0) | (after > 0)]
    if rows.shape[1] < 2 or not rows.sum(axis=1).all():
        return 1.0
    return float(stats.chi2_contingency(rows, correction=False, lambda_="log-likelihood").pvalue)


def chance_of_rates(before: float, size_before: float, after: float, size_after: float) -> float:
    """The two-sided p-value of Fisher's exact test, which allows for the error of both rates."""
    from scipy import stats

    if math.isnan(before + after):
        return 1.0
    first, second = round(size_before), round(size_after)
    hits, later_hits = round(before * first), round(after * second)
    if not (first and second):
        return 1.0
    draw = (first + second, hits + later_hits, second)
    tails = stats.hypergeom.cdf(later_hits, *draw), stats.hypergeom.sf(later_hits - 1, *draw)
    return min(1.0, 2 * float(min(tails)))
