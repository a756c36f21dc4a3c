"""Reading a table for a rule book, whose schema says what kind each column is.

A cell's value depends on that cell and the book alone. The other cells of its column can only
stop the run, where they show that the file is not written as the book expects.
"""

import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.cells import DistinctCells
from rulekit._utils.dates import detect_date_order, holds_segments, read_dates
from rulekit._utils.formatting import number
from rulekit._utils.near_matches import FAILED_FORMULAS
from rulekit._utils.thresholds import with_room
from rulekit._utils.values import NUMERAL, Floats, as_numbers, fold, has_number_dtype, spell
from rulekit.errors import RulekitError, warn
from rulekit.io.tables import numbers
from rulekit.io.tables.formats import read_grid_parts
from rulekit.io.tables.grid import Grid, ReadOptions
from rulekit.io.tables.levels import RespellingLog, match_levels, merge_spellings, unambiguous
from rulekit.io.tables.numbers import ParsedColumn, same_currency
from rulekit.model.schema import Column, NumberFormat, Target
from rulekit.scoring.input_checks import FRACTION_MARK, UnitCheck, is_strange_fraction

_SPREADSHEET_ERROR = r"#[A-Z/0]+[!?]"

_MAX_FRACTION = 5  # a column whose typical values go beyond this was not learned as fractions
_SCALE_MISMATCH = 10  # a value this many times the greatest in training is on another scale
_GROUP_DIGITS = 3


@dataclass(frozen=True)
class FileTable:
    """A file's data rows, both as they were written and as the book needs them, under one index.

    Attributes:
        cells: Every column as it was in the file, under the file's own headers.
        values: The wanted columns, converted for the book and under the book's names.
        delimiter: The file's delimiter, or a comma if it has none.
        decimal: The file's decimal mark or, if it shows none, the usual one for its delimiter.
        stored: A Parquet file's Arrow table, since pandas cannot keep all of its types.
    """

    cells: pd.DataFrame
    values: pd.DataFrame
    delimiter: str
    decimal: str
    stored: Any = None


@dataclass(frozen=True)
class Wanted:
    """The columns to read from a file, and how to convert them.

    Attributes:
        kinds: The book's columns.
        target: The target column, if it is needed.
        numbers: The names of further columns to read as numbers.
        dates: The names of columns to read as dates.
        by: The name of a column to read as dates, unless it holds segments.
        optional: The names of the columns that may be absent.
        strict: Whether text among numbers is an error, outside the optional columns. Otherwise
            the text is kept, so that the book refers that row.
        drops_non_data: Whether to leave out what looks like a total, a footnote or a caption.
            Applicants keep every row, since a wrong guess would leave someone without an answer.
    """

    kinds: Sequence[Column]
    target: Target | None = None
    numbers: Collection[str] = ()
    dates: Collection[str] = ()
    by: str | None = None
    optional: Collection[str] = ()
    strict: bool = False
    drops_non_data: bool = False


def convert_for_schema(grid: Grid, wanted: Wanted, options: ReadOptions) -> FileTable:
    """Convert a whole file, without guessing the kind of any column."""
    converter = _SchemaConverter(wanted, options)
    table = converter.convert(grid)
    converter.report(grid.source)
    return table


def parts_for_schema(path: str | Path, wanted: Wanted, options: ReadOptions) -> Iterator[FileTable]:
    """Read and convert a file, a part at a time. The index runs on across parts."""
    converter = _SchemaConverter(wanted, options, Path(path))
    source = str(path)
    for grid in read_grid_parts(path, options, drops_non_data=wanted.drops_non_data):
        source = grid.source
        yield converter.convert(grid)
    converter.report(source)


class _SchemaConverter:
    """Converts the parts of one file in turn, and collects the warnings for the end.

    `path` is the file, if it is read in parts. It may be read again for the date order.
    """

    def __init__(self, wanted: Wanted, options: ReadOptions, path: Path | None = None) -> None:
        self._wanted, self._options, self._path = wanted, options, path
        columns = {name: Column(name, "number") for name in wanted.numbers}
        columns |= {column.name: column for column in wanted.kinds}
        if target := wanted.target:
            labels = tuple(map(spell, (*target.labels, *target.undecided)))
            columns[target.name] = Column(target.name, "category", labels)
        self._columns = columns
        dates = [*wanted.dates, wanted.by] if wanted.by else wanted.dates
        self._date_orders = {name: options.date_order for name in dates if name not in columns}
        # Once a part has shown dates, other text in a later part is a fault and no segment.
        self._may_be_segments = None if wanted.by in wanted.dates else wanted.by

        self._readers = {name: _NumberReader(columns[name], wanted, options) for name in columns}
        self._respellings = RespellingLog()
        self._n_rows_read = 0

    def convert(self, grid: Grid) -> FileTable:
        values = {}
        names, optional = [*self._columns, *self._date_orders], self._wanted.optional
        grid.require((name for name in names if name not in optional), "for the rule book")
        for name in filter(grid.positions_of, names):
            position = grid.position_of(name)
            lacking_file = grid.partial_columns.get(grid.headers[position])
            if lacking_file and name not in optional:
                # These cells are not known to be blank, and a rule for blanks could approve them.
                raise RulekitError(
                    f'{lacking_file}: there is no column "{name}" for the rule book, though other '
                    "files in the folder have it. Add it, or move this file."
                )
            if self._n_rows_read == 0:
                self._respellings.add_header(grid.headers[position] or name, name)
            series = grid.column(position, name)
            if name in self._date_orders:
                values[name] = self._convert_dates(series, grid.source, position)
            elif self._columns[name].kind == "category":
                values[name] = self._convert_levels(series, self._columns[name])
            else:
                values[name] = self._readers[name].read(series, grid)

        index = pd.RangeIndex(self._n_rows_read, self._n_rows_read + len(grid.body))
        self._n_rows_read += len(index)
        cells = grid.body if grid.delimiter is None else grid.body.fillna("")
        usual_decimal = "," if grid.delimiter == ";" else "."
        return FileTable(
            cells=cells.set_axis(grid.headers, axis=1).set_axis(index),
            values=pd.DataFrame({name: values[name].set_axis(index) for name in values}, index),
            delimiter=grid.delimiter or ",",
            decimal=grid.decimal or usual_decimal,
            stored=grid.arrow_table,
        )

    def report(self, source: str) -> None:
        for reader in self._readers.values():
            if fault := reader.unit_check.fault:
                warn(f"{source}: {fault}")
        self._respellings.report(source)
        with_errors = [part for reader in self._readers.values() for part in reader.with_errors]
        numbers.warn_of_formula_errors(with_errors, source)

    def _convert_levels(self, series: pd.Series, column: Column) -> pd.Series:
        cells = DistinctCells.from_column(series)
        levels = match_levels(cells, column.known_levels)
        # The words that the book shows for a level are that level, if they can mean no other.
        if labelled := unambiguous((fold(words), level) for level, words in column.value_labels):
            keys = levels.map(fold)
            is_label = keys.isin(labelled.keys() - map(fold, column.known_levels))
            levels = levels.mask(is_label, keys.map(labelled))
        if self._wanted.strict:
            # As in training, so that `check` can recognise its file by levels that no book lists.
            merged, known = merge_spellings(cells), column.known_levels
            levels = levels.where(levels.isin(known) | merged.isin(known), merged)
        if column.pooled:
            # A failed lookup must not pass as "any other" level. Without a screen it is a blank.
            is_error = cells.fullmatch(_SPREADSHEET_ERROR) & ~levels.isin(column.known_levels)
            if column.screened:
                levels = levels.where(~is_error | levels.isin(FAILED_FORMULAS), FAILED_FORMULAS[0])
            else:
                is_error |= (levels == "#N/A") & ("#N/A" not in column.levels)
                levels = levels.where(~is_error, "")
        if self._has_text_levels(column):
            # The spellings that the book itself lists need no warning.
            is_in_book = cells.raw.isin([spelling for spelling, _ in column.spellings])
            self._respellings.add_levels(cells, levels.where(~is_in_book, cells.raw))
        else:
            levels = levels.where(~cells.is_missing, "")
        return cells.expand_text(levels)

    def _has_text_levels(self, column: Column) -> bool:
        """Tell text, where NA may be a level, from booleans and numeric labels, where it is not."""
        if column.levels and set(column.levels) <= {"True", "False"}:
            return False
        target = self._wanted.target
        if target is not None and target.name == column.name:
            return all(isinstance(label, str) for label in target.labels)
        return True

    def _convert_dates(self, series: pd.Series, source: str, position: int) -> pd.Series:
        if pd.api.types.is_datetime64_any_dtype(series.dtype):
            return series
        name, cells = str(series.name), DistinctCells.from_column(series)
        if name == self._may_be_segments and not cells.is_missing.all():
            if holds_segments(series):
                return cells.expand_text(match_levels(cells, ()))
            self._may_be_segments = None
        order = self._date_orders[name] or detect_date_order(cells)
        try:
            dates = read_dates(cells, order, source, declared=True)
        except RulekitError:
            if order or not (self._path and self._path.is_file()):  # a pipe cannot be read again
                raise
            # The first days of a sorted file may fit either order, so look further down.
            for grid in read_grid_parts(self._path, self._options):
                further = DistinctCells.from_column(grid.column(position, name))
                if order := detect_date_order(further):
                    break
            dates = read_dates(cells, order, source, declared=True)
        self._date_orders[name] = order
        return pd.Series(dates)


class _NumberReader:
    """Reads one numeric column, a part of the file at a time."""

    def __init__(self, column: Column, wanted: Wanted, options: ReadOptions) -> None:
        self._column, self._decimal = column, options.decimal
        self._own_symbol = column.format.symbol if column.format else ""
        self._is_strict = wanted.strict
        self._is_needed = column.name not in wanted.optional
        self._trusts_units = options.trust_units
        self._mark_counts = Counter[str]()
        # For each decimal mark that settled a cell such as 1,234, the place of the first one.
        self._settled: dict[str, str] = {}
        # For each percent sign or currency, and "" for a bare number over 1, its first place.
        self._symbols: dict[str, str] = {}
        self._has_warned_of_dashes = False
        self.unit_check = UnitCheck(column)
        self.with_errors: list[ParsedColumn] = []  # the parts that have failed formulas

    def read(self, series: pd.Series, grid: Grid) -> pd.Series:
        """Refuse a column in other units. A strange fraction becomes text, which is referred."""
        words = dict(self._column.words)
        read = numbers.convert_around_words(series, words, lambda rest: self._parse(rest, grid))
        self.unit_check.add(read)
        if self._is_needed and not self._trusts_units and (fault := self.unit_check.fault):
            raise RulekitError(
                f"{grid.source}: {fault} Correct the column or, if its numbers are right, pass "
                "`trust_units=True`."
            )
        values = as_numbers(read).values
        is_strange = is_strange_fraction(self._column, values)
        if self._is_strict or not is_strange.any():
            return read
        marked = read.astype(object)
        marked[is_strange] = [spell(value) + FRACTION_MARK for value in values[is_strange]]
        return marked

    def _parse(self, series: pd.Series, grid: Grid) -> pd.Series:
        """Give each row's number. Any other cell is an error, or else text that is referred."""
        if has_number_dtype(series):
            return pd.Series(as_numbers(series).values)
        cells = DistinctCells.from_column(series)
        # In a file with commas between its cells 8.500 is 8.5, unless the book says otherwise.
        delimiter = None if groups_with_points(self._column.format) else grid.delimiter
        parsed = ParsedColumn.from_cells(cells, delimiter)
        values = self._values(parsed, grid)
        if self._is_strict and self._is_needed:
            if parsed.is_formula_error.any():
                self.with_errors.append(parsed)
            return pd.Series(numbers.read_numbers(parsed, values, grid.source))
        is_invalid = np.isnan(values) & ~cells.is_missing
        if not is_invalid.any():
            return pd.Series(cells.expand(values, np.nan))
        mixed = values.astype(object)
        for i in np.flatnonzero(is_invalid):
            mixed[i] = self._with_cause(cells.stripped.iloc[i], parsed.units[i])
        return pd.Series(cells.expand(mixed, np.nan), dtype=object)

    def _values(self, parsed: ParsedColumn, grid: Grid) -> Floats:
        """Give each distinct cell's number, or NaN."""
        if self._decimal is None:
            values = self._read_by_each_cells_mark(parsed, grid)
        else:
            values = parsed.under(self._decimal).copy()
        values[np.isin(parsed.units, list(filter(self._is_foreign, set(parsed.units))))] = np.nan
        self._refuse_percent_signs(parsed, values, grid.source)
        if not self._own_symbol:
            self._refuse_mixed_symbols(parsed, values, grid.source)
        if not self._has_warned_of_dashes:
            self._has_warned_of_dashes = numbers.warn_of_dashes(parsed.cells, values, grid.source)
        return values

    def _read_by_each_cells_mark(self, parsed: ParsedColumn, grid: Grid) -> Floats:
        """Read each cell by the only mark that makes it a number or, if both do, by the book."""
        values = np.where(np.isnan(parsed.with_point), parsed.with_comma, parsed.with_point)
        for position in np.flatnonzero(parsed.is_ambiguous):
            with_point, with_comma = parsed.with_point[position], parsed.with_comma[position]
            mark = _settle_mark(self._column.format, with_point, with_comma, grid)
            if mark is None or mark not in self._settled:
                is_cell = np.arange(len(values)) == position
                if mark is None:
                    raise numbers.ambiguous_number_error(parsed, is_cell, grid.source, "the book")
                self._settled[mark] = parsed.cells.describe_first(grid.source, is_cell)
            values[position] = parsed.under(mark)[position]
        self._mark_counts += parsed.count_marks()
        shown_mark = numbers.winning_mark(self._mark_counts)
        for mark, place in self._settled.items():
            if shown_mark not in (None, mark):
                raise RulekitError(
                    f'{place} has the decimal mark "{mark}" by the book, but other cells of the '
                    f'column have "{shown_mark}". Pass `decimal=` to say which is meant.'
                )
        return values

    def _is_foreign(self, symbol: str) -> bool:
        return bool(self._own_symbol and symbol) and not same_currency(self._own_symbol, symbol)

    def _with_cause(self, text: str, symbol: str) -> str:
        """Say why a cell that looks like a number is none. The applicant's note quotes this."""
        if self._is_foreign(symbol):
            return f"{text} (the book has {self._own_symbol})"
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
        """Refuse a column in two units, where the book has no symbol to say which is right."""
        # Up to 1, a bare number fits among percentages.
        shows_unit = ~np.isnan(values) & ((parsed.units != "") | (np.abs(values) > 1))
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
