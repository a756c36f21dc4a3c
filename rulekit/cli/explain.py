"""rulekit explain, and rulekit monitor"""

from typing import Annotated

import typer

from rulekit.cli import options as o
from rulekit.cli.messages import FOUND_SOMETHING, publish, show_page
from rulekit.cli.options import option


def explain(
    context: typer.Context,
    book: o.Book,
    data: o.Data,
    row: Annotated[int, option("The applicant: 1 is the first row under the header.", "N")],
    fixed: o.Fixed = None,
    out: o.PageOut = None,
    lang: o.Lang = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    header_row: o.HeaderRow = None,
) -> None:
    """Say why one applicant got their decision, and what would change it."""
    from rulekit._utils.language import _, use_language
    from rulekit.cli.jobs.review import explain_row, open_book
    from rulekit.export.pages.explanation import explanation_page

    o.check_page_out(out, book, data)
    found = explain_row(open_book(book, lang), data, row, fixed or [], o.reading(context))
    with use_language(found.book.lang):
        page = explanation_page(found, _("{file}, applicant {n}", file=data.name, n=row))
    publish(page, out, "explanation")
    show_page(page)


def monitor(
    context: typer.Context,
    book: o.Book,
    data: o.Data,
    by: o.By = None,
    out: o.PageOut = None,
    psi_watch: Annotated[float, option("The PSI from which to watch [0.1].", "X")] = 0.10,
    psi_alert: Annotated[float, option("The PSI from which to alert [0.25].", "X")] = 0.25,
    lang: o.Lang = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    header_row: o.HeaderRow = None,
    date_order: o.DateOrder = None,
) -> None:
    """Check that a book still fits new rows, with or without outcomes.

    Writes monitoring.html and monitoring.xlsx beside the book, unless --out says where. An alert
    makes the exit status 1.
    """
    from rulekit._utils.language import use_language
    from rulekit._utils.progress import showing
    from rulekit.cli.jobs.review import monitor_file, open_book
    from rulekit.export.pages.monitoring import monitoring_page

    o.check_page_out(out, book, data)
    loaded = open_book(book, lang)
    with showing():
        found = monitor_file(loaded, data, by, (psi_watch, psi_alert), o.reading(context))
    with use_language(loaded.lang):
        page = monitoring_page(found, f"{book.name} · {data.name}")
    publish(page, out or book.parent, "monitoring")
    show_page(page)
    if len(found.alerts):
        raise typer.Exit(FOUND_SOMETHING)
