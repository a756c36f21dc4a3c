"""A table in memory is read into a ledger here, and counted under a book's decisions."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from rulekit._utils.values import Indices, named_columns
from rulekit._utils.weights import read_weights
from rulekit.model.loan_terms import is_limit, limit_in
from rulekit.model.periods import rows_by_group
from rulekit.model.schema import Schema
from rulekit.model.tally import ALL, Ledger, Tally
from rulekit.scoring.counting import decision_parts
from rulekit.scoring.deciding import Decisions, decide
from rulekit.scoring.outcomes import read_money, sample_ledger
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
