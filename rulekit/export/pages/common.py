"""The fields, figures and small tables that several pages share."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit.analysis.evaluation.rejects import Rejects
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.analysis.monitoring.alerts import period_name
from rulekit.book.figures import later_sample
from rulekit.export.blocks import (
    FULL_WIDTH,
    HALF_WIDTH,
    PRINTED_ROWS,
    Axis,
    Chart,
    Field,
    Fields,
    Headline,
    Section,
    Series,
    Table,
)
from rulekit.export.palette import INK, STRONG
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import sample_name

MONEY = ("exposure", "bad_exposure", "bad_rate_by_amount", "loss")
MAX_RULE_BARS = 40  # in a chart that has a bar for each rule
_MAX_UNFOLDED_ROWS = 40
_NEIGHBOURS, _SPREAD_CUTOFFS = 4, 10
_LONGEST_SHORT_NAME = 45  # a chart with a longer one takes the page's whole width


def field_of(name: str) -> Field:
    """Give the usual heading and format of a column that many results have."""
    return {
        "rule": Field(_("Rule")),
        "when": Field(_("When")),
        "decision": Field(_("Decision"), "decision"),
        "column": Field(_("Column")),
        "sample": Field(_("Sample"), words=sample_name),
        "group": Field(_("Group")),
        "change": Field(_("Change")),
        "flag": Field(_("Flag")),
        "alert": flag_field(_("Alert")),
        "rows": Field(_("Rows"), "count"),
        "loans": Field(_("Loans"), "count"),
        "outcomes": Field(_("With an outcome"), "count"),
        "hits": Field(_("Hits"), "count"),
        "share": Field(_("Share"), "percent"),
        "bad_rate": Field(_("Bad rate"), "percent"),
        "approval_rate": Field(_("Approval rate"), "percent"),
        "old_approval_rate": Field(_("Old approval rate"), "percent"),
        "new_approval_rate": Field(_("New approval rate"), "percent"),
        "refer_rate": Field(_("Referred"), "percent"),
        "decline_rate": Field(_("Declined"), "percent"),
        "approved_bad_rate": Field(_("Bad rate among approvals"), "percent"),
        "accuracy": Field(_("Accuracy"), "percent"),
        "gini": Field(_("Gini"), "decimal", 3),
        "boosted_gini": Field(_("Gini of a boosted model"), "decimal", 3),
        "ks": Field(_("KS"), "decimal", 3),
        "psi": Field(_("PSI"), "decimal", 3),
        "gain": Field(_("Gain"), "decimal", 4),
        "split_information": Field(_("Split info"), "decimal", 4),
        "gain_ratio": Field(_("Gain ratio"), "decimal", 4),
        "exposure": Field(_("Amount lent"), "count"),
        "bad_exposure": Field(_("Amount gone bad"), "count"),
        "bad_rate_by_amount": Field(_("Bad by amount"), "percent"),
        "loss": Field(_("Amount lost"), "count"),
        "limited_exposure": Field(_("Lent within limits"), "count"),
        "limited_bad_exposure": Field(_("Gone bad within limits"), "count"),
        "limited_loss": Field(_("Lost within limits"), "count"),
    }[name]


def usual(*names: str, prefix: str = "") -> dict[str, Field]:
    """Give the usual fields of these columns, whose names in the table may start with `prefix`."""
    return {prefix + name: field_of(name) for name in names}


def period_field(title: str) -> Field:
    return Field(title, words=period_name)


def flag_field(words: str) -> Field:
    return Field(_("Flag"), words=lambda is_flagged: f"⚑ {words}" if is_flagged else "")


def yes_or_no(truth: bool | None) -> str:
    return {True: _("yes"), False: _("no"), None: _("cannot tell")}[truth]


def limits_note() -> str:
    return _("A loan that is cut to its limit is taken to go bad all the same, in proportion.")


def money_headlines(money: Mapping[Any, Any]) -> Iterator[Headline]:
    """Lead with the amount lent, and with the amount lost if it is known, or else gone bad."""
    for name in ("exposure", "loss" if "loss" in money else "bad_exposure"):
        if f"approved_{name}" in money:
            context = _("{figure} if all are approved", figure=decimal(money[name], 0))
            yield field_of(name).headline(money[f"approved_{name}"], context)


def headline_rows(result: Evaluation, frame: pd.DataFrame) -> tuple[pd.DataFrame, str]:
    """Give the rows of the sample behind the headline figures, and its name for use in a title.

    If `frame` has no rows for that sample, its last sample is used.
    """
    samples = list(frame["sample"].unique())
    sample = result.judged_on if result.judged_on in samples else samples[-1]
    return frame[frame["sample"] == sample], sample_name(sample or "").lower()


def cutoffs_table(book: RuleBook, title: str, frame: pd.DataFrame, fields: Fields) -> Table:
    """Fold a long table. It prints the rows around the book's cut-offs, and a spread of others."""
    chosen = Field(_("Chosen"), words=lambda is_chosen: "◀" if is_chosen else "")
    table = Table.of(title, frame, {**fields, "chosen": chosen})
    if len(frame) <= _MAX_UNFOLDED_ROWS:
        return table
    kept = set(np.linspace(0, len(frame) - 1, _SPREAD_CUTOFFS).astype(int).tolist())
    for risk in (book.cutoffs.approve, book.cutoffs.decline) if book.cutoffs else ():
        last = int((frame["risk"] <= risk).sum()) - 1
        kept.update(range(max(last - _NEIGHBOURS, 0), min(last + _NEIGHBOURS + 1, len(frame))))
    return replace(table, folded=True, printed_rows=kept | set(np.flatnonzero(frame["chosen"])))


def periods_table(
    result: Evaluation, title: str, frame: pd.DataFrame, fields: Fields, note: str = ""
) -> Table:
    """Fold a long table of months or segments. It prints the latest months, or largest segments."""
    table = Table.of(title, frame, fields, note, folded=len(frame) > _MAX_UNFOLDED_ROWS)
    if result.months and result.months.are_segments:
        return table.ranked(frame.groupby("month")["rows"].transform("sum"), 2 * PRINTED_ROWS)
    return table.ranked(frame["month"].factorize()[0], 2 * PRINTED_ROWS)


def sample_lines(
    book: RuleBook, frame: pd.DataFrame, x: str, y: str, marker: str = ""
) -> Iterator[Series]:
    """Give a dashed grey line for the main sample, and a solid dark one for the later sample."""
    main, later = (
        frame[frame["sample"] == name] for name in (book.main_sample, later_sample(book))
    )
    yield Series(sample_name(book.main_sample), main[x], main[y], STRONG[None], "dashed", marker)
    yield Series(sample_name(later_sample(book) or ""), later[x], later[y], INK, "solid", marker)


def period_chart(
    field: Field, periods: Sequence[str], series: Sequence[Series], are_segments: bool = False
) -> Chart:
    """Chart one figure for each month or segment."""
    names = list(map(period_name, periods))
    title, x = _("{figure} by month"), Axis(_("Month"), "months", names=names)
    if are_segments:
        title, x = _("{figure} by segment"), Axis(_("Segment"), "names", names=names)
    y = Axis(field.title, "percent" if field.kind == "percent" else "decimal")
    return Chart(title.format(figure=field.title), x, y, series, (_width_for(names), 3.0))


def bar_chart(title: str, values: pd.Series, field: Field, is_wide: bool = False) -> Chart:
    """Chart a bar for each name in the index, from the top down, with its value beside it."""
    names = list(values.index)
    texts = [str(field.figure(value)) for value in values]
    x = Axis("", "names", names=names)
    y = Axis(field.title, "percent" if field.kind == "percent" else "decimal")
    bars = Series("", None, values, STRONG[None], "bars", texts=texts)
    size = (FULL_WIDTH if is_wide else _width_for(names), max(3.0, 0.2 * len(names) + 0.5))
    return Chart(title, x, y, [bars], size)


def _width_for(names: Sequence[str]) -> float:
    return FULL_WIDTH if any(len(name) > _LONGEST_SHORT_NAME for name in names) else HALF_WIDTH


def rejects_section(rejects: Rejects | None) -> Section:
    return Section("rejects", _("Past rejects"), [rejects_table(rejects)] if rejects else [])


def rejects_table(rejects: Rejects) -> Table:
    title = _(
        "{everyone} of all applicants would be approved: {loans} of past loans, and {rejects} of "
        "past rejects",
        everyone=percent(rejects.approval_rate("loans", "rejects")),
        loans=percent(rejects.approval_rate("loans")),
        rejects=percent(rejects.approval_rate("rejects")),
    )
    fields = {
        **usual("rule", "decision", "loans"),
        "rejects": Field(_("Past rejects"), "count"),
        "share_of_rejects": Field(_("Share of all rejects"), "percent"),
        "rejected": Field(_("Rejected, of its applicants"), "percent"),
    }
    note = _("Rejects have no outcome, and are in no bad rate.")
    if rejects.is_weighted:
        note += " " + _("Loans and rejects are counted by weight here.")
    return Table.of(title, rejects.by_rule, fields, note)
