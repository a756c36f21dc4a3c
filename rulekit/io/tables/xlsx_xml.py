"""What calamine does not give of an xlsx sheet: its size before loading, errors and formats.

The XML is searched with patterns, since parsing it in Python takes many times as long as calamine.
"""

import io
import re
import zipfile
from collections.abc import Iterator
from functools import cache
from xml.etree import ElementTree

from rulekit.io.tables.shown_numbers import FormattedCell, changes_meaning

_STYLES_XML = "xl/styles.xml"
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
_BUILT_IN_FORMATS = {"9": "0%", "10": "0.00%"}
_UNUSUAL_CELL = re.compile(rb'<c(?:>| (?!r="))')


def find_sheet_members(archive: zipfile.ZipFile) -> dict[str, str]:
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


def find_last_cell(archive: zipfile.ZipFile, member_name: str) -> tuple[int, int] | None:
    with archive.open(member_name) as sheet_xml:
        last_cell = _LAST_CELL.search(sheet_xml.read(_LAST_CELL_SEARCH_BYTES))
    return _parse_address(*last_cell.groups()) if last_cell else None


def find_formula_errors(xml: bytes) -> Iterator[tuple[tuple[int, int], str]]:
    """Yield the position and error text of each formula that failed or was never calculated.

    calamine gives these as empty cells, which a rule for blanks could approve.
    """
    # Most sheets have neither, and a substring search is much quicker than the patterns.
    if b' t="e"' in xml:
        for letters, digits, error_text in _ERROR_CELL.findall(xml):
            yield _parse_address(letters, digits), error_text.decode()
    if b"<f" in xml:
        for letters, digits in _UNCALCULATED_CELL.findall(xml):
            yield _parse_address(letters, digits), "#UNCALCULATED!"


def find_formats(archive: zipfile.ZipFile, xml: bytes) -> Iterator[FormattedCell]:
    """Yield the cells whose number format changes what they say."""
    formats = _formats_by_style(archive)
    if not formats:
        return
    if b"0" in formats or b'<c r="' not in xml or _UNUSUAL_CELL.search(xml):
        yield from _parse_formats(xml, formats)
        return
    styled_cell = rb'<c r="' + _ADDRESS + rb'"[^>]*? s="(' + b"|".join(formats) + rb')"'
    for letters, digits, style in re.findall(styled_cell, xml):
        yield int(digits) - 1, _parse_column(letters), formats[style]


def _formats_by_style(archive: zipfile.ZipFile) -> dict[bytes, str]:
    if _STYLES_XML not in archive.namelist():
        return {}
    styles = ElementTree.fromstring(archive.read(_STYLES_XML))
    format_by_id = _BUILT_IN_FORMATS | {
        each.get("numFmtId", ""): each.get("formatCode", "")
        for each in styles.iterfind("{*}numFmts/{*}numFmt")
    }
    return {
        b"%d" % style: number_format
        for style, each in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if changes_meaning(number_format := format_by_id.get(each.get("numFmtId", ""), ""))
    }


def _parse_formats(xml: bytes, formats: dict[bytes, str]) -> Iterator[FormattedCell]:
    """Do it slowly, for the programs that prefix their tags, or leave out addresses or styles."""
    row = -1
    for _, element in ElementTree.iterparse(io.BytesIO(xml)):
        if element.tag.endswith("}row"):
            row, column = int(element.get("r", row + 2)) - 1, -1
            for cell in element:
                letters = cell.get("r", "").rstrip("0123456789")
                column = _parse_column(letters.encode()) if letters else column + 1
                if number_format := formats.get(cell.get("s", "0").encode()):
                    yield row, column, number_format
            element.clear()


def _parse_address(letters: bytes, digits: bytes) -> tuple[int, int]:
    """Convert an address such as AB12 to a row and a column, both counted from 0."""
    return int(digits) - 1, _parse_column(letters)


@cache
def _parse_column(letters: bytes) -> int:
    # openpyxl can do this, but is slow to import and is not otherwise needed to read a table.
    column = 0
    for letter in letters:
        column = column * 26 + (letter - ord("A") + 1)
    return column - 1
