"""Hidden tables of formulas, written by column with names in place of addresses."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from openpyxl import Workbook
from openpyxl.utils import get_column_letter
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.formula import ArrayFormula

from rulekit.export.excel.sheet import put_text

_SAME_ROW = re.compile(r'"(?:[^"]|"")*"|\[(\w+)\]')


@dataclass(frozen=True)
class Array:
    """An array formula, which fills `width` cells to the right."""

    text: str
    width: int = 1


Content = str | Array | Sequence[Any]


def quote(text: str) -> str:
    return '"' + text.replace('"', '""') + '"'


def on(sheet: str, address: str) -> str:
    return "'" + sheet.replace("'", "''") + f"'!{address}"


def first_of(*cases: tuple[str, str], otherwise: str = '""') -> str:
    """Nested IFs: the value of the first case whose test is true."""
    return "".join(f"IF({test},{value}," for test, value in cases) + otherwise + ")" * len(cases)


class Engine:
    """A hidden sheet. In a formula, [x] is column x of the same row, and table_x is all of it."""

    def __init__(self, workbook: Workbook, name: str) -> None:
        self._workbook, self._sheet = workbook, workbook.create_sheet(name)
        self._sheet.sheet_state = "hidden"
        self._free = 1

    def table(self, name: str, n_rows: int, columns: Mapping[str, Content]) -> None:
        """Each table also has a column n, which counts its rows."""
        columns = {"n": range(1, n_rows + 1), **columns}
        spans = {}
        for key, content in columns.items():
            width = content.width if isinstance(content, Array) else 1
            spans[key] = (self._free, self._free + width - 1)
            self._free += width
        for key, content in columns.items():
            first, last = spans[key]
            self._sheet.cell(1, first, f"{name}_{key}")
            if first == last:
                letter = get_column_letter(first)
                self._name(
                    f"{name}_{key}",
                    f"${letter}$2:${letter}${n_rows + 1}" if n_rows > 1 else f"${letter}$2",
                )
            if isinstance(content, str | Array):
                self._fill(content, spans, spans[key], n_rows)
            else:
                self._constants(first, content)
        self._free += 1

    def _constants(self, column: int, values: Sequence[Any]) -> None:
        for row, value in enumerate(values, start=2):
            cell = self._sheet.cell(row, column)
            if isinstance(value, str):
                put_text(cell, value)
            elif value is not None and value == value:
                cell.value = value

    def _fill(
        self,
        content: str | Array,
        spans: Mapping[str, tuple[int, int]],
        own: tuple[int, int],
        n_rows: int,
    ) -> None:
        def address(span: tuple[int, int]) -> str:
            return ":".join(f"{get_column_letter(each)}\0" for each in dict.fromkeys(span))

        text = content.text if isinstance(content, Array) else content
        text = "=" + _SAME_ROW.sub(lambda m: address(spans[m[1]]) if m[1] else m[0], text)
        for row in range(2, n_rows + 2):
            formula: Any = text.replace("\0", str(row))
            if isinstance(content, Array):
                formula = ArrayFormula(address(own).replace("\0", str(row)), formula)
            self._sheet.cell(row, own[0], formula)

    def _name(self, name: str, address: str) -> None:
        self._workbook.defined_names[name] = DefinedName(
            name, attr_text=on(self._sheet.title, address)
        )
