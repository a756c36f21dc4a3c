"""The Applicant and Batch sheets, which decide by the rules as they now stand on the Edit sheet."""

from openpyxl import Workbook
from openpyxl.styles import Alignment, Protection
from openpyxl.utils import get_column_letter

from rulekit._utils.language import _
from rulekit.export.blocks import Field
from rulekit.export.excel.deciding import add_applicants
from rulekit.export.excel.editing import SPARE_FIELDS, colour_decisions
from rulekit.export.excel.formulas import Engine, first_of, on, quote
from rulekit.export.excel.parsing import MARK, Layout, position
from rulekit.export.excel.sheet import INPUT, Sheet, fill, font
from rulekit.export.palette import MUTED
from rulekit.io.workbook import grammar
from rulekit.io.workbook.grammar import Words
from rulekit.model.kinds import kind_of
from rulekit.rules import RuleBook
from rulekit.schema import Column

BATCH_ROWS = 1_000
_MOST_BATCH_COLUMNS = 200


def applicant_sheet(
    workbook: Workbook, engine: Engine, book: RuleBook, words: Words, layout: Layout
) -> None:
    sheet = Sheet(workbook, _("Applicant"), [34, 28, 40])
    sheet.title(
        _("Try an applicant"),
        f"{_('Fill the yellow cells, and leave unknown values empty.')} {_enable()}",
    )
    for key, (title, number_format) in _outputs(book).items():
        sheet.put(1, title, style=font(11, bold=True))
        cell = sheet.formula(2, f"form_{key}", 2, font(11, bold=key == "answer"))
        cell.number_format = number_format
        if key == "answer":
            colour_decisions(sheet, cell.coordinate, words)
        sheet.grow(64 if key == "reason" else 19)
        sheet.end_row(3)
    sheet.row += 1
    sheet.header([Field(_("Field")), Field(_("Value")), Field(_("Note"))])
    top, columns = sheet.row, grammar.fields_of(book)
    for index, column in enumerate([*columns, *[None] * SPARE_FIELDS], start=1):
        inputs = [sheet.put(1, column.name if column else ""), sheet.put(2, "")]
        for cell in inputs[bool(column) :]:
            cell.fill, cell.protection = fill(INPUT), Protection(locked=False)
        if column and column.kind == "category":
            inputs[1].number_format = "@"
            engine.table(f"levels{index}", max(len(column.levels), 1), {"word": column.levels})
            sheet.dropdown(inputs[1].coordinate, f"levels{index}_word", strict=False)
        label = quote(_shown_as(column)[:250]) if column else '""'
        sheet.formula(
            3,
            f'IF(INDEX(hint_text,{index})="",{label},INDEX(hint_text,{index}))',
            style=font(colour=MUTED),
        )
        sheet.end_row(3)
    bottom = sheet.row - 1
    sheet.dropdown(f"A{top + len(columns)}:A{bottom}", "field_name")
    sheet.line(_("The last rows are for fields that you add on the Fields sheet."), 9, colour=MUTED)
    sheet.cells.protection.sheet = True  # with no password: it only keeps the rows in place
    sheet.cells.protection.formatColumns = sheet.cells.protection.formatRows = False
    sheet.finish()
    names, values = (on(sheet.cells.title, f"${each}${top}:${each}${bottom}") for each in "AB")
    _add_hints(engine, names, values, bottom - top + 1)
    add_applicants(
        engine, "form", book, layout, names, "TRANSPOSE(hint_value)", (1, bottom - top + 1)
    )


def _shown_as(column: Column) -> str:
    return ", ".join(filter(None, [column.label, column.unit]))


def _add_hints(engine: Engine, names: str, values: str, n_rows: int) -> None:
    value = f"INDEX({values},[n])"

    def of_field(key: str) -> str:
        return f"INDEX(field_{key},[field])"

    is_new = f"AND({of_field('pooled')}=0,ISERROR(FIND({MARK}&[value]&{MARK},{of_field('known')})))"
    engine.table(
        "hint",
        n_rows,
        {
            "value": first_of(
                (f"ISERROR({value})", '"#"'),
                (f"ISLOGICAL({value})", f'IF({value},"True","False")'),
                (f'{value}&""<>""', value),
            ),
            "field": position(f"TRIM(INDEX({names},[n]))", "field_name"),
            "text": first_of(
                ("[field]=0", '""'),
                (
                    f'AND({of_field("kind")}="number",ISTEXT([value]),[value]<>"")',
                    quote(_("check input")),
                ),
                (f"{of_field('used')}=0", quote(_("not used by the rules"))),
                (
                    f'AND({of_field("kind")}="category",[value]<>"",{is_new})',
                    quote(_("not a known level")),
                ),
            ),
        },
    )


def batch_sheet(
    workbook: Workbook, engine: Engine, book: RuleBook, words: Words, layout: Layout
) -> None:
    outputs, used = _outputs(book), grammar.fields_of(book)[: len(book.used_columns)]
    known = len(book.schema.columns) + len(book.provenance.left_out)
    width = max(min(known, _MOST_BATCH_COLUMNS), len(used)) + SPARE_FIELDS
    widths = [70 if key == "reason" else 11 for key in outputs]
    widths += [min(max(len(column.name) + 4, 11), 30) for column in used]
    sheet = Sheet(workbook, _("Batch"), widths, landscape=True)
    sheet.line(_("Decide many applicants"), 15, bold=True)
    how = _(
        "Paste up to {rows} rows into the yellow cells, over the headings too if yours differ. "
        "Up to {columns} columns may come in any order.",
        rows=f"{BATCH_ROWS:,}",
        columns=width,
    )
    sheet.line(
        f"{how} {_('Only the first 40 print, unless you print a selection.')} {_enable()}",
        colour=MUTED,
    )
    top, first = sheet.row + 1, len(outputs)
    anchor = on(sheet.cells.title, f"$A${top}")
    overflow = f"COUNTA(OFFSET({anchor},{BATCH_ROWS + 1},{first},9999,{width}))>0"
    too_many = quote(_("⚠ Only the first {rows} rows are decided.", rows=f"{BATCH_ROWS:,}"))
    unanswered = f'SUM(batch_is_used)>COUNTIF(OFFSET({anchor},1,1,{BATCH_ROWS},1),"?*")'
    lost = quote(
        _(
            "⚠ Some rows have no result, as rows were deleted or inserted. Copy a result's cells "
            "down."
        )
    )
    sheet.banner(
        first_of(
            ('book_problem<>""', '"⚠ "&book_problem'), (overflow, too_many), (unanswered, lost)
        )
    )
    sheet.header(
        [
            Field(title)
            for title in (*(title for title, _f in outputs.values()), *(c.name for c in used))
        ]
    )
    for index, column in enumerate([*used, *[None] * (width - len(used))], start=first + 1):
        dimension = sheet.cells.column_dimensions[get_column_letter(index)]
        dimension.fill, dimension.font = fill(INPUT), font()
        dimension.alignment = Alignment("left", indent=1)
        dimension.width = widths[index - 1] if column else 11
        if column and any(level[:1] in "0+-=" for level in column.levels):
            dimension.number_format = "@"
        sheet.cells.cell(top, index).fill = fill(INPUT)
    for index, (key, (_title, number_format)) in enumerate(outputs.items(), start=1):
        sheet.repeat(
            index, f'IFERROR(INDEX(batch_{key},ROW()-ROW($A${top})),"")', BATCH_ROWS, number_format
        )
    answers = get_column_letter(list(outputs).index("answer") + 1)
    colour_decisions(sheet, f"{answers}{top + 1}:{answers}{top + BATCH_ROWS}", words)
    sheet.cells.freeze_panes = f"C{top + 1}"
    sheet.cells.print_title_rows = f"{top}:{top}"
    sheet.row += 39
    sheet.finish()
    headers, cells = (f"OFFSET({anchor},{row},{first},1,{width})" for row in ("0", "[n]"))
    add_applicants(engine, "batch", book, layout, headers, cells, (BATCH_ROWS, width))


def _enable() -> str:
    return _("If the results stay empty, choose Enable Editing.")


def _outputs(book: RuleBook) -> dict[str, tuple[str, str]]:
    """The title and number format of each result."""
    outputs = {
        "rule": (_("Rule"), "General"),
        "answer": (_("Decision") if book.has_decisions else _("Outcome"), "General"),
        "score": (_("Score"), "0"),
        "rate": (_("Bad rate") if book.has_decisions else _("Confidence"), "0.0%"),
        "risk": (_("Risk"), "0.0%"),
        "reason": (_("Reason"), "General"),
    }
    absent = {"score": not kind_of(book).has_score, "risk": not book.has_decisions}
    return {key: each for key, each in outputs.items() if not absent.get(key)}
