"""This module gives one interface to tables that stay in a database or in Spark."""

import contextlib
import re
import uuid
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import pandas as pd

from rulekit._utils.values import is_spark
from rulekit.errors import RulekitError
from rulekit.scoring.sql.dialects import Dialect, dialect_named
from rulekit.scoring.sql.stages import table_name

_DIALECT_OF_DRIVER = {
    "sqlite3": "sqlite",
    "duckdb": "duckdb",
    "psycopg": "postgres",
    "psycopg2": "postgres",
    "pg8000": "postgres",
}
_COUNTED_DIALECTS = ("duckdb", "sqlite", "postgres", "spark")
_POSTGRES_CHAR = 1042  # the type code of CHAR(n)
_TYPE_NAMES = {"duckdb": "TYPEOF({x})", "postgres": "CAST(PG_TYPEOF({x}) AS TEXT)"}
_EXACT_TYPE = re.compile(r"double( precision)?|u?(tiny|small|big)?int(eger)?")
_DECIMAL_TYPE = re.compile(r"float|real|numeric|u?hugeint|decimal\(.*\)")
_ROWS_PER_FETCH = 50_000


@dataclass(frozen=True)
class DatabaseTable:
    """A table or view in DuckDB, SQLite or PostgreSQL, to be counted or sampled where it is.

    `connection` is an open DB-API connection. `name` may have a schema, as in "risk.loans".
    `dialect` is needed only for a driver that is not recognised. The table is only read.
    """

    connection: Any
    name: str
    _: KW_ONLY
    dialect: str | None = None


class Remote(Protocol):
    """A table that is read by sending SQL to the engine that holds it."""

    @property
    def dialect(self) -> Dialect: ...

    @property
    def columns(self) -> list[str]: ...

    @property
    def types(self) -> dict[str, str]:
        """The name of each column's type, in lower case. SQLite's columns have none."""

    def sql_name(self) -> contextlib.AbstractContextManager[str]:
        """Give the table's name as a query writes it. It is valid only inside the block."""

    def fetch(self, query: str) -> pd.DataFrame: ...


class Subset:
    """The rows of a remote table for which the SQL condition `where` is true."""

    def __init__(self, whole: Remote, where: str) -> None:
        self._whole, self._where = whole, where
        self.dialect, self.columns, self.types = whole.dialect, whole.columns, whole.types

    @contextlib.contextmanager
    def sql_name(self) -> Iterator[str]:
        with self._whole.sql_name() as table:
            yield f"(SELECT * FROM {table} AS rulekit_whole WHERE {self._where})"

    def fetch(self, query: str) -> pd.DataFrame:
        return self._whole.fetch(query)


def as_remote(data: object) -> Remote | None:
    """Wrap a `DatabaseTable` or a Spark DataFrame, and return None for anything else."""
    if isinstance(data, DatabaseTable):
        return _DbApiTable(data)
    return _SparkTable(data) if is_spark(data) else None


class _DbApiTable:
    def __init__(self, table: DatabaseTable) -> None:
        self._table = table
        # SQLAlchemy wraps the driver's connection in one of its own.
        unwrapped = getattr(table.connection, "driver_connection", table.connection)
        driver = type(unwrapped).__module__.split(".")[0].lstrip("_")
        name = table.dialect or _DIALECT_OF_DRIVER.get(driver)
        if name is None or not hasattr(table.connection, "cursor"):
            raise RulekitError(
                "DatabaseTable needs a DB-API connection, such as a SQLAlchemy engine's "
                "raw_connection(). Unless it is of sqlite3, duckdb or psycopg, also pass "
                "`dialect=`."
            )
        self._dialect = dialect_named(name)
        self._driver_connection = unwrapped
        if self._dialect.name not in _COUNTED_DIALECTS:
            raise RulekitError(
                f"Tables in {name} cannot be counted, since that has not been tested. "
                "Use DuckDB, SQLite, PostgreSQL or Spark, or export the rows to Parquet."
            )

    @cached_property
    def columns(self) -> list[str]:
        with self.sql_name() as table:
            return list(self.fetch(f"SELECT * FROM {table} WHERE 1 = 0").columns)

    @cached_property
    def types(self) -> dict[str, str]:
        dialect, template = self._dialect, _TYPE_NAMES.get(self._dialect.name)
        if template is None:
            return {}
        names = (dialect.write(dialect.name_of(name)) for name in self.columns)
        items = ", ".join(template.replace("{x}", f"no_rows.{name}") for name in names)
        # The outer join gives one row of typed NULLs, and reads none of the table.
        with self.sql_name() as table:
            found = self.fetch(
                f"SELECT {items} FROM (SELECT 1) AS one_row "
                f"LEFT JOIN (SELECT * FROM {table} WHERE 1 = 0) AS no_rows ON 1 = 1"
            )
        return dict(zip(self.columns, found.iloc[0].str.lower(), strict=True))

    @cached_property
    def dialect(self) -> Dialect:
        return _with_types(self._dialect, self.types)

    def sql_name(self) -> contextlib.AbstractContextManager[str]:
        return contextlib.nullcontext(table_name(self._table.name, self._dialect))

    def fetch(self, query: str) -> pd.DataFrame:
        try:
            with self._cursor() as cursor, self._rolled_back_on_failure(cursor):
                cursor.execute(query)
                names = [name for name, *_details in cursor.description]
                frame = _to_frame(iter(lambda: list(cursor.fetchmany(_ROWS_PER_FETCH)), []), names)
                for index, (_name, type_code, *_details) in enumerate(cursor.description):
                    if self._dialect.name == "postgres" and type_code == _POSTGRES_CHAR:
                        frame.isetitem(index, frame.iloc[:, index].map(_strip_padding).array)
                return frame
        except Exception as error:  # drivers share no base class
            raise RulekitError(
                f'The database could not read "{self._table.name}": {error}'
            ) from error

    def _cursor(self) -> contextlib.AbstractContextManager[Any]:
        connection = self._table.connection
        # A DuckDB cursor is another connection, which sees no temporary tables.
        if self._dialect.name == "duckdb" and hasattr(connection, "fetchall"):
            return contextlib.nullcontext(connection)
        return contextlib.closing(connection.cursor())

    @contextlib.contextmanager
    def _rolled_back_on_failure(self, cursor: Any) -> Iterator[None]:
        """A failed query would spoil a PostgreSQL transaction, with the caller's work in it."""
        connection = self._driver_connection
        status = getattr(getattr(connection, "info", None), "transaction_status", 0)
        is_in_transaction = bool(status) or not getattr(connection, "autocommit", False)
        if self._dialect.name != "postgres" or not is_in_transaction:
            yield
            return
        cursor.execute("SAVEPOINT rulekit_query")
        try:
            yield
        except Exception:
            cursor.execute("ROLLBACK TO SAVEPOINT rulekit_query")
            raise
        cursor.execute("RELEASE SAVEPOINT rulekit_query")


class _SparkTable:
    def __init__(self, frame: Any) -> None:
        self._frame, self.columns = frame, list(frame.columns)
        self.types: dict[str, str] = dict(frame.dtypes)
        self.dialect = _with_types(dialect_named("spark"), self.types)

    @contextlib.contextmanager
    def sql_name(self) -> Iterator[str]:
        view = f"rulekit_{uuid.uuid4().hex}"
        # Dropping a view drops any cache of the same query, so this filter, which every row
        # passes, makes it a query that the caller cannot have cached.
        self._frame.where(f"'{view}' IS NOT NULL").createTempView(view)
        try:
            yield view
        finally:
            self._frame.sparkSession.catalog.dropTempView(view)

    def fetch(self, query: str) -> pd.DataFrame:
        result = self._frame.sparkSession.sql(query)
        return _to_frame([result.collect()], result.columns)


def _with_types(dialect: Dialect, types: dict[str, str]) -> Dialect:
    return replace(
        dialect,
        exact_numbers=frozenset(name for name in types if _EXACT_TYPE.fullmatch(types[name])),
        decimal_numbers=frozenset(name for name in types if _DECIMAL_TYPE.fullmatch(types[name])),
    )


def _to_frame(batches: Iterable[list[Any]], names: list[str]) -> pd.DataFrame:
    """Build a DataFrame from a driver's rows, which may be sequences or dicts."""
    frames = []
    for rows in batches:
        records = [tuple(row.values() if isinstance(row, dict) else row) for row in rows]
        frames.append(pd.DataFrame.from_records(records, columns=names, coerce_float=True))
    if len(frames) > 1:
        # A column that is all NULL in one batch has no type there.
        filled = [frame.dropna(axis=1, how="all") for frame in frames]
        return pd.concat(filled, ignore_index=True).reindex(columns=names)
    return frames[0] if frames else pd.DataFrame.from_records([], columns=names)


def _strip_padding(cell: object) -> object:
    """Read a CHAR(n) as a PostgreSQL query does. The driver hands it over with its padding."""
    return cell.rstrip(" ") if isinstance(cell, str) else cell
