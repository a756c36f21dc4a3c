"""Users' files read for an existing book."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit._utils.weights import DRAWN_WEIGHT
from rulekit.io.tables import FileTable, ReadOptions, Wanted, parts_for_schema, read_for_schema
from rulekit.rules import RuleBook
from rulekit.schema import Column


def applicants_in_parts(
    path: Path, book: RuleBook, reading: Mapping[str, Any]
) -> Iterator[FileTable]:
    """Text in a number cell stays, for the book to refer that row."""
    wanted = Wanted([book.schema[name] for name in book.used_columns])
    return parts_for_schema(path, wanted, ReadOptions(**reading))


def inputs_of(book: RuleBook) -> list[Column]:
    """Every column that the book was learned from, and any that its report reads."""
    guide, schema = book.provenance.guide, book.schema
    spare = {each.name: each for each in schema.spare}
    protected = [
        spare.get(name, Column(name, "category"))
        for name in book.provenance.settings.get("protected", ())
    ]
    exposure = [Column(schema.exposure, "number")] if schema.exposure else []
    scores = [Column(guide.name, "number")] if guide and guide.kind == "column" else []
    return [*exposure, *schema.columns, *protected, *scores]


def read_sample(
    path: Path,
    book: RuleBook,
    reading: Mapping[str, Any],
    optional: Sequence[Column] = (),
    dates: Sequence[str] = (),
) -> pd.DataFrame:
    """Past loans with their outcomes and any weights. `optional` and `dates` may be absent."""
    schema, used = book.schema, book.used_columns
    wanted = Wanted(
        [*optional, *(schema[name] for name in used)],
        target=schema.target if schema.target.is_observed else None,
        numbers=[schema.weight] if schema.weight else [],
        optional={*(column.name for column in optional), *dates, DRAWN_WEIGHT}.difference(used),
        dates=dates,
        strict=True,
    )
    return read_for_schema(path, wanted, ReadOptions(**reading)).values


def read_for_books(
    path: Path,
    books: Sequence[RuleBook],
    reading: Mapping[str, Any],
    more: Sequence[Column] = (),
    dates: Sequence[str] = (),
) -> Iterator[pd.DataFrame]:
    """Applicants in parts as `score` reads them, with the last book's outcomes and weights."""
    columns = {column.name: column for column in more}
    for column in (book.schema[name] for book in books for name in book.used_columns):
        known = columns.get(column.name, column)
        columns[column.name] = replace(
            column, levels=tuple(dict.fromkeys([*column.levels, *known.levels]))
        )
    schema = books[-1].schema
    weight = [schema.weight] if schema.weight else []
    wanted = Wanted(
        list(columns.values()),
        target=schema.target if schema.target.is_observed else None,
        numbers=weight,
        optional=[schema.target.name, *weight],
        dates=dates,
    )
    return (part.values for part in parts_for_schema(path, wanted, ReadOptions(**reading)))
