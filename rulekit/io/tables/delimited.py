"""CSV and its relatives: where the table starts, and reading it whole or in parts."""

import io
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import islice, zip_longest
from pathlib import Path
from typing import Self

import pandas as pd

from rulekit.errors import RulekitError
from rulekit.io.tables import limits
from rulekit.io.tables.decoding import read_utf8, utf8_blocks
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.header import HEADER_SEARCH_ROWS, find_header, header_texts
from rulekit.io.tables.numbers import find_decimal
from rulekit.io.tables.options import Options
from rulekit.io.tables.records import (
    Records,
    last_whole_row,
    named_width,
    parse_ragged,
    parse_regular,
    ragged_error,
)
from rulekit.io.tables.rows import Tidier, Tidy, data_only

_DELIMITERS = ",;\t|"
_EXCEL_HINT = re.compile(rb'"?sep=([,;\t|])"?\r?\n')
_SNIFFED_LINES, _SNIFFED_BYTES = 30, 1 << 16
_DECIMAL_ROWS = 200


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
        records = Records(source, data, delimiter, start)
        if not is_whole:
            records = replace(records, data=data[: last_whole_row(records)])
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

    def grid(self, records: Records, text: set[int], tidy: Tidy) -> tuple[Grid, int]:
        """The records that are data, and the number of all. The columns in `text` stay so."""
        body, short = None, dict[int, int]()
        if self.sample.shape[1] == len(self.headers):
            body = parse_regular(records, self.sample, text, self.decimal)
        if body is None:
            body, short = parse_ragged(records, self.headers)
        grid = tidy(Grid(self.source, self.headers, body, self.delimiter, self.decimal))
        for row, length in short.items():
            if row in grid.body.index:
                raise ragged_error(self.source, row, length, named_width(self.headers))
        return grid, len(body)


def read_delimited(path: Path, options: Options, stays_text: Callable[[str], bool]) -> Grid:
    """Columns of plain numbers come back as numbers, unless their header `stays_text`."""
    stored, as_stored = read_utf8(path, options.encoding)
    layout = _Layout.of(stored, options, str(path))
    data = layout.without_blank_ending(stored)
    on_disk = (
        as_stored and data is stored and path.is_file() and layout.start == data.find(b"\n") + 1
    )
    records = Records(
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
    records = Records(layout.source, data, layout.delimiter, layout.start, layout.first_row)
    text = set(range(len(layout.headers)))
    for block in blocks:
        end = last_whole_row(records)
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


def _sniffed_delimiter(data: bytes, header_row: int | None) -> str:
    import clevercsv

    lines = list(
        islice(io.BytesIO(data), (header_row or 1) - 1, (header_row or 1) + _SNIFFED_LINES)
    )
    sample = b"".join(lines)[:_SNIFFED_BYTES].decode(errors="ignore")
    dialect = clevercsv.Sniffer().sniff(sample, delimiters=_DELIMITERS)
    return str(dialect.delimiter) if dialect and dialect.delimiter else ","  # or a single column
