"""This page shows whether a book still works on new applicants: alerts, drift and data quality.

In the tables of a `Monitoring`, the rows for all periods together come first, and any rows for
single months follow them. PSI is the population stability index.
"""

from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import _
from rulekit.analysis.monitor import Monitoring, subject_name
from rulekit.export.blocks import Block, Bullets, Field, Figure, Headline, Page, Section, Table
from rulekit.export.pages.money import money_headlines
from rulekit.export.pages.monitoring.display import (
    has_outcomes,
    has_segments,
    overall_rows,
    rule_conditions,
    status_text,
)
from rulekit.export.pages.monitoring.drift import quality_table, rule_blocks, stability_blocks
from rulekit.export.pages.monitoring.periods import money_blocks, month_blocks
from rulekit.model.counts import TEST
from rulekit.text.listing import answer, sample_name, with_weighting_note
from rulekit.text.wording import counted

_MAX_ALERTS = 12


def monitoring_page(monitoring: Monitoring, subtitle: str = "") -> Page:
    by = _("By segment") if has_segments(monitoring) else _("By month")
    sections = [
        Section("alerts", _("Alerts"), _alert_blocks(monitoring)),
        Section("months", by, month_blocks(monitoring)),
        Section("money", _("Money"), money_blocks(monitoring)),
        Section("stability", _("Stability"), stability_blocks(monitoring)),
        Section("hits", _("Rules"), rule_blocks(monitoring)),
        Section("quality", _("Data quality"), [quality_table(monitoring)]),
    ]
    return Page(
        title=_("Is the book still working?"),
        subtitle=subtitle,
        finding=_finding(monitoring),
        headlines=_headlines(monitoring),
        warnings=_warnings(monitoring),
        sections=[section for section in sections if section.blocks],
    )


def _finding(monitoring: Monitoring) -> str:
    alerts = _alert_texts(monitoring)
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
    return with_weighting_note(finding, monitoring.weighted_by)


def _warnings(monitoring: Monitoring) -> list[str]:
    """Tell the reader what could not be checked."""
    book = monitoring.book
    warnings = []
    if book.has_bad_rates and not has_outcomes(monitoring):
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
    if has_outcomes(monitoring) and (n_open := overall["rows"] - overall["outcomes"]):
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
    stability = overall_rows(monitoring.stability)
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
            status_text(rules_drift["status"]),
        ),
        Headline(
            _("Highest PSI"),
            Figure(worst_drift["psi"], "decimal", 3),
            subject_name(monitoring.book, worst_drift["kind"], worst_drift["column"]),
        ),
    ]
    return [headline for headline in headlines if not headline.figure.is_missing]


def _alert_texts(monitoring: Monitoring) -> list[str]:
    """Give the alerts' messages. The first about a rule goes on to say what that rule is."""
    book = monitoring.book
    conditions = rule_conditions(book)
    unexplained = {rule.id: rule for rule in book.all_rules}
    texts = []
    for kind, subject, message in monitoring.alerts[["kind", "subject", "message"]].to_numpy():
        if kind == "bad_rate" and subject in unexplained:
            rule = unexplained.pop(subject)
            meaning = _(
                "{rule} says: {answer} {conditions}.",
                rule=rule.id,
                answer=answer(rule),
                conditions=conditions[rule.id],
            )
            message = f"{message} {meaning}"
        texts.append(message)
    return texts


def _alert_blocks(monitoring: Monitoring) -> list[Block]:
    alerts = _alert_texts(monitoring)
    if not alerts:
        return []
    blocks: list[Block] = [Bullets(_("What was found"), alerts[:_MAX_ALERTS])]
    if len(alerts) > _MAX_ALERTS:
        blocks.append(_("The page and the sheet list {n} more.", n=len(alerts) - _MAX_ALERTS))
        rows = [[alert] for alert in alerts]
        blocks.append(Table(_("Every alert"), [Field(_("Alert"))], rows, folded=True))
    return blocks
