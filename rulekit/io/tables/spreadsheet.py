"""Reading a table from one sheet of an xlsx, xls or ods workbook.

calamine reads the cells. An xlsx file's XML is also searched directly, for two things that calamine
does not give: a sheet's size before it is loaded, and the formulas that have no value.
"""

import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import pandas as pd

from rulekit._utils.values import fold
from rulekit.errors import RulekitError, quoted, suggestion, warn
from rulekit.io.tables import limits
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.header import find_header
from rulekit.io.tables.input_file import InputFile
from rulekit.io.tables.number_columns import EXACT_INTEGER_LIMIT, detect_decimal_mark
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.row_filter import RowFilter

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_WORKBOOK_XML = "xl/workbook.xml"
_RELATIONSHIPS_XML = "xl/_rels/workbook.xml.rels"

_ADDRESS = rb"([A-Z]{1,3})([0-9]+)"
_LAST_CELL = re.compile(rb'<dimension ref="[A-Z0-9]+:' + _ADDRESS)
_LAST_CELL_SEARCH_BYTES = 4096
_FORMULA = rb"(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)"
_ERROR_CELL = re.compile(
    rb'<c r="' + _ADDRESS + rb'"[^>]* t="e"[^>]*>' + _FORMULA + rb"?<v>([^<]*)"
)
_UNCALCULATED_CELL = re.compile(
    rb'<c r="' + _ADDRESS + rb'"(?![^>]* t="str")[^>]*>' + _FORMULA + rb"(?:<v ?/>|<v></v>)?</c>"
)


def read_spreadsheet(file: InputFile, options: ReadOptions, row_filter: RowFilter) -> Grid:
    from python_calamine import CalamineError

    try:
        rows, source = _read_rows(file, options.sheet)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise RulekitError(
            f"{file}: it cannot be read as a workbook ({error}). If it is damaged or has a "
            "password, open it and save a new copy."
        ) from error
    holds_applicants = not row_filter.drops_non_data
    headers, n_above = find_header(
        rows, options.header_row, source, holds_applicants=holds_applicants
    )
    body = pd.DataFrame(
        rows[n_above:],
        index=range(n_above + 1, len(rows) + 1),  # rows are counted from 1
        columns=range(len(headers)),
        dtype=object,
    )
    decimal = options.decimal or detect_decimal_mark(body, delimiter=None)
    return row_filter.filter_last_part(Grid(source, headers, body, decimal=decimal))


def _read_rows(file: InputFile, wanted_sheet: str | int | None) -> tuple[list[list[Any]], str]:
    """Return the sheet's rows from A1 onwards, and the name for it in messages."""
    from python_calamine import CalamineWorkbook

    _check_workbook_size(file)
    # Given an open file, calamine detects the format from the content and not from the suffix.
    with file.path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as workbook:
        if wanted_sheet is None:
            sheet = _find_sheet_with_table(workbook, file)
        else:
            sheet = _get_sheet(workbook, wanted_sheet, file)
        source = f'{file}, sheet "{sheet.name}"' if len(workbook.sheet_names) > 1 else file.name
    if sheet.end is None:
        raise RulekitError(f"{source}: the sheet is empty.")
    _check_sheet_size(sheet.end, source)
    rows = [list(map(_normalise_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
    for (row, column), error_text in _find_formula_errors(file.path, sheet.name):
        if row < len(rows) and column < len(rows[row]):
            rows[row][column] = error_text
    return rows, source


def _normalise_cell(cell: Any) -> Any:
    """Turn 5.0, as a workbook stores 5, into an int, and calamine's "" for no value into None."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < EXACT_INTEGER_LIMIT:
        return int(cell)
    return None if cell == "" else cell


def _check_workbook_size(file: InputFile) -> None:
    """Refuse a huge workbook before calamine opens a sheet and allocates room for all its cells."""
    path = file.path
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            for member_name in _find_sheet_members(archive).values():
                with archive.open(member_name) as sheet_xml:
                    if last_cell := _LAST_CELL.search(sheet_xml.read(_LAST_CELL_SEARCH_BYTES)):
                        _check_sheet_size(_parse_address(*last_cell.groups()), file.name)
    limits.check_limit(limits.MAX_WORKBOOK_BYTES, size, "bytes when unpacked", file.name)


def _check_sheet_size(last_cell: tuple[int, int], source: str) -> None:
    last_row, last_column = last_cell
    n_cells = (last_row + 1) * (last_column + 1)
    unit = "cells between A1 and the last one in use"
    limits.check_limit(limits.MAX_SHEET_CELLS, n_cells, unit, source)


def _get_sheet(workbook: "CalamineWorkbook", wanted: str | int, file: InputFile) -> "CalamineSheet":
    """Return the sheet with this name in any letter case or, failing that, this number from 1."""
    names = workbook.sheet_names
    name_by_key = {str(number): name for number, name in enumerate(names, 1)}
    name_by_key |= {fold(name): name for name in names}
    key = fold(str(wanted))
    if key not in name_by_key:
        raise RulekitError(f'{file}: there is no sheet "{wanted}". {suggestion(wanted, names)}')
    return workbook.get_sheet_by_name(name_by_key[key])


def _find_sheet_with_table(workbook: "CalamineWorkbook", file: InputFile) -> "CalamineSheet":
    """Return the only visible sheet with data. One of several rows and columns takes precedence."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    visible = (
        workbook.get_sheet_by_name(metadata.name)
        for metadata in workbook.sheets_metadata
        if metadata.typ == SheetTypeEnum.WorkSheet and metadata.visible == SheetVisibleEnum.Visible
    )
    non_empty = [sheet for sheet in visible if sheet.height > 0]
    candidates = [sheet for sheet in non_empty if sheet.height > 1 and sheet.width > 1] or non_empty
    if not candidates:
        raise RulekitError(f"{file}: the workbook is empty.")
    if len(candidates) > 1:
        raise RulekitError(
            f"{file}: several sheets hold data: {quoted(sheet.name for sheet in candidates)}. "
            "Pass --sheet with the one to read."
        )
    chosen = candidates[0]
    if other_names := [sheet.name for sheet in non_empty if sheet is not chosen]:
        warn(
            f'{file}: sheet "{chosen.name}" was read, and not {quoted(other_names, 3)}. '
            "To read another, pass --sheet."
        )
    return chosen


def _find_sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
    """Map each sheet's name to its XML file in an xlsx archive. Other formats give {}."""
    members = set(archive.namelist())
    if _WORKBOOK_XML not in members or _RELATIONSHIPS_XML not in members:
        return {}
    member_by_id = {
        relationship.get("Id"): "xl/" + relationship.get("Target", "").removeprefix("/xl/")
        for relationship in ElementTree.fromstring(archive.read(_RELATIONSHIPS_XML))
    }
    member_by_sheet = {}
    for sheet in ElementTree.fromstring(archive.read(_WORKBOOK_XML)).iterfind(".//{*}sheet"):
        for attribute, value in sheet.items():
            # The attribute is r:id, whose namespace differs between versions of the format.
            if attribute.endswith("}id") and member_by_id.get(value) in members:
                member_by_sheet[sheet.get("name", "")] = member_by_id[value]
    return member_by_sheet


def _find_formula_errors(path: Path, sheet_name: str) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield the position and error text of each formula that failed or was never calculated.

    calamine gives these as empty cells, which a rule for blanks could approve.
    """
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        member_name = _find_sheet_members(archive).get(sheet_name)
        xml = archive.read(member_name) if member_name else b""
    # Most sheets have neither, and a substring search is much quicker than the patterns.
    if b' t="e"' in xml:
        for letters, digits, error_text in _ERROR_CELL.findall(xml):
            yield _parse_address(letters, digits), error_text.decode()
    if b"<f" in xml:
        for letters, digits in _UNCALCULATED_CELL.findall(xml):
            yield _parse_address(letters, digits), "#UNCALCULATED!"


def _parse_address(letters: bytes, digits: bytes) -> tuple[int, int]:
    """Convert an address such as AB12 to a row and a column, both counted from 0."""
    # openpyxl can do this, but is slow to import and is not otherwise needed to read a table.
    column = 0
    for letter in letters:
        column = column * 26 + (letter - ord("A") + 1)
    return int(digits) - 1, column - 1
