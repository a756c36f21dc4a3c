"""A hidden sheet of tables, whose formulas are written with names in place of addresses."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from openpyxl import Workbook
from openpyxl.utils import get_column_letter
from openpyxl.workbook.defined_name import DefinedName
from openpyxl.worksheet.formula import ArrayFormula

from rulekit.export.excel.engine.formulas import on_sheet
from rulekit.export.excel.sheet import put_text

# LibreOffice's MATCH finds nothing in a table of one row, so a table that may be so short gets an
# empty row more.
SPARE_ROW = 1
# String literals are matched too, so that brackets inside them are left alone.
_LITERAL_OR_COLUMN = re.compile(r'"(?:[^"]|"")*"|\[(\w+)\]')
_ROW_PLACEHOLDER = "\0"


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


# A column holds one formula that is repeated in every row, or else a constant for each row.
Content = str | Array | Run | Sequence[Any]
Columns = dict[str, Content]


@dataclass(frozen=True)
class Layout:
    """Where the formulas find the Edit and Fields sheets, and how much of them they can hold.

    The two mappings give the address of each column's header, by the column's key.
    """

    edit_headers: Mapping[str, str]
    field_headers: Mapping[str, str]
    n_lines: int
    n_rules: int
    n_fields: int


class EngineSheet:
    """Tables stand side by side, with their columns' names in row 1 and their rows below."""

    def __init__(self, workbook: Workbook, name: str) -> None:
        self._workbook = workbook
        self._worksheet = workbook.create_sheet(name)
        self._worksheet.sheet_state = "hidden"
        self._next_column = 1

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
        for key, content in columns.items():
            if isinstance(content, Run):
                continue
            span = spans[key]
            self._worksheet.cell(1, span.start, f"{name}_{key}")
            if len(span) == 1:
                self._define_name(f"{name}_{key}", span.start, n_rows)
            if isinstance(content, str | Array):
                self._write_formulas(content, span, spans, n_rows)
            else:
                self._write_constants(content, span.start)
        self._next_column += 1  # An empty column separates the tables.

    def _define_name(self, name: str, column: int, n_rows: int) -> None:
        letter = get_column_letter(column)
        address = f"${letter}$2"
        if n_rows > 1:
            address += f":${letter}${n_rows + 1}"
        self._workbook.defined_names[name] = DefinedName(
            name, attr_text=on_sheet(self._worksheet.title, address)
        )

    def _write_constants(self, values: Sequence[Any], column: int) -> None:
        for row, value in enumerate(values, start=2):
            cell = self._worksheet.cell(row, column)
            if isinstance(value, str):
                put_text(cell, value)
            elif value is not None and not math.isnan(value):
                cell.value = value

    def _write_formulas(
        self, content: str | Array, span: range, spans: Mapping[str, range], n_rows: int
    ) -> None:
        def resolve(match: re.Match[str]) -> str:
            key = match[1]
            return _address_in_row(spans[key]) if key else match[0]

        text = content.text if isinstance(content, Array) else content
        template = "=" + _LITERAL_OR_COLUMN.sub(resolve, text)
        address = _address_in_row(span)
        for row in range(2, n_rows + 2):
            formula: Any = template.replace(_ROW_PLACEHOLDER, str(row))
            if isinstance(content, Array):
                formula = ArrayFormula(address.replace(_ROW_PLACEHOLDER, str(row)), formula)
            self._worksheet.cell(row, span.start, formula)


def _address_in_row(span: range) -> str:
    """Give the address of a cell or a run of cells, with a placeholder for the row's number."""
    first = get_column_letter(span[0]) + _ROW_PLACEHOLDER
    last = get_column_letter(span[-1]) + _ROW_PLACEHOLDER
    return first if first == last else f"{first}:{last}"
