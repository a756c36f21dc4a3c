"""This module compares how a book treats the groups of each protected column.

Its results are flags for review. They prove nothing in law.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Indices, Mask, as_labels
from rulekit._utils.weights import count_loans, loan_rows
from rulekit.learning.infer_schema import infer_column
from rulekit.learning.rare_text import with_rare_text_hidden
from rulekit.model.counts import ratio, size_of
from rulekit.model.profiles import empty_profile
from rulekit.model.schema import Column
from rulekit.scoring.deciding import Decisions
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import bin_names

# No rate is given for fewer rows than this.
FEWEST_IN_GROUP = 30
# A column is flagged as a proxy from this Cramér's V up.
PROXY_STRENGTH = 0.3
# The four-fifths rule flags a group whose approval rate is under this share of the best group's.
_MIN_APPROVAL_RATIO = 0.8
# A numeric column with more distinct values than this is cut into quartiles.
_MAX_NUMERIC_CODES = 10
# Of a column with more groups than this, only the largest are told apart.
_MAX_GROUPS = 100
_LARGEST_GROUPS = 20
_GROUP_COLUMNS = [
    "column",
    "group",
    "rows",
    "approval_rate",
    "ratio",
    "bad_rate",
    "goods_refused",
    "bads_approved",
]


@dataclass(frozen=True)
class Fairness:
    """The three fairness tables. `absent` names the protected columns that the rows lacked."""

    groups: pd.DataFrame
    by_rule: pd.DataFrame
    proxies: pd.DataFrame
    absent: tuple[str, ...] = ()


@dataclass(frozen=True)
class Applicants:
    """A table, with each row's decision, outcome (-1 for none) and weight."""

    table: pd.DataFrame
    decisions: Decisions
    outcomes: Indices
    weights: Floats


class _RuleGap(NamedTuple):
    """The shares of a group and of the best-treated group that a rule takes, and their effect."""

    rule: str
    share: float
    best_share: float
    gap: float


class _Proxy(NamedTuple):
    """An input column, and its Cramér's V with a protected column."""

    proxy: str
    strength: float
    in_rules: bool


def assess_fairness(book: RuleBook, applicants: Applicants, protected: Sequence[str]) -> Fairness:
    """Compare the groups' approval rates, trace the gaps to rules, and look for proxy columns."""
    absent = tuple(name for name in protected if name not in applicants.table)
    loans = loan_rows(applicants.weights, book.schema.weights_are_counts)
    group_records, gap_records, proxy_records = [], [], []
    for name in protected:
        if name in absent:
            continue
        group_names, group_of_row = _assign_groups(book, name, applicants.table[name], loans)
        members = {}
        for index, group in enumerate(group_names):
            is_member = group_of_row == index
            if is_member.any():
                members[group] = is_member
        rates = _compare_groups(book, applicants, members)
        group_records += [{"column": name, **record} for record in rates.to_dict("records")]
        for group in rates["group"][rates["ratio"] < 1]:
            best_group = rates["group"].iloc[int(rates["approval_rate"].argmax())]
            for gap in _gaps_by_rule(book, applicants, members[group], members[best_group]):
                gap_records.append((name, group, *gap))
        for proxy in _rank_proxies(book, applicants, name, group_of_row):
            proxy_records.append((name, *proxy))

    groups = pd.DataFrame(group_records, columns=_GROUP_COLUMNS)
    groups["too_small"] = groups["approval_rate"].isna()
    # The margin keeps rounding error from flagging a ratio that is exactly on the limit.
    groups["flagged"] = groups["ratio"] < _MIN_APPROVAL_RATIO - 1e-12
    by_rule = pd.DataFrame(gap_records, columns=["column", "group", *_RuleGap._fields])
    proxies = pd.DataFrame(proxy_records, columns=["column", *_Proxy._fields])
    proxies["flagged"] = proxies["strength"] >= PROXY_STRENGTH
    return Fairness(groups=groups, by_rule=by_rule, proxies=proxies, absent=absent)


def _assign_groups(
    book: RuleBook, name: str, series: pd.Series, loans: Indices | slice
) -> tuple[list[str], Indices]:
    """Give the names of a protected column's groups, and the position of each row's group."""
    book_columns = book.schema.all_columns
    known = next((column for column in book_columns if column.name == name), None)
    is_known_category = known is not None and known.kind == "category"
    column = infer_column(
        name, series, categorical=series.nunique() <= _MAX_NUMERIC_CODES or is_known_category
    )
    if known:
        column = Column(
            name,
            column.kind,
            column.levels,
            special=known.special,
            words=known.words,
            value_labels=known.value_labels,
        )
    # A level that the book lists was common in training, however few of these rows have it.
    sizes = as_labels(series.iloc[loans]).totals_by_level() if column.levels else {}
    if len(sizes) > _MAX_GROUPS:  # such as towns of birth
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_LARGEST_GROUPS]
        column = replace(column, levels=tuple(largest), pooled=True)
    sizes |= dict.fromkeys(known.known_levels if known else (), math.inf)
    column = with_rare_text_hidden(column, sizes)
    profile = empty_profile(column, series.iloc[loans], n_ranges=4)
    return bin_names(profile, column), profile.bins(column, series)


def _compare_groups(
    book: RuleBook, applicants: Applicants, members: dict[str, Mask]
) -> pd.DataFrame:
    """Give each group's rates, and the `ratio` of its approval rate to the highest."""
    rule_approves = np.array([rule.decision == "approve" for rule in book.deciders])
    is_approved = rule_approves[applicants.decisions.decider]
    is_good, is_bad = applicants.outcomes == 0, applicants.outcomes == 1

    def rate(event: Mask, among: Mask) -> float:
        weights = applicants.weights[among]
        if size_of(weights, book.schema.weights_are_counts) < FEWEST_IN_GROUP:
            return math.nan
        return float(weights @ event[among] / weights.sum())

    records = []
    for group, is_member in members.items():
        record = {
            "group": group,
            "rows": count_loans(is_member, applicants.weights, book.schema.weights_are_counts),
            "approval_rate": rate(is_approved, among=is_member),
            "ratio": math.nan,
        }
        if book.has_bad_rates:
            record["bad_rate"] = rate(is_bad, among=is_member & (applicants.outcomes >= 0))
            record["goods_refused"] = rate(~is_approved, among=is_member & is_good)
            record["bads_approved"] = rate(is_approved, among=is_member & is_bad)
        records.append(record)
    rates = pd.DataFrame(records)
    approval_rates = rates["approval_rate"]
    if approval_rates.count() > 1 and approval_rates.max() > 0:
        rates["ratio"] = approval_rates / approval_rates.max()
    return rates


def _gaps_by_rule(
    book: RuleBook, applicants: Applicants, group: Mask, best_group: Mask
) -> list[_RuleGap]:
    """Find what each rule adds to a group's gap from the best-treated group, largest first.

    The gap is in the approval rate or, for points rules, in the mean score.
    """
    if applicants.decisions.matches is None:
        costs = {rule.id: int(rule.decision != "approve") for rule in book.deciders}
    else:
        costs = {rule.id: -(rule.points or 0) for rule in book.rules}
    shares = _shares_by_rule(book, applicants, group)
    best_shares = _shares_by_rule(book, applicants, best_group)
    gaps = []
    for (rule, cost), share, best_share in zip(costs.items(), shares, best_shares, strict=True):
        if cost and (share or best_share):
            gaps.append(_RuleGap(rule, share, best_share, gap=cost * (share - best_share)))
    return sorted(gaps, key=lambda rule_gap: -rule_gap.gap)


def _shares_by_rule(book: RuleBook, applicants: Applicants, group: Mask) -> np.ndarray:
    """Give the share of a group's weight that each rule decides or, for points rules, matches."""
    decisions = applicants.decisions
    row_shares = applicants.weights * group / (applicants.weights @ group)
    if decisions.matches is None:
        return np.bincount(decisions.decider, row_shares, minlength=len(book.deciders))
    return np.array([matches @ row_shares for matches in decisions.matches])


def _rank_proxies(
    book: RuleBook, applicants: Applicants, protected: str, group_of_row: Indices
) -> list[_Proxy]:
    """Measure how well each input column reveals the protected group, strongest first."""
    n_groups = int(group_of_row.max()) + 1
    size = size_of(applicants.weights, book.schema.weights_are_counts)
    loans = loan_rows(applicants.weights, book.schema.weights_are_counts)
    proxies = []
    for column in book.schema.columns:
        if column.name == protected or column.name not in applicants.table:
            continue
        series = applicants.table[column.name]
        profile = empty_profile(column, series.iloc[loans])
        cells = group_of_row.astype(np.intp) * profile.n_bins + profile.bins(column, series)
        cell_weights = np.bincount(cells, applicants.weights, minlength=n_groups * profile.n_bins)
        crosstab = cell_weights.reshape(n_groups, profile.n_bins).astype(float)
        is_large_group = crosstab.sum(axis=1) * size >= FEWEST_IN_GROUP * cell_weights.sum()
        strength = cramers_v(crosstab[is_large_group], size)
        proxies.append(_Proxy(column.name, strength, in_rules=column.name in book.columns_in_use))
    return sorted(proxies, key=lambda proxy: -proxy.strength)


def cramers_v(crosstab: Floats, size: float) -> float:
    """Compute Cramér's V of a table of weights, from 0 for unrelated to 1 for the same.

    `size` is the effective number of rows. Bergsma's correction, which scipy's version lacks,
    takes off the association that chance alone would give.
    """
    shares = crosstab[crosstab.any(axis=1)][:, crosstab.any(axis=0)] / crosstab.sum()
    degrees = np.array(shares.shape) - 1  # of freedom, for the rows and for the columns
    if size <= 1 or not degrees.all():
        return 0.0
    expected = np.outer(shares.sum(axis=1), shares.sum(axis=0))
    phi_squared = ((shares - expected) ** 2 / expected).sum()
    corrected = max(float(phi_squared - degrees.prod() / (size - 1)), 0)
    upper_bound = float((degrees - degrees**2 / (size - 1)).min())
    return math.sqrt(ratio(corrected, upper_bound)) if upper_bound > 0 else 0.0
