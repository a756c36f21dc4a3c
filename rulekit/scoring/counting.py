"""A book's decisions on rows with known outcomes are counted here, rule by rule."""

import numpy as np

from rulekit._utils.values import Floats, Indices, Mask
from rulekit._utils.weights import count_loans
from rulekit.book.data import Book
from rulekit.model.counts import Counts, Money, Sample, add_up, count_groups
from rulekit.scoring.deciding import Decisions


def count_decisions(
    book: Book,
    decisions: Decisions,
    outcomes: Indices,
    weights: Floats | None,
    money: Money | None = None,
) -> Sample:
    """Count what each rule does. Rows whose outcome is -1 are left out."""
    n_outcomes = book.schema.target.n_counted

    def count(groups: Indices | Mask, n_groups: int, among: Mask | bool = True) -> list[Counts]:
        return count_groups(
            groups,
            n_groups,
            outcomes=np.where(among, outcomes, -1),
            n_outcomes=n_outcomes,
            weights=weights,
            weights_are_counts=book.schema.weights_are_counts,
            money=money,
        )

    by_decider = count(decisions.decider, len(book.deciders))
    by_rule = {rule.id: counts for rule, counts in zip(book.deciders, by_decider, strict=True)}
    by_score = []
    if decisions.score is not None and decisions.matches is not None:
        for rule, matched in zip(book.rules, decisions.matches, strict=True):
            _unmatched, by_rule[rule.id] = count(matched, 2)
        in_band = decisions.is_in_band
        scores, groups = np.unique(np.where(in_band, decisions.score, 0), return_inverse=True)
        by_score = list(zip(scores.tolist(), count(groups, len(scores), in_band), strict=True))
    return Sample(
        total=add_up(by_decider, n_outcomes),
        by_rule={rule.id: by_rule[rule.id] for rule in book.all_rules},
        no_outcome=count_loans(outcomes < 0, weights, book.schema.weights_are_counts),
        by_score=tuple((int(score), counts) for score, counts in by_score if counts.n_rows),
    )
