"""Reading a table from one sheet of a workbook, as a person sees it.

calamine reads the stored values. But a cell that shows 85% stores 0.85, one that shows 01001
stores 1001, and a merged cell is stored only once. Each is read as the text that a CSV of the
sheet would have, so that both files give the same result.
"""

import itertools
import re
import string
import zipfile
import zlib
from collections.abc import Iterator
from decimal import Decimal
from functools import cache
from typing import Any, Self
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
import pandas as pd
import python_calamine as calamine

from rulekit._utils.cells import SAMPLE_ROWS
from rulekit._utils.values import fold
from rulekit.errors import RulekitError, quoted, suggestion, warn
from rulekit.io.tables import limits
from rulekit.io.tables.grid import NO_CELL, Grid, InputFile, ReadOptions
from rulekit.io.tables.layout import RowFilter, find_header
from rulekit.io.tables.numbers import EXACT_INTEGER_LIMIT, detect_decimal_mark

_Rows = list[list[Any]]
# The first and the last cell of a range, each as a row and a column counted from 0.
_CellRange = tuple[tuple[int, int], tuple[int, int]]

_LITERAL = re.compile(r'"[^"]*"|\\.')
_COLOUR_OR_SPACING = re.compile(r"\[[^\]]*\]|[_*].")
_PADDED_CODE = re.compile(r"0[-0 ]*0")  # such as 00000, or 00000-0000
_SHOWN_CODE = re.compile(r"0[0-9]+|[0-9]+(?:-[0-9]+)+")

_XLSX_WORKBOOK = "xl/workbook.xml"
_XLSX_STYLES = "xl/styles.xml"
_BUILT_IN_PERCENTAGES = {"9": "0%", "10": "0.00%"}
_FORMULA_WITH_NO_VALUE = (b"</f></c>", b"</f><v/>", b"</f><v />", b"</f><v></v>")
_ODS_CONTENT = "content.xml"
_ODS_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


class ShownNumber(str):
    """A number as its cell shows it. It keeps what a workbook needs to show it so again."""

    __slots__ = ("number_format", "value")
    value: float
    number_format: str

    @classmethod
    def of(cls, text: str, value: float, number_format: str) -> Self:
        shown = cls(text)
        shown.value, shown.number_format = value, number_format
        return shown


def read_spreadsheet(file: InputFile, options: ReadOptions, row_filter: RowFilter) -> Grid:
    try:
        rows, merged, source = _read_cells(file, options.sheet)
    except (
        calamine.CalamineError,
        zipfile.BadZipFile,
        zlib.error,
        ElementTree.ParseError,
        expat.ExpatError,
        KeyError,  # a part of it is missing
    ) as error:
        raise RulekitError(
            f"{file}: it cannot be read as a workbook ({error}). If it is damaged or has a "
            "password, open it and save a new copy. If it has too many cells, delete the rows and "
            "columns beyond the table."
        ) from error
    continuations = _fill_down(rows, merged)
    headers, n_above = find_header(rows, options, source, row_filter)
    body = pd.DataFrame(
        rows[n_above:],
        index=range(n_above + 1, len(rows) + 1),  # rows are counted from 1
        columns=range(len(headers)),
        dtype=object,
    ).drop(index=continuations, errors="ignore")
    # The point in a shown number is ours, and says nothing of the sheet's own text.
    typed = body.head(SAMPLE_ROWS).map(lambda cell: None if isinstance(cell, ShownNumber) else cell)
    decimal = options.decimal or detect_decimal_mark(typed, delimiter=None)
    if decimal == ",":
        cells = np.frompyfunc(_with_decimal_comma, 1, 1)(body.to_numpy())
        body = pd.DataFrame(cells, body.index, dtype=object)
    grid = row_filter.filter(Grid(source, headers, body, decimal=decimal), is_last=True)
    _settle_merges_across(merged, grid, holds_applicants=not row_filter.drops_non_data)
    return grid


def _read_cells(file: InputFile, wanted: str | int | None) -> tuple[_Rows, list[_CellRange], str]:
    """Give a sheet's cells from A1, its merged ranges, and its name for messages."""
    sizes = {"": file.path.stat().st_size}
    if zipfile.is_zipfile(file.path):
        with zipfile.ZipFile(file.path) as archive:
            sizes = {member.filename: member.file_size for member in archive.infolist()}
    size = sum(sizes.values())
    limits.check_limit(limits.MAX_WORKBOOK_BYTES, size, "bytes when unpacked", file.name)
    is_ods = _ODS_CONTENT in sizes

    # Given an open file, calamine detects the format from the content and not from the suffix.
    with file.path.open("rb") as stream, calamine.load_workbook(stream) as workbook:
        sheets = [
            workbook.get_sheet_by_name(name, load_merged_cells=not is_ods)
            for name in _candidate_sheets(workbook, wanted, file)
        ]
        sheet = _sheet_with_table(sheets, file) if wanted is None else sheets[0]
        source = f'{file}, sheet "{sheet.name}"' if len(workbook.sheet_names) > 1 else file.name
    if sheet.end is None:
        raise RulekitError(f"{source}: the sheet is empty.")
    stored = sheet.to_python(skip_empty_area=False, preserve_errors=True, empty_as_none=True)
    rows = [list(map(_normalise_cell, row)) for row in stored]
    if is_ods:
        return rows, _complete_from_ods(rows, file, sheet.name), source
    if _XLSX_WORKBOOK in sizes:
        _complete_from_xlsx(rows, stored, file, sheet.name)
    else:
        warn(
            f"{file}: the number formats of an xls or xlsb file are not read, so 85% is read as "
            "0.85 and 01001 as 1001. If it has such cells, save it as xlsx."
        )
    return rows, sheet.merged_cell_ranges, source


def _candidate_sheets(workbook: Any, wanted: str | int | None, file: InputFile) -> list[str]:
    """Name the sheet that is wanted, by its name or its number from 1, or else all visible ones."""
    if wanted is None:
        return [
            sheet.name
            for sheet in workbook.sheets_metadata
            if sheet.typ == calamine.SheetTypeEnum.WorkSheet
            and sheet.visible == calamine.SheetVisibleEnum.Visible
        ]
    names = workbook.sheet_names
    name_by_key = {str(number): name for number, name in enumerate(names, 1)}
    name_by_key |= {fold(name): name for name in names}
    if (key := fold(str(wanted))) not in name_by_key:
        raise RulekitError(f'{file}: there is no sheet "{wanted}". {suggestion(wanted, names)}')
    return [name_by_key[key]]


def _sheet_with_table(sheets: list[Any], file: InputFile) -> Any:
    """Return the only sheet with data. One of several rows and columns takes precedence."""
    non_empty = [sheet for sheet in sheets if sheet.height > 0]
    candidates = [sheet for sheet in non_empty if sheet.height > 1 and sheet.width > 1] or non_empty
    if not candidates:
        raise RulekitError(f"{file}: the workbook is empty.")
    if len(candidates) > 1:
        raise RulekitError(
            f"{file}: several sheets hold data: {quoted(sheet.name for sheet in candidates)}. "
            "Pass `sheet=` with the one to read."
        )
    chosen = candidates[0]
    if other_names := [sheet.name for sheet in non_empty if sheet is not chosen]:
        warn(
            f'{file}: sheet "{chosen.name}" was read, and not {quoted(other_names, 3)}. '
            "To read another, pass `sheet=`."
        )
    return chosen


def _normalise_cell(cell: Any) -> Any:
    """Turn 5.0, as a workbook stores 5, into an int, an error into its text, and "" into None."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_INTEGER_LIMIT:
        return int(cell)
    if isinstance(cell, calamine.CellError):
        return cell.value
    return None if cell == "" else cell


def _complete_from_xlsx(rows: _Rows, stored: _Rows, file: InputFile, sheet_name: str) -> None:
    """Show the numbers in `rows` by their formats, and mark the formulas never calculated.

    calamine gives no formats, and openpyxl would take several times as long as this to find them.
    """
    with zipfile.ZipFile(file.path) as archive:
        format_by_style = _xlsx_formats(archive)
        xml = archive.read(_xlsx_member(archive, sheet_name))
    if not format_by_style and not any(ending in xml for ending in _FORMULA_WITH_NO_VALUE):
        return
    show, column_number = cache(_show), cache(_column_number)
    row = column = -1  # a row or a cell that states no place follows the one before
    name = ""

    def visit(tag: str, attributes: dict[str, str]) -> None:
        nonlocal row, column, name
        previous, name = name, tag.rpartition(":")[2]
        if name == "row":
            row, column = int(attributes.get("r", row + 2)) - 1, -1
        elif name == "c":
            letters = attributes.get("r", "").rstrip(string.digits)
            column = column_number(letters) - 1 if letters else column + 1
            number_format = format_by_style.get(attributes.get("s", "0"))
            if number_format and is_stored() and type(rows[row][column]) in (int, float):
                rows[row][column] = show(rows[row][column], number_format)
        elif (previous, name) == ("c", "f") and is_stored() and stored[row][column] is None:
            rows[row][column] = "#UNCALCULATED!"  # as a blank, a rule could approve it

    def is_stored() -> bool:
        return row < len(rows) and column < len(rows[row])

    parser = expat.ParserCreate()
    parser.StartElementHandler = visit
    parser.Parse(xml, True)


def _xlsx_formats(archive: zipfile.ZipFile) -> dict[str, str]:
    """Give the number formats that change a cell's meaning, by the number of the cell's style."""
    if _XLSX_STYLES not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read(_XLSX_STYLES))
    format_by_id = _BUILT_IN_PERCENTAGES | {
        each.get("numFmtId", ""): each.get("formatCode", "")
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    ids = [each.get("numFmtId", "") for each in styles.iterfind("{*}cellXfs/{*}xf")]
    formats = [format_by_id.get(each, "") for each in ids]
    return {str(style): each for style, each in enumerate(formats) if _telling_pattern(each)}


def _xlsx_member(archive: zipfile.ZipFile, sheet_name: str) -> str:
    """Name the file in the archive that holds a sheet."""
    workbook = ElementTree.fromstring(archive.read(_XLSX_WORKBOOK))
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    sheet = next(each for each in workbook.iterfind("*/{*}sheet") if each.get("name") == sheet_name)
    link_id = next(value for key, value in sheet.items() if key.endswith("}id"))
    target = next(each.attrib["Target"] for each in links if each.get("Id") == link_id)
    return f"xl/{target.lstrip('/').removeprefix('xl/')}"


def _column_number(letters: str) -> int:
    """Give 1 for A, and 27 for AA."""
    return sum(26**place * (int(letter, 36) - 9) for place, letter in enumerate(reversed(letters)))


def _complete_from_ods(rows: _Rows, file: InputFile, sheet_name: str) -> list[_CellRange]:
    """Show the numbers in `rows` as their cells do, and return the merged ranges."""
    merged, row_run = [], range(0)  # a run of equal rows or cells is stored once
    for element in _ods_rows(file, sheet_name):
        row_run = range(row_run.stop, row_run.stop + _ods_count(element, "rows-repeated"))
        run = range(0)
        for cell in element:
            run = range(run.stop, run.stop + _ods_count(cell, "columns-repeated"))
            height, width = _ods_count(cell, "rows-spanned"), _ods_count(cell, "columns-spanned")
            if number_format := _equivalent_format(cell):
                for row, column in itertools.product(row_run, run):
                    rows[row][column] = _show(rows[row][column], number_format)
            if height * width > 1:
                for row, column in itertools.product(row_run, run):
                    merged.append(((row, column), (row + height - 1, column + width - 1)))
    return merged


def _ods_rows(file: InputFile, sheet_name: str) -> Iterator[ElementTree.Element]:
    is_wanted = False
    with zipfile.ZipFile(file.path) as archive, archive.open(_ODS_CONTENT) as xml:
        for event, element in ElementTree.iterparse(xml, ("start", "end")):
            if event == "start" and element.tag == f"{_ODS_TABLE}table":
                is_wanted = element.get(f"{_ODS_TABLE}name") == sheet_name
            elif event == "end" and element.tag == f"{_ODS_TABLE}table-row":
                if is_wanted:
                    yield element
                element.clear()


def _ods_count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_ODS_TABLE}number-{what}", 1))


def _equivalent_format(cell: ElementTree.Element) -> str | None:
    """Return the Excel format that shows a number as an ods cell does, if that one matters."""
    if cell.get(_ODS_VALUE_TYPE) == "percentage":
        return "0.00%"
    if cell.get(_ODS_VALUE_TYPE) != "float":
        return None
    text = cell.findtext("{*}p", "")
    if text.endswith("%"):
        return '0.00"%"'
    return re.sub("[0-9]", "0", text) if _SHOWN_CODE.fullmatch(text) else None


@cache
def _telling_pattern(number_format: str) -> str:
    """Give the visible format of positive numbers, if it shows a percentage or a padded code."""
    pattern = _COLOUR_OR_SPACING.sub("", number_format).split(";")[0]
    pattern = pattern.replace('"', "").replace("\\", "")
    return pattern if "%" in pattern or _PADDED_CODE.fullmatch(pattern) else ""


def _show(value: Any, number_format: str) -> Any:
    """Give a percentage or a padded code as its text, and any other cell as it is."""
    pattern = _telling_pattern(number_format)
    if not pattern or type(value) not in (int, float):
        return value
    if "%" in pattern:
        # A percent sign in quotes is only appended. Every digit is kept, so that the text is
        # parsed back to just the number that was stored.
        is_scaled = "%" in _LITERAL.sub("", number_format)
        digits = f"{Decimal(repr(value)).scaleb(2 if is_scaled else 0):f}"
        may_mark_thousands = digits[-4:-3] == "."  # as the point in 12.345 could
        text = f"{digits}0%" if may_mark_thousands else f"{digits}%"
    elif isinstance(value, int) and value >= 0:
        n_places = pattern.count("0")
        digits = str(value).zfill(n_places)
        text = digits[:-n_places] + pattern.replace("0", "{}").format(*digits[-n_places:])
    else:
        return value
    return value if text == str(value) else ShownNumber.of(text, value, number_format)


def _with_decimal_comma(cell: Any) -> Any:
    """Show 12.5% as 12,5%, for a sheet whose text has decimal commas."""
    if isinstance(cell, ShownNumber):
        return ShownNumber.of(cell.replace(".", ","), cell.value, cell.number_format)
    return cell


def _fill_down(rows: _Rows, ranges: list[_CellRange]) -> list[int]:
    """Give a merged cell's value to each of the `rows` that it spans, in place.

    Return the numbers, from 1, of the rows that only lengthen the one above. Those stay empty,
    since filling one would make two loans of one.
    """
    filled_columns: dict[int, dict[int, Any]] = {}
    for (top, left), (bottom, _) in ranges:
        if top < len(rows) and left < len(rows[top]):
            for row in range(top + 1, min(bottom + 1, len(rows))):
                filled_columns.setdefault(row, {})[left] = rows[top][left]
    continuations: list[int] = []
    # From the bottom up, so that `rows[row - 1]` is as it was stored.
    for row in sorted(filled_columns, reverse=True):
        values = filled_columns[row]
        above = {*_used_columns(rows[row - 1]), *filled_columns.get(row - 1, ())}
        if not _used_columns(rows[row]) and above <= values.keys():
            continuations.append(row + 1)
        else:
            for column, value in values.items():
                rows[row][column] = value
    return continuations


def _settle_merges_across(ranges: list[_CellRange], grid: Grid, *, holds_applicants: bool) -> None:
    """Deal with the cells that a merge across columns covers, whose values cannot be known.

    Among past loans they are blank. An applicant's are marked, or a rule for blanks could approve.
    """
    # The body's columns keep their places on the sheet as labels, though empty ones are gone.
    headers = dict(zip(grid.body.columns, grid.headers, strict=True))
    covered = [
        (row + 1, column)
        for (top, left), (bottom, right) in ranges
        for row in range(top, bottom + 1)
        for column in headers
        if left < int(column) <= right and row + 1 in grid.body.index
    ]
    if holds_applicants:
        for row, column in covered:
            if headers[column]:
                grid.body.at[row, column] = NO_CELL
    elif rows := {row for row, _column in covered}:
        more = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        warn(
            f"{grid.source}, row {min(rows)}{more}: cells are merged across columns, so all but "
            "the first were read as blank. If they have values, unmerge them and fill them in."
        )


def _used_columns(row: list[Any]) -> list[int]:
    return [column for column, cell in enumerate(row) if cell is not None]
