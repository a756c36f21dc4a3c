"""One text of standard SQL gives Python's answers in three engines, on typed columns."""

import functools
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from answers import BOOKS, applicants_for, assert_agrees, book_for
from slowness import slow_except
from tables import AWKWARD_PAIRS, learn, two_groups

from rulekit import export
from rulekit.analysis.verification.edge_cases import as_stored

ENGINES = ("sqlite", "duckdb", "postgres")
KEYWORDS = {"AS", "WHEN", "THEN", "AND", "OR", "NOT", "IN", "EXISTS", "OVER", "VARCHAR", "CASE"}
FUNCTIONS = {
    *("CAST", "NULLIF", "COALESCE", "POWER", "ROUND"),
    *("LOWER", "UPPER", "LTRIM", "REPLACE", "COUNT"),
}

in_each_engine = pytest.mark.parametrize(
    "engine",
    [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in ENGINES],
    indirect=True,
)


@functools.cache
def book_and_query(name):
    book = book_for(name)
    return book, export.to_sql(book, dialect="standard")


def run_on(engine, table, query):
    """The table takes the default name, so that every engine gets the very same query."""
    name = engine.load(table.assign(number=range(len(table))))
    engine.connection.execute(f'ALTER TABLE "{name}" RENAME TO applicants')
    try:
        return engine.run(query).sort_values("number")
    finally:
        engine.connection.execute("DROP TABLE applicants")


@in_each_engine
@pytest.mark.parametrize("name", slow_except([5], BOOKS))
def test_every_edge_of_a_book(engine, name):
    book, query = book_and_query(name)
    applicants = as_stored(book, applicants_for(book))
    answers = run_on(engine, applicants, query)
    shown = [each for each in answers if not each.startswith("rulekit_")]
    assert shown == [*applicants, "number", *book.plan.outputs, *book.plan.code_outputs]
    assert_agrees(book, applicants, answers)


@pytest.mark.parametrize("name", slow_except([5], BOOKS))
def test_it_calls_only_the_documented_functions_and_says_what_it_assumes(name):
    query = book_and_query(name)[1]
    code = re.sub(r"--.*|'[^']*'|\"[^\"]*\"", "?", query)
    assert set(re.findall(r"(\w+) ?\(", code)) <= KEYWORDS | FUNCTIONS | {"ELSE"}
    assert not re.search(r"LATERAL|LIMIT|OFFSET|COLLATE|::|\bTEXT\b", code)
    assert "ASSUMES TYPED COLUMNS" in query


@in_each_engine
@pytest.mark.parametrize(
    "cells", [[-np.inf, np.inf, np.nan, np.nan, -0.0, 1.5], [0, 1, 2, 2**40]], ids=str
)
def test_doubles_and_integers(engine, cells):
    book, table = learn(two_groups(1, 2)), pd.DataFrame({"x": cells})
    assert_agrees(book, table, run_on(engine, table, export.to_sql(book, dialect="standard")))


@pytest.mark.parametrize("kind", ["UINTEGER", "DECIMAL(9, 2)"])
def test_unsigned_and_decimal_numbers(started, kind):
    engine, book = started("duckdb"), learn(two_groups(1, 2))
    name = engine.load(pd.DataFrame({"x": [1, 2]}))
    engine.connection.execute(f'ALTER TABLE "{name}" ALTER x TYPE {kind}')
    answers = engine.run(export.to_sql(book, table=name, dialect="standard"))
    assert dict(zip(answers["x"], answers["decision"], strict=True)) == {
        Decimal(1): "approve",
        Decimal(2): "decline",
    }


def test_sqlite_does_not_take_text_for_zero(started):
    query = export.to_sql(learn(two_groups(1, 2)), dialect="standard")
    answers = run_on(started("sqlite"), pd.DataFrame({"x": ["n/a", "", "1,200", "1"]}), query)
    assert answers["decision"].tolist() == ["refer", "refer", "refer", "approve"]


@in_each_engine
def test_users_text_stays_text(engine):
    more = [("\\", "'); DROP TABLE t; --"), ("a\n  b", "*/ /* %s ? :x")]
    levels = [each for pair in (*AWKWARD_PAIRS, *more) for each in pair]
    table = pd.DataFrame({"a\"\nb'": levels * 30, "y": ["good", "bad"] * 15 * len(levels)})
    book = learn(table)
    assert_agrees(book, table, run_on(engine, table, export.to_sql(book, dialect="standard")))


@in_each_engine
def test_an_earlier_querys_working_columns_cannot_pass_for_this_ones(engine):
    book = learn(two_groups(1, 2))
    table = pd.DataFrame({"x": [1, 2], "rulekit_x": [2, 1], "rulekit_rule": ["R01", "R01"]})
    with pytest.raises(Exception, match=r"(?i)ambiguous"):
        run_on(engine, table, export.to_sql(book, dialect="standard"))
    answers = run_on(engine, table, export.to_sql(book, dialect="standard", prefix="new_"))
    assert answers["new_decision"].tolist() == ["approve", "decline"]
