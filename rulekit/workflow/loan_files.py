"""This module reads files of loans, to learn from or for an existing book, and applies `where`."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from rulekit._utils.progress import step
from rulekit._utils.values import named_columns
from rulekit._utils.weights import DRAWN_WEIGHT, one_row_per_loan
from rulekit.analysis.holdout import Holdout, hold_out
from rulekit.book.column_styles import Styles, used_columns_of
from rulekit.errors import RulekitError, warn
from rulekit.io.tables import ReadOptions, Wanted, parts_for_schema
from rulekit.io.tables.for_schema import convert_for_schema
from rulekit.io.tables.formats import read_grid
from rulekit.io.tables.inference import ColumnConverter, Declared
from rulekit.io.tables.table import read_with_styles
from rulekit.learning.customers import customer_column, recorded_group
from rulekit.learning.cutoffs import limits_of
from rulekit.learning.infer_schema import infer_target
from rulekit.learning.sensitive import protected_columns
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import rows_where
from rulekit.model.ages import Ages
from rulekit.model.counts import TEST
from rulekit.model.periods import rows_by_group
from rulekit.model.provenance import HoldoutRecipe
from rulekit.model.schema import Column, Label
from rulekit.scoring.rule_book import RuleBook
from rulekit.workflow.job import Job, Source

# These settings of a book bear on what a condition means.
_COLUMN_SETTINGS = ("categorical", "numeric", "ordered", "special", "derive")


@contextlib.contextmanager
def name_file_in_errors(source: Source) -> Iterator[None]:
    """Put a file's path before the message of any RulekitError, for code that sees only a table."""
    try:
        yield
    except RulekitError as error:
        if not isinstance(source, Path) or str(error).startswith(str(source)):
            raise
        raise RulekitError(f"{source}: {error}") from error


def read_loans(job: Job, source: Source) -> tuple[pd.DataFrame, Styles]:
    """Read past loans, and keep those for which the job's `where`, if any, is true.

    The way in which each column was written is returned too.
    """
    styles: Styles = {}
    if isinstance(source, Path):
        step(f"Reading {source}")
        dates = [job.split_by] if job.split_by and source is job.data else []
        dates += [job.settings.booked_on] if job.settings.booked_on else []
        by = [job.by] if job.by and source is job.data else []
        declared = Declared(dates=dates, by=by, **job.settings.for_reading())
        table, styles = read_with_styles(source, job.reading, declared)
    else:
        table = source
    if job.where:
        with name_file_in_errors(source):
            is_kept = rows_where(list(table.columns), table.__getitem__, job.where, job.settings)
        table = table[is_kept].reset_index(drop=True)
    return table, styles


def read_and_split(job: Job, *, draws_all: bool = False) -> tuple[Job, Holdout, Styles]:
    """Read the job's loans, and keep back a hold-out unless `test` takes its place.

    The job is returned too, with every column's name spelt as it is in the file.
    """
    table, styles = read_loans(job, job.data)
    job = job.match_columns(list(table.columns))
    with name_file_in_errors(job.data):
        table = job.settings.ages.mature_loans(table).reset_index(drop=True)
        if job.by:
            rows_by_group(table, job.by)  # too many segments are refused before learning
        if job.test is not None or not job.holdout:
            return job, Holdout(table), styles
        job = job.grouped_by(customer_column(named_columns(table), job.settings))
        split = hold_out(
            one_row_per_loan(table, job.settings),
            job.settings.target,
            share=job.holdout,
            seed=job.settings.seed,
            by=job.split_by,
            undecided=undecided_labels(table, job.settings),
            group=job.settings.group_column,
            draws_all=draws_all,
        )
    return job, split, styles


def record_holdout(book: RuleBook, recipe: HoldoutRecipe | None) -> RuleBook:
    """Record how the book's hold-out, if it has one, was chosen. With no recipe it was a file."""
    if TEST not in book.samples:
        return book
    origin = recipe.origin if recipe else "file"
    return replace(
        book,
        samples={**book.samples, TEST: replace(book.samples[TEST], origin=origin)},
        provenance=replace(book.provenance, holdout=recipe),
    )


def undecided_labels(table: pd.DataFrame, settings: Settings) -> tuple[Label, ...]:
    """Give the labels that are neither good nor bad."""
    labels = named_columns(table).get(settings.target or "")
    if labels is None or settings.good is None:
        return ()
    return infer_target(str(settings.target), labels, settings.bad, settings.good).undecided


def read_sample(
    source: Source,
    book: RuleBook,
    reading: ReadOptions,
    *,
    dates: Sequence[str] = (),
    segments: Sequence[str] = (),
    by: str | None,
    where: str | None,
) -> pd.DataFrame:
    """Read past loans with their outcomes and any weights. Text among numbers is an error.

    The `dates`, `by` and the book's other columns may be absent, unless a rule uses them.
    """
    schema, inputs, ages = book.schema, input_columns(book), Ages.of(book.provenance.settings)
    inputs += [Column(ages.months_on_book, "number")] if ages.months_on_book else []
    dates = [*dates, ages.booked_on] if ages.booked_on else dates
    limited = {*segments, *(limit.column for limit in limits_of(book) if limit.column)}
    unread = limited - {*(column.name for column in inputs), *book.columns_in_use, *dates, by}
    inputs += [Column(name, "category") for name in sorted(unread)]
    optional = {*(column.name for column in inputs), *dates, *([by] if by else []), DRAWN_WEIGHT}
    wanted = Wanted(
        [*inputs, *used_columns_of(book)],
        target=schema.target if schema.target.is_observed else None,
        numbers=[schema.weight] if schema.weight else [],
        optional=optional.difference(book.used_columns),
        dates=dates,
        by=by,
        strict=True,
        drops_non_data=True,
    )
    return ages.as_learned(_read_rows(source, book, wanted, reading, where)).reset_index(drop=True)


def read_rejects(
    source: Source, book: RuleBook, reading: ReadOptions, where: str | None
) -> pd.DataFrame:
    """Read past rejects as `score` would read them, with any weights."""
    weight = [book.schema.weight] if book.schema.weight else []
    wanted = Wanted(used_columns_of(book), numbers=weight, optional=weight, drops_non_data=True)
    reading = replace(reading, trust_units=True)  # rejects may lie far from the loans granted
    return _read_rows(source, book, wanted, reading, where).reset_index(drop=True)


def read_for_books(
    path: Path,
    books: Sequence[RuleBook],
    reading: ReadOptions,
    *,
    extra_columns: Sequence[Column] = (),
    optional: Sequence[Column] = (),
    dates: Sequence[str] = (),
    by: str | None = None,
    where: str | None = None,
) -> Iterator[pd.DataFrame]:
    """Read applicants a part at a time, as `score` does, with the columns that any book uses.

    The last book's outcomes, weights and amounts are read too if the file has them, as are the
    `optional` columns.
    """
    columns = {column.name: column for column in extra_columns}
    for book in books:
        for column in used_columns_of(book):
            # A column that several books use is read with the levels of them all.
            earlier = columns.get(column.name, column)
            columns[column.name] = column.naming(earlier.known_levels)
    schema = books[-1].schema
    spare = {column.name: column for column in optional if column.name not in columns}
    summed = (schema.weight, *schema.money_columns)
    numbers = [name for name in summed if name and name not in columns]
    wanted = Wanted(
        [*spare.values(), *columns.values()],
        target=schema.target if schema.target.is_observed else None,
        numbers=numbers,
        optional=[schema.target.name, *numbers, *spare],
        dates=dates,
        by=by,
        drops_non_data=True,
    )
    if where:  # which must see whole columns
        return iter([_read_rows(path, books[-1], wanted, reading, where)])
    if made_from := books[-1].provenance.where:
        warn(
            f"The book was made from only the rows where {made_from}. If {path} has others, pass "
            "`where=`."
        )
    return (part.values for part in parts_for_schema(path, wanted, reading))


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


def _read_rows(
    source: Source, book: RuleBook, wanted: Wanted, reading: ReadOptions, where: str | None
) -> pd.DataFrame:
    """Read the rows for which `where`, if any, is true. Each keeps its position as its index."""
    if isinstance(source, Path):
        grid = read_grid(source, reading, drops_non_data=wanted.drops_non_data)
        table = convert_for_schema(grid, wanted, reading).values
    else:
        table = source
    if not where:
        return table
    record = book.provenance.settings
    given = {name: record[name] for name in _COLUMN_SETTINGS if name in record}
    settings = Settings.of({"target": book.schema.target.name, **given})
    if not isinstance(source, Path):
        return table[rows_where(list(table.columns), table.__getitem__, where, settings)]
    # The columns are read as `build` does, so that the condition chooses the same rows.
    categorical = list(filter(grid.positions_of, (*settings.categorical, *settings.ordered)))
    numeric = list(filter(grid.positions_of, settings.numeric))
    declared = Declared(categorical, numeric, special=settings.special)
    converter = ColumnConverter(grid, reading, declared)

    def cells_of(name: str) -> pd.Series:
        grid.require([name], "for `where=`")
        return converter.convert(grid.position_of(name), name).set_axis(table.index)

    try:
        return table[rows_where(grid.names, cells_of, where, settings)]
    except RulekitError as error:
        raise RulekitError(
            f"{source}: `where=` applies to every file, and cannot be applied to this one. {error}"
        ) from error
