"""This module sets a period's figures beside those that the book expects, and tests each gap."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from rulekit._utils.values import Floats
from rulekit.analysis.metrics import decile_edges
from rulekit.book.kinds import kind_of
from rulekit.model.counts import TEST, Counts, add_up, ratio
from rulekit.model.profiles import BLANK, STRANGE
from rulekit.model.tally import SCORE, Tally, with_known_outcome
from rulekit.scoring.counting import counts_by_rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import bin_names

Row = dict[str, Any]

# A rule was chosen because its bad rate in training stood out, so that rate is further from the
# truth than its rows suggest. Without a hold-out, this many of them count as one: more in a list or
# a score, where the choice of every other rule adds to the luck. See benchmarks/false_alarms.py.
_DISCOUNT_IF_EXCLUSIVE = 4
_DISCOUNT_OTHERWISE = 10
# A bin that is empty in only one sample is given this many rows, so that its logarithm is finite.
_EMPTY_BIN_ROWS = 0.5
_MAX_EXACT_ROWS = 3e9  # beyond this, the products in scipy's exact test overflow


class PeriodFigures:
    """The rows that one period, which is a month or all the data, adds to each monitoring table.

    Shares of rows are compared with the book's main sample, which is usually training. Bad rates
    are compared with the sample named `reference`. A row's `p_value` tests its difference.
    """

    def __init__(self, book: RuleBook, tally: Tally, period: str, reference: str) -> None:
        self._book, self._tally, self._period = book, tally, period
        self._total, self._by_rule = tally.total, counts_by_rule(book, tally)
        self._train, self._reference = book.samples[book.main_sample], book.samples[reference]
        self._rule_discount = 1 if reference == TEST else _training_discount(book)
        self._profiles = {
            name: book.profiles[name] for name in book.tested_columns if name in book.profiles
        }

    def summary_row(self) -> Row:
        approval_rate = expected_approval_rate = math.nan
        money = self._money(self._total)
        if self._book.has_decisions:
            approving = [rule.id for rule in self._book.deciders if rule.decision == "approve"]
            approved = add_up([self._tally.no_loans, *(self._by_rule[each] for each in approving)])
            approval_rate = self._share(approved)
            money |= self._money(approved, "approved_")
            approved_before = sum(self._train.by_rule[rule_id].weight for rule_id in approving)
            expected_approval_rate = approved_before / self._train.total.weight
        return {
            "period": self._period,
            "rows": self._total.n_rows,
            "approval_rate": approval_rate,
            "expected_approval_rate": expected_approval_rate,
            **self._compare_bad_rates(self._total, self._reference.total),
            **money,
        }

    def rule_rows(self) -> Iterator[Row]:
        for rule in self._book.all_rules:
            counts = self._by_rule[rule.id]
            yield {
                "period": self._period,
                "rule": rule.id,
                "rows": counts.n_rows,
                "hit_rate": self._share(counts),
                "expected_hit_rate": self._expected_hit_rate(rule.id),
                **self._compare_bad_rates(
                    counts, self._reference.by_rule[rule.id], self._rule_discount
                ),
                **self._money(counts),
            }

    def stability_rows(self) -> Iterator[Row]:
        """Compare how the rows are spread over the rules, over any score, and over each column."""
        for kind, column, before, after in self._histograms():
            yield {
                "period": self._period,
                "kind": kind,
                "column": column,
                "psi": psi(before, after),
                "p_value": chance_of_spread(before, after),
            }

    def quality_rows(self) -> Iterator[Row]:
        """Compare the rates of the default rule, and of each column's blanks and new values."""

        def row(kind: str, column: str, counts: Counts, expected: float, size_then: float) -> Row:
            rate = self._share(counts)
            return {
                "period": self._period,
                "kind": kind,
                "column": column,
                "rate": rate,
                "expected_rate": expected,
                "p_value": chance_of_rates(expected, size_then, rate, self._total.effective_size),
            }

        default, train_size = self._book.default.id, self._train.total.effective_size
        yield row(
            "default", "", self._by_rule[default], self._expected_hit_rate(default), train_size
        )
        for name, profile in self._profiles.items():
            for kind, index in (("blank", BLANK), ("new", STRANGE)):
                counts = self._tally.counts(("bin", name), index)
                yield row(kind, name, counts, profile.shares[index], profile.size)

    def bin_rows(self) -> Iterator[Row]:
        """Give the share of each bin of each column, unless it is empty both then and now."""
        for name, profile in self._profiles.items():
            labels = bin_names(profile, self._book.schema[name])
            for index, (label, expected) in enumerate(zip(labels, profile.shares, strict=True)):
                share = self._share(self._tally.counts(("bin", name), index))
                if share or expected:
                    yield {"column": name, "bin": label, "expected_share": expected, "share": share}

    def _compare_bad_rates(self, counts: Counts, reference: Counts, discount: float = 1) -> Row:
        """The test counts `discount` rows of the reference as one."""
        known = with_known_outcome(counts)
        expected = reference.bad_rate if self._book.has_bad_rates else math.nan
        p_value = chance_of_rates(
            expected, reference.effective_size / discount, known.bad_rate, known.effective_size
        )
        return {
            "outcomes": known.n_rows,
            "bad_rate": known.bad_rate,
            "expected_bad_rate": expected,
            "p_value": p_value,
        }

    def _money(self, counts: Counts, prefix: str = "") -> Row:
        """Until a period has outcomes, it is unknown what has gone bad, and not zero."""
        money = counts.money(prefix)
        if with_known_outcome(self._total).n_rows:
            return money
        return money | {name: math.nan for name in money if name != f"{prefix}exposure"}

    def _histograms(self) -> Iterator[tuple[str, str, Floats, Floats]]:
        """Give each kind and column, with its effective rows by bin in training and then now."""
        train, total, ids = self._train, self._total, [rule.id for rule in self._book.deciders]
        before = _effective_rows((train.by_rule[each] for each in ids), train.total)
        yield "rules", "", before, _effective_rows((self._by_rule[each] for each in ids), total)
        if train.by_score:  # both samples are cut at the deciles of the training scores
            then, now = dict(train.by_score), self._tally.parts[SCORE]
            sizes = _effective_rows(then.values(), train.total)
            edges = decile_edges(np.array(list(then), float), sizes)
            yield "score", "", _by_range(then, edges, train.total), _by_range(now, edges, total)
        for name, profile in self._profiles.items():
            bins = (self._tally.counts(("bin", name), index) for index in range(profile.n_bins))
            before = np.array(profile.shares) * profile.size
            yield "column", name, before, _effective_rows(bins, total)

    def _share(self, counts: Counts) -> float:
        return ratio(counts.weight, self._total.weight)

    def _expected_hit_rate(self, rule_id: str) -> float:
        return self._train.by_rule[rule_id].weight / self._train.total.weight


def _training_discount(book: RuleBook) -> int:
    return _DISCOUNT_IF_EXCLUSIVE if kind_of(book).rules_are_exclusive else _DISCOUNT_OTHERWISE


def _effective_rows(groups: Iterable[Counts], total: Counts) -> Floats:
    """Scale each group's weight to effective rows, so that uneven weights do not inflate a test."""
    scale = ratio(total.effective_size, total.weight)
    return np.array([counts.weight * scale for counts in groups])


def _by_range(by_score: Mapping[int, Counts], edges: Floats, total: Counts) -> Floats:
    """Add up the effective rows in each range of scores. A range includes its upper edge."""
    ranges, rows = np.searchsorted(edges, list(by_score)), _effective_rows(by_score.values(), total)
    return np.bincount(ranges, weights=rows, minlength=len(edges) + 1).astype(float)


def psi(before: Floats, after: Floats) -> float:
    """Compute the population stability index from two samples' row counts, of shape (n_bins,)."""
    if not (before.sum() and after.sum()):
        return math.nan
    counts = np.array([before, after])[:, (before > 0) | (after > 0)]
    totals = [[before.sum()], [after.sum()]]
    old_shares, new_shares = np.where(counts > 0, counts, _EMPTY_BIN_ROWS) / totals
    return float((new_shares - old_shares) @ np.log(new_shares / old_shares))


def chance_of_spread(before: Floats, after: Floats) -> float:
    """Give the p-value of a G-test that two samples' counts by bin come from one population."""
    from scipy import stats

    counts = np.array([before, after])[:, (before > 0) | (after > 0)]
    if counts.shape[1] < 2 or not counts.sum(axis=1).all():
        return 1.0
    return float(stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood").pvalue)


def chance_of_rates(before: float, size_before: float, after: float, size_after: float) -> float:
    """The two-sided p-value of Fisher's exact test, which allows for the error of both rates."""
    from scipy import stats

    if math.isnan(before + after):
        return 1.0
    shrink = min(1, _MAX_EXACT_ROWS / max(size_before + size_after, 1))
    table = []
    for rate, size in ((before, round(size_before * shrink)), (after, round(size_after * shrink))):
        hits = round(rate * size)
        table.append([hits, size - hits])
    return float(stats.fisher_exact(table).pvalue)
