"""This module cuts a table into cross-validation folds, and fits and scores a model on each."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from rulekit._utils.sampling import highest_classes, stratified_share
from rulekit._utils.values import Floats, Indices, named_columns, require_columns
from rulekit._utils.weights import read_weights
from rulekit.analysis.measures.metrics import compute_metrics, gini_of_scores
from rulekit.errors import RulekitError
from rulekit.io.tables import is_date_column
from rulekit.learning.bins import keep_top
from rulekit.learning.boosting import Booster
from rulekit.learning.customers import customer_column, customers_in, dates_to_split_by
from rulekit.learning.fitting import CodedTable
from rulekit.learning.guides import resolve_guide
from rulekit.learning.infer_schema import infer_target
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.settings import Settings
from rulekit.learning.stages import behind_policy, code_prepared, grow_book
from rulekit.model.counts import TRAIN
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import decide


@dataclass(frozen=True)
class Fold:
    """The positions in the table of one fold's training rows and test rows."""

    train: Indices
    test: Indices


class _CachedPreparation(NamedTuple):
    """A fold's prepared rows. `key` holds the values of the settings that they depend on.

    `whole` has all its training rows, and `prepared` those that pass any policy.
    """

    fold: Fold
    key: tuple[Any, ...]
    whole: Prepared
    prepared: Prepared
    coded: CodedTable


class _CachedGuide(NamedTuple):
    """The guide's probability of bad for each of a fold's training rows."""

    fold: Fold
    probabilities: Floats


class CrossValidator:
    """This makes the folds of one table, and scores books and boosted models on them.

    `options` are those of `learn`. The last fold's prepared rows and guide are cached, so it is
    fastest to finish all the fits on one fold before going on to the next.
    """

    def __init__(self, table: pd.DataFrame, options: dict[str, Any]) -> None:
        self._table, self._columns = table, named_columns(table)
        group = customer_column(self._columns, Settings.of(options))
        require_columns([group] if group else [], self._columns, "for group")
        self._options = options | {"group": group or "none"}
        self.settings = Settings.of(self._options)
        self._customers = customers_in(self._columns, group)
        target = self.settings.target
        if target is None:
            raise RulekitError("Tuning needs outcomes: set target.")
        require_columns([target], self._columns, "for target")
        labels = self._columns[target]
        self.outcomes = infer_target(target, labels, self.settings.bad, self.settings.good).read(
            labels
        )
        self._preparation: _CachedPreparation | None = None
        self._guide: _CachedGuide | None = None

    def make_folds(self, n_folds: int, split_by: str | None) -> list[Fold]:
        """Split the rows that have an outcome at random or, with a date column, in time order."""
        rows = np.flatnonzero(self.outcomes >= 0)
        dates = None if split_by is None else self._dates(rows, split_by)
        if dates is None:
            return self._stratified_folds(rows, n_folds)
        return self._time_ordered_folds(rows, n_folds, dates)

    def subsample(self, fold: Fold, share: float) -> Fold:
        """Keep a stratified `share` of the fold's training rows, and all of its test rows."""
        if share >= 1:
            return fold
        outcomes, customers = self.outcomes[fold.train], self._customers_of(fold.train)
        is_kept = stratified_share(outcomes, share, self.settings.seed, customers)
        return Fold(train=fold.train[is_kept], test=fold.test)

    def trains_on_every_outcome(self, fold: Fold) -> bool:
        return set(self.outcomes[fold.train]) == set(self.outcomes[self.outcomes >= 0])

    def score_book(self, fold: Fold, changes: dict[str, Any]) -> dict[str, float]:
        """Learn a book with `changes` to the options, and give its metrics, size and time."""
        rows = self._prepare(fold, Settings.of(self._options | changes))
        start = time.perf_counter()
        book = grow_book(rows.prepared, rows.coded, self._guide_probabilities(fold, rows.prepared))
        seconds = time.perf_counter() - start
        book = behind_policy(book, rows.whole)
        decisions = decide(book.plan, self._table.iloc[fold.test])
        test = count_decisions(book, decisions, self.outcomes[fold.test], self._test_weights(fold))
        test_metrics = compute_metrics(book, test)
        train_metrics = compute_metrics(book, book.samples[TRAIN])
        return {
            "gini": test_metrics.gini,
            "accuracy": test_metrics.accuracy,
            "train_gini": train_metrics.gini,
            "train_accuracy": train_metrics.accuracy,
            "seconds": seconds,
            "rules": len(book.rules),
            "conditions": float(np.mean([len(rule.conditions) for rule in book.rules])),
            "rows": train_metrics.rows,
        }

    def score_booster(self, fold: Fold) -> dict[str, float]:
        """Fit a boosted model, and give its metrics on the test rows and its time."""
        rows = self._prepare(fold, self.settings)
        # It is scored on every test row, so it learns from those that a policy catches too.
        prepared = replace(rows.whole, schema=rows.prepared.schema)
        start = time.perf_counter()
        booster = Booster.of(prepared)
        seconds = time.perf_counter() - start
        probabilities = booster.probabilities(self._table.iloc[fold.test])
        actual, weights = self.outcomes[fold.test], self._test_weights(fold)
        if self.settings.bad is None:
            gini, predicted = math.nan, probabilities.argmax(axis=1)
        else:
            risks = probabilities[:, 1]
            gini = gini_of_scores(risks, actual, weights)
            # As in a book, a risk above the portfolio's bad rate predicts bad.
            predicted = risks > np.average(prepared.outcomes, weights=prepared.weights)
        accuracy = float(np.average(predicted == actual, weights=weights))
        return {"gini": gini, "accuracy": accuracy, "seconds": seconds}

    def _customers_of(self, rows: Indices) -> Indices | None:
        return None if self._customers is None else self._customers[rows]

    def _stratified_folds(self, rows: Indices, n_folds: int) -> list[Fold]:
        """Shuffle the customers of each outcome, and deal them out to the folds in turn."""
        fewest = np.bincount(self.outcomes[rows]).min()
        if fewest < n_folds:
            raise RulekitError(
                f"{n_folds} folds need {n_folds} rows of each outcome, and one has {fewest}."
            )
        customers = rows if self._customers is None else self._customers[rows]
        outcomes = highest_classes(self.outcomes[rows], customers)
        shuffled = np.random.default_rng(self.settings.seed).permutation(np.unique(customers))
        if len(shuffled) < n_folds:
            raise RulekitError(f"{n_folds} folds need {n_folds} different customers in group.")
        by_outcome = shuffled[np.argsort(outcomes[shuffled], kind="stable")]
        tests = [rows[np.isin(customers, by_outcome[start::n_folds])] for start in range(n_folds)]
        return [Fold(train=np.setdiff1d(rows, test), test=test) for test in tests]

    def _dates(self, rows: Indices, split_by: str) -> pd.Series | None:
        require_columns([split_by], self._columns, "for split_by")
        dates = self._columns[split_by].iloc[rows]
        if not (is_datetime64_any_dtype(dates) or is_numeric_dtype(dates)):
            kind = "dates as text" if is_date_column(dates) else "no dates"
            raise RulekitError(f'"{split_by}" holds {kind}. Read it with read_table(dates=...).')
        return dates_to_split_by(dates, self._customers_of(rows))

    def _time_ordered_folds(self, rows: Indices, n_folds: int, dates: pd.Series) -> list[Fold]:
        """Cut the rows into n_folds + 1 periods. Each fold tests one, and trains on all before."""
        # Rows of one date share a rank, so they stay together. Undated rows join the first period.
        quantiles = (dates.rank(method="average").fillna(0).to_numpy() - 0.5) / dates.count()
        periods = np.clip(quantiles * (n_folds + 1), 0, n_folds).astype(int)
        folds = []
        for period in np.unique(periods)[1:]:
            fold = Fold(train=rows[periods < period], test=rows[periods == period])
            if self.trains_on_every_outcome(fold):
                folds.append(fold)
        if len(folds) < 2:
            raise RulekitError(
                f'Time-ordered folds need three periods of "{dates.name}", with every outcome in '
                "the first."
            )
        return folds

    def _guide_probabilities(self, fold: Fold, prepared: Prepared) -> Floats | None:
        if not prepared.settings.is_guided:
            return None
        if self._guide is None or self._guide.fold is not fold:
            _guide, probabilities = resolve_guide(prepared)
            self._guide = _CachedGuide(fold, probabilities)
        return self._guide.probabilities

    def _test_weights(self, fold: Fold) -> Floats | None:
        name = self.settings.weight
        return None if name is None else read_weights(self._columns[name].iloc[fold.test])

    def _prepare(self, fold: Fold, settings: Settings) -> _CachedPreparation:
        """Prepare and encode the fold's training rows, or reuse the last result if it applies."""
        key = (
            settings.min_samples_leaf,
            settings.max_bins,
            settings.missing,
            settings.top,
            settings.class_weight,
        )
        cached = self._preparation
        if cached is None or cached.fold is not fold or cached.key != key:
            whole = prepare(self._table.iloc[fold.train], settings)
            prepared = keep_top(whole.passing())
            cached = _CachedPreparation(fold, key, whole, prepared, code_prepared(prepared))
            self._preparation = cached
        # Preparing fits min_samples_leaf to the number of rows, and that value must be kept.
        settings = replace(settings, min_samples_leaf=cached.prepared.settings.min_samples_leaf)
        return cached._replace(prepared=replace(cached.prepared, settings=settings))
