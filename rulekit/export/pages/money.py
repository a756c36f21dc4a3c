"""What a book does in money, if it was learned with a column of amounts."""

import pandas as pd

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.monitoring.alerts import period_name
from rulekit.export.blocks import Block, Field, Figure, Headline, Section, Table
from rulekit.text.listing import answer, sample_name


def money_fields(prefix: str = "") -> dict[str, Field]:
    return {
        f"{prefix}exposure": Field(_("Amount lent"), "count"),
        f"{prefix}bad_exposure": Field(_("Amount gone bad"), "count"),
        f"{prefix}bad_rate_by_amount": Field(_("Bad by amount"), "percent"),
    }


def money_finding(result: Evaluation) -> str:
    """Say what the book would lend in the sample that it is judged on, or else nothing."""
    approved, everyone = _approved_and_all(result)
    if not approved:
        return ""
    return _(
        "In the {sample} sample the rules would lend {lent} of {total}, and {lost} of that "
        "({rate}) went bad.",
        sample=sample_name(result.judged_on or "").lower(),
        lent=decimal(approved["exposure"], 0),
        total=decimal(everyone["exposure"], 0),
        lost=decimal(approved["bad_exposure"], 0),
        rate=percent(approved["bad_rate_by_amount"]),
    )


def money_headlines(result: Evaluation) -> list[Headline]:
    approved, everyone = _approved_and_all(result)
    if not approved:
        return []
    headlines = []
    for name in ("exposure", "bad_exposure"):
        context = _("{figure} if all are approved", figure=decimal(everyone[name], 0))
        headlines.append(
            Headline(money_fields()[name].title, Figure(approved[name], "count"), context)
        )
    return headlines


def money_section(result: Evaluation) -> Section:
    """Give the amounts by rule, by cut-off and by month, in the sample that is judged."""
    sample = result.judged_on
    if sample is None or not _approved_and_all(result)[0]:
        return Section("money", _("Money"), [])
    fields = {"rule": Field(_("Rule")), "decision": Field(_("Decision"), "decision")}
    # A rule that adds points has no decision, so its points stand in that place.
    answers = [rule.decision or Figure(answer(rule), "text") for rule in result.book.all_rules]
    rules = result.book.to_frame(sample).assign(decision=pd.Series(answers, dtype=object))
    blocks: list[Block] = [
        _(
            'Amounts are sums of "{column}", in the {sample} sample.',
            column=result.book.schema.exposure,
            sample=sample_name(sample).lower(),
        ),
        Table.of(_("Each rule"), rules, fields | money_fields()),
    ]
    strategy = result.strategy[result.strategy["sample"] == sample]
    if len(strategy):
        fields = {
            "risk": Field(_("Risk up to"), "percent"),
            "approval_rate": Field(_("Approval rate"), "percent"),
        }
        fields |= money_fields("approved_")
        blocks.append(Table.of(_("Every possible cut-off"), strategy, fields, folded=True))
    if result.months:
        months = result.by_month
        months = months.assign(
            month=months["month"].map(period_name), sample=months["sample"].map(sample_name)
        )
        title, heading = _("Approvals by month"), _("Month")
        if result.months.are_segments:
            title, heading = _("Approvals by segment"), result.months.column
        fields = {"month": Field(heading), "sample": Field(_("Sample"))}
        blocks.append(Table.of(title, months, fields | money_fields("approved_")))
    return Section("money", _("Money"), blocks)


def _approved_and_all(result: Evaluation) -> tuple[dict[str, float], dict[str, float]]:
    sample = result.judged_on
    if sample is None or not result.book.has_bad_rates:
        return {}, {}
    return result.by_decision(sample)["approve"].money(), result.book.samples[sample].total.money()
