"""Text wrapped by its width on the page."""

import re

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from rulekit._utils.values import printable

_CONSOLE = Console()
_CHINESE_COMMA = re.compile("([、，；]) ?")


def wrap_text(text: str, width: float) -> list[str]:
    """Lines of about `width` average letters. A Chinese character counts as two."""
    text = printable(text)
    if len(text) * 2 < width and "\n" not in text:
        return [text]
    capitals = sum(each.isupper() for each in text) / max(len(text), 1)
    # Chinese has no spaces, so its commas lend one to break at.
    spaced = Text(_CHINESE_COMMA.sub(r"\1 ", text))
    lines = spaced.wrap(_CONSOLE, max(int(width / (1 + 0.4 * capitals)), 2))
    return [_CHINESE_COMMA.sub(r"\1", line.plain.rstrip()) for line in lines]


def line_spacing(text: str) -> float:
    """Chinese type needs taller lines than Latin of the same size."""
    return 1.25 if cell_len(text) > len(text) else 1
