"""A cut that several rules share is moved in one cell."""

import random

import numpy as np
import openpyxl
import pandas as pd
import pytest
from engines import gnumeric, libreoffice
from sheets import Editor, Shared, calculate_all
from tables import learn

import rulekit
from rulekit import RulekitError
from rulekit.export.excel import calculators
from rulekit.io.workbook.lines import shared_cuts

pytestmark = pytest.mark.slow


@pytest.fixture
def editor(book, tmp_path):
    return Editor(book, tmp_path / "book.xlsx")


def rows_of_commonest_cut(editor):
    shared = [row for row in editor.rows if isinstance(row["value"], Shared)]
    formulas = [row["value"].formula for row in shared]
    return [row for row in shared if row["value"].formula == max(formulas, key=formulas.count)]


def limits(book, rows):
    rules = {rule.id: rule for rule in book.rules}
    return [
        condition.high if row["test"] in ("at most", "under") else condition.low
        for row in rows
        for condition in rules[row["rule"]].conditions
        if condition.column == row["field"]
    ]


def test_every_cut_of_a_tree_moves_without_a_gap(editor, book):
    assert all(isinstance(row["value"], Shared | str | None) for row in editor.rows)
    for cut in shared_cuts(book):
        editor.cut(f"={cut.name}").value += 0.25
    random.Random(0).shuffle(editor.rows)
    edited = rulekit.load(editor.save())
    assert [node.rule for node in edited.tree] == [node.rule for node in book.tree]
    moved = [cut.value - 0.25 for cut in shared_cuts(edited)]
    assert moved == [cut.value for cut in shared_cuts(book)]


@pytest.mark.parametrize("program", [libreoffice, gnumeric])
def test_a_moved_cut_and_one_typed_over_are_read_as_the_sheet_shows(
    loans, program, book, tmp_path, monkeypatch
):
    monkeypatch.setattr(calculators, "BATCH_ROWS", 200)
    editor = Editor(book, tmp_path / "book.xlsx")
    rows = rows_of_commonest_cut(editor)
    cell = editor.cut(rows[0]["value"].formula)
    cell.value += 1
    below = next(row for row in rows if row["test"] == "at most")
    below["value"] = cell.value - 2
    expected = [row["value"] if row is below else cell.value for row in rows]
    editor.paste(loans[:200])
    edited = rulekit.load(editor.save())
    assert len(rows) >= 4 and limits(edited, rows) == expected
    calculated = editor.calculate(program)
    shown = calculated.table("Edit")["Value"]
    assert [shown[editor.rows.index(row)] for row in rows] == expected
    decided = edited.apply(loans[:200])["rule"]
    assert calculated.table("Batch")["Rule"].tolist() == decided.tolist()
    assert (decided != book.apply(loans[:200])["rule"]).any()
    assert rulekit.load(calculated.path) == edited


def test_the_cuts_may_be_sorted(editor, book):
    sheet = editor.workbook["Fields"]
    first, second = (sheet[editor.cut(f"=cut_{number}").row] for number in (1, 5))
    for one, other in zip(first, second, strict=True):
        one.value, other.value = other.value, one.value
    calculated = editor.calculate()
    assert rulekit.load(editor.path) == book and "OUT OF DATE" not in calculated.text("Rules")


def test_a_cut_that_is_no_number_stops_the_reader_and_the_calculators(book, tmp_path):
    editors = {typed: Editor(book, tmp_path / f"{typed}.xlsx") for typed in (None, "ten")}
    for typed, editor in editors.items():
        cell = editor.cut("=cut_2")
        cell.value = typed
        editor.enter({"Age": 30})
        message = f"a mistake:\n  Fields!{cell.coordinate}: a shared cut"
        with pytest.raises(RulekitError, match=message):
            rulekit.load(editor.save())
    decisions = [each.applicant["Decision"] for each in calculate_all(editors.values())]
    assert decisions == ["check rules"] * 2


def test_a_deleted_cut_is_named(editor):
    editor.workbook["Fields"].cell(editor.cut("=cut_2").row, 1).value = None
    with pytest.raises(RulekitError, match=r'Edit!\w+: the sheet "Fields" has no cut 2'):
        rulekit.load(editor.save())


def test_two_nodes_with_one_value_have_a_cut_each(tmp_path):
    cells = [("a", 1, 1), ("a", 2, 6), ("b", 1, 19), ("b", 2, 13)]
    rows = [(g, x, "bad" if n < bads else "good") for g, x, bads in cells for n in np.arange(20)]
    book = learn(pd.DataFrame(rows * 5, columns=["g", "x", "y"]))
    first, second = shared_cuts(book)
    assert first.value == second.value and not set(first.rule_ids) & set(second.rule_ids)
    rulekit.export.to_excel(book, tmp_path / "book.xlsx")
    assert {"cut_1", "cut_2"} <= set(openpyxl.load_workbook(tmp_path / "book.xlsx").defined_names)
