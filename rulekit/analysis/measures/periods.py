"""Rows grouped by the month of a date column."""

import numpy as np
import pandas as pd

from rulekit._utils.values import Indices, named_columns, require_columns
from rulekit.io.tables.dates import read_dates
from rulekit.io.tables.grid import DistinctCells

NO_DATE = "no date"


def rows_by_month(table: pd.DataFrame, by: str) -> dict[str, Indices]:
    """Months are spelt 2025-01, and come in order, with any undated rows last."""
    columns = named_columns(table)
    require_columns([by], columns, "with the dates")
    dates = columns[by]
    if pd.api.types.is_datetime64_any_dtype(dates.dtype):
        stamps = dates.dt.tz_localize(None).to_numpy("datetime64[s]")
    else:
        stamps = read_dates(DistinctCells.from_column(dates), None, "The table", declared=True)
    months, position = np.unique(stamps.astype("datetime64[M]"), return_inverse=True)
    ends = np.cumsum(np.bincount(position))
    groups = np.split(np.argsort(position, kind="stable"), ends[:-1])
    return {
        NO_DATE if np.isnat(m) else str(m): rows for m, rows in zip(months, groups, strict=False)
    }
