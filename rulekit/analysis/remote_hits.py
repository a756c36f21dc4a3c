"""A policy's hits are counted here in a database or Spark, and no loan comes back.

Loans that have the same outcome and group, and for which the same rules are true and unknown, come
back as one row of sums. `Hits` then works on those rows as it does on loans.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.progress import step
from rulekit._utils.values import Floats, Indices, require_columns
from rulekit.analysis.hits import (
    N_QUANTILES,
    STOPPED,
    Hits,
    Sweep,
    quantile_ranks,
    require_counted_columns,
)
from rulekit.book.column_styles import ColumnStyle
from rulekit.book.data import policy_schema
from rulekit.database.counting import GroupedLoans, bin_number
from rulekit.database.describing import fetch_ranked
from rulekit.database.tables import Remote
from rulekit.learning.column_settings import typical_range, with_accepted_range, with_style
from rulekit.learning.in_engine.row_queries import WrittenInEngine
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import policy_book, refuse_limits_off_scale
from rulekit.model.counts import add_up
from rulekit.model.limits import APPROVE, REFER
from rulekit.model.predicates import Tests, not_false_tests, true_tests, unknown_tests
from rulekit.model.profiles import empty_profile
from rulekit.model.risk import short
from rulekit.model.schema import LARGEST_PART, Column, Limits, Schema
from rulekit.model.tally import Ledger, with_known_outcome
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.sql.inputs import Cell, Cells, passes_all, read_columns
from rulekit.scoring.sql.stages import Stages, among, case, joined
from rulekit.text.reasons import default_reason

# A rule's answer is a digit in base 3, and a 4-byte integer holds this many of them.
_TRUE, _UNKNOWN, _BASE = 1, 2, 3
_RULES_PER_KEY = 19
_PARTS_PER_QUERY = 250  # each takes two columns, of which PostgreSQL allows 1,664


class RemoteHits(Hits):
    """One query finds the hits. Sweeps and a book's profiles take more, when they are asked for.

    `limits` has a number for some numeric columns, and `unreached` names those of them in which no
    loan comes up to that number.
    """

    def __init__(
        self,
        schema: Schema,
        rules: Sequence[Rule],
        table: Any,
        remote: Remote,
        by: str | None = None,
        limits: Mapping[str, float] = {},
    ) -> None:
        self.schema, self.rules, self.table, self._remote = schema, rules, table, remote
        self._plan = policy_book(schema, rules, passing_risk=0, portfolio_risk=0).plan
        require_columns(self._plan.supplied, remote.columns, "in the table, and the rules need it")
        require_counted_columns(schema, remote.columns)

        stages, cells = self._start_query()
        reaches = {}
        for index, (name, limit) in enumerate(limits.items()):
            is_reached = f"{self._quantity(name, cells)} >= {remote.dialect.literal(limit)}"
            reaches[f"reaches{index}"] = case([(is_reached, 1)], 0)
        keys = self._pattern_keys(stages, cells)
        self._patterns = GroupedLoans(remote, schema, stages, "all", keys=keys, sums=reaches, by=by)
        self.ledger, frame = self._patterns.ledger, self._patterns.frame
        sums = zip(limits, reaches, strict=True)
        self.unreached = {name for name, column in sums if not frame[column].any()}
        self.true, self.unknown = [], []
        for position in range(len(rules)):
            key, place = divmod(position, _RULES_PER_KEY)
            answers = frame[f"hits{key}"].to_numpy(np.int64) // _BASE**place % _BASE
            self.true.append(np.flatnonzero(answers == _TRUE))
            self.unknown.append(np.flatnonzero(answers == _UNKNOWN))

    def quantiles(self, name: str) -> Floats:
        found = self._quantiles[name]
        up_to = found["up_to"].to_numpy(np.int64)
        ranks = quantile_ranks(int(up_to.max(initial=0)))
        return found["value"].to_numpy(float)[np.searchsorted(up_to, ranks)]

    def count_sweeps(self, sweeps: Sequence[Sweep]) -> Iterator[tuple[Indices, Ledger]]:
        for start in range(0, len(sweeps), _PARTS_PER_QUERY):
            stages, cells = self._start_query()
            answers = self._answer_columns(stages, cells)
            batch = sweeps[start : start + _PARTS_PER_QUERY]
            parts = [self._sweep_cell(stages, cells, sweep, answers) for sweep in batch]
            for values, ledger in self._count_parts(stages, parts):
                yield values.astype(np.intp), ledger

    def rows_by_group(self) -> dict[str, Indices]:
        return self._patterns.rows_by_group()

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
        parts = [
            bin_number(stages.dialect, schema[name], each, cells[name])
            for name, each in profiles.items()
        ]
        counted = self._count_parts(stages, parts)
        for name, (bins, ledger) in zip(list(profiles), counted, strict=True):
            by_bin = ledger.count_by(bins)
            known = {index: with_known_outcome(counts) for index, counts in by_bin.items()}
            total, shares = add_up(known.values()), [0.0] * profiles[name].n_bins
            for index, counts in known.items():
                shares[index] = short(counts.weight / total.weight)
            size = round(total.effective_size, 3)
            profiles[name] = replace(profiles[name], shares=tuple(shares), size=size)
        with use_language(book.lang):
            default = replace(book.default, reason=default_reason(schema))
        return replace(book, schema=schema, default=default, profiles=profiles)

    def _start_query(self) -> tuple[Stages, dict[str, Cell]]:
        stages = Stages(self._remote.dialect)
        return stages, read_columns(stages, self._plan.schema, self._plan.inputs)

    def _pattern_keys(self, stages: Stages, cells: Cells) -> dict[str, str]:
        """Give the whole numbers whose digits say which rules are true, and which unknown."""
        digits = []
        for position, rule in enumerate(self.rules):
            unit = _BASE ** (position % _RULES_PER_KEY)
            branches = self._branches(stages, cells, rule)
            digits.append(case([(when, answer * unit) for when, answer in branches], 0))
        return {
            f"hits{key}": joined("+", digits[start : start + _RULES_PER_KEY])
            for key, start in enumerate(range(0, len(digits), _RULES_PER_KEY))
        }

    def _branches(self, stages: Stages, cells: Cells, rule: Rule) -> Iterator[tuple[str, int]]:
        """Give tests to try in order, each with the rule's answer if it is the first to pass."""
        own_schema = policy_schema(self.schema, rule)
        for side in rule.sides:
            yield passes_all(stages, true_tests(side, own_schema), cells), _TRUE
        for side in rule.sides:
            yield passes_all(stages, not_false_tests(side, self.schema), cells), _UNKNOWN

    def _count_parts(self, stages: Stages, parts: Sequence[str]) -> Iterator[tuple[Floats, Ledger]]:
        """Add up the rows by the value of each part, which is a whole number or NULL."""
        columns = {index: stages.add("values", "part", each) for index, each in enumerate(parts)}
        loans = GroupedLoans(self._remote, self.schema, stages, "all", parts=columns)
        for _index, values in loans.parts():
            rows = np.flatnonzero(~np.isnan(values))
            yield values[rows], loans.ledger.take(rows)

    def _answer_columns(self, stages: Stages, cells: Cells) -> Sequence[str]:
        """Add the columns `stop`, `decision` and `without_stop`, as in `Answers`."""
        steps = [
            (when, position, rule.severity if answer == _TRUE else REFER)
            for position, rule in enumerate(self.rules)
            for when, answer in self._branches(stages, cells, rule)
        ]
        stop = stages.add("stops", "stop", case([step[:2] for step in steps], len(self.rules)))

        def decision(sign: str) -> str:
            given = [(f"{stop} {sign} {at} AND ({when})", each) for when, at, each in steps]
            return stages.add("answers", "decision", case(given, APPROVE))

        return stop, decision("="), decision("<")

    def _sweep_cell(
        self, stages: Stages, cells: Cells, sweep: Sweep, answers: Sequence[str]
    ) -> str:
        """Give a row's cell, as `Sweep` describes it."""
        own_schema, never = policy_schema(self.schema, sweep.rule), len(sweep.thresholds)
        passes = partial(passes_all, stages, cells=cells)
        ladder = [
            (passes(true_tests([sweep.interval_at(threshold)], own_schema)), index)
            for index, threshold in enumerate(sweep.from_strictest)
        ]
        true_from = stages.add("answers", "rank", case(ladder, never))
        open_from = case([(passes(unknown_tests([sweep.interval], self.schema)), 0)], true_from)

        def rank(tests_of: Callable[..., Tests], schema: Schema, of_interval: str) -> str:
            """Give the whole rule's rank, from that of the interval which moves."""
            fixed, moving = [], []
            for side in sweep.rule.sides:
                rest = passes(tests_of([each for each in side if each != sweep.interval], schema))
                if sweep.interval in side:
                    moving.append((rest, of_interval))
                else:
                    fixed.append((rest, 0))
            return case([*fixed, *moving], never)

        (stop, decision, without_stop), (true_unit, open_unit) = answers, sweep.units
        earlier = f"{stop} < {sweep.position}", f"{decision} + {STOPPED}"
        own = f"{stop} = {sweep.position}", without_stop
        return (
            f"{rank(true_tests, own_schema, true_from)} * {true_unit} + "
            f"{rank(not_false_tests, self.schema, open_from)} * {open_unit} + "
            f"{case([earlier, own], decision)}"
        )

    @cached_property
    def _quantiles(self) -> dict[str, pd.DataFrame]:
        stages, cells = self._start_query()
        numeric = [name for name in cells if self.schema[name].kind == "number"]
        quantities = {name: self._quantity(name, cells) for name in numeric}
        # These are the least value, and those at which the running count passes a quantile.
        wanted = f"place = 1 OR up_to * {N_QUANTILES} % total < loans * {N_QUANTILES}"
        return fetch_ranked(self._remote, stages, quantities, "1", wanted)

    def _quantity(self, name: str, cells: Cells) -> str:
        """Give a numeric column's value, or NULL for a code or an infinity."""
        literal, column, value = self._remote.dialect.literal, self.schema[name], cells[name].value
        is_quantity = f"ABS({value}) <= {literal(LARGEST_PART)}"
        if codes := (*column.special, *column.unknown_codes):
            is_quantity += f" AND {among(value, map(literal, codes), negated=True)}"
        return case([(is_quantity, value)])


def read_remote_hits(table: Any, remote: Remote, settings: Settings, by: str | None) -> RemoteHits:
    """Read the policy for a remote table, as `prepare` does in memory, and count its hits."""
    step("Describing the columns where they are")
    written = WrittenInEngine(remote, settings, learns=False)
    tested = {each.column for rule in written.policy for each in rule.all_conditions}
    limits = [limit for limit in written.parser.limits if limit.column in tested]
    # A percentage that lacks its sign is over 1, and above every value of its column.
    rising = sorted(limits, key=lambda limit: limit.value)
    highest = {limit.column: limit.value for limit in rising if limit.value > 1}
    hits = RemoteHits(written.schema, written.policy, table, remote, by, highest)
    # Quantiles take a query that sorts the table, so they are fetched only if a limit is in doubt.
    in_doubt = hits.unreached | {limit.column for limit in limits if limit.has_percent_sign}
    quantiles = {name: pd.Series(hits.quantiles(name)) for name in in_doubt}
    refuse_limits_off_scale(written.parser, quantiles)
    return hits
