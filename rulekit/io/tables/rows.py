"""Leaving out what is not data: empty rows, totals, footnotes and repeated headers."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit._utils.values import has_number_dtype, spell
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.grid import SAMPLE_ROWS, Distinct, Grid, is_filled
from rulekit.io.tables.numbers import Readings
from rulekit.io.tables.numerals import is_numeral, read_numeral

_FOOTER_ROWS = 10
_TOTAL = re.compile(
    r"((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|suma|gesamt(summe|ergebnis)?|average"
    r"|合计|总计|合計|итого)( (general|général|geral|\(.*\)))? ?:?",
    re.IGNORECASE,
)


Tidy = Callable[[Grid], Grid]


def data_only(grid: Grid) -> Grid:
    """The grid without the rows that are not records, and without unnamed empty columns."""
    return Tidier().at_the_end(grid)


class Tidier:
    """The same for a file's parts in turn. What was left out is reported once, at the end."""

    def __init__(self) -> None:
        self._used: list[int] | None = None
        self._first_rows: dict[str, int] = {}
        self._left_out, self._n_kept = Counter[str](), 0

    def before_the_end(self, grid: Grid) -> Grid:
        return self._records(self._columns(grid), footer_rows=0)

    def at_the_end(self, grid: Grid) -> Grid:
        grid = self._records(self._columns(grid), _FOOTER_ROWS)
        phrases = [
            f"row {self._first_rows[kind]}{f' and {n - 1:,} more' if n > 1 else ''} as {kind}"
            for kind, n in self._left_out.items()
        ]
        if phrases:
            warn(f"{grid.source}: left out {'; '.join(phrases)}.")
        if not self._n_kept:
            raise RulekitError(f"{grid.source}: it has a header but no rows. Is it the right file?")
        return grid

    def _columns(self, grid: Grid) -> Grid:
        body = grid.body
        used = [i for i, name in enumerate(grid.headers) if name or _filled(body.iloc[:, i]).any()]
        self._used = self._used or used
        if late := sorted(set(used) - set(self._used)):
            raise RulekitError(
                f"{grid.source}, row {_filled(body.iloc[:, late[0]]).idxmax()}: column "
                f"{late[0] + 1} has a value here, but no header. Name the column, or empty it."
            )
        if len(self._used) == len(grid.headers):
            return grid
        return replace(
            grid, headers=[grid.headers[i] for i in self._used], body=body.iloc[:, self._used]
        )

    def _records(self, grid: Grid, footer_rows: int) -> Grid:
        body = grid.body
        # With one column, an empty row is an applicant with a blank, and nothing marks a total.
        if len(grid.headers) > 1:
            body = self._without(body, _empty_rows(body), "empty")
            notes = _footnotes(body) if footer_rows else []
            body = self._without(body, _repeated_headers(body, grid.headers), "the header again")
            body = self._without(body, notes, "a footnote")
            if totals := _totals(
                body, grid.source, body.index[len(body) - min(footer_rows, len(body)) :]
            ):
                body = self._without(body, totals, f'a total ("{_cells(body, totals[0])[0]}")')
        self._n_kept += len(body)
        return replace(grid, body=body)

    def _without(self, body: pd.DataFrame, rows: list[int], kind: str) -> pd.DataFrame:
        if not rows:
            return body
        self._first_rows.setdefault(kind, rows[0])
        self._left_out[kind] += len(rows)
        return body.drop(index=rows)


def _filled(column: pd.Series) -> pd.Series:
    """A run of dashes does not count: it rules off a header."""
    if has_number_dtype(column):
        return column.notna()
    return column.notna() & ~column.astype(str).str.strip().str.fullmatch("(?:--+)?")


def _row(body: pd.DataFrame, row: int) -> list[object]:
    return list(body.loc[row])


def _cells(body: pd.DataFrame, row: int) -> list[str]:
    return [spell(cell).strip() for cell in _row(body, row) if is_filled(cell)]


def _empty_rows(body: pd.DataFrame) -> list[int]:
    # The first column of numbers usually rules out nearly every row, and at little cost.
    candidates = np.arange(len(body))
    for column in sorted((each for _, each in body.items()), key=has_number_dtype, reverse=True):
        candidates = candidates[~_filled(column.iloc[candidates]).to_numpy()]
        if not len(candidates):
            break
    return list(body.index[candidates])


def _repeated_headers(body: pd.DataFrame, headers: list[str]) -> list[int]:
    """Files that were joined end to end repeat their header."""
    if any(has_number_dtype(column) for _, column in body.items()):
        return []
    for position, name in enumerate(headers):
        if name:
            body = body[body.iloc[:, position] == name]
    return list(body.index)


def _footnotes(body: pd.DataFrame) -> list[int]:
    """Lone phrases under the table. A lone cell that could be an applicant's is kept."""
    last = list(body.index[-_FOOTER_ROWS:])
    lone: list[int] = []
    while len(last) > 1 and len(cells := _cells(body, last[-1])) == 1 and not is_numeral(cells[0]):
        lone.insert(0, last.pop())
    for above, row in zip(last[-1:] + lone, lone, strict=False):
        column = body.iloc[:, [is_filled(cell) for cell in _row(body, row)].index(True)]
        usual = column.loc[: last[-1]].tail(SAMPLE_ROWS).dropna()
        most_words = max((len(spell(cell).split()) for cell in usual), default=0)
        follows_a_gap = row > above + 1
        if len(_cells(body, row)[0].split()) > (1 if follows_a_gap else most_words + 1):
            return lone[lone.index(row) :]
    return []


def _totals(body: pd.DataFrame, source: str, footer: pd.Index) -> list[int]:
    totals = []
    for row in _labelled_as_totals(body, footer):
        if _is_total(body, row, row in footer):
            totals.append(row)
        elif row in footer[-1:] and len(body) > 1:
            warn(
                f'{source}, row {row}: it starts with "{_cells(body, row)[0]}" but is filled in '
                "like the other rows, so it was kept. If it is a total, delete it."
            )
    return totals


def _labelled_as_totals(body: pd.DataFrame, footer: pd.Index) -> list[int]:
    """Rows that open with a word such as Total: the last ones, and subtotals with empty cells."""
    rows = set(footer)
    if not has_number_dtype(first := body.iloc[:, 0]):
        blanks = sum(column.isna().to_numpy(np.int32) for _, column in body.items())
        labels = first[blanks * 3 >= body.shape[1]]
        words = [each for each in labels.dropna().unique() if _TOTAL.fullmatch(str(each).strip())]
        rows.update(labels.index[labels.isin(words)])
    return [row for row in sorted(rows) if _TOTAL.fullmatch("".join(_cells(body, row)[:1]))]


def _is_total(body: pd.DataFrame, row: int, in_footer: bool) -> bool:
    """Total is also a firm's name, so the rest of the row has to bear the label out."""
    if len(body) == 1 or not all(map(is_numeral, _cells(body, row)[1:])):
        return False
    others = body.head(SAMPLE_ROWS).drop(index=row, errors="ignore")
    for position, cell in enumerate(_row(body, row)):
        usual = others.iloc[:, position]
        if not is_filled(cell):
            if _filled(usual).mean() > 0.5:
                return True
        elif is_numeral(spell(cell)):
            if in_footer and _adds_up(body.iloc[:, position], row):
                return True
        elif all(is_numeral(spell(each)) for each in usual.dropna()):
            return True  # the label stands in a column of numbers
    return False


def _adds_up(column: pd.Series, row: int) -> bool:
    above = Readings.of(Distinct.of(column.loc[: row - 1]), None)
    total = read_numeral(spell(column.loc[row]))
    return above.count(above.numeric) > 1 and any(
        value != 0 and abs(np.nansum(values * above.cells.counts) - value) < 0.01
        for values, value in ((above.with_point, total[0]), (above.with_comma, total[1]))
    )
