"""This page compares an old book with a new one: what changed, and whose decision changes."""

import pandas as pd

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.analysis.comparison import Comparison
from rulekit.export.blocks import Block, Field, Figure, Headline, Page, Section, Table
from rulekit.export.pages.common import MONEY, limits_note, usual
from rulekit.text.listing import with_weighting_note
from rulekit.text.wording import counted

_MAX_APPLICANTS = 500  # of each kind of change


def comparison_page(comparison: Comparison, list_name: str = "") -> Page:
    """Build the page. It has figures only if the books were compared on some applicants.

    `list_name` is the name of the file that has every applicant who is moved, if there is one.
    """
    sections = []
    if len(comparison.changes):
        fields = {"rule": Field(_("Rule")), "change": Field(_("Change"))}
        changes = Table.of(_("What changed"), comparison.changes, fields)
        sections.append(Section("changes", _("Changes"), [changes]))
    applicants = comparison.applicants
    if comparison.summary is not None and comparison.swap_set is not None:
        finding = _swap_set_finding(comparison.swap_set, bool(comparison.weighted_by))
        n_changed = 0
        if applicants is not None:
            is_changed = applicants["old_decision"] != applicants["new_decision"]
            loans = applicants.get("loans", pd.Series(1, applicants.index))
            n_changed = round(loans[is_changed].sum())
            if n_repriced := round(loans[~is_changed].sum()):
                rows = counted(n_repriced, "applicant")
                finding += " " + _("The same decision on other terms: {rows}.", rows=rows)
        finding = with_weighting_note(finding, comparison.weighted_by)
        headlines = _headlines(comparison.summary, n_changed)
        sections.append(Section("swaps", _("Swap set"), _swap_blocks(comparison)))
    else:
        finding = _changes_finding(len(comparison.changes))
        headlines = []
    if applicants is not None and len(applicants):
        table = _applicants_table(applicants, list_name)
        sections.append(Section("applicants", _("Applicants"), [table]))
    return Page(_("Old against new"), "", finding, headlines, comparison.warnings, sections)


def _changes_finding(n_changes: int) -> str:
    if n_changes == 0:
        return _("The two books are the same.")
    if n_changes == 1:
        return _("There is one change.")
    return _("There are {n}.", n=counted(n_changes, "change"))


def _swap_set_finding(swap_set: pd.DataFrame, is_weighted: bool) -> str:
    gained, lost = (_describe_group(figures, is_weighted) for _name, figures in swap_set.iterrows())
    finding = _("Newly approved: {gained}. No longer approved: {lost}.", gained=gained, lost=lost)
    if "exposure" not in swap_set:
        return finding
    more, less = (decimal(amount, 0) for amount in swap_set["exposure"])
    message = _("The new approvals add {more} of lending, and the lost approvals remove {less}.")
    return f"{finding} {message.format(more=more, less=less)}"


def _describe_group(figures: pd.Series, is_weighted: bool) -> str:
    """Say how many applicants one side of the swap set has, and how many of them went bad."""
    rows = counted(figures["rows"], "applicant")
    if not figures["rows"]:
        return _("nobody")
    if is_weighted:
        rows = _("{share} of applicants", share=percent(figures["share"]))
    if not figures["known"]:
        message = _("{rows}, with no known outcome")
    elif figures["known"] >= figures["rows"]:
        message = _("{rows}, of whom {rate} went bad")
    elif is_weighted:
        message = _("{rows}; of those with an outcome, {rate} went bad")
    else:
        message = _("{rows}; of the {known} with an outcome, {rate} went bad")
    known, rate = decimal(figures["known"], 0), percent(figures["bad_rate"])
    return message.format(rows=rows, known=known, rate=rate)


def _headlines(summary: pd.DataFrame, n_changed: int) -> list[Headline]:
    """Show the new book's metrics beside the old. `summary` has a row for each, the old first."""
    headlines = []
    for metric, field in usual("approval_rate", "approved_bad_rate", "gini").items():
        old, new = map(field.figure, summary[metric])
        context = ""
        if not old.is_missing:
            context = _("was {old}", old=old)
            if metric == "approved_bad_rate" and summary["approved_unknown"].any():
                context += _("; known outcomes only")
        headlines.append(field.headline(new, context))
    headlines.append(Headline(_("Decisions that change"), Figure(n_changed, "count")))
    return headlines


def _swap_blocks(comparison: Comparison) -> list[Block]:
    assert comparison.summary is not None and comparison.swaps is not None
    summary = comparison.summary.assign(book=[_("Old"), _("New")])
    summary_fields = {
        "book": Field(_("Book")),
        "approval_rate": Field(_("Approved"), "percent"),
        **usual("refer_rate", "decline_rate", "approved_bad_rate"),
        "approved_unknown": Field(_("Approvals with no outcome"), "count"),
        **usual("gini", "limited_exposure", "limited_bad_exposure", "limited_loss"),
    }
    swap_fields = {
        "old": Field(_("Old"), "decision"),
        "new": Field(_("New"), "decision"),
        "rows": Field(_("Applicants"), "count"),
        **usual("share"),
        "known": Field(_("With an outcome"), "count"),
        "bad_rate": Field(_("Their bad rate"), "percent"),
        **usual(*MONEY),
    }
    note = _(
        "These figures include any training loans in the data, which make a book look better than "
        "it will be in use."
    )
    if "limited_exposure" in summary:
        note += f" {limits_note()}"
    return [
        Table.of(_("Overall"), summary, summary_fields, note),
        Table.of(_("From each old decision to each new one"), comparison.swaps, swap_fields),
    ]


def _applicants_table(applicants: pd.DataFrame, list_name: str) -> Table:
    """List the applicants by kind of change, with the first few hundred of each kind."""
    change = Field(_("Change"))
    fields = {
        "row": Field(_("Row")),
        "change": change,
        "old_rule": Field(_("Old rule")),
        "old_decision": Field(_("Old"), "decision"),
        "old_terms": Field(_("Old terms")),
        "new_rule": Field(_("New rule")),
        "new_decision": Field(_("New"), "decision"),
        "new_terms": Field(_("New terms")),
        **usual("loans"),
    }
    listed = applicant_list(applicants)
    groups = {name: listed[listed["change"] == name] for name in _change_names().values()}
    message = _("{change}: the first {n} of {all} are listed.")
    notes = [
        message.format(change=name, n=_MAX_APPLICANTS, all=decimal(len(group), 0))
        for name, group in groups.items()
        if len(group) > _MAX_APPLICANTS
    ]
    if list_name:
        notes.append(_("The whole list is in {file}.", file=list_name))
    shown = pd.concat([group.head(_MAX_APPLICANTS) for group in groups.values()])
    title = _("Whose decision changes")
    if "new_terms" in applicants:
        title = _("Whose decision or terms change")
    return Table.of(title, shown, fields, " ".join(notes), folded=True, filter_by=change)


def applicant_list(applicants: pd.DataFrame) -> pd.DataFrame:
    """Put each applicant's row, and the kind of change, in front of `Comparison.applicants`."""
    new = applicants["new_decision"]
    kinds = new.where(new != applicants["old_decision"], "terms")
    listed = applicants.assign(row=applicants.index, change=kinds.map(_change_names()).to_numpy())
    return listed[["row", "change", *applicants.columns]]


def _change_names() -> dict[str, str]:
    return {
        "approve": _("Newly approved"),
        "decline": _("Newly declined"),
        "refer": _("Newly referred"),
        "terms": _("Other terms"),
    }
