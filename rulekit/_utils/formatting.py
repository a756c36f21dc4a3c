"""This module formats numbers and lists, so that every output shows them the same way."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from rulekit._utils.language import _

NO_FIGURE = "–"  # shown in place of a number that is None or NaN


def number(value: float) -> str:
    """Format a threshold without rounding it, so that the printed rule is the one that runs.

    Thousands are separated from 10,000 up. Very small and very large values get an exponent.
    """
    if value and not 1e-9 <= abs(value) < 1e16:
        return repr(float(value))
    digits = np.format_float_positional(value + 0.0, trim="-")  # adding 0.0 turns -0.0 into 0.0
    whole, point, fraction = digits.partition(".")
    if abs(value) >= 10_000:
        whole = f"{int(whole):,}"
    return whole + point + fraction


def percent(share: float | None, decimals: int = 1) -> str:
    """Format a fraction as a percentage.

    A share that only rounds to 0% or 100% is shown as, for example, "<0.1%" or ">99.9%".
    """
    if share is None or math.isnan(share):
        return NO_FIGURE
    rounded = round(share * 100, decimals)
    step = 10**-decimals
    if rounded == 0 and share > 0:
        return f"<{step:.{decimals}f}%"
    if rounded == 100 and share < 1:
        return f">{100 - step:.{decimals}f}%"
    return f"{rounded:.{decimals}f}%"


def percent_range(low: float, high: float) -> str:
    """Format two fractions as a range of percentages. A range under 10% gets one decimal."""
    if math.isnan(low):
        return ""
    decimals = 1 if high < 0.1 else 0
    return f"{low * 100:.{decimals}f}–{high * 100:.{decimals}f}%"


def decimal(value: float | None, decimals: int = 2) -> str:
    """Format a number with a fixed count of decimals, and with its thousands separated."""
    if value is None or math.isnan(value):
        return NO_FIGURE
    return f"{value:z,.{decimals}f}"


def times(ratio: float) -> str:
    """Format a ratio such as a lift: "2.6x", or "0.45x" with two decimals when it is under 1."""
    if math.isnan(ratio):
        return NO_FIGURE
    decimals = 1 if ratio >= 0.995 else 2
    return f"{ratio:.{decimals}f}x"


def listed(items: Sequence[str], last: Literal["and", "or"] = "and") -> str:
    """Join items as in a sentence, such as "a, b and c", in the current language."""
    if len(items) < 2:
        return "".join(items)
    template = _("{most} and {last}") if last == "and" else _("{most} or {last}")
    return template.format(most=_(", ").join(items[:-1]), last=items[-1])
