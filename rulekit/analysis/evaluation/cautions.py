"""What a reader should be told of an evaluation before relying on its figures."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit.analysis.measures.metrics import metric_names, show_metric
from rulekit.analysis.verification.checks import findings
from rulekit.counts import TEST, TRAIN, rates_differ
from rulekit.learning.notes import Note, data_notes
from rulekit.text.listing import sample_name

if TYPE_CHECKING:
    from rulekit.analysis.evaluation.result import Evaluation

_WIDE_GAP = 0.10
_MOST_UNPLACED = 0.05
_MOST_FAULTS = 5


def notes_of(result: "Evaluation") -> list[Note]:
    faults = findings(result.book) if result.book.provenance.edited else []
    messages = list(dict.fromkeys(each.message for each in faults))[:_MOST_FAULTS]
    flawed = [Note(each, warns=False, serious=True) for each in messages]
    found = [*_unplaced_notes(result), *_holdout_notes(result), *_fairness_notes(result)]
    return [*flawed, *found, *data_notes(result.book)]


def _unplaced_notes(result: "Evaluation") -> Iterator[Note]:
    book = result.book
    for name in result.current:
        sample = book.samples[name]
        share = sample.by_rule[book.default.id].weight / sample.total.weight
        if share > _MOST_UNPLACED:
            message = _(
                "No rule can decide {share} of the {sample} sample, for values that are blank, new "
                "or unreadable. Check how its columns are typed and spelt.",
                share=percent(share),
                sample=sample_name(name).lower(),
            )
            yield Note(message, serious=True)


def _holdout_notes(result: "Evaluation") -> Iterator[Note]:
    measured = result.measured
    if TRAIN not in measured or TEST not in measured:
        return
    before, after = (result.book.samples[name].total for name in (TRAIN, TEST))
    has_moved = abs(after.bad_rate - before.bad_rate) > _WIDE_GAP * before.bad_rate
    if result.book.has_decisions and has_moved and rates_differ(before, after):
        message = _(
            "The bad rate as a whole is {after} in the hold-out, against {before} in training, so "
            "rules may be flagged for that alone. Recent loans may not have had time to go bad.",
            after=percent(after.bad_rate),
            before=percent(before.bad_rate),
        )
        yield Note(message, serious=True)
    gaps = []
    for name, label in metric_names().items():
        train, test = getattr(measured[TRAIN], name), getattr(measured[TEST], name)
        if abs(train - test) > _WIDE_GAP + 1e-9 and name not in ("boosted_gini", "profit"):
            shown = {"train": show_metric(name, train), "test": show_metric(name, test)}
            gaps.append(_("{figure} ({train} against {test})", figure=label, **shown))
    if gaps:
        message = _(
            "Training and hold-out differ by over ten points in {figures}. The rules may fit "
            "noise, or the two samples may be unalike.",
            figures=listed(gaps),
        )
        yield Note(message, serious=True)


def _fairness_notes(result: "Evaluation") -> Iterator[Note]:
    groups = result.fairness
    for column, flagged in groups[groups["flagged"].astype(bool)].groupby("column", sort=False):
        ratios = zip(flagged["group"], flagged["ratio"], strict=True)
        message = _(
            "By {column}, the approval rate is under 0.8 of the best-treated group's for {groups}. "
            "See Fairness.",
            column=column,
            groups=listed([f"{group} ({decimal(ratio)})" for group, ratio in ratios]),
        )
        yield Note(message, serious=True)
