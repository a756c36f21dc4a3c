"""A table in memory is read into a ledger here, and counted under a book's decisions."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from rulekit._utils.values import Cells, Floats, Indices, Numbers, named_columns
from rulekit._utils.weights import read_weights
from rulekit.learning.boosting import Booster
from rulekit.learning.customers import customers_in, recorded_group
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.loan_terms import is_limit, limit_in
from rulekit.model.periods import rows_by_group
from rulekit.model.schema import Column, Schema
from rulekit.model.tally import ALL, Ledger, Tally
from rulekit.scoring.counting import decision_parts
from rulekit.scoring.deciding import Decisions, decide
from rulekit.scoring.outcomes import read_money, read_outcomes, sample_ledger
from rulekit.scoring.rule_book import RuleBook


def read_ledger(schema: Schema, table: pd.DataFrame, *, needs_amounts: bool = False) -> Ledger:
    """Read loans that need no outcome, by whichever of the schema's columns the table has."""
    columns, target = named_columns(table), schema.target
    outcomes: Indices = np.full(len(table), -1)
    if target.is_observed and target.bad is not None and target.name in columns:
        outcomes = target.read(columns[target.name])
    weights = read_weights(columns[schema.weight]) if schema.weight in columns else None
    required = np.ones(len(table), bool) if needs_amounts else None
    money = read_money(schema, columns, is_bad=outcomes == 1, required=required)
    return Ledger.of_loans(outcomes, 2, weights, schema.weights_are_counts, money)


class KnownLoans(NamedTuple):
    """The rows of a sample whose outcome is known."""

    table: pd.DataFrame
    outcomes: Indices
    weights: Floats | None

    @classmethod
    def of(cls, book: RuleBook, sample: str, table: pd.DataFrame) -> Self:
        outcomes, weights = read_outcomes(book, sample, table)
        known = outcomes >= 0
        return cls(table[known], outcomes[known], None if weights is None else weights[known])

    def booster(self, book: RuleBook, schema: Schema, inputs: pd.DataFrame) -> Booster:
        """Fit a boosted model on these loans' `inputs`, with the book's seed and customers."""
        customers = customers_in(named_columns(self.table), recorded_group(book))
        seed = book.provenance.settings.get("seed", 0)
        return Booster(schema, inputs, self.outcomes, self.weights, seed, customers)


@dataclass(frozen=True)
class DecidedTable:
    """A table in memory, with the book's decision on each row, and the rows' ledger."""

    book: RuleBook
    table: pd.DataFrame
    decisions: Decisions
    ledger: Ledger

    @classmethod
    def of_sample(cls, book: RuleBook, name: str, table: pd.DataFrame) -> Self:
        return cls(book, table, decide(book.plan, table), sample_ledger(book, name, table))

    @cached_property
    def passing(self) -> Ledger:
        """The ledger without money, in which a loan that a policy rule decides has no outcome."""
        outcomes = np.where(self.decisions.is_overridden, -1, self.ledger.outcomes)
        weights, are_counts = self.ledger.sums.get("weights"), self.book.schema.weights_are_counts
        return Ledger.of_loans(outcomes, 2, weights, are_counts)

    def tallies(self, by: str | None = None) -> dict[str, Tally]:
        """Count each month or segment of the column `by`, or else all the rows as `ALL`."""
        parts = decision_parts(self.book, self.decisions)
        groups = rows_by_group(self.table, by) if by else {ALL: slice(None)}
        return {group: self.ledger.tally(parts, rows) for group, rows in groups.items()}


def has_limits(book: RuleBook) -> bool:
    return book.has_decisions and any(map(is_limit, book.term_types))


def lending_by_rule(book: RuleBook, decider: Indices, ledger: Ledger) -> pd.DataFrame:
    """Sum the amounts of each approving rule: as they were, and then cut down to its limit.

    A loan that is cut down is taken to go bad all the same, and to lose in proportion. `decider`
    has each row's position in `book.deciders`.
    """
    limits = np.array([limit_in(rule.terms) for rule in book.deciders], float)
    lent, is_bad, weights = ledger.sums["amounts"], ledger.outcomes == 1, ledger.weights
    limited = np.fmin(lent, limits[decider] * weights)  # a rule with no limit lends in full
    amounts = {
        "over_limit": (limited < lent) * weights,
        "exposure": lent,
        "limited_exposure": limited,
        "bad_exposure": lent * is_bad,
        "limited_bad_exposure": limited * is_bad,
    }
    if (lost := ledger.sums.get("losses")) is not None:
        share_lent = np.divide(limited, lent, np.ones(len(lent)), where=lent > 0)
        amounts |= {"loss": lost, "limited_loss": lost * share_lent}
    frame = pd.DataFrame({"rule": [rule.id for rule in book.deciders], "limit": limits})
    total_weights = np.bincount(decider, weights, minlength=len(frame))
    for name, values in amounts.items():
        frame[name] = np.bincount(decider, values, minlength=len(frame))
    frame["over_limit"] /= np.where(total_weights > 0, total_weights, math.nan)
    return frame[[rule.decision == "approve" for rule in book.deciders]].reset_index(drop=True)


def as_condition(span: Interval, column: Column) -> Condition:
    """Give a range of a column's `quantities` as a condition on the column."""
    if column.kind == "number":
        return span
    levels = (level for rank, level in enumerate(column.ranked_levels) if span.spans(rank))
    return Levels(column.name, frozenset(levels), blank=span.blank)


def quantities(column: Column, cells: Cells) -> Floats:
    """Give each row's number, or its level's rank. It is NaN for a blank or a special code."""
    if isinstance(cells, Numbers):
        return np.where(np.isin(cells.values, column.special), np.nan, cells.values)
    rank = {level: index for index, level in enumerate(column.ranked_levels)}
    by_code = [rank.get(spelling, math.nan) for spelling in cells.spellings]
    return np.array([*by_code, math.nan])[cells.codes]  # a blank's code is -1
