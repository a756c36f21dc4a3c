"""A saved book put to a file: counted again, compared, explained or monitored."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit.analysis.evaluation.result import Evaluation, as_evaluation
from rulekit.analysis.explanation.explain import Explanation, explain
from rulekit.analysis.monitoring.monitor import Monitoring, monitor, require_counts
from rulekit.analysis.review.comparison import Comparison, compare
from rulekit.analysis.review.recount import recounted
from rulekit.cli.jobs.study import about
from rulekit.cli.jobs.tables import applicants_in_parts, inputs_of, read_for_books, read_sample
from rulekit.errors import RulekitError
from rulekit.io.loading import load
from rulekit.rules import RuleBook
from rulekit.schema import Column


def open_book(path: Path, lang: str | None) -> RuleBook:
    return as_evaluation(load(path), lang).book


def recount_files(
    book: RuleBook, data: Path, test: Path | None, by: str | None, reading: Mapping[str, Any]
) -> Evaluation:
    # The columns that no rule uses serve to recognise the file that the book was built from.
    split_by = book.provenance.holdout.by if book.provenance.holdout else None
    dates, inputs = list(filter(None, {split_by, by})), inputs_of(book)
    table = read_sample(data, book, reading, inputs, dates)
    held = read_sample(test, book, reading, inputs, dates) if test else None
    if split_by in table and (held is None or split_by in held):
        by = by or split_by
    with about(data):
        return recounted(book, table, held, by)


def explain_row(
    book: RuleBook, data: Path, row: int, fixed: Sequence[str], reading: Mapping[str, Any]
) -> Explanation:
    n_rows, found = 0, None
    for part in applicants_in_parts(data, book, reading):
        n_rows += len(part.values)
        if row - 1 in part.values.index:
            found = part.values.loc[[row - 1]]
    if found is None:
        raise RulekitError(f"{data}: --row must be from 1 to {n_rows:,}, its number of applicants.")
    return explain(book, found, fixed=fixed)


def monitor_file(
    book: RuleBook,
    data: Path,
    by: str | None,
    psi_bands: tuple[float, float],
    reading: Mapping[str, Any],
) -> Monitoring:
    require_counts(book)
    parts = read_for_books(data, [book], reading, dates=[by] if by else [])
    with about(data):
        return monitor(book, parts, by=by, psi_bands=psi_bands)


def compare_files(
    old: str,
    after: RuleBook,
    data: Path | None,
    approved: Sequence[str],
    referred: Sequence[str],
    reading: Mapping[str, Any],
) -> Comparison:
    is_book = Path(old).suffix.lower() in (".json", ".xlsx", ".xlsm") or Path(old).is_file()
    before = load(old) if is_book else old
    if is_book and (approved or referred):
        raise RulekitError("--approved and --referred are for a column of decisions, not a book.")
    if data is None:
        return compare(before, after)
    books = [each for each in (before, after) if isinstance(each, RuleBook)]
    table = pd.concat(
        read_for_books(data, books, reading, [] if is_book else [Column(old, "category")])
    )
    table.index = pd.RangeIndex(1, len(table) + 1)
    with about(data):
        return compare(before, after, data=table, approved=approved, referred=referred)
