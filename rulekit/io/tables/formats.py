"""Opening a file, which may lie in a zip archive, and calling the reader for its format."""

import contextlib
import re
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from rulekit._utils.cells import is_text
from rulekit.errors import RulekitError, file_error, quoted
from rulekit.io.tables import limits
from rulekit.io.tables.delimited import read_delimited
from rulekit.io.tables.grid import Grid, InputFile, ReadOptions
from rulekit.io.tables.layout import RowFilter
from rulekit.io.tables.numbers import detect_decimal_mark
from rulekit.io.tables.parquet import PARQUET_SUFFIXES, read_parquet
from rulekit.io.tables.statistical import PACKAGE_BY_SUFFIX, read_arff, read_statistical

_ZIP_MAGIC = b"PK\x03\x04"  # also xlsx and ods
_XLS_MAGIC = b"\xd0\xcf\x11\xe0"
# Many .xls files are really text, so that suffix is not listed and the content decides.
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods")
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype", "content.xml"}
# A folder, or a file that comes with a table in an archive without being one.
_NO_TABLE = re.compile(r"(?i)(^|/)(\.|readme|licen[cs]e)[^/]*$|(/|\.(md|pdf|docx?|html|names))$")


def read_grid(
    path: str | Path,
    options: ReadOptions,
    keep_as_text: Callable[[str], bool] = lambda _header: True,
    *,
    drops_non_data: bool = True,
) -> Grid:
    """Read a whole file, as one part of `read_grid_parts`."""
    (grid,) = read_grid_parts(path, options, keep_as_text, drops_non_data, in_parts=False)
    return grid


def read_grid_parts(
    path: str | Path,
    options: ReadOptions,
    keep_as_text: Callable[[str], bool] = lambda _header: True,
    drops_non_data: bool = True,
    in_parts: bool = True,
) -> Iterator[Grid]:
    """Read a file of any format. Only CSV and Parquet come `in_parts`.

    In a text file, plain numbers are parsed at once unless `keep_as_text` is true of their header.
    `drops_non_data` leaves out what looks like a total, a footnote or a caption.
    """
    row_filter = RowFilter(drops_non_data=drops_non_data)
    with _opened(Path(path).expanduser()) as file:
        suffix = file.path.suffix.lower()
        if _magic_of(file.path) in (_ZIP_MAGIC, _XLS_MAGIC) or suffix in _WORKBOOK_SUFFIXES:
            from rulekit.io.tables.spreadsheet import read_spreadsheet  # it is slow to load

            yield read_spreadsheet(file, options, row_filter)
            return
        if file.path.is_dir() or suffix in PARQUET_SUFFIXES:
            parts: Iterable[Grid] = read_parquet(file, in_parts=in_parts)
        elif suffix in PACKAGE_BY_SUFFIX or suffix == ".arff":
            parts = [(read_arff if suffix == ".arff" else read_statistical)(file, options.encoding)]
        else:
            yield from read_delimited(file, options, keep_as_text, row_filter, in_parts=in_parts)
            return
        # These formats may hold numbers as text too, whose decimal mark the first rows decide.
        decimal = options.decimal
        for number, grid in enumerate(parts):
            if number == 0 and decimal is None:
                texts = [position for position in grid.body if is_text(grid.body[position])]
                decimal = detect_decimal_mark(grid.body[texts], delimiter=None)
            yield replace(grid, decimal=decimal)


def _magic_of(path: Path) -> bytes:
    if path.is_dir() or path.is_fifo():  # a pipe can be read only once
        return b""
    with path.open("rb") as stream:
        return stream.read(len(_ZIP_MAGIC))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[InputFile]:
    """Give the file or folder at `path` or, if it is a zip archive, the one table in it."""
    try:
        if _magic_of(path) == _ZIP_MAGIC:
            with tempfile.TemporaryDirectory() as folder:
                yield _unpacked(path, Path(folder)) or InputFile(path, str(path))
        else:
            yield InputFile(path, str(path))
    except OSError as error:
        raise file_error(path, "read", error) from error


def _unpacked(path: Path, folder: Path) -> InputFile | None:
    """Unpack an archive's table. A workbook is a zip file too, and gives None."""
    if not zipfile.is_zipfile(path) and path.suffix.lower() != ".zip":
        return None
    try:
        with zipfile.ZipFile(path) as archive:
            if not _WORKBOOK_MEMBERS.isdisjoint(archive.namelist()):
                return None
            tables = [name for name in archive.namelist() if not _NO_TABLE.search(name)]
            if not tables:
                raise RulekitError(
                    f"{path}: there is no table in this archive. Is it the right file?"
                )
            if len(tables) > 1:
                raise RulekitError(
                    f"{path}: it holds several files: {quoted(tables)}. Unpack it, and name one."
                )
            name, size = f'{path}, file "{tables[0]}"', archive.getinfo(tables[0]).file_size
            limits.check_limit(limits.MAX_TEXT_BYTES, size, "bytes", name)
            # Only the suffix is kept, since the member's own name may not suit this system.
            unpacked = folder / f"table{Path(tables[0]).suffix}"
            with archive.open(tables[0]) as packed, unpacked.open("wb") as out:
                shutil.copyfileobj(packed, out)
            return InputFile(unpacked, name)
    # zipfile raises RuntimeError for a password, and for a compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        if path.suffix.lower() in _WORKBOOK_SUFFIXES:  # whose reader has better advice
            return None
        raise RulekitError(
            f"{path}: it cannot be unpacked, as it is damaged, has a password or is compressed in "
            "an unusual way. Unpack it yourself, and name the table."
        ) from error
