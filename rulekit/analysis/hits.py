"""This module finds the loans that each rule of a policy catches, and what else it could catch."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from rulekit._utils.values import Floats, Indices, Mask, Numbers, named_columns, require_columns
from rulekit.analysis.decided import read_ledger
from rulekit.model.conditions import Interval
from rulekit.model.counts import Counts
from rulekit.model.limits import APPROVE, REFER
from rulekit.model.periods import rows_by_group
from rulekit.model.profiles import empty_profile
from rulekit.model.risk import DECISIONS
from rulekit.model.schema import Schema
from rulekit.model.tally import Ledger
from rulekit.rules import Rule
from rulekit.scoring.matching import matcher_for

NO_RULE = np.iinfo(np.int16).max
N_QUANTILES = 1000
STOPPED = len(DECISIONS)

# A sweep tries the nearest few of the round numbers that cut a column into this many ranges.
_N_RANGES = 50
_N_ON_EACH_SIDE = 6


@dataclass(frozen=True)
class Sweep:
    """The `thresholds`, in rising order, to which one end of a rule's interval is moved.

    One whole number, its cell, says what becomes of a loan at all of them. Its digits are the rank
    of the first threshold in `from_strictest` at which the rule is true, that of the first at which
    it is not false, and the loan's decision without the rule. `STOPPED` is added to that decision
    if an earlier rule gives it.
    """

    position: int
    rule: Rule
    interval: Interval
    comparison: str  # that of the end which is moved, as a key of `Interval.limits`
    thresholds: tuple[float, ...]

    @property
    def from_strictest(self) -> tuple[float, ...]:
        """The thresholds, from the one that catches the fewest loans."""
        return self.thresholds if self.comparison.startswith("<") else self.thresholds[::-1]

    @property
    def units(self) -> tuple[int, int]:
        """What each of the two ranks is multiplied by in a cell."""
        return 2 * STOPPED * (len(self.thresholds) + 1), 2 * STOPPED

    def outcome_at(self, threshold: float, cells: Indices) -> tuple[Mask, Indices]:
        """Give the cells that the rule catches, and the whole policy's decision on each cell."""
        rank, (true_unit, open_unit) = self.from_strictest.index(threshold), self.units
        is_true, is_open = cells // true_unit <= rank, cells % true_unit // open_unit <= rank
        is_stopped, otherwise = np.divmod(cells % open_unit, STOPPED)
        answers: list[Any] = [otherwise, self.rule.severity, REFER]
        return is_true, np.select([is_stopped > 0, is_true, is_open], answers, otherwise)

    def interval_at(self, threshold: float) -> Interval:
        if self.comparison.startswith(">"):
            return replace(self.interval, low=threshold)
        return replace(self.interval, high=threshold)

    def rule_at(self, threshold: float) -> Rule:
        moved = self.interval_at(threshold)
        first, *others = (
            tuple(moved if each == self.interval else each for each in side)
            for side in self.rule.sides
        )
        return replace(self.rule, conditions=first, alternatives=tuple(others))


class Answers(NamedTuple):
    """What the policy as a whole does with each row. Every array has shape (n_rows,).

    `first_true` is the position of the first rule that is true, and `stop` that of the first which
    is true or unknown, or else `NO_RULE`. `decision` is the row's position in `DECISIONS`, and
    `without_stop` is the one that it would get if that rule were dropped.
    """

    n_true: Indices
    first_true: Indices
    stop: Indices
    decision: Indices
    without_stop: Indices


class Hits(ABC):
    """A table's ledger, with the rows for which each rule is `true`, and `unknown`.

    Rows are held as their positions, since a rule catches few of them. `table` is as it was given.
    """

    schema: Schema
    rules: Sequence[Rule]
    table: Any
    ledger: Ledger
    true: list[Indices]
    unknown: list[Indices]

    @abstractmethod
    def quantiles(self, name: str) -> Floats:
        """Give a numeric column's values at the `quantile_ranks`, without blanks and codes."""

    @abstractmethod
    def count_sweeps(self, sweeps: Sequence[Sweep]) -> Iterator[tuple[Indices, Ledger]]:
        """Add up the loans by their cell in each sweep. Give each sum's cell, and their ledger."""

    @abstractmethod
    def rows_by_group(self) -> dict[str, Indices]:
        """Give the rows of each month or segment."""

    @cached_property
    def total(self) -> Counts:
        return self.ledger.count()

    @cached_property
    def answers(self) -> Answers:
        n_rows = len(self.ledger.outcomes)
        n_true = np.zeros(n_rows, np.int16)
        first_true, stop = np.full((2, n_rows), NO_RULE, np.int16)
        decision, without_stop = np.full((2, n_rows), APPROVE, np.int8)
        for position, rule in reversed(list(enumerate(self.rules))):
            true, unknown = self.true[position], self.unknown[position]
            n_true[true] += 1
            first_true[true] = position
            for rows, answer in ((true, rule.severity), (unknown, REFER)):
                stop[rows] = position
                without_stop[rows] = decision[rows]
                decision[rows] = answer
        return Answers(n_true, first_true, stop, decision, without_stop)

    def count_by_rule(self, rule_of_row: Indices, among: Mask | bool = True) -> list[Counts]:
        """Count some rows, each under the one rule whose position it has in `rule_of_row`."""
        rows = np.flatnonzero((rule_of_row != NO_RULE) & among)
        return self.ledger.take(rows).count_each(rule_of_row[rows], len(self.rules))

    def overlap(self) -> np.ndarray:
        """Weigh the loans that each two rules both catch. The shape is (rules, rules)."""
        rows, starts = np.concatenate(self.true), np.cumsum([0, *map(len, self.true)])
        weighed, caught = (
            sparse.csr_array((cells, rows, starts), (len(self.rules), len(self.ledger.outcomes)))
            for cells in (self.ledger.weights[rows], np.ones(len(rows), bool))
        )
        return np.asarray((weighed @ caught.T).toarray())

    def sweeps(self) -> Iterator[Sweep]:
        """Give a sweep for each threshold of the policy, over the round numbers next to it."""
        round_numbers: dict[str, tuple[float, ...]] = {}
        for position, rule in enumerate(self.rules):
            for interval in dict.fromkeys(rule.all_conditions):
                if not isinstance(interval, Interval) or interval.low >= interval.high:
                    continue
                name = interval.column
                if name not in round_numbers:
                    values = pd.Series(self.quantiles(name))
                    profile = empty_profile(self.schema[name], values, _N_RANGES)
                    round_numbers[name] = profile.edges or ()
                for comparison, present in interval.limits.items():
                    thresholds = _around(present, round_numbers[name])
                    yield Sweep(position, rule, interval, comparison, thresholds)


def _around(present: float, round_numbers: tuple[float, ...]) -> tuple[float, ...]:
    below = [each for each in round_numbers if each < present][-_N_ON_EACH_SIDE:]
    above = [each for each in round_numbers if each > present][:_N_ON_EACH_SIDE]
    return (*below, present, *above)


class TableHits(Hits):
    """The hits in a table in memory, where each row is a loan."""

    def __init__(
        self, schema: Schema, rules: Sequence[Rule], table: pd.DataFrame, by: str | None = None
    ) -> None:
        self.schema, self.rules, self.table, self._by = schema, rules, table, by
        conditions = (condition for rule in rules for condition in rule.all_conditions)
        self._matcher = matcher_for(conditions, schema, table)
        require_counted_columns(schema, list(named_columns(table)))
        self.ledger = read_ledger(schema, table, needs_amounts=True)
        self.true, self.unknown = [], []
        for rule in rules:
            is_true = self._matcher.where_true(rule, self.schema)
            self.true.append(np.flatnonzero(is_true))
            is_open = self._matcher.where_not_false(rule, schema)
            self.unknown.append(np.flatnonzero(is_open & ~is_true))

    def quantiles(self, name: str) -> Floats:
        values = self._numbers(name)
        values = np.sort(values[np.isfinite(values) & ~np.isin(values, self.schema[name].special)])
        return values[quantile_ranks(len(values)) - 1]

    def count_sweeps(self, sweeps: Sequence[Sweep]) -> Iterator[tuple[Indices, Ledger]]:
        """Only a row on which the two end thresholds disagree is tried at those between them."""
        _n_true, _first_true, stop, decision, without_stop = self.answers
        matcher = self._matcher
        for sweep in sweeps:
            cells = np.where(stop == sweep.position, without_stop, decision).astype(np.int16)
            cells += np.int16(STOPPED) * (stop < sweep.position)
            intervals = list(map(sweep.interval_at, sweep.from_strictest))
            ends = [sweep.rule_at(sweep.from_strictest[at]) for at in (0, -1)]
            tests = matcher.where_true, matcher.where_not_false
            for where, unit in zip(tests, sweep.units, strict=True):
                always, ever = (where(rule, self.schema) for rule in ends)
                rows = np.flatnonzero(ever & ~always)
                values = self._numbers(sweep.interval.column)[rows]
                cells += ~ever * np.int16(unit * len(intervals))
                cells[rows] += unit * sum(~each.spans_each(values) for each in intervals)
            yield self.ledger.summed_by(cells)

    def _numbers(self, name: str) -> Floats:
        cells = self._matcher.cells[name]
        assert isinstance(cells, Numbers)
        return cells.values

    def rows_by_group(self) -> dict[str, Indices]:
        return rows_by_group(self.table, self._by) if self._by else {}


def require_counted_columns(schema: Schema, present: Sequence[str]) -> None:
    if schema.target.is_observed:
        require_columns([schema.target.name], present, "with the outcomes")
    require_columns(schema.summed_columns, present, "with the weights or amounts")


def quantile_ranks(n_values: int) -> Indices:
    """Give evenly spaced ranks from 1 to `n_values`. A short column has all of its own."""
    ranks = np.ceil(np.arange(N_QUANTILES + 1) * n_values / N_QUANTILES).astype(np.int64)
    return np.unique(np.maximum(ranks, 1))[:n_values]
