"""Reading a Parquet file, or a folder of them, whole or in parts."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pandas as pd
import pyarrow

from rulekit._utils.progress import step
from rulekit.errors import quoted, warn
from rulekit.io.tables import limits
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.input_file import InputFile
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.parquet_folder import ParquetFolder, open_parquet_file
from rulekit.io.tables.stored import damaged_file_error, stored_grid

# Scoring adds columns, so a narrower table counts as this wide when the size of a part is chosen.
_MIN_PART_COLUMNS = 8


class _OpenParquet(NamedTuple):
    """`reader` is a `ParquetFile` or a `ParquetFolder`. `partial_columns` is as in `Grid`."""

    reader: Any
    n_rows: int
    n_columns: int
    partial_columns: Mapping[str, str]


def count_cells(file: InputFile) -> int:
    with _open_parquet(file) as parquet:
        return parquet.n_rows * parquet.n_columns


def read_parquet(file: InputFile, options: ReadOptions) -> Grid:
    with _open_parquet(file) as parquet:
        limits.check_shape(file.name, rows=parquet.n_rows, columns=parquet.n_columns)
        grid = stored_grid(_arrow_to_pandas(parquet.reader.read()), file, options)
    if partial := parquet.partial_columns:
        warn(f"{file}: some of its files lack {quoted(sorted(partial), 3)}, which is blank there.")
    return replace(grid, partial_columns=partial)


def read_parquet_parts(file: InputFile, options: ReadOptions) -> Iterator[Grid]:
    with _open_parquet(file) as (reader, total_rows, n_columns, partial_columns):
        part_rows = max(limits.PART_CELLS // max(n_columns, _MIN_PART_COLUMNS), 1)
        # An empty file has no batches, so it is read whole for `stored_grid` to refuse.
        batches = reader.iter_batches(part_rows) if total_rows else [reader.read()]
        rows_read = 0
        for batch in batches:
            arrow_table = pyarrow.table(batch)
            grid = stored_grid(_arrow_to_pandas(arrow_table), file, options, rows_read + 1)
            if rows_read == 0:  # the first rows decide, as they do for a whole file
                decimal = grid.decimal
            rows_read += len(grid.body)
            yield replace(
                grid, decimal=decimal, arrow_table=arrow_table, partial_columns=partial_columns
            )
            if rows_read < total_rows:
                step(f"Reading {file.path.name}, in rows", rows_read, total_rows)


@contextlib.contextmanager
def _open_parquet(file: InputFile) -> Iterator[_OpenParquet]:
    try:
        if file.path.is_dir():
            folder = ParquetFolder(file.path)
            yield _OpenParquet(folder, folder.n_rows, len(folder.schema), folder.partial_columns)
        else:
            with open_parquet_file(file.path) as reader:
                footer = reader.metadata
                yield _OpenParquet(reader, footer.num_rows, footer.num_columns, {})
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
