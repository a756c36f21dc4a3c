"""`read_table`, which reads a file and infers the kind of each column."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api import types

from rulekit._utils.values import as_numbers, fold, has_number_dtype, matched_names
from rulekit.errors import RulekitError, quoted, warn
from rulekit.io.tables.code_detection import (
    MAX_CODES,
    holds_quantities,
    may_be_mistyped_quantities,
    may_be_padded_quantities,
)
from rulekit.io.tables.dates import is_date_column, read_dates
from rulekit.io.tables.formats import read_grid
from rulekit.io.tables.grid import DistinctCells, Grid, format_flag, is_text
from rulekit.io.tables.levels import RespellingLog, merge_spellings, to_integer_codes
from rulekit.io.tables.names import column_names, find_columns, repeated_name_error
from rulekit.io.tables.number_columns import (
    EXACT_INTEGER_LIMIT,
    ParsedColumn,
    may_hold_numbers,
    read_numbers_strictly,
    to_integers_if_whole,
    warn_of_formula_errors,
)
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.spellings import attach_spellings, collect_spellings

_BOOLEANS = {"true": True, "false": False}


def read_table(
    path: str | Path,
    *,
    sheet: str | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    date_order: str | None = None,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    dates: Iterable[str] = (),
    exclude: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a loan file into a DataFrame of numbers, dates, booleans and text.

        loans = read_table("loans.csv", categorical=["branch"], dates=["opened"])

    The file may be CSV or other delimited text (gzipped or not), xlsx, xls, ods, Parquet, SAS,
    Stata, SPSS or ARFF, or a zip of one of these. Whatever is left out or respelt gives a
    `RulekitWarning`, and what cannot be read without guessing raises `RulekitError`.

    Args:
        sheet: A sheet's name, or its number from 1. Needed if several sheets hold tables.
        encoding: A text file's encoding, if it is detected wrongly.
        delimiter: A text file's separator, if it is detected wrongly.
        decimal: "." or ",". Needed if the file does not show what 1,234 means.
        header_row: The row that names the columns, counted from 1, or 0 if none does.
        date_order: "dmy" or "mdy", for dates such as 01/02/2025.
        categorical: Columns that stay text even if they look like numbers.
        numeric: Columns that are numbers even if they look like codes, as 01 and 02 do.
        dates: Columns that must be read as dates.
        exclude: Columns that will not be used. They are returned, and their faults are ignored.
    """
    options = ReadOptions(
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        header_row=header_row,
        date_order=date_order,
    )
    categorical, dates, exclude = _as_list(categorical), _as_list(dates), _as_list(exclude)
    text_names: set[str] = set()
    for name in categorical + dates:
        # It may be one column's name, or several names joined by commas.
        text_names.update(map(fold, [name, *name.split(",")]))
    grid = read_grid(path, options, keep_as_text=lambda header: fold(header) in text_names)
    category_positions = _find_positions(grid, categorical, "for --categorical")
    number_positions = _find_positions(grid, _as_list(numeric), "for --numeric")
    if both := number_positions & category_positions:
        name = column_names(grid)[min(both)]
        raise RulekitError(f'Column "{name}" cannot be both numeric and categorical.')
    date_positions = _find_positions(grid, dates, "to take dates from")
    excluded_positions = _find_positions(grid, exclude, "for --exclude")

    converter = _ColumnConverter(grid, options)
    columns = {}
    for position, name in enumerate(_make_unique_names(grid, excluded_positions)):
        column = grid.column(position, name)
        if position in date_positions:
            columns[name] = converter.to_dates(column)
        elif position in excluded_positions:
            columns[name] = converter.infer_quietly(column, as_text=position in category_positions)
            continue
        elif position in number_positions:
            columns[name] = converter.to_numbers(column)
        elif position in category_positions or grid.headers[position] in grid.coded_columns:
            columns[name] = converter.to_category(column)
        else:
            columns[name] = converter.infer(column)
        converter.respellings.add_header(grid.headers[position] or name, name)
    converter.report()
    table = pd.DataFrame({name: column.array for name, column in columns.items()}, copy=False)
    attach_spellings(table, converter.spellings)
    return table


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _find_positions(grid: Grid, names: list[str], purpose: str) -> set[int]:
    positions_by_name = find_columns(grid, matched_names(names, column_names(grid)), purpose)
    return {position for positions in positions_by_name.values() for position in positions}


def _make_unique_names(grid: Grid, excluded_positions: set[int]) -> list[str]:
    """Name every column. A repeated name is an error unless it is excluded, and then numbered."""
    position_by_name: dict[str, int] = {}
    unnamed = []
    for position, name in enumerate(column_names(grid)):
        is_excluded = position in excluded_positions
        if name in position_by_name and not is_excluded:
            raise repeated_name_error(grid, name, [position_by_name[name], position])
        while name in position_by_name:
            name += f" (column {position + 1})"
        position_by_name[name] = position
        if not grid.headers[position] and not is_excluded:
            unnamed.append(name)
    if unnamed:
        warn(f"{grid.source}: columns with no header were named by place: {quoted(unnamed, 3)}.")
    return list(position_by_name)


@dataclass
class _ColumnConverter:
    """Converts a grid's columns, and collects what the user should know into a few warnings."""

    grid: Grid
    options: ReadOptions
    respellings: RespellingLog = field(default_factory=RespellingLog)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    with_formula_errors: list[ParsedColumn] = field(default_factory=list)
    mixed_column_names: list[str] = field(default_factory=list)
    padded_column_names: list[str] = field(default_factory=list)

    def infer(self, column: pd.Series) -> pd.Series:
        """Convert a column to the first kind that fits: numbers, booleans, dates or text."""
        if has_number_dtype(column):
            return _normalise_stored_numbers(column)
        if column.dtype == bool or types.is_datetime64_any_dtype(column.dtype):
            return column
        cells = DistinctCells.from_column(column)
        for try_convert in (self._try_numbers, _try_booleans, self._try_dates):
            if (values := try_convert(cells)) is not None:
                return values
        return self._to_text(cells, merge_spellings(cells))

    def infer_quietly(self, column: pd.Series, *, as_text: bool) -> pd.Series:
        """Convert an excluded column. If it is text or has a fault, it stays just as written."""
        if not as_text:
            with suppress(RulekitError):
                # What a separate converter collects is never reported.
                values = _ColumnConverter(self.grid, self.options).infer(column)
                if not is_text(values):
                    return values
        cells = DistinctCells.from_column(column)
        return cells.expand_text(cells.raw)

    def to_category(self, column: pd.Series) -> pd.Series:
        cells = DistinctCells.from_column(column)
        levels = to_integer_codes(cells)
        if levels is None:
            levels = merge_spellings(cells)
        return self._to_text(cells, levels)

    def to_numbers(self, column: pd.Series) -> pd.Series:
        cells = DistinctCells.from_column(column)
        return self._read_numbers(ParsedColumn.from_cells(cells, self.grid.delimiter))

    def to_dates(self, column: pd.Series) -> pd.Series:
        if types.is_datetime64_any_dtype(column.dtype):
            return column
        cells = DistinctCells.from_column(column)
        order = self.options.date_order
        return pd.Series(read_dates(cells, order, self.grid.source, declared=True))

    def report(self) -> None:
        source = self.grid.source
        self.respellings.report(source)
        warn_of_formula_errors(self.with_formula_errors, source)
        if self.mixed_column_names:
            names = quoted(self.mixed_column_names, 3)
            warn(
                f"{source}: numbers are mixed with other text in {names}, "
                "so they were read as categories. If they are amounts, correct the other cells."
            )
        if padded := self.padded_column_names:
            warn(
                f"{source}: numbers start with a zero in {quoted(padded, 3)}, so they were read as "
                f"codes. If they are quantities, pass {format_flag('--numeric', padded[0])}."
            )

    def _try_numbers(self, cells: DistinctCells) -> pd.Series | None:
        if not may_hold_numbers(cells):
            return None
        name = str(cells.column.name)
        parsed = ParsedColumn.from_cells(cells, self.grid.delimiter)
        if not holds_quantities(parsed, self.grid.source):
            if may_be_mistyped_quantities(parsed):
                self.mixed_column_names.append(name)
            elif may_be_padded_quantities(parsed):
                self.padded_column_names.append(name)
            return None
        extra_remedy = f", or pass {format_flag('--categorical', name)}"
        return self._read_numbers(parsed, extra_remedy)

    def _read_numbers(self, parsed: ParsedColumn, extra_remedy: str = "") -> pd.Series:
        values = read_numbers_strictly(parsed, self.grid, self.options.decimal, extra_remedy)
        if parsed.is_formula_error.any():
            self.with_formula_errors.append(parsed)
        return pd.Series(to_integers_if_whole(values))

    def _try_dates(self, cells: DistinctCells) -> pd.Series | None:
        if is_date_column(cells.raw):
            with suppress(RulekitError):  # invalid or ambiguous dates leave the column as text
                order = self.options.date_order
                return pd.Series(read_dates(cells, order, self.grid.source, declared=False))
        return None

    def _to_text(self, cells: DistinctCells, levels: pd.Series) -> pd.Series:
        """Build a text column from each distinct cell's level, and record any respellings."""
        if levels.equals(cells.raw) and is_text(cells.column) and not (levels == "").any():
            return cells.column if cells.column.dtype == levels.dtype else cells.expand_text(levels)
        self.respellings.add_levels(cells, levels)
        self.spellings[str(cells.column.name)] = collect_spellings(cells, levels)
        return cells.expand_text(levels)


def _try_booleans(cells: DistinctCells) -> pd.Series | None:
    if len(cells.raw) > MAX_CODES:
        return None
    booleans = [_BOOLEANS.get(fold(text)) for text in cells.stripped]
    is_boolean = np.array([boolean is not None for boolean in booleans])
    if not is_boolean.any() or not (is_boolean | cells.is_missing).all():
        return None
    values = pd.Series(cells.expand(np.array(booleans, object), None), dtype="boolean")
    return values if values.hasnans else values.astype(bool)


def _normalise_stored_numbers(column: pd.Series) -> pd.Series:
    """Convert a column that has a number dtype already to int64, float64 or, if need be, text."""
    if column.dtype == np.int64:
        return column
    if types.is_integer_dtype(column.dtype) and (column.abs() >= EXACT_INTEGER_LIMIT).any():
        # These are account numbers or the like, which a float would round.
        cells = DistinctCells.from_column(column)
        return cells.expand_text(cells.raw)
    return pd.Series(to_integers_if_whole(as_numbers(column).values), copy=False)
