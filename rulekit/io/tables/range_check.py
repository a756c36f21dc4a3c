"""A check for a file whose numbers seem to be in other units than those in training."""

import numpy as np
import pandas as pd

from rulekit._utils.formatting import number
from rulekit._utils.values import as_numbers
from rulekit.errors import RulekitError, warn
from rulekit.schema import Column

_MIN_VALUES = 5
_MIN_SHARE_OUTSIDE = 0.8
_MIN_WHOLE_PERCENT = 10  # a column that reaches this was not learned as fractions


class RangeCheck:
    """Counts a column's values outside its typical range, over all the parts of a file.

    Blanks, zeros and special codes are not counted, since they are the same in any unit.
    """

    def __init__(self, column: Column) -> None:
        self._column = column
        # Three decimals are a sign of a ratio, most of whose values may well be under 1.
        self._had_few_fractions = column.format is not None and column.format.places < 3
        self._n_values = 0
        self._n_below = 0
        self._n_above = 0
        self._n_over_ceiling = 0
        self._n_fractions = 0

    def add(self, part: pd.Series) -> None:
        column = self._column
        if not column.typical:
            return
        low, high = column.typical
        values = as_numbers(part).values
        values = values[~(np.isnan(values) | np.isin(values, (0, *column.special)))]
        self._n_values += len(values)
        self._n_below += int(np.count_nonzero(values < low))
        self._n_above += int(np.count_nonzero(values > high))
        if column.ceiling is not None:
            self._n_over_ceiling += int(np.count_nonzero(np.abs(values) > column.ceiling))
        elif high >= _MIN_WHOLE_PERCENT and self._had_few_fractions:
            self._n_fractions += int(np.count_nonzero((np.abs(values) < 1) & (values % 1 != 0)))

    def report(self, source: str) -> None:
        """Warn if most values are on another scale, and stop if that would misread the rest."""
        name, n_values = self._column.name, self._n_values
        if not self._column.typical or n_values < _MIN_VALUES:
            return
        if n_values / 2 < self._n_over_ceiling < n_values:
            raise RulekitError(
                f'{source}: "{name}" was learned as percentages, in which 1 is 100%, but most of '
                "its values are far above that. Its small values would be misread, so write the "
                "percent signs, or divide the column by 100."
            )
        if max(self._n_below, self._n_above, self._n_fractions) >= _MIN_SHARE_OUTSIDE * n_values:
            low, high = self._column.typical
            where = "is under 1, unlike" if self._n_fractions > n_values / 2 else "lies outside"
            warn(
                f'{source}: most of "{name}" {where} the range that the book learned on, about '
                f"{number(low)} to {number(high)}. Check its units."
            )
