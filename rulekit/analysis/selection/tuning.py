"""This module chooses a tree's size limits by a cross-validated grid search."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Unpack

import pandas as pd

from rulekit._utils.notebook import ShownInNotebook
from rulekit._utils.progress import showing, track
from rulekit._utils.values import as_pandas, named_columns
from rulekit._utils.weights import one_row_per_loan, weighted_by
from rulekit.analysis.selection.folds import CrossValidator, Fold
from rulekit.book.kinds import kind_named
from rulekit.errors import RulekitError, RulekitWarning, suggestion
from rulekit.learning.customers import customer_column
from rulekit.learning.idle_settings import warn_of_idle_settings
from rulekit.learning.keywords import LearnOptions, show_settings
from rulekit.learning.settings import Settings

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
    figure that decided: "gini" or, with no bad label, "accuracy".
    """

    settings: dict[str, Any]
    metric: str
    results: pd.DataFrame
    learning_curve: pd.DataFrame
    algorithms: pd.DataFrame
    n_folds: int
    split_by: str | None
    weighted_by: str | None = None


@show_settings
def tune(
    table: pd.DataFrame,
    *,
    target: str,
    bad: object = None,
    folds: int = 5,
    split_by: str | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    progress: bool = False,
    **options: Unpack[LearnOptions],
) -> Tuning:
    """Find the simplest limits whose Gini is within one standard error of the best.

    Folds are stratified or, with the date column `split_by`, in time order. `grid` gives the values
    to try for any limit. `options` are `learn`'s: a limit among them stays fixed, except that
    `max_rules` is the most to try.
    """
    if not isinstance(folds, int) or not 2 <= folds <= 20:
        raise RulekitError(f"folds must be a whole number from 2 to 20, not {folds!r}.")
    given: dict[str, Any] = {"target": target, "bad": bad, **options}
    if "max_leaf_nodes" in given:
        given["max_rules"] = Settings.of(given).max_rules
        del given["max_leaf_nodes"]
    settings = Settings.of(given)
    table = as_pandas(table)
    # The customers are found first, since the copies of a counted row would look like one.
    group = customer_column(named_columns(table), settings) or "none"
    validator = CrossValidator(one_row_per_loan(table, settings), given | {"group": group})
    candidates = _expand_grid(given, grid or {}, n_rows=int((validator.outcomes >= 0).sum()))
    warn_of_idle_settings(Settings.of(given | candidates[0]), options)
    cv_folds = validator.make_folds(folds, split_by)
    metric = "accuracy" if bad is None else "gini"
    with showing(progress), warnings.catch_warnings():
        warnings.simplefilter("ignore", RulekitWarning)
        results = _search_grid(validator, cv_folds, candidates, metric)
        chosen = candidates[int(results["chosen"].to_numpy().argmax())]
        return Tuning(
            settings=chosen,
            metric=metric,
            results=results,
            learning_curve=_learning_curve(validator, cv_folds, chosen, metric),
            algorithms=_compare_algorithms(validator, cv_folds, chosen, metric),
            n_folds=len(cv_folds),
            split_by=split_by,
            weighted_by=weighted_by(settings),
        )


def _expand_grid(
    options: dict[str, Any], grid: Mapping[str, Sequence[Any]], n_rows: int
) -> list[dict[str, Any]]:
    """List every combination of limits to try, with each value validated as `learn` would."""
    _check_grid(grid, options)
    full_grid = _default_grid(options, n_rows) | dict(grid)
    candidates = []
    for values in itertools.product(*full_grid.values()):
        settings = Settings.of(options | dict(zip(full_grid, values, strict=True)))
        candidates.append({name: getattr(settings, name) for name in full_grid})
    return candidates


def _check_grid(grid: Mapping[str, Sequence[Any]], options: dict[str, Any]) -> None:
    for name, values in grid.items():
        if name not in _TUNABLE:
            raise RulekitError(f'grid cannot vary "{name}". {suggestion(name, _TUNABLE)}')
        if name in options:
            raise RulekitError(f'"{name}" is both fixed and in the grid. Drop one.')
        if not isinstance(values, list | tuple | range) or not values:
            raise RulekitError(f'grid needs a list of values for "{name}".')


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
        raise RulekitError("Too few folds have both good and bad rows to judge any setting.")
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
            runs.append({"algorithm": name, **validator.score_book(fold, limits | changes)})
        runs.append({"algorithm": "Boosted", **validator.score_booster(fold)})
    columns = ["gini", "accuracy", "standard_error", "seconds", "rules", "conditions"]
    return _average_over_folds(runs, "algorithm", metric)[columns]
