"""This module saves a book as book.json, and opens one from that or from a workbook."""

import contextlib
from dataclasses import replace
from pathlib import Path

from rulekit._utils.files import file_digest
from rulekit.errors import RulekitError
from rulekit.io.book_json import read_json, to_json
from rulekit.io.output.guard import Guard, warn_if_mixed
from rulekit.io.output.hand_work import edition_of
from rulekit.model.provenance import SourceFile
from rulekit.scoring.rule_book import RuleBook, require_book


def save(book: RuleBook, path: str | Path, *, force: bool = False) -> None:
    """Write a book as JSON. It holds rules and counts, and no applicant's row.

    A file that a person has made or changed is replaced only with `force`.
    """
    require_book(book)
    if Path(path).suffix.lower() != ".json":
        raise RulekitError(f"{path}: save writes .json files. For other forms see rulekit.export.")
    Guard(force=force, book=book).write({Path(path): to_json(book).encode()})


def load(path: str | Path) -> RuleBook:
    """Open a book.json, or a workbook with any edits. Nothing in the file is ever run as code."""
    digest = ""
    with contextlib.suppress(OSError):  # the reader says why a file cannot be read
        if Path(path).is_file():
            digest = file_digest(Path(path))
    original, book = _read_books(path)
    warn_if_mixed(Path(path))
    source = SourceFile(Path(path).absolute(), digest, edition_of(original))
    return replace(book, provenance=replace(book.provenance, source=source))


def _read_books(path: str | Path) -> tuple[RuleBook, RuleBook]:
    """Give the book as it was written, and with any edits."""
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        from rulekit.io.workbook.reader import read_workbook

        return read_workbook(Path(path))
    if suffix in (".xls", ".ods", ".xlsb"):
        raise RulekitError(f"{path}: save the workbook as .xlsx, which is the form that is read.")
    book = read_json(path)
    return book, book
