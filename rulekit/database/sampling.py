"""This module draws a seeded sample inside a database or Spark, small enough to learn from.

A row is drawn if the hash of its values and the seed is low enough. Unlike a random number, that
does not depend on how the engine partitions or orders the rows.
"""

import hashlib
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import require_columns
from rulekit._utils.weights import DRAWN_WEIGHT, read_weights
from rulekit.database.counting import fetch_staged, group_by_sql
from rulekit.database.tables import Remote, as_remote
from rulekit.errors import RulekitError
from rulekit.scoring.sql.inputs import read_level
from rulekit.scoring.sql.stages import CELLS, Stages, case, joined, select

_MAX_OUTCOMES = 1000
_HEX_DIGITS = 12  # the precision of a sampling rate

N_BUCKETS = 1_000_000_007
# Each engine's quickest hash of the values {x}, and what it puts between them.
_HASHES = {
    "duckdb": ("HASH(HASH({x}))", ", "),
    "postgres": ("HASHTEXTEXTENDED(CAST(ROW({x}) AS TEXT), 0)", ", "),
    "spark": ("XXHASH64({x})", ", "),
    "sqlite": ("rulekit_hash({x})", " || ',' || "),
}


def draw_sample(
    table: Any,
    target: str,
    *,
    rows: int = 500_000,
    seed: int = 0,
    key: str | None = None,
    weight: str | None = None,
    exclude: Collection[str] = (),
) -> pd.DataFrame:
    """Draw about `rows` rows of a `DatabaseTable` or Spark DataFrame, weighted to stand for all.

    The outcomes in `target` share the rows equally, so a rare one is kept whole, and rows with no
    outcome are left out. The weights are in a new column "draw_weight" or, multiplied into them,
    in the table's own column `weight`. Pass that name to `learn` as `weight`.

    The same seed and rows give the same sample, in whatever order they are stored. `key` names a
    column that identifies a row, which saves the engine from sorting the table. The columns in
    `exclude` are not fetched.
    """
    remote = as_remote(table)
    if remote is None:
        raise RulekitError("draw_sample takes a rulekit.DatabaseTable or a Spark DataFrame.")
    if not (isinstance(rows, int) and rows > 0 and isinstance(seed, int)):
        raise RulekitError("`rows=` must be a whole number from 1 up, and `seed=` a whole number.")
    needed = [name for name in (target, key, weight) if name]
    require_columns(needed, remote.columns, "to draw the sample by")
    exclude = [exclude] if isinstance(exclude, str) else exclude
    require_columns(exclude, remote.columns, "for `exclude=`")
    columns = [name for name in remote.columns if name in needed or name not in exclude]
    if DRAWN_WEIGHT in remote.columns:
        raise RulekitError(f'The table already has a column "{DRAWN_WEIGHT}". Rename it.')
    add_hash_functions(table, remote)
    if key:
        excess = f"COUNT(*) - COUNT(DISTINCT {remote.dialect.quote(key)})"
        if repeats := int(remote.fetch(f"SELECT {excess} AS n FROM {remote.source}")["n"].item()):
            raise RulekitError(
                f'`key=` names "{key}", which is blank or a repeat in {repeats:,} rows. Name a '
                "column that identifies a row, or none."
            )
    sizes = _count_outcomes(remote, target)

    dialect, stages = remote.dialect, Stages(remote.dialect)
    outcome = read_level(stages, target, ()).cell
    items = [stages.add(CELLS, "own", stages.source(name)) for name in columns]
    row_hash = _add_row_hash(stages, [key] if key else remote.columns, seed, is_unique=bool(key))
    limits = [(dialect.literal(label), limit) for label, limit in _hash_limits(sizes, rows)]
    is_drawn = f"{dialect.as_text(row_hash)} < {case(limits, of=outcome)}"
    fetched = fetch_staged(
        remote, stages, lambda last: select([*items, outcome, row_hash], f"{last} WHERE {is_drawn}")
    )
    by_hash = np.argsort(fetched.iloc[:, -1].to_numpy(str), kind="stable")
    fetched = fetched.iloc[by_hash].reset_index(drop=True)
    sample, outcomes = fetched.iloc[:, :-2].set_axis(columns, axis=1), fetched.iloc[:, -2]
    weights = outcomes.map(sizes / outcomes.value_counts())
    if weight:
        return sample.assign(**{weight: read_weights(sample[weight]) * weights})
    return sample.assign(**{DRAWN_WEIGHT: weights})


def _count_outcomes(remote: Remote, target: str) -> pd.Series:
    stages = Stages(remote.dialect)
    query = group_by_sql(remote, stages, {"outcome": read_level(stages, target, ()).cell})
    counts = remote.fetch(f"{query}\nLIMIT {_MAX_OUTCOMES + 2}").dropna()  # one may be the blanks
    if not 0 < len(counts) <= _MAX_OUTCOMES:
        contents = f"over {_MAX_OUTCOMES:,} different values" if len(counts) else "no values"
        raise RulekitError(f'"{target}" holds {contents}, so it is not an outcome.')
    return counts.set_index("outcome")["rows"]


def _hash_limits(sizes: pd.Series, rows: float) -> Iterator[tuple[str, str]]:
    """Give each outcome the text that its drawn hashes sort before, so that all share `rows` alike.

    What a small outcome cannot use of its share goes to the larger ones.
    """
    for index, (outcome, size) in enumerate(sizes.sort_values().items()):
        taken = min(size, rows / (len(sizes) - index))
        rows -= taken
        limit = f"{int(taken / size * 16**_HEX_DIGITS):0{_HEX_DIGITS}x}"
        yield str(outcome), f"'{limit}'" if taken < size else "'g'"  # which follows every digit


def _add_row_hash(stages: Stages, columns: list[str], seed: int, *, is_unique: bool) -> str:
    """Add the MD5 of the seed and some of a row's columns."""
    dialect = stages.dialect
    texts = [f"'|' || COALESCE({dialect.as_text(stages.source(name))}, '')" for name in columns]
    identity = stages.add(CELLS, "identity", joined("||", [f"'{seed}'", *texts]))
    if not is_unique:  # equal rows are numbered, so that each has a draw of its own
        copy_number = f"ROW_NUMBER() OVER (PARTITION BY {identity} ORDER BY {identity})"
        identity += f" || '|' || {dialect.cast(copy_number, 'TEXT')}"
    md5 = "rulekit_md5" if dialect.name == "sqlite" else "MD5"
    return stages.add("hashed", "hash", f"{md5}({identity})")


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()


def add_hash_functions(table: Any, remote: Remote) -> None:
    """Lend SQLite the hashes that sampling needs, since it has none of its own."""
    if remote.dialect.name == "sqlite":
        table.connection.create_function("rulekit_md5", 1, _md5, deterministic=True)
        table.connection.create_function("rulekit_hash", 1, _whole_hash, deterministic=True)


def _whole_hash(text: str) -> int:
    return int(_md5(text)[:_HEX_DIGITS], 16)


def row_bucket(remote: Remote, columns: list[str], seed: int) -> str:
    """Write the SQL for a number under `N_BUCKETS`, from a row's values and the seed alone.

    It is far quicker than the hash of `draw_sample`, but equal rows share it, and engines differ.
    """
    dialect = remote.dialect
    template, separator = _HASHES[dialect.name]
    values = [str(seed), *map(dialect.quote, columns)]
    if dialect.name == "sqlite":
        values = [f"QUOTE({value})" for value in values]
    return f"ABS({template.replace('{x}', separator.join(values))} % {N_BUCKETS})"
