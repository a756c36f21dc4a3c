"""Finding the table in a sheet or a text file: its header below any title, and its rows of data.

Blank lines and repeated headers are never data. Totals, footnotes and captions can only be guessed
at, so they are left out of past loans, and never out of applicants.

Here a `row` is a label in the index of a grid's body, which is the row number that the user sees.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import pairwise, takewhile

import numpy as np
import pandas as pd

from rulekit._utils.cells import SAMPLE_ROWS, is_filled, truncate
from rulekit._utils.dates import is_date_column
from rulekit._utils.values import has_number_dtype, spell
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.grid import Grid, ReadOptions
from rulekit.io.tables.limits import check_shape
from rulekit.io.tables.numbers import is_numeric_text, is_word, parse_number

_EMPTY, _HEADER_AGAIN = "empty", "the header again"
_MOST_ROWS_NAMED = 30  # for each reason

HEADER_SEARCH_ROWS = 100

_FOOTER_ROWS = 10  # footnotes and grand totals are looked for in this many last rows
_SUM_TOLERANCE = 0.01
_TOTAL_LABEL = re.compile(
    r"((grand|sub)[- ]?)?(totals?|totale|totaal|sum|summe|suma|gesamt(summe|ergebnis)?|average"
    r"|合计|总计|合計|итого)( (general|général|geral|\(.*\)))? ?:?",
    re.IGNORECASE,
)


def find_header(
    cells: Sequence[Sequence[object]], options: ReadOptions, source: str, row_filter: "RowFilter"
) -> tuple[list[str], int]:
    """Return the headers, and the number of rows that come before the data.

    Applicants may have words in any cell, so their first row is never taken for a second header.
    """
    header_row = options.header_row
    cells = cells[: (header_row or 0) + 2 * HEADER_SEARCH_ROWS]
    check_shape(source, columns=max(map(len, cells), default=0))
    rows = [[spell(cell) if is_filled(cell) else "" for cell in row] for row in cells]
    if header_row == 0:
        width = next((len(row) for row in rows if any(row)), 1)
        return [f"column {place}" for place in range(1, width + 1)], 0
    if header_row is not None:
        if header_row > len(rows) or not any(rows[header_row - 1]):
            raise RulekitError(f"{source}: row {header_row} is empty. Check `header_row=`.")
        return rows[header_row - 1], header_row

    numbered = enumerate(rows[:HEADER_SEARCH_ROWS], start=1)
    filled_rows = {number: list(filter(None, row)) for number, row in numbered if any(row)}
    if not filled_rows:
        raise RulekitError(f"{source}: there is no table at the top of it. Is it the right file?")
    number = _skip_titles(rows, filled_rows)
    if _looks_like_data(filled_rows[number]):
        raise RulekitError(
            f"{source}, row {number}: this looks like data, not the names of the columns: "
            f"{truncate(' | '.join(filled_rows[number]))}. Pass `header_row=0` if no row names "
            "them, or else `header_row=` with that row's number. If the cells are split wrongly, "
            "pass `delimiter=`."
        )
    if min(filled_rows) < number:
        title = truncate(filled_rows[min(filled_rows)][0])
        warn(
            f"{source}: row {number} was taken as the header, and the title above it "
            f'was left out ("{title}"). If that is wrong, pass `header_row=`.'
        )
    headers, *below = rows[number - 1 :][:HEADER_SEARCH_ROWS]
    below = [row for row in below if len(row) >= len(headers) and row != headers]
    if _resembles(headers, below):
        warn(
            f"{source}: row {number} was taken as the header, but it looks like the rows "
            "below it. If no row names the columns, pass `header_row=0`."
        )
    elif row_filter.drops_non_data and below and _is_second_header(below[0], below[1:]):
        raise RulekitError(
            f"{source}, row {number + 1}: this looks like a second header: "
            f"{truncate(' | '.join(below[0]))}. Pass `header_row={number + 1}` if it names "
            f"the columns, or `header_row={number}` if it is data. Otherwise delete it."
        )
    return headers, number


def _skip_titles(rows: list[list[str]], filled_rows: dict[int, list[str]]) -> int:
    """Return the number of the first row that is about as wide as the table.

    `filled_rows` maps the number of each row that is not empty to its filled cells.
    """
    # The fullest row may be faulty, so it counts only among titles or nearly blank rows.
    sizes = sorted(map(len, filled_rows.values()), reverse=True)
    is_alone = len(sizes) == 1 or (sizes[1] == 1 and sizes[0] > 2)
    width = sizes[0] if is_alone else sizes[1]
    for number, texts in filled_rows.items():
        # pandas and R leave the first column, the row labels, without a name.
        if len(texts) >= width or (len(texts) == width - 1 and rows[number - 1] == ["", *texts]):
            return number
        rows_below = (other for place, other in filled_rows.items() if place > number)
        next_fuller_row = next(other for other in rows_below if len(other) > len(texts))
        if 2 * len(texts) > width and any(map(is_numeric_text, next_fuller_row)):
            return number  # data follows, so this is a header with gaps
    raise AssertionError("some row is as wide as the table")


def _looks_like_data(texts: list[str]) -> bool:
    numbers = [text.strip() for text in texts if is_numeric_text(text)]
    # A few whole numbers can be names, such as years or months on book.
    return 2 * len(numbers) > len(texts) or not all(map(str.isdigit, numbers))


def _resembles(headers: list[str], rows: list[list[str]]) -> bool:
    """Tell whether at least half of the headers could be values of their columns, and all may."""
    n_like_values = 0
    for header, cells in zip(headers, zip(*rows, strict=False), strict=False):
        if not _are_numbers(cells):
            n_like_values += bool(header) and header in cells
        elif is_word(header):
            return False
        else:
            n_like_values += bool(header)
    return 2 * n_like_values >= len(headers)


def _is_second_header(row: list[str], rows: list[list[str]]) -> bool:
    """Recognise names or units under a row of codes: words, each its own, above several numbers."""
    columns = list(zip(row, zip(*rows, strict=False), strict=False))
    if any(text and (not is_word(text) or text in cells) for text, cells in columns):
        return False
    return sum(bool(text) and _are_numbers(cells) for text, cells in columns) > 1


def _are_numbers(texts: Sequence[str]) -> bool:
    return any(map(is_numeric_text, texts)) and not any(map(is_word, texts))


class RowFilter:
    """Drops rows that are not data, and columns that are empty and unnamed, from each part in turn.

    One warning at the end names the rows. Unless `drops_non_data`, nothing is dropped on a guess.
    """

    def __init__(self, *, drops_non_data: bool) -> None:
        self.drops_non_data = drops_non_data
        self._levels: set[str] = set()  # the words such as Total that are data in this file
        self._kept_columns: list[int] = []
        self._n_kept_rows = 0
        self._named_rows = defaultdict[str, list[int]](list)
        self._n_dropped = Counter[str]()
        self._quotes: dict[str, str] = {}

    def filter(self, grid: Grid, *, is_last: bool) -> Grid:
        grid = self._drop_unused_columns(grid)
        body = grid.body
        # With one column, an empty row is an applicant with a blank, and nothing marks a total.
        if len(grid.headers) > 1 and self.drops_non_data:
            body = self._keep_loans(grid, is_last)
        elif len(grid.headers) > 1:
            body = self._drop(body, self._find_padding(grid, is_last), _EMPTY)
            body = self._drop(body, _find_repeated_headers(body, grid.headers), _HEADER_AGAIN)
        self._n_kept_rows += len(body)
        if is_last:
            self._report(body, grid.source)
        short_rows = [row for row in grid.short_rows if row in body.index]
        return replace(grid, body=body, short_rows=short_rows)

    def _report(self, last_rows: pd.DataFrame, source: str) -> None:
        phrases = []
        for reason, count in self._n_dropped.items():
            rows = self._named_rows[reason][: 1 if reason == _EMPTY else None]
            listed = ", ".join(map(str, rows))
            listed += f" and {count - len(rows):,} more" if count > len(rows) else ""
            named = f"row {listed}" if len(rows) == 1 else f"{count:,} rows ({listed})"
            phrases.append(f"{named} as {reason}{self._quotes.get(reason, '')}")
        if phrases:
            warn(f"{source}: left out {'; '.join(phrases)}.")
        if self._n_kept_rows == 0:
            raise RulekitError(f"{source}: it has a header but no rows. Is it the right file?")
        if min(last_rows.shape) > 1 and _has_total_label(last_rows, row := last_rows.index[-1]):
            label = _filled_texts(last_rows, row)[0]
            if np.count_nonzero(last_rows.eq(label).to_numpy(bool, na_value=False)) <= 1:
                warn(
                    f'{source}, row {row}: it starts with "{label}", and it was kept like any '
                    "other row. If it is a total, delete it."
                )

    def _drop_unused_columns(self, grid: Grid) -> Grid:
        """Drop the columns that have no header and are empty in the file's first part."""
        body, headers = grid.body, grid.headers
        used = [i for i, header in enumerate(headers) if header or _filled(body.iloc[:, i]).any()]
        self._kept_columns = self._kept_columns or used
        for position in sorted(set(used) - set(self._kept_columns)):
            raise RulekitError(
                f"{grid.source}, row {_filled(body.iloc[:, position]).idxmax()}: column "
                f"{position + 1} has a value here, but no header. Name the column, or empty it."
            )
        if len(kept := self._kept_columns) == len(headers):
            return grid
        return replace(grid, headers=[headers[i] for i in kept], body=body.iloc[:, kept])

    def _keep_loans(self, grid: Grid, is_last: bool) -> pd.DataFrame:
        n_cells = _rows_with_few_cells(grid.body, at_most=1)
        body = self._drop(grid.body, list(n_cells.index[n_cells == 0]), _EMPTY)
        footnotes = _find_footnotes(body) if is_last else []
        body = self._drop(body, _find_repeated_headers(body, grid.headers), _HEADER_AGAIN)
        body = self._drop(body, footnotes, "a footnote")
        body = self._drop(body, self._find_totals(body, is_last), "a total")
        if is_last and self._n_kept_rows == 0:  # only the whole table can be added up
            body = self._drop(body, _find_unlabelled_total(body), "a total")
        lone_rows = n_cells.index[n_cells == 1].intersection(body.index)
        return self._drop(body, _find_captions(body, lone_rows, grid.short_rows), "a caption")

    def _find_padding(self, grid: Grid, is_last: bool) -> list[int]:
        """Find blank lines, the dashes under a header, and the empty rows after the last applicant.

        A row of empty cells among applicants is kept, so that the answers line up with the rows.
        """
        body = grid.body
        empty = _rows_with_few_cells(body, at_most=0).index
        if empty.empty:
            return []
        is_padding = empty.isin(grid.short_rows)
        if self._n_kept_rows == 0 and _filled_texts(body, body.index[0]):
            is_padding |= empty == body.index[0]
        if is_last:
            is_padding |= empty > max(body.index.difference(empty), default=0)
        return list(empty[is_padding])

    def _find_totals(self, body: pd.DataFrame, is_last: bool) -> list[int]:
        """Find the totals and subtotals.

        Total is also a firm and a kind of cover, and Average is a rating. So a word is a level, and
        marks no total anywhere, once one row that has it is filled in like a loan.
        """
        last_rows = reversed(body.index[-_FOOTER_ROWS:]) if is_last else ()
        footer = set(takewhile(lambda row: _has_total_label(body, row), last_rows))
        candidates = sorted({*footer, *_find_labelled_rows(body)})
        if not candidates:
            return []
        loans = body.drop(index=candidates)
        labels = {row: _filled_texts(body, row)[0] for row in candidates}
        for row_above, row in pairwise([0, *candidates]):
            label = labels[row]
            if label not in self._levels and not _is_total(body, loans, row_above, row, footer):
                self._levels.add(label)
        for label, row in {label: row for row, label in labels.items()}.items():
            if (loans[_label_column(body, row).name] == label).any():
                self._levels.add(label)
        return [row for row, label in labels.items() if label not in self._levels]

    def _drop(self, body: pd.DataFrame, rows: list[int], reason: str) -> pd.DataFrame:
        """Drop rows. For a guess, the warning quotes the first row that had this reason."""
        if not rows:
            return body
        if reason not in (_EMPTY, _HEADER_AGAIN):
            self._quotes.setdefault(reason, f' ("{truncate(_filled_texts(body, rows[0])[0])}")')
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


def _filled(column: pd.Series) -> pd.Series:
    """Mark the cells with content. A run of dashes is none, since it only underlines a header."""
    if has_number_dtype(column):
        return column.notna()
    texts = column.astype(str).str.strip()
    is_empty = texts == ""
    if texts.str.startswith("--").any():  # this is far quicker than the pattern
        is_empty |= texts.str.fullmatch("--+")
    return column.notna() & ~is_empty


def _filled_texts(body: pd.DataFrame, row: int) -> list[str]:
    return [spell(cell).strip() for cell in body.loc[row] if is_filled(cell)]


def _rows_with_few_cells(body: pd.DataFrame, *, at_most: int) -> pd.Series:
    """Return the number of filled cells in each row that has no more than `at_most` of them."""
    # Columns of numbers go first: they usually rule out nearly every row, and at little cost.
    columns = sorted((column for _, column in body.items()), key=has_number_dtype, reverse=True)
    positions, counts = np.arange(len(body)), np.zeros(len(body), np.int8)
    for column in columns:
        counts += _filled(column if len(counts) == len(body) else column.iloc[positions]).to_numpy()
        positions, counts = positions[counts <= at_most], counts[counts <= at_most]
        if len(positions) == 0:
            break
    return pd.Series(counts, body.index[positions])


def _find_footnotes(body: pd.DataFrame) -> list[int]:
    """Find the lone phrases under the table. A lone cell that could be a loan's is kept."""
    last_rows = list(body.index[-_FOOTER_ROWS:])
    candidates: list[int] = []
    while len(last_rows) > 1:
        texts = _filled_texts(body, last_rows[-1])
        if len(texts) != 1 or is_numeric_text(texts[0]):
            break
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
        if len(_filled_texts(body, row)[0].split()) > max_data_words:
            return candidates[i:]
    return []


def _find_captions(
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
        words = filter(is_word, labels.unique())
        captions = [word for word in words if not is_date_column(pd.Series([word]))]
        is_caption |= labels.isin(captions).to_numpy(bool)
    return list(lone_rows[is_caption])


def _has_total_label(body: pd.DataFrame, row: int) -> bool:
    texts = _filled_texts(body, row)
    return bool(texts and _TOTAL_LABEL.fullmatch(texts[0]))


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


def _is_total(
    body: pd.DataFrame, loans: pd.DataFrame, row_above: int, row: int, footer: set[int]
) -> bool:
    """Tell whether the rest of a row confirms its label. `row_above` is the previous candidate."""
    cells, in_footer = list(body.loc[row]), row in footer
    if loans.empty or not all(map(is_numeric_text, _filled_texts(body, row)[1:])):
        return False
    for cell, (_, column) in zip(cells, loans.head(SAMPLE_ROWS).items(), strict=True):
        if not is_filled(cell):
            # Loans have gaps too, but seldom in words, or just where the table ends.
            if _filled(column).mean() > 0.5 and (in_footer or not _holds_numbers(column)):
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


def _find_unlabelled_total(body: pd.DataFrame) -> list[int]:
    """Find a last or first row in which two or more cells are the sums of their columns."""
    if len(body) <= _FOOTER_ROWS:
        return []  # among so few rows, that can be chance
    for position, loans in ((-1, body.iloc[:-1]), (0, body.iloc[1:])):
        cells = zip(map(spell, body.iloc[position]), loans.items(), strict=True)
        large = [(text, column) for text, (_, column) in cells if _could_be_sum(text, column)]
        if len(large) > 1 and sum(_equals_sum(text, column) for text, column in large) > 1:
            return [body.index[position]]
    return []


def _could_be_sum(text: str, column: pd.Series) -> bool:
    """Rule out most cells quickly: a total is at least the sum of some of its column's cells."""

    def size(cell: object) -> float:
        return float(np.fmin(*np.abs(parse_number(spell(cell))[:2])))

    some = column.iloc[:: 1 + len(column) // _FOOTER_ROWS].dropna()
    return size(text) > max(0.0, np.nansum(list(map(size, some))) - _SUM_TOLERANCE)


def _equals_sum(text: str, column: pd.Series) -> bool:
    """Tell whether a cell is the sum of at least two others, under either decimal mark."""
    counts = column.dropna().value_counts()
    values = np.array([parse_number(spell(cell))[:2] for cell in counts.index]).reshape(-1, 2)
    for total, parts in zip(parse_number(text)[:2], values.T, strict=True):
        n_terms = counts[np.abs(parts) > 0].sum()
        if n_terms > 1 and abs(np.nansum(parts * counts.to_numpy()) - total) < _SUM_TOLERANCE:
            return True
    return False


def _label_column(body: pd.DataFrame, row: int) -> pd.Series:
    """Return the column of the row's first filled cell."""
    return body.iloc[:, [is_filled(cell) for cell in body.loc[row]].index(True)]


def _holds_numbers(column: pd.Series) -> bool:
    """Tell from a sample whether a column has values, and none of them is a word."""
    cells = column.head(SAMPLE_ROWS).dropna().unique()
    return len(cells) > 0 and not any(map(is_word, cells))
