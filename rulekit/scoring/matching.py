"""Which rule takes each row of a table, and why none does."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from rulekit._utils.language import _
from rulekit._utils.threads import map_columns
from rulekit._utils.values import (
    Cells,
    Indices,
    Labels,
    Mask,
    as_labels,
    fold,
    named_columns,
    require_columns,
    spell,
)
from rulekit.conditions import Condition, is_true, is_unknown
from rulekit.schema import Column, Schema

T = TypeVar("T")
Conditions = Sequence[Condition]
Texts = NDArray[np.object_]

_CHUNK = 131_072


class Matcher:
    """A table read for some rules. A result of `len(rules)` means that no rule takes the row."""

    def __init__(self, schema: Schema, table: pd.DataFrame, rules: Sequence[Conditions]) -> None:
        self._series = named_columns(table)
        needed = list(dict.fromkeys(each.column for rule in rules for each in rule))
        require_columns(needed, self._series, "in the table, and the rules need it")
        self._columns = {name: schema[name] for name in needed}
        self._cells = {name: schema[name].read(self._series[name]) for name in needed}
        self._n_rows = len(table)

    def only_match(self, rules: Sequence[Conditions]) -> Indices:
        """The true rule, of rules that do not overlap."""

        def match(rows: slice) -> Indices:
            answers = self._answers(rows)
            # At most one rule is true, so counting down from "none" needs no masked assignment.
            found = np.full(answers.n_rows, len(rules), np.min_scalar_type(len(rules)))
            for index, rule in enumerate(rules):
                found -= answers.true(rule) * found.dtype.type(len(rules) - index)
            return found

        return np.concatenate(self._by_chunk(match))

    def first_open(self, rules: Sequence[Conditions]) -> tuple[Indices, Mask]:
        """The first rule that is not false, and whether it is true rather than unknown."""

        def match(rows: slice) -> tuple[Indices, Mask]:
            answers = self._answers(rows)
            found, true = np.full(answers.n_rows, len(rules)), np.zeros(answers.n_rows, bool)
            for index, rule in enumerate(rules):
                taken = answers.open(rule) & (found == len(rules))
                found[taken] = index
                true |= taken & answers.true(rule)
            return found, true

        found, true = zip(*self._by_chunk(match), strict=True)
        return np.concatenate(found), np.concatenate(true)

    def every_match(self, rules: Sequence[Conditions]) -> tuple[Mask, Mask]:
        """Where each rule is true, as (rules, rows), and where any rule is unknown."""
        answers = self._answers(slice(None))
        true = np.array([answers.true(rule) for rule in rules])
        unknown = np.zeros(self._n_rows, bool)
        for rule, matched in zip(rules, true, strict=True):
            unknown |= answers.open(rule) & ~matched
        return true, unknown

    def blame(
        self, notes: Texts, rules: Sequence[Conditions], unplaced: Mask, first: Indices | None
    ) -> None:
        """Note what kept each unplaced row from the rules, or from its `first` open rule alone."""
        every = np.flatnonzero(unplaced)
        groups = [(rules, every)]
        if first is not None:
            groups = [(rules[i : i + 1], every[first[every] == i]) for i in np.unique(first[every])]
        for some, rows in groups if len(every) else ():
            explained = np.zeros(len(rows), bool)
            for name, blamed in self._answers(rows).blame(some).items():
                if blamed.any():
                    _append(notes, rows[blamed], self._causes(name, rows[blamed]))
                    explained |= blamed
            _append(
                notes,
                rows[~explained],
                np.array(_("No rule covers this combination of values."), object),
            )

    def near_misses(self) -> Texts:
        """A note for each row, which is empty unless a pooled level is nearly a known one."""
        notes = np.full(self._n_rows, "", object)
        for name, cells in self._cells.items():
            column = self._columns[name]
            if column.pooled and isinstance(cells, Labels):
                near = _near_levels(column, cells)
                if len(rows := np.flatnonzero(cells.among(near))):
                    words = [
                        _(
                            '{column} is "{value}", which counts as any other level, not as '
                            '"{near}".',
                            column=column.title,
                            value=each,
                            near=near.get(each),
                        )
                        for each in cells.spellings
                    ]
                    _append(notes, rows, np.array(words, object)[cells.codes[rows]])
        return notes

    def _by_chunk(self, match: Callable[[slice], T]) -> list[T]:
        starts = range(0, max(self._n_rows, 1), _CHUNK)
        return map_columns(match, (slice(start, start + _CHUNK) for start in starts), self._n_rows)

    def _causes(self, name: str, rows: Indices) -> Texts:
        column, cells = self._columns[name], as_labels(self._series[name].iloc[rows])
        near = _near_levels(column, cells)
        codes = set(map(spell, column.unseen_codes))

        def cause(value: str) -> str:
            words = _('{column} is "{value}", a level that the book has not seen.')
            if value in codes:
                words = _('{column} is "{value}", a code that the book has not seen.')
            elif column.kind == "number":
                words = _('{column} is "{value}", not a number.')
            elif value in near:
                words = _(
                    '{column} is "{value}", a level that the book has not seen (it knows "{near}").'
                )
            return words.format(column=column.title, value=value, near=near.get(value))

        blank = _("{column} is blank.", column=column.title)
        return np.array([*map(cause, cells.spellings), blank], object)[cells.codes]

    def _answers(self, rows: Indices | slice) -> "_Answers":
        n_rows = len(range(self._n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        cells = {name: each.take(rows) for name, each in self._cells.items()}
        return _Answers(self._columns, cells, n_rows)


class _Answers:
    """Conditions evaluated on some rows. Rules share conditions, so recent answers are kept."""

    _MOST_KEPT = 256

    def __init__(self, columns: dict[str, Column], cells: dict[str, Cells], n_rows: int) -> None:
        self._columns, self._cells, self.n_rows = columns, cells, n_rows
        self._known: dict[Condition, Mask] = {}

    def true(self, rule: Conditions) -> Mask:
        true = np.ones(self.n_rows, bool)
        for condition in rule:
            true &= self._true(condition)
        return true

    def open(self, rule: Conditions) -> Mask:
        """Where the rule is true or unknown."""
        possible = np.ones(self.n_rows, bool)
        for condition in rule:
            possible &= self._true(condition) | self._unknown(condition)
        return possible

    def blame(self, rules: Sequence[Conditions]) -> dict[str, Mask]:
        """For each column, the rows in which it leaves some rule unknown."""
        blamed = {name: np.zeros(self.n_rows, bool) for name in self._columns}
        for rule in rules:
            possible = self.open(rule)
            for condition in rule:
                blamed[condition.column] |= possible & self._unknown(condition)
        return blamed

    def _true(self, condition: Condition) -> Mask:
        if condition not in self._known:
            if len(self._known) == self._MOST_KEPT:
                self._known.clear()
            name = condition.column
            self._known[condition] = is_true(condition, self._columns[name], self._cells[name])
        return self._known[condition]

    def _unknown(self, condition: Condition) -> Mask:
        name = condition.column
        return is_unknown(condition, self._columns[name], self._cells[name])


def _near_levels(column: Column, cells: Labels) -> dict[str, str]:
    """Spellings that differ from a known level only in letter case or outer spaces."""
    known, by_folded = set(column.levels), {fold(level): level for level in column.levels}
    strange = (each for each in cells.spellings if each not in known)
    return {each: by_folded[fold(each)] for each in strange if fold(each) in by_folded}


def _append(notes: Texts, rows: Indices, more: Texts) -> None:
    notes[rows] = np.where(notes[rows] == "", more, notes[rows] + " " + more)
