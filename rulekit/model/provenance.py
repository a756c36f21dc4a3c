"""This module records how a book was made: its settings, its data and the columns left out."""

import copy
import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import pandas as pd

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Cells, Floats, Indices, Numbers
from rulekit.model.schema import Column, Direction
from rulekit.version import __version__

# Why a column was kept out of learning.
LeftOut = Literal[
    "excluded", "protected", "identifier", "date", "free_text", "constant", "rare_levels", "weak"
]
# Why edited rules form no tree.
TreeProblem = Literal["overlap", "gap", "empty_rule", "no_split", "idle_condition", "blanks"]
LaterChoice = Literal["cut-offs", "terms", "reason codes"]

_IN_PROCESS = ("live_guide", "source")
_CHUNK_ROWS = 65_536  # numbers are hashed in chunks, so that no whole column is copied


@dataclass(frozen=True)
class HoldoutRecipe:
    """How `build` chose its hold-out, so that the same rows can be found again.

    The rows were drawn at random or, if `by` names a date column, were the latest by that column.
    Rows with the same customer in the column `group` were kept together.
    """

    share: float
    seed: int
    by: str | None = None
    since: str = ""  # the first date of the latest rows
    group: str | None = None

    @property
    def origin(self) -> Literal["random", "latest"]:
        return "random" if self.by is None else "latest"


@dataclass(frozen=True)
class GuideRecord:
    """The model or scores that a book was taught to imitate, and what a `high` score means."""

    kind: Literal["boosted", "model", "column", "values"]
    name: str = ""
    high: Literal["risky", "safe"] = "risky"


@dataclass(frozen=True)
class Trend:
    """The evidence on which a column was given its `direction`.

    `z` is a rank test of the column against the outcome, in standard errors. `rates` are the bad
    rates in up to eight bands of about equal size, from the lowest values to the highest.
    """

    direction: Direction
    z: float
    rates: tuple[float, ...]


@dataclass(frozen=True)
class FittedColumn:
    """A column in a scorecard's logistic regression of good against bad on each column's WoE.

    `correlations` are those of its WoE with each column of the regression, in their order.
    """

    name: str
    coefficient: float
    std_error: float
    vif: float
    correlations: tuple[float, ...]


@dataclass(frozen=True)
class RuleEdit:
    """What was done to one rule. `columns` are those whose conditions changed."""

    rule: str
    action: Literal["added", "deleted", "changed"]
    columns: tuple[str, ...] = ()


@dataclass(frozen=True)
class TreeFault:
    """The `problem` that keeps edited rules from forming a tree, and the `edits` behind it."""

    problem: TreeProblem
    rules: tuple[str, ...] = ()
    column: str = ""
    edits: tuple[RuleEdit, ...] = ()


@dataclass(frozen=True)
class SourceFile:
    """The file that a book was loaded from, and the SHA-256 digest that it had then.

    `edition` identifies the book that the file was written with, before any edit to its sheets.
    """

    path: Path
    digest: str = ""
    edition: str = ""


@dataclass(frozen=True)
class Provenance:
    """The record of how a book was made.

    - `fingerprint` is a hash of the training rows, in the `columns` named.
    - `suspicious` columns predict so well alone that they may leak the outcome.
    - `likely_codes` are the numbers that were taken for special codes unasked, by column.
    - `trends` has the evidence for each unnamed direction, and any against a named one.
    - `stands_for` is None unless the book is another's brief. It then gives, by each rule's id, the
      rules of that book which it takes, until an edit changes any decision.
    - `edited` marks a book whose rules are no longer as they were learned.
    - `tree_fault` says why an edit left a tree book without its tree.
    - `set_later` names what was chosen after learning, which a rebuild must not silently lose.
    - `where` is the condition by which the rows were chosen from their file.
    - `regression` is the fit that gave a scorecard its points. An edit does not change it.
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
    tree_fault: TreeFault | None = field(default=None, kw_only=True)
    # The guide itself, for `evaluate` in the same process. It is never saved or pickled.
    live_guide: Any = field(default=None, compare=False, repr=False)
    # A `SourceFile`, by which the book may be saved over that file. It too stays in the process.
    source: Any = field(default=None, compare=False, repr=False, kw_only=True)
    where: str = field(default="", kw_only=True)
    regression: tuple[FittedColumn, ...] = field(default=(), kw_only=True)
    set_later: tuple[LaterChoice, ...] = field(
        default=(), compare=False, kw_only=True, metadata={"saved": True}
    )
    stands_for: Mapping[str, tuple[str, ...]] | None = field(default=None, kw_only=True)
    trends: Mapping[str, Trend] = field(default_factory=dict, kw_only=True)
    rulekit_version: str = field(default_factory=lambda: __version__)

    def after_setting(self, what: LaterChoice) -> Self:
        return self if what in self.set_later else replace(self, set_later=(*self.set_later, what))

    def __getstate__(self) -> dict[str, Any]:
        """A guide can hold training rows, which a book that is passed on must not."""
        return {name: value for name, value in vars(self).items() if name not in _IN_PROCESS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """An earlier pickle lacks the later fields, which take their defaults."""
        vars(self).update(vars(Provenance()) | state)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A copy stays in this process, so it shares the guide."""
        return replace(self, **copy.deepcopy(self.__getstate__(), memo))


def fingerprint(
    columns: Sequence[Column],
    series: Mapping[str, pd.Series],
    outcomes: Indices,
    weights: Floats | None,
) -> str:
    """Hash the column names and values with SHA-256, whatever their file format or dtypes."""

    def hash_column(column: Column) -> bytes:
        # Every level counts as itself, whether or not the book lists it.
        opened = replace(column, pooled=column.screened)
        return _hash_cells(column.name, opened.read(series[column.name]))

    sorted_columns = sorted(columns, key=lambda column: column.name)
    digests = map_columns(hash_column, sorted_columns, len(columns) * len(outcomes))
    for values in (outcomes, weights):
        if values is not None:
            digests.append(_hash_cells("", Numbers(values.astype(float))))
    return hashlib.sha256(b"".join(digests)).hexdigest()


def _hash_cells(name: str, cells: Cells) -> bytes:
    digest = hashlib.sha256(json.dumps(name).encode())
    if isinstance(cells, Numbers):
        for start in range(0, len(cells.values), _CHUNK_ROWS):
            chunk = cells.values[start : start + _CHUNK_ROWS]
            digest.update(np.ascontiguousarray(chunk, "<f8").data)
    else:
        # The codes depend on the dtype, so they are renumbered in order of first appearance.
        codes_seen = pd.unique(cells.codes)
        spellings = (*cells.spellings, "")  # a blank's code, -1, picks the last entry
        new_codes = np.zeros(len(spellings), "<i4")
        new_codes[codes_seen] = np.arange(len(codes_seen))
        digest.update(json.dumps([spellings[code] for code in codes_seen]).encode())
        digest.update(new_codes[cells.codes].data)
    return digest.digest()
