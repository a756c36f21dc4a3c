"""A column's cells as text, each distinct one held once, for the code that parses them."""

import re
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api import types

from rulekit._utils.near_matches import MISSING_MARKS
from rulekit._utils.values import Indices, Mask, is_number, spell

SAMPLE_ROWS = 1000
_FEW_CELLS = 200  # Python matches so many in less time than pandas takes to start


@dataclass(frozen=True)
class DistinctCells:
    """A column factorised into its distinct cells, so that each one is parsed only once.

    Masks and values that are computed from it have shape (n_distinct,), until `expand` turns them
    into shape (n_rows,).

    Attributes:
        column: The original column.
        codes: Each row's position in `raw`, or -1 for an empty cell. Shape (n_rows,).
        raw: The distinct cells as text, with their outer spaces. Shape (n_distinct,).
        stored_numbers: The text of the cells that the file stores as numbers. No decimal mark can
            change their values.
    """

    column: pd.Series
    codes: Indices
    raw: pd.Series
    stored_numbers: frozenset[str]

    @classmethod
    def from_column(cls, column: pd.Series) -> Self:
        if is_text(column):
            texts = column
            stored_numbers = frozenset[str]()
        else:
            cells = column.astype(object).where(column.notna(), None).tolist()
            texts = pd.Series(
                [None if cell is None else spell(cell) for cell in cells], dtype=object
            )
            stored_numbers = frozenset(compress(texts.tolist(), map(is_number, cells)))
        if _is_long_and_nearly_unique(texts):
            return cls(column, np.arange(len(texts)), texts.reset_index(drop=True), stored_numbers)
        codes, distinct = pd.factorize(texts)
        return cls(column, codes, pd.Series(distinct).astype(str), stored_numbers)

    @cached_property
    def stripped(self) -> pd.Series:
        """The cells without their outer spaces."""
        return self.raw.str.strip()

    @cached_property
    def counts(self) -> Indices:
        """The number of rows that hold each cell."""
        return np.bincount(self.codes + 1, minlength=len(self.raw) + 1)[1:]

    @cached_property
    def is_missing(self) -> Mask:
        """The cells that count as blank if the column holds numbers, dates or booleans."""
        return self.stripped.isin(["", *MISSING_MARKS]).to_numpy(bool)

    def count_rows(self, selected: Mask) -> int:
        """Count the rows that hold any of the selected cells."""
        return int(self.counts[selected].sum())

    def fullmatch(self, pattern: str) -> Mask:
        if len(self.raw) < _FEW_CELLS:
            texts = self.stripped.tolist()
            return np.array([re.fullmatch(pattern, text) is not None for text in texts], bool)
        return self.stripped.str.fullmatch(f"(?:{pattern})").to_numpy(bool)

    def expand(self, values: NDArray[Any], blank: object) -> NDArray[Any]:
        """Turn a value for each distinct cell into a value for each row."""
        # The code of an empty cell is -1, which selects the appended blank.
        return np.append(values, np.array([blank], values.dtype))[self.codes]

    def expand_text(self, texts: pd.Series) -> pd.Series:
        """Turn a text for each distinct cell into a column, in which "" becomes a blank."""
        rows = texts.where(texts != "").array.take(self.codes, allow_fill=True)
        return pd.Series(rows, index=self.column.index)

    def describe_first(self, source: str, selected: Mask) -> str:
        """Give the place and text of the first selected cell, as the opening of a message."""
        first = int(self.expand(selected, False).argmax())
        text = truncate(self.stripped.iloc[self.codes[first]])
        return f'{source}, row {self.column.index[first]}, column "{self.column.name}": "{text}"'


def _is_long_and_nearly_unique(column: pd.Series) -> bool:
    """Detect a column such as an identifier, whose few repeats are not worth factorising."""
    step = len(column) // SAMPLE_ROWS
    if step <= 10 or not column.head(SAMPLE_ROWS).is_unique:
        return False
    return column.iloc[::step].is_unique and not column.hasnans


def is_text(column: pd.Series) -> bool:
    return types.infer_dtype(column, skipna=True) == "string"


def is_filled(cell: Any) -> bool:
    return bool(cell.strip()) if isinstance(cell, str) else not pd.isna(cell)


def truncate(text: str, max_length: int = 60) -> str:
    return text if len(text) <= max_length else text[: max_length - 3] + "..."
