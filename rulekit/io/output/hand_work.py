"""A folder's book may hold a person's edits although its files are as rulekit wrote them.

`check --out` makes such a folder. Writing another book there would lose those edits.
"""

import hashlib
import os
from collections.abc import Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rulekit.errors import RulekitError
from rulekit.io.book_json import from_json, read_json
from rulekit.io.output.guard import loss_error
from rulekit.io.workbook.cells import WorkbookFile
from rulekit.io.workbook.reader import read_record
from rulekit.io.workbook.record import is_rule_workbook
from rulekit.model.shaping import ShapingStep, shaping_steps
from rulekit.rules import Rule, RuleBook


class _Written(NamedTuple):
    """A file's book, without any later edit to its sheets, and the `origin_of` that book."""

    book: RuleBook
    origin: str = ""


def origin_of(source: Path, folder: Path) -> str:
    """Identify the file that a folder's book came from, without giving away its path."""
    source, folder = source.resolve(), folder.resolve()
    route = os.path.relpath(source, folder) if source.anchor == folder.anchor else source
    return hashlib.sha256(os.fsencode(route)).hexdigest()[:16]


def refuse_to_lose_hand_work(
    paths: list[Path],
    *,
    book: RuleBook | None = None,
    source: Path | None = None,
    steps: Sequence[ShapingStep] = (),
) -> None:
    """Raise an error if a file among `paths` holds edits that `book` does not continue.

    `book` was loaded from `source`. It continues the edits if it has the same ones, if they came
    from that same file before, or if `source` began as a copy of the book that holds them.
    With no `book`, one is yet to be learned, and will take these `steps` of shaping.
    """
    held = {path: written for path in paths if (written := _read_written(path))}
    for path, written in held.items():
        if book is None and not steps and shaping_steps(written.book):
            raise loss_error(path, "this holds a tree that someone shaped")
        if not _has_hand_work(written.book, kept_reasons={step.reason for step in steps}):
            continue
        if book and source:
            origin = origin_of(source, path.parent)
            # Only a workbook records its origin, so it vouches for a book.json of the same book.
            has_same_origin = _Written(written.book, origin) in held.values()
            if has_same_origin or _has_same_edits(book, written.book):
                continue
            ancestor = _read_written(source)
            if ancestor and _has_same_edits(ancestor.book, written.book):
                continue
        raise loss_error(path, "this holds another book, which someone edited or signed")


def _read_written(path: Path) -> _Written | None:
    try:
        if is_rule_workbook(path):
            with closing(WorkbookFile(path)) as file:
                stored = read_record(file)
            return _Written(from_json(stored.book), stored.origin)
        return _Written(read_json(path)) if path.suffix.lower() == ".json" else None
    except RulekitError:  # a file that is absent or is no book is the guard's concern
        return None


def _has_hand_work(book: RuleBook, kept_reasons: Collection[str | None]) -> bool:
    # The rules of a policy are kept in its own file, and the book only repeats them.
    policy_ids = {rule.get("id") for rule in book.provenance.settings.get("policy", ())}
    return (
        book.provenance.edited
        or any(rule.id not in policy_ids for rule in book.overrides)
        or any(rule.comment for rule in book.all_rules)
        or any(rule.effects is None and rule.reason not in kept_reasons for rule in book.rules)
        or any(name != "purpose" for name in book.signoff)  # `build` sets the purpose
    )


def _has_same_edits(first: RuleBook, second: RuleBook) -> bool:
    return _editable_content(first) == _editable_content(second)


def _editable_content(book: RuleBook) -> object:
    """Gather what people can edit in a book, without the figures and words that rulekit adds."""

    def of_rule(rule: Rule) -> object:
        own_reason = rule.reason if rule.effects is None else None
        answer = (rule.outcome, rule.decision, rule.points, getattr(rule, "from_score", None))
        return (
            rule.id,
            set(map(frozenset, rule.sides)),
            answer,
            own_reason,
            rule.comment,
            rule.terms,
        )

    return (
        list(map(of_rule, book.all_rules)),
        book.scale,
        set(book.reason_codes),
        dict(book.signoff),
    )
