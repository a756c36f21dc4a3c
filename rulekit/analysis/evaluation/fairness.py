"""How a book treats groups of applicants. These are flags for review, and prove nothing in law."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.counts import ratio, size_of
from rulekit.errors import RulekitError
from rulekit.learning.infer_schema import infer_column
from rulekit.profiles import empty_profile
from rulekit.rules import RuleBook
from rulekit.schema import Column
from rulekit.scoring.deciding import Decisions
from rulekit.text.wording import bin_names

FEWEST_IN_GROUP = 30
LEAST_RATIO = 0.8
PROXY_STRENGTH = 0.3
_MOST_CODES = 10  # a number with more values is cut into quarters
_MOST_GROUPS = 100


@dataclass(frozen=True)
class Fairness:
    """`absent` are the protected columns that the rows did not have."""

    groups: pd.DataFrame
    by_rule: pd.DataFrame
    proxies: pd.DataFrame
    absent: tuple[str, ...] = ()


@dataclass(frozen=True)
class Applicants:
    """Rows with their decisions, their outcomes or -1, and their weights."""

    table: pd.DataFrame
    decided: Decisions
    outcomes: Indices
    weights: Floats


def assess(book: RuleBook, rows: Applicants, protected: Sequence[str]) -> Fairness:
    groups, by_rule, proxies = [], [], []
    present = [name for name in protected if name in rows.table]
    for name in present:
        names, group = _groups(book, name, rows.table[name])
        members = {each: group == i for i, each in enumerate(names) if (group == i).any()}
        treated = pd.DataFrame(_treatment(book, rows, each) for each in members.values())
        treated.insert(0, "group", list(members))
        rates = treated["approval_rate"]
        if rates.count() > 1 and rates.max() > 0:
            treated["ratio"] = rates / rates.max()
            best = members[treated["group"].iloc[int(rates.argmax())]]
            for each in treated["group"][treated["ratio"] < 1]:
                by_rule += [(name, each, *gap) for gap in _gaps(book, rows, members[each], best)]
        groups += [{"column": name, **each} for each in treated.to_dict("records")]
        proxies += [(name, *each) for each in _stand_ins(book, rows, name, group)]
    figures = ["rows", "approval_rate", "ratio", "bad_rate", "goods_refused", "bads_approved"]
    table = pd.DataFrame(groups, columns=["column", "group", *figures])
    table["too_small"] = table["approval_rate"].isna()
    table["flagged"] = table["ratio"] < LEAST_RATIO - 1e-12
    gaps = pd.DataFrame(by_rule, columns=["column", "group", "rule", "share", "best_share", "gap"])
    likeness = pd.DataFrame(proxies, columns=["column", "proxy", "strength", "in_rules"])
    likeness["flagged"] = likeness["strength"] >= PROXY_STRENGTH
    return Fairness(table, gaps, likeness, tuple(n for n in protected if n not in present))


def _groups(book: RuleBook, name: str, series: pd.Series) -> tuple[list[str], Indices]:
    known = next((c for c in (*book.schema.columns, *book.schema.spare) if c.name == name), None)
    column = infer_column(
        name,
        series,
        categorical=series.nunique() <= _MOST_CODES or bool(known and known.kind == "category"),
    )
    if len(column.levels) > _MOST_GROUPS:
        raise RulekitError(
            f'protected names "{name}", which has {len(column.levels):,} groups. The most is '
            f"{_MOST_GROUPS}: merge some."
        )
    if known:
        column = Column(
            name, column.kind, column.levels, special=known.special, value_labels=known.value_labels
        )
    profile = empty_profile(column, series, 4)
    return bin_names(profile, column), profile.bins(column, series)


def _treatment(book: RuleBook, rows: Applicants, members: Mask) -> dict[str, float]:
    approved = np.array([each.decision == "approve" for each in book.deciders])[
        rows.decided.decider
    ]

    def share(of: Mask, among: Mask) -> float:
        weights = rows.weights[members & among]
        if size_of(weights, book.schema.weights_are_counts) < FEWEST_IN_GROUP:
            return math.nan
        return float(weights @ of[members & among] / weights.sum())

    found = {
        "rows": int(members.sum()),
        "approval_rate": share(approved, members),
        "ratio": math.nan,
    }
    if book.has_bad_rates:
        found["bad_rate"] = share(rows.outcomes == 1, rows.outcomes >= 0)
        found["goods_refused"] = share(~approved, rows.outcomes == 0)
        found["bads_approved"] = share(approved, rows.outcomes == 1)
    return found


def _gaps(book: RuleBook, rows: Applicants, group: Mask, best: Mask) -> list[tuple[Any, ...]]:
    """What each rule adds to the gap in approvals or, for a points rule, in the mean score."""
    own, other = (rows.weights * each / (rows.weights @ each) for each in (group, best))
    if rows.decided.matches is None:
        shares = [np.bincount(rows.decided.decider, w, len(book.deciders)) for w in (own, other)]
        effects = {rule.id: int(rule.decision != "approve") for rule in book.deciders}
    else:
        shares = [np.array([each @ w for each in rows.decided.matches]) for w in (own, other)]
        effects = {rule.id: -(rule.points or 0) for rule in book.rules}
    found = [
        (rule, share, best_share, effect * (share - best_share))
        for (rule, effect), share, best_share in zip(effects.items(), *shares, strict=True)
        if effect and share + best_share
    ]
    return sorted(found, key=lambda each: -each[-1])


def _stand_ins(
    book: RuleBook, rows: Applicants, name: str, group: Indices
) -> list[tuple[Any, ...]]:
    def strengths() -> Iterator[tuple[str, float, bool]]:
        for column in book.schema.columns:
            if column.name != name and column.name in rows.table:
                profile = empty_profile(column, series := rows.table[column.name])
                cells = group.astype(np.intp) * profile.n_bins + profile.bins(column, series)
                masses = np.bincount(cells, rows.weights, (int(group.max()) + 1) * profile.n_bins)
                size = size_of(rows.weights, book.schema.weights_are_counts)
                by_group = masses.reshape(-1, profile.n_bins).astype(float)
                is_large = by_group.sum(axis=1) * size >= FEWEST_IN_GROUP * masses.sum()
                strength = cramers_v(by_group[is_large], size)
                yield column.name, strength, column.name in book.used_columns

    return sorted(strengths(), key=lambda each: -each[1])


def cramers_v(masses: Floats, size: float) -> float:
    """From 0 for unrelated to 1 for the same, less what chance gives (Bergsma's correction)."""
    shares = masses[masses.any(axis=1)][:, masses.any(axis=0)] / masses.sum()
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    free = np.array(shares.shape) - 1
    if size <= 1 or not free.all():
        return 0.0
    excess = max(float(((shares - expected) ** 2 / expected).sum() - free.prod() / (size - 1)), 0)
    most = float((free - free**2 / (size - 1)).min())
    return math.sqrt(ratio(excess, most)) if most > 0 else 0.0
