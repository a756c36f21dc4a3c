"""Is the book still working?"""

from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit.analysis.measures.tally import ALL
from rulekit.analysis.monitoring.alerts import period_name, subject_name
from rulekit.analysis.monitoring.monitor import Monitoring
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
from rulekit.export.palette import INK, MUTED, STRONG
from rulekit.text.listing import sample_name
from rulekit.text.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ALERTS = 12
_MOST_BARS = 15


def monitoring_page(found: Monitoring, subtitle: str) -> Page:
    alerts, book = list(found.alerts["message"]), found.book
    rows = counted(found.summary["rows"].iloc[0], "row")
    finding = _("No alerts in {rows}.", rows=rows)
    if alerts:
        finding = _(
            "{alerts} in {rows}. {first}",
            alerts=counted(len(alerts), "alert"),
            rows=rows,
            first=alerts[0],
        )
    if book.has_decisions:
        now = found.summary.iloc[0]
        finding += " " + _(
            "The book approves {now}, against {before} in training.",
            now=percent(now["approval_rate"]),
            before=percent(now["expected_approval_rate"]),
        )
    cautions = []
    if book.has_bad_rates and not found.summary["outcomes"].iloc[0]:
        cautions.append(
            _(
                'No row has an outcome in "{target}", so bad rates are not checked.',
                target=book.schema.target.name,
            )
        )
    if unknown := [name for name in book.used_columns if name not in book.profiles]:
        cautions.append(
            _(
                "The book holds no past spread of {columns}, which are not checked.",
                columns=listed(unknown),
            )
        )
    told: list[Block] = [Bullets(_("What was found"), alerts[:_MOST_ALERTS])] if alerts else []
    if len(alerts) > _MOST_ALERTS:
        told.append(_("The page and the sheet list {n} more.", n=len(alerts) - _MOST_ALERTS))
        told.append(
            Table(_("Every alert"), [Field(_("Alert"))], [[each] for each in alerts], folded=True)
        )
    sections = [
        Section("alerts", _("Alerts"), told),
        Section("months", _("By month"), _months(found)),
        Section("stability", _("Stability"), _stability(found)),
        Section("hits", _("Rules"), _rules(found)),
        Section("quality", _("Data quality"), [_quality(found)]),
    ]
    shown = [each for each in sections if each.blocks]
    return Page(
        _("Is the book still working?"),
        subtitle,
        finding,
        _headlines(found),
        cautions,
        shown,
        book.lang,
    )


def _headlines(found: Monitoring) -> list[Headline]:
    now, spread = found.summary.iloc[0], _whole(found.stability)
    worst = spread.iloc[int(spread["psi"].argmax())]
    before = f"{sample_name(found.reference).lower()} {percent(now['expected_bad_rate'])}"
    training = sample_name(found.book.main_sample).lower()
    approved = f"{training} {percent(now['expected_approval_rate'])}"
    every = [
        Headline(_("Approval rate"), Figure(now["approval_rate"], "percent"), approved),
        Headline(_("Bad rate"), Figure(now["bad_rate"], "percent"), before),
        Headline(
            _("PSI of the rules"),
            Figure(spread["psi"].iloc[0], "decimal", 3),
            _status(spread["status"].iloc[0]),
        ),
        Headline(
            _("Highest PSI"),
            Figure(worst["psi"], "decimal", 3),
            subject_name(found.book, worst["kind"], worst["column"]),
        ),
    ]
    return [each for each in every if not each.figure.is_missing]


def _whole(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["period"] == ALL]


def _status(status: str) -> str:
    return {
        "stable": _("Stable"),
        "watch": _("Watch"),
        "alert": f"⚑ {_('Alert')}",
        "too few": _("Too few to judge"),
    }[status]


def _worded(found: Monitoring, frame: pd.DataFrame) -> pd.DataFrame:
    words = {"period": list(map(period_name, frame["period"]))}
    if "alert" in frame:
        words["alert"] = [_status("alert") * each for each in frame["alert"]]
    if "status" in frame:
        words["status"] = list(map(_status, frame["status"]))
    if "kind" in frame:
        words["subject"] = [
            subject_name(found.book, *each) for each in frame[["kind", "column"]].to_numpy()
        ]
    return frame.assign(**words)


def _rate_fields(found: Monitoring) -> dict[str, Field]:
    if not found.summary["outcomes"].iloc[0]:
        return {}
    return {
        "outcomes": Field(_("With an outcome"), "count"),
        "bad_rate": Field(_("Bad rate"), "percent"),
        "expected_bad_rate": Field(
            _("{sample} bad rate", sample=sample_name(found.reference)), "percent"
        ),
        "alert": Field(_("Flag")),
    }


def _months(found: Monitoring) -> list[Block]:
    if len(found.summary) == 1:
        return [_("No date column was given, so there are no figures by month.")]
    psi = found.stability[found.stability["kind"] == "rules"]["psi"].to_numpy()
    frame = _worded(found, found.summary.assign(psi=psi)).iloc[1:]
    fields = {
        "period": Field(_("Month")),
        "rows": Field(_("Rows"), "count"),
        "approval_rate": Field(_("Approval rate"), "percent"),
        "psi": Field(_("PSI of the rules"), "decimal", 3),
    } | _rate_fields(found)

    def chart(figure: str, lines: dict[str, float]) -> Chart:
        def draw(axes: "Axes") -> None:
            axes.plot(range(len(frame)), frame[figure], ".-", c=INK, label=fields[figure].title)
            for (name, height), style in zip(lines.items(), ("--", ":"), strict=False):
                axes.axhline(height, c=MUTED, ls=style, lw=1, label=name)
            if figure == "bad_rate":
                flagged = frame[figure].where(frame["alert"] != "")
                axes.plot(range(len(frame)), flagged, "o", c=STRONG["decline"], label=_("Alert"))
                charts.in_percent(axes.yaxis)
            charts.month_ticks(axes, list(frame["period"]))
            axes.set(
                xlabel=_("Month"), ylabel=fields[figure].title, ylim=(0, axes.get_ylim()[1] * 1.05)
            )
            charts.legend_above(axes)

        return Chart(_("{figure} by month", figure=fields[figure].title), draw)

    blocks: list[Block] = [
        chart("psi", {_("Alert"): found.psi_bands[1], _("Watch"): found.psi_bands[0]})
    ]
    note = ""
    if "bad_rate" in fields:
        blocks.insert(
            0, chart("bad_rate", {sample_name(found.reference): frame["expected_bad_rate"].iloc[0]})
        )
        note = _(
            "A low bad rate in late months may only mean that those loans have not had time to "
            "go bad."
        )
    return [*blocks, Table.of(_("Each month"), frame, fields, note)]


def _stability(found: Monitoring) -> list[Block]:
    every = _worded(found, found.stability)
    whole = every[found.stability["period"] == ALL].sort_values("psi", ascending=False)
    top = whole.head(_MOST_BARS).dropna(subset="psi")
    fields = {
        "subject": Field(_("What")),
        "psi": Field(_("PSI"), "decimal", 3),
        "status": Field(_("Status")),
    }
    low, high = map(decimal, found.psi_bands)
    note = _(
        "Against training. Watch from {low}, and alert from {high}, unless chance could explain "
        "it.",
        low=low,
        high=high,
    )
    shares = {
        "column": Field(_("Column")),
        "bin": Field(_("Values")),
        "expected_share": Field(_("Share then"), "percent"),
        "share": Field(_("Share now"), "percent"),
    }
    blocks: list[Block] = [
        charts.bars(
            _("What has shifted most"),
            list(top["subject"]),
            list(top["psi"]),
            [decimal(e, 3) for e in top["psi"]],
            _("PSI"),
        ),
        Table.of(_("Population stability index"), whole, fields, note, is_small=True),
        Table.of(_("Each column's spread, then and now"), found.bins, shares, folded=True),
    ]
    if len(every) > len(whole):
        by_month = {"period": Field(_("Month"))} | fields
        blocks.append(
            Table.of(
                _("{figure} by month", figure=_("PSI")), every[len(whole) :], by_month, folded=True
            )
        )
    return blocks


def _rules(found: Monitoring) -> list[Block]:
    every, n_rules = _worded(found, found.rules), len(found.book.all_rules)
    fields = {
        "rule": Field(_("Rule")),
        "rows": Field(_("Rows"), "count"),
        "hit_rate": Field(_("Hit rate"), "percent"),
        "expected_hit_rate": Field(_("Hit rate in training"), "percent"),
    } | _rate_fields(found)
    blocks: list[Block] = [Table.of(_("Each rule, then and now"), every[:n_rules], fields)]
    if len(every) > n_rules:
        by_month = {"period": Field(_("Month"))} | fields
        blocks.append(Table.of(_("Each rule by month"), every[n_rules:], by_month, folded=True))
    return blocks


def _quality(found: Monitoring) -> Table:
    frame = _whole(found.quality)
    frame = frame[(frame["kind"] == "default") | (frame["rate"] + frame["expected_rate"] > 0)]
    kinds = {"default": _("hits"), "blank": _("blank"), "new": _("new or unreadable")}
    fields = {
        "subject": Field(_("What")),
        "kind": Field(_("Kind")),
        "rate": Field(_("Share now"), "percent"),
        "expected_rate": Field(_("Share then"), "percent"),
        "alert": Field(_("Flag")),
    }
    shown = _worded(found, frame).assign(kind=frame["kind"].map(kinds))
    return Table.of(
        _("Blanks, new values and the default rule"),
        shown,
        fields,
        _("Columns with none are left out."),
    )
