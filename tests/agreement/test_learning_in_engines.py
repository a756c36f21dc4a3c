"""A table that stays in a database or in Spark gives the rules that it gives in memory."""

import os
import warnings

import numpy as np
import pandas as pd
import pytest
from engines import on
from pandas.testing import assert_frame_equal
from tables import random_loans

import rulekit
from rulekit import RulekitError, RulekitWarning
from rulekit.database import tables
from rulekit.io.book_json import from_json, to_json
from rulekit.learning.in_engine import engine_learner, survey
from rulekit.model.nodes import depths

ENGINES = ("sqlite", "duckdb", "postgres", "spark")
OUTCOME = {"target": "y", "bad": "bad"}
EVERYTHING = {
    "weight": "w",
    "exposure": "amount",
    "special": {"arrears": [-7, -9, -8]},
    "monotone": {"age": "down"},
    "bins": {"amount": [20, 50, 80]},
    "derive": {"spare": "price - amount"},
    "policy": ["age < 21 OR (home = 'rent' AND amount / price > 2.5)"],
    "approval_rate": 0.6,
}
CASES = {
    "classes": {"target": "grade", "bad": None, "min_gain": 0},
    "multiway": {"categorical_split": "multiway", "criterion": "gini", "exclude": "town"},
    "collapsed": {"pruning": "collapse", "class_weight": "balanced"},
    "steered": {"class_weight": "balanced", "first_split": "home", "max_depth": 3},
    "codes": {"categorical": ["arrears"], "exclude": ["town", "price"], "min_samples_leaf": 3},
    "counts": {"weight": "amount", "weights_are_counts": True, "good": "good"},
}


def loans_of(n_rows=1500, seed=0):
    table, random = random_loans(seed, n_rows), np.random.default_rng(seed)
    return table.assign(
        y=table["y"].mask(table.index % 11 == 0),
        age=table["age"].mask(table.index % 200 == 0),  # too few blanks to learn from
        w=random.uniform(0.2, 1.5, n_rows).round(2),
        amount=random.integers(1, 100, n_rows),
        price=random.uniform(20, 90, n_rows).astype("float32").round(1),
        opened=pd.Timestamp("2025-01-01") + pd.to_timedelta(table.index % 300, "D"),
        reference=[f"L{row:06}" for row in table.index],
    )


def as_numbers(table):
    return table.astype(dict.fromkeys(table.select_dtypes(["bool", "float32"]), float))


def learned(table, **options):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RulekitWarning)
        return rulekit.learn(table, **OUTCOME | options)


def assert_same_rules(there, here):
    assert len(here.rules) > 3
    assert there.all_rules == here.all_rules
    assert there.provenance.left_out == here.provenance.left_out
    assert_frame_equal(there.to_frame(), here.to_frame(), rtol=1e-9)
    assert there.samples["train"].no_outcome == here.samples["train"].no_outcome


@pytest.fixture
def queries(monkeypatch):
    """The result of every query that is sent to a database."""
    results, fetch = [], tables._DbApiTable.fetch
    monkeypatch.setattr(
        tables._DbApiTable, "fetch", lambda *given: results.append(fetch(*given)) or results[-1]
    )
    return results


@pytest.fixture
def scanned(monkeypatch):
    """No table is short enough for its codes to be fetched."""
    monkeypatch.setattr(engine_learner, "_MOST_ROWS_HELD", 0)


@pytest.fixture(params=["held", "scanned"])
def either_way(request):
    if request.param == "scanned":
        request.getfixturevalue("scanned")


@pytest.fixture
def long_from_2000_rows(monkeypatch):
    monkeypatch.setattr(survey, "SAMPLE_ROWS", 2000)
    monkeypatch.setattr(survey, "_LONG_TABLE_SAMPLE_ROWS", 600)


@pytest.mark.slow
@on(*ENGINES)
def test_the_example_with_default_settings(engine, loans, either_way):
    here, there = (learned(each, target="Status") for each in (loans, engine.remote(loans)))
    assert_same_rules(there, here)
    assert (there.schema, there.tree, there.profiles) == (here.schema, here.tree, here.profiles)
    assert from_json(to_json(there)) == there


@pytest.mark.slow
@on(*ENGINES)
def test_weights_codes_bins_formulas_and_a_policy_together(engine, either_way):
    table, options = loans_of(), EVERYTHING | {"max_rules": 8, "overgrow": 2}
    if engine.dialect == "sqlite":  # which has no booleans, and no floats of four bytes
        table = as_numbers(table)
    assert_same_rules(learned(engine.remote(table), **options), learned(table, **options))


@on("spark")
def test_spark_bins_as_memory_does_with_no_cache(engine, monkeypatch, either_way):
    """Serverless compute has only Spark Connect's interface, and refuses every kind of cache."""
    random = np.random.default_rng(0)
    x = random.choice([-np.inf, -9, np.nan, *np.arange(-3, 3, 0.1).round(1), np.inf], 900)
    is_bad = random.random(900) < np.where(np.abs(x) > 1, 0.6, 0.1)
    table = pd.DataFrame({"x": x, "y": np.where(is_bad, "bad", "good")})
    frame = engine.remote(table)
    for name in ("cache", "persist", "unpersist", "checkpoint", "localCheckpoint"):
        monkeypatch.setattr(type(frame), name, lambda *_, name=name: pytest.fail(name))
    options = {"max_bins": 17, "special": {"x": [-9]}, "max_rules": 3, "overgrow": 1}
    there, here = learned(frame, **options), learned(table, **options)
    assert len(here.rules) > 1 and there.tree == here.tree


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_other_settings(started, case, either_way):
    table = loans_of(seed=1)
    there = learned(started("duckdb").remote(table), **CASES[case])
    assert_same_rules(there, learned(table, **CASES[case]))


@pytest.mark.slow
def test_scans_grow_with_depth_and_not_with_nodes(started, loans, queries, scanned):
    book = learned(started("duckdb").remote(loans), target="Status", max_rules=40, overgrow=1)
    assert len(book.rules) == 40
    assert len(queries) <= max(depths(book.tree)) + 8


@pytest.mark.slow
def test_codes_that_fit_in_memory_take_one_scan_however_many_bits_they_need(started, queries):
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.integers(0, 2000, (3000, 8)), columns=list("abcdefgh"))
    is_bad = (table["g"] > 1313) ^ (table["h"] > 1777) ^ (random.random(3000) < 0.1)
    table["y"] = np.where(is_bad, "bad", "good")
    options = {"max_bins": 300, "min_samples_leaf": 20, "monotone": "none"}
    assert_same_rules(
        learned(started("duckdb").remote(table), **options), learned(table, **options)
    )
    assert len(queries) <= 8


@pytest.mark.slow
def test_a_guide_column_serves_more_rows_than_its_labels_are_sampled_to(
    started, monkeypatch, either_way
):
    monkeypatch.setattr("rulekit.learning.coding._MAX_SOFT_LABEL_ROWS", 100)
    table = pd.DataFrame({"x": np.arange(600) % 30})
    table["score"] = np.where(table["x"] > 19, 0.6, 0.1)
    book = rulekit.learn(started("duckdb").remote(table), guide="score", guide_high="risky")
    percentiles = np.where(table["x"] > 19, 5 / 6, 1 / 3)  # with no outcomes, these are the risks
    assert book.apply(table)["risk"].to_numpy() == pytest.approx(percentiles, abs=1e-5)


@pytest.mark.slow
@on("sqlite", "duckdb", "postgres")
def test_a_long_table_gives_one_book_in_any_order(engine, long_from_2000_rows, either_way):
    table = as_numbers(loans_of(4000))
    table.loc[7, ["home", "arrears"]] = "boat", -8  # which no sample is likely to have
    options = EVERYTHING | {"max_rules": 8, "overgrow": 1}
    stored = engine.remote(table)
    shuffled = rulekit.DatabaseTable(engine.connection, f"shuffled {stored.name}")
    engine.connection.execute(
        f'CREATE TEMPORARY TABLE "{shuffled.name}" AS SELECT * FROM "{stored.name}" ORDER BY w'
    )
    first, second = learned(stored, **options), learned(shuffled, **options)
    assert_same_rules(second, first)
    assert (second.schema, second.tree) == (first.schema, first.tree)
    assert "boat" in first.schema["home"].levels and -8 in first.schema["arrears"].special
    assert_frame_equal(rulekit.evaluate(first, train=table).book.to_frame(), first.to_frame())


def test_a_long_table_gives_the_rules_in_memory_where_the_bins_are_the_same(
    started, long_from_2000_rows, either_way
):
    table = loans_of(4000)[["y", "home", "town", "age", "amount"]]
    options = {"bins": {"age": [25, 30, 40, 50], "amount": [10, 30, 60]}}
    assert_same_rules(
        learned(started("duckdb").remote(table), **options), learned(table, **options)
    )


@pytest.mark.slow
def test_a_long_table_of_few_different_rows_is_not_thinned(
    started, long_from_2000_rows, monkeypatch
):
    monkeypatch.setattr(survey, "_MOST_SAMPLE_ROWS", 2000)
    table = pd.concat([loans_of(300)[["y", "age", "amount"]]] * 20)
    assert_same_rules(learned(started("duckdb").remote(table)), learned(table))


@pytest.mark.slow
def test_no_value_of_an_excluded_column_leaves_the_engine(started, queries):
    learned(started("duckdb").remote(loans_of()), exclude="reference")
    cells = pd.concat([result.astype(str).stack() for result in queries if len(result)])
    assert cells.eq("rent").any() and not cells.str.startswith("L0").any()


@pytest.mark.parametrize("keyword", ["exclude", "protected"])
def test_a_kept_out_column_that_a_policy_names_is_only_counted(started, queries, keyword):
    table = loans_of(600)[["y", "age", "amount", "ratio"]]
    table["sex"] = np.random.default_rng(0).choice(["woman", "man"], len(table), p=[0.3, 0.7])
    options = {keyword: "sex", "policy": ["sex = 'man' AND age < 21"], "guide": "none"}
    there, here = (learned(each, **options) for each in (started("duckdb").remote(table), table))
    assert (there.all_rules, there.profiles) == (here.all_rules, here.profiles)
    assert max(result.eq("woman").sum().sum() for result in queries) == 2  # good and bad


@pytest.mark.slow
def test_a_guide_that_is_a_column_needs_no_rows(started, either_way):
    table = loans_of(4000).dropna(subset="age").drop(columns=["reference", "opened"])
    table["score"] = 600 + 4 * table["age"] - 60 * (table["home"] == "rent")
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*were drawn")
        book = rulekit.learn(started("duckdb").remote(table), guide="score", guide_high="safe")
    assert set(book.used_columns) == {"age", "home"}
    assert book.apply(table)["risk"].corr(table["score"], method="spearman") < -0.99
    with pytest.raises(RulekitError, match="blank or not a number in 1 of"):
        unscored = table.assign(score=table["score"].mask(table.index == 1))
        rulekit.learn(started("duckdb").remote(unscored), guide="score", guide_high="safe")


@pytest.mark.slow
def test_what_needs_rows_learns_from_a_sample_and_says_so(started, monkeypatch):
    monkeypatch.setattr("rulekit.learning.in_engine.engine_learner._SAMPLE_ROWS", 600)
    table = loans_of().drop(columns=["reference", "opened"])
    with pytest.warns(RulekitWarning, match=r'For `kind="list"`.* So \d{3} were drawn'):
        book = rulekit.learn(started("duckdb").remote(table), kind="list", **OUTCOME)
    assert book.samples["train"] == rulekit.evaluate(book, train=table).book.samples["train"]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"w": -1.0}, {"weight": "w"}, "from zero up"),
        ({"w": 0.0}, {"weight": "w"}, "weight above zero"),
        ({}, {"policy": ["amount > 0"]}, "No row passes"),
        ({}, {"bad": "worse"}, "never occurs"),
        ({}, {"exclude": "nothing"}, "no column"),
        ({}, {"guide": np.zeros(1500)}, "no order"),
    ],
)
def test_refusals(started, change, options, message):
    with pytest.raises(RulekitError, match=message):
        learned(started("duckdb").remote(loans_of().assign(**change)), **options)


@on("postgres")
def test_read_access_is_enough_and_a_failure_spoils_no_transaction(engine, loans):
    import psycopg

    with psycopg.connect(os.environ["RULEKIT_POSTGRES"]) as connection:
        connection.execute(
            "CREATE TEMPORARY TABLE kept AS SELECT n AS debt, (n > 60)::int AS y "
            "FROM generate_series(1, 100) AS n"
        )
        connection.execute(
            "CREATE TEMPORARY VIEW broken AS SELECT 1 / (debt - 5) AS x, y FROM kept"
        )
        connection.execute("SET TRANSACTION READ ONLY")
        with pytest.raises(RulekitError, match="division by zero"):
            rulekit.learn(rulekit.DatabaseTable(connection, "broken"), target="y", bad=1)
        book = learned(rulekit.DatabaseTable(connection, "kept"), bad=1, keep="debt")
        assert list(book.to_frame()["when"][:2]) == ["debt > 60", "debt <= 60"]


def test_levels_that_differ_in_case_alone_are_named(started):
    table = pd.DataFrame({"town": ["Lyon", "LYON"] * 50, "y": ["bad", "good"] * 50})
    with pytest.warns(RulekitWarning, match='has both "LYON" and "Lyon"'):
        rulekit.learn(started("duckdb").remote(table), **OUTCOME)


def test_refused_levels_teach_nothing_of_blanks(started, either_way):
    """Rare near matches of a named level are unknown, and no row is blank."""
    towns = [*["New York"] * 600, *["Paris"] * 600, *(f"town {n}" for n in range(100))]
    near = [f"New{' ' * n}York" for n in range(2, 32)]
    table = pd.DataFrame({"town": towns + near, "y": ["bad"] * 500 + ["good"] * 830})
    for rows in (table, started("duckdb").remote(table)):
        book = learned(rows)
        assert book.to_frame()["rows"].iloc[-1] == 30
        assert book.apply(pd.DataFrame({"town": [None]}))["rule"].item() == "DEFAULT"


@pytest.mark.parametrize("inside", [False, True], ids=["in memory", "in an engine"])
def test_a_column_of_true_probabilities_gives_the_risks(started, inside, either_way):
    random = np.random.default_rng(0)
    x = random.integers(0, 20, 4000)
    chances = np.where(x > 15, 0.55, 0.1) + x / 1000
    is_bad = random.random(4000) < chances
    table = pd.DataFrame({"x": x, "pd": chances, "y": np.where(is_bad, "bad", "good")})
    book = learned(started("duckdb").remote(table) if inside else table, guide="pd", max_rules=6)
    by_rule = table.join(book.apply(table)).groupby("rule")[["risk", "pd"]].mean()
    assert by_rule["risk"].tolist() == pytest.approx(by_rule["pd"].tolist(), abs=0.025)
