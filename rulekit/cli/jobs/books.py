"""This module opens a command's book. It imports no analysis, so that `score` starts quickly."""

from pathlib import Path

from rulekit._utils.language import language_named
from rulekit.io.book_files import load
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import in_words_of


def open_book(path: Path, lang: str | None) -> RuleBook:
    """Load a book.json or a workbook. With `lang`, the book is reworded in that language."""
    book = load(path)
    return book if lang is None else in_words_of(book, language_named(lang))
