"""This module defines the `rulekit cutoffs` command."""

from pathlib import Path
from typing import Annotated

import typer

from rulekit.cli import options
from rulekit.cli.messages import show, show_files_written, show_population, show_status
from rulekit.cli.options import option
from rulekit.errors import RulekitError


def cutoffs(
    context: typer.Context,
    book: options.Book,
    approval_rate: options.ApprovalRate = None,
    max_bad_rate: options.MaxBadRate = None,
    refer_rate: options.ReferRate = None,
    gain: options.Gain = None,
    loss: options.Loss = None,
    declined: options.Declined = None,
    out: Annotated[Path | None, option("A folder for the new book and its forms.", "DIR")] = None,
    force: options.Force = False,
    title: options.Title = None,
    template: options.Template = None,
    lang: options.Lang = None,
    sheet: options.Sheet = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    decimal: options.Decimal = None,
    header_row: options.HeaderRow = None,
) -> None:
    """Show every possible cut-off, or set a book's decisions for a target.

    Cut-offs are chosen on the training counts that the book holds, so no data is needed.
    """
    from rulekit._utils.language import use_language
    from rulekit.analysis.evaluation.rejects import assess_rejects
    from rulekit.analysis.evaluation.result import Evaluation
    from rulekit.cli.jobs.outputs import BookFolder
    from rulekit.cli.jobs.review import open_book_to_rewrite
    from rulekit.cli.jobs.tables import read_rejects
    from rulekit.export.pages.cutoffs import cutoffs_section
    from rulekit.export.pages.money import cutoff_money_table
    from rulekit.export.pages.rejects import rejects_table
    from rulekit.export.pages.report import decisions_table
    from rulekit.export.terminal import block_text
    from rulekit.learning.cutoffs import set_cutoffs
    from rulekit.learning.notes import outcome_notes

    read_options = options.read_options(context)
    targets = options.given_settings(
        context,
        skip=("book", "out", "force", "title", "template", "lang", "declined", *read_options),
    )
    rule_book = open_book_to_rewrite(book, lang, lacks_template=bool(out and not template))
    if targets or out:
        rule_book = set_cutoffs(rule_book, **targets)
    where = rule_book.provenance.where
    rejects = None
    if declined:
        rejects = assess_rejects(rule_book, read_rejects(declined, rule_book, read_options, where))
    result = Evaluation(rule_book, declined=rejects)
    with use_language(rule_book.lang):
        cutoff_blocks = cutoffs_section(result).blocks
        decisions = decisions_table(result)
        if not cutoff_blocks:
            raise RulekitError("Cut-offs need a book with a bad label whose rules are all counted.")
        blocks = (cutoff_blocks[-1], cutoff_money_table(result), decisions)
        paragraphs = [block_text(block) for block in blocks if block]
        cautions = [note.text for note in outcome_notes(rule_book) if note.warns]
        if rejects:
            paragraphs.append(block_text(rejects_table(rejects)))
            cautions += [note.text for note in rejects.notes()]
    if out:
        folder = BookFolder(out, force=force, inputs=[declined], book=rule_book, source=book)
        show_files_written(folder.write(result, title, template), out)
    elif targets:
        show_status("Nothing was saved. Pass --out to keep these decisions.")
    show(*paragraphs)
    show_population(where, cautions)
