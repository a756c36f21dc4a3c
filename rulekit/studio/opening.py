"""This module starts the studio, which reads, learns and saves as `build` does."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rulekit._utils.language import _
from rulekit._utils.progress import step
from rulekit._utils.values import fold, spell
from rulekit.analysis.editor import TreeEditor, caught_warnings
from rulekit.book.data import content_digest
from rulekit.errors import RulekitError, warn
from rulekit.learning.settings import Settings
from rulekit.learning.shaping.shaper import require_shapeable
from rulekit.model.counts import TEST, TRAIN
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import LEARN_SETTINGS
from rulekit.studio.session import JOURNAL_NAME, Journal, Saved, Session
from rulekit.workflow.building import Build, folder_of_build, write_build
from rulekit.workflow.job import Job
from rulekit.workflow.loan_files import name_file_in_errors, read_and_split
from rulekit.workflow.outputs import BookFolder
from rulekit.workflow.reviewing import open_book_to_rewrite

_SETTLED_BY_BOOK = ("holdout", "split_by", "tune", "folds", "grid")
_ALWAYS_STATED = ("target", "bad", "preset")


def open_session(
    flags: Mapping[str, Any], *, config: Path | None, source: Path | None, fresh: bool, force: bool
) -> Session:
    """Learn a tree, or load the one in `source`, and go on from any steps in the output folder.

    `flags` are the keywords of `build`, with `data` and `out`.
    """
    book, out = None, Path(flags["out"])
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
    split, saver = build.split, _Saver(build, out, start=book, source=source, force=force)
    saver.checked_folder(book)  # so that it is refused before the analyst has done any work

    step("Preparing the columns")
    with name_file_in_errors(job.data):
        editor = TreeEditor(book, train=split.train, test=split.test)
    tables = {TRAIN: split.train} if split.test is None else {TRAIN: split.train, TEST: split.test}
    journal = Journal(out, editor.start, tables.values(), fresh=fresh, force=force)
    if journal.start is not editor.start:
        editor = TreeEditor(journal.start, train=split.train, test=split.test)
    title = job.title or book.title or job.inputs[0].name
    return Session(
        editor, journal, tables=tables, styles=build.styles, title=title, write_outputs=saver.save
    )


def _job_of_book(book: RuleBook, flags: Mapping[str, Any]) -> Job:
    """Take the settings and the hold-out from the book, so that no training row is held out."""
    recorded = Settings.of({**book.provenance.settings, "lang": book.lang}).as_record()
    for name in flags.keys() & {*_SETTLED_BY_BOOK, *LEARN_SETTINGS}:
        if name not in ("target", "bad", "lang") or not _is_same(flags[name], recorded[name]):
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


def _is_same(typed: Any, recorded: Any) -> bool:
    def spellings(value: Any) -> set[str]:
        values = value if isinstance(value, list | tuple) else [value]
        return {fold(spell(each)) for each in values}

    return spellings(typed) == spellings(recorded)


@dataclass
class _Saver:
    """Writes a shaped book's files. `start` was loaded from `source`, or else learned."""

    build: Build
    out: Path
    start: RuleBook
    source: Path | None
    force: bool

    def checked_folder(self, book: RuleBook) -> BookFolder:
        # A book that was learned here names the journal as its source, so that one save of the
        # analyst's work may replace another.
        source = self.source or self.out / JOURNAL_NAME
        return folder_of_build(self.build.job, self.out, force=self.force, book=book, source=source)

    def save(self, book: RuleBook) -> Saved:
        learn_options = dict(self.build.job.learn_options)
        learn_options.pop("shaping", None)
        if steps := book.provenance.settings.get("shaping"):
            learn_options["shaping"] = steps
        overruled = (*self.build.job.overruled, "shaping")
        job = replace(self.build.job, learn_options=learn_options, overruled=overruled)
        folder = self.checked_folder(book)
        with caught_warnings() as cautions:
            step(_("Evaluating the book"))
            result = replace(self.build, job=job).evaluate(book)
            if self._can_be_repeated:
                paths = write_build(folder, result, job)
            else:
                paths = folder.write(result, job.title, job.template)
                warn(
                    _(
                        "settings.toml was not written: the starting book was edited or learned "
                        "from other rows, so no build would repeat it."
                    )
                )
        return Saved(paths, cautions)

    @cached_property
    def _can_be_repeated(self) -> bool:
        """Tell whether `build` would learn the starting book from this job."""
        if self.source is None:
            return True
        try:
            with warnings.catch_warnings(action="ignore"):
                learned = self.build.learn()
        except RulekitError:  # for example, its guide was a model in Python
            return False
        return content_digest(learned) == content_digest(self.start)
