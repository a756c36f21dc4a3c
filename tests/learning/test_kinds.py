"""Guided trees, lists and points."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from tables import learn, random_book, random_loans, two_groups

import rulekit
from rulekit import RulekitError, export

KINDS = [
    {"guide": "boosted"},
    {"kind": "list"},
    {"kind": "points"},
    {"kind": "list", "guide": "boosted"},
]


@pytest.fixture(scope="module")
def scored():
    """A vendor's score, high for safe, that is a plain function of two columns."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 10, (3000, 3)), columns=["a", "b", "noise"])
    table["score"] = 700 - 60 * (table["a"] > 6) - 40 * (table["b"] > 2) * (table["a"] > 3)
    chance = 1 / (1 + 30 * 2 ** ((table["score"] - 700) / 20))
    return table.assign(y=np.where(random.random(3000) < chance, "bad", "good"))


@pytest.mark.slow
@pytest.mark.parametrize("options", KINDS, ids=str)
def test_each_kind_is_a_book_like_any_other(options, tmp_path):
    table, new = random_loans(4), random_loans(4, 900)
    constraints = {"monotone": {"income": "down", "age": "up"}, "special": {"arrears": [-7, -9]}}
    book = learn(table, max_rules=10, **constraints, **options)
    assert len(book.rules) <= 10 and max(len(rule.conditions) for rule in book.rules) <= (
        3 if book.scale else 5
    )
    assert rulekit.check(book).empty
    observed = (table["y"] == "bad").groupby(book.apply(table)["rule"]).mean()
    assert book.to_frame().set_index("rule")["bad_rate"][observed.index].tolist() == pytest.approx(
        observed.tolist()
    )
    result = rulekit.evaluate(book, test=new)
    gini = 2 * roc_auc_score(new["y"] == "bad", book.apply(new)["risk"]) - 1
    assert result.metrics["gini"]["test"] == pytest.approx(gini)
    export.to_html(result, tmp_path / "report.html")
    export.to_excel(result, tmp_path / "book.xlsx")
    rulekit.save(result.book, tmp_path / "book.json")
    assert (
        rulekit.load(tmp_path / "book.xlsx") == rulekit.load(tmp_path / "book.json") == result.book
    )


@pytest.mark.slow
@pytest.mark.parametrize("options", KINDS, ids=str)
def test_tiny_and_featureless_tables(options):
    table = two_groups(1, 2)
    assert (
        learn(table, **options).apply(table)["decision"].tolist()
        == ["approve"] * 6 + ["decline"] * 4
    )
    assert len(learn(two_groups(1, 1), **options).rules) == 1


def test_the_search_finds_what_greed_misses():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 2, (4000, 3)), columns=["p", "q", "bait"])
    chance = 0.1 + 0.6 * (table["p"] ^ table["q"]) + 0.08 * table["bait"] + 0.03 * table["p"]
    table["y"] = np.where(random.random(4000) < chance, "bad", "good")
    assert learn(table, max_rules=4, guide=chance).used_columns == ("p", "q")
    assert "bait" in learn(table, max_rules=4, overgrow=1).used_columns


@pytest.mark.slow
def test_the_search_keeps_no_histogram_for_each_node_it_meets():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((400, 40))).add_prefix("x")
    scores = table.iloc[:, :12].sum(axis=1).to_numpy()
    rulekit.learn(table, guide=scores, guide_high="risky", max_rules=2)  # imports are not counted
    tracemalloc.start()
    rulekit.learn(table, guide=scores, guide_high="risky", max_rules=6)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    one_histogram = 2 * 40 * 65 * 8
    assert peak < 100 * one_histogram


def test_points_recover_a_planted_scorecard(scored):
    chance = 1 / (1 + 30 * 2 ** ((scored["score"] - 700) / 20))

    class Vendor:
        def predict_proba(self, table):
            return np.column_stack([1 - chance, chance])

    book = rulekit.learn(
        scored[["a", "b", "noise"]], kind="points", guide=Vendor(), scale_score=700, scale_odds=30
    )
    assert (book.apply(scored)["score"] == scored["score"]).all()
    assert [rule.points for rule in book.rules] == [-60, -40]


def test_scores_risks_bands_and_reasons_by_hand():
    book, table = learn(random_loans(2), kind="points", scale_double=40), random_loans(2)
    decided = book.apply(table).query("rule != 'DEFAULT'")
    np.testing.assert_allclose(
        decided["risk"], 1 / (1 + 50 * 2 ** ((decided["score"].astype(float) - 600) / 40))
    )
    assert ((decided["decision"] == "approve") == (decided["risk"] <= book.cutoffs.approve)).all()
    assert ((decided["decision"] == "decline") == (decided["risk"] >= book.cutoffs.decline)).all()
    costly = [rule.reason for rule in book.rules if rule.points < 0]
    named = decided["reason"][decided["decision"] == "decline"].str.split("; ")
    assert all(0 < len(each) <= 4 and sorted(each, key=costly.index) == each for each in named)
    assert decided["risk"].mean() == pytest.approx((table["y"] == "bad").mean(), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_list_is_shorter_and_ends_on_everyone_else(seed):
    tree, listed = random_book(seed), random_book(seed, kind="list")
    assert sum(len(r.conditions) for r in listed.rules) < sum(len(r.conditions) for r in tree.rules)
    assert not listed.rules[-1].conditions and listed.to_frame()["rows"].iloc[:-1].min() > 0
    assert rulekit.check(listed).empty


def test_knock_out_rules_keep_their_limits(loans):
    book = rulekit.learn(
        loans, target="Status", bad="bad", kind="list", min_lift=2, max_declined=0.1
    )
    frame, steps = book.to_frame().iloc[:-2], rulekit.evaluate(book).waterfall
    assert set(frame["decision"]) == {"decline"} and book.rules[-1].decision == "approve"
    assert frame["lift"].min() >= 2 and 0.05 < frame["coverage"].sum() <= 0.1
    left = loans[~book.apply(loans)["rule"].isin(frame["rule"])]
    assert steps["remaining_bad_rate"][len(frame) - 1] == pytest.approx(
        (left["Status"] == "bad").mean()
    )


@pytest.mark.slow
def test_a_safe_rule_is_never_a_knock_out(loans):
    book = rulekit.learn(loans, target="Status", bad="bad", kind="list", max_declined=0.9)
    assert book.to_frame().query("decision == 'decline'")["lift"].min() > 1


@pytest.mark.parametrize("rescale", [lambda s: s, lambda s: -s / 1000])
def test_a_score_of_any_scale_and_direction_is_explained(scored, rescale):
    table = scored.assign(score=rescale(scored["score"]))
    book = learn(table[:2000], guide="score")
    result = rulekit.evaluate(book, test=table[2000:])
    assert book.used_columns == ("a", "b")
    assert result.fidelity["correlation"]["test"] > 0.95 and result.fidelity["agreement"][
        "test"
    ] == pytest.approx(1)


def test_fidelity_is_spearmans_and_a_model_is_a_guide(loans):
    table = loans[["Seniority", "Amount", "Price", "Time", "Status"]]
    model = LogisticRegression(max_iter=500).fit(
        table[["Time", "Seniority", "Amount"]], table["Status"]
    )
    book = rulekit.learn(table[:3000], target="Status", bad="bad", guide=model, max_rules=8)
    test = table[3000:]
    chances = model.predict_proba(test[["Time", "Seniority", "Amount"]])[:, 0]
    found = rulekit.evaluate(book, test=test).fidelity.loc["test"]
    assert found["correlation"] == pytest.approx(
        spearmanr(chances, book.apply(test)["risk"])[0], abs=1e-5
    )
    assert found["guide_gini"] == pytest.approx(
        2 * roc_auc_score(test["Status"] == "bad", chances) - 1, abs=1e-5
    )


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_without_outcomes_no_bad_rate_is_shown(scored, kind, run, tmp_path):
    scored.drop(columns="y").to_csv(tmp_path / "a.csv", index=False)
    flags = [tmp_path / "a.csv", "--guide", "score", "--kind", kind, "--out", tmp_path]
    assert "--guide-high safe" in run("build", *flags).err
    done = run("build", *flags, "--guide-high", "safe")
    book = rulekit.load(tmp_path / "rulebook.xlsx")
    assert "went bad" not in done.out and book.to_frame()["bad_rate"].isna().all()
    assert spearmanr(book.apply(scored)["risk"], scored["score"])[0] < -0.95
    assert "Same decision" in (tmp_path / "report.html").read_text("utf-8")
    assert any("no chance of going bad" in each for each in rulekit.evaluate(book).warnings)


@pytest.mark.slow
def test_the_cost_of_readability(book, loans):
    held = loans.index % 3 == 0
    found = rulekit.evaluate(book, train=loans[~held], test=loans[held], boosted=True).metrics.loc[
        "test"
    ]
    assert found["gini"] + 0.03 < found["boosted_gini"] < 0.8


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"guide": np.arange(5)}, "5 scores, but the table has 600 rows"),
        ({"guide": np.r_[np.nan, np.arange(599)]}, "blank or not a number in 1 of the 600"),
        ({"guide": np.ones(600)}, "only one value"),
        ({"guide": "scor"}, 'no column "scor"'),
        ({"guide": LogisticRegression()}, "predict_proba failed"),
        ({"guide": 3}, "`guide=` must be"),
        ({"min_lift": 2}, 'only for `kind="list"`'),
        ({"kind": "points", "max_conditions": 4}, "at most 3"),
        ({"kind": "points", "bad": None}, "need a bad label"),
    ],
)
def test_a_wrong_guide_or_setting_is_named(options, message):
    with pytest.raises(RulekitError, match=message):
        learn(random_loans(0), **options)


def test_a_textbook_list_places_the_blanks_that_training_had():
    table = random_loans(4)
    table = table.assign(age=table["age"].mask(table.index % 4 == 0))[["age", "y"]]
    book = learn(table, preset="textbook", kind="list", max_rules=4)
    assert book.tested_columns and "DEFAULT" not in set(book.apply(table)["rule"])
