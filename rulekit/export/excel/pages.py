"""Any page as sheets: its summary first, then a sheet for each section."""

import io

from openpyxl import Workbook

from rulekit._utils.language import _, use_language
from rulekit._utils.values import printable
from rulekit.export.blocks import Block, Page, Section, Table
from rulekit.export.excel.sheet import Sheet, fill, font
from rulekit.export.palette import MUTED, PAPER


def new_workbook(title: str) -> Workbook:
    workbook = Workbook()
    workbook.remove(workbook.worksheets[0])
    workbook.properties.title, workbook.properties.creator = printable(title), "rulekit"
    return workbook


def as_bytes(workbook: Workbook) -> bytes:
    workbook.save(buffer := io.BytesIO())
    return buffer.getvalue()


def render_page(page: Page) -> bytes:
    workbook = new_workbook(page.title)
    with use_language(page.lang):
        summary_sheet(workbook, page, [])
        for section in page.sections:
            section_sheet(workbook, section)
    return as_bytes(workbook)


def summary_sheet(workbook: Workbook, page: Page, blocks: list[Block]) -> Sheet:
    sheet = Sheet(workbook, _("Summary"), [27, 14, 14, 14, 14, 14])
    sheet.title(page.title, page.subtitle)
    sheet.line(page.finding, 13)
    sheet.row += 1
    for headline in page.headlines:
        sheet.put(1, headline.label, style=font(11))
        sheet.put(2, headline.figure, style=font(11, bold=True), right=True)
        sheet.put(3, headline.context, 4, font(11, colour=MUTED))
        sheet.end_row(6)
    sheet.row += 1
    for warning in page.warnings:
        sheet.line(f"{_('Caution.')} {warning}", bold=True).fill = fill(PAPER)
        sheet.row += 1
    for block in blocks:
        sheet.block(block)
    sheet.finish()
    return sheet


def section_sheet(workbook: Workbook, section: Section) -> Sheet:
    widest = max(
        (len(each.fields) for each in section.blocks if isinstance(each, Table)), default=0
    )
    sheet = Sheet(workbook, section.title, [24] + [14] * max(6, widest), landscape=widest > 8)
    sheet.title(section.title)
    for block in section.blocks:
        sheet.block(block)
    sheet.finish()
    return sheet
