"""`score` applies a book to a file of applicants, a part at a time to bound memory.

This module imports no learning or analysis, so that the command starts quickly.
"""

import functools
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

from rulekit._utils.language import language_named
from rulekit._utils.progress import step
from rulekit._utils.values import NUMERAL
from rulekit.book.column_styles import used_columns_of
from rulekit.errors import RulekitError, warn
from rulekit.export.table_writers import table_suffix, table_writer
from rulekit.io.book_files import load
from rulekit.io.output.guard import Guard
from rulekit.io.tables import FileTable, ReadOptions, Wanted, parts_for_schema
from rulekit.rules import DEFAULT_ID
from rulekit.scoring.input_checks import Surprises, unscreened_warning
from rulekit.scoring.plan import refuse_clashes
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import in_words_of
from rulekit.text.wording import counted

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_FILE_KEYWORDS = ("book", "data", "old", "new", "test", "declined", "applicant")
_MAX_NOTES_PER_PART = 10_000  # a note may quote its row's cell, so there can be as many as rows
_QUOTED_VALUE = re.compile(rf'"[^"]*"|(?<= ){NUMERAL.pattern}')


def takes_files(job: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Refuse a book or a table in memory, where a job needs the path of its file."""

    @functools.wraps(job)
    def checked(*arguments: Arguments.args, **options: Arguments.kwargs) -> Result:
        for value in (*arguments, *(options.get(name) for name in _FILE_KEYWORDS)):
            if not isinstance(value, str | os.PathLike | None):
                raise RulekitError(
                    f"workflow.{job.__name__} takes paths, and got {type(value).__name__}. For a "
                    "book or table in memory, use `RuleBook.apply`, `rulekit.monitor` and the like."
                )
        return job(*arguments, **options)

    return checked


@takes_files
def score(
    book: str | Path,
    data: str | Path,
    *,
    out: str | Path | IO[bytes],
    prefix: str = "",
    reasons: bool = False,
    lang: str | None = None,
    force: bool = False,
    **reading: Any,
) -> Counter[object]:
    """Decide every applicant in a file, and return the number of rows with each decision.

    `out` gets the file's rows with the book's answers, whose columns' names start with `prefix`.
    It is a .csv, .tsv, .xlsx or .parquet, or an open binary file that gets CSV. `reasons` adds the
    principal reasons. `reading` is as for `read_table`. To get a table and no file, use
    `RuleBook.apply`.
    """
    rule_book = open_book(book, lang)
    step(f"Scoring {data}")
    parts = read_applicants(Path(data), rule_book, ReadOptions(**reading))
    if not isinstance(out, str | Path):
        return score_parts(rule_book, parts, out, ".csv", prefix=prefix, reasons=reasons)
    suffix = table_suffix(Path(out))
    with Guard(force=force, inputs=[Path(book), Path(data)]).open_table(Path(out)) as file:
        return score_parts(rule_book, parts, file, suffix, prefix=prefix, reasons=reasons)


def open_book(path: str | Path, lang: str | None) -> RuleBook:
    """Load a book.json or a workbook. With `lang`, the book is reworded in that language."""
    book = load(path)
    return book if lang is None else in_words_of(book, language_named(lang))


def read_applicants(path: Path, book: RuleBook, reading: ReadOptions) -> Iterator[FileTable]:
    """Read a file of applicants a part at a time, parsing the columns that the rules use.

    Text in a numeric column is kept, so that the book can refer that row.
    """
    yield from parts_for_schema(path, Wanted(used_columns_of(book)), reading)


def score_parts(
    book: RuleBook,
    parts: Iterator[FileTable],
    out: IO[bytes],
    suffix: str,
    *,
    prefix: str,
    reasons: bool,
) -> Counter[object]:
    """Write the scored table in the format of `suffix`, and count each decision, or outcome."""
    counted_column = "decision" if book.has_decisions else "outcome"
    counts: Counter[object] = Counter()
    default_notes: Counter[object] = Counter()
    examples: dict[str, object] = {}  # the first note for each cause
    n_default = 0
    surprises = Surprises(book)
    if unscreened := unscreened_warning(book):
        warn(unscreened)
    with table_writer(out, suffix) as write:
        for part in parts:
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
