"""A saved book counted again on a file, or set against another."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit.analysis.comparison import Comparison, compare
from rulekit.analysis.recount import recount
from rulekit.errors import RulekitError
from rulekit.jobs.study import about
from rulekit.jobs.tables import inputs_of, read_for_books, read_sample
from rulekit.loading import load
from rulekit.rules import RuleBook
from rulekit.schema import Column


def recount_files(
    book: RuleBook, data: Path, test: Path | None, reading: Mapping[str, Any]
) -> RuleBook:
    # The columns that no rule uses serve only to recognise the file that the book was built from.
    by = book.provenance.holdout and book.provenance.holdout.by
    table = read_sample(data, book, reading, optional=inputs_of(book), dates=[by] if by else [])
    held = read_sample(test, book, reading) if test else None
    with about(data):
        return recount(book, table, test=held)


def compare_files(
    old: str,
    new: Path,
    data: Path | None,
    approved: Sequence[str],
    referred: Sequence[str],
    reading: Mapping[str, Any],
) -> Comparison:
    after = load(new)
    is_book = Path(old).suffix.lower() in (".json", ".xlsx", ".xlsm") or Path(old).is_file()
    before = load(old) if is_book else old
    if is_book and (approved or referred):
        raise RulekitError("--approved and --referred are for a column of decisions, not a book.")
    if data is None:
        return compare(before, after)
    books = [each for each in (before, after) if isinstance(each, RuleBook)]
    table = read_for_books(data, books, reading, [] if is_book else [Column(old, "category")])
    table.index = pd.RangeIndex(1, len(table) + 1)
    with about(data):
        return compare(before, after, data=table, approved=approved, referred=referred)
