"""This module gives one interface to tables that stay in a database or in Spark."""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import KW_ONLY, dataclass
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

    dialect: Dialect

    @property
    def columns(self) -> list[str]: ...

    def sql_name(self) -> contextlib.AbstractContextManager[str]:
        """Give the table's name as a query writes it. It is valid only inside the block."""

    def fetch(self, query: str) -> pd.DataFrame: ...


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
                "raw_connection(). Unless it is of sqlite3, duckdb or psycopg, also pass dialect=."
            )
        self.dialect = dialect_named(name)
        if self.dialect.name not in _COUNTED_DIALECTS:
            raise RulekitError(
                f"Tables in {name} cannot be counted, since that has not been tested. "
                "Use DuckDB, SQLite, PostgreSQL or Spark, or export the rows to Parquet."
            )

    @cached_property
    def columns(self) -> list[str]:
        with self.sql_name() as table:
            return list(self.fetch(f"SELECT * FROM {table} WHERE 1 = 0").columns)

    def sql_name(self) -> contextlib.AbstractContextManager[str]:
        return contextlib.nullcontext(table_name(self._table.name, self.dialect))

    def fetch(self, query: str) -> pd.DataFrame:
        try:
            with self._cursor() as cursor:
                cursor.execute(query)
                names = [name for name, *_details in cursor.description]
                frame = _to_frame(cursor.fetchall(), names)
                for index, (_name, type_code, *_details) in enumerate(cursor.description):
                    if self.dialect.name == "postgres" and type_code == _POSTGRES_CHAR:
                        frame.isetitem(index, frame.iloc[:, index].map(_strip_padding).array)
                return frame
        except Exception as error:  # drivers share no base class
            raise RulekitError(
                f'The database could not read "{self._table.name}": {error}'
            ) from error

    def _cursor(self) -> contextlib.AbstractContextManager[Any]:
        connection = self._table.connection
        # A DuckDB cursor is another connection, which sees no temporary tables.
        if self.dialect.name == "duckdb" and hasattr(connection, "fetchall"):
            return contextlib.nullcontext(connection)
        return contextlib.closing(connection.cursor())


class _SparkTable:
    def __init__(self, frame: Any) -> None:
        self._frame = frame
        self.dialect = dialect_named("spark")

    @property
    def columns(self) -> list[str]:
        return list(self._frame.columns)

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
        return _to_frame(result.collect(), result.columns)


def _to_frame(rows: list[Any], names: list[str]) -> pd.DataFrame:
    """Build a DataFrame from a driver's rows, which may be sequences or dicts."""
    records = [tuple(row.values() if isinstance(row, dict) else row) for row in rows]
    return pd.DataFrame.from_records(records, columns=names, coerce_float=True)


def _strip_padding(cell: object) -> object:
    """Read a CHAR(n) as a PostgreSQL query does. The driver hands it over with its padding."""
    return cell.rstrip(" ") if isinstance(cell, str) else cell
