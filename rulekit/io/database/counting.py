"""This module counts a remote table in one query, which brings back nothing but the counts.

Rows are counted in several ways, called parts: by deciding rule, by score, by a column's bins and
so on. The query joins every row to every part, so that one GROUP BY makes all the counts.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import pandas as pd
from sqlglot import exp

from rulekit._utils.values import require_columns
from rulekit.io.database.tables import Remote
from rulekit.profiles import BLANK, FIRST_KNOWN, STRANGE
from rulekit.rules import RuleBook
from rulekit.scoring.sql.deciding import DecisionQuery
from rulekit.scoring.sql.inputs import CELLS, among, read_amount, read_outcome
from rulekit.scoring.sql.stages import Stages, binary, case, is_null, select


class _Part(NamedTuple):
    """One way to count the rows. `value` is a whole number for a row that it counts, else NULL.

    `name` and `column` are as in the keys of a tally (see `rulekit.analysis.measures.tally`).
    """

    name: str
    value: exp.Expr
    column: str = ""


def count_remotely(book: RuleBook, remote: Remote, by: str | None, bins: bool) -> pd.DataFrame:
    """Return a row for each `part`, `column`, `value`, `date` and `outcome` that the table holds.

    `rows`, `weight`, `squares` and `amount` are sums, and `no_weight` and `no_amount` count the
    cells that could not be added. `by` names a date column. With `bins`, each column that has a
    profile is counted by its bins too.
    """
    schema, present, dialect = book.schema, remote.columns, remote.dialect
    require_columns(book.used_columns, present, "for the rule book")
    require_columns([by] if by else [], present, "for by")
    query = DecisionQuery(book.plan, dialect)
    stages = query.stages
    sums = _summed_values(book, stages, present)
    parts = list(_decision_parts(book, query))
    if bins:
        parts += _bin_parts(book, query)

    part_number = exp.Column(this=dialect.name_of("rulekit part"))
    part_values = [(dialect.literal(index), part.value) for index, part in enumerate(parts)]
    null = exp.cast(exp.null(), "TEXT")
    has_outcomes = schema.target.is_observed and schema.target.name in present
    keys = {
        "part": part_number,
        "value": case(part_values, of=part_number),
        "date": _read_date(stages, by) if by else null,
        "outcome": read_outcome(stages, schema.target) if has_outcomes else null,
    }
    with remote.sql_name() as table:
        groups = remote.fetch(_group_by_sql(stages, table, keys, sums, n_parts=len(parts)))
    groups = groups[groups["value"].notna()]
    group_parts = [parts[index] for index in groups["part"]]
    return groups.assign(
        part=[part.name for part in group_parts], column=[part.column for part in group_parts]
    )


def _summed_values(book: RuleBook, stages: Stages, present: list[str]) -> dict[str, exp.Expr]:
    """Give what a row adds to each sum. Without a column for it, a weight or an amount is 1."""
    literal = stages.dialect.literal

    def read_or_one(name: str | None) -> exp.Expr:
        return read_amount(stages, name) if name and name in present else literal(1)

    weight, amount = read_or_one(book.schema.weight), read_or_one(book.schema.exposure)
    return {
        "weight": weight,
        "squares": binary(exp.Mul, weight, weight),
        "amount": binary(exp.Mul, weight, amount),
        "no_weight": case([(is_null(weight), literal(1))], literal(0)),
        "no_amount": case([(is_null(amount), literal(1))], literal(0)),
    }


def _group_by_sql(
    stages: Stages,
    table: str,
    keys: Mapping[str, exp.Expr],
    sums: Mapping[str, exp.Expr],
    n_parts: int,
) -> str:
    """Write the query that repeats each row for every part, and adds up the `sums` by `keys`."""
    with_clause, last_stage = stages.chain(table)
    part_numbers = ", ".join(f"({index})" for index in range(n_parts))
    parts_table = f"rulekit_parts({stages.dialect.write(keys['part'])}) AS (VALUES {part_numbers})"
    repeated = select(stages.items({**keys, **sums}), f"{last_stage} CROSS JOIN rulekit_parts")
    key_names = [stages.quote(name) for name in keys]
    totals = [f"COUNT(*) AS {stages.quote('rows')}"]
    totals += [f"SUM({name}) AS {name}" for name in map(stages.quote, sums)]
    grouped = select([*key_names, *totals], f"({repeated}) AS spread")
    return f"{with_clause},\n{parts_table}\n{grouped}\nGROUP BY {', '.join(key_names)}"


def _decision_parts(book: RuleBook, query: DecisionQuery) -> Iterator[_Part]:
    literal = query.stages.dialect.literal

    def position_of(rule_id: exp.Expr) -> exp.Expr:
        positions = [(literal(rule.id), literal(index)) for index, rule in enumerate(book.deciders)]
        return case(positions, of=rule_id)

    yield _Part("decider", position_of(query.rule))
    if book.overrides:  # an overridden row keeps the risk of the rule or score that it would have
        is_overridden = query.is_among(book.overrides)
        yield _Part("kept_rule", case([(is_overridden, position_of(query.body_rule))]))
        if query.score:
            yield _Part("kept_score", case([(is_overridden, query.score)]))
    if query.score:
        yield _Part("score", case([(query.is_among(book.bands), query.score)]))
    for index, match in enumerate(query.matches.values()):
        yield _Part("match", case([(binary(exp.EQ, match, literal(1)), literal(index))]))


def _bin_parts(book: RuleBook, query: DecisionQuery) -> Iterator[_Part]:
    """Give a part for each profiled column, which numbers its bins as `Profile.bins` does."""
    literal = query.stages.dialect.literal
    for name, cell in query.cells.items():
        profile = book.profiles.get(name)
        if profile is None:
            continue
        bins = [(is_null(cell.cell), BLANK), (is_null(cell.value), STRANGE)]
        if unseen_codes := book.schema[name].unknown_codes:
            bins.append((among(cell.value, [literal(code) for code in unseen_codes]), STRANGE))
        for index, known in enumerate((*profile.levels, *profile.codes), FIRST_KNOWN):
            bins.append((binary(exp.EQ, cell.value, literal(known)), index))
        if (ceiling := book.schema[name].ceiling) is not None:
            bins.append(
                (binary(exp.GT, exp.Abs(this=cell.value.copy()), literal(ceiling)), STRANGE)
            )
        for index, edge in enumerate(profile.edges or (), profile.first_range):
            bins.append((binary(exp.LTE, cell.value, literal(edge)), index))
        # What is left is a new level, or a number above the last edge.
        otherwise = STRANGE if profile.edges is None else profile.n_bins - 1
        branches = [(test, literal(index)) for test, index in bins]
        yield _Part("column", case(branches, literal(otherwise)), column=name)


def _read_date(stages: Stages, by: str) -> exp.Expr:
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
