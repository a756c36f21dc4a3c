"""Text wrapped by its width on the page."""

from rich.console import Console
from rich.text import Text

from rulekit.values import printable

_CONSOLE = Console()


def wrapped(text: str, width: float) -> list[str]:
    """Lines of about `width` average letters. A Chinese character counts as two."""
    text = printable(text)
    if len(text) * 2 < width and "\n" not in text:
        return [text]
    capitals = sum(each.isupper() for each in text) / max(len(text), 1)
    lines = Text(text).wrap(_CONSOLE, max(int(width / (1 + 0.4 * capitals)), 2))
    return [line.plain.rstrip() for line in lines]
