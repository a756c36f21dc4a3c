"""How a table's columns were written in its file, which a book keeps in order to read the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from rulekit.book.data import Book
from rulekit.model.schema import Column, NumberFormat

_MIN_AMOUNT = 100  # smaller numbers are likely to be rates or ratios, with many decimals


@dataclass
class ColumnStyle:
    """How one column was written.

    Attributes:
        symbol: The percent sign or currency of its numbers.
        decimal: Its decimal mark, unless that is the point of a plain CSV file.
        greatest: The greatest size of its numbers, which shows if they were rescaled since.
        spellings: Each spelling that was read as another, with the level that it became.
        label: The words that a statistics package stores for it.
        value_labels: The words that it stores for its values.
    """

    symbol: str = ""
    decimal: Literal[".", ","] | None = None
    greatest: float = np.inf
    spellings: Mapping[str, str] = field(default_factory=dict)
    label: str = ""
    value_labels: Mapping[str, str] = field(default_factory=dict)


Styles = Mapping[str, ColumnStyle]


def used_columns_of(book: Book) -> list[Column]:
    """Give the columns that a book's rules use, each with the format by which to read it."""
    return [_with_format(book.schema[name], book) for name in book.used_columns]


def _with_format(column: Column, book: Book) -> Column:
    """Where a book stores no format, work one out from the typical range and the profile."""
    if column.format is not None or column.typical is None:
        return column
    profile = book.profiles.get(column.name)
    if profile is not None and profile.is_whole:
        places = 0
    else:
        places = 3 if max(map(abs, column.typical)) < _MIN_AMOUNT else 2
    return replace(column, format=NumberFormat(column.typical, places))
