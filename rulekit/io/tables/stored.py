"""What the formats share that store their column names, and so have no titles or totals."""

import pandas as pd

from rulekit._utils.cells import is_text
from rulekit.errors import RulekitError
from rulekit.io.tables import limits
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.input_file import InputFile
from rulekit.io.tables.number_columns import detect_decimal_mark
from rulekit.io.tables.options import ReadOptions


def stored_grid(
    table: pd.DataFrame, file: InputFile, options: ReadOptions, first_row: int = 1
) -> Grid:
    if table.empty:
        raise RulekitError(f"{file}: it has no rows. Is it the right file?")
    limits.check_shape(file.name, rows=len(table), columns=table.shape[1])
    headers = [str(name) for name in table.columns]
    row_numbers = pd.RangeIndex(first_row, first_row + len(table))
    body = table.set_axis(range(len(headers)), axis=1).set_axis(row_numbers)
    text_columns = body[[position for position in body if is_text(body[position])]]
    decimal = options.decimal or detect_decimal_mark(text_columns, delimiter=None)
    return Grid(file.name, headers, body, decimal=decimal)


def damaged_file_error(file: InputFile, format_name: str, cause: object) -> RulekitError:
    return RulekitError(
        f"{file}: it cannot be read as {format_name} data ({cause}). Export it again, or as CSV."
    )
