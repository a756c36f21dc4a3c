"""`book.decide` and the exported module give one applicant what `apply` gives a table."""

import ast
import json
import pickle
import runpy
import subprocess
import sys
from collections import defaultdict
from dataclasses import replace
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from answers import BOOKS, applicants_for, assert_agrees, book_for
from random_books import FIRST_SCREENED, FIRST_WRITTEN, TARGET, written_book
from slowness import slow_except
from tables import AWKWARD_PAIRS, learn, two_groups

from rulekit import Interval, Levels, Rule, RulekitError, export, save
from rulekit.model.schema import Column, Schema

ODD_VALUES = (
    *(None, np.nan, "", pd.NA, pd.NaT, Decimal("NaN"), np.float32("nan"), np.float64("nan")),
    *("0.1", "1e1", "+.1", "1.0", "1", "01", "n/a", "0,05", " 0", "0\n", "NaN", "INF", "٠", "1_0"),
    *("inf", "-Infinity", np.inf, -np.inf, -0.0, 0, 1, 1.0, 2.5, 2e7, 1e16, 2**53 + 1, 10**30),
    *(True, False, np.True_, "True", "true", Decimal("0.1"), Decimal("1.00"), Fraction(1, 2)),
    *(np.float32(0.1), np.float32(2.675), np.float32(1), np.float32(1 / 3), np.float64(0.1)),
    *(float(np.float32(0.1)), np.int8(1), np.uint64(7), np.str_("a"), b"1"),
    pd.Timestamp("2024-01-31"),
)


def exported(book, folder):
    export.to_python(book, folder / "book.py")
    return runpy.run_path(str(folder / "book.py"))


def list_of(column, conditions):
    rules = [Rule(f"R{i}", (each,), "bad", "decline", 0.5) for i, each in enumerate(conditions)]
    rules.append(Rule("REST", (), "good", "approve", 0.1))
    return replace(written_book(0, "list"), schema=Schema((column,), TARGET), rules=tuple(rules))


def assert_reads_alike(book, rows):
    """Each row is a table of its own, so that its values keep their types."""
    for row in rows:
        assert_agrees(book, pd.DataFrame([row]), pd.DataFrame([book.decide(row)]))


@pytest.mark.parametrize("name", slow_except([1, 6, 100, 200], BOOKS))
def test_every_edge_of_a_book(name, tmp_path):
    book = book_for(name)
    applicants = applicants_for(book)
    rows = applicants.assign(unused=1).to_dict("records")
    answers = list(map(book.decide, rows))
    assert list(answers[0]) == [*book.plan.outputs, *book.plan.code_outputs]
    assert_agrees(book, applicants, pd.DataFrame(answers))
    assert list(map(exported(book, tmp_path)["decide"], rows)) == answers


def test_a_number_of_any_type():
    tops = (-1, 0, 0.1, 1 / 3, 1, 2.675, 2**53, 1e20)
    conditions = [Interval("x", 1, 0, blank=True)]
    conditions += [Interval("x", high=top, high_closed=c) for top in tops for c in (False, True)]
    assert_reads_alike(list_of(Column("x", "number"), conditions), [{"x": x} for x in ODD_VALUES])


def test_a_level_of_any_type():
    levels = ("1", "0", "0.1", "2.5", "7", "20000000", "1e+16", "True", "False", "a", "NaN", "inf")
    conditions = [Levels("x", blank=True), *(Levels("x", frozenset([each])) for each in levels)]
    book = list_of(Column("x", "category", levels), conditions)
    assert_reads_alike(book, [{"x": x} for x in ODD_VALUES])


@pytest.mark.parametrize("name", [FIRST_SCREENED, FIRST_WRITTEN, FIRST_WRITTEN + 1])
def test_text_and_extremes_in_screened_columns_and_the_parts_of_derived_ones(name):
    book, random = book_for(name), np.random.default_rng(0)
    applicants = applicants_for(book).map(lambda cell: "" if pd.isna(cell) else str(cell))
    for column in applicants:
        odd = random.choice(["n/a", "inf", "1e101", "1e-320", "-9", "-8", "0"], len(applicants))
        applicants[column] = applicants[column].where(random.random(len(odd)) > 0.1, odd)
    answers = pd.DataFrame(map(book.decide, applicants.to_dict("records")))
    assert_agrees(book, applicants, answers)


def test_a_missing_key_is_an_error_even_where_the_answer_would_not_need_it(book, loans, tmp_path):
    row, module = loans.iloc[0].to_dict(), exported(book, tmp_path)
    for decide, error in ((book.decide, RulekitError), (module["decide"], ValueError)):
        for name in book.used_columns:
            rest = {key: value for key, value in row.items() if key != name}
            for lacking in (rest, defaultdict(lambda: None, rest)):
                with pytest.raises(error, match=f'no key "{name}"'):
                    decide(lacking)
            with pytest.raises(error, match=f'"{name}" holds a list'):
                decide(row | {name: [1]})
        with pytest.raises(error, match="not a list"):
            decide([row])
        with pytest.raises(error, match="holds a Series"):
            decide(loans)
        assert decide(loans.iloc[0]) == decide(row)


def test_an_answer_is_the_callers_own_and_the_book_still_pickles():
    book = learn(two_groups(1, 2))
    book.decide({"x": 2})["decision"] = "approve"
    assert book.decide({"x": 2})["decision"] == "decline"
    assert pickle.loads(pickle.dumps(book)).decide({"x": 2}) == book.decide({"x": 2})


def test_users_text_stays_data(tmp_path):
    more = [('"""\nraise SystemExit #', "'''"), ("{book}", "\\"), ("a\0", "\r\u202e😀\u2028")]
    levels = [each for pair in (*AWKWARD_PAIRS, *more) for each in pair]
    name = "a'\"\nraise SystemExit"
    table = pd.DataFrame({name: levels * 30, "y": ["good", "bad"] * 15 * len(levels)})
    book = replace(learn(table), signoff={"version": name})
    module = exported(book, tmp_path)
    assert_agrees(book, table, pd.DataFrame(map(module["decide"], table.to_dict("records"))))
    assert module["ABOUT"]["version"] == name

    def code_apart_from_data():
        nodes = ast.parse((tmp_path / "book.py").read_bytes()).body
        data = [n for n in nodes if ast.unparse(n).startswith(("ABOUT =", "BOOK ="))]
        assert len([ast.literal_eval(node.value) for node in data]) == 2
        return [ast.dump(node) for node in nodes if node not in data]

    code = code_apart_from_data()
    exported(book_for(1), tmp_path)
    assert code_apart_from_data() == code


def test_the_command_writes_a_module_that_runs_with_no_packages(run, book, loans, tmp_path):
    save(book, tmp_path / "book.json")
    assert run("export", tmp_path / "book.json", "--out", tmp_path / "book.py").status == 0
    script = "import book, json, sys; print(json.dumps([*map(book.decide, json.load(sys.stdin))]))"
    printed = subprocess.check_output(
        [sys.executable, "-S", "-E", "-c", script],
        input=loans.to_json(orient="records").encode(),
        cwd=tmp_path,
    )
    assert_agrees(book, loans, pd.DataFrame(json.loads(printed)))
