"""Scored tables are written here: the user's own columns, followed by the book's answers.

A table is written in chunks of rows, so that a large file need not fit in memory.
"""

import contextlib
import gzip
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd
import pyarrow

from rulekit._utils.values import spell
from rulekit.errors import RulekitError
from rulekit.export.csv_lines import escape_formulas, scored_lines
from rulekit.io.tables import FileTable

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".xlsx", ".parquet")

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
    return escape_formulas(table).to_csv(index=False, lineterminator="\n").encode()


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
        is_first = True

        def write(source: FileTable, answers: pd.DataFrame) -> None:
            nonlocal is_first
            lines = scored_lines(
                source.cells,
                answers,
                delimiter="\t" if suffix == ".tsv" else source.delimiter,
                decimal=source.decimal,
                header=is_first,
            )
            stream.write(lines)
            is_first = False

        yield write
        stream.flush()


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
