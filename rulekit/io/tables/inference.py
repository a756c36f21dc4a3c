"""Converting a column that no book describes to the kind that its cells show."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
from pandas.api import types

from rulekit._utils.cells import DistinctCells, is_text
from rulekit._utils.dates import holds_segments, is_date_column, read_dates
from rulekit._utils.values import (
    NUMERAL,
    Floats,
    Mask,
    as_numbers,
    fold,
    has_number_dtype,
    matched_names,
)
from rulekit.book.column_styles import ColumnStyle
from rulekit.errors import RulekitError, keyword, quoted, warn
from rulekit.io.tables import numbers
from rulekit.io.tables.grid import Grid, ReadOptions
from rulekit.io.tables.levels import RespellingLog, as_codes_or_levels, merge_spellings
from rulekit.io.tables.numbers import EXACT_INTEGER_LIMIT, INTEGER, ParsedColumn, is_numeric_text

_BOOLEANS = {"true": True, "false": False}
_SHEET_NUMBERS = ("integer", "floating", "mixed-integer-float")  # as pandas names them

_SAMPLE_SIZE = 100
_MIN_NUMBERS_IN_SAMPLE = 10
_MAX_CODES = 12  # more distinct numbers than this look like measurements
_MAX_UNKNOWN_WORDS = 3  # up to this many distinct words among measurements mean "not known"
_MAX_TYPO_SHARE = 0.05
_LONG_INTEGER = "-?[0-9]{16,}"  # an account number or a hash, which a float would round

# A band of values, such as "5+", "<1", "2-4" or "3 or more".
_BAND = r"[0-9]+ ?\+|[<>≤≥]=? ?[0-9]+|[0-9]+ ?(?:-|–|to) ?[0-9]+|[0-9]+ (?:or|and) [a-z]+"
_ZIP_PLUS_FOUR = r"[0-9]{5}-[0-9]{4}"


@dataclass(frozen=True)
class Declared:
    """The columns that the user has named, as in `read_table`. `by` is dates, unless segments."""

    categorical: Sequence[str] = ()
    numeric: Sequence[str] = ()
    dates: Sequence[str] = ()
    exclude: Sequence[str] = ()
    special: Mapping[str, Any] = field(default_factory=dict)
    by: Sequence[str] = ()

    def words_for(self, name: str) -> list[str]:
        given = [codes for key, codes in self.special.items() if fold(str(key)) == fold(name)]
        listed = chain(*(codes if types.is_list_like(codes) else [codes] for codes in given))
        words = (each.strip() for each in listed if isinstance(each, str))
        return [word for word in words if not NUMERAL.fullmatch(word)]


def as_list(names: Iterable[str]) -> list[str]:
    return [names] if isinstance(names, str) else [str(name) for name in names]


class ColumnConverter:
    """Converts a grid's columns, and collects what the user should know into a few warnings."""

    def __init__(self, grid: Grid, options: ReadOptions, declared: Declared) -> None:
        def positions(typed: Sequence[str], purpose: str) -> set[int]:
            names = matched_names(typed, grid.names)
            grid.require(names, purpose)
            return {position for name in names for position in grid.positions_of(name)}

        self.grid, self.options, self._declared = grid, options, declared
        self.categorical = positions(declared.categorical, "for `categorical=`")
        self.numeric = positions(declared.numeric, "for `numeric=`")
        if both := self.numeric & self.categorical:
            name = grid.names[min(both)]
            raise RulekitError(f'Column "{name}" cannot be both numeric and categorical.')
        self.dates = positions(declared.dates, "to take dates from")
        for position in positions(declared.by, "for `by=`"):
            if not holds_segments(grid.body.iloc[:, position]):
                self.dates.add(position)
        self.excluded = positions(declared.exclude, "for `exclude=`")
        self.styles = defaultdict[Any, ColumnStyle](ColumnStyle)
        self.respellings = RespellingLog()
        self.with_formula_errors: list[ParsedColumn] = []
        self.mixed_column_names: list[str] = []
        self.padded_column_names: list[str] = []

    def convert(self, position: int, name: str) -> pd.Series:
        """Convert a column to the kind that was declared for it, or else to the one it shows."""
        grid, header = self.grid, self.grid.headers[position]
        column, is_number = grid.column(position, name), position in self.numeric
        if position not in self.excluded:
            self.respellings.add_header(header or name, name)
            self.styles[name].label = grid.labels.get(header, "")
            self.styles[name].value_labels = grid.value_labels.get(header, {})
        if position in self.dates:
            if types.is_datetime64_any_dtype(column.dtype):
                return column
            cells = DistinctCells.from_column(column)
            return pd.Series(read_dates(cells, self.options.date_order, grid.source, declared=True))
        if position in self.excluded:
            return _as_written(column) if position in self.categorical else self._quietly(column)
        if position in self.categorical or (header in grid.coded_columns and not is_number):
            cells = DistinctCells.from_column(column)
            return self._to_text(cells, as_codes_or_levels(cells))
        own_words = self._declared.words_for(name)
        words = [*own_words, *self._declared.words_for("*")]
        if is_number or own_words or _has_words_among_numbers(column, words):
            return numbers.convert_around_words(column, words, self._to_numbers)
        return self._infer(column)

    def _infer(self, column: pd.Series) -> pd.Series:
        """Convert a column to the first kind that fits: numbers, booleans, dates or text."""
        if column.dtype == object and types.infer_dtype(column) in _SHEET_NUMBERS:
            floats = column.astype(float)  # which is far quicker than parsing each as text
            column = floats if floats.abs().max() < EXACT_INTEGER_LIMIT else column
        if column.dtype in (bool, np.int64) or types.is_datetime64_any_dtype(column.dtype):
            return column
        if has_number_dtype(column):
            if self.grid.delimiter is not None:
                self.styles[column.name].decimal = self._kept_mark(self.grid.decimal)
            if types.is_integer_dtype(column.dtype) and (column.abs() >= EXACT_INTEGER_LIMIT).any():
                return _as_written(column)  # these are account numbers, which a float would round
            return pd.Series(_to_integers_if_whole(as_numbers(column).values), copy=False)
        cells = DistinctCells.from_column(column)
        for try_convert in (self._try_numbers, _try_booleans, self._try_dates):
            if (values := try_convert(cells)) is not None:
                return values
        return self._to_text(cells, merge_spellings(cells))

    def _quietly(self, column: pd.Series) -> pd.Series:
        """Convert an excluded column. If it is text or has a fault, it stays just as written."""
        with suppress(RulekitError):
            # What a separate converter collects is never reported.
            converter = ColumnConverter(self.grid, self.options, Declared())
            if not is_text(values := converter._infer(column)):
                self.styles |= converter.styles
                return values
        return _as_written(column)

    def _to_numbers(self, column: pd.Series) -> pd.Series:
        cells = DistinctCells.from_column(column)
        return self._read_numbers(ParsedColumn.from_cells(cells, self.grid.delimiter))

    def report(self) -> None:
        source = self.grid.source
        self.respellings.report(source)
        numbers.warn_of_formula_errors(self.with_formula_errors, source)
        if self.mixed_column_names:
            names = quoted(self.mixed_column_names, 3)
            warn(
                f"{source}: numbers are mixed with other text in {names}, "
                "so they were read as categories. If they are amounts, correct the other cells."
            )
        if padded := self.padded_column_names:
            warn(
                f"{source}: numbers start with a zero in {quoted(padded, 3)}, so they were read as "
                f"codes. If they are quantities, pass {keyword('numeric', [padded[0]])}."
            )

    def _try_numbers(self, cells: DistinctCells) -> pd.Series | None:
        if not _may_hold_numbers(cells):
            return None
        name = str(cells.column.name)
        parsed = ParsedColumn.from_cells(cells, self.grid.delimiter)
        if _holds_quantities(parsed, self.grid.source):
            return self._read_numbers(parsed, f", or pass {keyword('categorical', [name])}")
        if _may_be_mistyped_quantities(parsed):
            self.mixed_column_names.append(name)
        elif _may_be_padded_quantities(parsed):
            self.padded_column_names.append(name)
        return None

    def _read_numbers(self, parsed: ParsedColumn, remedy: str = "") -> pd.Series:
        mark = self.options.decimal or _choose_decimal_mark(parsed, self.grid)
        values = _in_commonest_unit(parsed, parsed.under(mark))
        numbers.warn_of_dashes(parsed.cells, values, self.grid.source)
        read = numbers.read_numbers(parsed, values, self.grid.source, remedy)
        style = self.styles[parsed.cells.column.name]
        style.symbol = next(filter(None, parsed.units), "")
        style.decimal = self._kept_mark(mark) if parsed.count_marks().total() else None
        style.greatest = float(np.fmax.reduce(np.abs(values), initial=0))
        if parsed.is_formula_error.any():
            self.with_formula_errors.append(parsed)
        return pd.Series(_to_integers_if_whole(read))

    def _kept_mark(self, mark: str | None) -> Literal[".", ","] | None:
        """A book does not note the point of a plain CSV file."""
        if mark == ",":
            return ","
        return "." if mark == "." and self.grid.delimiter != "," else None

    def _try_dates(self, cells: DistinctCells) -> pd.Series | None:
        if is_date_column(cells.raw):
            with suppress(RulekitError):  # invalid or ambiguous dates leave the column as text
                order = self.options.date_order
                return pd.Series(read_dates(cells, order, self.grid.source, declared=False))
        return None

    def _to_text(self, cells: DistinctCells, levels: pd.Series) -> pd.Series:
        """Build a text column from each distinct cell's level, and record any respellings."""
        if levels.equals(cells.raw) and is_text(cells.column) and not (levels == "").any():
            return cells.column if cells.column.dtype == levels.dtype else cells.expand_text(levels)
        self.styles[cells.column.name].spellings = self.respellings.add_levels(cells, levels)
        return cells.expand_text(levels)


def _try_booleans(cells: DistinctCells) -> pd.Series | None:
    if len(cells.raw) > _MAX_CODES:
        return None
    booleans = [_BOOLEANS.get(fold(text)) for text in cells.stripped]
    is_boolean = np.array([boolean is not None for boolean in booleans])
    if not is_boolean.any() or not (is_boolean | cells.is_missing).all():
        return None
    values = pd.Series(cells.expand(np.array(booleans, object), None), dtype="boolean")
    return values if values.hasnans else values.astype(bool)


def _as_written(column: pd.Series) -> pd.Series:
    cells = DistinctCells.from_column(column)
    return cells.expand_text(cells.raw)


def _has_words_among_numbers(column: pd.Series, words: Sequence[str]) -> bool:
    if not words:
        return False
    cells = DistinctCells.from_column(column)
    is_word = np.isin(list(map(fold, cells.raw)), list(map(fold, words)))
    others = cells.stripped[~(is_word | cells.is_missing)]
    return bool(is_word.any() and len(others) and others.map(is_numeric_text).all())


def _may_hold_numbers(cells: DistinctCells) -> bool:
    """Rule out names and identifiers from a sample, which saves parsing them all as numbers."""
    sample = cells.raw.iloc[:: max(1, len(cells.raw) // _SAMPLE_SIZE)]
    n_numbers = sum(map(is_numeric_text, sample))
    if len(sample) >= _SAMPLE_SIZE:
        return n_numbers >= _MIN_NUMBERS_IN_SAMPLE
    # A column with neither numbers nor words is empty, or has only failed formulas.
    words = filter(numbers.is_word, sample)
    return n_numbers > 0 or all(re.search(numbers.FORMULA_ERROR, word) for word in words)


def _choose_decimal_mark(parsed: ParsedColumn, grid: Grid) -> str:
    """Choose the mark of a column that no book describes, from its cells and then the file's."""
    mark_counts = parsed.count_marks()
    column_mark = numbers.winning_mark(mark_counts)
    # A column may differ from the rest of its file, but a few cells are not enough to show that.
    least_votes = max(0 if grid.decimal is None else 1, mark_counts[numbers.AMBIGUOUS])
    if column_mark and mark_counts[column_mark] > least_votes:
        return column_mark
    if grid.decimal is None and parsed.is_ambiguous.any():
        raise numbers.ambiguous_number_error(parsed, parsed.is_ambiguous, grid.source, "the file")
    return grid.decimal or column_mark or "."


def _in_commonest_unit(parsed: ParsedColumn, values: Floats) -> Floats:
    """Turn the values that are not in the column's commonest unit into NaN.

    Examples are euros among dollars, and a bare 20 among percentages, which could be 20% or 2000%.
    """
    has_unit = {unit: parsed.units == unit for unit in dict.fromkeys(filter(None, parsed.units))}
    if "%" in has_unit:  # up to 1, a bare number fits among percentages
        has_unit[""] = (parsed.units == "") & (np.abs(values) > 1)
    commonest_first = sorted(has_unit.values(), key=parsed.cells.count_rows, reverse=True)
    return np.where(np.any(commonest_first[1:], axis=0), np.nan, values)


def _to_integers_if_whole(values: Floats) -> np.ndarray:
    """Convert whole numbers without blanks to int64, so that every format gives the same dtype."""
    for part in (values[:_SAMPLE_SIZE], values):  # most columns of fractions show it at once
        if not ((part == np.rint(part)) & (np.abs(part) < EXACT_INTEGER_LIMIT)).all():
            return values
    return values.astype(np.int64)


def _holds_quantities(parsed: ParsedColumn, source: str) -> bool:
    """Tell whether a column should be read as numbers rather than as categories.

    This is also true if some cells are words, provided that they look like typos and not levels.
    """
    cells, is_number = parsed.cells, parsed.is_number
    is_word = parsed.is_word & ~parsed.is_formula_error
    if not is_number.any():
        if is_word.any():
            return False
        return bool(parsed.is_formula_error.any() or (cells.stripped == "").all())
    if (cells.fullmatch(INTEGER) == is_number).all() and cells.fullmatch(_LONG_INTEGER).any():
        return False
    has_only_bare_digits = (cells.fullmatch("[0-9]+") == is_number).all()
    if has_only_bare_digits and _holds_identifiers(parsed, is_word, source):
        return False
    if not is_word.any():
        return True

    n_number_rows = cells.count_rows(is_number)
    n_word_rows = cells.count_rows(is_word)
    is_mostly_numbers = n_number_rows > n_word_rows
    words_are_rare = n_word_rows <= max(1, _MAX_TYPO_SHARE * n_number_rows)
    looks_measured = is_number.sum() > _MAX_CODES or (
        is_mostly_numbers and not cells.fullmatch(INTEGER)[is_number].all()
    )
    if looks_measured:
        return bool(is_word.sum() <= _MAX_UNKNOWN_WORDS) or words_are_rare
    # A few whole numbers with bands, such as 1, 2 and "3 or more", are levels.
    return is_mostly_numbers and words_are_rare and not cells.fullmatch(_BAND)[is_word].all()


def _may_be_mistyped_quantities(parsed: ParsedColumn) -> bool:
    """Tell whether a column read as categories has many distinct numbers, and fewer words."""
    cells, is_number = parsed.cells, parsed.is_number
    n_word_rows = cells.count_rows(parsed.is_word & ~cells.fullmatch(_ZIP_PLUS_FOUR))
    return bool(is_number.sum() > _MAX_CODES) and 0 < n_word_rows < cells.count_rows(is_number)


def _may_be_padded_quantities(parsed: ParsedColumn) -> bool:
    """Tell whether padded numbers are unlike codes: they count from 0, or outgrow the padding."""
    cells = parsed.cells
    is_padded = cells.fullmatch("0[0-9]+")
    if not is_padded.any() or parsed.is_word.any():
        return False
    widths = cells.stripped.str.len()
    outgrows_padding = widths[parsed.is_number].max() > widths[is_padded].max()
    return bool(outgrows_padding or cells.fullmatch("0+|[0-9]").any())


def _holds_identifiers(parsed: ParsedColumn, is_word: Mask, source: str) -> bool:
    """Recognise branch codes and postcodes, where all numbers are bare digits."""
    cells, is_number = parsed.cells, parsed.is_number
    lengths = np.unique(cells.stripped[is_number].str.len())
    if cells.fullmatch(_ZIP_PLUS_FOUR).any():
        return True
    is_zero_padded = cells.fullmatch("0[0-9]+")
    if not is_zero_padded.any():
        return len(lengths) == 1 and bool(is_word.sum() > _MAX_UNKNOWN_WORDS)
    if len(lengths) > 1 and is_number.sum() > _MAX_CODES and cells.count_rows(is_zero_padded) == 1:
        raise RulekitError(
            f"{cells.describe_first(source, is_zero_padded)} starts with a zero, like a code, but "
            f"the other {cells.count_rows(is_number) - 1:,} values look like numbers. "
            f"Correct the cell, or pass {keyword('categorical', [cells.column.name])} or "
            f"{keyword('numeric', [cells.column.name])}."
        )
    return True
