"""Reading a table for a book, whose schema says what each column is."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from rulekit.reading.formats import read_grid
from rulekit.reading.grid import Distinct, Grid
from rulekit.reading.levels import Respellings, matched_levels
from rulekit.reading.names import column_names, find_columns, repeated_name_error
from rulekit.reading.numbers import Readings, read_numbers, strict_numbers, warn_of_formula_errors
from rulekit.reading.options import Options
from rulekit.reading.plausibility import refuse_misplaced_percent, warn_if_out_of_range
from rulekit.reading.table import required_dates
from rulekit.schema import Column, Target
from rulekit.values import NUMERAL, as_numbers, fold, has_number_dtype, spell

_SHEET_ERROR = r"#N/A|#[A-Z/0]+[!?]"


@dataclass(frozen=True)
class FileTable:
    """A file's data rows twice over, under one index.

    `cells` has every column as it was in the file, under the file's own headers. `values` has the
    wanted columns, read for the book and under its names. `delimiter` and `decimal` are the file's,
    or those usual for a file like it.
    """

    cells: pd.DataFrame
    values: pd.DataFrame
    delimiter: str
    decimal: str


def read_for_schema(
    path: str | Path,
    kinds: Sequence[Column],
    *,
    target: Target | None = None,
    numbers: Iterable[str] = (),
    optional: Collection[str] = (),
    dates: Iterable[str] = (),
    strict: bool,
    sheet: str | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    date_order: str | None = None,
) -> FileTable:
    """Read the columns in `kinds`, the `target` and further `numbers`, guessing no column's kind.

    Text among numbers is an error if `strict`. Otherwise it stays, for the book to refer that row.
    Columns named in `optional` may be absent. The other options are those of `read_table`.
    """
    options = Options(sheet, encoding, delimiter, decimal, header_row, date_order)
    grid = read_grid(path, options, stays_text=lambda _: True)
    wanted = {name: Column(name, "number") for name in numbers} | {k.name: k for k in kinds}
    if target is not None:
        wanted[target.name] = Column(target.name, "category", tuple(map(spell, target.labels)))
    present = {fold(name) for name in column_names(grid)}
    dates = [name for name in dates if name not in wanted]
    wanted |= {name: Column(name, "category") for name in dates}
    wanted = {n: column for n, column in wanted.items() if n not in optional or fold(n) in present}

    respellings, values, failed = Respellings(), {}, []
    for name, positions in find_columns(grid, wanted, "for the rule book").items():
        exact = [position for position in positions if grid.headers[position] == name]
        position, *others = exact or positions
        if others:
            raise repeated_name_error(grid, name, positions)
        respellings.add_header(grid.headers[position] or name, name)
        column = grid.column(position, name)
        if name in dates:
            values[name] = required_dates(grid, options, column)
        elif wanted[name].kind == "category":
            labels = target.labels if target and target.name == name else ()
            coded = any(not isinstance(label, str) for label in labels)
            values[name] = _levels(Distinct.of(column), wanted[name], coded, respellings)
        elif has_number_dtype(column):
            values[name] = pd.Series(as_numbers(column).values)
        else:
            readings = Readings.of(Distinct.of(column), grid.delimiter)
            refuse_misplaced_percent(readings, wanted[name], grid.source)
            if strict and name not in optional:
                values[name] = pd.Series(strict_numbers(readings, grid, decimal, remedy=""))
                failed += [readings] if readings.formula_errors.any() else []
            else:
                values[name] = _numbers_or_text(readings, grid, decimal)
        warn_if_out_of_range(wanted[name], values[name], grid.source)
    respellings.report(grid.source)
    warn_of_formula_errors(failed, grid.source)

    index = pd.RangeIndex(len(grid.body))
    cells = grid.body if grid.delimiter is None else grid.body.fillna("")
    return FileTable(
        cells.set_axis(grid.headers, axis=1).set_axis(index),
        pd.DataFrame({name: column.set_axis(index) for name, column in values.items()}, index),
        grid.delimiter or ",",
        grid.decimal or ("," if grid.delimiter == ";" else "."),
    )


def _numbers_or_text(readings: Readings, grid: Grid, decimal: str | None) -> pd.Series:
    cells = readings.cells
    values, stray = read_numbers(readings, grid, decimal)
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
        respellings.add_levels(cells, matched)
    return cells.spread_text(matched)
