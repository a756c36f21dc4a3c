"""rulekit check, and rulekit compare"""

from pathlib import Path
from typing import Annotated

import typer

from rulekit.cli import options as o
from rulekit.cli.messages import (
    FOUND_SOMETHING,
    publish,
    show,
    show_page,
    show_result,
    show_warning,
    tell,
)
from rulekit.cli.options import Texts, option


def check(
    context: typer.Context,
    book: o.Book,
    data: Annotated[Path | None, option("Past loans on which to count the rules.", "FILE")] = None,
    test: Annotated[Path | None, option("A hold-out on which to count them too.", "FILE")] = None,
    out: Annotated[Path | None, option("A folder for the fresh book and its forms.", "DIR")] = None,
    force: o.Force = False,
    title: o.Title = None,
    template: o.Template = None,
    by: o.By = None,
    lang: o.Lang = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    header_row: o.HeaderRow = None,
    date_order: o.DateOrder = None,
) -> None:
    """Prove that a book has no gap, overlap or other fault.

    Each fault comes with an applicant who shows it, and makes the exit status 1.
    """
    from rulekit.analysis.evaluation.result import Evaluation
    from rulekit.analysis.verification.checks import applicant_words, findings
    from rulekit.cli.jobs.outputs import book_files, write_book_files
    from rulekit.cli.jobs.review import open_book, recount_files
    from rulekit.errors import RulekitError

    if (test or by) and not data:
        raise RulekitError("--test and --by need --data.")
    loaded = open_book(book, lang)
    result = Evaluation(loaded)
    if data and not loaded.overlap:
        result = recount_files(loaded, data, test, by, o.reading(context))
    # Files come first, so that a closed pipe cannot lose them.
    if out and not loaded.overlap:
        files = book_files(result, out, title, template)
        write_book_files(files, force, source=book)
        tell(f"Wrote {', '.join(path.name for path in files)} in {out}")
    if data and not loaded.overlap:
        show_result(result)
    found = findings(result.book)
    lines = [
        f"{each.problem.replace('_', ' ').capitalize()}: {each.message}"
        + (f"\n    For example: {applicant_words(each.example)}" if each.example else "")
        for each in found
    ]
    show(*lines or ["No gap, overlap, unreachable rule, broken constraint or missing reason."])
    if loaded.overlap and (data or out):
        show_warning("Nothing was counted or written, because rules overlap.")
    if found:
        raise typer.Exit(FOUND_SOMETHING)


def compare(
    context: typer.Context,
    old: Annotated[
        str, typer.Argument(help="A book, or a column of --data with today's decisions.")
    ],
    new: Annotated[Path, typer.Argument(help="A book.json or a workbook.")],
    data: Annotated[Path | None, option("Applicants, with any outcomes.", "FILE")] = None,
    out: o.PageOut = None,
    approved: Annotated[Texts, option("The column's labels that mean approval.", "LABEL")] = None,
    lang: o.Lang = None,
    referred: Annotated[Texts, option("Its labels that mean referral.", "LABEL")] = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    header_row: o.HeaderRow = None,
) -> None:
    """Say what changed between two books, and whom it moves."""
    from rulekit._utils.language import use_language
    from rulekit.cli.jobs.review import compare_files, open_book
    from rulekit.export.pages.comparison import comparison_page

    o.check_page_out(out, Path(old), new, data)
    after = open_book(new, lang)
    with use_language(after.lang):
        found = compare_files(old, after, data, approved or [], referred or [], o.reading(context))
        page = comparison_page(found, f"{old} → {new}")
    show_page(page)
    publish(page, out, "comparison")
