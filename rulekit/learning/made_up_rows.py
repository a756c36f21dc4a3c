"""Made-up rows let a search ask a guide about more applicants than a small table has.

Each is a copy of a real row with some cells from another. They are never counted or shown.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats
from rulekit.induction.rows import TrainingSet
from rulekit.learning.preparing import Prepared
from rulekit.tree import CodedTable

ENOUGH_ROWS = 10_000
_SWAPPED_SHARE = 0.25  # of a row's cells

Scorer = Callable[[pd.DataFrame], Floats]


def with_made_up_rows(coded: CodedTable, prepared: Prepared, scorer: Scorer) -> TrainingSet:
    """Add rows after the real ones, until there are enough. `scorer` gives their soft labels."""
    data, schema = coded.data, prepared.schema
    n_real = len(data.classes)
    if n_real >= ENOUGH_ROWS or data.soft_labels is None:
        return data
    random = np.random.default_rng(prepared.settings.seed)
    copied = np.arange(n_real, ENOUGH_ROWS) % n_real
    donors = random.choice(n_real, len(copied), p=data.row_weights / data.row_weights.sum())
    sources = {
        name: np.where(random.random(len(copied)) < _SWAPPED_SHARE, donors, copied)
        for name in prepared.series
    }
    # Derived columns and their parts move together, so that they still agree.
    derived = [column.name for column in schema.all_columns if column.formula]
    tied = [part.name for name in derived for part in schema.with_parts(name)]
    for name in tied:
        sources[name] = sources[tied[0]]

    table = {
        name: cells[prepared.coded_rows].iloc[sources[name]].reset_index(drop=True)
        for name, cells in prepared.series.items()
    }
    longer = data.subset(np.append(np.arange(n_real), copied))
    for column, feature in zip(coded.columns, longer.features, strict=True):
        feature.codes[n_real:] = feature.codes[sources[column.name]]
    return replace(longer, soft_labels=np.append(data.soft_labels, scorer(pd.DataFrame(table))))
