"""From a text file, gzipped or not and in any encoding, to UTF-8."""

import codecs
import gzip
import io
import re
import zlib
from pathlib import Path

from rulekit.errors import RulekitError, warn
from rulekit.reading import limits
from rulekit.reading.grid import abridged

_GZIP = b"\x1f\x8b"
_MARKUP = re.compile(rb'\s*(<\?xml|<!doctype|<html|<table|%PDF|\[?\s*\{\s*")', re.IGNORECASE)
_ASCII_SAMPLE = 10_000
_DOUBTFUL_CONFIDENCE = 0.2


def read_utf8(path: Path, encoding: str | None) -> tuple[bytes, bool]:
    """The file's text as UTF-8, and whether that is just what is on the disk."""
    limits.refuse_beyond(limits.MAX_TEXT_BYTES, path.stat().st_size, "bytes", str(path))
    stored = path.read_bytes()
    data = _unpacked(stored, path) if stored.startswith(_GZIP) else stored
    data = _as_utf8(data, encoding, path)
    if _MARKUP.match(data):
        raise _not_a_table(path)
    if (nul := data.find(b"\0")) >= 0:  # pandas would cut the cell short there
        raise RulekitError(
            f"{path}, row {_line_at(data, nul)}: it holds a NUL character. Remove it, or pass "
            "--encoding if the file is UTF-16."
        )
    if b"\n" not in data:
        data = data.replace(b"\r", b"\n")
    return data, data is stored


def _unpacked(packed: bytes, path: Path) -> bytes:
    pieces, size = [], 0
    try:
        with gzip.open(io.BytesIO(packed)) as file:
            while piece := file.read(1 << 24):
                size += len(piece)
                limits.refuse_beyond(limits.MAX_TEXT_BYTES, size, "bytes", str(path))
                pieces.append(piece)
    except (OSError, EOFError, zlib.error) as error:
        raise RulekitError(
            f"{path}: the gzip file is damaged or cut short. Copy it again."
        ) from error
    return b"".join(pieces)


def _as_utf8(data: bytes, encoding: str | None, path: Path) -> bytes:
    doubtful = False
    if encoding is None:
        import chardet

        # By default it reads only the start, and calls a file with one late accent ASCII.
        guess = chardet.detect(data, max_bytes=_ASCII_SAMPLE if data.isascii() else len(data))
        encoding, doubtful = guess["encoding"], guess["confidence"] < _DOUBTFUL_CONFIDENCE
        if encoding is None:
            raise _not_a_table(path)
        if encoding == "ascii":
            return data
    try:
        text = data.decode(encoding)
    except UnicodeError as error:
        line = _line_at(data, getattr(error, "start", 0))
        raise RulekitError(
            f"{path}, row {line}: this is not {encoding} text. Pass --encoding with the file's "
            "encoding, or save the file as CSV UTF-8."
        ) from error
    if doubtful:
        _warn_of_guess(text, encoding, path)
    if codecs.lookup(encoding).name == "utf-8" and not text.startswith("\ufeff"):
        return data
    return text.removeprefix("\ufeff").encode()


def _warn_of_guess(text: str, encoding: str, path: Path) -> None:
    """Show a word that Western Windows, the usual source, would have spelt otherwise."""
    for word in dict.fromkeys(re.findall(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text[:1_000_000])):
        if word.encode(encoding) != word.encode("cp1252", "replace"):
            warn(
                f'{path}: the encoding seems to be {encoding}, which gives "{abridged(word)}". '
                "If that is misspelt, pass --encoding (often cp1252)."
            )
            return


def _line_at(data: bytes, offset: int) -> int:
    return data.count(b"\n", 0, offset) + 1


def _not_a_table(path: Path) -> RulekitError:
    return RulekitError(
        f"{path}: this is not a table that can be read. Save it as CSV, xlsx, xls, ods, "
        "sas7bdat, xpt or Parquet. If it is text with NUL characters in it, remove them."
    )
