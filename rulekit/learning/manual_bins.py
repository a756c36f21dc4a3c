"""Checks the `bins` setting, and turns it into a column's permitted cuts or groups of levels."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.formatting import number
from rulekit._utils.validation import from_percent
from rulekit._utils.values import as_numbers, spell
from rulekit.errors import RulekitError, quoted, suggestion, warn
from rulekit.induction.features import edges_within
from rulekit.model.schema import Column

Cuts = tuple[float, ...]
Groups = tuple[tuple[str, ...], ...]
ManualBins = Mapping[str, Cuts | Groups]


def checked_bins(given: Any) -> ManualBins:
    """Convert what a user gave. A list that holds any list is groups, and any other is cuts."""
    if not isinstance(given, Mapping):
        raise RulekitError("`bins=` must give each column a list of cuts, or of groups of levels.")
    checked: dict[str, Cuts | Groups] = {}
    for column, entry in given.items():
        name = spell(column)
        if isinstance(entry, Mapping):
            raise RulekitError(
                f'`bins=` must give "{name}" a list of cuts, or of groups of levels.'
            )
        items = _as_list(entry)
        has_groups = any(map(_is_list, items))
        checked[name] = _checked_groups(name, items) if has_groups else _checked_cuts(name, items)
    return checked


def _is_list(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes)


def _as_list(value: Any) -> list[Any]:
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # so that the same call gives the same book.json
    return list(value) if _is_list(value) else [value]


def _checked_cuts(name: str, items: list[Any]) -> Cuts:
    cuts = []
    for item in items:
        try:
            cut = math.nan if isinstance(item, bool | np.bool_) else float(from_percent(item))
        except (TypeError, ValueError, OverflowError):
            cut = math.nan
        if math.isnan(cut):
            raise RulekitError(
                f'`bins=` gives "{name}" the cut "{item}", which is not a number. Write groups of '
                'levels as [["a", "b"], ["c"]], or in a flag as "a|b,c".'
            )
        if isinstance(item, str) and item.endswith("%"):
            cut = float(f"{cut:.15g}")  # dividing by 100 may have left a rounding error
        if cut in cuts:
            raise RulekitError(f'`bins=` gives "{name}" the cut {number(cut)} twice.')
        cuts.append(cut)
    # The edges that pandas.cut takes often begin and end with an infinity, which cuts nothing.
    return tuple(sorted(filter(math.isfinite, cuts)))


def _checked_groups(name: str, items: list[Any]) -> Groups:
    groups = [_as_list(item) for item in items]
    if not all(groups) or any(_is_list(level) for group in groups for level in group):
        raise RulekitError(f'`bins=` must give "{name}" groups that each list one or more levels.')
    if any(pd.isna(level) or not spell(level) for group in groups for level in group):
        raise RulekitError(
            f'`bins=` puts a blank in a group of "{name}". Leave it out: blanks have their own bin.'
        )
    spelt = tuple(tuple(map(spell, group)) for group in groups)
    for level, n_times in Counter(level for group in spelt for level in group).items():
        if n_times > 1:
            raise RulekitError(f'`bins=` names the level "{level}" of "{name}" twice.')
    return spelt


def groups_in(entry: Cuts | Groups) -> Groups:
    return tuple(group for group in entry if isinstance(group, tuple))


def with_manual_bins(column: Column, cells: pd.Series, entry: Cuts | Groups | None) -> Column:
    """Give a column, whose levels and codes are settled, the cuts or groups that `bins` has."""
    if entry is None:
        return column
    groups = groups_in(entry)
    if column.kind == "number":
        if groups:
            raise RulekitError(
                f'`bins=` gives groups for "{column.name}", which is a number. Give cuts, or name '
                "it in `categorical=`."
            )
        return _with_cuts(column, cells, tuple(cut for cut in entry if isinstance(cut, float)))
    if not groups:
        raise RulekitError(
            f'"{column.name}" is a category, so `bins=` must give it groups of levels, not cuts.'
        )
    return _with_groups(column, groups)


def _with_cuts(column: Column, cells: pd.Series, cuts: Cuts) -> Column:
    useful = edges_within(np.array(cuts), as_numbers(cells).values, column.special)
    if idle := [number(cut) for cut in cuts if cut not in useful]:
        warn(
            f'`bins=` cuts "{column.name}" at {", ".join(idle)}, where every training row is on '
            "one side. No rule will cut there."
        )
    return replace(column, cuts=cuts)


def _with_groups(column: Column, groups: Groups) -> Column:
    """A level that training never had stays unknown, even if a group names it."""
    known = set(column.levels)
    if unseen := [level for group in groups for level in group if level not in known]:
        hint = suggestion(unseen[0], column.levels)
        warn(
            f'`bins=` names {quoted(unseen)}, which no training row has in "{column.name}". '
            f"An applicant with such a level is treated as having a new one. {hint}".rstrip()
        )
    seen = (tuple(level for level in group if level in known) for group in groups)
    groups = tuple(filter(None, seen))
    if broken := group_out_of_order(column, groups):
        raise RulekitError(
            f"`bins=` groups {quoted(broken)}, which are not neighbours in the order of "
            f'"{column.name}". Add the levels between them, or drop the order.'
        )
    return replace(column, groups=groups)


def group_out_of_order(column: Column, groups: Groups) -> tuple[str, ...] | None:
    """Find a group that skips a level of the column's order."""
    rank = {level: index for index, level in enumerate(column.ranked_levels)}
    for group in groups:
        ranks = [rank[level] for level in group if level in rank]
        if ranks and max(ranks) - min(ranks) >= len(ranks):
            return group
    return None
