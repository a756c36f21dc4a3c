"""This module derives the figures of a rule, or of a scorecard's bins, from their counts."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from rulekit._utils.formatting import decimal
from rulekit._utils.language import _
from rulekit.book.data import Book
from rulekit.model.counts import RECOUNT, TEST, TRAIN, Counts, ratio, woe_and_iv
from rulekit.model.risk import Cutoffs
from rulekit.model.schema import Column
from rulekit.rules import Rule

Check = Literal["holds", "fails", "not proven"]

FEWEST_TO_PROVE = 10  # rows; with fewer, an interval is too rough to trust
FEWEST_BADS = 10


@dataclass(frozen=True)
class Figures:
    """A rule's figures in one sample. A figure is NaN where there is nothing to count.

    `rows` and `bads` count rows. The rest are fractions and ratios, which use the row weights:

    - `coverage` is the rule's share of all rows, and `capture` is its share of all bad rows.
    - `confidence` is the share of the rule's rows that have the rule's outcome.
    - `bad_rate_low` and `bad_rate_high` bound the 95% interval for the bad rate.
    - `lift` is the bad rate, or with no bad label the confidence, over that of the whole sample.
    """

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
    """Name the sample to show beside the main one: a recount, the hold-out, or else any other."""
    others = [name for name in book.samples if name not in (book.main_sample, TRAIN)]
    for preferred in (RECOUNT, TEST):
        if preferred in others:
            return preferred
    return others[0] if others else None


def counts_of(book: Book, rule: Rule, sample: str | None = None) -> Counts | None:
    """Return the rule's counts in a sample, by default the main one, or None if it has none."""
    sample = sample or book.main_sample
    return book.samples[sample].by_rule.get(rule.id) if sample in book.samples else None


def figures_of(book: Book, rule: Rule, sample: str | None = None) -> Figures:
    """Compute the rule's figures in a sample, by default the main one."""
    sample = sample or book.main_sample
    counts = counts_of(book, rule, sample)
    if counts is None:
        return Figures()
    total = book.samples[sample].total
    outcome = book.schema.target.outcomes.index(rule.outcome)
    coverage = ratio(counts.weight, total.weight)
    if not book.schema.target.is_observed:
        return Figures(rows=counts.n_rows, coverage=coverage)
    confidence = ratio(counts.mass[outcome], counts.weight)
    if not book.has_decisions:
        lift = ratio(confidence, ratio(total.mass[outcome], total.weight))
        return Figures(rows=counts.n_rows, coverage=coverage, confidence=confidence, lift=lift)
    low, high = counts.interval
    return Figures(
        rows=counts.n_rows,
        coverage=coverage,
        confidence=confidence,
        bads=counts.rows[-1],
        bad_rate=counts.bad_rate,
        bad_rate_low=low,
        bad_rate_high=high,
        lift=ratio(counts.bad_rate, total.bad_rate),
        capture=ratio(counts.bads, total.bads),
    )


def check_of(book: Book, rule: Rule, sample: str | None) -> Check | None:
    """Say whether the rule's rows in a later sample support its decision, or else its outcome.

    The default rule, a points rule and a matrix's referral of blanks decide nothing by risk, so
    they have no check. Nor has any rule in training.
    """
    if sample in (None, TRAIN, book.main_sample) or not book.schema.target.is_observed:
        return None
    is_held = rule.is_held(book.schema) and rule not in book.overrides and rule.decision == "refer"
    if rule is book.default or rule.points is not None or is_held:
        return None
    counts = counts_of(book, rule, sample)
    if counts is None:
        return "not proven"
    if book.has_decisions:
        return check_rate(counts, *_rates_that_support(book, rule))
    outcome = book.schema.target.outcomes.index(rule.outcome)
    return check_rate(_against_best_rival(counts, outcome), 0, 0.5)


def check_rate(counts: Counts, least: float, most: float) -> Check:
    """Check the claim that a bad rate lies from `least` to `most`, by its 95% interval."""
    if counts.effective_size < FEWEST_TO_PROVE:
        return "not proven"
    low, high = counts.interval
    if least <= low and high <= most:
        return "holds"
    return "fails" if high < least or most < low else "not proven"


def cutoffs_of(book: Book) -> Cutoffs:
    """Give the book's cut-offs or, if its decisions were written by hand, the starting ones."""
    return book.cutoffs or Cutoffs.starting_values(book.default.risk or 0)


def _rates_that_support(book: Book, rule: Rule) -> tuple[float, float]:
    """Give the lowest and the highest bad rate that call for the rule's decision."""
    cutoffs = cutoffs_of(book)
    if rule.decision == "approve":
        return 0, cutoffs.approve
    # No cut-off chose between referring and declining, so the loans need only be too risky to pass.
    if book.cutoffs is None or rule in book.overrides:
        return cutoffs.approve, 1
    return (cutoffs.approve, cutoffs.decline) if rule.decision == "refer" else (cutoffs.decline, 1)


def _against_best_rival(counts: Counts, outcome: int) -> Counts:
    """Keep the rows of one outcome as the goods, and those of the commonest other as the bads."""
    others = [index for index in range(len(counts.rows)) if index != outcome]
    rival = max(others, key=lambda index: counts.mass[index])

    def pair(sums: tuple[float, ...] | None) -> tuple[float, float] | None:
        return (sums[outcome], sums[rival]) if sums else None

    rows = (counts.rows[outcome], counts.rows[rival])
    return Counts(rows, pair(counts.weights), pair(counts.squares))


def has_few_bads(book: Book, rule: Rule) -> bool:
    """Say whether the rule's bad rate rests on too few bad loans to be trusted."""
    counts = counts_of(book, rule)
    if not book.has_bad_rates or counts is None or rule is book.default:
        return False
    return counts.rows[-1] < FEWEST_BADS


def has_chosen_guide(book: Book) -> bool:
    """Say whether the user asked for the book's guide. The default one is only a way to learn."""
    return bool(book.provenance.guide) and book.provenance.settings.get("guide") != "auto"


def leading_rate(book: Book) -> Literal["bad_rate", "confidence", "risk"]:
    """Name the rate to show where there is room for only one."""
    if book.has_bad_rates:
        return "bad_rate"
    return "risk" if book.has_decisions else "confidence"


@dataclass(frozen=True)
class CardBin:
    """A bin with its figures in one sample. `woe` and `iv` are NaN if it has no counted rows."""

    rule: Rule
    figures: Figures
    woe: float
    iv: float  # its part of the column's


@dataclass(frozen=True)
class CardColumn:
    column: Column
    bins: tuple[CardBin, ...]

    @property
    def rules(self) -> tuple[Rule, ...]:
        return tuple(each.rule for each in self.bins)

    @property
    def iv(self) -> float:
        """The information value. It is NaN if a bin has not been counted since it was edited."""
        return sum(each.iv for each in self.bins if each.figures.rows != 0)


def bins_by_column(book: Book) -> dict[str, list[Rule]]:
    """Group the rules in the book's order. A rule with no condition belongs to no column."""
    groups: dict[str, list[Rule]] = {}
    for rule in book.rules:
        if rule.conditions:
            groups.setdefault(rule.conditions[0].column, []).append(rule)
    return groups


def bins_by_shortfall(book: Book) -> list[Rule]:
    """List the bins that take no points but trail their column's best, the furthest first."""
    shortfalls: dict[str, int] = {}
    for bins in bins_by_column(book).values():
        points = {rule.id: rule.points or 0 for rule in bins}
        best = max(points.values())
        shortfalls |= {rule_id: best - own for rule_id, own in points.items() if 0 <= own < best}
    trailing = [rule for rule in book.rules if rule.id in shortfalls]
    return sorted(trailing, key=lambda rule: -shortfalls[rule.id])


def card_columns(book: Book, sample: str | None = None) -> list[CardColumn]:
    """Give the card with the figures of a sample, by default the main one."""
    sample = sample or book.main_sample
    return [
        CardColumn(book.schema[name], tuple(card_bin(book, rule, sample) for rule in rules))
        for name, rules in bins_by_column(book).items()
    ]


def card_bin(book: Book, rule: Rule, sample: str) -> CardBin:
    figures, counts = figures_of(book, rule, sample), counts_of(book, rule, sample)
    if counts is None or not counts.weight or not 0 < book.samples[sample].total.bad_rate < 1:
        return CardBin(rule, figures, math.nan, math.nan)
    total = book.samples[sample].total
    woe, iv = woe_and_iv(np.array([counts.mass]).T, np.array(total.mass), total.n_rows)
    return CardBin(rule, figures, woe.item(), iv.item())


def column_heading(column: CardColumn, separator: str = " ") -> str:
    if math.isnan(column.iv):
        return column.column.title
    return column.column.title + separator + _("(IV {iv})", iv=decimal(column.iv, 3))
