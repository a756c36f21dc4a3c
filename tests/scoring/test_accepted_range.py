"""A number far from training is referred, and a file in other units is refused."""

import json
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from tables import EXAMPLE, learn

import rulekit
from rulekit import RulekitError
from rulekit._utils.thresholds import with_room


def usage_loans(places=0, n_rows=2000):
    """Usage runs from 0 to 100, and loans over 70 go bad."""
    usage = np.round(np.random.default_rng(0).uniform(0, 100, n_rows), places)
    return pd.DataFrame({"util": usage, "y": np.where(usage > 70, "bad", "good")})


def decisions(book, **columns):
    return list(book.apply(pd.DataFrame(columns))["decision"])


@pytest.fixture
def score(run, tmp_path):
    def call(book, table, *flags):
        rulekit.save(book, tmp_path / "book.json", force=True)
        table.to_csv(tmp_path / "new.csv", index=False)
        out = tmp_path / "scored.csv"
        out.unlink(missing_ok=True)
        done = run("score", tmp_path / "book.json", tmp_path / "new.csv", "--out", out, *flags)
        return done, pd.read_csv(out) if out.exists() else None

    return call


@pytest.mark.parametrize(
    ("extent", "accepted"),
    [
        ((6, 1000), (0.6, 2000)),
        ((0, 100), (0, 200)),
        ((10, 70), (1, 130)),
        ((0.003, 1), (0, 2)),
        ((0.1, 0.3), (0.01, 0.5)),
        ((-20, 50), (-90, 120)),
        ((0, 0), (0, 1)),
    ],
)
def test_the_range_leaves_room_around_training(extent, accepted):
    assert with_room(*extent) == accepted


def test_a_number_outside_the_range_is_referred_with_a_note():
    book = learn(usage_loans())
    answers = book.apply(pd.DataFrame({"util": [0, 200, 200.5, -1, math.inf]}))
    assert list(answers["decision"]) == ["approve", "decline", "refer", "refer", "refer"]
    assert answers["note"][2] == "util is 200.5, and the book accepts only 0 to 200."
    assert book.decide({"util": -1})["rule"] == "DEFAULT"


def test_a_bare_percentage_is_referred_though_the_book_never_saw_the_file(tmp_path):
    loans = usage_loans()
    loans["y"] = np.where(loans["util"] < 10, "bad", "good")
    loans.assign(util=loans["util"].map("{:.0f}%".format)).to_csv(tmp_path / "a.csv", index=False)
    for source in (None, tmp_path / "a.csv"):
        book = learn(rulekit.read_table(tmp_path / "a.csv"), source=source)
        assert decisions(book, util=[0.15, 15]) == ["approve", "refer"]


@pytest.mark.slow
def test_an_income_in_cents_is_never_newly_approved(book, loans):
    before, after = book.apply(loans), book.apply(loans.assign(Income=loans["Income"] * 100))
    tests_income = {r.id for r in book.rules if any(c.column == "Income" for c in r.conditions)}
    is_affected = before["rule"].isin(tests_income) & (loans["Income"] > 20)
    assert is_affected.sum() > 1000
    assert set(after["rule"][is_affected]) == {"DEFAULT"}


@pytest.mark.slow
def test_a_policy_rule_that_declines_still_declines():
    loans = usage_loans().assign(amount=np.arange(2000) % 900 + 100)
    policy = [{"when": "amount > 5000", "code": "K1"}, {"when": "util < 5", "decision": "approve"}]
    for book in (
        learn(loans, policy=policy),
        rulekit.backtest(policy, loans, target="y", bad="bad").book,
    ):
        new = pd.DataFrame({"amount": [90_000, 3000, 500, 500], "util": [3, 3, -3, 3]})
        answers = book.apply(new, reasons=True)
        assert list(answers["rule"]) == ["P1", "DEFAULT", "DEFAULT", "P2"]
        assert answers["reason_code_1"][0] == "K1"
        assert "unreachable" not in set(rulekit.check(book)["problem"])
    assert list(rulekit.explain(book, new.iloc[0]).conditions["holds"]) == [True]


def test_a_back_test_counts_a_knock_out_beyond_the_range():
    loans = usage_loans()
    later = loans.assign(util=loans["util"].mask(loans.index < 7, 900))
    tested = rulekit.backtest(["util > 70"], loans, target="y", bad="bad", test=later)
    assert tested.rules["test_hits"][0] == (later["util"] > 70).sum()


def test_check_finds_a_rule_that_no_accepted_number_meets():
    book = learn(usage_loans(), policy=[{"when": "util > 500", "decision": "refer"}])
    assert "outside the accepted range" in " ".join(rulekit.check(book)["message"])


def test_a_derived_column_is_unknown_if_a_part_is_outside_its_range():
    loans = usage_loans().assign(limit=np.arange(2000) % 50 + 50)
    book = learn(loans, policy=["util / limit > 1.5"], exclude=["limit"])
    assert decisions(book, util=[60, 60], limit=[50, 5000]) == ["approve", "refer"]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ({"util": (0, 100)}, ["refer", "refer", "refer"]),
        ({"util": (None, 1000)}, ["approve", "decline", "refer"]),
        ({"util": None}, ["approve", "decline", "decline"]),
        ({"*": "none"}, ["approve", "decline", "decline"]),
    ],
)
def test_a_setting_moves_or_removes_the_range(given, expected):
    assert decisions(learn(usage_loans(), accepted_range=given), util=[-5, 150, 5000]) == expected


def test_a_range_must_hold_the_training_loans():
    with pytest.raises(RulekitError, match="outside its `accepted_range=`"):
        learn(usage_loans(), accepted_range={"util": (0, 50)})
    with pytest.raises(RulekitError, match="lower limit"):
        learn(usage_loans(), accepted_range={"util": (100, 0)})


@pytest.mark.slow
def test_the_flag_is_saved_and_repeats(run, tmp_path):
    usage_loans().to_csv(tmp_path / "a.csv", index=False)
    given = ("--target", "y", "--bad", "bad", "--accepted-range", "util=0,none")
    assert run("build", tmp_path / "a.csv", *given, "--out", tmp_path / "a").status == 0
    assert (
        run("build", "--config", tmp_path / "a/settings.toml", "--out", tmp_path / "b").status == 0
    )
    first, second = ((tmp_path / each / "book.json").read_text() for each in "ab")
    assert first == second
    assert json.loads(first)["schema"]["columns"][0]["accepted_range"] == [0, None]


def test_an_infinity_in_training_is_accepted():
    loans = usage_loans()
    loans.loc[loans["util"] > 98, "util"] = math.inf
    assert decisions(learn(loans), util=[math.inf, -math.inf]) == ["decline", "refer"]


@pytest.mark.slow
def test_a_book_from_a_classifier_has_a_range():
    loans = usage_loans()
    X, y = loans[["util"]], loans["y"]
    book = rulekit.RuleBook.from_tree(rulekit.C45Classifier().fit(X, y), X, y, bad="bad")
    assert decisions(book, util=[50, -50]) == ["approve", "refer"]


@pytest.mark.slow
def test_explain_proposes_only_accepted_numbers():
    found = rulekit.explain(learn(usage_loans()), pd.Series({"util": 900}))
    assert found.decision == "refer"
    assert found.changes.iloc[0].astype(str).str.contains("at least 0 and at most 70").any()


@pytest.mark.parametrize("places", [0, 1, 2, 6])
def test_a_file_of_fractions_is_refused(places, score):
    loans = usage_loans(places)
    done, scored = score(learn(loans), loans.assign(util=loans["util"] / 100))
    assert (done.status, scored) == (2, None)
    assert '"util" seems to be in other units' in done.err and "--trust-units" in done.err


@pytest.mark.parametrize("places", [0, 1])
def test_a_few_fractions_in_a_file_are_referred(places, score):
    loans = usage_loans(places)
    done, scored = score(learn(loans), pd.DataFrame({"util": [0.72, 72, 7, 0]}))
    assert done.status == 0
    assert list(scored["decision"]) == ["refer", "decline", "approve", "approve"]
    assert scored["note"][0] == "util is 0.72, and training had no such fraction. Check its units."


def test_trusting_the_units_approves_no_strange_fraction(score):
    loans = usage_loans()
    done, scored = score(learn(loans), loans.assign(util=loans["util"] / 100), "--trust-units")
    assert done.status == 0 and "other units" in done.err
    assert set(scored["decision"][loans["util"].between(1, 99)]) == {"refer"}


@pytest.mark.parametrize("factor", [100, 12, 0.01])
@pytest.mark.slow
def test_the_example_is_refused_with_income_in_other_units(factor, book, loans, score):
    done, scored = score(book, loans.assign(Income=loans["Income"] * factor))
    assert (done.status, scored) == (2, None) and '"Income"' in done.err


def test_an_outlier_in_training_does_not_hide_a_change_of_units(score):
    loans = usage_loans()
    loans.loc[0, "util"] = 3e6
    assert score(learn(loans), loans.assign(util=loans["util"] * 100))[0].status == 2


def test_ordinary_drift_and_a_widened_range_are_not_refused(book, loans, score):
    assert score(book, loans.assign(Income=loans["Income"] * 2))[0].status == 0
    usage = usage_loans()
    wide = learn(usage, accepted_range={"util": (0, 10_000)})
    assert score(wide, usage.assign(util=usage["util"] * 100))[0].status == 0


def test_read_table_refuses_as_score_does(book, loans, tmp_path):
    loans.assign(Income=loans["Income"] * 100).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(RulekitError, match="other units"):
        rulekit.read_table(tmp_path / "a.csv", book=book)
    assert len(rulekit.read_table(tmp_path / "a.csv", book=book, trust_units=True)) == len(loans)
    assert len(rulekit.read_table(EXAMPLE, book=book)) == len(loans)


@pytest.mark.slow
def test_monitor_alerts_and_goes_on(run, tmp_path):
    loans = usage_loans(places=6)
    book, fractions = learn(loans), loans.assign(util=loans["util"] / 100)
    alerts = rulekit.monitor(book, fractions).alerts
    assert list(alerts.iloc[0][["kind", "subject"]]) == ["units", "util"]
    assert rulekit.monitor(book, loans).alerts.empty
    rulekit.save(book, tmp_path / "book.json")
    fractions.to_csv(tmp_path / "a.csv", index=False)
    done = run("monitor", tmp_path / "book.json", tmp_path / "a.csv")
    assert done.status == 1 and "other units" in done.out


def test_a_term_in_years_is_refused_though_each_number_is_accepted(loans, score):
    book = rulekit.learn(loans, target="Status", bad="bad", first_split="Time")
    done, _scored = score(book, loans.assign(Time=np.ceil(loans["Time"] / 12)))
    assert done.status == 2 and '"Time" seems to be in other units' in done.err


def test_one_fraction_in_seven_is_refused_where_each_would_be_decided(score):
    loans = usage_loans(places=6)
    mixed = loans.assign(util=loans["util"].mask(loans.index % 7 == 0, loans["util"] / 100))
    assert score(learn(loans), mixed)[0].status == 2


@pytest.mark.slow
def test_the_commonest_cause_of_referral_is_named_whatever_values_it_quotes(score):
    new = pd.DataFrame(
        {"id": range(209), "util": [None] * 3 + [0.1, 0.2, 0.3, 0.4, 0.5, 0.6] + [5] * 200}
    )
    assert "Most often: util is 0." in score(learn(usage_loans()), new)[0].err


def test_check_finds_a_gap_that_lies_between_a_code_and_a_cut():
    loans = usage_loans()
    loans.loc[:99, ["util", "y"]] = -9, "bad"
    book = learn(loans, special={"util": [-9]}, max_rules=2)
    edited = replace(book, rules=book.rules[:1], tree=(), samples={})
    [gap] = rulekit.check(edited).query("problem == 'gap'")["example"]
    assert 0 <= gap["util"] <= 70
