"""The words and fields that the monitoring page's sections share are kept here."""

import pandas as pd

from rulekit._utils.language import _
from rulekit.analysis.monitor import Monitoring, period_name, subject_name
from rulekit.export.blocks import Field
from rulekit.io.tables.periods import are_segments
from rulekit.model.tally import ALL
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import clauses, sample_name


def period_field(monitoring: Monitoring) -> Field:
    return Field(_("Segment") if has_segments(monitoring) else _("Month"))


def has_segments(monitoring: Monitoring) -> bool:
    return are_segments(monitoring.summary["period"])


def has_outcomes(monitoring: Monitoring) -> bool:
    return bool(monitoring.summary["outcomes"].iloc[0])


def overall_rows(frame: pd.DataFrame) -> pd.DataFrame:
    return frame[frame["period"] == ALL]


def status_text(status: str) -> str:
    return {
        "stable": _("Stable"),
        "watch": _("Watch"),
        "alert": f"⚑ {_('Alert')}",
        "too few": _("Too few to judge"),
    }[status]


def with_display_text(monitoring: Monitoring, frame: pd.DataFrame) -> pd.DataFrame:
    """Put a table's periods, alerts and statuses into words, and name each row's `subject`."""
    texts = {"period": [period_name(period) for period in frame["period"]]}
    if "alert" in frame:
        texts["alert"] = [status_text("alert") if is_alert else "" for is_alert in frame["alert"]]
    if "status" in frame:
        texts["status"] = [status_text(status) for status in frame["status"]]
    if "kind" in frame:
        texts["subject"] = [
            subject_name(monitoring.book, kind, column)
            for kind, column in frame[["kind", "column"]].to_numpy()
        ]
    return frame.assign(**texts)


def bad_rate_fields(monitoring: Monitoring) -> dict[str, Field]:
    """Give the fields that a table has only if some outcomes are known."""
    if not has_outcomes(monitoring):
        return {}
    reference = sample_name(monitoring.reference)
    return {
        "outcomes": Field(_("With an outcome"), "count"),
        "bad_rate": Field(_("Bad rate"), "percent"),
        "expected_bad_rate": Field(_("{sample} bad rate", sample=reference), "percent"),
    }


def rule_conditions(book: RuleBook) -> dict[str, str]:
    """Word each rule's conditions on one line, by the rule's id."""
    return {
        rule.id: " ".join(f"{keyword} {words}" for keyword, words in clauses(book, rule))
        for rule in book.all_rules
    }
