"""Choosing a tree's limits by cross-validation."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from rulekit._utils.progress import showing, track
from rulekit.analysis.selection.folds import Fold, Trials
from rulekit.errors import RulekitError, RulekitWarning, suggestion
from rulekit.learning.settings import Settings

TUNABLE = ("min_samples_leaf", "max_rules", "max_depth", "min_gain", "max_conditions")
_SHARES_OF_ROWS = (0.1, 0.25, 0.5, 0.75, 1.0)
_ALGORITHMS = {
    "ID3": {"criterion": "gain", "categorical_split": "multiway"},
    "C4.5": {"criterion": "gain_ratio"},
    "CART": {"criterion": "gini", "categorical_split": "binary"},
}


@dataclass(frozen=True)
class Tuning:
    """`settings` are the chosen limits, for `learn(..., **tuning.settings)`.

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


def tune(
    table: pd.DataFrame,
    *,
    target: str,
    bad: object = None,
    folds: int = 5,
    split_by: str | None = None,
    grid: Mapping[str, Sequence[Any]] | None = None,
    progress: bool = False,
    **options: Any,
) -> Tuning:
    """Find the simplest limits whose Gini is within one standard error of the best.

    Folds are stratified or, with the date column `split_by`, in time order. `grid` gives the values
    to try for any limit. `options` are `learn`'s: a limit among them stays fixed, except that
    `max_rules` is the most to try.
    """
    if not isinstance(folds, int) or not 2 <= folds <= 20:
        raise RulekitError(f"folds must be a whole number from 2 to 20, not {folds!r}.")
    options = {"target": target, "bad": bad, **options}
    if "max_leaf_nodes" in options:
        options["max_rules"] = Settings.of(options).max_rules
        del options["max_leaf_nodes"]
    trials = Trials(table, options)
    tried = _combinations(options, grid or {}, int((trials.outcomes >= 0).sum()))
    parts = trials.folds(folds, split_by)
    metric = "accuracy" if bad is None else "gini"
    with showing(progress), warnings.catch_warnings():
        warnings.simplefilter("ignore", RulekitWarning)
        jobs = list(itertools.product(parts, range(len(tried))))
        runs = [
            {"setting": index, **trials.book(fold, tried[index])}
            for fold, index in track(jobs, "Trying settings")
        ]
        results = _choose(
            pd.DataFrame(tried, dtype=object), _means(runs, "setting", metric), metric
        )
        chosen = tried[int(results["chosen"].to_numpy().argmax())]
        curve = _learning_curve(trials, parts, chosen, metric)
        algorithms = _algorithms(trials, parts, chosen, metric)
    return Tuning(chosen, metric, results, curve, algorithms, len(parts), split_by)


def _combinations(
    options: dict[str, Any], grid: Mapping[str, Sequence[Any]], n_rows: int
) -> list[dict[str, Any]]:
    for name, listed in grid.items():
        if name not in TUNABLE:
            raise RulekitError(f'grid cannot vary "{name}". {suggestion(name, TUNABLE)}')
        if name in options:
            raise RulekitError(f'"{name}" is both fixed and in the grid. Drop one.')
        if not isinstance(listed, list | tuple | range) or not listed:
            raise RulekitError(f'grid needs a list of values for "{name}".')
    settings = Settings.of(options)
    most, least_rows = settings.max_rules or 40, settings.sized_for(n_rows).leaf_floor(n_rows)
    usual: dict[str, Sequence[Any]] = {
        "min_samples_leaf": [None, *(each for each in (0.025, 0.05) if each * n_rows > least_rows)],
        "max_rules": sorted(
            {min(max(round(most * fifths / 5), 2), most) for fifths in range(1, 6)}
        ),
        "max_depth": [3, 5, None],
        "min_gain": [0.0, 0.005],
    }
    values = {n: v for n, v in usual.items() if n == "max_rules" or n not in options} | dict(grid)
    tried = []
    for combination in itertools.product(*values.values()):
        checked = Settings.of(options | dict(zip(values, combination, strict=True)))
        tried.append({name: getattr(checked, name) for name in values})
    return tried


def _means(runs: list[dict[str, Any]], by: str, metric: str) -> pd.DataFrame:
    groups = pd.DataFrame(runs).groupby(by, sort=False)
    return groups.mean().assign(standard_error=groups[metric].sem())


def _choose(tried: pd.DataFrame, means: pd.DataFrame, metric: str) -> pd.DataFrame:
    if means[metric].count() == 0 or means["standard_error"].count() == 0:
        raise RulekitError("Too few folds have both good and bad rows to judge any setting.")
    best = int(means[metric].argmax())
    near = means[means[metric] >= means[metric].max() - means["standard_error"].iloc[best]]
    simplest = near.sort_values(["rules", "conditions", metric], ascending=[True, True, False])
    kept = means[[metric, "standard_error", f"train_{metric}", "rules", "conditions"]]
    marks = {"best": means.index == best, "chosen": means.index == simplest.index[0]}
    return pd.concat([tried, kept.reset_index(drop=True).assign(**marks)], axis=1)


def _learning_curve(
    trials: Trials, parts: list[Fold], chosen: dict[str, Any], metric: str
) -> pd.DataFrame:
    jobs = [(share, trials.thinned(fold, share)) for share in _SHARES_OF_ROWS for fold in parts]
    runs = [
        {"share": share, **trials.book(fold, chosen)}
        for share, fold in track(jobs, "Drawing the learning curve")
        if trials.is_learnable(fold)
    ]
    return _means(runs, "share", metric)[["rows", metric, "standard_error", f"train_{metric}"]]


def _algorithms(
    trials: Trials, parts: list[Fold], chosen: dict[str, Any], metric: str
) -> pd.DataFrame:
    runs: list[dict[str, Any]] = []
    sizes = chosen | {"min_gain": 0.0}  # a fall in Gini impurity is not measured in bits
    for fold in track(parts, "Comparing algorithms"):
        for name, changes in _ALGORITHMS.items():
            runs.append({"algorithm": name, **trials.book(fold, sizes | changes)})
        runs.append({"algorithm": "Boosted", **trials.boosted(fold)})
    columns = ["gini", "accuracy", "standard_error", "seconds", "rules", "conditions"]
    return _means(runs, "algorithm", metric)[columns]
