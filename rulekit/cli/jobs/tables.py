"""This module reads data files for an existing book, whose schema gives each column's kind."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit._utils.weights import DRAWN_WEIGHT
from rulekit.cli.jobs.population import read_parts, read_rows
from rulekit.errors import RulekitError
from rulekit.io.tables import Wanted, used_columns_of
from rulekit.learning.customers import recorded_group
from rulekit.learning.sensitive import protected_columns
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook


@contextlib.contextmanager
def name_file_in_errors(path: Path) -> Iterator[None]:
    """Put `path` before the message of any RulekitError, for code that sees only a table."""
    try:
        yield
    except RulekitError as error:
        if str(error).startswith(str(path)):
            raise
        raise RulekitError(f"{path}: {error}") from error


def read_rejects(
    path: Path, book: RuleBook, read_options: Mapping[str, Any], where: str | None
) -> pd.DataFrame:
    """Read past rejects as `score` would read them, with any weights."""
    weight = [book.schema.weight] if book.schema.weight else []
    wanted = Wanted(used_columns_of(book), numbers=weight, optional=weight, drops_non_data=True)
    # Rejects may well lie far from the loans that were granted.
    rejects = read_rows(path, book, wanted, {**read_options, "trust_units": True}, where)
    return rejects.reset_index(drop=True)


def input_columns(book: RuleBook) -> list[Column]:
    """List every column that the book was learned from, and any that its report reads."""
    schema = book.schema
    columns = [Column(name, "number") for name in schema.money_columns]
    supplied = schema.supplied_columns(column.name for column in schema.columns)
    columns.extend(schema[name] for name in supplied)
    spare = {column.name: column for column in schema.spare}
    for name in protected_columns(book):
        columns.append(spare.get(name, Column(name, "category")))
    group = recorded_group(book)
    if group and group not in {column.name for column in columns}:
        columns.append(Column(group, "category"))
    guide = book.provenance.guide
    if guide and guide.kind == "column":
        columns.append(Column(guide.name, "number"))
    return columns


def read_sample(
    path: Path,
    book: RuleBook,
    read_options: Mapping[str, Any],
    *,
    optional: Sequence[Column] = (),
    dates: Sequence[str] = (),
    by: str | None = None,
    where: str | None = None,
) -> pd.DataFrame:
    """Read past loans with their outcomes and any weights. Text among numbers is an error.

    The `optional` columns, the `dates` and `by` may be absent, unless a rule uses them.
    """
    schema, used = book.schema, book.used_columns
    optional_names = {column.name for column in optional}
    wanted = Wanted(
        [*optional, *used_columns_of(book)],
        target=schema.target if schema.target.is_observed else None,
        numbers=[schema.weight] if schema.weight else [],
        optional={*optional_names, *dates, *([by] if by else []), DRAWN_WEIGHT}.difference(used),
        dates=dates,
        by=by,
        strict=True,
        drops_non_data=True,
    )
    return read_rows(path, book, wanted, read_options, where).reset_index(drop=True)


def read_for_books(
    path: Path,
    books: Sequence[RuleBook],
    read_options: Mapping[str, Any],
    *,
    extra_columns: Sequence[Column] = (),
    by: str | None = None,
    where: str | None = None,
) -> Iterator[pd.DataFrame]:
    """Read applicants a part at a time, as `score` does, with the columns that any book uses.

    The last book's outcomes, weights and amounts are read too, if the file has them.
    """
    columns = {column.name: column for column in extra_columns}
    for book in books:
        for column in used_columns_of(book):
            # A column that several books use is read with the levels of them all.
            earlier = columns.get(column.name, column)
            columns[column.name] = column.naming(earlier.known_levels)
    schema = books[-1].schema
    summed = (schema.weight, *schema.money_columns)
    numbers = [name for name in summed if name and name not in columns]
    wanted = Wanted(
        list(columns.values()),
        target=schema.target if schema.target.is_observed else None,
        numbers=numbers,
        optional=[schema.target.name, *numbers],
        by=by,
        drops_non_data=True,
    )
    return read_parts(path, books[-1], wanted, read_options, where)
