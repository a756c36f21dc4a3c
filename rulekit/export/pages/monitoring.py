"""This page shows whether a book still works on new applicants: alerts, drift and data quality.

In the tables of a `Monitoring`, the rows for all periods together come first, and any rows for
single months follow them. PSI is the population stability index.
"""

from collections import Counter, defaultdict
from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit.analysis.measures.periods import are_segments
from rulekit.analysis.measures.tally import ALL
from rulekit.analysis.monitoring.alerts import period_name, subject_name
from rulekit.analysis.monitoring.monitor import Monitoring
from rulekit.counts import TEST
from rulekit.export import charts
from rulekit.export.blocks import (
    Block,
    Bullets,
    Chart,
    Field,
    Figure,
    Headline,
    Page,
    Section,
    Table,
)
from rulekit.export.pages.money import money_fields, money_headlines
from rulekit.export.palette import INK, MUTED, STRONG
from rulekit.text.listing import sample_name
from rulekit.text.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_ALERTS = 12
_MAX_BARS = 15
_SUBJECT = ["kind", "column"]  # what a row of the stability or quality table is about


def monitoring_page(monitoring: Monitoring, subtitle: str) -> Page:
    by = _("By segment") if _has_segments(monitoring) else _("By month")
    sections = [
        Section("alerts", _("Alerts"), _alert_blocks(monitoring)),
        Section("months", by, _month_blocks(monitoring)),
        Section("money", _("Money"), _money_blocks(monitoring)),
        Section("stability", _("Stability"), _stability_blocks(monitoring)),
        Section("hits", _("Rules"), _rule_blocks(monitoring)),
        Section("quality", _("Data quality"), [_quality_table(monitoring)]),
    ]
    return Page(
        title=_("Is the book still working?"),
        subtitle=subtitle,
        finding=_finding(monitoring),
        headlines=_headlines(monitoring),
        warnings=_warnings(monitoring),
        sections=[section for section in sections if section.blocks],
        lang=monitoring.book.lang,
    )


def _finding(monitoring: Monitoring) -> str:
    alerts = list(monitoring.alerts["message"])
    overall = monitoring.summary.iloc[0]
    rows = counted(overall["rows"], "row")
    if alerts:
        finding = _(
            "{alerts} in {rows}. {first}",
            alerts=counted(len(alerts), "alert"),
            rows=rows,
            first=alerts[0],
        )
    else:
        finding = _("No alerts in {rows}.", rows=rows)
    if monitoring.book.has_decisions:
        finding += " " + _(
            "The book approves {now}, against {before} in training.",
            now=percent(overall["approval_rate"]),
            before=percent(overall["expected_approval_rate"]),
        )
    return finding


def _warnings(monitoring: Monitoring) -> list[str]:
    """Tell the reader what could not be checked."""
    book = monitoring.book
    warnings = []
    if book.has_bad_rates and not _has_outcomes(monitoring):
        warnings.append(
            _(
                'No row has an outcome in "{target}", so bad rates are not checked.',
                target=book.schema.target.name,
            )
        )
    elif book.has_bad_rates and monitoring.reference != TEST:
        warnings.append(
            _(
                "The book has no hold-out, and rules look better on the rows that they were chosen "
                "on. So only a large change in a rule's bad rate raises an alert."
            )
        )
    overall = monitoring.summary.iloc[0]
    if _has_outcomes(monitoring) and (n_open := overall["rows"] - overall["outcomes"]):
        message = _('Bad rates leave out {rows} with no outcome in "{target}".')
        warnings.append(message.format(rows=counted(n_open, "row"), target=book.schema.target.name))
    if monitoring.rows_without_amount:
        rows = counted(monitoring.rows_without_amount, "row")
        warnings.append(_("The amounts leave out {rows} with none.", rows=rows))
    if unchecked := [name for name in book.tested_columns if name not in book.profiles]:
        warnings.append(
            _(
                "The book holds no past spread of {columns}, which are not checked.",
                columns=listed(unchecked),
            )
        )
    return warnings


def _headlines(monitoring: Monitoring) -> list[Headline]:
    overall = monitoring.summary.iloc[0]
    stability = _overall_rows(monitoring.stability)
    rules_drift = stability.iloc[0]
    worst_drift = stability.iloc[int(stability["psi"].argmax())]
    main_sample = sample_name(monitoring.book.main_sample).lower()
    reference_sample = sample_name(monitoring.reference).lower()
    headlines = [
        *money_headlines(overall.to_dict()),
        Headline(
            _("Approval rate"),
            Figure(overall["approval_rate"], "percent"),
            f"{main_sample} {percent(overall['expected_approval_rate'])}",
        ),
        Headline(
            _("Bad rate"),
            Figure(overall["bad_rate"], "percent"),
            f"{reference_sample} {percent(overall['expected_bad_rate'])}",
        ),
        Headline(
            _("PSI of the rules"),
            Figure(rules_drift["psi"], "decimal", 3),
            _status_text(rules_drift["status"]),
        ),
        Headline(
            _("Highest PSI"),
            Figure(worst_drift["psi"], "decimal", 3),
            subject_name(monitoring.book, worst_drift["kind"], worst_drift["column"]),
        ),
    ]
    return [headline for headline in headlines if not headline.figure.is_missing]


def _alert_blocks(monitoring: Monitoring) -> list[Block]:
    alerts = list(monitoring.alerts["message"])
    if not alerts:
        return []
    blocks: list[Block] = [Bullets(_("What was found"), alerts[:_MAX_ALERTS])]
    if len(alerts) > _MAX_ALERTS:
        blocks.append(_("The page and the sheet list {n} more.", n=len(alerts) - _MAX_ALERTS))
        rows = [[alert] for alert in alerts]
        blocks.append(Table(_("Every alert"), [Field(_("Alert"))], rows, folded=True))
    return blocks


def _month_blocks(monitoring: Monitoring) -> list[Block]:
    if len(monitoring.summary) == 1:
        return [_("No date column was given, so there are no figures by month.")]
    stability = monitoring.stability
    rules_drift = stability[stability["kind"] == "rules"]
    n_alerts = Counter(monitoring.alerts["period"])
    flags = [
        f"⚑ {counted(n_alerts[period], 'alert')}" if n_alerts[period] else ""
        for period in monitoring.summary["period"]
    ]
    months = _with_display_text(monitoring, monitoring.summary)
    months = months.assign(psi=rules_drift["psi"].to_numpy(), alert=flags)
    months["psi_alert"] = (rules_drift["status"] == "alert").to_numpy()
    months = months.iloc[1:]
    fields = {
        "period": _period_field(monitoring),
        "rows": Field(_("Rows"), "count"),
        "approval_rate": Field(_("Approval rate"), "percent"),
        "psi": Field(_("PSI of the rules"), "decimal", 3),
        **_bad_rate_fields(monitoring),
        "alert": Field(_("Flag")),
    }

    blocks: list[Block] = []
    segments = _has_segments(monitoring)
    note = ""
    if _has_outcomes(monitoring):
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


def _money_blocks(monitoring: Monitoring) -> list[Block]:
    if "approved_exposure" not in monitoring.summary:
        return []
    rules = _overall_rows(monitoring.rules).dropna(axis="columns", how="all")
    blocks: list[Block] = [
        _('Amounts are sums of "{column}".', column=monitoring.book.schema.exposure),
        Table.of(_("Each rule"), rules, {"rule": Field(_("Rule"))} | money_fields()),
    ]
    if len(monitoring.summary) > 1:
        months = _with_display_text(monitoring, monitoring.summary).iloc[1:]
        months = months.dropna(axis="columns", how="all")
        title = _("Approvals by segment") if _has_segments(monitoring) else _("Approvals by month")
        fields = {"period": _period_field(monitoring)} | money_fields("approved_")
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


def _stability_blocks(monitoring: Monitoring) -> list[Block]:
    stability = _with_display_text(monitoring, monitoring.stability)
    overall = stability[monitoring.stability["period"] == ALL].sort_values("psi", ascending=False)
    by_month = stability.iloc[len(overall) :]
    is_alert = monitoring.stability["status"] == "alert"
    periods = _periods_with_alerts(monitoring.stability, is_alert, _SUBJECT)
    overall = overall.assign(alert=periods.map(_flagged))
    psi_fields = {
        "subject": Field(_("What")),
        "psi": Field(_("PSI"), "decimal", 3),
        "status": Field(_("Status")),
    }
    flag_field = {"alert": Field(_("Flag"))} if len(by_month) else {}
    bin_fields = {
        "column": Field(_("Column")),
        "bin": Field(_("Values")),
        "expected_share": Field(_("Share then"), "percent"),
        "share": Field(_("Share now"), "percent"),
    }
    watch_from, alert_from = monitoring.psi_bands
    note = _(
        "Against training. Watch from {low}, and alert from {high}, unless chance could explain "
        "it.",
        low=decimal(watch_from),
        high=decimal(alert_from),
    )
    most_shifted = overall.head(_MAX_BARS).dropna(subset="psi")
    blocks: list[Block] = [
        charts.bar_chart(
            _("What has shifted most"),
            names=list(most_shifted["subject"]),
            values=list(most_shifted["psi"]),
            value_labels=[decimal(psi, 3) for psi in most_shifted["psi"]],
            axis_label=_("PSI"),
        ),
        Table.of(
            _("Population stability index"), overall, psi_fields | flag_field, note, is_small=True
        ),
        Table.of(_("Each column's spread, then and now"), monitoring.bins, bin_fields, folded=True),
    ]
    if len(by_month):
        words = _("{figure} by segment") if _has_segments(monitoring) else _("{figure} by month")
        title = words.format(figure=_("PSI"))
        blocks.append(_folded_table(monitoring, title, by_month, psi_fields))
    return blocks


def _rule_blocks(monitoring: Monitoring) -> list[Block]:
    rules = _with_display_text(monitoring, monitoring.rules)
    n_rules = len(monitoring.book.all_rules)
    overall = rules.iloc[:n_rules].assign(alert=_overall_rule_flags(monitoring.rules))
    by_month = rules.iloc[n_rules:]
    fields = {
        "rule": Field(_("Rule")),
        "rows": Field(_("Rows"), "count"),
        "hit_rate": Field(_("Hit rate"), "percent"),
        "expected_hit_rate": Field(_("Hit rate in training"), "percent"),
        **_bad_rate_fields(monitoring),
        "alert": Field(_("Flag")),
    }
    blocks: list[Block] = [Table.of(_("Each rule, then and now"), overall, fields)]
    if len(by_month):
        title = _("Each rule by segment") if _has_segments(monitoring) else _("Each rule by month")
        blocks.append(_folded_table(monitoring, title, by_month, fields))
    return blocks


def _overall_rule_flags(rules: pd.DataFrame) -> pd.Series:
    """Say of each rule which of its rates has an alert, and in which periods."""
    flags = []
    for name, title in (("hit_rate_alert", _("Hit rate")), ("bad_rate_alert", _("Bad rate"))):
        periods = _periods_with_alerts(rules, rules[name], keys=["rule"])
        flags.append(periods.map(lambda text, title=title: text and f"⚑ {title}{_(': ')}{text}"))
    return (flags[0] + " " + flags[1]).str.strip()


def _periods_with_alerts(table: pd.DataFrame, is_alert: pd.Series, keys: list[str]) -> pd.Series:
    """For each of a table's overall rows, list the periods with an alert on the same `keys`."""
    periods = defaultdict(list)
    for period, *subject in table.loc[is_alert, ["period", *keys]].to_numpy():
        periods[tuple(subject)].append(period_name(period))
    overall = _overall_rows(table)
    texts = [_(", ").join(periods[tuple(subject)]) for subject in overall[keys].to_numpy()]
    return pd.Series(texts, overall.index, dtype=object)


def _flagged(periods: str) -> str:
    return f"⚑ {periods}" if periods else ""


def _quality_table(monitoring: Monitoring) -> Table:
    quality = _overall_rows(monitoring.quality)
    periods = _periods_with_alerts(monitoring.quality, monitoring.quality["alert"], _SUBJECT)
    ever_occurs = quality["rate"] + quality["expected_rate"] > 0
    quality = quality[(quality["kind"] == "default") | ever_occurs]
    kind_words = {"default": _("hits"), "blank": _("blank"), "new": _("new or unreadable")}
    shown = _with_display_text(monitoring, quality).assign(
        kind=quality["kind"].map(kind_words), alert=periods.map(_flagged)
    )
    fields = {
        "subject": Field(_("What")),
        "kind": Field(_("Kind")),
        "rate": Field(_("Share now"), "percent"),
        "expected_rate": Field(_("Share then"), "percent"),
        "alert": Field(_("Flag")),
    }
    note = _("Columns with none are left out.")
    return Table.of(_("Blanks, new values and the default rule"), shown, fields, note)


def _folded_table(
    monitoring: Monitoring, title: str, frame: pd.DataFrame, fields: dict[str, Field]
) -> Table:
    return Table.of(title, frame, {"period": _period_field(monitoring)} | fields, folded=True)


def _period_field(monitoring: Monitoring) -> Field:
    return Field(_("Segment") if _has_segments(monitoring) else _("Month"))


def _has_segments(monitoring: Monitoring) -> bool:
    return are_segments(monitoring.summary["period"])


def _has_outcomes(monitoring: Monitoring) -> bool:
    return bool(monitoring.summary["outcomes"].iloc[0])


def _overall_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["period"] == ALL]


def _status_text(status: str) -> str:
    return {
        "stable": _("Stable"),
        "watch": _("Watch"),
        "alert": f"⚑ {_('Alert')}",
        "too few": _("Too few to judge"),
    }[status]


def _with_display_text(monitoring: Monitoring, frame: pd.DataFrame) -> pd.DataFrame:
    """Put a table's periods, alerts and statuses into words, and name each row's `subject`."""
    texts = {"period": [period_name(period) for period in frame["period"]]}
    if "alert" in frame:
        texts["alert"] = [_status_text("alert") if is_alert else "" for is_alert in frame["alert"]]
    if "status" in frame:
        texts["status"] = [_status_text(status) for status in frame["status"]]
    if "kind" in frame:
        texts["subject"] = [
            subject_name(monitoring.book, kind, column)
            for kind, column in frame[["kind", "column"]].to_numpy()
        ]
    return frame.assign(**texts)


def _bad_rate_fields(monitoring: Monitoring) -> dict[str, Field]:
    """Give the fields that a table has only if some outcomes are known."""
    if not _has_outcomes(monitoring):
        return {}
    reference = sample_name(monitoring.reference)
    return {
        "outcomes": Field(_("With an outcome"), "count"),
        "bad_rate": Field(_("Bad rate"), "percent"),
        "expected_bad_rate": Field(_("{sample} bad rate", sample=reference), "percent"),
    }
