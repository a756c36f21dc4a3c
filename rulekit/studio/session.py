"""A session is the one editor that every tab shares, with its journal and its way of saving.

The journal keeps the steps in the output folder, so that a stopped studio can go on.
"""

import contextlib
import functools
import hashlib
import threading
import tomllib
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import tomlkit

from rulekit._utils.language import _, use_language
from rulekit._utils.progress import reporting_to, step, track
from rulekit._utils.validation import validated
from rulekit._utils.values import fold, spell
from rulekit.analysis.editor import Change, TreeEditor
from rulekit.book.data import content_digest
from rulekit.book.shaping import shaping_steps
from rulekit.errors import RulekitError, file_error, keeping_warnings, warn
from rulekit.io.book_json import from_json, read_json, to_json
from rulekit.io.output.guard import Guard
from rulekit.io.output.hand_work import edition_of
from rulekit.learning.settings import Settings
from rulekit.learning.shaping.shaper import require_shapeable
from rulekit.model.counts import TEST, TRAIN
from rulekit.scoring.rule_book import RuleBook
from rulekit.settings import LEARN_SETTINGS
from rulekit.text.wording import counted
from rulekit.workflow.building import Build, folder_of_build, write_build
from rulekit.workflow.job import Job
from rulekit.workflow.loan_files import name_file_in_errors, read_and_split
from rulekit.workflow.outputs import BookFolder
from rulekit.workflow.reviewing import open_book_to_rewrite

JOURNAL_NAME = "studio.toml"
_HEADING = (
    "# rulekit studio keeps its steps here, and goes on from them when it is started again.\n"
)
_REMEDY = "choose another --out, or pass --fresh to drop them"
_SETTLED_BY_BOOK = ("holdout", "split_by", "tune", "folds", "grid")
_ALWAYS_STATED = ("target", "bad", "preset")
Steps = list[dict[str, Any]]


class StaleError(RulekitError):
    """The request was about an earlier book, whose nodes had other numbers."""


@dataclass(frozen=True, kw_only=True)
class Entries:
    """`data`, `start` and `saved` are digests: of the rows, and of the first and the saved book.

    `undone` are the steps that redo would make, and `saved_steps` those that the saved book has.
    `saved_edition` is a digest that covers its comments and sign-off too.
    `first_book` is kept from the first save on, which may replace the file that it came from.
    """

    data: str
    start: str
    saved: str = ""
    steps: Steps = field(default_factory=list)
    undone: Steps = field(default_factory=list)
    saved_steps: Steps = field(default_factory=list)
    saved_edition: str = ""
    saved_files: list[str] = field(default_factory=lambda: ["book.json"])
    first_book: str = ""


class Journal:
    """The file of steps for one starting book and its rows. `fresh` drops any that it held.

    `start` is the book on which its steps are to be made.
    """

    def __init__(
        self,
        folder: Path,
        start: RuleBook,
        tables: Iterable[pd.DataFrame],
        *,
        fresh: bool,
        force: bool,
    ) -> None:
        self.path = folder / JOURNAL_NAME
        self.start = start
        self._guard = Guard(force=force or fresh)
        self._guard.check(self.path)
        self._content = self._read()
        self.entries = Entries(data=_rows_digest(tables), start=content_digest(start))
        if self._content and not fresh:
            try:
                kept = validated(Entries, tomllib.loads(self._content.decode("utf-8-sig")), "entry")
            except ValueError as error:
                raise RulekitError(
                    f"{self.path}: its steps cannot be read ({error}). Restore it, {_REMEDY}."
                ) from error
            self.entries = self._continued(kept)

    def refuse_if_taken_over(self) -> None:
        """Two studios in one folder would each drop the other's steps, so the later writer wins."""
        if self._read() not in (b"", self._content):
            raise RulekitError(
                f"{self.path}: another studio, or a person, has changed it. Stop this studio, and "
                "start it again to go on from that file."
            )

    def write(self, **changes: Any) -> None:
        self.entries = replace(self.entries, **changes)
        self._guard.write({self.path: (_HEADING + tomlkit.dumps(asdict(self.entries))).encode()})
        self._content = self._read()

    def refusal(self, cause: str) -> RulekitError:
        return RulekitError(f"{self.path}: {cause} Go on as before, {_REMEDY}.")

    def _read(self) -> bytes:
        try:
            return self.path.read_bytes() if self.path.is_file() else b""
        except OSError as error:
            raise file_error(self.path, "read", error) from error

    def _continued(self, kept: Entries) -> Entries:
        """Give the entries to go on from, or refuse if the steps were made on something else."""
        now = self.entries
        n_saved = len(kept.saved_steps)
        own_steps = [each.as_record() for each in shaping_steps(self.start)]
        # The studio may be started from what it saved, which has the saved steps in it.
        starts_as_saved = kept.saved == now.start and own_steps[-n_saved:] == kept.saved_steps
        if kept.data == now.data:
            if starts_as_saved and kept.steps[:n_saved] == kept.saved_steps:
                return replace(kept, start=now.start, steps=kept.steps[n_saved:], saved_steps=[])
            if starts_as_saved and kept.saved_edition == edition_of(self.start):
                # Some of those steps have been undone, and nobody has added to the saved book.
                first = from_json(kept.first_book)
                provenance = replace(first.provenance, source=self.start.provenance.source)
                self.start = replace(first, provenance=provenance)
                return kept
            if kept.start == now.start:
                return kept
        if not kept.steps:
            return now
        holds = f"it holds {counted(len(kept.steps), 'step')} made"
        if kept.data != now.data:
            raise self.refusal(f"{holds} on other rows: the data or the hold-out has changed.")
        raise self.refusal(f"{holds} on another starting book: --book or a setting has changed.")


class Session:
    """Learns a tree, or loads the one in `source`, and goes on from any steps in the output folder.

    `flags` are the keywords of `build`, with `data` and `out`.
    """

    def __init__(
        self,
        flags: Mapping[str, Any],
        *,
        config: Path | None,
        source: Path | None,
        fresh: bool,
        force: bool,
    ) -> None:
        self.build, book = _opened(flags, config, source)
        self.folder, job = Path(flags["out"]), self.build.job
        self.title = job.title or book.title or job.inputs[0].name
        self.revision = 0
        self.progress: dict[str, Any] | None = None
        self.warning = ""  # why the steps are not on disk, if they are not
        self._first, self._source, self._force = book, source, force
        self._lock = threading.Lock()
        self._checked_folder(book)  # so that it is refused before the analyst has done any work

        step("Preparing the columns")
        train, test = self.build.split.train, self.build.split.test
        self.tables = {TRAIN: train} if test is None else {TRAIN: train, TEST: test}
        with name_file_in_errors(job.data):
            self.editor = TreeEditor(book, train=train, test=test)
        self.journal = Journal(
            self.folder, self.editor.start, self.tables.values(), fresh=fresh, force=force
        )
        if self.journal.start is not self.editor.start:
            self.editor = TreeEditor(self.journal.start, train=train, test=test)
        self._resume()

    @property
    def files(self) -> list[str]:
        """Name the files of the last save, unless another command has replaced its book."""
        entries, path = self.journal.entries, self.folder / "book.json"
        with contextlib.suppress(OSError, RulekitError):
            if entries.saved and entries.saved == _digest_of_file(path, path.stat().st_mtime_ns):
                return entries.saved_files
        return []

    @property
    def is_saved(self) -> bool:
        return self.journal.entries.steps == self.journal.entries.saved_steps and bool(self.files)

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

    def change(self, act: Callable[[TreeEditor], Change]) -> Change:
        """Make a step, undo or redo, and keep the result on disk."""
        self.journal.refuse_if_taken_over()
        result = act(self.editor)
        self._keep()
        self.revision += 1
        return result

    def save_outputs(self) -> list[str]:
        """Write the book's files as `build` does, and give any warnings."""
        self.journal.refuse_if_taken_over()
        book, job = self.editor.book, self.build.job
        options = {name: value for name, value in job.learn_options.items() if name != "shaping"}
        if steps := book.provenance.settings.get("shaping"):
            options["shaping"] = steps
        job = replace(job, learn_options=options, overruled=(*job.overruled, "shaping"))
        folder = self._checked_folder(book)
        with keeping_warnings() as cautions:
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
        self._keep(
            saved=content_digest(book),
            saved_steps=self.editor.steps,
            saved_edition=edition_of(book),
            saved_files=[path.name for path in paths],
            first_book=to_json(self.editor.start),
        )
        return list(dict.fromkeys(cautions))

    def _checked_folder(self, book: RuleBook) -> BookFolder:
        # A book that was learned here names the journal as its source, so that one save of the
        # analyst's work may replace another.
        source, job = self._source or self.folder / JOURNAL_NAME, self.build.job
        return folder_of_build(job, self.folder, force=self._force, book=book, source=source)

    @functools.cached_property
    def _can_be_repeated(self) -> bool:
        """Tell whether `build` would learn the starting book from this job."""
        if self._source is None:
            return True
        try:
            with warnings.catch_warnings(action="ignore"):
                return content_digest(self.build.learn()) == content_digest(self._first)
        except RulekitError:  # for example, its guide was a model in Python
            return False

    def _keep(self, **entries: Any) -> None:
        """A step stands even if the disk is full, and the page says so until a write succeeds."""
        try:
            self.journal.write(steps=self.editor.steps, undone=self.editor.undone, **entries)
            self.warning = ""
        except RulekitError as error:
            self.warning = _("The latest steps are not on disk. {error}", error=error)

    def _resume(self) -> None:
        entries = self.journal.entries
        try:
            for kept in track([*entries.steps, *entries.undone], "Making the kept steps again"):
                self.editor.apply(kept)
        except RulekitError as error:
            raise self.journal.refusal(f"a step in it cannot be made again. {error}") from error
        for _step in entries.undone:
            self.editor.undo()

    def _report(self, label: str, done: int, total: int | None) -> None:
        self.progress = {"label": label, "done": done, "total": total}


def _opened(
    flags: Mapping[str, Any], config: Path | None, source: Path | None
) -> tuple[Build, RuleBook]:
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
    return build, book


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


@functools.lru_cache(maxsize=1)
def _digest_of_file(path: Path, _modified: int) -> str:
    """The page asks every few seconds, so the book is read only when its file has changed."""
    return content_digest(read_json(path))


def _rows_digest(tables: Iterable[pd.DataFrame]) -> str:
    digest = hashlib.sha256()
    for table in tables:
        digest.update(repr([len(table), *map(str, table.columns)]).encode())
        digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()
