"""The Matrix sheet, in whose grid each cell's decision is chosen.

A rule's decision on the Edit sheet is a formula such as `=decision_3`. That name finds the rule's
label on this sheet, and gives the cell to its left. The calculators and the reader both go by the
Edit sheet, so where someone has typed over that formula, the grid strikes its own decision out.
"""

import re

from openpyxl.formatting.rule import FormulaRule
from openpyxl.utils import get_column_letter

from rulekit._utils.language import _
from rulekit.export.blocks import Matrix, MatrixCell, Section
from rulekit.export.excel.editing import colour_decisions
from rulekit.export.excel.engine.notation import nested_if, quote
from rulekit.export.excel.engine.status import is_on_edit_sheet
from rulekit.export.excel.layout import Layout
from rulekit.export.excel.printouts import STRUCK_OUT
from rulekit.export.excel.sheet import Document, Sheet, fill, on_sheet
from rulekit.export.palette import MUTED, PAPER
from rulekit.io.workbook.lines import cell_label

_BAND_WIDTH, _DECISION_WIDTH, _LABEL_WIDTH = 18, 10, 7
_LEAST_COLUMNS = 4  # so that the sheet is wide enough for its instructions
_MOST_IN_PORTRAIT = 7


def add_matrix_sheet(workbook: Document, layout: Layout, section: Section) -> None:
    matrices = [block for block in section.blocks if isinstance(block, Matrix)]
    n_columns = max(len(matrices[0].columns), _LEAST_COLUMNS)
    widths = [_BAND_WIDTH, *[_DECISION_WIDTH, _LABEL_WIDTH] * n_columns]
    sheet = Sheet(workbook, layout.words["sheet"]["matrix"], widths, n_columns > _MOST_IN_PORTRAIT)
    advice = _("To change a decision, select it and choose another. The Edit sheet follows.")
    sheet.write_title(section.title, advice)
    sheet.leave_banner_row()
    decisions, top = [], 1
    for block in section.blocks:
        if isinstance(block, Matrix):
            decisions += _write_matrix(sheet, layout, block)
        else:
            sheet.write_block(block)
        sheet.keep_together(top)
        top = sheet.row
    sheet.end_print_area()
    choices = quote(",".join(layout.words["answer"].values()))
    sheet.add_dropdown(" ".join(decisions), choices)
    if layout.is_live:
        _mark_differences(sheet, layout, decisions)
    colour_decisions(sheet, " ".join(decisions), layout.words)
    sheet.protect()


def _write_matrix(sheet: Sheet, layout: Layout, matrix: Matrix) -> list[str]:
    """Write a grid, and give the addresses of its decisions."""
    spans = [1, *[2] * len(matrix.columns)]
    sheet.write_line(matrix.title, size=11, bold=True)
    sheet.write(2, matrix.columns_title, span=sum(spans) - 1, bold=True)
    sheet.row += 1
    sheet.write_header([matrix.rows_title, *matrix.columns], spans)
    addresses = []
    for band, cells in zip(matrix.rows, matrix.cells, strict=True):
        sheet.write(1, band, bold=True, fill=PAPER)
        for place, cell in enumerate(cells, start=1):
            addresses.append(_write_decision(sheet, layout, 2 * place, cell))
        sheet.row += 1
        sheet.write(1, "", fill=PAPER)
        for place, cell in enumerate(cells, start=1):
            sheet.write(2 * place, "\n".join(cell.lines), span=2, size=9)
        sheet.end_row(sum(spans))
    sheet.row += 1
    return addresses


def _write_decision(sheet: Sheet, layout: Layout, column: int, cell: MatrixCell) -> str:
    address = sheet.write_input(column, layout.words["answer"][cell.decision], size=11, bold=True)
    sheet.write(column + 1, cell_label(cell.rule), size=9, colour=MUTED)
    decisions, labels = (
        on_sheet(sheet.worksheet.title, f"${letter}:${letter}")
        for letter in map(get_column_letter, (column, column + 1))
    )
    pattern = quote(re.sub("[~*?]", r"~\g<0>", cell_label(cell.rule)))
    formula = f"INDEX({decisions},MATCH({pattern},{labels},0))"
    sheet.workbook.define_name(layout.decision_names[cell.rule], formula)
    return address


def _mark_differences(sheet: Sheet, layout: Layout, decisions: list[str]) -> None:
    """Strike out each decision that the Edit sheet does not share, and any outdated figures."""
    first = sheet.worksheet[decisions[0]]
    shares = is_on_edit_sheet(first.coordinate, first.offset(column=1).coordinate)
    formats = sheet.worksheet.conditional_formatting
    # In Protected View the hidden tables are empty, which is no difference.
    is_different = f"AND(book_n_filled>0,SUMPRODUCT(--{shares})=0)"
    differs = FormulaRule([is_different], font=STRUCK_OUT, fill=fill(PAPER), stopIfTrue=True)
    formats.add(" ".join(decisions), differs)
    top, bottom, width = sheet.banner_row + 1, sheet.row, len(sheet.widths)
    last, before_last = get_column_letter(width), get_column_letter(width - 1)
    formats.add(f"A{top}:{last}{bottom}", FormulaRule(["book_rows_moved=1"], font=STRUCK_OUT))

    sheet.name_cells("on_matrix_decisions", "B", before_last, top, bottom)
    sheet.name_cells("on_matrix_labels", "C", last, top, bottom)
    banners = {
        'book_problem<>""': '"⚠ "&book_problem',
        "book_rows_moved=1": quote(
            _("OUT OF DATE: this sheet shows the book before it was edited.")
        ),
        f"book_n_cells_followed<{len(layout.book.rules)}": quote(
            _("A decision that is struck out was typed over on the Edit sheet, which now decides.")
        ),
    }
    sheet.row = sheet.banner_row
    sheet.write_banner(nested_if(*banners.items()))
