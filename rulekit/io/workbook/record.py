"""The hidden sheet that holds the book as it was written, against which edits are read."""

import base64
import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from rulekit._utils.validation import validated
from rulekit._utils.values import printable
from rulekit.book.data import Book
from rulekit.errors import RulekitError

SHEET = "rulekit"
FORMAT_VERSION = 3
_VERSION_PREFIX = "rulekit workbook "
_ONLY_IN_FORMAT_2 = {"inventory", "origin"}
_CHARACTERS_PER_CELL = 30_000
_MOST_UNPACKED_BYTES = 200_000_000


@dataclass(frozen=True)
class Record:
    """`book` is the book as JSON, and `words` is the vocabulary in which the sheets were written.

    `shown` has a digest of each rule's row on the Rules sheet, which must not be typed over.
    """

    book: str
    words: Mapping[str, Mapping[str, str]]
    shown: Mapping[str, str]
    version: int = 1


def is_rule_workbook(path: Path) -> bool:
    """Tell whether a file is a workbook with a record, without reading any of its sheets."""
    try:
        with zipfile.ZipFile(path) as archive:
            return f' name="{SHEET}"'.encode() in archive.read("xl/workbook.xml")
    except (OSError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return False


def count_digested_columns(book: Book) -> int:
    """The Rules sheet starts with the id, decision, conditions and reason, and any loan terms."""
    return 5 if book.term_types else 4


def row_digest(cells: Iterable[object]) -> str:
    """Hash the words in a row of cells, whatever white space is between them."""
    words = printable(" ".join(str(cell) for cell in cells if cell is not None)).split()
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


def to_cells(record: Record) -> list[str]:
    """Give the sheet's cells: the format's version, and then the record in pieces.

    The record is packed as base 32 and each piece starts with an x, so that no spreadsheet program
    respells any of it.
    """
    packed = base64.b32encode(zlib.compress(json.dumps(asdict(record)).encode())).decode()
    cells = [f"{_VERSION_PREFIX}{FORMAT_VERSION}"]
    for start in range(0, len(packed), _CHARACTERS_PER_CELL):
        cells.append("x" + packed[start : start + _CHARACTERS_PER_CELL])
    return cells


def from_cells(cells: list[str]) -> Record:
    version = cells[0].removeprefix(_VERSION_PREFIX) if cells else ""
    if re.fullmatch("[0-9]{1,8}", version) and int(version) > FORMAT_VERSION:
        raise RulekitError(
            f"This workbook has format version {version}, and this rulekit reads up to "
            f"{FORMAT_VERSION}. Upgrade rulekit-risk to open it."
        )
    try:
        packed = base64.b32decode("".join(piece[1:] for piece in cells[1:]))
        unpacked = zlib.decompressobj().decompress(packed, _MOST_UNPACKED_BYTES)
        fields = dict(json.loads(unpacked))
        return validated(Record, {key: fields[key] for key in fields.keys() - _ONLY_IN_FORMAT_2})
    except (ValueError, TypeError, RecursionError, zlib.error) as error:
        raise RulekitError(
            f'The hidden sheet "{SHEET}" is damaged. Export the book again, and repeat the edits.'
        ) from error
