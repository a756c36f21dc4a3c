"""This module applies --where to the files that a book is run on, and says which rows count."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.values import named_columns
from rulekit._utils.weights import one_row_per_loan
from rulekit.errors import RulekitError, warn
from rulekit.export.blocks import Page
from rulekit.io.tables import ReadOptions, Wanted, parts_for_schema
from rulekit.io.tables.for_schema import choose_position, convert_for_schema
from rulekit.io.tables.formats import read_grid
from rulekit.io.tables.inference import ColumnConverter
from rulekit.io.tables.names import column_names, find_columns
from rulekit.learning.infer_schema import infer_target
from rulekit.learning.notes import label_notes
from rulekit.learning.settings import Settings
from rulekit.learning.written_rules import rows_where
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import counted

# These settings of a book bear on what a condition means.
_COLUMN_SETTINGS = ("categorical", "numeric", "ordered", "special", "derive")


def read_rows(
    path: Path, book: RuleBook, wanted: Wanted, read_options: Mapping[str, Any], where: str | None
) -> pd.DataFrame:
    """Read the rows for which `where`, if any, is true. Each keeps its position as its index.

    The condition's columns are read as `build` reads them, so that it chooses the same rows.
    """
    options = ReadOptions(**read_options)
    grid = read_grid(path, options, lambda _header: True, drops_non_data=wanted.drops_non_data)
    table = convert_for_schema(grid, wanted, options).values
    if not where:
        return table
    record = book.provenance.settings
    given = {name: record[name] for name in _COLUMN_SETTINGS if name in record}
    settings = Settings.of({"target": book.schema.target.name, **given})
    converter = ColumnConverter(grid, options)

    def cells_of(name: str) -> pd.Series:
        position = choose_position(grid, name, find_columns(grid, [name], "for --where")[name])
        cells = grid.column(position, name)
        if words := list(dict(settings.words_of(name))):
            cells = converter.to_numbers_and_words(cells, words, name in settings.special)
        elif name in settings.numeric:
            cells = converter.to_numbers(cells)
        elif name in (*settings.categorical, *settings.ordered, *grid.coded_columns):
            cells = converter.to_category(cells)
        else:
            cells = converter.infer(cells)
        return cells.set_axis(table.index)

    try:
        return table[rows_where(column_names(grid), cells_of, where, settings)]
    except RulekitError as error:
        raise RulekitError(
            f"{path}: --where applies to every file, and cannot be applied to this one. {error}"
        ) from error


def read_parts(
    path: Path, book: RuleBook, wanted: Wanted, read_options: Mapping[str, Any], where: str | None
) -> Iterator[pd.DataFrame]:
    """Read a file a part at a time or, since `where` must see whole columns, all at once."""
    if where:
        return iter([read_rows(path, book, wanted, read_options, where)])
    if book.provenance.where:
        warn(
            f"The book was made from only the rows where {book.provenance.where}. If {path} has "
            "others, pass --where."
        )
    return (part.values for part in parts_for_schema(path, wanted, ReadOptions(**read_options)))


def subtitle_of(files: str, where: str | None) -> str:
    return f"{files} · {_('only the rows where {condition}', condition=where)}" if where else files


def outcome_warnings(table: pd.DataFrame, settings: Settings) -> list[str]:
    """Say which labels are merged into good, and how many rows have no outcome."""
    if settings.target is None:
        return []
    labels = named_columns(table)[settings.target]
    target = infer_target(settings.target, labels, settings.bad, settings.good)
    messages = [note.text for note in label_notes(target)]
    if n_open := int((target.read(one_row_per_loan(table, settings)[labels.name]) < 0).sum()):
        message = _('Left out {rows} with no outcome in "{target}".')
        messages.append(message.format(rows=counted(n_open, "row"), target=target.name))
    return messages


def with_population(page: Page, where: str | None, warnings: list[str]) -> Page:
    """Return the page, saying which rows it counts."""
    return replace(
        page, subtitle=subtitle_of(page.subtitle, where), warnings=[*warnings, *page.warnings]
    )
