"""Read a workbook's sheets as cells that know their addresses, and collect the mistakes in them."""

import datetime
import itertools
import math
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import openpyxl
from openpyxl.utils import get_column_letter

from rulekit._utils.values import fold, spell
from rulekit.errors import RulekitError, suggestion
from rulekit.io.workbook.grammar import trim

MOST_UNPACKED_BYTES = 500_000_000
MOST_ROWS = 100_000
_MOST_COLUMNS = 100
_LEAST_COLUMNS = 2  # Every row can be read as a title and a value.
_MOST_MISTAKES_SHOWN = 100
# These are openpyxl's data types. The last is that of a formula whose result is empty text.
_NUMBER, _FORMULA, _ERROR, _FORMULA_TEXT = "n", "f", "e", "str"


@dataclass(frozen=True)
class Cell:
    """A cell's value, with the address that messages give. `fault` says why it has no value."""

    address: str
    value: Any = None
    fault: str = ""
    formula: str = ""

    @property
    def raw(self) -> str:
        """The value as text, with all of its spaces."""
        value = self.value
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            value = value.date()
        return "" if value is None else spell(value)

    @property
    def text(self) -> str:
        return trim(self.raw)

    @property
    def number(self) -> float | None:
        """The value if it is a finite number. Text that looks like one does not count."""
        is_number = isinstance(self.value, int | float) and not isinstance(self.value, bool)
        return float(self.value) if is_number and abs(self.value) < math.inf else None


# A row of a table, by the keys of its columns.
Row = Mapping[str, Cell]


class Mistakes:
    """Mistakes are collected, so that one reading reports them all. A cell keeps only its first."""

    def __init__(self) -> None:
        self.messages: dict[str, str] = {}

    def add(self, cell: Cell, message: str) -> None:
        self.messages.setdefault(cell.address, message)

    def read_choice(self, cell: Cell, keys_by_word: Mapping[str, str], noun: str) -> str | None:
        """Give the key of the word in the cell, or else note a mistake and give None.

        The word is sought in its own letter case first, and then in any.
        """
        for word, key in keys_by_word.items():
            if trim(word) == cell.text:
                return key
        for word, key in keys_by_word.items():
            if fold(trim(word)) == fold(cell.text):
                return key
        problem = f'"{cell.text}" is not a {noun}' if cell.text else f"a {noun} is needed here"
        self.add(cell, f"{problem}. {suggestion(cell.text, keys_by_word)}")
        return None

    def raise_if_any(self) -> None:
        count = len(self.messages)
        if count == 0:
            return
        lines = ["There is a mistake:" if count == 1 else f"There are {count} mistakes:"]
        for address, message in itertools.islice(self.messages.items(), _MOST_MISTAKES_SHOWN):
            lines.append(f"  {address}: {message}")
        if count > _MOST_MISTAKES_SHOWN:
            lines.append(f"  and {count - _MOST_MISTAKES_SHOWN:,} more")
        raise RulekitError("\n".join(lines))


class _StoredCell(NamedTuple):
    value: Any
    data_type: str


class WorkbookFile:
    """An .xlsx file that is open for reading.

    openpyxl gives either the formulas or their calculated values. So if a sheet has formulas, the
    file is opened both ways, to tell a formula that was never calculated from an empty cell.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        with translate_errors(), zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise RulekitError(
                    f"Unpacked, it is over {MOST_UNPACKED_BYTES // 10**6} MB, too large for a "
                    "rule book. Clear the Batch sheet."
                )
        self._workbooks: dict[bool, Any] = {}
        self._rows_by_sheet: dict[str, list[list[Cell]]] = {}

    @property
    def workbook(self) -> Any:
        """The read-only openpyxl workbook, which gives formulas as they were typed."""
        return self._open(calculated=False)

    def has_sheet(self, name: str) -> bool:
        return name in self.workbook.sheetnames

    def close(self) -> None:
        for workbook in self._workbooks.values():
            workbook.close()

    def read_rows(self, name: str) -> list[list[Cell]]:
        """Read all the rows of a sheet. They are of equal length."""
        if name not in self._rows_by_sheet:
            self._rows_by_sheet[name] = self._read_cells(name)
        return self._rows_by_sheet[name]

    def _read_cells(self, name: str) -> list[list[Cell]]:
        if not self.has_sheet(name):
            raise RulekitError(f'It has no sheet "{name}". If that was renamed, change it back.')
        with translate_errors():
            typed = self._read_stored(name, calculated=False)
            has_formulas = any(cell.data_type == _FORMULA for row in typed for cell in row)
            calculated = self._read_stored(name, calculated=True) if has_formulas else typed
        prefix = name if name.isidentifier() else f"'{name}'"
        rows = []
        for row, (typed_row, calculated_row) in enumerate(zip(typed, calculated, strict=False), 1):
            cells = []
            for column, versions in enumerate(zip(typed_row, calculated_row, strict=False), 1):
                cells.append(_make_cell(f"{prefix}!{get_column_letter(column)}{row}", *versions))
            rows.append(cells)
        return rows

    def _read_stored(self, name: str, calculated: bool) -> list[list[_StoredCell]]:
        """Read a sheet without its empty last rows, and pad the rows to one length."""
        sheet = self._open(calculated)[name]
        sheet.reset_dimensions()  # The size that the file states may be wrong.
        rows = []
        for number, row in enumerate(sheet.iter_rows(), start=1):
            cells = [_StoredCell(cell.value, cell.data_type) for cell in row[:_MOST_COLUMNS]]
            if number <= MOST_ROWS:
                rows.append(cells)
            elif any(cell.value is not None for cell in cells):
                raise RulekitError(f'The sheet "{name}" has over {MOST_ROWS:,} rows.')
        while rows and all(cell.value is None and cell.data_type != _FORMULA for cell in rows[-1]):
            rows.pop()
        width = max([_LEAST_COLUMNS, *map(len, rows)])
        empty = _StoredCell(None, _NUMBER)
        return [cells + [empty] * (width - len(cells)) for cells in rows]

    def _open(self, calculated: bool) -> Any:
        if calculated not in self._workbooks:
            with translate_errors():
                self._workbooks[calculated] = openpyxl.load_workbook(
                    self._path, read_only=True, data_only=calculated
                )
        return self._workbooks[calculated]


@contextmanager
def translate_errors() -> Iterator[None]:
    """Turn whatever goes wrong in reading the file into a RulekitError."""
    try:
        with warnings.catch_warnings():
            # openpyxl warns of each feature that it skips.
            warnings.filterwarnings("ignore", module="openpyxl")
            yield
    except RulekitError:
        raise
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise RulekitError(f"It cannot be read ({error.strerror}).") from error
    except Exception as error:  # openpyxl has no error of its own for a broken file.
        raise RulekitError("It is not a whole .xlsx workbook, or it has a password.") from error


def _make_cell(address: str, typed: _StoredCell, calculated: _StoredCell) -> Cell:
    formula = ""
    if typed.data_type == _FORMULA:
        formula = str(getattr(typed.value, "text", typed.value))  # An array formula is an object.
    if calculated.data_type == _ERROR:
        return Cell(address, fault=f"the cell shows the error {calculated.value}.", formula=formula)
    if formula and calculated.value is None and calculated.data_type != _FORMULA_TEXT:
        fault = (
            "this formula has never been calculated. Save the workbook in Excel, or type its value."
        )
        return Cell(address, fault=fault, formula=formula)
    return Cell(address, calculated.value, formula=formula)
