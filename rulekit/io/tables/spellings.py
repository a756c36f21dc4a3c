"""Carrying the spellings that `read_table` merged over to `learn`, in the table's `attrs`.

In a pooled column an unknown spelling is not referred, but passes as "any other". So the book
must know these spellings, or its exports would decide the training rows differently from how they
were counted.
"""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from rulekit._utils.values import fold, printable
from rulekit.io.tables.grid import DistinctCells
from rulekit.schema import Column

_ATTRS_KEY = "rulekit_spellings"
_MAX_CHARACTERS = 20_000  # for each column, so that its spellings fit in one cell of a workbook
_SEPARATOR_CHARACTERS = 4  # the allowance for punctuation around a spelling and its level


def collect_spellings(cells: DistinctCells, levels: pd.Series) -> dict[str, str]:
    """Map each spelling that was read as another to its level, given each distinct cell's level.

    The spellings of common levels come first, and the rest are dropped once the room is used up.
    """
    changed = np.flatnonzero((cells.raw != levels) & (levels != ""))
    if len(changed) == 0:
        return {}
    level_sizes = pd.Series(cells.counts).groupby(levels.to_numpy()).transform("sum").to_numpy()
    level_by_spelling = {}
    n_characters = 0
    for i in changed[np.argsort(-level_sizes[changed], kind="stable")]:
        spelling, level = cells.raw.iloc[i], levels.iloc[i]
        n_characters += len(spelling) + len(level) + _SEPARATOR_CHARACTERS
        if n_characters > _MAX_CHARACTERS:
            break
        if fold(spelling) == fold(level) and printable(spelling) == spelling:
            level_by_spelling[spelling] = level
    return level_by_spelling


def attach_spellings(table: pd.DataFrame, by_column: Mapping[str, Mapping[str, str]]) -> None:
    non_empty = {name: spellings for name, spellings in by_column.items() if spellings}
    if non_empty:
        # They are stored as text, because pandas copies `attrs` deeply in every operation.
        table.attrs[_ATTRS_KEY] = json.dumps(non_empty)


def kept_spellings(table: pd.DataFrame, column: Column) -> tuple[tuple[str, str], ...]:
    """Return (spelling, level) pairs for the column's levels, if `read_table` made the table."""
    level_by_spelling = json.loads(table.attrs.get(_ATTRS_KEY, "{}")).get(column.name, {})
    levels = set(column.levels)
    return tuple(
        (spelling, level)
        for spelling, level in sorted(level_by_spelling.items())
        if level in levels and spelling not in levels
    )
