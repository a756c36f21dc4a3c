"""The hidden sheet that holds the book as it was written, against which edits are read."""

import base64
import hashlib
import json
import re
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from rulekit._utils.values import printable
from rulekit.errors import RulekitError
from rulekit.io.book_json import from_json, to_json
from rulekit.io.workbook.grammar import Words, vocabulary
from rulekit.scoring.rule_book import RuleBook

SHEET = "rulekit"
FORMAT_VERSION = 3
_VERSION_PREFIX = "rulekit workbook "
_CHARACTERS_PER_CELL = 30_000
_MOST_UNPACKED_BYTES = 200_000_000


@dataclass(frozen=True)
class Record:
    """The book, and the vocabulary in which its sheets were written.

    A table or column whose title in `words` is empty is one that the workbook does not have.
    `shown` has a digest of each rule's row on the Rules sheet, which must not be typed over.
    `screens_opened_fields` says whether the formulas screen a field that a person opens to new
    levels, so that the book that is read back can do the same.
    """

    book: RuleBook
    words: Words
    shown: Mapping[str, str]
    screens_opened_fields: bool = True


def is_rule_workbook(path: Path) -> bool:
    """Tell whether a file is a workbook with a record, without reading any of its sheets."""
    try:
        with zipfile.ZipFile(path) as archive:
            return f' name="{SHEET}"'.encode() in archive.read("xl/workbook.xml")
    except (OSError, KeyError, RuntimeError, zipfile.BadZipFile, zlib.error):
        return False


def count_digested_columns(book: RuleBook) -> int:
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
    fields = {"book": to_json(record.book), "words": record.words, "shown": record.shown}
    text = json.dumps(fields | {"version": FORMAT_VERSION})
    packed = base64.b32encode(zlib.compress(text.encode())).decode()
    cells = [f"{_VERSION_PREFIX}{FORMAT_VERSION}"]
    for start in range(0, len(packed), _CHARACTERS_PER_CELL):
        cells.append("x" + packed[start : start + _CHARACTERS_PER_CELL])
    return cells


def from_cells(cells: list[str], title: str | None) -> Record:
    """Unpack the record of a workbook of any format. `title` is that in the file's properties."""
    version = cells[0].removeprefix(_VERSION_PREFIX) if cells else ""
    if re.fullmatch("[0-9]{1,8}", version) and int(version) > FORMAT_VERSION:
        raise RulekitError(
            f"This workbook has format version {version}, and this rulekit reads up to "
            f"{FORMAT_VERSION}. Upgrade rulekit-risk to open it."
        )
    try:
        packed = base64.b32decode("".join(piece[1:] for piece in cells[1:]))
        fields = json.loads(zlib.decompressobj().decompress(packed, _MOST_UNPACKED_BYTES))
        book_json, shown = str(fields["book"]), dict(fields["shown"])
        words = {group: dict(each) for group, each in dict(fields["words"]).items()}
    except (ValueError, TypeError, KeyError, RecursionError, zlib.error) as error:
        raise RulekitError(
            f'The hidden sheet "{SHEET}" is damaged. Export the book again, and repeat the edits.'
        ) from error
    return _upgraded(Record(from_json(book_json), words, shown), fields.get("version", 1), title)


def _upgraded(record: Record, version: int, title: str | None) -> Record:
    """Bring the record of an older workbook up to date. No other code knows of older formats."""
    # The tables and columns that were added since get empty titles, and so read as empty.
    words = {
        group: {key: str(record.words.get(group, {}).get(key, "")) for key in keys}
        for group, keys in vocabulary(record.book).items()
    }
    if version != 1:
        return replace(record, words=words)
    # Format 1 kept the title only in the file's properties, even if it was the usual one.
    book, target = record.book, printable(record.book.schema.target.name)
    if title and title not in (f"Rule book for {target}", f"{target} 规则集"):
        book = replace(book, title=title)
    return Record(book, words, record.shown, screens_opened_fields=False)
