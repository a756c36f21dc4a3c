"""Reading a text file in any encoding, gzipped or not, as UTF-8 bytes."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterable, Iterator

from rulekit._utils.progress import step
from rulekit.errors import RulekitError, warn
from rulekit.io.tables import limits
from rulekit.io.tables.grid import InputFile

_MEGABYTE = 1 << 20
_GZIP_MAGIC = b"\x1f\x8b"
# The start of an XML, HTML, PDF or JSON file.
_NOT_A_TABLE = re.compile(rb'\s*(<\?xml|<!doctype|<html|<table|%PDF|\[?\s*\{\s*")', re.IGNORECASE)
# What a wrong guess gives, and western European text seldom has.
_DOUBTFUL = (
    r"[^\x00-\xff€‘’“”–—…]|[ÐÝÞðýþ¤¦¨¬¯¶¸×÷]",  # other letters and signs
    r"[a-z][¡-¿–—][a-z]|[¢-ª¬-¾][@-~]|\B’[a-z]|[a-z]…",  # a sign in place of a letter
    r"[A-Za-z][À-Ý][a-z]",  # a capital within a word
    r"(?<![A-Za-z])[^\x00-\x7f]{2}",  # the two bytes of one Asian character
)
_DOUBTFUL_WORD = re.compile(rf"\w{{0,20}}(?:{'|'.join(_DOUBTFUL)})\w{{0,20}}")
_CONTROL_CODE = re.compile("[\x80-\x9f]")  # no text has one, so it shows a wrong guess
_HEAD_BYTES = 1 << 16
_LOW_CONFIDENCE = 0.2


def read_utf8(file: InputFile, encoding: str | None) -> bytes:
    size = file.path.stat().st_size
    limits.check_limit(limits.MAX_TEXT_BYTES, size, "bytes", file.name)
    blocks = []
    # Only a gzipped file or a pipe comes in several blocks, which have to be copied into one.
    for block in read_utf8_blocks(file, encoding, max(size, limits.PART_BYTES)):
        blocks.append(block)
        limits.check_limit(limits.MAX_TEXT_BYTES, sum(map(len, blocks)), "bytes", file.name)
    return b"".join(blocks)


def read_utf8_blocks(file: InputFile, encoding: str | None, size: int) -> Iterator[bytes]:
    """Yield the text in blocks of about `size` bytes, which may end in the middle of a row."""
    decoder = None
    n_lines = 0
    for number, (block, is_last) in enumerate(_read_blocks(file, size)):
        # UTF-16 has NULs, and ISO 2022 has escapes.
        if not decoder and (encoding or not block.isascii() or b"\0" in block or b"\x1b" in block):
            encoding = encoding or _detect_encoding(file, block)
            decoder = codecs.getincrementaldecoder(encoding)()
        try:
            data = decoder.decode(block, is_last).encode() if decoder else block
        except UnicodeError as error:
            row = n_lines + block.count(b"\n", 0, getattr(error, "start", 0)) + 1
            raise RulekitError(
                f"{file}, row {row}: this is not {encoding} text. Pass `encoding=` with the file's "
                "encoding, or save the file as CSV UTF-8."
            ) from error
        if number == 0:
            data = data.removeprefix(codecs.BOM_UTF8)
            has_line_feeds = b"\n" in data
            if _NOT_A_TABLE.match(data):
                raise _not_a_table_error(file)
        if (nul_offset := data.find(b"\0")) >= 0:
            row = n_lines + data.count(b"\n", 0, nul_offset) + 1
            raise RulekitError(
                f"{file}, row {row}: it holds a NUL character. Remove it, or pass `encoding=` if "
                "the file is UTF-16."
            )
        if not has_line_feeds:  # old Mac files end their lines with a carriage return alone
            data = data.replace(b"\r", b"\n")
        if not is_last:
            n_lines += data.count(b"\n")
        yield data


def _read_blocks(file: InputFile, size: int) -> Iterator[tuple[bytes, bool]]:
    """Yield each decompressed block, up to the end of a line if one is near, and if it is last."""
    n_megabytes = file.path.stat().st_size // _MEGABYTE
    try:
        with file.path.open("rb") as raw:
            stream = gzip.GzipFile(fileobj=raw) if raw.peek(2).startswith(_GZIP_MAGIC) else raw
            while block := stream.read(size) + stream.readline(size):
                is_last = not stream.peek(1)
                yield block, is_last
                if raw.seekable() and not is_last:
                    step(f"Reading {file.path.name}, in MB", raw.tell() // _MEGABYTE, n_megabytes)
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise RulekitError(
            f"{file}: the gzip file is damaged or cut short. Copy it again."
        ) from error


def _detect_encoding(file: InputFile, block: bytes) -> str:
    """Return chardet's guess for the whole file, of which `block` is the first that needs one."""
    import chardet

    blocks = (each for each, _ in _read_blocks(file, limits.PART_BYTES))
    sample = _sample_of(blocks if file.path.is_file() else [block])  # a pipe is read only once
    era = chardet.EncodingEra.MODERN_WEB
    guess = chardet.detect(sample, encoding_era=era, max_bytes=len(sample))
    if (encoding := guess["encoding"]) is None:
        raise _not_a_table_error(file)
    text = sample.decode(encoding, "ignore")
    if "utf" not in encoding.lower() and _CONTROL_CODE.search(text):
        raise RulekitError(
            f"{file}: its encoding cannot be told from its letters. Save it as CSV UTF-8, or name "
            'the encoding, such as `encoding="cp850"` for a file saved as CSV (MS-DOS).'
        )
    if guess["confidence"] < _LOW_CONFIDENCE and (word := _DOUBTFUL_WORD.search(text)):
        warn(
            f'{file}: the encoding seems to be {encoding}, which gives "{word[0]}". If that is '
            'misspelt, name the right one, such as `encoding="cp1252"`.'
        )
    return encoding


def _sample_of(blocks: Iterable[bytes]) -> bytes:
    """Return the start of a file, and then its first megabyte of lines that are not plain ASCII."""
    sample = bytearray()
    for block in blocks:
        if not sample and b"\0" in block[:_HEAD_BYTES]:  # UTF-16 has no one-byte line end
            return block[:_HEAD_BYTES]
        if len(sample) < _HEAD_BYTES or not block.isascii():
            for line in block.splitlines(keepends=True):
                if len(sample) < _HEAD_BYTES or not line.isascii():
                    sample += line
                if len(sample) >= _MEGABYTE:
                    return bytes(sample)
    return bytes(sample)


def _not_a_table_error(file: InputFile) -> RulekitError:
    return RulekitError(
        f"{file}: this is not a table that can be read. Save it as CSV, xlsx, xls, ods, "
        "Parquet, sas7bdat, xpt, dta or sav. If it is text with NUL characters in it, remove them."
    )
