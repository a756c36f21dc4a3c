"""The schema describes a book's input columns and its outcome column."""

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
    """One input column of a book, which holds either numbers or the levels of a category.

    - `levels` are the known levels of a category. If it is `ordered`, their order has a meaning.
    - A `pooled` category also knows every level that is not listed, as "any other".
    - `knows_blanks` says that training had enough blanks for the rules to say where they go.
    - `special` are the codes in a numeric column that are not quantities, such as 999.
    - `unseen_codes` are special codes that training never had. They make any condition unknown.
    - `typical` is roughly the range of the middle 98% of the numbers in training.
    - `monotone` is the direction in which risk must move as the value rises.
    - `value_labels` pairs a level, or the text of a code, with the words to show for it.
    - `spellings` pairs each alternative spelling with the level that it counts as.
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
        """List each level followed by its other spellings, for engines that compare raw text."""
        spellings = []
        for level in levels:
            spellings.append(level)
            spellings += [spelling for spelling, meaning in self.spellings if meaning == level]
        return spellings

    def read(self, column: pd.Series) -> Cells:
        """Convert a table's column to the cells on which conditions are evaluated.

        An alternative spelling becomes its level, and an unseen code is marked as unreadable.
        """
        if self.kind == "category":
            return as_labels(column).respelt(dict(self.spellings))
        cells = as_numbers(column)
        if not self.unseen_codes:
            return cells
        is_unseen = np.isin(cells.values, self.unseen_codes)
        if not is_unseen.any():
            return cells
        is_unreadable = is_unseen if cells.text is None else is_unseen | cells.text
        return Numbers(np.where(is_unseen, np.nan, cells.values), text=is_unreadable)


@dataclass(frozen=True)
class Target:
    """The outcome column, and the `labels` that it held in training.

    If the user named a `bad` label, it and those in `also_bad` count as bad, and the rest as good.
    """

    name: str
    labels: tuple[Label, ...]
    bad: Label | None = None
    also_bad: tuple[Label, ...] = ()
    is_observed: bool = True  # false where a guide's scores stand in for outcomes

    @property
    def n_counted(self) -> int:
        """The length of each `Counts.rows`. With no observed outcome there is only a total."""
        return len(self.outcomes) if self.is_observed else 1

    @property
    def good_labels(self) -> list[Label]:
        bad = [spell(label) for label in (self.bad, *self.also_bad)]
        return [label for label in self.labels if spell(label) not in bad]

    @property
    def outcomes(self) -> tuple[Label, ...]:
        """The outcomes that a rule can predict: (good, bad) with a bad label, else every label."""
        if self.bad is None:
            return self.labels
        good_labels = self.good_labels
        good = good_labels[0] if len(good_labels) == 1 else f"not {spell(self.bad)}"
        return good, self.bad

    def outcome_of(self, decision: Decision) -> Label:
        """A rule that approves predicts the good label, and any other predicts the bad one."""
        good, bad = self.outcomes
        return good if decision == "approve" else bad

    def read(self, column: pd.Series) -> Indices:
        """Return each row's index into `outcomes`, or -1 for a blank. The shape is (n_rows,)."""
        cells = as_labels(column)
        outcome_index = {spell(label): index for index, label in enumerate(self.labels)}
        if self.bad is not None:
            good = [spell(label) for label in self.good_labels]
            outcome_index = {label: 0 if label in good else 1 for label in outcome_index}
        # A pandas Categorical may declare labels that no row has, and those do no harm.
        unexpected = [
            label
            for label, n_rows in zip(cells.spellings, cells.totals(), strict=True)
            if n_rows and label not in outcome_index
        ]
        if unexpected:
            raise RulekitError(
                f'Column "{self.name}" holds {quoted(unexpected)}, but the book was learned on '
                f"{quoted(outcome_index)}. Correct those cells, or empty them to leave the rows "
                "out."
            )
        index_by_code = [outcome_index.get(label, -1) for label in cells.spellings]
        return np.array([*index_by_code, -1])[cells.codes]  # a blank's -1 picks the last entry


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
