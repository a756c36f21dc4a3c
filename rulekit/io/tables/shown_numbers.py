"""The number formats that change what a spreadsheet's cell says: percentages and padded codes.

A cell that shows 85% stores 0.85, and one that shows 01001 stores 1001. Each is read as the text
that a CSV of the sheet would have, so that both files give the same result.
"""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import cache
from typing import Any, Self

# A cell's row and column, both counted from 0, and its number format.
FormattedCell = tuple[int, int, str]

_LITERAL = re.compile(r'"[^"]*"|\\.')
_COLOUR_OR_SPACING = re.compile(r"\[[^\]]*\]|[_*].")
_PADDED_CODE = re.compile(r"0[-0 ]*0")  # such as 00000, or 00000-0000


class ShownNumber(str):
    """A number as its cell shows it. It keeps what a workbook needs to show it so again."""

    __slots__ = ("number_format", "value")
    value: float
    number_format: str

    @classmethod
    def of(cls, text: str, value: float, number_format: str) -> Self:
        shown = cls(text)
        shown.value, shown.number_format = value, number_format
        return shown


def changes_meaning(number_format: str) -> bool:
    pattern = _visible_pattern(number_format)
    return "%" in pattern or _PADDED_CODE.fullmatch(pattern) is not None


def show_numbers(rows: list[list[Any]], cells: Iterable[FormattedCell]) -> None:
    """Replace the numbers in these cells of `rows` by their text."""
    show = cache(_show)
    for row, column, number_format in cells:
        if row < len(rows) and column < len(rows[row]) and type(rows[row][column]) in (int, float):
            rows[row][column] = show(rows[row][column], number_format)


def with_decimal_comma(cell: Any) -> Any:
    """Show 12.5% as 12,5%, for a sheet whose text has decimal commas."""
    if isinstance(cell, ShownNumber):
        return ShownNumber.of(cell.replace(".", ","), cell.value, cell.number_format)
    return cell


def _show(value: float, number_format: str) -> ShownNumber | float:
    pattern = _visible_pattern(number_format)
    if "%" in pattern:
        text = _percent_text(value, is_scaled=_is_scaled(number_format))
    elif isinstance(value, int) and value >= 0:
        text = _code_text(value, pattern)
    else:
        return value
    return value if text == str(value) else ShownNumber.of(text, value, number_format)


@cache
def _visible_pattern(number_format: str) -> str:
    """Return the format of positive numbers, without its colours, spacing and quoting."""
    pattern = _COLOUR_OR_SPACING.sub("", number_format).split(";")[0]
    return pattern.replace('"', "").replace("\\", "")


@cache
def _is_scaled(number_format: str) -> bool:
    """Tell a percent sign that multiplies by 100 from one in quotes, which is only appended."""
    return "%" in _LITERAL.sub("", number_format)


def _percent_text(value: float, *, is_scaled: bool) -> str:
    """Keep every digit, so that the text is parsed back to just the number that was stored."""
    text = f"{Decimal(repr(value)).scaleb(2 if is_scaled else 0):f}"
    if text[-4:-3] == ".":  # the point in 12.345 could mark thousands
        text += "0"
    return f"{text}%"


def _code_text(value: int, pattern: str) -> str:
    n_places = pattern.count("0")
    digits = str(value).zfill(n_places)
    return digits[:-n_places] + pattern.replace("0", "{}").format(*digits[-n_places:])
