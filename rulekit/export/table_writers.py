"""Scored tables are written here: the user's own columns, followed by the book's answers.

A table is written in chunks of rows, so that a large file need not fit in memory. A CSV has the
bytes that pandas would write, but pandas formats every cell in Python. The cells of a text file are
text already, and a book has few distinct answers, so Arrow joins the one to the other.
"""

import contextlib
import gzip
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute

from rulekit._utils.cells import is_text
from rulekit._utils.values import Indices, spell
from rulekit.errors import RulekitError
from rulekit.io.tables import FileTable

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".xlsx", ".parquet")

# A function that appends one chunk, given its rows as they were read and the answers for them.
WriteChunk = Callable[[FileTable, pd.DataFrame], None]
Marks = dict[str, str]  # "sep" and "decimal", as pandas names them

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TEXT = pyarrow.large_string()


def table_suffix(path: Path) -> str:
    """Return the suffix that decides the file's format, or raise an error if it has none."""
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise RulekitError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}.")


def table_writer(file: IO[bytes], suffix: str) -> contextlib.AbstractContextManager[WriteChunk]:
    """Open a writer for the format. The file is complete once the `with` block has ended."""
    if suffix == ".xlsx":
        return _excel_writer(file)
    if suffix == ".parquet":
        return _parquet_writer(file)
    return _csv_writer(file, suffix)


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Write a table of rulekit's own as CSV, in which no text can run as a formula."""
    return _to_csv(_escape_formulas(table)).encode()


@contextlib.contextmanager
def _csv_writer(file: IO[bytes], suffix: str) -> Iterator[WriteChunk]:
    stream: Any = file
    if suffix == ".csv.gz":
        # With no name or time in the header, the same table always gives the same bytes.
        stream = gzip.GzipFile(filename="", mode="wb", compresslevel=6, fileobj=file, mtime=0)
    is_first = True

    def write(source: FileTable, answers: pd.DataFrame) -> None:
        nonlocal is_first
        delimiter = "\t" if suffix == ".tsv" else source.delimiter
        options = {"sep": delimiter, "decimal": source.decimal}
        stream.write(_scored_lines(source.cells, answers, options, header=is_first))
        is_first = False

    with contextlib.nullcontext() if stream is file else stream:
        yield write
        stream.flush()


@contextlib.contextmanager
def _excel_writer(file: IO[bytes]) -> Iterator[WriteChunk]:
    """Collect the chunks, and write them as one sheet at the end."""
    from rulekit.export.excel.pages import refuse_beyond_a_sheet, render_table

    chunks: list[pd.DataFrame] = []

    def write(source: FileTable, answers: pd.DataFrame) -> None:
        chunks.append(pd.concat([source.cells, answers], axis=1))
        refuse_beyond_a_sheet(sum(map(len, chunks)), len(chunks[0].columns))

    yield write
    file.write(render_table(pd.concat(chunks)))


@contextlib.contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[WriteChunk]:
    from pyarrow.parquet import ParquetWriter

    with contextlib.ExitStack() as stack:
        writer: Any = None  # opened with the first chunk, which gives the schema

        def write(source: FileTable, answers: pd.DataFrame) -> None:
            nonlocal writer
            table = source.stored
            try:
                if table is None:
                    table = pyarrow.Table.from_pandas(
                        _with_one_type_each(source.cells), preserve_index=False
                    )
            except (ValueError, TypeError) as error:
                raise RulekitError(
                    f"Parquet cannot hold this table ({error}). Write a .csv."
                ) from error
            for name, column in answers.items():
                table = table.append_column(str(name), pyarrow.array(column, from_pandas=True))
            if writer is None:
                # A column that is empty in this chunk may have text in the next.
                fields = [
                    field.with_type(pyarrow.string()) if field.type == "null" else field
                    for field in table.schema
                ]
                writer = stack.enter_context(ParquetWriter(file, pyarrow.schema(fields)))
            writer.write_table(table.cast(writer.schema))

        yield write


def _with_one_type_each(cells: pd.DataFrame) -> pd.DataFrame:
    """Turn a sheet's column that mixes numbers with text, such as 90210 and 01001, into text."""
    cells = cells.copy(deep=False)
    for position, (_, column) in enumerate(cells.items()):
        if pd.api.types.infer_dtype(column) in ("mixed", "mixed-integer"):
            cells.isetitem(position, column.map(spell, na_action="ignore").array)
    return cells


def _scored_lines(
    cells: pd.DataFrame, answers: pd.DataFrame, options: Marks, header: bool
) -> bytes:
    """Give the lines for the user's `cells`, which are unchanged, followed by the `answers`."""

    def by_pandas(rows: slice) -> bytes:
        table = pd.concat([cells.iloc[rows], _escape_formulas(answers.iloc[rows])], axis=1)
        return _to_csv(table, header=header, **options).encode()

    joined = _joined_lines(cells, answers, options)
    if joined is None:
        return by_pandas(slice(None))
    return by_pandas(slice(0)) + joined if header else joined


def _escape_formulas(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would run."""

    def escaped(column: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(column.dtype):
            return column
        risky = [value for value in column.unique() if str(value).startswith(_FORMULA_STARTS)]
        return column.replace({value: f"'{value}" for value in risky}) if risky else column

    return table.apply(escaped)


def _to_csv(table: pd.DataFrame, **options: Any) -> str:
    return str(table.to_csv(index=False, lineterminator="\n", **options))


def _joined_lines(cells: pd.DataFrame, answers: pd.DataFrame, options: Marks) -> bytes | None:
    """Join the lines with Arrow, or return None if that might give other bytes than pandas."""
    if cells.empty or not all(is_text(column) for _, column in cells.items()):
        return None
    columns = [_written_cells(column, options["sep"]) for _, column in cells.items()]
    if any(column is None for column in columns):
        return None
    codes, first_rows = _distinct_rows(answers)
    written = _to_csv(_escape_formulas(answers.iloc[first_rows]), header=False, **options)
    endings = [f"{line}\n" for line in written.split("\n")[:-1]]
    if len(endings) != len(first_rows):  # an answer holds a line break
        return None
    columns.append(pyarrow.array(endings, _TEXT).take(codes))
    return _all_text(_join(*columns, separator=options["sep"]))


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
