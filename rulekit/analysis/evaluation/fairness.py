"""This module compares how a book treats the groups of each protected column.

Its results are flags for review. They prove nothing in law.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.progress import step
from rulekit._utils.values import Floats, Indices, Mask, as_labels
from rulekit._utils.weights import loan_rows
from rulekit.analysis.decided import DecidedTable
from rulekit.learning.infer_schema import infer_column
from rulekit.learning.pooling import with_rare_text_hidden
from rulekit.learning.sensitive import protected_columns
from rulekit.model.counts import Counts, add_up, effective_size, ratio, size_of
from rulekit.model.limits import APPROVE
from rulekit.model.profiles import empty_profile
from rulekit.model.risk import short
from rulekit.model.schema import Column
from rulekit.model.tally import Ledger
from rulekit.rules import severities
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import bin_names

# No rate is given for fewer rows than this.
FEWEST_IN_GROUP = 30
# A column is flagged as a proxy from this Cramér's V up.
PROXY_STRENGTH = 0.3
# The four-fifths rule flags a group whose approval rate is under this share of the best group's.
# The margin keeps rounding error from flagging a ratio that is exactly on the limit.
MIN_APPROVAL_RATIO = 0.8 - 1e-12
# A numeric column with more distinct values than this is cut into quartiles.
_MAX_NUMERIC_CODES = 10
# Of a column with more groups than this, only the largest are told apart.
_MAX_GROUPS = 100
_LARGEST_GROUPS = 20
_RATES = ["approval_rate", "ratio", "bad_rate", "goods_refused", "bads_approved"]


@dataclass(frozen=True)
class Fairness:
    """The three fairness tables. `absent` names the protected columns that the rows lacked."""

    groups: pd.DataFrame
    by_rule: pd.DataFrame
    proxies: pd.DataFrame
    absent: tuple[str, ...] = ()


def assess_fairness(
    book: RuleBook, samples: Sequence[DecidedTable], also_protected: Sequence[str]
) -> Fairness | None:
    """Compare the groups' approval rates, trace the gaps to rules, and look for proxy columns.

    The rows of all the samples are taken together, since small groups need every row.
    """
    protected = list(dict.fromkeys([*protected_columns(book), *also_protected]))
    if not (protected and samples):
        return None
    step("Comparing groups")
    schema = book.schema
    tables = [pd.DataFrame(schema.series_of(each.table), copy=False) for each in samples]
    table = pd.concat(tables, join="inner", ignore_index=True)
    outcomes = np.concatenate([each.ledger.outcomes for each in samples])
    weights = np.concatenate([each.ledger.weights for each in samples], dtype=float)
    ledger = Ledger.of_loans(outcomes, schema.target.n_counted, weights, schema.weights_are_counts)
    decider = np.concatenate([each.decisions.decider for each in samples])
    is_approved = severities(book.deciders)[decider] == APPROVE

    absent = tuple(name for name in protected if name not in table)
    group_rows, gap_rows, proxy_rows = [], [], []
    for name in filter(table.__contains__, protected):
        members, group_of_row = assign_groups(book, name, table[name], weights)
        rates = compare_groups(book, is_approved, ledger, members)
        group_rows += [{"column": name, **record} for record in rates.to_dict("records")]
        for group in rates["group"][rates["ratio"] < 1]:
            best = rates["group"].iloc[int(rates["approval_rate"].argmax())]
            own, others = (_shares_by_rule(samples, weights * members[g]) for g in (group, best))
            gap_rows += [(name, group, *gap) for gap in _gaps_by_rule(book, own, others)]
        strengths = _proxy_strengths(book, table, weights, name, group_of_row)
        for proxy in sorted(strengths, key=strengths.__getitem__, reverse=True):
            proxy_rows.append((name, proxy, strengths[proxy], proxy in book.columns_in_use))

    groups = pd.DataFrame(group_rows, columns=["column", "group", "rows", *_RATES])
    groups["too_small"] = groups["approval_rate"].isna()
    groups["flagged"] = groups["ratio"] < MIN_APPROVAL_RATIO
    by_rule = pd.DataFrame(
        gap_rows, columns=["column", "group", "rule", "share", "best_share", "gap"]
    )
    proxies = pd.DataFrame(proxy_rows, columns=["column", "proxy", "strength", "in_rules"])
    proxies["flagged"] = proxies["strength"] >= PROXY_STRENGTH
    return Fairness(groups=groups, by_rule=by_rule, proxies=proxies, absent=absent)


def low_ratios(book: RuleBook, found: Fairness | None = None) -> tuple[tuple[str, str, float], ...]:
    """Give the flagged groups. A column that was not compared just now keeps those in the book."""
    stored = next((each.low_ratios for each in book.samples.values() if each.low_ratios), ())
    if found is None:
        return stored
    flagged = found.groups[found.groups["flagged"]][["column", "group", "ratio"]].to_numpy()
    kept = (each for each in stored if each[0] not in set(found.groups["column"]))
    return (*kept, *((column, group, short(ratio)) for column, group, ratio in flagged))


def assign_groups(
    book: RuleBook, name: str, series: pd.Series, weights: Floats
) -> tuple[dict[str, Mask], Indices]:
    """Give the members of a protected column's groups, and the position of each row's group."""
    loans = loan_rows(weights, book.schema.weights_are_counts)
    known = next((column for column in book.schema.all_columns if column.name == name), None)
    is_known_category = known is not None and known.kind == "category"
    column = infer_column(
        name, series, categorical=series.nunique() <= _MAX_NUMERIC_CODES or is_known_category
    )
    if known:
        meanings = {key: getattr(known, key) for key in ("special", "words", "value_labels")}
        column = Column(name, column.kind, column.levels, **meanings)
    # A level that the book lists was common in training, however few of these rows have it.
    sizes = as_labels(series.iloc[loans]).totals_by_level() if column.levels else {}
    if len(sizes) > _MAX_GROUPS:  # such as towns of birth
        largest = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_LARGEST_GROUPS]
        column = replace(column, levels=tuple(largest), pooled=True)
    sizes |= dict.fromkeys(known.known_levels if known else (), math.inf)
    column = with_rare_text_hidden(column, sizes)
    profile = empty_profile(column, series.iloc[loans], n_ranges=4)
    with use_language(book.lang):
        names, group_of_row = bin_names(profile, column), profile.bins(column, series)
    found = np.flatnonzero(np.bincount(group_of_row))
    return {names[index]: group_of_row == index for index in found}, group_of_row


def compare_groups(
    book: RuleBook, is_approved: Mask, ledger: Ledger, members: Mapping[str, Mask]
) -> pd.DataFrame:
    """Give each group's rates, and the `ratio` of its approval rate to the highest."""
    records = []
    for group, is_member in members.items():
        refused, approved = ledger.take(is_member).count_each(is_approved[is_member], 2)
        total = add_up([refused, approved])
        record = {
            "group": group,
            "rows": total.n_rows,
            "approval_rate": _share(approved.weight, total, among=slice(None)),
            "ratio": math.nan,
        }
        if book.has_bad_rates:  # the entries are (no outcome, good, bad)
            record["bad_rate"] = _share(total.bads, total, among=slice(1, 3))
            record["goods_refused"] = _share(refused.mass[1], total, among=slice(1, 2))
            record["bads_approved"] = _share(approved.bads, total, among=slice(2, 3))
        records.append(record)
    rates = pd.DataFrame(records)
    approval_rates = rates["approval_rate"]
    if approval_rates.count() > 1 and approval_rates.max() > 0:
        rates["ratio"] = approval_rates / approval_rates.max()
    return rates


def _share(part: float, total: Counts, among: slice) -> float:
    """Divide by the weight of some of a group's outcomes, unless they have too few loans."""
    weight, squares = sum(total.mass[among]), sum((total.squares or ())[among])
    return part / weight if effective_size(weight, squares) >= FEWEST_IN_GROUP else math.nan


def _shares_by_rule(samples: Sequence[DecidedTable], weights: Floats) -> Floats:
    """Give the share of the weight that each rule decides or, in a book with a score, matches."""
    starts = np.cumsum([len(each.table) for each in samples])
    shares = [
        np.bincount(loans.decisions.decider, own, len(loans.book.deciders))
        if loans.decisions.matches is None
        else [rows @ own for rows in loans.decisions.matches]
        for loans, own in zip(samples, np.split(weights / weights.sum(), starts), strict=False)
    ]
    return np.asarray(np.sum(shares, axis=0))


def _gaps_by_rule(
    book: RuleBook, own: Floats, best: Floats
) -> list[tuple[str, float, float, float]]:
    """Find what each rule adds to a group's gap from the best-treated group, largest first.

    Each entry has the rule's id, its shares of the two groups, and the gap: in the approval rate
    or, for points rules, in the mean score.
    """
    costs = {rule.id: int(rule.decision != "approve") for rule in book.deciders}
    if book.scale:
        costs = {rule.id: -(rule.points or 0) for rule in book.rules}
    gaps = []
    for (rule, cost), share, best_share in zip(costs.items(), own, best, strict=True):
        if cost and (share or best_share):
            gaps.append((rule, share, best_share, cost * (share - best_share)))
    return sorted(gaps, key=lambda entry: -entry[-1])


def _proxy_strengths(
    book: RuleBook, table: pd.DataFrame, weights: Floats, protected: str, group_of_row: Indices
) -> dict[str, float]:
    """Measure how well each input column reveals the protected group, by Cramér's V."""
    n_groups = int(group_of_row.max()) + 1
    size = size_of(weights, book.schema.weights_are_counts)
    loans = loan_rows(weights, book.schema.weights_are_counts)
    strengths = {}
    for column in book.schema.columns:
        if column.name == protected or column.name not in table:
            continue
        series = table[column.name]
        profile = empty_profile(column, series.iloc[loans])
        cells = group_of_row.astype(np.intp) * profile.n_bins + profile.bins(column, series)
        cell_weights = np.bincount(cells, weights, minlength=n_groups * profile.n_bins)
        crosstab = cell_weights.reshape(n_groups, profile.n_bins).astype(float)
        is_large_group = crosstab.sum(axis=1) * size >= FEWEST_IN_GROUP * cell_weights.sum()
        strengths[column.name] = cramers_v(crosstab[is_large_group], size)
    return strengths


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
