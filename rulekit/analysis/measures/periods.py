"""This module groups a table's rows by the month of a date column."""

import numpy as np
import pandas as pd

from rulekit._utils.values import Indices, named_columns, require_columns
from rulekit.io.tables.dates import read_dates
from rulekit.io.tables.grid import DistinctCells

NO_DATE = "no date"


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
