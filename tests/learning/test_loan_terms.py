"""Loan terms: how rules get them and keep them, and what their limits would have lent."""

import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit import RulekitError, RulekitWarning, TreeEditor, export, set_cutoffs, set_terms
from rulekit.io.book_json import from_json, to_json

OUTCOME = {"target": "Status", "bad": "bad", "exposure": "Amount", "loss_rate": 0.5}
TERMS = {
    "limit": {"approve": 800, "10%": 1500},
    "rate": {"approve": "12.9%", "10%": "8.9%"},
    "grade": {"approve": "B", "refer": "C", "10%": "A"},
}


@pytest.fixture(scope="module")
def tree(loans):
    return rulekit.learn(loans, max_rules=8, terms=TERMS, **OUTCOME)


@pytest.fixture(scope="module")
def points(loans):
    return rulekit.learn(loans, kind="points", max_rules=8, **OUTCOME)


def assert_follows_the_schedule(answers):
    is_safest, is_approved = answers["risk"] <= 0.1, answers["decision"] == "approve"
    assert 0 < is_safest.sum() < is_approved.sum() < len(answers)
    limits = np.select([is_safest, is_approved], [1500, 800], 0)
    assert list(answers["limit"].fillna(0)) == list(limits)
    assert set(answers["rate"][is_safest]) == {0.089}
    assert set(answers["grade"][answers["decision"] == "refer"]) == {"C"}
    assert answers["grade"][answers["decision"] == "decline"].isna().all()


def test_a_tree_gives_typed_terms_by_risk_and_decision(tree, loans):
    answers = tree.apply(loans)
    assert list(answers)[-5:] == ["reason", "grade", "limit", "rate", "note"]
    assert [str(answers[name].dtype) for name in TERMS] == ["Int64", "float64", "object"]
    assert_follows_the_schedule(answers)
    assert "GIVE grade A; limit 1500; rate 0.089" in str(tree)
    assert from_json(to_json(tree)) == tree == pickle.loads(pickle.dumps(tree))
    assert rulekit.learn(loans, **tree.provenance.settings) == tree


@pytest.mark.slow
def test_bands_are_divided_where_terms_change_and_no_decision_moves(points, loans):
    priced = set_terms(points, TERMS)
    answers = priced.apply(loans)
    assert [band.id for band in priced.bands] == ["B1", "B2", "B3", "B4"]
    assert_follows_the_schedule(answers)
    assert answers["decision"].equals(points.apply(loans)["decision"])
    counted = priced.to_frame().set_index("rule")["rows"]
    assert counted["B4"] == (answers["rule"] == "B4").sum()

    floor = priced.bands[-1].from_score + 9
    answers = set_terms(points, {"limit": {"approve": 1, floor: 2}}).apply(loans)
    assert list(answers["limit"].eq(2).fillna(False)) == list(answers["score"].fillna(0) >= floor)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "points"])
def test_the_schedule_follows_new_cutoffs(kind, tree, points, loans):
    book = tree if kind == "tree" else set_terms(points, TERMS)
    moved = set_cutoffs(book, max_bad_rate=0.2)
    assert not moved.apply(loans)["decision"].equals(book.apply(loans)["decision"])
    assert_follows_the_schedule(moved.apply(loans))


def test_the_schedule_follows_shaping(tree, loans):
    editor = TreeEditor(tree, train=loans)
    editor.prune(0)
    editor.grow(0, max_rules=12)
    assert_follows_the_schedule(editor.book.apply(loans))
    assert to_json(rulekit.learn(loans, **editor.book.provenance.settings)) == to_json(editor.book)


def test_a_term_set_by_hand_lasts_as_long_as_its_rules_decision(tree, loans):
    *others, safest = tree.rules
    book = replace(tree, rules=(*others, replace(safest, terms={**safest.terms, "limit": 7})))
    editor = TreeEditor(book, train=loans)
    editor.decide(others[0].id, "refer")
    assert editor.book.rules[-1].terms["limit"] == 7
    with pytest.warns(RulekitWarning, match=f"set by hand for {safest.id} were dropped"):
        editor.decide(safest.id, "decline")
    assert 7 not in editor.book.rules[-1].terms.values()


def test_a_rules_id_comes_first_and_an_empty_term_is_removed(tree):
    safest = tree.rules[-1].id
    book = set_terms(tree, {"limit": {"approve": 1, "10%": 2, safest.lower(): 3}, "grade": {}})
    assert book.rules[-1].terms == {"limit": 3, "rate": 0.089}
    assert list(book.provenance.settings["terms"]) == ["limit", "rate"]


def test_gaps_and_limits_on_declines_are_named(tree):
    with pytest.warns(RulekitWarning, match='approvals have no "limit"'):
        set_terms(tree, {"limit": {tree.rules[-1].id: 100}})
    with pytest.warns(RulekitWarning, match=f"over 100% in {tree.rules[-1].id}"):
        set_terms(tree, {"rate": {"approve": "14.9%", tree.rules[-1].id: 12.9}})
    with pytest.warns(RulekitWarning, match="declines come with a limit: R01"):
        set_terms(tree, {"limit": {"100%": 100}})


def test_a_risk_that_no_rule_is_within_is_named(tree, loans):
    terms = {"limit": {"approve": 800, "1%": 1500}}
    with pytest.warns(RulekitWarning, match='Nobody gets the "limit" for a risk up to 1%'):
        set_terms(tree, terms)
    with pytest.warns(RulekitWarning, match="Nobody gets"):
        rulekit.learn(loans, max_rules=2, terms=terms, **OUTCOME)


@pytest.mark.parametrize(
    ("terms", "message"),
    [
        ({"limit": 5000}, "must say whom"),
        ({"limit": {"aprove": 5}}, 'given for "aprove".*"approve"'),
        ({"limit": {600: 5}}, 'given for "600"'),
        ({"limit": {0.05: 5}}, 'such as "5%"'),
        ({"limit": {"approve": "5,000"}}, 'not the text "5,000"'),
        ({"limit": {"approve": -1}}, "from 0 up"),
        ({"rate": {"approve": 0.1, "refer": "high"}}, "one type"),
        ({"rate": {"approve": float("inf")}}, "must be under"),
        ({"guarantor": {"approve": True}}, 'such as "yes"'),
        ({"Risk": {"approve": 1}}, "has such an output"),
        ({"a b": {"approve": 1}}, "cannot name a term"),
        ({"Limit": {"approve": 1}}, "letter case"),
        ({"grade": {"approve": "A\nB"}}, "one line"),
    ],
)
def test_refusals(tree, terms, message):
    with pytest.raises(RulekitError, match=message):
        set_terms(tree, terms)


@pytest.mark.slow
def test_a_rule_that_adds_points_has_no_terms(points):
    first, *others = points.rules
    with pytest.raises(RulekitError, match="Give its terms to a band"):
        replace(points, rules=(replace(first, terms={"limit": 1}), *others))


def test_new_terms_end_a_sign_off(tree):
    signed = replace(tree, signoff={"approved_by": "Credit committee"})
    with pytest.warns(RulekitWarning, match="sign-off was dropped"):
        assert set_terms(signed, {"limit": {"approve": 9}}).signoff_lapsed


@pytest.mark.slow
def test_what_the_limits_would_have_lent_is_as_pandas_sums_it(tree, loans, tmp_path):
    answers = tree.apply(loans)
    approved = loans[answers["decision"] == "approve"]
    lent = np.minimum(approved["Amount"], answers["limit"][approved.index].astype(float))
    gone_bad = lent[approved["Status"] == "bad"].sum()
    assert lent.sum() < approved["Amount"].sum()

    result = rulekit.evaluate(tree, train=loans)
    totals = result.limits.set_index(["sample", "rule"]).sum()
    wanted = [lent.sum(), gone_bad, gone_bad / 2]
    names = ["limited_exposure", "limited_bad_exposure", "limited_loss"]
    assert list(totals[names]) == pytest.approx(wanted)
    export.to_html(result, tmp_path / "report.html")
    assert f"would lend {lent.sum():,.0f}, of" in (tmp_path / "report.html").read_text("utf-8")

    export.to_html(tree, tmp_path / "uncounted.html")
    assert "No loan is capped" in (tmp_path / "uncounted.html").read_text("utf-8")

    unlimited = set_terms(tree, {"limit": {}})
    comparison = rulekit.compare(unlimited, tree, data=loans)
    assert list(comparison.summary.loc["new", names]) == pytest.approx(wanted)
    assert comparison.summary.loc["old", "limited_exposure"] == approved["Amount"].sum()
    assert comparison.applicants.index.equals(approved.index)
    changes = comparison.changes.set_index("rule")["change"]
    assert changes[tree.rules[-1].id] == "limit was none, and is now 1500."


@pytest.mark.slow
def test_terms_from_a_settings_file_reach_the_scored_table(run, loans, tmp_path):
    loans.to_csv(tmp_path / "loans.csv", index=False)
    settings = tmp_path / "job.toml"
    settings.write_text(
        'data = "loans.csv"\nout = "out"\ntarget = "Status"\nbad = "bad"\nmax_rules = 4\n'
        '[terms.limit]\napprove = 800\n[terms.offer]\napprove = "=1+1"\n'
    )
    assert run("build", "--config", settings).status == 0
    for name in ("book.json", "rulebook.xlsx"):
        out = tmp_path / f"{name}.csv"
        run("score", tmp_path / "out" / name, tmp_path / "loans.csv", "--out", out)
        scored = pd.read_csv(out, dtype=str, keep_default_na=False)
        assert set(
            zip(scored["decision"] == "approve", scored["limit"], scored["offer"], strict=True)
        ) == {
            (True, "800", "'=1+1"),
            (False, "", ""),
        }
