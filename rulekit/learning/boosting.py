"""A boosted model shows how much the data can give, and guides sharper books.

Released pickles name `Booster` and hold its attributes, so they must stay as they are.
"""

import math
from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rulekit._utils.values import Floats, Indices, Numbers, named_columns, require_columns
from rulekit._utils.weights import split_counts, stratified_share
from rulekit.learning.coding import MONOTONE_SIGNS
from rulekit.learning.preparing import Prepared, as_row_weights
from rulekit.model.schema import Column, Schema

_MOST_LEVELS = 255  # scikit-learn's limit for a categorical feature
# A table with fewer rows gets several models, each of which stops early on different rows.
_ROWS_FOR_ONE_MODEL = 40_000
_MOST_MODELS = 5
_FEWEST_CELLS_FOR_THREADS = 500_000
_FEWEST_TO_STOP_ON = 20  # rows of the rarest outcome
_PATIENCE = 25  # rounds with no gain, after which a model stops


class Booster:
    """The mean of a few of scikit-learn's HistGradientBoosting models, fitted on the given rows."""

    _schema: Schema | None = None  # a released pickle has none, and no derived column
    _code_columns: tuple[Column, ...] = ()

    def __init__(
        self,
        schema: Schema,
        table: pd.DataFrame,
        outcomes: Indices,
        weights: Floats | None,
        seed: int,
        customers: Indices | None = None,
    ) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier

        self._n_outcomes = len(schema.target.outcomes)
        self._schema = schema
        self._columns = columns = schema.columns
        # A code is no quantity, so it is a feature apart from a column that has a direction.
        self._code_columns = tuple(each for each in columns if each.monotone and each.special)
        matrix = self._matrix(schema.series_of(table), len(outcomes))
        matrix[:, np.isnan(matrix).all(axis=0)] = 0  # scikit-learn cannot bin only blanks
        if weights is not None and schema.weights_are_counts:
            # The models count rows in their limits, and set rows aside to stop on.
            rows, weights = split_counts(weights)
            matrix, outcomes = matrix[rows], outcomes[rows]
            customers = None if customers is None else customers[rows]
            weights = None if (weights == 1).all() else weights
        weights = as_row_weights(weights)
        # An engine's rows have no order, so theirs must not decide which are set aside.
        order = np.lexsort((*([] if weights is None else [weights]), outcomes, *matrix.T))
        matrix, outcomes = matrix[order], outcomes[order]
        weights = None if weights is None else weights[order]
        customers = None if customers is None else pd.factorize(customers[order])[0]
        stops_early = bool(np.bincount(outcomes).min() >= _FEWEST_TO_STOP_ON)
        n_models = 1
        if stops_early:
            n_models = min(math.ceil(_ROWS_FOR_ONE_MODEL / len(outcomes)), _MOST_MODELS)
        is_categorical = [
            column.kind == "category" and not column.ordered and len(column.levels) < _MOST_LEVELS
            for column in columns
        ]
        signs = [MONOTONE_SIGNS[column.monotone] for column in columns]
        is_categorical += [False] * len(self._code_columns)
        signs += [0] * len(self._code_columns)
        models = [
            HistGradientBoostingClassifier(
                learning_rate=0.1,
                max_iter=500 if stops_early else 100,
                max_depth=3,
                min_samples_leaf=int(np.clip(len(outcomes) // 20, 1, 20)),
                l2_regularization=min(5, len(outcomes) / 100),
                max_features=0.5,
                categorical_features=is_categorical or None,
                monotonic_cst=signs if any(signs) else None,
                early_stopping=stops_early,
                validation_fraction=0.1 if n_models == 1 else 0.15,
                n_iter_no_change=_PATIENCE,
                random_state=(seed + index) % 2**32,
            )
            for index in range(n_models)
        ]
        with _threads_for(matrix):
            self._models = [_fitted(each, matrix, outcomes, weights, customers) for each in models]

    @classmethod
    def of(cls, prepared: Prepared) -> "Booster":
        schema, seed = prepared.schema, prepared.settings.seed
        return cls(
            schema, prepared.table, prepared.outcomes, prepared.weights, seed, prepared.customers
        )

    def probabilities(self, table: pd.DataFrame) -> Floats:
        """Give each row's probability of each outcome. The shape is (rows, outcomes)."""
        series = self._schema.series_of(table) if self._schema else named_columns(table)
        require_columns((column.name for column in self._columns), series, "for the boosted model")
        matrix = self._matrix(series, len(table))
        mean = np.zeros((len(table), self._n_outcomes))
        with _threads_for(matrix):
            for model in self._models:
                mean[:, model.classes_] += model.predict_proba(matrix) / len(self._models)
        return mean

    def risks(self, table: pd.DataFrame) -> Floats:
        return self.probabilities(table)[:, 1]

    def _matrix(self, series: Mapping[str, pd.Series], n_rows: int) -> Floats:
        n_features = len(self._columns) + len(self._code_columns)
        matrix = np.zeros((n_rows, max(n_features, 1)), order="F")
        for index, column in enumerate(self._columns):
            matrix[:, index] = _as_floats(column, series[column.name])
        for index, column in enumerate(self._code_columns, len(self._columns)):
            values = _as_floats(replace(column, monotone=None), series[column.name])
            matrix[:, index] = pd.Index(column.special).get_indexer(pd.Index(values))
        return matrix


def _fitted(
    model: Any,
    matrix: Floats,
    outcomes: Indices,
    weights: Floats | None,
    customers: Indices | None,
) -> Any:
    """Stop on whole customers, since rows drawn at random reward learning a customer by heart."""
    from sklearn.metrics import log_loss

    if customers is None or not model.early_stopping:
        return model.fit(matrix, outcomes, weights)
    held = stratified_share(outcomes, model.validation_fraction, model.random_state, customers)
    if not held.any() or not np.isin(outcomes[held], outcomes[~held]).all():
        return model.fit(matrix, outcomes, weights)
    weights = np.ones(len(outcomes)) if weights is None else weights
    least_loss = math.inf
    for n_rounds in range(_PATIENCE, model.max_iter + 1, _PATIENCE):
        model.set_params(early_stopping=False, warm_start=True, max_iter=n_rounds)
        model.fit(matrix[~held], outcomes[~held], weights[~held])
        chances = model.predict_proba(matrix[held])
        loss = log_loss(outcomes[held], chances, sample_weight=weights[held], labels=model.classes_)
        if loss >= least_loss:
            break
        least_loss = loss
    return model


def _threads_for(matrix: Floats) -> AbstractContextManager[object]:
    """On a small table threads gain nothing, and on a busy machine they wait on each other."""
    return threadpool_limits(1 if matrix.size < _FEWEST_CELLS_FOR_THREADS else None, "openmp")  # type: ignore[no-any-return]


def _as_floats(column: Column, series: pd.Series) -> Floats:
    cells = column.read(series)
    if isinstance(cells, Numbers):
        values = np.clip(cells.values, -1e300, 1e300)
        if column.monotone:
            values[np.isin(values, column.special)] = np.nan
        return values
    # As with a code, a level outside the order has no direction.
    levels = column.ranked_levels if column.monotone else column.levels
    position = {level: index for index, level in enumerate(levels)}
    other = len(position) if column.has_other else np.nan
    by_code = [position.get(spelling, other) for spelling in cells.spellings]
    return np.array([*by_code, np.nan])[cells.codes]  # a blank's code is -1
