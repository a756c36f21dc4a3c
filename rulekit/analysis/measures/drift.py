"""These statistics say how far two samples differ, and whether chance could explain it."""

import math

import numpy as np

from rulekit._utils.values import Floats

# A bin that is empty in only one sample is given this many rows, so that its logarithm is finite.
_EMPTY_BIN_ROWS = 0.5
_MAX_EXACT_ROWS = 3e9  # beyond this, the products in scipy's exact test overflow


def psi(before: Floats, after: Floats) -> float:
    """Compute the population stability index from two samples' row counts, of shape (n_bins,)."""
    if not (before.sum() and after.sum()):
        return math.nan
    is_used = (before > 0) | (after > 0)
    old_shares, new_shares = _bin_shares(before)[is_used], _bin_shares(after)[is_used]
    return float((new_shares - old_shares) @ np.log(new_shares / old_shares))


def _bin_shares(counts: Floats) -> Floats:
    shares: Floats = np.where(counts > 0, counts, _EMPTY_BIN_ROWS) / counts.sum()
    return shares


def chance_of_spread(before: Floats, after: Floats) -> float:
    """Give the p-value of a G-test that two samples' counts by bin come from one population."""
    from scipy import stats

    is_used = (before > 0) | (after > 0)
    counts = np.array([before, after])[:, is_used]
    if counts.shape[1] < 2 or not counts.sum(axis=1).all():
        return 1.0
    return float(stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood").pvalue)


def chance_of_rates(before: float, size_before: float, after: float, size_after: float) -> float:
    """The two-sided p-value of Fisher's exact test, which allows for the error of both rates."""
    from scipy import stats

    if math.isnan(before + after):
        return 1.0
    shrink = min(1, _MAX_EXACT_ROWS / max(size_before + size_after, 1))
    table = []
    for rate, size in ((before, round(size_before * shrink)), (after, round(size_after * shrink))):
        hits = round(rate * size)
        table.append([hits, size - hits])
    return float(stats.fisher_exact(table).pvalue)
