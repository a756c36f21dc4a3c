"""This module defines the `rulekit export` command."""

from pathlib import Path
from typing import Annotated

import typer

from rulekit.cli import options
from rulekit.cli.messages import show_status
from rulekit.cli.options import option
from rulekit.errors import RulekitError


def export(
    context: typer.Context,
    book: options.Book,
    out: Annotated[
        Path | None,
        option("An .html, .xlsx, .svg, .png, .pdf, .dot, .json, .sql, .pmml or .dmn.", "FILE"),
    ] = None,
    test_cases: Annotated[
        Path | None, option("A .csv or .parquet of applicants with their right answers.", "FILE")
    ] = None,
    table: Annotated[
        options.Text, option("The table that the SQL reads [applicants].", "NAME")
    ] = None,
    dialect: Annotated[
        options.Text,
        option("duckdb [default], sqlite, postgres or spark; others are not run.", "NAME"),
    ] = None,
    prefix: Annotated[
        options.Text, option("Put before the names of SQL or PMML outputs.", "TEXT")
    ] = None,
    force: options.Force = False,
    title: options.Title = None,
    template: options.Template = None,
    lang: options.Lang = None,
) -> None:
    """Write a book in another form, which follows the extension."""
    from rulekit.cli.jobs.outputs import export_book
    from rulekit.cli.jobs.review import open_book_to_rewrite
    from rulekit.io.output.guard import Guard
    from rulekit.io.output.hand_work import refuse_to_lose_hand_work

    paths = [path for path in (out, test_cases) if path]
    if not paths:
        raise RulekitError("Name a file to write, with --out or --test-cases.")
    for flag, path in (("--out", out), ("--test-cases", test_cases)):
        if path:
            Guard(force=True, inputs=[book], flag=flag).check(path)
    if test_cases:  # it is written last, and a refusal must come before anything is written
        Guard(force=force).check_finally(test_cases)
    format_options = options.given_settings(
        context, skip=("book", "out", "test_cases", "force", "lang")
    )
    is_report = out is not None and out.suffix.lower() in (".html", ".htm")
    rule_book = open_book_to_rewrite(book, lang, lacks_template=is_report and not template)
    if out and not force:
        refuse_to_lose_hand_work([out], book=rule_book, source=book)
    export_book(rule_book, out, test_cases, format_options, force=force)
    show_status(f"Wrote {', '.join(map(str, paths))}")
