"""`build` learns here from Parquet that is too large for memory, by letting DuckDB count it."""

import contextlib
import glob
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rulekit._utils.progress import step
from rulekit._utils.values import named_columns, require_columns
from rulekit.analysis.evaluation.evaluate import evaluate
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.holdout import n_latest_dates, refuse_overlap
from rulekit.database.tables import DatabaseTable, as_remote
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.grid import InputFile
from rulekit.io.tables.parquet import PARQUET_SUFFIXES, count_cells, parquet_files
from rulekit.learning.customers import (
    COMMONEST,
    HEAD_ROWS,
    Tally,
    customer_column,
    has_new_customers,
)
from rulekit.learning.in_engine.engine_learner import learn_in_engine
from rulekit.learning.settings import warn_of_idle_settings
from rulekit.model.counts import TEST
from rulekit.model.provenance import HoldoutRecipe
from rulekit.scoring.sql.dialects import dialect_named
from rulekit.workflow.job import Job
from rulekit.workflow.loan_files import name_file_in_errors, read_rejects, record_holdout

# A file with more cells than this would take several gigabytes in pandas.
_MOST_CELLS_IN_MEMORY = 250_000_000
_NEED_MEMORY = ("where", "tune", "resamples", "boosted")
_HASH_BUCKETS = 1_000_000
_ROW_NUMBER = "file_row_number"  # DuckDB's name
_FILE_NAME = "rulekit_file_name"
_ROW_HASH = "rulekit_row_hash"
_DAY = "rulekit_day"
_DUCKDB = dialect_named("duckdb")


def stays_on_disk(job: Job) -> bool:
    """Tell whether the data is to be counted in DuckDB, on request or because of its size."""
    data = job.data
    if job.in_engine:
        return True
    if not (isinstance(data, Path) and _is_parquet(data) and data.exists()):
        return False
    return count_cells(InputFile(data, str(data))) > _MOST_CELLS_IN_MEMORY


def _is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES


def build_in_duckdb(job: Job) -> tuple[Job, Evaluation]:
    """Learn and evaluate a book. The job comes back with the columns spelt as in the file."""
    if not (isinstance(job.data, Path) and isinstance(job.test, Path | None)):
        raise RulekitError("Only Parquet can stay on disk, so `data=` and `test=` must be paths.")
    data = job.data
    given = [name for name in _NEED_MEMORY if getattr(job, name)] + [*job.read_options]
    if given:
        raise RulekitError(
            f"{job.data} stays on disk, and `{given[0]}=` needs a table in memory. Drop it, or "
            "build from a smaller file."
        )
    if not job.in_engine:
        warn(f"{job.data} stays on disk, where DuckDB counts it. So no column is ranked.")
    with _duckdb() as connection:
        step(f"Opening {job.data} in DuckDB")
        job = job.match_columns(_open(connection, data, "loans"))
        with name_file_in_errors(job.data):
            job = job.grouped_by(_customer_column(connection, job))
            recipe = _split(connection, job)
        train, test = DatabaseTable(connection, "train"), None
        if job.test:
            _open(connection, job.test, "held_out")
            test = DatabaseTable(connection, "held_out")
        elif recipe:
            test = DatabaseTable(connection, "test")

        settings, remote = job.settings, as_remote(train)
        assert remote
        warn_of_idle_settings(settings, job.learn_options)
        with name_file_in_errors(job.data):
            book = learn_in_engine(train, remote, settings)
        declined = None
        if job.declined is not None:
            declined = read_rejects(job.declined, book, job.reading, None)
        by = job.by or job.split_by
        with name_file_in_errors(job.test or job.data):
            if job.test:
                refuse_overlap(book, train, test)
            samples = {TEST: test} if test else {}
            result = evaluate(
                book, train=train if by else None, samples=samples, by=by, declined=declined
            )
    return job, replace(result, book=record_holdout(result.book, recipe))


@contextlib.contextmanager
def _duckdb() -> Iterator[Any]:
    if not find_spec("duckdb"):
        raise RulekitError("Parquet that stays on disk needs DuckDB: install the parquet extra.")
    import duckdb

    with duckdb.connect() as connection:
        connection.execute("SET enable_progress_bar = false")
        try:
            yield connection
        except duckdb.Error as error:
            raise RulekitError(f"DuckDB could not read the Parquet files: {error}") from error


def _open(connection: Any, path: Path, view: str) -> list[str]:
    """Make a view of a file or folder, and another with a hash of each row's place in it.

    Return the names of its columns.
    """
    if not path.exists():
        raise RulekitError(f"{path}: there is no such file or folder.")
    if not _is_parquet(path):
        raise RulekitError(f"{path}: only Parquet, as a file or a folder, can stay on disk.")
    files = parquet_files(path) if path.is_dir() else [path]
    # DuckDB takes each name for a pattern.
    listed = _texts(glob.escape(str(file)) for file in files)
    source = (
        f"read_parquet([{listed}], union_by_name = true, hive_partitioning = {path.is_dir()}, "
        f"{_ROW_NUMBER} = true, filename = '{_FILE_NAME}')"
    )
    # The hash leaves out where the folder is, so that a copy of it gives the same hold-out.
    within_folder = f"REPLACE(RIGHT({_FILE_NAME}, -{len(str(path))}), '\\', '/')"
    connection.execute(
        f"CREATE VIEW hashed_{view} AS SELECT * EXCLUDE ({_ROW_NUMBER}, {_FILE_NAME}), "
        f"HASH({within_folder}, {_ROW_NUMBER}) AS {_ROW_HASH} FROM {source}"
    )
    connection.execute(f"CREATE VIEW {view} AS SELECT * EXCLUDE {_ROW_HASH} FROM hashed_{view}")
    return list(_column_types(connection, view))


def _column_types(connection: Any, view: str) -> dict[str, str]:
    described = connection.execute(f"DESCRIBE {view}").fetchall()
    return {name: column_type for name, column_type, *_details in described}


def _split(connection: Any, job: Job) -> HoldoutRecipe | None:
    """Make the views "train" and "test" of the loans."""
    share, seed, group = job.holdout, job.settings.seed, job.settings.group_column
    recipe: HoldoutRecipe | None = None
    is_test, customer, loans = "false", _ROW_HASH, "hashed_loans"
    if share and not job.test:
        if group:
            customer = _customer_hash(connection, group)
        is_test = f"HASH(HASH({customer}, {seed})) % {_HASH_BUCKETS} < {share * _HASH_BUCKETS}"
        recipe = HoldoutRecipe(share, seed, group=group)
    if job.split_by and _view_dates(connection, job.split_by, customer):
        since = _first_of_latest_days(connection, job)
        is_test, loans = f"{_DAY} >= DATE '{since}'", "dated_loans"
        recipe = HoldoutRecipe(share, seed, job.split_by, since, group)
    rows = (
        f"SELECT {', '.join(map(_DUCKDB.quote, _column_types(connection, 'loans')))} FROM {loans}"
    )
    connection.execute(f"CREATE VIEW train AS {rows} WHERE ({is_test}) IS NOT true")
    connection.execute(f"CREATE VIEW test AS {rows} WHERE {is_test}")
    return recipe


def _customer_column(connection: Any, job: Job) -> str | None:
    head = connection.execute(f"SELECT * FROM loans LIMIT {HEAD_ROWS}").df()
    return customer_column(named_columns(head), job.settings, partial(_tally, connection))


def _customer_text(name: str) -> str:
    """Spell a cell as `tally` does, by which a float 7.0 is 7."""
    return (
        rf"NULLIF(REGEXP_REPLACE(LOWER(TRIM(CAST({_DUCKDB.quote(name)} AS TEXT))), '\.0$', ''), '')"
    )


def _tally(connection: Any, name: str) -> Tally:
    found = connection.execute(
        f"SELECT value, n, SUM(n) OVER (), COUNT(*) OVER () FROM (SELECT {_customer_text(name)} "
        "AS value, COUNT(*) AS n FROM loans GROUP BY 1) WHERE value IS NOT NULL "
        f"ORDER BY n DESC, value LIMIT {COMMONEST}"
    ).fetchall()
    n_rows, n_values = found[0][2:] if found else (0, 0)
    return Tally(n_rows, n_values, {value: size for value, size, *_totals in found})


def _customer_hash(connection: Any, group: str) -> str:
    """Write the hash of each row's customer. A blank or a placeholder leaves the row its own."""
    require_columns([group], _column_types(connection, "loans"), "for `group=`")
    text, no_one = _customer_text(group), _texts(["", *_tally(connection, group).placeholders])
    return f"IF({text} NOT IN ({no_one}), HASH({text}), {_ROW_HASH})"


def _texts(values: Iterable[str]) -> str:
    return ", ".join(map(_DUCKDB.literal, values))


def _view_dates(connection: Any, name: str, customer: str) -> bool:
    """Make "dated_loans", with each customer's first day. Tell whether that can split them."""
    types = _column_types(connection, "loans")
    require_columns([name], types, "for `split_by=`")
    if not types[name].startswith(("DATE", "TIMESTAMP")):
        raise RulekitError(f'To split by "{name}" on disk, it must be stored as a date.')
    day = f"CAST({_DUCKDB.quote(name)} AS DATE)"
    if customer != _ROW_HASH:
        day = f"MIN({day}) OVER (PARTITION BY {customer})"
    connection.execute(f"CREATE VIEW dated_loans AS SELECT *, {day} AS {_DAY} FROM hashed_loans")
    if customer == _ROW_HASH:
        return True
    [share_of_new] = connection.execute(
        f"SELECT AVG(CAST({_DAY} > (SELECT MIN({_DAY}) FROM dated_loans) AS INT)) FROM dated_loans"
    ).fetchone()
    return has_new_customers(share_of_new or 0, name)


def _first_of_latest_days(connection: Any, job: Job) -> str:
    """Give the first of the latest days that make up the hold-out's share."""
    target = job.settings.target
    counted = "*" if target is None else _DUCKDB.quote(target)
    days = connection.execute(
        f"SELECT CAST({_DAY} AS TEXT), COUNT({counted}) FROM dated_loans WHERE {_DAY} IS NOT NULL "
        f"GROUP BY {_DAY} HAVING COUNT({counted}) > 0 ORDER BY {_DAY} DESC"
    ).fetchall()
    if len(days) < 2:
        raise RulekitError(f'Column "{job.split_by}" needs two different dates to split by.')
    names, sizes = zip(*days, strict=True)
    return str(names[n_latest_dates(np.array(sizes), job.holdout) - 1])
