"""Every column's best single split of all the rows."""

from dataclasses import dataclass

import numpy as np

from rulekit._utils.values import Floats
from rulekit.learning.induction.features import TrainingSet
from rulekit.learning.induction.growth import Grower
from rulekit.learning.induction.settings import TreeSettings
from rulekit.learning.induction.splits import Split, divide


@dataclass(frozen=True)
class Stump:
    """`gain` is net of the charge for the search, and `masses` is (branches, classes)."""

    split: Split
    gain: float
    masses: Floats


def stumps(data: TrainingSet, settings: TreeSettings) -> dict[int, Stump]:
    """By feature, for those that have an allowed split."""
    rows = data.all_rows()
    grower = Grower(data, settings, rows)
    found = {}
    for offers in grower.offers(grower.root):
        for i in np.flatnonzero(offers.allowed).tolist():
            split = offers.split(i)
            masses = np.array([data.mass(part.rows) for part in divide(split, data, rows, False)])
            found[split.feature] = Stump(split, offers.gain[i] - offers.charge[i], masses)
    return dict(sorted(found.items()))
