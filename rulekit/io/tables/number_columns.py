"""Converting a column to numbers: choosing its decimal mark and finding its invalid cells.

A cell such as 1,234 cannot be read alone. So every cell is first parsed under both decimal marks,
and the cells that are numbers under only one of them vote for it.
"""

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
from rulekit.io.tables.grid import SAMPLE_ROWS, DistinctCells, Grid
from rulekit.io.tables.number_formats import is_numeric_text, parse_number

EXACT_INTEGER_LIMIT = 1e15  # a float keeps 15 digits
INTEGER = "-?[0-9]+"

_PLAIN_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?"
_POINT_MAY_MARK_THOUSANDS = r"-?[1-9][0-9]{0,2}\.[0-9]{3}"
_MARK_BEFORE_DIGIT = re.compile("[.,][0-9]")
# The accounting format shows zero as a dash with room for the decimals after it.
_ACCOUNTING_ZERO = re.compile(r" +- +| *-  +")
_FORMULA_ERROR = r"#[A-ZÄÖÜÉ/0_]+[!?]|#NV"

_SAMPLE_SIZE = 100
_MIN_NUMBERS_IN_SAMPLE = 10
_DECISIVE_LEAD = 100  # once a decimal mark is this many votes ahead, no more columns are asked
_MAX_SETTLED_BY_ONE_VOTE = 3  # ambiguous cells

_AMBIGUOUS = "ambiguous"  # counted beside the marks "." and ","
_NO_UNIT = "no unit"  # counted beside units such as "$" and "%"


@dataclass(frozen=True)
class ParsedColumn:
    """Each distinct cell's value under a decimal point and under a decimal comma, and its unit.

    The arrays have shape (n_distinct,). A value is NaN if the cell is no number under that mark.
    A unit is a currency, "%" or "".
    """

    cells: DistinctCells
    with_point: Floats
    with_comma: Floats
    units: NDArray[np.object_]

    @classmethod
    def from_cells(cls, cells: DistinctCells, delimiter: str | None) -> Self:
        texts = cells.stripped.to_numpy(object)
        with_point, with_comma = np.full((2, len(texts)), np.nan)
        units = np.full(len(texts), "", object)

        # Nearly every cell is a plain number, and those are converted in bulk.
        is_plain = cells.fullmatch(_PLAIN_NUMBER)
        if delimiter != ",":
            is_plain = is_plain & ~cells.fullmatch(_POINT_MAY_MARK_THOUSANDS)
        is_stored = cells.stripped.isin(cells.stored_numbers).to_numpy(bool)
        in_bulk = is_plain | is_stored
        with_point[in_bulk] = texts[in_bulk].astype(float)
        same_under_both = is_stored | cells.fullmatch(INTEGER)
        with_comma[same_under_both] = with_point[same_under_both]

        for i in np.flatnonzero(~in_bulk):
            with_point[i], with_comma[i], units[i] = parse_number(texts[i])
        for i in np.flatnonzero(cells.fullmatch("-")):
            if _ACCOUNTING_ZERO.fullmatch(cells.raw.iloc[i]):
                with_point[i] = with_comma[i] = 0
        return cls(cells, with_point, with_comma, units)

    @cached_property
    def is_number(self) -> Mask:
        """The cells that are numbers under at least one decimal mark."""
        return ~(np.isnan(self.with_point) & np.isnan(self.with_comma))

    @cached_property
    def is_formula_error(self) -> Mask:
        """The cells such as #DIV/0!, where a spreadsheet's formula has no value."""
        return self.cells.fullmatch(_FORMULA_ERROR)

    @property
    def is_ambiguous(self) -> Mask:
        """The cells such as 1,234, whose value depends on the decimal mark."""
        valid_under_both = ~np.isnan(self.with_point) & ~np.isnan(self.with_comma)
        return np.asarray(valid_under_both & (self.with_point != self.with_comma))

    def count_marks(self) -> Counter[str]:
        """Count the rows that are numbers only under ".", only under ",", or are ambiguous."""
        return Counter(
            {
                ".": self.cells.count_rows(self.is_number & np.isnan(self.with_comma)),
                ",": self.cells.count_rows(self.is_number & np.isnan(self.with_point)),
                _AMBIGUOUS: self.cells.count_rows(self.is_ambiguous),
            }
        )


@dataclass
class ColumnHistory:
    """What the earlier parts of a file showed about a column, so that all parts are read alike."""

    mark_counts: Counter[str] = field(default_factory=Counter)
    unit_counts: Counter[str] = field(default_factory=Counter)
    decimal_mark: str = "."
    warned_of_dashes: bool = False


def detect_decimal_mark(rows: pd.DataFrame, delimiter: str | None) -> str | None:
    """Return the decimal mark that a file's numeric columns show in the first rows, if any."""
    votes = Counter[str]()
    for _, column in rows.head(SAMPLE_ROWS).items():
        if any(
            isinstance(cell, str) and _MARK_BEFORE_DIGIT.search(cell) for cell in column.tolist()
        ):
            cells = DistinctCells.from_column(column)
            parsed = ParsedColumn.from_cells(cells, delimiter)
            is_word = ~parsed.is_number & ~cells.is_missing
            if cells.count_rows(parsed.is_number) > cells.count_rows(is_word):
                votes += _count_votes(parsed.count_marks())
        if abs(votes["."] - votes[","]) >= _DECISIVE_LEAD:
            break
    return _winning_mark(votes)


def may_hold_numbers(cells: DistinctCells) -> bool:
    """Rule out names and identifiers from a sample, which saves parsing them all as numbers."""
    sample = cells.raw.iloc[:: max(1, len(cells.raw) // _SAMPLE_SIZE)]
    n_numbers = sum(map(is_numeric_text, sample))
    return len(sample) < _SAMPLE_SIZE or n_numbers >= _MIN_NUMBERS_IN_SAMPLE


def resolve_numbers(
    parsed: ParsedColumn, grid: Grid, decimal: str | None, history: ColumnHistory
) -> tuple[Floats, Mask]:
    """Return each distinct cell's value, and a mask of those that are neither number nor blank.

    `decimal` is the user's choice of mark, if there is one. `history` is updated with this part.
    """
    mark = decimal or _update_decimal_mark(parsed, grid, history)
    values = parsed.with_comma if mark == "," else parsed.with_point
    values = np.where(_find_unit_mismatches(parsed, values, grid, history), np.nan, values)
    _warn_of_dashes(parsed.cells, values, grid.source, history)
    return values, np.isnan(values) & ~parsed.cells.is_missing


def read_numbers_strictly(
    parsed: ParsedColumn, grid: Grid, decimal: str | None, extra_remedy: str = ""
) -> Floats:
    """Return each row's number, with NaN for blanks and formula errors. The shape is (n_rows,).

    Any other cell that is not a number is an error, whose message ends with `extra_remedy`.
    """
    values, is_invalid = resolve_numbers(parsed, grid, decimal, ColumnHistory())
    is_invalid = is_invalid & ~parsed.is_formula_error
    if is_invalid.any():
        raise _invalid_number_error(parsed, values, is_invalid, grid.source, extra_remedy)
    return parsed.cells.expand(values, np.nan)


def warn_of_formula_errors(columns: list[ParsedColumn], source: str) -> None:
    """Give one warning for all these columns, each of which has a formula error."""
    if not columns:
        return
    total = sum(column.cells.count_rows(column.is_formula_error) for column in columns)
    others = f", like {total - 1:,} more in the file" if total > 1 else ""
    first_cell = columns[0].cells.describe_first(source, columns[0].is_formula_error)
    warn(f"{first_cell} is a formula without a value and was read as blank{others}.")


def to_integers_if_whole(values: Floats) -> NDArray[Any]:
    """Convert whole numbers without blanks to int64, so that every format gives the same dtype."""
    for part in (values[:_SAMPLE_SIZE], values):  # most columns of fractions show it at once
        if not ((part == np.rint(part)) & (np.abs(part) < EXACT_INTEGER_LIMIT)).all():
            return values
    return values.astype(np.int64)


def _count_votes(mark_counts: Counter[str]) -> Counter[str]:
    """Return a column's votes for "." and for ","."""
    # A lone cell that differs is as likely to be a typo as a clue to all the others.
    is_lone = mark_counts["."] + mark_counts[","] == 1
    if is_lone and mark_counts[_AMBIGUOUS] > _MAX_SETTLED_BY_ONE_VOTE:
        return Counter()
    return Counter({".": mark_counts["."], ",": mark_counts[","]})


def _winning_mark(votes: Counter[str]) -> str | None:
    if votes["."] == votes[","]:
        return None
    return "." if votes["."] > votes[","] else ","


def _update_decimal_mark(parsed: ParsedColumn, grid: Grid, history: ColumnHistory) -> str:
    """Choose the mark from all the parts so far. It is an error if earlier parts used the other."""
    had_marks = history.mark_counts.total() > 0
    history.mark_counts += parsed.count_marks()
    mark = _choose_decimal_mark(parsed, grid, history.mark_counts)
    if had_marks and mark != history.decimal_mark:
        raise RulekitError(
            f'{grid.source}, column "{parsed.cells.column.name}": the decimal mark is '
            f'"{history.decimal_mark}" at first, and "{mark}" further down. '
            "Use one, or pass --decimal."
        )
    history.decimal_mark = mark
    return mark


def _choose_decimal_mark(parsed: ParsedColumn, grid: Grid, mark_counts: Counter[str]) -> str:
    votes = _count_votes(mark_counts)
    column_mark = _winning_mark(votes)
    # A column may differ from the rest of its file, but a few cells are not enough to show that.
    if column_mark and (
        grid.decimal is None or votes[column_mark] > max(1, mark_counts[_AMBIGUOUS])
    ):
        return column_mark
    is_ambiguous = parsed.is_ambiguous
    if grid.decimal is None and is_ambiguous.any():
        first = int(is_ambiguous.argmax())
        raise RulekitError(
            f"{parsed.cells.describe_first(grid.source, is_ambiguous)} could be "
            f"{spell(parsed.with_point[first])} or {spell(parsed.with_comma[first])}, and "
            'the file does not show which. Pass --decimal "." for the first or --decimal "," '
            "for the second."
        )
    return grid.decimal or "."


def _find_unit_mismatches(
    parsed: ParsedColumn, values: Floats, grid: Grid, history: ColumnHistory
) -> Mask:
    """Mark the cells that are not in the column's commonest unit, and add the units to `history`.

    Examples are euros among dollars, and a bare 20 among percentages, which could be 20% or 2000%.
    """
    cells, units = parsed.cells, parsed.units
    earlier_counts = history.unit_counts.copy()
    for unit in dict.fromkeys(units[units != ""]):
        history.unit_counts[unit] += cells.count_rows(units == unit)
    is_bare = (units == "") & (np.abs(values) > 1)  # up to 1, a bare number fits among percentages
    history.unit_counts[_NO_UNIT] += cells.count_rows(is_bare)

    minority_units = _minority_units(history.unit_counts)
    # Earlier parts have been returned already, so the verdict on their units must not change.
    changed_units = minority_units ^ _minority_units(earlier_counts)
    if any(earlier_counts[unit] > 0 for unit in changed_units):
        raise RulekitError(
            f'{grid.source}, column "{cells.column.name}": its unit changes part of the '
            "way down. Write all of it in one unit."
        )
    is_mismatch = np.isin(units, list(minority_units))
    if _NO_UNIT in minority_units:
        is_mismatch |= is_bare
    return is_mismatch


def _minority_units(unit_counts: Counter[str]) -> set[str]:
    """Return all units but the commonest. Having no unit counts as one only beside percentages."""
    units = [unit for unit, count in unit_counts.most_common() if count > 0]
    if unit_counts["%"] == 0 and _NO_UNIT in units:
        units.remove(_NO_UNIT)
    return set(units[1:])


def _warn_of_dashes(
    cells: DistinctCells, values: Floats, source: str, history: ColumnHistory
) -> None:
    """Warn once that dashes may mean zero, unless the column has zeros or marks such as NA."""
    is_blank_dash = cells.fullmatch("[-–—]") & np.isnan(values)
    if history.warned_of_dashes or not is_blank_dash.any():
        return
    is_other_mark = cells.is_missing & ~cells.fullmatch("[-–—]?")
    if (values == 0).any() or is_other_mark.any():
        return
    history.warned_of_dashes = True
    warn(
        f"{cells.describe_first(source, is_blank_dash)} was read as blank, like every dash in "
        "the column. If a dash means zero, replace it with 0."
    )


def _invalid_number_error(
    parsed: ParsedColumn, values: Floats, is_invalid: Mask, source: str, extra_remedy: str
) -> RulekitError:
    cells = parsed.cells
    n_valid = cells.count_rows(~np.isnan(values))
    n_more = cells.count_rows(is_invalid) - 1
    remedy = f"Correct or empty it and {n_more:,} more like it" if n_more else "Correct the cell"
    if parsed.is_number[is_invalid.argmax()]:
        fault = "has a decimal mark or unit that does not fit"
        remedy += ", check --decimal"
    elif n_valid > 1:
        fault = f"is not a number, unlike the other {n_valid:,} values"
    else:
        fault = "is not a number"
    return RulekitError(
        f"{cells.describe_first(source, is_invalid)} {fault}. {remedy}{extra_remedy}."
    )
