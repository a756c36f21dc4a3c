"""The rules in words, their evidence, and its chart. All are plain values, for previews."""

from openpyxl import Workbook
from openpyxl.chart import BarChart, Reference, Series
from openpyxl.chart.shapes import GraphicalProperties
from openpyxl.drawing.line import LineProperties

from rulekit._utils.language import _
from rulekit.counts import TEST, TRAIN
from rulekit.export.blocks import Field, Figure, Table
from rulekit.export.excel.sheet import Sheet, fill
from rulekit.export.pages.rule_rows import RuleRow, rule_rows
from rulekit.export.palette import INK, LINE, tint
from rulekit.io.workbook.record import row_digest
from rulekit.model.figures import later_sample, leading_rate, rate_of
from rulekit.rules import RuleBook
from rulekit.text.listing import hit_policy, rate_title, rows_title, sample_name

_MOST_BARS = 60


def rules_sheet(workbook: Workbook, book: RuleBook) -> tuple[Sheet, dict[str, str]]:
    """Also returns a digest of each rule's words, by which overtyping is noticed."""
    source = _(
        "Figures are from the {sample} sample.", sample=sample_name(book.main_sample).lower()
    )
    sheet = Sheet(workbook, _("Rules"), [10, 11, 52, 42, 11, 11], landscape=True)
    sheet.title(_("Rules"), f"{hit_policy(book)} {source} {_('Make changes on the Edit sheet.')}")
    fields = [
        Field(_("Rule")),
        _answer_field(book),
        Field(_("Conditions")),
        Field(_("Reason")),
        Field(_("Coverage"), "percent"),
        Field(rate_title(book), "percent"),
    ]
    rows = [
        [
            row.rule.id,
            _answer(row),
            "\n".join(f"{join} {words}" for join, words in row.clauses),
            row.rule.reason,
            row.train.coverage,
            rate_of(book, row.rule),
        ]
        for row in rule_rows(book)
    ]
    sheet.main_table(Table("", fields, rows))
    sheet.finish()
    return sheet, {str(row[0]): row_digest(row[:4]) for row in rows}


def evidence_and_chart(workbook: Workbook, book: RuleBook) -> list[Sheet]:
    rows, columns = rule_rows(book), _evidence_columns(book)
    fields = [
        Field(_("Rule")),
        _answer_field(book),
        *(field for field, _values in columns.values()),
    ]
    values = zip(*(values for _field, values in columns.values()), strict=True)
    cells = [[row.rule.id, _answer(row), *rest] for row, rest in zip(rows, values, strict=True)]
    sheet = Sheet(workbook, _("Evidence"), [10] + [11] * (len(fields) - 1), landscape=True)
    sheet.title(_("Evidence for each rule"), _("The terms are defined on the Method sheet."))
    first = sheet.row + 1
    sheet.main_table(Table("", fields, cells))
    sheet.finish()
    rate = leading_rate(book)
    at = {
        name: 3 + list(columns).index(f"{name} {rate}")
        for name in (TRAIN, TEST)
        if f"{name} {rate}" in columns
    }
    for offset, row in enumerate(rows):
        sheet.cells.cell(first + offset, at[TRAIN]).fill = fill(row.tint)
    return [sheet, _chart_sheet(workbook, book, sheet, first, at)]


def _evidence_columns(book: RuleBook) -> dict[str, tuple[Field, list[object]]]:
    rows = rule_rows(book)
    figures = {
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
    columns: dict[str, tuple[Field, list[object]]] = {}
    if book.has_decisions:
        columns[f"{TRAIN} risk"] = Field(_("Risk"), "percent"), [row.rule.risk for row in rows]
    if not book.has_bad_rates:
        kept = ("rows", "coverage", *("confidence", "lift") * (not book.has_decisions))
        figures = {name: figures[name] for name in kept}
    for name, field in figures.items():
        columns[f"{TRAIN} {name}"] = field, [getattr(row.train, name) for row in rows]
    if later := later_sample(book):
        for name in filter(figures.__contains__, ("rows", "coverage", leading_rate(book))):
            title = _(
                "{sample} {figure}", sample=sample_name(later), figure=figures[name].title.lower()
            )
            values = [getattr(row.test, name) for row in rows]
            columns[f"{TEST} {name}"] = Field(title, figures[name].kind), values
    if later and book.schema.target.is_observed:
        columns["check"] = Field(_("Check")), [row.check_words for row in rows]
    return columns


def _chart_sheet(
    workbook: Workbook, book: RuleBook, evidence: Sheet, first: int, columns: dict[str, int]
) -> Sheet:
    rate = rate_title(book)
    last = first + min(len(book.overrides) + len(book.rules), _MOST_BARS) - 1
    sheet = Sheet(workbook, _("Chart"), [135], landscape=True)
    note = _("The first {n} rules are shown.", n=_MOST_BARS) * (len(book.rules) > _MOST_BARS)
    sheet.title(_("{rate} by rule", rate=rate), note)
    chart = BarChart()
    for name, column in columns.items():
        series = Series(
            Reference(evidence.cells, column, first, column, last),
            title=sample_name(book.main_sample if name == TRAIN else later_sample(book) or ""),
        )
        series.graphicalProperties.solidFill = (tint(None, 0.7) if name == TRAIN else INK)[1:]
        chart.series.append(series)
    chart.set_categories(Reference(evidence.cells, 1, first, 1, last))
    for axis, title in ((chart.x_axis, _("Rule")), (chart.y_axis, rate)):
        axis.title, axis.delete = title, False
        axis.title.overlay = False  # type: ignore[union-attr]
    chart.y_axis.number_format, chart.y_axis.scaling.min = "0%", 0
    shown = (
        evidence.cells.cell(r, c).value for c in columns.values() for r in range(first, last + 1)
    )
    if any(isinstance(rate, float) and rate > 0.9 for rate in shown):
        chart.y_axis.scaling.max = 1
    chart.y_axis.majorGridlines.spPr = GraphicalProperties(ln=LineProperties(solidFill=LINE[1:]))  # type: ignore[union-attr]
    chart.legend.position, chart.gapWidth = "t", 60
    chart.roundedCorners = False
    chart.width, chart.height = 24, 13
    sheet.cells.add_chart(chart, f"A{sheet.row}")
    sheet.skip(500)
    sheet.finish()
    return sheet


def _answer_field(book: RuleBook) -> Field:
    return Field(_("Decision"), "decision") if book.has_decisions else Field(_("Outcome"))


def _answer(row: RuleRow) -> Figure:
    return (
        Figure(row.rule.decision, "decision") if row.rule.decision else Figure(row.answer, "text")
    )
