"""The guard decides whether a file may be replaced. docs/saving.md gives the rule for users.

Each output folder has a record of the files that rulekit wrote there, with their digests. It has
one line for each set of files, and is only ever appended to. So two processes need no lock to share
it, and a damaged line loses nothing but itself.
"""

import contextlib
import itertools
import json
import os
import shutil
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import IO

from rulekit._utils.files import file_digest, real_path, same_file, temporary_beside, writing
from rulekit.book.shaping import ShapingStep
from rulekit.errors import RulekitError, RulekitWarning, warn
from rulekit.io.output import hand_work
from rulekit.io.tables.parquet import is_data_of
from rulekit.io.workbook.record import is_rule_workbook
from rulekit.model.provenance import SourceFile
from rulekit.scoring.rule_book import RuleBook

RECORD_NAME = ".rulekit-digests"


@dataclass(frozen=True)
class FileSet:
    """The SHA-256 of each file that was written, by name, and the `origin_of` any book in them."""

    files: dict[str, str]
    origin: str = ""


class Guard:
    """Writes files whole or not at all, and records their digests so that a change can be seen.

    It never writes over one of the `inputs`. Unless `force` is set, it replaces only a file that is
    empty, or is as rulekit wrote it and holds no work that would be lost. `flag` is the keyword
    that named the output, for messages.

    `book` is the book that the files hold, if any. It came from the file that it was loaded from,
    or else from `source`. `awaits_book` stands in for a book that is yet to be learned, with any
    `steps` of shaping. With neither, a rule book's workbook is never the file to replace.
    """

    def __init__(
        self,
        *,
        force: bool = False,
        inputs: Iterable[Path | None] = (),
        book: RuleBook | None = None,
        source: Path | None = None,
        awaits_book: bool = False,
        steps: Sequence[ShapingStep] = (),
        flag: str = "`out=`",
    ) -> None:
        self._force = force
        self._inputs = [path for path in inputs if path]
        self._book = book
        self._source: SourceFile | None = book.provenance.source if book else None
        if source and not self._source:
            self._source = SourceFile(source)
        self._writes_book = awaits_book or book is not None
        self._steps = steps
        self._flag = flag

    def check(self, *paths: Path) -> None:
        """Raise the error that writing these files would, before any slow work is done."""
        self._refuse_losses(paths)
        if len(paths) > 1:
            warn_if_mixed(paths[0])

    def write(
        self,
        contents: Mapping[Path, bytes],
        *,
        amended: Path | None = None,
        outdated: Iterable[Path] = (),
    ) -> None:
        """Write all of the files before replacing any, so that a failure leaves the old set.

        `amended` is one of them whose new content keeps all that a person wrote in it. It is never
        refused and, if it was theirs, it stays theirs. `outdated` files are removed, if they were
        written with an earlier version of this set and have not been changed.
        """
        checked = [path for path in contents if path != amended]
        self._refuse_losses(checked)
        with contextlib.ExitStack() as stack:
            staged = {}
            for path, content in contents.items():
                staged[path] = stack.enter_context(temporary_beside(path))
                with writing(path):
                    staged[path].write_bytes(content)
            stale = [path for path in outdated if self._is_left_over(path, contents)]
            is_theirs = amended is not None and not set_that_wrote(real_path(amended))
            self._put_in_place(staged, checked if is_theirs else contents)
        for path in stale:
            with writing(path):
                path.unlink(missing_ok=True)

    @contextlib.contextmanager
    def open_table(self, path: Path) -> Iterator[IO[bytes]]:
        """Yield a file for a table that is written in parts. It replaces `path` at the end."""
        self.check(path)
        with temporary_beside(path) as temporary:
            with writing(path), temporary.open("wb") as file:
                yield file
            self.check(path)  # someone may have saved a file there in the meantime
            self._put_in_place({path: temporary}, [path])

    def _put_in_place(self, staged: Mapping[Path, Path], recorded: Iterable[Path]) -> None:
        """The record comes first, so that it knows every file wherever the process is stopped."""
        for path, temporary in staged.items():
            with writing(path), temporary.open("ab") as whole:
                os.fsync(whole.fileno())  # or a power cut could leave an empty file in its place
        digests: dict[Path, dict[str, str]] = {}
        for path in recorded:
            file = real_path(path)
            with writing(path):
                digests.setdefault(file.parent, {})[file.name] = file_digest(staged[path])
                self._keep_edited_workbook(path)
        for folder, files in digests.items():
            with writing(folder):
                _add_to_record(folder, FileSet(files, hand_work.origin_of(self._source, folder)))
        for path, temporary in staged.items():
            with writing(path):
                temporary.replace(real_path(path))

    def _refuse_losses(self, paths: Collection[Path]) -> None:
        for path, source in itertools.product(paths, self._inputs):
            if same_file(path, source):
                raise RulekitError(
                    f"{path}: {self._flag} would replace this input. Choose another name."
                )
            if source.is_dir() and is_data_of(source.resolve(), path.resolve()):
                raise RulekitError(
                    f"{path}: {self._flag} would change the data in {source}. Choose a name "
                    "outside that folder."
                )
        for path in () if self._force else paths:
            with writing(path):
                loss = self._find_loss(real_path(path))
            if loss:
                raise RulekitError(
                    f"{path}: {loss}. Move it, choose another name, or replace it with "
                    "`force=True`."
                )

    def _find_loss(self, file: Path) -> str | None:
        """Say what replacing a file would lose, if anything."""
        if not file.is_file() or file.stat().st_size == 0:
            return None
        written, is_workbook = set_that_wrote(file), is_rule_workbook(file)
        if not written and not self._is_source(file):
            loss = "this file has been changed, or rulekit has no record of writing it"
            return f"{loss} (`rulekit check` takes in its edits)" if is_workbook else loss
        if is_workbook and not self._writes_book:
            return "this is a rule book's workbook"
        if is_workbook or file.suffix.lower() == ".json":
            origin = written.origin if written else ""
            return hand_work.find_loss(file, origin, self._book, self._source, self._steps)
        return None

    def _is_source(self, file: Path) -> bool:
        """Tell whether the book was loaded from this file, as it is now, and so holds its edits."""
        source = self._source
        return bool(source and same_file(source.path, file) and file_digest(file) == source.digest)

    def _keep_edited_workbook(self, path: Path) -> None:
        """Only the book is read from a workbook, so its notes and added sheets need a copy."""
        file = real_path(path)
        if not (is_rule_workbook(file) and self._is_source(file)) or set_that_wrote(file):
            return
        names = (file.with_stem(f"{file.stem}-edited-{number}") for number in itertools.count(1))
        copy = next(name for name in names if not os.path.lexists(name))
        with temporary_beside(file) as temporary:
            shutil.copyfile(file, temporary)
            temporary.replace(copy)
        warn(f"{path} is written afresh. The edited workbook is kept as {copy.name}.")

    def _is_left_over(self, path: Path, new_files: Collection[Path]) -> bool:
        if path in new_files or not path.is_file():
            return False
        with writing(path):
            written = set_that_wrote(real_path(path))
        if not written or written.files.keys().isdisjoint(new.name for new in new_files):
            return False
        self._refuse_losses([path])
        return True


def _read_record(folder: Path) -> list[FileSet]:
    """Give the sets that were written in a folder, the latest first."""
    sets = []
    with contextlib.suppress(OSError):
        for line in reversed((folder / RECORD_NAME).read_bytes().splitlines()):
            with contextlib.suppress(ValueError, TypeError, KeyError, RecursionError):
                entry = json.loads(line)
                files = {str(name): str(digest) for name, digest in dict(entry["files"]).items()}
                sets.append(FileSet(files, entry["origin"]))
    return sets


def _add_to_record(folder: Path, written: FileSet) -> None:
    if _read_record(folder)[:1] == [written]:
        return
    # In a shared folder the record may be another user's. The files then stay unknown.
    with contextlib.suppress(PermissionError), (folder / RECORD_NAME).open("ab") as record:
        # The line break comes first, in case the last line was cut short.
        record.write(b"\n" + json.dumps(asdict(written)).encode())


def set_that_wrote(file: Path) -> FileSet | None:
    """Find the set that a file belongs to, or None if rulekit did not write what it holds now."""
    digest = file_digest(file)  # taken first, since a writer records a file before it appears
    sets = _read_record(file.parent)
    return next((each for each in sets if each.files.get(file.name) == digest), None)


def warn_if_mixed(path: Path) -> None:
    """Warn if a file is one of a set of which only some took the place of the earlier ones."""
    file = real_path(path)
    sets = _read_record(file.parent)
    latest = {name: each for each in reversed(sets) for name in each.files}
    names = [name for name, each in latest.items() if each is latest.get(file.name)]
    recorded = {entry for each in sets for entry in each.files.items()}
    present = set()
    for name in names:
        with contextlib.suppress(OSError):
            if (file.parent / name).is_file():
                present.add((name, file_digest(file.parent / name)))
    present &= recorded
    if present and not any(present <= each.files.items() for each in sets):
        earlier = sorted(name for name, digest in present if latest[name].files[name] != digest)
        warnings.warn(
            f"The files in {path.parent} come from different runs, as the last one did not replace "
            f"{', '.join(earlier)}. Writing them all again mends that.",
            RulekitWarning,
            stacklevel=1,  # so that it is shown once, however many of the files are opened
        )
