import math
import sqlite3

import pandas as pd
import pytest
from answers import book_for

import rulekit


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch, book):
    monkeypatch.chdir(tmp_path)
    rulekit.save(book, "book.json")


@pytest.mark.parametrize("name", [2, 5, 8, "codes"])
@pytest.mark.parametrize("cases", ["cases.csv", "cases.parquet"])
def test_a_bank_accepts_its_sql_with_the_test_cases(run, tmp_path, name, cases):
    rulekit.save(book_for(name), "book.json")
    options = "--out", "book.sql", "--dialect", "sqlite", "--table", "cases", "--test-cases", cases
    assert run("export", "book.json", *options).status == 0
    table = (
        pd.read_csv(cases, dtype=str, keep_default_na=False)
        if cases.endswith(".csv")
        else pd.read_parquet(cases)
    )
    table.to_sql("cases", database := sqlite3.connect(":memory:"), index=False)
    answers = pd.read_sql((tmp_path / "book.sql").read_text("utf-8"), database)
    assert answers["rule"].tolist() == answers["expected_rule"].tolist()
    assert answers["risk"].tolist() == pytest.approx(
        answers["expected_risk"].astype(float).tolist()
    )
    assert "DEFAULT" in set(answers["rule"]) and answers["rule"].nunique() > 2


def test_the_test_cases_reach_every_rule_and_threshold(run, book):
    run("export", "book.json", "--test-cases", "cases.csv")
    cases = pd.read_csv("cases.csv")
    assert set(cases["expected_rule"]) == {rule.id for rule in book.all_rules}
    for condition in (each for rule in book.rules for each in rule.conditions):
        if math.isfinite(getattr(condition, "high", math.inf)):
            assert condition.high in set(cases[condition.column])


@pytest.mark.parametrize(
    "options, words",
    [
        ([], "--out or --test-cases"),
        (["--out", "a.pmml", "--dialect", "spark"], "--dialect is for an --out that ends in .sql"),
        (["--out", "a.sql", "--test-cases", "a.txt"], ".csv or .parquet"),
        (["--out", "a.sql", "--dialect", "postgress"], '"postgres"'),
    ],
)
def test_options_that_do_not_fit_write_nothing(run, tmp_path, options, words):
    done = run("export", "book.json", *options)
    assert done.status == 2 and words in done.err
    assert [each.name for each in tmp_path.iterdir()] == ["book.json"]
