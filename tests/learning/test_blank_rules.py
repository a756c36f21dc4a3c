"""With `blanks="refer"`, no applicant is approved on a blank."""

import sqlite3
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
from slowness import slow_except
from tables import learn

import rulekit
from rulekit import RulekitError

pytestmark = pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")


def make_loans(n_rows=2000):
    """Those who state no income or home are the safest, so a book would gladly approve them."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "income": random.integers(20, 200, n_rows).astype(float),
            "debt": random.integers(0, 100, n_rows).astype(float),
            "home": random.choice(["own", "rent"], n_rows),
        }
    )
    log_odds = -table["income"] / 50 + table["debt"] / 40 + (table["home"] == "rent") - 1
    no_income, no_home = random.random((2, n_rows)) < 0.1
    is_bad = random.random(n_rows) < np.where(
        no_income | no_home, 0.01, 1 / (1 + np.exp(-log_odds))
    )
    return table.assign(
        income=table["income"].mask(no_income),
        home=table["home"].mask(no_home),
        y=np.where(is_bad, "bad", "good"),
    )


LOANS = make_loans()
COLUMNS = {"income", "debt", "home"}


def approved_when_blank(book, loans=LOANS):
    return {
        name
        for name in COLUMNS
        if (book.apply(loans.assign(**{name: None}))["decision"] == "approve").any()
    }


@pytest.mark.parametrize("kind", slow_except(["tree"], ["tree", "list", "points", "scorecard"]))
def test_no_kind_of_book_approves_on_a_blank(kind):
    free = learn(LOANS, kind=kind)
    assert approved_when_blank(free) >= {"income", "home"}
    book = learn(LOANS, kind=kind, blanks="refer")
    assert book.cutoffs == free.cutoffs
    assert approved_when_blank(book) == set()

    answers = book.apply(LOANS)
    assert (answers["decision"] == "approve").mean() > 0.2
    assert (answers["rule"] == "BLANK1").equals(LOANS["income"].isna())
    assert (answers["rule"] == "BLANK2").equals(LOANS["home"].isna() & LOANS["income"].notna())


@pytest.mark.parametrize(
    "blanks, approved",
    [
        ({"income": "refer"}, {"home"}),
        ({"ho*": "refer"}, {"income"}),
        ({"*": "refer", "home": "learn"}, {"home"}),
    ],
)
def test_some_columns_are_named(blanks, approved):
    assert approved_when_blank(learn(LOANS, blanks=blanks)) - {"debt"} == approved


def test_a_column_with_no_bearing_refers_only_if_it_is_named():
    loans = LOANS.assign(pets=np.resize([0, 1, 2, np.nan], len(LOANS)))
    applicants = loans.assign(pets=None)
    for blanks, approves in ("refer", True), ({"pets": "refer"}, False):
        book = learn(loans, blanks=blanks, max_rules=6)
        assert (book.apply(applicants)["decision"] == "approve").any() == approves


def test_the_cutoffs_start_from_the_bad_rate_of_all_who_pass_the_written_rules():
    loans = LOANS.assign(n=1 + LOANS.index % 3)
    book = learn(loans, blanks="refer", policy=["debt > 90"], weight="n", max_rules=6)
    passing = loans[loans["debt"] <= 90]
    rate = np.average(passing["y"] == "bad", weights=passing["n"])
    assert book.cutoffs.approve == pytest.approx(rate, rel=1e-5)
    assert all((rule.decision == "approve") == (rule.risk <= rate) for rule in book.rules)


def test_the_cutoffs_of_a_book_that_explains_a_score_stay_too():
    loans = LOANS.assign(y=(0.01 + LOANS["debt"] / 200).mask(LOANS["income"].isna(), 0.9))
    options = {"guide": "y", "guide_high": "risky", "max_rules": 4}
    book = rulekit.learn(loans, **options, blanks={"income": "refer"})
    assert book.cutoffs == rulekit.learn(loans, **options).cutoffs


@pytest.mark.parametrize("pets", [[0, 1, 2, np.nan], [0, 1, 2]])
def test_a_column_that_only_a_written_rule_tests_is_covered(pets):
    loans = LOANS.assign(pets=np.resize(pets, len(LOANS)))
    book = learn(loans, blanks="refer", policy=["pets > 1 AND pets IS NOT NULL"], max_rules=4)
    assert "approve" in set(book.apply(loans)["decision"])
    assert "approve" not in set(book.apply(loans.assign(pets=None))["decision"])


def test_a_written_rule_may_decline_a_blank_but_not_approve_it():
    policy = ["debt > 90", {"when": "debt < 10", "decision": "approve", "if_blank": "pass"}]
    book = learn(LOANS, blanks="refer", policy=policy)
    applicants = pd.DataFrame({"debt": [95, 5, 5], "income": [None, None, 30], "home": "own"})
    assert book.apply(applicants)["decision"].tolist() == ["decline", "refer", "approve"]


@pytest.mark.parametrize("exclude", [(), ("income",)])
def test_a_ratio_is_blank_when_a_part_is_or_it_divides_by_zero(exclude):
    loans = LOANS.assign(debt=LOANS["debt"].mask(LOANS.index % 9 == 0, 0))
    book = learn(loans, blanks="refer", derive={"cover": "income / debt"}, exclude=exclude)
    assert "cover" in book.tested_columns
    assert approved_when_blank(book, loans) == set()
    assert set(book.apply(loans.assign(debt=0))["decision"]) == {"refer"}


def test_an_excluded_column_that_the_policy_tests_is_still_said_to_be_excluded():
    policy = [{"when": "income < 22", "if_blank": "pass"}]
    book = learn(LOANS, blanks="refer", exclude=["income"], policy=policy)
    assert book.provenance.left_out == {"income": "excluded"}


def test_cutoffs_shaping_and_the_brief_keep_the_referrals():
    book = learn(LOANS, blanks="refer", max_rules=6)
    editor = rulekit.TreeEditor(book, train=LOANS)
    editor.prune(0)
    editor.split(0, "income", at=100)
    for rule in editor.book.rules:
        editor.decide(rule.id, "approve")
    shaped_again = learn(LOANS, blanks="refer", max_rules=6, shaping=editor.steps)
    assert shaped_again.rules == editor.book.rules
    assert shaped_again.cutoffs == editor.book.cutoffs == learn(LOANS, max_rules=6).cutoffs

    generous = rulekit.set_cutoffs(book, approval_rate=0.75)
    for each in generous, editor.book, shaped_again, rulekit.simplify(book):
        assert (each.apply(LOANS)["decision"] == "approve").any()
        assert approved_when_blank(each) == set()


def test_a_table_in_a_database_gives_the_same_rules():
    with closing(sqlite3.connect(":memory:")) as connection:
        LOANS.to_sql("loans", connection, index=False)
        book = learn(rulekit.DatabaseTable(connection, "loans"), blanks="refer", max_rules=6)
    assert book.all_rules == learn(LOANS, blanks="refer", max_rules=6).all_rules


@pytest.mark.slow
def test_tuning_judges_books_that_refer():
    """Debt tells who goes bad only among those with no income, and one rule takes all of them."""
    is_bad = np.where(LOANS["income"].isna(), LOANS["debt"] >= 90, LOANS.index % 10 == 0)
    loans = LOANS.assign(y=np.where(is_bad, "bad", "good"))[["income", "debt", "y"]]
    options = {"target": "y", "bad": "bad", "grid": {"max_rules": [4]}, "folds": 2}
    free, referring = (
        rulekit.tune(loans, **options, blanks=blanks).results["gini"].max()
        for blanks in ("learn", {"income": "refer"})
    )
    assert referring < 0.05 < 0.1 < free


@pytest.mark.slow
@pytest.mark.parametrize("flag, approved", [("refer", set()), ("income=refer", {"home"})])
def test_the_flag_is_kept_in_the_settings_and_a_rebuild_gives_the_book_again(
    run, tmp_path, flag, approved
):
    file, out = tmp_path / "loans.csv", tmp_path / "out"
    LOANS.to_csv(file, index=False)
    flags = "--target", "y", "--bad", "bad", "--blanks", flag, "--out", out
    assert run("build", file, *flags).status == 0
    first = rulekit.load(out / "book.json")
    assert run("build", file, "--config", out / "settings.toml", "--out", out).status == 0
    for name in "book.json", "rulebook.xlsx":
        book = rulekit.load(out / name)
        assert book.apply(LOANS).equals(first.apply(LOANS))
        assert approved_when_blank(book) - {"debt"} == approved


@pytest.mark.parametrize(
    "loans, options, message",
    [
        (LOANS, {"exclude": ["income"]}, '"income", which is not learned from'),
        (LOANS, {"policy": [{"when": "debt > 90", "id": "BLANK1"}]}, "ids such as BLANK1"),
        (LOANS[LOANS.isna().any(axis=1)], {}, "Every row has a blank"),
    ],
)
def test_what_cannot_be_done_is_refused(loans, options, message):
    with pytest.raises(RulekitError, match=message):
        learn(loans, blanks={"income": "refer", "home": "refer"}, **options)
