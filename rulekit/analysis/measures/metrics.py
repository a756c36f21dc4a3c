"""Whole-book figures, from counts alone."""

import math
from dataclasses import dataclass

import numpy as np

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit._utils.values import Floats, Indices
from rulekit.counts import Z95, Counts, Sample, add_up, effective_size, ratio
from rulekit.learning.cutoffs import profit
from rulekit.model.book import is_current
from rulekit.model.kinds import kind_of
from rulekit.risk import DECISIONS
from rulekit.rules import RuleBook
from rulekit.schema import Decision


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
    gini_low: float = math.nan
    gini_high: float = math.nan
    ks_low: float = math.nan
    ks_high: float = math.nan
    profit: float = math.nan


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
    _risks, masses, squares = by_risk(book, sample)
    policy = book.cutoffs and book.cutoffs.policy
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
        *gini_interval(masses, squares),
        *ks_interval(masses, squares),
        profit(book, decided["approve"], policy) / total.weight
        if policy and policy.gain
        else math.nan,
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


def by_risk(book: RuleBook, sample: Sample) -> tuple[Floats, Floats, Floats]:
    """The distinct risks, rising, with the (good, bad) weights at each and their squares' sums."""
    default = (book.default.risk or 0.0, sample.by_rule[book.default.id])
    groups = [
        each
        for each in (*sample.overridden, *kind_of(book).risk_groups(book, sample), default)
        if each[1].weight
    ]
    risks, position = np.unique([risk for risk, _counts in groups], return_inverse=True)
    sums = np.zeros((len(risks), 4))
    np.add.at(
        sums, position, [(*each.mass, *(each.squares or each.mass)) for _risk, each in groups]
    )
    return risks, sums[:, :2], sums[:, 2:]


def gini_interval(masses: Floats, squares: Floats) -> tuple[float, float]:
    """DeLong's 95% interval."""
    totals, sizes = masses.sum(axis=0), _sizes(masses, squares)
    if (sizes < 2).any():
        return math.nan, math.nan
    below = (np.cumsum(masses, axis=0) - masses / 2) / totals
    # For a good loan, the share of bads above it; for a bad one, the share of goods below.
    placements, value = np.column_stack([1 - below[:, 1], below[:, 0]]), gini(masses)
    variances = (squares * (placements - (value + 1) / 2) ** 2).sum(axis=0) / totals**2
    spread = 2 * Z95 * math.sqrt(variances @ (sizes / (sizes - 1)))
    return max(value - spread, -1), min(value + spread, 1)


def ks_interval(masses: Floats, squares: Floats) -> tuple[float, float]:
    """The normal 95% interval for the gap at the risk where it is widest."""
    sizes = _sizes(masses, squares)
    if (sizes < 2).any():
        return math.nan, math.nan
    shares = np.clip(np.cumsum(masses, axis=0) / masses.sum(axis=0), 0, 1)
    widest, value = shares[np.abs(np.diff(shares)).argmax()], ks(masses)
    spread = Z95 * math.sqrt((widest * (1 - widest) / sizes).sum())
    return max(value - spread, 0), min(value + spread, 1)


def _sizes(masses: Floats, squares: Floats) -> Floats:
    return np.array(list(map(effective_size, masses.sum(axis=0), squares.sum(axis=0))))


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


def metric_names() -> dict[str, str]:
    return {
        "bad_rate": _("Bad rate"),
        "gini": _("Gini"),
        "boosted_gini": _("Gini of a boosted model"),
        "ks": _("KS"),
        "accuracy": _("Accuracy"),
        "approval_rate": _("Approval rate"),
        "approved_bad_rate": _("Bad rate among approvals"),
        "profit": _("Profit per applicant"),
    }


def show_metric(name: str, value: float) -> str:
    return decimal(value, 3) if name in ("gini", "boosted_gini", "ks") else percent(value)
