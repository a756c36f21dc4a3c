"""Refusing a cell that holds whole rows, because two stray quotation marks enclose them.

Such a file is valid CSV, so no parser objects, and the rows between the marks would vanish.
"""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from rulekit._utils.cells import SAMPLE_ROWS, is_filled, is_text
from rulekit._utils.values import spell
from rulekit.errors import RulekitError
from rulekit.io.tables.number_formats import is_word


def refuse_swallowed_rows(body: pd.DataFrame, delimiter: str, source: str) -> None:
    """Raise an error if a row with line breaks in its cells reads as two or more rows."""
    is_suspect = np.zeros(len(body), bool)
    for _, column in body.items():
        if is_text(column):
            has_break = column.str.contains("\n", regex=False, na=False).to_numpy(bool)
            # Between two marks in one column, there is a delimiter for each of the other columns.
            n_delimiters = [text.count(delimiter) for text in column[has_break]]
            is_suspect[has_break] |= np.array(n_delimiters) >= body.shape[1] - 1
    if not is_suspect.any():
        return
    sample = body[~is_suspect].head(SAMPLE_ROWS)
    is_numeric = [
        any(map(is_filled, column)) and all(map(_fits_among_numbers, column.unique()))
        for _, column in sample.items()
    ]
    for row, *cells in body[is_suspect].itertuples():
        lines = _split_ignoring_quotes(cells, delimiter)
        if sum(_is_whole_row(line, is_numeric) for line in lines) > 1:
            raise RulekitError(
                f"{source}, row {row}: a quotation mark opens a cell that runs on for "
                f"{len(lines):,} lines, which look like rows of their own. Remove the stray marks. "
                "If it is one cell, remove its line breaks."
            )


def _split_ignoring_quotes(cells: Sequence[object], delimiter: str) -> list[list[str]]:
    texts = [spell(cell) if is_filled(cell) else "" for cell in cells]
    # The other cells were quoted properly, so a delimiter in them separates nothing.
    joined = delimiter.join(text if "\n" in text else text.replace(delimiter, "") for text in texts)
    if delimiter == " ":
        return [line.split() for line in joined.split("\n")]
    return [line.split(delimiter) for line in joined.split("\n")]


def _is_whole_row(cells: list[str], is_numeric: list[bool]) -> bool:
    return len(cells) == len(is_numeric) and all(
        _fits_among_numbers(cell) for cell, wanted in zip(cells, is_numeric, strict=True) if wanted
    )


def _fits_among_numbers(cell: object) -> bool:
    return not (is_filled(cell) and is_word(spell(cell)))
