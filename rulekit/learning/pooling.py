"""The rare levels of a wide category are pooled here, and it is found to be open or closed."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import pandas as pd

from rulekit._utils.near_matches import NON_LEVEL_KEYS, levels_by_near_key, near_key
from rulekit._utils.values import Floats, Labels, as_labels, fold, printable
from rulekit.learning.manual_bins import groups_in
from rulekit.learning.settings import Settings
from rulekit.model.schema import Column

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


class Sizes(NamedTuple):
    """The weight of each of a column's cells, and how many loans it stands for. None is 1 each."""

    weights: Floats | None
    frequencies: Floats | None


def with_seen_levels(
    column: Column,
    series: pd.Series,
    sizes: Sizes,
    settings: Settings,
    leaf_floor: float,
    file_spellings: Mapping[str, str],
) -> Column:
    """Drop levels that no row has and, in a wide column, pool those under half a leaf.

    `file_spellings` are those that were merged as the file was read, each with its level.
    """
    cells = as_labels(series)
    totals = cells.totals_by_level(sizes.weights)
    seen = [level for level in column.levels if totals[level]]
    loans = cells.totals_by_level(sizes.frequencies)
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
        is_open = _are_new_levels_normal(cells, sizes.frequencies)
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


def listable_levels(loans: Mapping[str, float]) -> list[str]:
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


def _are_new_levels_normal(cells: Labels, counts: Floats | None) -> bool:
    sizes = cells.totals(counts)
    n_single = int((sizes == 1).sum())
    return n_single >= max(_MIN_SINGLE_LEVELS, _MIN_NEW_SHARE * float(sizes.sum()))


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
