"""Finding the row that names the columns, which may lie below title rows."""

from collections.abc import Sequence

from rulekit._utils.cells import is_filled, truncate
from rulekit._utils.values import spell
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.limits import check_shape
from rulekit.io.tables.number_formats import is_numeric_text, is_word

Row = Sequence[object]

HEADER_SEARCH_ROWS = 100


def find_header(
    rows: Sequence[Row], header_row: int | None, source: str, *, holds_applicants: bool
) -> tuple[list[str], int]:
    """Return the headers, and the number of `rows` that come before the data.

    `header_row` is the user's choice, counted from 1. With 0, columns are named by their place.
    Applicants may have words in any cell, so their first row is never taken for a second header.
    """
    if header_row == 0:
        width = next((len(row) for row in rows if _filled_texts(row)), 1)
        check_shape(source, columns=width)
        return [f"column {place}" for place in range(1, width + 1)], 0
    if header_row is not None:
        if header_row > len(rows) or not _filled_texts(rows[header_row - 1]):
            raise RulekitError(f"{source}: row {header_row} is empty. Check --header-row.")
        check_shape(source, columns=len(rows[header_row - 1]))
        return row_texts(rows[header_row - 1]), header_row

    check_shape(source, columns=max(map(len, rows), default=0))
    filled_rows = {}
    for index, row in enumerate(rows[:HEADER_SEARCH_ROWS]):
        if texts := _filled_texts(row):
            filled_rows[index] = texts
    if not filled_rows:
        raise RulekitError(f"{source}: there is no table at the top of it. Is it the right file?")
    header_index = _skip_titles(rows, filled_rows)
    header = filled_rows[header_index]
    if _looks_like_data(header):
        raise RulekitError(
            f"{source}, row {header_index + 1}: this looks like data, not the names of the "
            f"columns: {truncate(' | '.join(header))}. Pass --header-row 0 if no row names them, "
            "or else --header-row with that row's number. If the cells are split wrongly, pass "
            "--delimiter."
        )
    top_index = min(filled_rows)
    if top_index < header_index:
        title = truncate(filled_rows[top_index][0])
        warn(
            f"{source}: row {header_index + 1} was taken as the header, and the title above it "
            f'was left out ("{title}"). If that is wrong, pass --header-row.'
        )
    headers = row_texts(rows[header_index])
    below = [row_texts(row) for row in rows[header_index + 1 : header_index + HEADER_SEARCH_ROWS]]
    below = [row for row in below if len(row) >= len(headers) and row != headers]
    if _resembles(headers, below):
        warn(
            f"{source}: row {header_index + 1} was taken as the header, but it looks like the rows "
            "below it. If no row names the columns, pass --header-row 0."
        )
    elif not holds_applicants and below and _is_second_header(below[0], below[1:]):
        raise RulekitError(
            f"{source}, row {header_index + 2}: this looks like a second header: "
            f"{truncate(' | '.join(below[0]))}. Pass --header-row {header_index + 2} if it names "
            f"the columns, or --header-row {header_index + 1} if it is data. Otherwise delete it."
        )
    return headers, header_index + 1


def row_texts(row: Row) -> list[str]:
    """Return each cell as text, with "" for one that is empty or only spaces."""
    return [spell(cell) if is_filled(cell) else "" for cell in row]


def _filled_texts(row: Row) -> list[str]:
    return [text for text in row_texts(row) if text]


def _skip_titles(rows: Sequence[Row], filled_rows: dict[int, list[str]]) -> int:
    """Return the index of the first row that is about as wide as the table.

    `filled_rows` maps the index of each row that is not empty to its filled cells.
    """
    width = _estimate_width(filled_rows)
    for index, texts in filled_rows.items():
        # pandas and R leave the first column, the row labels, without a name.
        lacks_only_first = len(texts) == len(rows[index]) - 1 and not is_filled(rows[index][0])
        if len(texts) >= width or (lacks_only_first and len(texts) == width - 1):
            return index
        next_fuller_row = next(
            other
            for other_index, other in filled_rows.items()
            if other_index > index and len(other) > len(texts)
        )
        if 2 * len(texts) > width and any(map(is_numeric_text, next_fuller_row)):
            return index  # data follows, so this is a header with gaps
    raise AssertionError("some row is as wide as the table")


def _estimate_width(filled_rows: dict[int, list[str]]) -> int:
    """Take the table's width from its second fullest row, since the fullest may be faulty."""
    sizes = sorted(map(len, filled_rows.values()), reverse=True)
    if len(sizes) == 1:
        return sizes[0]
    if sizes[1] == 1 and sizes[0] > 2:  # there are only titles and a header, or nearly blank rows
        return sizes[0]
    return sizes[1]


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
