"""The model card: what a validator needs to know of a book, in one table."""

import json
from collections.abc import Iterator

from rulekit._utils.formatting import percent
from rulekit._utils.language import _
from rulekit.counts import Sample
from rulekit.io.workbook.grammar import vocabulary
from rulekit.learning.notes import left_out_words
from rulekit.rules import RuleBook
from rulekit.text.listing import row_noun, sample_name
from rulekit.text.wording import counted


def card_items(book: RuleBook) -> Iterator[tuple[str, str]]:
    origin, unset = book.provenance, _("not stated")
    titles = dict(vocabulary(book)["signoff"])
    yield titles.pop("purpose"), book.signoff.get("purpose", unset)
    yield titles.pop("version"), book.signoff.get("version", unset)
    for name, sample in book.samples.items():
        yield sample_name(name), _sample_words(book, sample)
    yield _("Data fingerprint (SHA-256)"), origin.fingerprint
    yield _("Columns in use"), _(", ").join(book.used_columns) or _("none")
    why = left_out_words()
    left_out = [f"{name} ({why[each]})" for name, each in origin.left_out.items()]
    yield _("Left out"), _(", ").join(left_out) or _("none")
    settings = origin.settings.items()
    yield (
        _("Settings"),
        "; ".join(f"{n} = {json.dumps(v, ensure_ascii=False)}" for n, v in settings),
    )
    yield _("Edited by hand"), _("yes") if origin.edited else _("no")
    yield _("rulekit version"), origin.rulekit_version
    yield _("Limits"), " ".join(_limits(book))
    for name, title in titles.items():
        yield title, book.signoff.get(name, "")


def _sample_words(book: RuleBook, sample: Sample) -> str:
    words, recipe = counted(sample.total.n_rows, row_noun(book)), book.provenance.holdout
    if book.has_bad_rates:
        words += _(" of which {rate} went bad", rate=percent(sample.total.bad_rate))
    if sample.origin == "file":
        return f"{words}; {_('a separate file')}"
    if sample.origin and recipe:
        how = _("a random {share} of each outcome, drawn with seed {seed}")
        if not book.schema.target.is_observed:
            how = _("a random {share}, drawn with seed {seed}")
        if sample.origin == "latest":
            how = _("the latest rows, with {column} from {date} on")
        words += "; " + how.format(
            share=percent(recipe.share, 0), seed=recipe.seed, column=recipe.by, date=recipe.since
        )
    return words


def _limits(book: RuleBook) -> Iterator[str]:
    if book.has_bad_rates:
        yield _(
            "Outcomes exist only for past approvals, so the figures say nothing sure of applicants "
            "who were declined before."
        )
    yield _("The rules show association, not cause, and hold only while new rows resemble the old.")
    if len(book.samples) < 2:
        yield _("No hold-out has tested them.")
