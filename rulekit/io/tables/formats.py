"""Opening a file, which may lie in a zip archive, and calling the reader for its format."""

import contextlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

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
# What comes with a table in an archive without being one.
_COMPANION_SUFFIXES = (".md", ".pdf", ".doc", ".docx", ".html", ".names")
_COMPANION_STARTS = (".", "readme", "license", "licence")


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
        elif file.path.is_dir() or suffix in PARQUET_SUFFIXES:
            yield from _with_decimal_mark(read_parquet(file, in_parts=in_parts), options)
        elif suffix in PACKAGE_BY_SUFFIX:
            yield from _with_decimal_mark([read_statistical(file, options.encoding)], options)
        elif suffix == ".arff":
            yield from _with_decimal_mark([read_arff(file, options.encoding)], options)
        else:
            yield from read_delimited(file, options, keep_as_text, row_filter, in_parts=in_parts)


def _with_decimal_mark(parts: Iterable[Grid], options: ReadOptions) -> Iterator[Grid]:
    """Add the mark of any numbers that these formats hold as text. The first rows decide."""
    decimal = options.decimal
    for number, grid in enumerate(parts):
        if number == 0 and decimal is None:
            texts = grid.body[[position for position in grid.body if is_text(grid.body[position])]]
            decimal = detect_decimal_mark(texts, delimiter=None)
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
        if _magic_of(path) == _ZIP_MAGIC and _is_archive(path):
            with tempfile.TemporaryDirectory() as folder:
                yield _unpack(path, Path(folder))
        else:
            yield InputFile(path, str(path))
    except OSError as error:
        raise file_error(path, "read", error) from error


def _is_archive(path: Path) -> bool:
    """Tell an archive from a workbook, which is a zip file too."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())
    except zipfile.BadZipFile:
        return path.suffix.lower() == ".zip"
    except NotImplementedError:  # a version of zip that no workbook has
        return True


def _unpack(path: Path, folder: Path) -> InputFile:
    try:
        with zipfile.ZipFile(path) as archive:
            member = _only_table(archive, path)
            name = f'{path}, file "{member.filename}"'
            limits.check_limit(limits.MAX_TEXT_BYTES, member.file_size, "bytes", name)
            # Only the suffix is kept, since the member's own path could lead anywhere.
            unpacked = folder / f"table{PurePosixPath(member.filename).suffix}"
            with archive.open(member) as packed, unpacked.open("wb") as out:
                shutil.copyfileobj(packed, out)
    # zipfile raises RuntimeError for a password, and for a compression that it lacks.
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise RulekitError(
            f"{path}: it cannot be unpacked, as it is damaged, has a password or is compressed in "
            "an unusual way. Unpack it yourself, and name the table."
        ) from error
    return InputFile(unpacked, name)


def _only_table(archive: zipfile.ZipFile, path: Path) -> zipfile.ZipInfo:
    tables = [
        member
        for member in archive.infolist()
        if not member.is_dir() and not _is_companion(PurePosixPath(member.filename).name.lower())
    ]
    if not tables:
        raise RulekitError(f"{path}: there is no table in this archive. Is it the right file?")
    if len(tables) > 1:
        names = quoted(member.filename for member in tables)
        raise RulekitError(f"{path}: it holds several files: {names}. Unpack it, and name one.")
    return tables[0]


def _is_companion(name: str) -> bool:
    return name.startswith(_COMPANION_STARTS) or name.endswith(_COMPANION_SUFFIXES)
