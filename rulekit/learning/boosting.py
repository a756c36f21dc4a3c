"""The boosted model that shows how much the data can give, and that guides sharper books."""

from collections.abc import Mapping
from contextlib import AbstractContextManager

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rulekit._utils.values import Floats, Indices, Numbers, named_columns, require_columns
from rulekit.learning.preparing import Prepared
from rulekit.schema import Column, Schema

_MOST_LEVELS = 255
_ROWS_IN_ALL = 40_000  # a smaller table gets several models, each stopped on other rows
_MOST_MODELS = 5
_WORTH_THREADS = 500_000  # cells
_FEWEST_TO_STOP_ON = 20  # of the rarest outcome


class Booster:
    """scikit-learn's HistGradientBoosting, fitted on the rows given."""

    def __init__(
        self,
        schema: Schema,
        table: pd.DataFrame,
        outcomes: Indices,
        weights: Floats | None,
        seed: int,
    ) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        self._n_outcomes = len(schema.target.outcomes)
        self._columns = columns = schema.columns
        weights = None if weights is None else weights / min(weights.mean(), 1)
        stops = bool(np.bincount(outcomes).min() >= _FEWEST_TO_STOP_ON)
        n_models = min(-(-_ROWS_IN_ALL // len(outcomes)), _MOST_MODELS) if stops else 1
        is_levels = [
            c.kind == "category" and not c.ordered and len(c.levels) < _MOST_LEVELS for c in columns
        ]
        signs = [{"up": 1, "down": -1, None: 0}[column.monotone] for column in columns]
        matrix = self._matrix(named_columns(table), len(outcomes))
        models = [
            HistGradientBoostingClassifier(
                learning_rate=0.1,
                max_iter=500 if stops else 100,
                max_depth=3,
                min_samples_leaf=int(np.clip(len(outcomes) // 20, 1, 20)),
                l2_regularization=min(5, len(outcomes) / 100),
                max_features=0.5,
                categorical_features=is_levels or None,
                monotonic_cst=signs if any(signs) else None,
                early_stopping=stops,
                validation_fraction=0.1 if n_models == 1 else 0.15,
                n_iter_no_change=25,
                random_state=(seed + index) % 2**32,
            )
            for index in range(n_models)
        ]
        with _threads_for(matrix):
            self._models = [model.fit(matrix, outcomes, weights) for model in models]

    @classmethod
    def of(cls, prepared: Prepared) -> "Booster":
        seed = prepared.settings.seed
        return cls(prepared.schema, prepared.table, prepared.outcomes, prepared.weights, seed)

    def probabilities(self, table: pd.DataFrame) -> Floats:
        """(rows, outcomes)"""
        series = named_columns(table)
        require_columns((each.name for each in self._columns), series, "for the boosted model")
        matrix, found = self._matrix(series, len(table)), np.zeros((len(table), self._n_outcomes))
        with _threads_for(matrix):
            for model in self._models:
                found[:, model.classes_] += model.predict_proba(matrix) / len(self._models)
        return found

    def risks(self, table: pd.DataFrame) -> Floats:
        return self.probabilities(table)[:, 1]

    def _matrix(self, series: Mapping[str, pd.Series], n_rows: int) -> Floats:
        matrix = np.zeros((n_rows, max(len(self._columns), 1)), order="F")
        for index, column in enumerate(self._columns):
            matrix[:, index] = _as_floats(column, series[column.name])
        return matrix


def _threads_for(matrix: Floats) -> AbstractContextManager[object]:
    """On a small table threads gain nothing, and on a busy machine they wait on each other."""
    return threadpool_limits(1 if matrix.size < _WORTH_THREADS else None, "openmp")  # type: ignore[no-any-return]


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
