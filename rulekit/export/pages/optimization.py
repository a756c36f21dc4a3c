"""The page of `optimize` is the committee's paper, with its own edits, limits and frontier."""

from dataclasses import replace

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit.analysis.optimization.optimize import Optimization
from rulekit.export.blocks import (
    FULL_WIDTH,
    Axis,
    Block,
    Chart,
    Field,
    Figure,
    Page,
    Section,
    Series,
    Table,
)
from rulekit.export.pages.common import usual
from rulekit.export.pages.comparison import comparison_page
from rulekit.export.palette import INK, STRONG, tint
from rulekit.text.wording import counted

_CURVE_MARKERS = ("triangle", "square", "dot")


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
        **usual("rule", "change"),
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
    points = found.frontier.rename(columns={"test_approval_rate": "x", "test_bad_rate": "y"})
    today, chosen, others = points[:1], points[1:2], points[2:]
    counts = sorted(set(others["changes"]))
    # The curves are for the fewest, a middling and the most changes.
    shown = sorted({counts[len(counts) * n // 3 - 1] for n in (1, 2, 3) if counts})
    series = []
    for rank, most in enumerate(shown, start=1):
        best = others[others["changes"] <= most].groupby("target").tail(1)
        label = _("Up to {changes}", changes=counted(most, "change"))
        colour, marker = tint("approve", rank / len(shown)), _CURVE_MARKERS[rank - len(shown) - 1]
        series.append(Series(label, best["x"], best["y"], colour, marker=marker))
    series.append(Series(_("Today"), today["x"], today["y"], INK, "points", "diamond"))
    if not found.changes.empty:
        red = STRONG["decline"]
        series.append(Series(_("Proposed"), chosen["x"], chosen["y"], red, "points", "ring"))
    note = _(
        "Each policy was found on the training loans, and is drawn as it does on the hold-out."
    )
    if found.comparison.assumed:
        note += " " + _("The bad rates include those assumed of rejects.")
    title = _("The lowest bad rate at each approval rate")
    x, y = Axis(_("Approval rate"), reach=()), Axis(_("Bad rate"), reach=())
    return Chart(title, x, y, series, (FULL_WIDTH, 2.3), note)
