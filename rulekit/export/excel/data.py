"""Write a table of scored applicants as a plain workbook."""

import datetime
import math
from numbers import Real
from typing import Any

import pandas as pd
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell
from openpyxl.utils import get_column_letter

from rulekit.errors import RulekitError
from rulekit.export.excel.pages import as_bytes
from rulekit.export.excel.sheet import font, put_text
from rulekit.io.tables.shown_numbers import ShownNumber

_MOST_ROWS, _MOST_COLUMNS = 1_048_575, 16_384  # The header takes one more row.
# Excel keeps 15 digits, so a larger number, such as a long id, is written as text.
_NUMBER_LIMIT = 10**15
_ROWS_TO_MEASURE = 200
_MOST_WIDTH = 70


def refuse_beyond_a_sheet(rows: int, columns: int) -> None:
    """Raise an error if a table of this size does not fit on one sheet."""
    if rows > _MOST_ROWS or columns > _MOST_COLUMNS:
        raise RulekitError(
            f"A sheet holds {_MOST_ROWS:,} rows and {_MOST_COLUMNS:,} columns. Write a .csv."
        )


def render_table(table: pd.DataFrame) -> bytes:
    workbook = Workbook(write_only=True)
    sheet = workbook.create_sheet("Scored")
    sheet.freeze_panes = "A2"
    sheet.auto_filter.ref = f"A1:{get_column_letter(len(table.columns))}{len(table) + 1}"
    for index, (name, column) in enumerate(table.items(), start=1):
        longest = max(len(str(value)) for value in (name, *column.head(_ROWS_TO_MEASURE)))
        sheet.column_dimensions[get_column_letter(index)].width = min(longest + 4, _MOST_WIDTH)
    header = [_to_cell(sheet, str(name)) for name in table.columns]
    for cell in header:
        cell.font = font(11, bold=True)
    sheet.append(header)
    for row in table.astype(object).itertuples(index=False):
        sheet.append([_to_cell(sheet, value) for value in row])
    return as_bytes(workbook)


def _to_cell(sheet: Any, value: Any) -> Any:
    """Keep a number or a date that Excel can hold, and turn any other value into a text cell."""
    # Only NaN and NaT differ from themselves. pd.isna would look inside a value that is a list.
    if value is None or value is pd.NA or value != value:
        return None
    if isinstance(value, Real) and math.isfinite(value) and abs(float(value)) < _NUMBER_LIMIT:
        return value
    if isinstance(value, datetime.date | datetime.time) and not getattr(value, "tzinfo", None):
        return value
    cell = WriteOnlyCell(sheet)
    if isinstance(value, ShownNumber):
        cell.value, cell.number_format = value.value, value.number_format
    else:
        put_text(cell, str(value))
    return cell
