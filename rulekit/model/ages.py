"""This module says how old loans are, since a young loan has not had time to go bad."""

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, as_numbers
from rulekit.errors import RulekitError

_MOST_MONTHS = 600


def read_months(cells: pd.Series) -> Floats:
    """Read a column of months as whole months, with NaN for a blank."""
    numbers = as_numbers(cells)
    is_wrong = (numbers.values < 0) | (numbers.values > _MOST_MONTHS)
    if numbers.text is not None:
        is_wrong[numbers.text] = True
    if is_wrong.any():
        raise RulekitError(
            f'"{cells.name}" must hold a number of months, from 0 to {_MOST_MONTHS}, and has '
            f'"{cells.iloc[int(is_wrong.argmax())]}". Correct or empty such cells.'
        )
    return np.floor(numbers.values)
