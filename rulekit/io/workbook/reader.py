"""A workbook read back as a book, with whatever was edited in it."""

import warnings
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from rulekit._utils.values import fold, printable
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.io.book_json import from_json
from rulekit.io.revision import revise
from rulekit.io.workbook import record
from rulekit.io.workbook.cells import Mistakes, Sheets
from rulekit.io.workbook.fields import read_fields
from rulekit.io.workbook.grammar import Words, fields_of, squeeze, vocabulary
from rulekit.io.workbook.lines import RuleReader
from rulekit.rules import RuleBook
from rulekit.schema import Column, Schema

_SHOWN_COLUMNS = 4


def read_workbook(path: Path) -> RuleBook:
    try:
        with closing(Sheets(path)) as sheets:
            return _read(sheets)[1]
    except RulekitError as error:
        raise RulekitError(f"{path}: {error}") from error


def has_edits(path: Path) -> bool:
    """Also true of edits with mistakes, and false of a file that is no rule book."""
    is_ours = False
    try:
        with closing(Sheets(path)) as sheets, warnings.catch_warnings():
            warnings.simplefilter("ignore", RulekitWarning)
            is_ours = record.SHEET in sheets
            written, edited = _read(sheets)
    except RulekitError:
        return is_ours
    return written != edited


def _read(sheets: Sheets) -> tuple[RuleBook, RuleBook]:
    """The book as it was written, and as it is now."""
    if record.SHEET not in sheets:
        raise RulekitError(
            "This is not a rule book's workbook. `rulekit build` writes one as rulebook.xlsx."
        )
    stored = record.from_cells([row[0].raw for row in sheets.rows(record.SHEET)])
    base, words, mistakes = from_json(stored.book), stored.words, Mistakes()
    if any(
        not keys.keys() <= words.get(group, {}).keys() for group, keys in vocabulary(base).items()
    ):
        raise RulekitError(f'The hidden sheet "{record.SHEET}" is damaged.')
    names = words["sheet"]
    columns = read_fields(
        sheets.table(names["fields"], words["fields"], mistakes), base, words, mistakes
    )
    schema = _schema(base, columns)
    reader = RuleReader(base, schema, columns, words, mistakes)
    reader.read(sheets.table(names["edit"], words["edit"], mistakes))
    signoff = _signoff(sheets, base, words)
    _refuse_overtyping(sheets, stored, mistakes)
    mistakes.raise_any()
    return base, revise(base, replace(reader.draft(), signoff=signoff))


def _schema(base: RuleBook, read: dict[str, Column]) -> Schema:
    written = {column.name: column for column in fields_of(base)}

    def now(column: Column) -> Column:
        found = read.get(column.name, written[column.name])
        return column if found == written[column.name] else found

    added = [column for name, column in read.items() if name not in written]
    schema = base.schema
    return replace(
        schema, columns=tuple(map(now, schema.columns)), spare=(*map(now, schema.spare), *added)
    )


def _signoff(sheets: Sheets, base: RuleBook, words: Words) -> dict[str, str]:
    keys = {fold(title): key for key, title in words["signoff"].items()}
    found = dict(base.signoff)
    for label, cell, *_ in sheets.rows(words["sheet"]["signoff"]):
        if (key := keys.get(fold(label.text))) and cell.raw != printable(found.get(key, "")):
            found[key] = cell.raw.strip()
    return {key: value for key, value in found.items() if value}


def _refuse_overtyping(sheets: Sheets, stored: record.Record, mistakes: Mistakes) -> None:
    """An edit made on the wrong sheet would otherwise be ignored without a word."""
    names = stored.words["sheet"]
    if names["rules"] not in sheets:
        return
    rows = [row[:_SHOWN_COLUMNS] for row in sheets.rows(names["rules"])]
    heading = fold(stored.words["edit"]["id"])
    # In Chinese the sheet's title is the same word, but it stands alone in its row.
    tops = (i for i, row in enumerate(rows) if fold(row[0].text) == heading and row[1].text)
    top = next(tops, len(rows))
    digests = {squeeze(name): digest for name, digest in stored.shown.items()}
    for row in rows[top + 1 :]:
        if any(cell.text for cell in row) and digests.get(row[0].text) != record.row_digest(
            cell.raw for cell in row
        ):
            mistakes.add(
                row[0],
                "this row was changed, but the sheet is only a printout. Undo that, and make the "
                f'change on "{names["edit"]}".',
            )
