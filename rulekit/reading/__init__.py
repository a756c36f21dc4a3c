"""Reading users' tables."""

from rulekit.reading.dates import is_date_column
from rulekit.reading.for_schema import FileTable, Wanted, parts_for_schema, read_for_schema
from rulekit.reading.options import Options as ReadOptions
from rulekit.reading.spellings import kept_spellings
from rulekit.reading.table import read_table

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
