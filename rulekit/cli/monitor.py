"""This module defines the `rulekit monitor` command."""

from typing import Annotated

import typer

from rulekit.cli import options
from rulekit.cli.messages import EXIT_PROBLEMS_FOUND, save_page, show_page, show_population
from rulekit.cli.options import option


def monitor(
    context: typer.Context,
    book: options.Book,
    data: options.Data,
    by: options.By = None,
    where: options.Where = None,
    out: options.PageOut = None,
    force: options.Force = False,
    psi_watch: Annotated[float, option("The PSI from which to watch [0.1].", "X")] = 0.10,
    psi_alert: Annotated[float, option("The PSI from which to alert [0.25].", "X")] = 0.25,
    lang: options.Lang = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
    date_order: options.DateOrder = None,
) -> None:
    """Check that a book still fits new rows, with or without outcomes.

    Writes monitoring.html and monitoring.xlsx beside the book, unless --out says where. An alert
    makes the exit status 1.
    """
    from rulekit._utils.language import use_language
    from rulekit._utils.progress import showing
    from rulekit.cli.jobs.books import open_book
    from rulekit.cli.jobs.outputs import PageFiles
    from rulekit.cli.jobs.population import subtitle_of
    from rulekit.cli.jobs.review import monitor_file
    from rulekit.export.pages.monitoring import monitoring_page

    files = PageFiles(out or book.parent, "monitoring", force=force, inputs=[book, data])
    rule_book = open_book(book, lang)
    with showing():
        monitoring = monitor_file(
            rule_book,
            data,
            by=by,
            where=where,
            psi_bands=(psi_watch, psi_alert),
            read_options=options.read_options(context),
        )
    with use_language(rule_book.lang):
        page = monitoring_page(monitoring, subtitle_of(f"{book.name} · {data.name}", where))
    save_page(page, files)
    show_page(page)
    show_population(where)
    if len(monitoring.alerts):
        raise typer.Exit(EXIT_PROBLEMS_FOUND)
