"""Which rows each rule of a policy catches, and the counts of any of those rows."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from rulekit._utils.values import Floats, Indices, Mask, Numbers, named_columns, require_columns
from rulekit._utils.weights import read_weights
from rulekit.book.data import policy_schema
from rulekit.io.tables.periods import rows_by_group
from rulekit.model.conditions import Interval
from rulekit.model.counts import Counts, count_groups
from rulekit.model.predicates import Tests, not_false_tests, true_tests
from rulekit.model.profiles import empty_profile
from rulekit.model.risk import DECISIONS
from rulekit.model.schema import Decision, Schema
from rulekit.model.tally import N_TALLIED_OUTCOMES
from rulekit.rules import Rule
from rulekit.scoring.matching import matcher_for
from rulekit.scoring.money import read_money

_NO_RULE = np.iinfo(np.int16).max
N_QUANTILES = 1000


@dataclass(frozen=True)
class Sweep:
    """The `thresholds`, in rising order, to which one end of a rule's interval is moved."""

    rule: Rule
    interval: Interval
    end: Literal["low", "high"]
    thresholds: tuple[float, ...]

    def interval_at(self, threshold: float) -> Interval:
        if self.end == "low":
            return replace(self.interval, low=threshold)
        return replace(self.interval, high=threshold)

    def rule_at(self, threshold: float) -> Rule:
        moved = self.interval_at(threshold)
        first, *others = (
            tuple(moved if each == self.interval else each for each in side)
            for side in self.rule.sides
        )
        return replace(self.rule, conditions=first, alternatives=tuple(others))


class _Stops(NamedTuple):
    """Each row's `first` rule that is not false, and its decision with that rule and `without`.

    A decision is a position in `DECISIONS`.
    """

    first: Indices
    decision: Indices
    without: Indices


class Hits(ABC):
    """A table, with the rows for which each rule is true, and those for which it is unknown.

    Rows are held as their positions, since a rule catches few of them. In the `Counts` from here
    the outcomes are (none, good, bad), so that loans with no outcome are still counted as hits.
    A row may stand for many loans, so loans are counted only by `count`. `weights` has each row's.
    """

    schema: Schema
    rules: Sequence[Rule]
    n_rows: int
    weights: np.ndarray
    true: list[Indices]
    unknown: list[Indices]

    @abstractmethod
    def count(self, rows: Indices) -> Counts: ...

    @abstractmethod
    def quantiles(self, name: str) -> Floats:
        """Give a numeric column's values at the `quantile_ranks`, without blanks and codes."""

    @abstractmethod
    def count_sweeps(self, sweeps: Sequence[Sweep]) -> list[list[Counts]]:
        """Count what each sweep's rule would catch at each of its thresholds."""

    @abstractmethod
    def rows_of_groups(self) -> dict[str, Indices]:
        """Give the rows of each month or segment."""

    @cached_property
    def total(self) -> Counts:
        return self.count(np.arange(self.n_rows))

    def unique(self, position: int) -> Indices:
        """Give the rule's hits that no other rule catches."""
        rows = self.true[position]
        return np.compress(self._n_true[rows] == 1, rows)

    def sequential(self, position: int) -> Indices:
        """Give the rule's hits that no earlier rule catches."""
        rows = self.true[position]
        return np.compress(self._first_true[rows] == position, rows)

    @cached_property
    def passed(self) -> Indices:
        """The rows for which every rule is false."""
        return np.flatnonzero(self._stops.first == _NO_RULE)

    def decided(self, position: int) -> Indices:
        """Give the rule's hits that no earlier rule decides, or refers by being unknown."""
        rows = self.true[position]
        return np.compress(self._stops.first[rows] == position, rows)

    def given(self, decision: Decision) -> Indices:
        return np.flatnonzero(self._stops.decision == DECISIONS.index(decision))

    def stopped(self, position: int) -> Indices:
        """Give the rows that the rule decides, and those that it refers by being unknown."""
        rows = np.concatenate([self.true[position], self.unknown[position]])
        return np.compress(self._stops.first[rows] == position, rows)

    def if_dropped(self, position: int, decision: Decision) -> tuple[Indices, Indices]:
        """Give the rows that would gain this decision without the rule, and that would lose it."""
        rows, index = self.stopped(position), DECISIONS.index(decision)
        now, then = self._stops.decision[rows] == index, self._stops.without[rows] == index
        return rows[then & ~now], rows[now & ~then]

    def overlap(self) -> np.ndarray:
        """Weigh the loans that each two rules both catch. The shape is (rules, rules)."""
        rows, starts = np.concatenate(self.true), np.cumsum([0, *map(len, self.true)])
        weighed, caught = (
            sparse.csr_array((cells, rows, starts), (len(self.rules), self.n_rows))
            for cells in (self.weights[rows], np.ones(len(rows), bool))
        )
        return np.asarray((weighed @ caught.T).toarray())

    @cached_property
    def _n_true(self) -> Indices:
        n_true = np.zeros(self.n_rows, np.int16)
        for rows in self.true:
            n_true[rows] += 1
        return n_true

    @cached_property
    def _first_true(self) -> Indices:
        first = np.full(self.n_rows, _NO_RULE, np.int16)
        for position in reversed(range(len(self.rules))):
            first[self.true[position]] = position
        return first

    @cached_property
    def _stops(self) -> _Stops:
        first = np.full(self.n_rows, _NO_RULE, np.int16)
        decision, without = np.full((2, self.n_rows), DECISIONS.index("approve"), np.int8)
        for position in reversed(range(len(self.rules))):
            own = self.rules[position].decision
            for rows, answer in ((self.true[position], own), (self.unknown[position], "refer")):
                first[rows] = position
                without[rows] = decision[rows]
                decision[rows] = DECISIONS.index(answer)
        return _Stops(first, decision, without)


class TableHits(Hits):
    """The hits in a table in memory, where each row is a loan."""

    def __init__(
        self, schema: Schema, rules: Sequence[Rule], table: pd.DataFrame, by: str | None
    ) -> None:
        self.schema, self.rules = schema, rules
        self._table, self._by = table, by
        conditions = (condition for rule in rules for condition in rule.all_conditions)
        self._matcher = matcher_for(conditions, schema, table)
        self.n_rows = len(table)
        self.true, self.unknown = [], []
        for rule in rules:
            is_true = self._where_true(rule)
            is_open = self._any_passes([not_false_tests(side, schema) for side in rule.sides])
            self.true.append(np.flatnonzero(is_true))
            self.unknown.append(np.flatnonzero(is_open & ~is_true))

        series, target = named_columns(table), schema.target
        self._outcomes: Indices = np.zeros(len(table), np.intp)
        if target.is_observed:
            require_columns([target.name], series, "with the outcomes")
            self._outcomes = target.read(series[target.name]) + 1
        require_columns(schema.summed_columns, series, "with the weights or amounts")
        self.weights = (
            read_weights(series[schema.weight]) if schema.weight else np.ones(len(table), int)
        )
        is_bad, every_row = self._outcomes == N_TALLIED_OUTCOMES - 1, np.ones(len(table), bool)
        self._money = read_money(schema, series, is_bad=is_bad, required=every_row)

    def _where_true(self, rule: Rule) -> Mask:
        """Mark where a rule is true. It may test only columns that the policy's own rules do."""
        schema = policy_schema(self.schema, rule)
        return self._any_passes([true_tests(side, schema) for side in rule.sides])

    def quantiles(self, name: str) -> Floats:
        cells = self._matcher.cells[name]
        assert isinstance(cells, Numbers)
        values = cells.values
        values = np.sort(values[np.isfinite(values) & ~np.isin(values, self.schema[name].special)])
        return values[quantile_ranks(len(values)) - 1]

    def count_sweeps(self, sweeps: Sequence[Sweep]) -> list[list[Counts]]:
        def count_at(sweep: Sweep, threshold: float) -> Counts:
            return self.count(np.flatnonzero(self._where_true(sweep.rule_at(threshold))))

        return [[count_at(sweep, each) for each in sweep.thresholds] for sweep in sweeps]

    def rows_of_groups(self) -> dict[str, Indices]:
        return rows_by_group(self._table, self._by) if self._by else {}

    def count(self, rows: Indices) -> Counts:
        [counts] = count_groups(
            np.zeros(len(rows), np.intp),
            1,
            outcomes=self._outcomes[rows],
            n_outcomes=N_TALLIED_OUTCOMES,
            weights=self.weights[rows] if self.schema.weight else None,
            weights_are_counts=self.schema.weights_are_counts,
            money=None if self._money is None else self._money.take(rows),
        )
        return counts

    def _any_passes(self, tests_by_side: Sequence[Tests]) -> Mask:
        passes = self._matcher.passes(tests_by_side[0])
        for tests in tests_by_side[1:]:
            passes |= self._matcher.passes(tests)
        return passes


def quantile_ranks(n_values: int) -> Indices:
    """Give evenly spaced ranks from 1 to `n_values`. A short column has all of its own."""
    ranks = np.ceil(np.arange(N_QUANTILES + 1) * n_values / N_QUANTILES).astype(np.int64)
    return np.unique(np.maximum(ranks, 1))[:n_values]


_N_RANGES = 50  # the thresholds to try cut a column into about so many
_N_ON_EACH_SIDE = 6


def sweep_thresholds(hits: Hits) -> Iterator[tuple[dict[str, Any], Counts]]:
    """Give each point of each sweep, with the counts of what the rule would then catch."""
    sweeps = list(_sweeps(hits))
    for sweep, counts in zip(sweeps, hits.count_sweeps(sweeps), strict=True):
        interval = sweep.interval
        if sweep.end == "low":
            test = ">=" if interval.low_closed else ">"
        else:
            test = "<=" if interval.high_closed else "<"
        point = {
            "rule": sweep.rule.id,
            "column": interval.column,
            "test": test,
            "present": getattr(interval, sweep.end),
        }
        for threshold, caught in zip(sweep.thresholds, counts, strict=True):
            yield point | {"threshold": threshold}, caught


def _sweeps(hits: Hits) -> Iterator[Sweep]:
    round_numbers: dict[str, tuple[float, ...]] = {}
    for rule in hits.rules:
        for interval in dict.fromkeys(rule.all_conditions):
            if not isinstance(interval, Interval) or interval.low >= interval.high:
                continue
            name = interval.column
            if name not in round_numbers:
                values = pd.Series(hits.quantiles(name))
                round_numbers[name] = (
                    empty_profile(hits.schema[name], values, _N_RANGES).edges or ()
                )
            for end in ("low", "high"):
                present = getattr(interval, end)
                if math.isfinite(present):
                    yield Sweep(rule, interval, end, _around(present, round_numbers[name]))


def _around(present: float, round_numbers: tuple[float, ...]) -> tuple[float, ...]:
    below = [each for each in round_numbers if each < present][-_N_ON_EACH_SIDE:]
    above = [each for each in round_numbers if each > present][:_N_ON_EACH_SIDE]
    return (*below, present, *above)
