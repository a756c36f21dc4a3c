"""Finds every column's decision stump: its best single split of all the rows."""

from dataclasses import dataclass

import numpy as np

from rulekit._utils.values import Floats
from rulekit.induction.features import TrainingSet
from rulekit.induction.growth import TreeGrower
from rulekit.induction.settings import TreeSettings
from rulekit.induction.splits import partition_rows


@dataclass(frozen=True)
class Stump:
    """What one column's best split achieves."""

    gain: float  # net of the penalty
    branch_counts: Floats  # (branches, classes)


def find_stumps(data: TrainingSet, settings: TreeSettings) -> dict[int, Stump]:
    """Return the stump of each feature that has an allowed split, in order of feature."""
    rows = data.all_rows()
    grower = TreeGrower(data, settings, rows)
    stumps = {}
    for block in grower.find_candidates(grower.root):
        for i in np.flatnonzero(block.allowed).tolist():
            parts = partition_rows(block.build_split(i), data, rows, fractional=False)
            stumps[block.features[i]] = Stump(
                gain=block.gain[i] - block.penalty[i],
                branch_counts=np.array([data.class_counts(part.rows) for part in parts]),
            )
    return dict(sorted(stumps.items()))
