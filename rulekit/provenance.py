"""Where a book came from: its settings, its data's fingerprint, and what was left out."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Cells, Floats, Indices, Numbers
from rulekit.schema import Column
from rulekit.version import __version__

LeftOut = Literal[
    "excluded", "protected", "identifier", "date", "free_text", "constant", "rare_levels", "weak"
]

_CHUNK = 65_536


@dataclass(frozen=True)
class HoldoutRecipe:
    """How `build` chose its hold-out, so that the same rows can be found again."""

    share: float
    seed: int
    by: str | None = None
    since: str = ""  # the first date of the latest rows

    @property
    def origin(self) -> Literal["random", "latest"]:
        return "random" if self.by is None else "latest"


@dataclass(frozen=True)
class GuideRecord:
    """What a book was taught to follow, and what a `high` score of it means."""

    kind: Literal["boosted", "model", "column", "values"]
    name: str = ""
    high: Literal["risky", "safe"] = "risky"


@dataclass(frozen=True)
class Provenance:
    """`fingerprint` is that of the training rows, in the `columns` named.

    `suspicious` columns predict so well alone that they may give the outcome away. `edited` marks
    a book whose rules are no longer as learned.
    """

    settings: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    columns: tuple[str, ...] = ()
    left_out: Mapping[str, LeftOut] = field(default_factory=dict)
    suspicious: tuple[str, ...] = ()
    likely_codes: Mapping[str, tuple[float, ...]] = field(default_factory=dict)
    holdout: HoldoutRecipe | None = None
    guide: GuideRecord | None = None
    edited: bool = False
    # The guide itself, for `evaluate` in the same process. It is never saved.
    live_guide: Any = field(default=None, compare=False, repr=False)
    rulekit_version: str = field(default_factory=lambda: __version__)


def fingerprint(
    columns: Sequence[Column],
    series: Mapping[str, pd.Series],
    outcomes: Indices,
    weights: Floats | None,
) -> str:
    """A SHA-256 digest of names and values, the same however the file was saved or typed."""

    def digest(column: Column) -> bytes:
        return _digest(column.name, column.read(series[column.name]))

    in_order = sorted(columns, key=lambda column: column.name)
    digests = map_columns(digest, in_order, len(columns) * len(outcomes))
    for values in (outcomes, weights):
        digests += [] if values is None else [_digest("", Numbers(values.astype(float)))]
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _digest(name: str, cells: Cells) -> bytes:
    digest = hashlib.sha256(json.dumps(name).encode())
    if isinstance(cells, Numbers):
        for start in range(0, len(cells.values), _CHUNK):
            digest.update(np.ascontiguousarray(cells.values[start : start + _CHUNK], "<f8").data)
    else:
        order = pd.unique(cells.codes)
        renumbered = np.zeros(len(cells.spellings) + 1, "<i4")
        renumbered[order] = np.arange(len(order))
        spellings = (*cells.spellings, "")
        digest.update(json.dumps([spellings[code] for code in order]).encode())
        digest.update(renumbered[cells.codes].data)
    return digest.digest()
