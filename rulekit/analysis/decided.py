"""A table in memory is counted into a tally here."""

import itertools
import math
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask
from rulekit._utils.weights import read_weights
from rulekit.io.tables.periods import rows_by_group
from rulekit.model.counts import Money, count_groups
from rulekit.model.loan_terms import is_limit, limit_in
from rulekit.model.tally import ALL, N_TALLIED_OUTCOMES, Key, Part, Tally
from rulekit.scoring.deciding import Decisions, decide
from rulekit.scoring.money import read_money
from rulekit.scoring.rule_book import RuleBook


class _Grouping(NamedTuple):
    """One way to group the rows: `values` has each row's `Key.value`, for the rows `included`."""

    part: Part
    values: Indices
    included: Mask | bool = True
    column: str = ""


def tally_table(book: RuleBook, table: pd.DataFrame, by: str | None) -> Tally:
    """Apply the book to a table in memory and count its rows, for each group of `by` if given."""
    schema, columns = book.schema, book.schema.series_of(table)
    decisions = decide(book.plan, table)
    outcomes: Indices = np.zeros(len(table), np.intp)
    if book.has_bad_rates and schema.target.name in columns:
        outcomes = schema.target.read(columns[schema.target.name]) + 1
    weights = read_weights(columns[schema.weight]) if schema.weight in columns else None
    periods = rows_by_group(table, by) if by else {ALL: np.arange(len(table))}
    period_of_row = np.zeros(len(table), np.intp)
    for index, rows in enumerate(periods.values()):
        period_of_row[rows] = index

    is_bad = outcomes == N_TALLIED_OUTCOMES - 1
    money = read_money(schema, columns, is_bad=is_bad, required=None)
    groupings = list(_groupings(book, decisions, columns))
    if money is not None:
        groupings.append(_Grouping("no_amount", np.zeros(len(table), np.intp), money.is_missing))

    tally: Tally = {}
    for grouping in groupings:
        positions, values = pd.factorize(grouping.values)
        group_counts = count_groups(
            groups=period_of_row * len(values) + positions,
            n_groups=len(periods) * len(values),
            outcomes=np.where(grouping.included, outcomes, -1),
            n_outcomes=N_TALLIED_OUTCOMES,
            weights=weights,
            weights_are_counts=schema.weights_are_counts,
            money=money,
        )
        groups = itertools.product(periods, values)
        for (period, value), counts in zip(groups, group_counts, strict=True):
            if counts.n_rows:
                tally[Key(period, grouping.part, int(value), grouping.column)] = counts
    return tally


def _groupings(
    book: RuleBook, decisions: Decisions, columns: Mapping[str, pd.Series]
) -> Iterator[_Grouping]:
    yield _Grouping("decider", decisions.decider)
    if decisions.score is not None and decisions.matches is not None:
        scores = np.nan_to_num(decisions.score).astype(int)
        yield _Grouping("score", scores, included=decisions.is_in_band)
        for index, matches in enumerate(decisions.matches):
            yield _Grouping("match", np.full(len(matches), index), included=matches)
    for name in book.tested_columns:
        if name in book.profiles:
            bins = book.profiles[name].bins(book.schema[name], columns[name])
            yield _Grouping("column", bins, column=name)


def has_limits(book: RuleBook) -> bool:
    return book.has_decisions and any(map(is_limit, book.term_types))


def lending_by_rule(
    book: RuleBook, decider: Indices, money: Money, *, is_bad: Mask, weights: Floats
) -> pd.DataFrame:
    """Sum the amounts of each approving rule: as they were, and then cut down to its limit.

    A loan that is cut down is taken to go bad all the same, and to lose in proportion. `decider`
    has each row's position in `book.deciders`, and a row of weight 0 is left out.
    """
    limits = np.array([limit_in(rule.terms) for rule in book.deciders], float)
    limited = np.fmin(money.lent, limits[decider])  # a rule with no limit lends in full
    amounts = {
        "over_limit": limited < money.lent,
        "exposure": money.lent,
        "limited_exposure": limited,
        "bad_exposure": money.lent * is_bad,
        "limited_bad_exposure": limited * is_bad,
    }
    if money.lost is not None:
        share_lent = np.divide(limited, money.lent, np.ones(len(limited)), where=money.lent > 0)
        amounts |= {"loss": money.lost, "limited_loss": money.lost * share_lent}
    frame = pd.DataFrame({"rule": [rule.id for rule in book.deciders], "limit": limits})
    total_weights = np.bincount(decider, weights, minlength=len(frame))
    for name, values in amounts.items():
        frame[name] = np.bincount(decider, values * weights, minlength=len(frame))
    frame["over_limit"] /= np.where(total_weights > 0, total_weights, math.nan)
    return frame[[rule.decision == "approve" for rule in book.deciders]].reset_index(drop=True)
