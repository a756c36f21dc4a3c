"""Where a book came from: its settings, its data's fingerprint, and what was left out."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from rulekit.threads import map_columns
from rulekit.values import as_labels, as_numbers, has_number_dtype
from rulekit.version import __version__

LeftOut = Literal["excluded", "identifier", "date", "free_text", "constant", "rare_levels", "weak"]

_CHUNK = 65_536


@dataclass(frozen=True)
class Provenance:
    """`suspicious` columns predict so well alone that they may give the outcome away."""

    settings: Mapping[str, Any] = field(default_factory=dict)
    fingerprint: str = ""
    left_out: Mapping[str, LeftOut] = field(default_factory=dict)
    suspicious: tuple[str, ...] = ()
    rulekit_version: str = field(default_factory=lambda: __version__)


def fingerprint(columns: Sequence[pd.Series]) -> str:
    """A SHA-256 digest of names and values, the same however the file was saved or typed."""
    digests = map_columns(_digest, columns, sum(len(column) for column in columns))
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _digest(column: pd.Series) -> bytes:
    digest = hashlib.sha256(json.dumps(str(column.name)).encode())
    if has_number_dtype(column):
        values = as_numbers(column).values
        for start in range(0, len(values), _CHUNK):
            digest.update(np.ascontiguousarray(values[start : start + _CHUNK], "<f8").data)
    else:
        cells = as_labels(column)
        order = pd.unique(cells.codes)
        renumbered = np.zeros(len(cells.spellings) + 1, "<i4")
        renumbered[order] = np.arange(len(order))
        spellings = (*cells.spellings, "")
        digest.update(json.dumps([spellings[code] for code in order]).encode())
        digest.update(renumbered[cells.codes].data)
    return digest.digest()
