"""Numbers that seem to be in other units than those on which a book was learned."""

import numpy as np
import pandas as pd

from rulekit.errors import RulekitError, warn
from rulekit.reading.numbers import Readings
from rulekit.schema import Column
from rulekit.values import as_numbers
from rulekit.wording import number

_FEWEST = 5
_MOSTLY = 0.8


def refuse_misplaced_percent(readings: Readings, column: Column, source: str) -> None:
    """43% is read as 0.43, which would pass every limit of a book that learned it as 43."""
    signed = readings.units == "%"
    if column.typical is None or not signed.any():
        return
    low, high = column.typical
    read = np.abs(np.fmax(readings.with_point, readings.with_comma)[signed])
    if max(abs(low), abs(high)) > 5 and np.nanmedian(read) * 10 < max(abs(low), abs(high)):
        raise RulekitError(
            f"{readings.cells.cite(source, signed)} has a percent sign, which divides it by 100, "
            f"but the book learned this column as numbers from about {number(low)} to "
            f"{number(high)}. Remove the signs."
        )


def warn_if_out_of_range(column: Column, series: pd.Series, source: str) -> None:
    if column.typical is None:
        return
    low, high = column.typical
    values = as_numbers(series).values
    values = values[~(np.isnan(values) | np.isin(values, (0, *column.special)))]
    if len(values) >= _FEWEST and max(np.mean(values < low), np.mean(values > high)) >= _MOSTLY:
        warn(
            f'{source}: most of "{column.name}" lies outside the range that the book learned on, '
            f"about {number(low)} to {number(high)}. Check its units."
        )
