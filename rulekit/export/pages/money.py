"""What a book does in money, if it was learned with a column of amounts."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.analysis.decided import has_limits
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export.blocks import Block, Field, Figure, Table
from rulekit.export.pages.common import (
    MONEY,
    cutoffs_table,
    limits_note,
    period_field,
    periods_table,
    usual,
)
from rulekit.text.listing import answer, sample_name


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
        uncapped = _("No loan is capped at its limit here: `rulekit check --data` counts that.")
        return f"{finding} {uncapped}" if has_limits(result.book) else finding
    within_limits = _(
        "Within their limits they would lend {lent}, of which {lost} went bad.",
        lent=decimal(lending["limited_exposure"].sum(), 0),
        lost=decimal(lending["limited_bad_exposure"].sum(), 0),
    )
    return f"{finding} {within_limits}"


def _limits_table(lending: pd.DataFrame) -> Table:
    fields = {
        **usual("rule"),
        "limit": Field(_("Limit"), "count"),
        "over_limit": Field(_("Loans over the limit"), "percent"),
    }
    for name in ("exposure", "bad_exposure", "loss"):
        fields |= usual(name, f"limited_{name}")
    total = lending.drop(columns=["rule", "limit", "over_limit"]).sum().to_frame().T
    rows = pd.concat([lending, total.assign(rule=_("All approvals"))])
    table = Table.of(_("What the limits would have lent"), rows, fields, limits_note())
    return table.ranked(rows["exposure"])


def cutoff_money_table(result: Evaluation) -> Table | None:
    strategy = result.strategy[result.strategy["sample"] == result.judged_on]
    if strategy.empty or not judged_money(result):
        return None
    fields = {"risk": Field(_("Risk up to"), "percent"), **usual("approval_rate")}
    title = _("{sample} amounts at each cut-off", sample=sample_name(result.judged_on or ""))
    fields |= usual(*MONEY, prefix="approved_")
    return replace(cutoffs_table(result.book, title, strategy, fields), folded=True)


def money_blocks(result: Evaluation) -> Iterator[Block]:
    """Give the amounts by rule, by cut-off and by month, in the sample that is judged."""
    sample = result.judged_on
    if sample is None or not judged_money(result):
        return
    yield _(
        'Amounts are sums of "{column}", in the {sample} sample.',
        column=result.book.schema.exposure,
        sample=sample_name(sample).lower(),
    )
    # A rule that adds points has no decision, so its points stand in that place.
    answers = [rule.decision or Figure(answer(rule), "text") for rule in result.book.all_rules]
    rules = result.book.to_frame(sample).assign(decision=pd.Series(answers, dtype=object))
    table = Table.of(_("Each rule"), rules, usual("rule", "decision", *MONEY))
    yield table.ranked(rules["exposure"])
    if result.lending and sample in result.lending:
        yield _limits_table(result.lending[sample])
    if by_cutoff := cutoff_money_table(result):
        yield by_cutoff
    if result.months:
        title, heading = _("Approvals by month"), _("Month")
        if result.months.are_segments:
            title, heading = _("Approvals by segment"), result.months.column
        fields = {"month": period_field(heading), **usual("sample")}
        fields |= usual(*MONEY, prefix="approved_")
        yield periods_table(result, title, result.by_month, fields)
