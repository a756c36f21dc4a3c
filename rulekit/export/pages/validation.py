"""The Validation section shows whether the book's figures are likely to hold.

It has confidence intervals, ROC and gains curves, the rules that rest on few bad loans, figures
by month, and the results of learning again on resampled rows.
"""

from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.monitor import period_name
from rulekit.book.figures import FEWEST_BADS, has_few_bads
from rulekit.export import charts
from rulekit.export.blocks import Block, Chart, Field, Section, Table
from rulekit.export.pages.samples import sample_lines
from rulekit.export.palette import INK, LINE, MUTED, STRONG
from rulekit.text.listing import rows_title, sample_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_UNFOLDED_MONTHS = 36


def validation_section(result: Evaluation) -> Section:
    blocks: list[Block] = []
    if result.book.has_bad_rates and result.current:
        blocks += [
            _intervals_table(result),
            _capture_chart(
                result,
                x_column="goods",
                x_label=_("Good loans refused"),
                title=_("ROC: bad loans caught against good ones lost"),
            ),
            _capture_chart(
                result,
                x_column="loans",
                x_label=_("Loans refused, riskiest first"),
                title=_("Gains: bad loans caught by refusing the riskiest"),
            ),
            _few_bads_note(result),
        ]
    elif result.book.has_decisions and result.current:
        blocks.append(_("No outcomes are known, so there is no Gini, KS or bad rate."))
    if result.current:
        blocks += [*_month_blocks(result), *_resampling_blocks(result)]
    return Section("validation", _("Validation"), blocks)


def _intervals_table(result: Evaluation) -> Table:
    fields = {"sample": Field(_("Sample"))}
    for name, title in (("gini", _("Gini")), ("ks", _("KS"))):
        fields[name] = Field(title, "decimal", 3)
        fields[f"{name}_low"] = Field(_("95% from"), "decimal", 3)
        fields[f"{name}_high"] = Field(_("95% to"), "decimal", 3)
    note = _("Training flatters the rules, which were fitted to it.")
    frame = result.metrics.rename(sample_name).reset_index()
    return Table.of(_("Gini and KS, with intervals"), frame, fields, note)


def _capture_chart(result: Evaluation, *, x_column: str, x_label: str, title: str) -> Chart:
    """Chart the share of bad loans caught, from the riskiest down, against another share."""
    curves = result.curves

    def draw(axes: "Axes") -> None:
        for line in sample_lines(result.book, curves):
            x, y = [0, *line.rows[x_column]], [0, *line.rows["bads"]]
            axes.plot(x, y, line.style, c=line.colour, lw=1.2, label=line.label)
        axes.plot([0, 1], [0, 1], ":", c=MUTED, lw=1, label=_("Chance"))
        axes.set(xlabel=x_label, ylabel=_("Bad loans caught"), xlim=(0, 1), ylim=(0, 1.01))
        charts.format_as_percent(axes.xaxis, axes.yaxis)
        charts.add_legend_above(axes)

    return Chart(title, draw)


def _few_bads_note(result: Evaluation) -> str:
    book = result.book
    rule_ids = [rule.id for rule in book.all_rules if has_few_bads(book, rule)]
    if not rule_ids:
        return _("Every rule rests on at least {n} bad loans.", n=FEWEST_BADS)
    return _(
        "Fewer than {n} bad loans stand behind {rules}, so their bad rates are rough.",
        n=FEWEST_BADS,
        rules=listed(rule_ids),
    )


def _month_blocks(result: Evaluation) -> list[Block]:
    if not result.months:
        return [_("No date column was given, so there are no figures by month.")]
    frame, column, segments = result.by_month, result.months.column, result.months.are_segments
    frame = frame.assign(
        month=frame["month"].map(period_name), sample=frame["sample"].map(sample_name)
    )
    fields = {
        "month": Field(column if segments else _("Month")),
        "sample": Field(_("Sample")),
        "rows": Field(rows_title(result.book), "count"),
        "approval_rate": Field(_("Approval rate"), "percent"),
        "bad_rate": Field(_("Bad rate"), "percent"),
        "approved_bad_rate": Field(_("Bad rate among approvals"), "percent"),
        "gini": Field(_("Gini"), "decimal", 3),
        "ks": Field(_("KS"), "decimal", 3),
    }
    blocks: list[Block] = []
    note = ""
    if result.book.has_bad_rates:
        frame.loc[frame["bads"] < FEWEST_BADS, ["gini", "gini_low", "gini_high", "ks"]] = None
        note = _(
            "A month with fewer than {n} bad loans is too small for a Gini or KS.", n=FEWEST_BADS
        )
        if segments:
            note = _(
                "A segment with fewer than {n} bad loans is too small for a Gini or KS.",
                n=FEWEST_BADS,
            )
        if not segments or frame["month"].nunique() <= charts.MAX_CHARTED_SEGMENTS:
            blocks += [
                _month_chart(frame, "bad_rate", _("Bad rate"), segments=segments),
                _month_chart(frame, "gini", _("Gini"), segments=segments),
            ]
    elif not result.book.has_decisions:
        fields["accuracy"] = Field(_("Accuracy"), "percent")
    title = (_("By {column}") if segments else _("By month of {column}")).format(column=column)
    return [*blocks, Table.of(title, frame, fields, note, folded=len(frame) > _MAX_UNFOLDED_MONTHS)]


def _month_chart(frame: pd.DataFrame, metric: str, title: str, *, segments: bool) -> Chart:
    """Chart a metric for the first three samples: a line over months, or a dot for each segment."""
    months = list(frame["month"].unique())

    def draw(axes: "Axes") -> None:
        samples = frame.groupby("sample", sort=False)
        styles = [(STRONG[None], ".--"), (INK, ".-"), (MUTED, ".:")]
        if segments:
            styles = [(STRONG[None], "s"), (INK, "o"), (MUTED, "^")]
        for n, ((sample, rows), (colour, style)) in enumerate(zip(samples, styles, strict=False)):
            positions = rows["month"].map(months.index)
            if segments:  # side by side, so that no dot or interval hides another
                positions = positions + 0.2 * (n - (min(len(samples), len(styles)) - 1) / 2)
            if metric == "gini":
                axes.vlines(positions, rows["gini_low"], rows["gini_high"], colors=LINE, lw=1)
            axes.plot(positions, rows[metric], style, c=colour, lw=1.2, label=str(sample))
        (charts.set_segment_ticks if segments else charts.set_month_ticks)(axes, months)
        axes.set(xlabel=_("Segment") if segments else _("Month"), ylabel=title)
        axes.set_ylim(min(0, axes.get_ylim()[0]), None)
        if metric != "gini":
            charts.format_as_percent(axes.yaxis)
        charts.add_legend_above(axes)

    words = _("{figure} by segment") if segments else _("{figure} by month")
    return Chart(words.format(figure=title), draw)


def _resampling_blocks(result: Evaluation) -> list[Block]:
    if not result.resampled:
        return []
    intro = _(
        "The book was learned again {n} times, on rows drawn at random from training.",
        n=result.resampled.resamples,
    )
    return [intro, _column_stability_table(result), _threshold_stability_table(result)]


def _column_stability_table(result: Evaluation) -> Table:
    rows = [
        [result.book.schema[name].title, _("yes") if is_used else _("no"), share]
        for name, is_used, share in result.column_stability.to_numpy()
    ]
    fields = [Field(_("Column")), Field(_("In the book")), Field(_("Recurs in"), "percent", 0)]
    return Table(_("Which columns recur"), fields, rows, is_small=True)


def _threshold_stability_table(result: Evaluation) -> Table:
    rows = []
    for name, threshold, share, low, high in result.threshold_stability.to_numpy():
        nearest_cuts = "" if pd.isna(low) else f"{number(low)} – {number(high)}"
        rows.append([result.book.schema[name].title, number(threshold), share, nearest_cuts])
    fields = [
        Field(_("Column")),
        Field(_("Threshold"), "exact"),
        Field(_("Recurs in"), "percent", 0),
        Field(_("Nearest cuts"), "exact"),
    ]
    note = _(
        "A cut recurs if another lies within 5% of the rows. The range holds 80% of the nearest."
    )
    return Table(_("Which thresholds recur"), fields, rows, note, is_small=True)
