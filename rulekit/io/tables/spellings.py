"""The spellings that were merged while a table was read, kept with it for `learn`.

In a pooled column an unknown spelling is not referred, but passes as "any other". So the book
must know them, or its exports would decide the bank's own rows otherwise than it was counted.
"""

import json
from collections.abc import Mapping

import numpy as np
import pandas as pd

from rulekit._utils.values import fold, printable
from rulekit.io.tables.grid import Distinct
from rulekit.schema import Column

_KEY = "rulekit_spellings"
_MOST_CHARACTERS = 20_000  # a column's, so that they fit in one cell of a workbook


def merged_spellings(cells: Distinct, levels: pd.Series) -> dict[str, str]:
    """Each cell's spelling that was read as another, with that level. Common levels come first."""
    changed = np.flatnonzero((cells.raw != levels) & (levels != ""))
    if not len(changed):
        return {}
    sizes = pd.Series(cells.counts).groupby(levels.to_numpy()).transform("sum").to_numpy()
    found, room = {}, _MOST_CHARACTERS
    for at in changed[np.argsort(-sizes[changed], kind="stable")]:
        spelling, level = cells.raw.iloc[at], levels.iloc[at]
        if (room := room - len(spelling) - len(level) - 4) < 0:
            break
        if fold(spelling) == fold(level) and printable(spelling) == spelling:
            found[spelling] = level
    return found


def keep_with(table: pd.DataFrame, spellings: Mapping[str, Mapping[str, str]]) -> None:
    if any(spellings.values()):
        # As text, because pandas copies `attrs` deeply at every step.
        table.attrs[_KEY] = json.dumps({name: each for name, each in spellings.items() if each})


def kept_spellings(table: pd.DataFrame, column: Column) -> tuple[tuple[str, str], ...]:
    """Those of the column's levels, if the table came from `read_table`."""
    found = json.loads(table.attrs.get(_KEY, "{}")).get(column.name, {})
    known = set(column.levels)
    return tuple(sorted((a, b) for a, b in found.items() if b in known and a not in known))
