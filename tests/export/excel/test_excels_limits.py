"""What Excel refuses or changes, though LibreOffice and Gnumeric do not."""

import re

import numpy as np
import openpyxl
import pandas as pd
import pytest
from sheets import Editor, header_row
from tables import learn

import rulekit
from rulekit.export.blocks import Page, Section
from rulekit.export.excel.pages import render_page

BRANCHES = [f"Branch number {number:02} of the northern region" for number in range(12)]


@pytest.fixture(scope="module")
def table():
    random = np.random.default_rng(0)
    band, branch = random.integers(3, size=2000), random.integers(12, size=2000)
    age = random.integers(20, 70, 2000)
    risk = 0.05 + 0.3 * (band == 0) + 0.3 * (branch > 8) + 0.3 * (age < 30)
    return pd.DataFrame(
        {
            "years": np.array(["1-3", "4-6", "7/9"])[band],
            "branch": np.array(BRANCHES)[branch],
            "age": age,
            "y": np.where(random.random(2000) < risk, "bad", "good"),
        }
    )


@pytest.fixture(scope="module")
def banded(table):
    return learn(table, max_rules=8)


def test_sheet_names(tmp_path):
    long = "By the channel through which the loan came"
    names = {
        "By Branch/Channel [a:b]?*\\": "By Branch Channel a b",
        long: "By the channel through which th",
        long.upper(): "BY THE CHANNEL THROUGH WHIC (2)",
        f"{long} in": "By the channel through whic (3)",
        "'Quoted'": "Quoted",
        "A" * 30 + "'s": "A" * 30,
        "history": "history (2)",
        "Summary": "Summary (2)",
        "???": "Sheet",
        "𠮷" * 16: "𠮷" * 15,
    }
    page = Page("Title", "", "", sections=[Section("", title, ["Text"]) for title in names])
    (tmp_path / "page.xlsx").write_bytes(render_page(page))
    workbook = openpyxl.load_workbook(tmp_path / "page.xlsx")
    assert workbook.sheetnames == ["Summary", *names.values()]
    assert [sheet["A1"].value for sheet in workbook][1:] == list(names)


@pytest.mark.slow
def test_a_back_test_by_a_column_that_no_sheet_can_be_named_after(run, table, tmp_path):
    table.rename(columns={"years": "Branch/Channel"}).to_csv(tmp_path / "loans.csv", index=False)
    (tmp_path / "policy.txt").write_text("age < 25")
    done = run(
        *("backtest", tmp_path / "policy.txt", tmp_path / "loans.csv", "--target", "y"),
        *("--bad", "bad", "--by", "Branch/Channel", "--out", tmp_path / "x.xlsx"),
    )
    assert done.status == 0, done.err
    assert "By Branch Channel" in openpyxl.load_workbook(tmp_path / "x.xlsx").sheetnames


@pytest.mark.slow
def test_levels_are_typed_into_text_cells_and_numbers_are_not(banded, tmp_path):
    rulekit.export.to_excel(banded, tmp_path / "book.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "book.xlsx")
    expected = {"years": "@", "branch": "@", "age": "General"}

    def rows_under(name, first_heading):
        sheet = workbook[name]
        headings, *rows = sheet.iter_rows(header_row(sheet, first_heading))
        return [dict(zip((each.value for each in headings), row, strict=True)) for row in rows]

    batch = workbook["Batch"]
    headings = [cell for cell in batch[header_row(batch, "Rule")] if cell.value in expected]
    columns = {cell.value: batch.column_dimensions[cell.column_letter] for cell in headings}
    assert {name: column.number_format for name, column in columns.items()} == expected
    for name, first_heading in (("Applicant", "Field"), ("Edit", "Rule")):
        rows = [row for row in rows_under(name, first_heading) if row["Field"].value in expected]
        formats = {(row["Field"].value, row["Value"].number_format) for row in rows}
        assert formats == set(expected.items())
    for row in rows_under("Fields", "Field"):  # the last inputs are the ends of the range
        assert [cell.number_format for cell in row.values()][:8] == ["@"] * 6 + ["General"] * 2


@pytest.mark.slow
def test_a_long_list_of_levels_does_not_go_through_transpose(banded, table, tmp_path):
    editor = Editor(banded, tmp_path / "book.xlsx")
    applicants = table.drop_duplicates("branch").drop(columns="y").tail(9)
    editor.paste(applicants)
    calculated = editor.calculate()
    assert calculated.table("Batch")["Rule"][:9].tolist() == list(banded.apply(applicants)["rule"])

    def longest_text(name):
        [(sheet, address)] = editor.workbook.defined_names[name].destinations
        cells = np.array(values[sheet][address.replace("$", "")], dtype=object).ravel()
        return max(len(str(cell.value)) for cell in cells)

    values = openpyxl.load_workbook(calculated.path, data_only=True)
    formulas = " ".join(each.attr_text for each in editor.workbook.defined_names.values())
    transposed = set(re.findall(r"TRANSPOSE\((\w+place_\w+)\)", formulas))
    assert transposed and max(map(longest_text, transposed)) <= 255
    assert longest_text("batchplace_known_across") > 255
