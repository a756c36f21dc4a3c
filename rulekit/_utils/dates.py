"""Parsing dates in their common formats, and finding out whether the day or the month is first."""

import re
from datetime import datetime, timedelta
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from rulekit._utils.cells import DistinctCells
from rulekit._utils.values import NUMERAL, Mask, has_number_dtype
from rulekit.errors import RulekitError

Dates = NDArray[np.datetime64]

_DATE_DTYPE = "datetime64[us]"  # nanoseconds would not reach the customary 9999-12-31
_SAMPLE_SIZE = 100
_MIN_SAMPLE_SIZE = 20
_MIN_DATE_SHARE = 0.9

_DIGIT = re.compile(r"\d")
_ZONE = r"(?:[Zz]|utc|[-+][0-9:]{2,5})"
_ISO = rf"[0-9]{{4}}-[0-9]{{2}}-[0-9]{{2}}(?:[T ][0-9]{{2}}:[0-9:.]+ ?{_ZONE}?)?"
_TIME = re.compile(
    rf"(?:,? |t|:)([01]?\d|2[0-3]):([0-5]\d)(?::([0-5]\d)(?:[.,]\d+)?)? ?([ap]m)? ?{_ZONE}?$"
)

# A date is reduced to its numbers before it is parsed, and an M marks a month that was named: both
# "Fri, 31st Jan 2025" and "31JAN2025" become "31 M1 2025". This keeps the locale out of it.
_MONTH_NAMES = (
    *("january", "february", "march", "april", "may", "june", "july", "august"),
    *("september", "october", "november", "december"),
)
_MONTH_OF_WORD = {
    spelling: f"M{number}"
    for number, name in enumerate(_MONTH_NAMES, 1)
    for spelling in (name[:3], name[:4], name)
} | {"q1": "M1", "q2": "M4", "q3": "M7", "q4": "M10"}
_FILLER = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th|[年月日])")
_RUN_TOGETHER = re.compile(r"^((?:19|20)\d\d)(?:m(?=\d)|(\d\d)(?=(?:\d\d)?$))")  # 2025m1, 20250131
_PART = re.compile(r"q[1-4]|\d+|[^-/., \d]+")
# With no month's name, a date is told from a band such as 1.5-10 by what separates its numbers.
_EVENLY_SEPARATED = re.compile(r"\d+(?:([-/.年m]) ?\d+(?:(?:\1|月) ?\d+)?[.月日]?)?")
# The format for each shape, in which Y stands for four digits, and n for one or two.
_FORMAT_OF_SHAPE = {
    "Y n n": "%Y %m %d",
    "Y Mn n": "%Y M%m %d",
    "n Mn Y": "%d M%m %Y",
    "n Mn n": "%d M%m %y",
    "Mn n Y": "M%m %d %Y",
    "Mn n n": "M%m %d %y",
    "n n Y": "%d %m %Y",
    "n n n": "%d %m %y",
    "Y n": "%Y %m",
    "n Y": "%m %Y",
    "Y Mn": "%Y M%m",
    "Mn Y": "M%m %Y",
    "Mn n": "M%m %y",
    "Y": "%Y",
}
_MODERN_YEARS = range(1900, 2100)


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
    if not any(map(_DIGIT.search, map(str, sample.tolist()))):  # this quickly rules out most text
        return False
    cells = DistinctCells.from_column(sample)
    n_filled = cells.count_rows(~cells.is_missing)
    is_date = _parse_cells(cells, declared=False).is_date
    return bool(is_date.any()) and cells.count_rows(is_date) >= _MIN_DATE_SHARE * n_filled


def holds_segments(column: pd.Series) -> bool:
    """Tell whether a column to group by holds segments, such as products, and not dates.

    One plain date makes it a column of dates, whose other cells are then faults. The likes of 2025
    and 202501 may be codes, so they do so only if they fill half of it.
    """
    if types.is_datetime64_any_dtype(column.dtype):
        return False
    cells = DistinctCells.from_column(column)
    if _parse_cells(cells, declared=False).is_date.any():
        return False
    n_like_dates = cells.count_rows(_parse_cells(cells, declared=True).is_date)
    return 2 * n_like_dates < cells.count_rows(~cells.is_missing)


def detect_date_order(cells: DistinctCells) -> str | None:
    """Return "dmy" or "mdy" if the column shows whether the day or the month comes first."""
    return _better_order(cells, _parse_cells(cells, declared=False))


def read_dates(cells: DistinctCells, order: str | None, source: str, *, declared: bool) -> Dates:
    """Return each row's date, with NaT for blanks. The shape is (n_rows,).

    It is an error if a cell is not a date, or if its day and month could be swapped and neither
    `order` nor the column says which is first. `declared` means that the user named this column
    as one of dates, so that 2025 and 202501 are dates too.
    """
    parsed = _parse_cells(cells, declared=declared)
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
            fault = f"is not a date with the {first} first. Correct it, or check `date_order=`"
        raise RulekitError(f"{cells.describe_first(source, is_invalid)} {fault}.")

    is_ambiguous = ~np.isnat(dates) & (dates != swapped)
    if order is None and is_ambiguous.any():
        raise RulekitError(
            f"{cells.describe_first(source, is_ambiguous)} could have the day or the month first, "
            'and the column does not show which. Pass `date_order="dmy"` or `date_order="mdy"`.'
        )
    return cells.expand(dates, "NaT")


def _better_order(cells: DistinctCells, parsed: _ParsedDates) -> str | None:
    """Return the order under which more rows are valid dates, or None for a tie."""
    n_day_first = cells.count_rows(~np.isnat(parsed.day_first))
    n_month_first = cells.count_rows(~np.isnat(parsed.month_first))
    if n_day_first == n_month_first:
        return None
    return "dmy" if n_day_first > n_month_first else "mdy"


def _parse_cells(cells: DistinctCells, *, declared: bool) -> _ParsedDates:
    """Parse each distinct cell. Unless `declared`, the likes of 2025 and 2025.01 are numbers."""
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

    parse_day = cache(_parse_day)
    unparsed = np.isnat(day_first)
    for i, text in zip(np.flatnonzero(unparsed), cells.stripped[unparsed].tolist(), strict=True):
        day, time = _split_off_time(" ".join(text.lower().split()))
        is_number = NUMERAL.fullmatch(day) and len(day) != len("20250131")
        if declared or not is_number:
            day_first[i], month_first[i] = (each and each + time for each in parse_day(day))
    return _ParsedDates(day_first, month_first)


def _split_off_time(text: str) -> tuple[str, timedelta]:
    if not (time := _TIME.search(text)):
        return text, timedelta()
    hours, minutes, seconds = (int(each or 0) for each in time.groups()[:3])
    if time[4]:
        hours = hours % 12 + (12 if time[4] == "pm" else 0)
    return text[: time.start()], timedelta(hours=hours, minutes=minutes, seconds=seconds)


def _parse_day(text: str) -> tuple[datetime | None, datetime | None]:
    """Give the date with the day first and with the month first. A period gives its start."""
    spaced = _RUN_TOGETHER.sub(r"\1 \2 ", _FILLER.sub(" ", text))
    numbers = " ".join(_MONTH_OF_WORD.get(part, part) for part in _PART.findall(spaced))
    shape = re.sub(r"\d\d?", "n", re.sub(r"\d{4}", "Y", numbers))
    if shape not in _FORMAT_OF_SHAPE or not ("M" in shape or _EVENLY_SEPARATED.fullmatch(text)):
        return None, None
    day_first = month_first = _FORMAT_OF_SHAPE[shape]
    if day_first.startswith("%d %m"):
        month_first = day_first.replace("%d %m", "%m %d")
    return _strptime(numbers, day_first), _strptime(numbers, month_first)


def _strptime(text: str, date_format: str) -> datetime | None:
    """Parse as pandas would, though before version 3 it cannot reach the customary 9999-12-31."""
    try:
        date = datetime.strptime(text, date_format)
    except ValueError:
        return None
    return date if "%d" in date_format or date.year in _MODERN_YEARS else None
