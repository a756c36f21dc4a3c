"""`optimize` against its peers: rules written afresh, a policy retuned, and the speed of that.

python benchmarks/optimizing.py FOLDER_OF_TABLES [fresh] [retune] [speed] [--methods iguanas ...]
"""

import argparse
import re
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import QUALITY, Dataset, made_up_loans
from quality import FOLDS, Fold
from timing import race, report

import rulekit
from rulekit.learning.boosting import Booster

APPROVAL_RATE = 0.75
MAX_RULES = 8

# Made-up incumbents. Each rule has one threshold, and declines.
INCUMBENTS = {
    "lending_club_2018": [
        *("dti > 35", "annual_inc < 25000", "inq_last_12m > 6", "acc_open_past_24mths > 10"),
        *("all_util > 90", "num_tl_90g_dpd_24m > 0", "mo_sin_old_rev_tl_op < 48"),
        *("pct_tl_nvr_dlq < 75", "grade_number > 25"),
    ],
    "hmeq": [
        *("DEBTINC > 42", "DELINQ > 3", "DEROG > 0", "NINQ > 2", "CLAGE < 60", "YOJ < 1"),
        "LOAN > 40000",
    ],
    "gmsc": [
        *("RevolvingUtilizationOfUnsecuredLines > 1", "NumberOfTimes90DaysLate > 1"),
        *("age < 27", "MonthlyIncome < 1500", "NumberRealEstateLoansOrLines > 3"),
    ],
}


def bads_caught(risk: Any, is_bad: Any) -> float:
    """Give the share of bads among exactly the 25% of the hold-out whose risk is highest.

    A rule's risk is from training. Within the rule at the edge, applicants go at random, so a
    method that declines too few is filled up from those whom it approves.
    """
    by_risk = pd.Series(np.asarray(is_bad)).groupby(-np.asarray(risk)).agg(["size", "sum"])
    shares, caught = (np.append(0, each.cumsum() / each.sum()) for _, each in by_risk.items())
    return float(np.interp(1 - APPROVAL_RATE, shares, caught))


def ours(fold: Fold) -> dict[str, float]:
    aim = {"approval_rate": APPROVAL_RATE, "max_rules": MAX_RULES}
    found = rulekit.optimize(fold.train, test=fold.test, **fold.data.settings, **aim)
    answers = found.book.apply(fold.test)
    return {
        "caught": bads_caught(answers["risk"], fold.is_bad),
        "approved": (answers["decision"] == "approve").mean(),
        "conditions": sum(len(rule.conditions) for rule in found.book.overrides),
    }


def tree(fold: Fold) -> dict[str, float]:
    return {"caught": bads_caught(fold.default.apply(fold.test)["risk"], fold.is_bad)}


def boosted(fold: Fold) -> dict[str, float]:
    return {"caught": bads_caught(Booster.of(fold.prepared()).risks(fold.test), fold.is_bad)}


def iguanas(fold: Fold) -> dict[str, float]:
    """Rules from XGBoost trees of depth 3, combined by Iguanas within the same budget."""
    import polars as pl
    from iguanas.rule_combination import combine_rules_budgeted
    from iguanas.rule_evaluation import apply_rules
    from iguanas.rule_generation import rule_grid_search
    from xgboost import XGBClassifier

    both, n_train = pd.concat([fold.train, fold.test]), len(fold.train)
    is_bad = (both.pop(fold.data.target) == fold.data.bad).to_numpy()[:n_train]
    numbers = pd.get_dummies(both).to_numpy(float, na_value=np.nan)
    # It takes no blanks, so each is a number below all others, which a rule can still pick out.
    numbers = np.where(np.isnan(numbers), np.nanmin(numbers, axis=0) - 1, numbers)
    inputs = pl.DataFrame(numbers, [f"x{index}" for index in range(numbers.shape[1])], orient="row")
    model = XGBClassifier(max_depth=3, n_estimators=100, learning_rate=0.1, colsample_bytree=0.5)
    labels = pl.Series(is_bad)
    rules = rule_grid_search(model, inputs[:n_train], labels, np.logspace(0, 1, 5), n_jobs=1)
    hits = apply_rules(inputs, rules["rule"].unique(maintain_order=True).to_list())
    [joined] = combine_rules_budgeted(hits[:n_train], labels, 1 - APPROVAL_RATE, MAX_RULES).columns
    chosen = [hits[name].to_numpy() for name in joined[1:-1].split(") | (")]
    first = np.argmax([*chosen, np.ones(len(both), bool)], axis=0)
    risks = pd.Series(is_bad).groupby(first[:n_train]).mean()
    return {"caught": bads_caught(risks.reindex(first[n_train:], fill_value=1), fold.is_bad)}


METHODS: dict[str, Callable[[Fold], dict[str, float]]] = {
    each.__name__: each for each in (ours, tree, boosted, iguanas)
}


def folds_of(data: Dataset, folder: Path, n_folds: int) -> list[Fold]:
    table = data.read(folder)
    held = [np.arange(len(table)) % FOLDS == index for index in range(n_folds)]
    return [Fold(data, table[~is_held], table[is_held]) for is_held in held]


def coordinate_search(fold: Fold, policy: list[str]) -> dict[str, float]:
    """Set each threshold in turn to its best of 50 quantiles, for a price on each approval.

    The price is bisected until as many are approved as today. A blank passes.
    """
    parts = [re.split(r" ([<>]) ", rule) for rule in policy]
    signs = np.array([1 if symbol == ">" else -1 for _name, symbol, _value in parts])
    names, today = [name for name, *_ in parts], signs * [float(each[2]) for each in parts]
    train, test = (signs * each[names].to_numpy(float) for each in (fold.train, fold.test))
    is_bad = (fold.train[fold.data.target] == fold.data.bad).to_numpy()
    best, low, high = today, 0.0, 1.0
    floor = (~(train > today).any(axis=1)).sum()
    for _ in range(12):
        price, cuts = (low + high) / 2, today.copy()
        for column in list(range(len(names))) * 3:
            rows = ~np.delete(train > cuts, column, axis=1).any(axis=1)
            tried = np.unique(np.nanquantile(train[:, column], np.linspace(0.02, 1, 50)))
            gains = ~(train[rows, column] > tried[:, None]) @ (price - is_bad[rows])
            cuts[column] = tried[gains.argmax()]
        if (~(train > cuts).any(axis=1)).sum() >= floor:
            best, high = cuts, price
        else:
            low = price
    is_approved = ~(test > best).any(axis=1)
    rates = {"approved": is_approved.mean(), "bad rate": fold.is_bad[is_approved].mean()}
    return rates | {"changes": (best != today).sum()}


def retuned(fold: Fold, policy: list[str]) -> pd.Series:
    if "sub_grade" in fold.train:  # from A1 to G5, as a score from 1 to 35
        grades = {f"{'ABCDEFG'[at // 5]}{at % 5 + 1}": at + 1 for at in range(35)}
        tables = (fold.train, fold.test)
        fold = Fold(fold.data, *(t.assign(grade_number=t["sub_grade"].map(grades)) for t in tables))
    rules = [{"when": rule, "if_blank": "pass"} for rule in policy]
    figures = {"coordinates": coordinate_search(fold, policy)}
    for name, max_added in (("ours", 0), ("ours, adding 2", 2)):
        found = rulekit.optimize(
            fold.train, test=fold.test, policy=rules, max_added=max_added, **fold.data.settings
        )
        old, new = found.comparison.summary[["approval_rate", "approved_bad_rate"]].to_numpy()
        figures["today"] = {"approved": old[0], "bad rate": old[1]}
        figures[name] = {"approved": new[0], "bad rate": new[1], "changes": len(found.changes)}
    return pd.concat({name: pd.Series(each) for name, each in figures.items()})


def print_speed(n_rows: int) -> None:
    from lightgbm import LGBMClassifier

    loans, test = made_up_loans(n_rows), made_up_loans(n_rows // 10, seed=1)
    policy = ["x0 > 2", "x1 < -2", "x2 > 3 AND x3 > 1", "x4 > 2 OR x4 < -2", "x5 < 0.2", "x6 > 2"]
    policy += ["x7 > 1.5", "x9 > 1.5", "x10 < -1.5", "x12 > 1 AND x13 > 1"]
    rules = [{"when": rule, "if_blank": "pass"} for rule in policy]
    inputs, model = loans.drop(columns="bad"), LGBMClassifier(n_estimators=100, verbose=-1)
    contenders = {
        "rulekit": lambda: rulekit.optimize(loans, test=test, target="bad", bad=1, policy=rules),
        "LightGBM": lambda: model.fit(inputs, loans["bad"]),
    }
    report(f"Retuning ten rules on {n_rows:,} rows, against 100 trees", race(contenders, rounds=3))


def main() -> None:
    tables = {data.name: data for data in QUALITY}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("parts", nargs="*", default=["fresh", "retune", "speed"])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS)[:-1])
    parser.add_argument("--tables", nargs="+", choices=tables, default=list(tables))
    parser.add_argument("--folds", type=int, default=FOLDS)
    parser.add_argument("--rows", type=int, default=1_000_000)
    given = parser.parse_args()
    warnings.simplefilter("ignore")

    def mean(name: str, measure: Callable[[Fold], pd.Series]) -> pd.Series:
        return pd.DataFrame(map(measure, folds_of(tables[name], given.folder, given.folds))).mean()

    def fresh(fold: Fold) -> pd.Series:
        return pd.concat({name: pd.Series(METHODS[name](fold)) for name in given.methods})

    if "fresh" in given.parts:
        results = pd.DataFrame({name: mean(name, fresh) for name in given.tables}).T
        results.loc["mean"] = results.mean()
        print(results.round(4).to_string(), flush=True)
    for name in given.tables if "retune" in given.parts else ():
        if policy := INCUMBENTS.get(name):
            results = mean(name, partial(retuned, policy=policy)).unstack()
            print(f"{name}\n{results.round(4).to_string()}", flush=True)
    if "speed" in given.parts:
        print_speed(given.rows)


if __name__ == "__main__":
    main()
