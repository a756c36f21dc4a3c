"""rulekit export"""

from pathlib import Path
from typing import Annotated

from rulekit.cli import options as o
from rulekit.cli.messages import tell
from rulekit.cli.options import option


def export(
    book: o.Book,
    out: Annotated[Path, option("An .html, .xlsx, .svg, .png, .pdf, .dot or .json.", "FILE")],
    force: o.Force = False,
    title: o.Title = None,
    template: o.Template = None,
    lang: o.Lang = None,
) -> None:
    """Write a book in another form, which follows the extension."""
    from rulekit.jobs.outputs import export_book, refuse_to_lose_edits
    from rulekit.jobs.review import open_book

    o.refuse_to_replace(out, book)
    refuse_to_lose_edits(out, force)
    export_book(open_book(book, lang), out, title, template)
    tell(f"Wrote {out}")
