"""A profile is a histogram of a column in training, with which later rows are compared."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulekit._utils.threads import map_columns
from rulekit._utils.thresholds import roundest
from rulekit._utils.values import Floats, Indices, Labels, as_labels, as_numbers, spell
from rulekit._utils.weights import loan_rows
from rulekit.errors import RulekitError
from rulekit.model.counts import size_of
from rulekit.model.risk import short
from rulekit.model.schema import Column, Schema

# The index of the bin for blanks, of that for new levels and numbers that are not accepted, and of
# the first bin for a known level or special code.
BLANK, STRANGE, FIRST_KNOWN = 0, 1, 2

_MAX_ROWS_FOR_EDGES = 20_000  # a longer column is sampled, to save sorting it
_SHARE_TOLERANCE = 1e-3  # stored shares are rounded, so they need not add up to exactly 1
_MAX_SIZE = 1e18


@dataclass(frozen=True)
class Profile:
    """A column's bins, and the share of the training rows in each.

    The bins are, in order: blanks, new or unreadable values, each of the `levels` or special
    `codes`, and each range of numbers between the `edges`. A range includes its upper edge, and
    a category has no edges. `is_whole` says that the numbers seen were all whole. `size` is the
    effective number of rows behind the `shares`.
    """

    levels: tuple[str, ...] = ()
    codes: tuple[float, ...] = ()
    edges: tuple[float, ...] | None = None
    is_whole: bool = False
    shares: tuple[float, ...] = ()
    size: float = 0

    def __post_init__(self) -> None:
        if len(self.shares) not in (0, self.n_bins) or min([self.size, *self.shares]) < 0:
            raise RulekitError("A profile needs one share for each of its bins.")

    def fits(self, column: Column) -> bool:
        """Say whether the profile is valid for this kind of column, and has its shares."""
        if column.kind == "category":
            has_valid_bins = self.edges is None and not self.codes
        else:
            has_valid_bins = (
                self.edges is not None
                and list(self.edges) == sorted(set(self.edges))
                and not self.levels
            )
        is_counted = abs(sum(self.shares) - 1) < _SHARE_TOLERANCE and 0 < self.size < _MAX_SIZE
        return has_valid_bins and is_counted

    @property
    def first_range(self) -> int:
        """The index of the bin for the lowest range of numbers."""
        return FIRST_KNOWN + len(self.levels) + len(self.codes)

    @property
    def n_bins(self) -> int:
        return self.first_range + (0 if self.edges is None else len(self.edges) + 1)

    def bins(self, column: Column, series: pd.Series) -> Indices:
        """Return the index of each row's bin. The shape is (n_rows,)."""
        cells = column.read(series)
        if isinstance(cells, Labels):
            bin_of_level = {level: index for index, level in enumerate(self.levels, FIRST_KNOWN)}
            bin_by_code = [bin_of_level.get(level, STRANGE) for level in cells.spellings]
            return np.array([*bin_by_code, BLANK])[cells.codes]  # code -1 picks the last entry
        values = np.ascontiguousarray(cells.values)
        bins = np.full(len(values), self.first_range, np.min_scalar_type(self.n_bins))
        for edge in self.edges or ():
            bins += values > edge
        for index, code in enumerate(self.codes, FIRST_KNOWN):
            bins[values == code] = index
        bins *= ~np.isnan(values)  # this sends NaN to BLANK, which is 0
        if cells.text is not None:
            bins[cells.text] = STRANGE
        bins[column.is_beyond(values)] = STRANGE
        return bins


def empty_profile(column: Column, series: pd.Series, n_ranges: int = 10) -> Profile:
    """Choose the bins for a column, without counting the rows in them."""
    if column.kind == "category":
        return Profile(levels=column.levels or tuple(map(spell, as_labels(series).spellings)))
    if len(series) > _MAX_ROWS_FOR_EDGES:
        rows = np.random.default_rng(0).integers(len(series), size=_MAX_ROWS_FOR_EDGES)
        series = series.iloc[rows]
    values = as_numbers(series).values
    codes = (*column.special, *column.unknown_codes)
    quantities = np.sort(values[np.isfinite(values) & ~np.isin(values, codes)])
    return Profile(
        codes=column.special,
        edges=_round_quantiles(quantities, n_ranges),
        is_whole=not (quantities % 1).any(),
    )


def _round_quantiles(sorted_values: Floats, n_ranges: int) -> tuple[float, ...]:
    """Choose round edges that cut the values into ranges which are about equally full."""
    if not len(sorted_values):
        return ()
    last = len(sorted_values) - 1
    # An edge may be a hundredth of the rows off its quantile, so that it is nobody's own value.
    slack = len(sorted_values) // 100
    edges = set()
    for quantile in range(1, n_ranges):
        position = last * quantile // n_ranges
        low = sorted_values[max(position - slack, 0)]
        high = sorted_values[min(position + slack, last)]
        higher_values = sorted_values[sorted_values > high]
        if len(higher_values):
            edges.add(roundest(low, higher_values[0]))
        elif sorted_values[0] < low:
            # The quantile is among the highest values, so the edge goes just under them.
            edges.add(roundest(sorted_values[sorted_values < low][-1], low))
    return tuple(sorted(edges))


def profile_columns(
    schema: Schema, names: Iterable[str], series: Mapping[str, pd.Series], weights: Floats | None
) -> dict[str, Profile]:
    """Choose the bins of each named column, and count the share of the rows in each bin."""
    loans = loan_rows(weights, schema.weights_are_counts)

    def profile_column(name: str) -> Profile:
        profile = empty_profile(schema[name], series[name].iloc[loans])
        bins = profile.bins(schema[name], series[name])
        bin_weights = np.bincount(bins, weights, minlength=profile.n_bins)
        total = float(bin_weights.sum())
        size = total if weights is None else size_of(weights, schema.weights_are_counts)
        shares = tuple(short(weight / total) for weight in bin_weights)
        return replace(profile, shares=shares, size=round(size, 3))

    names = list(names)
    n_cells = sum(len(series[name]) for name in names)
    return dict(zip(names, map_columns(profile_column, names, n_cells), strict=True))
