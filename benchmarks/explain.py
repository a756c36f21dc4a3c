"""`explain` on books of 2,000 rules, beside `apply` on the same applicant.

python benchmarks/explain.py
"""

import statistics
import time
import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from datasets import made_up_loans
from timing import seconds

import rulekit

N_RULES = 2000
N_APPLICANTS = 3


def large_books(loans: pd.DataFrame) -> dict[str, rulekit.RuleBook]:
    """A learned tree, and a list and a points book of random rules that overlap."""
    learn = partial(rulekit.learn, target="bad", bad=1)
    random = np.random.default_rng(0)
    percentiles = loans.drop(columns="bad").quantile(np.linspace(0, 1, 101)).round(2)

    def conditions() -> tuple[rulekit.Interval, ...]:
        """Three ranges, which hold about one applicant in 1,000 together."""
        ranges = []
        for name in random.choice(percentiles.columns, 3, replace=False):
            start = random.integers(91)
            low, high = percentiles[name].iloc[[start, start + 10]]
            ranges.append(rulekit.Interval(str(name), low, high, blank=False))
        return tuple(ranges)

    def rewritten(book: rulekit.RuleBook, models: list[rulekit.Rule]) -> rulekit.RuleBook:
        rules = [
            replace(models[index], id=f"R{number}", conditions=conditions(), effects=None)
            for number, index in enumerate(random.integers(len(models), size=N_RULES), start=1)
        ]
        return replace(book, rules=tuple(rules), samples={})

    listed, points = learn(loans[:3000], kind="list"), learn(loans[:3000], kind="points")
    return {
        "tree": learn(loans, max_rules=N_RULES, min_samples_leaf=2, max_conditions=None),
        "list": rewritten(listed, list(listed.rules)),
        "points": rewritten(points, list(points.rules)),
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    loans = made_up_loans(60_000, 12).round(3)
    for kind, book in large_books(loans).items():
        refused = loans[:2000][book.apply(loans[:2000])["decision"] != "approve"]
        rows = [refused[index : index + 1] for index in range(N_APPLICANTS)]
        taken, n_given_up = [], 0
        for row in rows:
            start = time.perf_counter()
            n_given_up += rulekit.explain(book, row).search_gave_up
            taken.append(time.perf_counter() - start)
        applying = statistics.median(seconds(partial(book.apply, row)) for row in rows)
        print(
            f"{kind:<7}{len(book.rules):,} rules: at most {max(taken):.1f} s, or "
            f"{max(taken) / applying:.1f}x apply; the search gave up on "
            f"{n_given_up} of {N_APPLICANTS}"
        )
