"""Mean hold-out Gini on eight credit tables, beside the peers.

    python benchmarks/quality.py FOLDER [METHOD ...]

A row's fold is its position modulo 5, and no table gets settings of its own.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from datasets import QUALITY, Dataset
from sklearn.metrics import roc_auc_score
from sklearn.tree import DecisionTreeClassifier

import rulekit

FOLDS = 5


class Result(NamedTuple):
    risk: Any
    rules: float = np.nan
    conditions: float = np.nan


Method = Callable[[pd.DataFrame, pd.DataFrame, Dataset], Result]


def ours(**options: Any) -> Method:
    def run(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> Result:
        book = rulekit.learn(train, target=data.target, bad=data.bad, **options)
        conditions = sum(len(rule.conditions) for rule in book.rules)
        return Result(book.apply(test)["risk"], len(book.rules), conditions)

    return run


def one_hot(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> list[pd.DataFrame]:
    known, new = (
        pd.get_dummies(each.drop(columns=data.target), dtype=float) for each in (train, test)
    )
    return [known, new.reindex(columns=known.columns, fill_value=0)]


def cart(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> Result:
    known, new = one_hot(train, test, data)
    tree = DecisionTreeClassifier(
        criterion="entropy",
        max_leaf_nodes=20,
        min_samples_leaf=max(20, len(train) // 100),
        random_state=0,
    ).fit(known, train[data.target] == data.bad)
    return Result(tree.predict_proba(new)[:, 1], tree.get_n_leaves())


METHODS: dict[str, Method] = {"tree": ours(), "cart": cart}


def measure(method: Method, table: pd.DataFrame, data: Dataset) -> pd.Series:
    folds = []
    for fold in range(FOLDS):
        held = np.arange(len(table)) % FOLDS == fold
        result = method(table[~held], table[held], data)
        gini = 2 * roc_auc_score(table[data.target][held] == data.bad, result.risk) - 1
        folds.append({"gini": gini, "rules": result.rules, "conditions": result.conditions})
    return pd.DataFrame(folds).mean()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("methods", nargs="*", help=f"of {', '.join(METHODS)}")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    names, found = arguments.methods or list(METHODS), {}
    for data in QUALITY:
        table = data.read(arguments.folder)
        found[data.name] = pd.concat({n: measure(METHODS[n], table, data) for n in names})
    results = pd.DataFrame(found).T
    ginis = results.xs("gini", axis=1, level=1).copy()
    for figure in ("gini", "rules", "conditions"):
        ginis.loc[f"mean {figure}"] = results.xs(figure, axis=1, level=1).mean()
    print(ginis.to_string(float_format="{:.4f}".format, na_rep=""))


if __name__ == "__main__":
    main()
