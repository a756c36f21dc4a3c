"""The Validation section shows whether the book's figures are likely to hold.

It has confidence intervals, ROC and gains curves, the rules that rest on few bad loans, figures
by month, and the results of learning again on resampled rows. The Fidelity section shows how
closely a book follows its guide, the model that it learned from.
"""

from collections.abc import Iterator

import pandas as pd

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.analysis.evaluation.result import Evaluation
from rulekit.book.figures import FEWEST_BADS, has_few_bads
from rulekit.export.blocks import FULL_WIDTH, Axis, Block, Chart, Field, Series, Shape, Table
from rulekit.export.pages.common import (
    MAX_RULE_BARS,
    field_of,
    headline_rows,
    period_chart,
    period_field,
    periods_table,
    sample_lines,
    usual,
    yes_or_no,
)
from rulekit.export.palette import BAR_TINT, INK, LINE, MUTED, STRONG, tint
from rulekit.model.risk import DECISIONS
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import rows_title, sample_name
from rulekit.text.wording import decision_word, quantity

_MAX_CHARTED_SEGMENTS = 20
_SAMPLE_LOOKS: tuple[tuple[str, Shape, str], ...] = (
    (STRONG[None], "dashed", "square"),
    (INK, "solid", "dot"),
    (MUTED, "dotted", "triangle"),
)


def validation_blocks(result: Evaluation) -> Iterator[Block]:
    if not result.current:
        return
    if result.book.has_bad_rates:
        yield _intervals_table(result)
        roc = _("ROC: bad loans caught against good ones lost")
        yield _capture_chart(result, roc, "goods", _("Good loans refused"))
        gains = _("Gains: bad loans caught by refusing the riskiest")
        yield _capture_chart(result, gains, "loans", _("Loans refused, riskiest first"))
        yield _few_bads_note(result)
    elif result.book.has_decisions:
        yield _("No outcomes are known, so there is no Gini, KS or bad rate.")
    yield from _month_blocks(result)
    if result.resampled:
        yield _(
            "The book was learned again {n} times, on rows drawn at random from training.",
            n=result.resampled.resamples,
        )
        yield _column_stability_table(result)
        yield _threshold_stability_table(result)


def _intervals_table(result: Evaluation) -> Table:
    fields = usual("sample")
    for name in ("gini", "ks"):
        fields[name] = field_of(name)
        fields[f"{name}_low"] = Field(_("95% from"), "decimal", 3)
        fields[f"{name}_high"] = Field(_("95% to"), "decimal", 3)
    note = _("Training figures are optimistic, because the rules were fitted to those loans.")
    return Table.of(_("Gini and KS, with intervals"), result.metrics.reset_index(), fields, note)


def _capture_chart(result: Evaluation, title: str, x_column: str, x_label: str) -> Chart:
    """Chart the share of bad loans caught, from the riskiest down, against another share."""
    origins = pd.DataFrame({"sample": result.curves["sample"].unique(), x_column: 0, "bads": 0})
    series = [
        *sample_lines(result.book, pd.concat([origins, result.curves]), x_column, "bads"),
        Series(_("Chance"), (0, 1), (0, 1), MUTED, "dotted"),
    ]
    return Chart(title, Axis(x_label), Axis(_("Bad loans caught")), series)


def _few_bads_note(result: Evaluation) -> str:
    book = result.book
    rule_ids = [rule.id for rule in book.all_rules if has_few_bads(book, rule)]
    if not rule_ids:
        return _("Every rule rests on at least {n} bad loans.", n=FEWEST_BADS)
    return _(
        "Fewer than {n} bad loans stand behind {rules}, so their bad rates are rough.",
        n=FEWEST_BADS,
        rules=listed(rule_ids),
    )


def _month_blocks(result: Evaluation) -> Iterator[Block]:
    if not result.months:
        yield _("No date column was given, so there are no figures by month.")
        return
    frame = result.by_month.copy()
    column, segments = result.months.column, result.months.are_segments
    fields = {
        "month": period_field(column if segments else _("Month")),
        **usual("sample"),
        "rows": Field(rows_title(result.book), "count"),
        **usual("approval_rate", "bad_rate", "approved_bad_rate", "gini", "ks"),
    }
    note = ""
    if result.book.has_bad_rates:
        frame.loc[frame["bads"] < FEWEST_BADS, ["gini", "gini_low", "gini_high", "ks"]] = None
        note = _("A month with fewer than {n} bad loans is too small for a Gini or KS.")
        if segments:
            note = _("A segment with fewer than {n} bad loans is too small for a Gini or KS.")
        if not segments or frame["month"].nunique() <= _MAX_CHARTED_SEGMENTS:
            yield _month_chart(frame, "bad_rate", segments)
            yield _month_chart(frame, "gini", segments)
    elif not result.book.has_decisions:
        fields |= usual("accuracy")
    title = (_("By {column}") if segments else _("By month of {column}")).format(column=column)
    yield periods_table(result, title, frame, fields, note.format(n=FEWEST_BADS))


def _month_chart(frame: pd.DataFrame, metric: str, segments: bool) -> Chart:
    """Chart a metric for the first three samples: a line over months, or a dot for each segment."""
    months = list(frame["month"].unique())
    samples = list(frame.groupby("sample", sort=False))[: len(_SAMPLE_LOOKS)]
    series = []
    for n, (sample, rows) in enumerate(samples):
        colour, line, marker = _SAMPLE_LOOKS[n]
        x = rows["month"].map(months.index)
        if segments:  # side by side, so that no dot or interval hides another
            x = x + 0.25 * (n - (len(samples) - 1) / 2)
        if metric == "gini":
            series.append(Series("", x, rows["gini_high"], LINE, "intervals", low=rows["gini_low"]))
        label = sample_name(str(sample))
        series.append(
            Series(label, x, rows[metric], colour, "points" if segments else line, marker)
        )
    return period_chart(field_of(metric), months, series, segments)


def _column_stability_table(result: Evaluation) -> Table:
    fields = {
        "column": Field(_("Column"), words=lambda name: result.book.schema[name].title),
        "in_book": Field(_("In the book"), words=yes_or_no),
        "share": Field(_("Recurs in"), "percent", 0),
    }
    return Table.of(_("Which columns recur"), result.column_stability, fields, is_small=True)


def _threshold_stability_table(result: Evaluation) -> Table:
    rows = []
    for name, threshold, share, low, high in result.threshold_stability.to_numpy():
        column = result.book.schema[name]
        nearest_cuts = "" if pd.isna(low) else f"{quantity(low, column)} – {quantity(high, column)}"
        rows.append([column.title, quantity(threshold, column), share, nearest_cuts])
    fields = [
        Field(_("Column")),
        Field(_("Threshold"), "exact"),
        Field(_("Recurs in"), "percent", 0),
        Field(_("Nearest cuts"), "exact"),
    ]
    note = _(
        "A cut recurs if another lies within 5% of the rows. The range holds 80% of the nearest."
    )
    return Table(_("Which thresholds recur"), fields, rows, note, is_small=True)


def fidelity_blocks(result: Evaluation) -> Iterator[Block]:
    overall = fidelity_table(result)
    if overall is None:
        return
    by_rule, sample = headline_rows(result, result.fidelity_by_rule)
    yield _(
        "To compare decisions, the guide approves as many loans as the rules do, taking those "
        "that it finds safest, and declines as many, taking its riskiest."
    )
    yield overall
    yield _disagreement_chart(by_rule.head(MAX_RULE_BARS), sample)
    yield _disagreement_table(result.book, by_rule, sample)


def fidelity_table(result: Evaluation) -> Table | None:
    """Tabulate the agreement in each sample, or return None if there is no guide to agree with."""
    frame = result.fidelity.reset_index().dropna(axis=1, how="all")
    if frame.empty:
        return None
    fields = {
        **usual("sample"),
        "correlation": Field(_("Rank correlation"), "decimal", 3),
        "agreement": Field(_("Same decision"), "percent"),
        "guide_gini": Field(_("The guide's Gini"), "decimal", 3),
    }
    return Table.of(_("How closely the rules follow the guide"), frame, fields)


def _disagreement_table(book: RuleBook, by_rule: pd.DataFrame, sample: str) -> Table:
    # A guide's scores may be probabilities, or points in the hundreds.
    score_decimals = 3 if by_rule["guide_score"].abs().max() < 10 else 0
    fields = {
        **usual("rule", "decision"),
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
    return Table.of(title, by_rule.loc[worst_first], fields).ranked(disagreements[worst_first])


def _disagreement_chart(by_rule: pd.DataFrame, sample: str) -> Chart:
    """Stack, for each rule, the shares of its loans to which the guide gives each decision."""
    series = []
    for each in DECISIONS:
        label, shares, colour = decision_word(each), by_rule[f"guide_{each}"], tint(each, BAR_TINT)
        # Printed in grey, the blue and the red are alike.
        series.append(Series(label, None, shares, colour, "bars", is_hatched=each == "decline"))
    names = list(by_rule["rule"] + " " + by_rule["decision"].map(decision_word))
    title = _("What the guide would do with each rule's loans ({sample})", sample=sample)
    x = Axis(_("Rule"), "names", names=names)
    return Chart(title, x, Axis(_("Share")), series, (FULL_WIDTH, 3.2))
