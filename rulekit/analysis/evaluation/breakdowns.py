"""A sample's counts laid out down a list, and along the scale of risk."""

import math

import numpy as np
import pandas as pd

from rulekit.analysis.measures.metrics import by_risk
from rulekit.counts import Counts, Sample, add_up, ratio
from rulekit.model.figures import figures_of
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.rules import RuleBook

_GROUPS = 10


def waterfall(book: RuleBook, samples: dict[str, Sample]) -> pd.DataFrame:
    records = []
    for name, sample in samples.items():
        total, taken = sample.total, list[Counts]()
        for rule in book.deciders[:-1]:
            taken.append(counts := sample.by_rule[rule.id])
            so_far = add_up(taken)
            left = ratio(total.bads - so_far.bads, round(total.weight - so_far.weight, 9))
            shares = (counts.weight / total.weight, so_far.weight / total.weight)
            captured = ratio(so_far.bads, total.bads)
            records.append((name, rule.id, rule.decision, counts.bad_rate, *shares, captured, left))
    columns = ["sample", "rule", "decision", "bad_rate", "coverage", "cumulative_coverage"]
    return pd.DataFrame(records, columns=[*columns, "cumulative_capture", "remaining_bad_rate"])


def curves(book: RuleBook, samples: dict[str, Sample]) -> pd.DataFrame:
    records = []
    for name, sample in samples.items():
        risks, masses, _squares = by_risk(book, sample)
        goods, bads = sample.total.mass
        for risk, (good, bad) in zip(risks[::-1], np.cumsum(masses[::-1], axis=0), strict=True):
            records.append(
                (name, risk, (good + bad) / (goods + bads), ratio(good, goods), ratio(bad, bads))
            )
    return pd.DataFrame(records, columns=["sample", "risk", "loans", "goods", "bads"])


def calibration(book: RuleBook, samples: dict[str, Sample]) -> pd.DataFrame:
    """Up to ten groups of rising risk, cut where the first sample has its deciles."""
    records, edges = [], None
    for name, sample in samples.items():
        groups = sorted(
            (each for each in kind_of(book).risk_groups(book, sample) if each[1].weight),
            key=lambda each: each[0],
        )
        if not groups:
            continue
        risks, sizes = np.array([(risk, counts.weight) for risk, counts in groups]).T
        if edges is None:
            tenth = ((np.cumsum(sizes) - sizes / 2) / sizes.sum() * _GROUPS).astype(int)
            edges = risks[np.flatnonzero(np.diff(tenth))]
        places = np.searchsorted(edges, risks)
        for place in np.unique(places).tolist():
            members = np.flatnonzero(places == place)
            counts = add_up(groups[index][1] for index in members)
            record: dict[str, object] = {"sample": name, "group": place + 1}
            if kind_of(book).has_score:
                record["from_score"], record["to_score"] = (
                    round(scale_of(book).score_at(risks[members[at]])) for at in (-1, 0)
                )
            record |= {
                "rows": counts.n_rows,
                "share": counts.weight / sample.total.weight,
                "risk": np.average(risks[members], weights=sizes[members]),
                "bad_rate": counts.bad_rate,
                "bad_rate_low": counts.interval[0],
                "bad_rate_high": counts.interval[1],
            }
            records.append(record)
    return pd.DataFrame(records)


def rule_importances(book: RuleBook) -> dict[str, float]:
    """With no tree, each rule's worth is shared equally among its columns."""
    earned: dict[str, float] = {}
    for rule in book.rules if book.has_decisions else ():
        figures = figures_of(book, rule)
        if rule.points is not None:
            worth = abs(rule.points) * math.sqrt(max(figures.coverage * (1 - figures.coverage), 0))
        else:
            risk, middle = rule.risk or 0.0, book.default.risk or 0.5
            pairs = ((risk, middle), (1 - risk, 1 - middle))
            worth = figures.coverage * sum(p * math.log2(p / q) for p, q in pairs if p and q)
        for name in (each.column for each in rule.conditions if worth > 0):
            earned[name] = earned.get(name, 0.0) + worth / len(rule.conditions)
    return {name: worth / sum(earned.values()) for name, worth in earned.items()}
