"""Columns of row weights."""

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, as_numbers, spell
from rulekit.errors import RulekitError

DRAWN_WEIGHT = "draw_weight"  # a whole table rightly lacks this column of its sample


def read_weights(series: pd.Series, holds: str = "weights") -> Floats:
    weights = as_numbers(series).values
    wrong = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(wrong):
        cell = series.iloc[wrong[0]]
        raise RulekitError(
            f'Column "{series.name}" holds the {holds}, and must be a number from zero up in '
            f"every row. Data row {series.index[wrong[0]]} (counting from 0) is "
            f"{'blank' if pd.isna(cell) else spell(cell)}."
        )
    if len(weights) and not weights.any():
        raise RulekitError(f'The {holds} in "{series.name}" are all zero.')
    return weights
