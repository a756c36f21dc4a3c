"""Read the Fields sheet back: the columns of the schema, and the reason codes."""

import re
from collections.abc import Collection
from dataclasses import replace
from typing import cast

from rulekit._utils.values import NUMERAL, spell
from rulekit.errors import RulekitError
from rulekit.io.workbook.cells import Cell, Row
from rulekit.io.workbook.grammar import Words, escape, fields_of, split_items, trim, unescape
from rulekit.io.workbook.record import Record
from rulekit.model.reason_codes import ReasonCode, When, check_reason_codes
from rulekit.model.schema import NO_LIMITS, Column, Schema, word_code
from rulekit.scoring.rule_book import RuleBook


def read_fields(rows: list[Row], record: Record) -> dict[str, Column]:
    """Give the columns by name. Whatever the sheet does not show of a column stays as it was."""
    written = {trim(column.name): column for column in fields_of(record.book)}
    columns: dict[str, Column] = {}
    for row in rows:
        old = written.get(row["name"].text)
        name = old.name if old else row["name"].text
        kind = row["kind"].choose(record.words["kind"], "kind")
        if not name:
            row["name"].refuse("the field needs its name, as the data spells it.")
        elif name in columns or name == record.book.schema.target.name:
            row["name"].refuse(f'"{name}" is the outcome, or is listed twice.')
        elif kind:
            new = Column(name, "number" if kind == "number" else "category")
            column = _read_column(row, old if old and old.kind == kind else None, new, record.words)
            is_opened = column.pooled and not (old and old.pooled)
            if is_opened and record.screens_opened_fields:
                column = replace(column, screened=True)
            columns[name] = column
    return columns


def _read_column(row: Row, old: Column | None, new: Column, words: Words) -> Column:
    """Fill in the `old` column from its row or, if there is none, the `new` one."""
    column = old or new
    if row["label"].text != trim(column.label):
        column = replace(column, label=row["label"].text)
    if column.kind == "number":
        return _with_range(_with_codes(column, row), row)
    column = _with_levels(column, row, words)
    # An unused column whose levels were all rare is written with none.
    was_written_empty = old and not (old.levels or old.pooled)
    if not (column.known_levels or column.pooled or was_written_empty):
        row["known"].refuse("list the field's levels, with ; between them.")
    return column


def _with_codes(column: Column, row: Row) -> Column:
    items = list(map(unescape, split_items(row["known"].text)))
    # A new item with a digit in it is more likely a mistyped list, such as "-9, 999".
    is_word = {item: item in dict(column.words) or not re.search(r"\d", item) for item in items}
    words = tuple((item, word_code(item)) for item in sorted(is_word) if is_word[item])
    numbers = _read_codes(row["known"], [item for item in items if not is_word[item]])
    special = tuple(sorted({*numbers, *dict(words).values()}))
    unseen = _read_codes(row["unseen"], split_items(row["unseen"].text))
    if set(special) & set(unseen):
        row["unseen"].refuse("a code cannot be in both lists.")
    return replace(column, special=special, words=words, unseen_codes=unseen)


def _with_range(column: Column, row: Row) -> Column:
    for cell in (row["low"], row["high"]):
        if cell.text and cell.number is None:
            cell.refuse(f'"{cell.text}" is not a number. Leave the cell empty for no limit.')
    limits = low, high = row["low"].number, row["high"].number
    if low is not None and high is not None and low > high:
        row["high"].refuse("the highest accepted number is under the lowest.")
        return column
    is_unchanged = limits == (column.accepted_range or NO_LIMITS)
    return column if is_unchanged else replace(column, accepted_range=limits)


def _read_codes(cell: Cell, items: list[str]) -> tuple[float, ...]:
    for item in items:
        if not NUMERAL.fullmatch(item) or spell(float(item)) != item:
            cell.refuse(f'"{item}" is not a code. Write plain numbers, such as -9; 999.')
            return ()
    return tuple(sorted({float(item) for item in items}))


def _with_levels(column: Column, row: Row, words: Words) -> Column:
    # Escaping loses the characters that a cell cannot hold, so an old level is looked up.
    old_levels = {escape(level): level for level in column.levels}
    items = dict.fromkeys(split_items(row["known"].text))
    levels = tuple(old_levels.get(item, unescape(item)) for item in items)
    pooled = bool(row["pooled"].text) and row["pooled"].choose(words["pooled"], "choice") == "yes"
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


def read_reason_codes(
    rows: list[Row], record: Record, schema: Schema, rule_ids: Collection[str]
) -> tuple[ReasonCode, ...]:
    """Give the codes in their old order, and then the new ones, so that sorting is no edit."""
    old_codes = {code.key: code for code in record.book.reason_codes}
    # A code may be for a column or a rule that the book has lost, but a new one may not.
    columns = [column.name for column in (*schema.columns, *schema.spare)]
    columns += [code.column for code in old_codes.values() if code.column]
    rules = [*rule_ids, *(code.rule for code in old_codes.values() if code.rule)]
    codes: list[ReasonCode] = []
    for row in rows:
        when = row["when"].text and row["when"].choose(record.words["when"], "choice")
        code = ReasonCode(
            column=_read_name(row["column"], columns, "field"),
            rule=_read_name(row["rule"], rules, "rule"),
            when=cast(When, when or "any"),
            code=row["code"].text,
            text=row["text"].text,
        )
        old = old_codes.get(code.key)
        if old and (trim(old.code), trim(old.text)) == (code.code, code.text):
            code = old
        if any(cell.address in cell.mistakes for cell in row.values()):
            continue
        try:
            check_reason_codes((*codes, code), schema)
        except RulekitError as error:
            row["code"].refuse(str(error))
        else:
            codes.append(code)
    places = {key: place for place, key in enumerate(old_codes)}
    return tuple(sorted(codes, key=lambda code: places.get(code.key, len(places))))


def _read_name(cell: Cell, names: list[str], noun: str) -> str:
    """Give the name that a cell spells, or "" if it is empty or a mistake."""
    if not cell.text:
        return ""
    return cell.choose({name: name for name in names}, noun) or ""
