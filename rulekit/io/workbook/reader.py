"""Read a workbook back as a book, with whatever was edited in it."""

from contextlib import closing
from dataclasses import replace
from pathlib import Path

from rulekit._utils.values import fold, printable
from rulekit.errors import RulekitError
from rulekit.io.book_json import from_json
from rulekit.io.workbook import record
from rulekit.io.workbook.cells import Cell, Mistakes, WorkbookFile
from rulekit.io.workbook.cuts import CutReader
from rulekit.io.workbook.fields import read_fields, updated_schema
from rulekit.io.workbook.grammar import ADDED_IN_FORMAT_2, ADDED_LATER, Words, trim, vocabulary
from rulekit.io.workbook.loan_terms import TermReader
from rulekit.io.workbook.reason_codes import read_reason_codes
from rulekit.io.workbook.rules import RuleReader
from rulekit.io.workbook.tables import find_table
from rulekit.learning.revision import revise
from rulekit.model.conditions import Interval, accepted_numbers
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import accepted_words, describe


def read_workbook(path: Path) -> tuple[RuleBook, RuleBook]:
    """Give the book as it was written, and as it is now."""
    try:
        with closing(WorkbookFile(path)) as file:
            return _read_books(file)
    except RulekitError as error:
        raise RulekitError(f"{path}: {error}") from error


def read_unedited(path: Path) -> RuleBook:
    with closing(WorkbookFile(path)) as file:
        return from_json(_read_record(file).book)


def _read_record(file: WorkbookFile) -> record.Record:
    return record.from_cells([row[0].raw for row in file.read_rows(record.SHEET)])


def _read_books(file: WorkbookFile) -> tuple[RuleBook, RuleBook]:
    if not file.has_sheet(record.SHEET):
        raise RulekitError(
            "This is not a rule book's workbook. `rulekit build` writes one as rulebook.xlsx."
        )
    stored = _read_record(file)
    original = from_json(stored.book)
    if stored.version == 1:
        original = _with_format_1_title(original, file.workbook.properties.title)
    words = stored.words
    _check_vocabulary(stored, original)

    mistakes = Mistakes()
    field_table, edit_table = (find_table(file, words, key) for key in ("fields", "edit"))
    field_table.warn_of_stray_note()
    edit_table.warn_of_stray_note()
    field_rows = field_table.filled_rows(mistakes)
    columns = read_fields(field_rows, original, words, mistakes, stored.version)
    schema = updated_schema(original, columns)
    term_reader = TermReader(edit_table, original, words, mistakes)
    rule_reader = RuleReader(original, schema, columns, words, mistakes, term_reader)
    rule_reader.read(edit_table.filled_rows(mistakes, CutReader(file, words).follow))
    codes = original.reason_codes
    if "codes" in words and original.has_decisions:
        code_rows = find_table(file, words, "codes").filled_rows(mistakes)
        codes = read_reason_codes(
            code_rows, original, schema, rule_reader.rule_ids, words, mistakes
        )
    signoff = _read_signoff(file, original, words)
    _check_rules_sheet(file, stored, original, mistakes)
    mistakes.raise_if_any()
    draft = rule_reader.draft_book(codes)
    _refuse_cuts_off_scale(original, draft)
    return original, revise(original, draft, signoff)


def _refuse_cuts_off_scale(original: RuleBook, draft: RuleBook) -> None:
    """Refuse a typed cut that no accepted number reaches, such as 31 for 31%."""
    as_written = {each for rule in original.all_rules for each in rule.all_conditions}
    for rule in draft.all_rules:
        for condition in set(rule.all_conditions) - as_written:
            column = draft.schema_for(rule)[condition.column]
            if not (isinstance(condition, Interval) and column.accepted_range):
                continue
            if condition.has_numbers and not (condition & accepted_numbers(column)).has_numbers:
                raise RulekitError(
                    f"{rule.id} applies if {describe(condition, column)}, but the book accepts "
                    f"only {accepted_words(column)}. Correct the cut, or widen the range on Fields."
                )


def _with_format_1_title(book: RuleBook, title: str | None) -> RuleBook:
    """Format 1 kept the title only in the workbook's properties, even if it was the usual one."""
    target = printable(book.schema.target.name)
    is_usual = title in (f"Rule book for {target}", f"{target} 规则集")
    return replace(book, title=title) if title and not is_usual else book


def _check_vocabulary(stored: record.Record, book: RuleBook) -> None:
    """Refuse a stored vocabulary that lacks a word that the book needs."""
    for group, needed in vocabulary(book).items():
        if stored.version == 1 and group in ADDED_IN_FORMAT_2 and group not in stored.words:
            continue
        if needed.keys() - stored.words.get(group, {}).keys() - ADDED_LATER.get(group, set()):
            raise RulekitError(f'The hidden sheet "{record.SHEET}" is damaged.')


def _read_signoff(file: WorkbookFile, original: RuleBook, words: Words) -> dict[str, str]:
    key_by_title = {fold(title): key for key, title in words["signoff"].items()}
    signoff = dict(original.signoff)
    for title, cell, *_ in file.read_rows(words["sheet"]["signoff"]):
        key = key_by_title.get(fold(title.text))
        if key and cell.raw != printable(signoff.get(key, "")):
            signoff[key] = cell.raw.strip()
    return {key: value for key, value in signoff.items() if value}


def _check_rules_sheet(
    file: WorkbookFile, stored: record.Record, original: RuleBook, mistakes: Mistakes
) -> None:
    """Note each row of the Rules sheet that was typed over, which would otherwise be ignored."""
    sheet_names = stored.words["sheet"]
    if not file.has_sheet(sheet_names["rules"]):
        return
    n_columns = record.count_digested_columns(original)
    rows = [row[:n_columns] for row in file.read_rows(sheet_names["rules"])]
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
