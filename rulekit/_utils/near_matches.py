"""What counts as nearly the same level, and as a way of writing "no value".

Every engine repeats these steps, and saved books decide by them, so they belong to the format.
"""

from collections.abc import Iterable

# What databases, statistics packages and people write for a missing value.
MISSING_MARKS = frozenset(
    spelling
    for mark in (
        *("NA", "N/A", "N.A.", "#N/A", "#NA", "<NA>", "NaN", "NaT", "Null", "(Null)", "None"),
        *("Missing", "(Blank)", "\\N", ".", "..", "?", "-", "--", "–", "—"),
    )
    for spelling in (mark, mark.lower(), mark.upper())
)
# In a category, a lone space is a blank too: some databases cannot store an empty text.
BLANK_LEVELS = (" ", *sorted(MISSING_MARKS))
# What a failed formula leaves in a cell. An open column takes none of these as a level.
FAILED_FORMULAS = ("#VALUE!", "#REF!", "#NAME?", "#DIV/0!", "#NUM!", "#NULL!", "#MISSING!")

# Spaces are dropped, and the three letters that engines put into lower case in different ways are
# settled first.
REPLACEMENTS = {
    " ": "",
    "\u00a0": "",
    "\t": "",
    "\r": "",
    "\n": "",
    "İ": "i",
    "Σ": "σ",
    "ς": "σ",
}
_TRANSLATION = str.maketrans(REPLACEMENTS)
# A code that has been through a column of floats ends like this.
FLOAT_ENDING = ".0"


def near_key(level: str) -> str:
    """Give a key that two levels share if they differ only in case, spaces or leading zeros."""
    return level.translate(_TRANSLATION).lower().lstrip("0")


def levels_by_near_key(levels: Iterable[str]) -> dict[str, str]:
    """Map the key of each near match of these levels to the first level that it resembles."""
    level_by_key: dict[str, str] = {}
    for level in levels:
        key = near_key(level)
        level_by_key.setdefault(key, level)
        level_by_key.setdefault(key + FLOAT_ENDING, level)
    return level_by_key


# The keys of the texts that are no level of any column, unless training had them.
NON_LEVEL_KEYS = tuple(dict.fromkeys(map(near_key, (*BLANK_LEVELS, *FAILED_FORMULAS))))
