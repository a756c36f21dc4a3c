"""The rule book's workbook: which sheets it has, and in what order."""

from rulekit._utils.language import _, use_language
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export.blocks import Block, Bullets, Page, Section, Table
from rulekit.export.excel import calculators, editing, printouts
from rulekit.export.excel.engine.build import add_engine_sheets
from rulekit.export.excel.layout import Layout
from rulekit.export.excel.matrix import add_matrix_sheet
from rulekit.export.excel.pages import add_section_sheet, add_summary_sheet
from rulekit.export.excel.sheet import Document, put_text
from rulekit.export.pages.checklist import checklist_block
from rulekit.export.pages.report import decisions_table
from rulekit.io.workbook import record

_CARD_WIDTHS = (8, 34, 9, 9, 9, 10, 9, 11)
_BRIEF_WIDTHS = (10, 11, 58, 11, 11, 12, 11, 12, 20)
_BRIEF_WIDTHS_WITH_TERMS = (10, 11, 48, 18, 11, 11, 12, 11, 12, 20)
# The Summary has these blocks of these sections. The Evidence sheet has the other sections.
_ON_SUMMARY = {"evidence": Table, "data": Bullets}


def render_workbook(result: Evaluation, page: Page) -> bytes:
    """Render the workbook. `page` is the `report_page` of the result."""
    with use_language(page.lang):
        return _build_workbook(result, page).to_bytes()


def _build_workbook(result: Evaluation, page: Page) -> Document:
    workbook, layout = Document(page.title), Layout(result.book)
    sections = {section.id: section for section in page.sections if section.on_paper}
    summary = add_summary_sheet(workbook, page, _summary_blocks(result, sections, layout))
    printouts.mark_when_edited(summary, layout)
    if matrix := sections.pop("matrix", None):
        add_matrix_sheet(workbook, layout, matrix)
    if brief := sections.pop("brief", None):
        widths = _BRIEF_WIDTHS_WITH_TERMS if result.book.term_types else _BRIEF_WIDTHS
        sheet = add_section_sheet(workbook, brief, widths)
        printouts.mark_when_edited(sheet, layout)
        sheet.protect()  # a decision that was typed over here would never be read back
    # A scorecard's card takes the place of its diagram, which would only show the card again.
    if card := sections.pop("scorecard", None):
        printouts.mark_when_edited(add_section_sheet(workbook, card, _CARD_WIDTHS), layout)
    row_digests = printouts.add_rules_sheet(workbook, layout)
    if not card:
        printouts.add_diagram_sheet(workbook, layout)
    if layout.is_live:
        form = calculators.add_applicant_sheet(workbook, layout, _("Try an applicant"))
        batch = calculators.add_batch_sheet(workbook, layout)
    editing.add_edit_sheet(workbook, layout)
    editing.add_fields_sheet(workbook, layout)
    editing.add_signoff_sheet(workbook, layout)
    others = [section for name, section in sections.items() if name not in _ON_SUMMARY]
    printouts.add_evidence_sheet(workbook, layout, others)
    if layout.is_live:
        add_engine_sheets(workbook, layout, form, batch)
    hidden = workbook.create_sheet(record.SHEET)
    hidden.sheet_state = "veryHidden"  # Excel's Unhide menu does not list such a sheet.
    stored = record.Record(layout.book, layout.words, row_digests)
    for row, text in enumerate(record.to_cells(stored), start=1):
        put_text(hidden.cell(row, 1), text)
    return workbook


def _summary_blocks(
    result: Evaluation, sections: dict[str, Section], layout: Layout
) -> list[Block]:
    guide = _(
        "Try a case on the Applicant sheet, or many on Batch. Change the rules on the Edit sheet: "
        "the calculators follow at once, and rulekit reads the changes back."
    )
    if not layout.is_live:
        guide = _("Change the rules on the Edit sheet. A book this large has no calculators.")
    if layout.decision_names:
        guide += " " + _("Change the decision of a cell on the Matrix sheet.")
    leading = (checklist_block(result), decisions_table(result), guide)
    blocks: list[Block] = [block for block in leading if block]
    for name, block_type in _ON_SUMMARY.items():
        if name in sections:
            blocks += [block for block in sections[name].blocks if isinstance(block, block_type)]
    return blocks
