"""The sheets that people type in and rulekit reads back: Edit, Fields, Sign-off and Matrix.

In a live workbook they also get dropdowns, banners and status cells. These refer to the hidden
tables of `engine` by their defined names, such as `line_status` and `book_edited`.
"""

import re
from collections.abc import Sequence

from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font
from openpyxl.utils import get_column_letter
from openpyxl.worksheet.datavalidation import DataValidation
from rich.cells import cell_len

from rulekit._utils.formatting import number
from rulekit._utils.language import _
from rulekit.errors import RulekitError
from rulekit.export.blocks import Figure, Matrix, MatrixCell, Section
from rulekit.export.excel.engine.notation import nested_if, quote
from rulekit.export.excel.engine.status import is_on_edit_sheet
from rulekit.export.excel.layout import RANGE_ROWS, SPARE_CODES, SPARE_FIELDS, SPARE_LINES, Layout
from rulekit.export.excel.printouts import STRUCK_OUT
from rulekit.export.excel.sheet import (
    DECISION_TINT,
    Document,
    Sheet,
    column_letters,
    fill,
    on_sheet,
)
from rulekit.export.palette import MUTED, PAPER, tint
from rulekit.io.workbook.grammar import Words, join_items, known_items, trim
from rulekit.io.workbook.lines import Line, cell_label
from rulekit.model.schema import NO_LIMITS, Column
from rulekit.text.listing import hit_policy, lapse_notice
from rulekit.text.wording import formula_text

_PRINTED_SPARE_LINES = 5
_MOST_HELP_CHARACTERS = 255  # Excel takes a file with more to be damaged.
_EDIT_WIDTHS = {
    "id": 9, "type": 11, "priority": 8, "answer": 10, "points": 8, "side": 7, "field": 12,
    "test": 12, "value": 18, "codes": 10, "blank": 10, "reason": 32, "comment": 12,
}  # fmt: skip
_MOST_FIELD_WIDTH, _LEAST_TERM_WIDTH = 22, 9
_STATUS_WIDTH = 26
# These columns of the Edit sheet hold a word of the vocabulary.
_WORD_COLUMNS = ("type", "answer", "test", "blank")
_HEADING_COLOUR, _SHARED_COLOUR = "#fdeeb3", "#dcebf7"
_FIELDS_WIDTHS = [24, 20, 11, 48, 11, 11, 11, 11, 8]
_MOST_LISTED_RULES = 30
_SIGNOFF_HEIGHTS = {"comments": 120, "purpose": 48}
_USUAL_SIGNOFF_HEIGHT = 24
_BAND_WIDTH, _DECISION_WIDTH, _LABEL_WIDTH = 18, 10, 7
_LEAST_COLUMNS = 4  # so that the sheet is wide enough for its instructions
_MOST_IN_PORTRAIT = 7


def add_edit_sheet(workbook: Document, layout: Layout) -> None:
    """Write the rules as lines. The loan terms stand between Reason and Comment."""
    words = layout.words
    *keys, _comment = words["edit"]
    term_titles = {key: name or words["term"]["unnamed"] for key, name in layout.terms.items()}
    letters = column_letters([*keys, *term_titles, "comment"])
    titles = [term_titles.get(key) or words["edit"][key] for key in letters]
    widths = [_edit_width(layout, key) for key in letters]
    if layout.is_live:
        titles.append(_("Status"))
        widths.append(_STATUS_WIDTH)
    sheet = Sheet(workbook, words["sheet"]["edit"], widths, landscape=True)
    _write_edit_instructions(sheet, layout)

    header_row = sheet.row
    sheet.write_header(titles)
    _add_help(sheet, layout, letters, header_row)
    _write_lines(sheet, layout, keys)
    sheet.add_filters(header_row, len(widths))
    sheet.freeze(header_row)
    _format_edit_columns(sheet, layout, letters, header_row + 1)
    if not any(column.special for column in layout.fields):
        sheet.worksheet.column_dimensions[letters["codes"]].hidden = True
    # The status is not printed, since a wider page would have smaller type.
    last_printed_row = header_row + len(layout.lines) + _PRINTED_SPARE_LINES
    sheet.last_printed_cell = f"{letters['comment']}{last_printed_row}"
    rows = header_row, header_row + RANGE_ROWS
    sheet.name_columns("edit", column_letters(keys), *rows)
    # This runs from Reason to Comment, so that it takes in a column that is inserted.
    sheet.name_cells("edit_terms", letters["reason"], letters["comment"], *rows)


def _edit_width(layout: Layout, key: str) -> int:
    if key in layout.terms:
        return max(cell_len(layout.terms[key]) + 3, _LEAST_TERM_WIDTH)
    if key == "field":
        longest_name = max(map(cell_len, layout.book.columns_in_use), default=0)
        return min(max(longest_name + 2, _EDIT_WIDTHS[key]), _MOST_FIELD_WIDTH)
    return _EDIT_WIDTHS[key]


def _write_edit_instructions(sheet: Sheet, layout: Layout) -> None:
    advice = _("Edit the rules in the yellow cells. Select a heading for help.")
    of_cuts = _("A blue value is shared by several rules: change it once, on the Fields sheet.")
    of_matrix = _("Change the decision of a cell on the Matrix sheet.")
    sentences = [advice, layout.cuts and of_cuts, layout.decision_names and of_matrix]
    sheet.write_line(" ".join(each for each in sentences if isinstance(each, str)), bold=True)
    edited = _(
        "Edited. Figures on the other sheets are out of date until rulekit check counts them again."
    )
    if layout.is_live:
        if_edited = f'IF(book_edited=1,{quote(edited)},"")'
        sheet.write_banner(f'IF(book_problem<>"","⚠ "&book_problem,{if_edited})')


def _write_lines(sheet: Sheet, layout: Layout, keys: list[str]) -> None:
    """Write the lines under the header. `keys` are those of the columns before the terms."""
    cut_by_line: dict[tuple[object, ...], str] = {
        (rule_id, cut.column, cut.value): cut.name
        for cut in layout.cuts
        for rule_id in cut.rule_ids
    }
    status = f'IFERROR(INDEX(line_status,ROW()-ROW($A${sheet.row - 1})),"")'
    for line in layout.lines + [Line("")] * SPARE_LINES:
        cells = {key: getattr(line, key) for key in keys}
        cells |= {key: layout.words[key][cells[key]] for key in _WORD_COLUMNS if cells[key]}
        terms = map(line.terms.get, layout.terms.values())
        sheet.write_inputs([*cells.values(), *terms, line.comment])
        links = {
            "value": cut_by_line.get((line.id, line.field, line.value)),
            "answer": line.answer and layout.decision_names.get(line.id),
        }
        for key, name in links.items():
            if name:
                sheet.write_input(keys.index(key) + 1, cells[key], name, fill=_SHARED_COLOUR)
        if layout.is_live:
            sheet.write(len(sheet.widths), "", formula=status, bold=True)
        sheet.end_row()


def _add_help(sheet: Sheet, layout: Layout, letters: dict[str, str], header_row: int) -> None:
    """Give the headings advice that shows when they are selected, and so takes up no rows."""
    advice = {
        "id": _(
            "A rule is all the rows with its id: one with its type and decision, and one for each "
            "condition. All of the conditions must hold."
        )
        + " "
        + _("The order of the rows does not matter."),
        "type": _(
            "A policy rule is tried before the rules, the lowest priority first, and fits in one "
            "row: P1, policy rule, 1, Decline, Age, under, 21, and a reason. Any field on the "
            "Fields sheet will do."
        ),
        "priority": hit_policy(layout.book),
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
    of_terms = _(
        "A loan term, such as a limit or a rate. Type its name here, and its value in the row with "
        "the decision. For more terms, insert columns before Comment."
    )
    advice |= dict.fromkeys(layout.terms, of_terms)
    for column, (key, letter) in enumerate(letters.items(), start=1):
        if key in advice:
            cell, text = f"{letter}{header_row}", advice[key][:_MOST_HELP_CHARACTERS]
            tip = DataValidation(sqref=cell, showInputMessage=True, prompt=text)
            sheet.worksheet.add_data_validation(tip)
        if key in layout.terms:
            sheet.restyle(header_row, column, fill=_HEADING_COLOUR)


def _format_edit_columns(sheet: Sheet, layout: Layout, letters: dict[str, str], top: int) -> None:
    """Add the dropdowns, and colour the decisions and the heading lines as they are typed."""
    bottom = sheet.row - 1
    ranges = {key: f"{letter}{top}:{letter}{bottom}" for key, letter in letters.items()}
    if layout.is_live:
        for key in _WORD_COLUMNS:
            sheet.add_dropdown(ranges[key], f"{key}s_word")
        advice = _(
            "That is not on the Fields sheet. Add a column of the data there first. For a ratio or "
            "another formula, ask the analyst to build the book again with --derive."
        )
        sheet.add_dropdown(ranges["field"], "field_name", advice=advice)
    colour_decisions(sheet, ranges["answer"], layout.words)
    is_heading = FormulaRule(
        [f'${letters["type"]}{top}<>""'], font=Font(bold=True), fill=fill(_HEADING_COLOUR)
    )
    sheet.worksheet.conditional_formatting.add(f"A{top}:{letters['blank']}{bottom}", is_heading)


def colour_decisions(sheet: Sheet, cells: str, words: Words) -> None:
    """Colour each cell of some ranges by the decision that it shows at the time."""
    first_cell = cells.split()[0].partition(":")[0]
    for decision in sorted(words["answer"].keys() & {"approve", "refer", "decline"}):
        shows_decision = f"{first_cell}={quote(words['answer'][decision])}"
        rule = FormulaRule(
            [shows_decision], fill=fill(tint(decision, DECISION_TINT)), stopIfTrue=True
        )
        sheet.worksheet.conditional_formatting.add(cells, rule)


def add_fields_sheet(workbook: Document, layout: Layout) -> None:
    """Write what the rules share: their cuts, their reason codes and their fields.

    The three tables stand one under another. The range of an upper one runs from its header to the
    next table's title, so it takes in a row that is inserted anywhere between them.
    """
    sheet = Sheet(workbook, layout.words["sheet"]["fields"], _FIELDS_WIDTHS, landscape=True)
    if layout.cuts:
        _write_cuts(sheet, layout)
    if layout.book.has_decisions:
        _write_codes(sheet, layout)
    _write_fields(sheet, layout)


def _write_cuts(sheet: Sheet, layout: Layout) -> None:
    advice = _("Change a value here, and all of its rules on the Edit sheet follow.")
    sheet.write_title(layout.words["table"]["cuts"], advice)
    header_row, titles = sheet.row, layout.words["cuts"]
    sheet.write_header([*titles.values(), _("Rules")])
    for cut in layout.cuts:
        rule_ids = ", ".join(cut.rule_ids[:_MOST_LISTED_RULES])
        if len(cut.rule_ids) > _MOST_LISTED_RULES:
            rule_ids += " …"
        sheet.write(1, Figure(cut.number, "exact"))
        sheet.write(2, cut.column)
        sheet.write_input(3, cut.value)
        sheet.write(4, rule_ids)
        sheet.end_row(4)
        value = f"INDEX(on_cuts_value,MATCH({cut.number},on_cuts_number,0))"
        # An empty cell would otherwise pass for 0.
        sheet.workbook.define_name(cut.name, f"IF(ISNUMBER({value}),{value},NA())")
    sheet.row += 1
    sheet.name_columns("cuts", column_letters(titles), header_row, sheet.row)


def _write_codes(sheet: Sheet, layout: Layout) -> None:
    advice = _(
        "A code is for a field, or else for a rule. A field may have one each for low, high and "
        "blank values, and one for any other. Insert rows to add more."
    )
    if layout.is_live and not layout.book.reason_codes:
        advice += " " + _("Applicant and Batch show them once rulekit check has read them.")
    sheet.write_title(layout.words["table"]["codes"], advice)
    header_row, titles = sheet.row, layout.words["codes"]
    sheet.write_header(list(titles.values()))
    rows = []
    for code in layout.book.reason_codes:
        when = layout.words["when"][code.when] if code.column else ""
        rows.append([code.code, code.column, when, code.text, code.rule])
    for row in rows + [[""] * len(titles)] * SPARE_CODES:
        sheet.write_inputs(row)
        sheet.end_row(len(row))
    if layout.is_live:
        sheet.add_dropdown(f"B{header_row + 1}:B{sheet.row - 1}", "field_name")
        sheet.add_dropdown(f"C{header_row + 1}:C{sheet.row - 1}", "whens_word")
    sheet.row += 1
    sheet.name_columns("codes", column_letters(titles), header_row, sheet.row)


def _write_fields(sheet: Sheet, layout: Layout) -> None:
    words = layout.words
    if len({trim(column.name) for column in layout.fields}) < len(layout.fields):
        raise RulekitError(
            "Two columns' names differ only in spaces, which a sheet cannot tell apart. Rename one."
        )
    advice = _(
        "What the rules may use. To use another field, add a row with its name as the data spells "
        "it, its kind and any levels, with ; between them. A level that is not listed is referred, "
        "unless the field takes new levels. So is a number outside the accepted range, in which an "
        "empty cell is no limit."
    )
    sheet.write_title(words["table"]["fields"], advice)
    for column in layout.fields:
        _write_field_notes(sheet, column)
    header_row = sheet.row
    sheet.write_header([*words["fields"].values(), _("In use")])
    rows = [_field_cells(column, words) for column in layout.fields]
    empty_row = [None if key in ("low", "high") else "" for key in words["fields"]]
    used_names, last_column = layout.book.columns_in_use, len(sheet.widths)
    yes = words["pooled"]["yes"]
    in_use = f'IFERROR(IF(INDEX(field_used,ROW()-ROW($A${header_row}))=1,{quote(yes)},""),"")'
    for row in [*rows, *[empty_row] * SPARE_FIELDS]:
        sheet.write_inputs(row)
        mark = yes if row[0] in used_names else ""
        sheet.write(last_column, mark, formula=in_use if layout.is_live else "")
        sheet.end_row()
    if layout.is_live:
        sheet.add_dropdown(f"C{header_row + 1}:C{sheet.row - 1}", "kinds_word")
        sheet.add_dropdown(f"E{header_row + 1}:E{sheet.row - 1}", "pooleds_word")
    sheet.last_printed_cell = f"I{header_row + len(rows)}"
    letters = column_letters(words["fields"])
    sheet.name_columns("fields", letters, header_row, header_row + RANGE_ROWS)


def _write_field_notes(sheet: Sheet, column: Column) -> None:
    """Say what a field's row has no cell for."""
    if column.formula and column.name != (formula := formula_text(column.formula)):
        meaning = _("{column} is calculated as {formula}.", column=column.name, formula=formula)
        sheet.write_line(meaning, colour=MUTED)
    if column.rare_levels:
        more = _(
            "{column} also knows {n} rare levels, which are too many to list here.",
            column=column.name,
            n=number(len(column.rare_levels)),
        )
        sheet.write_line(more, colour=MUTED)


def _field_cells(column: Column, words: Words) -> Sequence[str | float | None]:
    takes_new_levels = ""
    if column.kind == "category":
        takes_new_levels = words["pooled"]["yes" if column.pooled else "no"]
    return [
        column.name,
        column.label,
        words["kind"][column.kind],
        known_items(column),
        takes_new_levels,
        join_items(column.unseen_codes),
        *(column.accepted_range or NO_LIMITS),
    ]


def add_signoff_sheet(workbook: Document, layout: Layout) -> None:
    sheet = Sheet(workbook, layout.words["sheet"]["signoff"], widths=[22, 72])
    advice = _(
        "These travel with the book. An approval counts only in a workbook whose rules have "
        "not been edited."
    )
    if layout.book.signoff_lapsed:
        advice = f"{lapse_notice()} {advice}"
    sheet.write_title(_("Sign-off"), advice)
    warning = _("Edited: sign the fresh workbook that rulekit check writes, not this one.")
    sheet.write_banner(f'IF(book_edited=1,{quote(warning)},"")' if layout.is_live else "")
    for key, title in layout.words["signoff"].items():
        sheet.write(1, title, bold=True)
        sheet.write_input(2, layout.book.signoff.get(key, ""))
        sheet.grow_row(_SIGNOFF_HEIGHTS.get(key, _USUAL_SIGNOFF_HEIGHT))
        sheet.end_row()


def add_matrix_sheet(workbook: Document, layout: Layout, section: Section) -> None:
    """Write the grids, in which each cell's decision is chosen.

    A rule's decision on the Edit sheet is a formula such as `=decision_3`. That name finds the
    rule's label on this sheet, and gives the cell to its left. The calculators and the reader both
    go by the Edit sheet, so where someone has typed over that formula, the grid's is struck out.
    """
    matrices = [block for block in section.blocks if isinstance(block, Matrix)]
    n_columns = max(len(matrices[0].columns), _LEAST_COLUMNS)
    widths = [_BAND_WIDTH, *[_DECISION_WIDTH, _LABEL_WIDTH] * n_columns]
    sheet = Sheet(workbook, layout.words["sheet"]["matrix"], widths, n_columns > _MOST_IN_PORTRAIT)
    advice = _("To change a decision, select it and choose another. The Edit sheet follows.")
    sheet.write_title(section.title, advice)
    sheet.write_banner()
    decisions, top = [], 1
    for block in section.blocks:
        if isinstance(block, Matrix):
            decisions += _write_matrix(sheet, layout, block)
        else:
            sheet.write_block(block)
        sheet.keep_together(top)
        top = sheet.row
    choices = quote(",".join(layout.words["answer"].values()))
    sheet.add_dropdown(" ".join(decisions), choices)
    if layout.is_live:
        _mark_differences(sheet, layout, decisions)
    colour_decisions(sheet, " ".join(decisions), layout.words)
    sheet.protect()


def _write_matrix(sheet: Sheet, layout: Layout, matrix: Matrix) -> list[str]:
    """Write a grid, and give the addresses of its decisions."""
    spans = [1, *[2] * len(matrix.columns)]
    sheet.write_line(matrix.title, size=11, bold=True)
    sheet.write(2, matrix.columns_title, span=sum(spans) - 1, bold=True)
    sheet.row += 1
    sheet.write_header([matrix.rows_title, *matrix.columns], spans)
    addresses = []
    for band, cells in zip(matrix.rows, matrix.cells, strict=True):
        sheet.write(1, band, bold=True, fill=PAPER)
        for place, cell in enumerate(cells, start=1):
            addresses.append(_write_decision(sheet, layout, 2 * place, cell))
        sheet.row += 1
        sheet.write(1, "", fill=PAPER)
        for place, cell in enumerate(cells, start=1):
            sheet.write(2 * place, "\n".join(cell.lines), span=2, size=9)
        sheet.end_row(sum(spans))
    sheet.row += 1
    return addresses


def _write_decision(sheet: Sheet, layout: Layout, column: int, cell: MatrixCell) -> str:
    address = sheet.write_input(column, layout.words["answer"][cell.decision], size=11, bold=True)
    sheet.write(column + 1, cell_label(cell.rule), size=9, colour=MUTED)
    decisions, labels = (
        on_sheet(sheet.worksheet.title, f"${letter}:${letter}")
        for letter in map(get_column_letter, (column, column + 1))
    )
    pattern = quote(re.sub("[~*?]", r"~\g<0>", cell_label(cell.rule)))
    formula = f"INDEX({decisions},MATCH({pattern},{labels},0))"
    sheet.workbook.define_name(layout.decision_names[cell.rule], formula)
    return address


def _mark_differences(sheet: Sheet, layout: Layout, decisions: list[str]) -> None:
    """Strike out each decision that the Edit sheet does not share, and any outdated figures."""
    first = sheet.worksheet[decisions[0]]
    shares = is_on_edit_sheet(first.coordinate, first.offset(column=1).coordinate)
    formats = sheet.worksheet.conditional_formatting
    # In Protected View the hidden tables are empty, which is no difference.
    is_different = f"AND(book_n_filled>0,SUMPRODUCT(--{shares})=0)"
    differs = FormulaRule([is_different], font=STRUCK_OUT, fill=fill(PAPER), stopIfTrue=True)
    formats.add(" ".join(decisions), differs)
    top, bottom, width = sheet.banner_row + 1, sheet.row, len(sheet.widths)
    last, before_last = get_column_letter(width), get_column_letter(width - 1)
    formats.add(f"A{top}:{last}{bottom}", FormulaRule(["book_rows_moved=1"], font=STRUCK_OUT))

    sheet.name_cells("on_matrix_decisions", "B", before_last, top, bottom)
    sheet.name_cells("on_matrix_labels", "C", last, top, bottom)
    banners = {
        'book_problem<>""': '"⚠ "&book_problem',
        "book_rows_moved=1": quote(
            _("OUT OF DATE: this sheet shows the book before it was edited.")
        ),
        f"book_n_cells_followed<{len(layout.book.rules)}": quote(
            _("A decision that is struck out was typed over on the Edit sheet, which now decides.")
        ),
    }
    sheet.cells[sheet.banner_row][1].formula = nested_if(*banners.items())
