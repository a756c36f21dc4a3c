"""The sheets that people type in and rulekit reads back: Edit and Sign-off.

In a live workbook they also get dropdowns, banners and status cells. These refer to the hidden
tables of `engine` by their defined names, such as `line_status` and `book_edited`.
"""

from openpyxl import Workbook
from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from rich.cells import cell_len

from rulekit._utils.language import _
from rulekit.export.blocks import Field, Figure
from rulekit.export.excel.engine.formulas import RANGE_ROWS, quote
from rulekit.export.excel.sheet import (
    INPUT_COLOUR,
    TEXT_FORMAT,
    Sheet,
    column_letters,
    decision_fill,
    fill,
    font,
)
from rulekit.io.workbook.cuts import shared_cuts
from rulekit.io.workbook.grammar import Words, fields_of
from rulekit.io.workbook.lines import Line, lines_of
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import hit_policy, lapse_notice

# Empty yellow rows follow the book's own, and the first few of them are printed too.
SPARE_LINES, _PRINTED_SPARE_LINES = 60, 5
SPARE_TERMS = 2
_EDIT_WIDTHS = {
    "id": 9, "type": 10, "priority": 9, "answer": 10, "points": 8, "side": 7, "field": 12,
    "test": 12, "value": 18, "codes": 10, "blank": 10, "reason": 32, "comment": 12,
}  # fmt: skip
_MOST_FIELD_WIDTH, _LEAST_TERM_WIDTH = 22, 9
_STATUS_WIDTH = 26
# These columns of the Edit sheet hold a word of the vocabulary.
_WORD_COLUMNS = ("type", "answer", "test", "blank")
_HEADING_COLOUR, _SHARED_COLOUR = "#fdeeb3", "#dcebf7"
_SIGNOFF_HEIGHTS = {"comments": 120, "purpose": 48}
_USUAL_SIGNOFF_HEIGHT = 24


def add_edit_sheet(
    workbook: Workbook, book: RuleBook, words: Words, is_live: bool
) -> dict[str, str]:
    """Write the rules as lines. Return the range of each column, by its key.

    The range "terms" runs from Reason to Comment, so that it takes in a column that is inserted.
    """
    *keys, _comment = words["edit"]
    term_names = [*book.term_types, *[words["term"]["unnamed"]] * SPARE_TERMS]
    titles = [*(words["edit"][key] for key in keys), *term_names, words["edit"]["comment"]]
    widths = _edit_widths(book, keys)
    letters = column_letters(keys) | {"comment": get_column_letter(len(titles))}
    n_read = len(titles)
    if is_live:
        titles.append(_("Status"))
        widths.append(_STATUS_WIDTH)
    cuts = shared_cuts(book)
    sheet = Sheet(workbook, words["sheet"]["edit"], widths, landscape=True)
    sheet.write_line(_instructions(has_cuts=bool(cuts)), bold=True)
    if is_live:
        sheet.write_banner(_edit_banner())

    header_row = sheet.row
    sheet.write_header([Field(title) for title in titles])
    _add_help(sheet, book, letters, header_row, range(len(keys) + 1, n_read))
    lines = lines_of(book)
    cut_by_line = {(each, cut.column, cut.value): cut for cut in cuts for each in cut.rule_ids}
    status = f'IFERROR(INDEX(line_status,ROW()-ROW($A${header_row})),"")'
    for line in lines + [Line("")] * SPARE_LINES:
        values = [_line_cell(line, key, words) for key in keys]
        values += [_as_typed(line.terms.get(name)) for name in term_names]
        sheet.write_inputs([*values, line.comment])
        if isinstance(line.value, float) and (
            cut := cut_by_line.get((line.id, line.field, line.value))
        ):
            cell = sheet.write_formula(keys.index("value") + 1, cut.name)
            sheet.restyle(cell, fill=fill(_SHARED_COLOUR))
        if is_live:
            sheet.write_formula(n_read + 1, status, style=font(bold=True))
        sheet.end_row(len(widths))
    last_row = sheet.row - 1
    sheet.filter_and_freeze(header_row, last_row, len(widths))
    _format_edit_columns(sheet, words, letters, range(header_row + 1, last_row + 1), is_live)
    if not any(column.special for column in fields_of(book)):
        sheet.worksheet.column_dimensions[letters["codes"]].hidden = True
    # The status is not printed, since a wider page would have smaller type.
    last_printed_row = header_row + len(lines) + _PRINTED_SPARE_LINES
    sheet.worksheet.print_area = f"A1:{letters['comment']}{last_printed_row}"
    rows = header_row, header_row + RANGE_ROWS
    ranges = {key: sheet.range_of(letter, letter, *rows) for key, letter in letters.items()}
    return ranges | {"terms": sheet.range_of(letters["reason"], letters["comment"], *rows)}


def _edit_widths(book: RuleBook, keys: list[str]) -> list[int]:
    """Give the widths of the columns `keys`, then those of the loan terms and of Comment."""
    longest_name = max(map(cell_len, book.columns_in_use), default=0)
    field_width = min(max(longest_name + 2, _EDIT_WIDTHS["field"]), _MOST_FIELD_WIDTH)
    return [
        *(field_width if key == "field" else _EDIT_WIDTHS[key] for key in keys),
        *(max(cell_len(name) + 3, _LEAST_TERM_WIDTH) for name in book.term_types),
        *[_LEAST_TERM_WIDTH] * SPARE_TERMS,
        _EDIT_WIDTHS["comment"],
    ]


def _instructions(has_cuts: bool) -> str:
    sentences = [_("Edit the rules in the yellow cells. Select a heading for help.")]
    if has_cuts:
        sentences.append(
            _("A blue value is shared by several rules: change it once, on the Fields sheet.")
        )
    return " ".join(sentences)


def _add_help(
    sheet: Sheet, book: RuleBook, letters: dict[str, str], header_row: int, term_columns: range
) -> None:
    """Give the headings advice that shows when they are selected, and so takes up no rows."""
    advice = {
        "id": _(
            "A rule is all the rows with its id: one with its type and decision, and one for each "
            "condition. All of the conditions must hold."
        )
        + " "
        + _("The order of the rows does not matter."),
        "type": _(
            "An override is tried before the rules, the lowest priority first, and fits in one "
            "row: "
            "P1, override, 1, Decline, Age, under, 21, and a reason. Any field on the Fields sheet "
            "will do."
        ),
        "priority": hit_policy(book),
        "points": _("A band's points are its lowest score, and the lowest band has none."),
        "side": _("For an OR, give its conditions Or groups 1, 2 and so on: one group must hold."),
        "field": _(
            "To add a condition, fill an empty or inserted row and give it the rule's id. To "
            "delete one, or a whole rule, delete its rows."
        ),
        "value": _(
            "Put ; between levels. A number that is typed over a blue value changes that rule "
            "alone, which can leave a gap or an overlap."
        ),
        "blank": _(
            "What an empty value does: match, no match, or refer the applicant, which is also what "
            "happens if you leave this empty."
        ),
    }
    for key, letter in letters.items():
        if key in advice:
            sheet.add_help(f"{letter}{header_row}", advice[key])
    of_terms = _(
        "A loan term, such as a limit or a rate. Type its name here, and its value in the row with "
        "the decision. For more terms, insert columns before Comment."
    )
    for column in term_columns:
        heading = sheet.worksheet.cell(header_row, column)
        sheet.restyle(heading, fill=fill(_HEADING_COLOUR))
        sheet.add_help(heading.coordinate, of_terms)


def _edit_banner() -> str:
    edited = _(
        "Edited. Figures on the other sheets are out of date until rulekit check counts them again."
    )
    return f'IF(book_problem<>"","⚠ "&book_problem,IF(book_edited=1,{quote(edited)},""))'


def _line_cell(line: Line, key: str, words: Words) -> Figure | str:
    value = getattr(line, key)
    if value and key in _WORD_COLUMNS:
        return words[key][value]
    return _as_typed(value)


def _as_typed(value: str | float | None) -> Figure | str:
    return value if isinstance(value, str) else Figure(value, "exact")


def _format_edit_columns(
    sheet: Sheet, words: Words, letters: dict[str, str], rows: range, is_live: bool
) -> None:
    """Add the dropdowns, and colour the decisions and the heading lines as they are typed."""
    first_row, last_row = rows[0], rows[-1]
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
