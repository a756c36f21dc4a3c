"""This module relearns a book on bootstrap samples, to see which columns and thresholds recur."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.progress import track
from rulekit._utils.values import Floats, as_numbers, named_columns
from rulekit._utils.weights import one_row_per_loan
from rulekit.analysis.decided import quantities
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.learning.customers import customers_in, recorded_group
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings
from rulekit.learning.stages import learn_prepared
from rulekit.model.conditions import thresholds_of
from rulekit.model.risk import CutoffTarget
from rulekit.scoring.rule_book import RuleBook

# Two thresholds count as the same if at most this share of the rows lies between them.
_MAX_RANK_DISTANCE = 0.05
_MAX_RESAMPLES = 1_000

# A scorer is a model as a function, which gives a score for each row of a table.
Scorer = Callable[[pd.DataFrame], Floats]


@dataclass(frozen=True)
class Stability:
    """How often each column and each threshold came back, among `resamples` relearned books."""

    resamples: int
    columns: pd.DataFrame
    thresholds: pd.DataFrame


def measure_stability(
    book: RuleBook, train: pd.DataFrame | None, resamples: int, guide_scorer: Scorer | None
) -> Stability:
    """Learn the book again on bootstrap samples of `train`, and compare the results with it.

    `guide_scorer` is needed if the book was guided by a model or by scores from outside the table.
    """
    if not (isinstance(resamples, int) and 2 <= resamples <= _MAX_RESAMPLES):
        raise RulekitError(f"`resamples=` must be a whole number from 2 to {_MAX_RESAMPLES:,}.")
    if train is None or "preset" not in book.provenance.settings:
        raise RulekitError("`resamples=` needs a book from learn, and its loans as `train=`.")
    train = one_row_per_loan(train, book.schema)
    settings, guide = _settings_for_relearning(book, train), book.provenance.guide
    guide_scores = None
    if guide and guide.kind in ("model", "values"):
        if guide_scorer is None:
            raise RulekitError("`resamples=` needs the book's guide again. Pass it as `guide=`.")
        guide_scores = guide_scorer(train)
        settings["guide_high"] = guide.high

    random = np.random.default_rng(settings.get("seed", 0))
    customers = customers_in(named_columns(train), recorded_group(book))
    if customers is None:
        customers = np.arange(len(train))
    n_customers = int(customers.max()) + 1
    relearned = []
    for _ in track(range(resamples), "Learning from resampled rows"):
        # Whole customers are drawn, since their rows are not independent.
        times_drawn = np.bincount(random.integers(n_customers, size=n_customers), None, n_customers)
        rows = np.repeat(np.arange(len(train)), times_drawn[customers])
        if guide_scores is not None:
            settings["guide"] = guide_scores[rows]
        with warnings.catch_warnings(action="ignore", category=RulekitWarning):
            drawn = train.iloc[rows].reset_index(drop=True)
            relearned.append(learn_prepared(prepare(drawn, Settings.of(settings))))
    thresholds = _threshold_stability(book, relearned, train)
    return Stability(resamples, _column_stability(book, relearned), thresholds)


def _settings_for_relearning(book: RuleBook, train: pd.DataFrame) -> dict[str, Any]:
    settings = dict(book.provenance.settings)
    # What a book does not record, it was learned without.
    settings.setdefault("guide", "none" if book.scale is None else "boosted")
    settings["monotone"] = {"*": "none"} | settings.get("monotone", {})
    # Cut-offs have no effect on the splits, and the other three name this book's own rules.
    for name in (*(each.name for each in fields(CutoffTarget)), "shaping", "terms", "reasons"):
        settings.pop(name, None)
    if recorded_group(book) not in named_columns(train):
        settings["group"] = "none"
    # A bootstrap sample repeats rows, which would hide that a column is an identifier.
    settings["exclude"] = [
        name
        for name, reason in book.provenance.left_out.items()
        if reason in ("excluded", "identifier", "free_text") and name in train
    ]
    return settings


def _column_stability(book: RuleBook, relearned: list[RuleBook]) -> pd.DataFrame:
    records = []
    for column in book.schema.columns:
        share = np.mean([column.name in other.tested_columns for other in relearned])
        records.append((column.name, column.name in book.tested_columns, share))
    frame = pd.DataFrame(records, columns=["column", "in_book", "share"])
    frame = frame[frame["in_book"] | (frame["share"] > 0)]
    return frame.sort_values("share", ascending=False, kind="stable", ignore_index=True)


def _threshold_stability(
    book: RuleBook, relearned: list[RuleBook], train: pd.DataFrame
) -> pd.DataFrame:
    """Find, for each of the book's thresholds, the nearest one in each relearned book.

    `share` is the share of those books in which it is near enough to count as the same. `low` and
    `high` are the 10th and 90th percentiles of the nearest thresholds.
    """
    records, series = [], book.schema.series_of(train)
    for name in book.tested_columns:
        if not (thresholds := _thresholds(book, name)):
            continue
        values = quantities(book.schema[name], as_numbers(series[name]))
        values = np.sort(values[~np.isnan(values)])
        relearned_thresholds = [_thresholds(other, name) for other in relearned]
        for threshold in thresholds:
            nearest, n_same = [], 0
            for candidates in filter(None, relearned_thresholds):
                ranks = np.searchsorted(values, [threshold, *candidates], "right") / len(values)
                distances = np.abs(ranks[1:] - ranks[0])
                nearest.append(candidates[distances.argmin()])
                n_same += int(distances.min() <= _MAX_RANK_DISTANCE)
            low, high = np.quantile(nearest or [math.nan], [0.1, 0.9], method="nearest")
            records.append((name, threshold, n_same / len(relearned), low, high))
    return pd.DataFrame(records, columns=["column", "threshold", "share", "low", "high"])


def _thresholds(book: RuleBook, column: str) -> list[float]:
    """List the numbers that the book's rules, but for its policy, compare a column with."""
    conditions = (condition for rule in book.rules for condition in rule.conditions)
    return thresholds_of(each for each in conditions if each.column == column)
