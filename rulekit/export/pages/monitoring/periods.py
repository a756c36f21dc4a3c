"""The monitoring page's figures by month or by segment, and in money, are built here."""

from collections import Counter
from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.language import _
from rulekit.analysis.monitor import Monitoring
from rulekit.export import charts
from rulekit.export.blocks import Block, Chart, Field, Table
from rulekit.export.pages.money import money_fields
from rulekit.export.pages.monitoring.display import (
    bad_rate_fields,
    has_outcomes,
    has_segments,
    overall_rows,
    period_field,
    with_display_text,
)
from rulekit.export.palette import INK, MUTED, STRONG
from rulekit.text.listing import sample_name
from rulekit.text.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def month_blocks(monitoring: Monitoring) -> list[Block]:
    if len(monitoring.summary) == 1:
        return [_("No date column was given, so there are no figures by month.")]
    stability = monitoring.stability
    rules_drift = stability[stability["kind"] == "rules"]
    n_alerts = Counter(monitoring.alerts["period"])
    flags = [
        f"⚑ {counted(n_alerts[period], 'alert')}" if n_alerts[period] else ""
        for period in monitoring.summary["period"]
    ]
    months = with_display_text(monitoring, monitoring.summary)
    months = months.assign(psi=rules_drift["psi"].to_numpy(), alert=flags)
    months["psi_alert"] = (rules_drift["status"] == "alert").to_numpy()
    months = months.iloc[1:]
    fields = {
        "period": period_field(monitoring),
        "rows": Field(_("Rows"), "count"),
        "approval_rate": Field(_("Approval rate"), "percent"),
        "psi": Field(_("PSI of the rules"), "decimal", 3),
        **bad_rate_fields(monitoring),
        "alert": Field(_("Flag")),
    }

    blocks: list[Block] = []
    segments = has_segments(monitoring)
    note = ""
    if has_outcomes(monitoring):
        expected = {sample_name(monitoring.reference): months["expected_bad_rate"].iloc[0]}
        blocks.append(_month_chart(months, "bad_rate", _("Bad rate"), expected, segments))
        note = _(
            "A low bad rate in late months may only mean that those loans have not had time to "
            "go bad."
        )
    watch_from, alert_from = monitoring.psi_bands
    limits = {_("Alert"): alert_from, _("Watch"): watch_from}
    blocks.append(_month_chart(months, "psi", _("PSI of the rules"), limits, segments))
    if segments:
        note = _(
            "Each segment is set against all the past loans, so an alert may only mean that it "
            "has always differed from the others."
        )
        table = Table.of(_("Each segment"), months, fields, note)
        return [*blocks, table] if len(months) <= charts.MAX_CHARTED_SEGMENTS else [table]
    blocks.append(Table.of(_("Each month"), months, fields, note))
    return blocks


def money_blocks(monitoring: Monitoring) -> list[Block]:
    if "approved_exposure" not in monitoring.summary:
        return []
    rules = overall_rows(monitoring.rules).dropna(axis="columns", how="all")
    blocks: list[Block] = [
        _('Amounts are sums of "{column}".', column=monitoring.book.schema.exposure),
        Table.of(_("Each rule"), rules, {"rule": Field(_("Rule"))} | money_fields()),
    ]
    if len(monitoring.summary) > 1:
        months = with_display_text(monitoring, monitoring.summary).iloc[1:]
        months = months.dropna(axis="columns", how="all")
        title = _("Approvals by segment") if has_segments(monitoring) else _("Approvals by month")
        fields = {"period": period_field(monitoring)} | money_fields("approved_")
        blocks.append(Table.of(title, months, fields))
    return blocks


def _month_chart(
    months: pd.DataFrame, metric: str, title: str, reference_lines: dict[str, float], segments: bool
) -> Chart:
    """Chart a metric by month. `reference_lines` has the heights of one or two labelled lines."""

    def draw(axes: "Axes") -> None:
        positions = range(len(months))
        axes.plot(positions, months[metric], "." if segments else ".-", c=INK, label=title)
        for (label, height), style in zip(reference_lines.items(), ("--", ":"), strict=False):
            axes.axhline(height, c=MUTED, ls=style, lw=1, label=label)
        flagged = months[metric].where(months[f"{metric}_alert"])
        # On the chart of the PSI, the limit for alerts already has that label.
        label = _("Alert") if metric == "bad_rate" else "_nolegend_"
        axes.plot(positions, flagged, "o", c=STRONG["decline"], label=label)
        if metric == "bad_rate":
            charts.format_as_percent(axes.yaxis)
        set_ticks = charts.set_segment_ticks if segments else charts.set_month_ticks
        set_ticks(axes, list(months["period"]))
        axes.set(
            xlabel=_("Segment") if segments else _("Month"),
            ylabel=title,
            ylim=(0, axes.get_ylim()[1] * 1.05),
        )
        charts.add_legend_above(axes)

    words = _("{figure} by segment") if segments else _("{figure} by month")
    return Chart(words.format(figure=title), draw)
