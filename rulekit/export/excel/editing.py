"""The sheets that people type in and rulekit reads back: Edit, Fields and Sign-off.

In a live workbook they also get dropdowns, banners and status cells. These refer to the hidden
tables of `engine` by their defined names, such as `line_status` and `book_edited`.
"""

from collections.abc import Iterable

from openpyxl import Workbook
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter

from rulekit._utils.formatting import number
from rulekit._utils.language import _
from rulekit.errors import RulekitError
from rulekit.export.blocks import Field, Figure
from rulekit.export.excel.engine.formulas import RANGE_ROWS, on_sheet, quote
from rulekit.export.excel.sheet import INPUT_COLOUR, TEXT_FORMAT, Sheet, decision_fill, fill, font
from rulekit.export.palette import MUTED
from rulekit.io.workbook.grammar import Words, fields_of, join_items, trim
from rulekit.io.workbook.lines import Line, lines_of
from rulekit.model.kinds import kind_of
from rulekit.rules import RuleBook
from rulekit.schema import Column
from rulekit.text.formulas import formula_text
from rulekit.text.listing import hit_policy, lapse_notice

# Empty yellow rows follow the book's own, and the first few of them are printed too.
SPARE_LINES, SPARE_FIELDS = 60, 12
_PRINTED_SPARE_LINES, _PRINTED_SPARE_FIELDS = 20, 3
_EDIT_WIDTHS = {
    "id": 8, "type": 10, "priority": 9, "answer": 10, "points": 8, "side": 7, "field": 22,
    "test": 12, "value": 26, "codes": 10, "blank": 10, "reason": 48, "comment": 22,
}  # fmt: skip
_STATUS_WIDTH = 32
# These columns of the Edit sheet hold a word of the vocabulary.
_WORD_COLUMNS = ("type", "answer", "test", "blank")
_HEADING_COLOUR = "#fdeeb3"
_SIGNOFF_HEIGHTS = {"comments": 120, "purpose": 48}
_USUAL_SIGNOFF_HEIGHT = 24


def add_edit_sheet(
    workbook: Workbook, book: RuleBook, words: Words, is_live: bool
) -> dict[str, str]:
    """Write the rules as lines. Return the address of each column's header, by its key."""
    keys = list(words["edit"])
    titles = list(words["edit"].values())
    widths = [_EDIT_WIDTHS[key] for key in keys]
    if is_live:
        titles.append(_("Status"))
        widths.append(_STATUS_WIDTH)
    sheet = Sheet(workbook, words["sheet"]["edit"], widths, landscape=True)
    sheet.write_line(_("Edit the rules"), size=15, bold=True)
    for advice in _editing_advice(book):
        sheet.write(1, advice, span=len(keys) - 1, style=font(colour=MUTED))
        sheet.row += 1
    if is_live:
        sheet.write_banner(_edit_banner())

    header_row = sheet.row
    sheet.write_header([Field(title) for title in titles])
    lines = lines_of(book)
    status = f'IFERROR(INDEX(line_status,ROW()-ROW($A${header_row})),"")'
    for line in lines + [Line("")] * SPARE_LINES:
        _write_input_cells(sheet, [_line_cell(line, key, words) for key in keys])
        if is_live:
            sheet.write_formula(len(keys) + 1, status, style=font(bold=True))
        sheet.end_row(len(widths))
    last_row = sheet.row - 1
    sheet.filter_and_freeze(header_row, last_row, len(widths))
    _format_edit_columns(sheet, words, header_row + 1, last_row, is_live)
    if not any(column.special for column in fields_of(book)):
        sheet.worksheet.column_dimensions[_column_letters(keys)["codes"]].hidden = True
    sheet.row = header_row + len(lines) + _PRINTED_SPARE_LINES
    sheet.end_print_area()
    return _column_ranges(sheet, keys, header_row)


def _editing_advice(book: RuleBook) -> list[str]:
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
        )
        + " "
        + _("For an OR, give its conditions Or groups 1, 2 and so on: one group must hold."),
        _(
            'Put ; between levels. "If blank" says what an empty value does: match, no match, or '
            "refer the applicant, which is also what happens if you leave it empty."
        ),
    ]
    return lines + kind_of(book).editing_hints()


def _edit_banner() -> str:
    edited = _(
        "Edited. Figures on the other sheets are out of date until rulekit check counts them again."
    )
    return f'IF(book_problem<>"","⚠ "&book_problem,IF(book_edited=1,{quote(edited)},""))'


def _line_cell(line: Line, key: str, words: Words) -> Figure | str:
    value = getattr(line, key)
    if value and key in _WORD_COLUMNS:
        return words[key][value]
    return value if isinstance(value, str) else Figure(value, "exact")


def _format_edit_columns(
    sheet: Sheet, words: Words, first_row: int, last_row: int, is_live: bool
) -> None:
    """Add the dropdowns, and colour the decisions and the heading lines as they are typed."""
    letters = _column_letters(words["edit"])
    ranges = {key: f"{letter}{first_row}:{letter}{last_row}" for key, letter in letters.items()}
    if is_live:
        for key in _WORD_COLUMNS:
            sheet.add_dropdown(ranges[key], f"{key}s_word")
        advice = _(
            "That is not on the Fields sheet. Add a column of the data there first. For a ratio or "
            "another formula, ask the analyst to build the book again with --derive."
        )
        sheet.add_dropdown(ranges["field"], "field_name", advice=advice)
    colour_decisions(sheet, ranges["answer"], words)
    is_heading = FormulaRule(
        [f'${letters["type"]}{first_row}<>""'], font=Font(bold=True), fill=fill(_HEADING_COLOUR)
    )
    cells = f"A{first_row}:{letters['blank']}{last_row}"
    sheet.worksheet.conditional_formatting.add(cells, is_heading)


def colour_decisions(sheet: Sheet, cells: str, words: Words) -> None:
    """Colour each cell of a range by the decision that it shows at the time."""
    first_cell = cells.partition(":")[0]
    for decision in sorted(words["answer"].keys() & {"approve", "refer", "decline"}):
        shows_decision = f"{first_cell}={quote(words['answer'][decision])}"
        rule = FormulaRule([shows_decision], fill=decision_fill(decision), stopIfTrue=True)
        sheet.worksheet.conditional_formatting.add(cells, rule)


def add_fields_sheet(
    workbook: Workbook, book: RuleBook, words: Words, is_live: bool
) -> dict[str, str]:
    """List the fields that rules may use. Return the address of each column's header."""
    columns = fields_of(book)
    if len({trim(column.name) for column in columns}) < len(columns):
        raise RulekitError(
            "Two columns' names differ only in spaces, which a sheet cannot tell apart."
        )
    widths = [30, 22, 11, 56, 11, 11, 11]
    sheet = Sheet(workbook, words["sheet"]["fields"], widths, landscape=True)
    sheet.write_title(
        _("Fields"),
        _(
            "What the rules may use. To use another field, add a row with its name as the data "
            "spells it, its kind and any levels, with ; between them. A level that is not listed "
            "is referred, unless the field takes new levels."
        ),
    )
    for column in columns:
        if column.formula and column.name != formula_text(column.formula):
            formula = formula_text(column.formula)
            meaning = _("{column} is calculated as {formula}.", column=column.name, formula=formula)
            sheet.write_line(meaning, colour=MUTED)
        if column.rare_levels:
            more = _(
                "{column} also knows {n} rare levels, which are too many to list here.",
                column=column.name,
                n=number(len(column.rare_levels)),
            )
            sheet.write_line(more, colour=MUTED)
    header_row = sheet.row
    sheet.write_header([Field(title) for title in (*words["fields"].values(), _("In use"))])
    rows = [_field_cells(column, words) for column in columns]
    empty_row = [""] * len(words["fields"])
    used_names = book.columns_in_use
    in_use_column = len(widths)
    yes = words["pooled"]["yes"]
    in_use = f'IFERROR(IF(INDEX(field_used,ROW()-ROW($A${header_row}))=1,{quote(yes)},""),"")'
    for row in rows + [empty_row] * SPARE_FIELDS:
        _write_input_cells(sheet, row)
        if is_live:
            sheet.write_formula(in_use_column, in_use)
        else:
            sheet.write(in_use_column, yes if row[0] in used_names else "")
        sheet.end_row(len(widths))
    last_row = sheet.row - 1
    sheet.filter_and_freeze(header_row, last_row, len(widths))
    if is_live:
        sheet.add_dropdown(f"C{header_row + 1}:C{last_row}", "kinds_word")
        sheet.add_dropdown(f"E{header_row + 1}:E{last_row}", "pooleds_word")
    sheet.row = header_row + len(rows) + _PRINTED_SPARE_FIELDS
    sheet.end_print_area()
    return _column_ranges(sheet, words["fields"], header_row)


def _field_cells(column: Column, words: Words) -> list[str]:
    takes_new_levels = ""
    if column.kind == "category":
        takes_new_levels = words["pooled"]["yes" if column.pooled else "no"]
    return [
        column.name,
        column.label,
        words["kind"][column.kind],
        join_items(column.levels or column.special),
        takes_new_levels,
        join_items(column.unseen_codes),
    ]


def add_signoff_sheet(workbook: Workbook, book: RuleBook, words: Words, is_live: bool) -> None:
    sheet = Sheet(workbook, words["sheet"]["signoff"], widths=[22, 72])
    advice = _(
        "These travel with the book. An approval counts only in a workbook whose rules have "
        "not been edited."
    )
    sheet.write_title(
        _("Sign-off"), f"{lapse_notice()} {advice}" if book.signoff_lapsed else advice
    )
    if is_live:
        sheet.row = sheet.banner_row
        warning = _("Edited: sign the fresh workbook that rulekit check writes, not this one.")
        sheet.write_banner(f'IF(book_edited=1,{quote(warning)},"")')
    for key, title in words["signoff"].items():
        sheet.write(1, title, style=font(bold=True))
        cell = sheet.write(2, book.signoff.get(key, ""))
        cell.fill = fill(INPUT_COLOUR)
        cell.number_format = TEXT_FORMAT
        sheet.grow_row(_SIGNOFF_HEIGHTS.get(key, _USUAL_SIGNOFF_HEIGHT))
        sheet.end_row(len(sheet.widths))
    sheet.end_print_area()


def _write_input_cells(sheet: Sheet, values: Iterable[Figure | str]) -> None:
    for column, value in enumerate(values, start=1):
        sheet.restyle(sheet.write(column, value), fill=fill(INPUT_COLOUR))


def _column_letters(keys: Iterable[str]) -> dict[str, str]:
    return {key: get_column_letter(column) for column, key in enumerate(keys, start=1)}


def _column_ranges(sheet: Sheet, keys: Iterable[str], row: int) -> dict[str, str]:
    return {
        key: on_sheet(sheet.worksheet.title, f"${letter}${row}:${letter}${row + RANGE_ROWS}")
        for key, letter in _column_letters(keys).items()
    }
