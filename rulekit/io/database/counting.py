"""One pass over a remote table that brings back nothing but counts."""

from collections.abc import Iterator

import pandas as pd
from sqlglot import exp

from rulekit._utils.values import require_columns
from rulekit.io.database.tables import Remote
from rulekit.profiles import BLANK, FIRST_KNOWN, STRANGE
from rulekit.rules import RuleBook
from rulekit.scoring.sql.deciding import DecisionQuery
from rulekit.scoring.sql.inputs import CELLS, among, read_amount, read_outcome
from rulekit.scoring.sql.stages import Stages, binary, case, is_null, select

Part = tuple[str, str, exp.Expr]


def count_remotely(book: RuleBook, remote: Remote, by: str | None, bins: bool) -> pd.DataFrame:
    """A row for each `part`, `column`, `value`, `date` and `outcome` that the table holds.

    The parts are those of `Key`. `rows`, `weight`, `squares` and `amount` are sums, and
    `no_weight` and `no_amount` count the cells that could not be added.
    """
    schema, present, dialect = book.schema, remote.columns, remote.dialect
    require_columns(book.used_columns, present, "for the rule book")
    require_columns([by] if by else [], present, "with the dates")
    query = DecisionQuery(book.plan, dialect)
    stages, one, nothing = query.stages, dialect.literal(1), exp.cast(exp.null(), "TEXT")
    has_outcomes = schema.target.is_observed and schema.target.name in present
    weight, amount = (
        read_amount(stages, name) if name and name in present else one
        for name in (schema.weight, schema.exposure)
    )
    parts = [*_parts(book, query), *(_bins(book, query) if bins else ())]
    part = exp.Column(this=dialect.name_of("rulekit part"))
    values = ((dialect.literal(at), value) for at, (_, _, value) in enumerate(parts))
    keys = {
        "part": part,
        "value": case(values, of=part),
        "date": _date(stages, by) if by else nothing,
        "outcome": read_outcome(stages, schema.target) if has_outcomes else nothing,
    }
    sums = {
        "weight": weight,
        "squares": binary(exp.Mul, weight, weight),
        "amount": binary(exp.Mul, weight, amount),
        "no_weight": case([(is_null(weight), one)], dialect.literal(0)),
        "no_amount": case([(is_null(amount), one)], dialect.literal(0)),
    }
    grouped = [stages.quote(name) for name in keys]
    totals = [f"SUM({name}) AS {name}" for name in map(stages.quote, sums)]
    numbers = ", ".join(f"({at})" for at in range(len(parts)))
    with remote.named() as table:
        chain, last = stages.chain(table)
        spread = select(stages.items(keys | sums), f"{last} CROSS JOIN rulekit_parts")
        counted = select(
            [*grouped, f"COUNT(*) AS {stages.quote('rows')}", *totals], f"({spread}) AS spread"
        )
        groups = remote.fetch(
            f"{chain},\nrulekit_parts({dialect.write(part)}) AS (VALUES {numbers})\n{counted}\n"
            f"GROUP BY {', '.join(grouped)}"
        )
    groups = groups[groups["value"].notna()]
    found = [parts[at] for at in groups["part"]]
    return groups.assign(part=[each[0] for each in found], column=[each[1] for each in found])


def _parts(book: RuleBook, query: DecisionQuery) -> Iterator[Part]:
    """Each has a whole number for a row that it counts, and NULL for any other."""
    literal = query.stages.dialect.literal

    def position(rule: exp.Expr) -> exp.Expr:
        return case(((literal(r.id), literal(at)) for at, r in enumerate(book.deciders)), of=rule)

    yield "decider", "", position(query.rule)
    if book.overrides:
        is_overridden = query.is_among(book.overrides)
        yield "kept_rule", "", case([(is_overridden, position(query.body_rule))])
        if query.score:
            yield "kept_score", "", case([(is_overridden, query.score)])
    if query.score:
        yield "score", "", case([(query.is_among(book.bands), query.score)])
    for at, match in enumerate(query.matches.values()):
        yield "match", "", case([(binary(exp.EQ, match, literal(1)), literal(at))])


def _bins(book: RuleBook, query: DecisionQuery) -> Iterator[Part]:
    literal = query.stages.dialect.literal
    for name, read in query.cells.items():
        if (profile := book.profiles.get(name)) is None:
            continue
        bins = [(is_null(read.cell), BLANK), (is_null(read.value), STRANGE)]
        if unseen := book.schema[name].unseen_codes:
            bins.append((among(read.value, [literal(each) for each in unseen]), STRANGE))
        for at, each in enumerate((*profile.levels, *profile.codes), FIRST_KNOWN):
            bins.append((binary(exp.EQ, read.value, literal(each)), at))
        for at, edge in enumerate(profile.edges or (), profile.first_range):
            bins.append((binary(exp.LTE, read.value, literal(edge)), at))
        last = STRANGE if profile.edges is None else profile.n_bins - 1
        yield "column", name, case(((when, literal(at)) for when, at in bins), literal(last))


def _date(stages: Stages, by: str) -> exp.Expr:
    """An ISO date is cut to its month there. Any other spelling comes back to be read here."""
    dialect = stages.dialect
    text = dialect.fill(dialect.text, stages.source(by))
    month = exp.Substring(this=text, start=dialect.literal(1), length=dialect.literal(7))
    is_iso = binary(exp.Like, text, dialect.literal("____-__-__%"))
    first_day = binary(exp.DPipe, month, dialect.literal("-01"))
    return stages.add(CELLS, "date", case([(is_iso, first_day)], text))
