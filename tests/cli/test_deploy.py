import contextlib
import math
import sqlite3

import numpy as np
import pandas as pd
import pytest
from answers import book_for

import rulekit

pytestmark = pytest.mark.slow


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


def test_standard_sql_reads_a_table_with_other_names(run, tmp_path, book, loans):
    flags = "--dialect", "standard", "--column", "Income=net pay", "--column", "Job=work"
    assert run("export", "book.json", "--out", "book.sql", *flags).status == 0
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        loans.rename(columns={"Income": "net pay", "Job": "work"}).to_sql("applicants", database)
        answers = pd.read_sql((tmp_path / "book.sql").read_text("utf-8"), database)
    assert answers["rule"].tolist() == book.apply(loans)["rule"].tolist()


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
        (["--out", "a.py", "--column", "Age=a"], "--column is for an --out that ends in .sql"),
        (["--out", "a.sql", "--column", "Age"], "--column takes NAME=VALUE"),
        (["--out", "a.sql", "--column", "years=Age"], 'no column "years" in the book'),
        (["--out", "a.sql", "--test-cases", "a.txt"], ".csv or .parquet"),
        (["--out", "a.sql", "--dialect", "postgress"], '"postgres"'),
    ],
)
def test_options_that_do_not_fit_write_nothing(run, tmp_path, options, words):
    done = run("export", "book.json", *options)
    assert done.status == 2 and words in done.err
    assert {each.name for each in tmp_path.iterdir()} == {"book.json", ".rulekit-digests"}


def test_a_wide_column_typed_in_several_ways_is_decided_alike_from_its_raw_cells(run, tmp_path):
    random = np.random.default_rng(0)
    towns = random.choice(["Natal", "Recife", *(f"Town {n}" for n in range(300))], 3000)
    towns[:1200] = random.choice(["Natal", "Natal", "NATAL", "natal ", "Recife"], 1200)
    is_bad = random.random(3000) < np.where([e.lower().strip() == "natal" for e in towns], 0.7, 0.1)
    raw = pd.DataFrame({"town": towns, "y": is_bad.astype(int)})
    raw.to_csv(data := tmp_path / "loans.csv", index=False)
    assert run("build", data, "--target", "y", "--bad", "1", "--out", tmp_path).status == 0
    book = rulekit.load(tmp_path / "rulebook.xlsx")
    done = run("score", tmp_path / "book.json", data, "--out", tmp_path / "scored.csv")
    scored = pd.read_csv(tmp_path / "scored.csv")
    assert set(scored["decision"][raw["town"] == "NATAL"]) == {"decline"}
    assert "letter case" not in done.err
    with contextlib.closing(sqlite3.connect(":memory:")) as database:
        raw.to_sql("loans", database)
        query = rulekit.export.to_sql(book, table="loans", dialect="sqlite")
        assert pd.read_sql(query, database)["rule"].tolist() == scored["rule"].tolist()
    assert book.apply(raw)["rule"].tolist() == scored["rule"].tolist()
