"""Time and memory beside the peers, on made-up tables.

python benchmarks/speed.py [learn] [text] [exact] [scale] [read] [check] [shape] [one]
python benchmarks/speed.py real FOLDER
"""

import re
import statistics
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path

import lightgbm
import pandas as pd
from datasets import made_up_loans, with_text_columns
from peers import WEKA
from sklearn.tree import DecisionTreeClassifier
from timing import peak_bytes, race, report, seconds

import rulekit


def learn(loans: pd.DataFrame) -> rulekit.RuleBook:
    return rulekit.learn(loans, target="bad", bad=1)


def lightgbm_tree(inputs: pd.DataFrame, bad: pd.Series) -> None:
    text = dict.fromkeys(inputs.select_dtypes(exclude="number"), "category")
    data = lightgbm.Dataset(inputs.astype(text) if text else inputs, bad)
    settings = {"objective": "binary", "num_leaves": 20, "min_data_in_leaf": len(bad) // 100}
    lightgbm.train(settings | {"verbose": -1}, data, num_boost_round=1)


def credit_preset() -> None:
    loans = made_up_loans(1_000_000)
    inputs, bad = loans.drop(columns="bad"), loans["bad"]
    times = race({"rulekit": lambda: learn(loans), "LightGBM": lambda: lightgbm_tree(inputs, bad)})
    cart = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=20, min_samples_leaf=0.01)
    times["scikit-learn"] = seconds(lambda: cart.fit(inputs, bad))
    report("From DataFrame to book, 1,000,000 x 30", times)
    book = learn(loans)
    times = race(
        {"rulekit": lambda: book.apply(loans), "scikit-learn": lambda: cart.predict(inputs)}
    )
    report("Applying it", times)
    share = peak_bytes(lambda: learn(loans)) / loans.memory_usage().sum()
    print(f"Memory beyond the table: {share:.2f} of the table's size")


def text_columns() -> None:
    loans = with_text_columns(made_up_loans(1_000_000))
    inputs, bad = loans.drop(columns="bad"), loans["bad"]
    times = race({"rulekit": lambda: learn(loans), "LightGBM": lambda: lightgbm_tree(inputs, bad)})
    report("With 10 text columns, one of 10,000 levels", times)


def real_table(folder: str) -> None:
    loans = rulekit.read_table(Path(folder, "lending_club_2018.csv.gz"))
    loans = loans.drop(columns=["id", "issue_d"]).rename(columns={"loan_status": "bad"})
    loans = loans.sample(1_000_000, replace=True, random_state=0, ignore_index=True)
    inputs, bad = loans.drop(columns="bad"), loans["bad"]
    times = race({"rulekit": lambda: learn(loans), "LightGBM": lambda: lightgbm_tree(inputs, bad)})
    report(f"lending_club_2018, resampled to 1,000,000 x {inputs.shape[1]}", times)


def exact_mode() -> None:
    loans = made_up_loans(50_000)
    inputs, bad = loans.drop(columns="bad"), loans["bad"]
    ours = rulekit.C45Classifier(min_samples_leaf=500, pruning="error")
    cart = DecisionTreeClassifier(criterion="entropy", min_samples_leaf=500)
    times = race(
        {"rulekit": lambda: ours.fit(inputs, bad), "scikit-learn": lambda: cart.fit(inputs, bad)}, 3
    )
    times["J48"] = sorted(j48_seconds(loans) for _ in range(3))[1]
    report("Exact mode, 50,000 x 30, leaves of 500 rows", times)


def j48_seconds(loans: pd.DataFrame) -> float:
    """By Weka's own clock, which leaves out starting Java and reading the file."""
    header = ["@relation loans", *(f"@attribute {name} numeric" for name in loans.columns[:-1])]
    header += ["@attribute bad {0,1}", "@data", ""]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "loans.arff")
        path.write_text("\n".join(header) + loans.to_csv(header=False, index=False, na_rep="?"))
        command = ["java", "-cp", WEKA, "weka.classifiers.trees.J48", "-M", "500", "-no-cv"]
        output = subprocess.check_output(
            [*command, "-t", path], text=True, stderr=subprocess.STDOUT
        )
    return float(re.findall(r"build model: ([\d.]+)", output)[0])


def scaling() -> None:
    small, large = made_up_loans(1_000_000), made_up_loans(10_000_000)
    times = race({"small": lambda: learn(small), "large": lambda: learn(large)}, 3)
    memory = peak_bytes(lambda: learn(large)) / peak_bytes(lambda: learn(small))
    print(f"Ten times the rows: {times['large'] / times['small']:.1f}x time, {memory:.1f}x memory")


def reading() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "loans.csv")
        with_text_columns(made_up_loans(1_000_000).round(4)).to_csv(path, index=False)
        times = race(
            {"rulekit": lambda: rulekit.read_table(path), "pandas": lambda: pd.read_csv(path)}, 3
        )
    report("Reading a clean CSV, 1,000,000 x 30", times)


def checking() -> None:
    limits = {"max_rules": 200, "min_samples_leaf": 50, "max_conditions": None}
    book = rulekit.learn(
        made_up_loans(200_000), target="bad", bad=1, monotone={"x0": "up"}, **limits
    )
    print(f"Checking {len(book.rules)} rules: {seconds(lambda: rulekit.check(book)):.2f} s")


def shaping() -> None:
    loans = made_up_loans(1_000_000)
    editor = rulekit.TreeEditor(learn(loans), train=loans)
    nodes = editor.nodes()
    largest_leaf = nodes[nodes["rule"] != ""].sort_values("rows")["rule"].iloc[-1]
    root_cut, middle = editor.book.tree[1].condition.high, loans["x29"].median()

    def undone(step: Callable[[], object]) -> Callable[[], object]:
        return lambda: (step(), editor.undo())

    steps = {
        "candidates at the root": lambda: editor.candidates(0),
        "move the root": undone(lambda: editor.move(0, at=root_cut + 0.1)),
        "prune under the root": undone(lambda: editor.prune(1)),
        "split the largest leaf by hand": undone(
            lambda: editor.split(largest_leaf, "x29", at=middle)
        ),
        "its best split": undone(lambda: editor.split(largest_leaf)),
        "grow it to 4 rules": undone(lambda: editor.grow(largest_leaf)),
        "the root's best split": undone(lambda: editor.split(0)),
        "grow the root to 4 rules": undone(lambda: editor.grow(0)),
    }
    times = race({"learn": lambda: learn(loans), **steps})
    print(f"Steps of shaping on 1,000,000 x 30, as shares of learn's {times['learn']:.2f} s")
    for name in steps:
        print(f"  {name:<32}{times[name] / times['learn']:.2f}")


def one_applicant() -> None:
    """Each call gets another applicant. The clock is CPU time, which other work disturbs less."""
    loans = made_up_loans(50_000)
    inputs, bad = loans.drop(columns="bad"), loans["bad"]
    book = rulekit.learn(loans, target="bad", bad=1, min_gain=0)
    # The time grows with the columns in use, so a book with a rule on each is timed too.
    policy = [f"{name} > {inputs[name].quantile(0.999):.3f}" for name in inputs]
    wide_book = rulekit.learn(loans, target="bad", bad=1, min_gain=0, policy=policy)
    settings = {"criterion": "entropy", "max_leaf_nodes": 20, "min_samples_leaf": 0.01}
    on_array = DecisionTreeClassifier(**settings).fit(inputs.to_numpy(), bad)
    on_frame = DecisionTreeClassifier(**settings).fit(inputs, bad)
    rows = inputs[:2000]
    contenders = {
        "book.decide, on a dict": (book.decide, rows.to_dict("records") * 10),
        "the same, with a policy on all": (wide_book.decide, rows.to_dict("records") * 10),
        "scikit-learn, on an array": (on_array.predict, list(rows.to_numpy()[:, None])),
        "scikit-learn, on a DataFrame": (on_frame.predict, [rows[i : i + 1] for i in range(200)]),
    }

    def microseconds(decide: Callable[..., object], applicants: list[object]) -> float:
        timer = timeit.Timer(lambda: list(map(decide, applicants)), timer=time.process_time)
        return timer.timeit(1) / len(applicants) * 1e6

    laps = [[microseconds(*each) for each in contenders.values()] for _ in range(7)]
    times = [statistics.median(each) for each in zip(*laps, strict=True)]
    print(f"One applicant, {len(book.rules)} rules on {len(book.used_columns)} of 30 columns")
    by_name = dict(zip(contenders, times, strict=True))
    for name, taken in by_name.items():
        ratio = taken / by_name["scikit-learn, on an array"]
        print(f"  {name:<32}{taken:8.2f} microseconds, {ratio:.3f} of scikit-learn on an array")


PARTS = {
    "learn": credit_preset,
    "text": text_columns,
    "exact": exact_mode,
    "scale": scaling,
    "read": reading,
    "check": checking,
    "shape": shaping,
    "one": one_applicant,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", rulekit.RulekitWarning)
    if "real" in sys.argv:
        real_table(sys.argv[-1])
    else:
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
