"""Converting a text file in any encoding, gzipped or not, to UTF-8 bytes."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterable, Iterator

from rulekit._utils.cells import truncate
from rulekit._utils.progress import step
from rulekit.errors import RulekitError, warn
from rulekit.io.tables import limits
from rulekit.io.tables.input_file import InputFile

_MEGABYTE = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_BLOCK_BYTES = 16 * _MEGABYTE
_BYTE_ORDER_MARK = "\ufeff"
# The start of an XML, HTML, PDF or JSON file.
_NOT_A_TABLE = re.compile(rb'\s*(<\?xml|<!doctype|<html|<table|%PDF|\[?\s*\{\s*")', re.IGNORECASE)
_NON_ASCII_WORD = re.compile(r"\w{0,20}[^\x00-\x7f]\w{0,20}")
_HEAD_BYTES = 1 << 16
_SAMPLE_BYTES = _MEGABYTE
_ASCII_SAMPLE_BYTES = 10_000
_LOW_CONFIDENCE = 0.2


def read_utf8(file: InputFile, encoding: str | None) -> tuple[bytes, bool]:
    """Return the file's text as UTF-8, and whether these are just the bytes on the disk."""
    limits.check_limit(limits.MAX_TEXT_BYTES, file.path.stat().st_size, "bytes", file.name)
    on_disk = file.path.read_bytes()
    data = _gunzip(on_disk, file) if on_disk.startswith(_GZIP_MAGIC) else on_disk
    data = _Utf8Converter(file, encoding, is_streamed=False).convert(data, is_last=True)
    return data, data is on_disk


def read_utf8_blocks(file: InputFile, encoding: str | None, size: int) -> Iterator[bytes]:
    """Yield the file's text as UTF-8 in blocks of about `size` bytes, which may end mid-row."""
    converter = _Utf8Converter(file, encoding, is_streamed=True)
    file_size = file.path.stat().st_size  # zero for a pipe
    with file.path.open("rb") as stream:
        for number, (block, is_last) in enumerate(_read_blocks(stream, file, size)):
            if number > 0 and file_size > 0:
                megabytes_read = stream.tell() // _MEGABYTE
                step(f"Reading {file.path.name}, in MB", megabytes_read, file_size // _MEGABYTE)
            yield converter.convert(block, is_last)


def _gunzip(compressed: bytes, file: InputFile) -> bytes:
    """Decompress in blocks. Unlike gzip.decompress, this stops as soon as the text is too large."""
    blocks = []
    size = 0
    for block, _ in _read_blocks(
        io.BufferedReader(io.BytesIO(compressed)), file, _GZIP_BLOCK_BYTES
    ):
        blocks.append(block)
        size += len(block)
        limits.check_limit(limits.MAX_TEXT_BYTES, size, "bytes", file.name)
    return b"".join(blocks)


def _read_blocks(
    raw: io.BufferedReader, file: InputFile, size: int
) -> Iterator[tuple[bytes, bool]]:
    """Yield each decompressed block, and whether it is the last.

    A block runs on to the end of its line if that is near, so it seldom ends inside a character.
    """
    stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
    try:
        is_last = False
        while not is_last:
            block = stream.read(size) + stream.readline(size)
            is_last = not stream.peek(1)
            yield block, is_last
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RulekitError(
            f"{file}: the gzip file is damaged or cut short. Copy it again."
        ) from error


class _Utf8Converter:
    """Converts the blocks of one file, in order, to UTF-8 with line feeds.

    Unless the encoding is given, it is detected when the first block that is not plain ASCII comes,
    from the same sample of the file whatever the size of the blocks.
    """

    def __init__(self, file: InputFile, encoding: str | None, *, is_streamed: bool) -> None:
        self._file = file
        self._is_streamed = is_streamed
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
                raise _not_a_table_error(self._file)
            self._is_first_block = False
            self._has_line_feeds = b"\n" in data
        nul_offset = data.find(b"\0")
        if nul_offset >= 0:  # pandas would cut the cell short there
            raise RulekitError(
                f"{self._file}, row {self._line_number(data, nul_offset)}: it holds a NUL "
                "character. Remove it, or pass --encoding if the file is UTF-16."
            )
        if not self._has_line_feeds:  # old Mac files end their lines with a carriage return alone
            data = data.replace(b"\r", b"\n")
        if not is_last:
            self._lines_before += data.count(b"\n")
        return data

    def _transcode(self, block: bytes, is_last: bool) -> bytes:
        if self._encoding is None:
            # Only the start of a file can show UTF-16, which may look like ASCII with NULs.
            if block.isascii() and not self._is_first_block:
                return block
            encoding = _detect_encoding(self._sample(block), self._file)
            if encoding == "ascii":
                return block
            self._encoding = encoding
        if self._decoder is None:
            self._decoder = codecs.getincrementaldecoder(self._encoding)()
        try:
            text = self._decoder.decode(block, is_last)
        except UnicodeError as error:
            line_number = self._line_number(block, getattr(error, "start", 0))
            raise RulekitError(
                f"{self._file}, row {line_number}: this is not {self._encoding} text. "
                "Pass --encoding with the file's encoding, or save the file as CSV UTF-8."
            ) from error
        if self._is_first_block:
            if text.startswith(_BYTE_ORDER_MARK):
                text = text.removeprefix(_BYTE_ORDER_MARK)
            elif is_last and codecs.lookup(self._encoding).name == "utf-8":
                return block
        return text.encode()

    def _sample(self, block: bytes) -> bytes:
        if block.isascii():
            return block[:_ASCII_SAMPLE_BYTES]
        if not (self._is_streamed and self._file.path.is_file()):  # a pipe cannot be read again
            return _lines_for_detection([block])
        with self._file.path.open("rb") as stream:
            blocks = _read_blocks(stream, self._file, _GZIP_BLOCK_BYTES)
            return _lines_for_detection(block for block, _ in blocks)

    def _line_number(self, block: bytes, offset: int) -> int:
        return self._lines_before + block.count(b"\n", 0, offset) + 1


def _lines_for_detection(blocks: Iterable[bytes]) -> bytes:
    """Return the start of a file, and then its first lines that are not plain ASCII."""
    sample = bytearray()
    for block in blocks:
        end = 0
        if not sample:
            end = _end_of_line(block, _HEAD_BYTES)
            if b"\0" in block[:end]:  # UTF-16 or UTF-32, whose lines do not end at a byte
                return block[:_HEAD_BYTES]
            sample += block[:end]
        while end < len(block) and len(sample) < _SAMPLE_BYTES:
            start, end = end, _end_of_line(block, end + _HEAD_BYTES)
            if not (lines := block[start:end]).isascii():
                sample += b"".join(line for line in lines.splitlines(True) if not line.isascii())
        if len(sample) >= _SAMPLE_BYTES:
            break
    return bytes(sample[: _end_of_line(sample, _SAMPLE_BYTES)])


def _end_of_line(block: bytes | bytearray, offset: int) -> int:
    return block.find(b"\n", offset) + 1 or len(block)


def _detect_encoding(sample: bytes, file: InputFile) -> str:
    """Return chardet's best guess, with a warning if it is in doubt."""
    import chardet

    n_bytes = max(len(sample), 1)
    guess = chardet.detect(sample, max_bytes=n_bytes)
    encoding = guess["encoding"]
    if encoding is None:
        raise _not_a_table_error(file)
    if guess["confidence"] >= _LOW_CONFIDENCE:
        return encoding
    # With so little to go on, an encoding that is still in use is likelier than one from DOS.
    era = chardet.EncodingEra.MODERN_WEB
    usual = chardet.detect(sample, encoding_era=era, max_bytes=n_bytes)["encoding"] or encoding
    alternative = "cp1252" if usual == encoding else encoding
    _warn_of_doubtful_encoding(sample.decode(usual, "ignore"), usual, alternative, file)
    return usual


def _warn_of_doubtful_encoding(text: str, encoding: str, alternative: str, file: InputFile) -> None:
    """Warn with a word that would read differently in the `alternative` encoding, if any would."""
    for word in dict.fromkeys(_NON_ASCII_WORD.findall(text)):
        if word.encode(encoding) != word.encode(alternative, "replace"):
            warn(
                f'{file}: the encoding seems to be {encoding}, which gives "{truncate(word)}". '
                f"If that is misspelt, pass --encoding (perhaps {alternative})."
            )
            return


def _not_a_table_error(file: InputFile) -> RulekitError:
    return RulekitError(
        f"{file}: this is not a table that can be read. Save it as CSV, xlsx, xls, ods, "
        "Parquet, sas7bdat, xpt, dta or sav. If it is text with NUL characters in it, remove them."
    )
