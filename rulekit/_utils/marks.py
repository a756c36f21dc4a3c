"""A mark is a digest of a file's content, kept in the file where its format allows a comment.

It shows later whether the file is still as it was written. It is no signature: anyone can make one.
"""

import hashlib
import re
import struct
import zlib
from collections.abc import Callable
from typing import NamedTuple

_PREFIX = b"rulekit-sha256:"
_MARK = re.compile(re.escape(_PREFIX) + rb"[0-9a-f]{64}")


class _Slot(NamedTuple):
    """How a format holds a mark: what is wrapped round it, and the offset at which it goes."""

    wrap: Callable[[bytes], bytes]
    offset: Callable[[bytes], int]
    is_text: bool = True


def _wrapped_in(template: bytes) -> Callable[[bytes], bytes]:
    return lambda mark: template % mark


def _after_first(text: bytes) -> Callable[[bytes], int]:
    return lambda content: content.index(text) + len(text)


def _before_last(text: bytes) -> Callable[[bytes], int]:
    return lambda content: content.rindex(text) if text in content else len(content)


def _png_comment(mark: bytes) -> bytes:
    chunk = b"tEXtComment\0" + mark
    return struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))


def _zip_comment(mark: bytes) -> bytes:
    return struct.pack("<H", len(mark)) + mark


_XML = _Slot(_wrapped_in(b"<!-- %s -->\n"), _after_first(b"\n"))
_HTML = _Slot(_wrapped_in(b"<!-- %s -->\n"), _before_last(b"</html>"))
_SLOTS = {
    ".json": _Slot(_wrapped_in(b'\n    "digest": "%s",'), _after_first(b'\n  "provenance": {')),
    ".toml": _Slot(_wrapped_in(b"# %s\n"), _after_first(b"\n")),
    ".py": _Slot(_wrapped_in(b"# %s\n"), _after_first(b"\n")),
    ".sql": _Slot(_wrapped_in(b"-- %s\n"), _after_first(b"\n")),
    ".dot": _Slot(_wrapped_in(b"\t// %s\n"), _after_first(b"\n")),
    ".html": _HTML,
    ".htm": _HTML,
    ".svg": _XML,
    ".xml": _XML,
    ".pmml": _XML,
    ".dmn": _XML,
    ".png": _Slot(_png_comment, _before_last(b"\0\0\0\0IEND"), is_text=False),
    ".pdf": _Slot(_wrapped_in(b"%%%s\n"), _before_last(b"startxref"), is_text=False),
    ".xlsx": _Slot(_zip_comment, len, is_text=False),
}


def can_hold_mark(suffix: str) -> bool:
    return suffix in _SLOTS


def has_mark(content: bytes) -> bool:
    return _MARK.search(content) is not None


def marked(content: bytes, suffix: str) -> bytes:
    """Add a mark to the content of a file with this suffix, unless it has a true one already."""
    if is_as_marked(content, suffix):
        return content
    slot = _SLOTS[suffix]
    if suffix == ".xlsx":
        content = content[:-2]  # an archive ends on the length of its comment, which was 0
    offset = slot.offset(content)
    return content[:offset] + slot.wrap(_mark_of(_comparable(content, slot))) + content[offset:]


def is_as_marked(content: bytes, suffix: str) -> bool:
    """Tell whether the content has a mark, and is the same as when it was marked."""
    slot = _SLOTS[suffix]
    content = _comparable(content, slot)
    return any(
        mark == _mark_of(content.replace(slot.wrap(mark), b"", 1))
        for mark in _MARK.findall(content)
    )


def _comparable(content: bytes, slot: _Slot) -> bytes:
    """Git changes the line endings of text on Windows, which is not a person's edit."""
    return content.replace(b"\r\n", b"\n") if slot.is_text else content


def _mark_of(content: bytes) -> bytes:
    return _PREFIX + hashlib.sha256(content).hexdigest().encode()
