"""What differs between SQL engines: how a cell is read, and how names and text are written."""

from dataclasses import dataclass, replace
from typing import Literal

from sqlglot import exp

from rulekit._utils.values import spell
from rulekit.errors import RulekitError, quoted

_NUMERAL = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9]+)?|-?inf|-?Infinity"
_EXACT_DIGITS = 15


@dataclass(frozen=True)
class Dialect:
    """The templates are in the engine's own SQL, with {x} for a column.

    `text` gives a cell's text, to be compared exactly. `cell` is what `number` reads, which gives
    NULL unless it is a number. Most go by way of text, so that a 4-byte 0.1 is 0.1.
    `is_fraction` and `is_boolean` ask the column's type, and `is_nan` the value.
    `keeping` is how a query keeps a table's own columns but not its working ones.
    `fence` stops the planner from copying a stage's expressions into every use.
    """

    name: str
    keeping: Literal["row", "beside", "json", "lateral", "exclude"]
    text: str
    number: str
    cell: str | None = None
    is_fraction: str | None = None
    is_boolean: str | None = None
    is_nan: str | None = None
    whole_row: str = "{x}"
    fence: str = ""
    renames_repeats: bool = False  # of a column's name, where others raise an error
    is_run: bool = False

    def fill(self, template: str, column: exp.Expr) -> exp.Expr:
        return exp.Var(this=template.replace("{x}", self.write(column)))

    def write(self, expression: exp.Expr) -> str:
        return expression.sql(self.name)

    def name_of(self, name: str) -> exp.Identifier:
        is_misread = self.name == "spark" and "${" in name  # Spark would put a setting there
        if "\0" in name or not name or is_misread:
            raise RulekitError(f'{self.name} SQL cannot name "{name}". Rename it.')
        return exp.to_identifier(name, quoted=True)

    def literal(self, value: object) -> exp.Expr:
        if value is None:
            return exp.null()
        if isinstance(value, bool):
            return exp.convert(value)
        if isinstance(value, int | float):
            digits = spell(value)
            # Some engines round a long decimal twice, but none does so after an exponent.
            is_long = len(digits) > _EXACT_DIGITS and "e" not in digits
            return exp.Var(this=digits + "e0" * is_long)
        return self._text(str(value))

    def as_read(self, cell: str) -> exp.Expr:
        """What `text` gives for that cell."""
        return self.literal(cell + "|" * (self.name == "tsql" and cell.endswith(" ")))

    def _text(self, text: str) -> exp.Expr:
        if "\0" in text:
            raise RulekitError(f"SQL cannot hold the NUL character in {text!r}. Remove it.")
        if self.name == "tsql":
            return exp.National(this=text)
        literal = exp.Literal.string(text)
        if self.name in ("spark", "databricks"):
            return exp.Var(this=self.write(literal).replace("${", "\\u0024{"))
        return literal


_SPARK = Dialect(
    "spark",
    "row",
    text="CAST({x} AS STRING)",
    number=f"CASE WHEN {{x}} RLIKE '^({_NUMERAL})\\\\z' THEN CAST({{x}} AS DOUBLE) END",
    is_fraction="(TYPEOF({x}) IN ('float', 'double') OR TYPEOF({x}) LIKE 'decimal%')",
    is_boolean="TYPEOF({x}) = 'boolean'",
    is_nan="TYPEOF({x}) IN ('float', 'double') AND CAST({x} AS STRING) = 'NaN'",
    whole_row="STRUCT({x}.*)",
    is_run=True,
)
_DIALECTS = (
    Dialect(
        "duckdb",
        "row",
        text="CAST({x} AS TEXT) COLLATE C",
        number=f"CASE WHEN {{x}} SIMILAR TO '{_NUMERAL}' THEN CAST({{x}} AS DOUBLE) END",
        is_fraction="(TYPEOF({x}) IN ('FLOAT', 'DOUBLE') OR TYPEOF({x}) LIKE 'DECIMAL%')",
        is_boolean="TYPEOF({x}) = 'BOOLEAN'",
        is_nan="TYPEOF({x}) IN ('FLOAT', 'DOUBLE') AND CAST({x} AS TEXT) LIKE '%nan'",
        renames_repeats=True,
        is_run=True,
    ),
    Dialect(
        "sqlite",
        "json",
        text="CAST({x} AS TEXT)",
        cell="{x}",  # its text has only 15 digits
        number="CASE WHEN {x} = CAST({x} AS NUMERIC) AND {x} NOT GLOB '*[^0-9A-Za-z.+-]*' "
        "THEN CAST({x} AS REAL) END",
        is_fraction="TYPEOF({x}) = 'real'",
        is_boolean="TYPEOF({x}) = 'integer'",
        fence="LIMIT -1 OFFSET 0",
        renames_repeats=True,
        is_run=True,
    ),
    Dialect(
        "postgres",
        "beside",
        text='CAST({x} AS TEXT) COLLATE "C"',
        number=f"CASE WHEN {{x}} ~ '^({_NUMERAL})$' THEN CAST({{x}} AS DOUBLE PRECISION) END",
        is_fraction="PG_TYPEOF({x}) IN ('real', 'double precision', 'numeric')",
        is_boolean="PG_TYPEOF({x}) = CAST('boolean' AS REGTYPE)",
        is_nan="PG_TYPEOF({x}) IN ('real', 'double precision', 'numeric') "
        "AND CAST({x} AS TEXT) = 'NaN'",
        fence="OFFSET 0",
        is_run=True,
    ),
    _SPARK,
    replace(_SPARK, name="databricks", is_run=False),
    Dialect(
        "bigquery",
        "row",
        text="CAST({x} AS STRING)",
        number="SAFE_CAST({x} AS FLOAT64)",
        is_nan="LOWER(CAST({x} AS STRING)) = 'nan'",
    ),
    Dialect(
        "snowflake",
        "exclude",
        text="COLLATE(TO_VARCHAR({x}), '')",
        cell="CAST({x} AS DOUBLE)",
        number="{x}",
        is_nan="TO_VARCHAR({x}) = 'NaN'",
    ),
    Dialect(
        "mysql",
        "lateral",
        text="CONVERT({x} USING utf8mb4) COLLATE utf8mb4_0900_bin",
        number=f"CASE WHEN {{x}} REGEXP '^({_NUMERAL})$' THEN CAST({{x}} AS DOUBLE) END",
    ),
    Dialect(
        "tsql",
        "lateral",
        # It ignores trailing spaces when it compares, so those are made to show.
        text="CONCAT({x}, IIF(CONCAT({x}, N'|') LIKE N'% |', N'|', N'')) "
        "COLLATE Latin1_General_100_BIN2",
        cell="CAST({x} AS FLOAT)",
        number="{x}",
    ),
)


def dialect_named(name: str) -> Dialect:
    known = {each.name: each for each in _DIALECTS}
    found = known.get({"postgresql": "postgres"}.get(name.lower(), name.lower()))
    if found is None:
        raise RulekitError(f'There is no SQL dialect "{name}". Choose from {quoted(known)}.')
    return found
