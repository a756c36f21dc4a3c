"""Scored tables are written here: the user's own columns, followed by the book's answers.

A table is written in chunks of rows, so that a large file need not fit in memory.
"""

import contextlib
import gzip
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from rulekit._utils.values import spell
from rulekit.errors import RulekitError
from rulekit.io.tables import FileTable

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".xlsx", ".parquet")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_NEEDS_PYARROW = "Parquet needs pyarrow: install rulekit-risk[parquet]."

# A function that appends one chunk, given its rows as they were read and the answers for them.
WriteChunk = Callable[[FileTable, pd.DataFrame], None]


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
    return table.apply(_escape_formulas).to_csv(index=False, lineterminator="\n").encode()


@contextlib.contextmanager
def _csv_writer(file: IO[bytes], suffix: str) -> Iterator[WriteChunk]:
    with contextlib.ExitStack() as stack:
        stream: Any = file
        if suffix == ".csv.gz":
            # With no name or time in the header, the same table always gives the same bytes.
            compressed = gzip.GzipFile(
                filename="", mode="wb", compresslevel=6, fileobj=file, mtime=0
            )
            stream = stack.enter_context(compressed)
        text = io.TextIOWrapper(stream, "utf-8", newline="")
        stack.callback(text.detach)  # leaves the caller's file open
        is_first = True

        def write(source: FileTable, answers: pd.DataFrame) -> None:
            nonlocal is_first
            pd.concat([source.cells, answers.apply(_escape_formulas)], axis=1).to_csv(
                text,
                index=False,
                header=is_first,
                sep="\t" if suffix == ".tsv" else source.delimiter,
                decimal=source.decimal,
                lineterminator="\n",
            )
            is_first = False

        yield write


@contextlib.contextmanager
def _excel_writer(file: IO[bytes]) -> Iterator[WriteChunk]:
    """Collect the chunks, and write them as one sheet at the end."""
    from rulekit.export.excel.data import refuse_beyond_a_sheet, render_table

    chunks: list[pd.DataFrame] = []

    def write(source: FileTable, answers: pd.DataFrame) -> None:
        chunks.append(pd.concat([source.cells, answers], axis=1))
        refuse_beyond_a_sheet(sum(map(len, chunks)), len(chunks[0].columns))

    yield write
    file.write(render_table(pd.concat(chunks)))


@contextlib.contextmanager
def _parquet_writer(file: IO[bytes]) -> Iterator[WriteChunk]:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetWriter
    except ImportError as error:
        raise RulekitError(_NEEDS_PYARROW) from error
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


def _escape_formulas(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that starts like a formula, which a spreadsheet would run."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column
    risky = [value for value in column.unique() if str(value).startswith(_FORMULA_STARTS)]
    return column.replace({value: f"'{value}" for value in risky}) if risky else column
