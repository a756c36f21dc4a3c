"""Leaving out the rows that are not data, and saying which they were.

Blank lines and repeated headers are never data. Totals, footnotes and captions can only be guessed
at, so they are left out of past loans, and never out of applicants.

Here a `row` is a label in the index of a grid's body, which is the row number that the user sees.
"""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.cells import truncate
from rulekit._utils.values import has_number_dtype
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.grid import Grid
from rulekit.io.tables.non_data import (
    TotalFinder,
    filled,
    filled_texts,
    find_captions,
    find_footnotes,
    has_total_label,
    rows_with_few_cells,
)

_EMPTY = "empty"
_MOST_ROWS_NAMED = 30  # for each reason


class RowFilter:
    """Drops rows that are not data, and columns that are empty and unnamed, from each part in turn.

    One warning at the end names the rows. Unless `drops_non_data`, nothing is dropped on a guess.
    """

    def __init__(self, *, drops_non_data: bool) -> None:
        self.drops_non_data = drops_non_data
        self._totals = TotalFinder()
        self._kept_columns: list[int] = []
        self._n_kept_rows = 0
        self._named_rows = defaultdict[str, list[int]](list)
        self._n_dropped = Counter[str]()

    def filter_part(self, grid: Grid) -> Grid:
        return self._drop_rows(self._drop_unused_columns(grid), is_last=False)

    def filter_last_part(self, grid: Grid) -> Grid:
        grid = self._drop_rows(self._drop_unused_columns(grid), is_last=True)
        if phrases := [f"{self._name_rows(reason)} as {reason}" for reason in self._n_dropped]:
            warn(f"{grid.source}: left out {'; '.join(phrases)}.")
        if self._n_kept_rows == 0:
            raise RulekitError(f"{grid.source}: it has a header but no rows. Is it the right file?")
        _warn_of_kept_total(grid)
        return grid

    def _name_rows(self, reason: str) -> str:
        rows, count = self._named_rows[reason], self._n_dropped[reason]
        if count == 1:
            return f"row {rows[0]}"
        if reason == _EMPTY:
            return f"row {rows[0]} and {count - 1:,} more"
        more = f" and {count - len(rows):,} more" if count > len(rows) else ""
        return f"{count:,} rows ({', '.join(map(str, rows))}{more})"

    def _drop_unused_columns(self, grid: Grid) -> Grid:
        """Drop the columns that have no header and are empty in the file's first part."""
        body = grid.body
        used_columns = [
            i for i, header in enumerate(grid.headers) if header or filled(body.iloc[:, i]).any()
        ]
        if not self._kept_columns:
            self._kept_columns = used_columns
        if dropped_too_soon := set(used_columns) - set(self._kept_columns):
            position = min(dropped_too_soon)
            raise RulekitError(
                f"{grid.source}, row {filled(body.iloc[:, position]).idxmax()}: column "
                f"{position + 1} has a value here, but no header. Name the column, or empty it."
            )
        if len(self._kept_columns) == len(grid.headers):
            return grid
        headers = [grid.headers[i] for i in self._kept_columns]
        return replace(grid, headers=headers, body=body.iloc[:, self._kept_columns])

    def _drop_rows(self, grid: Grid, *, is_last: bool) -> Grid:
        body = grid.body
        # With one column, an empty row is an applicant with a blank, and nothing marks a total.
        if len(grid.headers) > 1:
            keep = self._keep_loans if self.drops_non_data else self._keep_applicants
            body = keep(grid, is_last)
        self._n_kept_rows += len(body)
        short_rows = [row for row in grid.short_rows if row in body.index]
        return replace(grid, body=body, short_rows=short_rows)

    def _keep_loans(self, grid: Grid, is_last: bool) -> pd.DataFrame:
        n_cells = rows_with_few_cells(grid.body, at_most=1)
        body = self._drop(grid.body, list(n_cells.index[n_cells == 0]), _EMPTY)
        footnotes = find_footnotes(body) if is_last else []
        body = self._drop_repeated_headers(body, grid.headers)
        body = self._drop_quoting(body, footnotes, "a footnote")
        body = self._drop_quoting(body, self._totals.find(body, is_last=is_last), "a total")
        lone_rows = n_cells.index[n_cells == 1].intersection(body.index)
        captions = find_captions(body, lone_rows, grid.short_rows)
        return self._drop_quoting(body, captions, "a caption")

    def _keep_applicants(self, grid: Grid, is_last: bool) -> pd.DataFrame:
        body = self._drop(grid.body, self._find_padding(grid, is_last), _EMPTY)
        return self._drop_repeated_headers(body, grid.headers)

    def _drop_repeated_headers(self, body: pd.DataFrame, headers: list[str]) -> pd.DataFrame:
        return self._drop(body, _find_repeated_headers(body, headers), "the header again")

    def _find_padding(self, grid: Grid, is_last: bool) -> list[int]:
        """Find blank lines, the dashes under a header, and the empty rows after the last applicant.

        A row of empty cells among applicants is kept, so that the answers line up with the rows.
        """
        body = grid.body
        empty = rows_with_few_cells(body, at_most=0).index
        if empty.empty:
            return []
        is_padding = empty.isin(grid.short_rows)
        if self._n_kept_rows == 0 and filled_texts(body, body.index[0]):
            is_padding |= empty == body.index[0]
        if is_last:
            is_padding |= empty > max(body.index.difference(empty), default=0)
        return list(empty[is_padding])

    def _drop_quoting(self, body: pd.DataFrame, rows: list[int], kind: str) -> pd.DataFrame:
        """Drop rows, for a reason that quotes the first row of this kind in the file."""
        if not rows:
            return body
        reason = f'{kind} ("{truncate(filled_texts(body, rows[0])[0])}")'
        earlier = (reason for reason in self._n_dropped if reason.startswith(kind))
        return self._drop(body, rows, next(earlier, reason))

    def _drop(self, body: pd.DataFrame, rows: list[int], reason: str) -> pd.DataFrame:
        if not rows:
            return body
        self._named_rows[reason] = (self._named_rows[reason] + rows)[:_MOST_ROWS_NAMED]
        self._n_dropped[reason] += len(rows)
        return body.drop(index=rows)


def _find_repeated_headers(body: pd.DataFrame, headers: list[str]) -> list[int]:
    """Find the copies of the header that come from joining files end to end."""
    if any(has_number_dtype(column) for _, column in body.items()):
        return []  # a repeated header would have made every column text
    for position, header in enumerate(headers):
        if header:
            is_header = body.iloc[:, position] == header
            if not is_header.any():
                return []
            body = body[is_header]
    return list(body.index)


def _warn_of_kept_total(grid: Grid) -> None:
    """Warn if the last row starts with a word such as Total, which no other row has there."""
    body = grid.body
    if min(body.shape) < 2 or not has_total_label(body, row := body.index[-1]):
        return
    label = filled_texts(body, row)[0]
    if np.count_nonzero(body.eq(label).to_numpy(bool, na_value=False)) <= 1:
        warn(
            f'{grid.source}, row {row}: it starts with "{label}", and it was kept like any other '
            "row. If it is a total, delete it."
        )
