"""Protected View calculates nothing, and so shows each formula's stored value."""

import re

import openpyxl
import pytest
from engines import libreoffice_all
from random_books import CARD, scoring_book
from sheets import Calculated, header_row, parts_of, zipped
from tables import learn, random_loans

import rulekit

pytestmark = pytest.mark.slow


def visible_formulas(path):
    """Give each one's stored value and type, by its sheet, row and column."""
    typed, stored = (openpyxl.load_workbook(path, True, data_only=each) for each in (False, True))
    return {
        (sheet.title, cell.row, cell.column): (value.value, value.data_type)
        for sheet in typed
        if sheet.sheet_state == "visible"
        for cells, values in zip(sheet.rows, stored[sheet.title].rows, strict=True)
        for cell, value in zip(cells, values, strict=True)
        if cell.data_type == "f"
    }


def without_stored_values(path):
    """LibreOffice then has nothing to copy, and must work every formula out."""
    parts = {
        name: re.sub(rb"</f><v>[^<]*</v>", b"</f>", content) if name.endswith(".xml") else content
        for name, content in parts_of(path).items()
    }
    bare = path.with_stem(f"bare_{path.stem}")
    bare.write_bytes(zipped(parts).getvalue())
    return bare


def test_each_stored_value_is_what_libreoffice_calculates(book, tmp_path):
    grid = {"rows": "age", "columns": "home", "approval_rate": 0.6, "lang": "zh"}
    matrix = rulekit.matrix(random_loans(0), target="y", bad="bad", **grid)
    cases = [(each, "analysts") for each in (book, matrix, scoring_book(201), scoring_book(CARD))]
    cases.append((scoring_book(201), "underwriters"))
    paths = [tmp_path / f"{number}.xlsx" for number in range(len(cases))]
    for path, (each, audience) in zip(paths, cases, strict=True):
        rulekit.export.to_excel(each, path, audience=audience)
    results = libreoffice_all([without_stored_values(path) for path in paths])
    for path, result in zip(paths, results, strict=True):
        formulas, calculated = visible_formulas(path), Calculated(result)
        rows = {name: calculated.rows(name) for name in {name for name, *_ in formulas}}
        assert any(value for value, _kind in formulas.values())
        for (name, row, column), (value, kind) in formulas.items():
            assert value is not None or kind == "str", (name, row, column)
            assert value == pytest.approx(rows[name][row - 1][column - 1]), (name, row, column)


def test_every_threshold_can_be_read_and_excel_is_told_to_recalculate(book, tmp_path):
    rulekit.export.to_excel(book, path := tmp_path / "book.xlsx")
    edit = Calculated(path).table("Edit")
    shown = edit[edit["Test"].isin(["at most", "over"])]
    cuts = [cut for each in book.all_conditions for cut in getattr(each, "limits", {}).values()]
    assert len(cuts) > 40 and shown["Value"].tolist() == cuts
    assert b'fullCalcOnLoad="1"' in parts_of(path)["xl/workbook.xml"]


def test_the_analysts_form_folds_away_the_fields_that_no_rule_uses(tmp_path):
    book = learn(random_loans(0), max_rules=2)
    rulekit.export.to_excel(book, tmp_path / "book.xlsx")
    form = openpyxl.load_workbook(tmp_path / "book.xlsx", data_only=True)["Applicant"]
    rows = [row for row in form.iter_rows(header_row(form, "Field") + 1) if row[1].has_style]
    is_folded = {row[0].value: form.row_dimensions[row[0].row].hidden for row in rows[:-1]}
    names = [column.name for column in book.schema.columns]
    assert len(book.used_columns) < len(names)
    assert is_folded == {name: name not in book.used_columns for name in [*names, None]}
    assert not form.protection.sheet  # or Excel would not unfold them
