"""This module starts `rulekit studio`, which reads, learns and saves as `build` does."""

import warnings
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from rulekit._utils.language import _
from rulekit._utils.progress import step
from rulekit._utils.values import fold, spell
from rulekit.analysis.editor import TreeEditor, caught_warnings
from rulekit.analysis.holdout import Holdout
from rulekit.analysis.tuning import Tuning
from rulekit.book.data import content_digest
from rulekit.cli.jobs.build import BuildFiles, evaluate_build, learn_book, with_test_file
from rulekit.cli.jobs.build_options import BuildOptions
from rulekit.cli.jobs.loan_file import read_and_split
from rulekit.cli.jobs.review import open_book_to_rewrite
from rulekit.cli.jobs.tables import name_file_in_errors
from rulekit.errors import RulekitError, warn
from rulekit.io.tables import Styles
from rulekit.learning.settings import Settings
from rulekit.learning.shaping.shaper import require_shapeable
from rulekit.model.counts import TEST, TRAIN
from rulekit.scoring.rule_book import RuleBook
from rulekit.studio.journal import JOURNAL_NAME, Journal
from rulekit.studio.session import Saved, Session

_SETTLED_BY_BOOK = ("holdout", "split_by", "tune", "folds", "grid")
_ALWAYS_STATED = ("target", "bad", "preset")


def open_session(
    flags: Mapping[str, Any], *, config: Path | None, source: Path | None, fresh: bool, force: bool
) -> Session:
    """Learn a tree, or load the one in `source`, and go on from any steps in the output folder."""
    book, tuning = None, None
    if source is None:
        options = BuildOptions.from_flags(flags, config)
    elif config:
        raise RulekitError("--book and --config are two ways to get the first tree: give one.")
    else:
        lacks_template = "template" not in flags
        book = open_book_to_rewrite(source, flags.get("lang"), lacks_template=lacks_template)
        with name_file_in_errors(source):
            require_shapeable(book)
        options = _options_of_book(book, flags)
    options, split, styles = read_and_split(options)
    if book is None:
        book, tuning = learn_book(options, split, styles)
    split = with_test_file(book, split, options)
    # A folder that could not be saved in is refused now, before the analyst has done any work.
    _checked_files(options, force=force, config=config, book=book, source=source)

    step("Preparing the columns")
    with name_file_in_errors(options.data):
        editor = TreeEditor(book, train=split.train, test=split.test)
    tables = {TRAIN: split.train} if split.test is None else {TRAIN: split.train, TEST: split.test}
    journal = Journal(options.out, editor.start, tables.values(), fresh=fresh, force=force)
    if journal.start is not editor.start:
        editor = TreeEditor(journal.start, train=split.train, test=split.test)
    saver = _Saver(
        options=options,
        split=split,
        styles=styles,
        tuning=tuning,
        start=book,
        flags=flags,
        config=config,
        source=source,
        force=force,
    )
    return Session(
        editor,
        journal,
        tables=tables,
        styles=styles,
        title=options.title or book.title or options.data.name,
        write_outputs=saver.save,
    )


def _options_of_book(book: RuleBook, flags: Mapping[str, Any]) -> BuildOptions:
    """Take the settings and the hold-out from the book, so that no training row is held out."""
    recorded = Settings.of({**book.provenance.settings, "lang": book.lang}).as_record()
    for name in flags.keys() & {*_SETTLED_BY_BOOK, *vars(Settings.of(recorded))}:
        if name not in ("target", "bad", "lang") or not _is_same(flags[name], recorded[name]):
            raise RulekitError(
                f"--{name.replace('_', '-')} cannot be changed with --book, since a book keeps the "
                "settings and the hold-out that it was learned with. Leave it out."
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
    return BuildOptions.from_flags({**given, **flags, **essential})


def _is_same(typed: Any, recorded: Any) -> bool:
    def spellings(value: Any) -> set[str]:
        values = value if isinstance(value, list | tuple) else [value]
        return {fold(spell(each)) for each in values}

    return spellings(typed) == spellings(recorded)


def _checked_files(
    options: BuildOptions,
    *,
    force: bool,
    config: Path | None,
    book: RuleBook,
    source: Path | None,
) -> BuildFiles:
    """Check that the book's files may be written."""
    # A book that was learned here names the journal as its source, so that one save of the
    # analyst's work may replace another.
    source = source or options.out / JOURNAL_NAME
    return BuildFiles(options, force=force, config=config, book=book, source=source)


@dataclass
class _Saver:
    """Writes a shaped book's files. `start` was loaded from `source`, or else learned."""

    options: BuildOptions
    split: Holdout
    styles: Styles
    tuning: Tuning | None
    start: RuleBook
    flags: Collection[str]
    config: Path | None
    source: Path | None
    force: bool

    def save(self, book: RuleBook) -> Saved:
        learn_options = dict(self.options.learn_options)
        learn_options.pop("shaping", None)
        if steps := book.provenance.settings.get("shaping"):
            learn_options["shaping"] = steps
        options = replace(self.options, learn_options=learn_options)
        files = _checked_files(
            options, force=self.force, config=self.config, book=book, source=self.source
        )
        with caught_warnings() as cautions:
            step(_("Evaluating the book"))
            result = evaluate_build(book, self.split, options, self.tuning)
            if self._can_be_repeated:
                paths = files.write(result, options, [*self.flags, "shaping"])
            else:
                paths = files.folder.write(result, options.title, options.template)
                warn(
                    _(
                        "settings.toml was not written: the starting book was edited or learned "
                        "from other rows, so no build would repeat it."
                    )
                )
        return Saved(paths, cautions)

    @cached_property
    def _can_be_repeated(self) -> bool:
        """Tell whether `build` would learn the starting book from these options."""
        if self.source is None:
            return True
        try:
            with warnings.catch_warnings(action="ignore"):
                learned, _tuning = learn_book(self.options, self.split, self.styles)
        except RulekitError:  # for example, its guide was a model in Python
            return False
        return content_digest(learned) == content_digest(self.start)
