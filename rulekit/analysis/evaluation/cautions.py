"""What a reader should know before relying on a book: its notes, and its model card."""

import itertools
import json
from collections.abc import Iterator, Mapping
from typing import Any

from rulekit._utils.formatting import decimal, listed, percent
from rulekit._utils.language import _
from rulekit.analysis.evaluation.fairness import low_ratios
from rulekit.analysis.metrics import OPTIONAL_METRICS, Metrics, format_metric, metric_names
from rulekit.analysis.verification.checks import findings
from rulekit.book.figures import check_of, figures_of, later_sample
from rulekit.book.kinds import kind_of
from rulekit.book.shaping import shaping_steps
from rulekit.learning.notes import Note, data_notes, left_out_words, still_left_out
from rulekit.model.counts import TEST, TRAIN, Sample, rates_differ
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.edits import step_text
from rulekit.text.listing import answer, lapse_notice, sample_name, size_and_bad_rate

# These limit how far the hold-out may be from training without a note.
_MAX_METRIC_GAP = 0.10
_MAX_RELATIVE_BAD_RATE_SHIFT = 0.10

_MAX_DEFAULT_RULE_SHARE = 0.05
_MAX_FINDINGS_SHOWN = 5


def collect_notes(book: RuleBook, metrics: Mapping[str, Metrics]) -> list[Note]:
    """Give all the notes on a book, in the current language. `metrics` are by sample."""
    texts = [*_default_rule_notes(book), *_check_notes(book)]
    if TRAIN in metrics and TEST in metrics:
        texts += _bad_rate_shift_notes(book)
        texts += _metric_gap_notes(metrics[TRAIN], metrics[TEST])
    texts += _fairness_notes(book)
    return [*_edit_notes(book), *(Note(text, serious=True) for text in texts), *data_notes(book)]


def _edit_notes(book: RuleBook) -> list[Note]:
    """Report the first few faults, such as gaps and overlaps, of a book that was edited by hand."""
    if not book.provenance.edited:
        return []
    messages = list(dict.fromkeys(finding.message for finding in findings(book)))
    return [Note(message, warns=False, serious=True) for message in messages[:_MAX_FINDINGS_SHOWN]]


def _default_rule_notes(book: RuleBook) -> Iterator[str]:
    for name, sample in book.current_samples.items():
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


def _fairness_notes(book: RuleBook) -> Iterator[str]:
    for column, ratios in itertools.groupby(low_ratios(book), key=lambda each: each[0]):
        yield _(
            "By {column}, the approval rate is under 0.8 of the best-treated group's for {groups}. "
            "See Fairness.",
            column=column,
            groups=listed([f"{group} ({decimal(ratio)})" for _column, group, ratio in ratios]),
        )


def model_card_items(book: RuleBook) -> Iterator[tuple[str, str]]:
    """Give the title and the text of each line of the model card, in the current language."""
    provenance = book.provenance
    yield _("Purpose"), book.signoff.get("purpose", _("not stated"))
    yield _("Version"), book.signoff.get("version", _("not stated"))
    for name, sample in book.samples.items():
        yield sample_name(name), _describe_sample(book, sample)
    yield _("Data fingerprint (SHA-256)"), provenance.fingerprint
    yield _("Columns in use"), _(", ").join(book.used_columns) or _("none")
    reasons = left_out_words()
    left_out = [f"{name} ({reasons[reason]})" for name, reason in still_left_out(book).items()]
    yield _("Left out"), _(", ").join(left_out) or _("none")
    yield _("Settings"), _describe_settings(provenance.settings)
    for number, step in enumerate(shaping_steps(book), start=1):
        yield _("Shaping step {n}", n=number), step_text(step)
    yield _("Edited by hand"), _("yes") if provenance.edited else _("no")
    yield _("rulekit version"), provenance.rulekit_version
    yield _("Limits"), " ".join(_limitations(book))
    if book.signoff_lapsed:
        yield _("Sign-off"), lapse_notice()
    yield _("Prepared by"), book.signoff.get("prepared_by", "")
    yield _("Reviewed by"), book.signoff.get("reviewed_by", "")
    yield _("Approved by"), book.signoff.get("approved_by", "")
    yield _("Date of approval"), book.signoff.get("approved_on", "")
    yield _("Comments"), book.signoff.get("comments", "")


def _describe_settings(settings: Mapping[str, Any]) -> str:
    return "; ".join(
        f"{name} = {json.dumps(value, ensure_ascii=False)}"
        for name, value in settings.items()
        if name not in ("shaping", "reasons")  # the steps and the codes are listed on their own
    )


def _describe_sample(book: RuleBook, sample: Sample) -> str:
    """Give a sample's size and bad rate and, for a hold-out, how its rows were chosen."""
    text = size_and_bad_rate(book, sample.total)
    if sample.origin == "file":
        return f"{text}; {_('a separate file')}"
    recipe = book.provenance.holdout
    if not (sample.origin and recipe):
        return text
    share, seed = percent(recipe.share, 0), recipe.seed
    if sample.origin == "latest":
        how = _(
            "the latest rows, with {column} from {date} on", column=recipe.by, date=recipe.since
        )
    elif book.schema.target.is_observed:
        how = _("a random {share} of each outcome, drawn with seed {seed}", share=share, seed=seed)
    else:
        how = _("a random {share}, drawn with seed {seed}", share=share, seed=seed)
    return f"{text}; {how}"


def _limitations(book: RuleBook) -> Iterator[str]:
    if book.has_bad_rates:
        yield _(
            "Outcomes exist only for past approvals, so the figures say nothing sure of applicants "
            "who were declined before."
        )
    yield _("The rules show association, not cause, and hold only while new rows resemble the old.")
    if len(book.samples) < 2:
        yield _("No hold-out has tested them.")
