"""Reading CSV and other delimited text, whole or in parts, after detecting its layout."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest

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
from rulekit.io.tables.dialect import DELIMITERS, detect_dialect
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.header import HEADER_SEARCH_ROWS, find_header
from rulekit.io.tables.input_file import InputFile
from rulekit.io.tables.non_data import filled_texts
from rulekit.io.tables.number_columns import detect_decimal_mark
from rulekit.io.tables.number_formats import is_numeric_text
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.row_filter import RowFilter
from rulekit.io.tables.stray_quotes import refuse_swallowed_rows

_MIN_SAMPLE_ROWS = 200  # below the header, for detecting the decimal mark
_CTRL_Z = b"\x1a"  # DOS programs end a file with it


@dataclass(frozen=True)
class _Layout:
    """What was detected from the first rows of a file.

    Attributes:
        sample: The first rows below the header, as text.
        data_start: The byte offset of the first row below the header.
        first_row: The number of that row, as a spreadsheet would show it.
        is_aligned: Whether a run of spaces is one delimiter.
    """

    source: str
    delimiter: str
    decimal: str | None
    headers: list[str]
    sample: pd.DataFrame
    data_start: int
    first_row: int
    is_aligned: bool

    def rows_below_header(self, data: bytes) -> CsvChunk:
        """Skip the header in `data`, which must start where the file starts."""
        start = self.data_start
        if start == 0:  # `prescan` expects a line break before the first row
            data, start = b"\n" + data, 1
        return CsvChunk(
            self.source,
            data,
            self.delimiter,
            start=start,
            first_row=self.first_row,
            is_aligned=self.is_aligned,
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
        has_quotes = chunk.data.find(b'"', chunk.start) >= 0
        if has_quotes and chunk.data.count(b"\n", chunk.start, -1) >= len(body):
            refuse_swallowed_rows(body, self.delimiter, self.source)
        for row, n_cells in short_rows.items():
            if n_cells == 1 and not self._is_line_of_words("".join(filled_texts(body, row))):
                raise ragged_row_error(self.source, row, n_cells, required_width(self.headers))
        grid = Grid(self.source, self.headers, body, self.delimiter, self.decimal)
        grid = filter_rows(replace(grid, short_rows=list(short_rows)))
        # Any other short row is a fault unless it was left out, as an empty row or a total is.
        for row in grid.short_rows:
            if (n_cells := short_rows[row]) != 1:
                raise ragged_row_error(self.source, row, n_cells, required_width(self.headers))
        return grid, len(body)

    def _is_line_of_words(self, text: str) -> bool:
        """Tell a caption from a row that was cut short, or written with another delimiter."""
        is_row = any(text.count(mark) + 1 == required_width(self.headers) for mark in DELIMITERS)
        return not is_row and not is_numeric_text(text)


def read_delimited(
    file: InputFile,
    options: ReadOptions,
    keep_as_text: Callable[[str], bool],
    row_filter: RowFilter,
) -> Grid:
    """Read a whole file. Plain numbers are parsed, unless `keep_as_text` is true of the header."""
    decoded, is_same_as_disk = read_utf8(file, options.encoding)
    layout = _detect_layout(decoded, options, file, row_filter, is_whole_file=True)
    data = layout.strip_trailing_blank_lines(decoded)
    chunk = layout.rows_below_header(data)
    header_is_first_line = layout.data_start == data.find(b"\n") + 1 > 0
    if is_same_as_disk and data is decoded and file.path.is_file() and header_is_first_line:
        chunk = replace(chunk, path=file.path)
    text_columns = {i for i, header in enumerate(layout.headers) if keep_as_text(header)}
    grid, _ = layout.parse(chunk, text_columns, row_filter.filter_last_part)
    return grid


def read_delimited_parts(
    file: InputFile, options: ReadOptions, row_filter: RowFilter
) -> Iterator[Grid]:
    """Read a file in parts, with every column as text."""
    blocks = read_utf8_blocks(file, options.encoding, limits.PART_BYTES)
    first_block = next(blocks)
    # The layout is detected from as many rows as it is in a whole file.
    while first_block.count(b"\n") <= _n_head_rows(options) and (block := next(blocks, b"")):
        first_block += block
        if len(first_block) > limits.MAX_ROW_BYTES:
            break
    # One block is held back, so that the last part has enough rows to recognise a footer by.
    held_back = next(blocks, b"")
    layout = _detect_layout(first_block, options, file, row_filter, is_whole_file=not held_back)
    text_columns = set(range(len(layout.headers)))

    pending = layout.rows_below_header(first_block)
    for block in blocks:
        end = pending.end_of_last_complete_row()
        limits.check_limit(
            limits.MAX_ROW_BYTES, len(pending.data) - end, "bytes in a row", file.name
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
    data: bytes,
    options: ReadOptions,
    file: InputFile,
    row_filter: RowFilter,
    *,
    is_whole_file: bool,
) -> _Layout:
    source = file.name
    if not data or data.isspace():
        raise RulekitError(f"{source}: the file is empty.")
    dialect = detect_dialect(data, options, file.path.suffix)
    delimiter = dialect.delimiter
    chunk = CsvChunk(source, data, delimiter, start=dialect.start, is_aligned=dialect.is_aligned)
    if not is_whole_file:
        chunk = chunk.cut_at(chunk.end_of_last_complete_row())

    head = list(islice(chunk.iter_rows(), _n_head_rows(options)))
    rows = [cells for cells, _ in head]
    holds_applicants = not row_filter.drops_non_data
    headers, n_above = find_header(
        rows, options.header_row, source, holds_applicants=holds_applicants
    )
    sample = pd.DataFrame(dict(enumerate(zip_longest(*rows[n_above:]))), dtype=object)
    if any("\n" in header for header in headers):
        refuse_swallowed_rows(pd.DataFrame([headers], [n_above]), delimiter, source)
    return _Layout(
        source=source,
        delimiter=delimiter,
        decimal=options.decimal or detect_decimal_mark(sample, delimiter),
        headers=headers,
        sample=sample,
        data_start=head[n_above - 1][1] if n_above else dialect.start,
        first_row=n_above + 1,  # rows are counted from 1
        is_aligned=dialect.is_aligned,
    )


def _n_head_rows(options: ReadOptions) -> int:
    return (options.header_row or HEADER_SEARCH_ROWS) + _MIN_SAMPLE_ROWS
