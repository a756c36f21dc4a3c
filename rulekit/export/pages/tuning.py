"""What cross-validation found."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from rulekit._utils.formatting import decimal, number
from rulekit._utils.language import _
from rulekit.analysis.measures.metrics import metric_names
from rulekit.analysis.selection.tuning import Tuning
from rulekit.export import charts
from rulekit.export.blocks import Block, Chart, Field, Figure, Headline, Page, Section, Table
from rulekit.export.palette import INK, LINE, STRONG
from rulekit.text.wording import counted

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def tuning_page(tuning: Tuning) -> Page:
    results, metric = tuning.results, tuning.metric
    chosen, best = (results[results[mark]].iloc[0] for mark in ("chosen", "best"))
    name, ceiling = metric_names()[metric], tuning.algorithms[metric]["Boosted"]
    error = _("standard error {error}", error=decimal(best["standard_error"], 3))
    headlines = [
        Headline(_("Rules"), Figure(chosen["rules"], "decimal", 1), _("mean over the folds")),
        Headline(_("Chosen {metric}", metric=name), Figure(chosen[metric], "decimal", 3)),
        Headline(_("Best {metric}", metric=name), Figure(best[metric], "decimal", 3), error),
        Headline(_("Boosted model"), Figure(ceiling, "decimal", 3), _("the ceiling")),
    ]
    sections = [
        Section("tuning", _("Tuning"), tuning_blocks(tuning)[1:]),
        Section("tried", _("Settings tried"), [results_table(tuning)]),
    ]
    return Page(
        _("Tuning the rule book"), _method(tuning), finding(tuning), headlines, (), sections
    )


def tuning_blocks(tuning: Tuning) -> list[Block]:
    words = f"{_method(tuning)}. {finding(tuning)}"
    return [words, _size_chart(tuning), _learning_chart(tuning), algorithms_table(tuning)]


def finding(tuning: Tuning) -> str:
    return _(
        "The simplest setting within one standard error of the best is {settings}.",
        settings=", ".join(
            f"{name} {_setting(name, value)}" for name, value in tuning.settings.items()
        ),
    )


def algorithms_table(tuning: Tuning) -> Table:
    fields = {
        "algorithm": Field(_("Algorithm")),
        "gini": Field(_("Gini"), "decimal", 3),
        "accuracy": Field(_("Accuracy"), "percent"),
        "seconds": Field(_("Seconds to fit"), "decimal", 2),
        "rules": Field(_("Leaves"), "decimal", 1),
        "conditions": Field(_("Conditions per rule"), "decimal", 1),
    }
    note = _(
        "The three trees come from the same code, with the chosen sizes. The boosted model has no "
        "readable rules, and shows how much the data can give."
    )
    return Table.of(_("Algorithms side by side"), tuning.algorithms.reset_index(), fields, note)


def results_table(tuning: Tuning, most: int | None = None) -> Table:
    frame = tuning.results.sort_values(tuning.metric, ascending=False, kind="stable")
    if most:
        frame = frame[frame["chosen"] | (pd.Series(range(len(frame)), frame.index) < most)]
    marks = [
        ", ".join([_("best")] * best + [_("chosen")] * chosen)
        for best, chosen in zip(frame["best"].tolist(), frame["chosen"].tolist(), strict=True)
    ]
    shown = {name: [_setting(name, each) for each in frame[name]] for name in tuning.settings}
    fields = {name: Field(name) for name in tuning.settings} | {
        "rules": Field(_("Rules"), "decimal", 1),
        tuning.metric: Field(metric_names()[tuning.metric], "decimal", 3),
        "standard_error": Field(_("Standard error"), "decimal", 3),
        "mark": Field(_("Result")),
    }
    return Table.of(_("Settings, best first"), frame.assign(mark=marks, **shown), fields)


def _method(tuning: Tuning) -> str:
    kind = (
        _("folds in order of {column}", column=tuning.split_by)
        if tuning.split_by
        else _("stratified folds")
    )
    return _(
        "{settings} on {n} {kind}",
        settings=counted(len(tuning.results), "setting"),
        n=tuning.n_folds,
        kind=kind,
    )


def _setting(name: str, value: Any) -> str:
    if value is None:
        return _("as preset") if name == "min_samples_leaf" else _("none")
    return number(value)


def _size_chart(tuning: Tuning) -> Chart:
    results, metric = tuning.results, tuning.metric
    chosen, best = (results[results[mark]].iloc[0] for mark in ("chosen", "best"))
    front = results.sort_values(["rules", metric], ascending=[True, False])
    front = front[front[metric] >= front[metric].cummax()]

    def draw(axes: "Axes") -> None:
        low = best[metric] - best["standard_error"]
        axes.axhspan(low, best[metric], color=LINE, alpha=0.5, lw=0, label=_("One standard error"))
        axes.plot(results["rules"], results[metric], ".", color=STRONG[None], ms=3)
        axes.plot(front["rules"], front[metric], "-", color=INK, lw=1.2)
        axes.plot(
            chosen["rules"], chosen[metric], "o", ms=9, mfc="none", mew=2, c=INK, label=_("Chosen")
        )
        axes.set(
            xlabel=_("Rules"), ylabel=_("Cross-validated {metric}", metric=metric_names()[metric])
        )
        axes.locator_params("x", integer=True)
        charts.legend_above(axes)

    return Chart(_("What more rules buy"), draw)


def _learning_chart(tuning: Tuning) -> Chart:
    curve, metric = tuning.learning_curve, tuning.metric

    def draw(axes: "Axes") -> None:
        axes.plot(
            curve["rows"], curve[f"train_{metric}"], ".--", color=STRONG[None], label=_("Training")
        )
        axes.errorbar(
            curve["rows"],
            curve[metric],
            curve["standard_error"],
            fmt=".-",
            color=INK,
            label=_("Cross-validated"),
        )
        axes.set(xlabel=_("Training rows"), ylabel=metric_names()[metric])
        axes.locator_params("x", nbins=5)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        charts.legend_above(axes)

    return Chart(_("What more rows buy"), draw)
