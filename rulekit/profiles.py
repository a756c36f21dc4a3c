"""How a column's values were spread in training, so that later rows can be set against it."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulekit._utils.threads import map_columns
from rulekit._utils.thresholds import roundest
from rulekit._utils.values import Floats, Indices, Labels, as_labels, as_numbers, spell
from rulekit.counts import size_of
from rulekit.errors import RulekitError
from rulekit.schema import Column, Schema

BLANK, STRANGE, FIRST_KNOWN = 0, 1, 2
_MOST_SORTED = 20_000


@dataclass(frozen=True)
class Profile:
    """A column's bins: blank, new or unreadable, each level or code, then each range of numbers.

    A range includes its upper edge. `shares` are training's, from `size` effective rows.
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
        """Whether it is a whole, counted profile of such a column."""
        edges = list(self.edges or ())
        return (
            (self.edges is None) == (column.kind == "category")
            and not (self.codes if self.edges is None else self.levels)
            and edges == sorted(set(edges))
            and abs(sum(self.shares) - 1) < 1e-3
            and 0 < self.size < 1e18
        )

    @property
    def first_range(self) -> int:
        return FIRST_KNOWN + len(self.levels) + len(self.codes)

    @property
    def n_bins(self) -> int:
        return self.first_range + (0 if self.edges is None else len(self.edges) + 1)

    def bins(self, column: Column, series: pd.Series) -> Indices:
        cells = column.read(series)
        if isinstance(cells, Labels):
            position = {each: index for index, each in enumerate(self.levels, FIRST_KNOWN)}
            known = [position.get(each, STRANGE) for each in cells.spellings]
            return np.array([*known, BLANK])[cells.codes]
        values = np.ascontiguousarray(cells.values)
        found = np.full(len(values), self.first_range, np.min_scalar_type(self.n_bins))
        for edge in self.edges or ():
            found += values > edge
        for index, code in enumerate(self.codes, FIRST_KNOWN):
            found[values == code] = index
        found *= ~np.isnan(values)
        if cells.text is not None:
            found[cells.text] = STRANGE
        return found


def empty_profile(column: Column, series: pd.Series, n_ranges: int = 10) -> Profile:
    """Bins for a column. Ranges are about equally full, and have round edges."""
    if column.kind == "category":
        return Profile(column.levels or tuple(map(spell, as_labels(series).spellings)))
    rows = np.random.default_rng(0).integers(len(series), size=_MOST_SORTED)
    values = as_numbers(series.iloc[rows] if len(series) > _MOST_SORTED else series).values
    codes = (*column.special, *column.unseen_codes)
    values = np.sort(values[np.isfinite(values) & ~np.isin(values, codes)])
    edges = set()
    for part in range(1, n_ranges if len(values) else 0):
        # Anywhere within a hundredth of the rows will do, so that an edge is nobody's own value.
        at, slack = (len(values) - 1) * part // n_ranges, len(values) // 100
        below = values[max(at - slack, 0)]
        above = values[values > values[min(at + slack, len(values) - 1)]]
        if len(above) or values[0] < below:
            low = below if len(above) else values[values < below][-1]
            edges.add(roundest(low, above[0] if len(above) else below))
    return Profile((), column.special, tuple(sorted(edges)), not (values % 1).any())


def profile_columns(
    schema: Schema, names: Iterable[str], series: Mapping[str, pd.Series], weights: Floats | None
) -> dict[str, Profile]:
    def profiled(name: str) -> Profile:
        profile = empty_profile(schema[name], series[name])
        masses = np.bincount(profile.bins(schema[name], series[name]), weights, profile.n_bins)
        whole = float(masses.sum())
        size = whole if weights is None else size_of(weights, schema.weights_are_counts)
        shares = tuple(float(f"{each / whole:.6g}") for each in masses)
        return replace(profile, shares=shares, size=round(size, 3))

    wanted = list(names)
    cells = sum(len(series[name]) for name in wanted)
    return dict(zip(wanted, map_columns(profiled, wanted, cells), strict=True))
