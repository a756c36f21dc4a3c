"""The query that gives a table's own columns, and then the book's answers."""

import hashlib
import json
from collections.abc import Iterator

from sqlglot import exp

from rulekit.errors import warn
from rulekit.io.book_json import to_json
from rulekit.rules import RuleBook
from rulekit.scoring.column_names import refuse_clashes
from rulekit.scoring.sql.deciding import DecisionQuery
from rulekit.scoring.sql.dialects import Dialect, dialect_named
from rulekit.scoring.sql.stages import SOURCE, select, table_name
from rulekit.version import __version__

Answers = dict[str, exp.Expr]

_NOT_RUN = "This dialect has not been run by rulekit's tests. Accept it with the test cases."


def render_sql(book: RuleBook, table: str, dialect_name: str, prefix: str) -> str:
    dialect = dialect_named(dialect_name)
    decision_query = DecisionQuery(book.plan, dialect)
    answers = decision_query.outputs(prefix)
    schema = book.schema
    known = [schema.target.name, *(c.name for c in (*schema.columns, *schema.spare))]
    refuse_clashes(known, answers, case_sensitive=dialect.name == "postgres")
    if not dialect.is_run:
        warn(f"{dialect.name}: {_NOT_RUN}")
    keep = {
        "row": _as_row,
        "beside": _beside,
        "json": _as_json,
        "lateral": _laterally,
        "exclude": _excluding,
    }
    table = table_name(table, dialect)
    query = keep[dialect.keeping](decision_query, table, answers)
    if dialect.renames_repeats:
        query += _failing_on_a_clash(decision_query, table, answers)
    return "".join(f"-- {each}\n" for each in _header(book, dialect)) + query + "\n"


def _header(book: RuleBook, dialect: Dialect) -> Iterator[str]:
    yield f"A {book.kind} rule book, written by rulekit {__version__} for {dialect.name}."
    yield f"SHA-256 of its book.json: {hashlib.sha256(to_json(book).encode()).hexdigest()}"
    for name in ("version", "approved_by", "approved_on"):
        if text := book.signoff.get(name):
            # Escaped, so that it cannot end the comment, or name a setting of Spark's.
            escaped = json.dumps(text).replace("$", "\\u0024")
            yield f"{name.replace('_', ' ').capitalize()}: {escaped}"
    if not dialect.is_run:
        yield f"NOT RUN: {_NOT_RUN}"
    yield "The first stages read the cells. x_cell is NULL for a blank, and x also for text that"
    yield "is no number. The rules follow, and the first WHEN that holds decides. One that gives"
    yield "'DEFAULT' stops a row that a rule cannot judge. The last SELECT words the answers."
    if dialect.fence:
        yield f"{dialect.fence} makes the engine work out each stage once."
    if dialect.name in ("spark", "databricks"):
        yield "Spark pads a CHAR(n) cell, which then is another level. RTRIM it in a view first."


def _failing_on_a_clash(decision_query: DecisionQuery, table: str, answers: Answers) -> str:
    """Or the engine would rename the answer, and the table's old column would pass for it."""
    names = [decision_query.stages.quote(name) for name in answers]
    twins = ", ".join(f"1 AS {name}" for name in names)
    return (
        "\n-- If a name is ambiguous here, the table has such a column: export with --prefix.\n"
        f"WHERE NOT EXISTS (SELECT {', '.join(names)}\n"
        f"  FROM {table}, (SELECT {twins}) AS export_with_a_prefix WHERE 1 = 0)"
    )


def _as_row(decision_query: DecisionQuery, table: str, answers: Answers) -> str:
    own, stages = decision_query.keep_own_columns(), decision_query.stages
    chain, last = stages.chain(table)
    return f"{chain}\n{select([own, *stages.items(answers)], last)}"


def _beside(decision_query: DecisionQuery, table: str, answers: Answers) -> str:
    """The stages work on one row, so a filter on the view still reaches the table's indexes."""
    stages = decision_query.stages
    chain, last = stages.chain(None)
    source, answer = stages.quote(SOURCE), stages.quote("rulekit_answer")
    each = f"LATERAL (\n{chain}\n{select(stages.items(answers), last)}\n) AS {answer}"
    return select([f"{source}.*", f"{answer}.*"], f"{table} AS {source}\nCROSS JOIN {each}")


def _excluding(decision_query: DecisionQuery, table: str, answers: Answers) -> str:
    stages = decision_query.stages
    chain, last = stages.chain(table, ["*"])
    working = ", ".join(stages.quote(name) for each in stages.filled.values() for name in each)
    return f"{chain}\n{select([f'* EXCLUDE ({working})', *stages.items(answers)], last)}"


def _laterally(decision_query: DecisionQuery, table: str, answers: Answers) -> str:
    stages = decision_query.stages
    join = "CROSS APPLY" if stages.dialect.name == "tsql" else "CROSS JOIN LATERAL"
    source = stages.quote(SOURCE)
    joins = [
        f"{join} (\n{select(stages.items(columns), None)}\n) AS {stages.quote(f'rulekit_{stage}')}"
        for stage, columns in stages.filled.items()
    ]
    return select(
        [f"{source}.*", *stages.items(answers)], "\n".join([f"{table} AS {source}", *joins])
    )


def _as_json(decision_query: DecisionQuery, table: str, answers: Answers) -> str:
    """SQLite has no lateral join, but JSON_EACH may look at the row beside it."""
    stages = decision_query.stages
    packed = [stages.add("answers", name, value) for name, value in answers.items()]
    chain, last = stages.chain(None)
    source, answer = stages.quote(SOURCE), stages.quote("rulekit_answer")
    unpacked = [
        f"JSON_EXTRACT({answer}.value, '$[{at}]') AS {stages.quote(name)}"
        for at, name in enumerate(answers)
    ]
    array = f"JSON_ARRAY(JSON_ARRAY({', '.join(map(stages.dialect.write, packed))}))"
    each = f"JSON_EACH((\n{chain}\n{select([array], last)}\n)) AS {answer}"
    return select([f"{source}.*", *unpacked], f"{table} AS {source}\nCROSS JOIN {each}")
