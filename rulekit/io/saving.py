"""This module saves a book as book.json."""

from pathlib import Path

from rulekit.errors import RulekitError
from rulekit.io.book_json import to_json
from rulekit.io.output.guard import Guard
from rulekit.rules import RuleBook


def save(book: RuleBook, path: str | Path, *, force: bool = False) -> None:
    """Write a book as JSON. It holds rules and counts, and no applicant's row.

    A file that a person has made or changed is replaced only with `force`.
    """
    if not isinstance(book, RuleBook):
        raise RulekitError(f"save takes a RuleBook, not a {type(book).__name__}; try its .book.")
    if Path(path).suffix.lower() != ".json":
        raise RulekitError(f"{path}: save writes .json files. For other forms see rulekit.export.")
    Guard(force=force, book=book).write({Path(path): to_json(book).encode()})
