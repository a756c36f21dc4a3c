"""Which row names the columns."""

from collections.abc import Sequence

from rulekit._utils.values import spell
from rulekit.errors import RulekitError, warn
from rulekit.io.tables.grid import abridged, is_filled
from rulekit.io.tables.limits import check_shape
from rulekit.io.tables.numerals import is_numeral

Row = Sequence[object]

HEADER_SEARCH_ROWS = 100


def find_header(rows: Sequence[Row], header_row: int | None, source: str) -> int:
    """The position of the header among the first rows of a file."""
    if header_row is not None:
        if header_row > len(rows) or not _filled(rows[header_row - 1]):
            raise RulekitError(f"{source}: row {header_row} is empty. Check --header-row.")
        check_shape(source, columns=len(rows[header_row - 1]))
        return header_row - 1
    check_shape(source, columns=max(map(len, rows), default=0))
    filled = {
        i: cells for i, row in enumerate(rows[:HEADER_SEARCH_ROWS]) if (cells := _filled(row))
    }
    if not filled:
        raise RulekitError(f"{source}: there is no table at the top of it. Is it the right file?")
    header = _first_below_titles(rows, filled)
    if _looks_like_data(filled[header]):
        raise RulekitError(
            f"{source}, row {header + 1}: this looks like data, not the names of the columns: "
            f"{abridged(' | '.join(filled[header]))}. Add a header row, or pass --header-row "
            "with its number. If the cells are split wrongly, pass --delimiter."
        )
    if (first := min(filled)) < header:
        warn(
            f"{source}: row {header + 1} was taken as the header, and the title above it was left "
            f'out ("{abridged(filled[first][0])}"). If that is wrong, pass --header-row.'
        )
    return header


def header_texts(row: Row) -> list[str]:
    return [spell(cell) if is_filled(cell) else "" for cell in row]


def _filled(row: Row) -> list[str]:
    return [text for text in header_texts(row) if text]


def _first_below_titles(rows: Sequence[Row], filled: dict[int, list[str]]) -> int:
    # The second fullest row gives the table's width, since the fullest may be a faulty one.
    sizes = sorted(map(len, filled.values()), reverse=True)
    width = sizes[min(1, len(sizes) - 1)]
    if width == 1 and sizes[0] > 2:  # only titles and a header, or nearly blank rows
        width = sizes[0]
    for i, cells in filled.items():
        # pandas and R leave the first column, the row labels, without a name.
        lacks_only_first = len(cells) == len(rows[i]) - 1 and not is_filled(rows[i][0])
        if len(cells) >= width or (lacks_only_first and len(cells) == width - 1):
            return i
        fuller = next(below for j, below in filled.items() if len(below) > len(cells) and j > i)
        if 2 * len(cells) > width and any(map(is_numeral, fuller)):
            return i  # a header with gaps, as what follows it is data
    raise AssertionError("some row is as wide as the table")


def _looks_like_data(cells: list[str]) -> bool:
    numbers = [cell.strip() for cell in cells if is_numeral(cell)]
    # A few whole numbers can be names: years, or months on book.
    return 2 * len(numbers) > len(cells) or not all(map(str.isdigit, numbers))
