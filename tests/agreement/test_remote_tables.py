"""Tables that stay in a database or in Spark give the figures that pandas gives."""

import functools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from answers import applicants_for, assert_agrees, book_for
from engines import on
from live_trial import TRIAL, book_approving, live_records
from pandas.testing import assert_frame_equal
from tables import learn, random_loans

import rulekit
from rulekit import Interval, Rule, RulekitError
from rulekit.io.book_json import from_json, to_json

COUNTED = ("sqlite", "duckdb", "postgres", "spark")
YOUNG = Rule("P1", (Interval("age", high=25),), "bad", "decline", reason="Too young")


def later_loans(seed=1):
    table, random = random_loans(seed, 1500), np.random.default_rng(seed)
    days = pd.to_datetime("2025-01-01") + pd.to_timedelta(random.integers(0, 90, 1500), "D")
    return table.assign(
        y=table["y"].mask(table.index % 11 == 0),
        home=table["home"].mask(table.index % 50 == 0, "boat"),
        age=table["age"].mask(table.index % 70 == 0),
        opened=days.where(table.index % 100 > 0),
        w=random.uniform(0.5, 3, 1500),
        amount=random.integers(1, 100, 1500),
        lost=np.where(table["y"] == "bad", random.integers(0, 50, 1500), np.nan),
    )


@functools.cache
def weighted_book(kind):
    table = later_loans().drop(columns="opened")
    options = {"weight": "w", "exposure": "amount", "gain": 1, "loss": 2}
    options |= {"loss_rate": 0.4} if kind == "list" else {"loss_column": "lost"}
    table = table.drop(columns="lost") if kind == "list" else table
    book = learn(table, kind=kind, special={"arrears": [-7, -9]}, **options)
    saved = from_json(to_json(book))  # which has no live guide, as that needs rows
    return rulekit.recount(replace(saved, overrides=(YOUNG,), samples={}), table)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["tree", "list", "points"])
@on(*COUNTED)
def test_evaluation_and_monitoring_equal_those_of_pandas(engine, kind):
    book, table = weighted_book(kind), later_loans(2)
    remote = engine.remote(table)
    here, there = (rulekit.evaluate(book, test=each, by="opened") for each in (table, remote))
    for name in ("metrics", "rules", "strategy", "by_month"):
        assert_frame_equal(getattr(there, name), getattr(here, name), rtol=1e-9)
    assert there.book.samples["test"].no_outcome == table["y"].isna().sum()
    assert here.book.samples["test"].by_rule[book.overrides[0].id].n_rows > 0
    here, there = (rulekit.monitor(book, each, by="opened") for each in (table, remote))
    for name in ("summary", "stability", "rules", "quality", "bins", "alerts"):
        assert_frame_equal(getattr(there, name), getattr(here, name), rtol=1e-9)


@on(*COUNTED)
def test_plain_counts_are_exactly_equal(engine, book, loans):
    several = rulekit.learn(loans, target="Home", max_rules=6)
    remote = engine.remote(loans)
    for each in (book, several):
        here, there = (rulekit.evaluate(each, test=rows).book for rows in (loans, remote))
        assert there == here


def test_only_counts_come_back(started, book, loans):
    engine, sizes = started("sqlite"), []
    table = engine.remote(pd.concat([loans] * 3))
    engine.connection.row_factory = lambda _, row: sizes.append(1) or row
    try:
        rulekit.evaluate(book, test=table)
    finally:
        engine.connection.row_factory = None
    assert 0 < len(sizes) <= 2 * len(book.deciders)


@pytest.mark.slow
@on(*COUNTED)
def test_bad_tables_get_clear_errors(engine):
    book, table = weighted_book("tree"), later_loans()
    faults = {
        "no column": table.drop(columns="age"),
        "from zero up": table.assign(w=-1.0),
        "maybe": table.assign(y="maybe"),
        "has an outcome": table.assign(y=None),
    }
    for words, faulty in faults.items():
        with pytest.raises(RulekitError, match=words):
            rulekit.evaluate(book, test=engine.remote(faulty))
    with pytest.raises(RulekitError, match="need the rows"):
        rulekit.evaluate(book, test=engine.remote(table), protected="home")


def test_an_unknown_table_or_connection(started, book):
    with pytest.raises(RulekitError, match='could not read "nowhere"'):
        rulekit.monitor(book, rulekit.DatabaseTable(started("sqlite").connection, "nowhere"))
    with pytest.raises(RulekitError, match="DB-API"):
        rulekit.monitor(book, rulekit.DatabaseTable("loans.db", "loans"))
    untested = rulekit.DatabaseTable(started("sqlite").connection, "loans", dialect="mysql")
    with pytest.raises(RulekitError, match="cannot be counted"):
        rulekit.monitor(book, untested)


@pytest.mark.slow
@pytest.mark.parametrize("key", [None, "id"])
@on(*COUNTED)
def test_a_sample_is_seeded_and_stands_for_the_table(engine, key):
    random = np.random.default_rng(0)
    x = random.integers(0, 5, 20_000)
    table = pd.DataFrame({"x": x, "y": np.where(random.random(len(x)) < x / 100, "bad", "good")})
    table = table.assign(id=table.index) if key else table
    remote = engine.remote(table)
    sample = rulekit.draw_sample(remote, "y", rows=3000, key=key)
    assert 2800 < len(sample) < 3200
    assert (sample["y"] == "bad").sum() == (table["y"] == "bad").sum()
    weights = sample.groupby("y")["draw_weight"].sum()
    assert weights.to_dict() == pytest.approx(table["y"].value_counts().to_dict())
    assert np.average(sample["x"], weights=sample["draw_weight"]) == pytest.approx(2, abs=0.1)
    shuffled = engine.remote(table.sample(frac=1, random_state=1))
    assert_frame_equal(rulekit.draw_sample(shuffled, "y", rows=3000, key=key), sample)
    assert not rulekit.draw_sample(remote, "y", rows=3000, key=key, seed=1).equals(sample)
    book = learn(sample[["x", "y", "draw_weight"]], weight="draw_weight")
    counted = rulekit.evaluate(book, train=remote).book
    assert counted == rulekit.evaluate(book, train=table).book
    assert counted.samples["train"].total.n_rows == len(table)


@pytest.mark.xdist_group("spark")
@pytest.mark.parametrize("name", [2, 4, 8, "no bad label"])
def test_apply_on_a_spark_frame(started, name):
    spark, book = started("spark"), book_for(name)
    applicants = applicants_for(book)
    answers = book.apply(spark.remote(applicants), reasons=bool(book.reason_codes))
    assert answers.columns[: len(applicants.columns)] == list(applicants)
    assert_agrees(book, applicants, spark.collected(answers))
    assert book.apply(answers, prefix="new_").columns[-1] == "new_reason"


@pytest.mark.xdist_group("spark")
def test_spark_keeps_its_cache_and_gains_no_views(started, book, loans):
    spark = started("spark")
    frame, views = spark.remote(loans).cache(), spark.session.catalog.listTables()
    rulekit.evaluate(book, test=frame)
    assert frame.storageLevel.useMemory and spark.session.catalog.listTables() == views


def test_a_key_must_identify_a_row(started):
    remote = started("duckdb").remote(pd.DataFrame({"k": [1, 1, None, 2], "y": list("abab")}))
    with pytest.raises(RulekitError, match="a repeat in 2 rows"):
        rulekit.draw_sample(remote, "y", key="k")


def test_a_sample_of_padded_text_learns_what_the_query_reads(started):
    connection = started("postgres").connection
    connection.execute(
        "CREATE TEMPORARY TABLE padded AS SELECT CAST(y AS CHAR(8)) AS y, CAST(x AS CHAR(9)) AS x "
        "FROM (VALUES ('own', 'good'), ('rent', 'bad')) AS v (x, y), GENERATE_SERIES(1, 50)"
    )
    table = rulekit.DatabaseTable(connection, "padded")
    book = learn(rulekit.draw_sample(table, "y"), weight="draw_weight")
    assert rulekit.evaluate(book, train=table).book.to_frame()["coverage"].tolist() == [0.5, 0.5, 0]


@pytest.mark.slow
@pytest.mark.parametrize("are_counts", [False, True])
def test_monitoring_by_month_with_missing_amounts_equals_that_of_pandas(started, are_counts):
    book, table = weighted_book("tree"), later_loans(2)
    book = replace(book, schema=replace(book.schema, weights_are_counts=are_counts))
    table = table.assign(w=table["w"].round(), lost=table["lost"].mask(table.index % 7 == 0))
    table = table[table["age"] > 25]  # so that the override has no rows
    table = table.assign(amount=table["amount"].mask(table.index % 9 == 0))
    remote = started("sqlite").remote(table)
    here, there = (rulekit.monitor(book, each, by="opened") for each in (table, remote))
    assert there.rows_without_amount == here.rows_without_amount > 0
    assert_frame_equal(there.rules, here.rules, rtol=1e-9)


@pytest.mark.slow
@on(*COUNTED)
def test_overrides_and_a_challenger_equal_those_of_pandas(engine):
    for options in ({}, {"weights_are_counts": True}):
        champion, challenger = (book_approving(rate, weight="w", **options) for rate in (0.4, 0.85))
        table = live_records(champion, challenger, n_rows=1500)
        table["w"], table.loc[::40, "system"] = table.index % 3 + 1.0, "refer"
        here, there = (
            rulekit.monitor(champion, each, challenger=challenger, months_on_book="mob", **TRIAL)
            for each in (table, engine.remote(table))
        )
        assert_frame_equal(there.overrides, here.overrides, rtol=1e-9)
        assert_frame_equal(there.challenge.arms, here.challenge.arms, rtol=1e-9)
        assert_frame_equal(there.challenge.effect, here.challenge.effect, rtol=1e-9)
