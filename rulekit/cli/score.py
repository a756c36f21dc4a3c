"""rulekit score"""

from pathlib import Path
from typing import Annotated

import typer

from rulekit.cli import options as o
from rulekit.cli.messages import tell
from rulekit.cli.options import option


def score(
    context: typer.Context,
    book: o.Book,
    data: o.Data,
    out: Annotated[
        Path | None, option("A .csv, .tsv, .xlsx or .parquet [standard output].", "FILE")
    ] = None,
    prefix: Annotated[str, option("Put before the names of the added columns.", "TEXT")] = "",
    reasons: Annotated[
        bool, option("Add up to four principal reasons.", None, "--reasons")
    ] = False,
    lang: o.Lang = None,
    sheet: o.Sheet = None,
    encoding: o.Encoding = None,
    delimiter: o.Delimiter = None,
    decimal: o.Decimal = None,
    header_row: o.HeaderRow = None,
) -> None:
    """Decide every applicant in a file.

    Keeps the file's rows, order and columns, and adds rule, decision, risk, reason and note.
    """
    from rulekit._utils.files import whole_output
    from rulekit._utils.progress import showing, step
    from rulekit.cli.jobs.review import open_book
    from rulekit.cli.jobs.score import score as run
    from rulekit.export.tables import table_suffix

    o.refuse_to_replace(out, book, data)
    suffix, loaded = table_suffix(out) if out else ".csv", open_book(book, lang)
    with whole_output(out) as file, showing():
        step(f"Scoring {data}")
        tally = run(loaded, data, file, suffix, prefix, reasons, o.reading(context))
    answers = ", ".join(f"{answer} {n:,}" for answer, n in tally.most_common())
    tell(f"Scored {tally.total():,} rows: {answers}." + f" Wrote {out}" * bool(out))
