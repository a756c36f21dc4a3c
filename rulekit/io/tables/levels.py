"""Matching up levels that differ only in how they were typed, and warning about it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from statistics import mode

import pandas as pd

from rulekit._utils.cells import DistinctCells, truncate
from rulekit._utils.values import fold
from rulekit.errors import quoted, warn

_INTEGER_CODE = r"(-?[0-9]+)(?:[.,]0{1,2})?"  # three zeros could be a thousand
_DECIMAL_CODE = re.compile(r"-?(?:0|[1-9][0-9]*)[.,](?P<decimals>[0-9]+)")


class RespellingLog:
    """Collects the headers and levels that were read under another spelling, for one warning."""

    def __init__(self) -> None:
        # Each pair is the spelling in the file and the spelling that it was read as.
        self._headers: list[tuple[str, str]] = []
        self._example_by_column: dict[str, tuple[str, str]] = {}
        self._lost_zeros: dict[str, tuple[str, str]] = {}

    def add_header(self, written: str, read_as: str) -> None:
        if written != read_as:
            self._headers.append((written, read_as))

    def add_levels(self, cells: DistinctCells, levels: pd.Series) -> dict[str, str]:
        """Give the level of each cell that differs from it, and note an example for the warning."""
        name = str(cells.column.name)
        is_changed = (cells.raw != levels) & (levels != "")
        spellings = dict(zip(cells.raw[is_changed], levels[is_changed], strict=True))
        for written, read_as in spellings.items():
            example, digits = (truncate(written), truncate(read_as)), _matching_key(written)
            if fold(written) == fold(read_as):
                self._example_by_column.setdefault(name, example)
            elif read_as.isdigit() and digits != read_as and digits.zfill(len(read_as)) == read_as:
                self._lost_zeros.setdefault(name, example)
        return spellings

    def report(self, source: str) -> None:
        for name, (written, read_as) in self._lost_zeros.items():
            warn(
                f'{source}: codes in column "{name}" have lost their leading zeros, so "{written}" '
                f'was read as "{read_as}". Exports do not restore them: store the column as text.'
            )
        examples = []
        if self._headers:
            written, read_as = self._headers[0]
            more = f" (and {len(self._headers) - 1:,} more)" if len(self._headers) > 1 else ""
            examples.append(f'the header "{written}" was read as "{read_as}"{more}')
        if self._example_by_column:
            name, *other_names = self._example_by_column
            written, read_as = self._example_by_column[name]
            more = f" (likewise in {quoted(other_names, 3)})" if other_names else ""
            examples.append(f'in column "{name}", "{written}" was read as "{read_as}"{more}')
        if examples:
            warn(
                f"{source}: letter case and outer spaces were ignored: {'; '.join(examples)}. "
                "Exports know only the book's own spellings, so clean the data at its source."
            )


def merge_spellings(cells: DistinctCells) -> pd.Series:
    """Give each distinct cell the commonest spelling among those that differ only in case."""
    stripped = cells.stripped
    # Identifiers are many and usually all in one case, which is quick to check.
    has_one_case = stripped.equals(stripped.str.upper()) or stripped.equals(stripped.str.lower())
    if has_one_case and not stripped.str.contains("[^ -~]").any():
        return stripped
    keys = stripped.map(fold)
    if keys.is_unique:
        return stripped
    n_rows = pd.Series(cells.counts).groupby(stripped).transform("sum")
    commonest = n_rows.groupby(keys).transform("idxmax")
    return stripped.iloc[commonest.to_numpy(int)].reset_index(drop=True)


def as_codes_or_levels(cells: DistinctCells) -> pd.Series:
    """Rewrite codes such as 1.0 as 1, if the column holds nothing else."""
    if (cells.fullmatch(_INTEGER_CODE) | cells.is_missing).all():
        return cells.stripped.str.replace(r"[.,]0+$", "", regex=True)
    return merge_spellings(cells)


def match_levels(cells: DistinctCells, levels: Sequence[str]) -> pd.Series:
    """Give each distinct cell the spelling that it has in `levels`, if exactly one level fits."""
    # 1001 is read as 01001, if that is the usual width of the column's codes.
    codes = [level for level in levels if level.isascii() and level.isdigit()]
    width = mode(map(len, codes)) if codes else 0
    level_by_key = {code.lstrip("0") or "0": code for code in codes if len(code) == width}
    level_by_key |= unambiguous((_matching_key(level), level) for level in levels)
    exact_levels, matched = set(levels), []
    for raw, stripped in zip(cells.raw.tolist(), cells.stripped.tolist(), strict=True):
        text = raw if raw in exact_levels else stripped
        is_exact = text in exact_levels
        matched.append(text if is_exact else level_by_key.get(_matching_key(text), text))
    return pd.Series(matched, dtype=cells.stripped.dtype)


def unambiguous(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Make a dict of the pairs whose key occurs once."""
    listed = list(pairs)
    n_uses = Counter(key for key, _ in listed)
    return {key: value for key, value in listed if n_uses[key] == 1}


def _matching_key(text: str) -> str:
    """Return a key that is the same for "Rent" and "RENT ", for 1.0 and 1, and for 1,5 and 1.5."""
    key = fold(text)
    if integer := re.fullmatch(_INTEGER_CODE, key):
        return integer[1]
    decimal = _DECIMAL_CODE.fullmatch(key)
    if decimal and len(decimal["decimals"]) != 3:  # the comma in 1,500 could mark thousands
        return key.replace(",", ".")
    return key
