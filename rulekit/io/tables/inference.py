"""Converting a column that no book describes to the kind that its cells show."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from rulekit._utils.cells import DistinctCells, is_text
from rulekit._utils.dates import is_date_column, read_dates
from rulekit._utils.values import Mask, as_numbers, fold, has_number_dtype
from rulekit.book.column_styles import ColumnStyle
from rulekit.errors import RulekitError, keyword, quoted, warn
from rulekit.io.tables.grid import Grid, ReadOptions
from rulekit.io.tables.levels import RespellingLog, merge_spellings, to_integer_codes
from rulekit.io.tables.numbers import (
    EXACT_INTEGER_LIMIT,
    INTEGER,
    ParsedColumn,
    choose_decimal_mark,
    convert_around_words,
    in_commonest_unit,
    is_numeric_text,
    may_hold_numbers,
    read_numbers,
    to_integers_if_whole,
    warn_of_dashes,
    warn_of_formula_errors,
)

_BOOLEANS = {"true": True, "false": False}
_SHEET_NUMBERS = ("integer", "floating", "mixed-integer-float")  # as pandas names them

_MAX_CODES = 12  # more distinct numbers than this look like measurements
_MAX_UNKNOWN_WORDS = 3  # up to this many distinct words among measurements mean "not known"
_MAX_TYPO_SHARE = 0.05
_LONG_INTEGER = "-?[0-9]{16,}"  # an account number or a hash, which a float would round

# A band of values, such as "5+", "<1", "2-4" or "3 or more".
_BAND = r"[0-9]+ ?\+|[<>≤≥]=? ?[0-9]+|[0-9]+ ?(?:-|–|to) ?[0-9]+|[0-9]+ (?:or|and) [a-z]+"
_ZIP_PLUS_FOUR = r"[0-9]{5}-[0-9]{4}"


@dataclass
class ColumnConverter:
    """Converts a grid's columns, and collects what the user should know into a few warnings."""

    grid: Grid
    options: ReadOptions
    respellings: RespellingLog = field(default_factory=RespellingLog)
    styles: dict[str, ColumnStyle] = field(default_factory=dict)
    with_formula_errors: list[ParsedColumn] = field(default_factory=list)
    mixed_column_names: list[str] = field(default_factory=list)
    padded_column_names: list[str] = field(default_factory=list)

    def infer(self, column: pd.Series) -> pd.Series:
        """Convert a column to the first kind that fits: numbers, booleans, dates or text."""
        if column.dtype == object and types.infer_dtype(column) in _SHEET_NUMBERS:
            numbers = column.astype(float)  # which is far quicker than parsing each as text
            column = numbers if numbers.abs().max() < EXACT_INTEGER_LIMIT else column
        if has_number_dtype(column):
            if self.grid.delimiter is not None and column.dtype != np.int64:
                self.style_of(column).decimal = self._kept_mark(self.grid.decimal)
            return _normalise_stored_numbers(column)
        if column.dtype == bool or types.is_datetime64_any_dtype(column.dtype):
            return column
        cells = DistinctCells.from_column(column)
        for try_convert in (self._try_numbers, _try_booleans, self._try_dates):
            if (values := try_convert(cells)) is not None:
                return values
        return self._to_text(cells, merge_spellings(cells))

    def infer_quietly(self, column: pd.Series, *, as_text: bool) -> pd.Series:
        """Convert an excluded column. If it is text or has a fault, it stays just as written."""
        if not as_text:
            with suppress(RulekitError):
                # What a separate converter collects is never reported.
                converter = ColumnConverter(self.grid, self.options)
                values = converter.infer(column)
                if not is_text(values):
                    self.styles |= converter.styles
                    return values
        return _as_written(column)

    def to_category(self, column: pd.Series) -> pd.Series:
        cells = DistinctCells.from_column(column)
        codes = to_integer_codes(cells)
        return self._to_text(cells, merge_spellings(cells) if codes is None else codes)

    def to_numbers(self, column: pd.Series) -> pd.Series:
        cells = DistinctCells.from_column(column)
        return self._read_numbers(ParsedColumn.from_cells(cells, self.grid.delimiter))

    def to_numbers_and_words(
        self, column: pd.Series, words: Sequence[str], is_declared: bool
    ) -> pd.Series:
        """Keep special words among numbers. Unless it `is_declared`, a column may be text."""
        if not is_declared:
            cells = DistinctCells.from_column(column)
            is_word = np.isin(list(map(fold, cells.raw)), list(map(fold, words)))
            others = cells.stripped[~(is_word | cells.is_missing)]
            if not (is_word.any() and len(others) and others.map(is_numeric_text).all()):
                return self.infer(column)
        return convert_around_words(column, words, self.to_numbers)

    def to_dates(self, column: pd.Series) -> pd.Series:
        if types.is_datetime64_any_dtype(column.dtype):
            return column
        cells = DistinctCells.from_column(column)
        order = self.options.date_order
        return pd.Series(read_dates(cells, order, self.grid.source, declared=True))

    def style_of(self, column: pd.Series) -> ColumnStyle:
        return self.styles.setdefault(str(column.name), ColumnStyle())

    def report(self) -> None:
        source = self.grid.source
        self.respellings.report(source)
        warn_of_formula_errors(self.with_formula_errors, source)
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
        if not may_hold_numbers(cells):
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
        mark = self.options.decimal or choose_decimal_mark(parsed, self.grid)
        values = in_commonest_unit(parsed, parsed.under(mark))
        warn_of_dashes(parsed.cells, values, self.grid.source)
        numbers = read_numbers(parsed, values, self.grid.source, remedy)
        style = self.style_of(parsed.cells.column)
        style.symbol = next(filter(None, parsed.units), "")
        style.decimal = self._kept_mark(mark) if parsed.count_marks().total() else None
        style.greatest = float(np.fmax.reduce(np.abs(values), initial=0))
        if parsed.is_formula_error.any():
            self.with_formula_errors.append(parsed)
        return pd.Series(to_integers_if_whole(numbers))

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
        self.style_of(cells.column).spellings = self.respellings.add_levels(cells, levels)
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


def _normalise_stored_numbers(column: pd.Series) -> pd.Series:
    """Convert a column that has a number dtype already to int64, float64 or, if need be, text."""
    if column.dtype == np.int64:
        return column
    if types.is_integer_dtype(column.dtype) and (column.abs() >= EXACT_INTEGER_LIMIT).any():
        return _as_written(column)  # these are account numbers, which a float would round
    return pd.Series(to_integers_if_whole(as_numbers(column).values), copy=False)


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
