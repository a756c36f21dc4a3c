"""These tables break a book's counts down by rule, by risk and by column."""

import math

import numpy as np
import pandas as pd

from rulekit.analysis.measures.metrics import decile_edges, risk_distribution
from rulekit.book.figures import figures_of
from rulekit.book.kinds import kind_of, scale_of
from rulekit.model.counts import Counts, Sample, add_up, ratio
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook

_WATERFALL_COLUMNS = [
    "sample",
    "rule",
    "decision",
    "bad_rate",
    "coverage",
    "cumulative_coverage",
    "cumulative_capture",
    "remaining_bad_rate",
]


def waterfall_table(book: RuleBook, samples: dict[str, Sample]) -> pd.DataFrame:
    """Go down the rules in order, and show what each one takes and what is left after it."""
    records = []
    for name, sample in samples.items():
        total = sample.total
        taken: list[Counts] = []
        for rule in book.deciders[:-1]:  # the last is the default rule
            counts = sample.by_rule[rule.id]
            taken.append(counts)
            so_far = add_up(taken)
            # Rounding turns what is left of no rows into exactly zero.
            remaining_weight = round(total.weight - so_far.weight, 9)
            records.append(
                {
                    "sample": name,
                    "rule": rule.id,
                    "decision": rule.decision,
                    "bad_rate": counts.bad_rate,
                    "coverage": counts.weight / total.weight,
                    "cumulative_coverage": so_far.weight / total.weight,
                    "cumulative_capture": ratio(so_far.bads, total.bads),
                    "remaining_bad_rate": ratio(total.bads - so_far.bads, remaining_weight),
                }
            )
    return pd.DataFrame(records, columns=_WATERFALL_COLUMNS)


def curves_table(book: RuleBook, samples: dict[str, Sample]) -> pd.DataFrame:
    """Give the points of the ROC and gains curves, from the highest risk down."""
    records = []
    for name, sample in samples.items():
        distribution = risk_distribution(book, sample)
        all_goods, all_bads = sample.total.mass
        cumulative = np.cumsum(distribution.weights[::-1], axis=0)
        for risk, (goods, bads) in zip(distribution.risks[::-1], cumulative, strict=True):
            loans = (goods + bads) / (all_goods + all_bads)
            records.append((name, risk, loans, ratio(goods, all_goods), ratio(bads, all_bads)))
    return pd.DataFrame(records, columns=["sample", "risk", "loans", "goods", "bads"])


def calibration_table(book: RuleBook, samples: dict[str, Sample]) -> pd.DataFrame:
    """Compare the stated risk with the bad rate, in up to ten groups of rising risk.

    Every sample is cut at the deciles of the first, so that their groups can be compared.
    """
    kind = kind_of(book)
    records, edges = [], None
    for name, sample in samples.items():
        by_risk = [
            (risk, counts) for risk, counts in kind.risk_groups(book, sample) if counts.weight
        ]
        if not by_risk:
            continue
        by_risk.sort(key=lambda pair: pair[0])
        risks, weights = np.array([(risk, counts.weight) for risk, counts in by_risk]).T
        if edges is None:
            edges = decile_edges(risks, weights)
        group_of_risk = np.searchsorted(edges, risks)
        for group in np.unique(group_of_risk).tolist():
            members = np.flatnonzero(group_of_risk == group)
            counts = add_up(by_risk[index][1] for index in members)
            record: dict[str, object] = {"sample": name, "group": group + 1}
            if kind.has_score:  # the highest risk has the lowest score
                record["from_score"] = round(scale_of(book).score_at(risks[members[-1]]))
                record["to_score"] = round(scale_of(book).score_at(risks[members[0]]))
            record |= {
                "rows": counts.n_rows,
                "share": counts.weight / sample.total.weight,
                "risk": np.average(risks[members], weights=weights[members]),
                "bad_rate": counts.bad_rate,
                "bad_rate_low": counts.interval[0],
                "bad_rate_high": counts.interval[1],
            }
            records.append(record)
    return pd.DataFrame(records)


def importances_from_rules(book: RuleBook) -> dict[str, float]:
    """Give each column's share of the importance in a book that has no tree, or an edited one.

    Each rule's importance is divided equally among the columns that it tests.
    """
    if not book.has_decisions:
        return {}
    by_column: dict[str, float] = {}
    for rule in book.rules:
        importance = _rule_importance(book, rule)
        if math.isnan(importance):
            return {}  # an edited rule has no counts yet, and shares without it would mislead
        if importance > 0:
            for condition in rule.conditions:
                part = importance / len(rule.conditions)
                by_column[condition.column] = by_column.get(condition.column, 0.0) + part
    total = sum(by_column.values())
    return {name: importance / total for name, importance in by_column.items()}


def _rule_importance(book: RuleBook, rule: Rule) -> float:
    """Give the standard deviation of the points that a rule adds, or else its information gain.

    The gain is the rule's coverage times the KL divergence of its risk from the portfolio's.
    """
    coverage = figures_of(book, rule).coverage
    if rule.points is not None:
        return abs(rule.points) * math.sqrt(max(coverage * (1 - coverage), 0))
    risk, portfolio_risk = rule.risk or 0.0, book.default.risk or 0.5
    pairs = ((risk, portfolio_risk), (1 - risk, 1 - portfolio_risk))
    return coverage * sum(p * math.log2(p / q) for p, q in pairs if p and q)
