"""Leaving out the rows that are not data: empty rows, totals, footnotes and repeated headers.

Here a `row` is a label in the index of a grid's body, which is the row number that the user sees.
"""

import re
from collections import Counter
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pandas as pd

from rulekit._utils.values import has_number_dtype, spell
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.grid import SAMPLE_ROWS, DistinctCells, Grid, is_filled
from rulekit.io.tables.number_columns import ParsedColumn
from rulekit.io.tables.number_formats import is_numeric_text, parse_number

_FOOTER_ROWS = 10  # footnotes and grand totals are looked for in this many last rows
_SUM_TOLERANCE = 0.01
_TOTAL_LABEL = re.compile(
    r"((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|suma|gesamt(summe|ergebnis)?|average"
    r"|合计|总计|合計|итого)( (general|général|geral|\(.*\)))? ?:?",
    re.IGNORECASE,
)


def drop_non_data(grid: Grid) -> Grid:
    """Drop a whole file's rows that are not data, and its columns that are empty and unnamed."""
    return RowFilter().filter_last_part(grid)


class RowFilter:
    """Does what `drop_non_data` does for each part of a file in turn, and warns once at the end."""

    def __init__(self) -> None:
        self._kept_columns: list[int] = []
        self._n_kept_rows = 0
        self._first_row_by_reason: dict[str, int] = {}
        self._n_dropped_by_reason = Counter[str]()

    def filter_part(self, grid: Grid) -> Grid:
        return self._drop_rows(self._drop_unused_columns(grid), has_footer=False)

    def filter_last_part(self, grid: Grid) -> Grid:
        grid = self._drop_rows(self._drop_unused_columns(grid), has_footer=True)
        self._report(grid.source)
        if self._n_kept_rows == 0:
            raise RulekitError(f"{grid.source}: it has a header but no rows. Is it the right file?")
        return grid

    def _report(self, source: str) -> None:
        phrases = []
        for reason, count in self._n_dropped_by_reason.items():
            more = f" and {count - 1:,} more" if count > 1 else ""
            phrases.append(f"row {self._first_row_by_reason[reason]}{more} as {reason}")
        if phrases:
            warn(f"{source}: left out {'; '.join(phrases)}.")

    def _drop_unused_columns(self, grid: Grid) -> Grid:
        """Drop the columns that have no header and are empty in the file's first part."""
        body = grid.body
        used_columns = [
            i for i, header in enumerate(grid.headers) if header or _filled(body.iloc[:, i]).any()
        ]
        if not self._kept_columns:
            self._kept_columns = used_columns
        if dropped_too_soon := set(used_columns) - set(self._kept_columns):
            position = min(dropped_too_soon)
            raise RulekitError(
                f"{grid.source}, row {_filled(body.iloc[:, position]).idxmax()}: column "
                f"{position + 1} has a value here, but no header. Name the column, or empty it."
            )
        if len(self._kept_columns) == len(grid.headers):
            return grid
        headers = [grid.headers[i] for i in self._kept_columns]
        return replace(grid, headers=headers, body=body.iloc[:, self._kept_columns])

    def _drop_rows(self, grid: Grid, *, has_footer: bool) -> Grid:
        body = grid.body
        # With one column, an empty row is an applicant with a blank, and nothing marks a total.
        if len(grid.headers) > 1:
            body = self._drop(body, _find_empty_rows(body), "empty")
            footnotes = _find_footnotes(body) if has_footer else []
            body = self._drop(body, _find_repeated_headers(body, grid.headers), "the header again")
            body = self._drop(body, footnotes, "a footnote")
            footer = list(body.index[-_FOOTER_ROWS:]) if has_footer else []
            if totals := _find_totals(body, footer, grid.source):
                label = _filled_texts(body, totals[0])[0]
                body = self._drop(body, totals, f'a total ("{label}")')
        self._n_kept_rows += len(body)
        return replace(grid, body=body)

    def _drop(self, body: pd.DataFrame, rows: list[int], reason: str) -> pd.DataFrame:
        if not rows:
            return body
        self._first_row_by_reason.setdefault(reason, rows[0])
        self._n_dropped_by_reason[reason] += len(rows)
        return body.drop(index=rows)


def _filled(column: pd.Series) -> pd.Series:
    """Mark the cells with content. A run of dashes is none, since it only underlines a header."""
    if has_number_dtype(column):
        return column.notna()
    return column.notna() & ~column.astype(str).str.strip().str.fullmatch("(?:--+)?")


def _row_cells(body: pd.DataFrame, row: int) -> list[object]:
    return list(body.loc[row])


def _filled_texts(body: pd.DataFrame, row: int) -> list[str]:
    return [spell(cell).strip() for cell in _row_cells(body, row) if is_filled(cell)]


def _find_empty_rows(body: pd.DataFrame) -> list[int]:
    # Columns of numbers go first: one usually rules out nearly every row, and at little cost.
    columns = sorted((column for _, column in body.items()), key=has_number_dtype, reverse=True)
    candidates = np.arange(len(body))
    for column in columns:
        candidates = candidates[~_filled(column.iloc[candidates]).to_numpy()]
        if len(candidates) == 0:
            break
    return list(body.index[candidates])


def _find_repeated_headers(body: pd.DataFrame, headers: list[str]) -> list[int]:
    """Find the copies of the header that come from joining files end to end."""
    if any(has_number_dtype(column) for _, column in body.items()):
        return []  # a repeated header would have made every column text
    for position, header in enumerate(headers):
        if header:
            body = body[body.iloc[:, position] == header]
    return list(body.index)


def _find_footnotes(body: pd.DataFrame) -> list[int]:
    """Find the lone phrases under the table. A lone cell that could be an applicant's is kept."""
    last_rows = list(body.index[-_FOOTER_ROWS:])
    candidates: list[int] = []
    while len(last_rows) > 1 and _has_one_text_cell(body, last_rows[-1]):
        candidates.insert(0, last_rows.pop())
    if not candidates:
        return []
    last_table_row = last_rows[-1]
    for i, (row_above, row) in enumerate(pairwise([last_table_row, *candidates])):
        position = [is_filled(cell) for cell in _row_cells(body, row)].index(True)
        cells_above = body.iloc[:, position].loc[:last_table_row].tail(SAMPLE_ROWS).dropna()
        usual_words = max((len(spell(cell).split()) for cell in cells_above), default=0)
        # After an empty row, any phrase is a footnote. Otherwise it must be long for its column.
        follows_empty_row = row > row_above + 1
        max_data_words = 1 if follows_empty_row else usual_words + 1
        if len(_filled_texts(body, row)[0].split()) > max_data_words:
            return candidates[i:]
    return []


def _has_one_text_cell(body: pd.DataFrame, row: int) -> bool:
    texts = _filled_texts(body, row)
    return len(texts) == 1 and not is_numeric_text(texts[0])


def _find_totals(body: pd.DataFrame, footer: list[int], source: str) -> list[int]:
    """Find totals and subtotals. Warn if the last row is labelled as one but looks like data."""
    totals = []
    for row in _find_total_labels(body, footer):
        if _is_total(body, row, in_footer=row in footer):
            totals.append(row)
        elif len(footer) > 1 and row == footer[-1]:
            warn(
                f'{source}, row {row}: it starts with "{_filled_texts(body, row)[0]}" but is '
                "filled in like the other rows, so it was kept. If it is a total, delete it."
            )
    return totals


def _find_total_labels(body: pd.DataFrame, footer: list[int]) -> list[int]:
    """Find the rows that start with a word such as Total.

    Above the footer, only rows with at least a third of their cells empty can be subtotals.
    """
    candidates = set(footer)
    first_column = body.iloc[:, 0]
    if not has_number_dtype(first_column):
        n_blanks = sum(column.isna().to_numpy(np.int32) for _, column in body.items())
        labels = first_column[n_blanks * 3 >= body.shape[1]]
        total_labels = [
            label
            for label in labels.dropna().unique()
            if _TOTAL_LABEL.fullmatch(str(label).strip())
        ]
        candidates.update(labels.index[labels.isin(total_labels)])
    return [row for row in sorted(candidates) if _starts_with_total_label(body, row)]


def _starts_with_total_label(body: pd.DataFrame, row: int) -> bool:
    texts = _filled_texts(body, row)
    return bool(texts and _TOTAL_LABEL.fullmatch(texts[0]))


def _is_total(body: pd.DataFrame, row: int, *, in_footer: bool) -> bool:
    """Tell whether the rest of a row confirms its label. Total is also the name of a firm."""
    if len(body) == 1 or not all(map(is_numeric_text, _filled_texts(body, row)[1:])):
        return False
    other_rows = body.head(SAMPLE_ROWS).drop(index=row, errors="ignore")
    for position, cell in enumerate(_row_cells(body, row)):
        other_cells = other_rows.iloc[:, position]
        if not is_filled(cell):
            if _filled(other_cells).mean() > 0.5:
                return True  # the row has a gap in a column that is usually filled
        elif is_numeric_text(spell(cell)):
            if in_footer and _equals_sum_above(body.iloc[:, position], row):
                return True
        elif all(is_numeric_text(spell(other)) for other in other_cells.dropna()):
            return True  # the label stands in a column of numbers
    return False


def _equals_sum_above(column: pd.Series, row: int) -> bool:
    """Tell whether a cell is the non-zero sum of those above it, under either decimal mark."""
    cells = DistinctCells.from_column(column.loc[: row - 1])
    above = ParsedColumn.from_cells(cells, delimiter=None)
    cell = parse_number(spell(column.loc[row]))
    if cells.count_rows(above.is_number) < 2:
        return False
    for values, total in ((above.with_point, cell.with_point), (above.with_comma, cell.with_comma)):
        if total != 0 and abs(np.nansum(values * cells.counts) - total) < _SUM_TOLERANCE:
            return True
    return False
