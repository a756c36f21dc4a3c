"""Evidence that is particular to a list, to points, or to a book with a guide."""

from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export import charts
from rulekit.export.blocks import Block, Chart, Field, Section, Table
from rulekit.export.palette import INK, LINE, MUTED, tint
from rulekit.risk import DECISIONS
from rulekit.text.listing import rows_title, sample_name
from rulekit.text.wording import decision_word

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 40


def _judged(result: Evaluation, frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """The rows of the sample that gives the headline figures, and its name."""
    names = list(frame["sample"].unique())
    name = result.judged_on if result.judged_on in names else names[-1]
    return frame[frame["sample"] == name], sample_name(name or "").lower()


def waterfall_blocks(result: Evaluation) -> list[Block]:
    steps, sample = _judged(result, result.waterfall)
    shown = steps.head(_MOST_BARS)

    def draw(axes: "Axes") -> None:
        places, floor = range(len(shown)), shown["cumulative_coverage"] - shown["coverage"]
        colours = [tint(each, 0.6) for each in shown["decision"]]
        axes.bar(
            places,
            shown["coverage"],
            0.7,
            bottom=floor,
            color=colours,
            label=_("Loans that the rule takes"),
        )
        axes.plot(
            places, shown["cumulative_capture"], ".-", c=INK, label=_("Bad loans taken so far")
        )
        axes.set_xticks(places, map(charts.label, shown["rule"]), rotation=90 * (len(shown) > 22))
        axes.set(xlabel=_("Rule"), ylabel=_("Share"), ylim=(0, 1.02))
        axes.grid(False, axis="x")
        charts.in_percent(axes.yaxis)
        charts.legend_above(axes)

    fields = {
        "rule": Field(_("Rule")),
        "decision": Field(_("Decision"), "decision"),
        "coverage": Field(_("Adds"), "percent"),
        "bad_rate": Field(_("Their bad rate"), "percent"),
        "cumulative_coverage": Field(_("Loans so far"), "percent"),
        "cumulative_capture": Field(_("Bad loans so far"), "percent"),
        "remaining_bad_rate": Field(_("Bad rate of the rest"), "percent"),
    }
    title = _("What each rule adds after those before it ({sample})", sample=sample)
    return [Chart(title, draw, (8.2, 3.0)), Table.of(_("The waterfall"), steps, fields)]


def score_table(result: Evaluation) -> Table:
    groups, sample = _judged(result, result.calibration)
    fields = {
        "from_score": Field(_("Score from"), "count"),
        "to_score": Field(_("Score to"), "count"),
        "rows": Field(rows_title(result.book), "count"),
        "share": Field(_("Share"), "percent"),
        "risk": Field(_("Expected bad rate"), "percent"),
        "bad_rate": Field(_("Bad rate"), "percent"),
        "bad_rate_low": Field(_("95% from"), "percent"),
        "bad_rate_high": Field(_("95% to"), "percent"),
    }
    return Table.of(_("Score bands ({sample})", sample=sample), groups, fields)


def calibration_chart(result: Evaluation) -> Chart:
    groups, sample = _judged(result, result.calibration)

    def draw(axes: "Axes") -> None:
        top = 1.05 * max(groups["risk"].max(), groups["bad_rate_high"].max())
        axes.plot([0, top], [0, top], "--", c=LINE, label=_("Perfect"))
        axes.vlines(
            groups["risk"],
            groups["bad_rate_low"],
            groups["bad_rate_high"],
            MUTED,
            lw=1,
            label=_("95% interval"),
        )
        axes.plot(groups["risk"], groups["bad_rate"], "o", c=INK, ms=4)
        axes.set(xlabel=_("Risk"), ylabel=_("Bad rate"), xlim=(0, top), ylim=(0, top))
        charts.in_percent(axes.xaxis, axes.yaxis)
        charts.legend_above(axes)

    return Chart(_("Calibration: does the risk come true? ({sample})", sample=sample), draw)


def fidelity_table(result: Evaluation) -> Table | None:
    overall = result.fidelity.reset_index()
    if overall.empty:
        return None
    summary = {
        "sample": Field(_("Sample")),
        "correlation": Field(_("Rank correlation"), "decimal", 3),
        "agreement": Field(_("Same decision"), "percent"),
        "guide_gini": Field(_("The guide's Gini"), "decimal", 3),
    }
    return Table.of(
        _("How closely the rules follow the guide"),
        overall.assign(sample=overall["sample"].map(sample_name)).dropna(axis=1, how="all"),
        summary,
    )


def fidelity_section(result: Evaluation) -> Section:
    if not (overall := fidelity_table(result)):
        return Section("fidelity", _("Fidelity"), [])
    rules, sample = _judged(result, result.fidelity_by_rule)
    fields = {
        "rule": Field(_("Rule")),
        "decision": Field(_("Decision"), "decision"),
        "rows": Field(rows_title(result.book), "count"),
        "guide_score": Field(
            _("The guide's mean score"),
            "decimal",
            3 if rules["guide_score"].abs().max() < 10 else 0,
        ),
        "agreement": Field(_("Same decision"), "percent", 0),
        "guide_approve": Field(_("It would approve"), "percent", 0),
        "guide_refer": Field(_("It would refer"), "percent", 0),
        "guide_decline": Field(_("It would decline"), "percent", 0),
    }
    worst_first = rules.loc[
        ((rules["agreement"] - 1) * rules["rows"]).sort_values(kind="stable").index
    ]
    blocks: list[Block] = [
        _(
            "To compare decisions, the guide approves as many loans as the rules do, taking those "
            "that it finds safest, and declines as many, taking its riskiest."
        ),
        overall,
        _disagreement_chart(rules.head(_MOST_BARS), sample),
        Table.of(
            _("By rule, the most disagreements first ({sample})", sample=sample),
            worst_first,
            fields,
        ),
    ]
    return Section("fidelity", _("Fidelity"), blocks)


def _disagreement_chart(rules: pd.DataFrame, sample: str) -> Chart:
    def draw(axes: "Axes") -> None:
        places, floor = range(len(rules)), 0 * rules["rows"]
        for decision, hatch in zip(DECISIONS, ("", "..", "//"), strict=True):
            shares = rules[f"guide_{decision}"]
            axes.bar(
                places,
                shares,
                0.7,
                bottom=floor,
                color=tint(decision, 0.6),
                hatch=hatch,
                ec="white",
                lw=0,
                label=decision_word(decision),
            )
            floor = floor + shares
        names = [
            f"{charts.label(rule)} {decision_word(each)}"
            for rule, each in zip(rules["rule"], rules["decision"], strict=True)
        ]
        axes.set_xticks(places, names, rotation=90 * (len(rules) > 8))
        axes.set(xlabel=_("Rule"), ylabel=_("Share"), ylim=(0, 1))
        axes.grid(False)
        charts.in_percent(axes.yaxis)
        charts.legend_above(axes)

    return Chart(
        _("What the guide would do with each rule's loans ({sample})", sample=sample),
        draw,
        (8.2, 3.2),
    )
