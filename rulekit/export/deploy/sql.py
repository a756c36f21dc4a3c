"""A book is exported here as one query that gives a table's columns, followed by the answers.

`DecisionQuery` works the answers out in stages, which add working columns. Those must not reach
the result, and SQL has no common way to leave them out, so each engine's own way is used.
Only standard SQL has to leave them in.
"""

import json
from collections.abc import Iterable, Iterator, Mapping

from rulekit._utils.values import require_columns
from rulekit.errors import RulekitError, warn
from rulekit.export.deploy.identity import signoff_shown
from rulekit.io.book_json import book_digest
from rulekit.model.schema import Schema
from rulekit.scoring.plan import refuse_clashes
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.sql.dialects import dialect_named
from rulekit.scoring.sql.inputs import SCREEN
from rulekit.scoring.sql.query import REASON_GROUP, DecisionQuery
from rulekit.scoring.sql.stages import SOURCE, Stages, select, table_name
from rulekit.text.listing import lapse_notice
from rulekit.version import __version__

Answers = dict[str, str]  # the expression of each added column, by its name

_ANSWER_ALIAS = "rulekit_answer"
_ROW_ALIAS = "rulekit_row"
_STANDARD_FENCE = "COUNT(*) OVER ()"
_ASSUMED_TYPES = {
    "number": "a number",
    "worded": "text that holds a number or one of its words",
    "code": "a number",
    "boolean": "a boolean",
    "text": "text",
}
_NOT_RUN = "This dialect has not been run by rulekit's tests. Accept it with the test cases."


def render_sql(
    book: RuleBook, table: str, dialect_name: str, prefix: str, columns: Mapping[str, str] | None
) -> str:
    dialect = dialect_named(dialect_name)
    schema = book.schema
    table_names = _checked_table_names(schema, columns)
    decision_query = DecisionQuery(book.plan, dialect, table_names, prefix)
    stages = decision_query.stages
    answers = decision_query.outputs(prefix, with_codes=True)
    column_names = [stages.name_in_table(column.name) for column in schema.all_columns]
    refuse_clashes(
        [schema.target.name, *column_names], answers, case_sensitive=dialect.name == "postgres"
    )
    if not dialect.is_run:
        warn(f"{dialect.name}: {_NOT_RUN}")
    table = table_name(table, dialect)
    query = _query(stages, table, answers)
    if dialect.renames_repeats:
        working_columns = _working_columns(stages) if dialect.keeping == "all" else []
        query += _name_clash_guard(stages, table, [*answers, *working_columns])
    header = "".join(f"-- {line}\n" for line in _header_comments(book, stages))
    return f"{header}{query}\n"


def _header_comments(book: RuleBook, stages: Stages) -> Iterator[str]:
    dialect = stages.dialect
    yield f"A {book.kind} rule book, written by rulekit {__version__} for {dialect.name}."
    yield f"SHA-256 of its book.json: {book_digest(book)}"
    for name, text in signoff_shown(book).items():
        yield f"{name.replace('_', ' ').capitalize()}: {_escaped(text)}"
    if book.signoff_lapsed:
        yield lapse_notice()
    if not dialect.is_run:
        yield f"NOT RUN: {_NOT_RUN}"
    if dialect.is_standard:
        yield from _assumptions(book, stages)
    yield "The first stages read the cells. x_cell is NULL for a blank, and x also for text that"
    yield "is no number. The rules follow, and the first WHEN that holds decides. One that gives"
    yield "'DEFAULT' stops a row that a rule cannot judge. The last SELECT words the answers."
    if book.reason_codes:
        yield "A row's reason codes are the first four of its reason_group that it passes. Until"
        yield "the last SELECT, a code goes by a number."
    if dialect.fence:
        yield f"{dialect.fence} makes the engine work out each stage once."
    if dialect.name == "tsql":
        yield "Each MAX is of one row, and makes the engine work out that stage once."
    if dialect.name in ("spark", "databricks"):
        yield "Spark pads a CHAR(n) cell, which then is another level. RTRIM it in a view first."


def _assumptions(book: RuleBook, stages: Stages) -> Iterator[str]:
    yield "This query ASSUMES TYPED COLUMNS. Text must compare exactly, with its letter case and"
    yield "spaces, and a number must be an integer, a decimal or a double, not a 4-byte float."
    for name, each in book.plan.supplied.items():
        yield f"  {_escaped(stages.name_in_table(name))} is {_ASSUMED_TYPES[each.type]}"
    yield "Its working columns, whose names begin with rulekit_, stay in the result."
    if _stages_to_fence(stages):
        yield f"{_STANDARD_FENCE} makes the engine work out a stage once."


def _escaped(text: str) -> str:
    """Quote text so that it cannot end a comment, or name a setting of Spark's."""
    return json.dumps(text).replace("$", "\\u0024")


def _working_columns(stages: Stages) -> list[str]:
    return [name for columns in stages.filled.values() for name in columns]


def _name_clash_guard(stages: Stages, table: str, added: Iterable[str]) -> str:
    """Write a WHERE clause that fails to compile if the table has a column named like an answer.

    Without it, the engine would rename the answer, and the table's old column would be taken
    for it.
    """
    names = [stages.quote(name) for name in added]
    dummy_columns = ", ".join(f"1 AS {name}" for name in names)
    return (
        "\n-- If a name is ambiguous here, the table has such a column: export with --prefix.\n"
        f"WHERE NOT EXISTS (SELECT {', '.join(names)}\n"
        f"  FROM {table}, (SELECT {dummy_columns}) AS export_with_a_prefix WHERE 1 = 0)"
    )


def _query(stages: Stages, table: str, answers: Answers) -> str:
    items, source = stages.items(answers), stages.quote(SOURCE)
    match stages.dialect.keeping:
        case "row":  # the table's whole row goes through the stages as one value
            return stages.query(table, [stages.carry_whole_row(), *items])
        case "exclude":
            working_columns = ", ".join(map(stages.quote, _working_columns(stages)))
            return stages.query(table, [f"* EXCLUDE ({working_columns})", *items], carried=["*"])
        case "all":
            for stage in _stages_to_fence(stages):
                stages.add(stage, "rows", _STANDARD_FENCE)
            return stages.query(table, ["*", *items], carried=["*"])
        case "beside":  # the stages work on one row, so a filter still reaches the table's indexes
            answer = stages.quote(_ANSWER_ALIAS)
            own = [f"{answer}.*"]
            joins = [f"CROSS JOIN LATERAL (\n{stages.query(None, items)}\n) AS {answer}"]
        case "json":
            own, joins = _joined_through_json(stages, answers)
        case "lateral":
            own, joins = items, list(_lateral_joins(stages))
    return select([f"{source}.*", *own], "\n".join([f"{table} AS {source}", *joins]))


def _joined_through_json(stages: Stages, answers: Answers) -> tuple[list[str], list[str]]:
    """Pack the answers into a JSON array in a subquery, and unpack them beside the table.

    SQLite has no lateral join, but the argument of JSON_EACH may use the row beside it.
    """
    answer_columns = [stages.add("answers", name, value) for name, value in answers.items()]
    answer = stages.quote(_ANSWER_ALIAS)
    unpacked = [
        f"JSON_EXTRACT({answer}.value, '$[{index}]') AS {stages.quote(name)}"
        for index, name in enumerate(answers)
    ]
    packed = f"JSON_ARRAY(JSON_ARRAY({', '.join(answer_columns)}))"
    return unpacked, [f"CROSS JOIN JSON_EACH((\n{stages.query(None, [packed])}\n)) AS {answer}"]


def _lateral_joins(stages: Stages) -> Iterator[str]:
    is_tsql = stages.dialect.name == "tsql"
    join = "CROSS APPLY" if is_tsql else "CROSS JOIN LATERAL"
    for stage, columns in stages.filled.items():
        alias = stages.quote(f"rulekit_{stage}")
        row = select(stages.items(columns), None)
        if is_tsql:
            # SQL Server allows an expression 65,535 names and constants, once it has put in those
            # of the columns that it uses. It cannot put in an aggregate, even that of one row.
            maxima = [f"MAX({name}) AS {name}" for name in map(stages.quote, columns)]
            row = select(maxima, f"(\n{row}\n) AS {stages.quote(_ROW_ALIAS)}")
        yield f"{join} (\n{row}\n) AS {alias}"


def _stages_to_fence(stages: Stages) -> list[str]:
    """A planner copies a stage's expressions into every use, unless it has a window function.

    That has a cost of its own, so it goes only where the copies would multiply: in the screens of
    wide columns, and from each place of the reason codes to the next.
    """
    names = list(stages.filled)
    fenced = [name for name in names if name.startswith(SCREEN)]
    if REASON_GROUP in names:
        fenced += names[names.index(REASON_GROUP) - 1 : -1]
    return fenced


def _checked_table_names(schema: Schema, columns: Mapping[str, str] | None) -> dict[str, str]:
    """Give the table's name for each of the book's columns that the user has mapped."""
    if columns is None:
        return {}
    if not isinstance(columns, Mapping):
        raise RulekitError(
            f"`columns=` takes {{the book's name: the table's name}}, not {columns!r}."
        )
    known = [column.name for column in schema.all_columns]
    purpose = "in the book. The book's name comes first, and then the table's"
    require_columns(columns, known, purpose)
    for name, in_table in columns.items():
        if schema[name].formula is not None:
            raise RulekitError(
                f'"{name}" is a derived column, which the query calculates. Map its parts instead.'
            )
        if not (isinstance(in_table, str) and in_table):
            raise RulekitError(f'"{name}" is mapped to {in_table!r}. Give a column\'s name.')
    return dict(columns)
