"""This module counts a remote table in one query, which brings back nothing but the counts.

Rows are counted in several ways, called parts: by deciding rule, by score, by a column's bins and
so on. The query joins every row to every part, so that one GROUP BY makes all the counts.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pandas as pd
from sqlglot import exp

from rulekit._utils.values import require_columns, spell
from rulekit.database.tables import Remote
from rulekit.model.conditions import accepted_numbers
from rulekit.model.profiles import BLANK, FIRST_KNOWN, STRANGE, Profile
from rulekit.model.schema import Column, Schema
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
