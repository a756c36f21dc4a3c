"""The rows of delimited text, parsed quickly where that is safe and exactly where not."""

import csv
import io
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import NUMERAL, has_number_dtype
from rulekit.errors import RulekitError
from rulekit.io.tables import limits
from rulekit.io.tables.grid import MISSING_MARKS, is_text
from rulekit.io.tables.numbers import LARGEST_WHOLE
from rulekit.io.tables.survey import survey

# Before 3.1, pandas' default parser is often a bit away from float().
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}


@dataclass(frozen=True)
class Records:
    """The rows of `data` from byte `start`, which is row `first_row` in a spreadsheet.

    `path` is set if the file holds the same bytes under a one-line header.
    """

    source: str
    data: bytes
    delimiter: str
    start: int = 0
    first_row: int = 1
    path: Path | None = None

    def split(self) -> Iterator[tuple[list[str], int]]:
        """Each row's cells and the byte at which it ends. Exact, but slow."""
        stream, end, row = io.BytesIO(self.data), self.start, self.first_row
        stream.seek(self.start)

        def lines() -> Iterator[str]:
            nonlocal end
            for line in io.TextIOWrapper(stream, "utf-8", newline=""):
                end += len(line.encode())
                yield line

        try:
            for cells in csv.reader(lines(), delimiter=self.delimiter, strict=True):
                yield cells, end
                row += 1
        except csv.Error as error:
            raise RulekitError(
                f"{self.source}, row {row}: a quotation mark opens a cell and does not close it "
                f"properly ({error}). Remove the mark, or check --delimiter."
            ) from error

    def parse(self, width: int, **options: Any) -> pd.DataFrame:
        options.setdefault("na_values", [""])
        stream = io.BytesIO(self.data)
        stream.seek(self.start)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", pd.errors.DtypeWarning)  # mixed columns are read again
            body: pd.DataFrame = pd.read_csv(
                self.path or stream,  # only from a path does pandas use several cores
                skiprows=1 if self.path else 0,
                compression=None,
                sep=self.delimiter,
                header=None,
                names=range(width),
                keep_default_na=False,
                skip_blank_lines=False,
                **options,
            )
        body.index = pd.RangeIndex(self.first_row, self.first_row + len(body))
        return body


def last_whole_row(records: Records) -> int:
    """The byte at which it ends. A line break inside quotation marks ends no row."""
    end = max(records.data.rfind(b"\n") + 1, records.start)
    if records.data.count(b'"', records.start, end) % 2 == 0:
        return end
    lines, end = replace(records, data=records.data[:end]), records.start
    try:
        for _, end in lines.split():  # noqa: B007
            pass
    except RulekitError:
        if end == records.start and len(records.data) > 2 * limits.PART_BYTES:
            raise
    return end


def parse_regular(
    records: Records, sample: pd.DataFrame, text: set[int], decimal: str | None
) -> pd.DataFrame | None:
    """The quick way, in which pandas reads the numbers. None if any row may be ragged."""
    width = sample.shape[1]
    found = survey(records.data, records.start, records.delimiter, width)
    limits.check_shape(records.source, rows=found.rows)
    if found.cells != found.rows * width:
        return None
    text = text | found.padded
    marks = {i: _missing_marks(sample[i]) if i not in text else [] for i in range(width)}
    mark = decimal or ("." if records.delimiter == "," else None)
    try:
        body = records.parse(
            width,
            dtype=dict.fromkeys(text, str),
            na_values={i: ["", *each] for i, each in marks.items()},
            decimal=mark or ".",
            **_EXACT_FLOATS,
        )
    except (pd.errors.ParserError, OverflowError):
        return None
    if len(body) != found.rows:
        return None
    doubtful = [
        i
        for i in range(width)
        if i not in text and not _is_faithful(body[i], bool(marks[i]), mark is not None)
    ]
    if doubtful:
        again = records.parse(width, dtype=str, usecols=doubtful)
        body = pd.DataFrame({i: (again if i in again else body)[i] for i in body}, copy=False)
    return body


def _missing_marks(sample: pd.Series) -> list[str]:
    """The marks such as NA in a column whose other cells are plain numbers."""
    cells = set(sample.dropna()) - {""}
    others = cells - MISSING_MARKS
    return sorted(cells - others) if others and all(map(NUMERAL.fullmatch, others)) else []


def _is_faithful(column: pd.Series, lost_marks: bool, knows_decimal: bool) -> bool:
    """Whether pandas' reading of a column is the one that its text would have been given."""
    if not has_number_dtype(column):
        return column.dtype == bool or (is_text(column) and not lost_marks)
    values = column.to_numpy()
    too_long = max(np.fmax.reduce(values), 0) >= LARGEST_WHOLE
    return not too_long and (knows_decimal or column.dtype == np.int64)


def parse_ragged(records: Records, headers: list[str]) -> tuple[pd.DataFrame, dict[int, int]]:
    """Also the length of each short row, which is a fault unless it is empty or a footnote."""
    source, width, named = records.source, len(headers), named_width(headers)
    lengths: list[int] = []
    short = {}
    for row, (cells, _) in enumerate(records.split(), records.first_row):
        limits.check_shape(source, rows=len(lengths), columns=len(cells))
        lengths.append(len(cells))
        # Empty cells past the header's end, from a trailing delimiter, shift nothing.
        if any(map(str.strip, cells[width:])):
            raise ragged_error(source, row, len(cells), width)
        if max(len(cells), 1) < named:
            short[row] = len(cells)
    body = pd.DataFrame(index=range(records.first_row, records.first_row + len(lengths)))
    if any(lengths):
        body = records.parse(max(width, *lengths), dtype=str)
    return body.reindex(columns=range(width), fill_value=""), short


def named_width(headers: list[str]) -> int:
    return max(i for i, name in enumerate(headers) if name) + 1


def ragged_error(source: str, row: int, length: int, width: int) -> RulekitError:
    remedy = "Put quotes around a cell that holds the delimiter"
    if length < width:
        remedy = "Add the missing cells, even if they are empty"
    return RulekitError(
        f"{source}, row {row}: it has {length} cell{'s' * (length != 1)}, but the header has "
        f"{width}. {remedy}, or check --delimiter and --header-row."
    )
