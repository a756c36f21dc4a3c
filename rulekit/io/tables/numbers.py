"""A column of numbers: its decimal mark, its values, and the cells that do not belong."""

import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulekit._utils.values import Floats, Mask, spell
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.grid import SAMPLE_ROWS, Distinct, Grid
from rulekit.io.tables.numerals import read_numeral

LARGEST_WHOLE = 1e15  # a float keeps 15 digits
_PLAIN = r"-?[0-9]+(?:\.[0-9]+)?"
_POINT_MAY_GROUP = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"
_MARKED = re.compile("[.,][0-9]")
_ACCOUNTING_ZERO = re.compile(r" +- +| *-  +")
_CLEAR_LEAD = 100
_TWO_WAY, _BARE = "either", "bare"
_FORMULA_ERROR = r"#[A-ZÄÖÜÉ/0_]+[!?]|#NV"


@dataclass(frozen=True)
class Readings:
    """Each distinct cell's value under a decimal point and a decimal comma, and its unit."""

    cells: Distinct
    with_point: Floats
    with_comma: Floats
    units: NDArray[np.object_]

    @classmethod
    def of(cls, cells: Distinct, delimiter: str | None) -> Self:
        texts = cells.texts.to_numpy(object)
        with_point, with_comma = np.full((2, len(texts)), np.nan)
        units = np.full(len(texts), "", object)
        # Nearly every cell is plain, and those are read in bulk.
        plain = cells.matching(_PLAIN)
        if delimiter != ",":
            plain = plain & ~cells.matching(_POINT_MAY_GROUP)
        stored = cells.texts.isin(cells.stored_numbers).to_numpy(bool)
        with_point[plain | stored] = texts[plain | stored].astype(float)
        either_mark = stored | cells.matching("-?[0-9]+")
        with_comma[either_mark] = with_point[either_mark]
        for i in np.flatnonzero(~(plain | stored)):
            with_point[i], with_comma[i], units[i] = read_numeral(texts[i])
        # The accounting format shows zero as a dash with room for the decimals after it.
        for i in np.flatnonzero(cells.matching("-")):
            if _ACCOUNTING_ZERO.fullmatch(cells.raw.iloc[i]):
                with_point[i] = with_comma[i] = 0
        return cls(cells, with_point, with_comma, units)

    @cached_property
    def numeric(self) -> Mask:
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @cached_property
    def formula_errors(self) -> Mask:
        return self.cells.matching(_FORMULA_ERROR)

    @property
    def two_way(self) -> Mask:
        """Cells such as 1,234, whose value depends on the decimal mark."""
        both = ~np.isnan(self.with_point) & ~np.isnan(self.with_comma)
        return np.asarray(both & (self.with_point != self.with_comma))

    def count(self, among: Mask) -> int:
        return int(self.cells.counts[among].sum())

    def marks(self) -> Counter[str]:
        """How many cells are numbers under one decimal mark only, or differ under the two."""
        point = self.count(self.numeric & np.isnan(self.with_comma))
        comma = self.count(self.numeric & np.isnan(self.with_point))
        return +Counter({".": point, ",": comma, _TWO_WAY: self.count(self.two_way)})


@dataclass
class Habits:
    """What a column has shown so far, so that all the parts of a file are read alike."""

    marks: Counter[str] = field(default_factory=Counter)
    units: Counter[str] = field(default_factory=Counter)
    mark: str = "."
    warned_of_dashes: bool = False


def _votes(marks: Counter[str]) -> Counter[str]:
    # A lone odd cell is as likely a slip as a clue to all the others.
    if marks["."] + marks[","] == 1 and marks[_TWO_WAY] > 3:
        return Counter()
    return +Counter({mark: marks[mark] for mark in ".,"})


def find_decimal(rows: pd.DataFrame, delimiter: str | None) -> str | None:
    """The decimal mark that the numeric columns show in the first rows, if they show one."""
    votes = Counter[str]()
    for _, column in rows.head(SAMPLE_ROWS).items():
        if any(isinstance(cell, str) and _MARKED.search(cell) for cell in column.tolist()):
            readings = Readings.of(Distinct.of(column), delimiter)
            words = ~readings.numeric & ~readings.cells.missing
            if readings.count(readings.numeric) > readings.count(words):
                votes += _votes(readings.marks())
        if abs(votes["."] - votes[","]) >= _CLEAR_LEAD:
            break
    return _leading(votes)


def may_hold_numbers(cells: Distinct) -> bool:
    """Rule out names and identifiers from a sample, before they are all tried as numbers."""
    sample = cells.raw.iloc[:: max(1, len(cells.raw) // 100)]
    found = sum(not np.isnan(read_numeral(text)[:2]).all() for text in sample)
    return len(sample) < 100 or found >= 10


def read_numbers(
    readings: Readings, grid: Grid, decimal: str | None, habits: Habits
) -> tuple[Floats, Mask]:
    """Each distinct cell's value, and which are neither a number nor a blank."""
    mark = decimal or _column_decimal(readings, grid, habits)
    values = readings.with_comma if mark == "," else readings.with_point
    values = np.where(_in_other_units(readings, values, grid, habits), np.nan, values)
    dashes = readings.cells.matching("[-–—]") & np.isnan(values)
    other_marks = readings.cells.missing & ~readings.cells.matching("[-–—]?")
    if dashes.any() and not (habits.warned_of_dashes or ((values == 0) | other_marks).any()):
        habits.warned_of_dashes = True
        warn(
            f"{readings.cells.cite(grid.source, dashes)} was read as blank, like every dash in "
            "the column. If a dash means zero, replace it with 0."
        )
    return values, np.isnan(values) & ~readings.cells.missing


def strict_numbers(readings: Readings, grid: Grid, decimal: str | None, remedy: str) -> Floats:
    """Each row's number. A cell that is no number is an error, which ends on `remedy`."""
    values, stray = read_numbers(readings, grid, decimal, Habits())
    stray = stray & ~readings.formula_errors
    if stray.any():
        raise _stray_error(readings, stray, readings.count(~np.isnan(values)), grid, remedy)
    return readings.cells.spread(values, np.nan)


def warn_of_formula_errors(columns: list[Readings], source: str) -> None:
    failed = [each for each in columns if each.formula_errors.any()]
    if failed:
        total = sum(each.count(each.formula_errors) for each in failed)
        others = f", like {total - 1:,} more in the file" if total > 1 else ""
        warn(
            f"{failed[0].cells.cite(source, failed[0].formula_errors)} is a formula without a "
            f"value and was read as blank{others}."
        )


def whole_if_possible(values: Floats) -> NDArray[Any]:
    """Whole numbers without blanks are int64, whatever the format made of them."""
    for part in (values[:100], values):  # most columns of fractions show it at once
        if not ((part == np.rint(part)) & (np.abs(part) < LARGEST_WHOLE)).all():
            return values
    return values.astype(np.int64)


def _leading(votes: Counter[str]) -> str | None:
    return None if votes["."] == votes[","] else max(votes, key=votes.__getitem__)


def _column_decimal(readings: Readings, grid: Grid, habits: Habits) -> str:
    had_marks = bool(habits.marks)
    habits.marks += readings.marks()
    mark = _likely_decimal(readings, grid, habits.marks)
    if had_marks and mark != habits.mark:
        raise RulekitError(
            f'{grid.source}, column "{readings.cells.column.name}": the decimal mark is '
            f'"{habits.mark}" at first, and "{mark}" further down. Use one, or pass --decimal.'
        )
    habits.mark = mark
    return mark


def _likely_decimal(readings: Readings, grid: Grid, marks: Counter[str]) -> str:
    votes, two_way = _votes(marks), readings.two_way
    own = _leading(votes)
    # A column may differ from the rest of its file, but not on the word of a few cells.
    if own and (grid.decimal is None or votes[own] > max(1, marks[_TWO_WAY])):
        return own
    if grid.decimal is None and two_way.any():
        first = int(two_way.argmax())
        raise RulekitError(
            f"{readings.cells.cite(grid.source, two_way)} could be "
            f"{spell(readings.with_point[first])} or {spell(readings.with_comma[first])}, and "
            'the file does not show which. Pass --decimal "." for the first or --decimal "," '
            "for the second."
        )
    return grid.decimal or "."


def _in_other_units(readings: Readings, values: Floats, grid: Grid, habits: Habits) -> Mask:
    """Euros among dollars, or a bare 20 among percentages, where it could mean 20% or 2000%."""
    units, before = readings.units, habits.units.copy()
    marked, is_bare = units != "", (units == "") & (np.abs(values) > 1)
    habits.units.update(
        {unit: readings.count(units == unit) for unit in dict.fromkeys(units[marked])}
    )
    habits.units[_BARE] += readings.count(is_bare)
    odd = _odd_units(habits.units)
    if any(before[unit] for unit in odd ^ _odd_units(before)):
        raise RulekitError(
            f'{grid.source}, column "{readings.cells.column.name}": its unit changes part of the '
            "way down. Write all of it in one unit."
        )
    return np.asarray(np.isin(units, list(odd)) | (is_bare & (_BARE in odd)))


def _odd_units(counts: Counter[str]) -> set[str]:
    rivals = {unit: n for unit, n in counts.items() if n and (unit != _BARE or counts["%"])}
    return set(rivals) - {max(rivals, key=rivals.__getitem__, default="")}


def _stray_error(
    readings: Readings, stray: Mask, others: int, grid: Grid, remedy: str
) -> RulekitError:
    fault, mend = "is not a number", "Correct the cell"
    if readings.numeric[stray.argmax()]:
        fault = "has a decimal mark or unit that does not fit"
    elif others > 1:
        fault += f", unlike the other {others:,} values"
    if (more := readings.count(stray) - 1) > 0:
        mend = f"Correct or empty it and {more:,} more like it"
    if readings.numeric[stray.argmax()]:
        mend += ", check --decimal"
    return RulekitError(f"{readings.cells.cite(grid.source, stray)} {fault}. {mend}{remedy}.")
