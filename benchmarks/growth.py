"""Time each feature at two sizes, ten times apart: python benchmarks/growth.py [--cpu] [NAME ...]

A ratio of about 10 or less is linear growth. The size is a number of rows, but for `simplify` it
is the tree's rules: ten times as many have about sixteen times as many conditions.
"""

import argparse
import functools
import time
import warnings
from collections.abc import Callable

import numpy as np
import pandas as pd
from datasets import made_up_loans
from timing import seconds

import rulekit

OUTCOME = {"target": "bad", "bad": 1}
MONEY = {**OUTCOME, "exposure": "amount"}
POLICY = ["x0 > 1.5", "x1 < -1.5", "x6 > 1 AND x0 > 0.5", "x2 / x5 > 40"]


@functools.cache
def loans(n_rows: int) -> pd.DataFrame:
    table, random = made_up_loans(n_rows, n_columns=10), np.random.default_rng(1)
    amounts, regions = random.integers(500, 9000, n_rows), random.choice(list("NESW"), n_rows)
    return table.assign(amount=amounts, region=regions)


@functools.cache
def book(approval_rate: float) -> rulekit.RuleBook:
    return rulekit.learn(loans(20_000), **MONEY, guide="none", approval_rate=approval_rate)


@functools.cache
def tree_of(n_rules: int) -> rulekit.RuleBook:
    free = {"guide": "none", "monotone": "none", "min_samples_leaf": 20}
    return rulekit.learn(loans(200_000), **OUTCOME, **free, max_rules=n_rules)


@functools.cache
def live(n_rows: int) -> pd.DataFrame:
    """Applicants decided by two books and some underwriters. The declined have no outcome."""
    table, random = loans(n_rows), np.random.default_rng(2)
    arm = random.choice(["champion", "challenger"], n_rows)
    champion, challenger = (book(rate).apply(table)["decision"] for rate in (0.7, 0.8))
    said = champion.where(arm == "champion", challenger)
    final = said.where(random.random(n_rows) < 0.95, "approve")
    booked = pd.Timestamp("2023-01-01") + pd.to_timedelta(random.integers(0, 730, n_rows), "D")
    outcomes = table["bad"].where(final == "approve")
    return table.assign(arm=arm, said=said, final=final, booked=booked, bad=outcomes)


def limits(table: pd.DataFrame) -> object:
    bounds = {"max_bad_rate": {"region": 0.12}, "max_refer_rate": 0.1}
    return rulekit.learn(table, **MONEY, guide="none", **bounds)


def swap_ins(table: pd.DataFrame) -> object:
    return rulekit.compare("final", book(0.8), data=table, by="region", reject_odds=2)


def sweeps(table: pd.DataFrame) -> object:
    policy = [f"x{n % 10} > {2 + n / 100} AND x{(n + 3) % 10} < 0.5" for n in range(100)]
    return rulekit.backtest(policy, table, **MONEY).sweeps


def monitor(table: pd.DataFrame) -> object:
    ages = {"booked_on": "booked", "as_of": "2025-06-30", "mature": 12}
    records = {"actual": "final", "system": "said", "arm": "arm"}
    return rulekit.monitor(book(0.7), table, by="region", challenger=book(0.8), **ages, **records)


def job(function: Callable[..., object], **settings: object) -> Callable[[pd.DataFrame], object]:
    return functools.partial(function, **OUTCOME, **settings)


# Each feature has its smaller size, what makes its input of a size, and the work that is timed.
FEATURES: dict[str, tuple[int, Callable, Callable]] = {
    "guided tree": (3_000, loans, job(rulekit.learn)),
    "simplify": (20, tree_of, rulekit.simplify),
    "falling list": (20_000, loans, job(rulekit.learn, kind="list")),
    "optimize rules": (20_000, loans, job(rulekit.optimize, approval_rate=0.75, max_rules=5)),
    "optimize policy": (20_000, loans, job(rulekit.optimize, policy=POLICY, max_changes=3)),
    "matrix": (50_000, loans, job(rulekit.matrix, rows="x0", columns="x1", by="region")),
    "limits": (50_000, loans, limits),
    "compare": (20_000, live, swap_ins),
    "sweeps": (50_000, loans, sweeps),
    "monitor": (50_000, live, monitor),
    "checklist": (50_000, loans, lambda table: rulekit.evaluate(book(0.7), train=table).checklist),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(FEATURES))
    parser.add_argument(
        "--cpu", action="store_true", help="time by the processor, and not the clock"
    )
    arguments = parser.parse_args()
    clock = time.process_time if arguments.cpu else time.perf_counter
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    print(f"{'feature':<16}{'size':>8}{'seconds':>9}{'at 10x':>9}{'ratio':>7}")
    for name in arguments.names:
        size, make, work = FEATURES[name]
        small, large = (functools.partial(work, make(n)) for n in (size, 10 * size))
        small()  # the first call also imports libraries
        before, after = seconds(small, clock), seconds(large, clock)
        print(f"{name:<16}{size:>8,}{before:>9.2f}{after:>9.2f}{after / before:>7.1f}", flush=True)


if __name__ == "__main__":
    main()
