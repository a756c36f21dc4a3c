"""Reading a Parquet file, or a folder of them, whole or in parts.

A subfolder that is named like `year=2024` gives its files that column, as in Hive and Spark.
"""

import contextlib
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow

from rulekit._utils.progress import step
from rulekit.errors import RulekitError, quoted, warn
from rulekit.io.tables import limits
from rulekit.io.tables.grid import Grid, InputFile, damaged_file_error

# Scoring adds columns, so a narrower table counts as this wide when the size of a part is chosen.
_MIN_PART_COLUMNS = 8

PARQUET_SUFFIXES = (".parquet", ".pq")
_BLANK_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_UNNAMED_PANDAS_INDEX = re.compile(r"__index_level_[0-9]+__")
# Delta Lake and Hudi keep the files of deleted rows, and only their logs say which those are.
_TABLE_LOGS = ("_delta_log", ".hoodie")
# Without a nullable dtype, integers with blanks become floats and long ones lose digits.
_SIGNED_INTEGERS = (pyarrow.int64(), pyarrow.int32(), pyarrow.int16(), pyarrow.int8())
_NULLABLE_INTEGERS = dict.fromkeys(_SIGNED_INTEGERS, pd.Int64Dtype()) | {
    pyarrow.uint64(): pd.UInt64Dtype()
}


def count_cells(file: InputFile) -> int:
    with _refusing_damage(file):
        _, schema, n_rows = _survey(file.path)
    return n_rows * len(schema)


def read_parquet(file: InputFile, *, in_parts: bool) -> Iterator[Grid]:
    """Yield the rows of a file or a folder, in one grid unless `in_parts`."""
    with _refusing_damage(file):
        columns_by_file, schema, n_rows = _survey(file.path)
        partial: dict[str, str] = {}
        for path, names in columns_by_file.items():
            partial = dict.fromkeys(set(schema.names) - set(names), str(path)) | partial
        part_rows = max(limits.PART_CELLS // max(len(schema), _MIN_PART_COLUMNS), 1)
        if not in_parts:
            part_rows = n_rows
            limits.check_shape(file.name, rows=n_rows, columns=len(schema))
            if lacking := quoted(sorted(partial), 3):
                warn(f"{file}: some of its files lack {lacking}, which is blank there.")
        n_rows_read = 0
        for tables in _batches(columns_by_file, part_rows, is_folder=file.path.is_dir()):
            part = _unified(tables, schema) if file.path.is_dir() else pyarrow.concat_tables(tables)
            frame = part.to_pandas(types_mapper=_NULLABLE_INTEGERS.get)
            if any(frame.index.names):  # a named index that pandas saved
                frame = frame.reset_index(allow_duplicates=True)
            grid = Grid.of_table(frame, file.name, n_rows_read + 1, partial_columns=partial)
            yield replace(grid, arrow_table=part) if in_parts else grid
            n_rows_read += len(part)
            if n_rows_read < n_rows:
                step(f"Reading {file.path.name}, in rows", n_rows_read, n_rows)


@contextlib.contextmanager
def _refusing_damage(file: InputFile) -> Iterator[None]:
    try:
        yield
    except (pyarrow.ArrowException, OSError) as error:
        raise damaged_file_error(file, "Parquet", error) from error


def parquet_files(folder: Path) -> list[Path]:
    """List a folder's data files, in order of name."""
    for log in _TABLE_LOGS:
        if (folder / log).exists():
            raise RulekitError(
                f"{folder}: it has a {log} folder, so its files may hold rows that were deleted. "
                "Export the table as plain Parquet."
            )
    files = [file for file in folder.rglob("*") if is_data_of(folder, file) and file.is_file()]
    if not files:
        raise RulekitError(f"{folder}: this is a folder with no Parquet files. Name a file in it.")
    return sorted(files)


def is_data_of(folder: Path, file: Path) -> bool:
    """Tell whether a file is read with a folder. As in Spark, a name with _ or . first is not."""
    if file.suffix.lower() not in PARQUET_SUFFIXES or not file.is_relative_to(folder):
        return False
    return not any(part.startswith(("_", ".")) for part in file.relative_to(folder).parts)


def _open(path: Path) -> Any:
    from pyarrow.parquet import ParquetFile

    # Without a buffer size, pyarrow loads a whole row group, which may be the whole file.
    return ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


def _survey(path: Path) -> tuple[dict[Path, list[str]], Any, int]:
    """Give the columns of each file that has rows, a schema that holds them all, and the rows."""
    schemas, n_rows = {}, 0
    for file in parquet_files(path) if path.is_dir() else [path]:
        with _open(file) as parquet:
            if parquet.metadata.num_rows:
                n_rows += parquet.metadata.num_rows
                schemas[file] = parquet.schema_arrow
    if not schemas:
        raise RulekitError(f"{path}: it has no rows. Is it the right file or folder?")
    if not path.is_dir():
        return {path: schemas[path].names}, schemas[path], n_rows
    for file, schema in schemas.items():
        schemas[file] = _folder_columns(schema.empty_table(), file).schema
    whole = pyarrow.unify_schemas(list(schemas.values()), promote_options="permissive")
    return {file: schema.names for file, schema in schemas.items()}, whole, n_rows


def _batches(files: Iterable[Path], part_rows: int, *, is_folder: bool) -> Iterator[list[Any]]:
    """Yield tables of about `part_rows` rows in all. Small files come together, to save time."""
    tables, n_rows = [], 0
    for file in files:
        with _open(file) as parquet:
            for table in map(pyarrow.table, parquet.iter_batches(part_rows)):
                tables.append(_folder_columns(table, file) if is_folder else table)
                n_rows += len(table)
                if n_rows >= part_rows:
                    yield tables
                    tables, n_rows = [], 0
    if tables:
        yield tables


def _unified(tables: list[Any], schema: Any) -> Any:
    """Join a folder's tables by name. A column that one lacks is blank in its rows."""
    joined = [schema.empty_table()]  # which gives every part the same columns, order and types
    for table in tables:
        for position, field in enumerate(table.schema):
            if field.type == "float" and schema.field(field.name).type == "double":
                # It goes through its text, or 0.1 would become 0.10000000149.
                widened = table[position].cast("string").cast("double")
                table = table.set_column(position, field.name, widened)
        joined.append(table)
    return pyarrow.concat_tables(joined, promote_options="permissive")


def _folder_columns(table: Any, file: Path) -> Any:
    """Add the columns that a file's path gives, and drop what pandas noted of that file alone.

    They are added as text, which is then read as in a CSV file, so that 007 keeps its zeros.
    """
    indexes = list(filter(_UNNAMED_PANDAS_INDEX.fullmatch, table.column_names))
    table = table.drop_columns(indexes).replace_schema_metadata()
    for part in file.parent.parts:
        name, equals, value = map(unquote, part.partition("="))
        if name and equals and name not in table.column_names:
            cell = pyarrow.scalar(None if value in _BLANK_PARTITIONS else value, pyarrow.string())
            table = table.append_column(name, pyarrow.repeat(cell, len(table)))
    return table
