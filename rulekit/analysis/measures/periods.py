"""This module groups a table's rows by the month of a date column, or by segment."""

import numpy as np
import pandas as pd

from rulekit._utils.values import Indices, as_labels, named_columns, require_columns, sorted_levels
from rulekit.errors import RulekitError
from rulekit.io.tables.dates import is_date_column, read_dates
from rulekit.io.tables.grid import DistinctCells

NO_DATE = "no date"
NO_SEGMENT = "(blank)"
_MOST_SEGMENTS = 100


def rows_by_month(table: pd.DataFrame, by: str) -> dict[str, Indices]:
    """Give the positions of the rows in each month of the date column `by`.

    Months are spelt like "2025-01" and come in order. Any undated rows come last, as `NO_DATE`.
    """
    columns = named_columns(table)
    require_columns([by], columns, "with the dates")
    dates = columns[by]
    if pd.api.types.is_datetime64_any_dtype(dates.dtype):
        timestamps = dates.dt.tz_localize(None).to_numpy("datetime64[s]")
    else:
        timestamps = read_dates(DistinctCells.from_column(dates), None, "The table", declared=True)
    months, month_of_row = np.unique(timestamps.astype("datetime64[M]"), return_inverse=True)
    month_ends = np.cumsum(np.bincount(month_of_row))
    groups = np.split(np.argsort(month_of_row, kind="stable"), month_ends[:-1])
    names = [NO_DATE if np.isnat(month) else str(month) for month in months]
    return dict(zip(names, groups, strict=False))  # an empty table has one group and no month


def rows_by_group(table: pd.DataFrame, by: str) -> dict[str, Indices]:
    """Group the rows by month if `by` holds dates, and otherwise by its values, blanks last."""
    columns = named_columns(table)
    require_columns([by], columns, "for by")
    if is_date_column(columns[by]):
        return rows_by_month(table, by)
    labels = as_labels(columns[by])
    if len(labels.spellings) > _MOST_SEGMENTS:
        raise RulekitError(
            f'"{by}" has {len(labels.spellings):,} different values. To group by it, it must hold '
            f"dates, or at most {_MOST_SEGMENTS} segments."
        )
    groups = {
        name: np.flatnonzero(labels.among([name])) for name in sorted_levels(labels.spellings)
    }
    groups[NO_SEGMENT] = np.flatnonzero(labels.blank)
    return {name: rows for name, rows in groups.items() if len(rows)}
