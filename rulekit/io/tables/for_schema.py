"""Reading a table for a book, whose schema says what each column is."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import NUMERAL, as_numbers, fold, has_number_dtype, spell
from rulekit.errors import RulekitError
from rulekit.io.tables.dates import read_dates, shown_order
from rulekit.io.tables.formats import grid_parts, read_grid
from rulekit.io.tables.grid import Distinct, Grid
from rulekit.io.tables.levels import Respellings, matched_levels
from rulekit.io.tables.names import column_names, find_columns, repeated_name_error
from rulekit.io.tables.numbers import (
    Habits,
    Readings,
    read_numbers,
    strict_numbers,
    warn_of_formula_errors,
)
from rulekit.io.tables.options import Options
from rulekit.io.tables.plausibility import RangeWatch, refuse_misplaced_percent
from rulekit.schema import Column, Target

_SHEET_ERROR = r"#N/A|#[A-Z/0]+[!?]"


@dataclass(frozen=True)
class FileTable:
    """A file's data rows twice over, under one index.

    `cells` has every column as it was in the file, under the file's own headers. `values` has the
    wanted columns, read for the book and under its names. `delimiter` and `decimal` are the file's,
    or those usual for a file like it. `stored` is as in `Grid`.
    """

    cells: pd.DataFrame
    values: pd.DataFrame
    delimiter: str
    decimal: str
    stored: Any = None


@dataclass(frozen=True)
class Wanted:
    """The columns in `kinds`, the `target`, further `numbers`, and `dates`.

    Those named in `optional` may be absent. Text among numbers is an error if `strict`. Otherwise
    it stays, for the book to refer that row.
    """

    kinds: Sequence[Column]
    target: Target | None = None
    numbers: Collection[str] = ()
    dates: Collection[str] = ()
    optional: Collection[str] = ()
    strict: bool = False


def read_for_schema(path: str | Path, wanted: Wanted, options: Options) -> FileTable:
    """Read a whole file, guessing no column's kind."""
    grid, reader = read_grid(path, options, stays_text=lambda _: True), _Reader(wanted, options)
    table = reader.read(grid)
    reader.report(grid.source)
    return table


def parts_for_schema(path: str | Path, wanted: Wanted, options: Options) -> Iterator[FileTable]:
    """The same rows, a part at a time. The index runs on from part to part."""
    reader, source = _Reader(wanted, options, Path(path)), str(path)
    for grid in grid_parts(path, options):
        source = grid.source
        yield reader.read(grid)
    reader.report(source)


class _Reader:
    def __init__(self, wanted: Wanted, options: Options, parted: Path | None = None) -> None:
        self._parted = parted
        self._wanted, self._options, target = wanted, options, wanted.target
        columns = {name: Column(name, "number") for name in wanted.numbers}
        columns |= {column.name: column for column in wanted.kinds}
        if target is not None:
            columns[target.name] = Column(target.name, "category", tuple(map(spell, target.labels)))
        self._date_orders = {n: options.date_order for n in wanted.dates if n not in columns}
        self._columns = columns | {name: Column(name, "category") for name in self._date_orders}
        self._habits = {name: Habits() for name in self._columns}
        self._ranges = {name: RangeWatch(column) for name, column in self._columns.items()}
        self._respellings, self._failed, self._n_rows = Respellings(), list[Readings](), 0

    def read(self, grid: Grid) -> FileTable:
        present = {fold(name) for name in column_names(grid)}
        names = [n for n in self._columns if n not in self._wanted.optional or fold(n) in present]
        values = {}
        for name, positions in find_columns(grid, names, "for the rule book").items():
            exact = [position for position in positions if grid.headers[position] == name]
            position, *others = exact or positions
            if others:
                raise repeated_name_error(grid, name, positions)
            if not self._n_rows:
                self._respellings.add_header(grid.headers[position] or name, name)
            if name in self._date_orders:
                values[name] = self._dates(grid, position, name)
                continue
            values[name] = self._values(grid, self._columns[name], grid.column(position, name))
            self._ranges[name].add(values[name])
        index = pd.RangeIndex(self._n_rows, self._n_rows + len(grid.body))
        self._n_rows += len(index)
        cells = grid.body if grid.delimiter is None else grid.body.fillna("")
        return FileTable(
            cells.set_axis(grid.headers, axis=1).set_axis(index),
            pd.DataFrame({name: column.set_axis(index) for name, column in values.items()}, index),
            grid.delimiter or ",",
            grid.decimal or ("," if grid.delimiter == ";" else "."),
            grid.stored,
        )

    def report(self, source: str) -> None:
        for watch in self._ranges.values():
            watch.report(source)
        self._respellings.report(source)
        warn_of_formula_errors(self._failed, source)

    def _values(self, grid: Grid, kind: Column, column: pd.Series) -> pd.Series:
        name, target, decimal = kind.name, self._wanted.target, self._options.decimal
        if kind.kind == "category":
            labels = target.labels if target and target.name == name else ()
            coded = any(not isinstance(label, str) for label in labels)
            return _levels(Distinct.of(column), kind, coded, self._respellings)
        if has_number_dtype(column):
            return pd.Series(as_numbers(column).values)
        readings = Readings.of(Distinct.of(column), grid.delimiter)
        refuse_misplaced_percent(readings, kind, grid.source)
        if not self._wanted.strict or name in self._wanted.optional:
            return _numbers_or_text(readings, grid, decimal, self._habits[name])
        self._failed += [readings] if readings.formula_errors.any() else []
        return pd.Series(strict_numbers(readings, grid, decimal, remedy=""))

    def _dates(self, grid: Grid, position: int, name: str) -> pd.Series:
        column = grid.column(position, name)
        if pd.api.types.is_datetime64_any_dtype(column.dtype):
            return column
        cells = Distinct.of(column)
        order = self._date_orders[name] = self._date_orders[name] or shown_order(cells)
        try:
            return pd.Series(read_dates(cells, order, grid.source, declared=True))
        except RulekitError:
            if order or not (self._parted and self._parted.is_file()):
                raise
        # The first days of a sorted file may fit either order, so look further down.
        columns = (each.column(position, name) for each in grid_parts(self._parted, self._options))
        order = self._date_orders[name] = next(
            filter(None, map(shown_order, map(Distinct.of, columns))), None
        )
        return pd.Series(read_dates(cells, order, grid.source, declared=True))


def _numbers_or_text(
    readings: Readings, grid: Grid, decimal: str | None, habits: Habits
) -> pd.Series:
    cells = readings.cells
    values, stray = read_numbers(readings, grid, decimal, habits)
    if not stray.any():
        return pd.Series(cells.spread(values, np.nan))
    texts = cells.texts.to_numpy(object)
    # The book would read a refused 1.5 as a number after all, unless it is marked.
    texts = np.where(cells.matching(NUMERAL.pattern), texts + " (?)", texts)
    mixed = np.where(stray, texts, values.astype(object))
    return pd.Series(cells.spread(mixed, np.nan), dtype=object)


def _levels(cells: Distinct, column: Column, coded: bool, respellings: Respellings) -> pd.Series:
    """`coded` says that the levels were learned as numbers, among which NA is a blank."""
    levels = column.levels
    matched = matched_levels(cells, levels)
    if column.pooled:  # or a failed lookup would pass as "any other" level
        matched = matched.where(~cells.matching(_SHEET_ERROR) | matched.isin(levels), "")
    booleans = bool(levels) and set(levels) <= {"True", "False"}
    if coded or booleans:
        matched = matched.where(~cells.missing, "")
    else:
        is_in_book = cells.raw.isin([spelling for spelling, _ in column.spellings])
        respellings.add_levels(cells, matched.where(~is_in_book, cells.raw))
    return cells.spread_text(matched)
