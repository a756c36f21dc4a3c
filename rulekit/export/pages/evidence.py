"""How well the book separates good from bad: the charts and tables behind the finding."""

import math
from typing import TYPE_CHECKING

from rulekit._utils.formatting import percent
from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.measures.metrics import metric_names
from rulekit.export import charts
from rulekit.export.blocks import Block, Chart, Field, Figure, Section, Table
from rulekit.export.pages import kinds
from rulekit.export.pages.cutoffs import profit_decimals
from rulekit.export.pages.rule_rows import rule_rows
from rulekit.export.palette import INK, MUTED, leaning, tint
from rulekit.model.figures import later_sample
from rulekit.model.kinds import kind_of
from rulekit.risk import DECISIONS
from rulekit.rules import RuleBook
from rulekit.text.listing import rows_title, sample_name
from rulekit.text.wording import decision_word, outcome_words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 40
_MOST_COLUMNS = 15
_MOST_OUTCOMES = 12


def section(result: Evaluation) -> Section:
    book = result.book
    blocks: list[Block] = []
    if book.has_bad_rates and book.main_sample in result.current:
        blocks += kinds.waterfall_blocks(result) if kind_of(book).rules_are_ordered else []
        blocks += (
            [kinds.score_table(result)]
            if kind_of(book).has_score and len(result.calibration)
            else []
        )
        blocks += [bad_rate_chart(book)]
        blocks += [kinds.calibration_chart(result)] if len(result.calibration) else []
    if importance := list(result.importance.head(_MOST_COLUMNS).items()):
        blocks.append(
            charts.bars(
                _("Which columns matter most"),
                [book.schema[str(name)].title for name, _share in importance],
                [share for _name, share in importance],
                [percent(share, 0) for _name, share in importance],
                _("Share of the points' spread")
                if kind_of(book).has_score
                else _("Share of the information gain"),
            )
        )
    if result.current:
        blocks.append(performance_table(result))
        if book.schema.target.is_observed and len(book.schema.target.outcomes) <= _MOST_OUTCOMES:
            blocks.append(confusion_table(result))
    return Section("evidence", _("Evidence"), blocks)


def performance_table(result: Evaluation) -> Table:
    book, measured = result.book, result.measured
    rows = [[rows_title(book), *(Figure(each.rows, "count") for each in measured.values())]]
    for field, label in metric_names().items():
        values = [getattr(each, field) for each in measured.values()]
        if not all(map(math.isnan, values)):
            decimals = profit_decimals(result) if field == "profit" else 3
            is_share = field not in ("gini", "boosted_gini", "ks", "profit")
            shown = [
                Figure(v, "percent") if is_share else Figure(v, "decimal", decimals) for v in values
            ]
            rows.append([label, *shown])
    fields = [Field(_("Figure")), *(Field(sample_name(name), "percent") for name in measured)]
    return Table(_("Performance in each sample"), fields, rows, is_small=len(fields) <= 4)


def confusion_table(result: Evaluation) -> Table:
    matrix, target = result.confusion, result.book.schema.target
    fields = [Field(_("Sample")), Field(_("The rule says"))]
    fields += [
        Field(_("Was {outcome}", outcome=outcome_words(each, target)), "count")
        for each in matrix.columns
    ]
    rows = [
        [sample_name(name), outcome_words(predicted, target), *counts]
        for (name, predicted), counts in zip(matrix.index, matrix.to_numpy().tolist(), strict=True)
    ]
    notes = []
    if result.book.has_decisions:
        notes.append(_("A rule that refers or declines counts as saying bad."))
    if result.book.schema.weight:
        notes.append(_("The counts are weighted."))
    return Table(_("Confusion matrix"), fields, rows, " ".join(notes), len(fields) <= 5)


def bad_rate_chart(book: RuleBook) -> Chart:
    rows = [
        row for row in rule_rows(book)[:-1] if row.train.rows > 0 and row.rule not in book.bands
    ]
    later = later_sample(book)
    largest = {row.rule.id for row in sorted(rows, key=lambda r: -r.train.coverage)[:_MOST_BARS]}
    note = _("Only the {n} largest rules are shown.", n=_MOST_BARS) * (len(rows) > _MOST_BARS)
    rows = [row for row in rows if row.rule.id in largest]

    def draw(axes: "Axes") -> None:
        words = {each: decision_word(each) for each in DECISIONS}
        if kind_of(book).has_score:
            words |= {"approve": _("Adds points"), "decline": _("Takes points")}
        for decision in DECISIONS:
            at = [i for i, row in enumerate(rows) if leaning(row.rule) == decision]
            rates = [rows[i].train.bad_rate for i in at]
            if at:
                axes.bar(at, rates, 0.7, color=tint(decision, 0.6), label=words[decision])
        places = range(len(rows))
        lows = [row.train.bad_rate_low for row in rows]
        highs = [row.train.bad_rate_high for row in rows]
        axes.vlines(places, lows, highs, MUTED, lw=1, label=_("95% interval"))
        if later:
            rates = [row.test.bad_rate for row in rows]
            axes.plot(places, rates, "D", ms=4, color=INK, clip_on=False, label=sample_name(later))
        portfolio = book.samples[book.main_sample].total.bad_rate
        axes.axhline(portfolio, color=MUTED, ls="--", lw=1, label=_("Portfolio"))
        ids = [charts.label(row.rule.id) for row in rows]
        axes.set_xticks(places, ids, rotation=90 * (sum(map(len, ids)) > 70))
        axes.set(xlabel=_("Rule"), ylabel=_("Bad rate"), ylim=(0, None))
        axes.margins(x=0.01)
        axes.grid(False, axis="x")
        charts.in_percent(axes.yaxis)
        charts.legend_above(axes, ncols=6)

    title = _("Bad rate by rule ({sample} as bars)", sample=sample_name(book.main_sample).lower())
    return Chart(
        title,
        draw,
        (8.2, 3.0),
        note,
    )
