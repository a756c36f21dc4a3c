"""A workbook's sheets as cells that know their addresses, and the mistakes found in them."""

import datetime
import warnings
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import get_column_letter

from rulekit._utils.values import fold, spell
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.io.workbook.grammar import squeeze

MOST_UNPACKED_BYTES = 500_000_000
MOST_ROWS = 100_000
_MOST_COLUMNS = 100
_MOST_SHOWN = 100


@dataclass(frozen=True)
class Cell:
    """`fault` says why the cell has no usable value."""

    address: str
    value: Any = None
    fault: str = ""

    @property
    def raw(self) -> str:
        value = self.value
        if isinstance(value, datetime.datetime) and value.time() == datetime.time():
            value = value.date()
        return "" if value is None else spell(value)

    @property
    def text(self) -> str:
        return squeeze(self.raw)

    @property
    def number(self) -> float | None:
        is_number = isinstance(self.value, int | float) and not isinstance(self.value, bool)
        return float(self.value) if is_number and abs(self.value) < float("inf") else None


Row = Mapping[str, Cell]


class Mistakes:
    """Gathered, so that one reading tells of them all."""

    def __init__(self) -> None:
        self.found: dict[str, str] = {}

    def add(self, cell: Cell, message: str) -> None:
        self.found.setdefault(cell.address, message)

    def choice(self, cell: Cell, options: Mapping[str, str], noun: str) -> str | None:
        """The key of the word in the cell, in its own letter case or else in any."""
        for same in (str, fold):
            for word, key in options.items():
                if same(squeeze(word)) == same(cell.text):
                    return key
        problem = f'"{cell.text}" is not a {noun}' if cell.text else f"a {noun} is needed here"
        self.add(cell, f"{problem}. {suggestion(cell.text, options)}")
        return None

    def raise_any(self) -> None:
        if self.found:
            lines = [f"  {address}: {message}" for address, message in self.found.items()]
            more = [f"  and {len(lines) - _MOST_SHOWN:,} more"] * (len(lines) > _MOST_SHOWN)
            heading = (
                "There is a mistake:" if len(lines) == 1 else f"There are {len(lines)} mistakes:"
            )
            raise RulekitError("\n".join([heading, *lines[:_MOST_SHOWN], *more]))


class Sheets:
    def __init__(self, path: Path) -> None:
        self._path = path
        with self._guarded(), zipfile.ZipFile(path) as archive:
            if sum(each.file_size for each in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise RulekitError(
                    f"Unpacked, it is over {MOST_UNPACKED_BYTES // 10**6} MB, too large for a "
                    "rule book. Clear the Batch sheet."
                )
        self._open: dict[bool, Any] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._workbook(False).sheetnames

    def close(self) -> None:
        for workbook in self._open.values():
            workbook.close()

    def rows(self, name: str) -> list[list[Cell]]:
        if name not in self:
            raise RulekitError(f'It has no sheet "{name}". If that was renamed, change it back.')
        with self._guarded():
            typed = self._cells(name, calculated=False)
            has_formulas = any(kind == "f" for row in typed for _, kind in row)
            calculated = self._cells(name, calculated=True) if has_formulas else typed
        prefix = name if name.isidentifier() else f"'{name}'"
        return [
            [
                Cell(f"{prefix}!{get_column_letter(c)}{r}", *_value(was, *now))
                for c, ((_, was), now) in enumerate(zip(before, after, strict=False), start=1)
            ]
            for r, (before, after) in enumerate(zip(typed, calculated, strict=False), start=1)
        ]

    def table(self, name: str, headings: Mapping[str, str], mistakes: Mistakes) -> list[Row]:
        """The rows under the headings, wherever those now stand."""
        rows = self.rows(name)
        wanted = {fold(title): key for key, title in headings.items()}
        hits = [len(wanted.keys() & {fold(cell.text) for cell in row}) for row in rows[:100]]
        top = hits.index(max(hits)) if hits else 0
        titles = [fold(cell.text) for cell in rows[top]] if rows else []
        for title, key in wanted.items():
            if titles.count(title) != 1:
                raise RulekitError(f'The sheet "{name}" needs one column headed "{headings[key]}".')
        table = [
            {key: row[titles.index(t)] for t, key in wanted.items()} for row in rows[top + 1 :]
        ]
        beside = (
            c
            for row in rows[top + 1 :]
            for c, t in zip(row, titles, strict=True)
            if c.text and not t
        )
        if stray := next(beside, None):
            warn(f"{stray.address}: notes outside the table are not kept. Use the Comment column.")
        for cell in (cell for row in table for cell in row.values() if cell.fault):
            mistakes.add(cell, cell.fault)
        return [row for row in table if any(cell.text for cell in row.values())]

    def _cells(self, name: str, calculated: bool) -> list[Sequence[tuple[Any, str]]]:
        sheet = self._workbook(calculated)[name]
        sheet.reset_dimensions()
        found = []
        for number, row in enumerate(sheet.iter_rows(), start=1):
            cells = [(cell.value, cell.data_type) for cell in row[:_MOST_COLUMNS]]
            if number <= MOST_ROWS:
                found.append(cells)
            elif any(value is not None for value, _ in cells):
                raise RulekitError(f'The sheet "{name}" has over {MOST_ROWS:,} rows.')
        while found and all(value is None and kind != "f" for value, kind in found[-1]):
            found.pop()
        width = max([2, *map(len, found)])
        return [[*row, *[(None, "n")] * (width - len(row))] for row in found]

    def _workbook(self, calculated: bool) -> Any:
        if calculated not in self._open:
            with self._guarded():
                self._open[calculated] = openpyxl.load_workbook(
                    self._path, read_only=True, data_only=calculated
                )
        return self._open[calculated]

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", module="openpyxl")  # of features that it skips
                yield
        except RulekitError:
            raise
        except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
            raise RulekitError(f"It cannot be read ({error.strerror}).") from error
        except Exception as error:  # openpyxl has no error of its own for a broken file
            raise RulekitError("It is not a whole .xlsx workbook, or it has a password.") from error


def _value(typed_as: str, value: Any, kind: str) -> tuple[Any, str]:
    if kind == "e":
        return None, f"the cell shows the error {value}."
    if typed_as == "f" and value is None and kind != "str":
        return (
            None,
            "this formula has never been calculated. Save the workbook in Excel, or type its "
            "value.",
        )
    return value, ""
