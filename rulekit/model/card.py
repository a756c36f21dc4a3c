"""A scorecard's rules are grouped by column here, with the WoE and IV that their counts give."""

import math
from dataclasses import dataclass

import numpy as np

from rulekit._utils.formatting import decimal
from rulekit._utils.language import _
from rulekit.model.book import Book, Rule
from rulekit.model.figures import Figures, counts_of, figures_of
from rulekit.model.woe import woe_and_iv
from rulekit.schema import Column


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
