"""Put together the tables that turn the Edit and Fields sheets into rules."""

from rulekit.export.excel.engine import edits, lines, loan_terms, mistakes
from rulekit.export.excel.engine.code_lines import add_code_line_tables
from rulekit.export.excel.engine.code_table import add_code_table, add_label_table
from rulekit.export.excel.engine.derived import add_derived_names
from rulekit.export.excel.engine.fields import add_field_table
from rulekit.export.excel.engine.levels import add_blank_marks_table
from rulekit.export.excel.engine.rules import rule_columns
from rulekit.export.excel.engine.tables import Array, Columns, EngineSheet, Layout
from rulekit.io.workbook.grammar import SYMBOLS, Words
from rulekit.rules import DEFAULT_ID
from rulekit.scoring.rule_book import RuleBook

_MOST_ITEMS = 64  # So many items of a condition's list are checked against the Fields sheet.


def add_book_tables(engine: EngineSheet, book: RuleBook, words: Words, layout: Layout) -> None:
    _add_vocabulary_tables(engine, words)
    engine.add_table("items", _MOST_ITEMS, {})  # Only its row numbers are used.
    add_blank_marks_table(engine)
    add_derived_names(engine, book)
    add_field_table(engine, book, layout)
    engine.add_table("line", layout.n_lines, _line_columns(book, layout))
    for key in ("n", "owner", "slot", "limit", "list", "digits"):
        engine.define_name(f"filled_{key}", lines.filled_part(f"line_{key}"))
    loan_terms.add_term_table(engine, book, words, layout)
    edits.add_original_tables(engine, book, layout)
    taken_ids = [DEFAULT_ID, *book.retired]
    engine.add_table("taken", len(taken_ids), {"id": taken_ids})
    engine.add_table("rule", layout.n_rules, rule_columns())
    if book.has_decisions:
        add_code_table(engine, book, layout)
    # Most books have no codes, and are spared the formulas that pick them.
    if book.reason_codes:
        add_label_table(engine, book, layout)
        add_code_line_tables(engine, book, layout)
    engine.add_table("book", 1, _book_columns(book, layout))


def _add_vocabulary_tables(engine: EngineSheet, words: Words) -> None:
    """Add `types`, `answers` and so on, which translate typed words and fill the dropdowns."""
    for group in ("type", "answer", "test", "blank", "kind", "pooled", "when"):
        word_by_key = words[group]
        columns: Columns = {"word": list(word_by_key.values()), "key": list(word_by_key)}
        engine.add_table(f"{group}s", len(word_by_key), columns)
    columns = {"word": list(SYMBOLS), "key": list(SYMBOLS.values())}
    engine.add_table("symbols", len(SYMBOLS), columns)


def _line_columns(book: RuleBook, layout: Layout) -> Columns:
    return {
        **lines.cell_columns(layout),
        **loan_terms.line_term_columns(layout),
        **lines.condition_columns(),
        **edits.condition_edit_columns(),
        **lines.heading_columns(book),
        **edits.heading_edit_columns(layout),
        **mistakes.line_status_columns(book),
    }


def _book_columns(book: RuleBook, layout: Layout) -> Columns:
    # The default rule's terms are in the last row of `was`.
    has_new_default_terms = loan_terms.has_new_terms(layout, "ROWS(was_n)", "[default_line]")
    has_new_codes = f"--OR(SUM(code_is_new)>0,SUM(code_is_filled)<>{len(book.reason_codes)})"
    return {
        **mistakes.book_problem_columns(book, layout),
        # The last line that is filled. One line alone would not count as an array.
        "n_filled": Array("MAX(2,(line_is_condition+line_is_heading>0)*line_n)"),
        # Applicants may now meet other rules, as a rule or a field was changed or deleted.
        "rows_moved": (
            "--(SUM(line_moves_rows,oldfield_is_gone)+(SUM(line_is_heading)<>COUNTA(was_id))>0)"
        ),
        "default_line": "IFERROR(MATCH(1,line_is_default,0),0)",
        "has_new_terms": f"--OR(SUM(term_is_renamed)>0,{has_new_default_terms})",
        "has_new_codes": has_new_codes if book.has_decisions else "0",
        "edited": (
            '--OR([rows_moved]+[has_new_terms]+[has_new_codes]+SUM(line_is_edited)>0,[problem]<>"")'
        ),
    }
