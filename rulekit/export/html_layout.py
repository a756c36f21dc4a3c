"""Long names and wide tables are fitted here to a phone's screen and to paper.

A browser shrinks a whole printed page to fit its widest table, so no table may overflow.
"""

import re
from typing import Literal

from markupsafe import Markup
from rich.cells import cell_len

from rulekit.export.blocks import Table
from rulekit.export.text_width import JOINTS

TableWidth = Literal["narrow", "wide", "very-wide"]

# These are in average letters.
_LONGEST_WORD = 20
_LEAST_PROSE_WIDTH = 24
_CELL_PADDING = 2
_BADGE_WIDTH = 9
_PHONE_WIDTH, _PAPER_WIDTH = 48, 118

_LONG_WORD = re.compile(rf"(\S{{{_LONGEST_WORD + 1},}})")
# A line that ended within a number would read as another number.
_NUMBER_OR_LETTER = re.compile(r"-?\d(?:[.,]?\d){0,19}|.")


def breakable(text: object) -> Markup:
    """Escape text, and let a line break within a long name, at its joints if it has any."""
    parts = _LONG_WORD.split(str(text))
    return Markup().join(Markup("<wbr>").join(_pieces(part)) for part in parts)


def table_width(table: Table) -> TableWidth:
    """Say whether a table's columns fit across a phone, only across paper, or across neither."""
    cells = table.cells
    total = 0
    for position, field in enumerate(table.fields):
        texts = {str(row[position]) for row in cells}
        longest = max(map(cell_len, texts), default=0)
        if field.kind == "decision":
            longest = _BADGE_WIDTH
        elif not field.is_number:
            longest = min(longest, _LEAST_PROSE_WIDTH)
        heading = min(max(map(cell_len, field.title.split()), default=0), _LONGEST_WORD)
        total += max(longest, heading) + _CELL_PADDING
    if total <= _PHONE_WIDTH:
        return "narrow"
    return "wide" if total <= _PAPER_WIDTH else "very-wide"


def prose_columns(table: Table) -> list[int]:
    """Give the positions of the columns of long text, which take a card's whole width."""
    return [
        position
        for position, field in enumerate(table.fields)
        if not field.is_number
        and any(cell_len(str(row[position])) > _LEAST_PROSE_WIDTH for row in table.rows)
    ]


def _pieces(text: str) -> list[str]:
    """Cut a long word into pieces that are short enough. Any other text is one piece."""
    if not _LONG_WORD.fullmatch(text):
        return [text]
    pieces = []
    for part in JOINTS.split(text):
        pieces.append("")
        for unit in _NUMBER_OR_LETTER.findall(part):
            if pieces[-1] and len(pieces[-1] + unit) > _LONGEST_WORD:
                pieces.append("")
            pieces[-1] += unit
    return pieces
