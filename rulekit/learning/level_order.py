"""Finds the order of a category's levels where their text makes it evident.

Two families have one: amounts and bands, such as "< 1 year" or "0-100", and grades. A wrong order
would hide real differences between codes, so anything doubtful is left unordered.
"""

import itertools
import math
import re
import string
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from rulekit._utils.values import fold, name_words
from rulekit.learning.manual_bins import group_out_of_order, groups_in
from rulekit.learning.settings import Settings
from rulekit.model.schema import Column

_MIN_RANKED = 3
_MAX_OUTSIDE = 3  # levels such as "n/a" and "other", which may stand beside the ordered ones
_MAX_GAP = 0.25  # between two bands that adjoin, as a share of the wider one
_MIN_GRID_FILLED = 0.8  # of the grades that the letters and digits could make
_MIN_LETTERS_WITHOUT_NAME = 5  # A1 to C3 may well be branches, unless the name says otherwise

_CODE_NAME = re.compile(
    r"\b(id|code|zip|zipcode|postcode|postal|branch|region|zone|phone)\b|[代编]码|编号|邮编"
)
_GRADE_NAME = re.compile(r"\b((sub)?grade|rating)\b|[等评]级")
_AGENCY_RATINGS = (
    *("AAA", "AA+", "AA", "AA-", "A+", "A", "A-", "BBB+", "BBB", "BBB-", "BB+", "BB", "BB-"),
    *("B+", "B", "B-", "CCC+", "CCC", "CCC-", "CC", "C", "D"),
)

# A leading zero marks a code or a date, so no number has one.
_AMOUNT = re.compile(
    r"(?P<currency>[$£€¥])?\s*(?<![\d.,])(?P<digits>(?:[1-9]\d{0,2}(?:,\d{3})+|[1-9]\d*|0)"
    r"(?:\.\d+)?)(?P<multiple>k\b|万)?"
)
_MULTIPLES = {None: 1, "k": 1_000, "万": 10_000}
_DAYS_IN = {
    **dict.fromkeys(("day", "天"), 1),
    **dict.fromkeys(("week", "wk", "周"), 7),
    **dict.fromkeys(("month", "mth", "mo", "个月"), 30),
    **dict.fromkeys(("year", "yr", "年", "岁"), 360),  # so that twelve months make a year
}
# In these forms # stands for an amount, and U for its unit if it has one.
_UNIT = r"\s*([^\W\d_]+?|%|[$£€¥])??\s*"
_BELOW = "(?:<=?|≤|less than|fewer than|under|below|up to|at most|小于|不足)"
_ABOVE = "(?:>=?|≥|more than|greater than|over|above|at least|大于|超过)"
_FORMS = {
    "below": (
        rf"(?:\.\.\.|x)?\s*{_BELOW}\s*#U",
        "#U(?:or less|or fewer|or under|and under|and below|及?以下|以内)",
        r"[(\[]-inf,\s*#[)\]]",
    ),
    "above": (
        rf"(?:\.\.\.|x)?\s*{_ABOVE}\s*#U",
        r"#\s*\+U",
        r"#U(?:\+|plus|or more|or over|and over|and above|及?以上)",
        r"[(\[]#,\s*inf[)\]]",
    ),
    "between": (
        r"#U(?:-|–|~|to|至|到)\s*#U",
        r"#U<=?\s*(?:\.\.\.|x)\s*<=?\s*#U",
        r"[(\[]#,\s*#[)\]]",
    ),
    "at": ("#U",),
}
_PATTERNS = [
    (shape, re.compile(form.replace("U", _UNIT))) for shape in _FORMS for form in _FORMS[shape]
]


class _Band(NamedTuple):
    """The amounts that a level stands for. Its `unit` is empty if it states none."""

    low: float
    high: float
    unit: str


def with_evident_order(column: Column, totals: Mapping[str, float], settings: Settings) -> Column:
    """Order the levels that have any weight in `totals`, unless the settings say otherwise."""
    name = column.name
    is_overruled = name in (*settings.ordered, *settings.categorical, *settings.open)
    if column.ordered or is_overruled or settings.preset == "textbook":
        return column
    seen = [level for level in column.levels if totals[level]]
    ranked = evident_order(name, seen)
    if not ranked:
        return column
    outside = tuple(level for level in seen if level not in ranked)
    ordered = replace(
        column, levels=(*ranked, *outside), ordered=True, order_inferred=True, outside_order=outside
    )
    groups = groups_in(settings.bins.get(name, ()))
    return column if group_out_of_order(ordered, groups) else ordered


def evident_order(name: str, levels: Sequence[str]) -> list[str]:
    """Give the levels that have a place in an evident order, from the lowest, or else none."""
    words = name_words(name)
    is_named_grade = bool(_GRADE_NAME.search(words))
    if _CODE_NAME.search(words) and not is_named_grade:
        return []
    orders = (
        _band_order(levels),
        _subgrade_order(levels, is_named_grade),
        _letter_order(levels) if is_named_grade else [],
        _rating_order(levels, is_named_grade),
    )
    ranked = max(orders, key=len)
    outside = set(levels).difference(ranked)
    if len(ranked) < _MIN_RANKED or len(outside) > min(_MAX_OUTSIDE, len(ranked) - 1):
        return []
    return ranked if all(map(_is_placeholder, outside)) else []


def _is_placeholder(level: str) -> bool:
    """Tell a word such as "none", or a code such as -1, from a level that was not understood."""
    return bool(re.fullmatch(r"-\d+|\D{2,}|\W", level))


def _subgrade_order(levels: Sequence[str], is_named_grade: bool) -> list[str]:
    """Order grades such as A1 to G5, which must nearly fill a grid that starts at A1."""
    grades = sorted(level for level in levels if re.fullmatch("[A-Z][1-9]", level))
    if not grades or grades[0] != "A1":
        return []
    n_letters = string.ascii_uppercase.index(grades[-1][0]) + 1
    n_digits = max(int(grade[1]) for grade in grades)
    is_filled = len(grades) >= _MIN_GRID_FILLED * n_letters * n_digits
    is_large = n_letters >= _MIN_LETTERS_WITHOUT_NAME and n_digits > 1
    return grades if is_filled and (is_named_grade or is_large) else []


def _letter_order(levels: Sequence[str]) -> list[str]:
    letters = sorted(level for level in levels if re.fullmatch("[A-Z]", level))
    if not string.ascii_uppercase.startswith("".join(letters)):
        return []
    has_finer_grades = any(re.fullmatch(r"([A-Z])(\1+[+-]?|[+-])", level) for level in levels)
    return [] if has_finer_grades else letters


def _rating_order(levels: Sequence[str], is_named_grade: bool) -> list[str]:
    ratings = [rating for rating in _AGENCY_RATINGS if rating in levels]
    is_agency_scale = "BBB" in ratings and (is_named_grade or {"AA", "A", "BB"} <= set(ratings))
    return ratings if is_agency_scale else []


def _band_order(levels: Sequence[str]) -> list[str]:
    """Order amounts and bands, which must share a unit and must not overlap."""
    bands: dict[str, _Band] = {}
    for n_read, level in enumerate(levels):
        if n_read - len(bands) > _MAX_OUTSIDE:
            return []  # this spares reading the rest of a column of towns
        if band := _read_band(level):
            bands[level] = band
    units = {band.unit for band in bands.values()}
    stated = units - {""}
    is_time = bool(stated) and stated <= _DAYS_IN.keys()
    if len(stated) > 1:
        if not is_time or "" in units:
            return []
        bands = {level: _in_days(band) for level, band in bands.items()}
    ranked = sorted(bands, key=lambda level: bands[level][:2])
    pairs = list(itertools.pairwise(bands[level] for level in ranked))
    if any(lower.high > upper.low or lower[:2] == upper[:2] for lower, upper in pairs):
        return []
    # Plain numbers may be codes, and so may pairs such as 10-25, unless they adjoin as bands do.
    has_open_end = any(math.isinf(band.high - band.low) for band in bands.values())
    has_bands = any(band.low < band.high for band in bands.values())
    mostly_adjoin = 2 * sum(itertools.starmap(_adjoin, pairs)) > len(pairs)
    return ranked if is_time or has_open_end or (has_bands and mostly_adjoin) else []


def _read_band(level: str) -> _Band | None:
    text = fold(level).partition(" / ")[0]  # what follows a slash is another way to qualify
    found = list(_AMOUNT.finditer(text))
    amounts = [
        float(each["digits"].replace(",", "")) * _MULTIPLES[each["multiple"]] for each in found
    ]
    outline = _AMOUNT.sub("#", text)
    for shape, pattern in _PATTERNS:
        if "#" in text or not (match := pattern.fullmatch(outline)):
            continue
        units = {unit.removesuffix("s") for unit in match.groups() if unit}
        units |= {each["currency"] for each in found if each["currency"]}
        low = -math.inf if shape == "below" else amounts[0]
        high = math.inf if shape == "above" else amounts[-1]
        if len(units) > 1 or (shape == "between" and low >= high):
            return None
        if shape == "between" and found[1]["multiple"] and not found[0]["multiple"]:
            scaled = low * _MULTIPLES[found[1]["multiple"]]
            low = scaled if scaled < high else low  # 10-20k starts at 10,000, but 500-1k at 500
        return _Band(low, high, "".join(units))
    return None


def _in_days(band: _Band) -> _Band:
    return _Band(band.low * _DAYS_IN[band.unit], band.high * _DAYS_IN[band.unit], "day")


def _adjoin(lower: _Band, upper: _Band) -> bool:
    widest = max(lower.high - lower.low, upper.high - upper.low)
    return upper.low - lower.high <= max(1, _MAX_GAP * widest)
