"""Users' files read for an existing book, and tables written back in the same manner."""

import gzip
import io
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit.errors import RulekitError
from rulekit.reading import FileTable, read_for_schema
from rulekit.rules import RuleBook
from rulekit.schema import Column

SUFFIXES = (".csv", ".tsv", ".txt", ".csv.gz", ".xlsx", ".parquet")


def read_applicants(path: Path, book: RuleBook, reading: Mapping[str, Any]) -> FileTable:
    """Text in a number cell stays, for the book to refer that row."""
    columns = [book.schema[name] for name in book.used_columns]
    return read_for_schema(path, columns, strict=False, **reading)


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
    return read_for_schema(
        path,
        [*optional, *(schema[name] for name in used)],
        target=schema.target if schema.target.is_observed else None,
        numbers=[schema.weight] if schema.weight else [],
        optional={*(column.name for column in optional), *dates}.difference(used),
        dates=dates,
        strict=True,
        **reading,
    ).values


def read_for_books(
    path: Path,
    books: Sequence[RuleBook],
    reading: Mapping[str, Any],
    more: Sequence[Column] = (),
    dates: Sequence[str] = (),
) -> pd.DataFrame:
    """Applicants as `score` reads them, with any outcomes and weights of the last book."""
    columns = {column.name: column for column in more}
    for column in (book.schema[name] for book in books for name in book.used_columns):
        known = columns.get(column.name, column)
        columns[column.name] = replace(
            column, levels=tuple(dict.fromkeys([*column.levels, *known.levels]))
        )
    schema = books[-1].schema
    weight = [schema.weight] if schema.weight else []
    return read_for_schema(
        path,
        list(columns.values()),
        target=schema.target if schema.target.is_observed else None,
        numbers=weight,
        optional=[schema.target.name, *weight],
        dates=dates,
        strict=False,
        **reading,
    ).values


def table_suffix(path: Path) -> str:
    for suffix in SUFFIXES:
        if path.name.lower().endswith(suffix):
            return suffix
    raise RulekitError(f"{path}: the name must end in one of {', '.join(SUFFIXES)}.")


def table_bytes(source: FileTable, added: pd.DataFrame, suffix: str) -> bytes:
    """The file's own cells unchanged, and then the added columns."""
    if suffix == ".xlsx":
        from rulekit.export.excel.data import render_table

        return render_table(pd.concat([source.cells, added], axis=1))
    if suffix == ".parquet":
        return _parquet(pd.concat([source.cells, added], axis=1))
    delimiter = "\t" if suffix == ".tsv" else source.delimiter
    guarded = added.apply(_never_a_formula) if len(added) else added
    text = pd.concat([source.cells, guarded], axis=1).to_csv(
        index=False, sep=delimiter, decimal=source.decimal, lineterminator="\n"
    )
    return gzip.compress(text.encode(), 6, mtime=0) if suffix == ".csv.gz" else text.encode()


def _never_a_formula(column: pd.Series) -> pd.Series:
    """A spreadsheet would run text that starts like a formula."""
    if pd.api.types.is_numeric_dtype(column.dtype):
        return column
    risky = [each for each in column.unique() if str(each).startswith(tuple("=+-@\t\r"))]
    return column.replace({each: f"'{each}" for each in risky})


def _parquet(table: pd.DataFrame) -> bytes:
    try:
        table.to_parquet(buffer := io.BytesIO(), index=False)
    except ImportError as error:
        raise RulekitError("Parquet needs pyarrow: install rulekit-risk[parquet].") from error
    except (ValueError, TypeError) as error:
        raise RulekitError(f"Parquet cannot hold this table ({error}). Write a .csv.") from error
    return buffer.getvalue()
