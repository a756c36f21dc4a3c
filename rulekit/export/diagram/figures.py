"""A box's figures are summed from the counts of the rules under it, and worded here."""

import math

from rulekit._utils.formatting import percent
from rulekit._utils.language import _
from rulekit.book.figures import counts_of, leading_rate
from rulekit.export.diagram.boxes import Box
from rulekit.model.counts import Counts, add_up, ratio
from rulekit.scoring.rule_book import RuleBook


def counts_in(book: RuleBook, box: Box, sample: str) -> Counts | None:
    """Count the rows that reach a box, or give None if a rule under it has no counts."""
    if sample not in book.samples:
        return None
    if box.is_start:
        return book.samples[sample].total
    # A row can match several points rules, so their counts cannot be added up.
    rules = [rule for rule in box.rules if rule.points is None or box.role == "leaf"]
    counts = [counts_of(book, rule, sample) for rule in rules]
    if not counts or None in counts:
        return None
    return add_up(filter(None, counts))


def coverage_of(book: RuleBook, box: Box, sample: str) -> float:
    counts = counts_in(book, box, sample)
    return ratio(counts.weight, book.samples[sample].total.weight) if counts else math.nan


def risk_of(book: RuleBook, box: Box, sample: str) -> float:
    """Give the bad rate or, where no outcome was observed, the mean risk. It may be NaN."""
    counts = counts_in(book, box, sample)
    if counts is None or not book.has_decisions:
        return math.nan
    if book.has_bad_rates:
        return counts.bad_rate
    parts = [(rule.risk, counts_of(book, rule, sample)) for rule in box.rules]
    known = [(risk, each.weight) for risk, each in parts if risk is not None and each]
    if len(known) < len(parts):
        return math.nan
    return ratio(sum(risk * weight for risk, weight in known), counts.weight)


def figure_words(book: RuleBook, box: Box, sample: str) -> list[str]:
    """Word a box's coverage and its rate. Those that were not counted are left out."""
    counts = counts_in(book, box, sample)
    if counts is None:
        return []
    words = [percent(coverage_of(book, box, sample))]
    if not counts.weight:
        return words
    if book.has_decisions:
        if not math.isnan(risk := risk_of(book, box, sample)):
            is_observed = leading_rate(book) == "bad_rate"
            template = _("{rate} bad") if is_observed else _("risk {rate}")
            words.append(template.format(rate=percent(risk)))
    elif book.schema.target.is_observed:
        outcomes = book.schema.target.outcomes
        shown = max(range(len(outcomes)), key=counts.mass.__getitem__)
        if not box.children:
            shown = outcomes.index(box.rules[0].outcome)
        words.append(f"{percent(counts.mass[shown] / counts.weight)} {outcomes[shown]}")
    return words
