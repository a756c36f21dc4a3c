"""This module builds a SQL query in stages, each of which adds named working columns.

SQL cannot use a column in the SELECT that defines it, so each stage becomes a SELECT of its own.
Expressions are plain text, in which every name and value has been quoted by the `Dialect`.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from rulekit.errors import RulekitError
from rulekit.scoring.sql.dialects import Dialect, fill

SOURCE = "rulekit_source"  # the alias of the user's table
# The names of the first two stages. One settles what is blank, and the next parses numbers.
CELLS, NUMBERS = "cells", "numbers"

_MAX_STEM_BYTES = 40  # PostgreSQL cuts names at 63 bytes, and a prefix and a number must fit too
_MAX_OPERANDS_IN_A_RUN = 50
_QUOTED_NAME_PART = re.compile(r'(^|\.)("[^"]+"|`[^`]+`|\[[^]]+])(\.|$)')


class Stages:
    """The stages of a query, in order, each with its working columns by name.

    A stage may use the columns of the stages before it. Only the first sees the user's table.
    `table_names` has the table's name for each column that it names otherwise than the book.
    `prefix` goes into the names of working columns where those reach the result.
    """

    def __init__(
        self, dialect: Dialect, table_names: Mapping[str, str] | None = None, prefix: str = ""
    ) -> None:
        self.dialect, self.quote = dialect, dialect.quote
        self._table_names = table_names or {}
        self._prefix = prefix if dialect.keeping == "all" else ""
        self._stages: dict[str, dict[str, str]] = {CELLS: {}, NUMBERS: {}}
        self._taken_names: set[str] = set()

    @property
    def filled(self) -> dict[str, dict[str, str]]:
        """The stages that have at least one column."""
        return {stage: columns for stage, columns in self._stages.items() if columns}

    def source(self, name: str) -> str:
        """Refer to a column of the user's table.

        The name is qualified, because SQLite would read a bare name that it does not know as text.
        """
        return f"{self.quote(SOURCE)}.{self.quote(self.name_in_table(name))}"

    def name_in_table(self, name: str) -> str:
        return self._table_names.get(name, name)

    def add(self, stage: str, name: str, value: str) -> str:
        """Add a column to a stage, under a name like `name`, and return a reference to it."""
        unique_name = self._claim_name(name)
        self._stages.setdefault(stage, {})[unique_name] = value
        return self.quote(unique_name)

    def items(self, columns: Mapping[str, str]) -> list[str]:
        """Write columns as the items of a SELECT list, each in the form `value AS name`."""
        return [f"{in_lines(value)} AS {self.quote(name)}" for name, value in columns.items()]

    def chain(self, table: str | None, carried: Sequence[str] = ()) -> tuple[str, str]:
        """Write the stages as a WITH clause, and return it with the name of its last stage.

        The first stage reads from `table`, and also selects the items in `carried`. With no table
        it has no FROM, and reads the row of an outer query.
        """
        definitions = []
        source = f"{table} AS {self.quote(SOURCE)}" if table else ""
        for stage, columns in self.filled.items():
            body = select([*carried, *self.items(columns)], source)
            if self.dialect.fence:
                body += f"\n{self.dialect.fence}"
            stage_name = self.quote(f"rulekit_{stage}")
            definitions.append(f"{stage_name} AS (\n{body}\n)")
            source, carried = stage_name, ["*"]
        return "WITH " + ",\n".join(definitions), source

    def query(self, table: str | None, items: Iterable[str], carried: Sequence[str] = ()) -> str:
        """Write the `chain`, followed by a SELECT of these items from its last stage."""
        with_clause, last_stage = self.chain(table, carried)
        return f"{with_clause}\n{select(items, last_stage)}"

    def carry_whole_row(self) -> str:
        """Carry the table's row through the stages, and give what selects its columns again."""
        whole_row = fill(self.dialect.whole_row, self.quote(SOURCE))
        return f"{self.add(CELLS, 'own_columns', whole_row)}.*"

    def _claim_name(self, name: str) -> str:
        """Make a short, plain name that no other working column has, in any letter case."""
        plain = re.sub(r"\W+", "_", self._prefix + name)
        stem = plain.encode()[:_MAX_STEM_BYTES].decode(errors="ignore")
        if self.dialect.keeping in ("lateral", "exclude", "all"):
            stem = f"rulekit_{stem}"  # the table's own columns are in scope, and could clash
        unique_name, number = stem, 1
        while unique_name.casefold() in self._taken_names:
            number += 1
            unique_name = f"{stem}_{number}"
        self._taken_names.add(unique_name.casefold())
        return unique_name


def table_name(name: str, dialect: Dialect) -> str:
    """Quote each part of a name such as schema.table, so that it is taken just as it is typed."""
    if _QUOTED_NAME_PART.search(name):
        raise RulekitError(f"Give the table's name without quotes, which rulekit adds: {name}")
    return ".".join(map(dialect.quote, name.split(".")))


def select(items: Iterable[str], source: str | None) -> str:
    return "SELECT\n  " + ",\n  ".join(items) + (f"\nFROM {source}" if source else "")


class _Case(str):
    """A CASE on one line. As a column of its own, it is laid out with a line for each WHEN."""

    lines: str


def case(
    branches: Iterable[tuple[object, object]], default: object = None, of: str | None = None
) -> str:
    """Write a CASE from (WHEN, THEN) pairs. With `of`, each WHEN is a value to compare with it."""
    clauses = [f"WHEN {when} THEN {then}" for when, then in branches]
    if not clauses:
        return "NULL" if default is None else str(default)
    parts = [f"CASE {of}" if of else "CASE", *clauses]
    if default is not None:
        parts.append(f"ELSE {default}")
    written = _Case(" ".join(parts) + " END")
    written.lines = "\n    ".join(parts) + "\n  END"
    return written


def in_lines(value: str) -> str:
    """Written SQL is never re-indented, because a level may hold a line break."""
    return value.lines if isinstance(value, _Case) else value


def joined(operator: str, parts: Sequence[str]) -> str:
    """A long run is bracketed in halves, because engines limit the depth of an expression."""
    if len(parts) > _MAX_OPERANDS_IN_A_RUN:
        middle = len(parts) // 2
        parts = [f"({joined(operator, half)})" for half in (parts[:middle], parts[middle:])]
    return f" {operator} ".join(parts)


def among(value: str, listed: Iterable[str], negated: bool = False) -> str:
    """Write `value IN (...)` or its negation. With only one item, it is = or <>."""
    items = list(listed)
    if len(items) == 1:
        return f"{value} {'<>' if negated else '='} {items[0]}"
    is_listed = f"{value} IN ({', '.join(items)})"
    return f"NOT ({is_listed})" if negated else is_listed
