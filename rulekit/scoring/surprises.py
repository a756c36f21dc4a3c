"""Warnings about applicants who were decided, though on levels that training gave little of."""

import math
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from rulekit._utils.formatting import percent
from rulekit._utils.values import Labels
from rulekit.book.data import Book
from rulekit.errors import quoted
from rulekit.model.profiles import STRANGE
from rulekit.model.schema import Column

# An open column's new levels far exceed those expected if they have replaced this share of its
# named levels, and chance would do that less than once in a thousand files.
_MIN_REPLACED_SHARE = 0.1
_MIN_Z = 3.1


class Surprises:
    """Counts the unnamed levels of open columns, over all the parts of a file."""

    def __init__(self, book: Book) -> None:
        self._book = book
        tested = (book.schema[name] for name in book.tested_columns)
        self._columns = [column for column in tested if column.pooled]
        self._counts = Counter[str]()
        self._n_rows = 0

    def add(self, table: pd.DataFrame) -> None:
        self._n_rows += len(table)
        for column in self._columns:
            cells = column.read(table[column.name])
            assert isinstance(cells, Labels)
            is_unnamed = ~(cells.blank | cells.among(column.levels))
            self._counts[column.name] += int(np.count_nonzero(is_unnamed))

    def warnings(self) -> Iterator[str]:
        for column in self._columns:
            count = self._counts[column.name]
            if count and (message := self._new_levels_warning(column, count)):
                yield message

    def _new_levels_warning(self, column: Column, count: int) -> str | None:
        profile = self._book.profiles.get(column.name)
        if profile is None:
            return None
        expected, share = profile.shares[STRANGE], count / self._n_rows
        error = math.sqrt(expected * (1 - expected) * (1 / self._n_rows + 1 / profile.size))
        if share - expected <= max(_MIN_REPLACED_SHARE * (1 - expected), _MIN_Z * error):
            return None
        return (
            f'"{column.name}" has a rare or new level in {percent(share, 0)} of the rows, against '
            f'{percent(expected, 0)} in training. New levels count as "any other", so check that '
            "the column is still coded in the same way."
        )


def unscreened_warning(book: Book) -> str | None:
    """Tell the owner of a book of format 1 which columns take any level at all, if some do."""
    columns = (book.schema[name] for name in book.used_columns)
    names = [column.name for column in columns if column.pooled and not column.screened]
    if not names:
        return None
    return (
        f"This book accepts any new level of {quoted(names, len(names))} as "
        '"any other", even NULL or a misspelt one, as books of format 1 do. To close a column, '
        'list its levels on the workbook\'s Fields sheet and set "Takes new levels" to no, or '
        "build the book again."
    )
