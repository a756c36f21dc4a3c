"""C45Classifier against the real J48, branch by branch."""

import csv
import re
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from engines import program, require

from rulekit import C45Classifier, Interval
from rulekit.model.nodes import depths

JAR = Path("/usr/share/java/weka.jar")
EXAMPLES = Path("/usr/share/doc/weka/examples")
LINE = re.compile(r"((?:\|   )*)c(\d+) (<=|>|=) (\S+?)(?:: (\S+) \(([\d.]+)(?:/([\d.]+))?\))?")
# Leaves after error pruning, training rows right, and leaves after collapsing only.
PUBLISHED = {
    "weather.nominal": (5, 14, 5),
    "weather.numeric": (5, 14, 5),
    "contact-lenses": (4, 22, 4),
    "iris": (5, 147, 5),
    "labor": (3, 50, 13),
    "vote": (6, 423, 19),
    "breast-cancer": (4, 217, 152),
    "credit-g": (103, 855, 359),
    "diabetes": (20, 646, 22),
    "glass": (26, 201, 26),
    "ionosphere": (18, 350, 18),
    "soybean": (61, 658, 121),
    "segment-challenge": (34, 1485, 41),
    "unbalanced": (1, 844, 10),
}


def read_arff(name):
    path = EXAMPLES / f"{name}.arff"
    require(path.exists(), "Weka's example files")
    lines = [line.strip() for line in path.read_text().splitlines()]
    lines = [line for line in lines if line and not line.startswith("%")]
    start = next(i for i, line in enumerate(lines) if line.lower() == "@data")

    def cells(text):
        row = next(csv.reader([text.strip()], quotechar="'", skipinitialspace=True))
        return [each.strip() for each in row]

    table = pd.DataFrame([cells(line) for line in lines[start + 1 :]]).replace("?", None)
    for index, line in enumerate(lines[1:start]):
        if levels := re.search(r"\{(.*)\}", line):
            table[index] = pd.Categorical(table[index], cells(levels[1]))
        else:
            table[index] = table[index].astype(float)
    if name == "glass":
        table[0] = (table[0] * 100_000).round()  # J48 never parts values closer than 1e-5
    return plainly_named(table)


def plainly_named(table):
    """Names that J48 prints unambiguously, and that sort in their declared order."""
    table = table.set_axis([f"c{index}" for index in range(table.shape[1])], axis=1)
    for name, column in table.select_dtypes("category").items():
        table[name] = column.cat.rename_categories(
            [f"v{i:02}" for i in range(len(column.cat.categories))]
        )
    return table


def random_table(seed):
    random = np.random.default_rng(seed)
    n_rows, n_classes = int(random.integers(30, 400)), int(random.integers(2, 5))
    scores, columns = random.normal(0, 0.7, (n_rows, n_classes)), {}
    for index in range(int(random.integers(2, 8))):
        if random.random() < 0.5:
            values = np.round(random.normal(0, 3, n_rows), int(random.integers(0, 3)))
            scores += np.outer(values / 3, random.normal(0, 1, n_classes))
        else:
            n_levels = int(random.integers(2, 7))
            values = pd.Categorical.from_codes(
                random.integers(0, n_levels, n_rows), range(n_levels)
            )
            scores += random.normal(0, 1, (n_levels, n_classes))[values.codes]
        columns[index] = pd.Series(values).mask(
            random.random(n_rows) < random.choice([0, 0.1, 0.3])
        )
    columns["class"] = pd.Categorical.from_codes(scores.argmax(1), range(n_classes))
    return plainly_named(pd.DataFrame(columns))


def j48(table, folder, flags):
    require(JAR.exists(), "Weka")
    header = ["@relation table"]
    for name, column in table.items():
        is_number = column.dtype.kind == "f"
        kind = "numeric" if is_number else "{" + ",".join(column.cat.categories) + "}"
        header.append(f"@attribute {name} {kind}")
    rows = table.to_csv(header=False, index=False, na_rep="?")
    (folder / "table.arff").write_text("\n".join([*header, "@data", rows]))
    command = [program("java"), "-cp", JAR, "weka.classifiers.trees.J48", "-no-cv", *flags]
    output = subprocess.run([*command, "-t", folder / "table.arff"], capture_output=True, text=True)
    assert "Number of Leaves" in output.stdout, output.stderr
    return [
        match.groups() for line in output.stdout.splitlines() if (match := LINE.fullmatch(line))
    ]


def assert_same_tree(table, folder, flags, **settings):
    tree = C45Classifier(**settings).fit(table.iloc[:, :-1], table.iloc[:, -1])
    theirs = j48(table, folder, flags)
    assert len(theirs) == len(tree.nodes_) - 1
    for line, node, depth in zip(theirs, tree.nodes_[1:], depths(tree.nodes_)[1:], strict=True):
        bars, column, sign, value, label, weight, errors = line
        condition = node.condition
        assert (len(bars) // 4 + 1, f"c{column}") == (depth, condition.column)
        if isinstance(condition, Interval):
            cut = condition.high if sign == "<=" else condition.low
            seen = table[condition.column]
            # J48 moves each cut down to a value that it has seen, allowing itself 1e-6.
            assert seen[seen <= cut + 1e-6].max() == pytest.approx(float(value), abs=1e-6)
        else:
            assert condition.levels == {value}
        assert bool(label) != bool(node.children)
        if label:
            assert node.weight == pytest.approx(float(weight), abs=0.006)
            assert node.weight - max(node.weights) == pytest.approx(float(errors or 0), abs=0.006)
    return tree


@pytest.mark.parametrize("name", PUBLISHED)
def test_wekas_examples(name, tmp_path):
    table = read_arff(name)
    pruned = assert_same_tree(table, tmp_path, [], pruning="error")
    collapsed = assert_same_tree(table, tmp_path, ["-U"], pruning="collapse")
    right = (pruned.predict(table.iloc[:, :-1]) == table.iloc[:, -1]).sum()
    assert (pruned.get_n_leaves(), right, collapsed.get_n_leaves()) == PUBLISHED[name]


VARIANTS = [
    ([], {"pruning": "error"}),
    (["-U"], {"pruning": "collapse"}),
    (["-S"], {"pruning": "error", "subtree_raising": False}),
    (
        ["-C", "0.1", "-M", "5"],
        {"pruning": "error", "confidence_factor": 0.1, "min_samples_leaf": 5},
    ),
]


@pytest.mark.parametrize("seed", range(24))
def test_random_tables_with_blanks(seed, tmp_path):
    flags, settings = VARIANTS[seed % len(VARIANTS)]
    assert_same_tree(random_table(seed), tmp_path, flags, **settings)
