"""These blocks show how the columns, the rules and the data's quality have moved since training."""

from collections import defaultdict

import pandas as pd

from rulekit._utils.formatting import decimal
from rulekit._utils.language import _
from rulekit.analysis.monitor import Monitoring, period_name
from rulekit.export import charts
from rulekit.export.blocks import Block, Field, Table
from rulekit.export.pages.monitoring.display import (
    bad_rate_fields,
    has_segments,
    overall_rows,
    period_field,
    rule_conditions,
    with_display_text,
)
from rulekit.model.tally import ALL
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer

_MAX_BARS = 15
_SUBJECT = ["kind", "column"]  # what a row of the stability or quality table is about


def stability_blocks(monitoring: Monitoring) -> list[Block]:
    stability = with_display_text(monitoring, monitoring.stability)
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
        words = _("{figure} by segment") if has_segments(monitoring) else _("{figure} by month")
        title = words.format(figure=_("PSI"))
        blocks.append(_folded_table(monitoring, title, by_month, psi_fields))
    return blocks


def rule_blocks(monitoring: Monitoring) -> list[Block]:
    rules = with_display_text(monitoring, monitoring.rules)
    book = monitoring.book
    n_rules = len(book.all_rules)
    overall = rules.iloc[:n_rules].assign(alert=_overall_rule_flags(monitoring.rules))
    by_month = rules.iloc[n_rules:]
    fields = {
        "rule": Field(_("Rule")),
        "rows": Field(_("Rows"), "count"),
        "hit_rate": Field(_("Hit rate"), "percent"),
        "expected_hit_rate": Field(_("Hit rate in training"), "percent"),
        **bad_rate_fields(monitoring),
        "alert": Field(_("Flag")),
    }
    blocks: list[Block] = [
        Table.of(_("Each rule, then and now"), overall, fields),
        _conditions_table(book),
    ]
    if len(by_month):
        title = _("Each rule by segment") if has_segments(monitoring) else _("Each rule by month")
        blocks.append(_folded_table(monitoring, title, by_month, fields))
    return blocks


def _conditions_table(book: RuleBook) -> Table:
    conditions = rule_conditions(book)
    fields = [Field(_("Rule")), Field(_("Effect")), Field(_("Conditions"))]
    rows = [[rule.id, answer(rule), conditions[rule.id]] for rule in book.all_rules]
    return Table(_("What each rule says"), fields, rows)


def _overall_rule_flags(rules: pd.DataFrame) -> pd.Series:
    """Say of each rule which of its rates has an alert, and in which periods."""
    flags = []
    for name, title in (("hit_rate_alert", _("Hit rate")), ("bad_rate_alert", _("Bad rate"))):
        periods = _periods_with_alerts(rules, rules[name], keys=["rule"])
        flags.append((f"⚑ {title}{_(': ')}" + periods).where(periods != "", ""))
    return (flags[0] + " " + flags[1]).str.strip()


def _periods_with_alerts(table: pd.DataFrame, is_alert: pd.Series, keys: list[str]) -> pd.Series:
    """For each of a table's overall rows, list the periods with an alert on the same `keys`."""
    periods = defaultdict(list)
    for period, *subject in table.loc[is_alert, ["period", *keys]].to_numpy():
        periods[tuple(subject)].append(period_name(period))
    overall = overall_rows(table)
    texts = [_(", ").join(periods[tuple(subject)]) for subject in overall[keys].to_numpy()]
    return pd.Series(texts, overall.index, dtype=object)


def _flagged(periods: str) -> str:
    return f"⚑ {periods}" if periods else ""


def quality_table(monitoring: Monitoring) -> Table:
    quality = overall_rows(monitoring.quality)
    periods = _periods_with_alerts(monitoring.quality, monitoring.quality["alert"], _SUBJECT)
    ever_occurs = quality["rate"] + quality["expected_rate"] > 0
    quality = quality[(quality["kind"] == "default") | ever_occurs]
    kind_words = {"default": _("hits"), "blank": _("blank"), "new": _("not accepted")}
    shown = with_display_text(monitoring, quality).assign(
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
    return Table.of(title, frame, {"period": period_field(monitoring)} | fields, folded=True)
