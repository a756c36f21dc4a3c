"""Parsing one number as people write it: `$3,320.20`, `3.320,20 €`, `15%` or `(250)`."""

import re
from math import isnan, nan
from typing import NamedTuple

from rulekit._utils.near_matches import MISSING_MARKS

_CURRENCY = (
    r"(?:US|AU?|CA?|HK|NZ|S|R|MX|NT|N)?\$|[£¥￥€₹₩₽₺₪₫₱₦฿元円]|zł|Kč|kr\.?|Rs\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|ZAR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HKD|SGD"
)
_SYMBOL_OF_CODE = {"USD": "$", "US$": "$", "EUR": "€", "GBP": "£", "INR": "₹", "￥": "¥"}
# The unit may come before or after the digits, and a sign or bracket on either side of the unit.
_NUMBER = re.compile(
    rf"(?P<outer_left>[-+(]?) ?(?P<prefix>{_CURRENCY}|%)? ?(?P<inner_left>[-+(]?) ?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?:[eE](?P<exponent>[-+]?[0-9]{1,4}))?"
    rf" ?(?P<inner_right>\)?) ?(?P<suffix>{_CURRENCY}|%)? ?(?P<outer_right>[-)]?)"
)
_LOOKALIKES_TO_ASCII = str.maketrans(
    "\u00a0\u202f\u2009’−–％．，－０１２３４５６７８９", "   '--%.,-0123456789"
)
# The signs and brackets that may surround a number, joined up, and the sign that they mean.
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
# The accounting format shows zero as a currency symbol and a dash.
_CURRENCY_DASH = re.compile(rf"(?:{_CURRENCY})\s*-|-\s*(?:{_CURRENCY})")


def _compile_digits(decimal: str, thousands: str) -> re.Pattern[str]:
    """Match digits that are ungrouped, in threes (1,234,567), or in the Indian way (12,34,567)."""
    threes = rf"[1-9][0-9]{{0,2}}(?P<gap>[{thousands}' ])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    indian = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    return re.compile(rf"(?P<whole>[0-9]*|{threes}|{indian})(?:[{decimal}](?P<fraction>[0-9]*))?")


_DIGITS_WITH_POINT = _compile_digits(decimal=".", thousands=",")
_DIGITS_WITH_COMMA = _compile_digits(decimal=",", thousands=".")
_DELETE_SEPARATORS = str.maketrans("", "", ".,' ")


class ParsedNumber(NamedTuple):
    """A cell's value under each decimal mark, or NaN, and its currency or percent sign."""

    with_point: float
    with_comma: float
    unit: str = ""


_NOT_A_NUMBER = ParsedNumber(nan, nan)


def parse_number(text: str) -> ParsedNumber:
    match = _NUMBER.fullmatch(re.sub(" +", " ", text.strip().translate(_LOOKALIKES_TO_ASCII)))
    if not match:
        if _CURRENCY_DASH.fullmatch(text):
            return ParsedNumber(0.0, 0.0)
        if _INFINITY.fullmatch(text):
            return ParsedNumber(float(text), float(text))
        return _NOT_A_NUMBER
    sign_marks = "".join(match.group("outer_left", "inner_left", "inner_right", "outer_right"))
    sign = _SIGNS.get(sign_marks)
    if sign is None or (match["prefix"] and match["suffix"]):
        return _NOT_A_NUMBER
    unit = match["prefix"] or match["suffix"] or ""
    exponent = int(match["exponent"] or 0)
    if unit == "%":
        exponent -= 2  # this is exact, and dividing by 100 is not: 0.7 / 100 != 0.007

    with_point = _to_float(_DIGITS_WITH_POINT.fullmatch(match["digits"]), sign, exponent)
    with_comma = _to_float(_DIGITS_WITH_COMMA.fullmatch(match["digits"]), sign, exponent)
    if match["prefix"] in ("$", "£") and "," in text and not isnan(with_point):
        with_comma = nan  # nobody means $1.20 by $1,200
    return ParsedNumber(with_point, with_comma, unit)


def number_grammar() -> dict[str, object]:
    """Give the patterns and tables of `parse_number`, for the report's form to read by them too."""
    patterns = {
        "number": _NUMBER,
        "withPoint": _DIGITS_WITH_POINT,
        "withComma": _DIGITS_WITH_COMMA,
        "currencyDash": _CURRENCY_DASH,
        "infinity": _INFINITY,
    }
    return {
        "patterns": {name: pattern.pattern for name, pattern in patterns.items()},
        "lookalikes": {chr(old): chr(new) for old, new in _LOOKALIKES_TO_ASCII.items()},
        "signs": _SIGNS,
        "symbolOfCode": _SYMBOL_OF_CODE,
    }


def same_currency(first: str, second: str) -> bool:
    """Tell whether two units are the same, or are the symbol and the code of one currency."""
    return _SYMBOL_OF_CODE.get(first, first) == _SYMBOL_OF_CODE.get(second, second)


def is_numeric_text(text: str) -> bool:
    """Tell whether the text is a number under either decimal mark."""
    number = parse_number(text)
    return not (isnan(number.with_point) and isnan(number.with_comma))


def is_word(cell: object) -> bool:
    """Tell whether a cell holds text that is neither a number nor a mark for a blank."""
    if not isinstance(cell, str) or not cell.strip():
        return False
    return cell.strip() not in MISSING_MARKS and not is_numeric_text(cell)


def _to_float(digits: re.Match[str] | None, sign: str, exponent: int) -> float:
    if digits is None:
        return nan
    whole = digits["whole"].translate(_DELETE_SEPARATORS)
    return float(f"{sign}{whole}.{digits['fraction'] or 0}e{exponent}")
