"""CSV and its relatives."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from rulekit.errors import RulekitError
from rulekit.reading import limits
from rulekit.reading.decoding import read_utf8, utf8_blocks
from rulekit.reading.grid import MISSING_MARKS, Grid, is_text
from rulekit.reading.header import HEADER_SEARCH_ROWS, find_header, header_texts
from rulekit.reading.numbers import LARGEST_WHOLE, find_decimal
from rulekit.reading.options import Options
from rulekit.reading.rows import Tidier, Tidy, data_only
from rulekit.reading.survey import survey
from rulekit.values import NUMERAL, has_number_dtype

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?\r?\n')
_SNIFFED_LINES, _SNIFFED_BYTES = 30, 1 << 16
_DECIMAL_ROWS = 200
# Before 3.1, pandas' default parser is often a bit away from float().
_PANDAS = tuple(int(part) for part in pd.__version__.split(".")[:2])
_EXACT_FLOATS = {} if _PANDAS >= (3, 1) else {"float_precision": "round_trip"}


@dataclass(frozen=True)
class _Records:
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


@dataclass(frozen=True)
class _Layout:
    """What the head of a file shows. The first record starts at byte `start`, in `first_row`."""

    source: str
    delimiter: str
    headers: list[str]
    sample: pd.DataFrame
    decimal: str | None
    start: int
    first_row: int

    @classmethod
    def of(cls, data: bytes, options: Options, source: str, is_whole: bool = True) -> Self:
        if not data or data.isspace():
            raise RulekitError(f"{source}: the file is empty.")
        start, delimiter = 0, options.delimiter
        if hint := _EXCEL_HINT.match(data):  # Excel obeys this line, and does not show it as a row
            start, delimiter = hint.end(), delimiter or hint[1].decode()
        delimiter = delimiter or _sniffed_delimiter(data, options.header_row)
        head_size = (options.header_row or HEADER_SEARCH_ROWS) + _DECIMAL_ROWS
        records = _Records(source, data, delimiter, start)
        if not is_whole:
            records = replace(records, data=data[: _last_whole_row(records)])
        head = list(islice(records.split(), head_size))
        position = find_header([cells for cells, _ in head], options.header_row, source)
        names, start = head[position]
        by_column = zip_longest(*(cells for cells, _ in head[position + 1 :]))
        sample = pd.DataFrame(dict(enumerate(by_column)), dtype=object)
        decimal = options.decimal or find_decimal(sample, delimiter)
        return cls(source, delimiter, header_texts(names), sample, decimal, start, position + 2)

    def without_blank_ending(self, data: bytes) -> bytes:
        has_ending = len(self.headers) > 1 and data.endswith((b"\n\n", b"\n\r\n", b"\x1a"))
        return data.rstrip(b"\r\n\x1a") + b"\n" if has_ending else data

    def grid(self, records: _Records, text: set[int], tidy: Tidy) -> tuple[Grid, int]:
        """The records that are data, and the number of all. The columns in `text` stay so."""
        body, short = None, dict[int, int]()
        if self.sample.shape[1] == len(self.headers):
            body = _parse_regular(records, self.sample, text, self.decimal)
        if body is None:
            body, short = _parse_ragged(records, self.headers)
        grid = tidy(Grid(self.source, self.headers, body, self.delimiter, self.decimal))
        for row, length in short.items():
            if row in grid.body.index:
                raise _ragged_error(self.source, row, length, _named_width(self.headers))
        return grid, len(body)


def read_delimited(path: Path, options: Options, stays_text: Callable[[str], bool]) -> Grid:
    """Columns of plain numbers come back as numbers, unless their header `stays_text`."""
    stored, as_stored = read_utf8(path, options.encoding)
    layout = _Layout.of(stored, options, str(path))
    data = layout.without_blank_ending(stored)
    on_disk = (
        as_stored and data is stored and path.is_file() and layout.start == data.find(b"\n") + 1
    )
    records = _Records(
        layout.source,
        data,
        layout.delimiter,
        layout.start,
        layout.first_row,
        path if on_disk else None,
    )
    text = {i for i, name in enumerate(layout.headers) if stays_text(name)}
    return layout.grid(records, text, data_only)[0]


def delimited_parts(path: Path, options: Options) -> Iterator[Grid]:
    """The file in parts, with every column as text."""
    blocks = utf8_blocks(path, options.encoding, limits.PART_BYTES)
    # One block is held back, so that the last part has rows enough to tell a footer by.
    data, ahead = next(blocks), next(blocks, b"")
    layout, tidier = _Layout.of(data, options, str(path), is_whole=not ahead), Tidier()
    records = _Records(layout.source, data, layout.delimiter, layout.start, layout.first_row)
    text = set(range(len(layout.headers)))
    for block in blocks:
        end = _last_whole_row(records)
        limits.refuse_beyond(
            limits.MAX_ROW_BYTES, len(records.data) - end, "bytes in a row", str(path)
        )
        part, n_rows = replace(records, data=records.data[:end]), 0
        if end > records.start:
            grid, n_rows = layout.grid(part, text, tidier.before_the_end)
            yield from [grid] * (not grid.body.empty)
        rest = b"\n" + records.data[end:] + ahead
        records, ahead = (
            replace(records, data=rest, start=1, first_row=records.first_row + n_rows),
            block,
        )
    last = replace(records, data=layout.without_blank_ending(records.data + ahead))
    grid = layout.grid(last, text, tidier.at_the_end)[0]
    yield from [grid] * (not grid.body.empty)


def _last_whole_row(records: _Records) -> int:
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


def _sniffed_delimiter(data: bytes, header_row: int | None) -> str:
    import clevercsv

    lines = list(
        islice(io.BytesIO(data), (header_row or 1) - 1, (header_row or 1) + _SNIFFED_LINES)
    )
    sample = b"".join(lines)[:_SNIFFED_BYTES].decode(errors="ignore")
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=_DELIMITERS)
    return str(dialect.delimiter) if dialect and dialect.delimiter else ","  # or a single column


def _parse_regular(
    records: _Records, sample: pd.DataFrame, text: set[int], decimal: str | None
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


def _parse_ragged(records: _Records, headers: list[str]) -> tuple[pd.DataFrame, dict[int, int]]:
    """Also the length of each short row, which is a fault unless it is empty or a footnote."""
    source, width, named = records.source, len(headers), _named_width(headers)
    lengths: list[int] = []
    short = {}
    for row, (cells, _) in enumerate(records.split(), records.first_row):
        limits.check_shape(source, rows=len(lengths), columns=len(cells))
        lengths.append(len(cells))
        # Empty cells past the header's end, from a trailing delimiter, shift nothing.
        if any(map(str.strip, cells[width:])):
            raise _ragged_error(source, row, len(cells), width)
        if max(len(cells), 1) < named:
            short[row] = len(cells)
    body = pd.DataFrame(index=range(records.first_row, records.first_row + len(lengths)))
    if any(lengths):
        body = records.parse(max(width, *lengths), dtype=str)
    return body.reindex(columns=range(width), fill_value=""), short


def _named_width(headers: list[str]) -> int:
    return max(i for i, name in enumerate(headers) if name) + 1


def _ragged_error(source: str, row: int, length: int, width: int) -> RulekitError:
    remedy = "Put quotes around a cell that holds the delimiter"
    if length < width:
        remedy = "Add the missing cells, even if they are empty"
    return RulekitError(
        f"{source}, row {row}: it has {length} cell{'s' * (length != 1)}, but the header has "
        f"{width}. {remedy}, or check --delimiter and --header-row."
    )
