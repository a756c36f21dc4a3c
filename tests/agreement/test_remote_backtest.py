"""A back-test in a database or in Spark gives the figures that it gives in memory."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from engines import on
from pandas.testing import assert_frame_equal

import rulekit
from rulekit import RulekitError
from rulekit.io.book_json import from_json, to_json

DATABASES = ("sqlite", "duckdb", "postgres")
FIGURES = ("rules", "summary", "overlap", "sweeps", "groups")
OUTCOME = {"target": "y", "bad": "Lost", "good": "Paid"}
EVERYTHING = OUTCOME | {
    "exposure": "amount",
    "loss_column": "lost",
    "weight": "w",
    "derive": {"share": "debt / income"},
    "special": {"age": [999, 998]},
    "categorical": ["branch"],
}
POLICY = [
    {"when": "income > 90 AND home = 'own'", "decision": "approve"},
    "age < 21 OR (SHARE >= 0.5 AND home <> 'own') OR age = 999",
    {"when": "amount / income > 10 OR age BETWEEN 60 AND 65", "if_blank": "pass"},
    {"when": "home IS NULL OR branch IN (1, 2.5) AND rate > 0.3", "decision": "refer"},
    "town = 'town 1' AND NOT rate <= 0.5",
    "age > 30 AND age < 20",
]


def past_loans(seed, n_rows=1300):
    """They have blanks, zero divisors, codes, a wide category and many values on thresholds."""
    random = np.random.default_rng(seed)

    def drawn(values):
        return pd.Series(random.choice(values, n_rows)).mask(random.random(n_rows) < 0.04)

    return pd.DataFrame(
        {
            "age": drawn([*range(18, 70), 999]),
            "income": drawn(range(0, 130, 10)),
            "debt": drawn(range(0, 50, 5)),
            "rate": random.random(n_rows),
            "home": drawn(["own", "rent", "with parents"]),
            "town": [f"town {n}" for n in random.zipf(1.5, n_rows)],
            "branch": drawn([1, 2.5, 3]),
            "amount": random.integers(0, 9, n_rows) * 100,
            "w": random.uniform(0, 3, n_rows),
            "opened": drawn(pd.date_range("2025-01-01", periods=80)),
            "y": drawn(["Paid", "Paid", "Lost", "Current"]),
            "lost": random.integers(0, 90, n_rows),
        }
    )


def assert_same(there, here, names=FIGURES):
    for name in names:
        assert_frame_equal(getattr(there, name), getattr(here, name), rtol=1e-9, obj=name)


@on(*DATABASES, "spark")
def test_every_figure_equals_that_in_memory(engine):
    train, test = past_loans(0), past_loans(1, 200).replace({"rent": "boat"})
    here = rulekit.backtest(POLICY, train, test=test, by="opened", **EVERYTHING)
    there = rulekit.backtest(
        POLICY, engine.remote(train), test=engine.remote(test), by="opened", **EVERYTHING
    )
    assert_same(there, here)
    assert repr(there) == repr(here) and here.rules["unknown"].any()
    # This is also `evaluate` on remote tables, with money and loans that are still open.
    book = from_json(to_json(there.book))
    assert_frame_equal(book.to_frame(), here.book.to_frame(), rtol=1e-9)
    assert_frame_equal(book.apply(test), here.book.apply(test))
    assert book.to_frame()["bad_exposure"].sum() == pytest.approx(here.summary["bad_exposure"][0])
    assert book.samples["train"].no_outcome == (~train["y"].isin(["Paid", "Lost"])).sum()
    for name, profile in book.profiles.items():
        known = train[train["y"].isin(["Paid", "Lost"])]
        bins = profile.bins(book.schema[name], book.schema.series_of(known)[name])
        weights = np.bincount(bins, known["w"], profile.n_bins)
        assert profile.shares == pytest.approx(weights / weights.sum(), abs=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("by", ["home", "branch", "amount"])
@on(*DATABASES)
def test_segments_with_no_outcomes(engine, by):
    table, policy = past_loans(2, 300), ["age < 30 OR debt > income", "home = 'rent'"]
    here, there = (rulekit.backtest(policy, each, by=by) for each in (table, engine.remote(table)))
    assert_same(there, here)


@on("duckdb", "postgres")
def test_labels_keep_their_types(engine):
    table = pd.DataFrame({"flag": [True, False] * 4, "code": list("12") * 4, "y": [0, 0, 0, 1] * 2})
    here, there = (
        rulekit.backtest(["flag", "code = '2'"], each, target="y", bad=1, by="flag")
        for each in (table, engine.remote(table))
    )
    assert_same(there, here)
    assert replace(there.book, provenance=here.book.provenance) == here.book


@pytest.fixture(scope="module")
def hundred_rules():
    table = past_loans(3, 300)
    policy = [
        f"age > {18 + n % 50} AND debt / income < {n / 200} OR rate < 0.01" for n in range(100)
    ]
    return table, policy, rulekit.backtest(policy, table, **OUTCOME)


@pytest.mark.slow
@on(*DATABASES)
def test_a_hundred_rules(engine, hundred_rules):
    table, policy, here = hundred_rules
    there = rulekit.backtest(policy, engine.remote(table), **OUTCOME)
    assert_same(there, here)
    assert there.book.samples == here.book.samples


@pytest.mark.slow
def test_one_table_may_be_in_memory(started):
    earlier, later, remote = past_loans(4, 200), past_loans(7, 200), started("sqlite").remote
    here = rulekit.backtest(POLICY, earlier, test=later, **EVERYTHING)
    for train, test in ((earlier, remote(later)), (remote(earlier), later)):
        assert_same(rulekit.backtest(POLICY, train, test=test, **EVERYTHING), here, ["rules"])


def test_a_percent_sign_on_whole_percentages_is_refused(started):
    with pytest.raises(rulekit.RulekitError, match="Write 40 or"):
        rulekit.backtest(["debt > 40%"], started("sqlite").remote(past_loans(4, 200)))


@pytest.mark.parametrize("rule", ["rate > 40", "age > 21 AND debt / amount > 40"])
def test_a_whole_percentage_on_fractions_is_refused(started, rule):
    with pytest.raises(rulekit.RulekitError, match="Write 40% or"):
        rulekit.backtest([rule], started("sqlite").remote(past_loans(4, 200).assign(amount=50)))


def test_only_counts_come_back(started):
    engine, sizes = started("sqlite"), []
    table = engine.remote(past_loans(5, 3000))
    engine.connection.row_factory = lambda _, row: sizes.append(1) or row
    try:
        rulekit.backtest(
            ["rate > 0.5", "age < 21"], table, exposure="amount", numeric="age", **OUTCOME
        )
    finally:
        engine.connection.row_factory = None
    assert 0 < len(sizes) < 40


@pytest.mark.slow
@on(*DATABASES)
def test_faults_get_clear_errors(engine):
    table = past_loans(6, 200)
    remote = engine.remote(table)
    faults = {
        'no column "agee"': (["agee > 1"], {}),
        "Did you mean 'rent'": (["home = 'Rent'"], {}),
        "holds dates": (["opened > 1"], {}),
        "never occurs": (["age > 1"], {"target": "y", "bad": "Gone"}),
        "from zero up": (["age > 1"], {"exposure": "debt"}),
        "at most 100 segments": (["age > 1"], {"by": "rate"}),
        'no column "age"': (
            ["age > 1"],
            {"test": engine.remote(past_loans(7).drop(columns="age"))},
        ),
    }
    for words, (policy, options) in faults.items():
        with pytest.raises(RulekitError, match=words):
            rulekit.backtest(policy, remote, **options).groups  # noqa: B018


def test_text_among_numbers_and_an_empty_table_are_refused(started):
    engine = started("sqlite")
    table = engine.remote(past_loans(7, 50))
    engine.connection.execute(f"""UPDATE "{table.name}" SET age = 'n/a' WHERE rowid = 1""")
    with pytest.raises(RulekitError, match='"n/a" among its numbers'):
        rulekit.backtest(["age < 21"], table)
    engine.connection.execute(f'DELETE FROM "{table.name}"')
    with pytest.raises(RulekitError, match="no rows"):
        rulekit.backtest(["age < 21"], table)


@pytest.mark.slow
@on(*DATABASES)
def test_evaluate_names_segments_as_in_memory(engine):
    table = past_loans(8, 200).assign(is_small=lambda loans: loans["amount"] < 300)
    book, remote = rulekit.backtest(POLICY, table, **EVERYTHING).book, engine.remote(table)
    for by in ["branch", "home"] if engine.dialect == "sqlite" else ["branch", "is_small"]:
        here, there = (rulekit.evaluate(book, test=each, by=by) for each in (table, remote))
        assert_frame_equal(there.by_month, here.by_month, rtol=1e-9)
