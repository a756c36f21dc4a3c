"""The Fields sheet, read back into a schema."""

from dataclasses import replace

from rulekit._utils.values import NUMERAL, spell
from rulekit.io.workbook.cells import Cell, Mistakes, Row
from rulekit.io.workbook.grammar import Words, escape, fields_of, split, squeeze, unescape
from rulekit.rules import RuleBook
from rulekit.schema import Column


def by_word(words: Words, group: str) -> dict[str, str]:
    return {word: key for key, word in words[group].items()}


def read_fields(
    rows: list[Row], base: RuleBook, words: Words, mistakes: Mistakes
) -> dict[str, Column]:
    """By name. What the sheet does not show of a column stays as it was."""
    written = {squeeze(column.name): column for column in fields_of(base)}
    found: dict[str, Column] = {}
    for row in rows:
        old = written.get(row["name"].text)
        name = old.name if old else row["name"].text
        kind = mistakes.choice(row["kind"], by_word(words, "kind"), "kind")
        if not name:
            mistakes.add(row["name"], "the field needs its name, as the data spells it.")
        elif name in found or name == base.schema.target.name:
            mistakes.add(row["name"], f'"{name}" is the outcome, or is listed twice.')
        elif kind:
            column = Column(name, "number" if kind == "number" else "category")
            found[name] = _column(row, old if old and old.kind == kind else column, words, mistakes)
    return found


def _column(row: Row, column: Column, words: Words, mistakes: Mistakes) -> Column:
    if row["label"].text != squeeze(column.label):
        column = replace(column, label=row["label"].text)
    if column.kind == "number":
        special, unseen = (_codes(row[key], mistakes) for key in ("known", "unseen"))
        if set(special) & set(unseen):
            mistakes.add(row["unseen"], "a code cannot be in both lists.")
        return replace(column, special=special, unseen_codes=unseen)
    known = {escape(level): level for level in column.levels}
    items = dict.fromkeys(split(row["known"].text))
    levels = tuple(known.get(item, unescape(item)) for item in items)
    cell = row["pooled"]
    pooled = bool(cell.text) and mistakes.choice(cell, by_word(words, "pooled"), "choice") == "yes"
    if not (levels or pooled):
        mistakes.add(row["known"], "list the field's levels, with ; between them.")
    spellings = tuple((a, b) for a, b in column.spellings if b in levels and a not in levels)
    return replace(column, levels=levels, pooled=pooled, spellings=spellings)


def _codes(cell: Cell, mistakes: Mistakes) -> tuple[float, ...]:
    items = split(cell.text)
    for item in items:
        if not NUMERAL.fullmatch(item) or spell(float(item)) != item:
            mistakes.add(cell, f'"{item}" is not a code. Write plain numbers, such as -9; 999.')
            return ()
    return tuple(sorted(set(map(float, items))))
