"""The journal keeps a session's steps in the output folder, so that a stopped studio can go on."""

import hashlib
import tomllib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import pandas as pd
import tomlkit

from rulekit._utils.validation import validated
from rulekit.book.data import content_digest
from rulekit.book.shaping import shaping_steps
from rulekit.errors import RulekitError, file_error
from rulekit.io.book_json import from_json
from rulekit.io.output.guard import Guard
from rulekit.io.output.hand_work import edition_of
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import counted

JOURNAL_NAME = "studio.toml"
_HEADING = (
    "# rulekit studio keeps its steps here, and goes on from them when it is started again.\n"
)
_REMEDY = "choose another --out, or pass --fresh to drop them"

Steps = list[dict[str, Any]]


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
            self.entries = self._continued(self._parse(self._content))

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

    def _parse(self, content: bytes) -> Entries:
        try:
            return validated(Entries, tomllib.loads(content.decode("utf-8-sig")), "entry")
        except ValueError as error:
            raise RulekitError(
                f"{self.path}: its steps cannot be read ({error}). Restore it, {_REMEDY}."
            ) from error

    def _continued(self, kept: Entries) -> Entries:
        """Give the entries to go on from, or refuse if the steps were made on something else."""
        now = self.entries
        n_saved = len(kept.saved_steps)
        own_steps = [step.as_record() for step in shaping_steps(self.start)]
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


def _rows_digest(tables: Iterable[pd.DataFrame]) -> str:
    digest = hashlib.sha256()
    for table in tables:
        digest.update(repr([len(table), *map(str, table.columns)]).encode())
        digest.update(pd.util.hash_pandas_object(table, index=False).to_numpy().tobytes())
    return digest.hexdigest()
