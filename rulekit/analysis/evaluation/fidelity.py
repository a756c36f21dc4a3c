"""Fidelity is how closely a book follows its guide, the model or score that it was learned from.

Only the order of the guide's scores matters, so they may be on any scale.
"""

import math
from typing import Literal

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices
from rulekit.analysis.decided import DecidedTable
from rulekit.analysis.metrics import gini_of_scores
from rulekit.model.counts import Fidelity, Followed, ratio
from rulekit.model.risk import DECISIONS, short
from rulekit.rules import severities
from rulekit.scoring.rule_book import RuleBook


def measure_fidelity(
    loans: DecidedTable, scores: Floats, high: Literal["risky", "safe"]
) -> Fidelity | None:
    """Compare the book's decisions and risks with the guide's `scores`.

    `high` says what a high score means. A row counts if it has a score, a weight above zero and,
    if the book has outcomes, an outcome. The result is None if no row does.
    """
    book, decisions = loans.book, loans.decisions
    outcomes, weights = loans.ledger.outcomes, loans.ledger.weights
    rows = np.flatnonzero(np.isfinite(scores) & (outcomes >= 0) & (weights > 0))
    if not len(rows):
        return None
    scores, weights, decider = scores[rows], weights[rows], decisions.decider[rows]
    guide_risks = scores if high == "risky" else -scores
    guide_starts, guide_ends = _rank_spans(guide_risks, weights)

    book_decisions = severities(book.deciders)[decider]
    guide_decisions = _decide_by_rank(guide_starts, guide_ends, book_decisions, weights)
    by_rule = {}
    for index, rule in enumerate(book.deciders):
        in_rule = decider == index
        if in_rule.any():
            approve, refer, decline = map(short, guide_decisions[:, in_rule].sum(axis=1))
            mean_score = short(float(np.average(scores[in_rule], weights=weights[in_rule])))
            by_rule[rule.id] = Followed(mean_score, (approve, refer, decline))

    # This is Spearman's correlation with weights. A span's start plus its end is twice its midrank.
    book_starts, book_ends = _rank_spans(decisions.risk[rows], weights)
    ranks = guide_starts + guide_ends, book_starts + book_ends
    covariance = np.cov(*ranks, ddof=0, aweights=weights)
    correlation = ratio(covariance[0, 1], math.sqrt(covariance[0, 0] * covariance[1, 1]))
    gini = gini_of_scores(guide_risks, outcomes[rows], weights)  # NaN if no outcome was observed
    return Fidelity(round_for_storage(correlation), by_rule, round_for_storage(gini))


def round_for_storage(figure: float) -> float | None:
    """Round a figure as a book stores it, with None for NaN."""
    return None if math.isnan(figure) else short(figure)


def _rank_spans(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """Give, for each row, the total weight below its value and that up to and including it."""
    _distinct, positions = np.unique(values, return_inverse=True)
    cumulative = np.cumsum([0, *np.bincount(positions, weights)])
    return cumulative[positions], cumulative[positions + 1]


def _decide_by_rank(
    starts: Floats, ends: Floats, book_decisions: Indices, weights: Floats
) -> Floats:
    """Let the guide approve, refer and decline as much weight as the book does, safest first.

    `starts` and `ends` are the rows' rank spans by the guide. The result, of shape (3, n_rows),
    is the weight of each row that gets each decision. Rows tied on a cut-off get part of both.
    """
    cutoffs = np.cumsum([0, *np.bincount(book_decisions, weights, minlength=len(DECISIONS))])
    share_below_cutoff = np.clip((cutoffs[:, None] - starts) / (ends - starts), 0, 1)
    by_decision: Floats = np.diff(share_below_cutoff, axis=0) * weights
    return by_decision


def fidelity_by_rule_table(book: RuleBook) -> pd.DataFrame:
    records = []
    for name, sample in book.samples.items():
        by_rule = sample.fidelity.by_rule if sample.fidelity else {}
        for rule in (each for each in book.deciders if each.id in by_rule):
            guide = by_rule[rule.id]
            total = sum(guide.decisions)
            shares = [weight / total for weight in guide.decisions]
            agreement = shares[rule.severity]
            records.append((name, rule.id, rule.decision, total, guide.score, agreement, *shares))
    columns = ["sample", "rule", "decision", "rows", "guide_score", "agreement"]
    columns += [f"guide_{decision}" for decision in DECISIONS]
    return pd.DataFrame(records, columns=columns)


def fidelity_table(book: RuleBook) -> pd.DataFrame:
    records = {}
    for name, rules in fidelity_by_rule_table(book).groupby("sample", sort=False):
        fidelity = book.samples[str(name)].fidelity
        assert fidelity
        agreement = np.average(rules["agreement"], weights=rules["rows"])
        records[name] = (fidelity.correlation, agreement, fidelity.gini)
    index, columns = pd.Index(records, name="sample"), ["correlation", "agreement", "guide_gini"]
    return pd.DataFrame(records.values(), index, columns, dtype=float)
