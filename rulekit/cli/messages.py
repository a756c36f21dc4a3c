"""Results go to standard output; progress, warnings and errors go to standard error."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rulekit.export.blocks import Page

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(*paragraphs: object) -> None:
    print(_harmless("\n\n".join(filter(None, map(str, paragraphs)))))


def tell(message: str) -> None:
    print(_harmless(message), file=sys.stderr)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"Warning: {message}")


def publish(page: "Page", out: Path | None, stem: str) -> None:
    """Write a page where --out asks."""
    from rulekit.jobs.outputs import write_page

    if out:
        tell(f"Wrote {', '.join(map(str, write_page(page, out, stem)))}")


def _harmless(text: str) -> str:
    """A cell must not be able to send the terminal commands."""
    return _CONTROL.sub("\ufffd", text)
