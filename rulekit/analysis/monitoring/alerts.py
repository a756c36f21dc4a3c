"""What monitoring found, in words."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.analysis.measures.periods import NO_DATE
from rulekit.analysis.measures.tally import ALL
from rulekit.rules import RuleBook
from rulekit.text.listing import sample_name

if TYPE_CHECKING:
    from rulekit.analysis.monitoring.monitor import Monitoring


def period_name(period: str) -> str:
    return {ALL: _("All rows"), NO_DATE: _("No date")}.get(period, period)


def subject_name(book: RuleBook, kind: str, column: str) -> str:
    own = {"rules": _("The rules"), "score": _("The score"), "default": _("The default rule")}
    return own.get(kind) or book.schema[column].title


def alerts_of(found: "Monitoring") -> Iterator[tuple[str, str, str, str]]:
    """Those on all the rows come first, and single rules and months after."""

    def place(alert: tuple[str, str, str, str]) -> tuple[bool, bool]:
        period, kind, subject, _message = alert
        return period != ALL, kind == "bad_rate" and bool(subject)

    for period, kind, subject, message in sorted(_alerts(found), key=place):
        yield period, kind, subject, _(": ").join([period_name(period), message])


def _alerts(found: "Monitoring") -> Iterator[tuple[str, str, str, str]]:
    book, sample = found.book, sample_name(found.reference).lower()
    for frame in (found.summary, found.rules):
        for row in frame[frame["alert"]].to_dict("records"):
            words = _("the bad rate is {now}, against {before} in the {sample} sample.")
            if "rule" in row:
                words = _(
                    "the bad rate of {rule} is {now}, against {before} in the {sample} sample."
                )
            now, before, rule = (
                percent(row["bad_rate"]),
                percent(row["expected_bad_rate"]),
                row.get("rule", ""),
            )
            yield (
                row["period"],
                "bad_rate",
                rule,
                words.format(rule=rule, now=now, before=before, sample=sample),
            )
    for row in found.stability[found.stability["status"] == "alert"].to_dict("records"):
        name = subject_name(book, row["kind"], row["column"])
        message = _(
            "the spread of rows has shifted ({subject}, PSI {psi}).",
            subject=name,
            psi=decimal(row["psi"]),
        )
        yield row["period"], "psi", row["column"] or row["kind"], message
    for row in found.quality[found.quality["alert"]].to_dict("records"):
        words = {
            "blank": _("{column} is blank in {now} of rows, against {before} in training."),
            "new": _(
                "{column} is new or unreadable in {now} of rows, against {before} in training."
            ),
            "default": _("the default rule takes {now} of rows, against {before} in training."),
        }[row["kind"]]
        if row["kind"] == "new" and book.schema[row["column"]].pooled:
            words = _(
                "{column} has a rare or new level in {now} of rows, against {before} in training."
            )
        name = subject_name(book, row["kind"], row["column"])
        message = words.format(
            column=name, now=percent(row["rate"]), before=percent(row["expected_rate"])
        )
        yield row["period"], row["kind"], row["column"], message
