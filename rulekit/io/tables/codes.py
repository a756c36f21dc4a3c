"""Whether a column with numbers in it holds quantities or codes."""

import numpy as np

from rulekit._utils.values import Mask
from rulekit.errors import RulekitError
from rulekit.io.tables.grid import flag_for
from rulekit.io.tables.numbers import Readings

FEW_CODES = 12  # more distinct numbers than this look like measurements
FEW_WORDS = 3  # this many words among measurements are ways to say "not known"
STRAY_SHARE = 0.05

_BAND = r"[0-9]+ ?\+|[<>≤≥]=? ?[0-9]+|[0-9]+ ?(?:-|–|to) ?[0-9]+|[0-9]+ (?:or|and) [a-z]+"
ZIP_PLUS_FOUR = r"[0-9]{5}-[0-9]{4}"


def holds_quantities(readings: Readings, source: str) -> bool:
    """True also when some cells are not numbers, if those look like slips rather than levels."""
    cells, numeric = readings.cells, readings.numeric
    words = ~numeric & ~cells.missing & ~readings.formula_errors
    if not numeric.any():
        return not words.any() and bool(readings.formula_errors.any() or (cells.texts == "").all())
    digits = cells.matching("[0-9]+")
    if (digits == numeric).all() and _are_identifiers(readings, words, source):
        return False
    if not words.any():
        return True
    most_are_numbers = readings.count(numeric) > readings.count(words)
    if numeric.sum() > FEW_CODES or (
        most_are_numbers and not cells.matching("-?[0-9]+")[numeric].all()
    ):
        return bool(words.sum() <= FEW_WORDS) or _are_stray(readings, words)
    return (
        most_are_numbers and _are_stray(readings, words) and not cells.matching(_BAND)[words].all()
    )


def _are_stray(readings: Readings, odd: Mask) -> bool:
    return readings.count(odd) <= max(1, STRAY_SHARE * readings.count(readings.numeric))


def _are_identifiers(readings: Readings, words: Mask, source: str) -> bool:
    """For a column whose numbers are all bare digits: branch codes, postcodes, account numbers."""
    cells, numeric = readings.cells, readings.numeric
    lengths = np.unique(cells.texts[numeric].str.len())
    if lengths[-1] > 15 or cells.matching(ZIP_PLUS_FOUR).any():
        return True
    padded = cells.matching("0[0-9]+")
    if not padded.any():
        return len(lengths) == 1 and bool(words.sum() > FEW_WORDS)
    if len(lengths) > 1 and numeric.sum() > FEW_CODES and readings.count(padded) == 1:
        raise RulekitError(
            f"{cells.cite(source, padded)} starts with a zero, like a code, but the other "
            f"{readings.count(numeric) - 1:,} values look like numbers. Correct the cell, or pass "
            f"{flag_for('--categorical', cells.column.name)}."
        )
    return True
