"""One number as people write it: `$3,320.20`, `3.320,20 €`, `15%`, `(250)`."""

import re
from math import nan
from typing import NamedTuple

_CURRENCY = (
    r"(?:US|AU?|CA?|HK|NZ|S|R|MX|NT|N)?\$|[£¥￥€₹₩₽₺₪₫₱₦฿元円]|zł|Kč|kr\.?|Rs\.?"
    r"|USD|EUR|GBP|CHF|JPY|CNY|RMB|INR|CAD|AUD|NZD|ZAR|BRL|MXN|SEK|NOK|DKK|PLN|CZK|HKD|SGD"
)
_WRITTEN = re.compile(
    rf"(?P<before>[-+(]?) ?(?P<prefix>{_CURRENCY}|%)? ?(?P<inside>[-+(]?) ?"
    r"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?:[eE](?P<power>[-+]?[0-9]{1,4}))?"
    rf" ?(?P<close>\)?) ?(?P<suffix>{_CURRENCY}|%)? ?(?P<after>[-)]?)"
)
_LOOKALIKES = str.maketrans(
    "\u00a0\u202f\u2009’−–％．，－０１２３４５６７８９", "   '--%.,-0123456789"
)
_SIGNS = {"": "", "+": "", "-": "-", "()": "-"}
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_NIL_AMOUNT = re.compile(rf"(?:{_CURRENCY})\s*-|-\s*(?:{_CURRENCY})")


def _digits_pattern(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<gap>[{thousands}' ])[0-9]{{3}}(?:(?P=gap)[0-9]{{3}})*"
    lakhs = rf"[1-9][0-9]?(?:[{thousands}][0-9]{{2}})+[{thousands}][0-9]{{3}}"
    return re.compile(rf"(?P<whole>[0-9]*|{grouped}|{lakhs})(?:[{decimal}](?P<part>[0-9]*))?")


_WITH_POINT, _WITH_COMMA = _digits_pattern(".", ","), _digits_pattern(",", ".")
_NO_GAPS = str.maketrans("", "", ".,' ")


class Numeral(NamedTuple):
    """A cell's value under each decimal mark, or NaN, and its currency or percent sign."""

    with_point: float
    with_comma: float
    unit: str = ""


_NO_NUMBER = Numeral(nan, nan)


def read_numeral(text: str) -> Numeral:
    written = _WRITTEN.fullmatch(re.sub(" +", " ", text.strip().translate(_LOOKALIKES)))
    if not written:
        if _NIL_AMOUNT.fullmatch(text):  # how the accounting format shows zero
            return Numeral(0.0, 0.0)
        return Numeral(float(text), float(text)) if _INFINITY.fullmatch(text) else _NO_NUMBER
    sign = _SIGNS.get("".join(written.group("before", "inside", "close", "after")))
    if sign is None or (written["prefix"] and written["suffix"]):
        return _NO_NUMBER
    unit = written["prefix"] or written["suffix"] or ""
    # Moving the exponent is exact. Dividing by 100 is not: 0.7 / 100 != 0.007.
    power = int(written["power"] or 0) - (2 if unit == "%" else 0)

    def value(pattern: re.Pattern[str]) -> float:
        digits = pattern.fullmatch(written["digits"])
        if not digits:
            return nan
        return float(f"{sign}{digits['whole'].translate(_NO_GAPS)}.{digits['part'] or 0}e{power}")

    with_point, with_comma = value(_WITH_POINT), value(_WITH_COMMA)
    if written["prefix"] in ("$", "£") and "," in text and with_point == with_point:
        with_comma = nan  # nobody means $1.20 by $1,200
    return Numeral(with_point, with_comma, unit)


def is_numeral(text: str) -> bool:
    with_point, with_comma, _ = read_numeral(text)
    return with_point == with_point or with_comma == with_comma
