"""A table on a sheet of an xlsx, xls or ods workbook."""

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
from rulekit.io.tables.header import find_header, header_texts
from rulekit.io.tables.numbers import LARGEST_WHOLE, find_decimal
from rulekit.io.tables.options import Options
from rulekit.io.tables.rows import data_only

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ADDRESS = rb"([A-Z]{1,3})([0-9]+)"
_EXTENT = re.compile(rb'<dimension ref="[A-Z0-9]+:' + _ADDRESS)
_FORMULA = rb"(?:<f[^>]*/>|<f[^>]*>[^<]*</f>)"
_FAILED = re.compile(rb'<c r="' + _ADDRESS + rb'"[^>]* t="e"[^>]*>' + _FORMULA + rb"?<v>([^<]*)")
_UNCALCULATED = re.compile(
    rb'<c r="' + _ADDRESS + rb'"(?![^>]* t="str")[^>]*>' + _FORMULA + rb"(?:<v ?/>|<v></v>)?</c>"
)


def read_spreadsheet(path: Path, options: Options) -> Grid:
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        _check_size(path)
        # From an open file, the format is told by the content and not by the extension.
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            sheet = _chosen_sheet(workbook, options.sheet, path)
            source = f'{path}, sheet "{sheet.name}"' if len(workbook.sheet_names) > 1 else str(path)
        if sheet.end is None:
            raise RulekitError(f"{source}: the sheet is empty.")
        _check_extent(sheet.end[0] + 1, sheet.end[1] + 1, source)
        rows = [list(map(_plain, row)) for row in sheet.to_python(skip_empty_area=False)]
        for row, column, text in _formulas_without_values(path, sheet.name):
            if row < len(rows) and column < len(rows[row]):
                rows[row][column] = text
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise RulekitError(
            f"{path}: it cannot be read as a workbook ({error}). If it is damaged or has a "
            "password, open it and save a new copy. If it is a zip archive, unpack it."
        ) from error
    position = find_header(rows, options.header_row, source)
    headers = header_texts(rows[position])
    numbers = range(position + 2, len(rows) + 1)
    body = pd.DataFrame(rows[position + 1 :], numbers, range(len(headers)), dtype=object)
    decimal = options.decimal or find_decimal(body, None)
    return data_only(Grid(source, headers, body, decimal=decimal))


def _plain(cell: Any) -> Any:
    """A workbook stores 5 as 5.0, and calamine gives an empty cell as an empty string."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < LARGEST_WHOLE:
        return int(cell)
    return None if cell == "" else cell


def _check_size(path: Path) -> None:
    size = path.stat().st_size
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            for part in _sheet_parts(archive).values():
                with archive.open(part) as sheet:  # calamine would allocate it all on opening it
                    if extent := _EXTENT.search(sheet.read(4096)):
                        row, column = _position(*extent.groups())
                        _check_extent(row + 1, column + 1, str(path))
    limits.refuse_beyond(limits.MAX_WORKBOOK_BYTES, size, "bytes when unpacked", str(path))


def _check_extent(rows: int, columns: int, source: str) -> None:
    unit = "cells between A1 and the last one in use"
    limits.refuse_beyond(limits.MAX_SHEET_CELLS, rows * columns, unit, source)


def _chosen_sheet(
    workbook: "CalamineWorkbook", wanted: str | int | None, path: Path
) -> "CalamineSheet":
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    names = workbook.sheet_names
    if wanted is not None:
        known = {str(number): name for number, name in enumerate(names, 1)}
        known |= {fold(name): name for name in names}
        if fold(str(wanted)) not in known:
            raise RulekitError(f'{path}: there is no sheet "{wanted}". {suggestion(wanted, names)}')
        return workbook.get_sheet_by_name(known[fold(str(wanted))])
    visible = (
        workbook.get_sheet_by_name(each.name)
        for each in workbook.sheets_metadata
        if each.typ == SheetTypeEnum.WorkSheet and each.visible == SheetVisibleEnum.Visible
    )
    used = [sheet for sheet in visible if sheet.height]
    tables = [sheet for sheet in used if sheet.height > 1 and sheet.width > 1] or used
    if not tables:
        raise RulekitError(f"{path}: the workbook is empty.")
    if len(tables) > 1:
        raise RulekitError(
            f"{path}: several sheets hold data: {quoted(sheet.name for sheet in tables)}. "
            "Pass --sheet with the one to read."
        )
    if others := [sheet.name for sheet in used if sheet is not tables[0]]:
        warn(
            f'{path}: sheet "{tables[0].name}" was read, and not {quoted(others, 3)}. '
            "To read another, pass --sheet."
        )
    return tables[0]


def _sheet_parts(archive: zipfile.ZipFile) -> dict[str, str]:
    """Where an xlsx file keeps each sheet. Other formats give none."""
    members = set(archive.namelist())
    if not {"xl/workbook.xml", "xl/_rels/workbook.xml.rels"} <= members:
        return {}
    targets = {
        link.get("Id"): "xl/" + link.get("Target", "").removeprefix("/xl/")
        for link in ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    }
    return {
        sheet.get("name", ""): targets[link]
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id") and targets.get(link) in members
    }


def _formulas_without_values(path: Path, sheet: str) -> Iterator[tuple[int, int, str]]:
    """calamine gives these as empty cells, which a rule for blanks could approve."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        part = _sheet_parts(archive).get(sheet)
        xml = archive.read(part) if part else b""
    if b' t="e"' in xml:
        for letters, digits, text in _FAILED.findall(xml):
            yield *_position(letters, digits), text.decode()
    if b"<f" in xml:
        for letters, digits in _UNCALCULATED.findall(xml):
            yield *_position(letters, digits), "#UNCALCULATED!"


def _position(letters: bytes, digits: bytes) -> tuple[int, int]:
    column = sum((letter - ord("A") + 1) * 26**place for place, letter in enumerate(letters[::-1]))
    return int(digits) - 1, column - 1
