"""What a workbook looks like when it opens, and what its formulas may not use."""

import re
import zipfile

import openpyxl
import pytest
from random_books import scoring_book
from tables import learn, random_loans

import rulekit
from rulekit.export.pages.report import report_page

pytestmark = pytest.mark.slow
SHEETS = [
    "Summary", "Rules", "Diagram", "Applicant", "Batch", "Edit", "Fields", "Sign-off", "Evidence",
]  # fmt: skip
A4_LANDSCAPE_POINTS = 770  # between the margins
VOLATILE = r"\b(OFFSET|INDIRECT|NOW|TODAY|RAND|RANDBETWEEN|RANDARRAY|CELL|INFO)\("


@pytest.mark.parametrize("kind", ["tree", "list", "points"])
def test_a_few_sheets_hold_every_section_of_the_report(kind, tmp_path):
    table = random_loans(0).assign(amount=100)
    book = learn(table, kind=kind, guide="boosted", exposure="amount", max_rules=5)
    result = rulekit.evaluate(book, train=table, test=random_loans(1).assign(amount=100))
    rulekit.export.to_excel(result, tmp_path / "book.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "book.xlsx")
    brief = [] if kind == "points" else ["In brief"]
    visible = [sheet.title for sheet in workbook if sheet.sheet_state == "visible"]
    assert visible == [SHEETS[0], *brief, *SHEETS[1:]]
    assert all(workbook[name].protection.sheet for name in brief)
    evidence = workbook["Evidence"]
    reached = [
        evidence[cell.hyperlink.location.partition("!")[2]].value
        for cell in evidence[2]
        if cell.hyperlink
    ]
    sections = [each for each in report_page(result).sections if each.on_paper]
    elsewhere = ("brief", "evidence", "data")
    assert reached == [each.title for each in sections if each.id not in elsewhere]
    assert len(reached) >= 5


@pytest.mark.parametrize("seed", [1, 5, 100, 200])
def test_no_part_of_the_file_has_a_volatile_function(seed, tmp_path):
    rulekit.export.to_excel(scoring_book(seed), tmp_path / "book.xlsx")
    with zipfile.ZipFile(tmp_path / "book.xlsx") as archive:
        text = "".join(archive.read(n).decode() for n in archive.namelist() if n.endswith(".xml"))
    assert "MMULT(" in text and not re.search(VOLATILE, text)


def test_the_edit_sheet_prints_its_inputs_in_type_of_8_points(book, tmp_path):
    rulekit.export.to_excel(book, tmp_path / "book.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "book.xlsx")["Edit"]
    headings = sheet[sheet.print_area.partition("!")[2]][2]
    assert headings[-1].value == "Comment"
    columns = [sheet.column_dimensions[cell.column_letter] for cell in headings]
    # A character is 7 pixels wide, a column has 5 more, and a pixel is three quarters of a point.
    points = sum(0.75 * (7 * column.width + 5) for column in columns if not column.hidden)
    assert sheet["A4"].font.size * A4_LANDSCAPE_POINTS / points >= 8


def test_each_heading_of_a_scorecard_fits_its_column(tmp_path):
    result = rulekit.evaluate(learn(random_loans(0), kind="scorecard"), test=random_loans(1))
    rulekit.export.to_excel(result, tmp_path / "book.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "book.xlsx")["Scorecard"]
    headings = next(row for row in sheet if row[0].value == "Rule")
    assert headings[-1].value == "Hold-out bad rate"
    for cell in headings:
        assert len(cell.value) <= sheet.column_dimensions[cell.column_letter].width


def test_the_cells_to_type_in_are_on_the_first_screen(book, tmp_path):
    rulekit.export.to_excel(book, tmp_path / "book.xlsx")
    workbook = openpyxl.load_workbook(tmp_path / "book.xlsx")
    assert workbook["Edit"].freeze_panes == "B4"
    batch = workbook["Batch"]
    first_input = next(cell for cell in batch[4] if cell.value in book.used_columns)
    results = batch[4][: first_input.column - 1]
    columns = [batch.column_dimensions[cell.column_letter] for cell in results]
    assert sum(column.width for column in columns if not column.hidden) < 70


def test_a_book_with_no_outcomes_charts_each_rules_risk(tmp_path):
    table = random_loans(0).drop(columns="y")
    table["score"] = (table["age"] < 35) * 0.3 + 0.1
    book = rulekit.learn(table, guide="score", guide_high="risky", max_rules=3)
    rulekit.export.to_excel(book, tmp_path / "book.xlsx")
    sheet = openpyxl.load_workbook(tmp_path / "book.xlsx")["Evidence"]
    [series] = sheet._charts[0].series
    assert [point.v for point in series.val.numLit.pt] == pytest.approx(
        [rule.risk for rule in book.rules]
    )
