"""The rule book's workbook: which sheets it has, and in what order.

A workbook is *live* if it has the calculators and the hidden formulas behind them. A very large
book gets none of these, but can still be edited and read back. A *printout* is a sheet of plain
values that shows the book as it was written, and so goes out of date with an edit.
"""

from openpyxl import Workbook
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font
from openpyxl.worksheet.pagebreak import Break

from rulekit._utils.language import _, use_language
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export.blocks import Block, Bullets, Page, Section, Table
from rulekit.export.diagram import printed_pictures
from rulekit.export.excel import calculators, editing, fields_sheet, rule_sheets
from rulekit.export.excel.engine.build import add_book_tables
from rulekit.export.excel.engine.formulas import quote
from rulekit.export.excel.engine.tables import EngineSheet, Layout
from rulekit.export.excel.evidence import add_evidence_sheet
from rulekit.export.excel.pages import add_section_sheet, add_summary_sheet, as_bytes, new_workbook
from rulekit.export.excel.sheet import Sheet, put_text, width_for_page
from rulekit.export.pages.report import decisions_table
from rulekit.io.book_json import to_json
from rulekit.io.workbook import record
from rulekit.io.workbook.grammar import Words, fields_of, vocabulary
from rulekit.io.workbook.lines import lines_of
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.tree_fault import why_no_tree

MOST_LIVE_RULES, MOST_LIVE_FIELDS = 300, 1_000
# The formulas have room for new rules, and for rows that are inserted besides the spare ones.
_SPARE_RULES, _INSERTED_LINES, _INSERTED_FIELDS = 30, 20, 8
_PIXELS_PER_POINT, _PIXELS_PER_CHARACTER, _WIDEST_COLUMN = 4 / 3, 7, 255
_DIAGRAM_COLUMNS = 8  # LibreOffice does not shrink a sheet of one column to fit the page
_TITLE_HEIGHT = 110  # in points, with the banner and some room to spare
_CARD_WIDTHS = (8, 34, 9, 9, 9, 10, 9, 11)
_SECTIONS_ON_SUMMARY = ("evidence", "data")


def render_workbook(result: Evaluation, page: Page) -> bytes:
    """Render the workbook. `page` is the `report_page` of the result."""
    with use_language(page.lang):
        return as_bytes(*_build_workbook(result, page))


def _build_workbook(result: Evaluation, page: Page) -> tuple[Workbook, list[EngineSheet]]:
    book = result.book
    words = vocabulary(book)
    n_sides = sum(len(rule.sides) for rule in book.all_rules)
    is_live = n_sides <= MOST_LIVE_RULES and len(fields_of(book)) <= MOST_LIVE_FIELDS
    sections = {section.id: section for section in page.sections if section.on_paper}

    workbook = new_workbook(page.title)
    summary = add_summary_sheet(workbook, page, _summary_blocks(result, sections, is_live))
    # A scorecard's card takes the place of its diagram, which would only show the card again.
    card = sections.pop("scorecard", None)
    picture = add_section_sheet(workbook, card, _CARD_WIDTHS) if card else None
    rules, row_digests = rule_sheets.add_rules_sheet(workbook, book)
    picture = picture or _add_diagram_sheet(workbook, book)
    edit_columns = editing.add_edit_sheet(workbook, book, words, is_live)
    field_columns, code_columns = fields_sheet.add_fields_sheet(workbook, book, words, is_live)
    editing.add_signoff_sheet(workbook, book, words, is_live)
    others = [section for name, section in sections.items() if name not in _SECTIONS_ON_SUMMARY]
    evidence, perishable_rows = add_evidence_sheet(workbook, book, others)
    engines = []
    if is_live:
        layout = _layout(book, edit_columns, field_columns, code_columns)
        engines = _add_calculators(workbook, book, words, layout)
        for sheet in (summary, rules, picture):
            _mark_when_edited(sheet, [range(sheet.banner_row + 1, sheet.row + 1)])
        _mark_when_edited(evidence, perishable_rows)
    stored = record.Record(
        book=to_json(book),
        words=words,
        shown=row_digests,
        version=record.FORMAT_VERSION,
    )
    _add_record_sheet(workbook, stored)
    # openpyxl stores no values for formulas.
    workbook.calculation.fullCalcOnLoad = True
    return workbook, engines


def _summary_blocks(result: Evaluation, sections: dict[str, Section], is_live: bool) -> list[Block]:
    blocks: list[Block] = []
    if decisions := decisions_table(result):
        blocks.append(decisions)
    blocks.append(_guide(is_live))
    if "evidence" in sections:
        blocks += [block for block in sections["evidence"].blocks if isinstance(block, Table)]
    if "data" in sections:
        blocks += [block for block in sections["data"].blocks if isinstance(block, Bullets)]
    return blocks


def _guide(is_live: bool) -> str:
    if not is_live:
        return _("Change the rules on the Edit sheet. A book this large has no calculators.")
    return _(
        "Try a case on the Applicant sheet, or many on Batch. Change the rules on the Edit sheet: "
        "the calculators follow at once, and rulekit reads the changes back."
    )


def _layout(
    book: RuleBook,
    edit_columns: dict[str, str],
    field_columns: dict[str, str],
    code_columns: dict[str, str],
) -> Layout:
    return Layout(
        edit_columns=edit_columns,
        field_columns=field_columns,
        code_columns=code_columns,
        n_lines=len(lines_of(book)) + editing.SPARE_LINES + _INSERTED_LINES,
        n_rules=sum(len(rule.sides) for rule in book.all_rules) + _SPARE_RULES,
        n_fields=len(fields_of(book)) + fields_sheet.SPARE_FIELDS + _INSERTED_FIELDS,
        n_terms=len(book.term_types) + editing.SPARE_TERMS,
    )


def _add_calculators(
    workbook: Workbook, book: RuleBook, words: Words, layout: Layout
) -> list[EngineSheet]:
    """Add the Applicant and Batch sheets before Edit, and give the hidden sheets behind them."""
    engine = EngineSheet(workbook, "engine")
    add_book_tables(engine, book, words, layout)
    calculators.add_applicant_sheet(workbook, engine, book, words, layout)
    batch_engine = EngineSheet(workbook, "engine for batch")
    calculators.add_batch_sheet(workbook, batch_engine, book, words, layout)
    for name in (_("Applicant"), _("Batch")):
        places = workbook.sheetnames
        workbook.move_sheet(name, places.index(words["sheet"]["edit"]) - places.index(name))
    return [engine, batch_engine]


def _mark_when_edited(sheet: Sheet, parts: list[range]) -> None:
    """Have a printout show a warning, and strike out these rows, once the book is edited."""
    sheet.row = sheet.banner_row
    warning = quote(_("OUT OF DATE: this sheet shows the book before it was edited."))
    sheet.write_banner(f'IF(book_edited=1,{warning},"")')
    faded = FormulaRule(["book_edited=1"], font=Font(color="9AA5B1", strike=True))
    cells = " ".join(f"A{rows[0]}:Z{rows[-1]}" for rows in parts)
    sheet.worksheet.conditional_formatting.add(cells, faded)


def _add_diagram_sheet(workbook: Workbook, book: RuleBook) -> Sheet:
    pictures = printed_pictures(book)
    is_landscape = any(picture.is_landscape for picture in pictures)
    widths = [round(picture.size.width * _PIXELS_PER_POINT) for picture in pictures]
    # A sheet is scaled to the page's width, so a tall picture needs a sheet wider than itself.
    tallest = max(picture.size.height for picture in pictures) + _TITLE_HEIGHT
    needed = max(max(widths) / _PIXELS_PER_CHARACTER + 2, width_for_page(tallest, is_landscape))
    column_widths = [min(needed / _DIAGRAM_COLUMNS, _WIDEST_COLUMN)] * _DIAGRAM_COLUMNS
    sheet = Sheet(workbook, _("Diagram"), column_widths, landscape=is_landscape)
    sheet.write_title(_("Diagram"), why_no_tree(book))
    for number, (picture, width) in enumerate(zip(pictures, widths, strict=True)):
        if number:
            sheet.worksheet.row_breaks.append(Break(id=sheet.row - 1))
        sheet.add_picture(picture.png, width=width)
    sheet.end_print_area()
    return sheet


def _add_record_sheet(workbook: Workbook, stored: record.Record) -> None:
    worksheet = workbook.create_sheet(record.SHEET)
    worksheet.sheet_state = "veryHidden"  # Excel's Unhide menu does not list such a sheet.
    for row, text in enumerate(record.to_cells(stored), start=1):
        put_text(worksheet.cell(row, 1), text)
