"""What a guided tree and a points book cost beside their guide, on gmsc.

python benchmarks/guides.py FOLDER
"""

import sys
import warnings
from pathlib import Path

from datasets import QUALITY
from timing import race

import rulekit
from rulekit.learning.boosting import Booster
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings

if __name__ == "__main__":
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    data = next(each for each in QUALITY if each.name == "gmsc")
    table, outcome = data.read(Path(sys.argv[1])), {"target": data.target, "bad": data.bad}
    prepared = prepare(table, Settings.of(outcome))
    times = race(
        {
            "the guide": lambda: Booster.of(prepared),
            "guided tree": lambda: rulekit.learn(table, guide="boosted", **outcome),
            "points": lambda: rulekit.learn(table, kind="points", **outcome),
        },
        3,
    )
    for name, taken in times.items():
        print(f"{name:<12}{taken:6.2f} s  {taken / times['the guide']:.1f}x the guide")
