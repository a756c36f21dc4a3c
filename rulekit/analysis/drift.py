"""This module works out one period's figures, each beside the value that the book expects."""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from rulekit._utils.values import Floats
from rulekit.analysis.metrics import decile_edges
from rulekit.book.kinds import kind_of
from rulekit.model.counts import TEST, Counts, add_up, ratio
from rulekit.model.profiles import BLANK, STRANGE
from rulekit.model.tally import Key, Tally, with_known_outcome
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import bin_names

Row = dict[str, Any]

# A rule was chosen because its bad rate in training stood out, so that rate is further from the
# truth than its rows suggest. Without a hold-out, this many of them count as one: more in a list or
# a score, where the choice of every other rule adds to the luck. See benchmarks/false_alarms.py.
_DISCOUNT_IF_EXCLUSIVE = 4
_DISCOUNT_OTHERWISE = 10


class PeriodFigures:
    """The rows that one period, which is a month or all the data, adds to each monitoring table.

    Shares of rows are compared with the book's main sample, which is usually training. Bad rates
    are compared with the sample named `reference`. A row's `p_value` tests its difference.
    """

    def __init__(self, book: RuleBook, tally: Tally, period: str, reference: str) -> None:
        self._book = book
        self._period = period
        self._tally = {key: counts for key, counts in tally.items() if key.period == period}
        by_decider = (counts for key, counts in self._tally.items() if key.part == "decider")
        self._no_rows = next(by_decider).emptied()
        self._train = book.samples[book.main_sample]
        self._reference = book.samples[reference]
        self._rule_discount = 1 if reference == TEST else _training_discount(book)
        self._profiles = {
            name: book.profiles[name] for name in book.tested_columns if name in book.profiles
        }
        self._by_rule = {
            rule.id: self._counts(Key(period, "decider", index))
            for index, rule in enumerate(book.deciders)
        }
        # A row can match many points rules, so they are no part of the total.
        self._total = add_up(self._by_rule.values())
        if kind_of(book).has_score:
            for index, rule in enumerate(book.rules):
                self._by_rule[rule.id] = self._counts(Key(period, "match", index))

    def summary_row(self) -> Row:
        approval_rate = expected_approval_rate = math.nan
        money = self._money(self._total)
        if self._book.has_decisions:
            approving = [rule.id for rule in self._book.deciders if rule.decision == "approve"]
            approved = add_up([self._no_rows, *(self._by_rule[rule_id] for rule_id in approving)])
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
        yield self._stability_row("rules", "", *self._rule_histograms())
        if self._train.by_score:
            yield self._stability_row("score", "", *self._score_histograms())
        for name in self._profiles:
            yield self._stability_row("column", name, *self._column_histograms(name))

    def quality_rows(self) -> Iterator[Row]:
        """Compare the rates of the default rule, and of each column's blanks and new values."""
        default_id = self._book.default.id
        yield self._quality_row(
            "default",
            column="",
            counts=self._by_rule[default_id],
            expected_rate=self._expected_hit_rate(default_id),
            training_size=self._train.total.effective_size,
        )
        for name, profile in self._profiles.items():
            for kind, bin_index in (("blank", BLANK), ("new", STRANGE)):
                yield self._quality_row(
                    kind,
                    column=name,
                    counts=self._bin_counts(name, bin_index),
                    expected_rate=profile.shares[bin_index],
                    training_size=profile.size,
                )

    def bin_rows(self) -> Iterator[Row]:
        """Give the share of each bin of each column, unless it is empty both then and now."""
        for name, profile in self._profiles.items():
            labels = bin_names(profile, self._book.schema[name])
            for index, (label, expected) in enumerate(zip(labels, profile.shares, strict=True)):
                share = self._share(self._bin_counts(name, index))
                if share or expected:
                    yield {"column": name, "bin": label, "expected_share": expected, "share": share}

    def _stability_row(self, kind: str, column: str, before: Floats, after: Floats) -> Row:
        """Compare two histograms of shape (n_bins,): training's, and this period's."""
        return {
            "period": self._period,
            "kind": kind,
            "column": column,
            "psi": psi(before, after),
            "p_value": chance_of_spread(before, after),
        }

    def _quality_row(
        self, kind: str, *, column: str, counts: Counts, expected_rate: float, training_size: float
    ) -> Row:
        rate, size = self._share(counts), self._total.effective_size
        return {
            "period": self._period,
            "kind": kind,
            "column": column,
            "rate": rate,
            "expected_rate": expected_rate,
            "p_value": chance_of_rates(expected_rate, training_size, rate, size),
        }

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

    def _rule_histograms(self) -> tuple[Floats, Floats]:
        before = [self._train.by_rule[rule.id] for rule in self._book.deciders]
        after = [self._by_rule[rule.id] for rule in self._book.deciders]
        return _effective_rows(before, self._train.total), _effective_rows(after, self._total)

    def _score_histograms(self) -> tuple[Floats, Floats]:
        """Bin the scores of both samples by the deciles of the training scores."""
        train_by_score = self._train.by_score
        train_scores = [score for score, _ in train_by_score]
        train_rows = _effective_rows([counts for _, counts in train_by_score], self._train.total)
        new_by_score = {
            key.value: counts for key, counts in self._tally.items() if key.part == "score"
        }
        new_rows = _effective_rows(new_by_score.values(), self._total)
        edges = decile_edges(np.array(train_scores, float), train_rows)
        before = _histogram(train_scores, train_rows, edges)
        after = _histogram(list(new_by_score), new_rows, edges)
        return before, after

    def _column_histograms(self, name: str) -> tuple[Floats, Floats]:
        profile = self._profiles[name]
        after = [self._bin_counts(name, index) for index in range(profile.n_bins)]
        return np.array(profile.shares) * profile.size, _effective_rows(after, self._total)

    def _share(self, counts: Counts) -> float:
        return ratio(counts.weight, self._total.weight)

    def _expected_hit_rate(self, rule_id: str) -> float:
        return self._train.by_rule[rule_id].weight / self._train.total.weight

    def _bin_counts(self, column: str, bin_index: int) -> Counts:
        return self._counts(Key(self._period, "column", bin_index, column))

    def _counts(self, key: Key) -> Counts:
        return self._tally.get(key, self._no_rows)


def _training_discount(book: RuleBook) -> int:
    return _DISCOUNT_IF_EXCLUSIVE if kind_of(book).rules_are_exclusive else _DISCOUNT_OTHERWISE


def _effective_rows(groups: Iterable[Counts], total: Counts) -> Floats:
    """Scale each group's weight to effective rows, so that uneven weights do not inflate a test."""
    scale = ratio(total.effective_size, total.weight)
    return np.array([counts.weight * scale for counts in groups])


def _histogram(scores: Sequence[int], rows: Floats, edges: Floats) -> Floats:
    """Add up the `rows` of each score by bin. A bin includes its upper edge."""
    bins = np.searchsorted(edges, scores)
    return np.bincount(bins, weights=rows, minlength=len(edges) + 1).astype(float)


# A bin that is empty in only one sample is given this many rows, so that its logarithm is finite.
_EMPTY_BIN_ROWS = 0.5
_MAX_EXACT_ROWS = 3e9  # beyond this, the products in scipy's exact test overflow


def psi(before: Floats, after: Floats) -> float:
    """Compute the population stability index from two samples' row counts, of shape (n_bins,)."""
    if not (before.sum() and after.sum()):
        return math.nan
    is_used = (before > 0) | (after > 0)
    old_shares, new_shares = _bin_shares(before)[is_used], _bin_shares(after)[is_used]
    return float((new_shares - old_shares) @ np.log(new_shares / old_shares))


def _bin_shares(counts: Floats) -> Floats:
    shares: Floats = np.where(counts > 0, counts, _EMPTY_BIN_ROWS) / counts.sum()
    return shares


def chance_of_spread(before: Floats, after: Floats) -> float:
    """Give the p-value of a G-test that two samples' counts by bin come from one population."""
    from scipy import stats

    is_used = (before > 0) | (after > 0)
    counts = np.array([before, after])[:, is_used]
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
