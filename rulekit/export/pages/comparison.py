"""The committee's paper compares an old policy with a new one, and prints on two pages."""

import bisect
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import pandas as pd
from rich.cells import cell_len

from rulekit._utils.formatting import decimal, listed, number, percent
from rulekit._utils.language import _
from rulekit.analysis.comparison import Assumed, Comparison
from rulekit.export.blocks import (
    Block,
    Chart,
    Field,
    Figure,
    Headline,
    Page,
    Section,
    Table,
    sections_of,
)
from rulekit.export.pages.common import MONEY, flag_field, limits_note, usual
from rulekit.text.listing import with_weighting_note
from rulekit.text.wording import counted

_MAX_APPLICANTS = 500  # of each kind of change
_PRINTED_APPLICANTS = 120
_MANY_REFERRALS = 0.01  # the finding names a change of this share of applicants
_SMALL_RISE = 0.05  # of the old bad rate

# Paper is measured in lines of a table, and in characters across.
_PAPER_LINES, _LINES_PER_INCH, _LINES_AROUND_ROWS = 95, 5.5, 4.5
_LINE_WIDTH, _COLUMN_WIDTH = 130, 13


def comparison_page(
    comparison: Comparison,
    list_name: str = "",
    *,
    edits: Table | None = None,
    after: Sequence[Block] = (),
) -> Page:
    """Build the page. It has figures only if the books were compared on some applicants.

    `list_name` is the name of the file that has every applicant who is moved, if there is one.
    `edits` replaces the table of changes, and has its weightiest rows first. `after` follows it.
    """
    changes = edits or Table.of(_("What changed"), comparison.changes, usual("rule", "change"))
    if comparison.effect is None or comparison.applicants is None:
        section = Section("changes", _("Changes"), [changes] if changes.rows else [])
        few = {0: _("The two books are the same."), 1: _("There is one change.")}
        n_changes = len(changes.rows)
        finding = few.get(n_changes, _("There are {n}.", n=counted(n_changes, "change")))
        return Page(_("Old against new"), "", finding, sections=sections_of(section))
    moves = comparison.applicants.filter(like="_rule").melt()["value"].value_counts()
    weights = [0] * len(edits.rows) if edits else comparison.changes["rule"].map(moves)
    changes = changes.ranked(weights, most=None)
    sections = sections_of(
        Section("swaps", _("Swap set"), list(_swap_blocks(comparison))),
        Section("breakdown", _("Where the swaps fall"), list(_breakdowns(comparison))),
        Section("fairness", _("Fairness"), list(_fairness(comparison))),
        Section("changes", _("Changes"), [changes, *after] if changes.rows else after),
    )
    lists = [_moves_table(comparison)]
    if len(comparison.applicants):
        lists.append(_applicants_table(comparison.applicants, list_name))
    warnings = [*_fairness_warnings(comparison.fairness), *comparison.warnings]
    sections = _cut_to_two_pages(sections, warnings)
    sections.append(Section("applicants", _("Applicants"), lists, is_printed=False))
    finding, headlines = _finding(comparison), list(_headlines(comparison))
    return Page(_("Old against new"), "", finding, headlines, warnings, sections)


def _finding(comparison: Comparison) -> str:
    """Give a verdict and its grounds. A change counts only if its interval leaves out zero."""
    assert comparison.effect is not None and comparison.swap_set is not None
    assert comparison.summary is not None
    effect, assumed = comparison.effect, comparison.assumed
    if not comparison.swap_set["rows"].any():
        return _("The new policy approves the same applicants as the old one.")
    if assumed:
        effect = assumed.effect.combine_first(effect)
    signs = (effect["low"] > 0).astype(int) - (effect["high"] < 0)
    n_new, n_known = (comparison.swap_set[name].iloc[0] for name in ("rows", "known"))
    is_unproven = not assumed and n_known < n_new / 2
    clauses = {
        "approval_rate": (
            _("approves fewer applicants ({new}, against {old})"),
            _("approves about as many applicants ({new}, against {old})"),
            _("approves more applicants ({new}, against {old})"),
        ),
        "approved_bad_rate": (
            _("lowers the bad rate among approvals from {old} to {new}"),
            _("has a bad rate among approvals within noise of the old ({new}, against {old})"),
            _("raises the bad rate among approvals from {old} to {new}"),
        ),
        "profit": (
            _("earns {amount} less"),
            _("earns the same to within noise"),
            _("earns {amount} more"),
        ),
    }
    grounds = []
    for name, (old, new, change, *_interval) in effect.reindex([*clauses]).dropna().iterrows():
        if name == "approval_rate" or not is_unproven:
            words, amount = clauses[str(name)][signs[str(name)] + 1], decimal(abs(change), 0)
            grounds.append(words.format(old=percent(old), new=percent(new), amount=amount))
    gains = {signs["approval_rate"], -signs["approved_bad_rate"]}
    gains = {signs["profit"]} if "profit" in signs else gains
    old, new = comparison.summary["refer_rate"]
    if abs(new - old) >= _MANY_REFERRALS:
        grounds.append(_("refers {new}, against {old}", old=percent(old), new=percent(new)))
        gains |= {-1} if 1 in gains and new > old else set()
    bad_rate = effect.T["approved_bad_rate"]
    if is_unproven or effect["change"].isna().any():
        verdict = _("Unproven")
    elif 1 not in gains:
        verdict = _("Worse") if -1 in gains else _("No clear gain")
    elif -1 in gains:
        verdict = _("A trade-off")
    elif "profit" not in signs and bad_rate["high"] > _SMALL_RISE * bad_rate["old"]:
        verdict = _("Unproven")  # more approvals, whose bad rate may be much higher
    else:
        verdict = (
            _("Better on its own training loans") if comparison.has_training_loans else _("Better")
        )
    sentence = _("{verdict}: the new policy {grounds}.")
    if is_unproven:
        sentence = _(
            "{verdict}: the new policy {grounds}, but {n} new approvals have no outcome, and its "
            "bad rate leaves them out."
        )
    elif assumed:
        sentence = _(
            "{verdict}, assuming that rejects have {odds} times the odds of similar loans: the new "
            "policy {grounds}."
        )
    odds, n_unknown = number(assumed.odds if assumed else 0), decimal(n_new - n_known, 0)
    *most, last = grounds
    joined = _("{most}, and {last}", most=_(", ").join(most), last=last) if most else last
    return sentence.format(verdict=verdict, grounds=joined, odds=odds, n=n_unknown)


def _headlines(comparison: Comparison) -> Iterator[Headline]:
    assert comparison.summary is not None and comparison.swap_set is not None
    for metric, field in usual("approval_rate", "approved_bad_rate").items():
        old, new = map(field.figure, comparison.summary[metric])
        context = "" if old.is_missing else _("was {old}", old=old)
        if context and metric != "approval_rate" and comparison.summary["approved_unknown"].any():
            context += _("; known outcomes only")
            if comparison.assumed:
                rate = percent(comparison.assumed.effect["new"][metric])
                context += _("; {rate} with the assumed ones", rate=rate)
        yield field.headline(new, context)
    for name, (_swap, figures) in zip(_swap_names(), comparison.swap_set.iterrows(), strict=True):
        context = _("with no known outcome") if figures["rows"] else ""
        if figures["known"]:
            context = _("bad rate {rate}", rate=percent(figures["bad_rate"]))
        yield Headline(name, Figure(figures["rows"], "count"), context)


def _swap_names() -> list[str]:
    return [_("Newly approved"), _("No longer approved")]


def _swap_fields() -> dict[str, Field]:
    return {
        "rows": Field(_("Applicants"), "count"),
        "known": Field(_("With an outcome"), "count"),
        **usual("bad_rate", "exposure"),
        "expected_loss": Field(_("Expected loss"), "count"),
    }


def _swap_blocks(comparison: Comparison) -> Iterator[Block]:
    summary, swaps, effect = comparison.summary, comparison.swaps, comparison.effect
    assert summary is not None and swaps is not None and effect is not None
    assert comparison.swap_set is not None and comparison.applicants is not None
    sample = {
        False: _("Measured on a hold-out of {rows}, with no training loan among them."),
        True: _(
            "Measured on {rows}. They include the new policy's training loans, so it looks better "
            "than it will be in use."
        ),
        None: _(
            "Measured on {rows}. If the new policy was made from any of them, it looks better than "
            "it will be in use."
        ),
    }[comparison.has_training_loans].format(rows=counted(swaps["rows"].sum(), "applicant"))
    moved = comparison.applicants
    is_repriced = moved["old_decision"] == moved["new_decision"]
    if n_repriced := round((is_repriced * moved.get("loans", 1)).sum()):
        rows = counted(n_repriced, "applicant")
        sample += " " + _("The same decision on other terms: {rows}.", rows=rows)
    yield with_weighting_note(sample, comparison.weighted_by)

    swap_set, note = comparison.swap_set.assign(swap=_swap_names()), ""
    if comparison.expected_loss is not None:
        swap_set["expected_loss"] = comparison.expected_loss
        note = _(
            "Expected loss is {share} of the amount that went bad, among loans with an outcome.",
            share=percent(comparison.loss_share, 0),
        )
    fields = {"swap": Field(_("Swap")), **_swap_fields()}
    yield Table.of(_("Who is swapped in and out"), swap_set, fields, note)
    others = summary.filter(regex="refer_rate|gini|limited_").T.dropna(how="all")
    note = _("A change is within noise if its 95% interval includes zero.")
    if summary["approved_unknown"].any():
        old, new = (decimal(n_rows, 0) for n_rows in summary["approved_unknown"])
        note += " " + _(
            "Bad rate, loss and profit leave out approvals with no outcome: {old} old, {new} new.",
            old=old,
            new=new,
        )
    if "limited_exposure" in summary:
        note += f" {limits_note()}"
    yield effect_table(
        _("The approvals as a whole, as observed"), pd.concat([effect, others]), note
    )
    if comparison.assumed:
        yield _assumed_table(comparison.assumed)


def effect_table(title: str, effect: pd.DataFrame, note: str, sides: Sequence[str] = ()) -> Table:
    measures = usual("bad_exposure", "approval_rate", "approved_bad_rate", "refer_rate", "gini")
    measures |= usual("limited_exposure", "limited_bad_exposure", "limited_loss")
    measures |= _swap_fields() | {"profit": Field(_("Profit"), "count")}
    rows = []
    for name, (old, new, _change, low, high) in effect.iterrows():
        field = measures[str(name)]
        finer = replace(field, decimals=max(field.decimals, 2))
        figures = [*map(field.figure, (old, new)), *map(finer.figure, (new - old, low, high))]
        rows.append([field.title, *figures])
    titles = [*(sides or (_("Old"), _("New"))), _("Difference"), _("95% interval: from"), _("to")]
    fields = [Field(_("Measure")), *(Field(each, "decimal") for each in titles)]
    return Table(title, fields, rows, note)


def _assumed_table(assumed: Assumed) -> Table:
    swap_ins, odds = assumed.swap_ins, assumed.break_even
    title = _(
        "Assumed, not observed: {rate} of the {n} new approvals with no outcome go bad",
        rate=percent(swap_ins["bad_rate"]),
        n=decimal(swap_ins["rows"], 0),
    )
    if "expected_loss" in swap_ins:
        title += _(", and lose {amount}", amount=decimal(swap_ins["expected_loss"], 0))
    if "profit" in assumed.effect.index:
        aim = _("The new policy earns more than the old")
    else:
        aim = _("The bad rate among approvals is lower than the old")
    limits = {0: _("{aim} at no odds, however low."), math.inf: _("{aim} even if all go bad.")}
    limit = limits.get(odds, _("{aim} only if rejects have under {odds} times the odds."))
    notes = [
        _(
            "Rejects are assumed to have {odds} times the odds of similar loans.",
            odds=number(assumed.odds),
        ),
        "" if math.isnan(odds) else limit.format(aim=aim, odds=decimal(odds, 2)),
        _("The intervals allow for chance, but not for a wrong assumption."),
    ]
    return effect_table(title, assumed.effect, " ".join(notes))


def _breakdowns(comparison: Comparison) -> Iterator[Table]:
    if (segments := comparison.by_segment) is not None:
        fields = {
            "segment": Field(_("Segment")),
            "in_rows": Field(_("Newly approved"), "count"),
            "in_bad_rate": Field(_("Their bad rate"), "percent"),
            "out_rows": Field(_("No longer approved"), "count"),
            "out_bad_rate": Field(_("Their bad rate"), "percent"),
            **usual("old_approval_rate", "new_approval_rate"),
            "lent": Field(_("Change in lending"), "count"),
        }
        if "in_exposure" in segments:
            segments = segments.assign(lent=segments["in_exposure"] - segments["out_exposure"])
        table = Table.of(_("Swaps by {column}", column=comparison.by), segments, fields)
        yield table.ranked(segments["in_share"] + segments["out_share"], most=None)
    titles = {
        "newly approved": _("Newly approved, by the old rule that had stopped them"),
        "no longer approved": _("No longer approved, by the new rule that stops them"),
    }
    assert comparison.by_rule is not None
    fields = usual("rule", "when") | _swap_fields()
    del fields["known"]
    for swap, rules in comparison.by_rule.groupby("swap"):
        yield Table.of(titles[str(swap)], rules, fields).ranked(rules["share"], most=None)


def _fairness(comparison: Comparison) -> Iterator[Table]:
    if (groups := comparison.fairness) is None:
        return
    fields = {
        **usual("column", "group"),
        "rows": Field(_("Applicants"), "count"),
        **usual("old_approval_rate", "new_approval_rate"),
        "old_ratio": Field(_("Old ratio"), "decimal", 2),
        "new_ratio": Field(_("New ratio"), "decimal", 2),
        "flagged": flag_field(_("Under 0.8")),
    }
    note = _("A ratio is a group's approval rate over the highest. Very small groups have none.")
    table = Table.of(_("Approval by protected group"), groups, fields, note)
    yield table.ranked(groups["flagged"] + (groups["old_ratio"] - groups["new_ratio"]).abs(), None)


def _fairness_warnings(groups: pd.DataFrame | None) -> Iterator[str]:
    if groups is not None:
        fallen = groups[groups["flagged"] & (groups["new_ratio"] < groups["old_ratio"])]
        if len(fallen):
            message = _("In {columns}, a group's approval ratio falls, and is under 0.8.")
            yield message.format(columns=listed(list(fallen["column"].unique())))


def _cut_to_two_pages(sections: Sequence[Section], warnings: Sequence[str]) -> list[Section]:
    """Have each ranked table print its first rows, as many as leave the paper on two pages."""
    blocks = [*warnings, *(block for section in sections for block in section.blocks)]

    def cut(block: Block, most: int) -> Block:
        if not (isinstance(block, Table) and block.printed_rows):
            return block
        rows = list(block.printed_rows)[:most] if most < len(block.rows) else None
        return replace(block, printed_rows=rows)

    def n_lines(most: int) -> int:
        return math.ceil(sum(_lines(cut(block, most)) for block in blocks))

    most = max(bisect.bisect(range(1, _PAPER_LINES), _PAPER_LINES, key=n_lines), 1)
    return [replace(each, blocks=[cut(block, most) for block in each.blocks]) for each in sections]


def _lines(block: Block) -> float:
    """Estimate the lines that a block takes on paper."""
    if isinstance(block, str):
        return 0.5 + math.ceil(cell_len(block) / _LINE_WIDTH)
    if isinstance(block, Chart):
        return 2 + block.size[1] * _LINES_PER_INCH + _lines(block.note)
    assert isinstance(block, Table)  # a paper has no other kind of block
    # A row is as high as its longest text, which has the width that the other columns leave.
    width = max(_LINE_WIDTH - _COLUMN_WIDTH * (len(block.fields) - 1), 2 * _COLUMN_WIDTH)
    rows = (block.cells[row] for row in block.printed_rows or range(len(block.rows)))
    lines = sum(math.ceil(max(cell_len(str(cell)) for cell in row) / width) for row in rows)
    return _LINES_AROUND_ROWS + lines + math.ceil(cell_len(block.note) / _LINE_WIDTH)


def _moves_table(comparison: Comparison) -> Table:
    assert comparison.swaps is not None
    fields = {
        "old": Field(_("Old"), "decision"),
        "new": Field(_("New"), "decision"),
        **_swap_fields(),
        **usual(*MONEY, "share"),
    }
    return Table.of(_("From each old decision to each new one"), comparison.swaps, fields)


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
    moved = applicant_list(applicants)
    groups = {name: moved[moved["change"] == name] for name in _change_names().values()}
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
    table = Table.of(title, shown, fields, " ".join(notes), folded=True, filter_by=change)
    # Paper has the first of each kind, so that many approvals cannot crowd out the declines.
    return table.ranked(-shown.groupby("change").cumcount(), _PRINTED_APPLICANTS)


def applicant_list(applicants: pd.DataFrame) -> pd.DataFrame:
    """Put each applicant's row, and the kind of change, in front of `Comparison.applicants`."""
    new = applicants["new_decision"]
    kinds = new.where(new != applicants["old_decision"], "terms")
    moved = applicants.assign(row=applicants.index, change=kinds.map(_change_names()).to_numpy())
    return moved[["row", "change", *applicants.columns]]


def _change_names() -> dict[str, str]:
    return {
        "approve": _("Newly approved"),
        "decline": _("Newly declined"),
        "refer": _("Newly referred"),
        "terms": _("Other terms"),
    }
