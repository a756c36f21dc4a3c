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
    ranked = rulekit.rank_features(
        table, target="Survived", bad=0, categorical=["Pclass"], keep=["Sex"]
    )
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


@pytest.mark.slow
@pytest.mark.parametrize(("top", "n"), [("25%", 2), (0.5, 4), (3, 3), ("100%", 8), (1, 1)])
def test_top_keeps_the_best_columns(top, n):
    table = random_loans(3)
    best = rulekit.rank_features(table, target="y", bad="bad").index[:n]
    assert {column.name for column in learn(table, top=top).schema.columns} == set(best)


SMALL_LEAKS = {
    "an amount": lambda leaks, noise: np.where(leaks, 1 + noise, 0),
    "a negative amount": lambda leaks, noise: np.where(leaks, -1 - noise, 0),
    "filled": lambda leaks, noise: np.where(leaks, noise, np.nan),
    "blank": lambda leaks, noise: np.where(leaks, np.nan, noise),
    "a level": lambda leaks, noise: np.where(leaks, "x", np.where(noise < 0.5, "a", "b")),
    "rare levels": lambda leaks, noise: np.where(leaks, (noise * 40).astype(int).astype(str), "no"),
    "a code between others": lambda leaks, noise: np.where(leaks, 2, np.where(noise < 0.5, 1, 3)),
    "a code beside amounts": lambda leaks, noise: np.where(leaks, -1, noise),
    "the far end": lambda leaks, noise: noise + leaks,
}


@pytest.mark.slow
@pytest.mark.parametrize("shape", SMALL_LEAKS)
@pytest.mark.parametrize(("n_rows", "n_leaking"), [(4000, 160), (4000, 32), (70_000, 200)])
def test_a_small_leak_is_flagged_and_put_on_the_first_page(shape, n_rows, n_leaking):
    random = np.random.default_rng(n_leaking)
    is_bad = np.arange(n_rows) % 4 == 0
    leaks = np.isin(range(n_rows), random.choice(np.flatnonzero(is_bad), n_leaking, replace=False))
    leaks[1] = True  # one good loan among them
    sound = random.normal(is_bad * 1.5, 1)  # strong enough for its far end to be purely bad
    leaking = SMALL_LEAKS[shape](leaks, random.random(n_rows))
    table = pd.DataFrame({"sound": sound, "after": leaking, "y": np.where(is_bad, "bad", "good")})
    ranked = rulekit.rank_features(table, target="y", bad="bad")
    assert ranked["flag"].to_dict() == {"sound": "", "after": "leak"}
    if shape == "an amount":
        assert ranked["iv"]["after"] > 0.03
    assert any('"after" predicts' in each for each in rulekit.evaluate(learn(table)).warnings)


@pytest.mark.slow
def test_a_leak_is_judged_by_weight_and_chance_is_no_leak():
    table = pd.DataFrame({"x": [0, 0, 1], "y": ["good", "bad", "bad"], "n": [900, 100, 8]})
    assert learn(table, weight="n", weights_are_counts=True).provenance.suspicious == ("x",)
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.geometric(0.9, (1000, 200))).add_prefix("x")
    noise["y"] = random.choice(["good", "bad"], 1000)
    assert learn(noise, max_rules=2).provenance.suspicious == ()
