"""Levels and names that differ only in how they were typed."""

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rulekit._utils.values import fold
from rulekit.errors import quoted, warn
from rulekit.io.tables.grid import Distinct, abridged

BOOLEANS = {"true": True, "false": False}
_WHOLE_CODE = r"(-?[0-9]+)(?:[.,]0{1,2})?"  # three zeros could be a thousand
_CODE = re.compile(r"-?(?:0|[1-9][0-9]*)[.,][0-9]+")


class Respellings:
    """Collects what was read under another spelling, for a single warning."""

    def __init__(self) -> None:
        self._headers: list[tuple[str, str]] = []
        self._levels: dict[str, tuple[str, str]] = {}

    def add_header(self, found: str, read_as: str) -> None:
        if found != read_as:
            self._headers.append((found, read_as))

    def add_levels(self, cells: Distinct, read_as: pd.Series) -> None:
        changed = np.flatnonzero((cells.raw != read_as) & (read_as != ""))
        for i in changed:
            found, level = cells.raw.iloc[i], read_as.iloc[i]
            if fold(found) == fold(level):
                self._levels[str(cells.column.name)] = (abridged(found), abridged(level))
                return

    def report(self, source: str) -> None:
        examples = []
        if self._headers:
            found, read_as = self._headers[0]
            more = f" (and {len(self._headers) - 1:,} more)" if len(self._headers) > 1 else ""
            examples.append(f'the header "{found}" was read as "{read_as}"{more}')
        if self._levels:
            (name, (found, read_as)), *others = self._levels.items()
            more = f" (likewise in {quoted((name for name, _ in others), 3)})" if others else ""
            examples.append(f'in column "{name}", "{found}" was read as "{read_as}"{more}')
        if examples:
            warn(
                f"{source}: letter case and outer spaces were ignored: {'; '.join(examples)}. "
                "Exports know only the book's own spellings, so clean the data at its source."
            )


def merged_levels(cells: Distinct) -> pd.Series:
    """Each distinct cell in the commonest spelling of its level."""
    texts = cells.texts
    # Identifiers are many and usually in one case, which is quick to see.
    if texts.equals(texts.str.upper()) or texts.equals(texts.str.lower()):
        return texts
    spellings = texts.tolist()
    folded = [fold(text) for text in spellings]
    if len(set(folded)) == len(folded):
        return texts
    counts = Counter[str]()
    for text, count in zip(spellings, cells.counts.tolist(), strict=True):
        counts[text] += count
    commonest = {fold(text): text for text, _ in reversed(counts.most_common())}
    return pd.Series([commonest[key] for key in folded], dtype=texts.dtype)


def whole_codes(cells: Distinct) -> pd.Series | None:
    """Codes such as 1.0 without their decimals, if the column holds nothing else."""
    if (cells.matching(_WHOLE_CODE) | cells.missing).all():
        return cells.texts.str.replace(r"[.,]0+$", "", regex=True)
    return None


def matched_levels(cells: Distinct, levels: Sequence[str]) -> pd.Series:
    """Each distinct cell in the spelling that `levels` has for it, if exactly one fits."""
    exact, keys = set(levels), Counter(map(_level_key, levels))
    near = {_level_key(level): level for level in levels if keys[_level_key(level)] == 1}
    matched = [
        raw if raw in exact else text if text in exact else near.get(_level_key(text), text)
        for raw, text in zip(cells.raw.tolist(), cells.texts.tolist(), strict=True)
    ]
    return pd.Series(matched, dtype=cells.texts.dtype)


def _level_key(text: str) -> str:
    key = fold(text)
    if whole := re.fullmatch(_WHOLE_CODE, key):
        return whole[1]
    return key.replace(",", ".") if _CODE.fullmatch(key) and key[-4:-3] != "," else key
