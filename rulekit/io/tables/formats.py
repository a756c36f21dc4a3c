"""Which reader a file needs."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from rulekit.errors import RulekitError, file_error
from rulekit.io.tables.datasets import parquet_parts, read_parquet, read_sas
from rulekit.io.tables.delimited import delimited_parts, read_delimited
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.options import Options
from rulekit.io.tables.spreadsheet import read_spreadsheet

_Form = Literal["text", "spreadsheet", "parquet", "sas7bdat", "xport"]
_FORMS: dict[str, _Form] = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".ods"), "spreadsheet"),
    ".parquet": "parquet",
    ".pq": "parquet",
    ".sas7bdat": "sas7bdat",
    ".xpt": "xport",
}
_WORKBOOK_OPENINGS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_grid(path: str | Path, options: Options, stays_text: Callable[[str], bool]) -> Grid:
    """Read any supported file. A text file's column is left as text if its header `stays_text`."""
    with _reading(path) as (path, form):
        if form == "spreadsheet":
            return read_spreadsheet(path, options)
        if form == "parquet":
            return read_parquet(path, options)
        if form == "text":
            return read_delimited(path, options, stays_text)
        return read_sas(path, options, form)


def grid_parts(path: str | Path, options: Options) -> Iterator[Grid]:
    """CSV and Parquet come in parts, and other files whole. No text is made a number."""
    with _reading(path) as (path, form):
        if form == "parquet":
            yield from parquet_parts(path, options)
        elif form == "text":
            yield from delimited_parts(path, options)
        else:
            yield read_grid(path, options, lambda _: True)


@contextlib.contextmanager
def _reading(path: str | Path) -> Iterator[tuple[Path, _Form]]:
    path = Path(path).expanduser()
    try:
        if path.is_dir():
            raise RulekitError(f"{path}: this is a folder. Name a file in it.")
        form = _FORMS.get(path.suffix.lower(), "text")
        # Many an .xls is text, so the content decides for that extension.
        yield path, "spreadsheet" if _opening(path) in _WORKBOOK_OPENINGS else form
    except OSError as error:
        raise file_error(path, "read", error) from error


def _opening(path: Path) -> bytes:
    if path.is_fifo():  # a pipe can be read only once
        return b""
    with path.open("rb") as file:
        return file.read(4)
