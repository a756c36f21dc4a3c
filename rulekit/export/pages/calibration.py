"""These blocks compare the risk that a book predicts with the bad rate that was observed."""

from typing import TYPE_CHECKING

from rulekit._utils.language import _
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.export import charts
from rulekit.export.blocks import Chart, Field, Table
from rulekit.export.pages.samples import headline_rows
from rulekit.export.palette import INK, LINE, MUTED
from rulekit.text.listing import rows_title

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def score_bands_table(result: Evaluation) -> Table:
    groups, sample = headline_rows(result, result.calibration)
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
    groups, sample = headline_rows(result, result.calibration)

    def draw(axes: "Axes") -> None:
        limit = 1.05 * max(groups["risk"].max(), groups["bad_rate_high"].max())
        axes.plot([0, limit], [0, limit], "--", c=LINE, label=_("Perfect"))
        axes.vlines(
            groups["risk"],
            groups["bad_rate_low"],
            groups["bad_rate_high"],
            colors=MUTED,
            lw=1,
            label=_("95% interval"),
        )
        axes.plot(groups["risk"], groups["bad_rate"], "o", c=INK, ms=4)
        axes.set(xlabel=_("Risk"), ylabel=_("Bad rate"), xlim=(0, limit), ylim=(0, limit))
        charts.format_as_percent(axes.xaxis, axes.yaxis)
        charts.add_legend_above(axes)

    return Chart(_("Calibration: does the risk come true? ({sample})", sample=sample), draw)
