"""Parsing plain rows with Arrow, which is several times quicker than pandas at text.

Rows are plain if each has every cell, ends with LF or CRLF, and has quotation marks only around
whole cells. All parsers agree on those. This module judges nothing else, and leaves it to pandas.
"""

import codecs

import pandas as pd
import pyarrow
import pyarrow.compute
import pyarrow.csv

from rulekit.io.tables.dialect import DELIMITERS

_MAX_BYTES = 1 << 27  # the rows are parsed as one block, which takes memory of its own


def parse_plain(data: bytes, start: int, delimiter: str, width: int) -> pd.DataFrame | None:
    """Parse the rows from the offset `start` as text, or return None if they are not plain.

    The caller must rule out blank lines, which Arrow reads as rows of empty cells.
    """
    if len(data) > _MAX_BYTES or not _has_plain_syntax(data, start, delimiter):
        return None
    names = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            pyarrow.py_buffer(data)[start:],
            pyarrow.csv.ReadOptions(column_names=names, block_size=_MAX_BYTES, use_threads=False),
            pyarrow.csv.ParseOptions(
                delimiter=delimiter, newlines_in_values=True, ignore_empty_lines=False
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(names, pyarrow.large_string()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        )
    except pyarrow.ArrowInvalid:  # a row has too few or too many cells
        return None
    body: pd.DataFrame = table.to_pandas(use_threads=False)
    return body.set_axis(range(width), axis=1)


def _has_plain_syntax(data: bytes, start: int, delimiter: str) -> bool:
    if delimiter not in DELIMITERS or data.startswith(codecs.BOM_UTF8, start):
        return False
    if data.find(b'"', start) < 0 and data.find(b"\r", start) < 0:
        return True
    cell = rf'(?:"(?:[^"]|"")*"|[^"{delimiter}\r\n]*)'
    cells = rf"\A{cell}(?:(?:[{delimiter}]|\r?\n){cell})*\z"
    # Unlike Python's, Arrow's regular expressions take one pass and no memory for backtracking.
    rows = pyarrow.scalar(data[start:], pyarrow.binary())
    return bool(pyarrow.compute.match_substring_regex(rows, cells).as_py())
