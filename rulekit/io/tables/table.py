"""Reading a table whose columns' kinds have to be worked out."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd
from pandas.api import types

from rulekit._utils.values import as_numbers, fold, has_number_dtype, matched_names
from rulekit.errors import RulekitError, quoted, warn
from rulekit.io.tables.codes import FEW_CODES, ZIP_PLUS_FOUR, holds_quantities
from rulekit.io.tables.dates import is_date_column, read_dates
from rulekit.io.tables.formats import read_grid
from rulekit.io.tables.grid import Distinct, Grid, flag_for, is_text
from rulekit.io.tables.levels import BOOLEANS, Respellings, merged_levels, whole_codes
from rulekit.io.tables.names import column_names, find_columns, repeated_name_error
from rulekit.io.tables.numbers import (
    LARGEST_WHOLE,
    Readings,
    may_hold_numbers,
    strict_numbers,
    warn_of_formula_errors,
    whole_if_possible,
)
from rulekit.io.tables.options import Options
from rulekit.io.tables.spellings import keep_with, merged_spellings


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
    dates: Iterable[str] = (),
    exclude: Iterable[str] = (),
) -> pd.DataFrame:
    """Read a loan file into a DataFrame of numbers, dates, booleans and text.

        loans = read_table("loans.csv", categorical=["branch"], dates=["opened"])

    The file may be CSV or other delimited text (gzipped or not), xlsx, xls, ods, sas7bdat, xpt or
    Parquet. Whatever is left out or respelt gives a `RulekitWarning`, and what cannot be read
    without guessing raises `RulekitError`.

    Args:
        sheet: A sheet's name, or its number from 1. Needed if several sheets hold tables.
        encoding: A text file's encoding, if it is detected wrongly.
        delimiter: A text file's separator, if it is detected wrongly.
        decimal: "." or ",". Needed if the file does not show what 1,234 means.
        header_row: The row that names the columns, counted from 1.
        date_order: "dmy" or "mdy", for dates such as 01/02/2025.
        categorical: Columns that stay text even if they look like numbers.
        dates: Columns that must be read as dates.
        exclude: Columns that will not be used. They are returned, and their faults are ignored.
    """
    options = Options(sheet, encoding, delimiter, decimal, header_row, date_order)
    categorical, dates, exclude = _listed(categorical), _listed(dates), _listed(exclude)
    kept_as_text = {fold(part) for name in categorical + dates for part in (name, *name.split(","))}
    grid = read_grid(path, options, lambda header: fold(header) in kept_as_text)
    category_at = _positions(grid, categorical, "for --categorical")
    date_at = _positions(grid, dates, "to take dates from")
    excluded_at = _positions(grid, exclude, "for --exclude")

    reader = _ColumnReader(grid, options)
    columns = {}
    for position, name in enumerate(_unique_names(grid, excluded_at)):
        column = grid.column(position, name)
        if position in date_at:
            columns[name] = reader.dates(column)
        elif position in excluded_at:
            columns[name] = reader.excluded(column, as_text=position in category_at)
            continue
        elif position in category_at:
            columns[name] = reader.category(column)
        else:
            columns[name] = reader.inferred(column)
        reader.respellings.add_header(grid.headers[position] or name, name)
    reader.report()
    table = pd.DataFrame({name: column.array for name, column in columns.items()}, copy=False)
    keep_with(table, reader.spellings)
    return table


def _listed(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _positions(grid: Grid, names: list[str], purpose: str) -> set[int]:
    names = matched_names(names, column_names(grid))
    return {position for found in find_columns(grid, names, purpose).values() for position in found}


def _unique_names(grid: Grid, excluded_at: set[int]) -> list[str]:
    positions: dict[str, int] = {}
    for position, name in enumerate(column_names(grid)):
        if name in positions and position not in excluded_at:
            raise repeated_name_error(grid, name, [positions[name], position])
        while name in positions:
            name += f" (column {position + 1})"
        positions[name] = position
    unnamed = [n for n, i in positions.items() if not grid.headers[i] and i not in excluded_at]
    if unnamed:
        warn(f"{grid.source}: columns with no header were named by place: {quoted(unnamed, 3)}.")
    return list(positions)


@dataclass
class _ColumnReader:
    """Gives columns their kinds, and gathers what the user should hear about into few warnings."""

    grid: Grid
    options: Options
    respellings: Respellings = field(default_factory=Respellings)
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)
    with_formula_errors: list[Readings] = field(default_factory=list)
    mostly_numbers: list[str] = field(default_factory=list)

    def inferred(self, column: pd.Series) -> pd.Series:
        if has_number_dtype(column):
            return _stored_numbers(column)
        if column.dtype == bool or types.is_datetime64_any_dtype(column.dtype):
            return column
        cells = Distinct.of(column)
        for kind in (self._numbers, self._booleans, self._dates_if_clear):
            if (values := kind(cells)) is not None:
                return values
        return self._text(cells, merged_levels(cells))

    def category(self, column: pd.Series) -> pd.Series:
        cells = Distinct.of(column)
        codes = whole_codes(cells)
        return self._text(cells, merged_levels(cells) if codes is None else codes)

    def dates(self, column: pd.Series) -> pd.Series:
        if types.is_datetime64_any_dtype(column.dtype):
            return column
        cells, order = Distinct.of(column), self.options.date_order
        return pd.Series(read_dates(cells, order, self.grid.source, declared=True))

    def excluded(self, column: pd.Series, *, as_text: bool) -> pd.Series:
        if not as_text:
            with suppress(RulekitError):
                values = _ColumnReader(self.grid, self.options).inferred(column)
                if not is_text(values):
                    return values
        cells = Distinct.of(column)
        return cells.spread_text(cells.raw)

    def report(self) -> None:
        source = self.grid.source
        self.respellings.report(source)
        warn_of_formula_errors(self.with_formula_errors, source)
        if self.mostly_numbers:
            warn(
                f"{source}: numbers are mixed with other text in {quoted(self.mostly_numbers, 3)}, "
                "so they were read as categories. If they are amounts, correct the other cells."
            )

    def _numbers(self, cells: Distinct) -> pd.Series | None:
        if not may_hold_numbers(cells):
            return None
        readings, name = Readings.of(cells, self.grid.delimiter), str(cells.column.name)
        if not holds_quantities(readings, self.grid.source):
            numbers = readings.numeric
            words = ~(numbers | cells.missing | cells.matching(ZIP_PLUS_FOUR))
            if numbers.sum() > FEW_CODES and 0 < readings.count(words) < readings.count(numbers):
                self.mostly_numbers.append(name)
            return None
        remedy = f", or pass {flag_for('--categorical', name)}"
        values = strict_numbers(readings, self.grid, self.options.decimal, remedy)
        if readings.formula_errors.any():
            self.with_formula_errors.append(readings)
        return pd.Series(whole_if_possible(values))

    def _booleans(self, cells: Distinct) -> pd.Series | None:
        if len(cells.raw) > FEW_CODES:
            return None
        truths = [BOOLEANS.get(fold(text)) for text in cells.texts]
        given = np.array([truth is not None for truth in truths])
        if not given.any() or not (given | cells.missing).all():
            return None
        values = pd.Series(cells.spread(np.array(truths, object), None), dtype="boolean")
        return values if values.hasnans else values.astype(bool)

    def _dates_if_clear(self, cells: Distinct) -> pd.Series | None:
        if is_date_column(cells.raw):
            with suppress(RulekitError):
                order = self.options.date_order
                return pd.Series(read_dates(cells, order, self.grid.source, declared=False))
        return None

    def _text(self, cells: Distinct, levels: pd.Series) -> pd.Series:
        if levels.equals(cells.raw) and is_text(cells.column) and not (levels == "").any():
            return cells.column if cells.column.dtype == levels.dtype else cells.spread_text(levels)
        self.respellings.add_levels(cells, levels)
        self.spellings[str(cells.column.name)] = merged_spellings(cells, levels)
        return cells.spread_text(levels)


def _stored_numbers(column: pd.Series) -> pd.Series:
    if column.dtype == np.int64:
        return column
    if types.is_integer_dtype(column.dtype) and (column >= LARGEST_WHOLE).any():
        cells = Distinct.of(column)  # an account number, which a float would round
        return cells.spread_text(cells.raw)
    return pd.Series(whole_if_possible(as_numbers(column).values), copy=False)
