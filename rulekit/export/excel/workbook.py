"""The rule book's workbook: which sheets it has, and in what order."""

from openpyxl import Workbook

from rulekit.analysis.evaluation import Evaluation
from rulekit.export.blocks import Block, Bullets, Table
from rulekit.export.diagram import render_diagram
from rulekit.export.excel import rule_sheets
from rulekit.export.excel.pages import as_bytes, new_workbook, section_sheet, summary_sheet
from rulekit.export.excel.sheet import Sheet
from rulekit.export.pages.background import fields_table
from rulekit.export.pages.report import decisions_table, report_page
from rulekit.language import _
from rulekit.rules import RuleBook


def render_workbook(result: Evaluation, title: str | None) -> bytes:
    book, page = result.book, report_page(result, title)
    sections = {section.id: section for section in page.sections if section.on_paper}
    workbook = new_workbook(page.title)
    blocks: list[Block | None] = [decisions_table(result)]
    if evidence := sections.pop("evidence", None):
        blocks += [each for each in evidence.blocks if isinstance(each, Table)]
    if data := sections.pop("data", None):
        blocks += [each for each in data.blocks if isinstance(each, Bullets)]
    summary_sheet(workbook, page, list(filter(None, blocks)))
    rule_sheets.rules_sheet(workbook, book)
    rule_sheets.evidence_and_chart(workbook, book)
    _diagram_sheet(workbook, book)
    _fields_sheet(workbook, book)
    for section in sections.values():
        section_sheet(workbook, section)
    return as_bytes(workbook)


def _diagram_sheet(workbook: Workbook, book: RuleBook) -> None:
    sheet = Sheet(workbook, _("Diagram"), [108])
    sheet.title(_("Diagram"))
    sheet.picture(render_diagram(book, ".png"), 740)
    sheet.cells.page_setup.fitToHeight = 1
    sheet.finish()


def _fields_sheet(workbook: Workbook, book: RuleBook) -> None:
    sheet = Sheet(workbook, _("Fields"), [32, 46, 26, 9])
    sheet.title(_("Fields"), _("Every column that the rules could use, and how many rules do."))
    in_order = sorted(book.schema.columns, key=lambda each: each.name not in book.used_columns)
    sheet.main_table(fields_table(book, in_order))
    sheet.finish()
