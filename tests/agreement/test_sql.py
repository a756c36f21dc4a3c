import hashlib
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sqlglot
from answers import BOOKS, applicants_for, assert_agrees, book_for
from random_books import FIRST_WRITTEN, TARGET, written_book
from slowness import slow_except
from sqlglot import exp
from tables import AWKWARD_PAIRS, learn, two_groups

from rulekit import Interval, Levels, Rule, RulekitError, RulekitWarning, export, save
from rulekit.model.schema import Column, Schema


def run_book(engine, book, applicants):
    name = engine.load(applicants.assign(number=range(len(applicants))))
    answers = engine.run(export.to_sql(book, table=name, dialect=engine.dialect))
    assert list(answers)[: len(applicants.columns) + 2] == [*applicants, "number", "rule"]
    return answers.sort_values("number")


def knock_out(column, condition):
    """Declines who meets the condition, and approves the rest."""
    rules = Rule("R1", (condition,), "bad", "decline", 0.5), Rule("R2", (), "good", "approve", 0.1)
    return replace(written_book(0, "list"), schema=Schema((column,), TARGET), rules=rules)


@pytest.mark.parametrize("name", slow_except([1], BOOKS))
def test_every_edge_of_a_book(engine, name):
    book = book_for(name)
    applicants = applicants_for(book)
    assert_agrees(book, applicants, run_book(engine, book, applicants))


def test_the_example(engine, book, loans):
    assert_agrees(book, loans, run_book(engine, book, loans))


@pytest.mark.parametrize(
    "cells, rules",
    [
        (np.float32([0.1, 0.11, np.nan, np.nan]), "R1 R2 R1 R1"),
        ([-np.inf, np.inf, -0.0], "R1 R2 R1"),
        ([0, 1], "R1 R2"),
        (
            ["0.1", "1e1", "9", "", None, "n/a", "0,05", " 0", "0\n"],
            "R1 R2 R2 R1 R1" + " DEFAULT" * 4,
        ),
        (["200\n", "200\r", "0 ", "0x0", "NaN", "INF", "0e", "٠", "."], "DEFAULT " * 9),
    ],
)
def test_a_number_in_any_type_of_column(engine, cells, rules):
    if engine.dialect == "sqlite" and getattr(cells, "dtype", None) == np.float32:
        cells = cells.astype(str).astype(float)  # it has no 4-byte type
    if engine.dialect == "mysql" and cells[0] == -np.inf:
        cells = list(map(str, cells))  # only its text can hold infinity
    book = knock_out(Column("x", "number"), Interval("x", high=0.1, blank=True))
    applicants = pd.DataFrame({"x": cells})
    assert book.apply(applicants)["rule"].tolist() == rules.split()
    assert run_book(engine, book, applicants)["rule"].tolist() == rules.split()


@pytest.mark.parametrize(
    "levels, cells, rules",
    [
        (("1", "20000000"), [1.0, 2e7, 3.0, np.nan, np.nan], "R1 R2 DEFAULT R1 R1"),
        (("1", "2"), [1, 2, 3], "R1 R2 DEFAULT"),
        (("1", "2"), ["1", "1.0", "01", ""], "R1 DEFAULT DEFAULT R1"),
        (("True", "False"), [True, False], "R1 R2"),
        (("True", "False"), ["True", "False", "true", "1"], "R1 R2 DEFAULT DEFAULT"),
        (("a", "NaN"), [np.nan, np.nan], "R1 R1"),
        (("a", "NaN"), ["NaN", "A", "a ", "á"], "R2 DEFAULT DEFAULT DEFAULT"),
    ],
)
def test_a_level_in_any_type_of_column(engine, levels, cells, rules):
    book = knock_out(
        Column("x", "category", levels), Levels("x", frozenset(levels[:1]), blank=True)
    )
    applicants = pd.DataFrame({"x": cells})
    assert book.apply(applicants)["rule"].tolist() == rules.split()
    assert run_book(engine, book, applicants)["rule"].tolist() == rules.split()


def test_users_text_stays_text(engine):
    more = [("${env:HOME}", "'); DROP TABLE t; --"), ("a\n  b", "*/ /* %s ? :x"), ("\\", "\r\t😀")]
    levels = [each for pair in (*AWKWARD_PAIRS, *more) for each in pair]
    name = "a`b\"c'.d ]%s"
    table = pd.DataFrame({name: levels * 30, "y": ["good", "bad"] * 15 * len(levels)})
    book = learn(table)
    answers = run_book(engine, book, table)
    assert set(answers["decision"]) == {"approve", "decline"}
    assert_agrees(book, table, answers)


def test_a_missing_column_is_an_error_and_not_a_string(engine):
    book, name = learn(two_groups(1, 2)), engine.load(pd.DataFrame({"z": [1]}))
    with pytest.raises(Exception, match=r"\bx\b"):
        engine.run(export.to_sql(book, table=name, dialect=engine.dialect))


@pytest.mark.slow
def test_columns_that_the_table_names_otherwise(engine):
    """Two names are swapped, and two belong to the parts of derived columns."""
    book = book_for(FIRST_WRITTEN + 1)
    columns = {"amount": "price", "price": "amount", "town": 'Home "town"'}
    assert set(columns) <= set(book.used_columns)
    applicants = applicants_for(book)
    name = engine.load(applicants.rename(columns=columns).assign(number=range(len(applicants))))
    answers = engine.run(export.to_sql(book, table=name, dialect=engine.dialect, columns=columns))
    assert_agrees(book, applicants, answers.sort_values("number"))


@pytest.mark.parametrize(
    "columns, words",
    [
        ({"amuont": "a"}, 'Did you mean "amount"'),
        ({"ltv": "a"}, "derived column"),
        ({"amount": "price"}, "both be read from"),
        ({"amount": "a", "price": "A"}, "cannot tell"),
        ({"amount": ""}, "Give a column's name"),
        ({"amount": "Risk"}, '`prefix="book_"`'),
        (["amount"], "`columns=` takes"),
    ],
)
def test_a_mapping_that_cannot_be_meant_is_refused(columns, words):
    with pytest.raises(RulekitError, match=words):
        export.to_sql(book_for(FIRST_WRITTEN + 1), columns=columns)


def test_a_column_that_ignores_case_does_not_change_a_decision(started):
    book = knock_out(Column("x", "category", ("a", "b")), Levels("x", frozenset("a")))
    for engine in map(started, ("sqlite", "duckdb")):
        engine.connection.execute("CREATE TABLE loose (x TEXT COLLATE NOCASE)")
        engine.connection.execute("INSERT INTO loose VALUES ('a'), ('A')")
        answers = engine.run(export.to_sql(book, table="loose", dialect=engine.dialect))
        assert answers["rule"].tolist() == ["R1", "DEFAULT"]


@pytest.mark.parametrize("dialect", ["bigquery", "databricks", "snowflake", "tsql"])
@pytest.mark.parametrize("name", [2, "learned list", "learned points"])
@pytest.mark.slow
def test_other_dialects_parse_and_say_that_they_were_not_run(dialect, name):
    with pytest.warns(RulekitWarning, match="not been run"):
        query = export.to_sql(book_for(name), table="risk.loans", dialect=dialect)
    assert "-- NOT RUN" in query
    assert sqlglot.parse_one(query, dialect).named_selects[-1] == "reason_code_4"


def test_sql_server_gets_a_power_of_a_float_and_no_function_of_2022():
    query = sqlglot.parse_one(export.to_sql(book_for(6), dialect="tsql"), "tsql")
    assert query.find(exp.Pow).this.is_type("float", "double")
    assert not query.find(exp.Least, exp.Greatest)


@pytest.mark.parametrize(
    "dialect, is_float",
    [("bigquery", "TYPEOF(x) = 'FLOAT64'"), ("snowflake", "IS_DOUBLE(TO_VARIANT(x))")],
)
def test_only_a_floats_nan_is_a_blank(dialect, is_float):
    query = export.to_sql(learn(two_groups("Nan", "NaN")), dialect=dialect)
    read = sqlglot.parse_one(query, dialect).find(exp.CTE).find(exp.Case)
    (to_blank,) = (each.this for each in read.args["ifs"] if each.args["true"] == exp.null())
    for column in to_blank.find_all(exp.Column):
        column.replace(exp.column("x"))
    assert isinstance(to_blank, exp.And) and to_blank.this == sqlglot.parse_one(is_float, dialect)


def test_what_sql_cannot_say_is_refused():
    with pytest.raises(RulekitError, match="NUL"):
        export.to_sql(learn(two_groups("a", "b\0")))
    with pytest.raises(RulekitError, match="space at its end"):
        export.to_sql(learn(two_groups("a", "b ")), dialect="tsql")
    with pytest.raises(RulekitError, match="Choose from"):
        export.to_sql(learn(two_groups(1, 2)), dialect="access")
    with pytest.raises(RulekitError, match="overlap"):
        export.to_sql(replace(written_book(0, "list"), kind="tree"))
    with pytest.raises(RulekitError, match="without quotes"):
        export.to_sql(learn(two_groups(1, 2)), table='"Risk"."Loans"')
    clashing = learn(two_groups(1, 2).rename(columns={"x": "Risk"}))
    with pytest.raises(RulekitError, match='`prefix="book_"`'):
        export.to_sql(clashing)
    assert '"book_risk"' in export.to_sql(clashing, prefix="book_")


@pytest.mark.parametrize("name", ["sqlite", "duckdb"])
def test_an_old_decision_cannot_pass_for_the_books(started, name):
    engine, book = started(name), learn(two_groups(1, 2))
    table = engine.load(pd.DataFrame({"x": [1, 2], "Decision": ["approve", "approve"]}))
    with pytest.raises(Exception, match=r"(?i)ambiguous.*decision"):
        engine.run(export.to_sql(book, table=table, dialect=name))
    answers = engine.run(export.to_sql(book, table=table, dialect=name, prefix="new_"))
    assert answers["new_decision"].tolist() == ["approve", "decline"]


def test_the_header_names_the_book_and_stays_a_comment(engine, tmp_path):
    signed = {"version": "2\nDROP TABLE t ${x}", "approved_by": "Risk\\"}
    book = replace(learn(two_groups(1, 2)), signoff=signed)
    save(book, tmp_path / "book.json")
    assert hashlib.sha256((tmp_path / "book.json").read_bytes()).hexdigest() in export.to_sql(book)
    assert len(run_book(engine, book, pd.DataFrame({"x": [1, 2]}))) == 2
