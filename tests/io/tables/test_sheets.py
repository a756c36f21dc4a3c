"""A sheet is read as a person sees it."""

import re
import warnings
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from tables import learn

from rulekit.errors import RulekitWarning
from rulekit.io.tables import ReadOptions, read_table
from rulekit.io.tables.formats import read_grid

# LibreOffice saved the xls and the ods from the xlsx.
SHOWN = [
    ["North", "01001", "85%", "4.5%"],
    ["North", "01001", "85%", "4.5%"],
    ["North", "90210", "12.3450%", "7%"],
    ["South", "00501", "7%", "7%"],
    ["South", "00501", "150%", "12%"],
]


def cells_of(path):
    body = read_grid(path, ReadOptions(), bool, drops_non_data=False).body
    return [["" if cell is None else str(cell) for cell in row] for row in body.to_numpy()]


@pytest.fixture
def sheet_file(tmp_path):
    """A workbook of these rows, where a pair is a value and its number format."""

    def write(rows, merged=()):
        workbook = openpyxl.Workbook()
        for i, row in enumerate(rows, 1):
            for j, cell in enumerate(row, 1):
                value, number_format = cell if isinstance(cell, tuple) else (cell, "General")
                workbook.active.cell(i, j, value).number_format = number_format
        for cells in merged:
            workbook.active.merge_cells(cells)
        workbook.save(tmp_path / "loans.xlsx")
        return tmp_path / "loans.xlsx"

    return write


@pytest.mark.parametrize("name", ["shown.xlsx", "shown.ods"])
def test_each_kind_of_workbook(cases, name):
    assert cells_of(cases / name) == SHOWN
    assert read_table(cases / name)["dti"].tolist() == [0.85, 0.85, 0.12345, 0.07, 1.5]


def test_an_xls_gives_its_stored_values_and_says_so(cases):
    with pytest.warns(RulekitWarning, match="01001 as 1001.*save it as xlsx"):
        loans = read_table(cases / "shown.xls")
    assert loans["dti"].tolist() == [0.85, 0.85, 0.12345, 0.07, 1.5]
    assert loans.iloc[:, 0].tolist() == [row[0] for row in SHOWN]
    assert loans.iloc[:, 1].tolist() == [int(row[1]) for row in SHOWN]


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (0.85, "0.00%", "85%"),
        (-0.007, "0%;[Red]-0%", "-0.7%"),
        (1e-9, "#,##0.0\\ %", "0.0000001%"),
        (85, "0\\%", "85%"),
        (85, "0_%", "85"),
        (10011234, "00000\\-0000", "01001-1234"),
        (1234567, "00000", "1234567"),
        (-7, "00000", "-7"),
        (1.5, "00000", "1.5"),
        (5, "0.00", "5"),
        ("n/a", "0%", "n/a"),
        (True, "00", "True"),
    ],
)
def test_formats_apply_cell_by_cell(sheet_file, value, number_format, text):
    assert cells_of(sheet_file([["x"], [(value, number_format)], [3]])) == [[text], ["3"]]


@pytest.mark.parametrize("seed", range(5))
def test_a_sheet_gives_what_its_csv_gives(sheet_file, csv_file, seed):
    chance = np.random.default_rng(seed)
    shares = chance.integers(-(10**5), 10**6, 200) / 10 ** chance.integers(2, 7, 200)
    pairs = list(zip(chance.integers(1, 99999, 200).tolist(), shares.tolist(), strict=True))
    sheet = sheet_file([["code", "dti"], *([(a, "00000"), (b, "0%")] for a, b in pairs)])
    text = csv_file("code,dti\n" + "".join(f"{a:05},{b * 100:.6f}%\n" for a, b in pairs))
    assert_frame_equal(read_table(sheet), read_table(text), check_exact=True)
    assert read_table(sheet)["dti"].tolist() == shares.tolist()


@pytest.mark.parametrize("decimal", [None, ","])
def test_shown_numbers_beside_decimal_commas(sheet_file, decimal):
    path = sheet_file([["x"], [(0.12345, "0%")], ["2,5%"], ["3,75%"]])
    assert read_table(path, decimal=decimal)["x"].tolist() == [0.12345, 0.025, 0.0375]


def test_cells_without_addresses(sheet_file, tmp_path):
    usual = sheet_file([["a", "b"], [1, (0.5, "0%")], [(2, "00"), 3]])
    with zipfile.ZipFile(usual) as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, re.sub(rb'(<c|<row) r="\w+"', rb"\1", source.read(name)))
    assert cells_of(tmp_path / "a.xlsx") == [["1", "50%"], ["02", "3"]]


def test_formats_are_those_of_the_chosen_sheet_and_cell(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active["AB3"] = 0.5
    sheet = workbook.create_sheet("Loans")
    for place, value in {"B2": "id", "AB2": "x", "B3": 1, "AB3": 0.5, "B5": 2, "AB5": 0.25}.items():
        sheet[place] = value
    workbook.active["AB3"].number_format = sheet["AB5"].number_format = "0%"
    sheet["AC9"].number_format = "0%"  # an empty cell, beyond the values
    workbook.save(tmp_path / "loans.xlsx")
    with pytest.warns(RulekitWarning, match="row 4 as empty"):
        grid = read_grid(tmp_path / "loans.xlsx", ReadOptions(sheet="Loans"))
    assert grid.body.to_numpy().tolist() == [[1, 0.5], [2, "25%"]]


def test_only_a_cells_own_formula_marks_it_as_uncalculated(sheet_file, tmp_path):
    usual = sheet_file([["a", "b"], [1, "=A2"], [2, (None, "0%")]])
    validation = b'<extLst><ext xmlns:xm="urn:x"><xm:f>A1</xm:f></ext></extLst></worksheet>'
    with zipfile.ZipFile(usual) as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as copy:
        for name in source.namelist():
            copy.writestr(name, source.read(name).replace(b"</worksheet>", validation))
    assert cells_of(tmp_path / "a.xlsx") == [["1", "#UNCALCULATED!"], ["2", ""]]


def test_merged_down(cases):
    branches = read_table(cases / "merged_down.xlsx")["branch"]
    assert branches.tolist() == ["North"] * 24 + ["South"] * 16


def test_a_loan_merged_over_rows_is_one_loan(sheet_file):
    rows = [["branch", "x"], ["North", 1], [], [], [None, 2], [], ["South", 3]]
    path = sheet_file(rows, ["A2:A6", "B2:B4"])
    assert cells_of(path) == [["North", "1"], ["North", "2"], ["North", ""], ["South", "3"]]


def test_cells_merged_across_invent_nothing(sheet_file):
    path = sheet_file([["id", "a", "b"], [1, 5], [2, 6, 7]], ["B2:C2"])
    with pytest.warns(RulekitWarning, match="row 2: cells are merged across"):
        assert read_table(path).fillna(0).to_numpy().tolist() == [[1, 5, 0], [2, 6, 7]]


def test_an_applicants_cell_under_a_merge_is_not_approved_as_a_blank(sheet_file):
    loans = pd.DataFrame({"b": [None, 9] * 30, "y": ["good", "bad"] * 30})
    with warnings.catch_warnings(action="ignore"):
        book = learn(loans)
    path = sheet_file([["id", "a", "b"], [1, 5], [2, 6, None], [3, 6, 9]], ["B2:C2"])
    decided = book.apply(read_table(path, book=book))
    assert list(decided["decision"]) == ["refer", "approve", "decline"]
