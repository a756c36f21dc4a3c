"""Tables of applicants written part by part: the user's own cells, then the book's answers."""

import contextlib
import gzip
import io
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any

import pandas as pd

from rulekit.errors import RulekitError
from rulekit.io.tables import FileTable

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".xlsx", ".parquet")
_NEEDS_PYARROW = "Parquet needs pyarrow: install rulekit-risk[parquet]."

Write = Callable[[FileTable, pd.DataFrame], None]


def table_suffix(path: Path) -> str:
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise RulekitError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}.")


def table_writer(file: IO[bytes], suffix: str) -> contextlib.AbstractContextManager[Write]:
    if suffix == ".xlsx":
        return _sheet(file)
    return _parquet(file) if suffix == ".parquet" else _delimited(file, suffix)


@contextlib.contextmanager
def _delimited(file: IO[bytes], suffix: str) -> Iterator[Write]:
    with contextlib.ExitStack() as stack:
        stream: Any = file
        if suffix == ".csv.gz":
            stream = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
        text, is_first = io.TextIOWrapper(stream, "utf-8", newline=""), True
        stack.callback(text.detach)

        def write(source: FileTable, added: pd.DataFrame) -> None:
            nonlocal is_first
            pd.concat([source.cells, added.apply(_never_a_formula)], axis=1).to_csv(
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
def _sheet(file: IO[bytes]) -> Iterator[Write]:
    from rulekit.export.excel.data import refuse_beyond_a_sheet, render_table

    parts: list[pd.DataFrame] = []

    def write(source: FileTable, added: pd.DataFrame) -> None:
        parts.append(pd.concat([source.cells, added], axis=1))
        refuse_beyond_a_sheet(sum(map(len, parts)), len(parts[0].columns))

    yield write
    file.write(render_table(pd.concat(parts)))


@contextlib.contextmanager
def _parquet(file: IO[bytes]) -> Iterator[Write]:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetWriter
    except ImportError as error:
        raise RulekitError(_NEEDS_PYARROW) from error
    with contextlib.ExitStack() as stack:
        writers: list[Any] = []

        def write(source: FileTable, added: pd.DataFrame) -> None:
            try:
                table = source.stored or pyarrow.Table.from_pandas(
                    source.cells, preserve_index=False
                )
            except (ValueError, TypeError) as error:
                raise RulekitError(
                    f"Parquet cannot hold this table ({error}). Write a .csv."
                ) from error
            for name, column in added.items():
                table = table.append_column(str(name), pyarrow.array(column, from_pandas=True))
            if not writers:
                # A column that is empty in this part may not be in the next.
                fields = [
                    f.with_type(pyarrow.string()) if f.type == "null" else f for f in table.schema
                ]
                writers.append(stack.enter_context(ParquetWriter(file, pyarrow.schema(fields))))
            writers[0].write_table(table.cast(writers[0].schema))

        yield write


def _never_a_formula(column: pd.Series) -> pd.Series:
    """A spreadsheet would run text that starts like a formula."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column
    risky = [each for each in column.unique() if str(each).startswith(tuple("=+-@\t\r"))]
    return column.replace({each: f"'{each}" for each in risky}) if risky else column
