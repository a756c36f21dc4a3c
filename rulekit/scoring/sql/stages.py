"""A query built up in stages, each of which adds named columns, and its text."""

import re
from collections.abc import Iterable, Mapping, Sequence

from sqlglot import exp

from rulekit.errors import RulekitError
from rulekit.scoring.sql.dialects import Dialect

SOURCE = "rulekit_source"
_LONGEST_STEM = 40  # bytes: PostgreSQL cuts names at 63


class Stages:
    """A stage may use the columns of the stages before it. Only the first sees the table."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self._stages: dict[str, dict[str, exp.Expr]] = {}
        self._taken: set[str] = set()

    @property
    def filled(self) -> dict[str, dict[str, exp.Expr]]:
        return {stage: columns for stage, columns in self._stages.items() if columns}

    def reserve(self, *stages: str) -> None:
        """Fix these stages' places, for columns that are added later."""
        self._stages |= {name: {} for name in stages}

    def source(self, name: str) -> exp.Expr:
        """Qualified, because SQLite would read a name that it does not know as text."""
        return exp.Column(this=self.dialect.name_of(name), table=self.dialect.name_of(SOURCE))

    def add(self, stage: str, name: str, value: exp.Expr) -> exp.Expr:
        """Add a column under `name` or one like it, and return a reference to it."""
        stem = re.sub(r"\W+", "_", name).encode()[:_LONGEST_STEM].decode(errors="ignore")
        if self.dialect.keeping in ("lateral", "exclude"):  # the table's own names are in sight
            stem = f"rulekit_{stem}"
        free, number = stem, 1
        while free.casefold() in self._taken:
            free = f"{stem}_{(number := number + 1)}"
        self._taken.add(free.casefold())
        self._stages.setdefault(stage, {})[free] = value
        return exp.Column(this=self.dialect.name_of(free))

    def items(self, columns: Mapping[str, exp.Expr]) -> list[str]:
        return [
            f"{self._laid_out(value)} AS {self.dialect.write(self.dialect.name_of(name))}"
            for name, value in columns.items()
        ]

    def chain(self, table: str | None, carried: Sequence[str] = ()) -> tuple[str, str]:
        """A WITH clause, and the name of its last stage. The first also selects `carried`."""
        parts, kept = [], list(carried)
        before = table and f"{table} AS {self.quote(SOURCE)}"
        for stage, columns in self.filled.items():
            body = select([*kept, *self.items(columns)], before)
            before, kept = self.quote(f"rulekit_{stage}"), ["*"]
            parts.append(f"{before} AS (\n{body}\n{self.dialect.fence}".rstrip() + "\n)")
        return "WITH " + ",\n".join(parts), before or ""

    def quote(self, name: str) -> str:
        return self.dialect.write(self.dialect.name_of(name))

    def _laid_out(self, value: exp.Expr) -> str:
        """A line to each WHEN. Text is never re-indented, since a level may hold a line break."""
        write = self.dialect.write
        if isinstance(value, exp.Cast) and isinstance(value.this, exp.Case):
            return f"CAST({self._laid_out(value.this)} AS {write(value.to)})"
        if not isinstance(value, exp.Case):
            return write(value)
        lines = [f"CASE {write(value.this)}" if value.this else "CASE"]
        lines += [
            f"    WHEN {write(each.this)} THEN {write(each.args['true'])}"
            for each in value.args["ifs"]
        ]
        if default := value.args.get("default"):
            lines.append(f"    ELSE {write(default)}")
        return "\n".join([*lines, "  END"])


def table_name(name: str, dialect: Dialect) -> str:
    """Dots part a schema from a table. Each part is quoted, so it is taken just as it is typed."""
    if re.search(r'(^|\.)("[^"]+"|`[^`]+`|\[[^]]+])(\.|$)', name):
        raise RulekitError(f"Give the table's name without quotes, which rulekit adds: {name}")
    return ".".join(dialect.write(dialect.name_of(part)) for part in name.split("."))


def select(items: Iterable[str], source: str | None) -> str:
    return "SELECT\n  " + ",\n  ".join(items) + (f"\nFROM {source}" if source else "")


def case(
    branches: Iterable[tuple[exp.Expr, exp.Expr]],
    default: exp.Expr | None = None,
    of: exp.Expr | None = None,
) -> exp.Expr:
    ifs = [exp.If(this=when, true=then) for when, then in branches]
    if not ifs:
        return default or exp.null()
    return exp.Case(this=of, ifs=ifs, default=default)


def binary(kind: type[exp.Expr], left: exp.Expr, right: exp.Expr) -> exp.Expr:
    return kind(this=left.copy(), expression=right.copy())


def joined(kind: type[exp.Expr], parts: Sequence[exp.Expr]) -> exp.Expr:
    """Long runs are bracketed in halves, because engines limit an expression's depth."""
    if len(parts) > 50:
        halves = parts[: len(parts) // 2], parts[len(parts) // 2 :]
        parts = [exp.Paren(this=joined(kind, half)) for half in halves]
    whole = parts[0].copy()
    for part in parts[1:]:
        whole = kind(this=whole, expression=part.copy())
    return whole


def is_null(value: exp.Expr) -> exp.Expr:
    return binary(exp.Is, value, exp.null())
