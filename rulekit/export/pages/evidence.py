"""The Evidence section has the charts and tables that show how well a book separates outcomes."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.metrics import metric_names
from rulekit.book.figures import later_sample
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import FULL_WIDTH, Axis, Block, Chart, Field, Figure, Series, Table
from rulekit.export.pages.common import MAX_RULE_BARS, bar_chart, field_of, headline_rows, usual
from rulekit.export.pages.cutoffs import profit_field
from rulekit.export.pages.rule_rows import rule_rows
from rulekit.export.palette import BAR_TINT, INK, LINE, MUTED, leaning, tint
from rulekit.model.risk import DECISIONS
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import rows_title, sample_name
from rulekit.text.wording import decision_word, outcome_words

_MAX_IMPORTANCE_BARS = 15
_MAX_CONFUSION_OUTCOMES = 12


def evidence_blocks(result: Evaluation) -> Iterator[Block]:
    book, kind = result.book, kind_of(result.book)
    if book.has_bad_rates and book.main_sample in result.current:
        has_calibration = len(result.calibration) > 0
        if kind.rules_are_ordered:
            yield from _waterfall_blocks(result)
        if kind.has_score and has_calibration:
            yield _score_bands_table(result)
        yield _bad_rate_chart(book)
        if has_calibration:
            yield _calibration_chart(result)
    if len(result.importance):
        yield _importance_chart(book, result.importance.head(_MAX_IMPORTANCE_BARS))
    if result.current:
        yield performance_table(result)
        target = book.schema.target
        if target.is_observed and len(target.outcomes) <= _MAX_CONFUSION_OUTCOMES:
            yield _confusion_table(result)


def performance_table(result: Evaluation) -> Table:
    """Tabulate the metrics, with a row for each that is known and a column for each sample."""
    measured = result.measured
    sizes = [Figure(metrics.rows, "count") for metrics in measured.values()]
    rows = [[rows_title(result.book), *sizes]]
    for metric in metric_names():
        field = profit_field(result) if metric == "profit" else field_of(metric)
        figures = [field.figure(getattr(metrics, metric)) for metrics in measured.values()]
        if not all(figure.is_missing for figure in figures):
            rows.append([field.title, *figures])
    fields = [Field(_("Figure")), *(Field(sample_name(sample), "percent") for sample in measured)]
    return Table(_("Performance in each sample"), fields, rows, is_small=len(fields) <= 4)


def _importance_chart(book: RuleBook, importance: pd.Series) -> Chart:
    if kind_of(book).has_score:
        axis_label = _("Share of the points' spread")
    else:
        axis_label = _("Share of the information gain")
    shares = importance.rename(lambda name: book.schema[name].title)
    return bar_chart(_("Which columns matter most"), shares, Field(axis_label, "percent", 0))


def _confusion_table(result: Evaluation) -> Table:
    matrix, target = result.confusion, result.book.schema.target
    fields = [Field(_("Sample")), Field(_("The rule says"))]
    for actual in matrix.columns:
        fields.append(Field(_("Was {outcome}", outcome=outcome_words(actual, target)), "count"))
    says = {outcome: str(outcome) for outcome in target.outcomes}
    if result.book.has_decisions:
        says = dict(zip(target.outcomes, [_("Approve"), _("Refer or decline")], strict=True))
    rows = []
    for (sample, predicted), counts in zip(matrix.index, matrix.to_numpy().tolist(), strict=True):
        rows.append([sample_name(sample), says[predicted], *counts])
    note = _("The counts are weighted.") if weighted_by(result.book.schema) else ""
    return Table(_("Confusion matrix"), fields, rows, note, is_small=len(fields) <= 5)


def _bad_rate_chart(book: RuleBook) -> Chart:
    """Chart each rule's bad rate: the main sample as bars, and the later sample as markers."""
    rows = rule_rows(book)[:-1]  # the last is the default rule
    rows = [row for row in rows if row.train.rows > 0 and row.rule not in book.bands]
    note = ""
    if len(rows) > MAX_RULE_BARS:
        note = _("Only the {n} largest rules are shown.", n=MAX_RULE_BARS)
        largest_first = sorted(rows, key=lambda row: -row.train.coverage)
        shown_ids = {row.rule.id for row in largest_first[:MAX_RULE_BARS]}
        rows = [row for row in rows if row.rule.id in shown_ids]
    rates = pd.Series([row.train.bad_rate for row in rows], dtype=float)
    lows, highs = (
        [row.train.bad_rate_low for row in rows],
        [row.train.bad_rate_high for row in rows],
    )
    series = [
        *_bars_by_decision(book, rates, [leaning(row.rule) for row in rows]),
        Series(_("95% interval"), None, highs, MUTED, "intervals", low=lows),
    ]
    if later := later_sample(book):
        later_rates = [row.test.bad_rate for row in rows]
        series.append(Series(sample_name(later), None, later_rates, INK, "points", "diamond"))
    portfolio_rate = book.samples[book.main_sample].total.bad_rate
    series.append(Series(_("Portfolio"), None, portfolio_rate, MUTED, "dashed"))
    title = _("Bad rate by rule ({sample} as bars)", sample=sample_name(book.main_sample).lower())
    x = Axis(_("Rule"), "names", names=[row.rule.id for row in rows])
    return Chart(title, x, Axis(_("Bad rate")), series, (FULL_WIDTH, 3.0), note)


def _bars_by_decision(
    book: RuleBook, heights: pd.Series, decisions: Sequence[str | None]
) -> Iterator[Series]:
    labels = {decision: decision_word(decision) for decision in DECISIONS}
    if kind_of(book).has_score:
        labels |= {"approve": _("Adds points"), "decline": _("Takes points")}
    for decision, label in labels.items():
        own = heights.where(np.array(decisions, object) == decision)
        yield Series(label, None, own, tint(decision, BAR_TINT), "bars")


def _waterfall_blocks(result: Evaluation) -> list[Block]:
    steps, sample = headline_rows(result, result.waterfall)
    fields = {
        **usual("rule", "decision"),
        "coverage": Field(_("Adds"), "percent"),
        "bad_rate": Field(_("Their bad rate"), "percent"),
        "cumulative_coverage": Field(_("Loans so far"), "percent"),
        "cumulative_capture": Field(_("Bad loans so far"), "percent"),
        "remaining_bad_rate": Field(_("Bad rate of the rest"), "percent"),
    }
    shown = steps.head(MAX_RULE_BARS)
    series = [
        Series("", None, shown["cumulative_coverage"] - shown["coverage"], "", "bars"),
        *_bars_by_decision(result.book, shown["coverage"], list(shown["decision"])),
        Series(_("Bad loans taken so far"), None, shown["cumulative_capture"], INK, marker="dot"),
    ]
    title = _("What each rule adds after those before it ({sample})", sample=sample)
    x, y = Axis(_("Rule"), "names", names=list(shown["rule"])), Axis(_("Share"), reach=(0, 1))
    chart = Chart(
        title, x, y, series, (FULL_WIDTH, 3.0), _("Each bar is the loans that its rule takes.")
    )
    return [chart, Table.of(_("The waterfall"), steps, fields)]


def _score_bands_table(result: Evaluation) -> Table:
    groups, sample = headline_rows(result, result.calibration)
    fields = {
        "from_score": Field(_("Score from"), "count"),
        "to_score": Field(_("Score to"), "count"),
        "rows": Field(rows_title(result.book), "count"),
        **usual("share"),
        "risk": Field(_("Expected bad rate"), "percent"),
        **usual("bad_rate"),
        "bad_rate_low": Field(_("95% from"), "percent"),
        "bad_rate_high": Field(_("95% to"), "percent"),
    }
    return Table.of(_("Score bands ({sample})", sample=sample), groups, fields)


def _calibration_chart(result: Evaluation) -> Chart:
    groups, sample = headline_rows(result, result.calibration)
    risks, highs = groups["risk"], groups["bad_rate_high"]
    ends = (0, max(risks.max(), highs.max()))
    series = [
        Series(_("Perfect"), ends, ends, LINE, "dashed"),
        Series(_("95% interval"), risks, highs, MUTED, "intervals", low=groups["bad_rate_low"]),
        Series("", risks, groups["bad_rate"], INK, "points", "circle"),
    ]
    title = _("Calibration: does the risk come true? ({sample})", sample=sample)
    return Chart(title, Axis(_("Risk")), Axis(_("Bad rate")), series)
