"""The lines of a scored CSV are put together here, with the bytes that pandas would write.

pandas formats every cell in Python. But the cells of a text file are text already, and a book has
few distinct answers, so Arrow can join the one to the other.
"""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from rulekit._utils.values import Indices
from rulekit.io.tables.grid import is_text

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TEXT = pyarrow.large_string()


def scored_lines(
    cells: pd.DataFrame, answers: pd.DataFrame, *, delimiter: str, decimal: str, header: bool
) -> bytes:
    """Give the lines for the user's `cells`, which are unchanged, followed by the `answers`."""

    def by_pandas(rows: slice) -> bytes:
        table = pd.concat([cells.iloc[rows], escape_formulas(answers.iloc[rows])], axis=1)
        return _to_csv(table, delimiter, decimal, header=header).encode()

    joined = _joined_lines(cells, answers, delimiter, decimal)
    if joined is None:
        return by_pandas(slice(None))
    return by_pandas(slice(0)) + joined if header else joined


def escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would run."""

    def escaped(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column.dtype):
            return column
        risky = [value for value in column.unique() if str(value).startswith(_FORMULA_STARTS)]
        return column.replace({value: f"'{value}" for value in risky}) if risky else column

    return table.apply(escaped)


def _to_csv(table: pd.DataFrame, delimiter: str, decimal: str, *, header: bool) -> str:
    return table.to_csv(
        index=False, header=header, sep=delimiter, decimal=decimal, lineterminator="\n"
    )


def _joined_lines(
    cells: pd.DataFrame, answers: pd.DataFrame, delimiter: str, decimal: str
) -> bytes | None:
    """Join the lines with Arrow, or return None if that might give other bytes than pandas."""
    if cells.empty or not all(is_text(column) for _, column in cells.items()):
        return None
    columns = [_written_cells(column, delimiter) for _, column in cells.items()]
    if any(column is None for column in columns):
        return None
    codes, first_rows = _distinct_rows(answers)
    written = _to_csv(escape_formulas(answers.iloc[first_rows]), delimiter, decimal, header=False)
    endings = [f"{line}\n" for line in written.split("\n")[:-1]]
    if len(endings) != len(first_rows):  # an answer holds a line break
        return None
    columns.append(pyarrow.array(endings, _TEXT).take(codes))
    return _all_text(_join(*columns, separator=delimiter))


def _written_cells(column: pd.Series, delimiter: str) -> Any:
    """Give a column of text as an Arrow array, with quotation marks where they are needed.

    Return None if it holds a carriage return, which only some versions of Python quote.
    """
    texts = pyarrow.array(column, _TEXT, from_pandas=True)
    if isinstance(texts, pyarrow.ChunkedArray):
        texts = texts.chunk(0) if texts.num_chunks == 1 else texts.combine_chunks()
    if texts.null_count:
        texts = texts.fill_null("")
    all_text = _all_text(texts)  # one search of this is far quicker than one of each cell
    if b"\r" in all_text:
        return None
    marks = [mark for mark in (delimiter, '"', "\n") if mark.encode() in all_text]
    if not marks:
        return texts
    needs_quotes = np.any([pyarrow.compute.match_substring(texts, mark) for mark in marks], axis=0)
    quote = pyarrow.scalar('"', _TEXT)
    quoted = _join(quote, pyarrow.compute.replace_substring(texts, '"', '""'), quote, separator="")
    return pyarrow.compute.if_else(needs_quotes, quoted, texts)


def _distinct_rows(table: pd.DataFrame) -> tuple[Indices, Indices]:
    """Number the distinct rows. Give each row's number, and the first row with each number."""
    codes = np.zeros(len(table), np.intp)
    for _, column in table.items():
        column_codes, distinct = pd.factorize(column)  # a blank has the code -1
        codes, _ = pd.factorize(codes * (len(distinct) + 1) + column_codes)
    return codes, np.flatnonzero(~pd.Series(codes).duplicated())


def _join(*columns: Any, separator: str) -> Any:
    return pyarrow.compute.binary_join_element_wise(*columns, pyarrow.scalar(separator, _TEXT))


def _all_text(texts: Any) -> bytes:
    """Give an Arrow array's texts end to end, which is how it stores them."""
    _validity, offsets, data = texts.buffers()
    start, end = np.frombuffer(offsets, np.int64)[[texts.offset, texts.offset + len(texts)]]
    return bytes(memoryview(data)[start:end]) if end > start else b""
