"""Reading a numeric column by the format that a book stores for it.

A cell's value depends on that cell and the book alone. The other cells of its column can only
stop the run, where they show that the file is not written as the book expects.
"""

import sys
from collections import Counter

import numpy as np
import pandas as pd

from rulekit._utils.formatting import number
from rulekit._utils.thresholds import with_room
from rulekit._utils.values import NUMERAL, Floats
from rulekit.errors import RulekitError
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.number_columns import (
    ParsedColumn,
    ambiguous_number_error,
    invalid_number_error,
    warn_of_dashes,
    winning_mark,
)
from rulekit.io.tables.number_formats import same_currency
from rulekit.model.schema import Column, NumberFormat

_MAX_FRACTION = 5  # a column whose typical values go beyond this was not learned as fractions
_SCALE_MISMATCH = 10  # a value this many times the greatest in training is on another scale
_GROUP_DIGITS = 3


class NumberReader:
    """Reads one column, a part of the file at a time. `decimal` is the user's choice of mark."""

    def __init__(self, column: Column, decimal: str | None) -> None:
        self._column = column
        self._decimal = decimal
        self._mark_counts = Counter[str]()
        # For each decimal mark that settled a cell such as 1,234, the place of the first one.
        self._settled: dict[str, str] = {}
        # For each percent sign or currency, and "" for a bare number over 1, its first place.
        self._symbols: dict[str, str] = {}
        self._has_warned_of_dashes = False

    def read_keeping_text(self, parsed: ParsedColumn, grid: Grid) -> pd.Series:
        """Return each row's number or, where the cell is no valid one, text that is referred."""
        cells = parsed.cells
        values = self._values(parsed, grid)
        is_invalid = np.isnan(values) & ~cells.is_missing
        if not is_invalid.any():
            return pd.Series(cells.expand(values, np.nan))
        mixed = values.astype(object)
        for position in np.flatnonzero(is_invalid):
            mixed[position] = self._with_cause(
                cells.stripped.iloc[position], parsed.units[position]
            )
        return pd.Series(cells.expand(mixed, np.nan), dtype=object)

    def read_strictly(self, parsed: ParsedColumn, grid: Grid) -> pd.Series:
        """Return each row's number, with NaN for blanks and formula errors. Text is an error."""
        values = self._values(parsed, grid)
        is_invalid = np.isnan(values) & ~parsed.cells.is_missing & ~parsed.is_formula_error
        if is_invalid.any():
            raise invalid_number_error(parsed, values, is_invalid, grid.source)
        return pd.Series(parsed.cells.expand(values, np.nan))

    def _values(self, parsed: ParsedColumn, grid: Grid) -> Floats:
        """Give each distinct cell's number, or NaN."""
        if self._decimal is None:
            values = self._read_by_each_cells_mark(parsed, grid)
        else:
            values = (parsed.with_comma if self._decimal == "," else parsed.with_point).copy()
        for symbol in set(parsed.units[parsed.units != ""]):
            if self._is_foreign(symbol):
                values[parsed.units == symbol] = np.nan
        self._refuse_percent_signs(parsed, values, grid.source)
        self._refuse_mixed_symbols(parsed, values, grid.source)
        if not self._has_warned_of_dashes:
            self._has_warned_of_dashes = warn_of_dashes(parsed.cells, values, grid.source)
        return values

    def _read_by_each_cells_mark(self, parsed: ParsedColumn, grid: Grid) -> Floats:
        """Read each cell by the only mark that makes it a number or, if both do, by the book."""
        values = np.where(np.isnan(parsed.with_point), parsed.with_comma, parsed.with_point)
        for position in np.flatnonzero(parsed.is_ambiguous):
            with_point, with_comma = parsed.with_point[position], parsed.with_comma[position]
            mark = _settle_mark(self._column.format, with_point, with_comma, grid)
            if mark is None or mark not in self._settled:
                is_this_cell = np.arange(len(values)) == position
                if mark is None:
                    raise ambiguous_number_error(parsed, is_this_cell, grid.source, "the book")
                self._settled[mark] = parsed.cells.describe_first(grid.source, is_this_cell)
            values[position] = with_comma if mark == "," else with_point
        self._mark_counts += parsed.count_marks()
        shown_mark = winning_mark(self._mark_counts)
        for mark, place in self._settled.items():
            if shown_mark not in (None, mark):
                raise RulekitError(
                    f'{place} has the decimal mark "{mark}" by the book, but other cells of the '
                    f'column have "{shown_mark}". Pass --decimal to say which is meant.'
                )
        return values

    def _own_symbol(self) -> str:
        return self._column.format.symbol if self._column.format else ""

    def _is_foreign(self, symbol: str) -> bool:
        own = self._own_symbol()
        return bool(own and symbol) and not same_currency(own, symbol)

    def _with_cause(self, text: str, symbol: str) -> str:
        """Say why a cell that looks like a number is none. The applicant's note quotes this."""
        if self._is_foreign(symbol):
            return f"{text} (the book has {self._own_symbol()})"
        if NUMERAL.fullmatch(text):
            return f'{text} (the decimal mark is "{self._decimal}")'
        return text

    def _refuse_percent_signs(self, parsed: ParsedColumn, values: Floats, source: str) -> None:
        """Refuse 43% where the book learned 43. Read as 0.43, it would pass every upper limit."""
        refused = refused_percentages(self._column)
        if refused is None or self._column.format is None:
            return
        is_refused = (parsed.units == "%") & (refused[0] <= values) & (values <= refused[1])
        low, high = self._column.typical or self._column.format.extent
        if is_refused.any():
            raise RulekitError(
                f"{parsed.cells.describe_first(source, is_refused)} has a percent sign, which "
                f"divides it by 100, but the book learned this column as numbers from about "
                f"{number(low)} to {number(high)}. Remove the signs."
            )

    def _refuse_mixed_symbols(self, parsed: ParsedColumn, values: Floats, source: str) -> None:
        """Refuse a column in two units, if the book has no symbol to say which is right."""
        if self._own_symbol():
            return
        is_number = ~np.isnan(values)
        # Up to 1, a bare number fits among percentages.
        shows_unit = is_number & ((parsed.units != "") | (np.abs(values) > 1))
        for symbol in dict.fromkeys(parsed.units[shows_unit]):
            if symbol not in self._symbols:
                has_symbol = shows_unit & (parsed.units == symbol)
                self._symbols[symbol] = parsed.cells.describe_first(source, has_symbol)
        # A bare number fits beside any currency.
        symbols = [symbol for symbol in self._symbols if symbol or "%" in self._symbols]
        for symbol in symbols[1:]:
            if not same_currency(symbol, symbols[0]):
                earlier = f'"{symbols[0]}"' if symbols[0] else "no sign"
                raise RulekitError(
                    f"{self._symbols[symbol]} is in another unit than the cells that have "
                    f"{earlier}. Write the whole column in one unit."
                )


def refused_percentages(column: Column) -> tuple[float, float] | None:
    """Give the range of the values that must not be written with a percent sign, if any."""
    written = column.format
    if written is None or written.symbol == "%":
        return None
    low, high = column.typical or written.extent
    if max(abs(low), abs(high)) > _MAX_FRACTION:
        return -sys.float_info.max, sys.float_info.max
    # These may be fractions, unless a number fits the column only as it was written.
    too_small = min(high / 100, with_room(*written.extent)[0])
    return (low / 100, too_small) if high > 1 and too_small > 0 else None


def groups_with_points(written: NumberFormat | None) -> bool:
    """Tell whether three digits after a point can only be thousands."""
    return written is not None and written.decimal == "," and written.places < _GROUP_DIGITS


def most_thousands(written: NumberFormat) -> float:
    """Give the size up to which a cell such as 1,234 may be read as thousands."""
    return _SCALE_MISMATCH * written.size


def _settle_mark(
    written: NumberFormat | None, with_point: float, with_comma: float, grid: Grid
) -> str | None:
    """Give the decimal mark under which to read a cell such as 1,234 or 1.234, or else None."""
    plain_mark = "." if grid.delimiter == "," else None
    if written is None:  # weights and the like, of which the book knows nothing
        return grid.decimal or plain_mark
    own_mark, other_mark = (".", ",") if abs(with_point) < abs(with_comma) else (",", ".")
    if own_mark == written.decimal:
        return own_mark
    may_be_thousands = max(abs(with_point), abs(with_comma)) <= most_thousands(written)
    if written.decimal is not None or written.places < _GROUP_DIGITS:
        return other_mark if may_be_thousands else plain_mark
    # Training had three decimals, with a point or in a form that shows no mark.
    if not may_be_thousands:
        return plain_mark or own_mark
    return None if grid.delimiter == ";" else "."
