"""This page shows whether a book still works on new applicants: alerts, drift and data quality.

In the tables of a `Monitoring`, the rows for all periods together come first, and any rows for
single months follow them. PSI is the population stability index.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator

import pandas as pd

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit.analysis.monitoring.monitor import Monitoring, period_name, subject_name
from rulekit.export import charts
from rulekit.export.blocks import (
    Block,
    Bullets,
    Chart,
    Field,
    Fields,
    Headline,
    Page,
    Section,
    Table,
    sections_of,
)
from rulekit.export.pages.common import MONEY, field_of, money_headlines, period_field, usual
from rulekit.export.palette import INK, MUTED, STRONG
from rulekit.model.counts import TEST
from rulekit.model.periods import are_segments
from rulekit.model.tally import ALL
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer, clauses, sample_name, with_weighting_note
from rulekit.text.wording import counted

_MAX_ALERTS = 12
_MAX_BARS = 15
_SUBJECT = ["kind", "column"]  # what a row of the stability or quality table is about


def monitoring_page(monitoring: Monitoring) -> Page:
    by = _("By segment") if _has_segments(monitoring) else _("By month")
    alerts = _alert_texts(monitoring)
    sections = sections_of(
        Section("alerts", _("Alerts"), list(_alert_blocks(alerts))),
        Section("months", by, list(_period_blocks(monitoring))),
        Section("stability", _("Stability"), list(_stability_blocks(monitoring))),
        Section("hits", _("Rules"), list(_rule_blocks(monitoring))),
        Section("money", _("Money"), list(_money_blocks(monitoring))),
        Section("quality", _("Data quality"), [_quality_table(monitoring)]),
    )
    return Page(
        title=_("Is the book still working?"),
        finding=_finding(monitoring, alerts),
        headlines=_headlines(monitoring),
        warnings=list(_warnings(monitoring)),
        sections=sections,
    )


def _finding(monitoring: Monitoring, alerts: list[str]) -> str:
    overall = monitoring.summary.iloc[0]
    rows = counted(overall["rows"], "row")
    finding = _("No alerts in {rows}.", rows=rows)
    if alerts:
        n_alerts = counted(len(alerts), "alert")
        finding = _("{alerts} in {rows}. {first}", alerts=n_alerts, rows=rows, first=alerts[0])
    if monitoring.book.has_decisions:
        finding += " " + _(
            "The book approves {now}, against {before} in training.",
            now=percent(overall["approval_rate"]),
            before=percent(overall["expected_approval_rate"]),
        )
    return with_weighting_note(finding, monitoring.weighted_by)


def _warnings(monitoring: Monitoring) -> Iterator[str]:
    """Tell the reader what could not be checked."""
    book, overall = monitoring.book, monitoring.summary.iloc[0]
    target = book.schema.target.name
    if book.has_bad_rates and not overall["outcomes"]:
        yield _('No row has an outcome in "{target}", so bad rates are not checked.', target=target)
    elif book.has_bad_rates and monitoring.reference != TEST:
        yield _(
            "The book has no hold-out, and rules look better on the rows that they were chosen "
            "on. So only a large change in a rule's bad rate raises an alert."
        )
    if overall["outcomes"] and (n_open := overall["rows"] - overall["outcomes"]):
        message = _('Bad rates leave out {rows} with no outcome in "{target}".')
        yield message.format(rows=counted(n_open, "row"), target=target)
    if monitoring.rows_without_amount:
        rows = counted(monitoring.rows_without_amount, "row")
        yield _("The amounts leave out {rows} with none.", rows=rows)
    if unchecked := [name for name in book.tested_columns if name not in book.profiles]:
        message = _("Drift is not checked for {columns}: the book holds no training distribution.")
        yield message.format(columns=listed(unchecked))


def _headlines(monitoring: Monitoring) -> list[Headline]:
    overall = monitoring.summary.iloc[0]
    headlines = list(money_headlines(overall.to_dict()))
    expected_from = {"approval_rate": monitoring.book.main_sample, "bad_rate": monitoring.reference}
    for rate, sample in expected_from.items():
        context = f"{sample_name(sample).lower()} {percent(overall[f'expected_{rate}'])}"
        headlines.append(field_of(rate).headline(overall[rate], context))
    stability = _with_subjects(monitoring.book, _overall_rows(monitoring.stability))
    rules, worst = stability.iloc[0], stability.iloc[int(stability["psi"].argmax())]
    headlines += [
        _psi_field(_("PSI of the rules")).headline(rules["psi"], _status_text(rules["status"])),
        _psi_field(_("Highest PSI")).headline(worst["psi"], worst["subject"]),
    ]
    return [headline for headline in headlines if not headline.figure.is_missing]


def _alert_texts(monitoring: Monitoring) -> list[str]:
    """Give the alerts' messages. The first about a rule goes on to say what that rule is."""
    unexplained = {rule.id: rule for rule in monitoring.book.all_rules}
    texts = []
    for kind, subject, message in monitoring.alerts[["kind", "subject", "message"]].to_numpy():
        if kind == "bad_rate" and subject in unexplained:
            rule = unexplained.pop(subject)
            message += " " + _(
                "{rule} says: {answer} {conditions}.",
                rule=rule.id,
                answer=answer(rule),
                conditions=_conditions(monitoring.book, rule),
            )
        texts.append(message)
    return texts


def _alert_blocks(alerts: list[str]) -> Iterator[Block]:
    if alerts:
        yield Bullets(_("What was found"), alerts[:_MAX_ALERTS])
    if len(alerts) > _MAX_ALERTS:
        yield _("The page and the sheet list {n} more.", n=len(alerts) - _MAX_ALERTS)
        rows = [[alert] for alert in alerts]
        yield Table(_("Every alert"), [Field(_("Alert"))], rows, folded=True)


def _period_blocks(monitoring: Monitoring) -> Iterator[Block]:
    if len(monitoring.summary) == 1:
        yield _("No date column was given, so there are no figures by month.")
        return
    rules_drift = monitoring.stability[monitoring.stability["kind"] == "rules"]
    n_alerts = Counter(monitoring.alerts["period"])
    flags = {period: f"⚑ {counted(n, 'alert')}" for period, n in n_alerts.items()}
    periods = monitoring.summary.assign(
        psi=rules_drift["psi"].to_numpy(),
        psi_alert=(rules_drift["status"] == "alert").to_numpy(),
        flag=[flags.get(period, "") for period in monitoring.summary["period"]],
    ).iloc[1:]
    fields = {
        **_period_fields(monitoring),
        **usual("rows", "approval_rate"),
        "psi": _psi_field(_("PSI of the rules")),
        **_bad_rate_fields(monitoring),
        **usual("flag"),
    }
    segments = _has_segments(monitoring)
    if not segments or len(periods) <= charts.MAX_CHARTED_SEGMENTS:
        if "bad_rate" in fields:
            expected = {sample_name(monitoring.reference): periods["expected_bad_rate"].iloc[0]}
            yield _period_chart(periods, "bad_rate", fields["bad_rate"], expected, segments)
        watch_from, alert_from = monitoring.psi_bands
        limits = {_("Alert"): alert_from, _("Watch"): watch_from}
        yield _period_chart(periods, "psi", fields["psi"], limits, segments)
    note = ""
    if segments:
        note = _(
            "Each segment is set against all the past loans, so an alert may only mean that it "
            "has always differed from the others."
        )
    elif "bad_rate" in fields:
        note = _(
            "A low bad rate in late months may only mean that those loans have not had time to "
            "go bad."
        )
    yield Table.of(_("Each segment") if segments else _("Each month"), periods, fields, note)


def _period_chart(
    periods: pd.DataFrame, metric: str, field: Field, lines: dict[str, float], segments: bool
) -> Chart:
    """Chart a metric by period, against one or two `lines`, which are heights by their labels."""

    def plot(axes: "charts.Axes") -> None:
        positions = range(len(periods))
        axes.plot(positions, periods[metric], "." if segments else ".-", c=INK, label=field.title)
        for (label, height), style in zip(lines.items(), ("--", ":"), strict=False):
            axes.axhline(height, c=MUTED, ls=style, lw=1, label=label)
        flagged = periods[metric].where(periods[f"{metric}_alert"])
        # On the chart of the PSI, the limit for alerts already has that label.
        label = _("Alert") if metric == "bad_rate" else "_nolegend_"
        axes.plot(positions, flagged, "o", c=STRONG["decline"], label=label)
        axes.set_ylim(0, axes.get_ylim()[1] * 1.05)

    return charts.period_chart(field, list(periods["period"].map(period_name)), segments, plot)


def _money_blocks(monitoring: Monitoring) -> Iterator[Block]:
    if "approved_exposure" not in monitoring.summary:
        return
    yield _('Amounts are sums of "{column}".', column=monitoring.book.schema.exposure)
    rules = _overall_rows(monitoring.rules).dropna(axis="columns", how="all")
    yield Table.of(_("Each rule"), rules, usual("rule", *MONEY))
    if len(monitoring.summary) > 1:
        periods = monitoring.summary.iloc[1:].dropna(axis="columns", how="all")
        title = _("Approvals by segment") if _has_segments(monitoring) else _("Approvals by month")
        fields = _period_fields(monitoring) | usual(*MONEY, prefix="approved_")
        yield Table.of(title, periods, fields)


def _stability_blocks(monitoring: Monitoring) -> Iterator[Block]:
    stability = _with_subjects(monitoring.book, monitoring.stability)
    overall = _overall_rows(stability).sort_values("psi", ascending=False)
    by_period = stability.iloc[len(overall) :]
    if len(by_period):
        overall["flag"] = _flags(stability, stability["status"] == "alert", _SUBJECT)
    fields = {
        "subject": Field(_("What")),
        "psi": _psi_field(_("PSI")),
        "status": Field(_("Status"), words=_status_text),
        **usual("flag"),
    }
    most_shifted = overall.head(_MAX_BARS).dropna(subset="psi")
    names, values = list(most_shifted["subject"]), list(most_shifted["psi"])
    yield charts.bar_chart(_("What has shifted most"), names, values, fields["psi"])
    watch_from, alert_from = monitoring.psi_bands
    note = _(
        "Against training. Watch from {low}, and alert from {high}, unless chance could explain "
        "it.",
        low=decimal(watch_from),
        high=decimal(alert_from),
    )
    yield Table.of(_("Population stability index"), overall, fields, note, is_small=True)
    bins = {
        **usual("column"),
        "bin": Field(_("Values")),
        "expected_share": Field(_("Share then"), "percent"),
        "share": Field(_("Share now"), "percent"),
    }
    yield Table.of(
        _("Each column's distribution, then and now"), monitoring.bins, bins, folded=True
    )
    if len(by_period):
        title = charts.by_period(_("PSI"), _has_segments(monitoring))
        yield Table.of(title, by_period, _period_fields(monitoring) | fields, folded=True)


def _rule_blocks(monitoring: Monitoring) -> Iterator[Block]:
    book, rules = monitoring.book, monitoring.rules
    hit_flags, bad_flags = (
        _flags(rules, rules[f"{rate}_alert"], ["rule"], prefix=title + _(": "))
        for rate, title in (("hit_rate", _("Hit rate")), ("bad_rate", _("Bad rate")))
    )
    overall = _overall_rows(rules).assign(flag=(hit_flags + " " + bad_flags).str.strip())
    fields = {
        **usual("rule", "rows"),
        "hit_rate": Field(_("Hit rate"), "percent"),
        "expected_hit_rate": Field(_("Hit rate in training"), "percent"),
        **_bad_rate_fields(monitoring),
        **usual("flag"),
    }
    yield Table.of(_("Each rule, then and now"), overall, fields)
    meanings = [[rule.id, answer(rule), _conditions(book, rule)] for rule in book.all_rules]
    headings = [Field(_("Rule")), Field(_("Effect")), Field(_("Conditions"))]
    yield Table(_("What each rule says"), headings, meanings)
    if len(rules) > len(overall):
        flags = rules["alert"].map({True: _status_text("alert"), False: ""})
        by_period = rules.assign(flag=flags).iloc[len(overall) :]
        title = _("Each rule by segment") if _has_segments(monitoring) else _("Each rule by month")
        yield Table.of(title, by_period, _period_fields(monitoring) | fields, folded=True)


def _quality_table(monitoring: Monitoring) -> Table:
    quality = _with_subjects(monitoring.book, _overall_rows(monitoring.quality))
    quality["flag"] = _flags(monitoring.quality, monitoring.quality["alert"], _SUBJECT)
    ever_occurs = quality["rate"] + quality["expected_rate"] > 0
    shown = quality[(quality["kind"] == "default") | ever_occurs]
    kind_words = {"default": _("hits"), "blank": _("blank"), "new": _("not accepted")}
    fields = {
        "subject": Field(_("What")),
        "kind": Field(_("Kind"), words=kind_words.__getitem__),
        "rate": Field(_("Share now"), "percent"),
        "expected_rate": Field(_("Share then"), "percent"),
        **usual("flag"),
    }
    note = _("Columns with none are left out.")
    return Table.of(_("Blanks, new values and the default rule"), shown, fields, note)


def _flags(
    table: pd.DataFrame, is_alert: pd.Series, keys: list[str], prefix: str = ""
) -> pd.Series:
    """For each of a table's overall rows, name the periods with an alert on the same `keys`."""
    periods = defaultdict(list)
    for period, *subject in table.loc[is_alert, ["period", *keys]].to_numpy():
        periods[tuple(subject)].append(period_name(period))
    flags = {subject: f"⚑ {prefix}{_(', ').join(names)}" for subject, names in periods.items()}
    overall = _overall_rows(table)
    texts = [flags.get(tuple(subject), "") for subject in overall[keys].to_numpy()]
    return pd.Series(texts, overall.index, dtype=object)


def _overall_rows(table: pd.DataFrame) -> pd.DataFrame:
    return table[table["period"] == ALL]


def _with_subjects(book: RuleBook, table: pd.DataFrame) -> pd.DataFrame:
    return table.assign(subject=[subject_name(book, *keys) for keys in table[_SUBJECT].to_numpy()])


def _has_segments(monitoring: Monitoring) -> bool:
    return are_segments(monitoring.summary["period"])


def _period_fields(monitoring: Monitoring) -> dict[str, Field]:
    return {"period": period_field(_("Segment") if _has_segments(monitoring) else _("Month"))}


def _psi_field(title: str) -> Field:
    return Field(title, "decimal", 3)


def _bad_rate_fields(monitoring: Monitoring) -> Fields:
    """Give the fields that a table has only if some outcomes are known."""
    if not monitoring.summary["outcomes"].iloc[0]:
        return {}
    reference = sample_name(monitoring.reference)
    return {
        "outcomes": Field(_("With an outcome"), "count"),
        **usual("bad_rate"),
        "expected_bad_rate": Field(_("{sample} bad rate", sample=reference), "percent"),
    }


def _status_text(status: str) -> str:
    return {
        "stable": _("Stable"),
        "watch": _("Watch"),
        "alert": f"⚑ {_('Alert')}",
        "too few": _("Too few to judge"),
    }[status]


def _conditions(book: RuleBook, rule: Rule) -> str:
    return " ".join(f"{keyword} {words}" for keyword, words in clauses(book, rule))
