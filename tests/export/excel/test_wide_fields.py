"""Open and closed fields in the workbook, and the note that names an unknown one."""

from dataclasses import replace

import pandas as pd
import pytest
from engines import gnumeric, libreoffice
from random_books import FIRST_SCREENED, scoring_book
from sheets import Editor
from tables import learn

import rulekit
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.export.excel import calculators

pytestmark = pytest.mark.slow


def set_takes_new_levels(editor, field, word):
    row = next(row for row in editor.workbook["Fields"].iter_rows() if row[0].value == field)
    row[4].value = word


@pytest.mark.parametrize("program", [libreoffice, gnumeric])
def test_fields_that_a_person_opens_and_closes(program, tmp_path, monkeypatch):
    monkeypatch.setattr(calculators, "BATCH_ROWS", 400)
    editor = Editor(scoring_book(FIRST_SCREENED), tmp_path / "book.xlsx")
    for field, word in (("city", "no"), ("grade", "yes"), ("post", "yes")):
        set_takes_new_levels(editor, field, word)
    edited = rulekit.load(editor.save())
    assert [column.pooled for column in edited.schema.columns[:3]] == [False, True, True]
    applicants = edge_applicants(edited).drop_duplicates()[:400]
    editor.paste(applicants)
    sheet = editor.calculate(program).table("Batch")[: len(applicants)]
    scores = edited.apply(applicants)["score"].astype(float)
    assert scores.isna().any() and scores.nunique() > 20
    assert sheet["Score"].astype(float).fillna(0).tolist() == scores.fillna(0).tolist()


def test_a_narrow_field_that_is_opened_gets_a_screen(book, tmp_path):
    editor = Editor(book, tmp_path / "book.xlsx")
    set_takes_new_levels(editor, "Job", "yes")
    job = rulekit.load(editor.save()).schema["Job"]
    assert job.pooled and job.screened


@pytest.mark.parametrize("program", [libreoffice, gnumeric])
def test_thousands_of_rare_levels(program, tmp_path):
    codes = [f"code {number}" for number in range(7_000)]
    table = pd.DataFrame({"x": ["a"] * 900 + codes * 2, "y": ["bad"] * 900 + ["good"] * 14_000})
    book = learn(table, keep="x")
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.paste(pd.DataFrame({"x": ["a", "code 0", "code 5000", "code 999", "code 7000"]}))
    calculated = editor.calculate(program)
    decisions = calculated.table("Batch")["Decision"][:5].tolist()
    assert decisions == ["Decline", "Approve", "Approve", "Approve", "Refer"]
    assert "x also knows 7000 rare levels" in calculated.text("Fields")
    assert rulekit.load(calculated.path) == book


def test_an_open_field_of_format_1_still_takes_anything(tmp_path):
    book = learn(pd.DataFrame({"x": ["a", "b"] * 50, "y": ["bad", "good"] * 50}), open="x")
    old_column = replace(book.schema["x"], screened=False)
    book = replace(book, schema=replace(book.schema, columns=(old_column,)))
    applicants = pd.DataFrame({"x": ["A", "B", "NULL"]})
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.paste(applicants)
    rules = editor.calculate().table("Batch")["Rule"][:3].tolist()
    assert rules == book.apply(applicants)["rule"].tolist() and "DEFAULT" not in rules


@pytest.mark.parametrize("program", [libreoffice, gnumeric])
def test_the_batch_names_the_field_at_fault(book, loans, program, tmp_path):
    needed = {"Records", "Job", "Seniority"}
    rule = next(each for each in book.rules if needed <= {c.column for c in each.conditions})
    applicant = loans[book.apply(loans)["rule"] == rule.id][list(book.used_columns)].head(1)
    changes = [{}, {"Records": "No"}, {"Job": "fixed "}, {"Seniority": None}, {"Income": "182"}]
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.paste(pd.concat([applicant.assign(**change) for change in changes]))
    sheet = editor.calculate(program).table("Batch")
    named = [f"{name} is blank, new or out of range" for name in ("Records", "Job", "Seniority")]
    assert sheet["Note"][:4].fillna("").tolist() == ["", *named]
    assert sheet["Reason"][4] == "Income must be a number"
