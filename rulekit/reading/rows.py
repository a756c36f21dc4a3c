"""Leaving out what is not data: empty rows, totals, footnotes and repeated headers."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from rulekit.errors import RulekitError, warn
from rulekit.reading.grid import SAMPLE_ROWS, Distinct, Grid, is_filled
from rulekit.reading.numbers import Readings
from rulekit.reading.numerals import is_numeral, read_numeral
from rulekit.values import has_number_dtype, spell

_FOOTER_ROWS = 10
_TOTAL = re.compile(
    r"((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|suma|gesamt(summe|ergebnis)?|average"
    r"|合计|总计|合計|итого)( (general|général|geral|\(.*\)))? ?:?",
    re.IGNORECASE,
)


def data_only(grid: Grid) -> Grid:
    """The grid without the rows that are not records, and without unnamed empty columns."""
    used = [i for i, name in enumerate(grid.headers) if name or _filled(grid.body.iloc[:, i]).any()]
    if len(used) < len(grid.headers):
        grid = replace(grid, headers=[grid.headers[i] for i in used], body=grid.body.iloc[:, used])
    # With one column, an empty row is an applicant with a blank, and nothing marks a total.
    if len(used) > 1:
        empty = _empty_rows(grid.body)
        body = grid.body.drop(index=empty) if empty else grid.body
        left_out = {
            "empty": empty,
            "the header again": _repeated_headers(body, grid.headers),
            "a footnote": _footnotes(body),
        }
        if dropped := left_out["the header again"] + left_out["a footnote"]:
            body = body.drop(index=dropped)
        if totals := _totals(body, grid.source):
            left_out[f'a total ("{_cells(body, totals[0])[0]}")'] = totals
            body = body.drop(index=totals)
        _report(left_out, grid.source)
        grid = replace(grid, body=body)
    if grid.body.empty:
        raise RulekitError(f"{grid.source}: it has a header but no rows. Is it the right file?")
    return grid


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


def _totals(body: pd.DataFrame, source: str) -> list[int]:
    totals = []
    for row in _labelled_as_totals(body):
        if _is_total(body, row):
            totals.append(row)
        elif row == body.index[-1] and len(body) > 1:
            warn(
                f'{source}, row {row}: it starts with "{_cells(body, row)[0]}" but is filled in '
                "like the other rows, so it was kept. If it is a total, delete it."
            )
    return totals


def _labelled_as_totals(body: pd.DataFrame) -> list[int]:
    """Rows that open with a word such as Total: the last ones, and subtotals with empty cells."""
    rows = set(body.index[-_FOOTER_ROWS:])
    if not has_number_dtype(first := body.iloc[:, 0]):
        blanks = body.isna().to_numpy().sum(axis=1)
        labels = first[blanks * 3 >= body.shape[1]]
        words = [each for each in labels.dropna().unique() if _TOTAL.fullmatch(str(each).strip())]
        rows.update(labels.index[labels.isin(words)])
    return [row for row in sorted(rows) if _TOTAL.fullmatch("".join(_cells(body, row)[:1]))]


def _is_total(body: pd.DataFrame, row: int) -> bool:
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
            if row >= body.index[-_FOOTER_ROWS:][0] and _adds_up(body.iloc[:, position], row):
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


def _report(left_out: dict[str, list[int]], source: str) -> None:
    phrases = [
        f"row {rows[0]}{f' and {len(rows) - 1:,} more' if len(rows) > 1 else ''} as {kind}"
        for kind, rows in left_out.items()
        if rows
    ]
    if phrases:
        warn(f"{source}: left out {'; '.join(phrases)}.")
