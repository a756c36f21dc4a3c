"""The Rules, Diagram and Evidence sheets, which show the book as it was written.

They hold plain values, which go out of date with an edit, and then they say so.
"""

from collections.abc import Mapping, Sequence
from operator import attrgetter

from openpyxl.formatting.rule import FormulaRule
from openpyxl.styles import Font
from openpyxl.worksheet.hyperlink import Hyperlink

from rulekit._utils.language import _
from rulekit.book.figures import later_sample, leading_rate
from rulekit.export.blocks import Axis, Chart, Field, Figure, Section, Series, Table
from rulekit.export.diagram import printed_pictures
from rulekit.export.excel.engine.notation import quote
from rulekit.export.excel.layout import Layout
from rulekit.export.excel.sheet import Document, Sheet, on_sheet, width_for_page
from rulekit.export.pages.rule_rows import RuleRow, rule_rows
from rulekit.export.palette import INK, tint
from rulekit.io.workbook.record import count_digested_columns, row_digest
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.edits import why_no_tree
from rulekit.text.listing import hit_policy, rate_title, risk_title, rows_title, sample_name

_PIXELS_PER_POINT, _PIXELS_PER_CHARACTER, _WIDEST_COLUMN = 4 / 3, 7, 255
_DIAGRAM_COLUMNS = 8  # LibreOffice does not shrink a sheet of one column to fit the page
_TITLE_HEIGHT = 110  # in points, with the banner and some room to spare
_LEAST_EVIDENCE_COLUMNS = 14
_LINK_COLOUR = "#1f5fa8"
_SECTIONS_THAT_OUTLAST_EDITS = ("ranking", "tuning", "method")
_MOST_BARS, _CHART_INCHES = 60, 10
STRUCK_OUT = Font(color="9AA5B1", strike=True)


def mark_when_edited(sheet: Sheet, layout: Layout, parts: Sequence[range] = ()) -> None:
    """Once the book is edited, show a warning, and strike out these rows, or else all of them."""
    if not layout.is_live:
        return
    parts = parts or [range(sheet.banner_row + 1, sheet.row + 1)]
    warning = quote(_("OUT OF DATE: this sheet shows the book before it was edited."))
    sheet.cells[sheet.banner_row][1].formula = f'IF(book_edited=1,{warning},"")'
    faded = FormulaRule(["book_edited=1"], font=STRUCK_OUT)
    cells = " ".join(f"A{rows[0]}:Z{rows[-1]}" for rows in parts)
    sheet.worksheet.conditional_formatting.add(cells, faded)


def add_rules_sheet(workbook: Document, layout: Layout) -> dict[str, str]:
    """Write the rules in words. Return each row's digest, by which the reader sees overtyping."""
    book = layout.book
    sample = sample_name(book.main_sample).lower()
    source = _("Figures are from the {sample} sample.", sample=sample)
    shown = ("rule.risk", "train.coverage", "train.confidence", "train.bad_rate")
    available = _figure_fields(book)
    figures = {path: available[path] for path in shown if path in available}
    widths = [10, 11, *([40, 34, 18] if book.term_types else [48, 38]), *[12] * len(figures)]
    sheet = Sheet(workbook, _("Rules"), widths, landscape=True)
    advice = _("Make changes on the Edit sheet.")
    sheet.write_title(_("Rules"), f"{hit_policy(book)} {source} {advice}")
    sheet.write_banner()
    table, header_row = rules_table(book, wording_fields(book) | figures), sheet.row
    sheet.write_table(table)
    sheet.add_filters(header_row, len(table.fields))
    sheet.freeze(header_row)
    mark_when_edited(sheet, layout)
    n_digested = count_digested_columns(book)
    return {str(row[0]): row_digest(row[:n_digested]) for row in table.cells}


def wording_fields(book: RuleBook) -> dict[str, Field]:
    conditions = Field(_("Conditions"), words=lambda clauses: "\n".join(map(" ".join, clauses)))
    fields = {"clauses": conditions, "rule.reason": Field(_("Reason"))}
    return fields | {"terms": Field(_("Terms"))} if book.term_types else fields


def rules_table(book: RuleBook, fields: Mapping[str, Field]) -> Table:
    """Give each rule's id and answer, and then these fields, by where a `RuleRow` has them."""
    answer = Field(_("Decision"), "decision") if book.has_decisions else Field(_("Outcome"))
    rows = []
    for row in rule_rows(book):
        cells = [row.rule.id, row.rule.decision or Figure(row.answer, "text")]
        for path, field in fields.items():
            value = attrgetter(path)(row)
            cells.append(field.words(value) if field.words else value)
        rows.append(cells)
    return Table("", [Field(_("Rule")), answer, *fields.values()], rows)


def add_diagram_sheet(workbook: Document, layout: Layout) -> None:
    pictures = printed_pictures(layout.book)
    widths = [round(picture.size.width * _PIXELS_PER_POINT) for picture in pictures]
    # A sheet is scaled to the page's width, so a tall picture needs a sheet wider than itself.
    tallest = max(picture.size.height for picture in pictures) + _TITLE_HEIGHT
    is_landscape = max(widths) > tallest * _PIXELS_PER_POINT
    needed = max(max(widths) / _PIXELS_PER_CHARACTER + 2, width_for_page(tallest, is_landscape))
    column_widths = [min(needed / _DIAGRAM_COLUMNS, _WIDEST_COLUMN)] * _DIAGRAM_COLUMNS
    sheet = Sheet(workbook, _("Diagram"), column_widths, landscape=is_landscape)
    sheet.write_title(_("Diagram"), why_no_tree(layout.book))
    sheet.write_banner()
    for number, (picture, width) in enumerate(zip(pictures, widths, strict=True)):
        if number:
            sheet.start_page(sheet.row)
        sheet.add_picture(picture.file(".png"), width=width)
    mark_when_edited(sheet, layout)


def add_evidence_sheet(workbook: Document, layout: Layout, sections: Sequence[Section]) -> None:
    """Write all that a validator reads: each rule's figures, and then the sections."""
    fields = _figure_fields(layout.book)
    tables = [block for section in sections for block in section.blocks if isinstance(block, Table)]
    widest = max([len(fields) + 2, *(len(table.fields) + 1 for table in tables)])
    widths = [18] + [10] * (max(widest, _LEAST_EVIDENCE_COLUMNS) - 1)
    sheet = Sheet(workbook, _("Evidence"), widths, landscape=True)
    sheet.write_title(_("Evidence for each rule"))
    links_row = sheet.row
    sheet.row += 1
    sheet.write_banner()
    _write_rule_figures(sheet, layout.book, fields)
    perishable = [range(sheet.banner_row + 1, sheet.row)]
    title_rows = {}
    for section in sections:
        title_row = title_rows[section.title] = sheet.row
        sheet.write_title(section.title)
        sheet.write_blocks(section.blocks, title_row)
        if section.id not in _SECTIONS_THAT_OUTLAST_EDITS:
            perishable.append(range(title_row, sheet.row))
    sheet.row = links_row
    _write_links(sheet, title_rows)
    mark_when_edited(sheet, layout, perishable)


def _write_links(sheet: Sheet, title_rows: dict[str, int]) -> None:
    sheet.write(1, _("Go to"), bold=True)
    span = 2 if 2 * len(title_rows) < len(sheet.widths) else 1
    for place, (title, row) in enumerate(title_rows.items()):
        address = sheet.write(2 + place * span, title, span, colour=_LINK_COLOUR)
        location = on_sheet(sheet.worksheet.title, f"A{row}")
        sheet.worksheet[address].hyperlink = Hyperlink(address, location=location, display=title)


def _figure_fields(book: RuleBook) -> dict[str, Field]:
    """Give the figures that mean something for this book, by where a `RuleRow` has them."""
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
    if not book.has_bad_rates:
        names = ["rows", "coverage"] + ([] if book.has_decisions else ["confidence", "lift"])
        figures = {name: figures[name] for name in names}
    fields = {"rule.risk": Field(risk_title(book), "percent")} if book.has_decisions else {}
    fields |= {f"train.{name}": field for name, field in figures.items()}
    if later := later_sample(book):
        for name in ("rows", "coverage", leading_rate(book)):
            if name in figures:
                figure = figures[name].title.lower()
                title = _("{sample} {figure}", sample=sample_name(later), figure=figure)
                fields[f"test.{name}"] = Field(title, figures[name].kind)
        if book.schema.target.is_observed:
            fields["check_words"] = Field(_("Check"))
    return fields


def _write_rule_figures(sheet: Sheet, book: RuleBook, figures: dict[str, Field]) -> None:
    """Write a table with filters, and then a chart of its leading rate."""
    rows, header_row, rate = rule_rows(book), sheet.row, leading_rate(book)
    sheet.write_table(table := rules_table(book, figures))
    sheet.add_filters(header_row, len(table.fields))
    rate_column = 3 + list(figures).index("rule.risk" if rate == "risk" else f"train.{rate}")
    for sheet_row, row in enumerate(rows, start=header_row + 1):
        sheet.restyle(sheet_row, rate_column, fill=row.tint)
    sheet.row += 1
    sheet.write_blocks([_rates_chart(book, rows[:-1], figures)])  # the last is the default rule


def _rates_chart(book: RuleBook, rows: list[RuleRow], figures: dict[str, Field]) -> Chart:
    rate, shown = leading_rate(book), rows[:_MOST_BARS]
    heights = list(map(attrgetter("rule.risk" if rate == "risk" else f"train.{rate}"), shown))
    series = [Series(sample_name(book.main_sample), None, heights, tint(None, 0.7), "bars")]
    if (later := later_sample(book)) and f"test.{rate}" in figures:
        heights = [getattr(row.test, rate) for row in shown]
        series.append(Series(sample_name(later), None, heights, INK, "points", "diamond"))
    title = _("{rate} by rule", rate=rate_title(book))
    x = Axis(_("Rule"), "names", names=[row.rule.id for row in shown])
    note = _("The first {n} rules are shown.", n=_MOST_BARS) if len(rows) > _MOST_BARS else ""
    return Chart(title, x, Axis(rate_title(book)), series, (_CHART_INCHES, 3.5), note)
