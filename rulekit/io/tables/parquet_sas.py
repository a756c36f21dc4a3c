"""Reading Parquet and SAS files, which store column names and have no titles or totals."""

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
from rulekit.io.tables.number_columns import detect_decimal_mark
from rulekit.io.tables.options import ReadOptions

# Scoring adds columns, so a narrower table counts as this wide when the size of a part is chosen.
_MIN_PART_COLUMNS = 8

_SAS_DATE_FORMAT = re.compile("DATE|DDMMYY|MMDDYY|YYMM|MONYY|[BE]8601D")
_SAS_EPOCH = np.datetime64("1960-01-01")
_SECONDS_PER_DAY = 86_400
_XPORT_BLOCK_BYTES = 80  # a transport file is padded with spaces to a multiple of this
_XPORT_ZERO = 16.0**-65  # the value that pandas reads for a zero in a transport file


def read_parquet(path: Path, options: ReadOptions) -> Grid:
    with _open_parquet(path) as file:
        limits.check_shape(
            str(path), rows=file.metadata.num_rows, columns=file.metadata.num_columns
        )
        return _make_grid(_arrow_to_pandas(file.read()), path, options)


def read_parquet_parts(path: Path, options: ReadOptions) -> Iterator[Grid]:
    with _open_parquet(path) as file:
        import pyarrow

        total_rows = file.metadata.num_rows
        width = max(file.metadata.num_columns, _MIN_PART_COLUMNS)
        part_rows = max(limits.PART_CELLS // width, 1)
        # An empty file has no batches, so it is read whole for `_make_grid` to refuse.
        batches = file.iter_batches(part_rows) if total_rows else [file.read()]
        rows_read = 0
        for batch in batches:
            arrow_table = pyarrow.table(batch)
            grid = _make_grid(_arrow_to_pandas(arrow_table), path, options, rows_read + 1)
            # Once a part shows the decimal mark, it holds for the later parts.
            options = replace(options, decimal=grid.decimal)
            rows_read += len(grid.body)
            yield replace(grid, arrow_table=arrow_table)
            if rows_read < total_rows:
                step(f"Reading {path.name}, in rows", rows_read, total_rows)


@contextlib.contextmanager
def _open_parquet(path: Path) -> Iterator[Any]:
    try:
        import pyarrow.parquet
    except ImportError as error:
        raise RulekitError(
            f"{path}: reading Parquet needs pyarrow. Install it with `pip install pyarrow`, "
            "or save the table as CSV."
        ) from error
    try:
        # Without a buffer size, pyarrow loads a whole row group, which may be the whole file.
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            yield file
    except (pyarrow.ArrowException, OSError) as error:
        raise _damaged_file_error(path, "Parquet", error) from error


def _arrow_to_pandas(arrow_table: Any) -> pd.DataFrame:
    """Convert an Arrow table. A named pandas index that was saved in it becomes columns."""
    import pyarrow

    # Without a nullable dtype, integers with blanks become floats and long ones lose digits.
    integer_types = (pyarrow.int64(), pyarrow.int32(), pyarrow.int16(), pyarrow.int8())
    dtypes = dict.fromkeys(integer_types, pd.Int64Dtype())
    table: pd.DataFrame = arrow_table.to_pandas(types_mapper=dtypes.get)
    return table.reset_index(allow_duplicates=True) if any(table.index.names) else table


def read_sas(path: Path, options: ReadOptions, file_format: Literal["sas7bdat", "xport"]) -> Grid:
    # A transport (xport) file does not state its encoding.
    default_encoding = "infer" if file_format == "sas7bdat" else "utf-8"
    encoding = options.encoding or default_encoding
    try:
        with pd.read_sas(path, format=file_format, encoding=encoding, iterator=True) as reader:
            if file_format == "xport":
                table = _read_xport(reader, path)
            else:
                table = _read_sas7bdat(reader, path)
    except RulekitError:  # it is a ValueError too, but already has its message
        raise
    except (UnicodeError, LookupError) as error:
        raise RulekitError(
            f"{path}: its text cannot be decoded ({error}). Pass --encoding, such as cp1252."
        ) from error
    except (ValueError, TypeError, struct.error) as error:
        raise _damaged_file_error(path, "SAS", error) from error
    return _make_grid(table, path, options)


def _read_sas7bdat(reader: Any, path: Path) -> pd.DataFrame:
    limits.check_shape(str(path), rows=reader.row_count)
    table: pd.DataFrame = reader.read()
    if len(table) < reader.row_count:
        raise ValueError("it is cut short")
    return table


def _read_xport(reader: Any, path: Path) -> pd.DataFrame:
    """Read a transport file, and correct what pandas misreads: the last rows, zeros and dates."""
    reader.nobs = _count_xport_rows(reader, path)
    limits.check_shape(str(path), rows=reader.nobs)
    table: pd.DataFrame = reader.read() if reader.nobs > 0 else pd.DataFrame()
    table = table.mask(table.isin([_XPORT_ZERO]), 0.0)
    for name, field in zip(table.columns, reader.fields, strict=False):
        display_format = field["nform"].decode().upper()
        if field["ntype"] == "numeric" and _SAS_DATE_FORMAT.match(display_format):
            is_timestamp = display_format.endswith(("DATETIME", "DT"))
            seconds = table[name] if is_timestamp else table[name] * _SECONDS_PER_DAY
            table[name] = _SAS_EPOCH + seconds.to_numpy().astype("timedelta64[s]")
    return table


def _count_xport_rows(reader: Any, path: Path) -> int:
    """Count the rows. pandas takes any blank text near the end for padding, and so loses some."""
    size = path.stat().st_size
    if size % _XPORT_BLOCK_BYTES:
        raise ValueError("it is cut short")
    with path.open("rb") as file:
        file.seek(size - _XPORT_BLOCK_BYTES)
        padding = _XPORT_BLOCK_BYTES - len(file.read().rstrip(b" "))
    n_rows: int = math.ceil((size - padding - reader.record_start) / reader.record_length)
    return n_rows


def _make_grid(table: pd.DataFrame, path: Path, options: ReadOptions, first_row: int = 1) -> Grid:
    if table.empty:
        raise RulekitError(f"{path}: it has no rows. Is it the right file?")
    limits.check_shape(str(path), columns=table.shape[1])
    headers = [str(name) for name in table.columns]
    row_numbers = pd.RangeIndex(first_row, first_row + len(table))
    body = table.set_axis(range(len(headers)), axis=1).set_axis(row_numbers)
    text_columns = body[[position for position in body if is_text(body[position])]]
    decimal = options.decimal or detect_decimal_mark(text_columns, delimiter=None)
    return Grid(str(path), headers, body, decimal=decimal)


def _damaged_file_error(path: Path, format_name: str, error: Exception) -> RulekitError:
    return RulekitError(
        f"{path}: it cannot be read as a {format_name} file ({error}). Export it again, or as CSV."
    )
