"""This module starts the studio, which reads and learns as `build` does."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rulekit._utils.values import fold, spell
from rulekit.errors import RulekitError
from rulekit.learning.settings import Settings
from rulekit.learning.shaping.shaper import require_shapeable
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import LEARN_SETTINGS
from rulekit.studio.session import Session
from rulekit.workflow.building import Build
from rulekit.workflow.job import Job
from rulekit.workflow.loan_files import name_file_in_errors, read_and_split
from rulekit.workflow.reviewing import open_book_to_rewrite

_SETTLED_BY_BOOK = ("holdout", "split_by", "tune", "folds", "grid")
_ALWAYS_STATED = ("target", "bad", "preset")


def open_session(
    flags: Mapping[str, Any], *, config: Path | None, source: Path | None, fresh: bool, force: bool
) -> Session:
    """Learn a tree, or load the one in `source`, and go on from any steps in the output folder.

    `flags` are the keywords of `build`, with `data` and `out`.
    """
    book = None
    if source is None:
        job = Job.of("build", flags, config)
    elif config:
        raise RulekitError("`book=` and `config=` are two ways to get the first tree: give one.")
    else:
        lacks_template = "template" not in flags
        book = open_book_to_rewrite(source, flags.get("lang"), lacks_template=lacks_template)
        with name_file_in_errors(source):
            require_shapeable(book)
        job = _job_of_book(book, flags)
    build = Build(*read_and_split(job))
    book = build.learn() if book is None else book
    build.read_test(book)
    return Session(build, book, Path(flags["out"]), source=source, fresh=fresh, force=force)


def _job_of_book(book: RuleBook, flags: Mapping[str, Any]) -> Job:
    """Take the settings and the hold-out from the book, so that no training row is held out."""
    recorded = Settings.of({**book.provenance.settings, "lang": book.lang}).as_record()
    for name in flags.keys() & {*_SETTLED_BY_BOOK, *LEARN_SETTINGS}:
        may_be_repeated = name in ("target", "bad", "lang")
        if not (may_be_repeated and _spellings(flags[name]) == _spellings(recorded[name])):
            raise RulekitError(
                f"`{name}=` cannot be changed with `book=`, since a book keeps the settings "
                "and the hold-out that it was learned with. Leave it out."
            )
    essential = {name: value for name, value in recorded.items() if name in _ALWAYS_STATED}
    defaults = Settings.of(essential).as_record()
    given = {name: value for name, value in recorded.items() if value != defaults.get(name)}
    if book.provenance.where:
        given["where"] = book.provenance.where
    if book.title:
        given["title"] = book.title
    if "test" not in flags:
        recipe = book.provenance.holdout
        given["holdout"] = recipe.share if recipe else 0
        if recipe and recipe.by:
            given["split_by"] = recipe.by
    return Job.of("build", {**given, **flags, **essential})


def _spellings(value: Any) -> set[str]:
    return {fold(spell(each)) for each in (value if isinstance(value, list | tuple) else [value])}
