"""This module words a rule's loan terms, and what a reader should be told of them."""

from collections.abc import Iterator

from rulekit._utils.formatting import listed, number, percent
from rulekit._utils.language import _
from rulekit._utils.validation import from_percent
from rulekit.book.data import Book
from rulekit.model.loan_terms import TermValue, limit_in
from rulekit.rules import Rule

_HIGHEST_USUAL_RATE = 0.5


def term_words(value: TermValue | None) -> str:
    if value is None:
        return _("none")
    return value if isinstance(value, str) else number(value)


def terms_text(rule: Rule) -> str:
    """Word a rule's terms on one line, as in "grade A; limit 5000"."""
    return _("; ").join(f"{name} {term_words(rule.terms[name])}" for name in sorted(rule.terms))


def term_cautions(book: Book) -> Iterator[str]:
    approving = [rule for rule in book.deciders if rule.decision == "approve"]
    for name in book.term_types:
        without = [rule.id for rule in approving if name not in rule.terms]
        if 0 < len(without) < len(approving):
            yield _(
                'Some approvals have no "{term}", though others do: {rules}.',
                term=name,
                rules=listed(without),
            )
    for name in book.term_types:
        values = {rule.id: rule.terms.get(name) for rule in book.deciders}
        numbers = {key: each for key, each in values.items() if isinstance(each, int | float)}
        large = [rule_id for rule_id, each in numbers.items() if each > 1]
        if large and any(0 < each < _HIGHEST_USUAL_RATE for each in numbers.values()):
            yield _(
                '"{term}" is a fraction in some rules, but over 100% in {rules}. Write 12.9% with '
                "its % sign, or as 0.129.",
                term=name,
                rules=listed(large),
            )
    lowest = min((rule.risk for rule in book.rules if rule.risk is not None), default=0)
    for name, values in book.provenance.settings.get("terms", {}).items():
        for whom in values:
            if isinstance(risk := from_percent(whom), float) and round(risk, 12) < lowest:
                yield _(
                    'Nobody gets the "{term}" for a risk up to {risk}, as the lowest is {lowest}.',
                    term=name,
                    risk=whom,
                    lowest=percent(lowest),
                )
    declining = [rule for rule in book.deciders if rule.decision == "decline"]
    if with_limit := [rule.id for rule in declining if limit_in(rule.terms)]:
        yield _("Some declines come with a limit: {rules}.", rules=listed(with_limit))
