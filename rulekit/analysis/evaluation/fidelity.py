"""How closely a book follows its guide. Only the order of the guide's scores matters."""

import math
from typing import Literal

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices
from rulekit.analysis.measures.metrics import gini_of_scores
from rulekit.counts import Fidelity, Followed, ratio
from rulekit.risk import DECISIONS, short
from rulekit.rules import RuleBook
from rulekit.scoring.deciding import Decisions


def measure_fidelity(
    book: RuleBook,
    decided: Decisions,
    scores: Floats,
    high: Literal["risky", "safe"],
    outcomes: Indices,
    weights: Floats | None,
) -> Fidelity | None:
    """Over the rows that have a score and, if the book has outcomes, an outcome."""
    weights = np.ones(len(scores)) if weights is None else weights
    rows = np.flatnonzero(np.isfinite(scores) & (outcomes >= 0) & (weights > 0))
    if not len(rows):
        return None
    scores, weights, decider = scores[rows], weights[rows], decided.decider[rows]
    risky = scores if high == "risky" else -scores
    ours = np.array([DECISIONS.index(rule.decision or "refer") for rule in book.deciders])[decider]
    starts, ends = _spans(risky, weights)
    bounds = np.cumsum([0, *np.bincount(ours, weights, 3)])
    # Rows tied on a bound take each decision in part.
    theirs = np.diff(np.clip((bounds[:, None] - starts) / (ends - starts), 0, 1), axis=0) * weights
    by_rule = {}
    for index, rule in enumerate(book.deciders):
        if (own := decider == index).any():
            approve, refer, decline = map(short, theirs[:, own].sum(axis=1))
            mean = short(float(np.average(scores[own], weights=weights[own])))
            by_rule[rule.id] = Followed(mean, (approve, refer, decline))
    spread = np.cov(
        starts + ends, np.add(*_spans(decided.risk[rows], weights)), ddof=0, aweights=weights
    )
    correlation = ratio(spread[0, 1], math.sqrt(spread[0, 0] * spread[1, 1]))
    gini = (
        gini_of_scores(risky, outcomes[rows], weights)
        if book.schema.target.is_observed
        else math.nan
    )
    return Fidelity(stored(correlation), by_rule, stored(gini))


def stored(figure: float) -> float | None:
    return None if math.isnan(figure) else short(figure)


def _spans(values: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The weight below each value, and that up to and including it."""
    _, position = np.unique(values, return_inverse=True)
    reached = np.cumsum([0, *np.bincount(position, weights)])
    return reached[position], reached[position + 1]


def by_rule(book: RuleBook) -> pd.DataFrame:
    records = []
    for name, sample in book.samples.items():
        followed = sample.fidelity.by_rule if sample.fidelity else {}
        for rule in (each for each in book.deciders if each.id in followed):
            total = sum(followed[rule.id].decisions)
            shares = [each / total for each in followed[rule.id].decisions]
            agreement = shares[DECISIONS.index(rule.decision or "refer")]
            records.append(
                (name, rule.id, rule.decision, total, followed[rule.id].score, agreement, *shares)
            )
    columns = ["sample", "rule", "decision", "rows", "guide_score", "agreement"]
    return pd.DataFrame(records, columns=[*columns, *(f"guide_{each}" for each in DECISIONS)])


def overall(book: RuleBook) -> pd.DataFrame:
    records = {}
    for name, rules in by_rule(book).groupby("sample", sort=False):
        found = book.samples[str(name)].fidelity
        assert found
        agreement = np.average(rules["agreement"], weights=rules["rows"])
        records[name] = (found.correlation, agreement, found.gini)
    columns = ["correlation", "agreement", "guide_gini"]
    return pd.DataFrame(records.values(), pd.Index(records, name="sample"), columns, float)
