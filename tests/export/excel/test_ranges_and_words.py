"""Accepted ranges and special words, in the workbook's formulas and when it is read back."""

import pandas as pd
import pytest
from answers import book_for
from engines import gnumeric, libreoffice
from sheets import Editor, calculate_all
from tables import ROOT

import rulekit
from rulekit import RulekitError
from rulekit.analysis.verification.edge_cases import edge_applicants
from rulekit.export.excel import calculators

pytestmark = pytest.mark.slow
LOWEST, HIGHEST = 6, 7


def field_cells(editor, name):
    return next(
        row
        for row in editor.workbook["Fields"].rows
        if row[0].value == name and row[2].value == "number"
    )


def assert_decides_alike(editor, book, applicants, program=libreoffice):
    editor.paste(applicants)
    calculated = editor.calculate(program)
    assert list(calculated.table("Batch")["Rule"][: len(applicants)]) == list(
        book.apply(applicants)["rule"]
    )
    return calculated


@pytest.fixture(autouse=True)
def long_batch(draft_outputs, monkeypatch):
    monkeypatch.setattr(calculators, "BATCH_ROWS", 250)


@pytest.mark.parametrize(
    ("name", "program"),
    [*((name, libreoffice) for name in ("knock-outs", "words", "blanks")), ("words", gnumeric)],
)
def test_the_formulas_agree(name, program, tmp_path):
    book = book_for(name)
    editor, applicants = Editor(book, tmp_path / "a.xlsx"), edge_applicants(book, 250).head(250)
    calculated = assert_decides_alike(editor, book, applicants, program)
    assert "OUT OF DATE" not in calculated.text("Rules")
    assert rulekit.load(calculated.path) == book


def test_a_saved_book_refers_a_bare_percentage_as_it_did(tmp_path):
    folder = ROOT / "tests" / "releases" / "5b79c23" / "tree"
    book, cases = rulekit.load(folder / "book.json"), pd.read_csv(folder / "cases.csv")
    editor = Editor(book, tmp_path / "a.xlsx")
    calculated = assert_decides_alike(editor, book, cases[list(book.used_columns)])
    assert "OUT OF DATE" not in calculated.text("Rules")


def test_an_edited_range_is_followed_at_once_and_read_back(book, loans, tmp_path):
    editor = Editor(book, tmp_path / "a.xlsx")
    field_cells(editor, "Income")[HIGHEST].value = 150
    field_cells(editor, "Amount")[HIGHEST].value = None
    edited = rulekit.load(editor.save())
    assert edited.schema["Income"].accepted[1] == 150
    applicants = loans.head(100).assign(Amount=loans["Amount"] * 50)[list(book.used_columns)]
    assert 0 < (edited.apply(applicants)["rule"] == "DEFAULT").sum() < 50
    editor.enter(applicants.iloc[0].to_dict() | {"Income": 151})
    calculated = assert_decides_alike(editor, edited, applicants)
    assert "OUT OF DATE" in calculated.text("Rules")
    assert "outside the accepted range" in calculated.text("Applicant")
    changes = " ".join(rulekit.compare(book, edited).changes.astype(str).to_numpy().ravel())
    assert "Income now accepts" in changes


def test_a_wrong_limit_decides_nobody(book, loans, tmp_path):
    faults = {"ten": "is not a number", 9000: "under the lowest"}
    editors = [Editor(book, tmp_path / f"{typed}.xlsx") for typed in faults]
    for editor, (typed, fault) in zip(editors, faults.items(), strict=True):
        field_cells(editor, "Income")[LOWEST].value = typed
        editor.enter(loans.iloc[0].to_dict())
        with pytest.raises(RulekitError, match=fault):
            rulekit.load(editor.save())
    assert [each.applicant["Decision"] for each in calculate_all(editors)] == ["check rules"] * 2


def test_a_cut_on_another_scale_is_refused(book, tmp_path):
    editor = Editor(book, tmp_path / "a.xlsx")
    shared = next(row["value"] for row in editor.rows if row["field"] == "Income")
    editor.cut(shared.formula).value = 15_000
    with pytest.raises(RulekitError, match=r"Income is over 15,000, but the book accepts only"):
        rulekit.load(editor.save())
