"""A table as its file holds it, before any column is given a kind."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from rulekit._utils.values import Indices, Mask, is_number, spell

SAMPLE_ROWS = 1000

# What databases, statistics packages and people write for a missing number or date.
MISSING_MARKS = frozenset(
    spelling
    for mark in (
        *("NA", "N/A", "N.A.", "#N/A", "#NA", "<NA>", "NaN", "NaT", "Null", "(Null)", "None"),
        *("Missing", "(Blank)", "\\N", ".", "..", "?", "-", "--", "–", "—"),
    )
    for spelling in (mark, mark.lower(), mark.upper())
)


@dataclass(frozen=True)
class Grid:
    """`body` has a column for each of `headers`, and the row numbers that the user sees as index.

    `source` names the file in messages. `decimal` is its decimal mark, if that is known. `stored`
    is a Parquet file's Arrow table, whose types pandas cannot all keep.
    """

    source: str
    headers: list[str]
    body: pd.DataFrame
    delimiter: str | None = None
    decimal: str | None = None
    stored: Any = None

    def column(self, position: int, name: str) -> pd.Series:
        return self.body.iloc[:, position].rename(name)


@dataclass(frozen=True)
class Distinct:
    """A column's distinct cells as text, so that each is interpreted once.

    `codes` index `raw`, and -1 is an empty cell. `stored_numbers` spells those cells that the
    file holds as numbers, which no decimal mark can change.
    """

    column: pd.Series
    codes: Indices
    raw: pd.Series
    stored_numbers: frozenset[str]

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        spelt, stored = column, frozenset[str]()
        if not is_text(column):
            cells = column.astype(object).where(column.notna(), None).tolist()
            spelt = pd.Series([None if c is None else spell(c) for c in cells], dtype=object)
            stored = frozenset(spell(cell) for cell in cells if is_number(cell))
        if _hardly_repeats(spelt):
            return cls(column, np.arange(len(spelt)), spelt.reset_index(drop=True), stored)
        codes, distinct = pd.factorize(spelt)
        return cls(column, codes, pd.Series(distinct).astype(str), stored)

    @cached_property
    def texts(self) -> pd.Series:
        """The cells without their outer spaces."""
        return self.raw.str.strip()

    @cached_property
    def counts(self) -> Indices:
        return np.bincount(self.codes + 1, minlength=len(self.raw) + 1)[1:]

    @cached_property
    def missing(self) -> Mask:
        """What is blank if the column holds numbers, dates or booleans."""
        return self.texts.isin(["", *MISSING_MARKS]).to_numpy(bool)

    def matching(self, pattern: str) -> Mask:
        return self.texts.str.fullmatch(f"(?:{pattern})").to_numpy(bool)

    def spread(self, values: NDArray[Any], blank: object) -> NDArray[Any]:
        """Turn a value for each distinct cell into a value for each row."""
        return np.append(values, np.array([blank], values.dtype))[self.codes]

    def spread_text(self, texts: pd.Series) -> pd.Series:
        """The same for text, where the empty string becomes a blank."""
        rows = texts.where(texts != "").array.take(self.codes, allow_fill=True)
        return pd.Series(rows, index=self.column.index)

    def cite(self, source: str, among: Mask) -> str:
        """Open a message with the place and text of the first cell that is `among` these."""
        first = int(self.spread(among, False).argmax())
        text = abridged(self.texts.iloc[self.codes[first]])
        return f'{source}, row {self.column.index[first]}, column "{self.column.name}": "{text}"'


def _hardly_repeats(column: pd.Series) -> bool:
    """As with identifiers, whose few repeats are not worth the search."""
    step = len(column) // SAMPLE_ROWS
    if step <= 10 or not column.head(SAMPLE_ROWS).is_unique:
        return False
    return column.iloc[::step].is_unique and not column.hasnans


def is_text(column: pd.Series) -> bool:
    return types.infer_dtype(column, skipna=True) == "string"


def is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else not pd.isna(cell)


def abridged(text: str, most: int = 60) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def flag_for(flag: str, name: object) -> str:
    """An option with a column's name, as it would be typed."""
    return f"{flag} {name}" if str(name).isidentifier() else f'{flag} "{name}"'
