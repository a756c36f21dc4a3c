"""Read a workbook back as a book, with whatever was edited in it."""

import itertools
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from rulekit._utils.values import fold, printable
from rulekit.book.grid import grid_of
from rulekit.errors import RulekitError
from rulekit.io.workbook.cells import Cell, Row, SheetTable, WorkbookFile
from rulekit.io.workbook.fields import read_fields, read_reason_codes, updated_schema
from rulekit.io.workbook.grammar import Words, trim
from rulekit.io.workbook.lines import cell_label, decision_names
from rulekit.io.workbook.record import SHEET, Record, count_digested_columns, from_cells, row_digest
from rulekit.io.workbook.rules import RuleReader
from rulekit.learning.revision import revise
from rulekit.model.conditions import Interval, accepted_numbers
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import accepted_words, describe

_CUT_REFERENCE = re.compile(r"=\+?\s*cut_([0-9]+)\s*", re.IGNORECASE)
_DECISION_REFERENCE = re.compile(r"=\+?\s*(decision_[0-9]+)\s*", re.IGNORECASE)
_MOST_MISTAKES_SHOWN = 100


def read_workbook(path: Path) -> tuple[RuleBook, RuleBook]:
    """Give the book as it was written, and as it is now."""
    try:
        file = WorkbookFile(path)
        record = _read_record(file)
        return record.book, _read_edits(file, record)
    except RulekitError as error:
        raise RulekitError(f"{path}: {error}") from error


def read_unedited(path: Path) -> RuleBook:
    return _read_record(WorkbookFile(path)).book


def _read_record(file: WorkbookFile) -> Record:
    if SHEET not in file.workbook:
        raise RulekitError(
            "This is not a rule book's workbook. `rulekit build` writes one as rulebook.xlsx. "
            "An underwriters' edition holds too little of its book to be read back."
        )
    return from_cells([row[0].raw for row in file.read_rows(SHEET)], file.workbook.properties.title)


def _read_edits(file: WorkbookFile, record: Record) -> RuleBook:
    original, words = record.book, record.words
    field_table, edit_table = (SheetTable(file, words, key) for key in ("fields", "edit"))
    field_table.warn_of_stray_note()
    edit_table.warn_of_stray_note()
    columns = read_fields(field_table.filled_rows(), record)
    schema = updated_schema(original, columns)
    rule_reader = RuleReader(edit_table, record, schema, columns)
    _follow_cuts(edit_table.rows, file, words)
    if grid_of(original):
        _follow_matrix(edit_table.rows, file, record)
    rule_reader.read(edit_table.filled_rows())
    code_rows = SheetTable(file, words, "codes").filled_rows() if original.has_decisions else []
    codes = read_reason_codes(code_rows, record, schema, rule_reader.rule_ids)
    signoff = _read_signoff(file, record)
    _check_rules_sheet(file, record)
    _report(file.mistakes)
    draft = rule_reader.draft_book(codes)
    _refuse_cuts_off_scale(original, draft)
    return revise(original, draft, signoff)


def _follow_cuts(rows: list[Row], file: WorkbookFile, words: Words) -> None:
    """Put the cell of a shared cut in the place of each formula that refers to it.

    The formula's stored result is not trusted: a program that does not calculate leaves it empty,
    or as it was before the cut moved.
    """
    references = [
        (row, key, int(reference[1]))
        for row in rows
        for key, cell in row.items()
        if (reference := _CUT_REFERENCE.fullmatch(cell.formula))
    ]
    cut_rows = SheetTable(file, words, "cuts").rows if references else []
    # Of two rows with one number, the formulas find the first.
    cuts = {row["number"].number: row["value"] for row in reversed(cut_rows)}
    for row, key, number in references:
        cut = cuts.get(number)
        if cut is None or f"cut_{number}" not in file.workbook.defined_names:
            sheet = words["sheet"]["fields"]
            fault = f'the sheet "{sheet}" has no cut {number}. Type a number here.'
            cut = replace(row[key], value=None, fault=fault)
        elif cut.number is None:
            cut = replace(cut, value=None, fault=cut.fault or "a shared cut must be a number.")
        row[key] = cut


def _follow_matrix(rows: list[Row], file: WorkbookFile, record: Record) -> None:
    """Put the grid's cell in the place of each formula that refers to it, as for a shared cut.

    A rule whose decision was typed over on the Edit sheet no longer follows the grid, so a change
    to its cell there is refused, and not lost.
    """
    sheets = record.words["sheet"]
    cells_by_label: dict[str, list[Cell]] = defaultdict(list)
    for sheet_row in file.read_rows(sheets["matrix"]):
        for cell, label in itertools.pairwise(sheet_row):
            cells_by_label[label.text].append(cell)
    ids = {name: rule_id for rule_id, name in decision_names(record.book).items()}
    for row in rows:
        if reference := _DECISION_REFERENCE.fullmatch(row["answer"].formula):
            name = reference[1].lower()
            found = cells_by_label[cell_label(ids.get(name, ""))]
            if len(found) != 1 or name not in file.workbook.defined_names:
                fault = f'the sheet "{sheets["matrix"]}" has lost this cell. Type a decision here.'
                found = [replace(row["answer"], value=None, fault=fault)]
            row["answer"] = found[0]
    answers = {fold(row["id"].text): row["answer"] for row in rows if row["answer"].text}
    for rule in record.book.rules:
        written, answer = (
            record.words["answer"][rule.decision or ""],
            answers.get(fold(trim(rule.id))),
        )
        for cell in cells_by_label[cell_label(rule.id)]:
            if answer and fold(cell.text) not in (fold(written), fold(answer.text)):
                cell.refuse(
                    f'{rule.id} was changed to "{cell.text}" here, but {answer.address} says '
                    f'"{answer.text}". Make the two agree.'
                )


def _read_signoff(file: WorkbookFile, record: Record) -> dict[str, str]:
    key_by_title = {fold(title): key for key, title in record.words["signoff"].items()}
    signoff = dict(record.book.signoff)
    for title, cell, *_ in file.read_rows(record.words["sheet"]["signoff"]):
        key = key_by_title.get(fold(title.text))
        if key and cell.raw != printable(signoff.get(key, "")):
            signoff[key] = cell.raw.strip()
    return {key: value for key, value in signoff.items() if value}


def _check_rules_sheet(file: WorkbookFile, record: Record) -> None:
    """Refuse each row of the Rules sheet that was typed over, which would otherwise be ignored."""
    sheet_names = record.words["sheet"]
    if sheet_names["rules"] not in file.workbook:
        return
    n_columns = count_digested_columns(record.book)
    digests = {trim(rule_id): digest for rule_id, digest in record.shown.items()}
    is_below_header = False
    for row in file.read_rows(sheet_names["rules"]):
        texts = [cell.raw for cell in row[:n_columns] if cell.text]
        if not is_below_header:
            # In Chinese the sheet's title is the same word, but it stands alone in its row.
            is_title = fold(row[0].text) == fold(record.words["edit"]["id"])
            is_below_header = is_title and bool(row[1].text)
        elif texts and digests.get(row[0].text) != row_digest(texts):
            row[0].refuse(
                "this row was changed, but the sheet is only a printout. Undo that, and make the "
                f'change on "{sheet_names["edit"]}".'
            )


def _report(mistakes: dict[str, str]) -> None:
    """Raise an error that lists the mistakes, if there are any."""
    count = len(mistakes)
    if count == 0:
        return
    lines = ["There is a mistake:" if count == 1 else f"There are {count} mistakes:"]
    for address, message in itertools.islice(mistakes.items(), _MOST_MISTAKES_SHOWN):
        lines.append(f"  {address}: {message}")
    if count > _MOST_MISTAKES_SHOWN:
        lines.append(f"  and {count - _MOST_MISTAKES_SHOWN:,} more")
    raise RulekitError("\n".join(lines))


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
