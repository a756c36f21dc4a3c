"""Other rule learners, each as a function from a training and a test table to risks."""

import math
import re
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from datasets import Dataset
from sklearn.tree import DecisionTreeClassifier

WEKA = Path("/usr/share/java/weka.jar")
STREED_SECONDS = 7  # of search, for each fold
STREED_CUTS = (8, 11, 14, 17, 20, 24, 28, 32, 40)
# On shuffled splits, 20 cuts did better than 40, and than the package's own binarizer.
LICKETYSPLIT_CUTS = 20
LICKETYSPLIT_FITS = 8


class Result(NamedTuple):
    risk: Any
    rules: float = np.nan
    conditions: float = np.nan


Method = Callable[[pd.DataFrame, pd.DataFrame, Dataset], Result]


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


def filled(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> list[Any]:
    """One-hot levels, and medians with flags for blanks."""
    known, new = one_hot(train, test, data)
    lacking = known.columns[known.isna().any()]
    return [
        np.hstack([each.fillna(known.median()).fillna(0), each[lacking].isna()]).astype(float)
        for each in (known, new)
    ]


def useful_cuts(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> list[Any]:
    """Yes-or-no columns for the cuts that gain most in a boosted model, the best first.

    An optimal search slows steeply with every cut, so evenly spaced ones would waste its time.
    """
    from lightgbm import LGBMClassifier

    known, new = filled(train, test, data)
    model = LGBMClassifier(n_estimators=50, max_depth=3, max_bin=32, random_state=0, verbose=-1)
    nodes = model.fit(known, train[data.target] == data.bad).booster_.trees_to_dataframe()
    gains = nodes.groupby(["split_feature", "threshold"])["split_gain"].sum()
    cuts = gains.nlargest(max(STREED_CUTS)).index
    columns = [model.feature_name_.index(name) for name, _ in cuts]
    thresholds = np.array([threshold for _, threshold in cuts])
    return [(each[:, columns] > thresholds).astype(int) for each in (known, new)]


def streed(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> Result:
    """STreeD's tree of least squared error on the 0/1 outcome, with at most 20 leaves.

    A search that is cut short gives a poor tree. So it is run on the few best cuts, then on ever
    more until the time is up, and the tree of least training error is kept.
    """
    from pystreed import STreeDRegressor

    known, new = useful_cuts(train, test, data)
    is_bad = (train[data.target] == data.bad).to_numpy(float)
    deadline = time.perf_counter() + STREED_SECONDS
    found = []
    for n_cuts in STREED_CUTS:
        seconds_left = deadline - time.perf_counter()
        if seconds_left <= 0:
            break
        tree = STreeDRegressor(
            max_depth=5,
            max_num_nodes=19,  # splits
            cost_complexity=0.0,
            min_leaf_node_size=max(20, len(train) // 100),
            time_limit=seconds_left,
        ).fit(known[:, :n_cuts], is_bad)
        if tree.is_fitted():
            error = np.mean((tree.predict(known[:, :n_cuts]) - is_bad) ** 2)
            found.append((error, Result(tree.predict(new[:, :n_cuts]), tree.get_n_leaves())))
    return min(found, key=lambda each: each[0])[1]


def licketysplit(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> Result:
    """LicketySPLIT's tree of least squared error, so that each leaf gives its bad rate.

    Its classifier would merge the leaves that agree on a label, and rank poorly. It has no limit
    on leaves, so their cost is bisected, and the best tree with at most 20 is kept.
    """
    from licketysplit import LicketySPLITRegressor

    known, new = (each[:, :LICKETYSPLIT_CUTS] for each in useful_cuts(train, test, data))
    is_bad = (train[data.target] == data.bad).to_numpy(float)
    too_low, enough = 1e-6, 1e-2
    found = []
    for _ in range(LICKETYSPLIT_FITS):
        cost = math.sqrt(too_low * enough)
        tree = LicketySPLITRegressor(lambda_leaf=cost, depth_budget=5).fit(known, is_bad)
        paths = tree.leaf_paths()
        if len(paths) > 20:
            too_low = cost
            continue
        enough = cost
        error = np.mean((tree.predict(known) - is_bad) ** 2)
        found.append((error, Result(tree.predict(new), len(paths), sum(map(len, paths)))))
        if len(paths) == 20:
            break
    return min(found, key=lambda each: each[0])[1]


def figs(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> Result:
    from imodels import FIGSClassifier

    known, new = filled(train, test, data)
    model = FIGSClassifier(max_rules=20).fit(known, (train[data.target] == data.bad).to_numpy(int))
    return Result(model.predict_proba(new)[:, 1], 20)


def rulefit(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> Result:
    from imodels import RuleFitClassifier

    known, new = filled(train, test, data)
    model = RuleFitClassifier(max_rules=20, include_linear=False, random_state=0)
    model.fit(known, (train[data.target] == data.bad).to_numpy(int))
    return Result(model.predict_proba(new)[:, 1], len(model.rules_))


def scorecard(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> Result:
    """optbinning with its defaults. Its "rules" are its bins that hold rows."""
    from optbinning import BinningProcess, Scorecard
    from sklearn.linear_model import LogisticRegression

    text = dict.fromkeys(train.drop(columns=data.target).select_dtypes(exclude="number"), object)
    known, new = (each.drop(columns=data.target).astype(text) for each in (train, test))
    card = Scorecard(
        BinningProcess(list(known), categorical_variables=list(text)),
        LogisticRegression(max_iter=1000),
    )
    card.fit(known, (train[data.target] == data.bad).astype(int), metric_missing="empirical")
    return Result(card.predict_proba(new)[:, 1], (card.table("detailed")["Count"] > 0).sum())


def weka(learner: str) -> Method:
    def run(train: pd.DataFrame, test: pd.DataFrame, data: Dataset) -> Result:
        both = pd.concat([train, test])
        both = both.drop(columns=data.target).assign(
            outcome=np.where(both[data.target] == data.bad, "b", "g")
        )
        header = ["@relation loans"]
        for index, name in enumerate(both):
            kind = "numeric"
            if both[name].dtype.kind not in "if":
                codes, levels = pd.factorize(both[name], sort=True)
                both[name] = pd.Series(codes, both.index, "Int64").mask(codes < 0)
                kind = "{" + ",".join(map(str, range(len(levels)))) + "}"
            header.append(f"@attribute c{index} {kind}")
        with tempfile.TemporaryDirectory() as folder:
            for name, rows in (("train", both[: len(train)]), ("test", both[len(train) :])):
                body = rows.to_csv(header=False, index=False, na_rep="?")
                Path(folder, f"{name}.arff").write_text("\n".join([*header, "@data", body]))
            java = ["java", "-cp", WEKA, f"weka.classifiers.rules.{learner}"]
            # PART gets the same least rule size as ours, which keeps it near 20 rules.
            size = ["-M", str(max(20, len(train) // 100))] if learner == "PART" else []
            commands = (
                ["-t", "train.arff", "-no-cv", "-d", "model", *size],
                ["-l", "model", "-T", "test.arff", "-p", "0", "-distribution"],
            )
            model, scored = (
                subprocess.run(
                    [*java, *each], cwd=folder, capture_output=True, text=True, check=True
                ).stdout
                for each in commands
            )
        risks = [float(each) for each in re.findall(r"\*?([\d.]+),\*?[\d.]+ *$", scored, re.M)]
        n_rules = int(re.findall(r"Number of Rules\s*:\s*(\d+)", model)[0])
        return Result(risks, n_rules, len(re.findall(r"\bc\d+ (?:<=|>=|>|=) (?!\d+ \()", model)))

    return run
