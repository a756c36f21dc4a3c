"""The page of `optimize` is the committee's paper, with its own edits, limits and frontier."""

from dataclasses import replace
from typing import Any

import pandas as pd

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit.analysis.optimization.optimize import Optimization
from rulekit.export import charts
from rulekit.export.blocks import FULL_WIDTH, Block, Chart, Field, Figure, Page, Section, Table
from rulekit.export.pages.common import usual
from rulekit.export.pages.comparison import comparison_page
from rulekit.export.palette import INK, STRONG, tint
from rulekit.text.wording import counted

_MOST_CURVES = 3


def optimization_page(found: Optimization) -> Page:
    fields = {
        "changes": Field(_("Changes"), "count"),
        "approval_rate": Field(_("Approved in training"), "percent"),
        "bad_rate": Field(_("Their bad rate"), "percent"),
        "test_approval_rate": Field(_("Approved in the hold-out"), "percent"),
        "test_bad_rate": Field(_("Their bad rate"), "percent"),
        "edits": Field(_("What changed")),
    }
    tables = [Table.of(_("The frontier"), found.frontier, fields, folded=True)]
    page = _paper(found, [_limits_table(found), _frontier_chart(found)])
    details = Section("search", _("The search"), tables, is_printed=False)
    return replace(page, sections=[*page.sections, details])


def summary_page(found: Optimization) -> Page:
    """Give the paper's finding and the edits, for a terminal."""
    tables = [_edits_table(found)] * (not found.changes.empty) + [_limits_table(found)]
    section = Section("changes", _("Changes"), tables)
    return replace(_paper(found, []), warnings=found.comparison.warnings, sections=[section])


def _paper(found: Optimization, after: list[Block]) -> Page:
    comparison = replace(found.comparison, warnings=[*found.notes, *found.comparison.warnings])
    page = comparison_page(comparison, edits=_edits_table(found), after=after)
    if found.changes.empty:
        finding = _("No change: within the limits, no edit gains more than chance would.")
        page = replace(page, finding=finding)
    return replace(page, title=_("Policy refresh"))


def _edits_table(found: Optimization) -> Table:
    fields = {
        **usual("rule"),
        "change": Field(_("Change")),
        "approvals": Field(_("Approvals"), "count"),
        "bads": Field(_("Bad loans"), "count"),
        "assumed_bads": Field(_("Assumed bad loans"), "count"),
        **usual("exposure"),
    }
    note = _(
        "Each line is what that edit alone does to the hold-out, so the lines need not add up."
    )
    return Table.of(_("What changed"), found.changes, fields, note)


def _limits_table(found: Optimization) -> Table:
    titles = [_("Training, old"), _("Training, new"), _("Hold-out, old"), _("Hold-out, new")]
    fields = [Field(_("Limit")), *(Field(title, "decimal") for title in titles)]
    rows = []
    for limit, demand, setting, *figures in found.limits.to_numpy():
        shown = [Figure(each, "count" if setting == "min_lent" else "percent") for each in figures]
        rows.append([f"{limit}: {demand}", *shown])
    note = _("The limits are met on the training loans.")
    if found.locked:
        note += " " + _("Locked, and so unchanged: {rules}.", rules=listed(found.locked))
    return Table(_("Limits"), fields, rows, note, printed_rows=list(range(len(rows))))


def _frontier_chart(found: Optimization) -> Chart:
    today, chosen, others = found.frontier[:1], found.frontier[1:2], found.frontier[2:]
    counts = sorted(set(others["changes"]))
    # The curves are for the fewest, a middling and the most changes.
    shown = (
        sorted({counts[len(counts) * n // _MOST_CURVES - 1] for n in range(1, _MOST_CURVES + 1)})
        if counts
        else []
    )

    def plot(axes: "charts.Axes", rows: pd.DataFrame, style: str, **look: Any) -> None:
        axes.plot(rows["test_approval_rate"], rows["test_bad_rate"], style, **look)

    def draw(axes: "charts.Axes") -> None:
        for rank, most in enumerate(shown, start=1):
            best = others[others["changes"] <= most].groupby("target").tail(1)
            label = _("Up to {changes}", changes=counted(most, "change"))
            plot(
                axes,
                best,
                "-" + "^so"[rank - len(shown) - 1],
                color=tint("approve", rank / len(shown)),
                label=label,
            )
        plot(axes, today, "D", color=INK, label=_("Today"))
        if not found.changes.empty:
            plot(axes, chosen, "*", color=STRONG["decline"], markersize=12, label=_("Proposed"))
        charts.label_axes(axes, _("Approval rate"), _("Bad rate"), "xy", legend_columns=5)

    note = _(
        "Each policy was found on the training loans, and is drawn as it does on the hold-out."
    )
    if found.comparison.assumed:
        note += " " + _("The bad rates include those assumed of rejects.")
    return Chart(_("The lowest bad rate at each approval rate"), draw, (FULL_WIDTH, 2.3), note)
