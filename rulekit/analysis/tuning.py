"""This module chooses a tree's size limits, by a grid search over cross-validation folds."""

import itertools
import math
import time
import warnings
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Unpack

import numpy as np
import pandas as pd
from pandas.api.types import is_datetime64_any_dtype, is_numeric_dtype

from rulekit._utils.dates import is_date_column
from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.progress import showing, track
from rulekit._utils.values import Floats, Indices, as_pandas, named_columns, require_columns
from rulekit._utils.weights import (
    highest_classes,
    one_row_per_loan,
    read_weights,
    stratified_share,
    weighted_by,
)
from rulekit.analysis.metrics import compute_metrics, gini_of_scores
from rulekit.book.kinds import kind_named
from rulekit.errors import RulekitError, RulekitWarning, suggestion
from rulekit.learning.blank_rules import with_blanks_referred
from rulekit.learning.boosting import Booster
from rulekit.learning.customers import customer_column, customers_in, dates_to_split_by
from rulekit.learning.guides import Guide, guided_settings, may_need_guide, resolve_guide
from rulekit.learning.infer_schema import infer_target
from rulekit.learning.keywords import LearnOptions
from rulekit.learning.preparing import Prepared, prepare
from rulekit.learning.settings import Settings, warn_of_idle_settings
from rulekit.learning.stages import (
    behind_policy,
    book_of_tree,
    grow_book,
    grow_tree,
    require_usable_first_split,
    rows_to_learn_from,
    unfinished_book,
)
from rulekit.model.counts import TRAIN
from rulekit.scoring.counting import count_decisions
from rulekit.scoring.deciding import decide
from rulekit.scoring.rule_book import RuleBook
from rulekit.tree import CodedTable

_TUNABLE = ("min_samples_leaf", "max_rules", "max_depth", "min_gain", "max_conditions")
# The default grid tries these leaf sizes, as shares of the rows, besides the automatic one.
_LEAF_SHARES = (0.025, 0.05)
# If the number of rules has no limit, the default grid goes up to this many.
_MAX_RULES_TO_TRY = 40
_LEARNING_CURVE_SHARES = (0.1, 0.25, 0.5, 0.75, 1.0)
_ALGORITHMS: dict[str, dict[str, str]] = {
    "ID3": {"criterion": "gain", "categorical_split": "multiway"},
    "C4.5": {"criterion": "gain_ratio"},
    "CART": {"criterion": "gini", "categorical_split": "binary"},
}


@dataclass(frozen=True)
class Tuning(ShownInNotebook):
    """The result of `tune`. Pass the chosen limits on with `learn(..., **tuning.settings)`.

    `results` has a row for each setting tried, with `best` and `chosen` marked. `metric` names the
    figure that decided: "gini" or, with no bad label, "accuracy". `skipped_lookahead` says that
    some trees followed a guide and, unlike `learn`'s, did not look ahead.
    """

    settings: dict[str, Any]
    metric: str
    results: pd.DataFrame
    learning_curve: pd.DataFrame
    algorithms: pd.DataFrame
    n_folds: int
    split_by: str | None
    weighted_by: str | None = None
    skipped_lookahead: bool = False


def tune(
    table: pd.DataFrame,
    *,
    target: str,
    bad: object = None,
    folds: int = 5,
    split_by: str | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    learning_curve: bool = True,
    progress: bool = False,
    **options: Unpack[LearnOptions],
) -> Tuning:
    """Find the simplest limits whose Gini is within one standard error of the best.

    Folds are stratified or, with the date column `split_by`, in time order. `grid` gives the values
    to try for any limit. `options` are `learn`'s: a limit among them stays fixed, except that
    `max_rules` is the most to try. Leaving out the `learning_curve` saves about half of the time.
    """
    if not isinstance(folds, int) or not 2 <= folds <= 20:
        raise RulekitError(f"`folds=` must be a whole number from 2 to 20, not {folds!r}.")
    given: dict[str, Any] = {"target": target, "bad": bad, **options}
    if "max_leaf_nodes" in given:
        given["max_rules"] = Settings.of(given).max_rules
        del given["max_leaf_nodes"]
    settings = Settings.of(given)
    if settings.matrix_axes:
        raise RulekitError("A matrix has no limits to tune. Set its bands with `bins=`.")
    table = settings.ages.mature_loans(as_pandas(table))
    # The customers are found first, since the copies of a counted row would look like one.
    group = customer_column(named_columns(table), settings) or "none"
    validator = CrossValidator(one_row_per_loan(table, settings), given | {"group": group})
    candidates = _expand_grid(given, grid or {}, n_rows=int((validator.outcomes >= 0).sum()))
    warn_of_idle_settings(Settings.of(given | candidates[0]), options)
    cv_folds = validator.make_folds(folds, split_by)
    metric = "accuracy" if bad is None else "gini"
    with showing(progress), warnings.catch_warnings(action="ignore", category=RulekitWarning):
        results = _search_grid(validator, cv_folds, candidates, metric)
        chosen = candidates[int(results["chosen"].to_numpy().argmax())]
        curve = _learning_curve(validator, cv_folds, chosen, metric) if learning_curve else None
        return Tuning(
            settings=chosen,
            metric=metric,
            results=results,
            learning_curve=pd.DataFrame(curve),
            algorithms=_compare_algorithms(validator, cv_folds, chosen, metric),
            n_folds=len(cv_folds),
            split_by=split_by,
            weighted_by=weighted_by(settings),
            skipped_lookahead=validator.skipped_lookahead,
        )


@dataclass(frozen=True, eq=False)
class Fold:
    """The positions in the table of one fold's training rows and test rows."""

    train: Indices
    test: Indices


class _Training(NamedTuple):
    """A fold's training rows: `whole` has them all, and `passing` those that pass any policy."""

    whole: Prepared
    passing: Prepared
    coded: CodedTable


class _FittedGuide(NamedTuple):
    guide: Guide
    chances: Floats
    seconds: float


class CrossValidator:
    """This makes the folds of one table, and scores books and boosted models on them.

    `options` are those of `learn`. Each fold's guide is fitted once. Only the last rows that were
    prepared are kept, so it is fastest to finish all the fits on those before going on.
    """

    def __init__(self, table: pd.DataFrame, options: dict[str, Any]) -> None:
        self._table, self._columns = table, named_columns(table)
        group = customer_column(self._columns, Settings.of(options))
        require_columns([group] if group else [], self._columns, "for `group=`")
        self._options = options | {"group": group or "none"}
        self.settings = Settings.of(self._options)
        self._customers = customers_in(self._columns, group)
        target = self.settings.target
        if target is None:
            raise RulekitError("Tuning needs outcomes. Name their column as `target=`.")
        require_columns([target], self._columns, "for `target=`")
        labels = self._columns[target]
        described = infer_target(target, labels, self.settings.bad, self.settings.good)
        self.outcomes = described.read(labels)
        self.skipped_lookahead = False
        self._prepared: dict[Hashable, _Training] = {}
        self._scores: dict[Hashable, dict[str, float]] = {}  # many settings lead to the same tree
        self._guides: dict[Hashable, _FittedGuide] = {}

    def make_folds(self, n_folds: int, split_by: str | None) -> list[Fold]:
        """Split the rows that have an outcome at random or, with a date column, in time order."""
        rows = np.flatnonzero(self.outcomes >= 0)
        if split_by is not None:
            require_columns([split_by], self._columns, "for `split_by=`")
            cells = self._columns[split_by].iloc[rows]
            if not (is_datetime64_any_dtype(cells) or is_numeric_dtype(cells)):
                kind = "dates as text" if is_date_column(cells) else "no dates"
                raise RulekitError(
                    f'"{split_by}" holds {kind}. Read it with read_table(dates=...).'
                )
            if (dates := dates_to_split_by(cells, self._customers_of(rows))) is not None:
                return self._time_ordered_folds(rows, n_folds, dates)
        return self._stratified_folds(rows, n_folds)

    def subsample(self, fold: Fold, share: float) -> Fold:
        """Keep a stratified `share` of the fold's training rows, and all of its test rows."""
        if share >= 1:
            return fold
        outcomes, customers = self.outcomes[fold.train], self._customers_of(fold.train)
        is_kept = stratified_share(outcomes, share, self.settings.seed, customers)
        return Fold(train=fold.train[is_kept], test=fold.test)

    def trains_on_every_outcome(self, fold: Fold) -> bool:
        return set(self.outcomes[fold.train]) == set(self.outcomes[self.outcomes >= 0])

    def score_book(
        self, fold: Fold, changes: dict[str, Any], *, is_timed: bool = False
    ) -> dict[str, float]:
        """Learn a book with `changes` to the options, and give its metrics, size and time.

        Unless it `is_timed`, it takes over what it can from the books before it.
        """
        settings = Settings.of(self._options | changes)
        whole, passing, coded = self._prepare(fold, settings)
        # Preparing fits min_samples_leaf to the number of rows, and that value must be kept.
        settings = replace(settings, min_samples_leaf=passing.settings.min_samples_leaf)
        passing, chances = replace(passing, settings=settings), None
        if guided := guided_settings(whole, passing, coded):
            passing = replace(passing, settings=guided)
            chances = self._guide(fold, passing).chances

        start = time.perf_counter()
        if settings.kind != "tree":
            book = grow_book(passing, coded, chances)
            return {"seconds": time.perf_counter() - start} | self._figures(book, whole, fold)
        require_usable_first_split(passing)
        table = replace(coded, memory=None) if is_timed else coded
        tree = grow_tree(passing, table, chances, looks_ahead=False)  # three times as quick
        seconds = time.perf_counter() - start
        self.skipped_lookahead |= chances is not None
        shape = tuple((node.condition, node.children) for node in tree)
        key = (fold, shape, chances is None, coded.columns, whole.policy)
        if key not in self._scores:
            self._scores[key] = self._figures(book_of_tree(tree, passing, chances), whole, fold)
        return {"seconds": seconds} | self._scores[key]

    def _figures(self, book: RuleBook, whole: Prepared, fold: Fold) -> dict[str, float]:
        book = behind_policy(book, whole)
        decisions = decide(book.plan, self._table.iloc[fold.test])
        test = count_decisions(book, decisions, self.outcomes[fold.test], self._test_weights(fold))
        test_metrics = compute_metrics(book, test)
        train_metrics = compute_metrics(book, book.samples[TRAIN])
        return {
            "gini": test_metrics.gini,
            "accuracy": test_metrics.accuracy,
            "train_gini": train_metrics.gini,
            "train_accuracy": train_metrics.accuracy,
            "rules": len(book.rules),
            "conditions": float(np.mean([len(rule.conditions) for rule in book.rules])),
            "rows": train_metrics.rows,
        }

    def score_booster(self, fold: Fold) -> dict[str, float]:
        """Fit a boosted model, and give its metrics on the test rows and its time."""
        whole, passing, _ = self._prepare(fold, self.settings)
        # It is scored on every test row, so it learns from those that a policy catches too.
        prepared = replace(whole, schema=passing.schema)
        test, actual = self._table.iloc[fold.test], self.outcomes[fold.test]
        weights = self._test_weights(fold)
        if self.settings.bad is None:
            start = time.perf_counter()
            booster = Booster.of(prepared)
            gini, seconds = math.nan, time.perf_counter() - start
            predicted = booster.probabilities(test).argmax(axis=1)
        else:
            boosted = replace(prepared, settings=replace(prepared.settings, guide="boosted"))
            guide, _, seconds = self._guide(fold, boosted)
            assert guide.scores
            risks = guide.scores(test)
            gini = gini_of_scores(risks, actual, weights)
            # As in a book, a risk above the portfolio's bad rate predicts bad.
            predicted = risks > np.average(prepared.outcomes, weights=prepared.weights)
        accuracy = float(np.average(predicted == actual, weights=weights))
        return {"gini": gini, "accuracy": accuracy, "seconds": seconds}

    def _guide(self, fold: Fold, rows: Prepared) -> _FittedGuide:
        key = (fold, rows.kept.tobytes(), rows.settings.has_own_guide)
        if key not in self._guides:
            start = time.perf_counter()
            self._guides[key] = _FittedGuide(*resolve_guide(rows), time.perf_counter() - start)
        return self._guides[key]

    def _customers_of(self, rows: Indices) -> Indices | None:
        return None if self._customers is None else self._customers[rows]

    def _stratified_folds(self, rows: Indices, n_folds: int) -> list[Fold]:
        """Shuffle the customers of each outcome, and deal them out to the folds in turn."""
        fewest = np.bincount(self.outcomes[rows]).min()
        if fewest < n_folds:
            raise RulekitError(
                f"{n_folds} folds need {n_folds} loans of each outcome, and one outcome has only "
                f"{fewest}. Lower `folds=`."
            )
        customers = rows if self._customers is None else self._customers[rows]
        outcomes = highest_classes(self.outcomes[rows], customers)
        shuffled = np.random.default_rng(self.settings.seed).permutation(np.unique(customers))
        if len(shuffled) < n_folds:
            raise RulekitError(
                f"{n_folds} folds need {n_folds} different customers. Lower `folds=`."
            )
        by_outcome = shuffled[np.argsort(outcomes[shuffled], kind="stable")]
        tests = [rows[np.isin(customers, by_outcome[start::n_folds])] for start in range(n_folds)]
        return [Fold(train=np.setdiff1d(rows, test), test=test) for test in tests]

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

    def _test_weights(self, fold: Fold) -> Floats | None:
        name = self.settings.weight
        return None if name is None else read_weights(self._columns[name].iloc[fold.test])

    def _prepare(self, fold: Fold, settings: Settings) -> _Training:
        """Prepare and encode the fold's training rows, or reuse the last result if it applies."""
        key = (fold, settings.min_samples_leaf)  # no other limit bears on preparing
        if key not in self._prepared:
            whole = prepare(self._table.iloc[fold.train], settings)
            whole = with_blanks_referred(whole, unfinished_book)
            passing, coded = rows_to_learn_from(whole)
            self._prepared = {key: _Training(whole, passing, replace(coded, memory={}))}
        return self._prepared[key]


def _expand_grid(
    options: dict[str, Any], grid: Mapping[str, Sequence[Any]], n_rows: int
) -> list[dict[str, Any]]:
    """List every combination of limits to try, with each value validated as `learn` would."""
    for name, given in grid.items():
        if name not in _TUNABLE:
            raise RulekitError(f'`grid=` cannot vary "{name}". {suggestion(name, _TUNABLE)}')
        if name in options:
            raise RulekitError(f"`{name}=` is both fixed and in the grid. Give it in one place.")
        if not isinstance(given, list | tuple | range) or not given:
            raise RulekitError(f'`grid=` needs a list of values for "{name}".')
    full_grid = _default_grid(options, n_rows) | dict(grid)
    candidates = []
    for values in itertools.product(*full_grid.values()):
        settings = Settings.of(options | dict(zip(full_grid, values, strict=True)))
        candidates.append({name: getattr(settings, name) for name in full_grid})
    return candidates


def _default_grid(options: dict[str, Any], n_rows: int) -> dict[str, Sequence[Any]]:
    """Give the usual values of each limit that `options` does not fix."""
    settings = Settings.of(options)
    leaf_floor = settings.sized_for(n_rows).leaf_floor(n_rows)
    leaf_shares = [share for share in _LEAF_SHARES if share * n_rows > leaf_floor]
    max_rules = settings.max_rules or _MAX_RULES_TO_TRY
    fifths = [round(max_rules * fifth / 5) for fifth in range(1, 6)]
    grid: dict[str, Sequence[Any]] = {
        "min_samples_leaf": [None, *leaf_shares],
        "max_rules": sorted({min(max(n_rules, 2), max_rules) for n_rules in fifths}),
        "max_depth": [3, 5, None],
        "min_gain": [0.0, 0.005],
    }
    if may_need_guide(settings, n_rows):
        del grid["min_gain"]  # it would switch off the guide, which does more for the book
    fixed = options.keys() - {"max_rules"}  # a given max_rules is only the most to try
    return {
        name: values for name, values in grid.items() if name not in fixed and settings.uses(name)
    }


def _search_grid(
    validator: CrossValidator, folds: list[Fold], candidates: list[dict[str, Any]], metric: str
) -> pd.DataFrame:
    """Score every candidate on every fold, and mark the `best` one and the `chosen` one.

    The chosen one is the simplest that is within one standard error of the best.
    """
    jobs = list(itertools.product(folds, range(len(candidates))))
    runs = [
        {"setting": index, **validator.score_book(fold, candidates[index])}
        for fold, index in track(jobs, "Trying settings")
    ]
    means = _average_over_folds(runs, "setting", metric)
    if means[metric].count() == 0 or means["standard_error"].count() == 0:
        raise RulekitError("Too few folds have both good and bad loans to test on. Lower `folds=`.")
    best = int(means[metric].argmax())
    near_best = means[means[metric] >= means[metric].max() - means["standard_error"].iloc[best]]
    simplest_first = near_best.sort_values(
        ["rules", "conditions", metric], ascending=[True, True, False]
    )
    figures = means[[metric, "standard_error", f"train_{metric}", "rules", "conditions"]]
    figures = figures.reset_index(drop=True).assign(
        best=means.index == best, chosen=means.index == simplest_first.index[0]
    )
    return pd.concat([pd.DataFrame(candidates, dtype=object), figures], axis=1)


def _average_over_folds(runs: list[dict[str, Any]], by: str, metric: str) -> pd.DataFrame:
    """Give the mean figures for each value of `by`, and the standard error of the metric's mean."""
    groups = pd.DataFrame(runs).groupby(by, sort=False)
    return groups.mean().assign(standard_error=groups[metric].sem())


def _learning_curve(
    validator: CrossValidator, folds: list[Fold], chosen: dict[str, Any], metric: str
) -> pd.DataFrame:
    """Score the chosen limits on growing shares of each fold's training rows."""
    jobs = [
        (share, validator.subsample(fold, share))
        for share, fold in itertools.product(_LEARNING_CURVE_SHARES, folds)
    ]
    runs = []
    for share, fold in track(jobs, "Drawing the learning curve"):
        if validator.trains_on_every_outcome(fold):
            runs.append({"share": share, **validator.score_book(fold, chosen)})
    columns = ["rows", metric, "standard_error", f"train_{metric}"]
    return _average_over_folds(runs, "share", metric)[columns]


def _compare_algorithms(
    validator: CrossValidator, folds: list[Fold], chosen: dict[str, Any], metric: str
) -> pd.DataFrame:
    """Score ID3, C4.5 and CART with the chosen limits, and a boosted model beside them.

    A book with a score grows no tree, so it stands alone beside the boosted model.
    """
    kind = validator.settings.kind
    algorithms = {kind.capitalize(): {}} if kind_named(kind).has_score else _ALGORITHMS
    runs: list[dict[str, Any]] = []
    limits = chosen | {"min_gain": 0.0}  # a fall in Gini impurity is not measured in bits
    for fold in track(folds, "Comparing algorithms"):
        for name, changes in algorithms.items():
            runs.append(
                {"algorithm": name, **validator.score_book(fold, limits | changes, is_timed=True)}
            )
        runs.append({"algorithm": "Boosted", **validator.score_booster(fold)})
    columns = ["gini", "accuracy", "standard_error", "seconds", "rules", "conditions"]
    return _average_over_folds(runs, "algorithm", metric)[columns]
