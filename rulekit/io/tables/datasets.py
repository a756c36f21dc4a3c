"""Parquet and SAS files, which name their columns and hold nothing but records."""

import contextlib
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd

from rulekit._utils.progress import step
from rulekit.errors import RulekitError
from rulekit.io.tables import limits
from rulekit.io.tables.grid import Grid, is_text
from rulekit.io.tables.numbers import find_decimal
from rulekit.io.tables.options import Options

_SAS_DATE = re.compile("DATE|DDMMYY|MMDDYY|YYMM|MONYY|[BE]8601D")
_COLUMNS_ADDED = 8  # so that a narrow table's answers do not outgrow its parts
_XPORT_CARD = 80  # the file is padded with spaces to a multiple of this
_XPORT_ZERO = 16.0**-65  # what pandas makes of a zero in a transport file


def read_parquet(path: Path, options: Options) -> Grid:
    with _parquet_file(path) as file:
        limits.check_shape(
            str(path), rows=file.metadata.num_rows, columns=file.metadata.num_columns
        )
        return _grid(_as_frame(file.read()), path, options)


def parquet_parts(path: Path, options: Options) -> Iterator[Grid]:
    with _parquet_file(path) as file:
        import pyarrow

        done, whole = 0, file.metadata.num_rows
        size = max(limits.PART_CELLS // max(file.metadata.num_columns, _COLUMNS_ADDED), 1)
        for batch in file.iter_batches(size) if whole else [file.read()]:
            stored = pyarrow.table(batch)
            grid = _grid(_as_frame(stored), path, options, done + 1)
            options, done = replace(options, decimal=grid.decimal), done + len(grid.body)
            yield replace(grid, stored=stored)
            if done < whole:
                step(f"Reading {path.name}, in rows", done, whole)


@contextlib.contextmanager
def _parquet_file(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise RulekitError(
            f"{path}: reading Parquet needs pyarrow. Install it with `pip install pyarrow`, "
            "or save the table as CSV."
        ) from error
    try:
        # Unbuffered, it would hold a whole row group, which may be the whole file.
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise _damaged(path, "Parquet", error) from error


def _as_frame(stored: Any) -> pd.DataFrame:
    import pyarrow

    # Without this, whole numbers with blanks become floats and long ones lose digits.
    whole = (pyarrow.int64(), pyarrow.int32(), pyarrow.int16(), pyarrow.int8())
    table: pd.DataFrame = stored.to_pandas(types_mapper=dict.fromkeys(whole, pd.Int64Dtype()).get)
    return table.reset_index(allow_duplicates=True) if any(table.index.names) else table


def read_sas(path: Path, options: Options, form: Literal["sas7bdat", "xport"]) -> Grid:
    # A transport file does not state its encoding.
    encoding = options.encoding or ("infer" if form == "sas7bdat" else "utf-8")
    try:
        with pd.read_sas(path, format=form, encoding=encoding, iterator=True) as reader:
            table = _read_xport(reader, path) if form == "xport" else _read_sas7bdat(reader, path)
    except RulekitError:
        raise
    except (UnicodeError, LookupError) as error:
        raise RulekitError(
            f"{path}: its text cannot be decoded ({error}). Pass --encoding, such as cp1252."
        ) from error
    except (ValueError, TypeError, struct.error) as error:
        raise _damaged(path, "SAS", error) from error
    return _grid(table, path, options)


def _read_sas7bdat(reader: Any, path: Path) -> pd.DataFrame:
    limits.check_shape(str(path), rows=reader.row_count)
    table: pd.DataFrame = reader.read()
    if len(table) < reader.row_count:
        raise ValueError("it is cut short")
    return table


def _read_xport(reader: Any, path: Path) -> pd.DataFrame:
    """Mend what pandas misreads in a transport file: the last rows, zeros and dates."""
    size = path.stat().st_size
    if size % _XPORT_CARD:
        raise ValueError("it is cut short")
    with path.open("rb") as file:
        file.seek(size - _XPORT_CARD)
        padding = _XPORT_CARD - len(file.read().rstrip(b" "))
    # pandas counts any blank text near the end as padding, and so loses rows.
    reader.nobs = math.ceil((size - padding - reader.record_start) / reader.record_length)
    limits.check_shape(str(path), rows=reader.nobs)
    table: pd.DataFrame = reader.read() if reader.nobs > 0 else pd.DataFrame()
    table = table.mask(table.isin([_XPORT_ZERO]), 0.0)
    for name, field in zip(table.columns, reader.fields, strict=False):
        shown_as = field["nform"].decode().upper()
        if field["ntype"] == "numeric" and _SAS_DATE.match(shown_as):
            seconds = table[name] * (1 if shown_as.endswith(("DATETIME", "DT")) else 86_400)
            table[name] = np.datetime64("1960-01-01") + seconds.to_numpy().astype("timedelta64[s]")
    return table


def _grid(table: pd.DataFrame, path: Path, options: Options, first_row: int = 1) -> Grid:
    if table.empty:
        raise RulekitError(f"{path}: it has no rows. Is it the right file?")
    limits.check_shape(str(path), columns=table.shape[1])
    headers = [str(name) for name in table.columns]
    body = table.set_axis(range(len(headers)), axis=1).set_axis(
        pd.RangeIndex(len(table)) + first_row
    )
    text = body[[position for position in body if is_text(body[position])]]
    return Grid(str(path), headers, body, decimal=options.decimal or find_decimal(text, None))


def _damaged(path: Path, kind: str, error: Exception) -> RulekitError:
    return RulekitError(
        f"{path}: it cannot be read as a {kind} file ({error}). Export it again, or as CSV."
    )
