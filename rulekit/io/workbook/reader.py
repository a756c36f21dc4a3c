"""Read a workbook back as a book, with whatever was edited in its fields, codes and rules."""

import itertools
import re
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import cast

from rulekit._utils.values import NUMERAL, fold, printable, spell
from rulekit.book.grid import grid_of
from rulekit.errors import RulekitError
from rulekit.io.workbook.cells import Cell, Row, SheetTable, WorkbookFile
from rulekit.io.workbook.grammar import Words, escape, fields_of, split_items, trim, unescape
from rulekit.io.workbook.lines import cell_label, decision_names
from rulekit.io.workbook.record import SHEET, Record, count_digested_columns, from_cells, row_digest
from rulekit.io.workbook.rules import RuleReader
from rulekit.learning.revision import revise
from rulekit.model.conditions import Interval, accepted_numbers
from rulekit.model.reason_codes import ReasonCode, When, check_reason_codes
from rulekit.model.schema import NO_LIMITS, Column, Schema, word_code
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
    columns = _read_fields(field_table.filled_rows(), record)
    schema = _updated_schema(original, columns)
    rule_reader = RuleReader(edit_table, record, schema, columns)
    _follow_cuts(edit_table.rows, file, words)
    if grid_of(original):
        _follow_matrix(edit_table.rows, file, record)
    rule_reader.read(edit_table.filled_rows())
    code_rows = SheetTable(file, words, "codes").filled_rows() if original.has_decisions else []
    codes = _read_reason_codes(code_rows, record, schema, rule_reader.rule_ids)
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


def _read_fields(rows: list[Row], record: Record) -> dict[str, Column]:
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


def _updated_schema(original: RuleBook, columns: dict[str, Column]) -> Schema:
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


def _read_reason_codes(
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
