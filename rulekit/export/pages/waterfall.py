"""The waterfall shows what each rule of an ordered list adds to the rules before it."""

from typing import TYPE_CHECKING

import pandas as pd

from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export import charts
from rulekit.export.blocks import FULL_WIDTH, Block, Chart, Field, Table
from rulekit.export.pages.samples import headline_rows
from rulekit.export.palette import BAR_TINT, INK, tint

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_HORIZONTAL_LABELS = 22


def waterfall_blocks(result: Evaluation) -> list[Block]:
    steps, sample = headline_rows(result, result.waterfall)
    fields = {
        "rule": Field(_("Rule")),
        "decision": Field(_("Decision"), "decision"),
        "coverage": Field(_("Adds"), "percent"),
        "bad_rate": Field(_("Their bad rate"), "percent"),
        "cumulative_coverage": Field(_("Loans so far"), "percent"),
        "cumulative_capture": Field(_("Bad loans so far"), "percent"),
        "remaining_bad_rate": Field(_("Bad rate of the rest"), "percent"),
    }
    chart = _waterfall_chart(steps.head(charts.MAX_RULE_BARS), sample)
    return [chart, Table.of(_("The waterfall"), steps, fields)]


def _waterfall_chart(steps: pd.DataFrame, sample: str) -> Chart:
    def draw(axes: "Axes") -> None:
        positions = range(len(steps))
        axes.bar(
            positions,
            steps["coverage"],
            width=0.7,
            bottom=steps["cumulative_coverage"] - steps["coverage"],
            color=[tint(decision, BAR_TINT) for decision in steps["decision"]],
            label=_("Loans that the rule takes"),
        )
        axes.plot(
            positions, steps["cumulative_capture"], ".-", c=INK, label=_("Bad loans taken so far")
        )
        labels = [charts.short_label(rule_id) for rule_id in steps["rule"]]
        rotation = 90 if len(steps) > _MAX_HORIZONTAL_LABELS else 0
        axes.set_xticks(positions, labels, rotation=rotation)
        axes.set(xlabel=_("Rule"), ylabel=_("Share"), ylim=(0, 1.02))
        axes.grid(False, axis="x")
        charts.format_as_percent(axes.yaxis)
        charts.add_legend_above(axes)

    title = _("What each rule adds after those before it ({sample})", sample=sample)
    return Chart(title, draw, size=(FULL_WIDTH, 3.0))
