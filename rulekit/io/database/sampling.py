"""A seeded sample drawn inside a database or Spark, small enough to learn from."""

import hashlib
from typing import Any

import numpy as np
import pandas as pd
from sqlglot import exp

from rulekit._utils.values import require_columns
from rulekit._utils.weights import DRAWN_WEIGHT, read_weights
from rulekit.errors import RulekitError
from rulekit.io.database.tables import Remote, as_remote
from rulekit.scoring.sql.inputs import CELLS, read_level
from rulekit.scoring.sql.stages import Stages, binary, case, joined, select

_MOST_OUTCOMES = 1000
_HEX_DIGITS = 12


def draw_sample(
    table: Any,
    target: str,
    *,
    rows: int = 500_000,
    seed: int = 0,
    key: str | None = None,
    weight: str | None = None,
) -> pd.DataFrame:
    """About `rows` rows of a `DatabaseTable` or a Spark DataFrame, weighted to stand for them all.

    The outcomes in `target` share the rows equally, so a rare one is kept whole, and rows with no
    outcome are left out. The weights are in a new column "draw_weight" or, multiplied into them,
    in the table's own column `weight`. Pass that name to `learn` as `weight`.

    The same seed and rows give the same sample, in whatever order they are stored. `key` names a
    column that identifies a row, which saves the engine from sorting the table.
    """
    remote = as_remote(table)
    if remote is None:
        raise RulekitError("draw_sample takes a rulekit.DatabaseTable or a Spark DataFrame.")
    if not (isinstance(rows, int) and rows > 0 and isinstance(seed, int)):
        raise RulekitError("rows must be a whole number from 1 up, and seed a whole number.")
    require_columns(filter(None, (target, key, weight)), remote.columns, "to draw the sample by")
    if DRAWN_WEIGHT in remote.columns:
        raise RulekitError(f'The table already has a column "{DRAWN_WEIGHT}". Rename it.')
    if remote.dialect.name == "sqlite":
        table.connection.create_function("rulekit_md5", 1, _md5, deterministic=True)
    if key:
        _require_unique(remote, key)
    sizes = _outcome_sizes(remote, target)
    sample = _drawn(remote, target, _chances(sizes, rows), key, seed)
    outcomes = sample.pop("rulekit_outcome")
    weights = outcomes.map(sizes / outcomes.value_counts())
    if weight:
        return sample.assign(**{weight: read_weights(sample[weight]) * weights})
    return sample.assign(**{DRAWN_WEIGHT: weights})


def _require_unique(remote: Remote, key: str) -> None:
    name = Stages(remote.dialect).quote(key)
    with remote.named() as table:
        found = remote.fetch(f"SELECT COUNT(*) - COUNT(DISTINCT {name}) AS n FROM {table}")
    if repeats := int(found["n"].iloc[0]):
        raise RulekitError(
            f'key names "{key}", which is blank or a repeat in {repeats:,} rows. Name a column '
            "that identifies a row, or none."
        )


def _outcome_sizes(remote: Remote, target: str) -> pd.Series:
    stages = Stages(remote.dialect)
    outcome = remote.dialect.write(read_level(stages, target, ()).cell)
    with remote.named() as table:
        chain, last = stages.chain(table)
        found = remote.fetch(
            f"{chain}\nSELECT {outcome} AS outcome, COUNT(*) AS size FROM {last} "
            f"WHERE {outcome} IS NOT NULL GROUP BY {outcome} LIMIT {_MOST_OUTCOMES + 1}"
        )
    if not 0 < len(found) <= _MOST_OUTCOMES:
        held = f"over {_MOST_OUTCOMES:,} different values" if len(found) else "no values"
        raise RulekitError(f'"{target}" holds {held}, so it is not an outcome.')
    return found.set_index("outcome")["size"]


def _chances(sizes: pd.Series, rows: int) -> dict[str, float]:
    """What a small outcome cannot use of its share goes to the larger ones."""
    chances, left = {}, float(rows)
    for at, (outcome, size) in enumerate(sizes.sort_values().items()):
        taken = min(size, left / (len(sizes) - at))
        chances[str(outcome)], left = taken / size, left - taken
    return chances


def _drawn(
    remote: Remote, target: str, chances: dict[str, float], key: str | None, seed: int
) -> pd.DataFrame:
    """A row is taken if its hash is low, which no partitioning or storage order can change."""
    dialect, stages = remote.dialect, Stages(remote.dialect)
    literal, write = dialect.literal, dialect.write
    outcome = read_level(stages, target, ()).cell
    own = [stages.add(CELLS, "own", stages.source(name)) for name in remote.columns]
    pieces = [literal(f"{seed}")]
    for name in [key] if key else remote.columns:
        text = dialect.fill(dialect.text, stages.source(name))
        pieces += [literal("|"), exp.Coalesce(this=text, expressions=[literal("")])]
    identity = stages.add(CELLS, "identity", joined(exp.DPipe, pieces))
    if not key:  # equal rows must each have a draw of their own
        copy = dialect.fill("ROW_NUMBER() OVER (PARTITION BY {x} ORDER BY {x})", identity)
        identity = joined(exp.DPipe, [identity, literal("|"), exp.cast(copy, "TEXT")])
    md5 = "rulekit_md5({x})" if dialect.name == "sqlite" else "MD5({x})"
    hashed = stages.add("hashed", "hash", dialect.fill(md5, identity))
    limits = [(literal(name), literal(_hex(chance))) for name, chance in chances.items()]
    is_taken = binary(exp.LT, dialect.fill(dialect.text, hashed), case(limits, of=outcome))
    with remote.named() as table:
        chain, last = stages.chain(table)
        items = [write(each) for each in (*own, outcome, hashed)]
        sample = remote.fetch(f"{chain}\n{select(items, last)}\nWHERE {write(is_taken)}")
    order = np.argsort(sample.iloc[:, -1].to_numpy(str), kind="stable")
    names = [*remote.columns, "rulekit_outcome"]
    return sample.iloc[order, :-1].set_axis(names, axis=1).reset_index(drop=True)


def _hex(chance: float) -> str:
    return "g" if chance >= 1 else f"{int(chance * 16**_HEX_DIGITS):0{_HEX_DIGITS}x}"


def _md5(text: str) -> str:
    return hashlib.md5(text.encode(), usedforsecurity=False).hexdigest()
