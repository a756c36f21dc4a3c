"""What a guided tree and a points book cost beside their guide, on gmsc.

python benchmarks/guides.py FOLDER
python benchmarks/guides.py memory
"""

import sys
import tempfile
import warnings
from pathlib import Path

from commands import run
from datasets import QUALITY, made_up_loans
from timing import race

import rulekit
from rulekit.learning.boosting import Booster
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings


def time_beside_guide(folder: Path) -> None:
    data = next(each for each in QUALITY if each.name == "gmsc")
    table, outcome = data.read(folder), {"target": data.target, "bad": data.bad}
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


def peak_memory() -> None:
    """The whole process is measured, since the guide's memory lies outside Python's."""
    learn = (
        "import sys, pandas, rulekit; "
        "rulekit.learn(pandas.read_pickle(sys.argv[1]), target='bad', bad=1, {})"
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "loans.pickle")
        made_up_loans(2000, 300).to_pickle(path)
        _, guided = run(sys.executable, "-c", learn.format("guide='boosted'"), path)
        _, plain = run(sys.executable, "-c", learn.format(""), path)
    print(f"A guided tree on 2,000 x 300: {guided:.0f} MB, {guided / plain:.1f}x a plain tree")


if __name__ == "__main__":
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    if sys.argv[1] == "memory":
        peak_memory()
    else:
        time_beside_guide(Path(sys.argv[1]))
