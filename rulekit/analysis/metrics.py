"""Whole-book figures, from counts alone."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from rulekit.counts import Counts, Sample, add_up, ratio
from rulekit.figures import is_current
from rulekit.risk import DECISIONS, Decision
from rulekit.rules import RuleBook
from rulekit.values import Floats, Indices


@dataclass(frozen=True)
class Metrics:
    """Fractions, NaN where a figure does not apply or the sample cannot give it."""

    rows: int
    bad_rate: float = math.nan
    gini: float = math.nan
    ks: float = math.nan
    accuracy: float = math.nan
    approval_rate: float = math.nan
    refer_rate: float = math.nan
    decline_rate: float = math.nan
    approved_bad_rate: float = math.nan
    boosted_gini: float = math.nan


def measure(book: RuleBook, sample: Sample) -> Metrics:
    total = sample.total
    bad_rate = total.bad_rate if book.has_decisions else math.nan
    if not is_current(book, sample):
        return Metrics(total.n_rows, bad_rate)
    if not book.schema.target.is_observed:
        approved, referred, declined = (
            e.weight / total.weight for e in by_decision(book, sample).values()
        )
        return Metrics(
            total.n_rows, approval_rate=approved, refer_rate=referred, decline_rate=declined
        )
    accuracy = float(np.trace(confusion(book, sample))) / total.weight
    if not book.has_decisions:
        return Metrics(total.n_rows, accuracy=accuracy)
    decided = by_decision(book, sample)
    approved, referred, declined = (decided[each].weight / total.weight for each in DECISIONS)
    _, masses = by_risk(book, sample)
    return Metrics(
        total.n_rows,
        bad_rate,
        gini(masses),
        ks(masses),
        accuracy,
        approved,
        referred,
        declined,
        decided["approve"].bad_rate,
        math.nan if sample.boosted_gini is None else sample.boosted_gini,
    )


def by_decision(book: RuleBook, sample: Sample) -> dict[Decision, Counts]:
    return {
        decision: add_up(sample.by_rule[r.id] for r in book.deciders if r.decision == decision)
        for decision in DECISIONS
    }


def confusion(book: RuleBook, sample: Sample) -> Floats:
    """Weights by (the rule's outcome, the actual outcome)."""
    outcomes = book.schema.target.outcomes
    matrix = np.zeros((len(outcomes), len(outcomes)))
    for rule in book.deciders:
        matrix[outcomes.index(rule.outcome)] += sample.by_rule[rule.id].mass
    return matrix


def by_risk(book: RuleBook, sample: Sample) -> tuple[Floats, Floats]:
    """The distinct risks, rising, and the (good, bad) weights at each."""
    groups = [*sample.overridden, *own_groups(book, sample)]
    return pool_by_risk([*groups, (book.default.risk or 0.0, sample.by_rule[book.default.id])])


def own_groups(book: RuleBook, sample: Sample) -> list[tuple[float, Counts]]:
    """The risks and counts of the rows that neither an override nor the default decides."""
    if book.scale:
        return [(float(book.scale.risk(score)), counts) for score, counts in sample.by_score]
    return [(rule.risk or 0.0, sample.by_rule[rule.id]) for rule in book.rules]


def pool_by_risk(groups: Iterable[tuple[float, Counts]]) -> tuple[Floats, Floats]:
    pairs = [(risk, counts.mass) for risk, counts in groups if counts.weight]
    risks, position = np.unique([risk for risk, _ in pairs], return_inverse=True)
    masses = np.zeros((len(risks), 2))
    np.add.at(masses, position, np.reshape([mass for _, mass in pairs], (-1, 2)))
    return risks, masses


def gini(masses: Floats) -> float:
    """2 AUC - 1 from (good, bad) weights in order of rising risk. A tie counts as half."""
    goods, bads = masses.T
    concordant = float(bads @ (np.cumsum(goods) - goods / 2))
    return 2 * ratio(concordant, float(goods.sum() * bads.sum())) - 1


def gini_of_scores(risks: Floats, outcomes: Indices, weights: Floats | None) -> float:
    distinct, position = np.unique(risks, return_inverse=True)
    masses = np.bincount(position * 2 + outcomes, weights, 2 * len(distinct))
    return gini(masses.reshape(-1, 2).astype(float))


def ks(masses: Floats) -> float:
    """The widest gap between the cumulative shares of goods and of bads."""
    if not masses.sum(axis=0).all():
        return math.nan
    goods, bads = (np.cumsum(masses, axis=0) / masses.sum(axis=0)).T
    return float(np.abs(goods - bads).max())
