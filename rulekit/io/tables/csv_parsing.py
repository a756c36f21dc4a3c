"""Parsing the rows of delimited text.

pandas is fast, but it pads short rows and reads 007 as 7 without a word. So `parse_regular` lets
it parse numbers only where `prescan` shows that to be safe, and `parse_ragged` checks every row
with the csv module first. Where only text is wanted, plain rows go to `plain_csv` instead.
"""

import csv
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from rulekit._utils.cells import is_text
from rulekit._utils.near_matches import MISSING_MARKS
from rulekit._utils.values import NUMERAL, has_number_dtype
from rulekit.errors import RulekitError
from rulekit.io.tables import limits
from rulekit.io.tables.number_columns import EXACT_INTEGER_LIMIT
from rulekit.io.tables.plain_csv import parse_plain
from rulekit.io.tables.prescan import prescan

# Before 3.1, pandas' default parser often differs from float() in the last bit.
_PANDAS_VERSION = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOAT_OPTIONS = {} if _PANDAS_VERSION >= (3, 1) else {"float_precision": "round_trip"}


@dataclass(frozen=True)
class CsvChunk:
    """Consecutive rows of a delimited file, as UTF-8 bytes.

    Attributes:
        source: The file's name, for messages.
        start: The offset in `data` at which the rows begin.
        first_row: The number of the first row, as a spreadsheet would show it.
        path: The file, if it holds exactly `data` and the rows begin on its second line.
        is_aligned: Whether the cells are padded into columns, so that a run of spaces is one.
    """

    source: str
    data: bytes
    delimiter: str
    start: int = 0
    first_row: int = 1
    path: Path | None = None
    is_aligned: bool = False

    def iter_rows(self) -> Iterator[tuple[list[str], int]]:
        """Yield each row's cells and the offset at which it ends. This is exact but slow."""
        stream = io.BytesIO(self.data)
        stream.seek(self.start)
        end = self.start

        def read_lines() -> Iterator[str]:
            # The wrapper reads ahead, so `stream.tell()` would not be the end of the line.
            nonlocal end
            for line in io.TextIOWrapper(stream, "utf-8", newline=""):
                end += len(line.encode())
                yield line.rstrip() if self.is_aligned else line

        row = self.first_row
        try:
            for cells in csv.reader(
                read_lines(),
                delimiter=self.delimiter,
                strict=True,
                skipinitialspace=self.is_aligned,
            ):
                yield cells, end
                row += 1
        except csv.Error as error:
            raise RulekitError(
                f"{self.source}, row {row}: a quotation mark opens a cell and does not close it "
                f"properly ({error}). Remove the mark, or check --delimiter."
            ) from error

    def read_frame(self, width: int, **read_csv_options: Any) -> pd.DataFrame:
        """Parse the rows with pandas, into columns named from 0 and indexed by row number."""
        read_csv_options.setdefault("na_values", [""])
        stream = io.BytesIO(self.data)
        stream.seek(self.start)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are read again
            body: pd.DataFrame = pd.read_csv(
                self.path or stream,  # pandas uses several cores only when it reads from a path
                skiprows=1 if self.path else 0,
                compression=None,
                sep=r"\s+" if self.is_aligned else self.delimiter,
                header=None,
                names=range(width),
                keep_default_na=False,
                skip_blank_lines=False,
                **read_csv_options,
            )
        body.index = pd.RangeIndex(self.first_row, self.first_row + len(body))
        return body

    def cut_at(self, end: int) -> Self:
        return replace(self, data=self.data[:end])

    def end_of_last_complete_row(self) -> int:
        """Return the offset just after the last line break that is not inside quotation marks."""
        end_of_lines = max(self.data.rfind(b"\n") + 1, self.start)
        if self.data.count(b'"', self.start, end_of_lines) % 2 == 0:
            return end_of_lines
        end = self.start
        try:
            for _, row_end in self.cut_at(end_of_lines).iter_rows():
                end = row_end
        except RulekitError:
            # The open quote may close in the next block, unless it has been open for too long.
            if end == self.start and len(self.data) > 2 * limits.PART_BYTES:
                raise
        return end


def parse_regular(
    chunk: CsvChunk, sample: pd.DataFrame, text_columns: set[int], decimal: str | None
) -> pd.DataFrame | None:
    """Parse the rows quickly, with pandas converting the numbers outside `text_columns`.

    Return None if any row may have another number of cells than `sample` has columns.
    """
    if chunk.is_aligned:  # `prescan` would take every space for the end of a cell
        return None
    width = sample.shape[1]
    scan = prescan(chunk.data, chunk.start, chunk.delimiter, width)
    limits.check_shape(chunk.source, rows=scan.n_rows)
    if scan.n_cells != scan.n_rows * width:
        return None
    if len(text_columns) == width:
        plain = parse_plain(chunk.data, chunk.start, chunk.delimiter, width)
        if plain is not None and len(plain) == scan.n_rows:
            return plain.set_axis(pd.RangeIndex(chunk.first_row, chunk.first_row + len(plain)))
    text_columns = text_columns | scan.zero_padded_columns
    missing_marks = {
        i: [] if i in text_columns else _find_missing_marks(sample[i]) for i in range(width)
    }
    if decimal is None and chunk.delimiter == ",":
        decimal = "."
    try:
        body = chunk.read_frame(
            width,
            dtype=dict.fromkeys(text_columns, str),
            na_values={i: ["", *marks] for i, marks in missing_marks.items()},
            decimal=decimal or ".",
            **_EXACT_FLOAT_OPTIONS,
        )
    except (pd.errors.ParserError, OverflowError):
        return None
    if len(body) != scan.n_rows:
        return None

    doubtful_columns = [
        i
        for i in range(width)
        if i not in text_columns
        and not _is_safely_parsed(
            body[i], blanked_marks=bool(missing_marks[i]), knows_decimal=decimal is not None
        )
    ]
    if not doubtful_columns:
        return body
    as_text = chunk.read_frame(width, dtype=str, usecols=doubtful_columns)
    return pd.DataFrame({i: as_text[i] if i in as_text else body[i] for i in body}, copy=False)


def _find_missing_marks(sample: pd.Series) -> list[str]:
    """Return the marks such as NA in a column, provided that its other cells are plain numbers."""
    cells = set(sample.dropna()) - {""}
    other_cells = cells - MISSING_MARKS
    if other_cells and all(NUMERAL.fullmatch(cell) for cell in other_cells):
        return sorted(cells & MISSING_MARKS)
    return []


def _is_safely_parsed(column: pd.Series, *, blanked_marks: bool, knows_decimal: bool) -> bool:
    """Tell whether pandas gave a column the values that reading it as text would lead to.

    `blanked_marks` means that marks such as NA were read as blank, which is wrong among text.
    """
    if not has_number_dtype(column):
        return column.dtype == bool or (is_text(column) and not blanked_marks)
    values = column.to_numpy()
    # Unlike np.nanmax, fmax is quiet if all are NaN.
    if max(float(np.fmax.reduce(values)), -float(np.fmin.reduce(values))) >= EXACT_INTEGER_LIMIT:
        return False
    return knows_decimal or column.dtype == np.int64


def parse_ragged(chunk: CsvChunk, headers: list[str]) -> tuple[pd.DataFrame, dict[int, int]]:
    """Parse rows of differing lengths as text. A row with a value past the header is an error.

    Also return the number of cells in each short row, by row number. The caller judges those,
    because a short row is no fault if it is empty or a line of words.
    """
    width = len(headers)
    min_cells = required_width(headers)
    row_lengths: list[int] = []
    short_rows = {}
    for row, (cells, _) in enumerate(chunk.iter_rows(), chunk.first_row):
        limits.check_shape(chunk.source, rows=len(row_lengths), columns=len(cells))
        row_lengths.append(len(cells))
        # Empty cells past the header's end come from a trailing delimiter, and shift nothing.
        if any(map(str.strip, cells[width:])):
            raise ragged_row_error(chunk.source, row, len(cells), width)
        if max(len(cells), 1) < min_cells:  # an empty line counts as one empty cell
            short_rows[row] = len(cells)
    if any(row_lengths):
        body = chunk.read_frame(max(width, *row_lengths), dtype=str)
    else:
        body = pd.DataFrame(index=range(chunk.first_row, chunk.first_row + len(row_lengths)))
    return body.reindex(columns=range(width), fill_value=""), short_rows


def required_width(headers: list[str]) -> int:
    """Count the columns up to the last one that has a header. Every data row needs that many."""
    return max(i for i, header in enumerate(headers) if header) + 1


def ragged_row_error(source: str, row: int, n_cells: int, width: int) -> RulekitError:
    if n_cells < width:
        remedy = "Add the missing cells, even if they are empty"
    else:
        remedy = "Put quotes around a cell that holds the delimiter"
    noun = "cell" if n_cells == 1 else "cells"
    return RulekitError(
        f"{source}, row {row}: it has {n_cells} {noun}, but the header has {width}. "
        f"{remedy}, or check --delimiter and --header-row."
    )
