"""The Cut-offs section shows the book's cut-offs, and what every other cut-off would give."""

from collections.abc import Iterator
from dataclasses import replace

import pandas as pd

from rulekit._utils.formatting import listed, number, percent
from rulekit._utils.language import _
from rulekit.analysis.evaluation.limits import reached
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.book.figures import later_sample
from rulekit.book.kinds import kind_of
from rulekit.export.blocks import (
    FULL_WIDTH,
    HALF_WIDTH,
    Axis,
    Block,
    Chart,
    Field,
    Section,
    Series,
    Table,
)
from rulekit.export.pages.common import cutoffs_table, sample_lines, usual
from rulekit.export.palette import STRONG
from rulekit.learning.cutoffs import limits_of
from rulekit.model.counts import RECOUNT, TRAIN
from rulekit.model.limits import Limit, segment_columns
from rulekit.model.risk import CutoffTarget, Payoff
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import sample_name


def cutoffs_section(result: Evaluation) -> Section:
    book, strategy = result.book, result.strategy
    blocks: list[Block] = []
    if book.main_sample in set(strategy["sample"]):
        if note := cutoffs_note(book):
            blocks.append(note)
        if limits := limits_table(result):
            blocks.append(limits)
        if book.earlier_payoff:  # no aim of the cut-offs states it
            gain, loss = _gain_and_loss(book.earlier_payoff, book.schema.exposure)
            message = _("Profit assumes that a good loan gains {gain}, and a bad one loses {loss}.")
            blocks.append(message.format(gain=gain, loss=loss))
        if book.has_bad_rates:
            for metric in ("approved_bad_rate", "profit"):
                if metric in strategy:
                    blocks.append(_strategy_chart(result, metric))
        blocks.append(strategy_table(result))
    return Section("cutoffs", _("Cut-offs"), blocks)


def cutoffs_note(book: RuleBook) -> str:
    """Say what the book's cut-offs are and where they came from, or nothing if it has none."""
    cutoffs = book.cutoffs
    if cutoffs is None:
        return ""
    note = _(
        "The book approves at a risk up to {approve}, declines from {decline}, and refers between.",
        approve=percent(cutoffs.approve),
        decline=percent(cutoffs.decline),
    )
    if by_hand := [rule.id for rule in book.rules if rule.pinned]:
        note += " " + _("The exceptions, decided by hand, are {rules}.", rules=listed(by_hand))
    if cutoffs.policy:
        aims = listed(list(_describe_aims(cutoffs.policy, book.schema.exposure)))
        origin = _("They were chosen for {aims}.", aims=aims)
        chosen_on = cutoffs.chosen_on or (None if RECOUNT in book.samples else TRAIN)
        if chosen_on:
            sample = sample_name(chosen_on).lower()
            origin = _(
                "They were chosen on the {sample} sample for {aims}.", sample=sample, aims=aims
            )
    elif not cutoffs.starting:
        return note
    elif book.provenance.settings.get("policy"):
        origin = _(
            "These are starting values, based on the bad rate of the loans that pass the policy "
            "rules. Set your own cut-offs before you lend."
        )
    elif book.has_bad_rates:
        origin = _(
            "These are starting values, based on the portfolio's bad rate. Set your own cut-offs "
            "before you lend."
        )
    else:
        origin = _("These are starting values. Set your own cut-offs before you lend.")
    return f"{note} {origin}"


def limits_table(result: Evaluation) -> Table | None:
    """Put each target and limit beside what the main and the later sample reach."""
    book, target = result.book, result.book.cutoffs and result.book.cutoffs.policy
    names = [name for name in (book.main_sample, later_sample(book)) if name in result.current]
    if not target or book.main_sample not in names:
        return None

    def row(limit: Limit, is_hard: bool) -> list[str]:
        asked = limit.demand() if is_hard else _("near {share}", share=percent(limit.bound))
        cells = [limit.subject[:1].upper() + limit.subject[1:], asked]
        for name in filter(None, names):
            figure = reached(book, result.segments or {}, limit, name)
            words = _("{figure} (not met)") if is_hard and not limit.is_met(figure) else "{figure}"
            cells.append(words.format(figure=limit.shown(figure)))
        return cells

    rows = [row(limit, is_hard=True) for limit in limits_of(book)]
    if target.refer_rate is not None:
        rows.insert(0, row(Limit("max_refer_rate", target.refer_rate), is_hard=False))
    if target.approval_rate is not None:
        rows.insert(0, row(Limit("min_approval_rate", target.approval_rate), is_hard=False))
    fields = [Field(_("Figure")), Field(_("Asked for"))]
    fields += [Field(sample_name(name), "exact") for name in filter(None, names)]
    notes = []
    if target.min_lent is not None and names[1:]:
        notes.append(_("Amounts are scaled to the same number of loans in both samples."))
    if segment_columns(target) and not result.segments:
        notes.append(_("Figures by segment need the loans, which `rulekit check --data` counts."))
    return Table(_("Targets and limits"), fields, rows, " ".join(notes)) if rows else None


def _describe_aims(policy: CutoffTarget, exposure: str | None) -> Iterator[str]:
    if policy.approval_rate is not None:
        yield _("an approval rate near {share}", share=percent(policy.approval_rate))
    elif policy.payoff:
        gain, loss = _gain_and_loss(policy.payoff, exposure)
        yield _(
            "the most profit (a good loan gains {gain}, a bad one loses {loss})",
            gain=gain,
            loss=loss,
        )
    elif policy.max_bad_rate is not None:
        yield _("the most approvals within the limits")
    elif policy.min_approval_rate is not None or policy.min_lent is not None:
        yield _("the lowest risk within the limits")
    elif policy.refer_rate is None:
        yield _("referrals within the limits")
    if policy.refer_rate is not None:
        yield _("a share referred near {share}", share=percent(policy.refer_rate))


def _gain_and_loss(payoff: Payoff, exposure: str | None) -> tuple[str, str]:
    unit = f" × {exposure}" if exposure else ""
    return number(payoff.gain) + unit, number(payoff.loss) + unit


def profit_field(result: Evaluation) -> Field:
    """Choose enough decimals to tell the profits of neighbouring cut-offs apart.

    A profit may be an amount of money, or a small share of a loan.
    """
    is_money = "profit" in result.strategy and result.strategy["profit"].max() >= 10
    return Field(_("Profit per applicant"), "decimal", 2 if is_money else 4)


def _metric_fields(result: Evaluation) -> dict[str, Field]:
    return usual("approval_rate", "approved_bad_rate") | {"profit": profit_field(result)}


def strategy_table(result: Evaluation) -> Table:
    """Tabulate every possible cut-off, with its metrics in the main and the later sample."""
    book, strategy = result.book, result.strategy
    table = strategy[strategy["sample"] == book.main_sample].filter(["risk", "score", "chosen"])
    if not kind_of(book).has_score:
        table["rules"] = [
            ", ".join(rule.id for rule in book.rules if rule.risk == risk) for risk in table["risk"]
        ]
    fields = {
        "rules": Field(_("Approve down to")),
        "score": Field(_("Score from"), "count"),
        "risk": Field(_("Risk up to"), "percent"),
    }
    for sample in filter(None, (book.main_sample, later_sample(book))):
        # A later sample may have nobody at some risks. There it keeps the figures of the last.
        metrics = pd.merge_asof(table[["risk"]], strategy[strategy["sample"] == sample], on="risk")
        for metric, field in _metric_fields(result).items():
            if metric in metrics and metrics[metric].notna().any():
                title = _(
                    "{sample} {figure}", sample=sample_name(sample), figure=field.title.lower()
                )
                table[f"{sample} {metric}"] = metrics[metric].to_numpy()
                fields[f"{sample} {metric}"] = replace(field, title=title)
    return cutoffs_table(book, _("Every possible cut-off"), table, fields)


def _strategy_chart(result: Evaluation, metric: str) -> Chart:
    """Chart a metric against the approval rate, and circle the point where the book stands."""
    metrics, is_rate = result.measured[result.judged_on or ""], metric != "profit"
    point = metrics.approval_rate, getattr(metrics, metric)
    series = [
        *sample_lines(result.book, result.strategy, "approval_rate", metric, "dot"),
        Series(_("This book"), *point, STRONG["approve"], "points", "ring"),
    ]
    x = Axis(_("Approval rate"), reach=(0, 1))
    y = Axis(_metric_fields(result)[metric].title, "percent" if is_rate else "decimal")
    title = _("What approving more would cost") if is_rate else _("What each cut-off would earn")
    # With profits there are two of these charts, side by side.
    return Chart(
        title, x, y, series, (HALF_WIDTH if "profit" in result.strategy else FULL_WIDTH, 3)
    )
