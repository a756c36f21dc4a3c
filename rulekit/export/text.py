"""Users' text made fit for XML formats, and wrapped by its width on the page."""

import re

from rich.console import Console
from rich.text import Text

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_CONSOLE = Console()


def printable(text: str) -> str:
    """With the characters that XML cannot hold shown as the replacement character."""
    return _NOT_XML.sub("\ufffd", text)


def wrapped(text: str, width: float) -> list[str]:
    """Lines of about `width` average letters. A Chinese character counts as two."""
    text = printable(text)
    capitals = sum(each.isupper() for each in text) / max(len(text), 1)
    lines = Text(text).wrap(_CONSOLE, max(int(width / (1 + 0.4 * capitals)), 2))
    return [line.plain.rstrip() for line in lines]
