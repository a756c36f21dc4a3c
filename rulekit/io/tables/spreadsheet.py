"""Reading a table from one sheet of an xlsx, xls or ods workbook.

calamine reads the stored values. What else a person sees in the sheet is added to them: formula
errors, percent signs, leading zeros and merged cells.
"""

import io
import itertools
import zipfile
import zlib
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np
import pandas as pd

from rulekit._utils.cells import SAMPLE_ROWS
from rulekit._utils.values import fold
from rulekit.errors import RulekitError, quoted, suggestion, warn
from rulekit.io.tables import limits, ods_xml, xlsx_xml
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.header import find_header
from rulekit.io.tables.input_file import OLE_MAGIC, InputFile
from rulekit.io.tables.merged_cells import CellRange, fill_down, settle_merges_across
from rulekit.io.tables.number_columns import EXACT_INTEGER_LIMIT, detect_decimal_mark
from rulekit.io.tables.options import ReadOptions
from rulekit.io.tables.row_filter import RowFilter
from rulekit.io.tables.shown_numbers import (
    FormattedCell,
    ShownNumber,
    changes_meaning,
    show_numbers,
    with_decimal_comma,
)

if TYPE_CHECKING:
    from python_calamine import CalamineSheet, CalamineWorkbook

_ODS_CONTENT = "content.xml"


def read_spreadsheet(file: InputFile, options: ReadOptions, row_filter: RowFilter) -> Grid:
    from python_calamine import CalamineError

    try:
        sheet, source = _load_sheet(file, options.sheet)
        rows = [list(map(_normalise_cell, row)) for row in sheet.to_python(skip_empty_area=False)]
        merged = _complete_cells(rows, sheet, file)
    except (CalamineError, zipfile.BadZipFile, zlib.error, ElementTree.ParseError) as error:
        raise RulekitError(
            f"{file}: it cannot be read as a workbook ({error}). If it is damaged or has a "
            "password, open it and save a new copy."
        ) from error
    continuations = fill_down(rows, merged)
    holds_applicants = not row_filter.drops_non_data
    headers, n_above = find_header(
        rows, options.header_row, source, holds_applicants=holds_applicants
    )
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
        body = pd.DataFrame(
            np.frompyfunc(with_decimal_comma, 1, 1)(body.to_numpy()), body.index, dtype=object
        )
    grid = row_filter.filter_last_part(Grid(source, headers, body, decimal=decimal))
    settle_merges_across(merged, grid, holds_applicants)
    return grid


def _load_sheet(file: InputFile, wanted_sheet: str | int | None) -> tuple["CalamineSheet", str]:
    """Return the sheet, and the name for it in messages."""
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
    return sheet, source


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
            for member_name in xlsx_xml.find_sheet_members(archive).values():
                if last_cell := xlsx_xml.find_last_cell(archive, member_name):
                    _check_sheet_size(last_cell, file.name)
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
    return _open_sheet(workbook, name_by_key[key])


def _open_sheet(workbook: "CalamineWorkbook", name: str) -> "CalamineSheet":
    from python_calamine import MergedCellsNotSupported

    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except MergedCellsNotSupported:  # an ods file, whose merged cells `ods_xml` finds
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _find_sheet_with_table(workbook: "CalamineWorkbook", file: InputFile) -> "CalamineSheet":
    """Return the only visible sheet with data. One of several rows and columns takes precedence."""
    from python_calamine import SheetTypeEnum, SheetVisibleEnum

    visible = (
        _open_sheet(workbook, metadata.name)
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


def _complete_cells(
    rows: list[list[Any]], sheet: "CalamineSheet", file: InputFile
) -> list[CellRange]:
    """Put formula errors and shown numbers into `rows`, and return the merged ranges."""
    if file.starts_with(OLE_MAGIC):
        show_numbers(rows, _find_xls_formats(file, sheet.name))
        return sheet.merged_cell_ranges or []
    with zipfile.ZipFile(file.path) as archive:
        if member_name := xlsx_xml.find_sheet_members(archive).get(sheet.name):
            xml = archive.read(member_name)
            show_numbers(rows, xlsx_xml.find_formats(archive, xml))
            for (row, column), error_text in xlsx_xml.find_formula_errors(xml):
                if row < len(rows) and column < len(rows[row]):
                    rows[row][column] = error_text
        elif _ODS_CONTENT in archive.namelist():
            formats, merged = ods_xml.read_layout(archive.read(_ODS_CONTENT), sheet.name)
            show_numbers(rows, formats)
            return merged
        else:
            warn(
                f"{file}: its formats and merged cells cannot be read, so 85% is read as 0.85 and "
                "01001 as 1001. If it has such cells, save it as xlsx."
            )
    return sheet.merged_cell_ranges or []


def _find_xls_formats(file: InputFile, sheet_name: str) -> Iterator[FormattedCell]:
    import xlrd

    options = {"formatting_info": True, "on_demand": True, "ignore_workbook_corruption": True}
    try:
        with xlrd.open_workbook(file.path, logfile=io.StringIO(), **options) as workbook:
            formats = {
                index: number_format
                for index, style in enumerate(workbook.xf_list)
                if changes_meaning(
                    number_format := workbook.format_map[style.format_key].format_str or ""
                )
            }
            if not formats:
                return
            sheet = workbook.sheet_by_name(sheet_name)
            for row, column in itertools.product(range(sheet.nrows), range(sheet.ncols)):
                if number_format := formats.get(sheet.cell_xf_index(row, column)):
                    yield row, column, number_format
    except Exception as error:  # xlrd asserts, or fails in many ways, where calamine is lenient
        raise RulekitError(
            f"{file}: its number formats cannot be read ({error}). Open it, and save it as xlsx."
        ) from error
