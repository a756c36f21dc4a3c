"""One vectorised pass over delimited text, to find the two things that pandas' parser hides.

pandas pads a short row with blanks, and it reads 007 as 7. The csv module would show both, but is
too slow to run on every file.
"""

from dataclasses import dataclass

import numpy as np

_BLOCK_BYTES = 1 << 18  # small enough to stay in the processor's cache
_NEWLINE = ord("\n")
_QUOTE = ord('"')
_ZERO = ord("0")


@dataclass(frozen=True)
class ScanResult:
    """The numbers of rows and cells, and the positions of the columns with a cell such as 007.

    The positions are right only if every row has the expected number of cells.
    """

    n_rows: int
    n_cells: int
    zero_padded_columns: frozenset[int]


def prescan(data: bytes, start: int, delimiter: str, width: int) -> ScanResult:
    """Scan rows of `width` cells from the offset `start`, which must follow a line break."""
    all_bytes = np.frombuffer(data, np.uint8)
    n_rows = n_cells = 0
    in_quotes = False
    zero_padded_columns: set[int] = set()
    for offset in range(start, len(data), _BLOCK_BYTES):
        block = all_bytes[offset : offset + _BLOCK_BYTES]
        ends_row = block == _NEWLINE
        ends_cell = ends_row | (block == ord(delimiter))
        if in_quotes or data.find(b'"', offset, offset + _BLOCK_BYTES) >= 0:
            # Every quotation mark switches between inside and outside, so a doubled one cancels.
            is_unquoted = np.logical_xor.accumulate(block == _QUOTE) == in_quotes
            in_quotes = not is_unquoted[-1]
            ends_row &= is_unquoted
            ends_cell &= is_unquoted

        next_bytes = all_bytes[offset + 1 : offset + 1 + _BLOCK_BYTES]
        previous_bytes = all_bytes[offset - 1 : offset - 1 + len(next_bytes)]
        # Spaces, tabs and line breaks all come before the quotation mark in ASCII.
        starts_word = (previous_bytes <= _QUOTE) | (previous_bytes == ord(delimiter))
        # The subtraction is unsigned, so it is below 10 only for a digit.
        is_padding = starts_word & (block[: len(next_bytes)] == _ZERO) & (next_bytes - _ZERO < 10)
        if is_padding.any():
            cell_ends = np.flatnonzero(ends_cell)
            cell_numbers = n_cells + np.searchsorted(cell_ends, np.flatnonzero(is_padding))
            zero_padded_columns.update(np.unique(cell_numbers % width).tolist())

        n_rows += int(np.count_nonzero(ends_row))
        n_cells += int(np.count_nonzero(ends_cell))
    if not data.endswith(b"\n"):  # the end of the data also ends a cell and a row
        n_rows += 1
        n_cells += 1
    return ScanResult(n_rows, n_cells, frozenset(zero_padded_columns))
