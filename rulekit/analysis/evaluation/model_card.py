"""The model card is one table of what a validator needs to know about a book."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from rulekit._utils.formatting import percent
from rulekit._utils.language import _
from rulekit.book.shaping import shaping_steps
from rulekit.learning.notes import left_out_words, still_left_out
from rulekit.model.counts import Sample
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.edits import step_text
from rulekit.text.listing import lapse_notice, sample_name, size_and_bad_rate


def model_card_items(book: RuleBook) -> Iterator[tuple[str, str]]:
    """Give the title and the text of each line of the card, in the current language."""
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
