"""Count how often `monitor` raises an alert on rows that are drawn as the training rows were.

python benchmarks/false_alarms.py [FOLDER]

Each book is learned from fresh rows, since a false alarm may come from the luck of its training.
With a folder, the public tables are also shuffled and split. The last column is the other side of
the bargain: how often an alert comes when the bad rate of the largest approving rule has risen.
"""

import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from datasets import EVERY, made_up_loans, with_text_columns

import rulekit

BOOKS = {
    "tree": {},
    "list": {"kind": "list"},
    "points": {"kind": "points"},
    "large tree": {"max_rules": 80, "min_samples_leaf": 10, "max_conditions": None},
}
N_SEEDS = 16
N_MONTHS = 3
SPOILT_SHARE = 0.15  # of the largest approving rule's good loans, which are turned bad


def populations(folder: Path | None) -> Iterator[tuple[str, pd.DataFrame]]:
    """Give tables whose column `bad` is 1 or 0."""
    loans = with_text_columns(made_up_loans(60_000))
    yield "made up", loans
    yield "pure noise", loans.assign(bad=np.random.default_rng(0).permutation(loans["bad"]))
    for dataset in EVERY if folder else ():
        table = dataset.read(folder)
        is_bad = table.pop(dataset.target) == dataset.bad
        yield "public", table.assign(bad=is_bad.astype(int))


def trial(table: pd.DataFrame, options: dict, seed: int) -> Counter:
    """Learn one book, and monitor separate batches with and without its hold-out."""
    rows = table.sample(frac=1, random_state=seed, ignore_index=True)
    n_train = min((600, 4000)[seed % 2], len(rows) * 2 // 5)
    train, test, rest = rows[:n_train], rows[n_train : n_train * 3 // 2], rows[n_train * 3 // 2 :]
    book = rulekit.learn(train, target="bad", bad=1, **options)
    small, large = rest[:60], rest[60:5060]
    months = large.assign(on=[f"2025-0{1 + row % N_MONTHS}-15" for row in range(len(large))])
    counts: Counter = Counter()
    for name, each in (("none", book), ("hold-out", rulekit.evaluate(book, test=test).book)):
        for batch, by in ((small, None), (large, None), (months, "on")):
            counts[name, "runs"] += 1
            counts[name, "alarms"] += not rulekit.monitor(each, batch, by=by).alerts.empty
        counts[name, "shifts"] += 1
        counts[name, "caught"] += not rulekit.monitor(each, spoilt(each, large)).alerts.empty
    return counts


def spoilt(book: rulekit.RuleBook, batch: pd.DataFrame) -> pd.DataFrame:
    answers = book.apply(batch)
    approvals = answers["rule"][answers["decision"] == "approve"]
    is_drawn = np.random.default_rng(0).random(len(batch)) < SPOILT_SHARE
    return batch.assign(bad=batch["bad"].mask(answers["rule"].isin(approvals.mode()) & is_drawn, 1))


def main(folder: Path | None) -> None:
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    totals: dict[str, Counter] = {}
    for name, table in populations(folder):
        for options in BOOKS.values():
            for seed in range(4 if name == "public" else N_SEEDS):
                totals.setdefault(name, Counter()).update(trial(table, options, seed))
    print("| Rows | Hold-out | False alarms | Shifts caught |\n|---|---|---|---|")
    for name, counts in totals.items():
        for test, words in (("hold-out", "yes"), ("none", "no")):
            alarms = f"{counts[test, 'alarms']} of {counts[test, 'runs']}"
            caught = f"{counts[test, 'caught']} of {counts[test, 'shifts']}"
            print(f"| {name} | {words} | {alarms} | {caught} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
