"""A feature is a column held as small integer codes. Numbers are coded by value or by bin."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rulekit._utils.thresholds import LARGEST_FLOAT, is_plain, roundest, roundness
from rulekit._utils.values import Floats, Indices, Mask

BLANK = 0  # the code of a missing value

SAMPLE_ROWS = 50_000
_EDGE_SLACK = 0.45  # how far an edge may move to reach a round number, as a share of a bin's rows
_NEAR_SHARE = 0.05  # two edges are near each other if at most this share of rows lies between
_CHUNK_ROWS = 65_536  # few enough to stay in the processor's cache from one step to the next
_GRID_CELLS = 16_384
_MAX_EDGES_PER_CELL = 6  # with more, the grid is no faster than a binary search


@dataclass(frozen=True)
class Feature:
    """One column, with a code for each row.

    Code 0 is a blank, and the next `n_special` codes are special values, such as 999 for "no
    record". Together these are the *reserved* codes, which have no place in the column's order.
    The `n_bins` bins follow.

    | kind    | a bin is           | `values`                      |
    |---------|--------------------|-------------------------------|
    | exact   | a distinct value   | those values                  |
    | binned  | a range            | the thresholds between ranges |
    | ordered | an ordered level   | none                          |
    | levels  | an unordered level | none                          |

    With `places_blanks`, a split learns which branch the blanks take; otherwise it leaves them
    unplaced. `monotone` is +1 where the last class must not grow rarer as the column rises, and -1
    where it must not grow commoner.

    The credit preset sets two more. `is_round` marks, among the thresholds in `values`, those that
    a person would choose; any other is used only if it is better beyond chance. With
    `doubts_blanks`, nothing shows that the blanks are safe, so they may not take a safer branch.
    """

    kind: Literal["exact", "binned", "ordered", "levels"]
    codes: Indices
    n_bins: int
    values: Floats | None = None
    n_special: int = 0
    places_blanks: bool = False
    monotone: int = 0
    is_round: Mask | None = None
    doubts_blanks: bool = False

    @property
    def first_bin(self) -> int:
        """The code of the first bin, which is also the number of reserved codes."""
        return 1 + self.n_special

    @property
    def n_codes(self) -> int:
        return self.first_bin + self.n_bins


def exact_feature(values: Floats, special: Sequence[float] = ()) -> Feature:
    """Code a column with one bin for each distinct value."""
    quantities, _positions = _ordinary_values(values, special)
    distinct = np.unique(quantities)
    codes = np.searchsorted(distinct, values).astype(np.int32) + 1 + len(special)
    _set_reserved_codes(codes, values, special)
    return Feature("exact", codes, n_bins=len(distinct), values=distinct, n_special=len(special))


def binned_feature(values: Floats, edges: Floats, special: Sequence[float] = ()) -> Feature:
    """Code a column by the bins between `edges`. A value on an edge falls in the bin below it."""
    first_bin = 1 + len(special)
    codes = np.empty(len(values), np.min_scalar_type(first_bin + len(edges)))
    find_bins = _bin_finder(edges, len(values))
    for start in range(0, len(values), _CHUNK_ROWS):
        chunk_values = np.ascontiguousarray(values[start : start + _CHUNK_ROWS])
        chunk_codes = codes[start : start + _CHUNK_ROWS]
        np.add(find_bins(chunk_values), first_bin, out=chunk_codes, casting="unsafe")
        _set_reserved_codes(chunk_codes, chunk_values, special)
    return Feature("binned", codes, n_bins=len(edges) + 1, values=edges, n_special=len(special))


def find_bin_edges(
    values: Floats,
    weights: Floats | None,
    max_bins: int,
    special: Sequence[float] = (),
    slack: float = _EDGE_SLACK,
) -> Floats:
    """Find round thresholds that leave about the same weight in each of at most `max_bins` bins.

    To reach a rounder number, an edge may move from its ideal place by `slack` of a bin's weight.
    """
    return _edges_between(*_count_distinct(values, weights, special), max_bins, slack)


def find_round_edges(
    values: Floats, weights: Floats | None, max_bins: int, special: Sequence[float] = ()
) -> tuple[Floats, Mask]:
    """Find bin edges, and mark those that a person would choose.

    These are the plain numbers, such as 3, 45 and 1,200, and any other with no rounder edge near
    it, so that a column of scores from 700 to 720 can still be cut.
    """
    distinct, counts = _count_distinct(values, weights, special)
    # With a slack of half a bin, no round number is out of every edge's reach.
    edges = _edges_between(distinct, counts, max_bins, slack=0.5)
    shares = np.cumsum(counts)[np.searchsorted(distinct, edges, "right") - 1] / counts.sum()
    shares = shares.round(9)  # an engine adds up weights in another order
    starts = np.searchsorted(shares, shares - _NEAR_SHARE)
    stops = np.searchsorted(shares, shares + _NEAR_SHARE, "right")
    steps = [roundness(edge) for edge in edges]
    is_round = [
        step == max(steps[start:stop]) or is_plain(edge)
        for edge, step, start, stop in zip(edges, steps, starts, stops, strict=True)
    ]
    return edges, np.array(is_round, bool)


def _edges_between(
    distinct: Floats, counts: Floats | Indices, max_bins: int, slack: float
) -> Floats:
    # For each edge, these are the positions of the first and last distinct value it may follow.
    first = last = np.arange(len(counts))
    if len(counts) > max_bins:
        cumulative = np.cumsum(counts)
        bin_weight = cumulative[-1] / max_bins
        ideal = np.arange(1, max_bins) * bin_weight
        first = np.searchsorted(cumulative, ideal - slack * bin_weight)
        last = np.maximum(first, np.searchsorted(cumulative, ideal + slack * bin_weight) - 1)
        # A value that fills bins by itself is worth an edge on each side.
        before_heavy = np.flatnonzero(counts[1:] >= 2 * bin_weight)
        first, last = np.append(first, before_heavy), np.append(last, before_heavy)
    gaps = {(i, j + 1) for i, j in zip(first, last, strict=True) if j + 1 < len(distinct)}
    edges = np.unique([roundest(distinct[below], distinct[above]) for below, above in gaps])
    # Of edges that divide the rows alike, one is enough.
    n_values_below = np.searchsorted(distinct, edges, "right")
    _, kept = np.unique(n_values_below, return_index=True)
    return edges[kept]


def edges_within(edges: Floats, values: Floats, special: Sequence[float] = ()) -> Floats:
    """Keep the edges that have an ordinary value on each side."""
    quantities, _positions = _ordinary_values(values, special)
    lowest, highest = quantities.min(initial=np.inf), quantities.max(initial=-np.inf)
    within: Floats = edges[(edges >= lowest) & (edges < highest)]
    return within


@functools.lru_cache(maxsize=1)
def sample_rows(n_rows: int) -> Indices:
    """Pick the same scattered rows every time, for work that need not see all of a long table."""
    if n_rows <= SAMPLE_ROWS:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, SAMPLE_ROWS, replace=False))


def _count_distinct(
    values: Floats, weights: Floats | None, special: Sequence[float]
) -> tuple[Floats, Floats | Indices]:
    """Return the distinct ordinary values and the weight of each. A long column is sampled."""
    sample = sample_rows(len(values))
    quantities, positions = _ordinary_values(values[sample], special)
    if weights is None:
        return np.unique(quantities, return_counts=True)
    distinct, inverse = np.unique(quantities, return_inverse=True)
    return distinct, np.bincount(inverse, weights[sample[positions]])


def _ordinary_values(values: Floats, special: Sequence[float]) -> tuple[Floats, Indices]:
    """Return the values that are neither blank nor special, and their positions."""
    positions = np.flatnonzero(~(np.isnan(values) | np.isin(values, special)))
    # No finite threshold separates minus infinity from the lowest float, so they are one value.
    return np.maximum(values[positions], -LARGEST_FLOAT), positions


def _set_reserved_codes(codes: Indices, values: Floats, special: Sequence[float]) -> None:
    for code, special_value in enumerate(special, start=1):
        codes[values == special_value] = code
    codes *= ~np.isnan(values)  # a blank's code is 0, and this is quicker than assigning it


def _bin_finder(edges: Floats, n_rows: int) -> Callable[[Floats], Indices]:
    """Make a `np.searchsorted(edges, values)` that is several times faster on a long column.

    An even grid over the edges gives each value the count of edges in earlier cells. Exact
    comparisons then step over the few in its own cell, so rounding in the grid changes nothing.
    """
    span = float(edges[-1]) - float(edges[0]) if len(edges) else 0.0
    is_safe_to_scale = 1e-300 < span < 1e300
    if n_rows <= _GRID_CELLS or not is_safe_to_scale:
        return edges.searchsorted

    def grid_cells(values: Floats) -> Indices:
        position = np.clip(values, edges[0], edges[-1])
        position -= edges[0]
        position *= (_GRID_CELLS - 1) / span
        with np.errstate(invalid="ignore"):  # a NaN lands anywhere, and is recoded as a blank
            return position.astype(np.intp)

    edges_in_cell = np.bincount(grid_cells(edges), minlength=_GRID_CELLS)
    edges_before_cell, most_in_a_cell = edges_in_cell.cumsum() - edges_in_cell, edges_in_cell.max()
    upper_edges = np.append(edges, np.inf)

    def find_bins(values: Floats) -> Indices:
        bins: Indices = edges_before_cell.take(grid_cells(values), mode="clip")
        for _ in range(most_in_a_cell):
            bins += values > upper_edges.take(bins, mode="clip")
        return bins

    return find_bins if most_in_a_cell <= _MAX_EDGES_PER_CELL else edges.searchsorted
