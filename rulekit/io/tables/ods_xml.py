"""What calamine does not give of an ods sheet: its merged ranges, and how numbers are shown."""

import io
import itertools
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from rulekit.io.tables.merged_cells import CellRange
from rulekit.io.tables.shown_numbers import FormattedCell

_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_VALUE_TYPE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"
_PARAGRAPH = "{urn:oasis:names:tc:opendocument:xmlns:text:1.0}p"
_CODE = re.compile(r"0[0-9]+|[0-9]+(?:-[0-9]+)+")
# Most sheets have nothing to find, and this search is much quicker than parsing them.
_WORTH_PARSING = re.compile(rb'-spanned=|"percentage"|"float"[^>]*><text:p>(?:0\d|\d+-|[^<]*%)')


def read_layout(xml: bytes, sheet_name: str) -> tuple[list[FormattedCell], list[CellRange]]:
    formats: list[FormattedCell] = []
    merged: list[CellRange] = []
    if not _WORTH_PARSING.search(xml):
        return formats, merged
    for rows, columns, cell in _iter_cells(xml, sheet_name):
        n_rows, n_columns = _count(cell, "rows-spanned"), _count(cell, "columns-spanned")
        number_format = _equivalent_format(cell)
        if number_format or n_rows * n_columns > 1:
            for row, column in itertools.product(rows, columns):
                if number_format:
                    formats.append((row, column, number_format))
                if n_rows * n_columns > 1:
                    merged.append(((row, column), (row + n_rows - 1, column + n_columns - 1)))
    return formats, merged


def _iter_cells(xml: bytes, sheet_name: str) -> Iterator[tuple[range, range, ElementTree.Element]]:
    """Yield each cell with its rows and columns. A run of equal cells or rows is stored once."""
    is_wanted, rows = False, range(0)
    for event, element in ElementTree.iterparse(io.BytesIO(xml), ("start", "end")):
        if event == "start" and element.tag == f"{_TABLE}table":
            is_wanted = element.get(f"{_TABLE}name") == sheet_name
        elif event == "end" and element.tag == f"{_TABLE}table-row":
            if is_wanted:
                rows = range(rows.stop, rows.stop + _count(element, "rows-repeated"))
                columns = range(0)
                for cell in element:
                    columns = range(columns.stop, columns.stop + _count(cell, "columns-repeated"))
                    yield rows, columns, cell
            element.clear()


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{_TABLE}number-{what}", 1))


def _equivalent_format(cell: ElementTree.Element) -> str | None:
    """Return the Excel format that shows a number as this cell does, if it is one that matters."""
    if cell.get(_VALUE_TYPE) == "percentage":
        return "0.00%"
    if cell.get(_VALUE_TYPE) != "float":
        return None
    text = cell.findtext(_PARAGRAPH, "")
    if text.endswith("%"):
        return '0.00"%"'
    return re.sub("[0-9]", "0", text) if _CODE.fullmatch(text) else None
