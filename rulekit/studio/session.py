"""A session is the one editor that every tab shares, with its journal and its way of saving."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import pandas as pd

from rulekit._utils.language import _, use_language
from rulekit._utils.progress import reporting_to, track
from rulekit.analysis.editor import TreeEditor
from rulekit.book.column_styles import Styles
from rulekit.book.data import content_digest
from rulekit.errors import RulekitError
from rulekit.io.book_json import read_json, to_json
from rulekit.io.output.hand_work import edition_of
from rulekit.scoring.rule_book import RuleBook
from rulekit.studio.journal import Journal

T = TypeVar("T")


class Saved(NamedTuple):
    paths: list[Path]
    warnings: list[str]


class StaleError(RulekitError):
    """The request was about an earlier book, whose nodes had other numbers."""


class Session:
    """`tables` are the editor's rows by sample, and `write_outputs` saves a book in every form.

    Making a session makes again the steps that its journal holds.
    """

    def __init__(
        self,
        editor: TreeEditor,
        journal: Journal,
        *,
        tables: Mapping[str, pd.DataFrame],
        styles: Styles,
        title: str,
        write_outputs: Callable[[RuleBook], Saved],
    ) -> None:
        self.editor, self.journal = editor, journal
        self.tables, self.styles, self.title = tables, styles, title
        self.revision = 0
        self.progress: dict[str, Any] | None = None
        self.warning = ""  # why the steps are not on disk, if they are not
        self.files: dict[str, Path] = {}  # those of the last save, by name
        self._write_outputs = write_outputs
        self._lock = threading.Lock()
        self._resume()

    @property
    def is_saved(self) -> bool:
        """Another command may have replaced the saved book, so the folder is asked too."""
        entries = self.journal.entries
        if not entries.saved or entries.steps != entries.saved_steps:
            return False
        path = self.journal.path.with_name("book.json")
        try:
            return _digest_of_file(path, path.stat().st_mtime_ns) == entries.saved
        except (OSError, RulekitError):
            return False

    @property
    def has_unsaved_work(self) -> bool:
        """Undoing every step is work too, once the steps have been saved."""
        return bool(self.editor.steps or self.journal.entries.saved_steps) and not self.is_saved

    @contextlib.contextmanager
    def working(self, revision: int | None = None) -> Iterator[None]:
        """Give one request the editor to itself, unless it is about an earlier `revision`."""
        with self._lock, use_language(self.editor.start.lang), reporting_to(self._report):
            if revision is not None and revision != self.revision:
                raise StaleError(
                    _("An earlier step or another tab changed the tree, so this was not done.")
                )
            try:
                yield
            finally:
                self.progress = None

    def change(self, act: Callable[[TreeEditor], T]) -> T:
        """Make a step, undo or redo, and keep the result on disk."""
        self.journal.refuse_if_taken_over()
        result = act(self.editor)
        self._keep()
        self.revision += 1
        return result

    def save_outputs(self) -> Saved:
        self.journal.refuse_if_taken_over()
        saved = self._write_outputs(self.editor.book)
        self.files = {path.name: path for path in saved.paths}
        self._keep(
            saved=content_digest(self.editor.book),
            saved_steps=list(self.editor.steps),
            saved_edition=edition_of(self.editor.book),
            first_book=to_json(self.editor.start),
        )
        return saved

    def _keep(self, **entries: Any) -> None:
        """A step stands even if the disk is full, and the page says so until a write succeeds."""
        steps, undone = list(self.editor.steps), list(self.editor.undone)
        try:
            self.journal.write(steps=steps, undone=undone, **entries)
            self.warning = ""
        except RulekitError as error:
            self.warning = _("The latest steps are not on disk. {error}", error=error)

    def _resume(self) -> None:
        entries = self.journal.entries
        try:
            for step in track([*entries.steps, *entries.undone], "Making the kept steps again"):
                self.editor.apply(step)
        except RulekitError as error:
            raise self.journal.refusal(f"a step in it cannot be made again. {error}") from error
        for _step in entries.undone:
            self.editor.undo()

    def _report(self, label: str, done: int, total: int | None) -> None:
        self.progress = {"label": label, "done": done, "total": total}


@functools.lru_cache(maxsize=1)
def _digest_of_file(path: Path, _modified: int) -> str:
    """The page asks every few seconds, so the book is read only when its file has changed."""
    return content_digest(read_json(path))
