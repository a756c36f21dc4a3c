"""The Applicant and Batch sheets, which decide by the rules as they now stand on the Edit sheet.

They only take inputs and show results. The deciding is done in `engine`, by the hidden tables
`form` and `batch`.
"""

import itertools
import textwrap
from typing import NamedTuple

from openpyxl.formatting.rule import FormulaRule
from openpyxl.utils import get_column_letter
from rich.cells import cell_len

from rulekit._utils.language import _
from rulekit.export.excel.editing import colour_decisions
from rulekit.export.excel.engine.inputs import Inputs
from rulekit.export.excel.engine.lines import has_few_fractions
from rulekit.export.excel.engine.notation import has_cells_beyond, nested_if, quote
from rulekit.export.excel.layout import RANGE_ROWS, SPARE_FIELDS, Layout
from rulekit.export.excel.printouts import STRUCK_OUT
from rulekit.export.excel.sheet import INPUT_COLOUR, TEXT_FORMAT, Document, Sheet, Style
from rulekit.export.palette import INK, LINE, MUTED, STRONG
from rulekit.model.schema import Column
from rulekit.scoring.reason_plan import CODE_COLUMNS
from rulekit.text.wording import accepted_words, special_code

BATCH_ROWS = 1_000
_PRINTED_BATCH_ROWS = 40
_MOST_BATCH_COLUMNS = 200
# The range of the inputs is so much wider than they are, since deleting a column narrows it.
_DELETABLE_COLUMNS = 500
_NARROW_WIDTH, _MOST_INPUT_WIDTH = 11, 30
_OUTPUT_WIDTHS = {"rule": 10, "answer": 12, "note": 32, "reason": 52}
_LEAST_OUTPUT_WIDTH = 8
_FORM_WIDTHS = (28, 18, 9, 16, 22, 24)
_REASON_HEIGHT = 58
_MOST_LEVEL_CHARACTERS, _MOST_LABEL_CHARACTERS = 44, 600
_INSTRUCTIONS_HEIGHT = 44  # Their line is shorter than it seems, with columns folded away.


class _Output(NamedTuple):
    """A term's title follows the Edit sheet, and so is a formula."""

    title: str
    number_format: str = "General"
    title_formula: str = ""


def _outputs(layout: Layout) -> dict[str, _Output]:
    """Give the results that a calculator shows, by their columns in its hidden table."""
    outputs = {"rule": _Output(_("Rule")), "answer": _Output(layout.words["edit"]["answer"])}
    if layout.kind.has_score:
        outputs["score"] = _Output(_("Score"), "0")
    if layout.is_editable:
        rate = _("Bad rate") if layout.book.has_decisions else _("Confidence")
        outputs["rate"] = _Output(rate, "0.0%")
    if layout.book.has_decisions:
        outputs["risk"] = _Output(_("Risk"), "0.0%")
    for number, (key, name) in enumerate(layout.terms.items(), start=1):
        if name or layout.is_editable:
            outputs[key] = _Output(name, title_formula=f"INDEX(term_name,{number})")
    if layout.book.reason_codes:
        for place, key in enumerate(CODE_COLUMNS, start=1):
            outputs[key] = _Output(_("Code {n}", n=place))
    outputs["note"] = _Output(_("Note"))
    outputs["reason"] = _Output(_("Reason"))
    return outputs


def add_applicant_sheet(workbook: Document, layout: Layout, title: str, status: str = "") -> Inputs:
    """Write a form for one applicant: the results on top, and then a row for each field."""
    sheet = Sheet(workbook, _("Applicant"), _FORM_WIDTHS)
    advice = _("Fill the yellow cells, and leave unknown values empty.")
    enabling = _("If the results stay empty, choose Enable Editing.")
    sheet.write_title(title, f"{status} {advice} {enabling}".lstrip())
    sheet.worksheet.freeze_panes = f"A{sheet.row + 2}"  # The rule and its decision stay in view.
    _write_form_results(sheet, layout)
    header_row = sheet.row
    sheet.write_header([_("Field"), _("Value"), _("Accepts"), _("Note")], spans=[1, 1, 3, 1])
    selection = sheet.worksheet.sheet_view.selection[0]
    selection.activeCell = selection.sqref = f"B{sheet.row}"
    # Underwriters see each field's label, so the names are in a hidden column.
    letters = {"name": "A" if layout.is_editable else "G", "value": "B"}
    sheet.name_columns("form", letters, sheet.row, sheet.row + RANGE_ROWS)
    hint = f'IFERROR(INDEX(hint_text,ROW()-ROW($A${header_row})),"")'
    for number, column in enumerate(layout.typed_fields, start=1):
        _write_form_input(sheet, layout, column, number, hint)
    if layout.is_editable:
        _fold_other_fields(sheet, layout, header_row + 1, hint)
    else:
        sheet.worksheet.column_dimensions["G"].hidden = True
    width = len(layout.typed_fields) + SPARE_FIELDS
    return Inputs("INDEX(on_form_name,[n])", "TRANSPOSE(hint_value)", width, n_applicants=1)


def _write_form_results(sheet: Sheet, layout: Layout) -> None:
    """Write the answers on the left, and beside them why they were given."""
    outputs = _outputs(layout)
    for number, name in enumerate(layout.derived):
        if name in layout.book.tested_columns:
            outputs[f"shown{number}"] = _Output(layout.book.schema[name].title)
    whys = [key for key in ("note", "reason", *CODE_COLUMNS) if key in outputs]
    # The rows of the terms that have no name yet come last, where they pass for a gap.
    answers = [key for key in outputs if key not in whys]
    answers.sort(key=lambda key: not outputs[key].title)
    for answer, why in itertools.zip_longest(answers, whys):
        if answer:
            title, number_format, title_formula = outputs[answer]
            sheet.write(1, title, formula=title_formula, bold=True)
            cell = sheet.write(2, "", formula=f"form_{answer}", number_format=number_format)
        if answer == "answer":
            sheet.restyle(sheet.row, 2, size=14, bold=True)
            colour_decisions(sheet, cell, layout.words)
            sheet.grow_row(_REASON_HEIGHT)
        if why:
            sheet.write(3, outputs[why].title, bold=True)
            colour = STRONG["decline"] if why == "note" else INK
            sheet.write(4, "", 1 if why in CODE_COLUMNS else 3, f"form_{why}", colour=colour)
        if why in CODE_COLUMNS:
            sheet.write(5, "", 2, f"form_{why}_text")
        sheet.end_row(colour=LINE if why or outputs[answer].title else "")
    if not layout.is_editable:
        sheet.row += 1


def _write_form_input(sheet: Sheet, layout: Layout, column: Column, number: int, hint: str) -> None:
    accepts = [_accepted_values(column)]
    if layout.is_editable:
        sheet.write(1, column.name)
        accepts.insert(0, column.label)
    else:
        sheet.write(1, f"{column.label} ({column.name})" if column.label else column.name)
        sheet.write(7, column.name, wrap=False)
    value = sheet.write_input(2, "" if column.kind == "category" else None)
    if column.kind == "category":
        sheet.add_dropdown(value, f"levels{number}_word", strict=False)
    sheet.write(3, " · ".join(filter(None, accepts)), span=3, colour=MUTED)
    note = "" if column.name in layout.book.used_columns else _("not used by the rules")
    sheet.write(6, note, formula=hint, colour=MUTED if note else STRONG["decline"])
    sheet.end_row()


def _accepted_values(column: Column) -> str:
    """Word a number's range, unit and codes, or the first levels with what they stand for."""
    if column.kind == "number":
        codes = [special_code(code, column) for code in column.special]
        advice = [_("type 45% as 45")] if column.unit == "%" and has_few_fractions(column) else []
        return "; ".join(
            [accepted_words(column) or column.unit or _("any number"), *codes, *advice]
        )
    labels = dict(column.value_labels)
    levels = [f"{each} = {labels[each]}" if each in labels else each for each in column.levels]
    room = _MOST_LABEL_CHARACTERS if labels else _MOST_LEVEL_CHARACTERS
    words = [textwrap.shorten("; ".join(levels), room, placeholder=" …")]
    return "; ".join([*words, _("any other")] if column.pooled else words)


def _fold_other_fields(sheet: Sheet, layout: Layout, first_row: int, hint: str) -> None:
    """Add rows for new fields, and fold them away with the fields that no rule uses."""
    changed = FormulaRule(["SUM(stored_is_gone)>0"], font=STRUCK_OUT)
    sheet.worksheet.conditional_formatting.add(f"C{first_row}:C{sheet.row}", changed)
    sheet.add_dropdown(f"A{sheet.row}:A{sheet.row + SPARE_FIELDS - 1}", "field_name")
    for _spare in range(SPARE_FIELDS):
        sheet.write_inputs([None, None])
        sheet.write(6, "", formula=hint, colour=MUTED)
        sheet.end_row()
    sheet.worksheet.sheet_format.outlineLevelRow = 1  # This makes room for the button.
    sheet.folded_rows = range(first_row + len(layout.book.used_columns), sheet.row)
    advice = _("Press the + on the left for the fields that no rule uses, and rows for new ones.")
    sheet.write_line(advice, size=9, colour=MUTED)


def add_batch_sheet(workbook: Document, layout: Layout) -> Inputs:
    """Write a table for many applicants: the results on the left, and the inputs on the right."""
    outputs, used_names = _outputs(layout), layout.book.used_columns
    used = [column for column in layout.fields if column.name in used_names]
    # There is room to paste the whole table that the book was learned from.
    n_inputs = max(min(layout.n_table_columns, _MOST_BATCH_COLUMNS), len(used)) + SPARE_FIELDS
    widths = [
        _OUTPUT_WIDTHS.get(key, max(cell_len(output.title) + 3, _LEAST_OUTPUT_WIDTH))
        for key, output in outputs.items()
    ]
    # With no column folded, paper has room for only the first input, which may name the applicant.
    widths += map(_input_width, used if layout.is_editable else used[:1])
    sheet = Sheet(workbook, _("Batch"), widths, landscape=True)
    sheet.write_title(_("Decide many applicants"))
    sheet.grow_row(_INSTRUCTIONS_HEIGHT)
    sheet.write_line(_batch_instructions(layout, n_inputs), colour=MUTED)

    header_row = sheet.row + 1  # The banner comes first.
    first, last = (get_column_letter(len(outputs) + n) for n in (1, n_inputs + _DELETABLE_COLUMNS))
    sheet.name_cells("batch_inputs", first, last, header_row, header_row + RANGE_ROWS)
    sheet.write_banner(_batch_banner(header_row))
    for index, column in enumerate([*used, *[None] * (n_inputs - len(used))], len(outputs) + 1):
        _add_batch_input(sheet, index, column)
    sheet.write_header([output.title for output in outputs.values()])
    for index, (key, output) in enumerate(outputs.items(), start=1):
        sheet.cells[header_row][index].formula = output.title_formula
        result = f'IFERROR(INDEX(batch_{key},ROW()-ROW($A${header_row})),"")'
        sheet.write(index, "", formula=result, number_format=output.number_format, wrap=False)
    sheet.copies[sheet.row] = BATCH_ROWS - 1
    colour_decisions(sheet, f"B{header_row + 1}:B{header_row + BATCH_ROWS}", layout.words)
    if layout.is_editable:  # Excel unfolds nothing on a protected sheet.
        # The two wide texts are folded away, so that the inputs begin on the first screen.
        letters = (get_column_letter(len(outputs) + offset) for offset in (-1, 0, 1))
        note, reason, first_input = (sheet.worksheet.column_dimensions[each] for each in letters)
        note.outlineLevel = reason.outlineLevel = 1
        note.hidden = reason.hidden = first_input.collapsed = True
    sheet.freeze(header_row, first_moving_column="C")
    sheet.worksheet.page_setup.fitToHeight = 1
    sheet.last_printed_cell = f"{get_column_letter(len(widths))}{header_row + _PRINTED_BATCH_ROWS}"
    row = f"INDEX(batch_inputs,[n]+1,1):INDEX(batch_inputs,[n]+1,{n_inputs})"
    return Inputs("INDEX(batch_inputs,1,[n])", row, n_inputs, BATCH_ROWS)


def _batch_instructions(layout: Layout, n_inputs: int) -> str:
    pasting = _(
        "Paste up to {rows} rows into the yellow cells, over the headings too if yours differ. "
        "Up to {columns} columns may come in any order.",
        rows=f"{BATCH_ROWS:,}",
        columns=n_inputs,
    )
    printing = _("Only the first 40 rows print, unless you print a selection.")
    unfolding = _("To see each note and reason, press the + above the first yellow column.")
    enabling = _("If the results stay empty, choose Enable Editing.")
    return " ".join([pasting, *([unfolding] if layout.is_editable else []), printing, enabling])


def _batch_banner(header_row: int) -> str:
    has_too_many = has_cells_beyond("batch_inputs", BATCH_ROWS)
    too_many = _("⚠ Only the first {rows} rows are decided.", rows=f"{BATCH_ROWS:,}")
    # There are more applicants than answers in the second column.
    answers = f"$B${header_row}:$B${header_row + RANGE_ROWS}"
    has_lost_results = f'SUM(batch_is_used)>COUNTIF({answers},"?*")-1'
    lost_results = _(
        "⚠ Some rows have no result, as rows were deleted or inserted. Copy a result's cells down."
    )
    return nested_if(
        ('book_problem<>""', '"⚠ "&book_problem'),
        (has_too_many, quote(too_many)),
        (has_lost_results, quote(lost_results)),
        ('batchall_missing<>""', 'IF(SUM(batch_is_used)>0,"⚠ "&batchall_missing,"")'),
    )


def _input_width(column: Column | None) -> int:
    return min(max(cell_len(column.name) + 4 if column else 0, _NARROW_WIDTH), _MOST_INPUT_WIDTH)


def _add_batch_input(sheet: Sheet, index: int, column: Column | None) -> None:
    """Head an input column, and style it as a whole. A spare one has no `column`."""
    sheet.write_input(index, column.name if column else "", bold=True, wrap=False, line=MUTED)
    number_format = TEXT_FORMAT if column and column.kind == "category" else "General"
    style = Style(
        fill=INPUT_COLOUR, indent=1, wrap=False, number_format=number_format, locked=False
    )
    style.apply_to(dimension := sheet.worksheet.column_dimensions[get_column_letter(index)])
    dimension.width = _input_width(column)
