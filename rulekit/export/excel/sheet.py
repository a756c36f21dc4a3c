"""Writing a sheet from the top down, so that it opens ready to read and to print."""

import functools
import io
import math
from collections.abc import Sequence
from copy import copy
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.drawing.image import Image
from openpyxl.styles import Alignment, Border, Font, PatternFill, Side
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.properties import PageSetupProperties

from rulekit._utils.language import _
from rulekit._utils.values import printable
from rulekit.errors import RulekitError
from rulekit.export.blocks import Block, Bullets, Chart, Field, Figure, Table
from rulekit.export.charts import chart_png
from rulekit.export.palette import INK, LINE, MUTED, PAPER, STRONG, tint
from rulekit.export.text_width import line_spacing, wrap_text

INPUT = "#fffbe6"  # cells that people type in
_MOST_CHARACTERS = 32_767  # Excel cuts longer text without a word
_MOST_HEIGHT = 409
_LINE_POINTS = 1.35  # per point of type
_PIXELS_PER_ROW = 20


@functools.cache
def font(size: int = 10, bold: bool = False, colour: str = INK) -> Font:
    return Font(name="Calibri", size=size, bold=bold, color=colour[1:])


@functools.cache
def fill(colour: str) -> PatternFill:
    return PatternFill("solid", start_color=colour[1:], end_color=colour[1:])


def put_text(cell: Any, text: str) -> None:
    """Text that stays text, even if it looks like a formula or an error."""
    if len(text) > _MOST_CHARACTERS:
        raise RulekitError(
            f'Excel holds {_MOST_CHARACTERS:,} characters in a cell, and "{text[:40]}…" has '
            f"{len(text):,}. Shorten it."
        )
    if text:
        cell.value = printable(text)
        cell.data_type = "s"
        cell.quotePrefix = text[0] in "=+-@#'"


def number_format(figure: Figure) -> str:
    decimals = "." * bool(figure.decimals) + "0" * figure.decimals
    formats = {"exact": "General", "count": "#,##0", "percent": f"0{decimals}%", "times": '0.00"x"'}
    return formats.get(figure.kind, f"#,##0{decimals}")


class Sheet:
    """`row` is the next free row. Widths are in characters."""

    def __init__(
        self, workbook: Workbook, name: str, widths: Sequence[float], landscape: bool = False
    ) -> None:
        self.cells = workbook.create_sheet(name)
        self.widths = list(widths)
        self.row = self.banner_row = 1
        self._heights: dict[int, float] = {}
        for column, width in enumerate(widths, start=1):
            self.cells.column_dimensions[get_column_letter(column)].width = width
        self.cells.sheet_view.showGridLines = False
        self.cells.sheet_properties.pageSetUpPr = PageSetupProperties(fitToPage=True)
        setup, margins = self.cells.page_setup, self.cells.page_margins
        setup.orientation = "landscape" if landscape else "portrait"
        setup.paperSize, setup.fitToHeight = 9, 0
        margins.left = margins.right = 0.5
        margins.top, margins.bottom, margins.footer = 0.6, 0.7, 0.35
        assert self.cells.oddFooter is not None
        self.cells.oddFooter.left.text, self.cells.oddFooter.right.text = "&A", "&P / &N"

    def put(
        self,
        column: int,
        value: Figure | str,
        span: int = 1,
        style: Font | None = None,
        right: bool = False,
    ) -> Cell:
        """Write in the current row, which grows to show all of the text."""
        cell = self.cells.cell(self.row, column)
        assert isinstance(cell, Cell)
        cell.font = style = style or font()
        if isinstance(value, str) or value.is_words:
            put_text(cell, str(value))
        elif math.isfinite(value.value):
            cell.value, cell.number_format = value.value, number_format(value)
        if isinstance(value, Figure) and value.kind == "decision" and value.value:
            cell.fill = fill(tint(value.value, 0.3))
        side = "right" if right else "left"
        cell.alignment = Alignment(
            side, "top", wrap_text=True, indent=int(column > 1 and not right)
        )
        if span > 1:
            self.cells.merge_cells(None, self.row, column, self.row, column + span - 1)
        size = float(style.sz or 10)
        room = sum(self.widths[column - 1 : column - 1 + span]) * 11.4 / size - 2
        lines = len(wrap_text(str(value), room)) * line_spacing(str(value))
        self.grow(lines * size * _LINE_POINTS + 4)
        return cell

    def grow(self, height: float) -> None:
        height = self._heights[self.row] = max(height, self._heights.get(self.row, 0))
        self.cells.row_dimensions[self.row].height = min(height, _MOST_HEIGHT)

    def line(self, text: str, size: int = 10, bold: bool = False, colour: str = INK) -> Cell:
        cell = self.put(1, text, len(self.widths), font(size, bold, colour))
        self.row += 1
        return cell

    def title(self, text: str, explanation: str = "") -> None:
        self.line(text, 15, bold=True)
        if explanation:
            self.line(explanation, colour=MUTED)
        self.banner_row = self.row
        self.row += 1

    def formula(self, column: int, text: str, span: int = 1, style: Font | None = None) -> Cell:
        cell = self.put(column, "", span, style)
        cell.value = f"={text}"
        return cell

    def banner(self, formula: str) -> None:
        """A line that is empty until something needs saying."""
        self.formula(1, formula, len(self.widths), font(11, True, STRONG["decline"]))
        self.row += 1

    def repeat(self, column: int, formula: str, n_rows: int, shown_as: str) -> None:
        """One formula down a column, from the current row."""
        model = self.cells.cell(self.row, column)
        model.font, model.number_format, model.alignment = font(), shown_as, Alignment("left")
        for row in range(self.row, self.row + n_rows):
            self.cells.cell(row, column, f"={formula}")._style = copy(model._style)

    def dropdown(self, cells: str, source: str, strict: bool = True) -> None:
        validation = DataValidation("list", source, allow_blank=True, showErrorMessage=True)
        validation.errorStyle = "stop" if strict else "warning"
        validation.error = _("That is not in the list.")
        validation.add(cells)
        self.cells.add_data_validation(validation)

    def header(self, fields: Sequence[Field], spans: Sequence[int] = ()) -> None:
        for column, span, field in self._places(fields, spans):
            self.put(column, field.title, span, font(bold=True), field.is_number).fill = fill(PAPER)
        self.end_row(sum(spans) or len(fields), MUTED)

    def grid(self, table: Table, spans: Sequence[int] = ()) -> None:
        self.header(table.fields, spans)
        for cells in table.cells:
            for (column, span, field), cell in zip(
                self._places(table.fields, spans), cells, strict=True
            ):
                self.put(column, cell, span, right=field.is_number)
            self.end_row(sum(spans) or len(cells))

    def main_table(self, table: Table) -> None:
        """A sheet's one table: filtered, with its header frozen and repeated on each page."""
        top = self.row
        self.grid(table)
        self.make_main(top, self.row - 1, len(table.fields))
        if table.note:
            self.row += 1
            self.line(table.note, colour=MUTED)

    def make_main(self, top: int, bottom: int, n_columns: int) -> None:
        self.cells.auto_filter.ref = f"A{top}:{get_column_letter(n_columns)}{bottom}"
        self.cells.freeze_panes = f"B{top + 1}"
        self.cells.print_title_rows = f"{top}:{top}"
        # Room below the words for the filter's buttons.
        self.cells.row_dimensions[top].height = self._heights[top] + 13

    def end_row(self, n_columns: int, colour: str = LINE) -> None:
        border = Border(bottom=Side("thin", colour[1:]))
        for column in range(1, n_columns + 1):
            self.cells.cell(self.row, column).border = border
        self.row += 1

    def block(self, block: Block) -> None:
        if isinstance(block, str):
            self.line(block)
        else:
            self.line(block.title, 11, bold=True)
        if isinstance(block, Bullets):
            for line in block.lines:
                self.line(f"• {line}")
        if isinstance(block, Table):
            self.grid(block, self._spans(block))
        if isinstance(block, Chart):
            self.picture(chart_png(block), round(block.size[0] * 88))
        if isinstance(block, Table | Chart) and block.note:
            self.line(block.note, 9, colour=MUTED)
        self.row += 1

    def picture(self, png: bytes, width: int) -> None:
        image = Image(io.BytesIO(png))
        image.width, image.height = width, round(image.height * width / image.width)
        self.cells.add_image(image, f"A{self.row}")
        self.skip(image.height)

    def skip(self, pixels: float) -> None:
        for _row in range(math.ceil(pixels / _PIXELS_PER_ROW)):
            self.grow(_PIXELS_PER_ROW * 0.75)
            self.row += 1

    def finish(self) -> None:
        self.cells.print_area = f"A1:{get_column_letter(len(self.widths))}{self.row}"

    def _spans(self, table: Table) -> list[int]:
        """Spare columns go to the fields whose text is most cramped."""
        self.widths += [self.widths[-1]] * (len(table.fields) - len(self.widths))
        spans = [1] * len(table.fields)
        needs = [
            max((len(str(row[i])) for row in table.cells), default=0) for i in range(len(spans))
        ]
        while sum(spans) < len(self.widths):
            room = [
                sum(self.widths[c - 1 : c - 1 + n]) for c, n, _need in self._places(needs, spans)
            ]
            worst = max(range(len(spans)), key=lambda i: needs[i] / room[i])
            if needs[worst] <= room[worst]:
                break
            spans[worst] += 1
        return spans

    @staticmethod
    def _places(items: Sequence[Any], spans: Sequence[int]) -> list[tuple[int, int, Any]]:
        spans = spans or [1] * len(items)
        return [(1 + sum(spans[:i]), spans[i], item) for i, item in enumerate(items)]
