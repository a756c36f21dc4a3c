"""Learning around written rules, and on derived columns."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sheets import Editor

import rulekit
from rulekit import RulekitError, export

POLICY = ["Age < 21 OR (Records = 'yes' AND ltv > 0.9)", "Marital = 'separated'"]
SETTINGS = {"target": "Status", "bad": "bad", "exclude": "Marital", "max_rules": 8}
LTV = {"ltv": "Amount / Price"}


def is_caught(loans):
    is_stretched = (loans["Records"] == "yes") & (loans["Amount"] / loans["Price"] > 0.9)
    return (loans["Age"] < 21) | is_stretched | (loans["Marital"] == "separated")


@pytest.fixture(scope="module")
def around(loans):
    return rulekit.learn(loans, policy=POLICY, derive=LTV, **SETTINGS)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_nobody_whom_the_policy_declines_is_approved(loans, kind, tmp_path):
    book = rulekit.learn(loans, policy=POLICY, derive=LTV, kind=kind, approval_rate=0.7, **SETTINGS)
    answers = book.apply(loans)
    assert (answers["rule"].isin(["P1", "P2"]) == is_caught(loans)).all()
    assert answers["decision"][is_caught(loans)].eq("decline").all()
    assert book.samples["train"].total.n_rows == len(loans)
    assert rulekit.check(book).empty
    rulekit.save(book, tmp_path / "book.json")
    assert rulekit.load(tmp_path / "book.json") == book == pickle.loads(pickle.dumps(book))


def test_the_tree_is_learned_on_those_who_pass(loans, around):
    passing = loans[~is_caught(loans) & loans["Marital"].notna()]
    floor = around.provenance.settings["min_samples_leaf"]
    with_ltv = passing.assign(ltv=(passing["Amount"] / passing["Price"]).round(9))
    alone = rulekit.learn(with_ltv, min_samples_leaf=floor, **SETTINGS)
    assert [rule.conditions for rule in around.rules] == [rule.conditions for rule in alone.rules]
    assert "ltv" not in around.used_columns and {"Amount", "Price"} <= set(around.used_columns)


def test_the_learner_splits_on_a_derived_column():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"a": random.integers(1, 1000, 2000), "b": random.integers(1, 1000, 2000)})
    table["y"] = np.where(table["a"] / table["b"] > 2, "bad", "good")
    book = rulekit.learn(table, target="y", bad="bad", derive={"r": "a / b"}, max_rules=2)
    applicants = pd.DataFrame({"a": [900, 100, 5], "b": [100, 900, 0], "r": 0})
    answers = book.apply(applicants)
    assert answers["decision"].tolist() == ["decline", "approve", "refer"]
    assert answers["note"][2].startswith("r cannot be calculated")
    with pytest.raises(RulekitError, match='no column "b"'):
        book.apply(applicants[["a", "r"]])


@pytest.mark.parametrize("setting", [{"protected": "Price"}, {"monotone": {"Price": "up"}}])
def test_a_ratio_does_not_get_round_a_setting_of_its_part(loans, setting):
    with pytest.raises(RulekitError, match='"ltv" is derived from "Price"'):
        rulekit.learn(loans, derive=LTV, **setting, **SETTINGS)


@pytest.mark.slow
def test_reasons_and_the_way_to_approval_follow_the_true_side(loans, around):
    applicants = loans[around.apply(loans)["rule"] == "P1"]
    reasons = around.apply(applicants, reasons=True)["reason_1"]
    assert (reasons == "Age is under 21").equals((applicants["Age"] < 21).rename("reason_1"))
    for position in range(8):
        explained = rulekit.explain(around, applicants.iloc[position], fixed="Records")
        assert explained.conditions["holds"].all()
        changed = explained.changes.set_index("column")["new_value"].to_dict()
        if changed:
            assert (
                around.apply(applicants[position:][:1].assign(**changed))["decision"].item()
                == "approve"
            )


@pytest.mark.slow
def test_every_analysis_takes_such_a_book(loans, around, tmp_path):
    result = rulekit.evaluate(
        around, train=loans[900:], test=loans[:900], resamples=2, boosted=True
    )
    export.to_html(result, tmp_path / "report.html")
    assert "calculated as Amount / Price" in (tmp_path / "report.html").read_text("utf-8")
    drifted = rulekit.monitor(around, loans.assign(Price=loans["Price"] * 3))
    assert "ltv" in set(drifted.alerts["subject"])
    assert rulekit.recount(around, loans).rules == around.rules
    looser = rulekit.learn(loans, policy=[POLICY[0].replace("21", "19")], derive=LTV, **SETTINGS)
    assert "Age is under 19 OR" in " ".join(rulekit.compare(around, looser).changes["change"])


def test_an_or_is_edited_in_the_workbook(loans, around, tmp_path):
    editor = Editor(around, tmp_path / "book.xlsx")
    assert rulekit.load(editor.save()) == around
    editor.find("P1", "ltv")["value"] = 0.5
    editor.add(rule="P1", or_group=3, field="Seniority", test="over", value=30)
    edited = rulekit.load(editor.save())
    assert edited.to_frame()["when"][0] == (
        "Age < 21 OR (Records = 'yes' AND ltv > 0.5) OR Seniority > 30"
    )
    applicants = loans[loans["Seniority"] > 28][list(edited.used_columns)].head(9)
    editor.paste(applicants)
    calculated = editor.calculate()
    assert ("Price", None) in [(row[0], row[5]) for row in calculated.rows("Applicant")]  # no hint
    sheet = calculated.table("Batch")
    assert sheet["Rule"][:9].tolist() == edited.apply(applicants)["rule"].tolist()
    assert sheet["Rule"][:9].nunique() > 1
    editor.add(rule="R01", or_group=2, field="Age", test="over", value=30)
    with pytest.raises(RulekitError, match="only a policy rule may have several Or groups"):
        rulekit.load(editor.save())
