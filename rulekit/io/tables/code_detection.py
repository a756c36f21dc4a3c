"""Deciding whether a column with numbers in it holds quantities or codes."""

import numpy as np

from rulekit._utils.values import Mask
from rulekit.errors import RulekitError
from rulekit.io.tables.grid import format_flag
from rulekit.io.tables.number_columns import INTEGER, ParsedColumn

MAX_CODES = 12  # more distinct numbers than this look like measurements
_MAX_UNKNOWN_WORDS = 3  # up to this many distinct words among measurements mean "not known"
_MAX_TYPO_SHARE = 0.05
_LONG_INTEGER = "-?[0-9]{16,}"  # an account number or a hash, which a float would round

# A band of values, such as "5+", "<1", "2-4" or "3 or more".
_BAND = r"[0-9]+ ?\+|[<>≤≥]=? ?[0-9]+|[0-9]+ ?(?:-|–|to) ?[0-9]+|[0-9]+ (?:or|and) [a-z]+"
_ZIP_PLUS_FOUR = r"[0-9]{5}-[0-9]{4}"


def holds_quantities(parsed: ParsedColumn, source: str) -> bool:
    """Tell whether a column should be read as numbers rather than as categories.

    This is also true if some cells are words, provided that they look like typos and not levels.
    """
    cells, is_number = parsed.cells, parsed.is_number
    is_word = ~is_number & ~cells.is_missing & ~parsed.is_formula_error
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
    looks_measured = is_number.sum() > MAX_CODES or (
        is_mostly_numbers and not cells.fullmatch(INTEGER)[is_number].all()
    )
    if looks_measured:
        return bool(is_word.sum() <= _MAX_UNKNOWN_WORDS) or words_are_rare
    # A few whole numbers with bands, such as 1, 2 and "3 or more", are levels.
    return is_mostly_numbers and words_are_rare and not cells.fullmatch(_BAND)[is_word].all()


def may_be_mistyped_quantities(parsed: ParsedColumn) -> bool:
    """Tell whether a column read as categories has many distinct numbers, and fewer words."""
    cells, is_number = parsed.cells, parsed.is_number
    is_word = ~(is_number | cells.is_missing | cells.fullmatch(_ZIP_PLUS_FOUR))
    if is_number.sum() <= MAX_CODES:
        return False
    return 0 < cells.count_rows(is_word) < cells.count_rows(is_number)


def may_be_padded_quantities(parsed: ParsedColumn) -> bool:
    """Tell whether padded numbers are unlike codes: they count from 0, or outgrow the padding."""
    cells = parsed.cells
    is_padded = cells.fullmatch("0[0-9]+")
    if not is_padded.any() or not (parsed.is_number | cells.is_missing).all():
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
    if len(lengths) > 1 and is_number.sum() > MAX_CODES and cells.count_rows(is_zero_padded) == 1:
        raise RulekitError(
            f"{cells.describe_first(source, is_zero_padded)} starts with a zero, like a code, but "
            f"the other {cells.count_rows(is_number) - 1:,} values look like numbers. "
            f"Correct the cell, or pass {format_flag('--categorical', cells.column.name)} or "
            f"{format_flag('--numeric', cells.column.name)}."
        )
    return True
