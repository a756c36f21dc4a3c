"""A deployed book says who approved the book that it was written from."""

from rulekit.scoring.rule_book import RuleBook


def signoff_shown(book: RuleBook) -> dict[str, str]:
    names = ("version", "approved_by", "approved_on")
    return {name: book.signoff[name] for name in names if book.signoff.get(name)}
