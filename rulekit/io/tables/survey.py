"""One quick pass over a delimited file, for the two things that pandas' parser hides.

It pads a short row with blanks, and it reads 007 as 7.
"""

from dataclasses import dataclass

import numpy as np

_BLOCK = 1 << 18  # small enough to stay in the processor's cache
_NEWLINE, _QUOTE, _ZERO = b'\n"0'


@dataclass(frozen=True)
class Survey:
    """`padded` are the columns with a cell such as 007, provided that no row is ragged."""

    rows: int
    cells: int
    padded: frozenset[int]


def survey(data: bytes, start: int, delimiter: str, width: int) -> Survey:
    """Survey the rows from `start`, which is just after the header's line break."""
    octets = np.frombuffer(data, np.uint8)
    rows = cells = 0 if data.endswith(b"\n") else 1
    ended, in_quotes, padded = 0, False, set[int]()
    for low in range(start, len(data), _BLOCK):
        block = octets[low : low + _BLOCK]
        breaks = block == _NEWLINE
        ends = breaks | (block == ord(delimiter))
        if in_quotes or data.find(b'"', low, low + _BLOCK) >= 0:
            outside = np.logical_xor.accumulate(block == _QUOTE) == in_quotes
            in_quotes = not outside[-1]
            breaks &= outside
            ends &= outside
        after = octets[low + 1 : low + 1 + _BLOCK]
        before = octets[low - 1 : low - 1 + len(after)]
        # Spaces, tabs and line breaks all come before the quote in ASCII.
        opens = (before <= _QUOTE) | (before == ord(delimiter))
        zeros = opens & (block[: len(after)] == _ZERO) & (after - _ZERO < 10)
        if zeros.any():
            cell = ended + np.searchsorted(np.flatnonzero(ends), np.flatnonzero(zeros))
            padded.update(np.unique(cell % width).tolist())
        rows += int(np.count_nonzero(breaks))
        ended += int(np.count_nonzero(ends))
    return Survey(rows, cells + ended, frozenset(padded))
