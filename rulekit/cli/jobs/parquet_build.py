"""`build` learns here from Parquet that is too large for memory, by letting DuckDB count it."""

import contextlib
import glob
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from rulekit._utils.progress import step
from rulekit._utils.values import require_columns
from rulekit.analysis.evaluation.evaluate import evaluate
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.selection.holdout import n_latest_dates
from rulekit.cli.jobs.build_options import BuildOptions
from rulekit.cli.jobs.loan_file import record_holdout
from rulekit.cli.jobs.overlap import refuse_overlap
from rulekit.cli.jobs.tables import name_file_in_errors, read_rejects
from rulekit.errors import RulekitError, warn
from rulekit.io.database.tables import DatabaseTable, as_remote
from rulekit.io.tables.input_file import InputFile
from rulekit.io.tables.parquet import count_cells
from rulekit.io.tables.parquet_folder import PARQUET_SUFFIXES, parquet_files
from rulekit.learning.idle_settings import warn_of_idle_settings
from rulekit.learning.in_engine.learn import learn_in_engine
from rulekit.provenance import HoldoutRecipe
from rulekit.scoring.sql.dialects import dialect_named

# A file with more cells than this would take several gigabytes in pandas.
_MOST_CELLS_IN_MEMORY = 250_000_000
_NEED_MEMORY = ("where", "tune", "resamples", "boosted")
_HASH_BUCKETS = 1_000_000
_ROW_NUMBER = "file_row_number"  # DuckDB's name
_FILE_NAME = "rulekit_file_name"
_ROW_HASH = "rulekit_row_hash"


def stays_on_disk(options: BuildOptions) -> bool:
    """Tell whether the data is to be counted in DuckDB, on request or because of its size."""
    data = options.data
    if options.in_engine:
        return True
    if not (_is_parquet(data) and data.exists()):
        return False
    return count_cells(InputFile(data, str(data))) > _MOST_CELLS_IN_MEMORY


def _is_parquet(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in PARQUET_SUFFIXES


def build_in_duckdb(options: BuildOptions) -> tuple[BuildOptions, Evaluation]:
    """Learn and evaluate a book. The options come back with the columns spelt as in the file."""
    given = [name for name in _NEED_MEMORY if getattr(options, name)] + [*options.read_options]
    if given:
        raise RulekitError(
            f"{options.data} stays on disk, and {given[0]} needs a table in memory. Drop that, or "
            "build from a smaller file."
        )
    if not options.in_engine:
        warn(f"{options.data} stays on disk, where DuckDB counts it. So no column is ranked.")
    with _duckdb() as connection:
        step(f"Opening {options.data} in DuckDB")
        options = options.match_columns(_open(connection, options.data, "loans"))
        with name_file_in_errors(options.data):
            recipe = _split(connection, options)
        train, test = DatabaseTable(connection, "train"), None
        if options.test:
            _open(connection, options.test, "held_out")
            test = DatabaseTable(connection, "held_out")
        elif recipe:
            test = DatabaseTable(connection, "test")

        settings, remote = options.settings, as_remote(train)
        assert remote
        warn_of_idle_settings(settings, options.learn_options)
        with name_file_in_errors(options.data):
            book = learn_in_engine(train, remote, settings)
        declined = read_rejects(options.declined, book, {}, None) if options.declined else None
        by = options.by or options.split_by
        with name_file_in_errors(options.test or options.data):
            result = evaluate(
                book, train=train if by else None, test=test, by=by, declined=declined
            )
        if options.test and book.used_columns:
            overlap, chance_overlap = _measure_overlap(connection, book.used_columns)
            refuse_overlap(options.test, overlap, chance_overlap)
    return options, replace(result, book=record_holdout(result.book, recipe))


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
    dialect = dialect_named("duckdb")
    files = parquet_files(path) if path.is_dir() else [path]
    # DuckDB takes each name for a pattern.
    listed = ", ".join(dialect.write(dialect.literal(glob.escape(str(file)))) for file in files)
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


def _split(connection: Any, options: BuildOptions) -> HoldoutRecipe | None:
    """Make the views "train" and "test" of the loans."""
    share, seed = options.holdout, options.settings.seed
    recipe: HoldoutRecipe | None = None
    is_test = "false"
    if options.split_by:
        is_test, since = _latest_days(connection, options)
        recipe = HoldoutRecipe(share, seed, options.split_by, since)
    elif share and not options.test:
        is_test = f"HASH(HASH({_ROW_HASH}, {seed})) % {_HASH_BUCKETS} < {share * _HASH_BUCKETS}"
        recipe = HoldoutRecipe(share, seed)
    rows = f"SELECT * EXCLUDE {_ROW_HASH} FROM hashed_loans"
    connection.execute(f"CREATE VIEW train AS {rows} WHERE ({is_test}) IS NOT true")
    connection.execute(f"CREATE VIEW test AS {rows} WHERE {is_test}")
    return recipe


def _measure_overlap(connection: Any, columns: Sequence[str]) -> tuple[float, float]:
    """Give the two shares that `refuse_overlap` takes, for the views "train" and "held_out"."""
    cells = []
    for name in map(_quoted, columns):
        # Two files may store one number in different types, and it must have the same hash.
        number = f"TRY_CAST({name} AS DOUBLE)"
        cells += [number, f"CASE WHEN {number} IS NULL THEN CAST({name} AS TEXT) END"]
    row_hash = f"HASH({', '.join(cells)}) AS row_hash"
    overlap, chance_overlap = connection.execute(
        f"""
        SELECT SUM(IF(n_train > 0, n_test, 0)) / SUM(n_test),
               SUM(IF(n_train > 1, n_train, 0)) / SUM(n_train)
        FROM (
            SELECT COUNT_IF(NOT is_test) AS n_train, COUNT_IF(is_test) AS n_test
            FROM (
                SELECT {row_hash}, false AS is_test FROM train
                UNION ALL SELECT {row_hash}, true FROM held_out
            )
            GROUP BY row_hash
        )
        """
    ).fetchone()
    return overlap or 0, chance_overlap


def _quoted(column: str) -> str:
    dialect = dialect_named("duckdb")
    return dialect.write(dialect.name_of(column))


def _latest_days(connection: Any, options: BuildOptions) -> tuple[str, str]:
    """Give the condition for the latest days that make up the hold-out's share, and the first."""
    name = options.split_by or ""
    types = _column_types(connection, "loans")
    require_columns([name], types, "for split_by")
    if not types[name].startswith(("DATE", "TIMESTAMP")):
        raise RulekitError(f'To split by "{name}" on disk, it must be stored as a date.')
    day = f"CAST({_quoted(name)} AS DATE)"
    target = options.settings.target
    counted = "*" if target is None else _quoted(target)
    days = connection.execute(
        f"SELECT CAST({day} AS TEXT), COUNT({counted}) FROM loans WHERE {day} IS NOT NULL "
        f"GROUP BY {day} HAVING COUNT({counted}) > 0 ORDER BY {day} DESC"
    ).fetchall()
    if len(days) < 2:
        raise RulekitError(f'Column "{name}" needs two different dates to split by.')
    names, sizes = zip(*days, strict=True)
    since = names[n_latest_dates(np.array(sizes), options.holdout) - 1]
    return f"{day} >= DATE '{since}'", since
