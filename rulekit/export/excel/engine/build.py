"""Put the engine's tables together, on a hidden sheet for the book and another for Batch."""

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit._utils.near_matches import BLANK_LEVELS, NON_LEVEL_KEYS
from rulekit.export.excel.engine import lines, status
from rulekit.export.excel.engine.applicants import add_applicant_tables
from rulekit.export.excel.engine.inputs import Inputs, hint_columns
from rulekit.export.excel.engine.notation import SPARE_ROW, EngineSheet, marked
from rulekit.export.excel.engine.reason_codes import add_code_table, add_why_tables
from rulekit.export.excel.layout import Layout
from rulekit.export.excel.sheet import Document
from rulekit.io.workbook.grammar import SYMBOLS, trim
from rulekit.rules import DEFAULT_ID

_MORE_ITEMS = 64  # A typed list is read this far beyond the most levels that a field has.


def add_engine_sheets(workbook: Document, layout: Layout, form: Inputs, batch: Inputs) -> None:
    workbook.calculation.fullCalcOnLoad = True  # The hidden formulas have no stored values.
    engine = EngineSheet(workbook, "engine")
    _add_word_tables(engine, layout)
    _add_book_tables(engine, layout)
    for number, column in enumerate(layout.typed_fields, start=1):
        if column.kind == "category":  # These fill the form's dropdowns.
            engine.add_table(f"levels{number}", max(len(column.levels), 1), {"word": column.levels})
    engine.add_table("hint", form.width, hint_columns())
    add_applicant_tables(engine, "form", layout, form)
    add_applicant_tables(EngineSheet(workbook, "engine for batch"), "batch", layout, batch)


def _add_word_tables(engine: EngineSheet, layout: Layout) -> None:
    """Add `types`, `answers` and so on, which translate typed words, and other lists of words."""
    for group in ("type", "answer", "test", "blank", "kind", "pooled", "when"):
        words = layout.words[group]
        engine.add_table(f"{group}s", len(words), {"word": [*words.values()], "key": [*words]})
    engine.add_table("symbols", len(SYMBOLS), {"word": [*SYMBOLS], "key": [*SYMBOLS.values()]})
    most_levels = max((len(column.levels) for column in layout.typed_fields), default=0)
    engine.add_table("items", most_levels + _MORE_ITEMS, {})  # Only its row numbers are used.
    # The ways of writing a blank, and the near keys of what is no level.
    engine.add_table("marks", 1, {"list": [marked(BLANK_LEVELS)], "near": [marked(NON_LEVEL_KEYS)]})
    names = list(map(trim, layout.derived))
    notes = [
        _("{name} cannot be calculated: check {parts}", name=name, parts=listed(formula.parts))
        for name, formula in layout.derived.items()
    ]
    engine.add_table("derived", len(names) + 1 + SPARE_ROW, {"name": names, "note": notes})


def _add_book_tables(engine: EngineSheet, layout: Layout) -> None:
    """Add the tables that turn the Edit and Fields sheets into rules."""
    lines.add_field_table(engine, layout)
    line_columns = {
        **lines.cell_columns(layout),
        **lines.line_term_columns(layout),
        **lines.condition_columns(),
        **lines.heading_columns(layout),
        **status.edit_columns(layout),
        **status.line_status_columns(layout),
    }
    engine.add_table("line", layout.n_lines, line_columns)
    for key in ("n", "owner", "slot", "limit", "list", "digits"):
        lines.name_filled_part(engine, f"filled_{key}", f"line_{key}")
    engine.add_table("term", len(layout.terms), lines.term_columns(layout))
    status.add_original_tables(engine, layout)
    taken_ids = [DEFAULT_ID, *layout.book.retired]
    engine.add_table("taken", len(taken_ids), {"id": taken_ids})
    engine.add_table("rule", layout.n_rules, lines.rule_columns())
    if layout.book.has_decisions:
        add_code_table(engine, layout)
    if layout.book.reason_codes:  # Most books have none, and are spared these formulas.
        add_why_tables(engine, layout)
    engine.add_table("book", 1, status.book_columns(layout))
