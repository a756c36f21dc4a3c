"""Picks thresholds that are short decimals, so that the printed rule is the executed one.

`roundest` and `midpoint` return a finite t with below <= t < above.
"""

import math
import sys
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal

LARGEST_FLOAT = sys.float_info.max
_MOST_STEPS = 20


def roundest(below: float, above: float) -> float:
    """Return the roundest number in the gap. Of equally round ones, the most central wins."""
    below, above = _make_finite(below, above)
    low, high = Decimal(repr(below)), Decimal(repr(above))
    middle = (low + high) / 2
    gap_exponent = (high - low).adjusted()
    # For a gap of 300, this tries the multiples of 1000, then of 500, then of 100.
    for multiple in (10, 5, 1):
        step = Decimal(multiple).scaleb(gap_exponent)
        floor = (middle / step).to_integral_value(ROUND_FLOOR) * step
        for candidate in sorted((floor, floor + step), key=lambda value: abs(value - middle)):
            if below <= float(candidate) < above:
                return float(candidate) + 0.0  # adding 0.0 turns -0.0 into 0.0
    return below


def roundness(value: float) -> float:
    """Return the largest of ... 0.5, 1, 5, 10, 50 ... that divides a number: 50 for 1,250."""
    if not value:
        return math.inf
    _sign, digits, exponent = Decimal(repr(float(value))).normalize().as_tuple()
    return float(f"{5 if digits[-1] == 5 else 1}e{exponent}")


def is_plain(value: float) -> bool:
    """Tell whether a number is 1 to 20, or 25, 30 ... 95, times a power of ten."""
    return round(abs(value) / roundness(value)) <= _MOST_STEPS


def midpoint(below: float, above: float) -> float:
    """Return the middle of the gap, in the 15 digits that a spreadsheet keeps."""
    below, above = _make_finite(below, above)
    exact_middle = (Decimal(repr(below)) + Decimal(repr(above))) / 2
    middle = float(f"{exact_middle:.15g}")
    return middle + 0.0 if below <= middle < above else below


def rounded_outwards(low: float, high: float, digits: int = 1) -> tuple[float, float]:
    """Widen a range until its ends have so many significant digits. An end may become infinite."""
    down, up = (Context(prec=digits, rounding=each) for each in (ROUND_FLOOR, ROUND_CEILING))
    return float(down.create_decimal(repr(low))), float(up.create_decimal(repr(high)))


def with_room(low: float, high: float) -> tuple[float, float]:
    """Widen a range by its own width at each end. If it has no negative number, it gains none.

    A positive range reaches down to a tenth of its start, or to zero if it starts near there.
    """
    width = (high - low) or max(abs(high), 1)
    if low < 0:
        lowest = low - width
    elif low < min(1, high / 100):
        lowest = 0
    else:
        lowest = low / 10
    # Twelve digits drop the error of the arithmetic, which would otherwise be rounded up.
    return rounded_outwards(float(f"{lowest:.12g}"), float(f"{high + width:.12g}"), digits=2)


def _make_finite(below: float, above: float) -> tuple[float, float]:
    """Replace an infinite end of the gap with a finite one, at least 1 from the other end."""
    below, above = float(below), float(above)
    if math.isinf(below):
        below = 0.0 if math.isinf(above) else max(above - max(abs(above), 1), -LARGEST_FLOAT)
    if math.isinf(above):
        above = min(below + max(abs(below), 1), LARGEST_FLOAT)
    return below, above
