"""`build` learns here from Parquet that is too large for memory, by letting DuckDB count it."""

import contextlib
from collections.abc import Iterator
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
from rulekit.cli.jobs.tables import name_file_in_errors, read_rejects
from rulekit.errors import RulekitError, warn
from rulekit.io.database.tables import DatabaseTable, as_remote
from rulekit.learning.idle_settings import warn_of_idle_settings
from rulekit.learning.in_engine.learn import learn_in_engine
from rulekit.provenance import HoldoutRecipe
from rulekit.scoring.sql.dialects import dialect_named

# A file with more cells than this would take several gigabytes in pandas.
_MOST_CELLS_IN_MEMORY = 250_000_000
_NEED_MEMORY = ("where", "tune", "resamples", "boosted")
_HASH_BUCKETS = 1_000_000
_ROW_NUMBER = "file_row_number"  # DuckDB's name


def stays_on_disk(options: BuildOptions) -> bool:
    """Tell whether the data is to be counted in DuckDB: on request, or for its size or shape."""
    data = options.data
    if options.in_engine or (data.is_dir() and _parquet_files(data)):
        return True
    if data.suffix.lower() != ".parquet":
        return False
    from pyarrow.parquet import read_metadata

    try:
        metadata = read_metadata(data)
    except (OSError, ValueError):
        return False  # reading it in the usual way will say what is wrong
    return bool(metadata.num_rows * metadata.num_columns > _MOST_CELLS_IN_MEMORY)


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


def _parquet_files(path: Path) -> list[Path]:
    """List a folder's files. As in Spark, one whose name begins with _ or . is no data."""
    if not path.is_dir():
        return [path]
    files = sorted(each for each in path.rglob("*.parquet") if each.is_file())
    return [
        file
        for file in files
        if not any(part.startswith(("_", ".")) for part in file.relative_to(path).parts)
    ]


def _open(connection: Any, path: Path, view: str) -> list[str]:
    """Make a view of a file or folder, and another whose rows are numbered. Give its columns."""
    files = _parquet_files(path)
    if not files or not all(file.suffix.lower() == ".parquet" for file in files):
        raise RulekitError(f"{path}: only Parquet, as a file or a folder, can stay on disk.")
    dialect = dialect_named("duckdb")
    # DuckDB takes a name for a pattern, in which brackets make a character plain.
    patterns = ["".join(f"[{c}]" if c in "*?[" else c for c in str(file)) for file in files]
    listed = ", ".join(dialect.write(dialect.literal(pattern)) for pattern in patterns)
    options = f"union_by_name = true, hive_partitioning = {path.is_dir()}, {_ROW_NUMBER} = true"
    connection.execute(f"CREATE VIEW numbered_{view} AS FROM read_parquet([{listed}], {options})")
    connection.execute(f"CREATE VIEW {view} AS SELECT * EXCLUDE {_ROW_NUMBER} FROM numbered_{view}")
    return [name for name, *_details in connection.execute(f"DESCRIBE {view}").fetchall()]


def _split(connection: Any, options: BuildOptions) -> HoldoutRecipe | None:
    """Make the views "train" and "test" of the loans."""
    share, seed = options.holdout, options.settings.seed
    recipe: HoldoutRecipe | None = None
    is_test = "false"
    if options.split_by:
        is_test, since = _latest(connection, options)
        recipe = HoldoutRecipe(share, seed, options.split_by, since)
    elif share and not options.test:
        is_test = f"HASH(HASH({_ROW_NUMBER}, {seed})) % {_HASH_BUCKETS} < {share * _HASH_BUCKETS}"
        recipe = HoldoutRecipe(share, seed)
    rows = f"SELECT * EXCLUDE {_ROW_NUMBER} FROM numbered_loans"
    connection.execute(f"CREATE VIEW train AS {rows} WHERE ({is_test}) IS NOT true")
    connection.execute(f"CREATE VIEW test AS {rows} WHERE {is_test}")
    return recipe


def _latest(connection: Any, options: BuildOptions) -> tuple[str, str]:
    """Give the condition for the latest days that make up the hold-out's share, and the first."""
    dialect, name = dialect_named("duckdb"), options.split_by or ""
    types = {
        each: kind for each, kind, *_details in connection.execute("DESCRIBE loans").fetchall()
    }
    require_columns([name], types, "for split_by")
    if not types[name].startswith(("DATE", "TIMESTAMP")):
        raise RulekitError(f'To split by "{name}" on disk, it must be stored as a date.')
    day = f"CAST({dialect.write(dialect.name_of(name))} AS DATE)"
    target = options.settings.target
    counted = "*" if target is None else dialect.write(dialect.name_of(target))
    days = connection.execute(
        f"SELECT CAST({day} AS TEXT), COUNT({counted}) FROM loans WHERE {day} IS NOT NULL "
        f"GROUP BY {day} HAVING COUNT({counted}) > 0 ORDER BY {day} DESC"
    ).fetchall()
    if len(days) < 2:
        raise RulekitError(f'Column "{name}" needs two different dates to split by.')
    names, sizes = zip(*days, strict=True)
    since = names[n_latest_dates(np.array(sizes), options.holdout) - 1]
    return f"{day} >= DATE '{since}'", since
