"""The Applicant and Batch sheets, which decide by the rules as they now stand on the Edit sheet.

They only take inputs and show results. The deciding is done in `engine`, by the hidden tables
`form` and `batch`.
"""

from typing import NamedTuple

from openpyxl.utils import get_column_letter
from rich.cells import cell_len

from rulekit._utils.language import _
from rulekit.export.excel.editing import colour_decisions
from rulekit.export.excel.engine.inputs import Inputs
from rulekit.export.excel.engine.notation import has_cells_beyond, nested_if, quote, short_quote
from rulekit.export.excel.layout import RANGE_ROWS, SPARE_FIELDS, Layout
from rulekit.export.excel.sheet import INPUT_COLOUR, TEXT_FORMAT, Document, Sheet, Style
from rulekit.export.palette import MUTED
from rulekit.model.schema import Column
from rulekit.scoring.reason_plan import CODE_COLUMNS

BATCH_ROWS = 1_000
_PRINTED_BATCH_ROWS = 40
_MOST_BATCH_COLUMNS = 200
# The range of the inputs is so much wider than they are, since deleting a column narrows it.
_DELETABLE_COLUMNS = 500
_NARROW_WIDTH, _MOST_INPUT_WIDTH = 11, 30
_OUTPUT_WIDTHS = {"rule": 10, "answer": 12, "note": 26, "reason": 70}
_LEAST_OUTPUT_WIDTH = 8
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
    if layout.book.has_decisions:
        outputs["rate"] = _Output(_("Bad rate"), "0.0%")
        outputs["risk"] = _Output(_("Risk"), "0.0%")
    else:
        outputs["rate"] = _Output(_("Confidence"), "0.0%")
    for number, (key, name) in enumerate(layout.terms.items(), start=1):
        outputs[key] = _Output(name, title_formula=f"INDEX(term_name,{number})")
    if layout.book.reason_codes:
        for place, key in enumerate(CODE_COLUMNS, start=1):
            outputs[key] = _Output(_("Code {n}", n=place))
    outputs["note"] = _Output(_("Note"))
    outputs["reason"] = _Output(_("Reason"))
    return outputs


def _enable_editing_note() -> str:
    return _("If the results stay empty, choose Enable Editing.")


def add_applicant_sheet(workbook: Document, layout: Layout) -> Inputs:
    """Write a form for one applicant: the results on top, and then a row for each field."""
    sheet = Sheet(workbook, _("Applicant"), widths=[34, 28, 40])
    sheet.write_title(
        _("Try an applicant"),
        f"{_('Fill the yellow cells, and leave unknown values empty.')} {_enable_editing_note()}",
    )
    sheet.leave_banner_row()
    _write_form_results(sheet, layout)
    sheet.write_header([_("Field"), _("Value"), _("Note")])
    first_row = sheet.row
    columns = [*layout.typed_fields, *[None] * SPARE_FIELDS]
    for number, column in enumerate(columns, start=1):
        _write_form_input(sheet, column, number, layout.book.used_columns)
    sheet.name_columns("form", {"name": "A", "value": "B"}, first_row, sheet.row - 1)
    sheet.add_dropdown(f"A{sheet.row - SPARE_FIELDS}:A{sheet.row - 1}", "field_name")
    sheet.write_line(
        _("The last rows are for fields that you add on the Fields sheet."), size=9, colour=MUTED
    )
    sheet.protect()  # to keep the rows in place
    sheet.end_print_area()
    return Inputs("INDEX(on_form_name,[n])", "TRANSPOSE(hint_value)", len(columns), n_applicants=1)


def _write_form_results(sheet: Sheet, layout: Layout) -> None:
    # The rows of the terms that have no name yet come last, where they pass for a gap.
    for key, output in sorted(_outputs(layout).items(), key=lambda item: not item[1].title):
        sheet.write(1, output.title, formula=output.title_formula, size=11, bold=True)
        look = {"size": 11, "bold": key == "answer", "number_format": output.number_format}
        address = sheet.write(2, "", 2, f"form_{key}", **look)
        if key == "answer":
            colour_decisions(sheet, address, layout.words)
        sheet.grow_row(64 if key == "reason" else 19)
        sheet.end_row(len(sheet.widths) if output.title else 0)


def _write_form_input(
    sheet: Sheet, column: Column | None, number: int, used: tuple[str, ...]
) -> None:
    """Write a field's row. A spare row has no `column`, and its field's name is typed too."""
    is_category = column is not None and column.kind == "category"
    value = sheet.write_input(2, "" if is_category else None)
    if is_category:
        sheet.add_dropdown(value, f"levels{number}_word", strict=False)
    if column:
        sheet.write(1, column.name)
        label = ", ".join(part for part in (column.label, column.unit) if part)
    else:
        sheet.write_input(1, None)
        label = ""
    hint = f"INDEX(hint_text,{number})"
    shown = _("not used by the rules") if column and column.name not in used else label
    sheet.write(3, shown, formula=f'IF({hint}="",{short_quote(label)},{hint})', colour=MUTED)
    sheet.end_row(len(sheet.widths))


def add_batch_sheet(workbook: Document, layout: Layout) -> Inputs:
    """Write a table for many applicants: the results on the left, and the inputs on the right."""
    book, outputs = layout.book, _outputs(layout)
    used_names = book.used_columns
    used = [column for column in layout.fields if column.name in used_names]
    # There is room to paste the whole table that the book was learned from.
    n_table_columns = len(book.schema.columns) + len(book.provenance.left_out)
    n_inputs = max(min(n_table_columns, _MOST_BATCH_COLUMNS), len(used)) + SPARE_FIELDS
    widths = [
        _OUTPUT_WIDTHS.get(key, max(cell_len(output.title) + 3, _LEAST_OUTPUT_WIDTH))
        for key, output in outputs.items()
    ]
    widths += [min(max(len(column.name) + 4, _NARROW_WIDTH), _MOST_INPUT_WIDTH) for column in used]
    sheet = Sheet(workbook, _("Batch"), widths, landscape=True)
    sheet.write_title(_("Decide many applicants"))
    sheet.grow_row(_INSTRUCTIONS_HEIGHT)
    sheet.write_line(_batch_instructions(n_inputs), colour=MUTED)

    header_row = sheet.row + 1  # The banner comes first.
    first, last = (get_column_letter(len(outputs) + n) for n in (1, n_inputs + _DELETABLE_COLUMNS))
    sheet.name_cells("batch_inputs", first, last, header_row, header_row + RANGE_ROWS)
    sheet.write_banner(_batch_banner(header_row))
    titles = [output.title for output in outputs.values()]
    sheet.write_header(titles + [column.name for column in used])
    _format_batch_inputs(sheet, used, header_row, len(outputs) + 1, n_inputs)
    results = {}
    for index, (key, output) in enumerate(outputs.items(), start=1):
        if output.title_formula:
            sheet.cells[header_row][index].formula = output.title_formula
        results[f'IFERROR(INDEX(batch_{key},ROW()-ROW($A${header_row})),"")'] = output.number_format
    sheet.fill_down(results, BATCH_ROWS)
    colour_decisions(sheet, f"B{header_row + 1}:B{header_row + BATCH_ROWS}", layout.words)
    # The two wide texts are folded away, so that the inputs begin on the first screen.
    sheet.fold_columns(range(list(outputs).index("note") + 1, len(outputs) + 1))
    sheet.freeze(header_row, first_moving_column="C")
    sheet.row = header_row + _PRINTED_BATCH_ROWS
    sheet.end_print_area()
    row = f"INDEX(batch_inputs,[n]+1,1):INDEX(batch_inputs,[n]+1,{n_inputs})"
    return Inputs("INDEX(batch_inputs,1,[n])", row, n_inputs, BATCH_ROWS)


def _batch_instructions(n_inputs: int) -> str:
    pasting = _(
        "Paste up to {rows} rows into the yellow cells, over the headings too if yours differ. "
        "Up to {columns} columns may come in any order.",
        rows=f"{BATCH_ROWS:,}",
        columns=n_inputs,
    )
    printing = _("Only the first 40 print, unless you print a selection.")
    unfolding = _("To see each note and reason, press the + above the first yellow column.")
    return f"{pasting} {unfolding} {printing} {_enable_editing_note()}"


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


def _format_batch_inputs(
    sheet: Sheet, used: list[Column], header_row: int, first_column: int, n_inputs: int
) -> None:
    """Style the input columns as wholes. The used fields come first, and the rest are spare."""
    for offset in range(n_inputs):
        index = first_column + offset
        dimension = sheet.worksheet.column_dimensions[get_column_letter(index)]
        is_text = offset < len(used) and used[offset].kind == "category"
        style = Style(fill=INPUT_COLOUR, indent=1, wrap=False, locked=False)
        style._replace(number_format=TEXT_FORMAT if is_text else "General").apply_to(dimension)
        if offset >= len(used):
            dimension.width = _NARROW_WIDTH
        sheet.restyle(header_row, index, fill=INPUT_COLOUR, locked=False)
