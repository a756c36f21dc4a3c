"""The Evidence sheet has all that a validator reads: each rule's figures, and then the sections."""

from collections.abc import Sequence

from openpyxl import Workbook
from openpyxl.worksheet.hyperlink import Hyperlink

from rulekit._utils.language import _
from rulekit.export.blocks import Section, Table
from rulekit.export.excel.rule_sheets import rule_evidence, write_rule_evidence
from rulekit.export.excel.sheet import Sheet, font, on_sheet
from rulekit.scoring.rule_book import RuleBook

_FIRST_WIDTH, _COLUMN_WIDTH, _LEAST_COLUMNS = 18, 10, 14
_LINKS_ROW = 2
_LINK_COLOUR = "#1f5fa8"
_SECTIONS_THAT_OUTLAST_EDITS = ("ranking", "tuning", "method")


def add_evidence_sheet(
    workbook: Workbook, book: RuleBook, sections: Sequence[Section]
) -> tuple[Sheet, list[range]]:
    """Return the sheet, and the rows that an edit puts out of date."""
    columns = rule_evidence(book)
    tables = [block for section in sections for block in section.blocks if isinstance(block, Table)]
    n_columns = max(_LEAST_COLUMNS, len(columns), *(len(table.fields) + 1 for table in tables))
    widths = [_FIRST_WIDTH] + [_COLUMN_WIDTH] * (n_columns - 1)
    sheet = Sheet(workbook, _("Evidence"), widths, landscape=True)
    sheet.write_line(_("Evidence for each rule"), size=15, bold=True)
    sheet.banner_row = _LINKS_ROW + 1
    first_row = sheet.row = sheet.banner_row + 1
    write_rule_evidence(sheet, book, columns)
    perishable = [range(first_row, sheet.row)]
    first_rows = {}
    for section in sections:
        first_rows[section.title] = sheet.row
        _write_section(sheet, section)
        if section.id not in _SECTIONS_THAT_OUTLAST_EDITS:
            perishable.append(range(first_rows[section.title], sheet.row))
    sheet.end_print_area()
    _write_links(sheet, first_rows)
    return sheet, perishable


def _write_section(sheet: Sheet, section: Section) -> None:
    first_row = sheet.row
    sheet.write_line(section.title, size=15, bold=True)
    for block in section.blocks:
        sheet.write_block(block)
        sheet.keep_together(first_row)
        first_row = sheet.row


def _write_links(sheet: Sheet, first_rows: dict[str, int]) -> None:
    sheet.row = _LINKS_ROW
    sheet.write(1, _("Go to"), style=font(bold=True))
    span = 2 if 2 * len(first_rows) < len(sheet.widths) else 1
    for place, (title, row) in enumerate(first_rows.items()):
        cell = sheet.write(2 + place * span, title, span, style=font(colour=_LINK_COLOUR))
        location = on_sheet(sheet.worksheet.title, f"A{row}")
        cell.hyperlink = Hyperlink(cell.coordinate, location=location, display=title)
