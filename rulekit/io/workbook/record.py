"""The hidden sheet that holds the book as it was written, against which edits are read."""

import base64
import hashlib
import json
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass

from rulekit._utils.validation import validated
from rulekit._utils.values import printable
from rulekit.errors import RulekitError

SHEET = "rulekit"
FORMAT_VERSION = 1
_PER_CELL = 30_000
_MOST_BYTES = 200_000_000


@dataclass(frozen=True)
class Record:
    """`shown` has a digest of each rule's row on the Rules sheet, which must not be typed over."""

    book: str
    words: Mapping[str, Mapping[str, str]]
    shown: Mapping[str, str]


def row_digest(cells: Iterable[object]) -> str:
    words = printable(" ".join(str(each) for each in cells if each is not None)).split()
    return hashlib.sha256(" ".join(words).encode()).hexdigest()[:16]


def to_cells(record: Record) -> list[str]:
    """Packed, so that no spreadsheet program respells any of it."""
    packed = base64.b32encode(zlib.compress(json.dumps(asdict(record)).encode())).decode()
    parts = [f"x{packed[at : at + _PER_CELL]}" for at in range(0, len(packed), _PER_CELL)]
    return [f"rulekit workbook {FORMAT_VERSION}", *parts]


def from_cells(cells: list[str]) -> Record:
    version = "".join(cells[:1]).removeprefix("rulekit workbook ")
    if (
        version.isascii()
        and version.isdigit()
        and len(version) < 9
        and int(version) > FORMAT_VERSION
    ):
        raise RulekitError(
            f"This workbook has format version {version}, and this rulekit reads up to "
            f"{FORMAT_VERSION}. Upgrade rulekit-risk to open it."
        )
    try:
        packed = base64.b32decode("".join(each[1:] for each in cells[1:]))
        return validated(Record, json.loads(zlib.decompressobj().decompress(packed, _MOST_BYTES)))
    except (ValueError, RecursionError, zlib.error) as error:
        raise RulekitError(
            f'The hidden sheet "{SHEET}" is damaged. Export the book again, and repeat the edits.'
        ) from error
