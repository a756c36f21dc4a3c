"""A dialect says how one SQL engine reads a cell, and how names and values are written for it."""

import sys
from dataclasses import dataclass, replace
from typing import Literal

from sqlglot import exp

from rulekit._utils.values import spell
from rulekit.errors import RulekitError, quoted

_FINITE = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?"
_NUMERAL = f"{_FINITE}|-?inf|-?Infinity"
_EXACT_DIGITS = 15  # a double holds any decimal of this many digits
_MYSQL_TYPE = "JSON_TYPE(JSON_EXTRACT(JSON_ARRAY({x}), '$[0]'))"  # it has no TYPEOF
_DOUBLE = "CAST({x} AS DOUBLE PRECISION)"
_ALIASES = {"postgresql": "postgres"}


@dataclass(frozen=True)
class Dialect:
    """The particulars of one SQL engine. `name` is also its name in sqlglot, but for "standard".

    These fields are templates in the engine's own SQL, in which {x} stands for a column:

    - `text` gives a cell's text, in a form that is compared exactly.
    - `cell` prepares a numeric column for `number`. Most engines have none and use `text`, so
      that a 4-byte 0.1 is read as 0.1.
    - `number` converts the prepared cell to a number, or to NULL if it is not one.
    - `is_fraction`, `is_integer` and `is_boolean` test the column's type, and `is_nan` its value.
    - `whole_row` packs a whole row into one value. Here {x} stands for the table.

    The other fields shape the query:

    - `keeping` names the way in which it returns the table's columns but not its working ones.
      With "all" there is no way, and it returns both.
    - `fence` ends each stage, and stops the planner from copying its expressions into every use.
    - `renames_repeats` marks an engine that renames a repeated column, where others raise an error.
    - `is_run` marks an engine on which rulekit's SQL has been tested by running it.

    Where a table's types are known, its `exact_numbers` are the columns of doubles and integers,
    and its `decimal_numbers` those of other numeric types. Both are read much more quickly.
    """

    name: str
    keeping: Literal["row", "beside", "json", "lateral", "exclude", "all"]
    text: str
    number: str
    cell: str | None = None
    is_fraction: str | None = None
    is_integer: str | None = None
    is_boolean: str | None = None
    is_nan: str | None = None
    whole_row: str = "{x}"
    fence: str = ""
    renames_repeats: bool = False
    is_run: bool = False
    exact_numbers: frozenset[str] = frozenset()
    decimal_numbers: frozenset[str] = frozenset()

    @property
    def is_standard(self) -> bool:
        """Standard SQL is for any engine, so it uses no engine's own functions."""
        return self.name == "standard"

    def is_number(self, name: str) -> bool:
        """Tell whether a column is known to be of a numeric type."""
        return name in self.exact_numbers or name in self.decimal_numbers

    def write(self, expression: exp.Expr) -> str:
        # PostgreSQL quotes names and text, and spells its types, as the standard does.
        return expression.sql("postgres" if self.is_standard else self.name)

    def call(self, function: type[exp.Func], **arguments: object) -> str:
        """Write a function that engines spell differently. Its arguments are SQL."""
        raw = {name: exp.Var(this=str(sql)) for name, sql in arguments.items()}
        return self.write(function(**raw))

    def cast(self, value: object, to: str = "DOUBLE") -> str:
        return self.write(exp.cast(exp.Var(this=str(value)), to))

    def as_text(self, column: str) -> str:
        return fill(self.text, column)

    def quote(self, name: str) -> str:
        """Quote an identifier, or refuse a name that the engine cannot take."""
        is_misread = self.name == "spark" and "${" in name  # Spark would put a setting there
        if "\0" in name or not name or is_misread:
            raise RulekitError(f'{self.name} SQL cannot name "{name}". Rename it.')
        return self.write(exp.to_identifier(name, quoted=True))

    def literal(self, value: object) -> str:
        if value is None or isinstance(value, bool):
            return self.write(exp.convert(value))
        if isinstance(value, int | float):
            digits = spell(value)
            # Some engines round a long decimal twice, but none does so after an exponent.
            return f"{digits}e0" if len(digits) > _EXACT_DIGITS and "e" not in digits else digits
        text = str(value)
        if "\0" in text:
            raise RulekitError(f"SQL cannot hold the NUL character in {text!r}. Remove it.")
        if self.name == "tsql":
            return self.write(exp.National(this=text))
        quoted = self.write(exp.Literal.string(text))
        # Spark would replace ${name} with a setting, even inside a string.
        return quoted.replace("${", "\\u0024{") if self.name in ("spark", "databricks") else quoted

    def as_read(self, cell: str) -> str:
        """Make a literal that equals what the `text` template gives for a cell with this text."""
        return self.literal(f"{cell}|" if self.name == "tsql" and cell.endswith(" ") else cell)


def fill(template: str, column: str) -> str:
    return template.replace("{x}", column)


_SPARK = Dialect(
    name="spark",
    keeping="row",
    text="CAST({x} AS STRING)",
    number=f"CASE WHEN {{x}} RLIKE '^({_NUMERAL})\\\\z' THEN CAST({{x}} AS DOUBLE) END",
    is_fraction="(TYPEOF({x}) IN ('float', 'double') OR TYPEOF({x}) LIKE 'decimal%')",
    is_integer="TYPEOF({x}) IN ('tinyint', 'smallint', 'int', 'bigint')",
    is_boolean="TYPEOF({x}) = 'boolean'",
    is_nan="TYPEOF({x}) IN ('float', 'double') AND CAST({x} AS STRING) = 'NaN'",
    whole_row="STRUCT({x}.*)",
    is_run=True,
)
_DIALECTS = (
    Dialect(
        name="duckdb",
        keeping="row",
        text="CAST({x} AS TEXT) COLLATE C",
        number=f"CASE WHEN {{x}} SIMILAR TO '{_NUMERAL}' THEN CAST({{x}} AS DOUBLE) END",
        is_fraction="(TYPEOF({x}) IN ('FLOAT', 'DOUBLE') OR TYPEOF({x}) LIKE 'DECIMAL%')",
        is_integer="TYPEOF({x}) SIMILAR TO 'U?((TINY|SMALL|BIG|HUGE)INT|INTEGER)'",
        is_boolean="TYPEOF({x}) = 'BOOLEAN'",
        is_nan="TYPEOF({x}) IN ('FLOAT', 'DOUBLE') AND CAST({x} AS TEXT) LIKE '%nan'",
        renames_repeats=True,
        is_run=True,
    ),
    Dialect(
        name="sqlite",
        keeping="json",
        text="CAST({x} AS TEXT)",
        cell="{x}",  # SQLite's text of a number has only 15 digits
        number="CASE WHEN {x} = CAST({x} AS NUMERIC) AND {x} NOT GLOB '*[^0-9A-Za-z.+-]*' "
        "THEN CAST({x} AS REAL) END",
        is_fraction="TYPEOF({x}) = 'real'",
        is_integer="TYPEOF({x}) = 'integer'",
        is_boolean="TYPEOF({x}) = 'integer'",
        fence="LIMIT -1 OFFSET 0",
        renames_repeats=True,
        is_run=True,
    ),
    Dialect(
        name="postgres",
        keeping="beside",
        text='CAST({x} AS TEXT) COLLATE "C"',
        number=f"CASE WHEN {{x}} ~ '^({_NUMERAL})$' THEN CAST({{x}} AS DOUBLE PRECISION) END",
        is_fraction="PG_TYPEOF({x}) IN ('real', 'double precision', 'numeric')",
        is_integer="PG_TYPEOF({x}) IN ('smallint', 'integer', 'bigint')",
        is_boolean="PG_TYPEOF({x}) = CAST('boolean' AS REGTYPE)",
        is_nan="PG_TYPEOF({x}) IN ('real', 'double precision', 'numeric') "
        "AND CAST({x} AS TEXT) = 'NaN'",
        fence="OFFSET 0",
        is_run=True,
    ),
    _SPARK,
    replace(_SPARK, name="databricks", is_run=False),
    Dialect(
        name="bigquery",
        keeping="row",
        text="CAST({x} AS STRING)",
        number=f"CASE WHEN REGEXP_CONTAINS({{x}}, '^({_NUMERAL})$') "
        "THEN SAFE_CAST({x} AS FLOAT64) END",
        is_nan="TYPEOF({x}) = 'FLOAT64' AND LOWER(CAST({x} AS STRING)) = 'nan'",
    ),
    Dialect(
        name="snowflake",
        keeping="exclude",
        text="COLLATE(TO_VARCHAR({x}), '')",
        cell="CAST({x} AS DOUBLE)",
        number="NULLIF({x}, CAST('NaN' AS DOUBLE))",  # the text NaN is cast, but is no number
        is_nan="IS_DOUBLE(TO_VARIANT({x})) AND TO_VARCHAR({x}) = 'NaN'",
    ),
    Dialect(
        name="mysql",
        keeping="lateral",
        text="CONVERT({x} USING utf8mb4) COLLATE utf8mb4_0900_bin",
        # MySQL has no infinity and would cast its name to 0, so the largest number stands in.
        number=f"CASE WHEN {{x}} REGEXP '^({_FINITE})\\\\z' THEN CAST({{x}} AS DOUBLE) "
        f"WHEN {{x}} IN ('inf', 'Infinity') THEN {sys.float_info.max} "
        f"WHEN {{x}} IN ('-inf', '-Infinity') THEN {-sys.float_info.max} END",
        is_fraction=f"{_MYSQL_TYPE} IN ('DOUBLE', 'DECIMAL')",
        is_boolean=f"{_MYSQL_TYPE} IN ('INTEGER', 'UNSIGNED INTEGER', 'BOOLEAN')",
        is_run=True,
    ),
    Dialect(
        name="tsql",
        keeping="lateral",
        # SQL Server ignores trailing spaces when it compares, so a bar is added after them.
        text="CONCAT({x}, IIF(CONCAT({x}, N'|') LIKE N'% |', N'|', N'')) "
        "COLLATE Latin1_General_100_BIN2",
        cell="CAST({x} AS FLOAT)",
        number="{x}",
    ),
    Dialect(
        name="standard",
        keeping="all",
        text="{x}",
        # SQLite lets any column hold text, and would cast it to 0.
        number=f"CASE WHEN {{x}} = {_DOUBLE} THEN {_DOUBLE} END",
        # Most engines put NaN above every number, and only NaN stays there when it is negated.
        is_nan=f"{_DOUBLE} > 0 AND -{_DOUBLE} > 0",
        renames_repeats=True,
        is_run=True,
    ),
)


def dialect_named(name: str) -> Dialect:
    """Look a dialect up by its name, in any letter case."""
    dialects = {dialect.name: dialect for dialect in _DIALECTS}
    key = _ALIASES.get(name.lower(), name.lower())
    if key not in dialects:
        raise RulekitError(f'There is no SQL dialect "{name}". Choose from {quoted(dialects)}.')
    return dialects[key]
