"""The Fields sheet has what the rules share: their cuts, their reason codes and their fields.

The three tables stand one under another. The range of an upper one runs from its header to the next
table's title, so it takes in a row that is inserted anywhere between them.
"""

from openpyxl import Workbook

from rulekit._utils.formatting import number
from rulekit._utils.language import _
from rulekit.errors import RulekitError
from rulekit.export.blocks import Field, Figure
from rulekit.export.excel.engine.formulas import RANGE_ROWS, quote
from rulekit.export.excel.engine.tables import define_name
from rulekit.export.excel.sheet import INPUT_COLOUR, Sheet, column_letters, fill
from rulekit.export.palette import MUTED
from rulekit.io.workbook.cuts import SharedCut, shared_cuts
from rulekit.io.workbook.grammar import Words, fields_of, join_items, known_items, trim
from rulekit.model.schema import NO_LIMITS, Column
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.formulas import formula_text

SPARE_FIELDS, _SPARE_CODES = 12, 3
_WIDTHS = [24, 20, 11, 48, 11, 11, 11, 11, 8]
_MOST_LISTED_RULES = 30


def add_fields_sheet(
    workbook: Workbook, book: RuleBook, words: Words, is_live: bool
) -> tuple[dict[str, str], dict[str, str]]:
    """Return the range of each column of the fields, and of the reason codes, by its key."""
    sheet = Sheet(workbook, words["sheet"]["fields"], _WIDTHS, landscape=True)
    if cuts := shared_cuts(book):
        _write_cuts(sheet, workbook, cuts, words)
    code_ranges = _write_codes(sheet, book, words, is_live) if book.has_decisions else {}
    return _write_fields(sheet, book, words, is_live), code_ranges


def _start_table(sheet: Sheet, words: Words, key: str, advice: str) -> None:
    sheet.write_line(words["table"][key], size=15, bold=True)
    sheet.write_line(advice, colour=MUTED)


def _ranges(sheet: Sheet, words: Words, key: str, header_row: int, last_row: int) -> dict[str, str]:
    return {
        column: sheet.range_of(letter, letter, header_row, last_row)
        for column, letter in column_letters(words[key]).items()
    }


def _write_cuts(sheet: Sheet, workbook: Workbook, cuts: list[SharedCut], words: Words) -> None:
    advice = _("Change a value here, and all of its rules on the Edit sheet follow.")
    _start_table(sheet, words, "cuts", advice)
    header_row = sheet.row
    sheet.write_header([Field(title) for title in (*words["cuts"].values(), _("Rules"))])
    for cut in cuts:
        rule_ids = ", ".join(cut.rule_ids[:_MOST_LISTED_RULES])
        if len(cut.rule_ids) > _MOST_LISTED_RULES:
            rule_ids += " …"
        sheet.write(1, Figure(cut.number, "exact"))
        sheet.write(2, cut.column)
        sheet.restyle(sheet.write(3, Figure(cut.value, "exact")), fill=fill(INPUT_COLOUR))
        sheet.write(4, rule_ids)
        sheet.end_row(4)
    sheet.row += 1
    ranges = _ranges(sheet, words, "cuts", header_row, sheet.row)
    for cut in cuts:
        value = f"INDEX({ranges['value']},MATCH({cut.number},{ranges['number']},0))"
        # An empty cell would otherwise pass for 0.
        define_name(workbook, cut.name, f"IF(ISNUMBER({value}),{value},NA())")


def _write_codes(sheet: Sheet, book: RuleBook, words: Words, is_live: bool) -> dict[str, str]:
    advice = _(
        "A code is for a field, or else for a rule. A field may have one each for low, high and "
        "blank values, and one for any other. Insert rows to add more."
    )
    if is_live and not book.reason_codes:
        advice += " " + _("Applicant and Batch show them once rulekit check has read them.")
    _start_table(sheet, words, "codes", advice)
    header_row = sheet.row
    sheet.write_header([Field(title) for title in words["codes"].values()])
    rows = [
        [
            code.code,
            code.column,
            words["when"][code.when] if code.column else "",
            code.text,
            code.rule,
        ]
        for code in book.reason_codes
    ]
    for row in rows + [[""] * len(words["codes"])] * _SPARE_CODES:
        sheet.write_inputs(row)
        sheet.end_row(len(row))
    if is_live:
        sheet.add_dropdown(f"B{header_row + 1}:B{sheet.row - 1}", "field_name")
        sheet.add_dropdown(f"C{header_row + 1}:C{sheet.row - 1}", "whens_word")
    sheet.row += 1
    return _ranges(sheet, words, "codes", header_row, sheet.row)


def _write_fields(sheet: Sheet, book: RuleBook, words: Words, is_live: bool) -> dict[str, str]:
    columns = fields_of(book)
    if len({trim(column.name) for column in columns}) < len(columns):
        raise RulekitError(
            "Two columns' names differ only in spaces, which a sheet cannot tell apart."
        )
    _start_table(
        sheet,
        words,
        "fields",
        _(
            "What the rules may use. To use another field, add a row with its name as the data "
            "spells it, its kind and any levels, with ; between them. A level that is not listed "
            "is referred, unless the field takes new levels. So is a number outside the accepted "
            "range, in which an empty cell is no limit."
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
    no_number = Figure(None, "exact")
    empty_row = [no_number if key in ("low", "high") else "" for key in words["fields"]]
    used_names = book.columns_in_use
    in_use_column = len(_WIDTHS)
    yes = words["pooled"]["yes"]
    in_use = f'IFERROR(IF(INDEX(field_used,ROW()-ROW($A${header_row}))=1,{quote(yes)},""),"")'
    for row in rows + [empty_row] * SPARE_FIELDS:
        sheet.write_inputs(row)
        if is_live:
            sheet.write_formula(in_use_column, in_use)
        else:
            sheet.write(in_use_column, yes if row[0] in used_names else "")
        sheet.end_row(len(_WIDTHS))
    last_row = sheet.row - 1
    if is_live:
        sheet.add_dropdown(f"C{header_row + 1}:C{last_row}", "kinds_word")
        sheet.add_dropdown(f"E{header_row + 1}:E{last_row}", "pooleds_word")
    sheet.row = header_row + len(rows)
    sheet.end_print_area()
    return _ranges(sheet, words, "fields", header_row, header_row + RANGE_ROWS)


def _field_cells(column: Column, words: Words) -> list[Figure | str]:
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
        *(Figure(end, "exact") for end in column.accepted_range or NO_LIMITS),
    ]
