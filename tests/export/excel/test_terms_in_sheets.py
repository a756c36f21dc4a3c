"""Loan terms are shown, edited, given by the calculators and read back."""

import pandas as pd
import pytest
from engines import gnumeric, libreoffice
from sheets import Editor, calculate_all
from tables import learn, random_loans

import rulekit
from rulekit import RulekitError
from rulekit.export.excel import calculators

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")]
TERMS = {"limit": {"approve": 800, "refer": 0}, "grade": {"approve": "=A", "refer": "007"}}
LOANS = random_loans(0)


def priced(kind="tree", terms=TERMS):
    return rulekit.set_terms(learn(LOANS, kind=kind, max_rules=5), terms)


def approving(editor):
    return [row for row in editor.rows if row.get("decision") == "Approve"]


def as_lists(table, names):
    return {name: [None if pd.isna(v) or v == "" else v for v in table[name]] for name in names}


@pytest.mark.parametrize("program", [libreoffice, gnumeric])
@pytest.mark.parametrize("kind", ["tree", "points"])
def test_edited_terms_are_given_as_python_gives_them(kind, program, tmp_path, monkeypatch):
    monkeypatch.setattr(calculators, "BATCH_ROWS", 80)
    book = priced(kind)
    editor = Editor(book, tmp_path / "book.xlsx")
    editor.name_term("new_term_1", "rate")
    busiest = book.apply(LOANS[:80]).query("decision == 'approve'")["rule"].mode()[0]
    editor.find(busiest).update(limit=1250.5, grade=None, new_term_1="8.9%")
    editor.find("DEFAULT")["limit"] = 50
    override = {"type": "policy rule", "priority": 1, "field": "age", "test": "over", "value": 60}
    editor.add(rule="P1", decision="Approve", limit=300, new_term_1=0.2, **override)
    applicants = LOANS[:80].assign(age=LOANS["age"][:80].mask(LOANS.index[:80] < 3))
    editor.paste(applicants)
    editor.enter(applicants[applicants["age"] > 60].iloc[0].to_dict())
    edited = rulekit.load(editor.save())
    calculated = editor.calculate(program)
    names = ["grade", "limit", "rate"]
    ours = as_lists(edited.apply(applicants), names)
    assert as_lists(calculated.table("Batch"), names) == ours
    assert {1250.5, 50, 300} <= set(ours["limit"]) and {0.089, 0.2, None} == set(ours["rate"])
    assert (calculated.applicant["limit"], calculated.applicant["rate"]) == (300, 0.2)
    assert rulekit.load(calculated.path) == edited


def test_the_rules_sheet_shows_the_terms_until_one_changes(tmp_path):
    book = priced()
    editors = [Editor(book, tmp_path / f"{number}.xlsx") for number in range(3)]
    approving(editors[1])[0]["limit"] = None
    editors[2].find("DEFAULT")["limit"] = None
    shown = [each.text("Rules") for each in calculate_all(editors)]
    assert all("grade =A; limit 800" in text for text in shown)
    assert ["OUT OF DATE" in text for text in shown] == [False, True, True]


def test_a_term_may_share_its_name_with_another_column(tmp_path):
    book = priced(terms={"type": {"approve": "two  spaces"}, "comment": {"refer": 1}})
    rulekit.export.to_excel(book, tmp_path / "book.xlsx")
    assert rulekit.load(tmp_path / "book.xlsx") == book


def test_a_term_is_renamed_and_removed_by_its_column(tmp_path):
    editor = Editor(priced(), tmp_path / "book.xlsx")
    editor.name_term("grade", "tier")
    for row in editor.rows:
        row["limit"] = None
    assert rulekit.load(editor.save()).term_types == {"tier": "text"}


def test_a_wrong_term_stops_the_reader_and_the_calculators(tmp_path):
    faults = [
        (True, {"limit": -1}, "from 0 up"),
        (True, {"grade": 5}, "is text in other rules"),
        (True, {"grade": True}, "Give a number, or text"),
        (True, {"new_term_1": 5}, "Type their name here"),
        (False, {"limit": 5}, "belongs in the row with the decision"),
    ]
    book = priced()
    editors = [Editor(book, tmp_path / f"{number}.xlsx") for number in range(len(faults))]
    for editor, (on_heading, cells, message) in zip(editors, faults, strict=True):
        row = approving(editor)[0] if on_heading else editor.rows[1]
        row.update(cells)
        editor.enter({"age": 30})
        with pytest.raises(RulekitError, match=rf"a mistake:\n  Edit!\w+: .*{message}"):
            rulekit.load(editor.save())
    assert [each.applicant["Decision"] for each in calculate_all(editors)] == ["check rules"] * 5


def test_a_term_that_is_typed_on_the_printout_or_on_points_is_refused(tmp_path):
    editor = Editor(priced("points"), tmp_path / "book.xlsx")
    editor.workbook["Rules"]["E5"] = "limit 9"
    editor.find("R01")["limit"] = 9
    with pytest.raises(RulekitError, match=r"(?s)Give the term to a band.*only a printout"):
        rulekit.load(editor.save())
