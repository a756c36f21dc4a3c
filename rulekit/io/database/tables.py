"""Tables that stay where they are: behind a database connection, or in Spark."""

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

_DRIVERS = {
    "sqlite3": "sqlite",
    "duckdb": "duckdb",
    "psycopg": "postgres",
    "psycopg2": "postgres",
    "pg8000": "postgres",
}
_POSTGRES_CHAR = 1042


@dataclass(frozen=True)
class DatabaseTable:
    """A table or view in DuckDB, SQLite or PostgreSQL, for `evaluate`, `monitor` or `draw_sample`.

    `connection` is an open DB-API connection. `name` may have a schema, as in "risk.loans".
    `dialect` is needed only for a driver that is not recognised. The table is only read.
    """

    connection: Any
    name: str
    _: KW_ONLY
    dialect: str | None = None


class Remote(Protocol):
    dialect: Dialect

    @property
    def columns(self) -> list[str]: ...

    def named(self) -> contextlib.AbstractContextManager[str]:
        """The table as a query writes it."""

    def fetch(self, query: str) -> pd.DataFrame: ...


def as_remote(data: object) -> Remote | None:
    if isinstance(data, DatabaseTable):
        return _InDatabase(data)
    return _InSpark(data) if is_spark(data) else None


class _InDatabase:
    def __init__(self, table: DatabaseTable) -> None:
        self._table = table
        inner = getattr(table.connection, "driver_connection", table.connection)  # SQLAlchemy's
        driver = type(inner).__module__.split(".")[0].lstrip("_")
        name = table.dialect or _DRIVERS.get(driver)
        if name is None or not hasattr(table.connection, "cursor"):
            raise RulekitError(
                "DatabaseTable needs a DB-API connection, such as a SQLAlchemy engine's "
                "raw_connection(). Unless it is of sqlite3, duckdb or psycopg, also pass dialect=."
            )
        self.dialect = dialect_named(name)
        if not self.dialect.is_run:
            raise RulekitError(
                f"Tables in {name} cannot be counted, since that dialect has not been tested. "
                "Use DuckDB, SQLite, PostgreSQL or Spark, or export the rows to Parquet."
            )

    @cached_property
    def columns(self) -> list[str]:
        with self.named() as table:
            return list(self.fetch(f"SELECT * FROM {table} WHERE 1 = 0").columns)

    def named(self) -> contextlib.AbstractContextManager[str]:
        return contextlib.nullcontext(table_name(self._table.name, self.dialect))

    def fetch(self, query: str) -> pd.DataFrame:
        connection = self._table.connection
        try:
            with contextlib.ExitStack() as stack:
                # A cursor of DuckDB is another connection, which sees no temporary tables.
                is_own = self.dialect.name == "duckdb" and hasattr(connection, "fetchall")
                cursor = (
                    connection
                    if is_own
                    else stack.enter_context(contextlib.closing(connection.cursor()))
                )
                cursor.execute(query)
                names = [each[0] for each in cursor.description]
                frame = _frame(cursor.fetchall(), names)
                for at, (_name, kind, *_rest) in enumerate(cursor.description):
                    if self.dialect.name == "postgres" and kind == _POSTGRES_CHAR:
                        frame.isetitem(at, frame.iloc[:, at].map(_unpadded).array)
                return frame
        except Exception as error:  # drivers share no base class
            raise RulekitError(
                f'The database could not read "{self._table.name}": {error}'
            ) from error


class _InSpark:
    def __init__(self, frame: Any) -> None:
        self._frame, self.dialect = frame, dialect_named("spark")

    @property
    def columns(self) -> list[str]:
        return list(self._frame.columns)

    @contextlib.contextmanager
    def named(self) -> Iterator[str]:
        view = f"rulekit_{uuid.uuid4().hex}"
        self._frame.createTempView(view)
        try:
            yield view
        finally:
            # Dropping it through the catalog would also drop the caller's cache of the rows.
            self._frame.sparkSession.range(0).createOrReplaceTempView(view)
            self._frame.sparkSession.catalog.dropTempView(view)

    def fetch(self, query: str) -> pd.DataFrame:
        found = self._frame.sparkSession.sql(query)
        return _frame(found.collect(), found.columns)


def _frame(rows: list[Any], names: list[str]) -> pd.DataFrame:
    records = [tuple(row.values() if isinstance(row, dict) else row) for row in rows]
    return pd.DataFrame.from_records(records, columns=names, coerce_float=True)


def _unpadded(cell: object) -> object:
    """PostgreSQL hands over a CHAR(n) with its padding, but drops that when a query reads it."""
    return cell.rstrip(" ") if isinstance(cell, str) else cell
