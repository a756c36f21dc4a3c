"""Read a workbook's sheets as tables of cells, and collect the mistakes in them."""

import datetime
import functools
import io
import math
import warnings
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.cell.read_only import EMPTY_CELL
from openpyxl.utils import get_column_letter

from rulekit._utils.values import fold, spell
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.io.workbook.grammar import Words, trim

MOST_UNPACKED_BYTES = 500_000_000
_MOST_ROWS, _MOST_COLUMNS = 100_000, 100
_LEAST_COLUMNS = 2  # Every row can be read as a title and a value.
# These are openpyxl's data types. The last is that of a formula whose result is empty text.
_FORMULA, _ERROR, _FORMULA_TEXT = "f", "e", "str"


@dataclass
class Cell:
    """A cell's value, with the address that messages give. `fault` says why it has no value.

    All the cells of a file share `mistakes`, so that one reading reports every mistake.
    """

    address: str
    mistakes: dict[str, str]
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

    @functools.cached_property
    def text(self) -> str:
        return trim(self.raw)

    @property
    def number(self) -> float | None:
        """The value if it is a finite number. Text that looks like one does not count."""
        is_number = isinstance(self.value, int | float) and not isinstance(self.value, bool)
        return float(self.value) if is_number and abs(self.value) < math.inf else None

    def refuse(self, message: str) -> None:
        """Note a mistake in this cell, unless it already has one."""
        self.mistakes.setdefault(self.address, message)

    def choose(self, word_by_key: Mapping[str, str], noun: str, advice: str = "") -> str | None:
        """Give the key of the word in the cell, or else note a mistake and give None.

        The word is sought in its own letter case first, and then in any.
        """
        for spelling in (str, fold):
            for key, word in word_by_key.items():
                if spelling(trim(word)) == spelling(self.text):
                    return key
        problem = f'"{self.text}" is not a {noun}' if self.text else f"a {noun} is needed here"
        self.refuse(f"{problem}. {suggestion(self.text, word_by_key.values())} {advice}".rstrip())
        return None


# A row of a table, by the keys of its columns. A column that the table lacks reads as empty.
Row = dict[str, Cell]


class WorkbookFile:
    """An .xlsx file, and the `mistakes` that have been found in it, by the address of their cells.

    openpyxl gives either the formulas or their calculated values. So if a sheet has formulas, the
    file is opened both ways, to tell a formula that was never calculated from an empty cell.
    """

    def __init__(self, path: Path) -> None:
        with _translate_errors(), zipfile.ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
                raise RulekitError(
                    f"Unpacked, it is over {MOST_UNPACKED_BYTES // 10**6} MB, too large for a "
                    "rule book. Clear the Batch sheet."
                )
            self._content = io.BytesIO(path.read_bytes())
            self.workbook = openpyxl.load_workbook(self._content, read_only=True)
        self.mistakes: dict[str, str] = {}
        self._rows_by_sheet: dict[str, list[list[Cell]]] = {}

    @functools.cached_property
    def _calculated(self) -> openpyxl.Workbook:
        return openpyxl.load_workbook(self._content, read_only=True, data_only=True)

    def read_rows(self, name: str) -> list[list[Cell]]:
        """Read all the rows of a sheet. They are of equal length."""
        if name not in self.workbook:
            raise RulekitError(f'It has no sheet "{name}". If that was renamed, change it back.')
        if name not in self._rows_by_sheet:
            with _translate_errors():
                self._rows_by_sheet[name] = list(self._read_cells(name))
        return self._rows_by_sheet[name]

    def _read_cells(self, name: str) -> Iterator[list[Cell]]:
        typed = _stored_rows(self.workbook[name])
        has_formulas = any(cell.data_type == _FORMULA for row in typed for cell in row)
        calculated = _stored_rows(self._calculated[name]) if has_formulas else typed
        while typed and all(cell.value is None for cell in typed[-1]):
            typed.pop()
        width = max([_LEAST_COLUMNS, *map(len, typed)])
        sheet = name if name.isidentifier() else f"'{name}'"
        for row, versions in enumerate(zip(typed, calculated, strict=False), start=1):
            pairs = list(zip(*versions, strict=True))
            pairs += [(EMPTY_CELL, EMPTY_CELL)] * (width - len(pairs))
            yield [
                self._make_cell(f"{sheet}!{get_column_letter(column)}{row}", *pair)
                for column, pair in enumerate(pairs, start=1)
            ]

    def _make_cell(self, address: str, typed: Any, calculated: Any) -> Cell:
        cell = Cell(address, self.mistakes)
        if typed.data_type == _FORMULA:
            cell.formula = str(getattr(typed.value, "text", typed.value))  # an array's is an object
        if calculated.data_type == _ERROR:
            cell.fault = f"the cell shows the error {calculated.value}."
        elif cell.formula and calculated.value is None and calculated.data_type != _FORMULA_TEXT:
            cell.fault = (
                "this formula has never been calculated. Save the workbook in Excel, or type its "
                "value."
            )
        else:
            cell.value = calculated.value
        return cell


def _stored_rows(sheet: Any) -> list[tuple[Any, ...]]:
    sheet.reset_dimensions()  # The size that the file states may be wrong.
    rows = []
    for number, row in enumerate(sheet.iter_rows(), start=1):
        if number <= _MOST_ROWS:
            rows.append(row[:_MOST_COLUMNS])
        elif any(cell.value is not None for cell in row[:_MOST_COLUMNS]):
            raise RulekitError(f'The sheet "{sheet.title}" has over {_MOST_ROWS:,} rows.')
    return rows


@contextmanager
def _translate_errors() -> Iterator[None]:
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


class SheetTable:
    """The table "edit", or one of the Fields sheet, wherever its header and its columns now stand.

    The header is the row that has most of the table's titles. `terms` has the headings of the
    columns of loan terms, by their keys in a row, and `others` those of columns that are not read.
    """

    def __init__(self, file: WorkbookFile, words: Words, key: str) -> None:
        name = words["sheet"]["edit" if key == "edit" else "fields"]
        wanted = {column: title for column, title in words[key].items() if title}
        rows = file.read_rows(name) or [[]]
        folded = [[fold(cell.text) for cell in row] for row in rows]
        n_matches = [len(set(map(fold, wanted.values())).intersection(row)) for row in folded]
        top = n_matches.index(max(n_matches))
        header, body = rows[top], rows[top + 1 :][: _table_length(folded[top + 1 :], words, key)]

        terms = _term_places(folded[top], words) if key == "edit" else range(0)
        # A term may have the name of another column, such as "type".
        titles = ["" if place in terms else title for place, title in enumerate(folded[top])]
        places = {}
        for column, title in wanted.items():
            if titles.count(fold(title)) != 1:
                raise RulekitError(f'The sheet "{name}" needs one column headed "{title}".')
            places[column] = titles.index(fold(title))
        places |= {header[place].address: place for place in terms}

        unread = [place for place in range(len(header)) if place not in places.values()]
        self.terms = {header[place].address: header[place] for place in terms}
        self.others = [header[place] for place in unread]
        self._untitled = [row[place] for row in body for place in unread if not header[place].text]
        self.rows: list[Row] = []
        for cells in body:
            row = {column: cells[place] for column, place in places.items()}
            self.rows.append(defaultdict(lambda: Cell(name, file.mistakes), row))

    def filled_rows(self) -> list[Row]:
        """Give the rows that hold anything, and refuse each cell that has a fault."""
        for row in self.rows:
            for cell in row.values():
                if cell.fault:
                    cell.refuse(cell.fault)
        return [row for row in self.rows if any(cell.text for cell in row.values())]

    def warn_of_stray_note(self) -> None:
        """Warn of the first text that stands in a column with no title."""
        if note := next((cell for cell in self._untitled if cell.text), None):
            warn(f"{note.address}: notes outside the table are not kept. Use the Comment column.")


def _term_places(titles: list[str], words: Words) -> range:
    """Find the columns of loan terms in a folded header. They stand between Reason and Comment."""
    reason, comment = (fold(words["edit"][key]) for key in ("reason", "comment"))
    if not (words["term"]["unnamed"] and reason in titles and comment in titles):
        return range(0)
    last_comment = max(place for place, title in enumerate(titles) if title == comment)
    return range(titles.index(reason) + 1, last_comment)


def _table_length(rows: list[list[str]], words: Words, key: str) -> int:
    """Count the folded rows under a header, up to one that has only a later table's title."""
    keys = list(words["table"])
    later = keys[keys.index(key) + 1 :] if key in keys else []
    ends = [[fold(words["table"][each])] for each in later]
    for index, row in enumerate(rows):
        if [text for text in row if text] in ends:
            return index
    return len(rows)
