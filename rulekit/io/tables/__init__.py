"""Reading users' CSV, Excel, SAS and Parquet files. docs/files.md describes the behaviour.

Reading has two stages. First `formats` picks a reader, which returns the file's cells as a `Grid`.
Then the columns are converted, either by `table`, which infers their kinds, or by `for_schema`,
which takes the kinds from a rule book.
"""

from rulekit.io.tables.dates import is_date_column
from rulekit.io.tables.for_schema import FileTable, Wanted, parts_for_schema, read_for_schema
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.spellings import kept_spellings
from rulekit.io.tables.table import read_table

__all__ = [
    "FileTable",
    "ReadOptions",
    "Wanted",
    "is_date_column",
    "kept_spellings",
    "parts_for_schema",
    "read_for_schema",
    "read_table",
]
