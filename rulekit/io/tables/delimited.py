"""Reading CSV and other delimited text, whole or in parts, after detecting its layout."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path

import pandas as pd

from rulekit.errors import RulekitError
from rulekit.io.tables import limits
from rulekit.io.tables.csv_parsing import (
    CsvChunk,
    parse_ragged,
    parse_regular,
    ragged_row_error,
    required_width,
)
from rulekit.io.tables.decoding import read_utf8, read_utf8_blocks
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.header import HEADER_SEARCH_ROWS, find_header, row_texts
from rulekit.io.tables.number_columns import detect_decimal_mark
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.row_filter import RowFilter, drop_non_data

_DELIMITERS = ",;\t|"
# Excel takes the delimiter from a first line such as "sep=;", and does not show it as a row.
_EXCEL_SEP_LINE = re.compile(rb'"?sep=([,;\t|])"?\r?\n')
_SNIFF_LINES = 30
_SNIFF_BYTES = 1 << 16
_MIN_SAMPLE_ROWS = 200  # below the header, for detecting the decimal mark
_CTRL_Z = b"\x1a"  # DOS programs end a file with it


@dataclass(frozen=True)
class _Layout:
    """What was detected from the first rows of a file.

    Attributes:
        sample: The first rows below the header, as text.
        data_start: The byte offset of the first row below the header.
        first_row: The number of that row, as a spreadsheet would show it.
    """

    source: str
    delimiter: str
    decimal: str | None
    headers: list[str]
    sample: pd.DataFrame
    data_start: int
    first_row: int

    def rows_below_header(self, data: bytes) -> CsvChunk:
        """Skip the header in `data`, which must start where the file starts."""
        return CsvChunk(
            self.source, data, self.delimiter, start=self.data_start, first_row=self.first_row
        )

    def strip_trailing_blank_lines(self, data: bytes) -> bytes:
        # With one column, a blank line is a row with a blank value.
        if len(self.headers) > 1 and data.endswith((b"\n\n", b"\n\r\n", _CTRL_Z)):
            return data.rstrip(b"\r\n" + _CTRL_Z) + b"\n"
        return data

    def parse(
        self, chunk: CsvChunk, text_columns: set[int], filter_rows: Callable[[Grid], Grid]
    ) -> tuple[Grid, int]:
        """Return the chunk's data rows, and the number of its rows before they were filtered."""
        body = None
        short_rows: dict[int, int] = {}
        if self.sample.shape[1] == len(self.headers):
            body = parse_regular(chunk, self.sample, text_columns, self.decimal)
        if body is None:
            body, short_rows = parse_ragged(chunk, self.headers)
        grid = filter_rows(
            Grid(self.source, self.headers, body, delimiter=self.delimiter, decimal=self.decimal)
        )
        # A short row is a fault unless it was left out, as an empty row or a footnote is.
        for row, n_cells in short_rows.items():
            if row in grid.body.index:
                raise ragged_row_error(self.source, row, n_cells, required_width(self.headers))
        return grid, len(body)


def read_delimited(path: Path, options: ReadOptions, keep_as_text: Callable[[str], bool]) -> Grid:
    """Read a whole file. Plain numbers are parsed, unless `keep_as_text` is true of the header."""
    decoded, is_same_as_disk = read_utf8(path, options.encoding)
    layout = _detect_layout(decoded, options, str(path), is_whole_file=True)
    data = layout.strip_trailing_blank_lines(decoded)
    chunk = layout.rows_below_header(data)
    header_is_first_line = layout.data_start == data.find(b"\n") + 1
    if is_same_as_disk and data is decoded and path.is_file() and header_is_first_line:
        chunk = replace(chunk, path=path)
    text_columns = {i for i, header in enumerate(layout.headers) if keep_as_text(header)}
    grid, _ = layout.parse(chunk, text_columns, drop_non_data)
    return grid


def read_delimited_parts(path: Path, options: ReadOptions) -> Iterator[Grid]:
    """Read a file in parts, with every column as text."""
    blocks = read_utf8_blocks(path, options.encoding, limits.PART_BYTES)
    first_block = next(blocks)
    # One block is held back, so that the last part has enough rows to recognise a footer by.
    held_back = next(blocks, b"")
    layout = _detect_layout(first_block, options, str(path), is_whole_file=not held_back)
    text_columns = set(range(len(layout.headers)))
    row_filter = RowFilter()

    pending = layout.rows_below_header(first_block)
    for block in blocks:
        end = pending.end_of_last_complete_row()
        limits.check_limit(
            limits.MAX_ROW_BYTES, len(pending.data) - end, "bytes in a row", str(path)
        )
        n_rows = 0
        if end > pending.start:
            grid, n_rows = layout.parse(pending.cut_at(end), text_columns, row_filter.filter_part)
            if not grid.body.empty:
                yield grid
        # The line feed stands in for the header's, which `prescan` expects before the first row.
        data = b"\n" + pending.data[end:] + held_back
        pending = replace(pending, data=data, start=1, first_row=pending.first_row + n_rows)
        held_back = block

    last_chunk = replace(pending, data=layout.strip_trailing_blank_lines(pending.data + held_back))
    grid, _ = layout.parse(last_chunk, text_columns, row_filter.filter_last_part)
    if not grid.body.empty:
        yield grid


def _detect_layout(
    data: bytes, options: ReadOptions, source: str, *, is_whole_file: bool
) -> _Layout:
    if not data or data.isspace():
        raise RulekitError(f"{source}: the file is empty.")
    if sep_line := _EXCEL_SEP_LINE.match(data):
        delimiter = options.delimiter or sep_line[1].decode()
        start = sep_line.end()
    else:
        delimiter = options.delimiter or _sniff_delimiter(data, options.header_row or 1)
        start = 0
    chunk = CsvChunk(source, data, delimiter, start=start)
    if not is_whole_file:
        chunk = chunk.cut_at(chunk.end_of_last_complete_row())

    n_head_rows = (options.header_row or HEADER_SEARCH_ROWS) + _MIN_SAMPLE_ROWS
    head = list(islice(chunk.iter_rows(), n_head_rows))
    rows = [cells for cells, _ in head]
    header_index = find_header(rows, options.header_row, source)
    header_cells, header_end = head[header_index]
    sample_columns = zip_longest(*rows[header_index + 1 :])
    sample = pd.DataFrame(dict(enumerate(sample_columns)), dtype=object)
    return _Layout(
        source=source,
        delimiter=delimiter,
        decimal=options.decimal or detect_decimal_mark(sample, delimiter),
        headers=row_texts(header_cells),
        sample=sample,
        data_start=header_end,
        first_row=header_index + 2,  # rows are counted from 1
    )


def _sniff_delimiter(data: bytes, first_line: int) -> str:
    """Detect the delimiter from the lines that start at `first_line`, counted from 1."""
    import clevercsv

    lines = islice(io.BytesIO(data), first_line - 1, first_line + _SNIFF_LINES)
    sample = b"".join(lines)[:_SNIFF_BYTES].decode(errors="ignore")
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=_DELIMITERS)
    if dialect and dialect.delimiter:
        return str(dialect.delimiter)
    return ","  # a file of one column shows no delimiter
