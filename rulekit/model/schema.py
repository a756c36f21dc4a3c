"""The schema describes a book's input columns and its outcome column."""

import math
import zlib
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import pandas as pd

from rulekit._utils.arithmetic import Formula
from rulekit._utils.near_matches import BLANK_LEVELS, NON_LEVEL_KEYS, levels_by_near_key, near_key
from rulekit._utils.values import (
    Cells,
    Floats,
    Indices,
    Labels,
    Mask,
    Numbers,
    as_labels,
    as_numbers,
    named_columns,
    spell,
)
from rulekit.errors import RulekitError, quoted

Decision = Literal["approve", "refer", "decline"]
Label = str | int | float | bool
Direction = Literal["up", "down"]
Limits = tuple[float | None, float | None]  # the lowest and the highest, where None is no limit
NO_LIMITS: Limits = (None, None)

# Every engine reads a value that a screened column refuses as this level, which no rule knows.
UNKNOWN_LEVEL = "rulekit:unknown"
# A derived column has this value where a part is unreadable, and so has other text among words.
UNKNOWN_NUMBER = -987654321.125
LARGEST_PART = 1e100  # a larger part, such as infinity, is unreadable
MOST_PLACES = 3  # the `places` of a `NumberFormat` go no higher
_FIRST_WORD_CODE = -9e11


def word_code(word: str) -> float:
    """Give the special code that stands for a word among numbers. It is the same in every book."""
    return _FIRST_WORD_CODE - zlib.crc32(word.encode(errors="replace"))


@dataclass(frozen=True)
class NumberFormat:
    """What a numeric column looked like in training, by which later cells are read.

    - `extent` holds every quantity in training. Its ends are rounded outwards to one digit.
    - `places` is the most decimals that a value had, where 3 stands for three or more.
    - `symbol` is the percent sign or the currency that the file's cells had.
    - `decimal` is their decimal mark, unless they had none or were those of a plain CSV file.
    - `fractions` is the share of its quantities, zeros aside, that lay between 0 and 1.
    """

    extent: tuple[float, float]
    places: int
    symbol: str = ""
    decimal: Literal[".", ","] | None = None
    fractions: float | None = None

    @property
    def size(self) -> float:
        """The greatest absolute value in the extent."""
        return max(map(abs, self.extent))


@dataclass(frozen=True)
class Column:
    """One input column of a book, which holds either numbers or the levels of a category.

    The fields are flat, because book.json stores them so, and a sign-off's digest covers them.

    Any column:

    - `label` and `unit` are shown to readers. `value_labels` pairs a level, or the text of a code,
      with the words to show for it.
    - `knows_blanks` says that training had enough blanks for the rules to say where they go.
    - `monotone` is the direction in which risk must move as the value rises.

    A number:

    - `special` are the codes that are not quantities, such as 999. `words` pairs each word that
      the column may hold, such as New, with its code among them. `unseen_codes` are special codes
      that training never had, and they make any condition unknown.
    - `accepted_range` holds the numbers that the rules decide. Any other number is unknown.
    - `typical` is roughly the range of the middle 98% of the numbers in training.
    - `format` says how the numbers were written in training, if that is known.
    - `cuts` are the only places where learning may cut, if the user has set any.
    - A *derived* column has a `formula`, by which it is calculated from others, its *parts*.

    A category:

    - `levels` are the known levels. `rare_levels` are known too, but were too rare to name, and
      count as "any other". `spellings` pairs each other spelling with the level that it counts as.
    - A `pooled` category is *open*: it takes a level that it has never seen as "any other".
    - A `screened` category reads marks such as NULL as blanks and, if it is open, refuses a near
      match of one of its levels. Learning screens every column of many levels.
    - If it is `ordered`, the levels' order has a meaning, except for those `outside_order`, such
      as n/a. `order_inferred` says that the order was read from the levels' text, and not given.
    - `groups` are sets of levels that learning must keep together.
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
    rare_levels: tuple[str, ...] = ()
    screened: bool = False
    format: NumberFormat | None = None
    formula: Formula | None = None
    order_inferred: bool = False
    outside_order: tuple[str, ...] = ()
    cuts: tuple[float, ...] | None = None
    groups: tuple[tuple[str, ...], ...] = ()
    accepted_range: Limits | None = None
    words: tuple[tuple[str, float], ...] = ()

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def known_levels(self) -> tuple[str, ...]:
        return (*self.levels, *self.rare_levels)

    @property
    def ranked_levels(self) -> tuple[str, ...]:
        """The levels that have a place in the column's order, from the lowest."""
        if not self.ordered:
            return ()
        return tuple(level for level in self.levels if level not in self.outside_order)

    @property
    def unknown_codes(self) -> tuple[float, ...]:
        """The numbers that make any condition unknown."""
        is_calculated = self.formula or self.words
        return (*self.unseen_codes, UNKNOWN_NUMBER) if is_calculated else self.unseen_codes

    @property
    def has_other(self) -> bool:
        """Whether some levels have no name in the rules, and count as "any other"."""
        return self.pooled or bool(self.rare_levels)

    @property
    def blank_marks(self) -> tuple[str, ...]:
        """The texts that a screened column reads as blank. NA is none if it is Namibia."""
        known_keys = set(map(near_key, self.known_levels))
        return tuple(mark for mark in BLANK_LEVELS if near_key(mark) not in known_keys)

    @property
    def near_keys(self) -> tuple[str, ...]:
        """The keys of the new levels that an open, screened column refuses."""
        return tuple(levels_by_near_key([*self.levels, *NON_LEVEL_KEYS]))

    @property
    def accepted(self) -> tuple[float, float]:
        """The ends of the accepted range, which are infinite where there is no limit.

        A column that states no range has limits only if it holds percentages.
        """
        if self.accepted_range is None and self.format and self.format.symbol == "%":
            size = max(self.format.size, 1.0)
            return -size, size
        low, high = self.accepted_range or NO_LIMITS
        return -math.inf if low is None else low, math.inf if high is None else high

    @property
    def accepted_as_part(self) -> tuple[float, float]:
        """The finite range of the numbers from which a derived column is calculated."""
        low, high = self.accepted
        return max(low, -LARGEST_PART), min(high, LARGEST_PART)

    @property
    def unlimited(self) -> Self:
        return replace(self, accepted_range=NO_LIMITS) if self.accepted_range else self

    def as_given(self, code: float) -> float | str:
        """Give a number as the data has it, which for the code of a word is that word."""
        return next((word for word, each in self.words if each == code), code)

    def naming(self, levels: Iterable[str]) -> Self:
        """Give a copy of the column that has these among its `levels`."""
        added = set(levels).difference(self.levels)
        unplaced = sorted(added) if self.order_inferred else []
        return replace(
            self,
            levels=(*self.levels, *sorted(added)),
            outside_order=(*self.outside_order, *unplaced),
            rare_levels=tuple(level for level in self.rare_levels if level not in added),
            spellings=tuple(pair for pair in self.spellings if pair[0] not in added),
        )

    def spellings_of(self, levels: Iterable[str]) -> list[str]:
        """List each level followed by its other spellings, for engines that compare raw text."""
        spellings = []
        for level in levels:
            spellings.append(level)
            spellings += [spelling for spelling, meaning in self.spellings if meaning == level]
        return spellings

    def read(self, column: pd.Series) -> Cells:
        """Convert a table's column to the cells on which conditions are evaluated.

        An alternative spelling becomes its level. A refused level becomes `UNKNOWN_LEVEL`, and an
        unknown code is marked as unreadable.
        """
        if self.kind == "number":
            return self._without_unknown_codes(as_numbers(column, self.words))
        labels = as_labels(column).respelt(dict(self.spellings))
        return self._screen(labels) if self.screened else labels

    def is_beyond(self, values: Floats) -> Mask:
        """Mark the quantities that lie outside the accepted range."""
        low, high = self.accepted
        beyond: Mask = (values < low) | (values > high)
        return beyond & ~np.isin(values, self.special) if self.special else beyond

    def _screen(self, labels: Labels) -> Labels:
        unlisted = set(labels.spellings).difference(self.known_levels)
        if not unlisted:
            return labels
        refused = unlisted
        if self.pooled:
            near_keys = set(self.near_keys)
            refused = {level for level in unlisted if near_key(level) in near_keys}
        read_as = dict.fromkeys(refused, UNKNOWN_LEVEL)
        if not unlisted.isdisjoint(BLANK_LEVELS):
            read_as |= dict.fromkeys(self.blank_marks, "")
        return labels.respelt(read_as)

    def _without_unknown_codes(self, cells: Numbers) -> Numbers:
        if not self.unknown_codes:
            return cells
        is_unknown = np.isin(cells.values, self.unknown_codes)
        if not is_unknown.any():
            return cells
        is_unreadable = is_unknown if cells.text is None else is_unknown | cells.text
        return Numbers(np.where(is_unknown, np.nan, cells.values), text=is_unreadable)


@dataclass(frozen=True)
class Target:
    """The outcome column, and the `labels` that it held in training.

    If the user named a `bad` label, it and those in `also_bad` count as bad, and the rest as good.
    `undecided` labels are not among the `labels`, and mark loans that have no outcome yet.
    """

    name: str
    labels: tuple[Label, ...]
    bad: Label | None = None
    also_bad: tuple[Label, ...] = ()
    is_observed: bool = True  # false where a guide's scores stand in for outcomes
    undecided: tuple[Label, ...] = ()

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
        outcome_index |= dict.fromkeys(map(spell, self.undecided), -1)
        # A pandas Categorical may declare labels that no row has, and those do no harm.
        unexpected = [
            label
            for label, n_rows in cells.totals_by_level().items()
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
    `exposure` is the column with each loan's amount, from which profit is counted. A bad loan
    lost the amount in `loss_column`, or else the share `loss_rate` of its exposure.
    """

    columns: tuple[Column, ...]
    target: Target
    weight: str | None = None
    weights_are_counts: bool = False
    spare: tuple[Column, ...] = ()
    exposure: str | None = None
    loss_column: str | None = None
    loss_rate: float | None = None

    def __getitem__(self, name: str) -> Column:
        for column in self.all_columns:
            if column.name == name:
                return column
        raise KeyError(name)

    @property
    def all_columns(self) -> tuple[Column, ...]:
        return (*self.columns, *self.spare)

    @property
    def money_columns(self) -> list[str]:
        return [name for name in (self.exposure, self.loss_column) if name]

    @property
    def summed_columns(self) -> list[str]:
        """The columns of weights and of money, which are added up when loans are counted."""
        return [self.weight, *self.money_columns] if self.weight else self.money_columns

    def with_each(self, change: Callable[[Column], Column]) -> Self:
        """Give a copy in which every column, the spare ones too, has been through `change`."""
        columns, spare = (tuple(map(change, each)) for each in (self.columns, self.spare))
        return replace(self, columns=columns, spare=spare)

    def with_parts(self, name: str) -> tuple[Column, ...]:
        """Give a column, followed by its parts if it is derived."""
        column = self[name]
        return (column, *(self[part] for part in (column.formula.parts if column.formula else ())))

    def supplied_columns(self, names: Iterable[str]) -> tuple[str, ...]:
        """Name, in the schema's order, the columns that a table needs for these to be read."""
        needed = {column.name for name in names for column in self.with_parts(name)}
        supplied = (column for column in self.all_columns if column.formula is None)
        return tuple(column.name for column in supplied if column.name in needed)

    def series_of(self, table: pd.DataFrame) -> dict[str, pd.Series]:
        """Give a table's columns by name, and each derived column whose parts are among them.

        A derived column is always calculated, even if the table has one of that name.
        """
        series = named_columns(table)
        for column in self.all_columns:
            if column.formula is not None:
                series.pop(column.name, None)
                if series.keys() >= set(column.formula.parts):
                    parts = self.with_parts(column.name)[1:]
                    values = derive(column.formula, parts, series)
                    series[column.name] = pd.Series(values, table.index, name=column.name)
        return series


def derive(formula: Formula, parts: Iterable[Column], series: Mapping[str, pd.Series]) -> Floats:
    """Calculate a derived column. A special code is no quantity, so it counts as a blank."""
    values = {}
    is_unreadable: Mask | bool = False
    for part in parts:
        cells = part.read(series[part.name])
        assert isinstance(cells, Numbers)
        values[part.name] = cells.values
        if part.special:
            values[part.name] = np.where(np.isin(cells.values, part.special), np.nan, cells.values)
        low, high = part.accepted_as_part
        is_unreadable = is_unreadable | (values[part.name] < low) | (values[part.name] > high)
        if cells.text is not None:
            is_unreadable = is_unreadable | cells.text
    return np.where(is_unreadable, UNKNOWN_NUMBER, formula.calculate(values))
