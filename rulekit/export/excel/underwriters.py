"""The underwriters' edition: a form, the policy on one page, a batch sheet and any reason codes.

It decides by the same formulas as the analyst's workbook, whose Edit and Fields sheets it keeps out
of sight. It has no record of the book, which would hold the counts and every column.
"""

import hashlib
import math
from collections.abc import Iterator
from itertools import compress

from openpyxl.workbook.protection import WorkbookProtection

from rulekit._utils.language import _, use_language
from rulekit.errors import RulekitError
from rulekit.export.blocks import Bullets, Field, Matrix, Section, Table
from rulekit.export.excel import calculators, editing, printouts
from rulekit.export.excel.engine.build import add_engine_sheets
from rulekit.export.excel.layout import MOST_LIVE_FIELDS, MOST_LIVE_RULES, Layout
from rulekit.export.excel.pages import add_section_sheet
from rulekit.export.excel.sheet import Document, Sheet
from rulekit.export.pages.brief import brief_section
from rulekit.export.pages.matrix import matrix_section
from rulekit.export.palette import MUTED
from rulekit.io.book_json import to_json
from rulekit.learning.notes import brief_caution
from rulekit.scoring.rule_book import RuleBook, warn_of_uncounted_risks
from rulekit.text.listing import hit_policy, lapse_notice
from rulekit.text.wording import formula_text, is_unnamed

_POLICY_WIDTHS = (10,) * 11
_MOST_SHRINKING = 1.6  # A longer policy runs on to further pages, or its type would be too small.


def render_for_underwriters(book: RuleBook, title: str | None) -> bytes:
    if not book.can_decide:
        raise RulekitError("This book cannot decide everyone. `rulekit check` shows its faults.")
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
        if texts := sorted(
            {(each.code, each.text) for each in layout.book.reason_codes if each.text}
        ):
            table = Table("", [Field(_("Code")), Field(_("Text"))], texts)
            add_section_sheet(workbook, Section("", _("Reason codes"), [table]), (12, 80))
        n_shown = len(workbook.worksheets)
        editing.add_edit_sheet(workbook, layout)
        editing.add_fields_sheet(workbook, layout)
        add_engine_sheets(workbook, layout, form, batch)
    for sheet in workbook.sheets:
        sheet.protect()
    for worksheet in workbook.worksheets[n_shown:]:
        worksheet.sheet_state = "veryHidden"
        worksheet.print_area = None  # LibreOffice prints a hidden sheet that has one.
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
    digest = hashlib.sha256(to_json(book).encode()).hexdigest()
    sheet.write_line(f"book.json · SHA-256 {digest}", size=8, colour=MUTED)
    sheet.worksheet.page_setup.fitToHeight = math.ceil(sheet.pages_filled() / _MOST_SHRINKING)
    sheet.end_print_area()


def _policy_tables(book: RuleBook) -> Iterator[Table]:
    """Give the rules in their shortest form: a matrix's grids, or the brief, or else all."""
    grids = [block for block in matrix_section(book).blocks if isinstance(block, Matrix)]
    briefs = [block for block in brief_section(book).blocks if isinstance(block, Table)]
    # A grid shows no terms.
    in_grids = {rule.id for rule in book.rules} if grids and not book.term_types else set()
    if briefs and not in_grids:
        yield _without_figures(briefs[0])
    else:
        table = printouts.rules_table(book, figures={})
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
