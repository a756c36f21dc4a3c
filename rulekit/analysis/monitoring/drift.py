"""This module compares the mix of applicants with an earlier one, and needs no outcomes.

The earlier mix is that of training, unless the rows differ from it by nature. A segment's later
months are compared with its earlier ones, and a month of booked loans with the months before it.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from rulekit._utils.values import Floats
from rulekit.analysis.metrics import decile_edges
from rulekit.analysis.monitoring.bad_rates import Row
from rulekit.analysis.monitoring.portfolio import Period, Portfolio, counts_of
from rulekit.analysis.monitoring.significance import (
    FALSE_ALARM_RATE,
    chance_of_rise,
    chance_of_spread,
)
from rulekit.book.figures import figures_of
from rulekit.model.counts import ratio
from rulekit.model.periods import NO_DATE
from rulekit.model.profiles import BLANK, STRANGE
from rulekit.model.tally import DECIDER, SCORE
from rulekit.text.wording import bin_names

Mix = dict[tuple[str, str], Floats]  # effective rows by bin, for each kind and column
RULES = ("rules", "")

# A bin that is empty in only one sample is given this many rows, so that its logarithm is finite.
_EMPTY_BIN_ROWS = 0.5
_SLACK = 3  # standard errors of a share in training, where it bounds the share among booked loans
# A rate must rise this far to be an alert. The bar is higher for values that are normal in small
# numbers (blanks and rare levels) than for those that the book cannot read.
_MIN_RISE_IF_EXPECTED = 0.05
_MIN_RISE_IF_UNREADABLE = 0.01


class Drift:
    """The rows that one period adds to the tables of stability, quality and rules."""

    def __init__(self, portfolio: Portfolio, period: Period) -> None:
        self._portfolio, self._period, self._book = portfolio, period, portfolio.book
        book = portfolio.book
        self._train = book.samples[book.main_sample]
        self._profiles = {n: book.profiles[n] for n in book.tested_columns if n in book.profiles}
        self._approves = np.array([rule.decision == "approve" for rule in book.deciders])
        self._training, self._mix = self._mix_in_training(), self._mix_of(period)
        self._before, self._after = self._training, self._mix
        is_booked = portfolio.has_booked_months and period.kind == "month"
        self._is_selected = is_booked or portfolio.is_booked_only
        self._is_judged = period.kind != "segment" and not (is_booked and period.name == NO_DATE)
        past = portfolio.halves(period) if period.kind == "segment" else None
        if is_booked and self._is_judged and period.months and period.months.start:
            past = period._replace(months=range(period.months.start)), period
        if past:
            self._before, self._after = map(self._mix_of, past)
            self._is_judged = True
        # Booked loans are taken to be at least the share of applicants that the book approves.
        self._is_bounded = self._is_selected and not past
        self._kept = _shares(self._training[RULES]) @ self._approves if self._is_bounded else 1

    def summary_row(self) -> Row:
        rates = {"approval_rate": math.nan, "expected_approval_rate": math.nan}
        if self._book.has_decisions:
            approved, others = [self._approves, ~self._approves] @ self._mix[RULES]
            rates["approval_rate"] = ratio(approved, approved + others)
            if not self._is_selected:
                rates["expected_approval_rate"] = _shares(self._training[RULES]) @ self._approves
        loans = self._portfolio.loans
        return {"rows": int(loans["rows"] @ self._period.rows(loans)), **rates}

    def rule_rows(self) -> Iterator[Row]:
        """Give a row for each of `book.all_rules`. `has_moved` says that its share has."""
        portfolio, period, rules = self._portfolio, self._period, self._book.all_rules
        total = counts_of(portfolio.loans, period.rows(portfolio.loans)).weight
        rates = portfolio.by_rule(period).sum(axis=1) / (total or math.nan)
        expected = np.array([figures_of(self._book, rule).coverage for rule in rules])
        if self._is_selected:  # the approvals are spread over their rules as in training
            approves = np.array([rule.decision == "approve" for rule in rules])
            scale = ratio(rates @ approves, expected @ approves)
            expected = np.where(approves, expected * scale, math.nan)
        n_rows, moved = portfolio.by_rule(period, "rows").sum(axis=1), self._moved_rules()
        for rule, n, rate, then in zip(rules, n_rows, rates, expected, strict=True):
            row = {"rule": rule.id, "rows": int(n), "hit_rate": rate}
            yield row | {"expected_hit_rate": then, "has_moved": rule.id in moved}

    def stability_rows(self) -> Iterator[Row]:
        """Compare how the rows are spread over the rules, over any score, and over each column."""
        for kind, column in self._after:
            before, after = self._like_with_like((kind, column))
            yield {
                "kind": kind,
                "column": column,
                "psi": psi(before, after),
                "p_value": chance_of_spread(before, after) if self._is_judged else math.nan,
                "is_bound": self._is_bounded and kind != "rules",
            }

    def quality_rows(self) -> Iterator[Row]:
        """Compare the rates of the default rule, and of each column's blanks and new values."""
        subjects = [("default", RULES, -1, False)]
        for name in self._profiles:
            subjects.append(("blank", ("column", name), BLANK, True))
            subjects.append(("new", ("column", name), STRANGE, self._book.schema[name].has_other))
        for kind, key, index, is_normal in subjects:
            before, after = self._before[key], self._after[key]
            expected, rate = _shares(before)[index], _shares(after)[index]
            most, p_value = expected / self._kept, 1.0 if self._is_judged else math.nan
            least_rise = _MIN_RISE_IF_EXPECTED if is_normal else _MIN_RISE_IF_UNREADABLE
            if self._is_judged and rate - most >= least_rise:
                size = before.sum() * self._kept
                p_value = chance_of_rise(after[index], after.sum(), most * size, size)
            row = {"kind": kind, "column": key[1], "rate": rate, "expected_rate": expected}
            yield row | {"p_value": p_value}

    def bin_rows(self) -> Iterator[Row]:
        """Give the share of each bin of each column, unless it is empty both then and now."""
        for name, profile in self._profiles.items():
            labels = bin_names(profile, self._book.schema[name])
            shares = _shares(self._mix["column", name])
            for label, expected, share in zip(labels, profile.shares, shares, strict=True):
                if share or expected:
                    yield {"column": name, "bin": label, "expected_share": expected, "share": share}

    def _like_with_like(self, key: tuple[str, str]) -> tuple[Floats, Floats]:
        before, after = self._before[key], self._after[key]
        if key == RULES and self._is_selected:
            return before * self._approves, after * self._approves
        if self._is_bounded and after.any():
            # The book holds no columns of its approvals alone. So take the mix nearest to this one
            # that could have been chosen from training: what still differs is not due to booking.
            shares = _shares(before)
            most = (shares + _SLACK * np.sqrt(shares * (1 - shares) / before.sum())) / self._kept
            nearest = np.minimum(_shares(after), most)
            nearest += (1 - nearest.sum()) * _shares(most - nearest)
            return nearest * before.sum() * self._kept, after
        return before, after

    def _moved_rules(self) -> list[str]:
        """If no single rule has moved beyond chance, the one that comes nearest is marked."""
        mixes = self._like_with_like(RULES)
        before, after = (np.column_stack([each, each.sum() - each]) for each in mixes)
        chances = np.array(list(map(chance_of_spread, before, after)))
        has_moved = chances <= max(FALSE_ALARM_RATE / len(chances), chances.min())
        return [rule.id for rule in itertools.compress(self._book.deciders, has_moved)]

    def _mix_in_training(self) -> Mix:
        train = self._train
        scale = ratio(train.total.effective_size, train.total.weight)
        mix = {RULES: np.array([train.by_rule[r.id].weight for r in self._book.deciders]) * scale}
        if train.by_score:  # every sample is cut at the deciles of the training scores
            scores, sizes = np.array([(s, c.weight * scale) for s, c in train.by_score]).T
            self._edges = decile_edges(scores, sizes)
            mix["score", ""] = self._by_decile(scores, sizes)
        for name, profile in self._profiles.items():
            mix["column", name] = np.array(profile.shares) * profile.size
        return mix

    def _mix_of(self, period: Period) -> Mix:
        """Weights are scaled to effective rows, so that uneven ones do not inflate a test."""
        portfolio, rows = self._portfolio, period.rows(self._portfolio.loans)
        scale = ratio(*(portfolio.loans[name][rows].sum() for name in ("weights", "squares")))
        mix = {RULES: portfolio.sums(DECIDER, period, len(self._approves)).sum(axis=1)}
        if self._train.by_score:
            scores = portfolio.parts[SCORE]
            weights = scores["weights"] * period.rows(scores)
            mix["score", ""] = self._by_decile(scores["value"], weights)
        for name, profile in self._profiles.items():
            mix["column", name] = portfolio.sums(("bin", name), period, profile.n_bins).sum(axis=1)
        return {key: weights * np.nan_to_num(scale) for key, weights in mix.items()}

    def _by_decile(self, scores: Floats, weights: Floats) -> Floats:
        deciles = np.searchsorted(self._edges, scores)  # a decile includes its upper edge
        return np.bincount(deciles, weights, len(self._edges) + 1).astype(float)


def _shares(counts: Floats) -> Floats:
    shares: Floats = counts / (counts.sum() or math.nan)
    return shares


def psi(before: Floats, after: Floats) -> float:
    """Compute the population stability index from two samples' row counts, of shape (n_bins,)."""
    if not (before.sum() and after.sum()):
        return math.nan
    counts = np.array([before, after])[:, (before > 0) | (after > 0)]
    totals = [[before.sum()], [after.sum()]]
    old_shares, new_shares = np.where(counts > 0, counts, _EMPTY_BIN_ROWS) / totals
    return float((new_shares - old_shares) @ np.log(new_shares / old_shares))
