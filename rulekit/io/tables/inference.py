"""Converting a column that no book describes to the kind that its cells show."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from pandas.api import types

from rulekit._utils.cells import DistinctCells, is_text
from rulekit._utils.dates import is_date_column, read_dates
from rulekit._utils.values import as_numbers, fold, has_number_dtype
from rulekit.book.column_styles import ColumnStyle
from rulekit.errors import RulekitError, quoted, warn
from rulekit.io.tables.code_detection import (
    MAX_CODES,
    holds_quantities,
    may_be_mistyped_quantities,
    may_be_padded_quantities,
)
from rulekit.io.tables.grid import Grid, format_flag
from rulekit.io.tables.levels import RespellingLog, merge_spellings, to_integer_codes
from rulekit.io.tables.number_columns import (
    EXACT_INTEGER_LIMIT,
    ParsedColumn,
    choose_decimal_mark,
    convert_around_words,
    may_hold_numbers,
    read_numbers,
    to_integers_if_whole,
    warn_of_formula_errors,
)
from rulekit.io.tables.number_formats import is_numeric_text
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.styles import stored_number_style, text_number_style, text_style

_BOOLEANS = {"true": True, "false": False}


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
        if has_number_dtype(column):
            self.styles[str(column.name)] = stored_number_style(column, self.grid)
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
        cells = DistinctCells.from_column(column)
        return cells.expand_text(cells.raw)

    def to_category(self, column: pd.Series) -> pd.Series:
        cells = DistinctCells.from_column(column)
        levels = to_integer_codes(cells)
        if levels is None:
            levels = merge_spellings(cells)
        return self._to_text(cells, levels)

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
                f"codes. If they are quantities, pass {format_flag('--numeric', padded[0])}."
            )

    def _try_numbers(self, cells: DistinctCells) -> pd.Series | None:
        if not may_hold_numbers(cells):
            return None
        name = str(cells.column.name)
        parsed = ParsedColumn.from_cells(cells, self.grid.delimiter)
        if not holds_quantities(parsed, self.grid.source):
            if may_be_mistyped_quantities(parsed):
                self.mixed_column_names.append(name)
            elif may_be_padded_quantities(parsed):
                self.padded_column_names.append(name)
            return None
        extra_remedy = f", or pass {format_flag('--categorical', name)}"
        return self._read_numbers(parsed, extra_remedy)

    def _read_numbers(self, parsed: ParsedColumn, extra_remedy: str = "") -> pd.Series:
        mark = self.options.decimal or choose_decimal_mark(parsed, self.grid)
        values = read_numbers(parsed, mark, self.grid.source, extra_remedy)
        self.styles[str(parsed.cells.column.name)] = text_number_style(parsed, mark, self.grid)
        if parsed.is_formula_error.any():
            self.with_formula_errors.append(parsed)
        return pd.Series(to_integers_if_whole(values))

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
        self.respellings.add_levels(cells, levels)
        self.styles[str(cells.column.name)] = text_style(cells, levels)
        return cells.expand_text(levels)


def _try_booleans(cells: DistinctCells) -> pd.Series | None:
    if len(cells.raw) > MAX_CODES:
        return None
    booleans = [_BOOLEANS.get(fold(text)) for text in cells.stripped]
    is_boolean = np.array([boolean is not None for boolean in booleans])
    if not is_boolean.any() or not (is_boolean | cells.is_missing).all():
        return None
    values = pd.Series(cells.expand(np.array(booleans, object), None), dtype="boolean")
    return values if values.hasnans else values.astype(bool)


def _normalise_stored_numbers(column: pd.Series) -> pd.Series:
    """Convert a column that has a number dtype already to int64, float64 or, if need be, text."""
    if column.dtype == np.int64:
        return column
    if types.is_integer_dtype(column.dtype) and (column.abs() >= EXACT_INTEGER_LIMIT).any():
        # These are account numbers or the like, which a float would round.
        cells = DistinctCells.from_column(column)
        return cells.expand_text(cells.raw)
    return pd.Series(to_integers_if_whole(as_numbers(column).values), copy=False)
