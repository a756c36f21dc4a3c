"""Telling whether a CSV or Parquet table is still as rulekit wrote it.

A table can hold no mark, since other programs would read that as a row. So its digest is kept in an
extended attribute. Where the system has none, or a copy has lost it, it is judged by its shape.
"""

import contextlib
import csv
import gzip
import itertools
import os
import re
import sys
import zlib
from collections.abc import Sequence
from pathlib import Path

from rulekit._utils.files import file_digest

_ATTRIBUTE = "user.rulekit.sha256"
_ANSWER_COLUMN = re.compile(r"decision|outcome|risk|score|note|reason(_\d+|_code_\d+)?")
_COMPARED_COLUMN = re.compile(r"(old|new)_(rule|decision|terms)")
_ROWS_TO_INSPECT = 10_000


def attach_digest(path: Path) -> None:
    if sys.platform == "linux":
        with contextlib.suppress(OSError):  # not every file system has attributes
            os.setxattr(path, _ATTRIBUTE, file_digest(path).encode())


def matches_digest(path: Path) -> bool | None:
    """Tell whether the file matches its attached digest, or give None if it has none."""
    if sys.platform == "linux":
        with contextlib.suppress(OSError):
            return os.getxattr(path, _ATTRIBUTE) == file_digest(path).encode()
    return None


def looks_untouched(path: Path) -> bool:
    """Tell whether a table has the shape that rulekit gives to one."""
    try:
        if path.suffix.lower() == ".parquet":
            from pyarrow.parquet import read_schema

            return _rule_position(read_schema(path).names) is not None
        opener = gzip.open if path.suffix.lower() == ".gz" else open
        with opener(path, "rt", encoding="utf-8", newline="") as file:
            lines = list(itertools.islice(file, _ROWS_TO_INSPECT + 1))
        delimiters = set(re.findall(r'rule"?([^\w"\r\n])', "".join(lines[:20])))
        return any(_text_looks_untouched(lines, delimiter) for delimiter in delimiters)
    except (ValueError, EOFError, csv.Error, gzip.BadGzipFile, zlib.error):
        return False


def _text_looks_untouched(lines: list[str], delimiter: str) -> bool:
    # Excel saves other line endings, and often a byte order mark.
    if lines[0].startswith("\ufeff") or lines[0].endswith("\r\n"):
        return False
    header, *rows = csv.reader(lines, delimiter=delimiter)
    if len(lines) > _ROWS_TO_INSPECT:
        rows = rows[:-1]  # it may be cut within a cell of several lines
    if any(len(row) != len(header) for row in rows):
        return False
    if header[:2] == ["row", "change"] and all(map(_COMPARED_COLUMN.fullmatch, header[2:])):
        return _has_one_answer_per_rule(
            rows, header.index("new_rule"), header.index("new_decision")
        )
    rule = _rule_position(header)
    if rule is None:
        return False
    answer = next(
        at for at in range(rule, len(header)) if re.search("decision$|outcome$", header[at])
    )
    return _has_one_answer_per_rule(rows, rule, answer)


def _has_one_answer_per_rule(rows: list[list[str]], rule: int, answer: int) -> bool:
    """A rule always gives the same answer, so a second one was typed in."""
    pairs = {(row[rule], row[answer]) for row in rows}
    return len(pairs) == len(dict(pairs))


def _rule_position(names: Sequence[str]) -> int | None:
    """Find the column `rule`, under any prefix, if it and the book's other answers come last."""
    position = next((at for at in reversed(range(len(names))) if names[at].endswith("rule")), None)
    if position is None:
        return None
    prefix = names[position].removesuffix("rule")
    later = [name.removeprefix(prefix) for name in names[position + 1 :]]
    is_complete = "reason" in later and ("decision" in later or "outcome" in later)
    return position if is_complete and all(map(_ANSWER_COLUMN.fullmatch, later)) else None
