"""Numbers and lists as every output shows them."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np

from rulekit._utils.language import _

NO_FIGURE = "–"


def number(value: float) -> str:
    """A threshold, with every digit that it has."""
    if value and not 1e-9 <= abs(value) < 1e16:
        return repr(float(value))
    whole, point, fraction = np.format_float_positional(value + 0.0, trim="-").partition(".")
    return (f"{int(whole):,}" if abs(value) >= 10_000 else whole) + point + fraction


def percent(share: float | None, decimals: int = 1) -> str:
    """Never shows as 0% or 100% a share that is neither."""
    if share is None or math.isnan(share):
        return NO_FIGURE
    shown, step = round(share * 100, decimals), 10**-decimals
    if shown == 0 and share > 0:
        return f"<{step:.{decimals}f}%"
    if shown == 100 and share < 1:
        return f">{100 - step:.{decimals}f}%"
    return f"{shown:.{decimals}f}%"


def percent_range(low: float, high: float) -> str:
    decimals = int(high < 0.1)
    return "" if math.isnan(low) else f"{low * 100:.{decimals}f}–{high * 100:.{decimals}f}%"


def decimal(value: float | None, decimals: int = 2) -> str:
    return NO_FIGURE if value is None or math.isnan(value) else f"{value:,.{decimals}f}"


def times(ratio: float) -> str:
    return NO_FIGURE if math.isnan(ratio) else f"{ratio:.{1 if ratio >= 0.995 else 2}f}x"


def listed(items: Sequence[str], last: Literal["and", "or"] = "and") -> str:
    if len(items) < 2:
        return "".join(items)
    words = _("{most} and {last}") if last == "and" else _("{most} or {last}")
    return words.format(most=_(", ").join(items[:-1]), last=items[-1])
