"""From a text file, gzipped or not and in any encoding, to UTF-8."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from rulekit._utils.progress import step
from rulekit.errors import RulekitError, warn
from rulekit.io.tables import limits
from rulekit.io.tables.grid import abridged

_GZIP = b"\x1f\x8b"
_MARKUP = re.compile(rb'\s*(<\?xml|<!doctype|<html|<table|%PDF|\[?\s*\{\s*")', re.IGNORECASE)
_ASCII_SAMPLE = 10_000
_DOUBTFUL_CONFIDENCE = 0.2


def read_utf8(path: Path, encoding: str | None) -> tuple[bytes, bool]:
    """The file's text as UTF-8, and whether that is just what is on the disk."""
    limits.refuse_beyond(limits.MAX_TEXT_BYTES, path.stat().st_size, "bytes", str(path))
    stored = data = path.read_bytes()
    if stored.startswith(_GZIP):
        pieces, size = [], 0
        for piece, _ in _blocks(io.BufferedReader(io.BytesIO(stored)), path, 1 << 24):
            pieces.append(piece)
            limits.refuse_beyond(
                limits.MAX_TEXT_BYTES, size := size + len(piece), "bytes", str(path)
            )
        data = b"".join(pieces)
    data = _Decoder(path, encoding).decode(data, is_last=True)
    return data, data is stored


def utf8_blocks(path: Path, encoding: str | None, size: int) -> Iterator[bytes]:
    """The same text in blocks of about `size` bytes, which may end anywhere in a row."""
    decoder, whole = _Decoder(path, encoding), path.stat().st_size
    with path.open("rb") as file:
        for number, (block, is_last) in enumerate(_blocks(file, path, size)):
            if number and whole:
                step(f"Reading {path.name}, in MB", file.tell() >> 20, whole >> 20)
            yield decoder.decode(block, is_last)


def _blocks(file: io.BufferedReader, path: Path, size: int) -> Iterator[tuple[bytes, bool]]:
    """Unpacked, each with whether it is the last. Most end with a line, and so with a character."""
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP) else file
    try:
        is_last = False
        while not is_last:
            block = stream.read(size) + stream.readline(size)
            yield block, (is_last := not stream.peek(1))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RulekitError(
            f"{path}: the gzip file is damaged or cut short. Copy it again."
        ) from error


class _Decoder:
    """Unless it is given, the encoding is that of the first block that is not plain ASCII."""

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path, self._encoding = path, encoding
        self._decoder: codecs.IncrementalDecoder | None = None
        self._lines, self._is_first, self._has_feeds = 0, True, True

    def decode(self, block: bytes, is_last: bool) -> bytes:
        data = self._as_utf8(block, is_last)
        if self._is_first:
            if _MARKUP.match(data):
                raise _not_a_table(self._path)
            self._is_first, self._has_feeds = False, b"\n" in data
        if (nul := data.find(b"\0")) >= 0:  # pandas would cut the cell short there
            raise RulekitError(
                f"{self._path}, row {self._line_at(data, nul)}: it holds a NUL character. Remove "
                "it, or pass --encoding if the file is UTF-16."
            )
        data = data if self._has_feeds else data.replace(b"\r", b"\n")
        self._lines += 0 if is_last else data.count(b"\n")
        return data

    def _as_utf8(self, data: bytes, is_last: bool) -> bytes:
        doubtful = False
        if self._encoding is None:
            import chardet

            # By default it reads only the start, and calls a file with one late accent ASCII.
            guess = chardet.detect(data, max_bytes=_ASCII_SAMPLE if data.isascii() else len(data))
            if guess["encoding"] is None:
                raise _not_a_table(self._path)
            if guess["encoding"] == "ascii":
                return data
            self._encoding, doubtful = guess["encoding"], guess["confidence"] < _DOUBTFUL_CONFIDENCE
        self._decoder = self._decoder or codecs.getincrementaldecoder(self._encoding)()
        try:
            text = self._decoder.decode(data, is_last)
        except UnicodeError as error:
            raise RulekitError(
                f"{self._path}, row {self._line_at(data, getattr(error, 'start', 0))}: this is not "
                f"{self._encoding} text. Pass --encoding with the file's encoding, or save the "
                "file as CSV UTF-8."
            ) from error
        if doubtful:
            _warn_of_guess(text, self._encoding, self._path)
        is_whole = self._is_first and is_last
        if is_whole and codecs.lookup(self._encoding).name == "utf-8" and text[:1] != "\ufeff":
            return data
        return (text.removeprefix("\ufeff") if self._is_first else text).encode()

    def _line_at(self, data: bytes, offset: int) -> int:
        return self._lines + data.count(b"\n", 0, offset) + 1


def _warn_of_guess(text: str, encoding: str, path: Path) -> None:
    """Show a word that Western Windows, the usual source, would have spelt otherwise."""
    for word in dict.fromkeys(re.findall(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text[:1_000_000])):
        if word.encode(encoding) != word.encode("cp1252", "replace"):
            warn(
                f'{path}: the encoding seems to be {encoding}, which gives "{abridged(word)}". '
                "If that is misspelt, pass --encoding (often cp1252)."
            )
            return


def _not_a_table(path: Path) -> RulekitError:
    return RulekitError(
        f"{path}: this is not a table that can be read. Save it as CSV, xlsx, xls, ods, "
        "sas7bdat, xpt or Parquet. If it is text with NUL characters in it, remove them."
    )
