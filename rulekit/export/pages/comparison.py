"""What a change of book does."""

import pandas as pd

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.analysis.review.comparison import Comparison
from rulekit.export.blocks import Block, Field, Figure, Headline, Page, Section, Table
from rulekit.text.wording import counted

_MOST_LISTED = 500


def comparison_page(found: Comparison, subtitle: str = "") -> Page:
    fields = {"rule": Field(_("Rule")), "change": Field(_("Change"))}
    sections = []
    if len(found.changes):
        sections.append(
            Section("changes", _("Changes"), [Table.of(_("What changed"), found.changes, fields)])
        )
    finding = (
        _("There are {n}.", n=counted(len(found.changes), "change"))
        if len(found.changes) > 1
        else _("There is one change.")
    )
    if found.changes.empty:
        finding = _("The two books are the same.")
    headlines = []
    if found.summary is not None and found.swap_set is not None:
        gained, lost = (row for _name, row in found.swap_set.iterrows())
        finding = _(
            "Newly approved: {gained}. No longer approved: {lost}.",
            gained=_group(gained),
            lost=_group(lost),
        )
        headlines = _headlines(found.summary, found.applicants)
        sections.append(Section("swaps", _("Swap set"), _swap_blocks(found)))
    if found.applicants is not None and len(found.applicants):
        sections.append(
            Section("applicants", _("Applicants"), [_applicants_table(found.applicants)])
        )
    return Page(_("Old against new"), subtitle, finding, headlines, found.warnings, sections)


def _group(figures: pd.Series) -> str:
    rows = counted(figures["rows"], "applicant")
    if not figures["rows"]:
        return _("nobody")
    if not figures["known"]:
        return _("{rows}, with no known outcome", rows=rows)
    if figures["known"] < figures["rows"]:
        return _(
            "{rows}; of the {known} with an outcome, {rate} went bad",
            rows=rows,
            known=decimal(figures["known"], 0),
            rate=percent(figures["bad_rate"]),
        )
    return _("{rows}, of whom {rate} went bad", rows=rows, rate=percent(figures["bad_rate"]))


def _headlines(summary: pd.DataFrame, moved: pd.DataFrame | None) -> list[Headline]:
    found = []
    for name, label in (
        ("approval_rate", _("Approval rate")),
        ("approved_bad_rate", _("Bad rate among approvals")),
        ("gini", _("Gini")),
    ):
        old, new = (
            Figure(v, "decimal", 3) if name == "gini" else Figure(v, "percent")
            for v in summary[name]
        )
        context = "" if old.is_missing else _("was {old}", old=old)
        if name == "approved_bad_rate" and summary["approved_unknown"].any():
            context += _("; known outcomes only") * bool(context)
        found.append(Headline(label, new, context))
    return [
        *found,
        Headline(_("Decisions that change"), Figure(0 if moved is None else len(moved), "count")),
    ]


def _swap_blocks(found: Comparison) -> list[Block]:
    assert found.summary is not None and found.swaps is not None
    summary = found.summary.assign(book=[_("Old"), _("New")])
    overall = {
        "book": Field(_("Book")),
        "approval_rate": Field(_("Approved"), "percent"),
        "refer_rate": Field(_("Referred"), "percent"),
        "decline_rate": Field(_("Declined"), "percent"),
        "approved_bad_rate": Field(_("Bad rate among approvals"), "percent"),
        "approved_unknown": Field(_("Approvals with no outcome"), "count"),
        "gini": Field(_("Gini"), "decimal", 3),
    }
    swaps = {
        "old": Field(_("Old"), "decision"),
        "new": Field(_("New"), "decision"),
        "rows": Field(_("Applicants"), "count"),
        "share": Field(_("Share"), "percent"),
        "known": Field(_("With an outcome"), "count"),
        "bad_rate": Field(_("Their bad rate"), "percent"),
    }
    note = _("On every row given. Any that a book was learned from flatter it.")
    return [
        Table.of(_("Overall"), summary, overall, note),
        Table.of(_("From each old decision to each new one"), found.swaps, swaps),
    ]


def _applicants_table(moved: pd.DataFrame) -> Table:
    fields = {
        "row": Field(_("Row")),
        "old_rule": Field(_("Old rule")),
        "old_decision": Field(_("Old"), "decision"),
        "new_rule": Field(_("New rule")),
        "new_decision": Field(_("New"), "decision"),
    }
    shown = moved.head(_MOST_LISTED)
    note = _("The first {n} are listed.", n=_MOST_LISTED) * (len(moved) > _MOST_LISTED)
    return Table.of(
        _("Whose decision changes"), shown.assign(row=shown.index), fields, note, folded=True
    )
