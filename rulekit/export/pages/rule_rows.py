"""Each rule is gathered here with its figures, as the report and the workbook show it."""

import math
from dataclasses import dataclass

from rulekit._utils.formatting import listed, percent_range
from rulekit._utils.language import _
from rulekit.book.figures import Check, Figures, check_of, figures_of, later_sample
from rulekit.book.kinds import kind_of
from rulekit.export.palette import risk_tint
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.listing import answer, check_words, clauses, risk_meaning, row_noun
from rulekit.text.loan_terms import terms_text
from rulekit.text.wording import counted, describe

_MOST_LETTERS_REPEATED = 60


@dataclass(frozen=True)
class RuleRow:
    """One row of the table of rules. Users' templates rely on the names of its attributes.

    `clauses` pairs a joining word, such as "AND", with the words of a condition. `train` has the
    figures of the main sample and `test` those of the later one, and `check` says whether the
    later one supports the rule. `tint` is its colour, and `noun` is what a row of data is called.
    `reason` is the rule's, less any long condition that it repeats. `names` are its columns'.
    """

    rule: Rule
    clauses: list[tuple[str, str]]
    train: Figures
    test: Figures
    check: Check | None
    tint: str
    noun: str
    reason: str
    names: str
    answer: str
    terms: str
    check_words: str

    def size(self, figures: Figures) -> str:
        """Say how many rows the rule covers."""
        if math.isnan(figures.rows):
            return _("not counted")
        return counted(figures.rows, self.noun)

    def interval(self, figures: Figures) -> str:
        """Write the 95% interval of the bad rate."""
        return percent_range(figures.bad_rate_low, figures.bad_rate_high)


def risk_note(book: RuleBook) -> str:
    """Say what the risk is, and name the rules whose own loans do not bear theirs out."""
    if not book.has_decisions:
        return ""
    rules = book.rules if book.has_bad_rates and not kind_of(book).has_score else ()
    if not (outside := [rule.id for rule in rules if _is_outside_interval(book, rule)]):
        return risk_meaning(book)
    note = _(
        "It lies outside the range of the rule's own bad rate in {rules}.", rules=listed(outside)
    )
    if any(column.monotone for column in book.schema.columns):
        note += " " + _("That can be needed to keep to the columns' directions.")
    return f"{risk_meaning(book)} {note}"


def _is_outside_interval(book: RuleBook, rule: Rule) -> bool:
    figures, risk = figures_of(book, rule), rule.risk
    return risk is not None and (risk < figures.bad_rate_low or risk > figures.bad_rate_high)


def _short_reason(book: RuleBook, rule: Rule) -> str:
    reason = rule.reason
    for condition in rule.all_conditions if rule.effects is not None else ():
        column = book.schema[condition.column]
        words = describe(condition, column)
        if len(words) - len(column.title) > _MOST_LETTERS_REPEATED:
            reason = reason.replace(words, _("{column}, as above", column=column.title))
    return reason


def rule_rows(book: RuleBook) -> list[RuleRow]:
    later = later_sample(book)
    return [
        RuleRow(
            rule=rule,
            clauses=clauses(book, rule),
            train=figures_of(book, rule),
            test=figures_of(book, rule, later) if later else Figures(),
            check=(check := check_of(book, rule, later)),
            tint=risk_tint(book, rule),
            noun=row_noun(book),
            reason=_short_reason(book, rule),
            names=" ".join(condition.column for condition in rule.all_conditions),
            answer=answer(rule),
            terms=terms_text(rule),
            check_words=check_words(check),
        )
        for rule in book.all_rules
    ]
