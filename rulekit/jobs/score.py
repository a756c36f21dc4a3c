"""A book applied to a file of applicants."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit.errors import RulekitError, quoted, warn
from rulekit.integrity import DEFAULT_ID
from rulekit.jobs.tables import read_applicants, table_bytes
from rulekit.rules import RuleBook
from rulekit.wording import counted


def score(
    book: RuleBook, data: Path, suffix: str, prefix: str, reasons: bool, reading: Mapping[str, Any]
) -> tuple[bytes, pd.Series]:
    """The scored file's content, and the number of rows with each decision."""
    source = read_applicants(data, book, reading)
    decided = book.apply(source.values, reasons=reasons)
    added = decided.add_prefix(prefix)
    if clashes := [name for name in source.cells.columns if str(name).strip() in added]:
        raise RulekitError(
            f"{data}: it already has a column {quoted(clashes)}. Pass --prefix, such as "
            "--prefix book_, to give the new columns other names."
        )
    notes = decided["note"][decided["rule"] == DEFAULT_ID]
    if len(notes):
        warn(
            f"{counted(len(notes), 'row')} of {len(decided):,} went to the default rule, and the "
            f"note column says why. Most often: {notes.value_counts().index[0]}"
        )
    tally = decided["decision" if book.has_decisions else "outcome"].value_counts()
    return table_bytes(source, added, suffix), tally
