"""This module computes the metrics of a whole book, such as Gini and KS, from its stored counts.

It needs no rows, so it also serves a loaded book and a table that was counted in a database.
Below, `weights` has shape (n_risks, 2): the total weight of the good rows and of the bad rows at
each distinct risk, from the lowest risk up. `squares` holds the sums of the squared row weights,
in the same shape, and `sizes` the effective numbers of good and of bad rows.
"""

import math
from dataclasses import dataclass

import numpy as np

from rulekit._utils.formatting import decimal, percent
from rulekit._utils.language import _
from rulekit._utils.values import Floats, Indices
from rulekit.book.data import is_current
from rulekit.book.kinds import kind_of
from rulekit.learning.cutoffs import profit
from rulekit.model.counts import Z95, Counts, Sample, add_up, effective_size, ratio
from rulekit.model.risk import DECISIONS
from rulekit.model.schema import Decision
from rulekit.scoring.rule_book import RuleBook

# These metrics exist only on request: with a boosted model, or with a gain for each good loan.
OPTIONAL_METRICS = ("boosted_gini", "profit")
RATES = {"approve": "approval_rate", "refer": "refer_rate", "decline": "decline_rate"}


@dataclass(frozen=True)
class Metrics:
    """A book's metrics on one sample, as fractions and not percentages.

    A metric is NaN if it does not apply to the book, or if the sample cannot give it.
    """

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


def compute_metrics(book: RuleBook, sample: Sample) -> Metrics:
    total, is_counted = sample.total, is_current(book, sample)
    found = {"bad_rate": total.bad_rate} if book.has_decisions else {}
    if is_counted and book.schema.target.is_observed:
        found["accuracy"] = float(np.trace(confusion_matrix(book, sample))) / total.weight
    if is_counted and book.has_decisions:
        by_decision = counts_by_decision(book, sample)
        found |= {RATES[name]: each.weight / total.weight for name, each in by_decision.items()}
    if is_counted and book.has_bad_rates:
        _risks, weights, squares = risk_distribution(book, sample)
        approved = by_decision["approve"]
        found |= {"gini": gini(weights), "ks": ks(weights), "approved_bad_rate": approved.bad_rate}
        sizes = np.array(list(map(effective_size, weights.sum(axis=0), squares.sum(axis=0))))
        if (sizes >= 2).all():
            found["gini_low"], found["gini_high"] = _gini_interval(weights, squares, sizes)
            found["ks_low"], found["ks_high"] = _ks_interval(weights, sizes)
        if sample.boosted_gini is not None:
            found["boosted_gini"] = sample.boosted_gini
        if book.payoff:
            found["profit"] = profit(book, approved, book.payoff) / total.weight
    return Metrics(total.n_rows, **found)


def counts_by_decision(book: RuleBook, sample: Sample) -> dict[Decision, Counts]:
    return {
        decision: add_up(sample.by_rule[r.id] for r in book.deciders if r.decision == decision)
        for decision in DECISIONS
    }


def confusion_matrix(book: RuleBook, sample: Sample) -> Floats:
    """Sum the weights, with a row for each predicted outcome and a column for each actual one."""
    outcomes = book.schema.target.outcomes
    matrix = np.zeros((len(outcomes), len(outcomes)))
    for rule in book.deciders:
        matrix[outcomes.index(rule.outcome)] += sample.by_rule[rule.id].mass
    return matrix


def risk_distribution(book: RuleBook, sample: Sample) -> tuple[Floats, Floats, Floats]:
    """Give the book's distinct risks, from the lowest up, and their `weights` and `squares`."""
    others = (*book.overrides, book.default)
    groups = [(rule.risk or 0.0, sample.by_rule[rule.id]) for rule in others]
    groups += kind_of(book).risk_groups(book, sample)
    groups = [(risk, counts) for risk, counts in groups if counts.weight]
    risks, positions = np.unique([risk for risk, _counts in groups], return_inverse=True)
    # A row with no weight of its own counts as 1, and so does its square.
    group_sums = [(*counts.mass, *(counts.squares or counts.mass)) for _risk, counts in groups]
    sums = np.zeros((len(risks), 4))
    np.add.at(sums, positions, group_sums)
    return risks, sums[:, :2], sums[:, 2:]


def decile_edges(sorted_values: Floats, sizes: Floats) -> Floats:
    """Give the highest value in each decile but the last. The rows of one value stay together."""
    midpoints = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    deciles = (midpoints * 10).astype(int)
    return sorted_values[np.flatnonzero(np.diff(deciles))]


def gini(weights: Floats) -> float:
    """Compute the Gini coefficient, 2 AUC - 1. A good and a bad row of equal risk count as half."""
    goods, bads = weights.T
    concordant = float(bads @ (np.cumsum(goods) - goods / 2))
    auc = ratio(concordant, float(goods.sum() * bads.sum()))
    return 2 * auc - 1


def gini_of_scores(risks: Floats, outcomes: Indices, row_weights: Floats | None) -> float:
    """Compute the Gini coefficient from each row's risk and outcome: bad 1, good 0 and none -1."""
    distinct, positions = np.unique(risks, return_inverse=True)
    weights = np.bincount(positions * 3 + outcomes + 1, row_weights, minlength=3 * len(distinct))
    return gini(weights.reshape(-1, 3)[:, 1:].astype(float))


def _gini_interval(weights: Floats, squares: Floats, sizes: Floats) -> tuple[float, float]:
    """Compute DeLong's 95% confidence interval for the Gini coefficient."""
    totals, estimate = weights.sum(axis=0), gini(weights)
    auc = (estimate + 1) / 2
    goods_below, bads_below = ((np.cumsum(weights, axis=0) - weights / 2) / totals).T
    # A good row's placement is the share of bads above it. A bad row's is that of goods below it.
    placements = np.column_stack([1 - bads_below, goods_below])
    variances = (squares * (placements - auc) ** 2).sum(axis=0) / totals**2
    margin = 2 * Z95 * math.sqrt(variances @ (sizes / (sizes - 1)))
    return max(estimate - margin, -1), min(estimate + margin, 1)


def ks(weights: Floats) -> float:
    """Compute the Kolmogorov-Smirnov statistic: the widest gap between goods' and bads' CDFs."""
    totals = weights.sum(axis=0)
    if not totals.all():
        return math.nan
    good_shares, bad_shares = (np.cumsum(weights, axis=0) / totals).T
    return float(np.abs(good_shares - bad_shares).max())


def _ks_interval(weights: Floats, sizes: Floats) -> tuple[float, float]:
    """Compute the normal 95% confidence interval for the gap, at the risk where it is widest."""
    estimate = ks(weights)
    shares = np.clip(np.cumsum(weights, axis=0) / weights.sum(axis=0), 0, 1)
    at_widest = shares[np.abs(np.diff(shares)).argmax()]
    margin = Z95 * math.sqrt((at_widest * (1 - at_widest) / sizes).sum())
    return max(estimate - margin, 0), min(estimate + margin, 1)


def metric_names() -> dict[str, str]:
    """Give the label of each metric that reports show, in the current language."""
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


def format_metric(name: str, value: float) -> str:
    return decimal(value, 3) if name in ("gini", "boosted_gini", "ks") else percent(value)
