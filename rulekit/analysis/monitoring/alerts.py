"""This module words an alert for each row of the monitoring tables that is flagged."""

from collections.abc import Iterator
from typing import NamedTuple

import pandas as pd

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.io.tables.periods import NO_DATE, NO_SEGMENT
from rulekit.model.tally import ALL
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import sample_name


class Alert(NamedTuple):
    """One row of `Monitoring.alerts`.

    `subject` is what the alert is about: a rule's id, a column, "rules" or "score". It is empty
    for the overall bad rate and for the default rule.
    """

    period: str
    kind: str
    subject: str
    message: str


def list_alerts(
    book: RuleBook,
    *,
    reference: str,
    summary: pd.DataFrame,
    rules: pd.DataFrame,
    stability: pd.DataFrame,
    quality: pd.DataFrame,
) -> list[Alert]:
    """List the alerts in reading order. The arguments are the fields of a `Monitoring`."""
    alerts = [
        *_bad_rate_alerts(summary, reference),
        *_bad_rate_alerts(rules, reference),
        *_stability_alerts(book, stability),
        *_quality_alerts(book, quality),
    ]
    return [
        alert._replace(message=period_name(alert.period) + _(": ") + alert.message)
        for alert in sorted(alerts, key=_reading_order)
    ]


def period_name(period: str) -> str:
    if period == ALL:
        return _("All rows")
    if period == NO_DATE:
        return _("No date")
    if period == NO_SEGMENT:
        return _("No segment")
    return period


def subject_name(book: RuleBook, kind: str, column: str) -> str:
    """Name what a row of the stability table or the quality table measures."""
    if kind == "rules":
        return _("The rules")
    if kind == "score":
        return _("The score")
    if kind == "default":
        return _("The default rule")
    return book.schema[column].title


def _reading_order(alert: Alert) -> tuple[bool, bool]:
    """Put alerts on all the rows before those on a month, and single rules last in each group."""
    is_one_month = alert.period != ALL
    is_one_rule = alert.kind == "bad_rate" and bool(alert.subject)
    return is_one_month, is_one_rule


def _bad_rate_alerts(table: pd.DataFrame, reference: str) -> Iterator[Alert]:
    """Word the alerts of the summary table, or of the rules table, which has a `rule` column."""
    if "rule" in table.columns:
        template = _("the bad rate of {rule} is {now}, against {before} in the {sample} sample.")
    else:
        template = _("the bad rate is {now}, against {before} in the {sample} sample.")
    for row in table[table["bad_rate_alert"]].to_dict("records"):
        rule_id = row.get("rule", "")
        message = template.format(
            rule=rule_id,
            now=percent(row["bad_rate"]),
            before=percent(row["expected_bad_rate"]),
            sample=sample_name(reference).lower(),
        )
        yield Alert(row["period"], "bad_rate", rule_id, message)


def _stability_alerts(book: RuleBook, stability: pd.DataFrame) -> Iterator[Alert]:
    for row in stability[stability["status"] == "alert"].to_dict("records"):
        message = _(
            "the spread of rows has shifted ({subject}, PSI {psi}).",
            subject=subject_name(book, row["kind"], row["column"]),
            psi=decimal(row["psi"]),
        )
        yield Alert(row["period"], "psi", row["column"] or row["kind"], message)


def _quality_alerts(book: RuleBook, quality: pd.DataFrame) -> Iterator[Alert]:
    for row in quality[quality["alert"]].to_dict("records"):
        kind, column = row["kind"], row["column"]
        message = _quality_template(book, kind, column).format(
            column=subject_name(book, kind, column),
            now=percent(row["rate"]),
            before=percent(row["expected_rate"]),
        )
        yield Alert(row["period"], kind, column, message)


def _quality_template(book: RuleBook, kind: str, column: str) -> str:
    if kind == "default":
        return _("the default rule takes {now} of rows, against {before} in training.")
    if kind == "blank":
        return _("{column} is blank in {now} of rows, against {before} in training.")
    if book.schema[column].has_other:
        return _("{column} has a rare or new level in {now} of rows, against {before} in training.")
    if book.schema[column].kind == "number":
        return _(
            "{column} is unreadable or outside its accepted range in {now} of rows, against "
            "{before} in training."
        )
    return _("{column} is new or unreadable in {now} of rows, against {before} in training.")
