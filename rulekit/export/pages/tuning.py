"""These blocks show what cross-validation found, on a page of their own or in the report."""

from functools import partial
from typing import Any, Literal

import pandas as pd

from rulekit._utils.formatting import decimal, number
from rulekit._utils.language import _
from rulekit.analysis.tuning import Tuning
from rulekit.export.blocks import (
    Axis,
    Block,
    Chart,
    Field,
    Figure,
    Headline,
    Page,
    Section,
    Series,
    Table,
)
from rulekit.export.pages.common import field_of, usual
from rulekit.export.palette import INK, MUTED, STRONG
from rulekit.text.listing import with_weighting_note
from rulekit.text.wording import counted


def tuning_page(tuning: Tuning) -> Page:
    metric = tuning.metric
    name = field_of(metric).title
    chosen, best = _marked_row(tuning, "chosen"), _marked_row(tuning, "best")
    boosted = tuning.algorithms[metric]["Boosted"]
    error = _("standard error {error}", error=decimal(best["standard_error"], 3))
    headlines = [
        Headline(_("Rules"), Figure(chosen["rules"], "decimal", 1), _("mean over the folds")),
        Headline(_("Chosen {metric}", metric=name), Figure(chosen[metric], "decimal", 3)),
        Headline(_("Best {metric}", metric=name), Figure(best[metric], "decimal", 3), error),
        Headline(_("Boosted model"), Figure(boosted, "decimal", 3), _("the ceiling")),
    ]
    return Page(
        title=_("Tuning the rule book"),
        subtitle=_describe_method(tuning),
        finding=_finding(tuning),
        headlines=headlines,
        sections=[
            Section("tuning", _("Tuning"), _evidence_blocks(tuning)),
            Section("tried", _("Settings tried"), [results_table(tuning)]),
        ],
    )


def tuning_blocks(tuning: Tuning) -> list[Block]:
    """Give the blocks of the report's Tuning section."""
    return [f"{_describe_method(tuning)}. {_finding(tuning)}", *_evidence_blocks(tuning)]


def _evidence_blocks(tuning: Tuning) -> list[Block]:
    curve = [] if tuning.learning_curve.empty else [_learning_curve_chart(tuning)]
    return [_size_chart(tuning), *curve, algorithms_table(tuning)]


def _finding(tuning: Tuning) -> str:
    settings = [f"{name} {_setting_text(name, value)}" for name, value in tuning.settings.items()]
    finding = _(
        "The simplest setting within one standard error of the best is {settings}.",
        settings=", ".join(settings),
    )
    if tuning.skipped_lookahead:
        finding += " " + _(
            "To save time, guided trees were judged without looking ahead. The book that you "
            "learn with the same setting does look ahead, and often scores higher."
        )
    return with_weighting_note(finding, tuning.weighted_by)


def algorithms_table(tuning: Tuning) -> Table:
    fields = {
        "algorithm": Field(_("Algorithm")),
        **usual("gini", "accuracy"),
        "seconds": Field(_("Seconds to fit"), "decimal", 2),
        "rules": Field(_("Leaves"), "decimal", 1),
        "conditions": Field(_("Conditions per rule"), "decimal", 1),
    }
    note = _(
        "The three trees come from the same code, with the chosen sizes. The boosted model has no "
        "readable rules, and shows how much the data can give."
    )
    if "C4.5" not in tuning.algorithms.index:
        fields["rules"] = Field(_("Rules"), "decimal", 1)
        note = _("The boosted model has no readable rules, and shows how much the data can give.")
    return Table.of(_("Algorithms side by side"), tuning.algorithms.reset_index(), fields, note)


def results_table(tuning: Tuning, most: int | None = None) -> Table:
    """Tabulate the settings that were tried. With `most`, keep only the best and the chosen one."""
    frame = tuning.results.sort_values(tuning.metric, ascending=False, kind="stable")
    if most:
        rank = pd.Series(range(len(frame)), index=frame.index)
        frame = frame[frame["chosen"] | (rank < most)]
    best = frame["best"].map({True: _("best"), False: ""})
    chosen = frame["chosen"].map({True: _("chosen"), False: ""})
    marks = (best + ", " + chosen).str.strip(", ")
    fields = {name: Field(name, words=partial(_setting_text, name)) for name in tuning.settings}
    fields |= {
        "rules": Field(_("Rules"), "decimal", 1),
        tuning.metric: Field(field_of(tuning.metric).title, "decimal", 3),
        "standard_error": Field(_("Standard error"), "decimal", 3),
        "mark": Field(_("Result")),
    }
    return Table.of(_("Settings, best first"), frame.assign(mark=marks), fields)


def _marked_row(tuning: Tuning, mark: Literal["chosen", "best"]) -> pd.Series:
    return tuning.results[tuning.results[mark]].iloc[0]


def _describe_method(tuning: Tuning) -> str:
    if tuning.split_by:
        kind = _("folds in order of {column}", column=tuning.split_by)
    else:
        kind = _("stratified folds")
    settings = counted(len(tuning.results), "setting")
    return _("{settings} on {n} {kind}", settings=settings, n=tuning.n_folds, kind=kind)


def _setting_text(name: str, value: Any) -> str:
    if value is None:
        return _("as preset") if name == "min_samples_leaf" else _("none")
    return number(value)


def _size_chart(tuning: Tuning) -> Chart:
    """Chart each setting's metric against its number of rules."""
    results, metric = tuning.results, tuning.metric
    chosen, best = _marked_row(tuning, "chosen"), _marked_row(tuning, "best")
    by_size = results.sort_values(["rules", metric], ascending=[True, False])
    # The frontier joins the settings that no smaller book beats.
    frontier = by_size[by_size[metric] >= by_size[metric].cummax()]
    low = best[metric] - best["standard_error"]
    series = [
        Series(_("One standard error below the best"), None, low, MUTED, "dashed"),
        Series("", results["rules"], results[metric], STRONG[None], "points", "dot"),
        Series("", frontier["rules"], frontier[metric], INK),
        Series(_("Chosen"), chosen["rules"], chosen[metric], INK, "points", "ring"),
    ]
    y = Axis(_("Cross-validated {metric}", metric=field_of(metric).title), "decimal", reach=())
    return Chart(_("What more rules buy"), Axis(_("Rules"), "count"), y, series)


def _learning_curve_chart(tuning: Tuning) -> Chart:
    curve, metric = tuning.learning_curve, tuning.metric
    rows, tested, error = curve["rows"], curve[metric], curve["standard_error"]
    series = [
        Series(_("Training"), rows, curve[f"train_{metric}"], STRONG[None], "dashed", "dot"),
        Series("", rows, tested + error, INK, "intervals", low=tested - error),
        Series(_("Cross-validated"), rows, tested, INK, marker="dot"),
    ]
    y = Axis(field_of(metric).title, "decimal", reach=())
    return Chart(_("What more rows buy"), Axis(_("Training rows"), "count"), y, series)
