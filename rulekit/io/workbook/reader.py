"""Read a workbook back as a book, with whatever was edited in it."""

import warnings
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from rulekit._utils.values import fold, printable
from rulekit.errors import RulekitError, RulekitWarning
from rulekit.io.book_json import from_json
from rulekit.io.revision import revise
from rulekit.io.workbook import record
from rulekit.io.workbook.cells import Cell, Mistakes, WorkbookFile
from rulekit.io.workbook.fields import read_fields, updated_schema
from rulekit.io.workbook.grammar import Words, trim, vocabulary
from rulekit.io.workbook.rules import RuleReader
from rulekit.rules import RuleBook


def read_workbook(path: Path) -> RuleBook:
    try:
        with closing(WorkbookFile(path)) as file:
            _original, edited = _read_books(file)
    except RulekitError as error:
        raise RulekitError(f"{path}: {error}") from error
    return edited


def read_record(file: WorkbookFile) -> record.Record:
    return record.from_cells([row[0].raw for row in file.read_rows(record.SHEET)])


def has_edits(path: Path) -> bool:
    """Tell whether the book in a rule book's workbook was edited, even if wrongly."""
    try:
        with closing(WorkbookFile(path)) as file, warnings.catch_warnings():
            warnings.simplefilter("ignore", RulekitWarning)
            original, edited = _read_books(file)
    except RulekitError:
        return True
    return original != edited


def _read_books(file: WorkbookFile) -> tuple[RuleBook, RuleBook]:
    """Give the book as it was written, and as it is now."""
    if not file.has_sheet(record.SHEET):
        raise RulekitError(
            "This is not a rule book's workbook. `rulekit build` writes one as rulebook.xlsx."
        )
    stored = read_record(file)
    original = from_json(stored.book)
    if stored.inventory is None:
        original = _with_format_1_title(original, file.workbook.properties.title)
    words = stored.words
    _check_vocabulary(words, original)

    mistakes = Mistakes()
    field_rows = file.read_table(words["sheet"]["fields"], words["fields"], mistakes)
    columns = read_fields(field_rows, original, words, mistakes, stored.version)
    rule_reader = RuleReader(original, updated_schema(original, columns), columns, words, mistakes)
    rule_reader.read(file.read_table(words["sheet"]["edit"], words["edit"], mistakes))
    signoff = _read_signoff(file, original, words)
    _check_rules_sheet(file, stored, mistakes)
    mistakes.raise_if_any()
    return original, revise(original, rule_reader.draft_book(), signoff)


def _with_format_1_title(book: RuleBook, title: str | None) -> RuleBook:
    """Format 1 kept the title only in the workbook's properties, even if it was the usual one."""
    target = printable(book.schema.target.name)
    is_usual = title in (f"Rule book for {target}", f"{target} 规则集")
    return replace(book, title=title) if title and not is_usual else book


def _check_vocabulary(words: Words, book: RuleBook) -> None:
    """Refuse a stored vocabulary that lacks a word that the book needs."""
    for group, needed in vocabulary(book).items():
        # A workbook of format 1 has no column for the sides of an OR.
        if needed.keys() - words.get(group, {}).keys() - {"side"}:
            raise RulekitError(f'The hidden sheet "{record.SHEET}" is damaged.')


def _read_signoff(file: WorkbookFile, original: RuleBook, words: Words) -> dict[str, str]:
    key_by_title = {fold(title): key for key, title in words["signoff"].items()}
    signoff = dict(original.signoff)
    for title, cell, *_ in file.read_rows(words["sheet"]["signoff"]):
        key = key_by_title.get(fold(title.text))
        if key and cell.raw != printable(signoff.get(key, "")):
            signoff[key] = cell.raw.strip()
    return {key: value for key, value in signoff.items() if value}


def _check_rules_sheet(file: WorkbookFile, stored: record.Record, mistakes: Mistakes) -> None:
    """Note each row of the Rules sheet that was typed over, which would otherwise be ignored."""
    sheet_names = stored.words["sheet"]
    if not file.has_sheet(sheet_names["rules"]):
        return
    rows = [row[: record.DIGESTED_COLUMNS] for row in file.read_rows(sheet_names["rules"])]
    digests = {trim(rule_id): digest for rule_id, digest in stored.shown.items()}
    for row in _rows_below_header(rows, first_title=stored.words["edit"]["id"]):
        if not any(cell.text for cell in row):
            continue
        if digests.get(row[0].text) != record.row_digest(cell.raw for cell in row):
            mistakes.add(
                row[0],
                "this row was changed, but the sheet is only a printout. Undo that, and make the "
                f'change on "{sheet_names["edit"]}".',
            )


def _rows_below_header(rows: list[list[Cell]], first_title: str) -> list[list[Cell]]:
    for index, row in enumerate(rows):
        # In Chinese the sheet's title is the same word, but it stands alone in its row.
        if fold(row[0].text) == fold(first_title) and row[1].text:
            return rows[index + 1 :]
    return []
