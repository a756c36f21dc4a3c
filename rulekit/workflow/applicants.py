"""`score` applies a book to a file of applicants, a part at a time to bound memory.

This module imports no learning or analysis, so that the command starts quickly.
"""

import contextlib
import functools
import os
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Any, ParamSpec, TypeVar

from rulekit._utils.language import language_named
from rulekit._utils.progress import step
from rulekit.book.column_styles import used_columns_of
from rulekit.errors import RulekitError, warn
from rulekit.export.table_writers import table_suffix, table_writer
from rulekit.io.book_files import load
from rulekit.io.output.guard import Guard
from rulekit.io.tables import FileTable, ReadOptions, Wanted, parts_for_schema
from rulekit.scoring.input_checks import Surprises, unscreened_warning
from rulekit.scoring.plan import refuse_clashes
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import in_words_of

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_FILE_KEYWORDS = ("book", "data", "old", "new", "test", "declined", "applicant")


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
    rule_book, options = open_book(book, lang), ReadOptions(**reading)
    step(f"Scoring {data}")
    counted_column = "decision" if rule_book.has_decisions else "outcome"
    counts, surprises = Counter[object](), Surprises(rule_book)
    with contextlib.ExitStack() as stack:
        suffix = ".csv"
        if isinstance(out, str | Path):
            suffix = table_suffix(Path(out))
            guard = Guard(force=force, inputs=[Path(book), Path(data)])
            out = stack.enter_context(guard.open_table(Path(out)))
        if unscreened := unscreened_warning(rule_book):
            warn(unscreened)
        write = stack.enter_context(table_writer(out, suffix))
        # Arrow lets other threads run, so one part is written while the next is read.
        writer, writing = stack.enter_context(ThreadPoolExecutor(1)), None
        for part in read_applicants(Path(data), rule_book, options):
            answers = rule_book.apply(part.values, reasons=reasons)
            added = answers.add_prefix(prefix)
            refuse_clashes(part.cells.columns, added.columns, case_sensitive=True)
            counts.update(answers[counted_column].value_counts().to_dict())
            surprises.add(part.values, answers)
            if writing:
                writing.result()
            writing = writer.submit(write, part, added)
        if writing:
            writing.result()
    for message in surprises.warnings():
        warn(message)
    return counts


def open_book(path: str | Path, lang: str | None) -> RuleBook:
    """Load a book.json or a workbook. With `lang`, the book is reworded in that language."""
    book = load(path)
    return book if lang is None else in_words_of(book, language_named(lang))


def read_applicants(path: Path, book: RuleBook, reading: ReadOptions) -> Iterator[FileTable]:
    """Read the columns that the rules use. Text among numbers is kept, and so referred."""
    return parts_for_schema(path, Wanted(used_columns_of(book)), reading)
