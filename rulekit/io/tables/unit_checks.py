"""Checks for numbers that seem to be in other units than those on which a book was learned."""

import numpy as np
import pandas as pd

from rulekit._utils.formatting import number
from rulekit._utils.values import as_numbers
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.number_columns import ParsedColumn
from rulekit.schema import Column

_MAX_FRACTION = 5  # a column whose typical values go beyond this was not learned as fractions
_SCALE_MISMATCH = 10  # values this many times smaller than those learned are on another scale
_MIN_VALUES = 5
_MIN_SHARE_OUTSIDE = 0.8


def check_percent_signs(parsed: ParsedColumn, column: Column, source: str) -> None:
    """Refuse percent signs in a column that was learned as whole percentages.

    43% is read as 0.43, which would pass every limit of a book that learned it as 43.
    """
    is_percent = parsed.units == "%"
    if column.typical is None or not is_percent.any():
        return
    low, high = column.typical
    learned_size = max(abs(low), abs(high))
    sizes = np.abs(np.fmax(parsed.with_point, parsed.with_comma)[is_percent])
    if learned_size > _MAX_FRACTION and np.nanmedian(sizes) * _SCALE_MISMATCH < learned_size:
        raise RulekitError(
            f"{parsed.cells.describe_first(source, is_percent)} has a percent sign, which divides "
            f"it by 100, but the book learned this column as numbers from about {number(low)} to "
            f"{number(high)}. Remove the signs."
        )


class RangeCheck:
    """Counts a column's values outside its typical range, over all the parts of a file.

    Blanks, zeros and special codes are not counted, since they are the same in any unit.
    """

    def __init__(self, column: Column) -> None:
        self._column = column
        self._n_values = 0
        self._n_below = 0
        self._n_above = 0

    def add(self, part: pd.Series) -> None:
        if not self._column.typical:
            return
        low, high = self._column.typical
        values = as_numbers(part).values
        values = values[~(np.isnan(values) | np.isin(values, (0, *self._column.special)))]
        self._n_values += len(values)
        self._n_below += int(np.count_nonzero(values < low))
        self._n_above += int(np.count_nonzero(values > high))

    def report(self, source: str) -> None:
        """Warn if most values lie on one side of the range."""
        if not self._column.typical or self._n_values < _MIN_VALUES:
            return
        if max(self._n_below, self._n_above) >= _MIN_SHARE_OUTSIDE * self._n_values:
            low, high = self._column.typical
            warn(
                f'{source}: most of "{self._column.name}" lies outside the range that the book '
                f"learned on, about {number(low)} to {number(high)}. Check its units."
            )
