"""How many splits are flagged for their direction, on eight credit tables.

    python benchmarks/directions.py FOLDER

Each book is learned on 70% of the rows. Reversals are counted again with the hold-out's outcomes
shuffled, when every one is due to chance.
"""

import argparse
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from datasets import QUALITY

import rulekit
from rulekit.analysis.evaluation.directions import contrasts_of

KINDS: dict[str, dict[str, Any]] = {
    "tree": {},
    "list": {"kind": "list"},
    "points": {"kind": "points"},
}


def count_flags(book: rulekit.RuleBook, train: pd.DataFrame, test: pd.DataFrame) -> dict[str, int]:
    problems = [each.problem for each in rulekit.evaluate(book, train=train, test=test).wrong_ways]
    return {problem: problems.count(problem) for problem in ("trend", "reverses")}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    random, records = np.random.default_rng(0), []
    for data in QUALITY:
        table = data.read(folder)
        is_held = random.random(len(table)) < 0.3
        train, test = table[~is_held], table[is_held]
        shuffled = test.assign(**{data.target: random.permutation(test[data.target].to_numpy())})
        for kind, options in KINDS.items():
            book = rulekit.learn(train, **data.settings, **options)
            record = {"table": data.name, "kind": kind, "splits": len(list(contrasts_of(book)))}
            by_chance = count_flags(book, train, shuffled)["reverses"]
            records.append(record | count_flags(book, train, test) | {"shuffled": by_chance})
    found = pd.DataFrame(records)
    print(found.to_string(index=False), end="\n\n")
    print(found.groupby("kind", sort=False).sum(numeric_only=True))


if __name__ == "__main__":
    main()
