"""A customer's id is not learned from, and their rows stay on one side of every split."""

import shutil

import duckdb
import numpy as np
import pandas as pd
import pytest

import rulekit
from rulekit.analysis.evaluation import stability
from rulekit.analysis.holdout import hold_out
from rulekit.analysis.tuning import CrossValidator
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.learning.boosting import Booster
from rulekit.learning.preparing import prepare
from rulekit.learning.settings import Settings
from rulekit.workflow import parquet_build
from rulekit.workflow.job import Job

OUTCOME = {"target": "Status", "bad": "bad"}
FLAGS = ("--target", "Status", "--bad", "bad", "--max-rules", "8")
WHO = np.tile(np.arange(700), 6)
IS_UNNAMED = WHO % 25 < 3  # 12% of the customers
EMAILS = np.where(IS_UNNAMED, "not given", [f"c{each}@example.com" for each in WHO])


@pytest.fixture(scope="module")
def repeated(loans):
    """700 customers with six rows each, a month apart."""
    days = pd.to_timedelta(WHO + 30 * (np.arange(len(WHO)) // 700), "D")
    rows = loans.drop(columns="Marital").iloc[WHO].reset_index(drop=True)
    return rows.assign(opened=pd.Timestamp("2022-01-01") + days)


def learn(table, **options):
    return rulekit.learn(table, **OUTCOME, **{"max_rules": 8, **options})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("customer_id", WHO + 1000),
        ("ClientNo", np.where(IS_UNNAMED, -1, WHO)),
        ("email", EMAILS),
        ("contact", EMAILS),
        ("phone", np.where(IS_UNNAMED, "none", [f"555-{each:04}" for each in WHO])),
        ("account_number", [f"A{each}" for each in WHO]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_an_identifier_is_one_though_it_repeats(repeated, name, cells):
    table = repeated.assign(**{name: cells})
    book = learn(table)
    assert book.provenance.left_out[name] == "identifier"
    assert book.provenance.settings["group"] == name
    with duckdb.connect() as connection:
        connection.from_df(table).create("loans")
        assert learn(rulekit.DatabaseTable(connection, "loans")).rules == book.rules


def test_what_many_customers_share_is_no_customer(repeated):
    random = np.random.default_rng(0)
    common = np.minimum(random.zipf(1.3, 700), 400)[WHO]
    table = repeated.assign(
        town=[f"Town {each}" for each in common],
        employer_name=[f"Firm {each}" for each in common],
        branch_id=WHO % 200,
        product_code=WHO % 60,
        loan_no=random.geometric(0.15, len(WHO)),
        customer_income=random.integers(900, 9000, 700)[WHO],
        customer_code=WHO % 8,
        phone=np.where(WHO % 2, "Y", "N"),
    )
    provenance = learn(table).provenance
    assert provenance.left_out == {"opened": "date"} and "group" not in provenance.settings


def test_group_names_the_customer_and_keep_or_none_overrule(repeated):
    assert learn(repeated.assign(k=WHO), group="k").provenance.left_out["k"] == "identifier"
    table = repeated.assign(customer_id=WHO)
    kept = learn(table, keep=["customer_id"]).provenance
    assert "customer_id" in kept.columns and "group" not in kept.settings
    assert learn(table, group="none").provenance.left_out["customer_id"] == "identifier"
    with pytest.raises(RulekitError, match='no column "k" for `group=`'):
        learn(table, group="k")


def require_apart(train, test):
    """No named customer is on both sides, and those with no name are."""
    assert set(train["email"].str.lower()) & set(test["email"].str.lower()) == {"not given"}


@pytest.fixture(scope="module")
def emailed(repeated):
    return repeated.assign(email=np.where(np.arange(len(WHO)) < 700, np.char.upper(EMAILS), EMAILS))


@pytest.mark.slow
@pytest.mark.parametrize("by", [None, "opened"])
def test_a_hold_out_divides_no_customer_in_memory_or_on_disk(emailed, tmp_path, by):
    split = hold_out(emailed, "Status", 0.3, seed=0, by=by, group="email")
    emailed.to_parquet(path := tmp_path / "loans.parquet")
    options = Job.of("build", {"data": path, "split_by": by, **OUTCOME})
    with duckdb.connect() as connection:
        parquet_build._open(connection, path, "loans")
        options = options.grouped_by(parquet_build._customer_column(connection, options))
        assert parquet_build._split(connection, options) == split.recipe
        on_disk = [connection.table(name).df() for name in ("train", "test")]
    for train, test in ((split.train, split.test), on_disk):
        require_apart(train, test)
        assert len(train) + len(test) == 4200 and len(test) == pytest.approx(1260, rel=0.15)
        assert not by or test["opened"].min() == pd.Timestamp(split.recipe.since)


def test_customers_who_all_start_together_are_split_at_random(emailed):
    panel = emailed.assign(opened=np.arange(len(WHO)) // 700, email=WHO)
    with pytest.warns(RulekitWarning, match="split at random"):
        split = hold_out(panel, "Status", 0.3, seed=0, by="opened", group="email")
    assert split.recipe.origin == "random" and split.test["email"].nunique() == 210
    assert not split.test["email"].isin(split.train["email"]).any()


@pytest.mark.parametrize("by", [None, "opened"])
def test_no_fold_divides_a_customer(emailed, by):
    validator = CrossValidator(emailed, OUTCOME)
    folds = validator.make_folds(4, by)
    for fold in folds:
        require_apart(emailed.iloc[fold.train], emailed.iloc[fold.test])
    assert by or sorted(np.concatenate([fold.test for fold in folds])) == list(range(4200))


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--in-engine"]], ids=str)
def test_a_copy_of_the_training_file_is_refused_though_customers_repeat(
    run, repeated, tmp_path, flags
):
    def build(train, test=None):
        train.to_parquet(first := tmp_path / "train.parquet")
        second = tmp_path / "test.parquet"
        shutil.copy(first, second) if test is None else test.to_parquet(second)
        return run("build", first, *FLAGS, *flags, "--test", second, "--out", tmp_path / "out")

    named = repeated.assign(customer_id=WHO)
    for refused in (build(named), build(repeated), build(named, named[:500])):
        assert refused.status == 2 and "100% of its rows are also in the training" in refused.err
    assert build(named[WHO < 350], named[WHO >= 350]).status == 0


@pytest.mark.slow
def test_evaluate_refuses_training_rows_as_build_does(loans, book):
    for test in (loans, loans.sample(frac=1, random_state=0), loans[:900]):
        with pytest.raises(RulekitError, match="100% of its rows are also in the training"):
            rulekit.evaluate(book, train=loans, test=test)
    with pytest.raises(RulekitError, match="100% of its rows"):  # though the rules are coarse
        rulekit.evaluate(learn(loans, max_rules=2), train=loans, test=loans[:900])
    with pytest.raises(RulekitError, match="100% of its rows"):  # or an unused column differs
        rulekit.evaluate(learn(loans), train=loans.assign(n=[[1]] * 4454), test=loans.assign(n=0))


def test_returning_customers_in_a_later_sample_are_counted(loans):
    table = loans.assign(customer_id=loans.index // 2)
    train, test = (
        table[:3000],
        pd.concat([table[3000:3900], table[3900:4000].assign(customer_id=np.arange(100.0))]),
    )
    with pytest.warns(RulekitWarning, match='10.0% of the test rows have a "customer_id"'):
        rulekit.evaluate(learn(train), train=train, test=test)


def test_an_id_is_not_learned_from_for_want_of_other_columns(loans):
    table = loans.sort_values("Status")[["Status", "Marital"]].assign(id=range(len(loans)))
    assert learn(table).used_columns == ()


def test_rows_that_are_alike_by_chance_are_accepted(loans):
    coarse = loans[["Records", "Job", "Status"]]
    train, test = coarse[::2], coarse[1::2]
    result = rulekit.evaluate(learn(train), train=train, test=test)
    assert result.book.samples["test"].total.n_rows == len(train)


@pytest.mark.slow
def test_whatever_takes_a_hold_out_refuses_a_copy(repeated):
    table = repeated.assign(customer_id=WHO)
    book, copy = learn(table), table.copy()
    for use in (
        lambda: rulekit.backtest(["Records = 'yes'"], table, test=copy),
        lambda: rulekit.mine(table, test=copy, max_rules=1, **OUTCOME),
        lambda: rulekit.recount(book, table, test=copy),
        lambda: rulekit.TreeEditor(book, train=table, test=copy),
    ):
        with pytest.raises(RulekitError, match="100% of its rows are also in the training"):
            use()


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["--split-by", "opened", "--exclude", "email"]], ids=str)
def test_check_finds_the_hold_out_of_whole_customers_again(run, emailed, tmp_path, flags):
    emailed.to_csv(path := tmp_path / "loans.csv", index=False)
    assert (
        'Took "email" for the customer'
        in run("build", path, *FLAGS, *flags, "--out", tmp_path / "a").err
    )
    checked = run("check", tmp_path / "a/book.json", "--data", path, "--out", tmp_path / "b")
    built, again = (rulekit.load(tmp_path / name / "book.json") for name in "ab")
    assert checked.status == 0 and again.samples == built.samples
    assert built.provenance.holdout.group == "email"
    for output in (tmp_path / "a").glob("*.*"):
        assert b"@example.com" not in output.read_bytes().lower()


@pytest.fixture(scope="module")
def noise():
    """Six equal rows for each of 300 customers, whose outcomes nothing foretells."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(300, 5)).round(2), columns=list("abcde"))
    table = table.assign(Status=random.choice(["good", "bad"], 300), customer_id=table.index)
    return table.iloc[np.tile(np.arange(300), 6)].reset_index(drop=True)


@pytest.mark.slow
def test_the_guide_stops_before_it_knows_the_customers_by_heart(noise):
    def spread(**options):
        return Booster.of(prepare(noise, Settings.of(OUTCOME | options))).risks(noise).std()

    assert spread() < 0.2 and spread(group="none") > 0.4


def test_pruning_does_not_keep_rules_that_know_the_customers_by_heart(noise):
    options = {"preset": "textbook", "pruning": "holdout", "criterion": "gini", "max_rules": None}
    assert 3 * len(learn(noise, **options).rules) < len(learn(noise, **options, group="none").rules)


def test_a_bootstrap_sample_has_whole_customers(noise, monkeypatch):
    book, drawn = learn(noise), []
    monkeypatch.setattr(stability, "prepare", lambda rows, _settings: drawn.append(rows))
    monkeypatch.setattr(stability, "learn_prepared", lambda _prepared: book)
    rulekit.evaluate(book, train=noise, resamples=2)
    for rows in drawn:
        sizes = rows["customer_id"].value_counts()
        assert (sizes % 6 == 0).all() and len(sizes) == pytest.approx(300 * 0.632, rel=0.1)
    assert len(drawn) == 2
