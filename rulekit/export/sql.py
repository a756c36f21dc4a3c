"""The query that gives a table's own columns, and then the book's answers."""

from sqlglot import exp

from rulekit.deciding import refuse_clashes
from rulekit.errors import warn
from rulekit.rules import RuleBook
from rulekit.sql.deciding import Deciding
from rulekit.sql.dialects import dialect_named
from rulekit.sql.stages import SOURCE, select, table_name
from rulekit.version import __version__

Answers = dict[str, exp.Expr]

_NOT_RUN = "This dialect has not been run by rulekit's tests. Accept it with the test cases."


def render_sql(book: RuleBook, table: str, dialect_name: str, prefix: str) -> str:
    dialect = dialect_named(dialect_name)
    deciding = Deciding(book, dialect)
    answers = {prefix + name: value for name, value in deciding.answers().items()}
    schema = book.schema
    refuse_clashes(
        [schema.target.name, *(c.name for c in (*schema.columns, *schema.spare))], answers
    )
    notes = [
        f"A {book.kind} rule book, written by rulekit {__version__} for {dialect.name}.",
        "It reads the cells, finds each row's rule, and gives that rule's answer.",
    ]
    if not dialect.is_run:
        notes.append(f"NOT RUN: {_NOT_RUN}")
        warn(f"{dialect.name}: {_NOT_RUN}")
    keep = {"row": _as_row, "json": _as_json, "lateral": _laterally, "exclude": _excluding}
    query = keep[dialect.keeping](deciding, table_name(table, dialect), answers)
    return "".join(f"-- {each}\n" for each in notes) + query + "\n"


def _as_row(deciding: Deciding, table: str, answers: Answers) -> str:
    own, stages = deciding.keep_own_columns(), deciding.stages
    chain, last = stages.chain(table)
    return f"{chain}\n{select([own, *stages.items(answers)], last)}"


def _excluding(deciding: Deciding, table: str, answers: Answers) -> str:
    stages = deciding.stages
    chain, last = stages.chain(table, ["*"])
    working = ", ".join(stages.quote(name) for each in stages.filled.values() for name in each)
    return f"{chain}\n{select([f'* EXCLUDE ({working})', *stages.items(answers)], last)}"


def _laterally(deciding: Deciding, table: str, answers: Answers) -> str:
    stages = deciding.stages
    join = "CROSS APPLY" if stages.dialect.name == "tsql" else "CROSS JOIN LATERAL"
    source = stages.quote(SOURCE)
    joins = [
        f"{join} (\n{select(stages.items(columns), None)}\n) AS {stages.quote(f'rulekit_{stage}')}"
        for stage, columns in stages.filled.items()
    ]
    return select(
        [f"{source}.*", *stages.items(answers)], "\n".join([f"{table} AS {source}", *joins])
    )


def _as_json(deciding: Deciding, table: str, answers: Answers) -> str:
    """SQLite has no lateral join, but JSON_EACH may look at the row beside it."""
    stages = deciding.stages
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
