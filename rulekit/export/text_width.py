"""The room that text takes on a page is estimated here, for drawings and the workbook."""

import re
from collections.abc import Callable

from rich.cells import cell_len

from rulekit._utils.values import printable

# A long name is broken after an underscore or a slash, or before the capital that starts a word.
JOINTS = re.compile(r"(?<=_)(?=[^_])|(?<=[a-z]/)|(?<=[a-z][.])(?=[a-z])|(?<=[a-z0-9])(?=[A-Z])")

_AFTER_SPACE = re.compile(r"(?<=[ 、，；])(?! )")  # Chinese has no spaces, but breaks after commas
_CAPITAL_EXTRA_WIDTH = 0.4  # as a share of an average letter
_CHINESE_LINE_SPACING = 1.25
_NARROW_LETTERS, _WIDE_LETTERS = " .,:;'()/-fijlrtI", "mwMW%@…"


def wrap_text(text: str, width: float, *, allow_for_capitals: bool = True) -> list[str]:
    """Break text into lines of about `width` average letters. A Chinese character counts as two."""
    text = printable(text)
    capital_share = sum(map(str.isupper, text)) / max(len(text), 1)
    extra_width = _CAPITAL_EXTRA_WIDTH * capital_share if allow_for_capitals else 0
    room = max(int(width / (1 + extra_width)), 2)
    paragraphs = map(_AFTER_SPACE.split, text.split("\n"))
    return [line for words in paragraphs for line in _filled(words, cell_len, room)]


def wrap_name(name: str, ems: float, most_lines: int = 6) -> list[str]:
    """Break a name at its spaces and joints. One that is too long loses its middle, not its end."""
    name = " ".join(printable(name).split())
    lines = _filled(re.split(f"{_AFTER_SPACE.pattern}|{JOINTS.pattern}", name), text_ems, ems)
    if len(lines) <= most_lines:
        return lines
    kept = max(min(len(name) * most_lines // len(lines), len(name) - 3) // 2, 1)
    return wrap_name(f"{name[:kept]}…{name[-kept:]}", ems, most_lines)


def _filled(words: list[str], width_of: Callable[[str], float], room: float) -> list[str]:
    """Fill lines with words. A word that is too wide for a line of its own is broken anywhere."""
    lines = [""]

    def is_too_wide(text: str) -> bool:
        return width_of(text.rstrip()) > room

    for word in words:
        if lines[-1] and is_too_wide(lines[-1] + word):
            lines.append("")
        if not is_too_wide(word):
            lines[-1] += word
            continue
        for letter in word:
            if lines[-1] and is_too_wide(lines[-1] + letter):
                lines.append("")
            lines[-1] += letter
    return [line.rstrip() for line in lines]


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
