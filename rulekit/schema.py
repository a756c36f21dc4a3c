"""What a book knows about its columns and its outcome."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from rulekit.errors import RulekitError, quoted
from rulekit.values import Cells, Indices, as_labels, as_numbers, spell

Label = str | int | float | bool
Direction = Literal["up", "down"]


@dataclass(frozen=True)
class Column:
    """One input of a book.

    `levels` are the known levels of a category. If it is `pooled`, every other level is known
    too, as "any other". `special` are a number's codes that are not quantities.
    `value_labels` pairs a level, or a code's spelling, with the words to show for it.
    """

    name: str
    kind: Literal["number", "category"]
    levels: tuple[str, ...] = ()
    ordered: bool = False
    pooled: bool = False
    knows_blanks: bool = False
    special: tuple[float, ...] = ()
    monotone: Direction | None = None
    label: str = ""
    unit: str = ""
    value_labels: tuple[tuple[str, str], ...] = ()

    @property
    def title(self) -> str:
        return self.label or self.name

    def read(self, column: pd.Series) -> Cells:
        return as_numbers(column) if self.kind == "number" else as_labels(column)


@dataclass(frozen=True)
class Target:
    """The outcome column, the labels that it held in training, and the bad one if named."""

    name: str
    labels: tuple[Label, ...]
    bad: Label | None = None

    @property
    def outcomes(self) -> tuple[Label, ...]:
        """What a rule can predict: (good, bad) with a bad label, otherwise every label."""
        if self.bad is None:
            return self.labels
        others = [label for label in self.labels if spell(label) != spell(self.bad)]
        return (others[0] if len(others) == 1 else f"not {spell(self.bad)}", self.bad)

    def read(self, column: pd.Series) -> Indices:
        """Each row's position in `outcomes`, or -1 where it has no outcome."""
        cells = as_labels(column)
        position = {spell(label): i for i, label in enumerate(self.labels)}
        if self.bad is not None:
            position = {each: int(each == spell(self.bad)) for each in position}
        present = [each for each, n in zip(cells.spellings, cells.totals(), strict=True) if n]
        strange = [each for each in present if each not in position]
        if strange:
            raise RulekitError(
                f'Column "{self.name}" holds {quoted(strange)}, but the book was learned on '
                f"{quoted(position)}. Correct those cells, or empty them to leave the rows out."
            )
        return np.array([position.get(each, -1) for each in cells.spellings] + [-1])[cells.codes]


@dataclass(frozen=True)
class Schema:
    """The columns that rules may use, the outcome, and the column of row weights if any.

    `spare` columns were kept out of learning, and are there for rules written by hand.
    """

    columns: tuple[Column, ...]
    target: Target
    weight: str | None = None
    weights_are_counts: bool = False
    spare: tuple[Column, ...] = ()

    def __getitem__(self, name: str) -> Column:
        for column in (*self.columns, *self.spare):
            if column.name == name:
                return column
        raise KeyError(name)
