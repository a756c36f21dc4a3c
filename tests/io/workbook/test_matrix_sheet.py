"""A cell's decision is changed in the workbook's grid, and everything else follows."""

import itertools

import pandas as pd
import pytest
from engines import gnumeric, libreoffice
from sheets import Editor, Shared

import rulekit
from rulekit import RulekitError
from rulekit.book.grid import grid_of
from rulekit.export.excel import calculators

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::rulekit.RulekitWarning")]

APPLICANTS = pd.DataFrame(
    itertools.product([2, 3, None], [100, 101, None]), columns=["Seniority", "Income"]
)
BEST, BLANK = {"Seniority": 3, "Income": 101}, {"Seniority": 2, "Income": None}


@pytest.fixture(scope="module")
def matrix(loans):
    bins = {"Seniority": [2], "Income": [100]}
    return rulekit.matrix(
        loans, target="Status", bad="bad", rows="Seniority", columns="Income", bins=bins
    )


@pytest.fixture
def editor(matrix, tmp_path, monkeypatch):
    monkeypatch.setattr(calculators, "BATCH_ROWS", 20)
    editor = Editor(matrix, tmp_path / "book.xlsx")
    for row in editor.rows:  # the editor would write a formula back as text
        if str(formula := row["decision"]).startswith("="):
            row["decision"] = Shared(0)
            row["decision"].formula = formula
    editor.paste(APPLICANTS)
    return editor


def cell_of(editor, rule):
    cells = itertools.chain(*editor.workbook["Matrix"].rows)
    return next(cell for cell in cells if cell.value == f"({rule})").offset(column=-1)


@pytest.mark.parametrize("program", [libreoffice, gnumeric])
def test_the_calculators_and_the_book_follow_the_grid(editor, matrix, program):
    cell_of(editor, matrix.decide(BEST)["rule"]).value = "Refer"
    cell_of(editor, matrix.decide(BLANK)["rule"]).value = "Decline"
    editor.enter(BLANK)
    calculated = editor.calculate(program)
    edited = rulekit.load(editor.path)
    assert [edited.decide(each)["decision"] for each in (BEST, BLANK)] == ["refer", "decline"]
    assert rulekit.load(calculated.path) == edited and grid_of(edited)
    shown = calculated.table("Batch")["Decision"][: len(APPLICANTS)].str.lower()
    assert shown.tolist() == edited.apply(APPLICANTS)["decision"].tolist()
    assert calculated.applicant["Decision"] == "Decline"
    assert "struck out" not in calculated.text("Matrix")


def test_a_decision_typed_on_the_edit_sheet_wins_and_the_grid_says_so(editor, matrix):
    rule = matrix.decide(BEST)["rule"]
    editor.find(rule)["decision"] = "Decline"
    editor.enter(BEST)
    calculated = editor.calculate()
    assert calculated.applicant["Decision"] == "Decline"
    assert "struck out" in calculated.text("Matrix")
    assert rulekit.load(editor.path).decide(BEST)["decision"] == "decline"

    cell_of(editor, rule).value = "Refer"
    with pytest.raises(
        RulekitError, match=f'Matrix!.*{rule} was changed to "Refer" here, but Edit'
    ):
        rulekit.load(editor.save())


def test_a_wrong_or_lost_cell_is_named(editor, matrix):
    first, second = (cell_of(editor, rule.id) for rule in matrix.rules[:2])
    first.value, second.offset(column=1).value = "Maybe", None
    with pytest.raises(RulekitError, match="2 mistakes") as error:
        rulekit.load(editor.save())
    assert f'Matrix!{first.coordinate}: "Maybe" is not a decision' in str(error.value)
    assert "has lost this cell" in str(error.value)


def test_a_cut_moves_across_the_whole_grid(editor):
    cuts = {row["value"].formula for row in editor.rows if isinstance(row["value"], Shared)}
    assert len(cuts) == 2
    for cut in cuts:
        editor.cut(cut).value += 1
    edited = rulekit.load(editor.save())
    grid = grid_of(edited)
    assert (grid.rows[0].high, grid.columns[0].high) == (3, 101)
    assert edited.tree and rulekit.check(edited).empty
