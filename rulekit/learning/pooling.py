"""Decides what becomes of a category's rare levels.

In a wide column they are pooled as "any other", and the column is found to be open or closed. Text
that few loans hold may also be a person's name or a remark about them. So a book keeps such a
level only in a column that its rules use, and then only as `listable_levels` allows.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple, Self

import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.near_matches import NON_LEVEL_KEYS, levels_by_near_key, near_key
from rulekit._utils.values import Floats, as_labels, fold, printable, sorted_levels
from rulekit.book.data import AnyBook
from rulekit.learning.manual_bins import groups_in
from rulekit.learning.settings import Settings
from rulekit.model.schema import Column, Schema

LoansByLevel = Mapping[str, float]  # the number of loans that hold each level

MANY_LEVELS = 30  # a column with more levels is wide, and its rare ones are pooled
_MAX_NAMED_LEVELS = 60
_MIN_LEVEL_ROWS = 5
# A level that fewer loans hold may be personal. It is listed only if the column has few levels.
FEWEST_LOANS = 10
_MOST_LEVELS_TO_LIST_ALL = 200
# Even there, one that reads like a remark, an email or a phone number is left out, unless the table
# is so small that every level is rare.
_PERSONAL = re.compile(r"(\w+\W+){3}\w|\w@\w|\d{7}")
_FEWEST_IN_A_PORTFOLIO = 400

# The share of rows whose level occurs once estimates how often a new level will come (Good and
# Turing). New levels are normal from this share, if this many levels show it.
_MIN_NEW_SHARE = 0.01
_MIN_SINGLE_LEVELS = 20

_MAX_SPELLING_CHARACTERS = 20_000  # so that a column's spellings fit in one cell of a workbook
_SEPARATOR_CHARACTERS = 4  # the allowance for punctuation around a spelling and its level


class LevelSizes(NamedTuple):
    """The weight of each of a category's levels, and the number of its loans."""

    weights: Mapping[str, float]
    loans: LoansByLevel

    @classmethod
    def of(cls, cells: pd.Series, weights: Floats | None, frequencies: Floats | None) -> Self:
        """Add up each cell's weight, and how many loans it stands for. None is 1 for each."""
        labels = as_labels(cells)
        totals = labels.totals_by_level(weights)
        return cls(
            totals, totals if frequencies is weights else labels.totals_by_level(frequencies)
        )


def with_seen_levels(
    column: Column,
    sizes: LevelSizes,
    settings: Settings,
    leaf_floor: float,
    file_spellings: Mapping[str, str],
) -> Column:
    """Drop levels that no row has and, in a wide column, pool those under half a leaf.

    `file_spellings` are those that were merged as the file was read, each with its level.
    """
    totals, loans = sizes
    seen = [level for level in column.levels if totals[level]]
    is_asked_for = column.name in (*settings.closed, *settings.keep)
    listable = set(seen if is_asked_for else listable_levels(loans))
    named = [level for level in seen if level in listable]
    if len(seen) > MANY_LEVELS:
        named = _common_levels(named, totals, leaf_floor)
    # A level that the user has put in a group is never pooled, however rare it is.
    kept = set(named).union(*groups_in(settings.bins.get(column.name, ())))
    named = [level for level in seen if level in kept]
    if len(named) == len(seen) and column.name not in settings.open:
        return replace(column, levels=tuple(seen))

    is_open = column.name in settings.open
    if not is_open and column.name not in settings.closed:
        is_open = _are_new_levels_normal(loans)
    # A rare level that resembles a named one is never "any other". If it differs only in case or
    # outer spaces it is another spelling, and otherwise it stays unknown.
    named_by_key = levels_by_near_key(named)
    rare, spellings = [], dict(file_spellings)
    for level in sorted(set(seen).difference(named)):
        key = near_key(level)
        if key in named_by_key:
            spellings[level] = named_by_key[key]
        elif key in NON_LEVEL_KEYS or (level in listable and not is_open):
            rare.append(level)  # an open column lists only those that would otherwise be refused
    return replace(
        column,
        levels=tuple(named),
        rare_levels=tuple(rare),
        pooled=is_open,
        screened=True,
        spellings=_kept_spellings(spellings, {level: totals[level] for level in named}),
    )


def listable_levels(loans: LoansByLevel) -> list[str]:
    """List the levels that a book may hold, given the number of loans with each."""
    seen = [level for level, n_loans in loans.items() if n_loans]
    is_wide = len(seen) > _MOST_LEVELS_TO_LIST_ALL
    if not is_wide and sum(loans.values()) < _FEWEST_IN_A_PORTFOLIO:
        return seen
    return [
        level
        for level in seen
        if loans[level] >= FEWEST_LOANS or not (is_wide or _PERSONAL.search(level))
    ]


def with_file_spellings(
    column: Column, series: pd.Series, file_spellings: Mapping[str, str]
) -> Column:
    """Have a wide column remember the spellings of all that it names, a policy's levels too."""
    if not (column.screened and file_spellings):
        return column
    totals = as_labels(series).totals_by_level()
    sizes = {level: totals.get(level, 0) for level in column.levels}
    spellings = {**file_spellings, **dict(column.spellings)}
    return replace(column, spellings=_kept_spellings(spellings, sizes))


def _common_levels(seen: list[str], totals: Mapping[str, float], leaf_floor: float) -> list[str]:
    commonest = set(sorted(seen, key=lambda level: -totals[level])[:_MAX_NAMED_LEVELS])
    min_weight = max(leaf_floor / 2, _MIN_LEVEL_ROWS)
    return [level for level in seen if level in commonest and totals[level] >= min_weight]


def _are_new_levels_normal(loans: LoansByLevel) -> bool:
    n_single = sum(n_loans == 1 for n_loans in loans.values())
    return n_single >= max(_MIN_SINGLE_LEVELS, _MIN_NEW_SHARE * sum(loans.values()))


def _kept_spellings(
    spellings: Mapping[str, str], sizes: Mapping[str, float]
) -> tuple[tuple[str, str], ...]:
    """Keep the spellings of the named levels, the commonest first, until the room is used up."""
    pairs = [
        (spelling, level)
        for spelling, level in sorted(spellings.items())
        if level in sizes
        and spelling not in sizes
        and fold(spelling) == fold(level)
        and printable(spelling) == spelling
    ]
    kept = []
    n_characters = 0
    for spelling, level in sorted(pairs, key=lambda pair: -sizes[pair[1]]):
        n_characters += len(spelling) + len(level) + _SEPARATOR_CHARACTERS
        if n_characters > _MAX_SPELLING_CHARACTERS:
            break
        kept.append((spelling, level))
    return tuple(sorted(kept))


def loans_by_level(
    schema: Schema, series: Mapping[str, pd.Series], weights: Floats | None
) -> dict[str, LoansByLevel]:
    """Count the loans of each level, in each of the schema's categories that is in `series`."""
    counts = weights if schema.weights_are_counts else None
    return {
        column.name: as_labels(series[column.name]).totals_by_level(counts)
        for column in schema.all_columns
        if column.kind == "category" and column.name in series
    }


def without_rare_text(book: AnyBook, loans: Mapping[str, LoansByLevel]) -> AnyBook:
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


def with_rare_text(book: AnyBook, loans: Mapping[str, LoansByLevel]) -> Schema:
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


def with_rare_text_hidden(column: Column, loans: LoansByLevel) -> Column:
    """Label each rare level by a number, for a page that lists all of a column's levels."""
    rare = _rare_levels(column, loans)
    labels = {level: _("rare level {n}", n=n) for n, level in enumerate(rare, start=1)}
    return replace(column, value_labels=tuple((dict(column.value_labels) | labels).items()))


def _rare_levels(column: Column, loans: LoansByLevel) -> dict[str, None]:
    """A band or a grade is nobody's own, and nor is a level that the analyst has listed."""
    impersonal = {"True", "False", *column.ranked_levels}.union(*column.groups)
    levels = (level for level in column.levels if level not in impersonal)
    return dict.fromkeys(level for level in levels if loans.get(level, 0) < FEWEST_LOANS)


def _without(levels: Iterable[str], dropped: Mapping[str, None]) -> tuple[str, ...]:
    return tuple(level for level in levels if level not in dropped)
