"""A check for a file whose numbers seem to be in other units than those in training."""

import numpy as np
import pandas as pd

from rulekit._utils.formatting import number
from rulekit._utils.values import as_numbers
from rulekit.errors import warn
from rulekit.schema import Column

_MIN_VALUES = 5
_MIN_SHARE_OUTSIDE = 0.8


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
