"""Opening a saved book."""

from pathlib import Path

from rulekit.rules import RuleBook
from rulekit.storage import read_json


def load(path: str | Path) -> RuleBook:
    """Open a book.json. Nothing in the file is ever run as code."""
    return read_json(path)
