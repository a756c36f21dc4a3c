"""What a book does in money, if it was learned with a column of amounts."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.monitor import period_name
from rulekit.export.blocks import Block, Field, Figure, Headline, Section, Table
from rulekit.text.listing import answer, sample_name


def money_fields(prefix: str = "") -> dict[str, Field]:
    return {
        f"{prefix}exposure": Field(_("Amount lent"), "count"),
        f"{prefix}bad_exposure": Field(_("Amount gone bad"), "count"),
        f"{prefix}bad_rate_by_amount": Field(_("Bad by amount"), "percent"),
        f"{prefix}loss": Field(_("Amount lost"), "count"),
    }


def judged_money(result: Evaluation) -> dict[str, float]:
    """Give the amounts of everyone, and of the approved, in the sample that is judged."""
    sample = result.judged_on
    if sample is None or not result.book.has_bad_rates:
        return {}
    approved = result.by_decision(sample)["approve"].money("approved_")
    return result.book.samples[sample].total.money() | approved if approved else {}


def money_finding(result: Evaluation) -> str:
    """Say what the book would lend in the sample that it is judged on, or else nothing."""
    money = judged_money(result)
    if not money:
        return ""
    finding = _(
        "In the {sample} sample the rules would lend {lent} of {total}, and {lost} of that "
        "({rate}) went bad.",
        sample=sample_name(result.judged_on or "").lower(),
        lent=decimal(money["approved_exposure"], 0),
        total=decimal(money["exposure"], 0),
        lost=decimal(money["approved_bad_exposure"], 0),
        rate=percent(money["approved_bad_rate_by_amount"]),
    )
    lending = (result.lending or {}).get(result.judged_on or "")
    if lending is None:
        return finding
    within_limits = _(
        "Within their limits they would lend {lent}, of which {lost} went bad.",
        lent=decimal(lending["limited_exposure"].sum(), 0),
        lost=decimal(lending["limited_bad_exposure"].sum(), 0),
    )
    return f"{finding} {within_limits}"


def limited_fields() -> dict[str, Field]:
    return {
        "limited_exposure": Field(_("Lent within limits"), "count"),
        "limited_bad_exposure": Field(_("Gone bad within limits"), "count"),
        "limited_loss": Field(_("Lost within limits"), "count"),
    }


def limits_note() -> str:
    return _("A loan that is cut to its limit is taken to go bad all the same, in proportion.")


def _limits_table(lending: pd.DataFrame) -> Table:
    fields = {
        "rule": Field(_("Rule")),
        "limit": Field(_("Limit"), "count"),
        "over_limit": Field(_("Loans over the limit"), "percent"),
    }
    for name in ("exposure", "bad_exposure", "loss"):
        fields[name] = money_fields()[name]
        fields[f"limited_{name}"] = limited_fields()[f"limited_{name}"]
    total = lending.drop(columns=["rule", "limit", "over_limit"]).sum().to_frame().T
    rows = pd.concat([lending, total.assign(rule=_("All approvals"))])
    return Table.of(_("What the limits would have lent"), rows, fields, limits_note())


def money_headlines(money: Mapping[Any, Any]) -> list[Headline]:
    """Lead with the amount lent, and with the amount lost if it is known, or else gone bad."""
    headlines = []
    for name in ("exposure", "loss" if "loss" in money else "bad_exposure"):
        if f"approved_{name}" in money:
            context = _("{figure} if all are approved", figure=decimal(money[name], 0))
            figure = Figure(money[f"approved_{name}"], "count")
            headlines.append(Headline(money_fields()[name].title, figure, context))
    return headlines


def cutoff_money_table(result: Evaluation) -> Table | None:
    strategy = result.strategy[result.strategy["sample"] == result.judged_on]
    if strategy.empty or not judged_money(result):
        return None
    fields = {
        "risk": Field(_("Risk up to"), "percent"),
        "approval_rate": Field(_("Approval rate"), "percent"),
    }
    title = _("{sample} amounts at each cut-off", sample=sample_name(result.judged_on or ""))
    return Table.of(title, strategy, fields | money_fields("approved_"), folded=True)


def money_section(result: Evaluation) -> Section:
    """Give the amounts by rule, by cut-off and by month, in the sample that is judged."""
    sample = result.judged_on
    if sample is None or not judged_money(result):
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
    if result.lending and sample in result.lending:
        blocks.append(_limits_table(result.lending[sample]))
    if by_cutoff := cutoff_money_table(result):
        blocks.append(by_cutoff)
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
