"""rulekit export"""

from pathlib import Path
from typing import Annotated

import typer

from rulekit.cli import options as o
from rulekit.cli.messages import tell
from rulekit.cli.options import option
from rulekit.errors import RulekitError


def export(
    context: typer.Context,
    book: o.Book,
    out: Annotated[
        Path | None,
        option("An .html, .xlsx, .svg, .png, .pdf, .dot, .json, .sql, .pmml or .dmn.", "FILE"),
    ] = None,
    test_cases: Annotated[
        Path | None, option("A .csv or .parquet of applicants with their right answers.", "FILE")
    ] = None,
    table: Annotated[o.Text, option("The table that the SQL reads [applicants].", "NAME")] = None,
    dialect: Annotated[
        o.Text, option("duckdb [default], sqlite, postgres or spark; others are not run.", "NAME")
    ] = None,
    prefix: Annotated[
        o.Text, option("Put before the names of SQL or PMML outputs.", "TEXT")
    ] = None,
    force: o.Force = False,
    title: o.Title = None,
    template: o.Template = None,
    lang: o.Lang = None,
) -> None:
    """Write a book in another form, which follows the extension."""
    from rulekit.cli.jobs.outputs import export_book, refuse_to_lose_edits
    from rulekit.cli.jobs.review import open_book

    written = [each for each in (out, test_cases) if each]
    if not written:
        raise RulekitError("Name a file to write, with --out or --test-cases.")
    for path in written:
        o.refuse_to_replace(path, book)
        refuse_to_lose_edits(path, force)
    options = o.given(context, "book", "out", "test_cases", "force", "lang")
    export_book(open_book(book, lang), out, test_cases, options)
    tell(f"Wrote {', '.join(map(str, written))}")
