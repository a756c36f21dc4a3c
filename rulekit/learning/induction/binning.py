"""Numeric columns to features: every distinct value, or equal-frequency bins with round edges."""

import functools
from collections.abc import Sequence

import numpy as np

from rulekit._utils.thresholds import LARGEST, roundest
from rulekit._utils.values import Floats, Indices
from rulekit.learning.induction.features import BLANK, Feature

SAMPLE_ROWS = 50_000
_SLACK = 0.45  # how far an edge may move to reach a round number, as a share of a bin's rows
_CHUNK = 65_536  # rows that stay in the processor's cache from one step to the next
_GRID = 16_384
_MOST_PER_CELL = 6


def exact_feature(values: Floats, special: Sequence[float] = ()) -> Feature:
    distinct = np.unique(_quantities(values, special)[0])
    codes = np.searchsorted(distinct, values).astype(np.int32) + 1 + len(special)
    _mark_loose(codes, values, special)
    return Feature("exact", codes, len(distinct), distinct, len(special))


def binned_feature(values: Floats, edges: Floats, special: Sequence[float] = ()) -> Feature:
    """A value on an edge falls in the bin below it."""
    first_bin = 1 + len(special)
    codes = np.empty(len(values), np.min_scalar_type(first_bin + len(edges)))
    locate = _Locator(edges, len(values))
    for start in range(0, len(values), _CHUNK):
        chunk = np.ascontiguousarray(values[start : start + _CHUNK])
        coded = codes[start : start + _CHUNK]
        np.add(locate(chunk), first_bin, out=coded, casting="unsafe")
        _mark_loose(coded, chunk, special)
    return Feature("binned", codes, len(edges) + 1, edges, len(special))


def round_edges(
    values: Floats,
    weights: Floats | None,
    max_bins: int,
    special: Sequence[float] = (),
    slack: float = _SLACK,
) -> Floats:
    """Round thresholds that leave about the same weight in each of at most `max_bins` bins."""
    if len(values) > SAMPLE_ROWS:
        sample = sample_rows(len(values))
        values, weights = values[sample], None if weights is None else weights[sample]
    quantities, kept = _quantities(values, special)
    if weights is None:
        distinct, counts = np.unique(quantities, return_counts=True)
    else:
        distinct, inverse = np.unique(quantities, return_inverse=True)
        counts = np.bincount(inverse, weights[kept])
    if len(distinct) <= max_bins:
        first = last = np.arange(len(distinct))
    else:
        reached = np.cumsum(counts)
        step = reached[-1] / max_bins
        ideal = np.arange(1, max_bins) * step
        first, last = (np.searchsorted(reached, ideal + side * slack * step) for side in (-1, 1))
        # A value that fills bins by itself is worth an edge on each side.
        heavy = np.flatnonzero(counts[1:] >= 2 * step)
        first, last = np.append(first, heavy), np.append(np.maximum(first, last - 1), heavy)
    gaps = {(i, j + 1) for i, j in zip(first, last, strict=True) if j + 1 < len(distinct)}
    edges = np.unique([roundest(distinct[i], distinct[j]) for i, j in gaps])
    # Of edges that divide the rows alike, one is enough.
    return edges[np.unique(np.searchsorted(distinct, edges, "right"), return_index=True)[1]]


@functools.lru_cache(maxsize=1)
def sample_rows(n_rows: int) -> Indices:
    """The same scattered rows every time, for work that need not see all of a long table."""
    return np.sort(np.random.default_rng(0).choice(n_rows, SAMPLE_ROWS, replace=False))


def _quantities(values: Floats, special: Sequence[float]) -> tuple[Floats, Indices]:
    kept = np.flatnonzero(~(np.isnan(values) | np.isin(values, special)))
    # No finite threshold parts minus infinity from the lowest float, so they are one value.
    return np.maximum(values[kept], -LARGEST), kept


def _mark_loose(codes: Indices, values: Floats, special: Sequence[float]) -> None:
    for position, code in enumerate(special, start=1):
        codes[values == code] = position
    codes[np.flatnonzero(np.isnan(values))] = BLANK


class _Locator:
    """`searchsorted(edges, values)`, several times faster on a long column.

    An even grid over the edges gives each value the count of edges in earlier cells. Exact
    comparisons then step over the few in its own cell, so rounding in the grid changes nothing.
    """

    def __init__(self, edges: Floats, n_rows: int) -> None:
        self._edges = edges
        self._steps = 0
        span = float(edges[-1]) - float(edges[0]) if len(edges) else 0.0
        if n_rows > _GRID and 1e-300 < span < 1e300:
            self._scale = (_GRID - 1) / span
            cells = self._cells(edges)
            self._before = np.searchsorted(cells, np.arange(_GRID))
            self._next_edge = np.append(edges, np.inf)
            self._steps = int(np.bincount(cells).max())

    def __call__(self, values: Floats) -> Indices:
        if not 0 < self._steps <= _MOST_PER_CELL:
            return np.searchsorted(self._edges, values)
        bins = self._before.take(self._cells(values), mode="clip")
        for _ in range(self._steps):
            bins += values > self._next_edge.take(bins, mode="clip")
        return bins

    def _cells(self, values: Floats) -> Indices:
        position = np.clip(values, self._edges[0], self._edges[-1])
        position -= self._edges[0]
        position *= self._scale
        with np.errstate(invalid="ignore"):  # a NaN lands anywhere, and is recoded as a blank
            return position.astype(np.intp)
