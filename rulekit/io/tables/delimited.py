"""Reading CSV and other delimited text, whole or in parts. Arrow splits it into cells."""

import io
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress, islice, zip_longest
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc
from pyarrow import csv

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
    parser = _Parser(dialect, b"".join(head), options, keep_as_text, row_filter)

    # One block is held back, so that the last part has enough rows to recognise a footer by.
    held_back = next(blocks, b"")
    for block in blocks:
        rows, rest = dialect.split(data, len(parser.headers))
        if rows.table and not (grid := parser.parse(rows, is_last=False)).body.empty:
            yield grid
        if len(rest) > limits.MAX_ROW_BYTES and b'"' in rest:
            raise _open_quote_error(file.name, parser.n_rows_read + 1)
        limits.check_limit(limits.MAX_ROW_BYTES, len(rest), "bytes in a row", file.name)
        data, held_back = rest + held_back, block
    data += held_back
    # With one column, a blank line is a row with a blank value.
    if len(parser.headers) > 1 and data.endswith((b"\n\n", b"\n\r\n", _CTRL_Z)):
        data = data.rstrip(b"\r\n" + _CTRL_Z)
    rows, rest = dialect.split(data if data.endswith(b"\n") else data + b"\n", len(parser.headers))
    if rest:
        raise _open_quote_error(file.name, parser.n_rows_read + len(rows.table) + 1)
    if not (grid := parser.parse(rows, is_last=True)).body.empty:
        yield grid


class _Rows(NamedTuple):
    """An Arrow `table` of text, as wide as the longest row, and each row's number of cells."""

    table: Any
    lengths: Indices
    has_breaks: bool  # whether any cell may hold a line break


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

    def split(self, data: bytes, width: int) -> tuple[_Rows, bytes]:
        """Split the whole rows, of which most should have `width` cells, and give the rest too.

        The rest is unfinished, or opens with a stray quote. Arrow would accept a quotation mark
        that is never closed, and lose the rows after it.
        """
        end, has_breaks = data.rfind(b"\n") + 1, False
        if b'"' in data:
            text = pyarrow.scalar(data[:end], pyarrow.large_binary())
            # Most files have a row on each line, which is far quicker both to check and to read.
            one_line_rows = self._pattern_of_rows(in_quotes=r'[^"\r\n]')
            if has_breaks := not pc.match_substring_regex(text, one_line_rows + r"\z").as_py():
                whole_rows = self._pattern_of_rows(in_quotes='[^"]')
                end -= len(pc.replace_substring_regex(text, whole_rows, "").as_py())
        data, rest = data[:end], data[end:]
        if self.is_aligned:
            data = _PADDING.sub(rb"\1", data)
        table, odd_rows = self._read(data, width, has_breaks)
        lengths = np.full(len(table) + len(odd_rows), width)
        lines_by_length = defaultdict[int, list[str]](list)
        for row in odd_rows:
            lengths[row.number - 1] = row.actual_columns
            lines_by_length[row.actual_columns].append(row.text + "\n")
        if odd_rows:
            tables = {width: table}
            for length, lines in lines_by_length.items():
                tables[length], _ = self._read("".join(lines).encode(), length, has_breaks)
            by_length = [tables[length] for length in sorted(tables)]
            table = pyarrow.concat_tables(by_length, promote_options="default")
            table = table.take(lengths.argsort(kind="stable").argsort())
        # Arrow gives a blank line as a row of empty cells. With a letter in it, it has one cell.
        if width > 1 and _has_empty_row(table):
            _, odd_rows = self._read(_BEFORE_BLANK_LINE.sub(rb"\1x", data), width, has_breaks)
            lengths[[row.number - 1 for row in odd_rows if row.actual_columns == 1]] = 1
        return _Rows(table, lengths, has_breaks), rest

    def _pattern_of_rows(self, in_quotes: str) -> str:
        mark = rf"\x{ord(self.delimiter):02x}"
        cell = rf'(?:"(?:{in_quotes}|"")*" *\r*|[^"{mark}\n][^{mark}\n]*|)'
        return rf"\A(?:{cell}(?:{mark}{cell})*\n)*"

    def _read(self, data: bytes, width: int, has_breaks: bool) -> tuple[Any, list[Any]]:
        """Give a table of the rows that have `width` cells, and Arrow's record of the others."""
        limits.check_shape(self.source, columns=width)
        types = dict.fromkeys(map(str, range(width)), pyarrow.large_string())
        odd_rows: list[Any] = []
        if not data:
            return pyarrow.schema(types).empty_table(), odd_rows

        def set_aside(row: Any) -> str:
            odd_rows.append(row)
            return "skip"

        reading = csv.ReadOptions(column_names=list(types), block_size=limits.MAX_ROW_BYTES)
        parsing = csv.ParseOptions(
            delimiter=self.delimiter, newlines_in_values=has_breaks, ignore_empty_lines=False
        )
        converting = csv.ConvertOptions(
            column_types=types, null_values=[""], strings_can_be_null=True, check_utf8=False
        )
        with suppress(pyarrow.ArrowInvalid):
            return csv.read_csv(pyarrow.py_buffer(data), reading, parsing, converting), odd_rows
        # With threads, Arrow does not number the rows that it sets aside.
        reading.use_threads, parsing.invalid_row_handler = False, set_aside
        try:
            return csv.read_csv(pyarrow.py_buffer(data), reading, parsing, converting), odd_rows
        except pyarrow.ArrowInvalid as error:
            raise RulekitError(
                f"{self.source}: it cannot be split into rows ({error}). A row may have at most "
                f"{limits.MAX_ROW_BYTES:,} bytes, so shorten or remove any longer one."
            ) from error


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
        dialect: _Dialect,
        head: bytes,
        options: ReadOptions,
        keep_as_text: Callable[[str], bool],
        row_filter: RowFilter,
    ) -> None:
        self._source, self._delimiter = dialect.source, dialect.delimiter
        self._keep_as_text, self._row_filter = keep_as_text, row_filter
        self.n_rows_read = 0
        (table, lengths, _), rest = dialect.split(head.rstrip(_CTRL_Z) + b"\n", width=1)
        cells = zip(*table.to_pydict().values(), strict=True)
        rows = [row[:length] for row, length in zip(cells, lengths, strict=True)]
        if rest and not any(map(any, rows)):
            raise _open_quote_error(self._source, len(rows) + 1)
        self.headers, self._n_above = find_header(rows, options, self._source, row_filter)
        # Every data row needs its cells up to the last one that has a header.
        self._min_cells = max(i for i, header in enumerate(self.headers) if header) + 1
        sample = pd.DataFrame(dict(enumerate(zip_longest(*rows[self._n_above :]))), dtype=object)
        self._decimal = options.decimal or detect_decimal_mark(sample, self._delimiter)

    def parse(self, part: _Rows, *, is_last: bool) -> Grid:
        """Leave out what is no data. Of the short rows, only a line of words may remain."""
        table, width = part.table, len(self.headers)
        limits.check_shape(self._source, rows=len(table))
        rows = range(self.n_rows_read + 1, self.n_rows_read + len(table) + 1)
        self.n_rows_read += len(table)
        if part.has_breaks:
            self._refuse_swallowed_rows(table.select(range(width)).to_pandas().set_axis(rows))

        n_above = max(self._n_above - rows.start + 1, 0)
        table, rows = table.slice(n_above), rows[n_above:]
        n_cells = pd.Series(part.lengths[n_above:], rows)
        # Empty cells past the header's end come from a trailing delimiter, and shift nothing.
        excess = [pc.utf8_trim_whitespace(cells).fill_null("") for cells in table.columns[width:]]
        is_long = np.logical_or.reduce([pc.not_equal(cells, "") for cells in excess])
        if is_long.any():
            self._refuse_ragged(n_cells[is_long], width)
        body = self._to_frame(table).set_axis(rows)

        short = n_cells[n_cells < self._min_cells]
        for row, text in body.iloc[:, 0][short.index[short == 1]].dropna().map(spell).items():
            # A caption is neither a row that was cut short, nor one with another delimiter.
            if is_numeric_text(text) or self._min_cells - 1 in map(text.strip().count, _DELIMITERS):
                self._refuse_ragged(pd.Series({row: 1}), self._min_cells)
        grid = Grid(self._source, self.headers, body, self._delimiter, self._decimal)
        grid = self._row_filter.filter(replace(grid, short_rows=list(short.index)), is_last=is_last)
        kept = short.loc[list(grid.short_rows)]
        self._refuse_ragged(kept[kept > 1], self._min_cells)
        return grid

    def _to_frame(self, table: Any) -> pd.DataFrame:
        decimal = self._decimal or ("." if self._delimiter == "," else None)

        def typed(position: int) -> Any:
            is_text = self._keep_as_text(self.headers[position])
            return table[position] if is_text else _as_plain_numbers(table[position], decimal)

        positions = range(len(self.headers))
        columns = map_columns(typed, positions, len(positions) * len(table))
        body: pd.DataFrame = pyarrow.table(columns, names=list(map(str, positions))).to_pandas()
        return body.set_axis(positions, axis=1)

    def _refuse_ragged(self, n_cells_by_row: pd.Series, width: int) -> None:
        for row, n_cells in n_cells_by_row.items():
            if n_cells < width:
                remedy = "Add the missing cells, even if they are empty"
            else:
                remedy = "Put quotes around a cell that holds the delimiter"
            noun = "cell" if n_cells == 1 else "cells"
            raise RulekitError(
                f"{self._source}, row {row}: it has {n_cells} {noun}, but the header has "
                f"{width}. {remedy}, or check `delimiter=` and `header_row=`."
            )

    def _refuse_swallowed_rows(self, cells: pd.DataFrame) -> None:
        """Refuse a row whose line breaks split it into whole rows, as two stray quotes make it.

        Such a file is valid CSV, so no parser objects, and the rows between the marks would vanish.
        """
        delimiter, width = self._delimiter, cells.shape[1]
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
            low, high = pc.min_max(numbers).as_py().values()
            return numbers if max(-low, high) < EXACT_INTEGER_LIMIT else cells
    return cells
