"""A deployed book says which book it was written from."""

import hashlib

from rulekit.io.book_json import to_json
from rulekit.scoring.rule_book import RuleBook


def book_digest(book: RuleBook) -> str:
    """Give the SHA-256 of the book's book.json."""
    return hashlib.sha256(to_json(book).encode()).hexdigest()


def signoff_shown(book: RuleBook) -> dict[str, str]:
    names = ("version", "approved_by", "approved_on")
    return {name: book.signoff[name] for name in names if book.signoff.get(name)}
