"""This module finds the ends of columns at which loans go bad often enough to be declined.

A rule that does not test such a column may still approve them, since they are too few to split off.
The blanks of each tested column are counted in the same way.
"""

import math
from collections.abc import Iterator

import numpy as np

from rulekit._utils.values import Cells, Floats, Mask, Numbers
from rulekit.analysis.decided import DecidedTable
from rulekit.book.data import Book
from rulekit.book.figures import FEWEST_BADS, check_rate, cutoffs_of
from rulekit.induction.features import find_bin_edges
from rulekit.model.conditions import Condition, Interval, Levels, only_blanks
from rulekit.model.counts import Counts, Extreme, add_up
from rulekit.model.risk import Cutoffs
from rulekit.model.schema import Column
from rulekit.model.tally import Ledger, with_known_outcome

_BINS = 200
_MOST_BINS_AT_END = 10  # so an extreme has at most 5% of the loans


def find_extremes(loans: DecidedTable) -> tuple[Extreme, ...]:
    """Search both ends of each ordered column, among the loans that pass any policy rules.

    An end is risky if its bad rate is over the starting cut-off for declining, beyond chance,
    unless its approved loans prove to be safe. Of the limits that show that, the clearest wins.
    The safe end of a trend is passed over, since no lender would decline the best values.
    """
    book, decider = loans.book, loans.decisions.decider
    outcomes = np.where(loans.decisions.is_overridden, -1, loans.ledger.outcomes)
    weights = loans.ledger.sums.get("weights")
    ledger = Ledger.of_loans(outcomes, 2, weights, book.schema.weights_are_counts)
    total, series = with_known_outcome(ledger.count()), book.schema.series_of(loans.table)
    decline = Cutoffs.starting_values(total.bad_rate).decline

    def by_rule(is_counted: Mask) -> dict[str, Counts]:
        rows = np.flatnonzero(is_counted)
        return {
            book.deciders[position].id: with_known_outcome(counts)
            for position, counts in ledger.take(rows).count_by(decider[rows]).items()
            if counts.weight
        }

    def risky_ends(name: str, values: Floats, limits: Floats, is_high: bool) -> Iterator[Extreme]:
        for limit in limits[:_MOST_BINS_AT_END].tolist():
            counts = by_rule(values > limit if is_high else values <= limit)
            extreme = Extreme(name, limit, is_high, counts)
            if extreme.total.weight > total.weight * _MOST_BINS_AT_END / _BINS:
                return
            is_safe = check_rate(approved_in(extreme, book), 0, cutoffs_of(book).approve) == "holds"
            is_risky = check_rate(extreme.total, decline, 1) == "holds"
            if is_risky and not is_safe and extreme.total.rows[-1] >= FEWEST_BADS:
                yield extreme

    def clearness(extreme: Extreme) -> float:
        return (extreme.total.bad_rate - decline) * math.sqrt(extreme.total.effective_size)

    found = []
    for column in book.schema.columns:
        if column.name not in series or not (column.kind == "number" or column.ordered):
            continue
        values = quantities(column, column.read(series[column.name]))
        values[outcomes < 0] = np.nan
        edges = find_bin_edges(values, weights, _BINS)
        trend = book.provenance.trends.get(column.name)
        direction = trend.direction if trend else column.monotone
        for limits, is_high in ((edges, False), (edges[::-1], True)):
            if direction == ("down" if is_high else "up"):
                continue
            if ends := list(risky_ends(column.name, values, limits, is_high)):
                found.append(max(ends, key=clearness))
    for name in book.tested_columns:
        is_blank = book.schema[name].read(series[name]).blank & (outcomes >= 0)
        if is_blank.any():
            found.append(Extreme(name, None, False, by_rule(is_blank)))
    return tuple(found)


def approved_in(extreme: Extreme, book: Book) -> Counts:
    approving = {rule.id for rule in book.deciders if rule.decision == "approve"}
    return add_up(counts for rule_id, counts in extreme.by_rule.items() if rule_id in approving)


def condition_of(extreme: Extreme, column: Column) -> Condition:
    """Give an extreme as a condition. An end is false for a blank, if the column knows blanks."""
    if extreme.limit is None:
        return only_blanks(column)
    blank = False if column.knows_blanks else None
    low, high = (extreme.limit, math.inf) if extreme.is_high else (-math.inf, extreme.limit)
    span = Interval(column.name, low, high, blank=blank)
    if column.kind == "number":
        return span
    levels = (level for rank, level in enumerate(column.ranked_levels) if span.spans(rank))
    return Levels(column.name, frozenset(levels), blank=blank)


def quantities(column: Column, cells: Cells) -> Floats:
    """Give each row's number, or its level's rank. It is NaN for a blank or a special code."""
    if isinstance(cells, Numbers):
        return np.where(np.isin(cells.values, column.special), np.nan, cells.values)
    rank = {level: index for index, level in enumerate(column.ranked_levels)}
    by_code = [rank.get(spelling, math.nan) for spelling in cells.spellings]
    return np.array([*by_code, math.nan])[cells.codes]  # a blank's code is -1
