"""The Evidence section has the charts and tables that show how well a book separates outcomes."""

import math
from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.formatting import percent
from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.metrics import metric_names
from rulekit.book.figures import later_sample
from rulekit.book.kinds import kind_of
from rulekit.export import charts
from rulekit.export.blocks import FULL_WIDTH, Block, Chart, Field, Figure, Section, Table
from rulekit.export.pages.calibration import calibration_chart, score_bands_table
from rulekit.export.pages.cutoffs import profit_decimals
from rulekit.export.pages.rule_rows import RuleRow, rule_rows
from rulekit.export.pages.waterfall import waterfall_blocks
from rulekit.export.palette import BAR_TINT, INK, MUTED, leaning, tint
from rulekit.model.risk import DECISIONS
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import rows_title, sample_name
from rulekit.text.wording import decision_word, outcome_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_IMPORTANCE_BARS = 15
_MAX_CONFUSION_OUTCOMES = 12
_MAX_HORIZONTAL_LETTERS = 70  # in all the labels of an x axis together


def evidence_section(result: Evaluation) -> Section:
    book = result.book
    blocks: list[Block] = []
    if book.has_bad_rates and book.main_sample in result.current:
        blocks += _bad_rate_blocks(result)
    importance = result.importance.head(_MAX_IMPORTANCE_BARS)
    if len(importance):
        blocks.append(_importance_chart(book, importance))
    if result.current:
        blocks.append(performance_table(result))
        target = book.schema.target
        if target.is_observed and len(target.outcomes) <= _MAX_CONFUSION_OUTCOMES:
            blocks.append(_confusion_table(result))
    return Section("evidence", _("Evidence"), blocks)


def metric_figure(metric: str, value: float | None) -> Figure:
    """Format a Gini or a KS as a decimal, and a rate as a percentage."""
    if metric in ("gini", "boosted_gini", "ks"):
        return Figure(value, "decimal", 3)
    return Figure(value, "percent")


def performance_table(result: Evaluation) -> Table:
    """Tabulate the metrics, with a row for each that is known and a column for each sample."""
    measured = result.measured
    sizes = [Figure(metrics.rows, "count") for metrics in measured.values()]
    rows = [[rows_title(result.book), *sizes]]
    for metric, label in metric_names().items():
        values = [getattr(metrics, metric) for metrics in measured.values()]
        if all(map(math.isnan, values)):
            continue
        if metric == "profit":
            decimals = profit_decimals(result)
            figures = [Figure(value, "decimal", decimals) for value in values]
        else:
            figures = [metric_figure(metric, value) for value in values]
        rows.append([label, *figures])
    fields = [Field(_("Figure")), *(Field(sample_name(sample), "percent") for sample in measured)]
    return Table(_("Performance in each sample"), fields, rows, is_small=len(fields) <= 4)


def _bad_rate_blocks(result: Evaluation) -> list[Block]:
    kind = kind_of(result.book)
    has_calibration = len(result.calibration) > 0
    blocks: list[Block] = []
    if kind.rules_are_ordered:
        blocks += waterfall_blocks(result)
    if kind.has_score and has_calibration:
        blocks.append(score_bands_table(result))
    blocks.append(_bad_rate_chart(result.book))
    if has_calibration:
        blocks.append(calibration_chart(result))
    return blocks


def _importance_chart(book: RuleBook, importance: pd.Series) -> Chart:
    if kind_of(book).has_score:
        axis_label = _("Share of the points' spread")
    else:
        axis_label = _("Share of the information gain")
    return charts.bar_chart(
        _("Which columns matter most"),
        names=[book.schema[name].title for name in importance.index],
        values=list(importance),
        value_labels=[percent(share, 0) for share in importance],
        axis_label=axis_label,
    )


def _confusion_table(result: Evaluation) -> Table:
    matrix, target = result.confusion, result.book.schema.target
    fields = [Field(_("Sample")), Field(_("The rule says"))]
    for actual in matrix.columns:
        fields.append(Field(_("Was {outcome}", outcome=outcome_words(actual, target)), "count"))
    rows = []
    for (sample, predicted), counts in zip(matrix.index, matrix.to_numpy().tolist(), strict=True):
        rows.append([sample_name(sample), outcome_words(predicted, target), *counts])
    notes = []
    if result.book.has_decisions:
        notes.append(_("A rule that refers or declines counts as saying bad."))
    if weighted_by(result.book.schema):
        notes.append(_("The counts are weighted."))
    return Table(_("Confusion matrix"), fields, rows, " ".join(notes), is_small=len(fields) <= 5)


def _bad_rate_chart(book: RuleBook) -> Chart:
    """Chart each rule's bad rate: the main sample as bars, and the later sample as markers."""
    rows = rule_rows(book)[:-1]  # the last is the default rule
    rows = [row for row in rows if row.train.rows > 0 and row.rule not in book.bands]
    note = ""
    if len(rows) > charts.MAX_RULE_BARS:
        note = _("Only the {n} largest rules are shown.", n=charts.MAX_RULE_BARS)
        largest_first = sorted(rows, key=lambda row: -row.train.coverage)
        shown_ids = {row.rule.id for row in largest_first[: charts.MAX_RULE_BARS]}
        rows = [row for row in rows if row.rule.id in shown_ids]
    later = later_sample(book)

    def draw(axes: "Axes") -> None:
        _draw_bars_by_decision(axes, book, rows)
        positions = range(len(rows))
        lows = [row.train.bad_rate_low for row in rows]
        highs = [row.train.bad_rate_high for row in rows]
        axes.vlines(positions, lows, highs, colors=MUTED, lw=1, label=_("95% interval"))
        if later:
            rates = [row.test.bad_rate for row in rows]
            axes.plot(
                positions, rates, "D", ms=4, color=INK, clip_on=False, label=sample_name(later)
            )
        portfolio_rate = book.samples[book.main_sample].total.bad_rate
        axes.axhline(portfolio_rate, color=MUTED, ls="--", lw=1, label=_("Portfolio"))
        labels = [charts.short_label(row.rule.id) for row in rows]
        rotation = 90 if sum(map(len, labels)) > _MAX_HORIZONTAL_LETTERS else 0
        axes.set_xticks(positions, labels, rotation=rotation)
        axes.set(xlabel=_("Rule"), ylabel=_("Bad rate"), ylim=(0, None))
        axes.margins(x=0.01)
        axes.grid(False, axis="x")
        charts.format_as_percent(axes.yaxis)
        charts.add_legend_above(axes, ncols=6)

    title = _("Bad rate by rule ({sample} as bars)", sample=sample_name(book.main_sample).lower())
    return Chart(title, draw, size=(FULL_WIDTH, 3.0), note=note)


def _draw_bars_by_decision(axes: "Axes", book: RuleBook, rows: list[RuleRow]) -> None:
    """Draw the bars of each colour together, so that the legend names each colour once."""
    labels = {decision: decision_word(decision) for decision in DECISIONS}
    if kind_of(book).has_score:
        labels |= {"approve": _("Adds points"), "decline": _("Takes points")}
    for decision, label in labels.items():
        positions = [index for index, row in enumerate(rows) if leaning(row.rule) == decision]
        if positions:
            rates = [rows[index].train.bad_rate for index in positions]
            axes.bar(positions, rates, width=0.7, color=tint(decision, BAR_TINT), label=label)
