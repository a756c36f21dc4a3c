"""How often `monitor` alerts on a healthy portfolio, and how often on one that has gone bad.

python benchmarks/false_alarms.py [alarms] [power] [FOLDER]

With neither word, both parts run. A false alarm may come from the luck of a book's own samples, so
each book is learned once from fresh rows, and then monitors several draws, each with a new
hold-out. With a folder, the
public tables are also shuffled and split.
"""

import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import QUALITY, made_up_loans

import rulekit

BOOKS = (
    {},
    {"kind": "list"},
    {"kind": "points"},
    {"max_rules": 80, "min_samples_leaf": 10, "max_conditions": None},
)
TABLES = (
    "every outcome known",
    "60 rows",
    "outcomes of approvals only",
    "booked loans only",
    "overridden",
    "overridden, booked loans only",
    "young, with ages and segments",
    "young, no ages, open loans blank",
)
N_MONTHS, MATURE = 8, 4
N_BOOKED, BAD_RATE = 2000, 0.10
RISES = (1, 1.1, 1.25, 1.5, 2)
HOLDOUTS = (0, 1000, 3000, 10_000)
RANDOM = np.random.default_rng(0)

Shares = dict[str, dict[str, list[bool]]]  # whether each run alerted, by row and column


def populations(folder: Path | None) -> Iterator[tuple[pd.DataFrame, int]]:
    """Give tables whose column `bad` is 1 or 0, each with the number of books to learn."""
    loans = made_up_loans(60_000, 10)
    yield loans, 16
    yield loans.assign(bad=RANDOM.permutation(loans["bad"])), 16  # rules in noise flatter most
    for dataset in QUALITY if folder else ():
        table = dataset.read(folder)
        is_bad = table.pop(dataset.target) == dataset.bad
        yield table.assign(bad=is_bad.astype(int)), 2


def portfolios(book: rulekit.RuleBook, rows: pd.DataFrame) -> dict[str, tuple[pd.DataFrame, dict]]:
    """Give the same applicants as each kind of table, with `monitor`'s keywords for it."""
    age, went = RANDOM.integers(N_MONTHS, size=len(rows)), RANDOM.integers(MATURE, size=len(rows))
    months = (np.datetime64("2025-12") - age).astype("datetime64[D]")
    rows = rows.assign(on=months, mob=age, went=went + 1, shop=np.where(rows.index % 3, "a", "b"))
    is_approved = book.apply(rows)["decision"] == "approve"
    # Underwriters book half of the good applicants whom the book does not approve, and few bads.
    is_picked = RANDOM.random(len(rows)) < np.where(rows["bad"], 0.15, 0.5)
    is_open = (age < MATURE) & ~((rows["bad"] == 1) & (rows["went"] <= age))
    young = rows.assign(bad=rows["bad"].mask(is_open, 0))[is_approved]
    unpaid = rows.assign(bad=rows["bad"].mask(is_open))[is_approved]
    ages = {"booked_on": "on", "as_of": "2025-12-31", "months_to_bad": "went", "mature": MATURE}

    def with_outcomes(is_booked: pd.Series) -> pd.DataFrame:
        return rows.assign(bad=rows["bad"].where(is_booked))

    tables = [
        (rows, {"by": "on"}),
        (rows[:60], {}),
        (with_outcomes(is_approved), {}),
        (rows[is_approved], {"by": "on"}),
        (with_outcomes(is_approved | is_picked), {}),
        (rows[is_approved | is_picked], {}),
        (young, ages | {"by": "shop"}),
        (unpaid, {"by": "on"}),
    ]
    return dict(zip(TABLES, tables, strict=True))


def false_alarms(folder: Path | None) -> Shares:
    found: Shares = defaultdict(lambda: defaultdict(list))
    for table, n_books in populations(folder):
        for index in range(n_books):
            rows = table.sample(min(len(table), 12_000), random_state=RANDOM, ignore_index=True)
            n_train = min(600 if index // len(BOOKS) % 2 else 4000, len(rows) * 2 // 5)
            book = rulekit.learn(rows[:n_train], target="bad", bad=1, **BOOKS[index % len(BOOKS)])
            for name in TABLES:
                rest = rows[n_train:].sample(frac=1, random_state=RANDOM)
                tested = rulekit.evaluate(book, test=rest[: n_train // 2]).book
                live, options = portfolios(book, rest[n_train // 2 :])[name]
                for column, each in (("With a hold-out", tested), ("Without", book)):
                    if len(live):
                        found[name][column].append(alerts(each, live, **options))
    return found


def power() -> Shares:
    """Each book is of 7,000 applicants, whose approvals have very nearly `BAD_RATE`."""
    found: Shares = defaultdict(lambda: defaultdict(list))
    for seed in range(12):
        rows = made_up_loans(80_000, 10, seed)
        book = rulekit.learn(rows[:7000], target="bad", bad=1, **BOOKS[seed % 3])
        pool = rows[7000:]
        answers = book.apply(pool)
        by_risk = pool["bad"].groupby(answers["risk"]).agg(["sum", "size"]).cumsum()
        last = abs(by_risk["sum"] / by_risk["size"] - BAD_RATE).argmin()
        book = rulekit.set_cutoffs(book, approval_rate=by_risk["size"].iloc[last] / len(pool))
        approvals = pool[book.apply(pool)["decision"] == "approve"]
        rate = approvals["bad"].mean()
        print(f"Book {seed}: {rate:.1%} of approvals are bad", file=sys.stderr)
        for n_test in HOLDOUTS * 5:
            test = pool.sample(n_test, random_state=RANDOM)
            counted = rulekit.evaluate(book, test=test).book if n_test else book
            others = approvals.drop(test.index, errors="ignore")
            for rise in RISES:
                live = others.sample(N_BOOKED, random_state=RANDOM)
                turns_bad = RANDOM.random(N_BOOKED) < (rise - 1) * rate / (1 - rate)
                live["bad"] = live["bad"].mask(turns_bad, 1)
                found[f"{n_test:,}"][f"+{rise - 1:.0%}"].append(alerts(counted, live))
    return found


def alerts(book: rulekit.RuleBook, rows: object, **options: object) -> bool:
    return not rulekit.monitor(book, rows, **options).alerts.empty


def report(title: str, found: Shares) -> None:
    columns = list(next(iter(found.values())))
    print(f"\n| {title} | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
    for name, runs in found.items():
        cells = (f"{sum(runs[column])} of {len(runs[column])}" for column in columns)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    parts = {"alarms", "power"}.intersection(sys.argv) or {"alarms", "power"}
    folder = next((Path(each) for each in sys.argv[1:] if each not in parts), None)
    if "alarms" in parts:
        report("Table", false_alarms(folder))
    if "power" in parts:
        report("Applicants in the hold-out", power())
