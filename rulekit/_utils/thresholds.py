"""Thresholds that are short decimals, so that the printed rule is the executed one.

Each function returns a finite t with below <= t < above.
"""

import math
import sys
from decimal import ROUND_FLOOR, Decimal

LARGEST = sys.float_info.max


def roundest(below: float, above: float) -> float:
    """The roundest number in the gap and, of equally round ones, the nearest to its middle."""
    below, above = _finite(below, above)
    low, high = Decimal(repr(below)), Decimal(repr(above))
    middle, magnitude = (low + high) / 2, (high - low).adjusted()
    for multiple in (10, 5, 1):
        step = Decimal(multiple).scaleb(magnitude)
        under = (middle / step).to_integral_value(ROUND_FLOOR) * step
        for candidate in sorted((under, under + step), key=lambda each: abs(each - middle)):
            if below <= float(candidate) < above:
                return float(candidate) + 0.0  # no negative zero
    return below


def midpoint(below: float, above: float) -> float:
    """The middle of the gap, in the 15 digits that a spreadsheet keeps."""
    below, above = _finite(below, above)
    middle = float(f"{(Decimal(repr(below)) + Decimal(repr(above))) / 2:.15g}")
    return middle + 0.0 if below <= middle < above else below


def _finite(below: float, above: float) -> tuple[float, float]:
    below, above = float(below), float(above)
    if math.isinf(below):
        below = 0.0 if math.isinf(above) else max(above - max(abs(above), 1), -LARGEST)
    if math.isinf(above):
        above = min(below + max(abs(below), 1), LARGEST)
    return below, above
