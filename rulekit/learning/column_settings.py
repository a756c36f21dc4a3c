"""Fills in a column's description, from the settings, from its file and from its training values.

That is its codes and words, its format and its accepted range, and the figures that a book keeps
of each column that it uses.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.dates import is_date_column
from rulekit._utils.thresholds import rounded_outwards, with_room
from rulekit._utils.values import (
    Floats,
    as_labels,
    as_numbers,
    has_number_dtype,
    sorted_levels,
    spell,
)
from rulekit._utils.weights import loan_rows
from rulekit.book.column_styles import ColumnStyle
from rulekit.errors import RulekitError, keyword, quoted, suggestion, warn
from rulekit.induction.features import SAMPLE_ROWS, sample_rows
from rulekit.learning.pooling import FEWEST_LOANS, MANY_LEVELS
from rulekit.learning.settings import Settings
from rulekit.model.profiles import profile_columns
from rulekit.model.schema import MOST_PLACES, Column, Limits, NumberFormat
from rulekit.scoring.rule_book import RuleBook

_MIN_ROWS_FOR_RANGE = 30
_TYPICAL_QUANTILES = (0.01, 0.99)
_ROWS_FOR_PLACES = 10_000
_MAX_FRACTIONAL = 1e15  # no float above this has decimals


def with_settings(column: Column, settings: Settings) -> Column:
    """Add what the settings say of the column: its order, codes, direction and words."""
    name = column.name
    if name in settings.ordered:
        if unlisted := [level for level in column.levels if level not in settings.ordered[name]]:
            raise RulekitError(
                f'`ordered=` does not list {quoted(unlisted)}, found in "{name}". List every level.'
            )
        column = replace(column, levels=settings.ordered[name], ordered=True)
    if column.kind == "number" and name in (*settings.open, *settings.closed):
        raise RulekitError(
            f'`open=` and `closed=` are for categories, but "{name}" is a number. If it holds '
            f"codes, add {keyword('categorical', [name])}."
        )
    if column.kind == "number":
        column = replace(column, special=settings.codes_of(name), words=settings.words_of(name))
    elif name in settings.special or name in settings.units:
        setting = "special" if name in settings.special else "units"
        raise RulekitError(f'`{setting}=` is for numbers, but "{name}" is a category.')
    elif name in settings.monotone and settings.direction_of(name) and not column.ordered:
        raise RulekitError(
            f'`monotone=` needs an order, but "{name}" is a category. List its levels in '
            "`ordered=`."
        )
    return replace(
        column,
        # A pattern passes over the categories that have no order.
        monotone=settings.direction_of(name) if column.kind == "number" or column.ordered else None,
        label=settings.labels.get(name, ""),
        unit=settings.units.get(name, ""),
        value_labels=_value_labels(column, settings),
    )


def _levels_or_codes(column: Column) -> tuple[str, ...]:
    return column.levels or tuple(spell(column.as_given(code)) for code in column.special)


def _value_labels(column: Column, settings: Settings) -> tuple[tuple[str, str], ...]:
    name = column.name
    values = _levels_or_codes(column)
    own_labels = settings.value_labels.get(name, {})
    for value in own_labels:
        if value in values:
            continue
        if column.kind == "number":
            raise RulekitError(
                f'`value_labels=` names {value}, which is no special code of "{name}".'
            )
        hint = suggestion(value, values)
        warn(f'`value_labels=` names "{value}", which is not a level of "{name}". {hint}')
    labels = {**settings.value_labels.get("*", {}), **own_labels}
    return tuple((value, labels[value]) for value in values if value in labels)


def with_seen_codes(column: Column, cells: pd.Series) -> Column:
    """Set apart the special codes that no row has, since nothing can be learned of them."""
    if not column.special:
        return column
    values = as_numbers(cells, column.words).values
    seen = tuple(code for code in column.special if (values == code).any())
    # A word that is dropped is text again, and so is unknown too.
    unseen = set(column.special).difference(seen, dict(column.words).values())
    words = tuple((word, code) for word, code in column.words if code in seen)
    return replace(column, special=seen, words=words, unseen_codes=tuple(sorted(unseen)))


def with_style(column: Column, cells: pd.Series, style: ColumnStyle) -> Column:
    """Add the format of a column's numbers, and the file's labels where the settings give none."""
    if column.kind == "number" and (written := _number_format(column, cells)):
        written = replace(written, decimal=style.decimal)
        # Numbers that go beyond the file's were rescaled, as by multiplying by 100.
        if style.symbol and not (np.abs(_sample_quantities(column, cells)) > style.greatest).any():
            written = replace(written, symbol=style.symbol)
        column = replace(column, format=written)
    return with_file_words(column, style)


def with_file_words(column: Column, style: ColumnStyle) -> Column:
    labels = {**style.value_labels, **dict(column.value_labels)}
    values = _levels_or_codes(column)
    return replace(
        column,
        label=column.label or style.label,
        value_labels=tuple((value, labels[value]) for value in values if value in labels),
    )


def with_accepted_range(
    column: Column, cells: pd.Series, given: Mapping[str, Limits] | None = None
) -> Column:
    """Add the range that was `given` for a column or for "*", or else training's with room."""
    given = given or {}
    if column.kind == "category":
        if column.name in given:
            raise RulekitError(
                f'`accepted_range=` is for numbers, but "{column.name}" is a category.'
            )
        return column
    values = as_numbers(cells).values
    if limits := given.get(column.name, given.get("*")):
        column = replace(column, accepted_range=limits)
        if (is_beyond := column.is_beyond(values)).any():
            raise RulekitError(
                f'"{column.name}" is {spell(values[is_beyond][0])} in training, which is outside '
                "its `accepted_range=`. Widen the range, or leave such loans out."
            )
        return column
    if column.format is None:
        return column
    # Training may itself hold an infinity, as a ratio does after a division by zero.
    low, high = (
        None if np.isinf([end, extreme.reduce(values)]).any() else end
        for end, extreme in zip(with_room(*column.format.extent), (np.fmin, np.fmax), strict=True)
    )
    return replace(column, accepted_range=(low, high))


def spare_column(name: str, cells: pd.Series, settings: Settings) -> Column | None:
    """Describe an excluded column so that an override could use it, if it is fit for that."""
    if has_number_dtype(cells) and name not in settings.categorical:
        return with_seen_codes(with_settings(Column(name, "number"), settings), cells)
    try:
        labels = as_labels(cells)
    except RulekitError:
        return None
    if not 0 < len(labels.spellings) <= MANY_LEVELS or is_date_column(cells):
        return None
    sizes = labels.totals_by_level().items()
    common = sorted_levels(level for level, size in sizes if size >= FEWEST_LOANS)
    return Column(name, "category", common, label=settings.labels.get(name, "")) if common else None


def _sample_quantities(column: Column, series: pd.Series) -> Floats:
    """Return a column's finite values that are not special codes. A long column is sampled."""
    if len(series) > SAMPLE_ROWS:
        series = series.iloc[sample_rows(len(series))]
    values = as_numbers(series).values
    return values[np.isfinite(values) & ~np.isin(values, column.special)]


def typical_range(quantities: Floats) -> tuple[float, float] | None:
    """Return the range from the 1st to the 99th percentile, if there are enough rows.

    Its ends are rounded outwards to one digit, so that they give away no applicant's value.
    """
    if len(quantities) < _MIN_ROWS_FOR_RANGE:
        return None
    low, high = np.quantile(quantities, _TYPICAL_QUANTILES, method="nearest").tolist()
    return _round_outwards(low, high)


def _number_format(column: Column, series: pd.Series) -> NumberFormat | None:
    """Describe a column's quantities, as far as that can be done without its file."""
    values = as_numbers(series).values
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if column.special or not np.isfinite([low, high]).all():
        values = values[np.isfinite(values) & ~np.isin(values, column.special)]
        if not len(values):
            return None
        low, high = values.min(), values.max()
    extent = _round_outwards(float(low), float(high))
    if extent is None:
        return None
    sample = values[:: len(values) // _ROWS_FOR_PLACES + 1]
    sample = sample[np.abs(sample) < _MAX_FRACTIONAL]  # this drops the blanks too
    places = _decimal_places(sample)
    if places < MOST_PLACES and len(sample) < len(values):
        # A file's fraction is judged by the places, so none in training may be missed.
        places = max(places, _decimal_places(values[(values > 0) & (values < 1)]))
    n_fractions = np.count_nonzero((sample > 0) & (sample < 1))
    share = n_fractions / (np.count_nonzero(sample) or 1)
    return NumberFormat(extent, places, fractions=round(float(share), 2))


def _decimal_places(values: Floats) -> int:
    places = 0
    while places < MOST_PLACES and (np.round(values, places) != values).any():
        places += 1
    return places


def _round_outwards(low: float, high: float) -> tuple[float, float] | None:
    """Round a range's ends outwards to one digit. It is None if that leaves the floats."""
    ends = rounded_outwards(low, high)
    return ends if np.isfinite(ends).all() else None


def with_column_figures(
    book: RuleBook, series: Mapping[str, pd.Series], weights: Floats | None
) -> RuleBook:
    """Add the typical range and the profile of each column in use that lacks them."""
    used, tested = book.columns_in_use, book.tested_columns
    loans = loan_rows(weights, book.schema.weights_are_counts)

    def with_range(column: Column) -> Column:
        if column.kind != "number" or column.name not in used or column.typical:
            return column
        quantities = _sample_quantities(column, series[column.name].iloc[loans])
        return replace(column, typical=typical_range(quantities))

    schema = book.schema.with_each(with_range)
    lacking = [name for name in tested if name not in book.profiles]
    profiles = {**book.profiles, **profile_columns(schema, lacking, series, weights)}
    return replace(book, schema=schema, profiles={name: profiles[name] for name in tested})
