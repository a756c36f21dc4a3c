"""Reading users' tables."""

from rulekit.io.tables.dates import is_date_column
from rulekit.io.tables.for_schema import FileTable, Wanted, parts_for_schema, read_for_schema
from rulekit.io.tables.options import Options as ReadOptions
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
