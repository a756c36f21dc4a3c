"""What `monitor` found is put into words here.

To add a kind of alert, write a function that reads a `Monitoring` and yields each `Alert`, and list
it in `SOURCES`. It then sets the exit status, and shows at the top of the page and the terminal.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit.analysis.monitoring.bad_rates import LEAST_RISE
from rulekit.analysis.monitoring.challenger import CHALLENGER
from rulekit.analysis.monitoring.findings import Findings
from rulekit.model.periods import NO_DATE, NO_SEGMENT
from rulekit.model.tally import ALL
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import counted

_MOST_NAMED = 6


class Alert(NamedTuple):
    """One row of `Monitoring.alerts`.

    `subject` is what the alert is about: a rule's id, a column, "rules" or "score". It is empty
    for the approvals' bad rate and for the default rule. `action` says what to do, and alerts with
    the same action are taken to share a cause.
    """

    period: str
    kind: str
    subject: str
    message: str
    action: str


def period_name(period: str) -> str:
    names = {ALL: _("All rows"), NO_DATE: _("No date"), NO_SEGMENT: _("No segment")}
    return names.get(period, period)


def subject_name(book: RuleBook, kind: str, column: str) -> str:
    """Name what a row of the stability table or the quality table measures."""
    names = {"rules": _("The rules"), "score": _("The score"), "default": _("The default rule")}
    return names.get(kind) or book.schema[column].title


def merged(book: RuleBook, alerts: list[Alert]) -> Iterator[tuple[Alert, str]]:
    """Give the first alert of each cause, and a line on what to do and where else it shows."""
    for action in dict.fromkeys(alert.action for alert in alerts):
        first, *rest = (alert for alert in alerts if alert.action == action)
        shifted = (each.subject for each in rest if each.kind == "psi")
        names = [subject_name(book, name, name) for name in shifted if name != first.subject]
        names += [each.subject for each in rest if each.kind == "deployment"]
        names += [period_name(each.period) for each in rest if each.period != first.period]
        names = list(dict.fromkeys(names))
        if len(names) > _MOST_NAMED:
            names[_MOST_NAMED - 1 :] = [_("{n} more", n=len(names) - _MOST_NAMED + 1)]
        others = _("Also flagged: {others}.", others=listed(names)) if names else ""
        yield first, f"{action} {first.message} {others}".strip()


def _alert(period: str, kind: str, subject: str, words: str, action: str) -> Alert:
    return Alert(period, kind, subject, period_name(period) + _(": ") + words, action)


def _faulty_columns(found: Findings) -> list[str]:
    quality = found.quality[found.quality["alert"] & (found.quality["kind"] != "default")]
    return [*found.unit_faults, *quality["column"]]


def _check_feed(book: RuleBook, column: str) -> str:
    return _("Check the data in {column}.", column=book.schema[column].title)


def _data_alerts(found: Findings) -> Iterator[Alert]:
    book, faulty = found.book, _faulty_columns(found)
    for name, fault in found.unit_faults.items():
        yield Alert(ALL, "units", name, fault, _check_feed(book, name))
    rows = found.quality[found.quality["alert"]].to_dict("records")
    for row in sorted(rows, key=lambda row: row["kind"] == "default"):
        kind, column = row["kind"], row["column"]
        words = _quality_template(book, kind, column).format(
            column=subject_name(book, kind, column),
            now=percent(row["rate"]),
            before=percent(row["expected_rate"]),
        )
        action = _("Find out why no rule decides these applicants.")
        if faulty:
            action = _check_feed(book, column or faulty[0])
        yield _alert(row["period"], kind, column, words, action)


def _quality_template(book: RuleBook, kind: str, column: str) -> str:
    if kind == "default":
        return _("the default rule takes {now} of rows, against {before} expected.")
    if kind == "blank":
        return _("{column} is blank in {now} of rows, against {before} expected.")
    if book.schema[column].has_other:
        return _("{column} has a rare or new level in {now} of rows, against {before} expected.")
    return _("{column} is new, unreadable or out of range in {now} of rows, against {before}.")


def _if_young(found: Findings, rules: list[str], now: float, before: float) -> str:
    """Name the other cause, if nothing dates the loans and those with no outcome explain a rise."""
    own = found.rules[found.rules["rule"].isin(rules) & (found.rules["period"] == ALL)]
    known = own["outcomes"].sum() / own["rows"].sum()
    is_dated = found.ages.are_known or (found.summary["grouping"] == "month").sum() > 1
    words = _(
        "But {share} have no outcome. If those are young good loans, that may be the whole cause: "
        "first give the loans' dates or ages.",
        share=percent(1 - known, 0),
    )
    return "" if is_dated or now * known > LEAST_RISE * before else f" {words}"


def _approval_alerts(found: Findings) -> Iterator[Alert]:
    action = _("Review the cut-offs: approvals are going bad too often.")
    words = _("{now} of approvals went bad, against {before} expected of the same loans.")
    for row in found.summary[found.summary["bad_rate_alert"]].to_dict("records"):
        if row["grouping"] != "segment":
            now, before = row["approved_bad_rate"], row["expected_approved_bad_rate"]
            message = words.format(now=percent(now), before=percent(before))
            rules = [rule.id for rule in found.book.deciders if rule.decision == "approve"]
            message += _if_young(found, rules, now, before)
            yield _alert(row["period"], "bad_rate", "", message, action)
    by_age = found.ages.are_known
    templates = {
        "young": _("{now} of young approvals are bad already, against {before} when mature."),
        "older": (
            _("{now} of approvals from {period} months old went bad, against {before} expected.")
            if by_age
            else _("{now} of approvals up to {period} went bad, against {before} expected.")
        ),
        "segment": _("{now} of its later approvals went bad, against {before} in earlier months."),
        "cohort": _("{now} of approvals are bad at {age} months, against {before} earlier."),
        "cohorts": _("{now} of the latest cohorts are bad, against {before} of earlier ones."),
    }
    for row in found.approvals[found.approvals["alert"]].to_dict("records"):
        kind = row["kind"]
        message = templates[kind].format(
            now=percent(row["bad_rate"]),
            before=percent(row["expected_bad_rate"]),
            period=row["period"],
            age=decimal(row["age"], 0),
        )
        is_named = kind == "segment" or (kind == "cohort" and found.ages.as_of is not None)
        name = "vintage" if kind.startswith("cohort") else "bad_rate"
        yield _alert(row["period"] if is_named else ALL, name, "", message, action)


def _rule_alerts(found: Findings) -> Iterator[Alert]:
    for row in found.rules[found.rules["bad_rate_alert"]].to_dict("records"):
        rule, now, before = row["rule"], row["bad_rate"], row["expected_bad_rate"]
        template = _("the bad rate of {rule} is {now}, against {before} expected.")
        words = template.format(rule=rule, now=percent(now), before=percent(before))
        words += _if_young(found, [rule], now, before)
        yield _alert(row["period"], "bad_rate", rule, words, _("Review rule {rule}.", rule=rule))


def _mix_alerts(found: Findings) -> Iterator[Alert]:
    shifted = found.stability[found.stability["status"] == "alert"]
    faulty, rows = _faulty_columns(found), shifted.to_dict("records")
    # A faulty column moves the rules and the score too, unless another column has shifted.
    is_explained = set(shifted["column"]) <= {"", *faulty}
    for row in sorted(rows, key=lambda row: (row["period"] != ALL, -row["psi"])):
        words = _(
            "the mix of applicants has shifted ({subject}, PSI {psi}).",
            subject=subject_name(found.book, row["kind"], row["column"]),
            psi=decimal(row["psi"]),
        )
        action = _("Find out why the applicants, or their data, have changed.")
        if row["column"] in faulty or (faulty and is_explained):
            action = _check_feed(found.book, row["column"] or faulty[0])
        yield _alert(row["period"], "psi", row["column"] or row["kind"], words, action)


def rule_name(arm: str, rule: str) -> str:
    name = _("All rules") if rule == ALL else rule
    return _("{rule} of the challenger", rule=name) if arm == CHALLENGER else name


def _deployment_alerts(found: Findings) -> Iterator[Alert]:
    if (table := found.overrides) is not None:
        words = _("the system's decision is not the book's for {n} under {rule}.")
        faults = table[table["said"] != table["decision"]].groupby(["arm", "rule"])["rows"].sum()
        for arm, rule, n in faults.sort_values(ascending=False).reset_index().to_numpy():
            message = words.format(n=counted(n, "applicant"), rule=rule_name(arm, rule))
            yield _alert(ALL, "deployment", rule, message, _("Mend the deployment of the book."))


def _decision_alerts(found: Findings) -> Iterator[Alert]:
    if (table := found.overrides) is not None:
        for row in table[table["alert"]].to_dict("records"):
            name, rate = rule_name(row["arm"], row["rule"]), percent(row["override_rate"])
            words = _("underwriters overturn {rule} in {rate} of cases.", rule=name, rate=rate)
            action = _("Change rule {rule}, or enforce it.", rule=name)
            yield _alert(ALL, "overrides", row["rule"], words, action)
    verdict = found.challenge.verdict if found.challenge else None
    if verdict == "worse":
        words = _("the challenger is worse than the champion, beyond chance.")
        yield _alert(ALL, "challenger", "", words, _("Stop the challenger."))
    if verdict == "unlike":
        words = _("the arms differ in their applicants, or in their dates, by more than chance.")
        yield _alert(ALL, "arms", "", words, _("Check how applicants are assigned to the arms."))


# In the order of reading. A faulty system or faulty data may be the cause of all the rest.
SOURCES: list[Callable[[Findings], Iterator[Alert]]] = [
    _deployment_alerts,
    _data_alerts,
    _approval_alerts,
    _rule_alerts,
    _decision_alerts,
    _mix_alerts,
]
