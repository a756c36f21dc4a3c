"""Count the sound columns that are flagged as leaks, and the planted leaks that are caught.

python benchmarks/leaks.py FOLDER
"""

import sys
import warnings
from pathlib import Path

import numpy as np
from datasets import EVERY

import rulekit

SHARES = (0.04, 0.008, 0.002)


def main(folder: Path) -> None:
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    random = np.random.default_rng(0)
    for dataset in EVERY:
        table = dataset.read(folder)
        n_columns = len(table.columns) - 1
        bad_rows = np.flatnonzero(table[dataset.target] == dataset.bad)
        planted = {}
        for share in SHARES:
            amounts = np.zeros(len(table))
            rows = random.choice(bad_rows, round(share * len(table)), replace=False)
            amounts[rows] = random.lognormal(6, 1, len(rows)).round(2)
            planted[f"{share:.1%} ({len(rows)} rows)"] = amounts
        ranked = rulekit.rank_features(
            table.assign(**planted), target=dataset.target, bad=dataset.bad
        )
        flagged = list(ranked.index[ranked["flag"] == "leak"])
        false_alarms = [name for name in flagged if name not in planted]
        missed = [name for name in planted if name not in flagged]
        print(f"{dataset.name}: {n_columns} columns, false alarms {false_alarms}, missed {missed}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
