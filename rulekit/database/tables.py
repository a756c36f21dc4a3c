"""This module gives one interface to tables that stay in a database or in Spark."""

import contextlib
import copy
import re
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, Self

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
_ARROW_TYPE = re.compile("int|bigint|double|string|void|array.*")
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


class Remote(ABC):
    """A table that is read by sending SQL to the engine that holds it.

    `source` is how a query names it. `types` has the name of each column's type, in lower case.
    SQLite's columns have none.
    """

    source: str
    columns: list[str]
    types: dict[str, str]
    _untyped_dialect: Dialect

    @cached_property
    def dialect(self) -> Dialect:
        def of_type(pattern: re.Pattern[str]) -> frozenset[str]:
            return frozenset(name for name, kind in self.types.items() if pattern.fullmatch(kind))

        exact, decimal = of_type(_EXACT_TYPE), of_type(_DECIMAL_TYPE)
        return replace(self._untyped_dialect, exact_numbers=exact, decimal_numbers=decimal)

    @abstractmethod
    def fetch(self, query: str) -> pd.DataFrame: ...

    def where(self, condition: str) -> Self:
        """Give the rows for which a condition in SQL is true."""
        subset = copy.copy(self)
        subset.source = f"(SELECT * FROM {self.source} AS rulekit_whole WHERE {condition})"
        return subset


def as_remote(data: object) -> Remote | None:
    """Wrap a `DatabaseTable` or a Spark DataFrame, and return None for anything else."""
    if isinstance(data, DatabaseTable):
        return _DbApiTable(data)
    return _SparkTable(data) if is_spark(data) else None


class _DbApiTable(Remote):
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
        self._untyped_dialect = dialect = dialect_named(name)
        self._engine, self._driver_connection = dialect.name, unwrapped
        if dialect.name not in _COUNTED_DIALECTS:
            raise RulekitError(
                f"Tables in {name} cannot be counted, since that has not been tested. "
                "Use DuckDB, SQLite, PostgreSQL or Spark, or export the rows to Parquet."
            )
        self.source = table_name(table.name, dialect)
        no_rows = f"SELECT * FROM {self.source} WHERE 1 = 0"
        self.columns, self.types = list(self.fetch(no_rows).columns), {}
        if template := _TYPE_NAMES.get(dialect.name):
            items = (template.format(x=f"no_rows.{dialect.quote(each)}") for each in self.columns)
            # The outer join gives one row of typed NULLs, and reads none of the table.
            found = self.fetch(
                f"SELECT {', '.join(items)} FROM (SELECT 1) AS one_row "
                f"LEFT JOIN ({no_rows}) AS no_rows ON 1 = 1"
            )
            self.types = dict(zip(self.columns, found.iloc[0].str.lower(), strict=True))

    def fetch(self, query: str) -> pd.DataFrame:
        try:
            with self._cursor() as cursor, self._rolled_back_on_failure(cursor):
                cursor.execute(query)
                names = [name for name, *_details in cursor.description]
                frame = _to_frame(iter(lambda: list(cursor.fetchmany(_ROWS_PER_FETCH)), []), names)
                for index, (_name, type_code, *_details) in enumerate(cursor.description):
                    if self._engine == "postgres" and type_code == _POSTGRES_CHAR:
                        frame.isetitem(index, frame.iloc[:, index].map(_strip_padding).array)
                return frame
        except Exception as error:  # drivers share no base class
            raise RulekitError(
                f'The database could not read "{self._table.name}": {error}'
            ) from error

    def _cursor(self) -> contextlib.AbstractContextManager[Any]:
        connection = self._table.connection
        # A DuckDB cursor is another connection, which sees no temporary tables.
        if self._engine == "duckdb" and hasattr(connection, "fetchall"):
            return contextlib.nullcontext(connection)
        return contextlib.closing(connection.cursor())

    @contextlib.contextmanager
    def _rolled_back_on_failure(self, cursor: Any) -> Iterator[None]:
        """A failed query would spoil a PostgreSQL transaction, with the caller's work in it."""
        connection = self._driver_connection
        status = getattr(getattr(connection, "info", None), "transaction_status", 0)
        is_in_transaction = bool(status) or not getattr(connection, "autocommit", False)
        if self._engine != "postgres" or not is_in_transaction:
            yield
            return
        cursor.execute("SAVEPOINT rulekit_query")
        try:
            yield
        except Exception:
            cursor.execute("ROLLBACK TO SAVEPOINT rulekit_query")
            raise
        cursor.execute("RELEASE SAVEPOINT rulekit_query")


class _SparkTable(Remote):
    def __init__(self, frame: Any) -> None:
        self._frame, self.columns, self.types = frame, list(frame.columns), dict(frame.dtypes)
        self._untyped_dialect = dialect_named("spark")
        self._view = self.source = f"rulekit_{uuid.uuid4().hex}"

    def fetch(self, query: str) -> pd.DataFrame:
        session = self._frame.sparkSession
        # Dropping a view drops any cache of the same query, so this filter, which every row
        # passes, makes it a query that the caller cannot have cached.
        self._frame.where(f"'{self._view}' IS NOT NULL").createTempView(self._view)
        try:
            result = session.sql(query)
            # Arrow is far quicker. Spark has it from 4.0, and converts other types differently.
            types = dict(result.dtypes).values()
            if hasattr(result, "toArrow") and all(map(_ARROW_TYPE.fullmatch, types)):
                return pd.DataFrame(result.toArrow().to_pandas())
            return _to_frame([result.collect()], result.columns)
        finally:
            session.catalog.dropTempView(self._view)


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
