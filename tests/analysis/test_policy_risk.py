"""A policy rule's risk is the smoothed bad rate of the loans that it decides."""

import json
from dataclasses import replace

import duckdb
import numpy as np
import pytest
from sheets import Editor
from sklearn.metrics import roc_auc_score

import rulekit
from rulekit import RulekitWarning
from rulekit.io.book_json import from_json, to_json
from rulekit.model.signoff import digest

POLICY = ["Records = 'yes' AND Seniority < 2", "Amount / Price > 95%"]
OUTCOME = {"target": "Status", "bad": "bad"}
SETTINGS = {**OUTCOME, "exclude": "Marital", "policy": POLICY, "max_rules": 6}


def decided_by(loans, limit=2):
    first = (loans["Records"] == "yes") & (loans["Seniority"] < limit)
    return first, ~first & (loans["Amount"] / loans["Price"] > 0.95)


def risks_by_hand(loans, groups):
    """Twenty imagined loans at the portfolio's rate are added to each group."""
    is_bad = loans["Status"] == "bad"
    risks = [(is_bad[rows].sum() + 20 * is_bad.mean()) / (rows.sum() + 20) for rows in groups]
    return pytest.approx(risks, rel=1e-5)


def gini_of(loans, risks):
    return pytest.approx(2 * roc_auc_score(loans["Status"] == "bad", risks) - 1)


@pytest.fixture(scope="module")
def book(loans):
    return rulekit.learn(loans, **SETTINGS)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points", "scorecard"])
def test_each_kind_of_book_counts_it_and_measures_by_it(loans, kind):
    book = rulekit.learn(loans, kind=kind, **SETTINGS)
    assert [rule.risk for rule in book.overrides] == risks_by_hand(loans, decided_by(loans))
    assert book.default.risk == pytest.approx((loans["Status"] == "bad").mean(), rel=1e-5)
    answers = book.apply(loans)
    for rule, rows in zip(book.overrides, decided_by(loans), strict=True):
        assert set(answers["risk"][rows]) == {rule.risk}
        assert "risk" not in rule.reason
    if book.scale:
        without = replace(book, overrides=(), samples={}).apply(loans)
        assert answers["score"].equals(without["score"])
    metrics = rulekit.evaluate(book, train=loans).metrics
    assert metrics["gini"].iloc[0] == gini_of(loans, answers["risk"])


@pytest.mark.slow
def test_an_engine_counts_it_alike(loans):
    connection = duckdb.connect()
    connection.from_df(loans).create("loans")
    book = rulekit.learn(rulekit.DatabaseTable(connection, "loans"), **SETTINGS)
    assert [rule.risk for rule in book.overrides] == risks_by_hand(loans, decided_by(loans))


def test_a_policy_alone_has_a_gini(loans, book):
    alone = rulekit.backtest(POLICY, loans, **OUTCOME).book
    first, second = decided_by(loans)
    risks = [rule.risk for rule in (*alone.overrides, *alone.rules)]
    assert risks == risks_by_hand(loans, [first, second, ~first & ~second])
    gini = gini_of(loans, np.select([first, second], [2, 1], 0))
    assert rulekit.compare(alone, book, data=loans).summary["gini"].iloc[0] == gini


def test_shaping_leaves_it(loans, book):
    editor = rulekit.TreeEditor(book, train=loans)
    editor.prune(0)
    assert editor.book.overrides == book.overrides


def test_an_edited_rule_has_the_portfolios_risk_until_it_is_counted(loans, book, tmp_path):
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.find("P1", "Seniority")["value"] = 6
    edited = rulekit.load(editor.save())
    assert [rule.risk for rule in edited.overrides] == [book.default.risk, book.overrides[1].risk]
    with pytest.warns(RulekitWarning, match="The risk of P1 is only the portfolio's"):
        before = edited.apply(loans)
    counted = rulekit.recount(edited, loans)
    assert [rule.risk for rule in counted.overrides] == risks_by_hand(loans, decided_by(loans, 6))
    assert counted.apply(loans)["decision"].equals(before["decision"])


def test_an_approving_rule_takes_no_term_by_its_risk(loans):
    policy = [{"when": "Seniority > 20", "decision": "approve"}]
    terms = {"limit": {"50%": 900, "approve": 100}}
    book = rulekit.learn(loans, **SETTINGS | {"policy": policy, "terms": terms})
    assert book.overrides[0].risk < 0.5 and book.overrides[0].terms["limit"] == 100


def test_a_signature_covers_it_unless_it_was_given_before_there_was_one(loans, book):
    saved = json.loads(to_json(replace(book, signoff={"approved_by": "The committee"})))
    saved["overrides"][0]["risk"] = 0.01
    with pytest.warns(RulekitWarning, match="sign-off was dropped"):
        assert from_json(json.dumps(saved)).signoff_lapsed

    for rule in saved["overrides"]:
        del rule["risk"]
    overrides = [replace(rule, risk=None) for rule in book.overrides]
    content = [book.kind, book.schema, None, overrides, book.rules, [], [book.default]]
    saved["signature"]["content"] = digest(content)
    earlier = from_json(json.dumps(saved))
    assert earlier.overrides == book.overrides
    for kept in (earlier, from_json(to_json(earlier)), rulekit.recount(earlier, loans)):
        assert kept.signoff["approved_by"] == "The committee"
