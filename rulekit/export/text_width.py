"""The room that text takes on a page is estimated here, for drawings and the workbook."""

import re

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from rulekit._utils.values import printable

# A long name is broken after an underscore or a slash, or before the capital that starts a word.
JOINTS = re.compile(r"(?<=_)(?=[^_])|(?<=[a-z]/)|(?<=[a-z][.])(?=[a-z])|(?<=[a-z0-9])(?=[A-Z])")

_CONSOLE = Console()
_CHINESE_COMMA = re.compile("([、，；]) ?")
_CAPITAL_EXTRA_WIDTH = 0.4  # as a share of an average letter
_CHINESE_LINE_SPACING = 1.25
_NARROW_LETTERS, _WIDE_LETTERS = " .,:;'()/-fijlrtI", "mwMW%@…"


def wrap_text(text: str, width: float, *, allow_for_capitals: bool = True) -> list[str]:
    """Break text into lines of about `width` average letters. A Chinese character counts as two."""
    text = printable(text)
    if len(text) * 2 < width and "\n" not in text:  # it fits even if every character is wide
        return [text]
    capital_share = sum(character.isupper() for character in text) / max(len(text), 1)
    extra_width = _CAPITAL_EXTRA_WIDTH * capital_share if allow_for_capitals else 0
    line_length = max(int(width / (1 + extra_width)), 2)
    # Chinese has no spaces to break at, so one is put after each comma, and is then taken out.
    spaced = Text(_CHINESE_COMMA.sub(r"\1 ", text))
    lines = spaced.wrap(_CONSOLE, line_length)
    return [_CHINESE_COMMA.sub(r"\1", line.plain.rstrip()) for line in lines]


def line_spacing(text: str) -> float:
    """Give the factor for a line's height. Chinese needs taller lines than Latin type."""
    has_wide_characters = cell_len(text) > len(text)
    return _CHINESE_LINE_SPACING if has_wide_characters else 1


def text_ems(text: str) -> float:
    """Estimate the width of a line of sans-serif type, as a multiple of the type's size."""

    def ems(letter: str) -> float:
        if letter in _WIDE_LETTERS or cell_len(letter) > 1:
            return 1
        return 0.36 if letter in _NARROW_LETTERS else 0.76 if letter.isupper() else 0.59

    return sum(map(ems, text))


def wrap_name(name: str, ems: float, most_lines: int = 6) -> list[str]:
    """Break a name at its spaces and joints. One that is too long loses its middle, not its end."""
    name = " ".join(printable(name).split())
    lines = [""]
    for piece in re.split(f"(?<= )|{JOINTS.pattern}", name):
        for unit in [piece] if text_ems(piece) <= ems else piece:
            if text_ems((lines[-1] + unit).rstrip()) > ems:
                lines.append("")
            lines[-1] += unit
    if len(lines) <= most_lines:
        return [line.rstrip() for line in lines]
    kept = max(min(len(name) * most_lines // len(lines), len(name) - 3) // 2, 1)
    return wrap_name(f"{name[:kept]}…{name[-kept:]}", ems, most_lines)
