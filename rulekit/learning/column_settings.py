"""A column gets here what the settings and its file say of it: codes, order, format and words."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.thresholds import with_room
from rulekit._utils.values import (
    as_labels,
    as_numbers,
    has_number_dtype,
    sorted_levels,
    spell,
)
from rulekit.errors import RulekitError, quoted, suggestion, warn
from rulekit.io.tables import ColumnStyle, is_date_column
from rulekit.learning import pooling, screening
from rulekit.learning.settings import Settings
from rulekit.model.schema import Column, Limits


def with_settings(column: Column, settings: Settings) -> Column:
    """Add what the settings say of the column: its order, codes, direction and words."""
    name = column.name
    if name in settings.ordered:
        if unlisted := [level for level in column.levels if level not in settings.ordered[name]]:
            raise RulekitError(f'ordered does not list {quoted(unlisted)}, found in "{name}".')
        column = replace(column, levels=settings.ordered[name], ordered=True)
    if column.kind == "number" and name in (*settings.open, *settings.closed):
        raise RulekitError(f'open and closed are for categories. Name "{name}" in categorical too.')
    if column.kind == "number":
        column = replace(column, special=settings.codes_of(name), words=settings.words_of(name))
    elif name in settings.special or name in settings.units:
        setting = "special" if name in settings.special else "units"
        raise RulekitError(f'{setting} is for numbers, but "{name}" is a category.')
    elif name in settings.monotone and not column.ordered:
        raise RulekitError(
            f'monotone needs an order, but "{name}" is a category. List its levels in ordered.'
        )
    return replace(
        column,
        monotone=settings.monotone.get(name),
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
            raise RulekitError(f'value_labels names {value}, which is no special code of "{name}".')
        hint = suggestion(value, values)
        warn(f'value_labels names "{value}", which is not a level of "{name}". {hint}')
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
    if column.kind == "number" and (written := screening.number_format(column, cells)):
        written = replace(written, decimal=style.decimal)
        if style.symbol and not _is_rescaled(column, cells, style):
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
            raise RulekitError(f'accepted_range is for numbers, but "{column.name}" is a category.')
        return column
    values = as_numbers(cells).values
    if limits := given.get(column.name, given.get("*")):
        column = replace(column, accepted_range=limits)
        if (is_beyond := column.is_beyond(values)).any():
            raise RulekitError(
                f'"{column.name}" is {spell(values[is_beyond][0])} in training, which is outside '
                "its accepted_range. Widen the range, or leave such loans out."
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


def _is_rescaled(column: Column, cells: pd.Series, style: ColumnStyle) -> bool:
    """Tell whether the table's numbers go beyond the file's, as after multiplying by 100."""
    return bool((np.abs(screening.sample_quantities(column, cells)) > style.greatest).any())


def spare_column(name: str, cells: pd.Series, settings: Settings) -> Column | None:
    """Describe an excluded column so that an override could use it, if it is fit for that."""
    if has_number_dtype(cells) and name not in settings.categorical:
        return with_seen_codes(with_settings(Column(name, "number"), settings), cells)
    try:
        labels = as_labels(cells)
    except RulekitError:
        return None
    if not 0 < len(labels.spellings) <= pooling.MANY_LEVELS or is_date_column(cells):
        return None
    sizes = labels.totals_by_level().items()
    common = sorted_levels(level for level, size in sizes if size >= pooling.FEWEST_LOANS)
    return Column(name, "category", common, label=settings.labels.get(name, "")) if common else None
