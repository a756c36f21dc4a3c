"""rulekit cutoffs"""

from pathlib import Path
from typing import Annotated

import typer

from rulekit.cli import options as o
from rulekit.cli.messages import show, tell
from rulekit.cli.options import option


def cutoffs(
    context: typer.Context,
    book: o.Book,
    approval_rate: o.ApprovalRate = None,
    max_bad_rate: o.MaxBadRate = None,
    refer_rate: o.ReferRate = None,
    gain: o.Gain = None,
    loss: o.Loss = None,
    out: Annotated[Path | None, option("A folder for the new book and its forms.", "DIR")] = None,
    force: o.Force = False,
    title: o.Title = None,
    template: o.Template = None,
    lang: o.Lang = None,
) -> None:
    """Show every possible cut-off, or set a book's decisions by a policy.

    Cut-offs are chosen on the training counts that the book holds, so no data is needed.
    """
    from rulekit._utils.language import use_language
    from rulekit.analysis.evaluation.result import Evaluation
    from rulekit.cli.jobs.outputs import book_files, write_book_files
    from rulekit.cli.jobs.review import open_book
    from rulekit.errors import RulekitError
    from rulekit.export.pages.cutoffs import section
    from rulekit.export.pages.report import decisions_table
    from rulekit.export.terminal import block_text
    from rulekit.learning.cutoffs import set_cutoffs

    policy = o.given(context, "book", "out", "force", "title", "template", "lang")
    loaded = open_book(book, lang)
    result = Evaluation(set_cutoffs(loaded, **policy) if policy or out else loaded)
    with use_language(loaded.lang):
        blocks = [*section(result).blocks[-1:], decisions_table(result)]
        if len(blocks) < 2:
            raise RulekitError("Cut-offs need a book with a bad label whose rules are all counted.")
        text = [block_text(each) for each in blocks if each]
    if out:
        files = book_files(result, out, title, template)
        write_book_files(files, force, source=book)
        tell(f"Wrote {', '.join(path.name for path in files)} in {out}")
    elif policy:
        tell("Nothing was saved. Pass --out to keep these decisions.")
    show(*text)
