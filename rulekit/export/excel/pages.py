"""Plain workbooks, with no formulas: one for any page, and one for a table of scored applicants."""

import datetime
import io
import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from rich.cells import cell_len

from rulekit._utils.language import _, use_language
from rulekit.errors import RulekitError
from rulekit.export.blocks import Block, Page, Section, Table
from rulekit.export.excel.sheet import FORMULA_STARTS, Document, Sheet, cell_text
from rulekit.export.palette import MUTED, PAPER
from rulekit.io.tables.spreadsheet import ShownNumber

_MOST_PORTRAIT_FIELDS, _MOST_PORTRAIT_WIDTH = 8, 120
_MOST_ROWS, _MOST_COLUMNS = 1_048_575, 16_384  # The header takes one more row.
# Excel keeps 15 digits, so a larger number, such as a long id, is written as text.
_NUMBER_LIMIT = 10**15
_ROWS_TO_MEASURE = 200
_MOST_WIDTH = 70


def render_page(page: Page) -> bytes:
    """Write the page's summary, and then a sheet for each section."""
    workbook = Document(page.title)
    with use_language(page.lang):
        add_summary_sheet(workbook, page, blocks=[])
        for section in page.sections:
            add_section_sheet(workbook, section)
    return workbook.to_bytes()


def add_summary_sheet(workbook: Document, page: Page, blocks: list[Block]) -> Sheet:
    """Write the page's finding, headline figures and warnings, and then `blocks`."""
    sheet = Sheet(workbook, _("Summary"), widths=[27, 14, 14, 14, 14, 14])
    sheet.write_title(page.title, page.subtitle)
    sheet.write_banner()
    sheet.write_line(page.finding, size=13)
    sheet.row += 1
    for headline in page.headlines:
        sheet.write(1, headline.label, size=11)
        sheet.write(2, headline.figure, size=11, bold=True, align="right")
        sheet.write(3, headline.context, span=4, size=11, colour=MUTED)
        sheet.end_row()
    sheet.row += 1
    for warning in page.warnings:
        sheet.write_line(f"{_('Caution.')} {warning}", bold=True, fill=PAPER)
        sheet.row += 1
    for block in blocks:
        sheet.write_block(block)
    return sheet


def add_section_sheet(workbook: Document, section: Section, widths: Sequence[int] = ()) -> Sheet:
    """Any given `widths` grow to fit the headings, since one that wraps may touch the next."""
    tables = [block for block in section.blocks if isinstance(block, Table)]
    n_fields = max((len(table.fields) for table in tables), default=0)
    fitted = list(widths) or [24] + [14] * max(6, n_fields)
    for table in tables:
        for index, field in enumerate(table.fields[: len(widths)]):
            fitted[index] = max(fitted[index], cell_len(field.title))
    is_wide = n_fields > _MOST_PORTRAIT_FIELDS or sum(widths) > _MOST_PORTRAIT_WIDTH
    sheet = Sheet(workbook, section.title, fitted, landscape=is_wide)
    sheet.write_title(section.title)
    sheet.write_banner()
    sheet.write_blocks(section.blocks)
    return sheet


def refuse_beyond_a_sheet(rows: int, columns: int) -> None:
    """Raise an error if a table of this size does not fit on one sheet."""
    if rows > _MOST_ROWS or columns > _MOST_COLUMNS:
        raise RulekitError(
            f"A sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. Write a .csv."
        )


def render_table(table: pd.DataFrame) -> bytes:
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Scored")
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(table.columns))}{len(table) + 1}"
    for index, (name, column) in enumerate(table.items(), start=1):
        longest = max(len(str(value)) for value in (name, *column.head(_ROWS_TO_MEASURE)))
        sheet.column_dimensions[get_column_letter(index)].width = min(longest + 4, _MOST_WIDTH)
    header = [_to_cell(sheet, str(name)) for name in table.columns]
    for cell in header:
        cell.font = Font("Calibri", 11, bold=True)
    sheet.append(header)
    for row in table.astype(object).itertuples(index=False):
        sheet.append([_to_cell(sheet, value) for value in row])
    workbook.save(saved := io.BytesIO())
    return saved.getvalue()


def _to_cell(sheet: Any, value: Any) -> Any:
    """Keep a number or a date that Excel can hold, and turn any other value into a text cell."""
    # Only NaN and NaT differ from themselves. pd.isna would look inside a value that is a list.
    if value is None or value is pd.NA or value != value:
        return None
    if isinstance(value, Real) and math.isfinite(value) and abs(float(value)) < _NUMBER_LIMIT:
        return value
    if isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None):
        return value
    cell = WriteOnlyCell(sheet)
    if isinstance(value, ShownNumber):
        cell.value, cell.number_format = value.value, value.number_format
    elif text := str(value):
        cell.value = cell_text(text)
        cell.data_type = "s"  # even if it looks like a formula or an error
        cell.quotePrefix = text.startswith(FORMULA_STARTS)
    return cell
