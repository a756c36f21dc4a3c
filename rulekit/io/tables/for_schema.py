"""Reading a table for a rule book, whose schema says what kind each column is.

A cell's value depends on that cell and the book alone. The other cells of its column can only
stop the run, where they show that the file is not written as the book expects.
"""

import sys
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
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
from rulekit.io.tables.formats import read_grid_parts
from rulekit.io.tables.grid import (
    Grid,
    ReadOptions,
    column_names,
    find_columns,
    repeated_name_error,
)
from rulekit.io.tables.levels import RespellingLog, match_levels, merge_spellings
from rulekit.io.tables.numbers import (
    ParsedColumn,
    ambiguous_number_error,
    convert_around_words,
    invalid_number_error,
    same_currency,
    warn_of_dashes,
    warn_of_formula_errors,
    winning_mark,
)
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
    converter = _SchemaConverter(wanted, options, streamed_path=Path(path))
    source = str(path)
    for grid in read_grid_parts(path, options, drops_non_data=wanted.drops_non_data):
        source = grid.source
        yield converter.convert(grid)
    converter.report(source)


class _SchemaConverter:
    """Converts the parts of one file in turn, and collects the warnings for the end.

    `streamed_path` is the file, if it is read in parts. It may be read again for the date order.
    """

    def __init__(
        self, wanted: Wanted, options: ReadOptions, streamed_path: Path | None = None
    ) -> None:
        self._wanted = wanted
        self._options = options
        self._streamed_path = streamed_path

        columns = {name: Column(name, "number") for name in wanted.numbers}
        columns |= {column.name: column for column in wanted.kinds}
        if (target := wanted.target) is not None:
            columns[target.name] = Column(
                target.name, "category", tuple(map(spell, (*target.labels, *target.undecided)))
            )
        self._columns = columns
        dates = [*wanted.dates, wanted.by] if wanted.by else wanted.dates
        self._date_orders = {name: options.date_order for name in dates if name not in columns}
        # Once a part has shown dates, other text in a later part is a fault and no segment.
        self._may_be_segments = None if wanted.by in wanted.dates else wanted.by

        self._number_readers = {
            name: NumberReader(column, options.decimal) for name, column in columns.items()
        }
        self._unit_checks = {name: UnitCheck(column) for name, column in columns.items()}
        self._respellings = RespellingLog()
        self._with_formula_errors: list[ParsedColumn] = []
        self._n_rows_read = 0

    def convert(self, grid: Grid) -> FileTable:
        values = {}
        for name, positions in self._find_wanted_columns(grid).items():
            position = choose_position(grid, name, positions)
            lacking_file = grid.partial_columns.get(grid.headers[position])
            if lacking_file and name not in self._wanted.optional:
                # These cells are not known to be blank, and a rule for blanks could approve them.
                raise RulekitError(
                    f'{lacking_file}: there is no column "{name}" for the rule book, though other '
                    "files in the folder have it. Add it, or move this file."
                )
            if self._n_rows_read == 0:
                self._respellings.add_header(grid.headers[position] or name, name)
            if name in self._date_orders:
                values[name] = self._convert_dates(grid, position, name)
                continue
            series, column = grid.column(position, name), self._columns[name]
            if column.kind == "category":
                values[name] = self._convert_levels(series, column)
            else:
                convert = partial(self._convert_numbers, column=column, grid=grid)
                numbers = convert_around_words(series, dict(column.words), convert)
                values[name] = self._with_units_checked(numbers, column, grid.source)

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
        for check in self._unit_checks.values():
            if check.fault:
                warn(f"{source}: {check.fault}")
        self._respellings.report(source)
        warn_of_formula_errors(self._with_formula_errors, source)

    def _find_wanted_columns(self, grid: Grid) -> dict[str, list[int]]:
        present = {fold(name) for name in column_names(grid)}
        names = [
            name
            for name in (*self._columns, *self._date_orders)
            if name not in self._wanted.optional or fold(name) in present
        ]
        return find_columns(grid, names, "for the rule book")

    def _convert_levels(self, series: pd.Series, column: Column) -> pd.Series:
        cells = DistinctCells.from_column(series)
        levels = _unlabelled(match_levels(cells, column.known_levels), column)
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

    def _convert_numbers(self, series: pd.Series, column: Column, grid: Grid) -> pd.Series:
        if has_number_dtype(series):
            return pd.Series(as_numbers(series).values)
        # In a file with commas between its cells 8.500 is 8.5, unless the book says otherwise.
        delimiter = None if groups_with_points(column.format) else grid.delimiter
        parsed = ParsedColumn.from_cells(DistinctCells.from_column(series), delimiter)
        reader = self._number_readers[column.name]
        if not self._wanted.strict or column.name in self._wanted.optional:
            return reader.read_keeping_text(parsed, grid)
        if parsed.is_formula_error.any():
            self._with_formula_errors.append(parsed)
        return reader.read_strictly(parsed, grid)

    def _with_units_checked(self, numbers: pd.Series, column: Column, source: str) -> pd.Series:
        """Refuse a column in other units. A strange fraction becomes text, which is referred."""
        check = self._unit_checks[column.name]
        check.add(numbers)
        is_needed = column.name not in self._wanted.optional
        if is_needed and not self._options.trust_units and check.fault:
            raise RulekitError(
                f"{source}: {check.fault} Correct the column or, if its numbers are right, pass "
                "`trust_units=True`."
            )
        values = as_numbers(numbers).values
        is_strange = is_strange_fraction(column, values)
        if self._wanted.strict or not is_strange.any():
            return numbers
        marked = numbers.astype(object)
        marked[is_strange] = [spell(value) + FRACTION_MARK for value in values[is_strange]]
        return marked

    def _convert_dates(self, grid: Grid, position: int, name: str) -> pd.Series:
        series = grid.column(position, name)
        if pd.api.types.is_datetime64_any_dtype(series.dtype):
            return series
        cells = DistinctCells.from_column(series)
        if name == self._may_be_segments and not cells.is_missing.all():
            if holds_segments(series):
                return cells.expand_text(match_levels(cells, ()))
            self._may_be_segments = None
        order = self._date_orders[name] or detect_date_order(cells)
        try:
            dates = read_dates(cells, order, grid.source, declared=True)
        except RulekitError:
            path = self._streamed_path
            if order or path is None or not path.is_file():  # a pipe cannot be read again
                raise
            # The first days of a sorted file may fit either order, so look further down.
            order = _search_for_date_order(path, self._options, position, name)
            dates = read_dates(cells, order, grid.source, declared=True)
        self._date_orders[name] = order
        return pd.Series(dates)


def _unlabelled(levels: pd.Series, column: Column) -> pd.Series:
    """Read the words that the book shows for a level as that level, if they can mean no other."""
    n_uses = Counter(fold(words) for _level, words in column.value_labels)
    level_keys = set(map(fold, column.known_levels))
    level_of = {
        fold(words): level
        for level, words in column.value_labels
        if n_uses[fold(words)] == 1 and fold(words) not in level_keys
    }
    if not level_of:
        return levels
    return pd.Series([level_of.get(fold(each), each) for each in levels], dtype=levels.dtype)


def choose_position(grid: Grid, name: str, positions: list[int]) -> int:
    """Pick the one column that a name means. A header that is exactly the name takes precedence."""
    exact_positions = [position for position in positions if grid.headers[position] == name]
    candidates = exact_positions or positions
    if len(candidates) > 1:
        raise repeated_name_error(grid, name, positions)
    return candidates[0]


def _search_for_date_order(
    path: Path, options: ReadOptions, position: int, name: str
) -> str | None:
    """Read the file from its start until a part shows whether the day or the month is first."""
    for grid in read_grid_parts(path, options):
        if order := detect_date_order(DistinctCells.from_column(grid.column(position, name))):
            return order
    return None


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
                    f'column have "{shown_mark}". Pass `decimal=` to say which is meant.'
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
