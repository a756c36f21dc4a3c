"""The guard decides whether a file may be replaced. docs/saving.md gives the rule for users."""

import contextlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO

from rulekit._utils.files import file_digest, replacing, same_file
from rulekit._utils.marks import can_hold_mark, marked
from rulekit.errors import RulekitError, file_error, warn
from rulekit.io.output import tables
from rulekit.io.output.changes import UNKNOWN, find_change
from rulekit.io.tables.parquet_folder import is_data_of
from rulekit.io.workbook.record import is_rule_workbook
from rulekit.provenance import SourceFile
from rulekit.rules import RuleBook


class Guard:
    """Writes files whole or not at all, and marks them so that a later change can be seen.

    It never writes over one of the `inputs`. Unless `force` is set, it replaces only a file that is
    empty, or as rulekit wrote it. `flag` is the option that named the output, for messages.

    `book` is the book that the files hold, if any. The file that it was loaded from may be brought
    up to date, since the edits in that file are in the book. `awaits_book` stands in for a book
    that is yet to be learned. With neither, a rule book's workbook is never the file to replace.
    """

    def __init__(
        self,
        *,
        force: bool = False,
        inputs: Iterable[Path | None] = (),
        book: RuleBook | None = None,
        awaits_book: bool = False,
        flag: str = "--out",
    ) -> None:
        self._force = force
        self._inputs = [path for path in inputs if path]
        self._book = book
        self._writes_book = awaits_book or book is not None
        self._flag = flag
        self._passed: set[tuple[Path, int, int]] = set()

    def check(self, *paths: Path) -> None:
        """Refuse an input or a changed file now, before any slow work is done.

        Writing checks again, because someone may have saved a file in the meantime. A file that is
        not known to be rulekit's is refused only then, so that a fault in the input is told first.
        """
        self._check(paths, is_final=False)

    def check_finally(self, *paths: Path) -> None:
        """Raise the error that writing these files would, if there is one."""
        self._check(paths, is_final=True)

    def _check(self, paths: Collection[Path], is_final: bool) -> None:
        for path in paths:
            for source in self._inputs:
                if same_file(path, source):
                    raise RulekitError(
                        f"{path}: {self._flag} would replace this input. Choose another name."
                    )
                if source.is_dir() and is_data_of(source.resolve(), path.resolve()):
                    raise RulekitError(
                        f"{path}: {self._flag} would change the data in {source}. Choose a name "
                        "outside that folder."
                    )
        if not self._force:
            for path in paths:
                try:
                    self._check_unchanged(path, is_final)
                except OSError as error:
                    raise file_error(path, "write", error) from error

    def write(self, contents: Mapping[Path, bytes], *, amended: Path | None = None) -> None:
        """Write all of the files before replacing any, so that a failure leaves the old set.

        `amended` is a person's own file among them, whose new content keeps all that they wrote.
        It is neither checked nor marked, and so stays theirs.
        """
        self.check_finally(*(path for path in contents if path != amended))
        self._name_what_is_left_behind(contents)
        with contextlib.ExitStack() as stack:
            for path, content in contents.items():
                suffix = path.suffix.lower()
                temporary = stack.enter_context(replacing(path))
                if not can_hold_mark(suffix):
                    temporary.write_bytes(content)
                    tables.attach_digest(temporary)
                else:
                    temporary.write_bytes(content if path == amended else marked(content, suffix))

    @contextlib.contextmanager
    def open_table(self, path: Path) -> Iterator[IO[bytes]]:
        """Yield a file for a table that is written in parts. It replaces `path` at the end."""
        self.check(path)
        suffix = path.suffix.lower()
        with replacing(path) as temporary:
            with temporary.open("wb") as file:
                yield file
            if can_hold_mark(suffix):
                temporary.write_bytes(marked(temporary.read_bytes(), suffix))
            else:
                tables.attach_digest(temporary)
            self.check_finally(path)

    def _check_unchanged(self, path: Path, is_final: bool) -> None:
        # "new/../a.csv" leads nowhere yet, but will lead to a.csv once its folder is made.
        file = path if path.exists() else Path(os.path.realpath(path))
        if not file.is_file():
            return
        status = file.stat()
        version = (file, status.st_size, status.st_mtime_ns)
        if status.st_size == 0 or version in self._passed:
            return
        source = self._source()
        change = find_change(file, edits_are_kept=bool(source and same_file(source.path, file)))
        if not change and not self._writes_book and is_rule_workbook(file):
            change = "this is a rule book's workbook"
        if not change:
            self._passed.add(version)
        elif is_final or change != UNKNOWN:
            raise loss_error(path, change)

    def _source(self) -> SourceFile | None:
        """Give the file that the book was loaded from, if it is still as it was then."""
        source = self._book.provenance.source if self._book else None
        with contextlib.suppress(OSError):
            if isinstance(source, SourceFile) and file_digest(source.path) == source.digest:
                return source
        return None

    def _name_what_is_left_behind(self, paths: Iterable[Path]) -> None:
        """Warn of what a person added to the book's workbook, which a new one will lack."""
        new = next((path for path in paths if path.suffix.lower() == ".xlsx"), None)
        source = self._source() if new else None
        if source is None or not is_rule_workbook(source.path):
            return
        from rulekit.io.workbook.additions import find_additions

        if additions := find_additions(source.path):
            warn(
                f"{new} holds the book, but not what else was done in {source.path.name}: "
                f"{'; '.join(additions)}."
            )


def loss_error(path: Path, cause: str) -> RulekitError:
    return RulekitError(
        f"{path}: {cause}, and replacing it would lose that. Move it, choose another name, or pass "
        "--force (force=True in Python)."
    )
