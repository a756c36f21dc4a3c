"""Text that few loans hold may be a person's name or a remark about them, so outputs leave it out.

A book keeps such a level only in a column that its rules use, and then only as `pooling` allows.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.near_matches import NON_LEVEL_KEYS, near_key
from rulekit._utils.values import Floats, as_labels, sorted_levels
from rulekit.book.data import AnyBook
from rulekit.learning.pooling import FEWEST_LOANS, listable_levels
from rulekit.model.schema import Column, Schema

Loans = Mapping[str, float]  # the number of loans that hold each level


def loans_by_level(
    schema: Schema, series: Mapping[str, pd.Series], weights: Floats | None
) -> dict[str, Loans]:
    """Count the loans of each level, in each of the schema's categories that is in `series`."""
    counts = weights if schema.weights_are_counts else None
    return {
        column.name: as_labels(series[column.name]).totals_by_level(counts)
        for column in schema.all_columns
        if column.kind == "category" and column.name in series
    }


def without_rare_text(book: AnyBook, loans: Mapping[str, Loans]) -> AnyBook:
    """Drop the rare levels of each column that the rules do not use."""
    used = book.columns_in_use

    def trimmed(column: Column) -> Column:
        if column.name in used or column.name not in loans:
            return column
        rare = _rare_levels(column, loans[column.name])
        return replace(
            column,
            levels=_without(column.levels, rare),
            outside_order=_without(column.outside_order, rare),
            rare_levels=tuple(e for e in column.rare_levels if near_key(e) in NON_LEVEL_KEYS),
            spellings=tuple(pair for pair in column.spellings if pair[1] not in rare),
            value_labels=tuple(pair for pair in column.value_labels if pair[0] not in rare),
        )

    schema = book.schema.with_each(trimmed)
    return book if schema == book.schema else replace(book, schema=schema)


def with_rare_text(book: AnyBook, loans: Mapping[str, Loans]) -> Schema:
    """Give the schema with the levels that `without_rare_text` dropped, for a split to use."""
    used = book.columns_in_use

    def restored(column: Column) -> Column:
        if column.name in used or column.name not in loans or column.pooled:
            return column
        known = {*column.known_levels, *dict(column.spellings)}
        dropped = [level for level in listable_levels(loans[column.name]) if level not in known]
        if not dropped or (column.ordered and not column.order_inferred):
            return column
        if column.screened:
            named = set(map(near_key, column.levels))
            rare = [level for level in dropped if near_key(level) not in named]
            return replace(column, rare_levels=tuple(sorted([*column.rare_levels, *rare])))
        column = column.naming(dropped)
        return column if column.ordered else replace(column, levels=sorted_levels(column.levels))

    return book.schema.with_each(restored)


def with_rare_text_hidden(column: Column, loans: Loans) -> Column:
    """Label each rare level by a number, for a page that lists all of a column's levels."""
    rare = _rare_levels(column, loans)
    labels = {level: _("rare level {n}", n=n) for n, level in enumerate(rare, start=1)}
    return replace(column, value_labels=tuple((dict(column.value_labels) | labels).items()))


def _rare_levels(column: Column, loans: Loans) -> dict[str, None]:
    """A band or a grade is nobody's own, and nor is a level that the analyst has listed."""
    impersonal = {"True", "False", *column.ranked_levels}.union(*column.groups)
    levels = (level for level in column.levels if level not in impersonal)
    return dict.fromkeys(level for level in levels if loans.get(level, 0) < FEWEST_LOANS)


def _without(levels: Iterable[str], dropped: Mapping[str, None]) -> tuple[str, ...]:
    return tuple(level for level in levels if level not in dropped)
