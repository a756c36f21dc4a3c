"""A table's cells as the file holds them, before any column is converted."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rulekit._utils.cells import (
    is_text,
)

NO_CELL = "#MISSING!"  # spelt like a spreadsheet's error, which no rule takes for a value


@dataclass(frozen=True)
class Grid:
    """The headers and data rows of a file, or of one part of it, whatever its format.

    Attributes:
        source: The name of the file, and perhaps of the sheet, for messages.
        headers: The header cells as written. A column without a header has "".
        body: One column for each header. The index holds the row numbers that the user sees.
        delimiter: A text file's delimiter, or None for other formats.
        decimal: The file's decimal mark, if it is known.
        arrow_table: A Parquet file's Arrow table, since pandas cannot keep all of its types.
        labels: The words that a statistics package stores for a column, by its header.
        value_labels: The words that it stores for a column's values, by header and then by value.
        coded_columns: The headers of the columns whose numbers the file declares to be codes.
        short_rows: The numbers of the lines that have fewer cells than the header.
        partial_columns: For each column that some of a folder's files lack, one such file's name.
    """

    source: str
    headers: list[str]
    body: pd.DataFrame
    delimiter: str | None = None
    decimal: str | None = None
    arrow_table: Any = None
    labels: Mapping[str, str] = field(default_factory=dict)
    value_labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    coded_columns: frozenset[str] = frozenset()
    short_rows: Sequence[int] = ()
    partial_columns: Mapping[str, str] = field(default_factory=dict)

    def column(self, position: int, name: str) -> pd.Series:
        column = self.body.iloc[:, position].rename(name)
        if self.short_rows:
            # These cells are not known to be blank, and a rule for blanks could approve them.
            return column.mask(column.index.isin(self.short_rows), NO_CELL)
        return column


def format_flag(flag: str, column_name: object) -> str:
    """Write a command-line option with a column's name, in quotes if the name needs them."""
    if str(column_name).isidentifier():
        return f"{flag} {column_name}"
    return f'{flag} "{column_name}"'


# FORWARDS: names that have moved, until their importers follow.
# ruff: noqa: RUF100
# fmt: off
MYPY = False
if MYPY:
    from rulekit._utils.cells import is_text as is_text  # isort: skip  # noqa
else:
    def __getattr__(name, _to={'is_text': 'rulekit._utils.cells:is_text'}):  # noqa
        if name not in _to:
            raise AttributeError(name)
        return __import__('pkgutil').resolve_name(_to[name])
