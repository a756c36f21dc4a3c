import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from tables import learn, random_loans

import rulekit
from rulekit import RulekitError
from rulekit.analysis.tuning import CrossValidator
from rulekit.export.pages.tuning import tuning_page

FIXED = {"target": "y", "bad": "bad", "max_depth": None, "min_gain": 0, "min_samples_leaf": 10}


@pytest.mark.slow
def test_the_simplest_setting_near_the_best_is_chosen():
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.random((1500, 4)), columns=list("abcd"))
    chance = np.where((table["a"] > 0.5) & (table["b"] > 0.5), 0.8, 0.1)
    table["y"] = np.where(random.random(1500) < chance, "bad", "good")
    tuning = rulekit.tune(table, grid={"max_rules": [2, 3, 12]}, criterion="gain", **FIXED)
    assert tuning.settings == {"max_rules": 3}
    assert list(tuning.algorithms.index) == ["ID3", "C4.5", "CART", "Boosted"]
    assert tuning.learning_curve["rows"].tolist() == pytest.approx(
        [120, 300, 600, 900, 1200], abs=1
    )


@pytest.mark.slow
def test_its_figures_are_those_of_learn_on_the_same_folds():
    table = random_loans(0)
    tuning = rulekit.tune(table, folds=3, grid={"max_rules": [4, 9]}, **FIXED)
    ginis = []
    for fold in CrossValidator(table, FIXED).make_folds(3, None):
        train, test = table.iloc[fold.train], table.iloc[fold.test]
        assert abs((test["y"] == "bad").sum() - (table["y"] == "bad").sum() / 3) < 1
        risks = learn(train, max_rules=9, **FIXED).apply(test)["risk"]
        ginis.append(2 * roc_auc_score(test["y"] == "bad", risks) - 1)
    found = tuning.results.iloc[1]
    assert found["gini"] == pytest.approx(np.mean(ginis))
    assert found["standard_error"] == pytest.approx(np.std(ginis, ddof=1) / 3**0.5)


def test_time_ordered_folds_never_learn_from_the_future():
    days = pd.to_datetime("2025-01-01") + pd.to_timedelta(np.arange(600) % 12, "D")
    folds = CrossValidator(random_loans(0).assign(day=days), FIXED).make_folds(5, "day")
    assert [len(fold.train) for fold in folds] == [100, 200, 300, 400, 500]
    assert all(days[fold.train].max() < days[fold.test].min() for fold in folds)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"max_rule": [2]}}, 'Did you mean "max_rules"'),
        ({"grid": {"min_gain": [0.1]}}, "both fixed and in the grid"),
        ({"grid": {"max_rules": [-1]}}, "max_rules"),
        ({"folds": 1}, "folds"),
        ({"split_by": "home"}, "no dates"),
    ],
)
def test_wrong_options_are_named(options, message):
    with pytest.raises(RulekitError, match=message):
        rulekit.tune(random_loans(0), **FIXED, **options)


def test_books_that_share_their_work_score_as_those_that_share_none():
    table, options = random_loans(0), {"target": "y", "bad": "bad", "guide": "boosted"}
    sharing = CrossValidator(table, options)
    fold = sharing.make_folds(3, None)[0]
    limits = [{"max_depth": 2}, {"max_rules": 9}, {"max_conditions": 1}, {"min_gain": 0.02}]
    shared = [sharing.score_book(fold, each)["gini"] for each in limits]
    assert shared == [CrossValidator(table, options).score_book(fold, e)["gini"] for e in limits]
    assert len(set(shared)) == len(limits)


@pytest.mark.slow
@pytest.mark.parametrize("guide", ["boosted", "none"])
def test_the_finding_says_if_the_trees_were_not_those_of_learn(guide):
    options = FIXED | {"guide": guide, "grid": {"max_rules": [4]}}
    finding = tuning_page(rulekit.tune(random_loans(0), folds=2, **options)).finding
    assert ("without looking ahead" in finding) == (guide == "boosted")


@pytest.mark.usefixtures("default_guide")
@pytest.mark.parametrize(("guide", "varies_gain"), [("auto", False), ("none", True)])
def test_no_default_setting_switches_off_the_guide(guide, varies_gain):
    table = random_loans(300)
    grid = {"max_rules": [3], "max_depth": [2], "min_samples_leaf": [20]}
    tuning = rulekit.tune(table, target="y", bad="bad", guide=guide, grid=grid, folds=2)
    assert ("min_gain" in tuning.results) == varies_gain


def test_the_learning_curve_can_be_left_out():
    options = {"grid": {"max_rules": [2, 4]}, "folds": 2, **FIXED}
    whole, short = (
        rulekit.tune(random_loans(1), learning_curve=wanted, **options) for wanted in (True, False)
    )
    assert short.learning_curve.empty and len(whole.learning_curve) == 5
    pd.testing.assert_frame_equal(short.results, whole.results)
    blocks = [tuning_page(each).sections[0].blocks for each in (whole, short)]
    assert list(map(len, blocks)) == [3, 2]
