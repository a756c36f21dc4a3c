"""`read_table`, which reads a file and infers the kind of each column."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit._utils.values import fold
from rulekit.book.column_styles import Styles, used_columns_of
from rulekit.book.data import Book
from rulekit.errors import RulekitError, TextAmongNumbersError, quoted, raise_together, warn
from rulekit.io.tables.for_schema import Wanted, convert_for_schema
from rulekit.io.tables.formats import read_grid
from rulekit.io.tables.grid import Grid, ReadOptions
from rulekit.io.tables.inference import ColumnConverter, Declared, as_list
from rulekit.model.schema import Column

# By a file's path and the time of its last change. A DataFrame cannot carry these itself.
_STYLES_OF_FILES: dict[tuple[Path, int], Styles] = {}


def read_table(
    path: str | Path,
    *,
    book: Book | None = None,
    sheet: str | int | None = None,
    encoding: str | None = None,
    delimiter: str | None = None,
    decimal: str | None = None,
    header_row: int | None = None,
    date_order: str | None = None,
    trust_units: bool = False,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    dates: Iterable[str] = (),
    exclude: Iterable[str] = (),
    special: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """Read a loan file into a DataFrame of numbers, dates, booleans and text.

        loans = read_table("loans.csv", categorical=["branch"], dates=["opened"])

    The file may be CSV or other delimited text (gzipped or not), xlsx, xls, ods, Parquet, SAS,
    Stata, SPSS or ARFF, a zip of one of these, or a folder of Parquet files. Whatever is left out
    or respelt gives a `RulekitWarning`, and what cannot be read without guessing raises
    `RulekitError`.

    Args:
        book: Read the columns that this book uses as `rulekit score` does, by the book's own
            formats and spellings, and keep every row.
        sheet: A sheet's name, or its number from 1. Needed if several sheets hold tables.
        encoding: A text file's encoding, if it is detected wrongly.
        delimiter: A text file's separator, if it is detected wrongly.
        decimal: "." or ",". Needed if the file does not show what 1,234 means.
        header_row: The row that names the columns, counted from 1, or 0 if none does.
        date_order: "dmy" or "mdy", for dates such as 01/02/2025.
        trust_units: With `book`, read the file though a column seems to be in other units.
        categorical: Columns that stay text even if they look like numbers.
        numeric: Columns that are numbers even if they look like codes, as 01 and 02 do.
        dates: Columns that must be read as dates.
        exclude: Columns that will not be used. They are returned, and their faults are ignored.
        special: The words to keep among numbers, as `learn` takes them: {"years": ["New"]}.
    """
    options = ReadOptions(sheet, encoding, delimiter, decimal, header_row, date_order, trust_units)
    categorical, numeric, dates, exclude = map(as_list, (categorical, numeric, dates, exclude))
    declared = Declared(categorical, numeric, dates, exclude, special or {})
    if book is not None:
        return _read_for_book(path, book, options, declared)
    table, styles = read_with_styles(path, options, declared)
    # What was seen of the file's other sheets is kept.
    _STYLES_OF_FILES[_version_of(path)] = {**(remembered_styles(path) or {}), **styles}
    return table


def read_with_styles(
    path: str | Path, options: ReadOptions, declared: Declared
) -> tuple[pd.DataFrame, Styles]:
    """Read a file as `read_table` does, and also say how each of its columns was written."""
    as_text = (*declared.categorical, *declared.dates, *declared.by)
    # Each may be one column's name, or several names joined by commas.
    text_names = {fold(part) for name in as_text for part in (name, *name.split(","))}
    grid = read_grid(path, options, keep_as_text=lambda header: fold(header) in text_names)
    converter = ColumnConverter(grid, options, declared)
    columns, faults = {}, []
    for position, name in enumerate(_make_unique_names(grid, converter.excluded)):
        try:
            columns[name] = converter.convert(position, name).array
        except TextAmongNumbersError as error:
            faults.append(error)
    raise_together(faults)
    converter.report()
    return pd.DataFrame(columns, copy=False), dict(converter.styles)


def _read_for_book(
    path: str | Path, book: Book, options: ReadOptions, declared: Declared
) -> pd.DataFrame:
    """Read the columns that the book needs by its schema. No fault in the others stops that."""
    if not isinstance(book, Book):
        raise RulekitError(f"book must be a RuleBook, not a {type(book).__name__}. Load it first.")
    grid = read_grid(path, options, drops_non_data=False)
    target = book.schema.target
    kinds = [column for column in book.schema.columns if column.kind == "category"]
    if target.is_observed and all(isinstance(label, str) for label in target.labels):
        kinds.append(Column(target.name, "category", tuple(map(str, target.labels))))
    optional = {column.name for column in kinds}.difference(book.used_columns)
    wanted = Wanted([*kinds, *used_columns_of(book)], optional=optional)
    values = convert_for_schema(grid, wanted, options).values
    name_at = {grid.position_of(name): name for name in values.columns}

    converter = ColumnConverter(grid, options, replace(declared, exclude=()))
    every_position = set(range(len(grid.headers)))
    converter.excluded = every_position - converter.numeric
    columns = {}
    for position, name in enumerate(_make_unique_names(grid, every_position)):
        if position in name_at:
            columns[name_at[position]] = values[name_at[position]].array
        else:
            columns[name] = converter.convert(position, name).array
    return pd.DataFrame(columns, copy=False)


def _make_unique_names(grid: Grid, excluded: set[int]) -> list[str]:
    """Name every column. A repeated name is an error unless it is excluded, and then numbered."""
    position_by_name: dict[str, int] = {}
    for position, name in enumerate(grid.names):
        if name in position_by_name and position not in excluded:
            raise grid.repeated_name_error(name, position_by_name[name], position)
        while name in position_by_name:
            name += f" (column {position + 1})"
        position_by_name[name] = position
    included = {name: at for name, at in position_by_name.items() if at not in excluded}
    if unnamed := [name for name, at in included.items() if not grid.headers[at]]:
        warn(f"{grid.source}: columns with no header were named by place: {quoted(unnamed, 3)}.")
    return list(position_by_name)


def remembered_styles(path: str | Path) -> Styles | None:
    return _STYLES_OF_FILES.get(_version_of(path))


def _version_of(path: str | Path) -> tuple[Path, int]:
    file = Path(path).expanduser().resolve()
    return file, file.stat().st_mtime_ns if file.exists() else 0
