"""Write a sheet from the top down, so that it opens ready to read and to print.

openpyxl writes all of a workbook but its cells. Their XML is made here, because openpyxl is slow
over thousands of them, and cannot store a formula's value. Protected View and previews calculate
nothing, and so show only what is stored.
"""

import functools
import io
import itertools
import math
import re
import zipfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.sax.saxutils import escape

from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.chart import BarChart
from openpyxl.drawing.image import Image
from openpyxl.styles import Alignment, Border, Font, PatternFill, Protection, Side
from openpyxl.utils import get_column_letter
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.pagebreak import Break
from openpyxl.worksheet.properties import PageSetupProperties
from openpyxl.worksheet.worksheet import Worksheet
from openpyxl.writer.excel import ExcelWriter

from rulekit._utils.language import _
from rulekit._utils.values import printable
from rulekit.errors import RulekitError
from rulekit.export.blocks import Block, Bullets, Chart, Field, Figure, Table
from rulekit.export.excel.charts import chart_pixels, chart_xml
from rulekit.export.palette import INK, LINE, MUTED, PAPER, STRONG, tint
from rulekit.export.text_width import line_spacing, wrap_text

INPUT_COLOUR = "#fffbe6"  # This yellow marks the cells that people type in.
DECISION_TINT = 0.3
TEXT_FORMAT = "@"  # Excel keeps what is typed in such a cell as text, so 1-3 is no date.
_MOST_CHARACTERS = 32_767  # Excel silently cuts longer text.
_MOST_NAME_CHARACTERS = 31
_NOT_IN_NAMES = re.compile(r"[\[\]:*?/\\\s]+")
FORMULA_STARTS = tuple("=+-@#'")
# In a sheet's XML, the merged cells come before the first of these.
_AFTER_MERGED_CELLS = re.compile("(?=<(?:conditionalFormatting|dataValid|hyperlinks|pageMargins))")
_A4_PAPER = 9
# Heights are in points.
_MOST_ROW_HEIGHT = 409
_USUAL_ROW_HEIGHT = 15
_ROW_PADDING = 4
_FILTER_BUTTON_HEIGHT = 13
_LINE_HEIGHT_PER_FONT_POINT = 1.35
# In type of this size, one unit of a column's width holds about one character.
_FONT_SIZE_OF_WIDTH_UNIT = 11.4
_POINTS_PER_PIXEL = 0.75
_POINTS_PER_WIDTH_UNIT = 5.5
# The height of a page over its width, within the margins, by whether it is landscape.
_PAGE_SHAPES = {True: 0.64, False: 1.3}
_PIXELS_PER_ROW = 20
_PIXELS_PER_CM = 37.8


def fill(colour: str) -> PatternFill:
    return PatternFill("solid", start_color=colour[1:], end_color=colour[1:])


class Style(NamedTuple):
    """How a cell or a column looks. `line` is the colour of its lower edge."""

    size: int = 10
    bold: bool = False
    colour: str = INK
    fill: str = ""
    line: str = ""
    align: str = "left"
    indent: int = 0
    wrap: bool = True
    number_format: str = "General"
    locked: bool = True
    is_quoted: bool = False  # Excel then keeps text such as =1 as text when it is edited.

    def apply_to(self, target: Any) -> None:
        target.font = Font("Calibri", self.size, self.bold, color=self.colour[1:])
        target.alignment = Alignment(self.align, "top", wrap_text=self.wrap, indent=self.indent)
        target.number_format, target.quotePrefix = self.number_format, self.is_quoted
        if self.fill:
            target.fill = fill(self.fill)
        if self.line:
            target.border = Border(bottom=Side("thin", self.line[1:]))
        if not self.locked:
            target.protection = Protection(locked=False)


@dataclass(slots=True)
class Cell:
    """If the cell has a `formula`, `value` is what that gives in the workbook as it is written."""

    value: Any
    style: Style
    formula: str = ""


def cell_text(text: str) -> str:
    """Give the text as a cell can hold it."""
    if len(text) > _MOST_CHARACTERS:
        raise RulekitError(
            f'Excel holds {_MOST_CHARACTERS:,} characters in a cell, and "{text[:40]}…" has '
            f"{len(text):,}. Shorten it."
        )
    return printable(text)


def cell_xml(address: str, value: Any, formula: str = "", style: int = 0) -> str:
    start = f'<c r="{address}" s="{style}"'
    formula = formula and f"<f>{escape(printable(formula))}</f>"
    if not isinstance(value, str) and value is not None and math.isfinite(value):
        return f"{start}>{formula}<v>{value:.16g}</v></c>"
    text = escape(cell_text(value)) if isinstance(value, str) else ""
    if formula:
        return f'{start} t="str">{formula}<v>{text}</v></c>'
    if text:
        return f'{start} t="inlineStr"><is><t xml:space="preserve">{text}</t></is></c>'
    return f"{start}/>"


def _sheet_name(title: str, taken: Iterable[str]) -> str:
    """Make a name that Excel accepts. It ignores letter case, and keeps "History" for itself."""
    text = _NOT_IN_NAMES.sub(" ", printable(title)).strip(" '") or "Sheet"
    refused = {"history", *(name.casefold() for name in taken)}
    for number in itertools.count(1):
        ending = f" ({number})" if number > 1 else ""
        # Excel counts in UTF-16, where an emoji or a rare Chinese character takes two units.
        start = text.encode("utf-16-le")[: 2 * (_MOST_NAME_CHARACTERS - len(ending))]
        name = start.decode("utf-16-le", "ignore").rstrip(" '") + ending
        if name.casefold() not in refused:
            break
    return name


def on_sheet(sheet_name: str, address: str) -> str:
    return "'" + sheet_name.replace("'", "''") + f"'!{address}"


def width_for_page(height: float, landscape: bool) -> float:
    """Give the width in characters at which a printed page holds rows of this many points."""
    return height / _PAGE_SHAPES[landscape] / _POINTS_PER_WIDTH_UNIT


def column_letters(keys: Iterable[str]) -> dict[str, str]:
    return {key: get_column_letter(column) for column, key in enumerate(keys, start=1)}


def _number_format(figure: Figure) -> str:
    decimals = "." + "0" * figure.decimals if figure.decimals else ""
    formats = {"exact": "General", "count": "#,##0", "percent": f"0{decimals}%", "times": '0.00"x"'}
    return formats.get(figure.kind, f"#,##0{decimals}")


class Document(Workbook):
    """A workbook that starts with no sheets.

    `rewrites` has a function for each sheet that writes its own cells. It is given the XML that
    openpyxl wrote for the sheet.
    """

    def __init__(self, title: str) -> None:
        super().__init__()
        self.remove(self.worksheets[0])
        self.properties.title = printable(title)
        self.properties.creator = "rulekit"
        self.rewrites: dict[Worksheet | BarChart, Callable[[str], str]] = {}
        self.sheets: list[Sheet] = []
        self.style_ids: dict[Style, int] = {}

    def define_name(self, name: str, formula: str) -> None:
        self.defined_names[name] = DefinedName(name, attr_text=formula)

    def to_bytes(self) -> bytes:
        for sheet in self.sheets:
            if sheet.worksheet.sheet_state == "visible":  # LibreOffice would print a hidden one too
                sheet.set_print_area()
        rows = (row for sheet in self.sheets for row in sheet.cells.values())
        for style in dict.fromkeys(cell.style for row in rows for cell in row.values()):
            style.apply_to(sample := WriteOnlyCell(self.worksheets[0]))
            self.style_ids[style] = sample.style_id
        draft, whole = io.BytesIO(), io.BytesIO()
        ExcelWriter(self, zipfile.ZipFile(draft, "w")).save()
        rewrites = {sheet.path.lstrip("/"): rewrite for sheet, rewrite in self.rewrites.items()}
        with zipfile.ZipFile(draft) as source, zipfile.ZipFile(whole, "w") as target:
            for name in source.namelist():
                content = source.read(name)
                if name in rewrites:
                    content = rewrites[name](content.decode()).encode()
                method = zipfile.ZIP_STORED if name.endswith(".png") else zipfile.ZIP_DEFLATED
                target.writestr(name, content, method, compresslevel=1)
        return whole.getvalue()


def with_rows(xml: str, rows: Iterable[str], last_cell: str) -> str:
    """Put rows into a sheet's XML. A reader that streams the sheet goes by its `last_cell`."""
    head, tail = re.split("<sheetData ?/>|<sheetData>.*</sheetData>", xml, flags=re.DOTALL)
    head = re.sub('<dimension ref=".*?"', f'<dimension ref="A1:{last_cell}"', head)
    return f"{head}<sheetData>{''.join(rows)}</sheetData>{tail}"


class Sheet:
    """A worksheet with a cursor: `row` is the row that is written next.

    `widths` are those of the columns, in characters. A *span* is a number of columns that are
    merged into one cell. `banner_row` is the row under the title that may show a warning.
    """

    def __init__(
        self, workbook: Document, name: str, widths: Sequence[float], landscape: bool = False
    ) -> None:
        self.workbook = workbook
        self.worksheet = workbook.create_sheet(_sheet_name(name, workbook.sheetnames))
        self.widths = list(widths)
        self.row = 1
        self.banner_row = 1
        self._is_landscape = landscape
        self._page_top = 1
        self.cells: dict[int, dict[int, Cell]] = defaultdict(dict)  # by row, and then by column
        self.folded_rows = range(0)
        self.last_printed_cell = ""
        self._heights: dict[int, float] = {}
        self.copies: dict[int, int] = {}  # how often a row is repeated
        self._merged: list[str] = []
        workbook.sheets.append(self)
        workbook.rewrites[self.worksheet] = self._with_cells
        for column, width in enumerate(widths, start=1):
            self.worksheet.column_dimensions[get_column_letter(column)].width = width
        self.worksheet.sheet_view.showGridLines = False
        self.worksheet.sheet_properties.pageSetUpPr = PageSetupProperties(fitToPage=True)
        setup = self.worksheet.page_setup
        setup.orientation = "landscape" if landscape else "portrait"
        setup.paperSize = _A4_PAPER
        setup.fitToHeight = 0  # One page wide, and as many pages long as it takes.
        margins = self.worksheet.page_margins
        margins.left = margins.right = 0.5
        margins.top, margins.bottom, margins.footer = 0.6, 0.7, 0.35
        footer = self.worksheet.oddFooter
        assert footer is not None
        footer.left.text = "&A"  # The sheet's name.
        footer.right.text = "&P / &N"  # The page's number, and the number of pages.

    def _with_cells(self, xml: str) -> str:
        rows, last_row, ids = [], 1, self.workbook.style_ids
        for row in sorted({*self.cells, *self._heights}):
            marks = f' ht="{self._heights[row]}" customHeight="1"' if row in self._heights else ""
            if row in self.folded_rows:
                marks += ' hidden="1" outlineLevel="1"'
            elif row - 1 in self.folded_rows:
                marks += ' collapsed="1"'
            # The null character, which no text holds, stands for the row's number.
            cells = "".join(
                cell_xml(
                    f"{get_column_letter(column)}\0", cell.value, cell.formula, ids[cell.style]
                )
                for column, cell in sorted(self.cells[row].items())
            )
            template = f'<row r="\0"{marks}>{cells}</row>'
            last_row = row + self.copies.get(row, 0)
            rows += [template.replace("\0", str(number)) for number in range(row, last_row + 1)]
        if merged := "".join(f'<mergeCell ref="{cells}"/>' for cells in self._merged):
            xml = _AFTER_MERGED_CELLS.sub(f"<mergeCells>{merged}</mergeCells>", xml, count=1)
        n_columns = max(max(cells, default=1) for cells in self.cells.values())
        return with_rows(xml, rows, f"{get_column_letter(n_columns)}{last_row}")

    def write(
        self, column: int, value: Figure | str, span: int = 1, formula: str = "", **look: Any
    ) -> str:
        """Write a cell in the current row, which grows to show all of the text. Give its address.

        `look` has any fields of `Style`. With a `formula`, `value` is what is stored for it.
        """
        stored = text = str(value)
        usual: dict[str, Any] = {"indent": int(column > 1 and look.get("align") != "right")}
        if isinstance(value, str) or value.is_words:
            usual["is_quoted"] = text.startswith(FORMULA_STARTS) and not formula
        else:
            stored, usual["number_format"] = value.value, _number_format(value)
        if isinstance(value, Figure) and value.kind == "decision" and value.value:
            usual["fill"] = tint(value.value, DECISION_TINT)
        style = Style(**usual | look)
        self.cells[self.row][column] = Cell(stored, style, formula)
        address = f"{get_column_letter(column)}{self.row}"
        if span > 1:
            self._merged.append(f"{address}:{get_column_letter(column + span - 1)}{self.row}")
        wrapped = text if style.wrap else ""
        self.grow_row(_text_height(wrapped, self._span_width(column, span), style.size))
        return address

    def restyle(self, row: int, column: int, **look: Any) -> None:
        cell = self.cells[row].setdefault(column, Cell(None, Style()))
        cell.style = cell.style._replace(**look)

    def write_input(
        self, column: int, value: str | float | None, formula: str = "", **look: Any
    ) -> str:
        """Write a cell that people type in. One that is given text takes only text."""
        if isinstance(value, str) and not formula:  # a cell for text would show the formula itself
            look["number_format"] = TEXT_FORMAT
        look = {"fill": INPUT_COLOUR, "locked": False} | look
        return self.write(column, Figure(value, "exact"), 1, formula, **look)

    def write_inputs(self, values: Iterable[str | float | None]) -> None:
        for column, value in enumerate(values, start=1):
            self.write_input(column, value)

    def name_cells(self, name: str, first: str, last: str, top: int, bottom: int) -> None:
        """Give a block of cells the name by which formulas know it."""
        address = on_sheet(self.worksheet.title, f"${first}${top}:${last}${bottom}")
        self.workbook.define_name(name, address)

    def name_columns(self, table: str, letters: Mapping[str, str], top: int, bottom: int) -> None:
        """Name each column of a table after its key, as in `on_edit_value`."""
        for key, letter in letters.items():
            self.name_cells(f"on_{table}_{key}", letter, letter, top, bottom)

    def grow_row(self, height: float) -> None:
        """Make the current row at least this many points high."""
        self._heights[self.row] = min(max(height, self._heights.get(self.row, 0)), _MOST_ROW_HEIGHT)

    def end_row(self, n_columns: int | None = None, colour: str = LINE) -> None:
        """Draw a line under the current row, and move to the next."""
        for column in range(1, (n_columns or len(self.widths)) + 1):
            self.restyle(self.row, column, line=colour)
        self.row += 1

    def write_line(self, text: str, **look: Any) -> None:
        """Write text across the whole width of the sheet, and move to the next row."""
        self.write(1, text, len(self.widths), **look)
        self.row += 1

    def write_title(self, text: str, explanation: str = "") -> None:
        self.write_line(text, size=15, bold=True)
        if explanation:
            self.write_line(explanation, colour=MUTED)

    def write_banner(self, formula: str = "") -> None:
        """Write a line in red, whose formula gives a warning or else nothing."""
        self.banner_row = self.row
        self.write_line("", formula=formula, size=11, bold=True, colour=STRONG["decline"])

    def add_dropdown(self, cells: str, source: str, strict: bool = True, advice: str = "") -> None:
        """Offer the values of the range `source`. Unless `strict`, any other only warns."""
        validation = DataValidation("list", source, allow_blank=True, showErrorMessage=True)
        validation.errorStyle = "stop" if strict else "warning"
        validation.error = advice or _("That is not in the list.")
        validation.sqref = cells
        self.worksheet.add_data_validation(validation)

    def write_header(self, fields: Sequence[Field | str], spans: Sequence[int] = ()) -> None:
        spans = spans or [1] * len(fields)
        for column, span, each in zip(_first_columns(spans), spans, fields, strict=True):
            field = Field(each) if isinstance(each, str) else each
            self.write(column, field.title, span, bold=True, fill=PAPER, align=_side_of(field))
        self.end_row(sum(spans), MUTED)

    def write_table(self, table: Table, spans: Sequence[int] = ()) -> None:
        spans = spans or [1] * len(table.fields)
        columns = list(zip(_first_columns(spans), spans, table.fields, strict=True))
        self.write_header(table.fields, spans)
        for values in table.cells:
            for (column, span, field), value in zip(columns, values, strict=True):
                self.write(column, value, span, align=_side_of(field))
            self.end_row(sum(spans))

    def add_filters(self, header_row: int, n_columns: int) -> None:
        """Give filters to the table that has just been written."""
        cells = f"A{header_row}:{get_column_letter(n_columns)}{self.row - 1}"
        self.worksheet.auto_filter.ref = cells
        self._heights[header_row] += _FILTER_BUTTON_HEIGHT

    def freeze(self, header_row: int, first_moving_column: str = "B") -> None:
        """Keep a header in view, on the screen and on each page."""
        self.worksheet.freeze_panes = f"{first_moving_column}{header_row + 1}"
        self.worksheet.print_title_rows = f"{header_row}:{header_row}"

    def protect(self) -> None:
        """Lock the cells, with no password. Rows and columns can still be sized."""
        protection = self.worksheet.protection
        protection.sheet = True
        protection.formatColumns = protection.formatRows = False

    def pages_filled(self) -> float:
        """Count the pages that the rows since the last page break would take."""
        rows = range(self._page_top, self.row)
        height = sum(self._heights.get(row, _USUAL_ROW_HEIGHT) for row in rows)
        return width_for_page(height, self._is_landscape) / sum(self.widths)

    def keep_together(self, first_row: int) -> None:
        """Start a page at `first_row`, if the rows written since would run over the page's end."""
        if self.pages_filled() > 1 and first_row > self._page_top:
            self.start_page(first_row)

    def start_page(self, row: int) -> None:
        self.worksheet.row_breaks.append(Break(id=row - 1))
        self._page_top = row

    def write_blocks(self, blocks: Iterable[Block], title_row: int | None = None) -> None:
        """Write blocks, so that no page break parts one, or parts the first from its title."""
        first_row = title_row or self.row
        for block in blocks:
            self.write_block(block)
            self.keep_together(first_row)
            first_row = self.row

    def write_block(self, block: Block) -> None:
        """Write a paragraph, list, table or chart of a page, and leave an empty row after it."""
        if isinstance(block, str):
            self.write_line(block)
        elif block.title:
            self.write_line(block.title, size=11, bold=True)
        if isinstance(block, Bullets):
            for line in block.lines:
                self.write_line(f"• {line}")
        if isinstance(block, Table):
            self.write_table(block, self._fit_spans(block))
        if isinstance(block, Chart) and block.values():
            self.add_chart(block)
        if isinstance(block, Table | Chart) and block.note:
            self.write_line(block.note, size=9, colour=MUTED)
        self.row += 1

    def add_chart(self, chart: Chart) -> None:
        """Add a chart, and move below it. openpyxl only places it, as an empty frame."""
        frame = BarChart()
        width, height = chart_pixels(chart)
        frame.width, frame.height = width / _PIXELS_PER_CM, height / _PIXELS_PER_CM  # type: ignore[assignment]
        self.worksheet.add_chart(frame, f"A{self.row}")
        self.workbook.rewrites[frame] = lambda _empty: chart_xml(chart)
        self.skip_pixels(height)

    def add_picture(self, png: bytes, width: int) -> None:
        """Add a picture, scaled to `width` pixels, and move below it."""
        image = Image(io.BytesIO(png))
        image.height = round(image.height * width / image.width)
        image.width = width
        self.worksheet.add_image(image, f"A{self.row}")
        self.skip_pixels(image.height)

    def skip_pixels(self, pixels: float) -> None:
        """Move down past a picture or a chart of this height."""
        for _row in range(math.ceil(pixels / _PIXELS_PER_ROW)):
            self.grow_row(_PIXELS_PER_ROW * _POINTS_PER_PIXEL)
            self.row += 1

    def set_print_area(self) -> None:
        """Print as much as was asked for, or else all that was written."""
        last_cell = f"{get_column_letter(len(self.widths))}{max(self._heights) + 1}"
        self.worksheet.print_area = f"A1:{self.last_printed_cell or last_cell}"

    def _span_width(self, column: int, span: int) -> float:
        return sum(self.widths[column - 1 : column - 1 + span])

    def _fit_spans(self, table: Table) -> list[int]:
        """Give each field a span. Spare columns go one by one to the field that is most cramped.

        The sheet is widened if the table has more fields than the sheet has columns.
        """
        n_fields = len(table.fields)
        while len(self.widths) < n_fields:
            self.widths.append(self.widths[-1])
        spans = [1] * n_fields
        longest = [
            max([len(field.title) // 2, *(len(str(row[n])) for row in table.cells)])
            for n, field in enumerate(table.fields)
        ]
        while sum(spans) < len(self.widths):
            room = list(map(self._span_width, _first_columns(spans), spans))
            cramped = max(range(n_fields), key=lambda index: longest[index] / room[index])
            if longest[cramped] <= room[cramped]:
                break
            spans[cramped] += 1
        return spans


def _side_of(field: Field) -> str:
    return "right" if field.is_number else "left"


def _first_columns(spans: Sequence[int]) -> list[int]:
    """Give the column in which each span starts, when they are laid side by side."""
    return list(itertools.accumulate(spans, initial=1))[:-1]


@functools.lru_cache(maxsize=4096)
def _text_height(text: str, width: float, size: int) -> float:
    """Estimate the height of wrapped text in points, since Excel does not fit merged cells."""
    characters_per_line = width * _FONT_SIZE_OF_WIDTH_UNIT / size - 2  # Less the cell's margins.
    n_lines = len(wrap_text(text, characters_per_line)) * line_spacing(text)
    return n_lines * size * _LINE_HEIGHT_PER_FONT_POINT + _ROW_PADDING
