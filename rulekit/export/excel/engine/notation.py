"""The notation of the engine: tables of formulas, and functions that build a formula's text.

The tables hold nearly all of a workbook's cells. So that they are quick to write and to open, the
text of each formula is stored once for its whole column, and their XML is made here. The arguments
of the functions are formula text too, unless they are said to be plain.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any
from xml.sax.saxutils import escape

from openpyxl.utils import get_column_letter

from rulekit.export.excel.sheet import Document, cell_xml, on_sheet, with_rows
from rulekit.io.workbook.grammar import ESCAPES

EMPTY = '""'
# This stands before and after each item of a list, so that FIND matches only whole items.
MARK = '"␞"'
# LibreOffice's MATCH finds nothing in a table of one row, so a table that may be so short gets an
# empty row more.
SPARE_ROW = 1
_MOST_LITERAL_CHARACTERS = 250  # Excel refuses a string literal of over 255.
# String literals are matched too, so that brackets inside them are left alone.
_LITERAL_OR_COLUMN = re.compile(r'"(?:[^"]|"")*"|\[(\w+)\]')
_FIRST_ROW = 2


@dataclass(frozen=True)
class Array:
    """An array formula, which fills `width` cells of its row."""

    text: str
    width: int = 1


@dataclass(frozen=True)
class Run:
    """A name for the cells of a row from column `first` to column `last`. It adds no cells."""

    first: str
    last: str


@dataclass(frozen=True)
class Across:
    """A column of formulas that is also copied into a row, with `_across` after its name.

    TRANSPOSE would do, but Excel does not promise that it takes a text of over 255 characters.
    """

    text: str


# A column holds one formula that is repeated in every row, or else a constant for each row.
Content = str | Array | Across | Run | Sequence[Any]
Columns = dict[str, Content]


class EngineSheet:
    """Tables stand side by side, with their columns' names in row 1 and their rows below."""

    def __init__(self, workbook: Document, name: str) -> None:
        self.workbook, self._name = workbook, name
        worksheet = workbook.create_sheet(name)
        worksheet.sheet_state = "hidden"
        workbook.rewrites[worksheet] = self._with_cells
        self._next_column = 1
        self._cells_by_row: dict[int, list[str]] = defaultdict(list)
        self._n_shared_formulas = 0

    def add_table(self, name: str, n_rows: int, columns: Mapping[str, Content]) -> None:
        """Write a table, with a first column `n` that numbers its rows.

        In a formula, `[x]` becomes the address of column x in the same row. Each column that is
        one cell wide gets the defined name `{name}_x`.
        """
        columns = {"n": range(1, n_rows + 1), **columns}
        spans: dict[str, range] = {}
        for key, content in columns.items():
            if isinstance(content, Run):
                spans[key] = range(spans[content.first].start, spans[content.last].stop)
                continue
            width = content.width if isinstance(content, Array) else 1
            spans[key] = range(self._next_column, self._next_column + width)
            self._next_column += width
        rows = range(_FIRST_ROW, _FIRST_ROW + n_rows)
        for key, content in columns.items():
            if isinstance(content, Run):
                continue
            span, full_name = spans[key], f"{name}_{key}"
            letter = get_column_letter(span.start)
            self._cells_by_row[1].append(cell_xml(f"{letter}1", full_name))
            if len(span) == 1:
                address = f"${letter}${rows[0]}"
                if n_rows > 1:
                    address += f":${letter}${rows[-1]}"
                self.workbook.define_name(full_name, on_sheet(self._name, address))
            if isinstance(content, Array):
                self._write_arrays(f"{full_name}_formula", content.text, span, spans, rows)
            elif isinstance(content, str | Across):
                text = content if isinstance(content, str) else content.text
                self._write_shared_formula(_resolved(text, spans, rows[0]), letter, rows)
            else:
                for row, value in enumerate(content, start=_FIRST_ROW):
                    self._cells_by_row[row].append(cell_xml(f"{letter}{row}", value))
        if across := [key for key, content in columns.items() if isinstance(content, Across)]:
            for row, key in enumerate(across, start=_FIRST_ROW):
                self._write_across(f"{name}_{key}", n_rows, row)
            self._next_column += n_rows
        self._next_column += 1  # An empty column separates the tables.

    def _with_cells(self, xml: str) -> str:
        by_row = sorted(self._cells_by_row.items())
        rows = (f'<row r="{row}">{"".join(cells)}</row>' for row, cells in by_row)
        return with_rows(xml, rows, f"{get_column_letter(self._next_column)}{by_row[-1][0]}")

    def _write_across(self, name: str, n_cells: int, row: int) -> None:
        letters = [get_column_letter(self._next_column + offset) for offset in range(n_cells)]
        for number, letter in enumerate(letters, start=1):
            cell = f'<c r="{letter}{row}"><f>INDEX({name},{number})</f></c>'
            self._cells_by_row[row].append(cell)
        address = f"${letters[0]}${row}:${letters[-1]}${row}"
        self.workbook.define_name(f"{name}_across", on_sheet(self._name, address))

    def _write_shared_formula(self, formula: str, letter: str, rows: range) -> None:
        """Write the formula in the first row, and have the other rows refer to it."""
        shared = f't="shared" si="{self._n_shared_formulas}"'
        self._n_shared_formulas += 1
        cells = f"{letter}{rows[0]}:{letter}{rows[-1]}"
        element = f'<f {shared} ref="{cells}">{escape(formula)}</f>'
        for row in rows:
            self._cells_by_row[row].append(f'<c r="{letter}{row}">{element}</c>')
            element = f"<f {shared}/>"

    def _write_arrays(
        self, name: str, text: str, span: range, spans: Mapping[str, range], rows: range
    ) -> None:
        """Cells cannot share an array formula, so it becomes a name, which each of them calls.

        A name's relative addresses are stored as they would be seen from row 1.
        """
        self.workbook.define_name(name, _resolved(text, spans, row=1, sheet_name=self._name))
        first, last = get_column_letter(span[0]), get_column_letter(span[-1])
        for row in rows:
            cells = f"{first}{row}" if first == last else f"{first}{row}:{last}{row}"
            element = f'<f t="array" ref="{cells}">{name}</f>'
            self._cells_by_row[row].append(f'<c r="{first}{row}">{element}</c>')


def _resolved(formula: str, spans: Mapping[str, range], row: int, sheet_name: str = "") -> str:
    """Turn each `[x]` into the address of a cell or a run of cells in a row."""

    def address(match: re.Match[str]) -> str:
        if not match[1]:
            return match[0]
        span = spans[match[1]]
        columns = dict.fromkeys((span[0], span[-1]))
        cells = ":".join(f"${get_column_letter(column)}{row}" for column in columns)
        return on_sheet(sheet_name, cells) if sheet_name else cells

    return _LITERAL_OR_COLUMN.sub(address, formula)


def quote(text: str) -> str:
    """Turn plain text into a string literal."""
    return '"' + text.replace('"', '""') + '"'


def short_quote(text: str) -> str:
    """Turn a user's plain text into a string literal, cutting it to what one can hold."""
    return quote(text[:_MOST_LITERAL_CHARACTERS])


def marked(items: Iterable[str]) -> str:
    """Put plain texts into one list, as `␞own␞rent␞`."""
    return "".join(f"␞{item}" for item in items) + "␞"


def nested_if(*cases: tuple[str, str], otherwise: str = EMPTY) -> str:
    """Give the value of the first (test, value) pair whose test is true."""
    opened = "".join(f"IF({test},{value}," for test, value in cases)
    return opened + otherwise + ")" * len(cases)


def is_one_of(value: str, keys: Iterable[str]) -> str:
    tests = ",".join(f"{value}={quote(key)}" for key in keys)
    return f"OR({tests})"


def look_up(table: str, column: str, otherwise: str = EMPTY) -> str:
    """Read a column of another table, in the row whose number is in this row's `[table]`."""
    return f"IF([{table}]>0,INDEX({table}_{column},[{table}]),{otherwise})"


def position(value: str, among: str, otherwise: str = "0") -> str:
    """Find a value in a range, in its own letter case or else in any. Use it in an `Array`.

    A plain MATCH would read * and ? as wildcards.
    """
    exact = f"MATCH(1,--(EXACT({among},{value})),0)"
    any_case = f"MATCH(1,--({among}={value}),0)"
    return f'IF({value}="",{otherwise},IFERROR({exact},IFERROR({any_case},{otherwise})))'


def key_of_word(word: str, table: str, otherwise: str = EMPTY) -> str:
    """Translate a typed word, such as "at most", into its key. Use it in an `Array`."""
    row = position(word, f"TRIM({table}_word)", otherwise="NA()")
    return f'IFERROR(INDEX({table}_key,{row})&"",{otherwise})'


def cell_below(column: str) -> str:
    """Refer to the cell [n] rows below the header of a column that is named, as "edit_value" is.

    It is found by its place in a range, which sorting and deleting rows cannot break.
    """
    return f"INDEX(on_{column},[n]+1)"


def as_text(cell: str) -> str:
    """Read a cell as trimmed text. An error reads as "#"."""
    return f'IFERROR(IF(ISLOGICAL({cell}),IF({cell},"True","False"),TRIM({cell}&"")),"#")'


def as_number(cell: str) -> str:
    """Read a cell as a number. Anything else reads as empty."""
    return f'IF(ISNUMBER({cell}),{cell},"")'


def has_cells_beyond(cells: str, n_rows: int) -> str:
    """Tell whether a range has anything more than `n_rows` below its header."""
    first, last = f"INDEX({cells},{n_rows + 2},1)", f"INDEX({cells},ROWS({cells}),COLUMNS({cells}))"
    return f"COUNTA({first}:{last})>0"


def nth_item(items: str, number: str) -> str:
    """Give an item of a marked list, with the marks round it, or an error past the last one."""
    start = f'FIND("␟",SUBSTITUTE({items},{MARK},"␟",{number}))'
    end = f'FIND("␟",SUBSTITUTE({items},{MARK},"␟",{number}+1))'
    return f"MID({items},{start},{end}-{start}+1)"


def marked_list(text: str, is_boolean: str = "FALSE") -> str:
    """Turn a typed list, such as `own; rent`, into `␞own␞rent␞`, and undo its escapes."""
    replacements = [('"; "', '";"'), ('" ;"', '";"'), ('";"', MARK)]
    for character, escaped in reversed(ESCAPES.items()):
        replacements.append((quote(escaped), quote(character)))
    items = text
    for old, new in replacements:
        items = f"SUBSTITUTE({items},{old},{new})"
    formula = f"{MARK}&{items}&{MARK}"
    # LibreOffice's arrays cannot tell TRUE from 1. So there, where TRUE() is a number, a list of
    # booleans gets the items 1 and 0 beside True and False.
    for level, digit in (("True", 1), ("False", 0)):
        alias = f'IF(AND({is_boolean},ISNUMBER(TRUE())),"{digit}␞","")'
        formula = f'SUBSTITUTE({formula},"␞{level}␞","␞{level}␞"&{alias})'
    return f'IF({text}="","",{formula})'
