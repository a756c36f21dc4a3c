"""Detecting how the cells of a text file are separated."""

import io
import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from rulekit.io.tables.options import ReadOptions

DELIMITERS = ",;\t|"
# Excel takes the delimiter from a first line such as "sep=;", and does not show it as a row.
_EXCEL_SEP_LINE = re.compile(rb'"?sep=([,;\t|])"?\r?\n')
_SNIFF_LINES = 30
_SNIFF_BYTES = 1 << 16
_QUOTED_CELL = re.compile(r'"[^"]*"')
_USUAL_DELIMITER = re.compile(r"[;\t|]|(?<![0-9]),|,(?![0-9])")  # not the comma in 1,5


class Dialect(NamedTuple):
    """A file's delimiter, whether a run of spaces counts as one, and where its rows start."""

    delimiter: str
    is_aligned: bool = False
    start: int = 0


def detect_dialect(data: bytes, options: ReadOptions, suffix: str) -> Dialect:
    if sep_line := _EXCEL_SEP_LINE.match(data):
        return Dialect(options.delimiter or sep_line[1].decode(), start=sep_line.end())
    first_line = options.header_row or 1
    head = islice(io.BytesIO(data), first_line - 1, first_line + _SNIFF_LINES)
    sample = b"".join(head)[:_SNIFF_BYTES].decode(errors="ignore")
    lines = [line for line in _QUOTED_CELL.sub("_", sample).splitlines() if line.strip()]
    delimiter = options.delimiter or (" " if _is_spaced(lines, suffix) else _sniff(sample))
    return Dialect(delimiter, is_aligned=delimiter == " " and _is_aligned(lines))


def _sniff(sample: str) -> str:
    if set(DELIMITERS).intersection(sample) <= {","}:
        return ","  # there is nothing to choose, and importing the sniffer takes long
    import clevercsv

    dialect = clevercsv.Sniffer().sniff(sample, delimiters=DELIMITERS)
    if dialect and dialect.delimiter:
        return str(dialect.delimiter)
    return ","  # a file of one column shows no delimiter


def _is_spaced(lines: list[str], suffix: str) -> bool:
    """Tell whether there is no other delimiter, and most lines have the same number of words."""
    if len(lines) < 2 or "," in lines[0] or any(map(_USUAL_DELIMITER.search, lines)):
        return False
    widths = [len(line.split()) for line in lines]
    ((width, n_lines),) = Counter(widths).most_common(1)
    if 2 * n_lines <= len(lines):
        return False
    if suffix.lower() == ".csv":  # where "loan purpose" above "new car" is likelier one column
        return width == widths[0] > 2
    return min(width, widths[0]) > 1


def _is_aligned(lines: list[str]) -> bool:
    """Tell spaces that pad cells into columns from those that stand around an empty cell."""
    n_word_counts = len({len(line.split()) for line in lines})
    n_space_counts = len({line.count(" ") for line in lines})
    is_padded = any(line.split() != line.split(" ") for line in lines)
    return is_padded and n_word_counts <= n_space_counts
