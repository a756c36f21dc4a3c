"""Cross-validation: the folds, and a book's or a boosted model's figures on one of them."""

import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.sampling import stratified_share
from rulekit._utils.values import Floats, Indices, named_columns, require_columns
from rulekit._utils.weights import read_weights
from rulekit.analysis.measures import metrics
from rulekit.counts import TRAIN
from rulekit.errors import RulekitError
from rulekit.io.tables import is_date_column
from rulekit.learning.bins import keep_top
from rulekit.learning.boosting import Booster
from rulekit.learning.fitting import CodedTable
from rulekit.learning.guides import resolve_guide
from rulekit.learning.infer_schema import infer_target
from rulekit.learning.learn import code_prepared, grow_book
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.settings import Settings
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import decide


@dataclass(frozen=True)
class Fold:
    """Positions in the table."""

    train: Indices
    test: Indices


class Trials:
    """Fits on folds of one table. Consecutive fits on the same rows share their preparation."""

    def __init__(self, table: pd.DataFrame, options: dict[str, Any]) -> None:
        self._table, self._options = table, options
        self.settings = settings = Settings.of(options)
        self._series = named_columns(table)
        if settings.target is None:
            raise RulekitError("Tuning needs outcomes: set target.")
        require_columns([settings.target], self._series, "for target")
        outcome = self._series[settings.target]
        self.outcomes = infer_target(settings.target, outcome, settings.bad).read(outcome)
        self._guided: tuple[Fold, Floats] | None = None
        self._last: tuple[Fold, tuple[Any, ...], Prepared, CodedTable] | None = None

    def folds(self, n_folds: int, split_by: str | None) -> list[Fold]:
        known = np.flatnonzero(self.outcomes >= 0)
        if split_by is None:
            if (fewest := np.bincount(self.outcomes[known]).min()) < n_folds:
                raise RulekitError(
                    f"{n_folds} folds need {n_folds} rows of each outcome, and one has {fewest}."
                )
            shuffled = np.random.default_rng(self.settings.seed).permutation(known)
            dealt = shuffled[np.argsort(self.outcomes[shuffled], kind="stable")]
            tests = [np.sort(dealt[start::n_folds]) for start in range(n_folds)]
            return [Fold(np.setdiff1d(known, test), test) for test in tests]
        return self._forward(known, n_folds, split_by)

    def thinned(self, fold: Fold, share: float) -> Fold:
        kept = stratified_share(self.outcomes[fold.train], share, self.settings.seed)
        return Fold(fold.train[kept], fold.test) if share < 1 else fold

    def is_learnable(self, fold: Fold) -> bool:
        return set(self.outcomes[fold.train]) == set(self.outcomes[self.outcomes >= 0])

    def book(self, fold: Fold, changes: dict[str, Any]) -> dict[str, float]:
        prepared, coded = self._prepared(fold, Settings.of(self._options | changes))
        start = time.perf_counter()
        book = grow_book(prepared, coded, self._chances(fold, prepared))
        seconds = time.perf_counter() - start
        test = self._table.iloc[fold.test]
        sample = count_decisions(
            book, decide(book.plan, test), self.outcomes[fold.test], self._weights(fold)
        )
        found, fitted = metrics.measure(book, sample), metrics.measure(book, book.samples[TRAIN])
        return {
            "gini": found.gini,
            "accuracy": found.accuracy,
            "train_gini": fitted.gini,
            "train_accuracy": fitted.accuracy,
            "seconds": seconds,
            "rules": len(book.rules),
            "conditions": float(np.mean([len(rule.conditions) for rule in book.rules])),
            "rows": len(fold.train),
        }

    def boosted(self, fold: Fold) -> dict[str, float]:
        prepared, _ = self._prepared(fold, self.settings)
        start = time.perf_counter()
        booster = Booster.of(prepared)
        seconds = time.perf_counter() - start
        chances = booster.probabilities(self._table.iloc[fold.test])
        actual, weights = self.outcomes[fold.test], self._weights(fold)
        gini, said = math.nan, chances.argmax(1)
        if self.settings.bad is not None:
            gini = metrics.gini_of_scores(chances[:, 1], actual, weights)
            # Judged as a book is: a risk over the portfolio's says bad.
            said = chances[:, 1] > np.average(prepared.outcomes, weights=prepared.weights)
        accuracy = float(np.average(said == actual, weights=weights))
        return {"gini": gini, "accuracy": accuracy, "seconds": seconds}

    def _forward(self, known: Indices, n_folds: int, split_by: str) -> list[Fold]:
        """Each period is judged by a book learned on all earlier ones."""
        require_columns([split_by], self._series, "for split_by")
        dates = self._series[split_by].iloc[known]
        if not pd.api.types.is_datetime64_any_dtype(dates) and not pd.api.types.is_numeric_dtype(
            dates
        ):
            kind = "dates as text" if is_date_column(dates) else "no dates"
            raise RulekitError(f'"{split_by}" holds {kind}. Read it with read_table(dates=...).')
        middle = (dates.rank(method="average").fillna(0).to_numpy() - 0.5) / dates.count()
        periods = np.clip(middle * (n_folds + 1), 0, n_folds).astype(int)
        folds = [Fold(known[periods < p], known[periods == p]) for p in np.unique(periods)[1:]]
        folds = [fold for fold in folds if self.is_learnable(fold)]
        if len(folds) < 2:
            raise RulekitError(
                f'Time-ordered folds need three periods of "{split_by}", with every outcome in the '
                "first."
            )
        return folds

    def _chances(self, fold: Fold, prepared: Prepared) -> Floats | None:
        if not prepared.settings.is_guided:
            return None
        if self._guided is None or self._guided[0] is not fold:
            self._guided = fold, resolve_guide(prepared)[1]
        return self._guided[1]

    def _weights(self, fold: Fold) -> Floats | None:
        name = self.settings.weight
        return None if name is None else read_weights(self._series[name].iloc[fold.test])

    def _prepared(self, fold: Fold, settings: Settings) -> tuple[Prepared, CodedTable]:
        key = (
            settings.min_samples_leaf,
            settings.max_bins,
            settings.missing,
            settings.top,
            settings.class_weight,
        )
        if not (self._last and self._last[0] is fold and self._last[1] == key):
            prepared = keep_top(prepare(self._table.iloc[fold.train], settings))
            self._last = (fold, key, prepared, code_prepared(prepared))
        prepared, coded = self._last[2:]
        sized = replace(settings, min_samples_leaf=prepared.settings.min_samples_leaf)
        return replace(prepared, settings=sized), coded
