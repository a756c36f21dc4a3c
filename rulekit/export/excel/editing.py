"""The sheets that people type in and rulekit reads back: Edit, Fields and Sign-off."""

from openpyxl import Workbook
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from rulekit._utils.language import _
from rulekit.errors import RulekitError
from rulekit.export.blocks import Field, Figure
from rulekit.export.excel.formulas import on, quote
from rulekit.export.excel.sheet import INPUT, Sheet, fill, font
from rulekit.export.palette import MUTED, tint
from rulekit.io.workbook import grammar
from rulekit.io.workbook.grammar import Line, Words
from rulekit.model.kinds import kind_of
from rulekit.rules import RuleBook
from rulekit.text.listing import hit_policy

SPARE_LINES, SPARE_FIELDS = 150, 12
_EDIT_WIDTHS = {
    "id": 8, "type": 10, "priority": 9, "answer": 10, "points": 8, "field": 22, "test": 12,
    "value": 26, "codes": 10, "blank": 10, "reason": 48, "comment": 22,
}  # fmt: skip
_HEADING_FILL = "#fdeeb3"


def edit_sheet(workbook: Workbook, book: RuleBook, words: Words, is_live: bool) -> dict[str, str]:
    """Returns the address of each heading."""
    keys = list(words["edit"])
    widths = [*(_EDIT_WIDTHS[key] for key in keys), *[32] * is_live]
    sheet = Sheet(workbook, words["sheet"]["edit"], widths, landscape=True)
    sheet.line(_("Edit the rules"), 15, bold=True)
    for advice in _help(book):
        sheet.put(1, advice, len(keys) - 1, font(colour=MUTED))
        sheet.row += 1
    if is_live:
        stale = _(
            "Edited. Figures on the other sheets are out of date until rulekit check counts them "
            "again."
        )
        sheet.banner(f'IF(book_problem<>"","⚠ "&book_problem,IF(book_edited=1,{quote(stale)},""))')
    top = sheet.row
    sheet.header([Field(title) for title in (*words["edit"].values(), *[_("Status")] * is_live)])
    lines = grammar.lines_of(book)
    for line in [*lines, *[Line("")] * SPARE_LINES]:
        for column, key in enumerate(keys, start=1):
            value = getattr(line, key)
            value = (
                words[key][value] if value and key in ("type", "answer", "test", "blank") else value
            )
            sheet.put(
                column, value if isinstance(value, str) else Figure(value, "exact")
            ).fill = fill(INPUT)
        if is_live:
            sheet.formula(
                len(keys) + 1,
                f'IFERROR(INDEX(line_status,ROW()-ROW($A${top})),"")',
                style=font(bold=True),
            )
        sheet.end_row(len(widths))
    bottom = sheet.row - 1
    sheet.make_main(top, bottom, len(widths))
    letters = {key: get_column_letter(column) for column, key in enumerate(keys, start=1)}
    ranges = {key: f"{letter}{top + 1}:{letter}{bottom}" for key, letter in letters.items()}
    if is_live:
        lists = {key: f"{key}s_word" for key in ("type", "answer", "test", "blank")} | {
            "field": "field_name"
        }
        for key, source in lists.items():
            sheet.dropdown(ranges[key], source)
    colour_decisions(sheet, ranges["answer"], words)
    is_heading = FormulaRule(
        [f'${letters["type"]}{top + 1}<>""'], font=Font(bold=True), fill=fill(_HEADING_FILL)
    )
    sheet.cells.conditional_formatting.add(f"A{top + 1}:{letters['blank']}{bottom}", is_heading)
    if not any(column.special for column in grammar.fields_of(book)):
        sheet.cells.column_dimensions[letters["codes"]].hidden = True
    sheet.row = top + len(lines) + 20
    sheet.finish()
    return _headings(sheet, keys, top)


def colour_decisions(sheet: Sheet, cells: str, words: Words) -> None:
    first = cells.partition(":")[0]
    for key in words["answer"].keys() & {"approve", "refer", "decline"}:
        rule = FormulaRule(
            [f"{first}={quote(words['answer'][key])}"], fill=fill(tint(key, 0.3)), stopIfTrue=True
        )
        sheet.cells.conditional_formatting.add(cells, rule)


def _help(book: RuleBook) -> list[str]:
    lines = [
        _(
            "A rule is all the rows with its id: one with its type and decision, and one for each "
            "condition. All of the conditions must hold."
        )
        + f" {hit_policy(book)}",
        _(
            "Type over any yellow cell. To add a condition, fill an empty or inserted row and give "
            "it the rule's id. To delete one, or a whole rule, delete its rows. The order of rows "
            "does not matter."
        ),
        _(
            "An override is tried before the rules, the lowest priority first, and fits in one "
            "row: "
            "P1, override, 1, Decline, Age, under, 21, and a reason. Any field on the Fields sheet "
            "will do."
        ),
        _(
            'Put ; between levels. "If blank" says what an empty value does: match, no match, or '
            "refer the applicant, which is also what happens if you leave it empty."
        ),
    ]
    return lines + kind_of(book).editing_hints()


def fields_sheet(workbook: Workbook, book: RuleBook, words: Words, is_live: bool) -> dict[str, str]:
    columns = grammar.fields_of(book)
    if len({grammar.squeeze(column.name) for column in columns}) < len(columns):
        raise RulekitError(
            "Two columns' names differ only in spaces, which a sheet cannot tell apart."
        )
    sheet = Sheet(workbook, words["sheet"]["fields"], [30, 22, 11, 56, 11, 11, 11], landscape=True)
    sheet.title(
        _("Fields"),
        _(
            "What the rules may use. To use another field, add a row with its name as the data "
            "spells it, its kind and any levels, with ; between them. A level that is not listed "
            "is referred, unless the field takes new levels."
        ),
    )
    top = sheet.row
    sheet.header([Field(title) for title in (*words["fields"].values(), _("In use"))])
    yes, no = words["pooled"].values()
    rows = [
        [
            column.name,
            column.label,
            words["kind"][column.kind],
            grammar.join(column.levels or column.special),
            (yes if column.pooled else no) * (column.kind == "category"),
            grammar.join(column.unseen_codes),
        ]
        for column in columns
    ]
    for row in [*rows, *[[""] * 6] * SPARE_FIELDS]:
        for place, text in enumerate(row, start=1):
            sheet.put(place, text).fill = fill(INPUT)
        if is_live:
            sheet.formula(
                7, f'IFERROR(IF(INDEX(field_used,ROW()-ROW($A${top}))=1,{quote(yes)},""),"")'
            )
        else:
            sheet.put(7, yes * (row[0] in book.used_columns))
        sheet.end_row(7)
    sheet.make_main(top, sheet.row - 1, 7)
    if is_live:
        sheet.dropdown(f"C{top + 1}:C{sheet.row - 1}", "kinds_word")
        sheet.dropdown(f"E{top + 1}:E{sheet.row - 1}", "pooleds_word")
    sheet.row -= SPARE_FIELDS - 2
    sheet.finish()
    return _headings(sheet, list(words["fields"]), top)


def signoff_sheet(workbook: Workbook, book: RuleBook, words: Words, is_live: bool) -> Sheet:
    sheet = Sheet(workbook, words["sheet"]["signoff"], [22, 72])
    sheet.title(
        _("Sign-off"),
        _(
            "These travel with the book. An approval counts only in a workbook whose rules have "
            "not been edited."
        ),
    )
    if is_live:
        sheet.row = sheet.banner_row
        lapsed = quote(
            _("Edited: sign the fresh workbook that rulekit check writes, not this one.")
        )
        sheet.banner(f'IF(book_edited=1,{lapsed},"")')
    for key, title in words["signoff"].items():
        sheet.put(1, title, style=font(bold=True))
        cell = sheet.put(2, book.signoff.get(key, ""))
        cell.fill, cell.number_format = fill(INPUT), "@"
        sheet.grow(120 if key == "comments" else 48 if key == "purpose" else 24)
        sheet.end_row(2)
    sheet.finish()
    return sheet


def _headings(sheet: Sheet, keys: list[str], row: int) -> dict[str, str]:
    places = enumerate(keys, start=1)
    return {key: on(sheet.cells.title, f"${get_column_letter(at)}${row}") for at, key in places}
