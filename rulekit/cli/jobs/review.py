"""This module runs a saved book on a data file, to recount, explain, monitor or compare it."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit.analysis.comparison import Comparison, compare
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.explanation.explain import Explanation, explain
from rulekit.analysis.monitor import Monitoring, monitor, require_counts
from rulekit.analysis.recount import recounted
from rulekit.cli.jobs.books import open_book
from rulekit.cli.jobs.outputs import BOOK_NAMES
from rulekit.cli.jobs.score import read_applicants
from rulekit.cli.jobs.settings_file import saved_settings
from rulekit.cli.jobs.tables import (
    input_columns,
    name_file_in_errors,
    read_for_books,
    read_sample,
)
from rulekit.errors import RulekitError, warn
from rulekit.io.book_files import load
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook


def open_book_to_rewrite(path: Path, lang: str | None, *, lacks_template: bool) -> RuleBook:
    """Open a book that is to be written again, minding the settings that it was built with.

    A book.json of format 1 has no title, so it gets the one in the settings.toml beside it. No book
    holds its templates: if it had some and `lacks_template`, that is a warning.
    """
    book = open_book(path, lang)
    built_with = saved_settings(path.parent) if path.name in BOOK_NAMES else {}
    if lacks_template and "template" in built_with:
        warn(
            f"{path} was built with the templates in {built_with['template']}. Pass --template to "
            "use them again."
        )
    if "title" in built_with and b'"format_version": 1,' in path.read_bytes():
        return replace(book, title=book.title or str(built_with["title"]))
    return book


def recount_files(
    book: RuleBook,
    data: Path,
    *,
    test: Path | None,
    by: str | None,
    where: str | None,
    read_options: Mapping[str, Any],
) -> Evaluation:
    """Count a book's rules again on the loans in `data`, and on any hold-out in `test`.

    `by` is the column of dates or segments. It defaults to the column that chose the book's
    hold-out, if the files have it. `where` defaults to the condition that chose the book's rows.
    """
    split_by = book.provenance.holdout.by if book.provenance.holdout else None
    read = functools.partial(
        read_sample,
        book=book,
        read_options=read_options,
        # The columns that no rule uses serve to recognise the file that the book was built from.
        optional=input_columns(book),
        dates=[split_by] if split_by else [],
        by=by,
        where=where or book.provenance.where,
    )
    table, holdout = read(data), read(test) if test else None
    if not by and split_by in table and (holdout is None or split_by in holdout):
        by = split_by
    other_where = None if where == book.provenance.where else where
    with name_file_in_errors(data):
        return recounted(book, table, holdout, by=by, where=other_where)


def explain_row(
    book: RuleBook, data: Path, *, row: int, fixed: Sequence[str], read_options: Mapping[str, Any]
) -> Explanation:
    return explain(book, read_row(book, data, row, read_options), fixed=fixed)


def read_row(book: RuleBook, data: Path, row: int, read_options: Mapping[str, Any]) -> pd.DataFrame:
    """Read one applicant from a file. The first row under the header is row 1."""
    n_rows = 0
    applicant = None
    for part in read_applicants(data, book, read_options):
        n_rows += len(part.values)
        if row - 1 in part.values.index:
            applicant = part.values.loc[[row - 1]]
    if applicant is None:
        raise RulekitError(f"{data}: --row must be from 1 to {n_rows:,}, its number of applicants.")
    return applicant


def monitor_file(
    book: RuleBook,
    data: Path,
    *,
    by: str | None,
    where: str | None,
    psi_bands: tuple[float, float],
    read_options: Mapping[str, Any],
) -> Monitoring:
    """Monitor a book on the rows of a file, which is read a part at a time."""
    require_counts(book)
    # Other units are an alert here, and no reason to stop.
    parts = read_for_books(data, [book], {**read_options, "trust_units": True}, by=by, where=where)
    with name_file_in_errors(data):
        return monitor(book, parts, by=by, psi_bands=psi_bands)


def compare_files(
    old: str,
    new_book: RuleBook,
    data: Path | None,
    *,
    where: str | None,
    declined: Path | None,
    approved: Sequence[str],
    referred: Sequence[str],
    read_options: Mapping[str, Any],
) -> Comparison:
    """Compare a new book with what came before it, on the applicants in `data` if given.

    `old` is the path of a book, or the name of a column of `data` that holds today's decisions.
    `approved` and `referred` are that column's labels for those two decisions. The past rejects in
    `declined` join the applicants, with no outcome.
    """
    before: RuleBook | str
    if Path(old).suffix.lower() in (".json", ".xlsx", ".xlsm") or Path(old).is_file():
        before = load(old)
        if approved or referred:
            raise RulekitError(
                "--approved and --referred are for a column of decisions, not a book."
            )
        books = [before, new_book]
        extra_columns = []
    else:
        before = old
        books = [new_book]
        extra_columns = [Column(old, "category")]
    if data is None:
        return compare(before, new_book)
    table = pd.concat(
        read_for_books(data, books, read_options, extra_columns=extra_columns, where=where)
    )
    table.index += 1  # users count rows from 1
    if declined:
        rejects = pd.concat(read_for_books(declined, books, read_options, where=where))
        rejects.index = pd.Index([f"{declined.name} {row + 1}" for row in rejects.index])
        rejects = rejects.drop(columns=new_book.schema.target.name, errors="ignore")
        if isinstance(before, str):
            rejects[before] = "declined"
        weight = new_book.schema.weight
        for part in (table, rejects):
            if weight and weight not in part:
                part[weight] = 1.0
        table = pd.concat([table, rejects])
    with name_file_in_errors(data):
        return compare(before, new_book, data=table, approved=approved, referred=referred)
