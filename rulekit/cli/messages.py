"""Results go to standard output; progress, warnings and errors go to standard error."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(*paragraphs: object) -> None:
    print(_harmless("\n\n".join(filter(None, map(str, paragraphs)))))


def tell(message: str) -> None:
    print(_harmless(message), file=sys.stderr)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"Warning: {message}")


@contextlib.contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A line that says what is being done, where a person is watching."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("Starting") as status:
        yield lambda step: status.update(Text(_harmless(step)))


def _harmless(text: str) -> str:
    """A cell must not be able to send the terminal commands."""
    return _CONTROL.sub("\ufffd", text)
