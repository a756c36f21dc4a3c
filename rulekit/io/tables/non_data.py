"""Recognising the totals, footnotes and captions that people add to a table of past loans.

Here a `row` is a label in the index of a grid's body, which is the row number that the user sees.
"""

import re
from collections.abc import Collection
from itertools import pairwise, takewhile

import numpy as np
import pandas as pd

from rulekit._utils.cells import SAMPLE_ROWS, is_filled
from rulekit._utils.dates import is_date_column
from rulekit._utils.values import has_number_dtype, spell
from rulekit.io.tables.number_formats import is_numeric_text, is_word, parse_number

_FOOTER_ROWS = 10  # footnotes and grand totals are looked for in this many last rows
_SUM_TOLERANCE = 0.01
_TOTAL_LABEL = re.compile(
    r"((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|suma|gesamt(summe|ergebnis)?|average"
    r"|合计|总计|合計|итого)( (general|général|geral|\(.*\)))? ?:?",
    re.IGNORECASE,
)


def filled(column: pd.Series) -> pd.Series:
    """Mark the cells with content. A run of dashes is none, since it only underlines a header."""
    if has_number_dtype(column):
        return column.notna()
    texts = column.astype(str).str.strip()
    is_empty = texts == ""
    if texts.str.startswith("--").any():  # this is far quicker than the pattern
        is_empty |= texts.str.fullmatch("--+")
    return column.notna() & ~is_empty


def filled_texts(body: pd.DataFrame, row: int) -> list[str]:
    return [spell(cell).strip() for cell in _row_cells(body, row) if is_filled(cell)]


def rows_with_few_cells(body: pd.DataFrame, *, at_most: int) -> pd.Series:
    """Return the number of filled cells in each row that has no more than `at_most` of them."""
    # Columns of numbers go first: they usually rule out nearly every row, and at little cost.
    columns = sorted((column for _, column in body.items()), key=has_number_dtype, reverse=True)
    positions, counts = np.arange(len(body)), np.zeros(len(body), np.int8)
    for column in columns:
        counts += filled(column if len(counts) == len(body) else column.iloc[positions]).to_numpy()
        positions, counts = positions[counts <= at_most], counts[counts <= at_most]
        if len(positions) == 0:
            break
    return pd.Series(counts, body.index[positions])


def find_footnotes(body: pd.DataFrame) -> list[int]:
    """Find the lone phrases under the table. A lone cell that could be a loan's is kept."""
    last_rows = list(body.index[-_FOOTER_ROWS:])
    candidates: list[int] = []
    while len(last_rows) > 1 and _has_one_text_cell(body, last_rows[-1]):
        candidates.insert(0, last_rows.pop())
    if not candidates:
        return []
    last_table_row = last_rows[-1]
    for i, (row_above, row) in enumerate(pairwise([last_table_row, *candidates])):
        cells_above = _label_column(body, row).loc[:last_table_row].tail(SAMPLE_ROWS).dropna()
        usual_words = max((len(spell(cell).split()) for cell in cells_above), default=0)
        # After an empty row, any phrase is a footnote. Otherwise it must be long for its column.
        follows_empty_row = row > row_above + 1
        max_data_words = 1 if follows_empty_row else usual_words + 1
        if len(filled_texts(body, row)[0].split()) > max_data_words:
            return candidates[i:]
    return []


def find_captions(
    body: pd.DataFrame, lone_rows: pd.Index, short_rows: Collection[int]
) -> list[int]:
    """Among the rows with one filled cell, find the words that head a section of the table.

    They fill a line that has no other cells, or they stand in a first column of numbers or dates.
    """
    if lone_rows.empty:
        return []
    is_caption = lone_rows.isin(short_rows)
    first_column = body.iloc[:, 0]
    other_cells = first_column.drop(lone_rows)
    if _holds_numbers(other_cells) or is_date_column(other_cells):
        labels = first_column[lone_rows]
        words = [
            label
            for label in labels.unique()
            if is_word(label) and not is_date_column(pd.Series([label]))
        ]
        is_caption |= labels.isin(words).to_numpy(bool)
    return list(lone_rows[is_caption])


def has_total_label(body: pd.DataFrame, row: int) -> bool:
    texts = filled_texts(body, row)
    return bool(texts and _TOTAL_LABEL.fullmatch(texts[0]))


class TotalFinder:
    """Finds the totals and subtotals in each part of a file in turn.

    Total is also a firm and a kind of cover, and Average is a rating. So a word is a level, and
    marks no total anywhere, once one row that has it is filled in like a loan.
    """

    def __init__(self) -> None:
        self._levels: set[str] = set()

    def find(self, body: pd.DataFrame, *, is_last: bool) -> list[int]:
        last_rows = reversed(body.index[-_FOOTER_ROWS:]) if is_last else ()
        footer = set(takewhile(lambda row: has_total_label(body, row), last_rows))
        candidates = sorted({*footer, *_find_labelled_rows(body)})
        if not candidates:
            return []
        loans = body.drop(index=candidates)
        labels = {}
        for row_above, row in pairwise([0, *candidates]):
            label = filled_texts(body, row)[0]
            if label in self._levels:
                continue
            if _is_total(_row_cells(body, row), loans, row_above, row, in_footer=row in footer):
                labels[row] = label
            else:
                self._levels.add(label)
        self._levels.update(_levels_among(labels, body, loans))
        return [row for row, label in labels.items() if label not in self._levels]


def _find_labelled_rows(body: pd.DataFrame) -> list[int]:
    """Find the rows whose first cell is a word such as Total."""
    first_column = body.iloc[:, 0]
    if has_number_dtype(first_column):
        return []
    # Matching every id would be slow, and a subtotal has gaps.
    labels = first_column[body.isna().any(axis=1)].dropna().astype(str)
    distinct = pd.Series(labels.unique(), dtype=labels.dtype)
    is_total = distinct.str.strip().str.fullmatch(_TOTAL_LABEL.pattern, case=False)
    return list(labels.index[labels.isin(distinct[is_total])])


def _levels_among(labels: dict[int, str], body: pd.DataFrame, loans: pd.DataFrame) -> set[str]:
    """Return the labels that an ordinary row has too, in the same column."""
    row_by_label = {label: row for row, label in labels.items()}
    return {
        label
        for label, row in row_by_label.items()
        if (loans[_label_column(body, row).name] == label).any()
    }


def _is_total(
    cells: list[object], loans: pd.DataFrame, row_above: int, row: int, *, in_footer: bool
) -> bool:
    """Tell whether the rest of a row confirms its label. `row_above` is the previous candidate."""
    texts = [spell(cell) for cell in cells if is_filled(cell)]
    if loans.empty or not all(map(is_numeric_text, texts[1:])):
        return False
    for cell, (_, column) in zip(cells, loans.head(SAMPLE_ROWS).items(), strict=True):
        if not is_filled(cell):
            # Loans have gaps too, but seldom in words, or just where the table ends.
            if filled(column).mean() > 0.5 and (in_footer or not _holds_numbers(column)):
                return True
        elif is_word(cell) and _holds_numbers(column):
            return True
    sections = [loans.loc[row_above:row], loans] if in_footer else [loans.loc[row_above:row]]
    return any(
        _equals_sum(spell(cell), section.iloc[:, position])
        for section in sections
        for position, cell in enumerate(cells)
        if is_filled(cell) and is_numeric_text(spell(cell))
    )


def _equals_sum(text: str, column: pd.Series) -> bool:
    """Tell whether a cell is the sum of at least two others, under either decimal mark."""
    counts = column.dropna().value_counts()
    values = np.array([parse_number(spell(cell))[:2] for cell in counts.index]).reshape(-1, 2)
    for total, parts in zip(parse_number(text)[:2], values.T, strict=True):
        n_terms = counts[np.abs(parts) > 0].sum()
        if n_terms > 1 and abs(np.nansum(parts * counts.to_numpy()) - total) < _SUM_TOLERANCE:
            return True
    return False


def _row_cells(body: pd.DataFrame, row: int) -> list[object]:
    return list(body.loc[row])


def _label_column(body: pd.DataFrame, row: int) -> pd.Series:
    """Return the column of the row's first filled cell."""
    return body.iloc[:, [is_filled(cell) for cell in _row_cells(body, row)].index(True)]


def _has_one_text_cell(body: pd.DataFrame, row: int) -> bool:
    texts = filled_texts(body, row)
    return len(texts) == 1 and not is_numeric_text(texts[0])


def _holds_numbers(column: pd.Series) -> bool:
    """Tell from a sample whether a column has values, and none of them is a word."""
    cells = column.head(SAMPLE_ROWS).dropna().unique()
    return len(cells) > 0 and not any(map(is_word, cells))
