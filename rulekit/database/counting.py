"""This module counts a remote table in one query, which brings back nothing but the counts.

Rows are counted in several ways, called parts: by deciding rule, by score, by a column's bins and
so on. The query joins every row to every part, so that one GROUP BY makes all the counts.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import pandas as pd
from sqlglot import exp

from rulekit._utils.progress import step
from rulekit._utils.values import Floats, Indices, Mask, require_columns, spell
from rulekit.book.kinds import kind_of
from rulekit.database.tables import Remote
from rulekit.errors import RulekitError
from rulekit.io.tables.periods import rows_by_group
from rulekit.model.conditions import accepted_numbers
from rulekit.model.counts import Counts, Sample, add_up
from rulekit.model.profiles import BLANK, FIRST_KNOWN, STRANGE, Profile
from rulekit.model.schema import Column, Schema
from rulekit.model.tally import (
    ALL,
    N_TALLIED_OUTCOMES,
    Key,
    Part,
    Tally,
    merged,
    sum_over_periods,
)
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.sql.deciding import DecisionQuery
from rulekit.scoring.sql.inputs import CELLS, Cell, among, outside, read_amount, read_outcome
from rulekit.scoring.sql.stages import Stages, binary, case, is_null, select

TEXT, FRACTION, INTEGER, BOOLEAN = range(4)  # the types of cell
_PART = "rulekit part"


class _Part(NamedTuple):
    """One way to count the rows. `value` is a whole number for a row that it counts, else NULL.

    `name` and `column` are as in the keys of a tally (see `rulekit.model.tally`).
    """

    name: str
    value: exp.Expr
    column: str = ""


def count_remotely(book: RuleBook, remote: Remote, by: str | None, bins: bool) -> pd.DataFrame:
    """Return a row for each `part`, `column`, `value`, `date` and `outcome` that the table holds.

    `rows`, `weight`, `squares`, `amount` and `loss` are sums, and `no_weight`, `no_amount` and
    `no_loss` count the cells that could not be added. `by` names a column of dates or segments.
    With `bins`, each column that has a profile is counted by its bins too.
    """
    schema, present, dialect = book.schema, remote.columns, remote.dialect
    require_columns(book.used_columns, present, "for the rule book")
    require_columns([by] if by else [], present, "for by")
    query = DecisionQuery(book.plan, dialect)
    stages = query.stages
    sums = summed_values(schema, stages, present)
    parts = list(_decision_parts(book, query))
    if bins:
        parts += _bin_parts(book, query)

    part, value = part_keys(stages, [[each.value for each in parts]])
    keys = {
        "part": part,
        "value": value,
        "date": read_month(stages, by) if by else no_text(),
        "date_type": cell_type(stages, by) if by else dialect.literal(TEXT),
        "outcome": outcome_key(schema, stages, present),
    }
    with remote.sql_name() as table:
        groups = remote.fetch(group_by_sql(stages, table, keys, sums, n_parts=len(parts)))
    groups = groups[groups["value"].notna()]
    levels = map(_as_level, groups["date"], groups["date_type"])
    groups = groups.assign(date=pd.Series(list(levels), groups.index, dtype=object))
    group_parts = [parts[index] for index in groups["part"]]
    return groups.assign(
        part=[part.name for part in group_parts], column=[part.column for part in group_parts]
    )


def part_keys(stages: Stages, values: Sequence[Sequence[exp.Expr]]) -> list[exp.Expr]:
    """Give the part's number, and then, for each list of a value for every part, the part's own."""
    literal, part = stages.dialect.literal, exp.Column(this=stages.dialect.name_of(_PART))
    by_part = ([(literal(index), value) for index, value in enumerate(each)] for each in values)
    return [part, *(case(branches, of=part) for branches in by_part)]


def cell_type(stages: Stages, name: str) -> exp.Expr:
    dialect, source = stages.dialect, stages.source(name)
    tests = {
        FRACTION: dialect.is_fraction,
        INTEGER: dialect.is_integer,
        BOOLEAN: dialect.is_boolean,
    }
    types = [
        (dialect.fill(test, source), dialect.literal(kind)) for kind, test in tests.items() if test
    ]
    return stages.add(CELLS, "type", case(types, dialect.literal(TEXT)))


def _as_level(text: object, kind: int) -> str | None:
    """Spell an engine's text of a cell as pandas' would be: 1 for 1.0, and True for true."""
    if not isinstance(text, str):
        return None
    if kind == FRACTION:
        return None if math.isnan(float(text)) else spell(float(text))
    return text.capitalize() if kind == BOOLEAN else text


def no_text() -> exp.Expr:
    return exp.cast(exp.null(), "TEXT")


def outcome_key(schema: Schema, stages: Stages, present: list[str]) -> exp.Expr:
    if schema.target.is_observed and schema.target.name in present:
        return read_outcome(stages, schema.target)
    return no_text()


def summed_values(schema: Schema, stages: Stages, present: list[str]) -> dict[str, exp.Expr]:
    """Give what a row adds to each sum. Without a column for it, a weight or an amount is 1."""
    literal = stages.dialect.literal

    def read_or_one(name: str | None) -> exp.Expr:
        return read_amount(stages, name) if name and name in present else literal(1)

    weight, amount = read_or_one(schema.weight), read_or_one(schema.exposure)
    loss = read_or_one(schema.loss_column)
    return {
        "weight": weight,
        "squares": binary(exp.Mul, weight, weight),
        "amount": binary(exp.Mul, weight, amount),
        "loss": binary(exp.Mul, weight, loss),
        "no_weight": case([(is_null(weight), literal(1))], literal(0)),
        "no_amount": case([(is_null(amount), literal(1))], literal(0)),
        "no_loss": case([(is_null(loss), literal(1))], literal(0)),
    }


def fetch_staged(remote: Remote, stages: Stages, query_of: Callable[[str], str]) -> pd.DataFrame:
    """Run the stages on the table, and then the query that `query_of` writes for the last one."""
    with remote.sql_name() as table:
        with_clause, last_stage = stages.chain(table)
        return remote.fetch(f"{with_clause}\n{query_of(last_stage)}")


def group_by_sql(
    stages: Stages,
    table: str,
    keys: Mapping[str, exp.Expr],
    sums: Mapping[str, exp.Expr],
    n_parts: int = 0,
) -> str:
    """Write the query that adds up the `sums` by `keys`. With parts, each row is in every one."""
    with_clause, source = stages.chain(table)
    if n_parts:
        part_numbers = ", ".join(f"({index})" for index in range(n_parts))
        with_clause += f",\nrulekit_parts({stages.quote(_PART)}) AS (VALUES {part_numbers})"
        source += " CROSS JOIN rulekit_parts"
    repeated = select(stages.items({**keys, **sums}), source)
    key_names = [stages.quote(name) for name in keys]
    totals = [f"COUNT(*) AS {stages.quote('rows')}"]
    totals += [f"SUM({name}) AS {name}" for name in map(stages.quote, sums)]
    grouped = select([*key_names, *totals], f"({repeated}) AS spread")
    return f"{with_clause}\n{grouped}\nGROUP BY {', '.join(key_names)}"


def _decision_parts(book: RuleBook, query: DecisionQuery) -> Iterator[_Part]:
    literal = query.stages.dialect.literal
    positions = [(literal(rule.id), literal(index)) for index, rule in enumerate(book.deciders)]
    yield _Part("decider", case(positions, of=query.rule))
    if query.score:
        yield _Part("score", case([(query.is_among(book.bands), query.score)]))
    for index, match in enumerate(query.matches.values()):
        yield _Part("match", case([(binary(exp.EQ, match, literal(1)), literal(index))]))


def _bin_parts(book: RuleBook, query: DecisionQuery) -> Iterator[_Part]:
    for name, cell in query.cells.items():
        if profile := book.profiles.get(name):
            number = bin_number(query.stages, book.schema[name], profile, cell)
            yield _Part("column", number, column=name)


def bin_number(stages: Stages, column: Column, profile: Profile, cell: Cell) -> exp.Expr:
    """Number a column's bins as `Profile.bins` does."""
    literal = stages.dialect.literal
    bins = [(is_null(cell.cell), BLANK), (is_null(cell.value), STRANGE)]
    if unseen_codes := column.unknown_codes:
        bins.append((among(cell.value, [literal(code) for code in unseen_codes]), STRANGE))
    for index, known in enumerate((*profile.levels, *profile.codes), FIRST_KNOWN):
        bins.append((binary(exp.EQ, cell.value, literal(known)), index))
    if not accepted_numbers(column).has_all_numbers:
        bins.append((outside(stages.dialect, cell.value, column.accepted), STRANGE))
    for index, edge in enumerate(profile.edges or (), profile.first_range):
        bins.append((binary(exp.LTE, cell.value, literal(edge)), index))
    # What is left is a new level, or a number above the last edge.
    otherwise = STRANGE if profile.edges is None else profile.n_bins - 1
    branches = [(test, literal(index)) for test, index in bins]
    return case(branches, literal(otherwise))


def read_month(stages: Stages, by: str) -> exp.Expr:
    """Cut an ISO date to its month in SQL. Any other spelling is kept, for Python to parse."""
    dialect = stages.dialect
    text = dialect.fill(dialect.text, stages.source(by))
    month = exp.Substring(
        this=text, start=dialect.literal(1), length=dialect.literal(len("YYYY-MM"))
    )
    # The digits keep a segment such as "auto-us-new" from being cut too.
    starts = ("19__-0", "19__-1", "20__-0", "20__-1")
    is_iso = exp.or_(*(binary(exp.Like, text, dialect.literal(f"{each}_-__%")) for each in starts))
    first_day = binary(exp.DPipe, month, dialect.literal("-01"))
    return stages.add(CELLS, "date", case([(is_iso, first_day)], text))


_Number = TypeVar("_Number", int, float)


def tally_remote(book: RuleBook, remote: Remote, by: str | None) -> Tally:
    """Count a remote table for `monitor`, as `tally_table` counts one in memory."""
    step("Counting the rows where they are")
    groups = count_remotely(book, remote, by, bins=True)
    outcomes: Indices = np.zeros(len(groups), int)
    if book.has_bad_rates:
        outcomes = _read_outcomes(book, groups) + 1
    tally = _to_tally(book, remote, groups, by, outcomes=outcomes, n_outcomes=N_TALLIED_OUTCOMES)
    is_bad = outcomes == N_TALLIED_OUTCOMES - 1
    n_missing = np.maximum(groups["no_amount"], groups["no_loss"] * is_bad)
    if total := int(n_missing[groups["part"] == "decider"].sum()):
        tally[Key(ALL, "no_amount", 0)] = Counts((total, 0, 0))
    return tally


def remote_samples(book: RuleBook, remote: Remote, by: str | None) -> dict[str, Sample]:
    """Count a remote table for `evaluate`: one sample of all its rows, and one for each month.

    The result is empty if no row has an outcome.
    """
    step("Counting the rows where they are")
    groups, target = count_remotely(book, remote, by, bins=False), book.schema.target
    outcomes = _read_outcomes(book, groups) if target.is_observed else np.zeros(len(groups), int)
    has_outcome = outcomes >= 0
    # Every row has exactly one decider, so that part counts each row once.
    is_once = groups["part"] == "decider"
    require_numbers(book.schema.exposure, groups["no_amount"][is_once & has_outcome])
    require_numbers(
        book.schema.loss_column, groups["no_loss"][is_once & (outcomes == 1)], "bad loan"
    )
    tally = _to_tally(
        book,
        remote,
        groups[has_outcome],
        by,
        outcomes=outcomes[has_outcome],
        n_outcomes=target.n_counted,
    )
    tally |= sum_over_periods(tally)

    left_out = groups[is_once & ~has_outcome]
    are_counted = book.schema.weights_are_counts and book.schema.weight in remote.columns
    loans = left_out["weight" if are_counted else "rows"]
    n_left_out = loans.groupby(_read_periods(left_out, by)).sum()
    n_left_out[ALL] = loans.sum()
    return {
        period: _to_sample(book, tally, period, no_outcome=int(n_left_out.get(period, 0)))
        for period in sorted({key.period for key in tally})
    }


def _read_outcomes(book: RuleBook, groups: pd.DataFrame) -> Indices:
    return book.schema.target.read(groups["outcome"].rename(book.schema.target.name))


def _read_periods(groups: pd.DataFrame, by: str | None) -> np.ndarray:
    periods = np.full(len(groups), ALL, object)
    if by and len(groups):
        for month, rows in rows_by_group(groups["date"].to_frame(by), by).items():
            periods[rows] = month
    return periods


def _to_tally(
    book: RuleBook,
    remote: Remote,
    groups: pd.DataFrame,
    by: str | None,
    *,
    outcomes: Indices,
    n_outcomes: int,
) -> Tally:
    """Gather the groups into a tally. `outcomes` has the position of each group's outcome."""
    schema = book.schema
    if schema.weight in remote.columns:
        require_numbers(schema.weight, groups["no_weight"][groups["part"] == "decider"])
    sums = sums_by_field(schema, remote.columns, groups, is_bad=outcomes == n_outcomes - 1)
    tallies = []
    periods = _read_periods(groups, by)
    for index, group in enumerate(groups.to_dict("records")):
        outcome = outcomes[index]
        counts = Counts(
            _by_outcome(int(group["rows"]), outcome, n_outcomes),
            **{
                field: _by_outcome(float(values[index]), outcome, n_outcomes)
                for field, values in sums.items()
            },
        )
        key = Key(periods[index], group["part"], int(group["value"]), group["column"])
        tallies.append({key: counts})
    return merged(tallies)


def sums_by_field(
    schema: Schema, present: Collection[str], groups: pd.DataFrame, is_bad: Mask
) -> dict[str, Floats]:
    """Give each group's sums under their names in `Counts`, for the columns that are `present`."""

    def sums_of(name: str) -> Floats:
        totals: Floats = groups[name].to_numpy(float)
        return np.nan_to_num(totals)  # SQL's sum of only NULLs is NULL

    sums = {}
    if schema.weight in present:
        sums["weights"] = sums_of("weight")
        if not schema.weights_are_counts:
            sums["squares"] = sums_of("squares")
    if schema.exposure in present:
        sums["amounts"] = sums_of("amount")
        if schema.loss_rate is not None:
            sums["losses"] = sums["amounts"] * schema.loss_rate * is_bad
        elif schema.loss_column in present:
            sums["losses"] = sums_of("loss") * is_bad
    return sums


def require_numbers(column: str | None, invalid_counts: pd.Series, each: str = "row") -> None:
    """Raise if any cell of `column` could not be summed. `invalid_counts` counts those."""
    n_invalid = int(invalid_counts.sum())
    if n_invalid:
        raise RulekitError(
            f'Column "{column}" must be a number from zero up in every {each}, and is not in '
            f"{n_invalid:,}."
        )


def _by_outcome(total: _Number, outcome: int, n_outcomes: int) -> tuple[_Number, ...]:
    """Put `total` at the position of its outcome, among zeros of the same type."""
    sums = [type(total)(0)] * n_outcomes
    sums[outcome] = total
    return tuple(sums)


def _to_sample(book: RuleBook, tally: Tally, period: str, no_outcome: int) -> Sample:
    by_part: dict[Part, dict[int, Counts]] = defaultdict(dict)
    for key, counts in tally.items():
        if key.period == period:
            by_part[key.part][key.value] = counts
    total = add_up(by_part["decider"].values())
    no_rows = total.emptied()
    by_rule = {}
    for index, rule in enumerate(book.deciders):
        by_rule[rule.id] = by_part["decider"].get(index, no_rows)
    if kind_of(book).has_score:
        for index, rule in enumerate(book.rules):
            by_rule[rule.id] = by_part["match"].get(index, no_rows)
    return Sample(
        total=total,
        by_rule={rule.id: by_rule[rule.id] for rule in book.all_rules},
        no_outcome=no_outcome,
        by_score=tuple(sorted(by_part["score"].items())),
    )
