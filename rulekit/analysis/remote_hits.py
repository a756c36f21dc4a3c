"""A policy's hits are counted here in a database or Spark, and no loan comes back.

Loans that have the same outcome and group, and for which the same rules are true and unknown, come
back as one row of sums. `Hits` then works on those rows as it does on loans.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from sqlglot import exp

from rulekit._utils.language import use_language
from rulekit._utils.progress import step
from rulekit._utils.values import Floats, Indices, as_labels, require_columns
from rulekit.analysis.hits import N_QUANTILES, Hits, Sweep, quantile_ranks
from rulekit.book.data import policy_schema
from rulekit.database.counting import (
    bin_number,
    group_by_sql,
    outcome_key,
    part_keys,
    read_month,
    require_numbers,
    summed_values,
    sums_by_field,
)
from rulekit.database.describing import Question, fetch_quantiles
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError
from rulekit.io.tables import ColumnStyle
from rulekit.io.tables.dates import holds_segments
from rulekit.io.tables.periods import rows_by_group
from rulekit.learning.column_settings import with_accepted_range, with_style
from rulekit.learning.in_engine.rows import read_written
from rulekit.learning.policy import policy_book
from rulekit.learning.screening import typical_range
from rulekit.learning.settings import Settings
from rulekit.learning.written_columns import (
    refuse_limits_off_scale,
)
from rulekit.model.counts import Counts, add_up
from rulekit.model.predicates import Tests, not_false_tests, true_tests
from rulekit.model.profiles import empty_profile
from rulekit.model.risk import short
from rulekit.model.schema import LARGEST_PART, Column, Limits, Schema
from rulekit.model.tally import N_TALLIED_OUTCOMES, with_known_outcome
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.sql.deciding import read_inputs
from rulekit.scoring.sql.inputs import Cell, among, passes_all, read_level
from rulekit.scoring.sql.stages import Stages, binary, case, joined
from rulekit.text.reasons import default_reason

# A rule's answer is a digit in base 3, and a 4-byte integer holds this many of them.
_TRUE, _UNKNOWN, _BASE = 1, 2, 3
_RULES_PER_KEY = 19
_MOST_PATTERNS = 2_000_000
_PARTS_PER_QUERY = 250  # each takes a column, of which PostgreSQL allows 1,664


@dataclass(frozen=True)
class Grouping:
    """The column to group by, which holds either dates or these `levels`."""

    column: str
    has_dates: bool
    levels: tuple[str, ...]


class RemoteHits(Hits):
    """One query finds the hits. Sweeps and a book's profiles take more, when they are asked for."""

    def __init__(
        self, schema: Schema, rules: Sequence[Rule], remote: Remote, grouping: Grouping | None
    ) -> None:
        self.schema, self.rules = schema, rules
        self._remote, self._grouping = remote, grouping
        self._plan = policy_book(schema, rules, passing_risk=0, portfolio_risk=0).plan
        require_columns(self._plan.supplied, remote.columns, "in the table, and the rules need it")
        if schema.target.is_observed:
            require_columns([schema.target.name], remote.columns, "with the outcomes")
        require_columns(schema.summed_columns, remote.columns, "with the weights or amounts")

        step("Counting the rows where they are")
        self._patterns = self._fetch_patterns()
        self._sums = _Sums(schema, self._patterns)
        self.n_rows = len(self._patterns)
        rows, weights = self._patterns["rows"], self._patterns["weight"]
        self.weights = weights.to_numpy(float) if schema.weight else rows.to_numpy(np.int64)
        self.true, self.unknown = [], []
        for position in range(len(rules)):
            key, place = divmod(position, _RULES_PER_KEY)
            answers = self._patterns[f"hits{key}"].to_numpy(np.int64) // _BASE**place % _BASE
            self.true.append(np.flatnonzero(answers == _TRUE))
            self.unknown.append(np.flatnonzero(answers == _UNKNOWN))

    def count(self, rows: Indices) -> Counts:
        return self._sums.count(rows)

    def quantiles(self, name: str) -> Floats:
        found = self._quantiles[name]
        up_to = found["up_to"].to_numpy(np.int64)
        ranks = quantile_ranks(int(up_to.max(initial=0)))
        return found["value"].to_numpy(float)[np.searchsorted(up_to, ranks)]

    def count_sweeps(self, sweeps: Sequence[Sweep]) -> list[list[Counts]]:
        """Each row is counted at the strictest threshold that catches it, as looser ones do too."""
        counted = []
        for start in range(0, len(sweeps), _PARTS_PER_QUERY):
            batch = sweeps[start : start + _PARTS_PER_QUERY]
            stages, cells = self._start_query()
            parts = [self._strictest_catch(stages, cells, sweep) for sweep in batch]
            for sweep, by_looseness in zip(batch, self._count_parts(stages, parts), strict=True):
                counted.append([self._up_to(rank, by_looseness) for rank in _looseness(sweep)])
        return counted

    def rows_of_groups(self) -> dict[str, Indices]:
        if self._grouping is None:
            return {}
        name, groups = self._grouping.column, self._patterns["grouped"]
        return rows_by_group(groups.to_frame(name), name)

    def with_column_figures(self, book: RuleBook, accepted: Mapping[str, Limits]) -> RuleBook:
        """Record, as `learn` does, the ranges and profiles of the columns that the book uses."""
        quantiles = {name: pd.Series(self.quantiles(name)) for name in self._quantiles}

        def with_ranges(column: Column) -> Column:
            values = quantiles.get(column.name)
            if values is None or values.empty:
                return column
            column = with_style(column, values, ColumnStyle())
            column = with_accepted_range(column, values, accepted)
            return replace(column, typical=typical_range(self.quantiles(column.name)))

        schema = replace(book.schema, spare=tuple(map(with_ranges, book.schema.spare)))
        profiles = {
            name: empty_profile(schema[name], quantiles.get(name, pd.Series([], dtype=object)))
            for name in book.tested_columns
        }
        stages, cells = self._start_query()
        parts = [bin_number(stages, schema[name], profiles[name], cells[name]) for name in profiles]
        for name, by_bin in zip(list(profiles), self._count_parts(stages, parts), strict=True):
            known = {index: with_known_outcome(counts) for index, counts in by_bin.items()}
            total, shares = add_up(known.values()), [0.0] * profiles[name].n_bins
            for index, counts in known.items():
                shares[index] = short(counts.weight / total.weight)
            size = round(total.effective_size, 3)
            profiles[name] = replace(profiles[name], shares=tuple(shares), size=size)
        with use_language(book.lang):
            default = replace(book.default, reason=default_reason(schema))
        return replace(book, schema=schema, default=default, profiles=profiles)

    def _up_to(self, looseness: int, by_looseness: Mapping[int, Counts]) -> Counts:
        caught = [counts for each, counts in by_looseness.items() if each <= looseness]
        return add_up([self.total.emptied(), *caught])

    def _start_query(self) -> tuple[Stages, dict[str, Cell]]:
        stages = Stages(self._remote.dialect)
        return stages, read_inputs(stages, self._plan)

    def _fetch(
        self, stages: Stages, keys: Mapping[str, exp.Expr], n_parts: int = 0
    ) -> pd.DataFrame:
        """Fetch the sums for each outcome and combination of the keys."""
        present = self._remote.columns
        keys = {**keys, "outcome": outcome_key(self.schema, stages, present)}
        sums = summed_values(self.schema, stages, present)
        with self._remote.sql_name() as table:
            query = group_by_sql(stages, table, keys, sums, n_parts)
            groups = self._remote.fetch(f"{query}\nLIMIT {_MOST_PATTERNS + 1}")
        if len(groups) > _MOST_PATTERNS:
            raise RulekitError(
                f"The loans have over {_MOST_PATTERNS:,} different patterns of hits, which is too "
                "many to fetch. Test fewer rules at a time, leave out by, or use draw_sample."
            )
        return groups

    def _fetch_patterns(self) -> pd.DataFrame:
        stages, cells = self._start_query()
        literal, schema = stages.dialect.literal, self.schema
        digits = []
        for position, rule in enumerate(self.rules):
            unit = _BASE ** (position % _RULES_PER_KEY)
            matching = [(true_tests(s, policy_schema(schema, rule)), _TRUE) for s in rule.sides]
            undecided = [(not_false_tests(side, schema), _UNKNOWN) for side in rule.sides]
            branches = [
                (passes_all(stages, tests, cells), literal(answer * unit))
                for tests, answer in (*matching, *undecided)
            ]
            digits.append(case(branches, literal(0)))
        keys = {
            f"hits{key}": joined(exp.Add, digits[start : start + _RULES_PER_KEY])
            for key, start in enumerate(range(0, len(digits), _RULES_PER_KEY))
        }
        if by := self._grouping:
            if by.has_dates:
                keys["grouped"] = read_month(stages, by.column)
            else:
                keys["grouped"] = read_level(stages, by.column, by.levels).cell
        return self._fetch(stages, keys)

    def _count_parts(self, stages: Stages, parts: Sequence[exp.Expr]) -> list[dict[int, Counts]]:
        """Count the rows by the value of each part, which is a whole number or NULL."""
        columns = [stages.add("values", "part", each) for each in parts]
        part, value = part_keys(stages, [columns])
        groups = self._fetch(stages, {"part": part, "value": value}, len(parts))
        sums = _Sums(self.schema, groups)
        counted: list[dict[int, Counts]] = [{} for _ in parts]
        keys = groups[["part", "value"]].to_numpy(float)
        for index, number in np.unique(keys[~np.isnan(keys[:, 1])], axis=0):
            rows = np.flatnonzero((keys[:, 0] == index) & (keys[:, 1] == number))
            counted[int(index)][int(number)] = sums.count(rows)
        return counted

    def _strictest_catch(self, stages: Stages, cells: Mapping[str, Cell], sweep: Sweep) -> exp.Expr:
        """Give the least looseness at which the rule catches a row, or NULL if it never does."""
        literal, schema = stages.dialect.literal, self.schema

        def passes(tests: Tests) -> exp.Expr:
            return passes_all(stages, tests, cells)

        ranks = [
            (passes(true_tests([sweep.interval_at(threshold)], schema)), literal(rank))
            for rank, threshold in sorted(zip(_looseness(sweep), sweep.thresholds, strict=True))
        ]
        fixed, moving = [], []
        for side in sweep.rule.sides:
            rest = passes(true_tests((each for each in side if each != sweep.interval), schema))
            if sweep.interval in side:
                moving.append(exp.Paren(this=rest))
            else:
                fixed.append((rest, literal(0)))
        return case([*fixed, (joined(exp.Or, moving), case(ranks))])

    @cached_property
    def _quantiles(self) -> dict[str, pd.DataFrame]:
        stages, cells = self._start_query()
        literal, quantities = stages.dialect.literal, {}
        for name, cell in cells.items():
            column = self.schema[name]
            if column.kind != "number":
                continue
            tests = [binary(exp.LTE, exp.Abs(this=cell.value.copy()), literal(LARGEST_PART))]
            if codes := (*column.special, *column.unknown_codes):
                tests.append(among(cell.value, list(map(literal, codes)), negated=True))
            quantities[name] = case([(joined(exp.And, tests), cell.value.copy())])
        return fetch_quantiles(self._remote, stages, quantities, N_QUANTILES) if quantities else {}


def _looseness(sweep: Sweep) -> Iterator[int]:
    """Rank the thresholds, from 0 for the one that catches the fewest rows."""
    ranks = range(len(sweep.thresholds))
    return iter(ranks) if sweep.end == "high" else reversed(ranks)


class _Sums:
    """The sums that came back for some groups of loans, each of which has one outcome."""

    def __init__(self, schema: Schema, groups: pd.DataFrame) -> None:
        target = schema.target
        self._outcomes: Indices = np.zeros(len(groups), np.intp)
        if target.is_observed:
            self._outcomes = target.read(groups["outcome"].rename(target.name)) + 1
        is_bad = self._outcomes == N_TALLIED_OUTCOMES - 1
        self._sums = sums_by_field(schema, schema.summed_columns, groups, is_bad)
        self._sums["rows"] = groups["rows"].to_numpy(float)
        require_numbers(schema.loss_column, groups["no_loss"][is_bad], "bad loan")
        for column, name in ((schema.weight, "weight"), (schema.exposure, "amount")):
            if column and len(groups):
                require_numbers(column, groups[f"no_{name}"])
                if not groups[name].any():
                    raise RulekitError(f'The values in "{column}" are all zero.')

    def count(self, groups: Indices) -> Counts:
        outcomes = self._outcomes[groups]
        totals = {
            field: tuple(map(float, np.bincount(outcomes, sums[groups], N_TALLIED_OUTCOMES)))
            for field, sums in self._sums.items()
        }
        return Counts(tuple(map(int, totals.pop("rows"))), **totals)


@dataclass(frozen=True)
class RemotePrepared:
    """A policy and its columns. `source` is the table as it was given."""

    schema: Schema
    settings: Settings
    policy: tuple[Rule, ...]
    source: Any


def prepare_remote(
    table: Any, remote: Remote, settings: Settings, by: str | None
) -> tuple[RemotePrepared, RemoteHits]:
    """Describe the outcome, `by` and the columns that the policy names, and count the hits."""
    step("Describing the columns where they are")
    groups = Question(by, "months") if by else None
    written = read_written(remote, settings, also=[groups] if groups else [], learns=False)
    schema, parser, policy = written.schema, written.parser, written.policy
    grouping = None
    if groups:
        cells = written.answers[groups].cells
        grouping = Grouping(groups.column, not holds_segments(cells), as_labels(cells).spellings)
    hits = RemoteHits(schema, policy, remote, grouping)
    limited = {limit.column for limit in parser.limits if limit.has_percent_sign}
    quantiles = {name: pd.Series(hits.quantiles(name)) for name in limited}
    refuse_limits_off_scale(parser, quantiles)
    return RemotePrepared(schema, settings, policy, table), hits
