"""Detecting a file's format and calling the reader for it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, assert_never

from rulekit.io.tables import statistical
from rulekit.io.tables.arff import read_arff
from rulekit.io.tables.delimited import read_delimited, read_delimited_parts
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.input_file import OLE_MAGIC, ZIP_MAGIC, InputFile, open_input
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.parquet import read_parquet, read_parquet_parts
from rulekit.io.tables.parquet_folder import PARQUET_SUFFIXES
from rulekit.io.tables.row_filter import RowFilter
from rulekit.io.tables.spreadsheet import read_spreadsheet

_Format = Literal["text", "spreadsheet", "parquet", "statistical", "arff"]
_FORMAT_BY_SUFFIX: dict[str, _Format] = {
    ".xlsx": "spreadsheet",
    ".xlsm": "spreadsheet",
    ".xlsb": "spreadsheet",
    ".ods": "spreadsheet",
    ".arff": "arff",
    **dict.fromkeys(PARQUET_SUFFIXES, "parquet"),
    **dict.fromkeys(statistical.PACKAGE_BY_SUFFIX, "statistical"),
}


def read_grid(
    path: str | Path,
    options: ReadOptions,
    keep_as_text: Callable[[str], bool],
    *,
    drops_non_data: bool = True,
) -> Grid:
    """Read a whole file of any supported format.

    In a text file, a column is not parsed as numbers if `keep_as_text` is true of its header.
    `drops_non_data` leaves out what looks like a total, a footnote or a caption.
    """
    with open_input(path) as file:
        return _read_whole(file, options, keep_as_text, RowFilter(drops_non_data=drops_non_data))


def read_grid_parts(
    path: str | Path, options: ReadOptions, *, drops_non_data: bool = True
) -> Iterator[Grid]:
    """Read CSV and Parquet in parts, and any other format as one part. All text stays text."""
    row_filter = RowFilter(drops_non_data=drops_non_data)
    with open_input(path) as file:
        file_format = _detect_format(file)
        if file_format == "parquet":
            yield from read_parquet_parts(file, options)
        elif file_format == "text":
            yield from read_delimited_parts(file, options, row_filter)
        else:
            yield _read_whole(file, options, lambda _: True, row_filter)


def _read_whole(
    file: InputFile,
    options: ReadOptions,
    keep_as_text: Callable[[str], bool],
    row_filter: RowFilter,
) -> Grid:
    file_format = _detect_format(file)
    if file_format == "text":
        return read_delimited(file, options, keep_as_text, row_filter)
    if file_format == "spreadsheet":
        return read_spreadsheet(file, options, row_filter)
    if file_format == "parquet":
        return read_parquet(file, options)
    if file_format == "statistical":
        return statistical.read_statistical(file, options)
    if file_format == "arff":
        return read_arff(file, options)
    assert_never(file_format)


def _detect_format(file: InputFile) -> _Format:
    if file.path.is_dir():
        return "parquet"
    # Many .xls files are really text, so that suffix is not listed and the content decides.
    if file.starts_with(ZIP_MAGIC, OLE_MAGIC):
        return "spreadsheet"
    return _FORMAT_BY_SUFFIX.get(file.path.suffix.lower(), "text")
