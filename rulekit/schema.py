"""What a book knows about its columns and its outcome."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from rulekit._utils.values import Cells, Indices, Numbers, as_labels, as_numbers, spell
from rulekit.errors import RulekitError, quoted

Decision = Literal["approve", "refer", "decline"]
Label = str | int | float | bool
Direction = Literal["up", "down"]


@dataclass(frozen=True)
class Column:
    """One input of a book.

    `levels` are the known levels of a category. If it is `pooled`, every other level is known
    too, as "any other". `spellings` pairs another spelling with the level that it counts as.
    `special` are a number's codes that are not quantities.
    `unseen_codes` are such codes that training never had, and make any condition unknown.
    `typical` is roughly the range of the middle 98% of training's numbers.
    `value_labels` pairs a level, or a code's spelling, with the words to show for it.
    """

    name: str
    kind: Literal["number", "category"]
    levels: tuple[str, ...] = ()
    ordered: bool = False
    pooled: bool = False
    knows_blanks: bool = False
    special: tuple[float, ...] = ()
    unseen_codes: tuple[float, ...] = ()
    typical: tuple[float, float] | None = None
    monotone: Direction | None = None
    label: str = ""
    unit: str = ""
    value_labels: tuple[tuple[str, str], ...] = ()
    spellings: tuple[tuple[str, str], ...] = ()

    @property
    def title(self) -> str:
        return self.label or self.name

    def spellings_of(self, levels: Iterable[str]) -> list[str]:
        """Give each level, and after it its other spellings, for engines that respell nothing."""
        spellings = []
        for level in levels:
            spellings += [level, *(other for other, meant in self.spellings if meant == level)]
        return spellings

    def read(self, column: pd.Series) -> Cells:
        if self.kind == "category":
            return as_labels(column).respelt(dict(self.spellings))
        cells = as_numbers(column)
        if not self.unseen_codes or not (unseen := np.isin(cells.values, self.unseen_codes)).any():
            return cells
        unreadable = unseen if cells.text is None else unseen | cells.text
        return Numbers(np.where(unseen, np.nan, cells.values), unreadable)


@dataclass(frozen=True)
class Target:
    """The outcome column, the labels that it held in training, and the bad ones if named."""

    name: str
    labels: tuple[Label, ...]
    bad: Label | None = None
    also_bad: tuple[Label, ...] = ()
    is_observed: bool = True  # false where a guide's scores stand in for outcomes

    @property
    def n_counted(self) -> int:
        """How many outcomes rows are counted by."""
        return len(self.outcomes) if self.is_observed else 1

    @property
    def good_labels(self) -> list[Label]:
        bad = [spell(label) for label in (self.bad, *self.also_bad)]
        return [label for label in self.labels if spell(label) not in bad]

    @property
    def outcomes(self) -> tuple[Label, ...]:
        """What a rule can predict: (good, bad) with a bad label, otherwise every label."""
        if self.bad is None:
            return self.labels
        others = self.good_labels
        return (others[0] if len(others) == 1 else f"not {spell(self.bad)}", self.bad)

    def outcome_of(self, decision: Decision) -> Label:
        """A rule that approves predicts the good label, and any other predicts the bad one."""
        good, bad = self.outcomes
        return good if decision == "approve" else bad

    def read(self, column: pd.Series) -> Indices:
        """Each row's position in `outcomes`, or -1 where it has no outcome."""
        cells = as_labels(column)
        position = {spell(label): i for i, label in enumerate(self.labels)}
        if self.bad is not None:
            good = [spell(label) for label in self.good_labels]
            position = {each: int(each not in good) for each in position}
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
    `exposure` is the column with each loan's amount, from which profit is counted.
    """

    columns: tuple[Column, ...]
    target: Target
    weight: str | None = None
    weights_are_counts: bool = False
    spare: tuple[Column, ...] = ()
    exposure: str | None = None

    def __getitem__(self, name: str) -> Column:
        for column in (*self.columns, *self.spare):
            if column.name == name:
                return column
        raise KeyError(name)
