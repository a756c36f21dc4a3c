import numpy as np
import pandas as pd
import pytest
from scipy.stats import ks_2samp
from sklearn.metrics import accuracy_score, confusion_matrix, roc_auc_score
from tables import learn, random_loans

import rulekit
from rulekit.analysis.holdout import hold_out
from rulekit.export.pages.report import report_page


@pytest.mark.parametrize("seed", range(6))
def test_metrics_agree_with_scikit_learn_with_ties_and_weights(seed):
    table = random_loans(seed, 1200).assign(w=np.random.default_rng(seed).integers(1, 5, 1200))
    train, test = table[:800], table[800:]
    book = learn(train, weight="w")
    result, decided = rulekit.evaluate(book, test=test), book.apply(test)
    bad, weights, refused = test["y"] == "bad", test["w"], decided["decision"] != "approve"
    found = result.metrics.loc["test"]
    assert found["gini"] == pytest.approx(
        2 * roc_auc_score(bad, decided["risk"], sample_weight=weights) - 1
    )
    by_outcome = (decided["risk"][rows].repeat(weights[rows]) for rows in (bad, ~bad))
    assert found["ks"] == pytest.approx(ks_2samp(*by_outcome).statistic)
    assert found["accuracy"] == pytest.approx(accuracy_score(bad, refused, sample_weight=weights))
    assert found["approval_rate"] == pytest.approx(np.average(~refused, weights=weights))
    assert found["approved_bad_rate"] == pytest.approx(
        np.average(bad[~refused], weights=weights[~refused])
    )
    np.testing.assert_allclose(
        result.confusion.loc["test"].T, confusion_matrix(bad, refused, sample_weight=weights)
    )
    assert result.book.rules == book.rules


def test_a_rule_that_fails_in_the_holdout_is_flagged():
    train = pd.DataFrame({"x": [1] * 100 + [2] * 100, "y": ["good"] * 110 + ["bad"] * 90})
    test = train.assign(y=["bad"] * 70 + ["good"] * 42 + ["bad"] * 88)
    result = rulekit.evaluate(learn(train), test=test, samples={"again": train})
    checks = result.rules.set_index(["sample", "rule"])["check"]
    assert [checks["test", "R01"], checks["test", "R02"], checks["again", "R02"]] == [
        "holds",
        "fails",
        "holds",
    ]
    approvals, whole, gap = result.warnings[:3]
    assert "calls for another decision in R02 (approve, 70.0% bad)" in approvals
    assert "bad rate as a whole" in whole and "over ten points" in gap
    assert "time to go bad" not in whole
    [safer] = [
        warning
        for warning in rulekit.evaluate(learn(test), test=train).warnings
        if "bad rate as a whole" in warning
    ]
    assert "may not have had time to go bad" in safer


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_the_first_page_names_a_decline_that_fades_and_an_approval_that_sours(kind):
    train = pd.DataFrame({"x": [1] * 300 + [2] * 100, "y": ["good"] * 310 + ["bad"] * 90})
    book = learn(train, kind=kind)
    test = train.assign(y=["bad"] * 120 + ["good"] * 260 + ["bad"] * 20)
    result = rulekit.evaluate(book, test=test)
    approves, declines = book.apply(train)["rule"].iloc[[0, -1]]
    checks = result.rules.set_index(["sample", "rule"])["check"]["test"]
    assert (checks[approves], checks[declines]) == ("fails", "fails")
    page = report_page(result)
    assert f"{approves} (approve, 40.0% bad)" in page.warnings[0]
    assert f"{declines} (decline, 20.0% bad)" in page.warnings[0]
    assert page.headlines[-1].context.startswith("2 failed")


def test_the_holdout_is_seeded_and_stratified(loans):
    first, again, other = (hold_out(loans, "Status", 0.3, seed) for seed in (0, 0, 1))
    assert first.test.index.equals(again.test.index) and not first.test.index.equals(
        other.test.index
    )
    assert first.test["Status"].value_counts().to_dict() == {"good": 960, "bad": 376}
    assert sorted([*first.train.index, *first.test.index]) == list(loans.index)


def test_a_split_by_date_keeps_each_day_together():
    table = random_loans(0).assign(
        day=pd.to_datetime("2025-01-01") + pd.to_timedelta(np.arange(600) % 10, "D")
    )
    rows = hold_out(table, "y", 0.3, 0, by="day")
    assert rows.train["day"].max() < rows.test["day"].min()
    assert len(rows.test) == 180


def test_a_sample_that_the_rules_cannot_place_is_named_on_the_first_page(book, loans):
    def is_named(rows):
        return any("No rule can decide" in w for w in rulekit.evaluate(book, test=rows).warnings)

    assert is_named(loans.assign(Records=loans["Records"].str.upper())) and not is_named(loans)
