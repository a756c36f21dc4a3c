"""A rule book's two workbooks, the analyst's and the underwriters': which sheets each has."""

import math
from collections.abc import Iterator
from itertools import compress

from openpyxl.workbook.protection import WorkbookProtection

from rulekit._utils.language import _, use_language
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.errors import RulekitError
from rulekit.export.blocks import Block, Bullets, Field, Matrix, Page, Section, Table
from rulekit.export.excel import calculators, editing, printouts
from rulekit.export.excel.engine.build import add_engine_sheets
from rulekit.export.excel.layout import MOST_LIVE_FIELDS, MOST_LIVE_RULES, Layout
from rulekit.export.excel.pages import add_section_sheet, add_summary_sheet
from rulekit.export.excel.sheet import Document, Sheet
from rulekit.export.pages.brief import brief_section
from rulekit.export.pages.checklist import checklist_block
from rulekit.export.pages.matrix import matrix_section
from rulekit.export.pages.report import decisions_table
from rulekit.export.palette import MUTED
from rulekit.io.book_json import book_digest
from rulekit.io.workbook import record
from rulekit.learning.notes import brief_caution
from rulekit.scoring.rule_book import RuleBook, warn_of_uncounted_risks
from rulekit.text.listing import hit_policy, lapse_notice
from rulekit.text.wording import formula_text, is_unnamed

_CARD_WIDTHS = (8, 34, 9, 9, 9, 10, 9, 11)
_BRIEF_WIDTHS = (10, 11, 58, 11, 11, 12, 11, 12, 20)
_BRIEF_WIDTHS_WITH_TERMS = (10, 11, 48, 18, 11, 11, 12, 11, 12, 20)
# The Summary has these blocks of these sections. The Evidence sheet has the other sections.
_ON_SUMMARY = {"evidence": Table, "data": Bullets}
_POLICY_WIDTHS = (10,) * 11
_MOST_SHRINKING = 1.6  # A longer policy runs on to further pages, or its type would be too small.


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
        editing.add_matrix_sheet(workbook, layout, matrix)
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
    for text in record.to_cells(stored):
        hidden.append([text])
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


def render_for_underwriters(book: RuleBook, title: str | None) -> bytes:
    """Render a form, the policy on one page, a batch sheet and any reason codes.

    They decide by the same formulas as the analyst's workbook, with Edit and Fields out of sight.
    There is no record of the book, which would hold the counts and every column.
    """
    if not book.can_decide:
        raise RulekitError("This book cannot decide everyone. `rulekit check` shows its faults.")
    if not book.used_columns:
        raise RulekitError("This book tests no column, so an underwriter has nothing to enter.")
    warn_of_uncounted_risks(book)
    with use_language(book.lang):
        layout = Layout(book, is_editable=False)
        if not layout.is_live:
            raise RulekitError(
                f"A workbook decides by at most {MOST_LIVE_RULES} rules on {MOST_LIVE_FIELDS:,} "
                "fields. Shorten the book with `rulekit simplify`, or set `max_rules=`."
            )
        title = title or book.title or _("Rule book for {target}", target=book.schema.target.name)
        workbook, status = Document(title), _status(book)
        form = calculators.add_applicant_sheet(workbook, layout, title, status)
        _add_policy_sheet(workbook, book, layout, title, status)
        batch = calculators.add_batch_sheet(workbook, layout)
        if texts := {(each.code, each.text) for each in layout.book.reason_codes if each.text}:
            table = Table("", [Field(_("Code")), Field(_("Text"))], sorted(texts))
            add_section_sheet(workbook, Section("", _("Reason codes"), [table]), (12, 80))
        n_shown = len(workbook.worksheets)
        editing.add_edit_sheet(workbook, layout)
        editing.add_fields_sheet(workbook, layout)
        add_engine_sheets(workbook, layout, form, batch)
    for sheet in workbook.sheets:
        sheet.protect()
    for worksheet in workbook.worksheets[n_shown:]:
        worksheet.sheet_state = "veryHidden"
    workbook.security = WorkbookProtection(lockStructure=True)
    return workbook.to_bytes()


def _status(book: RuleBook) -> str:
    """Say which version this is, and whether anyone has approved it."""
    version, approver = (book.signoff.get(key) for key in ("version", "approved_by"))
    approval = _("Approved by {name}.", name=approver) if approver else _("Not yet approved.")
    return f"{_('Version {version}.', version=version)} {approval}" if version else approval


def _add_policy_sheet(
    workbook: Document, book: RuleBook, layout: Layout, title: str, status: str
) -> None:
    sheet = Sheet(workbook, _("Policy"), _POLICY_WIDTHS)
    sheet.write_title(title, f"{status} {lapse_notice()}" if book.signoff_lapsed else status)
    titles = layout.words["signoff"]
    definitions = [
        f"{column.title} = {formula_text(column.formula)}"
        for column in layout.fields
        if column.formula and not is_unnamed(column)
    ]
    signoff = [f"{titles[key]}: {book.signoff[key]}" for key in titles if key in book.signoff]
    for table in _policy_tables(book):
        sheet.write_block(table)
    for bullets in (Bullets(_("Calculated fields"), definitions), Bullets(_("Sign-off"), signoff)):
        if bullets.lines:
            sheet.write_block(bullets)
    sheet.write_line(f"book.json · SHA-256 {book_digest(book)}", size=8, colour=MUTED)
    sheet.worksheet.page_setup.fitToHeight = math.ceil(sheet.pages_filled() / _MOST_SHRINKING)


def _policy_tables(book: RuleBook) -> Iterator[Table]:
    """Give the rules in their shortest form: a matrix's grids, or the brief, or else all."""
    grids = [block for block in matrix_section(book).blocks if isinstance(block, Matrix)]
    briefs = [block for block in brief_section(book).blocks if isinstance(block, Table)]
    # A grid shows no terms.
    in_grids = {rule.id for rule in book.rules} if grids and not book.term_types else set()
    if briefs and not in_grids:
        yield _without_figures(briefs[0])
    else:
        wording = printouts.wording_fields(book)
        del wording["rule.reason"]  # The form gives it.
        table = printouts.rules_table(book, wording)
        rows = [row for row in table.rows if row[0] not in in_grids]
        yield Table(hit_policy(book), table.fields, rows)
    for grid in grids:
        fields = [Field(grid.rows_title), *(Field(band, "decision") for band in grid.columns)]
        bands = zip(grid.rows, grid.cells, strict=True)
        rows = [[band, *(cell.decision for cell in cells)] for band, cells in bands]
        yield Table(grid.title, fields, rows)


def _without_figures(brief: Table) -> Table:
    is_kept = [not field.is_number and field.title != _("Check") for field in brief.fields]
    fields, *rows = (list(compress(row, is_kept)) for row in (brief.fields, *brief.rows))
    note = f"{brief_caution()} {_('The Applicant sheet has the last word.')}"
    return Table(brief.title, fields, rows, note)
