"""Columns that cannot serve in a rule or that look like leaks, and levels too rare to name."""

import re
from dataclasses import replace
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np
import pandas as pd

from rulekit._utils.values import NUMERAL, Floats, as_labels, as_numbers, name_words, spell
from rulekit.learning.fitting import CodedTable
from rulekit.learning.induction.binning import SAMPLE_ROWS, sample_rows
from rulekit.learning.induction.criteria import TIE, entropy
from rulekit.learning.induction.settings import TreeSettings
from rulekit.learning.induction.stumps import stumps
from rulekit.provenance import LeftOut
from rulekit.schema import Column

WIDE = 30  # levels; the rare ones of a wider column are pooled
_MOST_LEVELS = 60
_FEWEST_DISTINCT = 10
_GLANCE = 1_000  # rows that settle most questions about a long column
_UNLIKELY_REPEATS = 25
_IDENTIFIER_NAME = re.compile(
    r"^(id|unnamed|rownames?)\b|\b(id|key|ref|reference|number|no|num|nr|index|row)$|[编序]号$"
)
_LEAK_GAIN = 0.5  # of the outcome's entropy
_LEAK_PURITY, _LEAK_CAPTURE, _LEAK_ROWS = 0.99, 0.2, 30


def not_a_predictor(column: Column, series: pd.Series, counts: Floats | None) -> LeftOut | None:
    """Whether the column names or describes single rows. `counts` are frequency weights."""
    if column.kind == "number":
        return (
            "identifier"
            if _is_serial_number(column.name, as_numbers(series).values, counts)
            else None
        )
    cells = as_labels(series)
    totals = cells.totals(counts)
    n_distinct = np.count_nonzero(totals)
    if n_distinct < _FEWEST_DISTINCT or n_distinct <= totals.sum() / 2:
        return None
    words = np.mean([len(each.split()) for each in cells.spellings[:_GLANCE]])
    return "free_text" if words > 2 else "identifier"


def _is_serial_number(name: str, values: Floats, counts: Floats | None) -> bool:
    if (np.nan_to_num(values[:_GLANCE]) % 1).any():
        return False
    known = np.isfinite(values)
    values = values[known]
    n_rows = len(values) if counts is None else counts[known].sum()
    named_so = bool(_IDENTIFIER_NAME.search(name_words(name)))
    if not named_so and len(np.unique(values[:_GLANCE])) < len(values[:_GLANCE]):
        return False
    n_distinct = len(np.unique(values))
    if n_distinct < _FEWEST_DISTINCT or (values % 1).any():
        return False
    if named_so:
        return bool(n_distinct > n_rows / 2)
    # A quantity with this many rows in this range would repeat a value many times over.
    expected_repeats = n_rows**2 / 2 / (float(values.max()) - float(values.min()))
    return bool(n_distinct >= n_rows and expected_repeats >= _UNLIKELY_REPEATS)


def is_constant(column: Column, series: pd.Series, weights: Floats | None, floor: float) -> bool:
    """One value, and fewer than `floor` blanks to set against it."""
    if column.kind == "number":
        values = as_numbers(series).values
        if any(np.fmin.reduce(part) < np.fmax.reduce(part) for part in (values[:_GLANCE], values)):
            return False
    cells = as_labels(series)
    totals = cells.totals(weights)
    blanks = (len(series) if weights is None else weights.sum()) - totals.sum()
    n_values = min(np.count_nonzero(totals), len(column.levels) + 1 if column.pooled else np.inf)
    return bool(n_values + (blanks >= floor - TIE) < 2)


def with_seen_levels(
    column: Column, series: pd.Series, weights: Floats | None, leaf_floor: float
) -> Column:
    """Drop levels that no row has and, in a wide column, pool those under half a leaf."""
    cells = as_labels(series)
    totals = dict(zip(cells.spellings, cells.totals(weights).tolist(), strict=True))
    seen = [level for level in column.levels if totals[level]]
    if len(seen) <= WIDE:
        return replace(column, levels=tuple(seen))
    commonest = sorted(seen, key=lambda level: -totals[level])[:_MOST_LEVELS]
    common = {level for level in commonest if totals[level] >= max(leaf_floor / 2, 5)}
    levels = tuple(level for level in seen if level in common)
    return replace(column, levels=levels, pooled=len(levels) < len(seen))


def numbers_held_as_text(series: pd.Series) -> str | None:
    """A message if a text column has the many values of a quantity, naming any stray cell."""
    spellings = as_labels(series).spellings
    numerals = [each for each in spellings if NUMERAL.fullmatch(each)]
    if len(numerals) <= max(WIDE, 0.9 * len(spellings)) or any(
        re.match("0[0-9]", each) for each in numerals
    ):
        return None
    stray = next((each for each in spellings if not NUMERAL.fullmatch(each)), None)
    cause = "is stored as text" if stray is None else f'has "{stray}" among them'
    return (
        f'Column "{series.name}" holds numbers but {cause}, so it was not used as a number. '
        "Convert it if it is a quantity, or declare it categorical."
    )


def suspicious_columns(table: CodedTable, settings: TreeSettings) -> tuple[str, ...]:
    """Columns of which one split gives away most of the outcome, or isolates the rarer class."""
    data = replace(table.data, class_weights=None)
    total = data.mass(data.all_rows())
    floor = settings.leaf_floor(total.sum())
    if len(data.classes) > SAMPLE_ROWS:
        floor *= SAMPLE_ROWS / len(data.classes)
        data = data.subset(sample_rows(len(data.classes)))
        total = data.mass(data.all_rows())
    in_two = TreeSettings(categorical_split="binary", min_samples_leaf=max(floor, 1))
    rarest = total.argmin()
    found = []
    for feature, stump in stumps(data, in_two).items():
        rare = stump.masses[:, rarest]
        isolates = (rare >= _LEAK_PURITY * stump.masses.sum(1)) & (
            rare >= max(_LEAK_CAPTURE * total[rarest], _LEAK_ROWS)
        )
        if stump.gain > max(_LEAK_GAIN * entropy(total[:, None])[0], TIE) or isolates.any():
            found.append(table.columns[feature].name)
    return tuple(found)


def glance(column: Column, series: pd.Series) -> Floats:
    """A sample of a numeric column's quantities."""
    values = as_numbers(
        series.iloc[sample_rows(len(series))] if len(series) > SAMPLE_ROWS else series
    ).values
    return values[np.isfinite(values) & ~np.isin(values, column.special)]


def typical_range(quantities: Floats) -> tuple[float, float] | None:
    """Rounded outwards to one digit, so that it gives away no applicant's value."""
    if len(quantities) < _LEAK_ROWS:
        return None
    low, high = np.quantile(quantities, [0.01, 0.99], method="nearest").tolist()
    down, up = (Context(prec=1, rounding=way) for way in (ROUND_FLOOR, ROUND_CEILING))
    ends = float(down.create_decimal(repr(low))), float(up.create_decimal(repr(high)))
    return ends if np.isfinite(ends).all() else None


def likely_codes(quantities: Floats) -> tuple[float, ...]:
    """A few common negative whole numbers in a positive quantity, or a far top such as 999."""
    distinct, counts = np.unique(quantities, return_counts=True)
    if np.count_nonzero(distinct >= 0) < _FEWEST_DISTINCT + 2:
        return ()
    negative = distinct < 0
    suspect = negative & (negative.sum() <= 3) & (distinct % 1 == 0)
    suspect[-1] = (
        bool(re.fullmatch("9+[5-9]", spell(distinct[-1]))) and distinct[-1] > 2 * distinct[-3]
    )
    return tuple(distinct[suspect & (counts >= max(5, len(quantities) / 1000))].tolist())
