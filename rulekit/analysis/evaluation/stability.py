"""Which of a book's columns and thresholds come back when its rows are resampled."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.progress import track
from rulekit._utils.values import Floats, as_numbers
from rulekit.conditions import Interval
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.learning.learn import learn
from rulekit.risk import Policy
from rulekit.rules import RuleBook

_NEAR = 0.05  # two thresholds are alike if at most this share of the rows lies between them
_MOST_RESAMPLES = 1_000


@dataclass(frozen=True)
class Stability:
    resamples: int
    columns: pd.DataFrame
    thresholds: pd.DataFrame


def resample(
    book: RuleBook,
    train: pd.DataFrame | None,
    resamples: int,
    scores: Callable[[pd.DataFrame], Floats] | None,
) -> Stability:
    """Learn the book again on bootstrap samples. `scores` are an outside guide's."""
    settings, guide = dict(book.provenance.settings), book.provenance.guide
    if not (isinstance(resamples, int) and 2 <= resamples <= _MOST_RESAMPLES):
        raise RulekitError(f"resamples must be a whole number from 2 to {_MOST_RESAMPLES:,}.")
    if train is None or "preset" not in settings:
        raise RulekitError("resamples needs a book from `learn`, and its training rows as train.")
    for each in fields(Policy):  # cut-offs do not bear on the rules
        settings.pop(each.name, None)
    # Repeated rows would hide that a column is an identifier.
    settings["exclude"] = [
        n
        for n, why in book.provenance.left_out.items()
        if why in ("excluded", "identifier", "free_text") and n in train
    ]
    outside = None
    if guide and guide.kind in ("model", "values"):
        if scores is None:
            raise RulekitError("resamples needs the book's guide again: pass its model as guide.")
        outside, settings["guide_high"] = scores(train), guide.high
    random, books = np.random.default_rng(settings.get("seed", 0)), []
    for _ in track(range(resamples), "Learning from resampled rows"):
        rows = random.integers(len(train), size=len(train))
        more: dict[str, Any] = {} if outside is None else {"guide": outside[rows]}
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", RulekitWarning)
            books.append(learn(train.iloc[rows].reset_index(drop=True), **settings | more))
    return Stability(resamples, _columns(book, books), _thresholds(book, books, train))


def _columns(book: RuleBook, books: list[RuleBook]) -> pd.DataFrame:
    records = [
        (name, name in book.used_columns, np.mean([name in each.used_columns for each in books]))
        for name in (column.name for column in book.schema.columns)
    ]
    frame = pd.DataFrame(records, columns=["column", "in_book", "share"])
    frame = frame[frame["in_book"] | (frame["share"] > 0)]
    return frame.sort_values("share", ascending=False, kind="stable", ignore_index=True)


def _thresholds(book: RuleBook, books: list[RuleBook], train: pd.DataFrame) -> pd.DataFrame:
    records = []
    for name in book.used_columns:
        if not _cuts(book, name):
            continue
        values = np.sort(as_numbers(train[name]).values)
        values = values[~np.isnan(values) & ~np.isin(values, book.schema[name].special)]
        others = [cuts for each in books if (cuts := _cuts(each, name))]
        ranks = [np.searchsorted(values, cuts, "right") / len(values) for cuts in others]
        for cut in _cuts(book, name):
            gaps = [
                abs(each - np.searchsorted(values, cut, "right") / len(values)) for each in ranks
            ]
            nearest = [cuts[gap.argmin()] for cuts, gap in zip(others, gaps, strict=True)]
            ends = np.quantile(nearest or [math.nan], [0.1, 0.9], method="nearest")
            records.append((name, cut, sum(gap.min() <= _NEAR for gap in gaps) / len(books), *ends))
    return pd.DataFrame(records, columns=["column", "threshold", "share", "low", "high"])


def _cuts(book: RuleBook, name: str) -> list[float]:
    own = (c for rule in book.rules for c in rule.conditions if c.column == name)
    ends = {end for each in own if isinstance(each, Interval) for end in (each.low, each.high)}
    return sorted(filter(math.isfinite, ends))
