"""Detecting a file's format and calling the reader for it."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal, assert_never

from rulekit.errors import RulekitError, file_error
from rulekit.io.tables.delimited import read_delimited, read_delimited_parts
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.parquet_sas import read_parquet, read_parquet_parts, read_sas
from rulekit.io.tables.spreadsheet import read_spreadsheet

_Format = Literal["text", "spreadsheet", "parquet", "sas7bdat", "xport"]
_FORMAT_BY_SUFFIX: dict[str, _Format] = {
    ".xlsx": "spreadsheet",
    ".xlsm": "spreadsheet",
    ".xlsb": "spreadsheet",
    ".ods": "spreadsheet",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
_ZIP_MAGIC = b"PK\x03\x04"  # xlsx and ods
_OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # xls


def read_grid(
    path: str | Path,
    options: ReadOptions,
    keep_as_text: Callable[[str], bool],
    *,
    drops_non_data: bool = True,
) -> Grid:
    """Read a whole file of any supported format.

    In a text file, a column is not parsed as numbers if `keep_as_text` is true of its header.
    """
    path = Path(path).expanduser()
    with _translate_os_errors(path):
        file_format = _detect_format(path)
        if file_format == "spreadsheet":
            return read_spreadsheet(path, options)
        if file_format == "parquet":
            return read_parquet(path, options)
        if file_format == "text":
            return read_delimited(path, options, keep_as_text)
        if file_format == "sas7bdat" or file_format == "xport":
            return read_sas(path, options, file_format)
        assert_never(file_format)


def read_grid_parts(
    path: str | Path, options: ReadOptions, *, drops_non_data: bool = True
) -> Iterator[Grid]:
    """Read CSV and Parquet in parts, and any other format as one part. All text stays text."""
    path = Path(path).expanduser()
    with _translate_os_errors(path):
        file_format = _detect_format(path)
        if file_format == "parquet":
            yield from read_parquet_parts(path, options)
        elif file_format == "text":
            yield from read_delimited_parts(path, options)
        else:
            yield read_grid(path, options, keep_as_text=lambda _: True)


def _detect_format(path: Path) -> _Format:
    if path.is_dir():
        raise RulekitError(f"{path}: this is a folder. Name a file in it.")
    # Many .xls files are really text, so that suffix is not listed and the content decides.
    if _starts_like_workbook(path):
        return "spreadsheet"
    return _FORMAT_BY_SUFFIX.get(path.suffix.lower(), "text")


def _starts_like_workbook(path: Path) -> bool:
    if path.is_fifo():  # a pipe can be read only once
        return False
    with path.open("rb") as file:
        return file.read(4) in (_ZIP_MAGIC, _OLE_MAGIC)


@contextlib.contextmanager
def _translate_os_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise file_error(path, "read", error) from error
