"""A book's decisions on past loans are counted here, rule by rule."""

import numpy as np

from rulekit._utils.values import Floats, Indices
from rulekit.book.data import Book
from rulekit.model.counts import Money, Sample
from rulekit.model.tally import DECIDER, SCORE, Ledger, Part, Tally, with_known_outcome
from rulekit.scoring.deciding import Decisions


def count_decisions(
    book: Book,
    decisions: Decisions,
    outcomes: Indices,
    weights: Floats | None,
    money: Money | None = None,
) -> Sample:
    """Count what each rule does. Rows whose outcome is -1 are left out."""
    schema = book.schema
    ledger = Ledger.of_loans(
        outcomes, schema.target.n_counted, weights, schema.weights_are_counts, money
    )
    return sample_of(book, ledger.tally(decision_parts(book, decisions)))


def decision_parts(book: Book, decisions: Decisions) -> dict[Part, np.ndarray]:
    """Give each row's deciding rule and, in a book with a score, its score and its matches."""
    parts: dict[Part, np.ndarray] = {DECIDER: decisions.decider}
    if decisions.score is not None and decisions.matches is not None:
        parts[SCORE] = np.where(decisions.is_in_band, decisions.score, np.nan)
        for rule, matched in zip(book.rules, decisions.matches, strict=True):
            parts["match", rule.id] = matched
    return parts


def sample_of(book: Book, tally: Tally) -> Sample:
    """Count the loans with an outcome that each rule decides or, as a points rule, matches."""
    by_rule = {rule.id: tally.counts(("match", rule.id), 1) for rule in book.all_rules}
    by_rule |= {rule.id: tally.counts(DECIDER, at) for at, rule in enumerate(book.deciders)}
    by_score = tally.parts.get(SCORE, {})
    scores = [(score, with_known_outcome(by_score[score])) for score in sorted(by_score)]
    return Sample(
        total=with_known_outcome(tally.total),
        by_rule={rule_id: with_known_outcome(counts) for rule_id, counts in by_rule.items()},
        no_outcome=tally.total.rows[0],
        by_score=tuple((score, counts) for score, counts in scores if counts.n_rows),
    )
