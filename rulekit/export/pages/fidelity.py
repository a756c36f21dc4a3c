"""The Fidelity section shows how closely a book follows its guide, the model it learned from."""

from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export import charts
from rulekit.export.blocks import FULL_WIDTH, Block, Chart, Field, Section, Table
from rulekit.export.pages.samples import headline_rows
from rulekit.export.palette import BAR_TINT, tint
from rulekit.model.risk import DECISIONS
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import rows_title, sample_name
from rulekit.text.wording import decision_word

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_HORIZONTAL_LABELS = 8
_HATCHES = {"approve": "", "refer": "..", "decline": "//"}


def fidelity_section(result: Evaluation) -> Section:
    overall = fidelity_table(result)
    if overall is None:
        return Section("fidelity", _("Fidelity"), [])
    by_rule, sample = headline_rows(result, result.fidelity_by_rule)
    blocks: list[Block] = [
        _(
            "To compare decisions, the guide approves as many loans as the rules do, taking those "
            "that it finds safest, and declines as many, taking its riskiest."
        ),
        overall,
        _disagreement_chart(by_rule.head(charts.MAX_RULE_BARS), sample),
        _disagreement_table(result.book, by_rule, sample),
    ]
    return Section("fidelity", _("Fidelity"), blocks)


def fidelity_table(result: Evaluation) -> Table | None:
    """Tabulate the agreement in each sample, or return None if there is no guide to agree with."""
    frame = result.fidelity.reset_index()
    if frame.empty:
        return None
    frame = frame.assign(sample=frame["sample"].map(sample_name)).dropna(axis=1, how="all")
    fields = {
        "sample": Field(_("Sample")),
        "correlation": Field(_("Rank correlation"), "decimal", 3),
        "agreement": Field(_("Same decision"), "percent"),
        "guide_gini": Field(_("The guide's Gini"), "decimal", 3),
    }
    return Table.of(_("How closely the rules follow the guide"), frame, fields)


def _disagreement_table(book: RuleBook, by_rule: pd.DataFrame, sample: str) -> Table:
    # A guide's scores may be probabilities, or points in the hundreds.
    score_decimals = 3 if by_rule["guide_score"].abs().max() < 10 else 0
    fields = {
        "rule": Field(_("Rule")),
        "decision": Field(_("Decision"), "decision"),
        "rows": Field(_("Weight") if weighted_by(book.schema) else rows_title(book), "count"),
        "guide_score": Field(_("The guide's mean score"), "decimal", score_decimals),
        "agreement": Field(_("Same decision"), "percent", 0),
        "guide_approve": Field(_("It would approve"), "percent", 0),
        "guide_refer": Field(_("It would refer"), "percent", 0),
        "guide_decline": Field(_("It would decline"), "percent", 0),
    }
    disagreements = (1 - by_rule["agreement"]) * by_rule["rows"]
    worst_first = disagreements.sort_values(ascending=False, kind="stable").index
    title = _("By rule, the most disagreements first ({sample})", sample=sample)
    return Table.of(title, by_rule.loc[worst_first], fields)


def _disagreement_chart(by_rule: pd.DataFrame, sample: str) -> Chart:
    """Stack, for each rule, the shares of its loans to which the guide gives each decision."""

    def draw(axes: "Axes") -> None:
        positions = range(len(by_rule))
        bottom = 0 * by_rule["rows"]
        for decision in DECISIONS:
            shares = by_rule[f"guide_{decision}"]
            axes.bar(
                positions,
                shares,
                width=0.7,
                bottom=bottom,
                color=tint(decision, BAR_TINT),
                hatch=_HATCHES[decision],
                ec="white",
                lw=0,
                label=decision_word(decision),
            )
            bottom = bottom + shares
        labels = [
            f"{charts.short_label(rule_id)} {decision_word(decision)}"
            for rule_id, decision in zip(by_rule["rule"], by_rule["decision"], strict=True)
        ]
        rotation = 90 if len(by_rule) > _MAX_HORIZONTAL_LABELS else 0
        axes.set_xticks(positions, labels, rotation=rotation)
        axes.set(xlabel=_("Rule"), ylabel=_("Share"), ylim=(0, 1))
        axes.grid(False)
        charts.format_as_percent(axes.yaxis)
        charts.add_legend_above(axes)

    title = _("What the guide would do with each rule's loans ({sample})", sample=sample)
    return Chart(title, draw, size=(FULL_WIDTH, 3.2))
