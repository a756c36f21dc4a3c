"""A rule's figures in one sample, and whether they hold up in another."""

import math
from dataclasses import dataclass
from typing import Literal

from rulekit.counts import RECOUNT, TEST, TRAIN, Counts, rates_differ, ratio
from rulekit.model.book import Book, Rule

Check = Literal["holds", "worse", "better", "too few"]

FEWEST_TO_JUDGE = 10
FEWEST_BADS = 10


@dataclass(frozen=True)
class Figures:
    """Fractions and ratios, NaN where there is nothing to count. Rates follow the row weights."""

    rows: float = math.nan
    coverage: float = math.nan
    confidence: float = math.nan
    bads: float = math.nan
    bad_rate: float = math.nan
    bad_rate_low: float = math.nan
    bad_rate_high: float = math.nan
    lift: float = math.nan
    capture: float = math.nan


def later_sample(book: Book) -> str | None:
    """The sample to show beside the main one."""
    others = [name for name in book.samples if name not in (book.main_sample, TRAIN)]
    return next((name for name in (RECOUNT, TEST, *others) if name in others), None)


def counts_of(book: Book, rule: Rule, sample: str | None = None) -> Counts | None:
    sample = sample or book.main_sample
    return book.samples[sample].by_rule.get(rule.id) if sample in book.samples else None


def figures_of(book: Book, rule: Rule, sample: str | None = None) -> Figures:
    sample = sample or book.main_sample
    counts = counts_of(book, rule, sample)
    if counts is None:
        return Figures()
    total, outcome = book.samples[sample].total, book.schema.target.outcomes.index(rule.outcome)
    coverage = ratio(counts.weight, total.weight)
    if not book.schema.target.is_observed:
        return Figures(counts.n_rows, coverage)
    confidence = ratio(counts.mass[outcome], counts.weight)
    if not book.has_decisions:
        lift = ratio(confidence, ratio(total.mass[outcome], total.weight))
        return Figures(counts.n_rows, coverage, confidence, lift=lift)
    lift, capture = ratio(counts.bad_rate, total.bad_rate), ratio(counts.bads, total.bads)
    bads = counts.rows[-1]
    return Figures(
        counts.n_rows, coverage, confidence, bads, counts.bad_rate, *counts.interval, lift, capture
    )


def check_of(book: Book, rule: Rule, sample: str | None) -> Check | None:
    """Worse is a higher bad rate or, with no bad label, a lower confidence, beyond chance."""
    if sample in (None, book.main_sample) or not book.schema.target.is_observed:
        return None
    train, test = counts_of(book, rule), counts_of(book, rule, sample)
    if train is None or test is None or not train.n_rows + test.n_rows:
        return None
    if not book.has_decisions:
        outcome = book.schema.target.outcomes.index(rule.outcome)
        train, test = _right_and_wrong(train, outcome), _right_and_wrong(test, outcome)
    if min(train.effective_size, test.effective_size) < FEWEST_TO_JUDGE:
        return "too few"
    if not rates_differ(train, test):
        return "holds"
    return "worse" if test.bad_rate > train.bad_rate else "better"


def _right_and_wrong(counts: Counts, outcome: int) -> Counts:
    rows = (counts.rows[outcome], counts.n_rows - counts.rows[outcome])
    mass = (counts.mass[outcome], max(counts.weight - counts.mass[outcome], 0))
    squares = counts.squares and (
        counts.squares[outcome],
        max(sum(counts.squares) - counts.squares[outcome], 0),
    )
    return Counts(rows, mass, squares or None)


def has_few_bads(book: Book, rule: Rule) -> bool:
    """Whether its bad rate rests on too few bad loans to be trusted."""
    counts = counts_of(book, rule)
    if not book.has_bad_rates or counts is None or rule is book.default:
        return False
    return (counts.bads if book.schema.weights_are_counts else counts.rows[-1]) < FEWEST_BADS


def leading_rate(book: Book) -> Literal["bad_rate", "confidence", "risk"]:
    """The one rate to show where there is room for only one."""
    return "bad_rate" if book.has_bad_rates else "risk" if book.has_decisions else "confidence"


def rate_of(book: Book, rule: Rule) -> float | None:
    name = leading_rate(book)
    return rule.risk if name == "risk" else float(getattr(figures_of(book, rule), name))
