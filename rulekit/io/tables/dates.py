"""Dates in their common spellings."""

import re
from datetime import datetime

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from rulekit._utils.values import has_number_dtype
from rulekit.errors import RulekitError
from rulekit.io.tables.grid import Distinct

Dates = NDArray[np.datetime64]

_DATE_DTYPE = "datetime64[us]"  # nanoseconds would not reach the customary 9999-12-31
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTHS = {
    name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 4, 9)
}
_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9:.]+ ?(?:Z|[-+][0-9:]{2,5})?)?"
_TIME = (
    r"(?:(?:,? |t|:)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<half>am|pm)?(?: ?z| utc)?)?"
)
_PARTS = {
    "YYYY": r"(?P<year>\d{4})",
    "CCYY": r"(?P<year>(?:19|20)\d\d)",
    "YEAR": r"(?P<year>\d{4}|\d\d)",
    "MONTH": r"(?P<month>[a-z]{3,9})",
    "MM": r"(?P<month>\d\d?)",
    "DD": r"(?P<day>\d\d?)(?:st|nd|rd|th)?",
    "WEEKDAY": r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?",
    "_": r"[-/., ]{0,2}",
}


def _compiled(*spellings: str) -> list[re.Pattern[str]]:
    expanded = (re.sub("|".join(_PARTS), lambda part: _PARTS[part[0]], s) for s in spellings)
    return [re.compile(each + _TIME) for each in expanded]


_SPELLINGS = _compiled(
    r"YYYY[-/.年]MM[-/.月]DD日?",
    r"(?P<first>\d\d?)(?P<gap>[-/.]) ?(?P<next>\d\d?)(?P=gap) ?YEAR",
    r"CCYY(?P<month>\d\d)(?P<day>\d\d)",
    r"CCYY[-/m年]MM月?",
    r"MM[-/]CCYY",
    r"WEEKDAYDD_MONTH_YEAR",
    r"WEEKDAYMONTH_DD[-/, ]+YEAR",
    r"MONTH_YEAR",
    r"CCYY_MONTH(?:_DD)?",
    r"CCYY_q(?P<quarter>[1-4])",
    r"q(?P<quarter>[1-4])_CCYY",
)
# These are more often numbers, so they count only in a column that is said to hold dates.
_BARE_SPELLINGS = _compiled(r"CCYY(?P<month>\d\d)", r"CCYY", r"MM\.CCYY", r"CCYY\.(?P<month>\d\d)")


def is_date_column(column: pd.Series) -> bool:
    """Whether a column holds dates, as a dtype, as objects or as text. It looks at a sample."""
    if types.is_datetime64_any_dtype(column.dtype) or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if has_number_dtype(column) or types.is_bool_dtype(column.dtype):
        return False
    sample = column.iloc[:: max(1, len(column) // 100)].dropna()
    cells = Distinct.of(sample if len(sample) >= 20 else column.dropna().head(100))
    filled = ~cells.missing
    day_first, month_first = _readings(cells, _SPELLINGS)
    dated = ~(np.isnat(day_first) & np.isnat(month_first))
    return bool(dated.any() and cells.counts[dated].sum() >= 0.9 * cells.counts[filled].sum())


def shown_order(cells: Distinct) -> str | None:
    """Whether days or months come first in a column of dates, if it shows that."""
    return _order_of(cells, *_readings(cells, _SPELLINGS))


def _order_of(cells: Distinct, day_first: Dates, month_first: Dates) -> str | None:
    days, months = (cells.counts[~np.isnat(dates)].sum() for dates in (day_first, month_first))
    return None if days == months else "dmy" if days > months else "mdy"


def read_dates(cells: Distinct, order: str | None, source: str, *, declared: bool) -> Dates:
    """Each row's date. It is an error if a cell is no date, or if day and month could swap."""
    day_first, month_first = _readings(cells, _SPELLINGS + (_BARE_SPELLINGS if declared else []))
    order = order or _order_of(cells, day_first, month_first)
    dates, swapped = (month_first, day_first) if order == "mdy" else (day_first, month_first)
    unread = np.isnat(dates) & ~cells.missing
    if unread.any():
        fault = "is not a date. Write it like 2025-01-31, or empty the cell"
        if not np.isnat(swapped[unread.argmax()]):
            first = "month" if order == "mdy" else "day"
            fault = f"is not a date with the {first} first. Correct the cell, or check --date-order"
        raise RulekitError(f"{cells.cite(source, unread)} {fault}.")
    two_way = ~np.isnat(dates) & (dates != swapped)
    if order is None and two_way.any():
        raise RulekitError(
            f"{cells.cite(source, two_way)} could have the day or the month first, and the "
            "column does not show which. Pass --date-order dmy or --date-order mdy."
        )
    return cells.spread(dates, "NaT")


def _readings(cells: Distinct, spellings: list[re.Pattern[str]]) -> tuple[Dates, Dates]:
    """Each distinct cell's date with the day first and with the month first, or NaT."""
    day_first = np.full(len(cells.texts), "NaT", _DATE_DTYPE)
    # Timestamps are all distinct and nearly always ISO, so those are read in bulk.
    iso = cells.matching(_ISO)
    if iso.any():
        stamps = pd.to_datetime(cells.texts[iso], format="ISO8601", errors="coerce", utc=True)
        day_first[iso] = stamps.dt.tz_localize(None).to_numpy(_DATE_DTYPE)
    month_first = day_first.copy()
    rest = np.isnat(day_first)
    for i, text in zip(np.flatnonzero(rest), cells.texts[rest].tolist(), strict=True):
        lowered = " ".join(text.lower().split())
        if found := next(filter(None, (each.fullmatch(lowered) for each in spellings)), None):
            parts = {name: part for name, part in found.groupdict().items() if part}
            first, second = parts.get("first"), parts.get("next")
            day_first[i] = _date({"day": first, "month": second} | parts)
            month_first[i] = _date({"day": second, "month": first} | parts)
    return day_first, month_first


def _date(parts: dict[str, str | None]) -> np.datetime64:
    def part(name: str, default: int = 0) -> int:
        text = parts.get(name)
        return default if text is None else _MONTHS.get(text) or int(text)

    year, hour = part("year"), part("hour")
    if len(parts["year"] or "") == 2:
        year += 1900 if year >= 69 else 2000
    if half := parts.get("half"):
        hour = hour % 12 + (12 if half == "pm" else 0)
    try:
        month = part("month", 3 * part("quarter", 1) - 2)
        moment = datetime(year, month, part("day", 1), hour, part("minute"), part("second"))
    except ValueError:
        return np.datetime64("NaT", "us")
    return np.datetime64(moment, "us")
