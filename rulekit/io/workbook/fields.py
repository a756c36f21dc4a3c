"""Read the Fields sheet back into the columns of a schema."""

import re
from dataclasses import replace

from rulekit._utils.values import NUMERAL, spell
from rulekit.io.workbook.cells import Cell, Mistakes, Row
from rulekit.io.workbook.grammar import (
    Words,
    escape,
    fields_of,
    keys_by_word,
    split_items,
    trim,
    unescape,
)
from rulekit.model.schema import NO_LIMITS, Column, Schema, word_code
from rulekit.scoring.rule_book import RuleBook


def read_fields(
    rows: list[Row], original: RuleBook, words: Words, mistakes: Mistakes, version: int
) -> dict[str, Column]:
    """Give the columns by name. Whatever the sheet does not show of a column stays as it was.

    A field that a person has opened is screened, except where the workbook's `version` is 1, whose
    own formulas have no screen.
    """
    written = {trim(column.name): column for column in fields_of(original)}
    columns: dict[str, Column] = {}
    for row in rows:
        old = written.get(row["name"].text)
        name = old.name if old else row["name"].text
        kind = mistakes.read_choice(row["kind"], keys_by_word(words, "kind"), "kind")
        if not name:
            mistakes.add(row["name"], "the field needs its name, as the data spells it.")
        elif name in columns or name == original.schema.target.name:
            mistakes.add(row["name"], f'"{name}" is the outcome, or is listed twice.')
        elif old and old.kind == kind:
            columns[name] = _update_column(old, row, words, mistakes, was_written=True)
        elif kind:
            new = Column(name, "number" if kind == "number" else "category")
            columns[name] = _update_column(new, row, words, mistakes, was_written=False)
        is_opened = name in columns and columns[name].pooled and not (old and old.pooled)
        if is_opened and version > 1:
            columns[name] = replace(columns[name], screened=True)
    return columns


def _update_column(
    column: Column, row: Row, words: Words, mistakes: Mistakes, *, was_written: bool
) -> Column:
    if row["label"].text != trim(column.label):
        column = replace(column, label=row["label"].text)
    if column.kind == "number":
        return _with_range(_with_codes(column, row, mistakes), row, mistakes)
    return _with_levels(column, row, words, mistakes, was_written)


def _with_codes(column: Column, row: Row, mistakes: Mistakes) -> Column:
    items = list(map(unescape, split_items(row["known"].text)))
    # A new item with a digit in it is more likely a mistyped list, such as "-9, 999".
    is_word = {item: item in dict(column.words) or not re.search(r"\d", item) for item in items}
    words = tuple((item, word_code(item)) for item in sorted(is_word) if is_word[item])
    numbers = _read_codes(row["known"], [item for item in items if not is_word[item]], mistakes)
    special = tuple(sorted({*numbers, *dict(words).values()}))
    unseen = _read_codes(row["unseen"], split_items(row["unseen"].text), mistakes)
    if set(special) & set(unseen):
        mistakes.add(row["unseen"], "a code cannot be in both lists.")
    return replace(column, special=special, words=words, unseen_codes=unseen)


def _with_range(column: Column, row: Row, mistakes: Mistakes) -> Column:
    """An empty cell is no limit. A workbook of format 2 has neither cell."""
    if "low" not in row:
        return column
    for cell in (row["low"], row["high"]):
        if cell.text and cell.number is None:
            mistakes.add(cell, f'"{cell.text}" is not a number. Leave the cell empty for no limit.')
    limits = low, high = row["low"].number, row["high"].number
    if low is not None and high is not None and low > high:
        mistakes.add(row["high"], "the highest accepted number is under the lowest.")
        return column
    is_unchanged = limits == (column.accepted_range or NO_LIMITS)
    return column if is_unchanged else replace(column, accepted_range=limits)


def _read_codes(cell: Cell, items: list[str], mistakes: Mistakes) -> tuple[float, ...]:
    for item in items:
        if not NUMERAL.fullmatch(item) or spell(float(item)) != item:
            mistakes.add(cell, f'"{item}" is not a code. Write plain numbers, such as -9; 999.')
            return ()
    return tuple(sorted({float(item) for item in items}))


def _with_levels(
    column: Column, row: Row, words: Words, mistakes: Mistakes, was_written: bool
) -> Column:
    # Escaping loses the characters that a cell cannot hold, so an old level is looked up.
    old_levels = {escape(level): level for level in column.levels}
    items = dict.fromkeys(split_items(row["known"].text))
    levels = tuple(old_levels.get(item, unescape(item)) for item in items)
    pooled = False
    if row["pooled"].text:
        choice = mistakes.read_choice(row["pooled"], keys_by_word(words, "pooled"), "choice")
        pooled = choice == "yes"
    # An unused column whose levels were all rare is written with none.
    is_as_written = was_written and not (column.levels or column.pooled)
    if not (levels or pooled or column.rare_levels or is_as_written):
        mistakes.add(row["known"], "list the field's levels, with ; between them.")
    # Another spelling is dropped if its level is gone, or if it is now a level of its own.
    spellings = tuple(
        (spelling, level)
        for spelling, level in column.spellings
        if level in levels and spelling not in levels
    )
    rare_levels = tuple(level for level in column.rare_levels if level not in levels)
    return replace(
        column, levels=levels, rare_levels=rare_levels, pooled=pooled, spellings=spellings
    )


def updated_schema(original: RuleBook, columns: dict[str, Column]) -> Schema:
    """Put the columns that were read into the book's schema. New ones become spare columns."""
    written = {column.name: column for column in fields_of(original)}

    def updated(column: Column) -> Column:
        # The sheet also lists levels that only a rule names, and those alone are not an edit.
        if column.name in columns and columns[column.name] != written[column.name]:
            return columns[column.name]
        return column

    schema = original.schema.with_each(updated)
    added = [column for name, column in columns.items() if name not in written]
    return replace(schema, spare=(*schema.spare, *added))
