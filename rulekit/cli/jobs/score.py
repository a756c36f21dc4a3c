"""A book applied to a file of applicants, a part at a time."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from rulekit.cli.jobs.tables import applicants_in_parts
from rulekit.errors import warn
from rulekit.export.tables import table_writer
from rulekit.model.integrity import DEFAULT_ID
from rulekit.rules import RuleBook
from rulekit.scoring.deciding import refuse_clashes
from rulekit.text.wording import counted

_NOTES_KEPT = 100  # a note may quote its row's cell, so there can be as many as rows


def score(
    book: RuleBook,
    data: Path,
    out: IO[bytes],
    suffix: str,
    prefix: str,
    reasons: bool,
    reading: Mapping[str, Any],
) -> Counter[object]:
    """Write the scored table, and return the number of rows with each decision."""
    tally, notes, n_default = Counter[object](), Counter[object](), 0
    with table_writer(out, suffix) as write:
        for source in applicants_in_parts(data, book, reading):
            decided = book.apply(source.values, reasons=reasons)
            added = decided.add_prefix(prefix)
            refuse_clashes(source.cells.columns, added.columns, minds_case=True)
            write(source, added)
            answers = decided["decision" if book.has_decisions else "outcome"]
            tally.update(answers.value_counts().to_dict())
            unplaced = decided["note"][decided["rule"] == DEFAULT_ID]
            notes.update(unplaced.value_counts().head(_NOTES_KEPT).to_dict())
            n_default += len(unplaced)
    if n_default:
        warn(
            f"{counted(n_default, 'row')} of {tally.total():,} went to the default rule, and the "
            f"note column says why. Most often: {notes.most_common(1)[0][0]}"
        )
    return tally
