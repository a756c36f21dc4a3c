"""Edits to the workbooks of older releases are read as those workbooks' formulas read them."""

import openpyxl
import pytest
from tables import ROOT

import rulekit

RELEASES = ROOT / "tests" / "releases"


def titled_cells(sheet, title):
    """The cells under the last heading with this title."""
    heading = [cell for row in sheet.rows for cell in row if cell.value == title][-1]
    return [row[heading.column - 1] for row in sheet.iter_rows(heading.row + 1)]


def opened(name):
    workbook = openpyxl.load_workbook(RELEASES / name)
    for sheet in workbook:
        sheet._images.clear()
    return workbook


@pytest.mark.parametrize(
    ("name", "is_screened"), [("format_1/list.xlsx", False), ("format_2/tree/rulebook.xlsx", True)]
)
@pytest.mark.slow
def test_an_opened_field_is_screened_only_if_the_formulas_screen_it(name, is_screened, tmp_path):
    workbook = opened(name)
    choices = titled_cells(workbook["Fields"], "Takes new levels")
    cell = next(cell for cell in choices if cell.value == "no")
    cell.value = "yes"
    workbook.save(tmp_path / "edited.xlsx")
    field = workbook["Fields"].cell(cell.row, 1).value
    column = rulekit.load(tmp_path / "edited.xlsx").schema[field]
    assert column.pooled and column.screened == is_screened


def test_a_column_of_notes_is_no_term_in_a_workbook_that_has_no_terms(tmp_path):
    workbook = opened("format_1/list.xlsx")
    first = titled_cells(workbook["Edit"], "Comment")[0]
    row, column = first.row, first.column
    workbook["Edit"].insert_cols(column)
    workbook["Edit"].cell(row - 1, column, "Notes")
    workbook["Edit"].cell(row, column, "Agreed in May")
    workbook.save(tmp_path / "edited.xlsx")
    assert rulekit.load(tmp_path / "edited.xlsx") == rulekit.load(RELEASES / "format_1/list.xlsx")
