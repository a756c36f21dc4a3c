"""The rule book's workbook: which sheets it has, and in what order."""

from openpyxl import Workbook
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font

from rulekit._utils.language import _, use_language
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export.blocks import Block, Bullets, Table
from rulekit.export.diagram import render_diagram
from rulekit.export.excel import calculators, editing, rule_sheets
from rulekit.export.excel.formulas import Engine, quote
from rulekit.export.excel.pages import as_bytes, new_workbook, section_sheet, summary_sheet
from rulekit.export.excel.parsing import Layout, add_parsing
from rulekit.export.excel.sheet import Sheet, put_text
from rulekit.export.pages.report import decisions_table, report_page
from rulekit.io.book_json import to_json
from rulekit.io.workbook import grammar, record
from rulekit.rules import RuleBook

MOST_LIVE_RULES, MOST_LIVE_FIELDS = 300, 1_000
_SPARE_RULES = 40


def render_workbook(result: Evaluation, title: str | None) -> bytes:
    with use_language(result.book.lang):
        return _workbook(result, title)


def _workbook(result: Evaluation, title: str | None) -> bytes:
    book, page = result.book, report_page(result, title)
    words = grammar.vocabulary(book)
    is_live = (
        len(book.all_rules) <= MOST_LIVE_RULES and len(grammar.fields_of(book)) <= MOST_LIVE_FIELDS
    )
    sections = {section.id: section for section in page.sections if section.on_paper}
    workbook = new_workbook(page.title)
    blocks: list[Block | None] = [decisions_table(result), _guide(is_live)]
    if evidence := sections.pop("evidence", None):
        blocks += [each for each in evidence.blocks if isinstance(each, Table)]
    if data := sections.pop("data", None):
        blocks += [each for each in data.blocks if isinstance(each, Bullets)]
    printouts = [summary_sheet(workbook, page, list(filter(None, blocks)))]
    rules, shown = rule_sheets.rules_sheet(workbook, book)
    edit = editing.edit_sheet(workbook, book, words, is_live)
    fields = editing.fields_sheet(workbook, book, words, is_live)
    if is_live:
        _add_calculators(workbook, book, words, edit, fields)
    editing.signoff_sheet(workbook, book, words, is_live)
    printouts += [
        rules,
        *rule_sheets.evidence_and_chart(workbook, book),
        _diagram_sheet(workbook, book),
    ]
    for name, section in sections.items():
        sheet = section_sheet(workbook, section)
        printouts += [sheet] * (name not in ("ranking", "tuning", "method"))
    for sheet in printouts if is_live else ():
        _mark_when_edited(sheet)
    hidden = workbook.create_sheet(record.SHEET)
    hidden.sheet_state = "veryHidden"
    for row, text in enumerate(
        record.to_cells(record.Record(to_json(book), words, shown)), start=1
    ):
        put_text(hidden.cell(row, 1), text)
    workbook.calculation.fullCalcOnLoad = True
    return as_bytes(workbook)


def _guide(is_live: bool) -> str:
    if not is_live:
        return _("Change the rules on the Edit sheet. A book this large has no calculators.")
    return _(
        "Try a case on the Applicant sheet, or many on Batch. Change the rules on the Edit sheet: "
        "the calculators follow at once, and rulekit reads the changes back."
    )


def _add_calculators(
    workbook: Workbook,
    book: RuleBook,
    words: grammar.Words,
    edit: dict[str, str],
    fields: dict[str, str],
) -> None:
    layout = Layout(
        edit,
        fields,
        len(grammar.lines_of(book)) + editing.SPARE_LINES + 50,
        len(book.all_rules) + _SPARE_RULES,
        len(grammar.fields_of(book)) + editing.SPARE_FIELDS + 8,
    )
    engine = Engine(workbook, "engine")
    add_parsing(engine, book, words, layout)
    calculators.applicant_sheet(workbook, engine, book, words, layout)
    calculators.batch_sheet(workbook, Engine(workbook, "engine for batch"), book, words, layout)


def _mark_when_edited(sheet: Sheet) -> None:
    last = sheet.row
    sheet.row = sheet.banner_row
    stale = quote(_("OUT OF DATE: this sheet shows the book before it was edited."))
    sheet.banner(f'IF(book_edited=1,{stale},"")')
    faded = FormulaRule(["book_edited=1"], font=Font(color="9AA5B1", strike=True))
    sheet.cells.conditional_formatting.add(f"A{sheet.row}:Z{last}", faded)


def _diagram_sheet(workbook: Workbook, book: RuleBook) -> Sheet:
    sheet = Sheet(workbook, _("Diagram"), [108])
    sheet.title(_("Diagram"))
    sheet.picture(render_diagram(book, ".png"), 740)
    sheet.cells.page_setup.fitToHeight = 1
    sheet.finish()
    return sheet
