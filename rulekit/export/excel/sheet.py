"""Write a sheet from the top down, so that it opens ready to read and to print."""

import functools
import io
import itertools
import math
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from copy import copy
from typing import Any

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.drawing.image import Image
from openpyxl.styles import Alignment, Border, Font, PatternFill, Protection, Side
from openpyxl.utils import get_column_letter
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.cell_range import CellRange
from openpyxl.worksheet.datavalidation import DataValidation
from openpyxl.worksheet.pagebreak import Break
from openpyxl.worksheet.properties import PageSetupProperties
from openpyxl.worksheet.worksheet import Worksheet

from rulekit._utils.language import _
from rulekit._utils.values import printable
from rulekit.errors import RulekitError
from rulekit.export.blocks import Block, Bullets, Chart, Field, Figure, Table
from rulekit.export.charts import chart_png
from rulekit.export.palette import INK, LINE, MUTED, PAPER, STRONG, tint
from rulekit.export.text_width import line_spacing, wrap_text

INPUT_COLOUR = "#fffbe6"  # This yellow marks the cells that people type in.
DECISION_TINT = 0.3
TEXT_FORMAT = "@"  # Excel keeps what is typed in such a cell as text, so 1-3 is no date.
_MOST_CHARACTERS = 32_767  # Excel silently cuts longer text.
_MOST_HELP_CHARACTERS = 255  # Excel takes a file with more to be damaged.
_MOST_NAME_CHARACTERS = 31
_NOT_IN_NAMES = re.compile(r"[\[\]:*?/\\\s]+")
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
_CHART_PIXELS_PER_INCH = 88


@functools.cache
def font(size: int = 10, bold: bool = False, colour: str = INK) -> Font:
    return Font(name="Calibri", size=size, bold=bold, color=colour[1:])


@functools.cache
def fill(colour: str) -> PatternFill:
    return PatternFill("solid", start_color=colour[1:], end_color=colour[1:])


@functools.cache
def _alignment(horizontal: str, indent: int) -> Alignment:
    return Alignment(horizontal=horizontal, vertical="top", wrap_text=True, indent=indent)


@functools.cache
def _underline(colour: str) -> Border:
    return Border(bottom=Side("thin", colour[1:]))


def cell_text(text: str) -> str:
    """Give the text as a cell can hold it."""
    if len(text) > _MOST_CHARACTERS:
        raise RulekitError(
            f'Excel holds {_MOST_CHARACTERS:,} characters in a cell, and "{text[:40]}…" has '
            f"{len(text):,}. Shorten it."
        )
    return printable(text)


def put_text(cell: Any, text: str) -> None:
    """Write text that stays text, even if it looks like a formula or an error."""
    if text:
        cell.value = cell_text(text)
        cell.data_type = "s"
        cell.quotePrefix = text[0] in "=+-@#'"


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

    openpyxl takes long over thousands of cells. So a sheet that has them writes its own XML, by a
    function in `rewrites` that is given the XML which openpyxl wrote for that sheet.
    """

    def __init__(self, title: str) -> None:
        super().__init__()
        self.remove(self.worksheets[0])
        self.properties.title = printable(title)
        self.properties.creator = "rulekit"
        self.rewrites: dict[Worksheet, Callable[[str], str]] = {}

    def define_name(self, name: str, formula: str) -> None:
        self.defined_names[name] = DefinedName(name, attr_text=formula)

    def to_bytes(self) -> bytes:
        self.save(saved := io.BytesIO())
        rewrites = {sheet.path.lstrip("/"): rewrite for sheet, rewrite in self.rewrites.items()}
        whole = io.BytesIO()
        with zipfile.ZipFile(saved) as source, zipfile.ZipFile(whole, "w") as target:
            for member in source.infolist():
                content = source.read(member)
                if member.filename in rewrites:
                    content = rewrites[member.filename](content.decode()).encode()
                target.writestr(member, content)
        return whole.getvalue()


class Sheet:
    """A worksheet with a cursor: `row` is the row that is written next.

    `widths` are those of the columns, in characters. A *span* is a number of columns that are
    merged into one cell. `banner_row` is an empty row under the title, kept for a warning.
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
        self._restyled: dict[tuple[object, ...], Any] = {}
        for column, width in enumerate(widths, start=1):
            self.worksheet.column_dimensions[get_column_letter(column)].width = width
        self.worksheet.sheet_view.showGridLines = False
        self._set_up_printing(landscape)

    def _set_up_printing(self, landscape: bool) -> None:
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

    def write(
        self,
        column: int,
        value: Figure | str,
        span: int = 1,
        style: Font | None = None,
        align_right: bool = False,
    ) -> Cell:
        """Write a cell in the current row, which grows to show all of the text."""
        cell = self.worksheet.cell(self.row, column)
        assert isinstance(cell, Cell)
        style = style or font()
        if isinstance(value, str) or value.is_words:
            put_text(cell, str(value))
        elif math.isfinite(value.value):
            cell.value = value.value
            cell.number_format = _number_format(value)
        if isinstance(value, Figure) and value.kind == "decision" and value.value:
            cell.fill = fill(tint(value.value, DECISION_TINT))
        indent = int(column > 1 and not align_right)
        alignment = _alignment("right" if align_right else "left", indent)
        self.restyle(cell, font=style, alignment=alignment)
        if span > 1:
            # `merge_cells` would also copy styles among the merged cells, which is slow.
            last = get_column_letter(column + span - 1)
            self.worksheet.merged_cells.ranges.add(CellRange(f"{cell.coordinate}:{last}{self.row}"))
        self.grow_row(_text_height(str(value), self._span_width(column, span), style))
        return cell

    def restyle(
        self, cell: Any, **styles: Font | PatternFill | Alignment | Border | Protection
    ) -> None:
        """Set a cell's styles, which must be constants or come from cached functions.

        openpyxl takes long to look a style up, so each change is worked out once and then copied.
        """
        change = (*(cell._style or ()), None, *map(id, styles.values()))
        if change not in self._restyled:
            for name, style in styles.items():
                setattr(cell, name, style)
            self._restyled[change] = copy(cell._style)
        cell._style = copy(self._restyled[change])

    def write_formula(
        self, column: int, formula: str, span: int = 1, style: Font | None = None
    ) -> Cell:
        cell = self.write(column, "", span, style)
        cell.value = f"={formula}"
        return cell

    def write_input(self, column: int, value: str | float | None) -> Cell:
        """Write a cell that people type in. One that is given text takes only text."""
        cell = self.write(column, value if isinstance(value, str) else Figure(value, "exact"))
        if isinstance(value, str):
            cell.number_format = TEXT_FORMAT
        self.restyle(cell, fill=fill(INPUT_COLOUR))
        return cell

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
        dimension = self.worksheet.row_dimensions[self.row]
        dimension.height = min(max(height, dimension.height or 0), _MOST_ROW_HEIGHT)

    def end_row(self, n_columns: int, colour: str = LINE) -> None:
        """Draw a line under the current row, and move to the next."""
        for column in range(1, n_columns + 1):
            self.restyle(self.worksheet.cell(self.row, column), border=_underline(colour))
        self.row += 1

    def write_line(self, text: str, size: int = 10, bold: bool = False, colour: str = INK) -> Cell:
        """Write text across the whole width of the sheet, and move to the next row."""
        cell = self.write(1, text, span=len(self.widths), style=font(size, bold, colour))
        self.row += 1
        return cell

    def write_title(self, text: str, explanation: str = "") -> None:
        self.write_line(text, size=15, bold=True)
        if explanation:
            self.write_line(explanation, colour=MUTED)

    def leave_banner_row(self) -> None:
        self.banner_row = self.row
        self.row += 1

    def write_banner(self, formula: str) -> None:
        """Write a line in red, whose formula gives a warning or else nothing."""
        style = font(11, bold=True, colour=STRONG["decline"])
        self.write_formula(1, formula, span=len(self.widths), style=style)
        self.row += 1

    def fill_down(self, formulas: Mapping[str, str], n_rows: int) -> None:
        """Fill rows with the same formulas, which are mapped to their number formats.

        Only the first and the last row are given to openpyxl. The cursor does not move.
        """
        first, last = self.row, self.row + n_rows - 1
        for row in (first, last):
            for column, (formula, number_format) in enumerate(formulas.items(), start=1):
                cell = self.worksheet.cell(row, column, f"={formula}")
                cell.font, cell.number_format = font(), number_format
                cell.alignment = Alignment("left", indent=int(column > 1))

        def with_rows_between(xml: str) -> str:
            [first_xml] = re.findall(f'<row r="{first}".*?</row>', xml)
            around_numbers = re.split(f'(?:(?<= r=")|(?<=[A-Z])){first}(?=")', first_xml)
            copies = (str(row).join(around_numbers) for row in range(first + 1, last))
            return xml.replace(first_xml, first_xml + "".join(copies))

        self.workbook.rewrites[self.worksheet] = with_rows_between

    def fold_columns(self, columns: range) -> None:
        """Hide columns as a group, which a button above the next column opens."""
        for column in columns:
            dimension = self.worksheet.column_dimensions[get_column_letter(column)]
            dimension.outlineLevel, dimension.hidden = 1, True
        self.worksheet.column_dimensions[get_column_letter(columns.stop)].collapsed = True

    def add_dropdown(self, cells: str, source: str, strict: bool = True, advice: str = "") -> None:
        """Offer the values of the range `source`. Unless `strict`, any other only warns."""
        validation = DataValidation("list", source, allow_blank=True, showErrorMessage=True)
        validation.errorStyle = "stop" if strict else "warning"
        validation.error = advice or _("That is not in the list.")
        validation.sqref = cells
        self.worksheet.add_data_validation(validation)

    def add_help(self, cells: str, text: str) -> None:
        """Show a text while one of the cells is selected."""
        validation = DataValidation(showInputMessage=True, prompt=text[:_MOST_HELP_CHARACTERS])
        validation.add(cells)
        self.worksheet.add_data_validation(validation)

    def write_header(self, fields: Sequence[Field | str], spans: Sequence[int] = ()) -> None:
        spans = spans or [1] * len(fields)
        for column, span, each in zip(_first_columns(spans), spans, fields, strict=True):
            field = Field(each) if isinstance(each, str) else each
            cell = self.write(column, field.title, span, font(bold=True), field.is_number)
            self.restyle(cell, fill=fill(PAPER))
        self.end_row(sum(spans), MUTED)

    def write_table(self, table: Table, spans: Sequence[int] = ()) -> None:
        spans = spans or [1] * len(table.fields)
        columns = list(zip(_first_columns(spans), spans, table.fields, strict=True))
        self.write_header(table.fields, spans)
        for values in table.cells:
            for (column, span, field), value in zip(columns, values, strict=True):
                self.write(column, value, span, align_right=field.is_number)
            self.end_row(sum(spans))

    def add_filters(self, header_row: int, n_columns: int) -> None:
        """Give filters to the table that has just been written."""
        cells = f"A{header_row}:{get_column_letter(n_columns)}{self.row - 1}"
        self.worksheet.auto_filter.ref = cells
        header = self.worksheet.row_dimensions[header_row]
        header.height = (header.height or 0) + _FILTER_BUTTON_HEIGHT

    def freeze(self, header_row: int, first_moving_column: str = "B") -> None:
        """Keep a header in view, on the screen and on each page."""
        self.worksheet.freeze_panes = f"{first_moving_column}{header_row + 1}"
        self.worksheet.print_title_rows = f"{header_row}:{header_row}"

    def protect(self) -> None:
        """Lock the cells, with no password. Rows and columns can still be sized."""
        protection = self.worksheet.protection
        protection.sheet = True
        protection.formatColumns = protection.formatRows = False

    def keep_together(self, first_row: int) -> None:
        """Start a page at `first_row`, if the rows written since would run over the page's end."""
        rows = (self.worksheet.row_dimensions.get(row) for row in range(self._page_top, self.row))
        height = sum((row and row.height) or _USUAL_ROW_HEIGHT for row in rows)
        is_too_tall = width_for_page(height, self._is_landscape) > sum(self.widths)
        if is_too_tall and first_row > self._page_top:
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
        else:
            self.write_line(block.title, size=11, bold=True)
        if isinstance(block, Bullets):
            for line in block.lines:
                self.write_line(f"• {line}")
        if isinstance(block, Table):
            self.write_table(block, self._fit_spans(block))
        if isinstance(block, Chart):
            self.add_picture(chart_png(block), width=round(block.size[0] * _CHART_PIXELS_PER_INCH))
        if isinstance(block, Table | Chart) and block.note:
            self.write_line(block.note, size=9, colour=MUTED)
        self.row += 1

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

    def end_print_area(self) -> None:
        """Have the sheet print down to the current row."""
        self.worksheet.print_area = f"A1:{get_column_letter(len(self.widths))}{self.row}"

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
        rows = table.cells
        longest = [max((len(str(row[n])) for row in rows), default=0) for n in range(n_fields)]
        while sum(spans) < len(self.widths):
            room = list(map(self._span_width, _first_columns(spans), spans))
            cramped = max(range(n_fields), key=lambda index: longest[index] / room[index])
            if longest[cramped] <= room[cramped]:
                break
            spans[cramped] += 1
        return spans


def _first_columns(spans: Sequence[int]) -> list[int]:
    """Give the column in which each span starts, when they are laid side by side."""
    return list(itertools.accumulate(spans, initial=1))[:-1]


def _text_height(text: str, width: float, style: Font) -> float:
    """Estimate the height of wrapped text in points, since Excel does not fit merged cells."""
    size = float(style.sz or 10)
    characters_per_line = width * _FONT_SIZE_OF_WIDTH_UNIT / size - 2  # Less the cell's margins.
    n_lines = len(wrap_text(text, characters_per_line)) * line_spacing(text)
    return n_lines * size * _LINE_HEIGHT_PER_FONT_POINT + _ROW_PADDING
