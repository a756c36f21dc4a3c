"""This module finds values in a new table that are unlike those of training.

The accepted range refers a number that is far too large or small. It cannot catch 0.72 where 72
was meant, nor an ordinary income that was multiplied by ten, so those are looked for here. So is a
flood of new levels in an open column, which the rules would take as "any other".
"""

import math
import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from rulekit._utils.formatting import number, percent
from rulekit._utils.language import _
from rulekit._utils.thresholds import with_room
from rulekit._utils.values import NUMERAL, Floats, Labels, Mask, as_numbers
from rulekit.book.data import Book
from rulekit.errors import quoted
from rulekit.model.counts import Counts
from rulekit.model.profiles import STRANGE
from rulekit.model.schema import MOST_PLACES, NO_LIMITS, Column, NumberFormat
from rulekit.rules import DEFAULT_ID
from rulekit.text.wording import counted

FRACTION_MARK = " (fraction)"  # this follows a strange fraction, which makes text of it

_MIN_WHOLE_PERCENT = 10  # a column that reaches this was not learned as fractions
_MIN_ROWS = 4
_LARGE_SHARE = 0.2
_LARGE_SHARE_IF_DECIDED = 0.05  # of fractions, where a single one is not referred
_MOST = 0.8
_TIMES_EXPECTED = 3
_Z = 3

# An open column's new levels far exceed those expected if they have replaced this share of its
# named levels, and chance would do that less than once in a thousand files.
_MIN_REPLACED_SHARE = 0.1
_MIN_Z = 3.1
_MAX_NOTES_PER_PART = 10_000  # a note may quote its row's cell, so there can be as many as rows
_QUOTED_VALUE = re.compile(rf'"[^"]*"|(?<= ){NUMERAL.pattern}')


def places_of_fractions(column: Column) -> int | None:
    """Give the most decimals that a number between 0 and 1 may have in a file, if any limit holds.

    A column of whole numbers allows none, and one such as 0.0 to 100.0 allows 0.7 but not 0.72.
    """
    written = column.format
    if written is None or column.accepted_range in (None, NO_LIMITS):
        return None
    return written.places if _is_coarse(written) else None


def _is_coarse(written: NumberFormat) -> bool:
    is_large = written.places < MOST_PLACES and written.size >= _MIN_WHOLE_PERCENT
    return written.places == 0 or is_large


def is_strange_fraction(column: Column, values: Floats) -> Mask:
    is_strange = np.zeros(len(values), bool)
    if (places := places_of_fractions(column)) is not None:
        rows = np.flatnonzero((values > 0) & (values < 1))
        is_finer = np.round(values[rows], places) != values[rows]
        is_strange[rows] = is_finer & ~np.isin(values[rows], column.special)
    return is_strange


class UnitCheck:
    """Counts a column's fractions and unusual numbers, over all the parts of a table."""

    def __init__(self, column: Column) -> None:
        self._column = column
        self._n_numbers = self._n_far = self._n_unusual = self._n_nonzero = self._n_fractions = 0
        self._usual, self._roomy = _usual_ranges(column)

    def add(self, part: pd.Series) -> None:
        if self._column.format is None:
            return
        values = as_numbers(part).values
        if codes := (*self._column.special, *self._column.unseen_codes):
            values = values[~np.isin(values, codes)]
        n_numbers = len(values) - int(np.count_nonzero(np.isnan(values)))
        self._n_numbers += n_numbers
        self._n_far += _count_outside(values, *self._roomy)
        self._n_unusual += _count_outside(values, *self._usual)
        self._n_nonzero += n_numbers - int(np.count_nonzero(values == 0))
        self._n_fractions += int(np.count_nonzero((values > 0) & (values < 1)))

    @property
    def fault(self) -> str | None:
        """Say why the column cannot be in the units of training, if it cannot."""
        column, written = self._column, self._column.format
        if written is None or column.accepted_range == NO_LIMITS:
            return None
        expected = written.fractions
        if expected is None:  # they were not counted
            expected = 0 if _is_coarse(written) else 1
        large = _LARGE_SHARE if written.places == 0 else _LARGE_SHARE_IF_DECIDED
        if _is_over(self._n_fractions, self._n_nonzero, max(large, _TIMES_EXPECTED * expected)):
            share, where = self._n_fractions / self._n_nonzero, _("between 0 and 1")
        elif _is_over(self._n_far, self._n_numbers, _LARGE_SHARE):
            share, where = self._n_far / self._n_numbers, _("far too large or small")
        elif _is_over(self._n_unusual, self._n_numbers, _MOST):
            share, where = self._n_unusual / self._n_numbers, _("unusually large or small")
        else:
            return None
        low, high = column.typical or written.extent
        return _(
            '"{column}" seems to be in other units: {share} of its numbers are {where}. In '
            "training it ran from about {low} to {high}.",
            column=column.name,
            share=percent(share, 0),
            where=where,
            low=number(low),
            high=number(high),
        )


def _usual_ranges(column: Column) -> tuple[tuple[float, float], tuple[float, float]]:
    """Give the typical range, and that with room, since one outlier can stretch the accepted one.

    A range that the analyst has set is taken at its word.
    """
    if column.format and column.accepted_range in (None, with_room(*column.format.extent)):
        typical = column.typical or column.format.extent
        return typical, with_room(*typical)
    return column.accepted, column.accepted


def _count_outside(values: Floats, low: float, high: float) -> int:
    return int(np.count_nonzero((values < low) | (values > high)))


def _is_over(count: int, total: int, share: float) -> bool:
    """Tell whether a count is over this share of its total by far more than chance allows."""
    return count >= _MIN_ROWS and Counts((total - count, count)).wilson(_Z)[0] > share


class Surprises:
    """Counts the unnamed levels of open columns, and the defaults, over all the parts of a file."""

    def __init__(self, book: Book) -> None:
        self._book = book
        tested = (book.schema[name] for name in book.tested_columns)
        self._columns = [column for column in tested if column.pooled]
        self._counts = Counter[str]()
        self._n_rows = self._n_default = 0
        self._notes = Counter[object]()
        self._examples: dict[str, object] = {}  # the first note for each cause

    def add(self, table: pd.DataFrame, answers: pd.DataFrame) -> None:
        notes = answers["note"][answers["rule"].to_numpy() == DEFAULT_ID]
        self._n_rows += len(table)
        self._n_default += len(notes)
        for note, n_rows in notes.value_counts().head(_MAX_NOTES_PER_PART).items():
            self._notes[self._examples.setdefault(_QUOTED_VALUE.sub("", str(note)), note)] += n_rows
        for column in self._columns:
            cells = column.read(table[column.name])
            assert isinstance(cells, Labels)
            is_unnamed = ~(cells.blank | cells.among(column.levels))
            self._counts[column.name] += int(np.count_nonzero(is_unnamed))

    def warnings(self) -> Iterator[str]:
        for name, count in self._counts.items():
            profile = self._book.profiles.get(name)
            if not count or profile is None:
                continue
            expected, share = profile.shares[STRANGE], count / self._n_rows
            error = math.sqrt(expected * (1 - expected) * (1 / self._n_rows + 1 / profile.size))
            if share - expected > max(_MIN_REPLACED_SHARE * (1 - expected), _MIN_Z * error):
                yield (
                    f'"{name}" has a rare or new level in {percent(share, 0)} of the rows, against '
                    f'{percent(expected, 0)} in training. New levels count as "any other", so '
                    "check that the column is still coded in the same way."
                )
        for commonest_note, _count in self._notes.most_common(1):
            yield (
                f"{counted(self._n_default, 'row')} of {self._n_rows:,} went to the default rule, "
                f"and the note column says why. Most often: {commonest_note}"
            )


def unscreened_warning(book: Book) -> str | None:
    """Name the open columns that have no screen, and so take any level at all."""
    columns = (book.schema[name] for name in book.used_columns)
    names = [column.name for column in columns if column.pooled and not column.screened]
    if not names:
        return None
    return (
        f"This book accepts any new level of {quoted(names, len(names))} as "
        '"any other", even NULL or a misspelt one. To close a column, '
        'list its levels on the workbook\'s Fields sheet and set "Takes new levels" to no, or '
        "build the book again."
    )
