"""This module applies a book to a file of applicants, a part at a time to bound memory."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from rulekit._utils.values import NUMERAL
from rulekit.errors import warn
from rulekit.export.table_writers import table_writer
from rulekit.io.tables import FileTable, ReadOptions, Wanted, parts_for_schema, used_columns_of
from rulekit.rules import DEFAULT_ID
from rulekit.scoring.column_names import refuse_clashes
from rulekit.scoring.rule_book import RuleBook
from rulekit.scoring.surprises import Surprises, unscreened_warning
from rulekit.text.wording import counted

_MAX_NOTES_PER_PART = 10_000  # a note may quote its row's cell, so there can be as many as rows
_QUOTED_VALUE = re.compile(rf'"[^"]*"|(?<= ){NUMERAL.pattern}')


def read_applicants(
    path: Path, book: RuleBook, read_options: Mapping[str, Any]
) -> Iterator[FileTable]:
    """Read a file of applicants a part at a time, parsing the columns that the rules use.

    Text in a numeric column is kept, so that the book can refer that row.
    """
    wanted = Wanted(used_columns_of(book))
    return parts_for_schema(path, wanted, ReadOptions(**read_options))


def score_file(
    book: RuleBook,
    data: Path,
    out: IO[bytes],
    *,
    suffix: str,
    prefix: str,
    reasons: bool,
    read_options: Mapping[str, Any],
) -> Counter[object]:
    """Write the scored table to `out`, and return the number of rows with each decision.

    `suffix` chooses the output's format, and `prefix` goes before the added columns' names.
    For a book that has no decisions, the rows are counted by outcome.
    """
    counted_column = "decision" if book.has_decisions else "outcome"
    counts: Counter[object] = Counter()
    default_notes: Counter[object] = Counter()
    examples: dict[str, object] = {}  # the first note for each cause
    n_default = 0
    surprises = Surprises(book)
    if unscreened := unscreened_warning(book):
        warn(unscreened)
    with table_writer(out, suffix) as write:
        for part in read_applicants(data, book, read_options):
            scored = book.apply(part.values, reasons=reasons)
            added = scored.add_prefix(prefix)
            refuse_clashes(part.cells.columns, added.columns, case_sensitive=True)
            write(part, added)
            counts.update(scored[counted_column].value_counts().to_dict())
            notes = scored["note"][scored["rule"] == DEFAULT_ID]
            for note, n_rows in notes.value_counts().head(_MAX_NOTES_PER_PART).items():
                example = examples.setdefault(_QUOTED_VALUE.sub("", str(note)), note)
                default_notes[example] += n_rows
            n_default += len(notes)
            surprises.add(part.values)
    for message in surprises.warnings():
        warn(message)
    if n_default:
        commonest_note, _count = default_notes.most_common(1)[0]
        warn(
            f"{counted(n_default, 'row')} of {counts.total():,} went to the default rule, and the "
            f"note column says why. Most often: {commonest_note}"
        )
    return counts
