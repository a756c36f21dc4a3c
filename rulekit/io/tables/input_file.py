"""The file to be read, which may first have to be taken out of a zip archive."""

import contextlib
import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rulekit.errors import RulekitError, file_error, quoted
from rulekit.io.tables import limits

ZIP_MAGIC = b"PK\x03\x04"  # also xlsx and ods
OLE_MAGIC = b"\xd0\xcf\x11\xe0"  # xls
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "xl/workbook.xml", "mimetype", "content.xml"}
# What comes with a table without being one.
_COMPANION_SUFFIXES = (".md", ".pdf", ".doc", ".docx", ".html", ".names")
_COMPANION_STARTS = (".", "readme", "license", "licence")


@dataclass(frozen=True)
class InputFile:
    """A file at `path`, which messages call by its `name`. They differ for an unpacked file."""

    path: Path
    name: str

    def __str__(self) -> str:
        return self.name

    def starts_with(self, *magic: bytes) -> bool:
        if self.path.is_fifo():  # a pipe can be read only once
            return False
        with self.path.open("rb") as stream:
            return stream.read(max(map(len, magic))).startswith(magic)


@contextlib.contextmanager
def open_input(path: str | Path) -> Iterator[InputFile]:
    """Give the file or folder at `path` or, if it is a zip archive, the one table in it."""
    path = Path(path).expanduser()
    file = InputFile(path, str(path))
    try:
        if not path.is_dir() and _is_archive(file):
            with tempfile.TemporaryDirectory() as folder:
                yield _unpack(path, Path(folder))
        else:
            yield file
    except OSError as error:
        raise file_error(path, "read", error) from error


def _is_archive(file: InputFile) -> bool:
    """Tell an archive from a workbook, which is a zip file too."""
    if not file.starts_with(ZIP_MAGIC):
        return False
    try:
        with zipfile.ZipFile(file.path) as archive:
            return _WORKBOOK_MEMBERS.isdisjoint(archive.namelist())
    except zipfile.BadZipFile:
        return file.path.suffix.lower() == ".zip"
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
