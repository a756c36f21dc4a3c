"""This module reads and checks a column of row weights or amounts."""

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, as_numbers, spell
from rulekit.errors import RulekitError

# The weight column that `draw_sample` adds to a sample. The full table is not expected to have it.
DRAWN_WEIGHT = "draw_weight"


def read_weights(series: pd.Series, holds: str = "weights") -> Floats:
    """Return the column as `read_amounts` does, and refuse it if it is all zero."""
    weights = read_amounts(series, holds)
    if len(weights) and not weights.any():
        raise RulekitError(f'The {holds} in "{series.name}" are all zero.')
    return weights


def read_amounts(series: pd.Series, holds: str) -> Floats:
    """Return the column as floats, which must be finite and not negative.

    `holds` is what error messages call the column's values.
    """
    amounts = as_numbers(series).values
    invalid_rows = np.flatnonzero(~(np.isfinite(amounts) & (amounts >= 0)))
    if len(invalid_rows):
        row = invalid_rows[0]
        cell = series.iloc[row]
        raise RulekitError(
            f'Column "{series.name}" holds the {holds}, and must be a number from zero up in '
            f"every row. Data row {series.index[row]} (counting from 0) is "
            f"{'blank' if pd.isna(cell) else spell(cell)}."
        )
    return amounts
