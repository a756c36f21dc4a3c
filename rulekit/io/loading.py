"""This module opens a saved book, choosing the reader by the file's extension."""

import contextlib
from dataclasses import replace
from pathlib import Path

from rulekit._utils.files import file_digest
from rulekit.errors import RulekitError
from rulekit.io.book_json import read_json
from rulekit.provenance import SourceFile
from rulekit.rules import RuleBook


def load(path: str | Path) -> RuleBook:
    """Open a book.json, or a workbook with any edits. Nothing in the file is ever run as code."""
    source = None
    with contextlib.suppress(OSError):  # the reader says why a file cannot be read
        if Path(path).is_file():
            source = SourceFile(Path(path).absolute(), file_digest(Path(path)))
    book = _read_book(path)
    return replace(book, provenance=replace(book.provenance, source=source))


def _read_book(path: str | Path) -> RuleBook:
    suffix = Path(path).suffix.lower()
    if suffix in (".xlsx", ".xlsm"):
        from rulekit.io.workbook.reader import read_workbook

        return read_workbook(Path(path))
    if suffix in (".xls", ".ods", ".xlsb"):
        raise RulekitError(f"{path}: save the workbook as .xlsx, which is the form that is read.")
    return read_json(path)
