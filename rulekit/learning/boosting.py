"""The boosted model that shows how much the data can give, and that guides sharper books."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rulekit.learning.preparing import Prepared
from rulekit.schema import Column
from rulekit.values import Floats, Numbers

_FEWEST_TO_STOP_ON = 5_000  # with fewer rows, those set aside are too few to say when to stop
_MOST_LEVELS = 255


class Booster:
    """scikit-learn's HistGradientBoosting, fitted on the prepared rows alone."""

    def __init__(self, prepared: Prepared) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        self._n_outcomes = len(prepared.schema.target.outcomes)
        self._columns = columns = prepared.schema.columns
        outcomes = prepared.outcomes
        stops = len(outcomes) >= _FEWEST_TO_STOP_ON and np.bincount(outcomes).min() >= 20
        is_levels = [
            c.kind == "category" and not c.ordered and len(c.levels) < _MOST_LEVELS for c in columns
        ]
        signs = [{"up": 1, "down": -1, None: 0}[column.monotone] for column in columns]
        self._model = HistGradientBoostingClassifier(
            learning_rate=0.1 if stops else 0.05,
            max_iter=500 if stops else 150,
            max_depth=3,
            min_samples_leaf=int(np.clip(len(outcomes) // 20, 1, 20)),
            l2_regularization=5,
            max_bins=255,
            categorical_features=is_levels or None,
            monotonic_cst=signs if any(signs) else None,
            early_stopping=bool(stops),
            n_iter_no_change=20,
            random_state=prepared.settings.seed,
        )
        self._model.fit(
            self._matrix(prepared.series, len(outcomes)), outcomes, prepared.row_weights
        )

    def probabilities(self, series: Mapping[str, pd.Series], n_rows: int) -> Floats:
        """(rows, outcomes)"""
        found = np.zeros((n_rows, self._n_outcomes))
        found[:, self._model.classes_] = self._model.predict_proba(self._matrix(series, n_rows))
        return found

    def _matrix(self, series: Mapping[str, pd.Series], n_rows: int) -> Floats:
        matrix = np.zeros((n_rows, max(len(self._columns), 1)), order="F")
        for index, column in enumerate(self._columns):
            matrix[:, index] = _as_floats(column, series[column.name])
        return matrix


def _as_floats(column: Column, series: pd.Series) -> Floats:
    cells = column.read(series)
    if isinstance(cells, Numbers):
        values = np.clip(cells.values, -1e300, 1e300)
        # A code is no quantity, so it must not be held to the column's direction.
        return (
            np.where(np.isin(values, column.special), np.nan, values) if column.monotone else values
        )
    position = {level: index for index, level in enumerate(column.levels)}
    other = len(position) if column.pooled else np.nan
    return np.array([position.get(each, other) for each in cells.spellings] + [np.nan])[cells.codes]
