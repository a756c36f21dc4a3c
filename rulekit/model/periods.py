"""This module groups a table's rows by the month of a date column, or by segment."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from rulekit._utils.cells import DistinctCells
from rulekit._utils.dates import holds_segments, read_dates
from rulekit._utils.values import Indices, as_labels, named_columns, require_columns, sorted_levels
from rulekit.errors import RulekitError
from rulekit.model.tally import ALL

NO_DATE = "no date"
NO_SEGMENT = "(blank)"
_MOST_SEGMENTS = 100
_MONTH = re.compile(r"\d{4}-\d\d")


def rows_by_group(table: pd.DataFrame, by: str) -> dict[str, Indices]:
    """Give the positions of the rows in each month of the column `by`, or in each segment.

    Months are spelt like "2025-01". Groups come in order, and blanks last.
    """
    columns = named_columns(table)
    require_columns([by], columns, "for by")
    if not holds_segments(columns[by]):
        return _rows_by_month(columns[by])
    labels = as_labels(columns[by])
    names = [name for name, n in labels.totals_by_level().items() if n]
    refuse_too_many(len(names), by)
    groups: dict[str, Indices] = {}
    for name in sorted_levels(names):
        is_taken = name in (ALL, NO_DATE, NO_SEGMENT)
        groups[f'"{name}"' if is_taken else name] = np.flatnonzero(labels.among([name]))
    if labels.blank.any():
        groups[NO_SEGMENT] = np.flatnonzero(labels.blank)
    return groups


def are_segments(groups: Iterable[str]) -> bool:
    """Tell from the names of some groups whether they are segments, and not months."""
    return any(name not in (ALL, NO_DATE) and not _MONTH.fullmatch(name) for name in groups)


def united_groups(groups: Iterable[str], by: str) -> dict[str, str]:
    """Map the groups of several tables, in order, to their names in all the tables together.

    Only a table whose `by` is all blank needs a new name, as it cannot show which kind it holds.
    """
    found = set(groups)
    if not are_segments(found):
        return {name: name for name in sorted(found)}
    segments = sorted_levels(found - {NO_DATE, NO_SEGMENT})
    if any(map(_MONTH.fullmatch, segments)):
        stray = next(name for name in segments if not _MONTH.fullmatch(name))
        raise RulekitError(f'"{by}" holds dates, and also "{stray}". Correct or empty such cells.')
    refuse_too_many(len(segments), by)
    blanks = dict.fromkeys(sorted(found & {NO_DATE, NO_SEGMENT}), NO_SEGMENT)
    return {name: name for name in segments} | blanks


def refuse_too_many(n_segments: int, by: str) -> None:
    if n_segments > _MOST_SEGMENTS:
        raise RulekitError(
            f'"{by}" has {n_segments:,} different values. To group by it, it must hold dates, or '
            f"at most {_MOST_SEGMENTS} segments."
        )


def _rows_by_month(dates: pd.Series) -> dict[str, Indices]:
    if pd.api.types.is_datetime64_any_dtype(dates.dtype):
        timestamps = dates.dt.tz_localize(None).to_numpy("datetime64[s]")
    else:
        timestamps = read_dates(DistinctCells.from_column(dates), None, "The table", declared=True)
    months, month_of_row = np.unique(timestamps.astype("datetime64[M]"), return_inverse=True)
    month_ends = np.cumsum(np.bincount(month_of_row))
    groups = np.split(np.argsort(month_of_row, kind="stable"), month_ends[:-1])
    names = [NO_DATE if np.isnat(month) else str(month) for month in months]
    return dict(zip(names, groups, strict=False))  # an empty table has one group and no month
