"""The Rules sheet, and the evidence for each rule as a table and a chart.

They hold plain values, because previews and Protected View show formula cells as empty.
"""

from typing import NamedTuple

from openpyxl import Workbook
from openpyxl.chart import BarChart, Reference, Series
from openpyxl.chart.shapes import GraphicalProperties
from openpyxl.drawing.line import LineProperties

from rulekit._utils.language import _
from rulekit.book.figures import later_sample, leading_rate, rate_of
from rulekit.export.blocks import Field, Figure, Table
from rulekit.export.excel.sheet import Sheet, fill
from rulekit.export.pages.rule_rows import RuleRow, rule_rows
from rulekit.export.palette import INK, LINE, MUTED, tint
from rulekit.io.workbook.record import count_digested_columns, row_digest
from rulekit.model.counts import TEST, TRAIN
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import hit_policy, rate_title, rows_title, sample_name

_MOST_BARS = 60


class EvidenceColumn(NamedTuple):
    field: Field
    values: list[object]


def add_rules_sheet(workbook: Workbook, book: RuleBook) -> tuple[Sheet, dict[str, str]]:
    """Write the rules in words.

    Return the sheet and a digest of each rule's row, by which the reader notices overtyping.
    """
    source = _(
        "Figures are from the {sample} sample.", sample=sample_name(book.main_sample).lower()
    )
    widths = [10, 11, 44, 38, 18, 11, 11] if book.term_types else [10, 11, 52, 42, 11, 11]
    sheet = Sheet(workbook, _("Rules"), widths, landscape=True)
    sheet.write_title(
        _("Rules"), f"{hit_policy(book)} {source} {_('Make changes on the Edit sheet.')}"
    )
    fields = [
        Field(_("Rule")),
        _answer_field(book),
        Field(_("Conditions")),
        Field(_("Reason")),
        *([Field(_("Terms"))] if book.term_types else []),
        Field(_("Coverage"), "percent"),
        Field(rate_title(book), "percent"),
    ]
    rows = [
        [
            row.rule.id,
            _answer(row),
            "\n".join(f"{join} {words}" for join, words in row.clauses),
            row.rule.reason,
            *([row.terms] if book.term_types else []),
            row.train.coverage,
            rate_of(book, row.rule),
        ]
        for row in rule_rows(book)
    ]
    sheet.write_main_table(Table("", fields, rows))
    sheet.end_print_area()
    n_digested = count_digested_columns(book)
    return sheet, {str(row[0]): row_digest(row[:n_digested]) for row in rows}


def rule_evidence(book: RuleBook) -> dict[str, EvidenceColumn]:
    """Give the columns of the table of evidence for each rule."""
    rows = rule_rows(book)
    return {
        "rule": EvidenceColumn(Field(_("Rule")), [row.rule.id for row in rows]),
        "answer": EvidenceColumn(_answer_field(book), [_answer(row) for row in rows]),
        **_figure_columns(book, rows),
    }


def write_rule_evidence(sheet: Sheet, book: RuleBook, columns: dict[str, EvidenceColumn]) -> None:
    """Write the table, with filters, and then its chart."""
    rows = rule_rows(book)
    fields = [column.field for column in columns.values()]
    cells = [[column.values[index] for column in columns.values()] for index in range(len(rows))]
    first_row = sheet.row + 1
    sheet.write_table(Table("", fields, cells))
    sheet.add_filters(first_row - 1, sheet.row - 1, len(fields))
    rate_columns = {}
    for sample in (TRAIN, TEST):
        key = f"{sample} {leading_rate(book)}"
        if key in columns:
            rate_columns[sample] = list(columns).index(key) + 1
    for sheet_row, row in enumerate(rows, start=first_row):
        sheet.worksheet.cell(sheet_row, rate_columns[TRAIN]).fill = fill(row.tint)
    sheet.row += 1
    _add_chart(sheet, book, first_row, rate_columns)


def _figure_columns(book: RuleBook, rows: list[RuleRow]) -> dict[str, EvidenceColumn]:
    """Give the Evidence sheet's columns of figures, each under the key "{sample} {figure}"."""
    fields = _figure_fields(book)
    columns = {}
    if book.has_decisions:
        columns[f"{TRAIN} risk"] = EvidenceColumn(
            Field(_("Risk"), "percent"), [row.rule.risk for row in rows]
        )
    for name, field in fields.items():
        values = [getattr(row.train, name) for row in rows]
        columns[f"{TRAIN} {name}"] = EvidenceColumn(field, values)
    later = later_sample(book)
    if not later:
        return columns
    for name in ("rows", "coverage", leading_rate(book)):
        if name in fields:
            field = fields[name]
            title = _("{sample} {figure}", sample=sample_name(later), figure=field.title.lower())
            values = [getattr(row.test, name) for row in rows]
            columns[f"{TEST} {name}"] = EvidenceColumn(Field(title, field.kind), values)
    if book.schema.target.is_observed:
        columns["check"] = EvidenceColumn(Field(_("Check")), [row.check_words for row in rows])
    return columns


def _figure_fields(book: RuleBook) -> dict[str, Field]:
    """Give the figures that mean something for this book."""
    fields = {
        "rows": Field(rows_title(book), "count"),
        "coverage": Field(_("Coverage"), "percent"),
        "bads": Field(_("Bad loans"), "count"),
        "bad_rate": Field(_("Bad rate"), "percent"),
        "bad_rate_low": Field(_("95% from"), "percent"),
        "bad_rate_high": Field(_("95% to"), "percent"),
        "confidence": Field(_("Confidence"), "percent"),
        "lift": Field(_("Lift"), "times"),
        "capture": Field(_("Capture"), "percent"),
    }
    if book.has_bad_rates:
        return fields
    names = ["rows", "coverage"]
    if not book.has_decisions:
        names += ["confidence", "lift"]
    return {name: fields[name] for name in names}


def _add_chart(sheet: Sheet, book: RuleBook, first_row: int, rate_columns: dict[str, int]) -> None:
    """Draw each rule's rate as a bar. `rate_columns` are the table's, by sample."""
    last_row = first_row + min(len(book.overrides) + len(book.rules), _MOST_BARS) - 1
    title_row = sheet.row
    sheet.write_line(_("{rate} by rule", rate=rate_title(book)), size=11, bold=True)
    if len(book.rules) > _MOST_BARS:
        sheet.write_line(_("The first {n} rules are shown.", n=_MOST_BARS), colour=MUTED)

    def cells_in(column: int) -> Reference:
        return Reference(
            sheet.worksheet, min_col=column, min_row=first_row, max_col=column, max_row=last_row
        )

    chart = BarChart()
    rates = []
    for sample, column in rate_columns.items():
        if sample == TRAIN:
            title, colour = sample_name(book.main_sample), tint(None, 0.7)
        else:
            title, colour = sample_name(later_sample(book) or ""), INK
        series = Series(cells_in(column), title=title)
        series.graphicalProperties.solidFill = colour[1:]
        chart.series.append(series)
        for row in range(first_row, last_row + 1):
            rates.append(sheet.worksheet.cell(row, column).value)
    chart.set_categories(cells_in(1))
    _style_chart(chart, rate_title(book))
    # Left to itself, the axis could run past 100%.
    if any(isinstance(rate, float) and rate > 0.9 for rate in rates):
        chart.y_axis.scaling.max = 1
    sheet.worksheet.add_chart(chart, f"A{sheet.row}")
    sheet.skip_pixels(400)
    sheet.keep_together(title_row)
    sheet.row += 1


def _style_chart(chart: BarChart, y_title: str) -> None:
    for axis, title in ((chart.x_axis, _("Rule")), (chart.y_axis, y_title)):
        axis.title = title
        axis.delete = False
        axis.title.overlay = False  # type: ignore[union-attr]
    chart.y_axis.number_format = "0%"
    chart.y_axis.scaling.min = 0
    gridlines = GraphicalProperties(ln=LineProperties(solidFill=LINE[1:]))
    chart.y_axis.majorGridlines.spPr = gridlines  # type: ignore[union-attr]
    chart.legend.position = "t"
    chart.gapWidth = 60
    chart.roundedCorners = False
    chart.width, chart.height = 24, 10  # In centimetres.


def _answer_field(book: RuleBook) -> Field:
    return Field(_("Decision"), "decision") if book.has_decisions else Field(_("Outcome"))


def _answer(row: RuleRow) -> Figure:
    if row.rule.decision:
        return Figure(row.rule.decision, "decision")
    return Figure(row.answer, "text")
