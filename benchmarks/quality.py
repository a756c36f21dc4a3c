"""Hold-out Gini on eight credit tables beside the peers, and whether a book could be signed.

    python benchmarks/quality.py FOLDER [METHOD ...] [--tables NAME ...]

A row's fold is its position modulo 5, and no table gets settings of its own. Protected traits are
kept, since the peers use them too. Each figure is the mean of the five folds.
"""

import argparse
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import peers
from datasets import QUALITY, Dataset
from sklearn.metrics import roc_auc_score

import rulekit
from rulekit import RuleBook
from rulekit.learning.boosting import Booster
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings
from rulekit.learning.stages import rows_to_learn_from
from rulekit.model.schema import Column

FOLDS = 5
SEVERITY = {"approve": 0, "refer": 1, "decline": 2}

Figures = dict[str, float]


@dataclass
class Fold:
    data: Dataset
    train: pd.DataFrame
    test: pd.DataFrame

    def learn(self, **options: Any) -> RuleBook:
        return rulekit.learn(self.train, **self.data.settings, **options)

    def prepared(self, **options: Any) -> Any:
        return prepare(self.train, Settings.of(self.data.settings | options))

    @cached_property
    def default(self) -> RuleBook:
        return self.learn()

    @property
    def is_bad(self) -> pd.Series:
        return self.test[self.data.target] == self.data.bad

    def gini(self, risk: Any) -> float:
        return 2 * roc_auc_score(self.is_bad, risk) - 1


def timed(job: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return job(), time.perf_counter() - start


def size(book: RuleBook, prefix: str = "") -> Figures:
    conditions = sum(len(rule.conditions) for rule in book.rules)
    return {f"{prefix}rules": len(book.rules), f"{prefix}conditions": conditions}


def gini_and_size(fold: Fold, book: RuleBook) -> Figures:
    return {"gini": fold.gini(book.apply(fold.test)["risk"])} | size(book)


def soundness(fold: Fold, book: RuleBook) -> Figures:
    """What a committee would object to. The trends are the default's, whatever the book."""
    answers = book.apply(fold.test)
    is_approved = answers["decision"] == "approve"
    expected_bads = answers["risk"][is_approved].sum()
    rules = book.to_frame().query("rule != 'DEFAULT'")
    # A risk is stored to six digits, so one that was moved to its interval's end may pass it.
    is_inside = rules["risk"].between(rules["bad_rate_low"] - 1e-6, rules["bad_rate_high"] + 1e-6)
    worsened = [
        by_a_rule
        for name, trend in fold.default.provenance.trends.items()
        if name in book.used_columns
        for by_a_rule in worsenings(fold, book, answers, book.schema[name], trend.direction)
    ]
    return {
        "books that worsen": any(worsened),
        "or refer an unknown": bool(worsened),
        "approved bads / expected": fold.is_bad[is_approved].sum() / expected_bads,
        "risks outside interval": (~is_inside).sum(),
    }


def worsenings(
    fold: Fold, book: RuleBook, before: pd.DataFrame, column: Column, direction: str
) -> Iterator[bool]:
    """Give hold-out applicants better values, and yield once for each worse decision.

    It yields False where DEFAULT gave either decision, because some other value was unknown.
    """
    present = positions(fold.test[column.name], column)
    for position, value in values_to_try(fold.train[column.name], book, column).items():
        improves = present > position if direction == "up" else present < position
        if not improves.any():
            continue
        old = before[improves]
        new = book.apply(fold.test[improves].assign(**{column.name: value}))
        is_worse = new["decision"].map(SEVERITY) > old["decision"].map(SEVERITY)
        yield from ((old["rule"] != "DEFAULT") & (new["rule"] != "DEFAULT"))[is_worse]


def positions(cells: pd.Series, column: Column) -> pd.Series:
    """Give each cell's place in its column's order. Blanks and special codes have none."""
    if column.kind == "number":
        return cells.mask(cells.isin(column.special))
    levels = [level for level in column.levels if level not in column.outside_order]
    return cells.map({level: position for position, level in enumerate(levels)})


def values_to_try(cells: pd.Series, book: RuleBook, column: Column) -> pd.Series:
    """Give, by position, every level or else the numbers on each side of each of the cuts."""
    values = cells.groupby(positions(cells, column)).first()
    if column.kind != "number":
        return values
    tests = [each for rule in book.rules for each in rule.conditions if each.column == column.name]
    at_cuts = values.index.searchsorted([end for each in tests for end in (each.low, each.high)])
    return values.iloc[np.unique(np.add.outer(at_cuts, [-1, 0, 1]).clip(0, len(values) - 1))]


def default_tree(fold: Fold) -> Figures:
    book = fold.default
    brief, seconds = timed(partial(rulekit.simplify, book))
    in_brief = size(brief, "brief ") | {"brief seconds": seconds}
    return gini_and_size(fold, book) | soundness(fold, book) | in_brief


def plain_tree(fold: Fold) -> Figures:
    book = fold.learn(monotone="none", guide="none")
    return gini_and_size(fold, book) | soundness(fold, book)


def falling_list(fold: Fold) -> Figures:
    """The list's time is all of `learn`, with its guide. The guide's is its fit alone."""
    rows, _coded = rows_to_learn_from(fold.prepared(kind="list"))
    _guide, guide_seconds = timed(partial(Booster.of, rows))
    book, seconds = timed(partial(fold.learn, kind="list"))
    times = {"seconds": seconds, "guide seconds": guide_seconds, "ratio": seconds / guide_seconds}
    return gini_and_size(fold, book) | times


def of_kind(kind: str, fold: Fold) -> Figures:
    return gini_and_size(fold, fold.learn(kind=kind))


def boosted(fold: Fold) -> Figures:
    """It follows no trend, so that it shows all that the table can give."""
    return {"gini": fold.gini(Booster.of(fold.prepared(monotone="none")).risks(fold.test))}


def peer(method: peers.Method, fold: Fold) -> Figures:
    risk, rules, conditions = method(fold.train, fold.test, fold.data)
    return {"gini": fold.gini(risk), "rules": rules, "conditions": conditions}


METHODS: dict[str, Callable[[Fold], Figures]] = {
    "tree": default_tree,
    "plain": plain_tree,
    "list": falling_list,
    "points": partial(of_kind, "points"),
    "card": partial(of_kind, "scorecard"),
    "cart": partial(peer, peers.cart),
    "streed": partial(peer, peers.streed),
    "licketysplit": partial(peer, peers.licketysplit),
    "figs": partial(peer, peers.figs),
    "rulefit": partial(peer, peers.rulefit),
    "scorecard": partial(peer, peers.scorecard),
    "part": partial(peer, peers.weka("PART")),
    "jrip": partial(peer, peers.weka("JRip")),
    "boosted": boosted,
}


def measure(methods: list[str], table: pd.DataFrame, data: Dataset) -> pd.Series:
    """Give the mean of each (method, figure) over the folds."""
    by_fold = []
    for index in range(FOLDS):
        print(f"{data.name}, fold {index + 1}", file=sys.stderr)
        is_held = np.arange(len(table)) % FOLDS == index
        fold = Fold(data, table[~is_held], table[is_held])
        by_fold.append(pd.concat({n: pd.Series(METHODS[n](fold), dtype=float) for n in methods}))
    return pd.concat(by_fold, axis=1).mean(axis=1, skipna=False)


def show(title: str, figures: pd.DataFrame) -> None:
    print(f"{title}\n{figures.to_string(float_format='{:.4f}'.format, na_rep='')}\n")


def main() -> None:
    tables = {data.name: data for data in QUALITY}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("methods", nargs="*", help=f"of {', '.join(METHODS)}")
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # the peers give thousands
    methods = arguments.methods or list(METHODS)
    results = pd.DataFrame(
        {
            name: measure(methods, tables[name].read(arguments.folder), tables[name])
            for name in arguments.tables
        }
    ).T
    results.loc["mean"] = results.mean(skipna=False)
    ginis = results.xs("gini", axis=1, level=1).copy()
    for figure in ("rules", "conditions"):
        ginis.loc[f"mean {figure}"] = results.loc["mean"].unstack().get(figure, np.nan)
    show("Gini", ginis)
    for method in ("tree", "plain", "list"):
        if method in methods:
            show(method, results[method].drop(columns="gini"))


if __name__ == "__main__":
    main()
