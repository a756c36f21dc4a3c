"""Reading CSV and other delimited text, whole or in parts. Arrow splits it into cells."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, islice, zip_longest
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc
import pyarrow.csv

from rulekit._utils.cells import SAMPLE_ROWS
from rulekit._utils.near_matches import MISSING_MARKS
from rulekit._utils.threads import map_columns
from rulekit._utils.values import NUMERAL, Indices, spell
from rulekit.errors import RulekitError
from rulekit.io.tables import limits
from rulekit.io.tables.decoding import read_utf8, read_utf8_blocks
from rulekit.io.tables.grid import Grid, InputFile, ReadOptions
from rulekit.io.tables.layout import HEADER_SEARCH_ROWS, RowFilter, find_header
from rulekit.io.tables.numbers import (
    DASHES,
    EXACT_INTEGER_LIMIT,
    detect_decimal_mark,
    is_numeric_text,
    is_word,
)

_DELIMITERS = "\t;|,"  # in a tie the first wins, since commas are also common within cells
# Excel takes the delimiter from a first line such as "sep=;", and does not show it as a row.
_EXCEL_SEP_LINE = re.compile(rb'"?sep=([,;\t|])"?\r?\n')
_QUOTED_CELL = re.compile(r'(?<![^,;\t| \n])"(?:[^"]|"")*"')
_USUAL_DELIMITER = re.compile(r"[;\t|]|(?<![0-9]),|,(?![0-9])")  # not the comma in 1,5
_PADDING = re.compile(rb'("[^"]*")|^ +| +(?= |\r?$)', re.MULTILINE)
_BEFORE_BLANK_LINE = re.compile(rb"(\A|\n|\r(?=\r))(?=[\r\n])")
_DIALECT_LINES = 30
_SAMPLE_LINES = 200  # below the header, which show the decimal mark and the columns of numbers
_CTRL_Z = b"\x1a"  # DOS programs end a file with it


def read_delimited(
    file: InputFile,
    options: ReadOptions,
    keep_as_text: Callable[[str], bool],
    row_filter: RowFilter,
    *,
    in_parts: bool,
) -> Iterator[Grid]:
    """Yield a file's rows, in one grid unless `in_parts`."""
    if in_parts:
        blocks = read_utf8_blocks(file, options.encoding, limits.PART_BYTES)
    else:
        blocks = iter([read_utf8(file, options.encoding)])
    # The layout is detected from as many lines as it is in a whole file.
    n_head_lines = (options.header_row or HEADER_SEARCH_ROWS) + _SAMPLE_LINES
    data = b""
    for block in blocks:
        data += block
        if len(data) > limits.MAX_ROW_BYTES or data.count(b"\n") > n_head_lines:
            break
    delimiter = options.delimiter
    if sep_line := _EXCEL_SEP_LINE.match(data):
        data, delimiter = data[sep_line.end() :], delimiter or sep_line[1].decode()
    if not data or data.isspace():
        raise RulekitError(f"{file}: the file is empty.")
    head = list(islice(io.BytesIO(data), n_head_lines))
    dialect = _Dialect.detect(head[max((options.header_row or 1) - 1, 0) :], delimiter, file)
    parser = _Parser(file.name, dialect, b"".join(head), options, keep_as_text, row_filter)

    # One block is held back, so that the last part has enough rows to recognise a footer by.
    held_back = next(blocks, b"")
    for block in blocks:
        rows, rest = dialect.cut_after_last_row(data)
        if rows and not (grid := parser.parse(rows, is_last=False)).body.empty:
            yield grid
        if len(rest) > limits.MAX_ROW_BYTES and b'"' in rest:
            raise _open_quote_error(file.name, parser.n_rows_read + 1)
        limits.check_limit(limits.MAX_ROW_BYTES, len(rest), "bytes in a row", file.name)
        data, held_back = rest + held_back, block
    if not (grid := parser.parse(data + held_back, is_last=True)).body.empty:
        yield grid


@dataclass(frozen=True)
class _Dialect:
    """How a file's cells are separated. If it `is_aligned`, a run of spaces is one delimiter."""

    source: str
    delimiter: str
    is_aligned: bool

    @classmethod
    def detect(cls, head: list[bytes], delimiter: str | None, file: InputFile) -> Self:
        sample = _QUOTED_CELL.sub("_", b"".join(head[:_DIALECT_LINES]).decode(errors="ignore"))
        lines = [line for line in sample.splitlines() if line.strip()]
        if delimiter is None:
            delimiter = " " if _is_spaced(lines, file.path.suffix) else _steadiest_delimiter(lines)
        return cls(file.name, delimiter, delimiter == " " and _is_aligned(lines))

    def cut_after_last_row(self, data: bytes) -> tuple[bytes, bytes]:
        """Separate the whole rows from the rest, which is unfinished or opens with a stray quote.

        Arrow would accept a quotation mark that is never closed, and lose the rows after it.
        """
        end = data.rfind(b"\n") + 1
        if b'"' in data:
            # The rows after the last quotation mark need no check.
            checked = data[: data.find(b"\n", data.rfind(b'"')) + 1 or None]
            mark = rf"\x{ord(self.delimiter):02x}"
            cell = rf'(?:"(?:[^"]|"")*" *\r*|[^"{mark}\n][^{mark}\n]*|)'
            whole_rows = rf"\A(?:{cell}(?:{mark}{cell})*\n)*"
            text = pyarrow.scalar(checked, pyarrow.large_binary())
            if rest := pc.replace_substring_regex(text, whole_rows, "").as_py():
                end = len(checked) - len(rest)
        return data[:end], data[end:]

    def split(self, data: bytes, width: int) -> tuple[Any, Indices]:
        """Give an Arrow table of the cells as text, and each row's number of cells.

        Most rows should have `width` cells. The table is as wide as the longest row.
        """
        if self.is_aligned:
            data = _PADDING.sub(rb"\1", data)
        table, odd_rows = self._read_rows_of_width(data, width)
        lengths = np.full(len(table) + len(odd_rows), width)
        lines_by_length = defaultdict[int, list[str]](list)
        for row in odd_rows:
            lengths[row.number - 1] = row.actual_columns
            lines_by_length[row.actual_columns].append(row.text + "\n")
        if odd_rows:
            tables = {width: table}
            for length, lines in lines_by_length.items():
                tables[length], _ = self._read_rows_of_width("".join(lines).encode(), length)
            by_length = [tables[length] for length in sorted(tables)]
            table = pyarrow.concat_tables(by_length, promote_options="default")
            table = table.take(lengths.argsort(kind="stable").argsort())
        # Arrow gives a blank line as a row of empty cells. With a letter in it, it has one cell.
        if width > 1 and _has_empty_row(table):
            _, odd_rows = self._read_rows_of_width(_BEFORE_BLANK_LINE.sub(rb"\1x", data), width)
            lengths[[row.number - 1 for row in odd_rows if row.actual_columns == 1]] = 1
        return table, lengths

    def _read_rows_of_width(self, data: bytes, width: int) -> tuple[Any, list[Any]]:
        """Give a table of the rows that have `width` cells, and Arrow's record of the others."""
        limits.check_shape(self.source, columns=width)
        odd_rows = []

        def set_aside(row: Any) -> str:
            odd_rows.append(row)
            return "skip"

        try:
            # With threads, Arrow does not number the rows that it sets aside.
            table = self.read(data, [pyarrow.large_string()] * width, set_aside, use_threads=False)
        except pyarrow.ArrowInvalid as error:
            raise RulekitError(
                f"{self.source}: it cannot be split into rows ({error}). A row may have at most "
                f"{limits.MAX_ROW_BYTES:,} bytes, so shorten or remove any longer one."
            ) from error
        return table, odd_rows

    def read(self, data: bytes, types: list[Any], on_odd_row: Any = None, **options: Any) -> Any:
        """Have Arrow read columns of these `types`. `options` are for its `ReadOptions`."""
        type_of = {str(position): each for position, each in enumerate(types)}
        return pyarrow.csv.read_csv(
            pyarrow.py_buffer(data),
            pyarrow.csv.ReadOptions(
                column_names=list(type_of), block_size=limits.MAX_ROW_BYTES, **options
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.delimiter,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=on_odd_row,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=type_of, null_values=[""], strings_can_be_null=True, check_utf8=False
            ),
        )


def _has_empty_row(table: Any) -> bool:
    if not all(column.null_count for column in table.columns):
        return False
    return bool(np.logical_and.reduce([column.is_null() for column in table.columns]).any())


def _steadiest_delimiter(lines: list[str]) -> str:
    """Choose the mark that the most lines have, and have equally often."""
    scores = {}
    for mark in _DELIMITERS:
        counts = Counter(line.count(mark) for line in lines if mark in line)
        if 4 * counts.total() > len(lines):
            scores[mark] = counts.total() + max(counts.values())
    return max(scores, key=scores.__getitem__, default=",")  # one column shows no delimiter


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


class _Parser:
    """Finds the layout in a file's first lines, and then makes a grid of each part in turn.

    Rows are numbered as a spreadsheet would show them.
    """

    def __init__(
        self,
        source: str,
        dialect: _Dialect,
        head: bytes,
        options: ReadOptions,
        keep_as_text: Callable[[str], bool],
        row_filter: RowFilter,
    ) -> None:
        self._source, self._dialect, self._row_filter = source, dialect, row_filter
        self.n_rows_read = 0
        head, rest = dialect.cut_after_last_row(head.rstrip(_CTRL_Z) + b"\n")
        if rest and not head.strip():
            raise _open_quote_error(source, head.count(b"\n") + 1)
        table, lengths = dialect.split(head, width=1)
        cells = zip(*table.to_pydict().values(), strict=True)
        rows = [row[:length] for row, length in zip(cells, lengths, strict=True)]
        self._headers, self._n_above = find_header(rows, options.header_row, source, row_filter)
        # Every data row needs its cells up to the last one that has a header.
        self._min_cells = max(i for i, header in enumerate(self._headers) if header) + 1

        sample = pd.DataFrame(dict(enumerate(zip_longest(*rows[self._n_above :]))), dtype=object)
        self._decimal = options.decimal or detect_decimal_mark(sample, dialect.delimiter)
        self._plain_decimal = self._decimal or ("." if dialect.delimiter == "," else None)
        self._may_be_numbers = [not keep_as_text(header) for header in self._headers]
        self._first_rows = table.slice(self._n_above)

    def parse(self, data: bytes, *, is_last: bool) -> Grid:
        width, rest = len(self._headers), b""
        if is_last:
            # With one column, a blank line is a row with a blank value.
            if width > 1 and data.endswith((b"\n\n", b"\n\r\n", _CTRL_Z)):
                data = data.rstrip(b"\r\n" + _CTRL_Z)
            data += b"" if data.endswith(b"\n") else b"\n"
            data, rest = self._dialect.cut_after_last_row(data)
            if not rest and (body := self._read_if_regular(data)) is not None:
                return self._filtered(body, pd.Series(dtype=int), is_last)
        table, lengths = self._dialect.split(data, width)
        limits.check_shape(self._source, rows=len(table))
        rows = range(self.n_rows_read + 1, self.n_rows_read + len(table) + 1)
        self.n_rows_read += len(table)
        if rest:
            raise _open_quote_error(self._source, self.n_rows_read + 1)
        if b'"' in data and data.count(b"\n") > len(table):
            self._refuse_swallowed_rows(table.select(range(width)).to_pandas().set_axis(rows))

        n_above = max(self._n_above - rows.start + 1, 0)
        table, rows = table.slice(n_above), rows[n_above:]
        n_cells = pd.Series(lengths[n_above:], rows)
        # Empty cells past the header's end come from a trailing delimiter, and shift nothing.
        excess = [pc.utf8_trim_whitespace(cells).fill_null("") for cells in table.columns[width:]]
        is_long = np.logical_or.reduce([pc.not_equal(cells, "") for cells in excess])
        if is_long.any():
            raise self._ragged_row_error(n_cells[is_long], width)
        body = self._to_frame(table).set_axis(rows)
        return self._filtered(body, n_cells[n_cells < self._min_cells], is_last)

    def _read_if_regular(self, data: bytes) -> pd.DataFrame | None:
        """Read a large file in threads, and its decimals directly, unless a row needs a look."""
        is_usual = (
            self._n_above == 1 and self._plain_decimal == "." and not self._dialect.is_aligned
        )
        if self.n_rows_read or len(data) <= limits.PART_BYTES or not is_usual:
            return None
        types = [
            cells.type if cells.type == pyarrow.float64() else pyarrow.large_string()
            for cells in self._typed_columns(self._first_rows)
        ]
        try:
            table = self._dialect.read(data, types, skip_rows_after_names=1)
        except pyarrow.ArrowInvalid:
            return None
        has_line_breaks = b'"' in data and data.count(b"\n") != len(table) + 1
        decimals = (cells for cells in table.columns if cells.type == pyarrow.float64())
        if has_line_breaks or _has_empty_row(table) or not all(map(_are_exact, decimals)):
            return None
        limits.check_shape(self._source, rows=len(table) + 1)
        return self._to_frame(table).set_axis(range(2, len(table) + 2))

    def _typed_columns(self, table: Any) -> list[Any]:
        def typed(position: int) -> Any:
            cells = table.column(position)
            if cells.type == pyarrow.float64() or not self._may_be_numbers[position]:
                return cells
            return _as_plain_numbers(cells, self._plain_decimal)

        width = len(self._headers)
        return map_columns(typed, range(width), width * len(table))

    def _to_frame(self, table: Any) -> pd.DataFrame:
        columns = self._typed_columns(table)
        table = pyarrow.table(columns, names=table.column_names[: len(columns)])
        body: pd.DataFrame = table.to_pandas()
        return body.set_axis(range(len(columns)), axis=1)

    def _filtered(self, body: pd.DataFrame, short_rows: pd.Series, is_last: bool) -> Grid:
        """Leave out what is no data. Of the short rows, only a line of words may remain."""
        lone_cells = body.iloc[:, 0][short_rows.index[short_rows == 1]]
        for row, text in lone_cells.dropna().map(spell).items():
            # A caption is neither a row that was cut short, nor one with another delimiter.
            n_marks = map(text.strip().count, _DELIMITERS)
            if is_numeric_text(text) or self._min_cells - 1 in n_marks:
                raise self._ragged_row_error(pd.Series({row: 1}), self._min_cells)
        grid = Grid(self._source, self._headers, body, self._dialect.delimiter, self._decimal)
        grid = replace(grid, short_rows=short_rows.index.tolist())
        grid = self._row_filter.filter(grid, is_last=is_last)
        kept = short_rows.loc[list(grid.short_rows)]
        if (kept > 1).any():
            raise self._ragged_row_error(kept[kept > 1], self._min_cells)
        return grid

    def _ragged_row_error(self, faulty_rows: pd.Series, width: int) -> RulekitError:
        """Name the first of these rows, whose numbers of cells are given by row number."""
        row, n_cells = next(iter(faulty_rows.items()))
        if n_cells < width:
            remedy = "Add the missing cells, even if they are empty"
        else:
            remedy = "Put quotes around a cell that holds the delimiter"
        noun = "cell" if n_cells == 1 else "cells"
        return RulekitError(
            f"{self._source}, row {row}: it has {n_cells} {noun}, but the header has {width}. "
            f"{remedy}, or check `delimiter=` and `header_row=`."
        )

    def _refuse_swallowed_rows(self, cells: pd.DataFrame) -> None:
        """Refuse a row whose line breaks split it into whole rows, as two stray quotes make it.

        Such a file is valid CSV, so no parser objects, and the rows between the marks would vanish.
        """
        delimiter, width = self._dialect.delimiter, cells.shape[1]
        cells = cells.fillna("").loc[self._n_above :]
        is_suspect = np.zeros(len(cells), bool)
        for _, column in cells.items():
            has_break = column.str.contains("\n", regex=False).to_numpy(bool)
            # Between two marks in one column, there is a delimiter for each of the other columns.
            n_delimiters = [text.count(delimiter) for text in column[has_break]]
            is_suspect[has_break] |= np.array(n_delimiters) >= width - 1
        if not is_suspect.any():
            return
        sample = cells[~is_suspect & (cells.index > self._n_above)].head(SAMPLE_ROWS)
        is_numeric = [any(column) and not any(map(is_word, column)) for _, column in sample.items()]

        def is_whole_row(line: str) -> bool:
            texts = line.split(None if delimiter == " " else delimiter)
            return len(texts) == width and not any(map(is_word, compress(texts, is_numeric)))

        for row, *texts in cells[is_suspect].itertuples():
            # The other cells were quoted properly, so a delimiter in them separates nothing.
            texts = [text if "\n" in text else text.replace(delimiter, "") for text in texts]
            lines = delimiter.join(texts).split("\n")
            if sum(map(is_whole_row, lines)) > 1:
                raise RulekitError(
                    f"{self._source}, row {row}: a quotation mark opens a cell that runs on for "
                    f"{len(lines):,} lines, which look like rows of their own. Remove the stray "
                    "marks. If it is one cell, remove its line breaks."
                )


def _open_quote_error(source: str, row: int) -> RulekitError:
    return RulekitError(
        f"{source}, row {row}: a quotation mark opens a cell and does not close it properly. "
        "Remove the mark, or check `delimiter=`."
    )


def _as_plain_numbers(cells: Any, decimal: str | None) -> Any:
    """Convert an Arrow column of plain numbers, which is far quicker than parsing each as text.

    A column stays text if any cell needs judgement: 007, $5, a dash, a 16-digit account number,
    or 1.234 where the decimal mark is not known.
    """
    sample = set(cells[:_SAMPLE_LINES].unique().drop_null().to_pylist())
    stripped = {text.strip() for text in sample}
    marks = stripped & (MISSING_MARKS - DASHES)
    numerals = [text.replace(decimal or ".", ".") for text in stripped - marks]
    if not numerals or not all(map(NUMERAL.fullmatch, numerals)):
        return cells
    texts = cells if stripped == sample else pc.ascii_trim_whitespace(cells)
    if marks:
        texts = pc.if_else(pc.is_in(texts, pyarrow.array(marks)), None, texts)
    if decimal != "." and pc.any(pc.match_substring(texts, ".")).as_py():
        return cells
    if decimal == ",":
        texts = pc.replace_substring(texts, ",", ".")
    are_integers = all(text.lstrip("-").isdigit() for text in numerals)
    if are_integers:
        is_padded = pc.and_(pc.starts_with(texts, "0"), pc.greater(pc.binary_length(texts), 1))
        if pc.any(is_padded).as_py():
            return cells
    for number_type in ["int64", "float64"] if are_integers else ["float64"]:
        with suppress(pyarrow.ArrowInvalid):
            numbers = texts.cast(number_type)
            return numbers if _are_exact(numbers) else cells
    return cells


def _are_exact(numbers: Any) -> bool:
    low, high = pc.min_max(numbers).as_py().values()
    return bool(max(-low, high) < EXACT_INTEGER_LIMIT)
