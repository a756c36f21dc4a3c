"""This module works out what a book's limits would have lent and lost on past loans."""

import math

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.model.counts import Money
from rulekit.model.loan_terms import is_limit, limit_in
from rulekit.scoring.rule_book import RuleBook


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
