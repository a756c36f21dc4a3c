"""What every reader takes and gives: a file with its options, and a grid of the file's cells."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import pandas as pd

from rulekit._utils.values import fold
from rulekit.errors import RulekitError, quoted, suggestion
from rulekit.io.tables import limits

NO_CELL = "#MISSING!"  # spelt like a spreadsheet's error, which no rule takes for a value

_DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class InputFile:
    """A file at `path`, which messages call by its `name`. They differ for an unpacked file."""

    path: Path
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass
class ReadOptions:
    """How to read a file. None means to detect it. `read_table` describes each option."""

    sheet: str | int | None = None
    encoding: str | None = None
    delimiter: str | None = None
    decimal: str | None = None
    header_row: int | None = None
    date_order: str | None = None
    trust_units: bool = False

    def __post_init__(self) -> None:
        if self.delimiter is not None:
            mark = self.delimiter = _DELIMITER_ALIASES.get(self.delimiter.lower(), self.delimiter)
            if len(mark) != 1 or not mark.isascii() or mark in '"\r\n':
                raise self._invalid("delimiter", 'one ASCII character, such as ";", or "tab"')
        if self.decimal not in (None, ".", ","):
            raise self._invalid("decimal", '"." or ","')
        if self.date_order not in (None, "dmy", "mdy"):
            raise self._invalid("date_order", '"dmy" or "mdy"')
        row = self.header_row
        if row is not None and (not isinstance(row, int) or row < 0):
            raise self._invalid("header_row", "a row number, counted from 1, or 0 for none")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)  # codecs.lookup would also accept codecs such as base64
            except LookupError:
                raise self._invalid("encoding", "a name such as utf-8 or cp1252") from None

    def _invalid(self, name: str, allowed: str) -> RulekitError:
        return RulekitError(f'`{name}=` must be {allowed}, not "{getattr(self, name)}".')


@dataclass(frozen=True)
class Grid:
    """The headers and data rows of a file, or of one part of it, before any column is converted.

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

    @classmethod
    def of_table(cls, table: pd.DataFrame, source: str, first_row: int = 1, **others: Any) -> Self:
        """Wrap a table from a format that stores its column names, and so has no title or total."""
        if table.empty:
            raise RulekitError(f"{source}: it has no rows. Is it the right file?")
        limits.check_shape(source, rows=len(table), columns=table.shape[1])
        row_numbers = pd.RangeIndex(first_row, first_row + len(table))
        body = table.set_axis(range(table.shape[1]), axis=1).set_axis(row_numbers)
        return cls(source, [str(name) for name in table.columns], body, **others)

    @cached_property
    def names(self) -> list[str]:
        """The headers without outer spaces. A column with no header is named by its place."""
        return [header.strip() or f"column {i}" for i, header in enumerate(self.headers, 1)]

    def column(self, position: int, name: str) -> pd.Series:
        column = self.body.iloc[:, position].rename(name)
        if self.short_rows:
            # These cells are not known to be blank, and a rule for blanks could approve them.
            return column.mask(column.index.isin(self.short_rows), NO_CELL)
        return column

    def positions_of(self, name: str) -> list[int]:
        """Find the columns of this name. Letter case is ignored only if none matches exactly."""
        exact = [i for i, each in enumerate(self.names) if each == name.strip()]
        return exact or [i for i, each in enumerate(self.names) if fold(each) == fold(name)]

    def require(self, names: Iterable[str], purpose: str) -> None:
        """Refuse a name that no column has. `purpose` completes 'there is no column "x" ...'."""
        if absent := [name for name in names if not self.positions_of(name)]:
            cause = f"there is no column {quoted(absent)} {purpose}"
            raise RulekitError(f"{self.source}: {cause}. {suggestion(absent[0], self.names)}")

    def position_of(self, name: str) -> int:
        """Find the one column that a name means. A header that is exactly the name comes first."""
        positions = self.positions_of(name)
        candidates = [each for each in positions if self.headers[each] == name] or positions
        if len(candidates) > 1:
            raise self.repeated_name_error(name, *positions[:2])
        return candidates[0]

    def repeated_name_error(self, name: str, first: int, second: int) -> RulekitError:
        places = f"{first + 1} and {second + 1}"
        return RulekitError(f'{self.source}: columns {places} are both named "{name}". Rename one.')


def damaged_file_error(file: InputFile, format_name: str, cause: object) -> RulekitError:
    return RulekitError(
        f"{file}: it cannot be read as {format_name} data ({cause}). Export it again, or as CSV."
    )
