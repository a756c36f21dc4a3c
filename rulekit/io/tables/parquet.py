"""Reading Parquet files, whole or in parts."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd
import pyarrow

from rulekit._utils.progress import step
from rulekit.io.tables import limits
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.input_file import InputFile
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.stored import damaged_file_error, stored_grid

# Scoring adds columns, so a narrower table counts as this wide when the size of a part is chosen.
_MIN_PART_COLUMNS = 8


def read_parquet(file: InputFile, options: ReadOptions) -> Grid:
    with _open_parquet(file) as parquet:
        limits.check_shape(
            file.name, rows=parquet.metadata.num_rows, columns=parquet.metadata.num_columns
        )
        return stored_grid(_arrow_to_pandas(parquet.read()), file, options)


def read_parquet_parts(file: InputFile, options: ReadOptions) -> Iterator[Grid]:
    with _open_parquet(file) as parquet:
        total_rows = parquet.metadata.num_rows
        width = max(parquet.metadata.num_columns, _MIN_PART_COLUMNS)
        part_rows = max(limits.PART_CELLS // width, 1)
        # An empty file has no batches, so it is read whole for `stored_grid` to refuse.
        batches = parquet.iter_batches(part_rows) if total_rows else [parquet.read()]
        rows_read = 0
        for batch in batches:
            arrow_table = pyarrow.table(batch)
            grid = stored_grid(_arrow_to_pandas(arrow_table), file, options, rows_read + 1)
            if rows_read == 0:  # the first rows decide, as they do for a whole file
                decimal = grid.decimal
            rows_read += len(grid.body)
            yield replace(grid, decimal=decimal, arrow_table=arrow_table)
            if rows_read < total_rows:
                step(f"Reading {file.path.name}, in rows", rows_read, total_rows)


@contextlib.contextmanager
def _open_parquet(file: InputFile) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    try:
        # Without a buffer size, pyarrow loads a whole row group, which may be the whole file.
        with ParquetFile(file.path, buffer_size=1 << 20, pre_buffer=False) as parquet:
            yield parquet
    except (pyarrow.ArrowException, OSError) as error:
        raise damaged_file_error(file, "Parquet", error) from error


def _arrow_to_pandas(arrow_table: Any) -> pd.DataFrame:
    """Convert an Arrow table. A named pandas index that was saved in it becomes columns."""
    # Without a nullable dtype, integers with blanks become floats and long ones lose digits.
    integer_types = (pyarrow.int64(), pyarrow.int32(), pyarrow.int16(), pyarrow.int8())
    dtypes: dict[Any, Any] = dict.fromkeys(integer_types, pd.Int64Dtype())
    dtypes[pyarrow.uint64()] = pd.UInt64Dtype()
    table: pd.DataFrame = arrow_table.to_pandas(types_mapper=dtypes.get)
    return table.reset_index(allow_duplicates=True) if any(table.index.names) else table
