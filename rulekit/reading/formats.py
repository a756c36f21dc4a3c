"""Which reader a file needs."""

from collections.abc import Callable
from pathlib import Path

from rulekit.errors import RulekitError, file_error
from rulekit.reading.datasets import read_parquet, read_sas
from rulekit.reading.delimited import read_delimited
from rulekit.reading.grid import Grid
from rulekit.reading.options import Options
from rulekit.reading.spreadsheet import read_spreadsheet

_WORKBOOK_OPENINGS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def read_grid(path: str | Path, options: Options, stays_text: Callable[[str], bool]) -> Grid:
    """Read any supported file. A text file's column is left as text if its header `stays_text`."""
    path = Path(path).expanduser()
    suffix = path.suffix.lower()
    try:
        if path.is_dir():
            raise RulekitError(f"{path}: this is a folder. Name a file in it.")
        # Many an .xls is text, so the content decides for that extension.
        if suffix in (".xlsx", ".xlsm", ".xlsb", ".ods") or _opening(path) in _WORKBOOK_OPENINGS:
            return read_spreadsheet(path, options)
        if suffix in (".parquet", ".pq"):
            return read_parquet(path, options)
        if suffix in (".sas7bdat", ".xpt"):
            return read_sas(path, options, "xport" if suffix == ".xpt" else "sas7bdat")
        return read_delimited(path, options, stays_text)
    except OSError as error:
        raise file_error(path, "read", error) from error


def _opening(path: Path) -> bytes:
    if path.is_fifo():  # a pipe can be read only once
        return b""
    with path.open("rb") as file:
        return file.read(4)
