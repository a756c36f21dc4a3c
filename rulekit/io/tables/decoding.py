"""Converting a text file in any encoding, gzipped or not, to UTF-8 bytes."""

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
from rulekit.io.tables.grid import truncate

_MEGABYTE = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_BLOCK_BYTES = 16 * _MEGABYTE
_BYTE_ORDER_MARK = "\ufeff"
# The start of an XML, HTML, PDF or JSON file.
_NOT_A_TABLE = re.compile(rb'\s*(<\?xml|<!doctype|<html|<table|%PDF|\[?\s*\{\s*")', re.IGNORECASE)
_NON_ASCII_WORD = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")
_WORD_SEARCH_CHARACTERS = 1_000_000
_ASCII_SAMPLE_BYTES = 10_000
_LOW_CONFIDENCE = 0.2


def read_utf8(path: Path, encoding: str | None) -> tuple[bytes, bool]:
    """Return the file's text as UTF-8, and whether these are just the bytes on the disk."""
    limits.check_limit(limits.MAX_TEXT_BYTES, path.stat().st_size, "bytes", str(path))
    on_disk = path.read_bytes()
    data = _gunzip(on_disk, path) if on_disk.startswith(_GZIP_MAGIC) else on_disk
    data = _Utf8Converter(path, encoding).convert(data, is_last=True)
    return data, data is on_disk


def read_utf8_blocks(path: Path, encoding: str | None, size: int) -> Iterator[bytes]:
    """Yield the file's text as UTF-8 in blocks of about `size` bytes, which may end mid-row."""
    converter = _Utf8Converter(path, encoding)
    file_size = path.stat().st_size  # zero for a pipe
    with path.open("rb") as file:
        for number, (block, is_last) in enumerate(_read_blocks(file, path, size)):
            if number > 0 and file_size > 0:
                megabytes_read = file.tell() // _MEGABYTE
                step(f"Reading {path.name}, in MB", megabytes_read, file_size // _MEGABYTE)
            yield converter.convert(block, is_last)


def _gunzip(compressed: bytes, path: Path) -> bytes:
    """Decompress in blocks. Unlike gzip.decompress, this stops as soon as the text is too large."""
    blocks = []
    size = 0
    for block, _ in _read_blocks(
        io.BufferedReader(io.BytesIO(compressed)), path, _GZIP_BLOCK_BYTES
    ):
        blocks.append(block)
        size += len(block)
        limits.check_limit(limits.MAX_TEXT_BYTES, size, "bytes", str(path))
    return b"".join(blocks)


def _read_blocks(file: io.BufferedReader, path: Path, size: int) -> Iterator[tuple[bytes, bool]]:
    """Yield each decompressed block, and whether it is the last.

    A block runs on to the end of its line if that is near, so it seldom ends inside a character.
    """
    stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(_GZIP_MAGIC) else file
    try:
        is_last = False
        while not is_last:
            block = stream.read(size) + stream.readline(size)
            is_last = not stream.peek(1)
            yield block, is_last
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RulekitError(
            f"{path}: the gzip file is damaged or cut short. Copy it again."
        ) from error


class _Utf8Converter:
    """Converts the blocks of one file, in order, to UTF-8 with line feeds.

    Unless the encoding is given, it is detected from the first block that is not plain ASCII.
    """

    def __init__(self, path: Path, encoding: str | None) -> None:
        self._path = path
        self._encoding = encoding
        self._decoder: codecs.IncrementalDecoder | None = None
        self._lines_before = 0
        self._is_first_block = True
        self._has_line_feeds = True

    def convert(self, block: bytes, is_last: bool) -> bytes:
        """Convert the next block. A whole file that needs no change is returned uncopied."""
        data = self._transcode(block, is_last)
        if self._is_first_block:
            if _NOT_A_TABLE.match(data):
                raise _not_a_table_error(self._path)
            self._is_first_block = False
            self._has_line_feeds = b"\n" in data
        nul_offset = data.find(b"\0")
        if nul_offset >= 0:  # pandas would cut the cell short there
            raise RulekitError(
                f"{self._path}, row {self._line_number(data, nul_offset)}: it holds a NUL "
                "character. Remove it, or pass --encoding if the file is UTF-16."
            )
        if not self._has_line_feeds:  # old Mac files end their lines with a carriage return alone
            data = data.replace(b"\r", b"\n")
        if not is_last:
            self._lines_before += data.count(b"\n")
        return data

    def _transcode(self, block: bytes, is_last: bool) -> bytes:
        is_doubtful = False
        if self._encoding is None:
            encoding, confidence = _detect_encoding(block, self._path)
            if encoding == "ascii":
                return block
            self._encoding = encoding
            is_doubtful = confidence < _LOW_CONFIDENCE
        if self._decoder is None:
            self._decoder = codecs.getincrementaldecoder(self._encoding)()
        try:
            text = self._decoder.decode(block, is_last)
        except UnicodeError as error:
            line_number = self._line_number(block, getattr(error, "start", 0))
            raise RulekitError(
                f"{self._path}, row {line_number}: this is not {self._encoding} text. "
                "Pass --encoding with the file's encoding, or save the file as CSV UTF-8."
            ) from error
        if is_doubtful:
            _warn_of_doubtful_encoding(text, self._encoding, self._path)
        if self._is_first_block:
            if text.startswith(_BYTE_ORDER_MARK):
                text = text.removeprefix(_BYTE_ORDER_MARK)
            elif is_last and codecs.lookup(self._encoding).name == "utf-8":
                return block
        return text.encode()

    def _line_number(self, block: bytes, offset: int) -> int:
        return self._lines_before + block.count(b"\n", 0, offset) + 1


def _detect_encoding(data: bytes, path: Path) -> tuple[str, float]:
    """Return chardet's best guess, and its confidence from 0 to 1."""
    import chardet

    # By default chardet reads only the start, and calls a file with one late accent ASCII.
    guess = chardet.detect(data, max_bytes=_ASCII_SAMPLE_BYTES if data.isascii() else len(data))
    if guess["encoding"] is None:
        raise _not_a_table_error(path)
    return guess["encoding"], guess["confidence"]


def _warn_of_doubtful_encoding(text: str, encoding: str, path: Path) -> None:
    """Warn with a word that would read differently in cp1252, the usual encoding, if any would."""
    for word in dict.fromkeys(_NON_ASCII_WORD.findall(text[:_WORD_SEARCH_CHARACTERS])):
        if word.encode(encoding) != word.encode("cp1252", "replace"):
            warn(
                f'{path}: the encoding seems to be {encoding}, which gives "{truncate(word)}". '
                "If that is misspelt, pass --encoding (often cp1252)."
            )
            return


def _not_a_table_error(path: Path) -> RulekitError:
    return RulekitError(
        f"{path}: this is not a table that can be read. Save it as CSV, xlsx, xls, ods, "
        "sas7bdat, xpt or Parquet. If it is text with NUL characters in it, remove them."
    )
