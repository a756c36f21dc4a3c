import math

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mutual_info_score
from sklearn.tree import DecisionTreeClassifier
from tables import CASES, learn, random_loans

import rulekit


def test_play_tennis_values():
    table = rulekit.read_table(CASES / "tennis_gbk.csv")
    ranked = rulekit.rank_features(
        table.assign(row=[f"D{i}" for i in range(14)]), target=table.columns[-1]
    )
    expected = {
        "天气": [0.2467, 1.5774, 0.1564, 0.4592 - 0.3429],
        "湿度": [0.1518, 1.0000, 0.1518, 0.4592 - 0.3673],
        "风力": [0.0481, 0.9852, 0.0488, 0.4592 - 0.4286],
        "温度": [0.0292, 1.5567, 0.0188, 0.4592 - 0.4405],
        "row": [0.9403, 3.8074, 0.2470, 0.4592],
    }
    assert list(ranked.index) == list(expected)
    figures = ranked[["gain", "split_information", "gain_ratio", "gini_gain"]]
    np.testing.assert_allclose(figures, list(expected.values()), atol=1.1e-4)
    assert ranked["flag"].tolist() == ["", "", "", "", "identifier"]


def test_titanic_values():
    # (Sex, Pclass): those who died and who survived, of the 891 passengers of Kaggle's sample.
    cells = {
        ("female", 1): (3, 91), ("female", 2): (6, 70), ("female", 3): (72, 72),
        ("male", 1): (77, 45), ("male", 2): (91, 17), ("male", 3): (300, 47),
    }  # fmt: skip
    rows = [
        (*key, fate)
        for key, counts in cells.items()
        for fate in (0, 1)
        for _ in range(counts[fate])
    ]
    table = pd.DataFrame(rows, columns=["Sex", "Pclass", "Survived"])
    ranked = rulekit.rank_features(table, target="Survived", bad=0, categorical=["Pclass"])
    assert ranked["gain"].round(4).to_dict() == {"Sex": 0.2177, "Pclass": 0.0838}


@pytest.mark.parametrize("seed", range(3))
def test_gain_is_mutual_information(seed):
    table = random_loans(seed)
    ranked = rulekit.rank_features(table, target="y", bad="bad", binning="width", n_bins=4)
    groups = {"home": table["home"].fillna("?"), "age": pd.cut(table["age"], 4, labels=False)}
    for name, bins in groups.items():
        assert ranked["gain"][name] == pytest.approx(
            mutual_info_score(bins, table["y"]) / math.log(2)
        )
    assert ranked["blanks"]["income"] == pytest.approx(table["income"].isna().mean())


def test_the_best_cut_is_scikit_learns():
    table = random_loans(2)
    cut = rulekit.rank_features(table, target="y", bad="bad")["best_cut"]["age"]
    stump = DecisionTreeClassifier(criterion="entropy", max_depth=1, min_samples_leaf=0.05)
    assert cut == math.floor(stump.fit(table[["age"]], table["y"]).tree_.threshold[0])


def test_weight_of_evidence_by_hand():
    rows = [(1, "good")] * 60 + [(1, "bad")] * 10 + [(-9, "good")] * 10 + [(-9, "bad")] * 20
    table = pd.DataFrame(rows + [(None, "good")] * 10 + [(None, "bad")] * 10, columns=["x", "y"])
    bins = rulekit.bin_features(table, target="y", bad="bad", special={"x": -9})
    assert bins["bin"].tolist() == ["any number", "code -9", "blank"]
    assert bins["woe"].tolist() == pytest.approx(np.log([3, 1 / 4, 1 / 2]))
    iv = 0.5 * math.log(3) + 0.375 * math.log(4) + 0.125 * math.log(2)
    assert rulekit.rank_features(table, target="y", bad="bad", special={"x": -9})["iv"][
        "x"
    ] == pytest.approx(iv)


def test_equal_frequency_bins():
    bins = rulekit.bin_features(
        random_loans(0, 5000), target="y", bad="bad", binning="frequency", n_bins=4
    )
    assert bins[bins["column"] == "age"]["share"].tolist() == pytest.approx([0.25] * 4, abs=0.03)


def test_a_leak_is_flagged():
    table = random_loans(0).assign(late=lambda t: t["y"] == "bad")
    assert rulekit.rank_features(table, target="y", bad="bad")["flag"].iloc[0] == "leak"


@pytest.mark.parametrize(("top", "n"), [("25%", 2), (0.5, 4), (3, 3), ("100%", 8), (1, 1)])
def test_top_keeps_the_best_columns(top, n):
    table = random_loans(3)
    best = rulekit.rank_features(table, target="y", bad="bad").index[:n]
    assert {column.name for column in learn(table, top=top).schema.columns} == set(best)
