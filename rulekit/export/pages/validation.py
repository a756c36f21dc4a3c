"""Will it hold? Intervals, curves, months, resampling and thin rules."""

from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.monitoring.alerts import period_name
from rulekit.export import charts
from rulekit.export.blocks import Block, Chart, Field, Section, Table
from rulekit.export.palette import INK, LINE, MUTED, STRONG
from rulekit.model.figures import FEWEST_BADS, has_few_bads, later_sample
from rulekit.text.listing import rows_title, sample_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def section(result: Evaluation) -> Section:
    blocks: list[Block] = []
    if result.book.has_bad_rates and result.current:
        blocks += [
            _intervals(result),
            _curve(result, "goods"),
            _curve(result, "loans"),
            _thin_rules(result),
        ]
    elif result.book.has_decisions and result.current:
        blocks.append(_("No outcomes are known, so there is no Gini, KS or bad rate."))
    if result.current:
        blocks += [*_months(result), *_resampling(result)]
    return Section("validation", _("Validation"), blocks)


def _intervals(result: Evaluation) -> Table:
    fields = {"sample": Field(_("Sample"))}
    for name, title in (("gini", _("Gini")), ("ks", _("KS"))):
        fields[name] = Field(title, "decimal", 3)
        fields[f"{name}_low"] = Field(_("95% from"), "decimal", 3)
        fields[f"{name}_high"] = Field(_("95% to"), "decimal", 3)
    note = _("Training flatters the rules, which were fitted to it.")
    frame = result.metrics.rename(sample_name).reset_index()
    return Table.of(_("Gini and KS, with intervals"), frame, fields, note)


def _curve(result: Evaluation, across: str) -> Chart:
    curves, main, later = result.curves, result.book.main_sample, later_sample(result.book)

    def draw(axes: "Axes") -> None:
        for name, colour, line in ((main, STRONG[None], "--"), (later, INK, "-")):
            if len(own := curves[curves["sample"] == name]):
                axes.plot(
                    [0, *own[across]],
                    [0, *own["bads"]],
                    line,
                    c=colour,
                    lw=1.2,
                    label=sample_name(name or ""),
                )
        axes.plot([0, 1], [0, 1], ":", c=MUTED, lw=1, label=_("Chance"))
        label = _("Good loans refused") if across == "goods" else _("Loans refused, riskiest first")
        axes.set(xlabel=label, ylabel=_("Bad loans caught"), xlim=(0, 1), ylim=(0, 1.01))
        charts.in_percent(axes.xaxis, axes.yaxis)
        charts.legend_above(axes)

    return Chart(
        _("ROC: bad loans caught against good ones lost")
        if across == "goods"
        else _("Gains: bad loans caught by refusing the riskiest"),
        draw,
    )


def _thin_rules(result: Evaluation) -> str:
    book = result.book
    thin = [rule.id for rule in book.all_rules if has_few_bads(book, rule)]
    if not thin:
        return _("Every rule rests on at least {n} bad loans.", n=FEWEST_BADS)
    return _(
        "Fewer than {n} bad loans stand behind {rules}, so their bad rates are rough.",
        n=FEWEST_BADS,
        rules=listed(thin),
    )


def _months(result: Evaluation) -> list[Block]:
    if not result.months:
        return [_("No date column was given, so there are no figures by month.")]
    frame = result.by_month
    frame = frame.assign(
        month=frame["month"].map(period_name), sample=frame["sample"].map(sample_name)
    )
    fields = {
        "month": Field(_("Month")),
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
        blocks += [
            _month_chart(frame, "bad_rate", _("Bad rate")),
            _month_chart(frame, "gini", _("Gini")),
        ]
    elif not result.book.has_decisions:
        fields["accuracy"] = Field(_("Accuracy"), "percent")
    title = _("By month of {column}", column=result.months.column)
    return [*blocks, Table.of(title, frame, fields, note, folded=len(frame) > 36)]


def _month_chart(frame: pd.DataFrame, figure: str, title: str) -> Chart:
    months = list(frame["month"].unique())

    def draw(axes: "Axes") -> None:
        styles = ((STRONG[None], ".--"), (INK, ".-"), (MUTED, ".:"))
        for (name, own), (colour, line) in zip(
            frame.groupby("sample", sort=False), styles, strict=False
        ):
            places = own["month"].map(months.index)
            if figure == "gini":
                axes.vlines(places, own["gini_low"], own["gini_high"], LINE, lw=1)
            axes.plot(places, own[figure], line, c=colour, lw=1.2, label=str(name))
        charts.month_ticks(axes, months)
        axes.set(xlabel=_("Month"), ylabel=title)
        axes.set_ylim(min(0, axes.get_ylim()[0]), None)
        if figure != "gini":
            charts.in_percent(axes.yaxis)
        charts.legend_above(axes)

    return Chart(_("{figure} by month", figure=title), draw)


def _resampling(result: Evaluation) -> list[Block]:
    if not result.resampled:
        return []
    schema, share = result.book.schema, Field(_("Recurs in"), "percent", 0)
    columns = [
        [schema[name].title, _("yes") if used else _("no"), often]
        for name, used, often in result.column_stability.to_numpy()
    ]
    cuts = [
        [
            schema[name].title,
            number(cut),
            often,
            "" if pd.isna(low) else f"{number(low)} – {number(high)}",
        ]
        for name, cut, often, low, high in result.threshold_stability.to_numpy()
    ]
    return [
        _(
            "The book was learned again {n} times, on rows drawn at random from training.",
            n=result.resampled.resamples,
        ),
        Table(
            _("Which columns recur"),
            [Field(_("Column")), Field(_("In the book")), share],
            columns,
            is_small=True,
        ),
        Table(
            _("Which thresholds recur"),
            [
                Field(_("Column")),
                Field(_("Threshold"), "exact"),
                share,
                Field(_("Nearest cuts"), "exact"),
            ],
            cuts,
            _(
                "A cut recurs if another lies within 5% of the rows. The range holds 80% of the "
                "nearest."
            ),
            is_small=True,
        ),
    ]
