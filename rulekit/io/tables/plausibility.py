"""Numbers that seem to be in other units than those on which a book was learned."""

import numpy as np
import pandas as pd

from rulekit._utils.formatting import number
from rulekit._utils.values import as_numbers
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.numbers import Readings
from rulekit.schema import Column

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


class RangeWatch:
    """Counts how much of a column lies outside its typical range, over all of a file's parts."""

    def __init__(self, column: Column) -> None:
        self._column, self._counts = column, np.zeros(3, int)

    def add(self, series: pd.Series) -> None:
        if self._column.typical:
            low, high = self._column.typical
            values = as_numbers(series).values
            values = values[~(np.isnan(values) | np.isin(values, (0, *self._column.special)))]
            self._counts += (len(values), np.sum(values < low), np.sum(values > high))

    def report(self, source: str) -> None:
        counted, *outside = self._counts
        if self._column.typical and counted >= _FEWEST and max(outside) >= _MOSTLY * counted:
            low, high = self._column.typical
            warn(
                f'{source}: most of "{self._column.name}" lies outside the range that the book '
                f"learned on, about {number(low)} to {number(high)}. Check its units."
            )
