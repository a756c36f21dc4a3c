"""A file may be as rulekit wrote it, and still hold a book that someone edited, shaped or signed.

Such a book may be replaced only by a later version of itself.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from rulekit.book.data import content_digest
from rulekit.book.shaping import ShapingStep, shaping_steps
from rulekit.errors import RulekitError
from rulekit.io.book_json import read_json
from rulekit.model.provenance import LaterChoice, SourceFile
from rulekit.model.signoff import approvals_in, digest
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import in_words_of


def edition_of(book: RuleBook) -> str:
    """Hash all that people can edit in a book."""
    comments = [rule.comment for rule in book.all_rules]
    return digest([content_digest(book), comments, book.signoff])


def origin_of(source: SourceFile | None, folder: Path) -> str:
    """Identify the file that a folder's book came from, without giving away its path."""
    if source is None:
        return ""
    file = source.path.resolve()
    route = os.path.relpath(file, folder) if file.anchor == folder.anchor else str(file)
    return digest([route, source.edition])


def find_loss(
    file: Path,
    origin: str,
    new: RuleBook | None,
    source: SourceFile | None,
    steps: Sequence[ShapingStep],
) -> str | None:
    """Say what work in the book of `file`, which has this `origin`, the `new` book would lose.

    `new` came from `source`. If it is None, it is yet to be learned, with these `steps` of shaping.
    """
    try:
        old = _read_as_written(file)
    except RulekitError:
        return "this holds a book that this version of rulekit cannot read"
    if approvals_in(old.signoff) and not (new and _is_approved_alike(old, new)):
        return "this holds a signed book, whose approval would be lost"
    later_of = {edition_of(new) if new else "", source.edition if source else ""}
    if edition_of(old) in later_of:
        return None
    has_same_origin = bool(source) and origin == origin_of(source, file.parent)
    if _is_edited(old) and not (has_same_origin and new and _is_edited(new)):
        return "this holds another book, which someone edited"
    old_steps, new_steps = shaping_steps(old), shaping_steps(new) if new else tuple(steps)
    if old_steps != new_steps[: len(old_steps)] and not has_same_origin:
        return "this holds a tree that someone shaped"
    for what in old.provenance.set_later:
        is_kept = new and (
            what in new.provenance.set_later or _chosen(new, what) == _chosen(old, what)
        )
        if not (is_kept or has_same_origin):
            return f"this holds a book whose {what} someone has set since it was learned"
    return None


def _chosen(book: RuleBook, what: LaterChoice) -> object:
    if what == "cut-offs":
        return book.cutoffs and book.cutoffs.policy
    return book.provenance.settings.get("terms") if what == "terms" else book.reason_codes


def _read_as_written(file: Path) -> RuleBook:
    if file.suffix.lower() == ".json":
        return read_json(file)
    from rulekit.io.workbook.reader import read_unedited  # openpyxl is slow to load

    return read_unedited(file)


def _is_approved_alike(old: RuleBook, new: RuleBook) -> bool:
    """Both books are worded afresh, since a language or a release may word a reason otherwise."""
    digests = (content_digest(in_words_of(book, old.lang)) for book in (old, new))
    return bool(approvals_in(new.signoff)) and len(set(digests)) == 1


def _is_edited(book: RuleBook) -> bool:
    """Tell whether a book holds anything that its settings would not give again."""
    from rulekit.learning.blank_rules import is_blank_rule  # `score` must not wait for the learner

    policy = book.provenance.settings.get("policy", ())
    policy_ids = {rule.get("id") for rule in policy}
    reasons = {rule.get("reason") for rule in policy} | {
        step.reason for step in shaping_steps(book)
    }
    return (
        book.provenance.edited
        or any(rule.id not in policy_ids and not is_blank_rule(rule) for rule in book.overrides)
        or any(rule.comment for rule in book.all_rules)
        or any(rule.effects is None and rule.reason not in reasons for rule in book.all_rules)
        or any(name != "purpose" for name in book.signoff)  # `build` sets the purpose
    )
