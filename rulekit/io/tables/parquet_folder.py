"""Reading a folder of Parquet files as one Arrow table.

A subfolder that is named like `year=2024` gives its files that column, as in Hive and Spark.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow

from rulekit.errors import RulekitError

PARQUET_SUFFIXES = (".parquet", ".pq")
_BLANK_PARTITIONS = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_UNNAMED_PANDAS_INDEX = re.compile(r"__index_level_[0-9]+__")
# Delta Lake and Hudi keep the files of deleted rows, and only their logs say which those are.
_TABLE_LOGS = ("_delta_log", ".hoodie")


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


def open_parquet_file(path: Path) -> Any:
    from pyarrow.parquet import ParquetFile

    # Without a buffer size, pyarrow loads a whole row group, which may be the whole file.
    return ParquetFile(path, buffer_size=1 << 20, pre_buffer=False)


class ParquetFolder:
    """A folder's files, whose columns are matched by name. It is read as a `ParquetFile` is.

    Attributes:
        n_rows: The number of rows in all the files.
        schema: The columns of all the files, each in a type that holds all of its values.
        partial_columns: For each column that some file lacks, the name of the first such file.
            The column is blank in that file's rows.
    """

    def __init__(self, folder: Path) -> None:
        self.n_rows = 0
        schemas = {}
        for file in parquet_files(folder):
            with open_parquet_file(file) as parquet:
                if parquet.metadata.num_rows:
                    self.n_rows += parquet.metadata.num_rows
                    schemas[file] = _folder_columns(parquet.schema_arrow.empty_table(), file).schema
        if not schemas:
            raise RulekitError(f"{folder}: its files have no rows. Is it the right folder?")
        self._files = list(schemas)
        self.schema = pyarrow.unify_schemas(list(schemas.values()), promote_options="permissive")
        self.partial_columns: dict[str, str] = {}
        for file, schema in schemas.items():
            for name in set(self.schema.names) - set(schema.names):
                self.partial_columns.setdefault(name, str(file))

    def read(self) -> Any:
        return self._join(list(self._iter_tables(self.n_rows)))

    def iter_batches(self, part_rows: int) -> Iterator[Any]:
        """Yield tables of about `part_rows` rows. Small files are joined, which saves time."""
        tables, n_rows = [], 0
        for table in self._iter_tables(part_rows):
            tables.append(table)
            n_rows += len(table)
            if n_rows >= part_rows:
                yield self._join(tables)
                tables, n_rows = [], 0
        if tables:
            yield self._join(tables)

    def _iter_tables(self, most_rows: int) -> Iterator[Any]:
        for file in self._files:
            with open_parquet_file(file) as parquet:
                for batch in parquet.iter_batches(most_rows):
                    yield _folder_columns(pyarrow.table(batch), file)

    def _join(self, tables: list[Any]) -> Any:
        # The empty table gives every part the same columns, in the same order and types.
        all_tables = [self.schema.empty_table(), *map(self._widen_floats, tables)]
        return pyarrow.concat_tables(all_tables, promote_options="permissive")

    def _widen_floats(self, table: Any) -> Any:
        """Widen 4-byte floats through their text, or 0.1 would become 0.10000000149."""
        for position, field in enumerate(table.schema):
            if field.type == "float" and self.schema.field(field.name).type == "double":
                widened = table[position].cast("string").cast("double")
                table = table.set_column(position, field.name, widened)
        return table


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
