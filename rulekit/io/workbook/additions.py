"""This module names what a person has done in a workbook, besides the edits that are read back."""

import re
import zipfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from openpyxl.packaging.relationship import get_dependents, get_rels_path

from rulekit._utils.marks import is_as_marked
from rulekit._utils.values import fold
from rulekit.errors import RulekitError, quoted
from rulekit.io.workbook import record
from rulekit.io.workbook.cells import WorkbookFile, translate_errors
from rulekit.io.workbook.grammar import Words, trim
from rulekit.io.workbook.inventory import SheetInventory, look_keys, value_key
from rulekit.io.workbook.reader import read_record
from rulekit.io.workbook.tables import table_length, term_positions

_MOST_ADDRESSES = 5
_COMMENTS_RELATION = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/comments"
_ANCHOR = re.compile(rb"<(?:\w+:)?(?:oneCell|twoCell|absolute)Anchor\b")

# Format 1 has no inventory. Its own sheets are known by name, and its own cells by their colours.
_FORMAT_1_SHEETS = {
    "Summary", "Rules", "Edit", "Fields", "Applicant", "Batch", "Sign-off", "Evidence", "Chart",
    "Diagram", "Cut-offs", "Validation", "Fairness", "Fidelity", "Tuning", "Ranking", "Model card",
    "Method", "摘要", "规则", "修改", "字段", "申请人", "批量", "签批", "依据", "图表", "规则图",
    "决策阈值", "验证", "公平性", "保真度", "调参", "变量排序", "模型卡", "方法",
}  # fmt: skip
_FORMAT_1_HIDDEN_SHEETS = {"engine", "engine for batch"}
_FORMAT_1_INKS = {"1f2933", "5f6b7a", "b8321f"}
_FORMAT_1_INPUT_COLOUR = "fffbe6"


def find_additions(path: Path) -> list[str]:
    """Name each sheet, column, cell, comment and picture that is no part of the workbook's book."""
    if is_as_marked(path.read_bytes(), ".xlsx"):
        return []
    try:
        with closing(WorkbookFile(path)) as file, translate_errors():
            return list(_additions(path, file))
    except RulekitError:
        return ["parts that cannot be read"]


def has_only_our_cells(path: Path) -> bool:
    """Tell whether nothing was typed or commented in a page's workbook of format 1."""
    with closing(WorkbookFile(path)) as file, translate_errors():
        return not any(
            _typed_in_format_1(_stored_cells(sheet)) or _commented_cells(path, sheet)
            for sheet in file.workbook.worksheets
        )


def _additions(path: Path, file: WorkbookFile) -> Iterator[str]:
    stored = read_record(file)
    inventory = stored.inventory
    if inventory:
        written = dict(inventory.sheets)
        hidden = {name for name, contents in written.items() if contents is None}
    else:
        written = dict.fromkeys(_FORMAT_1_SHEETS)
        hidden = _FORMAT_1_HIDDEN_SHEETS
    for name in file.workbook.sheetnames:
        if name in hidden or name == record.SHEET:
            continue
        if name not in written:
            yield f'the sheet "{name}"'
            continue
        sheet = file.workbook[name]
        yield from _sheet_additions(sheet, written[name], stored.words)
        if commented := _commented_cells(path, sheet):
            yield f'notes on "{name}" at {_first_addresses(commented)}'
    if inventory:
        if deleted := [name for name in written if not file.has_sheet(name)]:
            yield f"the deletion of {quoted(deleted)}"
        if _count_drawings(path) > inventory.n_drawings:
            yield "added pictures, charts or shapes"


def _sheet_additions(sheet: Any, written: SheetInventory | None, words: Words) -> Iterator[str]:
    cells = _stored_cells(sheet)
    filled = [cell for cell in cells if value_key(cell)]
    is_read_back = sheet.title in (words["sheet"][key] for key in ("edit", "fields", "signoff"))
    headings: dict[int, Any] = {}
    if sheet.title == words["sheet"]["signoff"]:
        titles = {fold(title) for title in words["signoff"].values()}
        rows = {cell.row for cell in filled if cell.column == 1 and _folded(cell) in titles}
        filled = [cell for cell in filled if not (cell.row in rows and cell.column == 2)]
    elif is_read_back:
        is_edit = sheet.title == words["sheet"]["edit"]
        for key in ["edit"] if is_edit else words.get("table", ["fields"]):
            filled, headings = _outside_table(filled, words, key)

    typed = _typed_in_format_1(filled) if written is None else _not_in_inventory(written, filled)
    columns = {cell.column for cell in typed} & headings.keys()
    for column in sorted(columns):
        yield f'the column "{headings[column].value}" on "{sheet.title}"'
    if others := [cell.coordinate for cell in typed if cell.column not in columns]:
        yield f'what was typed on "{sheet.title}" at {_first_addresses(others)}'
    if written is None:
        return
    looks = set(written.looks)
    if marked := [cell.coordinate for cell in cells if not looks.issuperset(look_keys(cell))]:
        yield f'formatting on "{sheet.title}" at {_first_addresses(marked)}'
    if not (typed or is_read_back):
        missing = Counter(written.values) - Counter(map(value_key, filled))
        if any(not key.startswith("=") for key in missing):
            yield f'the deletion of cells on "{sheet.title}"'


def _stored_cells(sheet: Any) -> list[Any]:
    sheet.reset_dimensions()  # The size that the file states may be wrong.
    # The cells that only pad a row have no address.
    return [cell for row in sheet.iter_rows() for cell in row if hasattr(cell, "row")]


def _folded(cell: Any) -> str:
    return fold(trim(str(cell.value)))


def _outside_table(cells: list[Any], words: Words, key: str) -> tuple[list[Any], dict[int, Any]]:
    """Give the cells that are not read as part of a table, and its other headings by column."""
    titles = {fold(title) for title in words[key].values()}
    texts_by_row: dict[int, dict[int, str]] = defaultdict(dict)
    for cell in cells:
        texts_by_row[cell.row][cell.column] = _folded(cell)
    n_titles = {
        row: len(titles.intersection(texts.values())) for row, texts in texts_by_row.items()
    }
    header_row = max(n_titles, key=n_titles.__getitem__, default=0)
    # A book with no shared cuts has no such table, though another has some of its titles.
    if n_titles.get(header_row, 0) <= len(titles) // 2:
        return cells, {}
    header = texts_by_row[header_row]
    read = {column for column, title in header.items() if title in titles}
    if key == "edit":
        read.update(term_positions([header.get(n, "") for n in range(max(header) + 1)], words))
    rows = [row for row in sorted(texts_by_row) if row > header_row]
    length = table_length([list(texts_by_row[row].values()) for row in rows], words, key)
    inside = {header_row, *rows[:length]}
    outside = [cell for cell in cells if cell.row not in inside or cell.column not in read]
    return outside, {cell.column: cell for cell in outside if cell.row == header_row}


def _not_in_inventory(written: SheetInventory, cells: list[Any]) -> list[Any]:
    """Give the cells that the inventory does not account for. Our formulas may be copied down."""
    n_unmatched = Counter(written.values)
    added = []
    for cell in cells:
        key = value_key(cell)
        if n_unmatched[key] == 0:
            added.append(cell)
        elif not key.startswith("="):
            n_unmatched[key] -= 1
    return added


def _typed_in_format_1(cells: list[Any]) -> list[Any]:
    def is_ours(cell: Any) -> bool:
        colour = cell.font.color
        is_input = _FORMAT_1_INPUT_COLOUR in look_keys(cell) and not cell.font.bold
        return bool(colour) and str(colour.value)[-6:].lower() in _FORMAT_1_INKS and not is_input

    return [cell for cell in cells if value_key(cell) and not is_ours(cell)]


def _commented_cells(path: Path, sheet: Any) -> list[str]:
    """Give the addresses that have a comment, which openpyxl skips when it only reads."""
    with zipfile.ZipFile(path) as archive:
        relations = get_rels_path(sheet._worksheet_path)
        if relations not in archive.namelist():
            return []
        return [
            comment.attrib["ref"]
            for relation in get_dependents(archive, relations).find(_COMMENTS_RELATION)
            for comment in ElementTree.fromstring(archive.read(relation.target)).iterfind(
                ".//{*}comment"
            )
        ]


def _count_drawings(path: Path) -> int:
    with zipfile.ZipFile(path) as archive:
        parts = [name for name in archive.namelist() if re.fullmatch(r"xl/drawings/\w+\.xml", name)]
        return sum(len(_ANCHOR.findall(archive.read(name))) for name in parts)


def _first_addresses(addresses: list[str]) -> str:
    text = ", ".join(addresses[:_MOST_ADDRESSES])
    n_more = len(addresses) - _MOST_ADDRESSES
    return f"{text} and {n_more:,} more" if n_more > 0 else text
