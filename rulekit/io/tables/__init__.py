"""Reading users' CSV, Excel, SAS and Parquet files. docs/files.md describes the behaviour.

Reading has two stages. First `formats` picks a reader, which returns the file's cells as a `Grid`.
Then the columns are converted, either by `inference`, which works out their kinds, or by
`for_schema`, which takes the kinds from a rule book. `table` has `read_table`, which does both.
"""

from rulekit.io.tables.for_schema import FileTable, Wanted, parts_for_schema
from rulekit.io.tables.grid import ReadOptions
from rulekit.io.tables.table import read_table, read_with_styles

__all__ = [
    "FileTable",
    "ReadOptions",
    "Wanted",
    "parts_for_schema",
    "read_table",
    "read_with_styles",
]


# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit.book.column_styles import ColumnStyle as ColumnStyle  # isort: skip  # noqa
    from rulekit.book.column_styles import Styles as Styles  # isort: skip  # noqa
    from rulekit.book.column_styles import used_columns_of as used_columns_of  # isort: skip  # noqa
    from rulekit._utils.dates import is_date_column as is_date_column  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'ColumnStyle': 'rulekit.book.column_styles:ColumnStyle', 'Styles': 'rulekit.book.column_styles:Styles', 'used_columns_of': 'rulekit.book.column_styles:used_columns_of', 'is_date_column': 'rulekit._utils.dates:is_date_column'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])
