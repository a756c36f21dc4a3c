"""Reading users' CSV, Excel, SAS and Parquet files. docs/files.md describes the behaviour.

Reading has two stages. First `formats` picks a reader, which returns the file's cells as a `Grid`.
Then the columns are converted, either by `table`, which infers their kinds, or by `for_schema`,
which takes the kinds from a rule book.
"""

from rulekit.io.tables.dates import is_date_column
from rulekit.io.tables.for_schema import (
    FileTable,
    Wanted,
    parts_for_schema,
    read_for_schema,
    used_columns_of,
)
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.styles import ColumnStyle, Styles
from rulekit.io.tables.table import read_table, read_with_styles

__all__ = [
    "ColumnStyle",
    "FileTable",
    "ReadOptions",
    "Styles",
    "Wanted",
    "is_date_column",
    "parts_for_schema",
    "read_for_schema",
    "read_table",
    "read_with_styles",
    "used_columns_of",
]
