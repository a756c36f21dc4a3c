"""Parsing dates in their common formats, and finding out whether the day or the month is first."""

import re
from datetime import datetime
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from rulekit._utils.cells import DistinctCells
from rulekit._utils.values import Mask, has_number_dtype
from rulekit.errors import RulekitError

Dates = NDArray[np.datetime64]

_DATE_DTYPE = "datetime64[us]"  # nanoseconds would not reach the customary 9999-12-31
_SAMPLE_SIZE = 100
_MIN_SAMPLE_SIZE = 20
_MIN_DATE_SHARE = 0.9
_CENTURY_PIVOT = 69  # as in strptime, 69 is 1969 and 68 is 2068

# calendar.month_name would depend on the locale.
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTH_NUMBERS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES, 1)
    for spelling in (name[:3], name[:4], name)
}

_ZONE = r"(?:Z|[-+][0-9:]{2,5})"
_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[T ][0-9]{2}:[0-9:.]+ ?" + _ZONE + "?)?"

# The other formats are built from these pieces, and are matched against lower-case text.
_YEAR_4 = r"(?P<year>\d{4})"
_YEAR_4_OR_2 = r"(?P<year>\d{4}|\d\d)"
_MODERN_YEAR = r"(?P<year>(?:19|20)\d\d)"
_QUARTER = r"q(?P<quarter>[1-4])"
_MONTH_NAME = r"(?P<month>[a-z]{3,9})"
_MONTH = r"(?P<month>\d\d?)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_DAY_AND_MONTH = r"(?P<left>\d\d?)(?P<gap>[-/.]) ?(?P<right>\d\d?)(?P=gap) ?"  # in either order
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
_GAP = r"[-/., ]{0,2}"
_OPTIONAL_TIME = (
    r"(?:(?:,? |t|:)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)?"
    r" ?(?P<am_pm>am|pm)?(?: ?z| utc)?)?"
)


def _compile_formats(*patterns: str) -> list[re.Pattern[str]]:
    return [re.compile(pattern + _OPTIONAL_TIME) for pattern in patterns]


_FORMATS = _compile_formats(
    rf"{_YEAR_4}[-/.年]{_MONTH}[-/.月]{_DAY}日?",  # 2025/1/31
    rf"{_DAY_AND_MONTH}{_YEAR_4_OR_2}",  # 31/01/2025 or 1/31/25
    rf"{_MODERN_YEAR}(?P<month>\d\d)(?P<day>\d\d)",  # 20250131
    rf"{_MODERN_YEAR}[-/m年]{_MONTH}月?",  # 2025-01
    rf"{_MONTH}[-/]{_MODERN_YEAR}",  # 01/2025
    rf"{_WEEKDAY}{_DAY}{_GAP}{_MONTH_NAME}{_GAP}{_YEAR_4_OR_2}",  # Fri, 31 Jan 2025
    rf"{_WEEKDAY}{_MONTH_NAME}{_GAP}{_DAY}[-/, ]+{_YEAR_4_OR_2}",  # January 31st, 2025
    rf"{_MONTH_NAME}{_GAP}{_YEAR_4_OR_2}",  # Jan-25
    rf"{_MODERN_YEAR}{_GAP}{_MONTH_NAME}(?:{_GAP}{_DAY})?",  # 2025 Jan 31
    rf"{_MODERN_YEAR}{_GAP}{_QUARTER}",  # 2025 Q1
    rf"{_QUARTER}{_GAP}{_MODERN_YEAR}",  # Q1 2025
)
# These are more often numbers, so they count only in a column that is declared to hold dates.
_NUMBER_LIKE_FORMATS = _compile_formats(
    rf"{_MODERN_YEAR}(?P<month>\d\d)",  # 202501
    _MODERN_YEAR,  # 2025
    rf"{_MONTH}\.{_MODERN_YEAR}",  # 1.2025
    rf"{_MODERN_YEAR}\.(?P<month>\d\d)",  # 2025.01
)


class _ParsedDates(NamedTuple):
    """Each distinct cell's date under both orders, or NaT. They differ for the likes of 1/2/25."""

    day_first: Dates
    month_first: Dates

    @property
    def is_date(self) -> Mask:
        return ~(np.isnat(self.day_first) & np.isnat(self.month_first))


def is_date_column(column: pd.Series) -> bool:
    """Tell from a sample whether a column holds dates, as a dtype, as objects or as text."""
    if types.is_datetime64_any_dtype(column.dtype) or isinstance(column.dtype, pd.PeriodDtype):
        return True
    if has_number_dtype(column) or types.is_bool_dtype(column.dtype):
        return False
    sample = column.iloc[:: max(1, len(column) // _SAMPLE_SIZE)].dropna()
    if len(sample) < _MIN_SAMPLE_SIZE:
        sample = column.dropna().head(_SAMPLE_SIZE)
    cells = DistinctCells.from_column(sample)
    n_filled = cells.count_rows(~cells.is_missing)
    is_date = _parse_cells(cells, _FORMATS).is_date
    return bool(is_date.any()) and cells.count_rows(is_date) >= _MIN_DATE_SHARE * n_filled


def holds_segments(column: pd.Series) -> bool:
    """Tell whether a column to group by holds segments, such as products, and not dates.

    One plain date makes it a column of dates, whose other cells are then faults. The likes of 2025
    and 202501 may be codes, so they do so only if they fill half of it.
    """
    if types.is_datetime64_any_dtype(column.dtype):
        return False
    cells = DistinctCells.from_column(column)
    if _parse_cells(cells, _FORMATS).is_date.any():
        return False
    n_like_dates = cells.count_rows(_parse_cells(cells, _NUMBER_LIKE_FORMATS).is_date)
    return 2 * n_like_dates < cells.count_rows(~cells.is_missing)


def detect_date_order(cells: DistinctCells) -> str | None:
    """Return "dmy" or "mdy" if the column shows whether the day or the month comes first."""
    return _better_order(cells, _parse_cells(cells, _FORMATS))


def read_dates(cells: DistinctCells, order: str | None, source: str, *, declared: bool) -> Dates:
    """Return each row's date, with NaT for blanks. The shape is (n_rows,).

    It is an error if a cell is not a date, or if its day and month could be swapped and neither
    `order` nor the column says which is first. `declared` means that the user named this column
    as one of dates, so that 2025 and 202501 are dates too.
    """
    formats = _FORMATS + _NUMBER_LIKE_FORMATS if declared else _FORMATS
    parsed = _parse_cells(cells, formats)
    order = order or _better_order(cells, parsed)
    if order == "mdy":
        dates, swapped = parsed.month_first, parsed.day_first
    else:
        dates, swapped = parsed.day_first, parsed.month_first

    is_invalid = np.isnat(dates) & ~cells.is_missing
    if is_invalid.any():
        if np.isnat(swapped[is_invalid.argmax()]):
            fault = "is not a date. Write it like 2025-01-31, or empty the cell"
        else:
            first = "month" if order == "mdy" else "day"
            fault = f"is not a date with the {first} first. Correct the cell, or check --date-order"
        raise RulekitError(f"{cells.describe_first(source, is_invalid)} {fault}.")

    is_ambiguous = ~np.isnat(dates) & (dates != swapped)
    if order is None and is_ambiguous.any():
        raise RulekitError(
            f"{cells.describe_first(source, is_ambiguous)} could have the day or the month first, "
            "and the column does not show which. Pass --date-order dmy or --date-order mdy."
        )
    return cells.expand(dates, "NaT")


def _better_order(cells: DistinctCells, parsed: _ParsedDates) -> str | None:
    """Return the order under which more rows are valid dates, or None for a tie."""
    n_day_first = cells.count_rows(~np.isnat(parsed.day_first))
    n_month_first = cells.count_rows(~np.isnat(parsed.month_first))
    if n_day_first == n_month_first:
        return None
    return "dmy" if n_day_first > n_month_first else "mdy"


def _parse_cells(cells: DistinctCells, formats: list[re.Pattern[str]]) -> _ParsedDates:
    day_first = np.full(len(cells.stripped), "NaT", _DATE_DTYPE)
    # Timestamps are all distinct and nearly always ISO, so those are parsed in bulk.
    is_iso = cells.fullmatch(_ISO)
    if is_iso.any():
        # A loan belongs to the day on which it was made where it was made, so the zone is ignored.
        local_times = cells.stripped[is_iso].str.replace(
            f"(:[0-9:.]+) ?{_ZONE}$", r"\1", regex=True
        )
        stamps = pd.to_datetime(local_times, format="ISO8601", errors="coerce")
        day_first[is_iso] = stamps.to_numpy(_DATE_DTYPE)
    month_first = day_first.copy()

    unparsed = np.isnat(day_first)
    for i, text in zip(np.flatnonzero(unparsed), cells.stripped[unparsed].tolist(), strict=True):
        fields = _match_fields(text, formats)
        if "left" in fields:
            day_first[i] = _build_date(fields | {"day": fields["left"], "month": fields["right"]})
            month_first[i] = _build_date(fields | {"month": fields["left"], "day": fields["right"]})
        elif fields:
            day_first[i] = month_first[i] = _build_date(fields)
    return _ParsedDates(day_first, month_first)


def _match_fields(text: str, formats: list[re.Pattern[str]]) -> dict[str, str]:
    """Return the year, month and so on by the first format that matches, or {} if none does."""
    normalised = " ".join(text.lower().split())
    for pattern in formats:
        if match := pattern.fullmatch(normalised):
            return {name: value for name, value in match.groupdict().items() if value}
    return {}


def _build_date(fields: dict[str, str]) -> np.datetime64:
    """Return the date, or NaT if there is none such. A month, quarter or year gives its start."""
    year = int(fields["year"])
    if len(fields["year"]) == 2:
        year += 1900 if year >= _CENTURY_PIVOT else 2000
    hour = int(fields.get("hour", 0))
    if "am_pm" in fields:
        hour = hour % 12 + (12 if fields["am_pm"] == "pm" else 0)
    try:
        if "month" in fields:
            month = _MONTH_NUMBERS.get(fields["month"]) or int(fields["month"])
        else:
            month = 3 * int(fields.get("quarter", 1)) - 2
        day = int(fields.get("day", 1))
        minute, second = int(fields.get("minute", 0)), int(fields.get("second", 0))
        timestamp = datetime(year, month, day, hour, minute, second)
    except ValueError:
        return np.datetime64("NaT", "us")
    return np.datetime64(timestamp, "us")
