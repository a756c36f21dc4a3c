"""The Applicant and Batch sheets, which decide by the rules as they now stand on the Edit sheet.

They only take inputs and show results. The deciding is done in `engine`, by the hidden tables
`form` and `batch`.
"""

from itertools import zip_longest
from typing import NamedTuple

from openpyxl import Workbook
from openpyxl.cell import Cell
from openpyxl.styles import Alignment, Protection
from openpyxl.utils import get_column_letter
from rich.cells import cell_len

from rulekit._utils.language import _
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import Field
from rulekit.export.excel.editing import colour_decisions
from rulekit.export.excel.engine.applicants import Inputs, add_applicant_tables
from rulekit.export.excel.engine.formulas import (
    EMPTY,
    MARK,
    MOST_LITERAL_CHARACTERS,
    RANGE_ROWS,
    has_cells_beyond,
    nested_if,
    position,
    quote,
)
from rulekit.export.excel.engine.loan_terms import term_keys
from rulekit.export.excel.engine.tables import Array, Columns, EngineSheet, Layout
from rulekit.export.excel.fields_sheet import SPARE_FIELDS
from rulekit.export.excel.sheet import INPUT_COLOUR, TEXT_FORMAT, Sheet, fill, font, on_sheet
from rulekit.export.palette import MUTED
from rulekit.io.workbook.grammar import Words, fields_of
from rulekit.model.schema import UNKNOWN_LEVEL, Column
from rulekit.scoring.reason_plan import CODE_COLUMNS
from rulekit.scoring.rule_book import RuleBook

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


def _outputs(book: RuleBook, layout: Layout) -> dict[str, _Output]:
    """Give the results that a calculator shows, by their columns in its hidden table."""
    outputs = {
        "rule": _Output(_("Rule")),
        "answer": _Output(_("Decision") if book.has_decisions else _("Outcome")),
    }
    if kind_of(book).has_score:
        outputs["score"] = _Output(_("Score"), "0")
    if book.has_decisions:
        outputs["rate"] = _Output(_("Bad rate"), "0.0%")
        outputs["risk"] = _Output(_("Risk"), "0.0%")
    else:
        outputs["rate"] = _Output(_("Confidence"), "0.0%")
    titles = zip_longest(term_keys(layout.n_terms), book.term_types, fillvalue="")
    for number, (key, name) in enumerate(titles, start=1):
        outputs[key] = _Output(name, title_formula=f"INDEX(term_name,{number})")
    if book.reason_codes:
        for place, key in enumerate(CODE_COLUMNS, start=1):
            outputs[key] = _Output(_("Code {n}", n=place))
    outputs["note"] = _Output(_("Note"))
    outputs["reason"] = _Output(_("Reason"))
    return outputs


def _enable_editing_note() -> str:
    return _("If the results stay empty, choose Enable Editing.")


def add_applicant_sheet(
    workbook: Workbook, engine: EngineSheet, book: RuleBook, words: Words, layout: Layout
) -> None:
    """Write a form for one applicant: the results on top, and then a row for each field."""
    sheet = Sheet(workbook, _("Applicant"), widths=[34, 28, 40])
    sheet.write_title(
        _("Try an applicant"),
        f"{_('Fill the yellow cells, and leave unknown values empty.')} {_enable_editing_note()}",
    )
    _write_form_results(sheet, _outputs(book, layout), words)
    sheet.write_header([Field(_("Field")), Field(_("Value")), Field(_("Note"))])
    first_row = sheet.row
    columns = [column for column in fields_of(book) if column.formula is None]
    n_inputs = len(columns) + SPARE_FIELDS
    for number, column in enumerate(columns, start=1):
        _write_field_input(sheet, engine, column, number)
    first_spare_row = sheet.row
    for number in range(len(columns) + 1, n_inputs + 1):
        _write_spare_input(sheet, number)
    last_row = sheet.row - 1
    sheet.add_dropdown(f"A{first_spare_row}:A{last_row}", "field_name")
    sheet.write_line(
        _("The last rows are for fields that you add on the Fields sheet."), size=9, colour=MUTED
    )
    # The protection has no password. It only keeps the rows in place, and they can still be sized.
    protection = sheet.worksheet.protection
    protection.sheet = True
    protection.formatColumns = protection.formatRows = False
    sheet.end_print_area()

    names = on_sheet(sheet.worksheet.title, f"$A${first_row}:$A${last_row}")
    values = on_sheet(sheet.worksheet.title, f"$B${first_row}:$B${last_row}")
    engine.add_table("hint", n_inputs, _hint_columns(names, values))
    inputs = Inputs(
        name=f"INDEX({names},[n])",
        row="TRANSPOSE(hint_value)",
        width=n_inputs,
        n_applicants=1,
    )
    add_applicant_tables(engine, "form", book, layout, inputs)


def _write_form_results(sheet: Sheet, outputs: dict[str, _Output], words: Words) -> None:
    # The rows of the terms that have no name yet come last, where they pass for a gap.
    for key, output in sorted(outputs.items(), key=lambda item: not item[1].title):
        title = sheet.write(1, output.title, style=font(11, bold=True))
        if output.title_formula:
            title.value = f"={output.title_formula}"
        cell = sheet.write_formula(2, f"form_{key}", span=2, style=font(11, bold=key == "answer"))
        cell.number_format = output.number_format
        if key == "answer":
            colour_decisions(sheet, cell.coordinate, words)
        sheet.grow_row(64 if key == "reason" else 19)
        sheet.end_row(len(sheet.widths) if output.title else 0)


def _write_field_input(sheet: Sheet, engine: EngineSheet, column: Column, number: int) -> None:
    sheet.write(1, column.name)
    cell = sheet.write(2, "")
    _unlock(cell)
    if column.kind == "category":
        cell.number_format = TEXT_FORMAT
        engine.add_table(f"levels{number}", max(len(column.levels), 1), {"word": column.levels})
        sheet.add_dropdown(cell.coordinate, f"levels{number}_word", strict=False)
    label = ", ".join(part for part in (column.label, column.unit) if part)
    _end_with_note(sheet, number, label)


def _write_spare_input(sheet: Sheet, number: int) -> None:
    """Write a row in which the field's name is typed too."""
    _unlock(sheet.write(1, ""))
    _unlock(sheet.write(2, ""))
    _end_with_note(sheet, number, label="")


def _unlock(cell: Cell) -> None:
    cell.fill = fill(INPUT_COLOUR)
    cell.protection = Protection(locked=False)


def _end_with_note(sheet: Sheet, number: int, label: str) -> None:
    """End an input's row with its hint, or with its label while there is no hint."""
    hint = f"INDEX(hint_text,{number})"
    note = f'IF({hint}="",{quote(label[:MOST_LITERAL_CHARACTERS])},{hint})'
    sheet.write_formula(3, note, style=font(colour=MUTED))
    sheet.end_row(len(sheet.widths))


def _hint_columns(names: str, values: str) -> Columns:
    """Give the table `hint`, which reads each input of the form and says what is odd about it."""
    value = f"INDEX({values},[n])"
    kind = "INDEX(field_kind,[field])"
    is_not_listed = f"ISERROR(FIND({MARK}&[value]&{MARK},INDEX(field_known,[field])))"
    is_text_for_number = f'{kind}="number",ISTEXT([value]),[value]<>""'
    limits = "[value]<INDEX(field_low,[field]),[value]>INDEX(field_high,[field])"
    is_beyond = f"ISNUMBER([value]),OR({limits})"
    lists_all = "INDEX(field_pooled,[field])+INDEX(field_screened,[field])=0"
    is_unknown_level = f"AND({lists_all},{is_not_listed})"
    return {
        "value": nested_if(
            (f"ISERROR({value})", quote(UNKNOWN_LEVEL)),
            (f"ISLOGICAL({value})", f'IF({value},"True","False")'),
            (f'{value}&""<>""', value),
        ),
        "field": Array(position(f"TRIM(INDEX({names},[n]))", "field_name")),
        "text": nested_if(
            ("[field]=0", EMPTY),
            (f"AND({is_text_for_number},{is_not_listed})", quote(_("check input"))),
            ("INDEX(field_used,[field])=0", quote(_("not used by the rules"))),
            (f"AND({is_beyond},{is_not_listed})", quote(_("outside the accepted range"))),
            (
                f'AND({kind}="category",[value]<>"",{is_unknown_level})',
                quote(_("not a known level")),
            ),
        ),
    }


def add_batch_sheet(
    workbook: Workbook, engine: EngineSheet, book: RuleBook, words: Words, layout: Layout
) -> None:
    """Write a table for many applicants: the results on the left, and the inputs on the right."""
    outputs = _outputs(book, layout)
    used_names = book.used_columns
    used = [column for column in fields_of(book) if column.name in used_names]
    # There is room to paste the whole table that the book was learned from.
    n_table_columns = len(book.schema.columns) + len(book.provenance.left_out)
    n_inputs = max(min(n_table_columns, _MOST_BATCH_COLUMNS), len(used)) + SPARE_FIELDS
    widths = [
        _OUTPUT_WIDTHS.get(key, max(cell_len(output.title) + 3, _LEAST_OUTPUT_WIDTH))
        for key, output in outputs.items()
    ]
    widths += [min(max(len(column.name) + 4, _NARROW_WIDTH), _MOST_INPUT_WIDTH) for column in used]
    sheet = Sheet(workbook, _("Batch"), widths, landscape=True)
    sheet.write_line(_("Decide many applicants"), size=15, bold=True)
    sheet.grow_row(_INSTRUCTIONS_HEIGHT)
    sheet.write_line(_batch_instructions(n_inputs), colour=MUTED)

    header_row = sheet.row + 1  # The banner comes first.
    first, last = (get_column_letter(len(outputs) + n) for n in (1, n_inputs + _DELETABLE_COLUMNS))
    area = f"${first}${header_row}:${last}${header_row + RANGE_ROWS}"
    engine.define_name("batch_inputs", on_sheet(sheet.worksheet.title, area))
    sheet.write_banner(_batch_banner(header_row))
    titles = [output.title for output in outputs.values()] + [column.name for column in used]
    sheet.write_header([Field(title) for title in titles])
    _format_batch_inputs(sheet, used, header_row, len(outputs) + 1, n_inputs)
    for index, (key, output) in enumerate(outputs.items(), start=1):
        if output.title_formula:
            sheet.worksheet.cell(header_row, index).value = f"={output.title_formula}"
        result = f'IFERROR(INDEX(batch_{key},ROW()-ROW($A${header_row})),"")'
        sheet.fill_down(index, result, BATCH_ROWS, output.number_format)
    letter = get_column_letter(list(outputs).index("answer") + 1)
    colour_decisions(sheet, f"{letter}{header_row + 1}:{letter}{header_row + BATCH_ROWS}", words)
    # The two wide texts are folded away, so that the inputs begin on the first screen.
    sheet.fold_columns(range(list(outputs).index("note") + 1, len(outputs) + 1))
    sheet.worksheet.freeze_panes = f"C{header_row + 1}"
    sheet.worksheet.print_title_rows = f"{header_row}:{header_row}"
    sheet.row = header_row + _PRINTED_BATCH_ROWS
    sheet.end_print_area()

    inputs = Inputs(
        name="INDEX(batch_inputs,1,[n])",
        row=f"INDEX(batch_inputs,[n]+1,1):INDEX(batch_inputs,[n]+1,{n_inputs})",
        width=n_inputs,
        n_applicants=BATCH_ROWS,
    )
    add_applicant_tables(engine, "batch", book, layout, inputs)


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
        dimension.fill = fill(INPUT_COLOUR)
        dimension.font = font()
        dimension.alignment = Alignment("left", indent=1)
        if offset >= len(used):
            dimension.width = _NARROW_WIDTH
        elif used[offset].kind == "category":
            dimension.number_format = TEXT_FORMAT
        sheet.worksheet.cell(header_row, index).fill = fill(INPUT_COLOUR)
