"""This module writes the notes that a reader should see before relying on an evaluation."""

from collections.abc import Iterator, Mapping

import pandas as pd

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit.analysis.metrics import OPTIONAL_METRICS, Metrics, format_metric, metric_names
from rulekit.analysis.verification.checks import findings
from rulekit.book.figures import check_of, figures_of, later_sample
from rulekit.book.kinds import kind_of
from rulekit.learning.notes import Note, data_notes
from rulekit.model.counts import TEST, TRAIN, Sample, rates_differ
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer, sample_name

# These limit how far the hold-out may be from training without a note.
_MAX_METRIC_GAP = 0.10
_MAX_RELATIVE_BAD_RATE_SHIFT = 0.10

_MAX_DEFAULT_RULE_SHARE = 0.05
_MAX_FINDINGS_SHOWN = 5


def collect_notes(
    book: RuleBook,
    samples: Mapping[str, Sample],
    metrics: Mapping[str, Metrics],
    fairness: pd.DataFrame,
) -> list[Note]:
    """Give all the notes on a book, in the current language.

    `samples` are those in which every rule has been counted, `metrics` are by sample, and
    `fairness` has a row for each protected group.
    """
    texts = [*_default_rule_notes(book, samples), *_check_notes(book)]
    if TRAIN in metrics and TEST in metrics:
        texts += _bad_rate_shift_notes(book)
        texts += _metric_gap_notes(metrics[TRAIN], metrics[TEST])
    texts += _fairness_notes(fairness)
    return [*_edit_notes(book), *(Note(text, serious=True) for text in texts), *data_notes(book)]


def _edit_notes(book: RuleBook) -> list[Note]:
    """Report the first few faults, such as gaps and overlaps, of a book that was edited by hand."""
    if not book.provenance.edited:
        return []
    messages = list(dict.fromkeys(finding.message for finding in findings(book)))
    return [Note(message, warns=False, serious=True) for message in messages[:_MAX_FINDINGS_SHOWN]]


def _default_rule_notes(book: RuleBook, samples: Mapping[str, Sample]) -> Iterator[str]:
    for name, sample in samples.items():
        share = sample.by_rule[book.default.id].weight / sample.total.weight
        if share > _MAX_DEFAULT_RULE_SHARE:
            message = _(
                "No rule can decide {share} of the {sample} sample, for values that are blank, "
                "new, unreadable or out of range. Check how its columns are typed and spelt."
            )
            if kind_of(book).has_gap(book):
                message = _("No rule decides {share} of the {sample} sample.")
            yield message.format(share=percent(share), sample=sample_name(name).lower())


def _check_notes(book: RuleBook) -> Iterator[str]:
    """Name the rules and bands whose loans in the later sample speak against their decision."""
    later = later_sample(book)
    if later is None or not book.has_bad_rates:
        return
    failures = [
        _(
            "{rule} ({decision}, {rate} bad)",
            rule=rule.id,
            decision=answer(rule).lower(),
            rate=percent(figures_of(book, rule, later).bad_rate),
        )
        for rule in book.deciders
        if check_of(book, rule, later) == "fails"
    ]
    if failures:
        message = _("The {sample} calls for another decision in {rules}.")
        yield message.format(sample=sample_name(later).lower(), rules=listed(failures))


def _bad_rate_shift_notes(book: RuleBook) -> Iterator[str]:
    train, test = book.samples[TRAIN].total, book.samples[TEST].total
    is_large = abs(test.bad_rate - train.bad_rate) > _MAX_RELATIVE_BAD_RATE_SHIFT * train.bad_rate
    if book.has_decisions and is_large and rates_differ(train, test):
        message = _(
            "The bad rate as a whole is {after} in the hold-out, against {before} in training, so "
            "rules may be flagged for that alone.",
            after=percent(test.bad_rate),
            before=percent(train.bad_rate),
        )
        if test.bad_rate < train.bad_rate:
            message += " " + _("If its loans are recent, they may not have had time to go bad.")
        yield message


def _metric_gap_notes(train_metrics: Metrics, test_metrics: Metrics) -> Iterator[str]:
    gaps = []
    for name, label in metric_names().items():
        train, test = getattr(train_metrics, name), getattr(test_metrics, name)
        # The margin keeps rounding error from flagging a gap that is exactly on the limit.
        if name not in OPTIONAL_METRICS and abs(train - test) > _MAX_METRIC_GAP + 1e-9:
            train, test = format_metric(name, train), format_metric(name, test)
            gap = _("{figure} ({train} against {test})", figure=label, train=train, test=test)
            gaps.append(gap)
    if gaps:
        yield _(
            "Training and hold-out differ by over ten points in {figures}. The rules may fit "
            "noise, or the two samples may be unalike.",
            figures=listed(gaps),
        )


def _fairness_notes(fairness: pd.DataFrame) -> Iterator[str]:
    flagged = fairness[fairness["flagged"].astype(bool)]
    for column, groups in flagged.groupby("column", sort=False):
        ratios = zip(groups["group"], groups["ratio"], strict=True)
        yield _(
            "By {column}, the approval rate is under 0.8 of the best-treated group's for {groups}. "
            "See Fairness.",
            column=column,
            groups=listed([f"{group} ({decimal(ratio)})" for group, ratio in ratios]),
        )
