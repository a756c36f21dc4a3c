"""`read_table`, which reads a file and infers the kind of each column."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit._utils.dates import holds_segments
from rulekit._utils.values import NUMERAL, fold, matched_names
from rulekit.book.column_styles import Styles, used_columns_of
from rulekit.book.data import Book
from rulekit.errors import RulekitError, TextAmongNumbersError, quoted, raise_together, warn
from rulekit.io.tables.for_schema import Wanted, choose_position, convert_for_schema
from rulekit.io.tables.formats import read_grid
from rulekit.io.tables.grid import (
    Grid,
    ReadOptions,
    column_names,
    find_columns,
    repeated_name_error,
)
from rulekit.io.tables.inference import ColumnConverter
from rulekit.model.schema import Column

Special = Mapping[str, Any]  # one code or word, or several, for each column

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
    special: Special | None = None,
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
    options = ReadOptions(
        sheet=sheet,
        encoding=encoding,
        delimiter=delimiter,
        decimal=decimal,
        header_row=header_row,
        date_order=date_order,
        trust_units=trust_units,
    )
    if book is not None:
        return _read_for_book(path, book, options, categorical, numeric, dates)
    table, styles = read_with_styles(
        path,
        options,
        categorical=categorical,
        numeric=numeric,
        dates=dates,
        exclude=exclude,
        special=special,
    )
    # What was seen of the file's other sheets is kept.
    _STYLES_OF_FILES[_version_of(path)] = {**(remembered_styles(path) or {}), **styles}
    return table


def read_with_styles(
    path: str | Path,
    options: ReadOptions,
    *,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    dates: Iterable[str] = (),
    exclude: Iterable[str] = (),
    special: Special | None = None,
    by: str | None = None,
) -> tuple[pd.DataFrame, Styles]:
    """Read a file as `read_table` does, and also say how each of its columns was written.

    The column `by` is read as dates, unless it holds segments.
    """
    categorical, dates = _as_list(categorical), _as_list(dates)
    text_names: set[str] = set()
    grouping = [by] if by else []
    for name in categorical + dates + grouping:
        # It may be one column's name, or several names joined by commas.
        text_names.update(map(fold, [name, *name.split(",")]))
    grid = read_grid(path, options, keep_as_text=lambda header: fold(header) in text_names)
    category_positions = _find_positions(grid, categorical, "for `categorical=`")
    number_positions = _find_positions(grid, numeric, "for `numeric=`")
    if both := number_positions & category_positions:
        name = column_names(grid)[min(both)]
        raise RulekitError(f'Column "{name}" cannot be both numeric and categorical.')
    date_positions = _find_positions(grid, dates, "to take dates from")
    for position in _find_positions(grid, grouping, "for `by=`"):
        if not holds_segments(grid.column(position, column_names(grid)[position])):
            date_positions.add(position)
    excluded_positions = _find_positions(grid, exclude, "for `exclude=`")

    converter = ColumnConverter(grid, options)

    def convert(position: int, column: pd.Series) -> pd.Series:
        if position in date_positions:
            return converter.to_dates(column)
        if position in excluded_positions:
            return converter.infer_quietly(column, as_text=position in category_positions)
        is_number = position in number_positions
        is_coded = grid.headers[position] in grid.coded_columns and not is_number
        if position in category_positions or is_coded:
            return converter.to_category(column)
        own_words = _words_for(str(column.name), special)
        if words := [*own_words, *_words_for("*", special)]:
            return converter.to_numbers_and_words(column, words, is_number or bool(own_words))
        return converter.to_numbers(column) if is_number else converter.infer(column)

    columns, faults = {}, []
    for position, name in enumerate(_make_unique_names(grid, excluded_positions)):
        column, header = grid.column(position, name), grid.headers[position]
        try:
            columns[name] = convert(position, column)
        except TextAmongNumbersError as error:
            faults.append(error)
        if position not in excluded_positions:
            converter.respellings.add_header(header or name, name)
            converter.style_of(column).label = grid.labels.get(header, "")
            converter.style_of(column).value_labels = grid.value_labels.get(header, {})
    raise_together(faults)
    converter.report()
    return _as_frame(columns), converter.styles


def _read_for_book(
    path: str | Path,
    book: Book,
    options: ReadOptions,
    categorical: Iterable[str],
    numeric: Iterable[str],
    dates: Iterable[str],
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
    name_at = {
        choose_position(grid, name, positions): name
        for name, positions in find_columns(grid, list(values.columns), "for the rule book").items()
    }

    category_positions = _find_positions(grid, categorical, "for `categorical=`")
    number_positions = _find_positions(grid, numeric, "for `numeric=`")
    date_positions = _find_positions(grid, dates, "to take dates from")
    converter = ColumnConverter(grid, options)
    columns = {}
    for position, name in enumerate(_make_unique_names(grid, set(range(len(grid.headers))))):
        column = grid.column(position, name)
        if position in name_at:
            columns[name_at[position]] = values[name_at[position]]
        elif position in date_positions:
            columns[name] = converter.to_dates(column)
        elif position in number_positions:
            columns[name] = converter.to_numbers(column)
        else:
            columns[name] = converter.infer_quietly(column, as_text=position in category_positions)
    return _as_frame(columns)


def _words_for(name: str, special: Special | None) -> list[str]:
    words = []
    for key, codes in (special or {}).items():
        if fold(str(key)) == fold(name):
            listed = codes if pd.api.types.is_list_like(codes) else [codes]
            words += [each.strip() for each in listed if isinstance(each, str)]
    return [word for word in words if not NUMERAL.fullmatch(word)]


def _as_frame(columns: dict[str, pd.Series]) -> pd.DataFrame:
    return pd.DataFrame({name: column.array for name, column in columns.items()}, copy=False)


def _as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


def _find_positions(grid: Grid, names: Iterable[str], purpose: str) -> set[int]:
    found = find_columns(grid, matched_names(_as_list(names), column_names(grid)), purpose)
    return {position for positions in found.values() for position in positions}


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


def remembered_styles(path: str | Path) -> Styles | None:
    return _STYLES_OF_FILES.get(_version_of(path))


def _version_of(path: str | Path) -> tuple[Path, int]:
    file = Path(path).expanduser().resolve()
    return file, file.stat().st_mtime_ns if file.exists() else 0
