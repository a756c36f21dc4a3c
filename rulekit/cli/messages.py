"""Results go to standard output; progress, warnings and errors go to standard error."""

import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rulekit._utils.language import use_language

if TYPE_CHECKING:
    from rulekit.analysis.evaluation.result import Evaluation
    from rulekit.export.blocks import Page

FOUND_SOMETHING = 1

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def show(*paragraphs: object) -> None:
    print(_harmless("\n\n".join(filter(None, map(str, paragraphs)))))


def tell(message: str) -> None:
    print(_harmless(message), file=sys.stderr)


def show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    tell(f"Warning: {message}")


def show_result(result: "Evaluation") -> None:
    """The rules with their figures, the overall figures, and any warnings."""
    from rulekit.export.pages.evidence import performance_table
    from rulekit.export.pages.fairness import groups_table
    from rulekit.export.pages.kinds import fidelity_table
    from rulekit.export.pages.report import decisions_table
    from rulekit.export.terminal import block_text

    with use_language(result.book.lang):
        groups = (
            groups_table(str(n), each) for n, each in result.fairness.groupby("column", sort=False)
        )
        overall = (each(result) for each in (decisions_table, performance_table, fidelity_table))
        tables = filter(None, [*overall, *groups])
        show(result.book, *map(block_text, tables))
    for note in result.notes:
        if note.warns:
            show_warning(note.text)


def show_page(page: "Page") -> None:
    from rulekit.export.terminal import block_text

    blocks = [block for section in page.sections for block in section.blocks]
    with use_language(page.lang):
        show(
            page.finding,
            *(block_text(each) for each in blocks if not getattr(each, "folded", False)),
        )
    for warning in page.warnings:
        show_warning(warning)


def publish(page: "Page", out: Path | None, stem: str) -> None:
    """Write a page where --out asks."""
    from rulekit.cli.jobs.outputs import write_page

    if out:
        tell(f"Wrote {', '.join(map(str, write_page(page, out, stem)))}")


def _harmless(text: str) -> str:
    """A cell must not be able to send the terminal commands."""
    return _CONTROL.sub("\ufffd", text)
