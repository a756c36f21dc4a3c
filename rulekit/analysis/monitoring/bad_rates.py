"""This module compares the bads among some loans with those expected of the same loans.

Every comparison is made rule by rule, so the mix of loans that were booked does not bear on it.
Only a rise is tested, since a low bad rate may only mean that the loans are young. Tests of
several rules together take approvals alone: underwriters chose whichever others were booked.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, Mask
from rulekit.analysis.metrics import gini, risk_distribution
from rulekit.analysis.monitoring.portfolio import Groups, Period, Portfolio, counts_of, sums_of
from rulekit.analysis.monitoring.significance import chance_of_rise
from rulekit.book.figures import FEWEST_TO_PROVE
from rulekit.book.kinds import kind_of
from rulekit.errors import RulekitError
from rulekit.model.counts import TEST, Counts
from rulekit.model.risk import path_risk
from rulekit.model.tally import SCORE
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook

Row = dict[str, Any]

LEAST_RISE = 1.1  # in a very large table, a smaller rise may be significant and yet not matter
# Rules were chosen for their luck in training. Without a hold-out, each is allowed this many
# standard errors of it. See benchmarks/false_alarms.py.
_LUCK = 1.5
_OLDER_SHARES = (0.25, 0.5, 0.75)
_SIZES = ("weights", "squares")


class Rates(NamedTuple):
    """The loans with an outcome in each stratum: their weight, bad rate and effective number."""

    weights: Floats
    rates: Floats
    sizes: Floats

    @classmethod
    def of(cls, groups: Groups, rows: Mask, n_values: int) -> Self:
        return cls.of_sums(*(sums_of(groups, rows, n_values, name) for name in _SIZES))

    @classmethod
    def of_sums(cls, weights: Floats, squares: Floats) -> Self:
        """Both have the shape (strata, 3): no outcome, good and bad."""
        known, squares = weights[:, 1:].sum(axis=1), squares[:, 1:].sum(axis=1)
        with np.errstate(invalid="ignore"):
            return cls(known, weights[:, 2] / known, np.nan_to_num(known * (known / squares)))

    def take(self, index: int) -> Self:
        return type(self)(*(each[index : index + 1] for each in self))


def compare(now: Rates, before: Rates, luck: Floats | float = 0) -> Row:
    """Give a `bad_rate`, that expected from `before`, and the `p_value` of the rise beyond luck."""
    is_shared = (now.weights > 0) & ~np.isnan(before.rates)
    if not is_shared.any():
        return dict.fromkeys(("bad_rate", "expected_bad_rate", "p_value"), math.nan)
    mix = now.weights[is_shared] / now.weights[is_shared].sum()
    rates, highest = now.rates[is_shared], (before.rates + luck)[is_shared]
    p_value = 1.0
    if mix @ rates > LEAST_RISE * (mix @ highest):
        sizes, sizes_before = now.sizes[is_shared], before.sizes[is_shared]
        p_value = chance_of_rise(rates * sizes, sizes, highest * sizes_before, sizes_before)
    expected = mix @ before.rates[is_shared]
    return {"bad_rate": mix @ rates, "expected_bad_rate": expected, "p_value": p_value}


def reference_of(book: RuleBook) -> str:
    return TEST if TEST in book.current_samples else book.main_sample


def expected_of(book: RuleBook, rules: Sequence[Rule]) -> tuple[Rates, Floats]:
    """Give the rules' rates in the reference, and how far luck may have lowered each."""
    reference = book.samples[reference_of(book)]
    total, counts = reference.total, [reference.by_rule[rule.id] for rule in rules]
    sizes = np.array([each.effective_size for each in counts])
    rates, luck = np.full(len(rules), math.nan), np.zeros(len(rules))
    if book.has_bad_rates:
        rates[:] = [_expected_rate(book, *pair) for pair in zip(rules, counts, strict=True)]
    if reference_of(book) != TEST:
        # Where rules overlap, the choice of every other rule adds to each one's luck.
        shared = 0 if kind_of(book).rules_are_exclusive else len(book.rules)
        variance = total.bad_rate * (1 - total.bad_rate)
        errors = np.sqrt(variance * np.fmax(1 / sizes.clip(1), shared / total.effective_size))
        # At worst, a rule that looked safe is no better than the portfolio.
        luck = np.fmin(_LUCK * errors, np.fmax(total.bad_rate - rates, 0))
    return Rates(sizes, rates, sizes), luck


def _expected_rate(book: RuleBook, rule: Rule, counts: Counts) -> float:
    """A few loans, or loans that all went one way, are pooled with ten at the rule's risk."""
    size = counts.effective_size
    if size >= FEWEST_TO_PROVE and 0 < counts.bad_rate < 1:
        return counts.bad_rate
    train = book.samples[book.main_sample]
    risk = rule.risk or path_risk([train.total, train.by_rule[rule.id]])
    bads = counts.bad_rate * size if size else 0
    return (bads + FEWEST_TO_PROVE * risk) / (size + FEWEST_TO_PROVE)


class BadRates:
    """Makes the rows of outcomes and money for the tables of a `Monitoring`."""

    def __init__(self, portfolio: Portfolio) -> None:
        self._portfolio, self._book = portfolio, portfolio.book
        book, loans = portfolio.book, portfolio.loans
        self._n_deciders = len(book.deciders)
        self._of_deciders = expected_of(book, book.deciders)
        self._of_all_rules = expected_of(book, book.all_rules)
        money = loans.keys() & {"amounts", "losses"}
        self._lent = loans | {name: loans[name] * portfolio.is_booked for name in money}
        self._is_young: Mask = loans["is_young"] & portfolio.is_booked

    def summary_row(self, period: Period) -> Row:
        portfolio = self._portfolio
        rows = period.rows(portfolio.loans)
        overall = self._against_book(portfolio.loans, rows)
        approved = self._against_book(portfolio.loans, rows & portfolio.is_approved)
        return {
            "outcomes": _n_loans(portfolio.loans, rows),
            "bad_rate": overall["bad_rate"],
            "expected_bad_rate": overall["expected_bad_rate"],
            "approved_bad_rate": approved["bad_rate"],
            "expected_approved_bad_rate": approved["expected_bad_rate"],
            "p_value": math.nan if period.kind == "segment" else approved["p_value"],
            "young": int(portfolio.loans["rows"] @ (rows & self._is_young)),
            **self._ginis(period),
            **self._money(rows, rows),
            **(self._money(rows & portfolio.is_approved, rows, "approved_")),
        }

    def rule_rows(self, period: Period) -> Iterator[Row]:
        """Give a row for each of `book.all_rules`. A points rule lends nothing by itself."""
        portfolio, (before, luck) = self._portfolio, self._of_all_rules
        now = Rates.of_sums(*(portfolio.by_rule(period, name) for name in _SIZES))
        n_known, rows = portfolio.by_rule(period, "rows")[:, 1:], period.rows(portfolio.loans)
        for index, rule in enumerate(self._book.all_rules):
            p_value = compare(now.take(index), before.take(index), luck[index])["p_value"]
            own = rows & (portfolio.loans["rule"] == rule.id)
            yield {
                "outcomes": int(n_known[index].sum()),
                "bad_rate": now.rates[index],
                "expected_bad_rate": before.rates[index],
                "p_value": math.nan if period.kind == "segment" else p_value,
                **(self._money(own, rows) if rule.points is None else {}),
            }

    def further_rows(self) -> Iterator[Row]:
        """Test the approvals in the ways that young loans and segments call for."""
        portfolio, loans = self._portfolio, self._portfolio.loans
        approved, order = portfolio.is_approved, loans["order"]
        if (young := approved & self._is_young).any():
            # Young loans can only get worse, so to take the open ones as good gives a lower bound.
            at_least = loans | {"outcome": loans["so_far"].clip(0)}
            yield _row("young", "", at_least, young, self._against_book(at_least, young))
        # Young loans that are not known as such would hide a rise among the older ones.
        known = approved & (loans["outcome"] >= 0) & ~np.isnan(order)
        orders, positions = np.unique(order[known], return_inverse=True)
        shares = np.bincount(positions, loans["weights"][known]).cumsum()
        if len(orders) > 1 and not portfolio.ages.mature:
            ends = np.searchsorted(shares, np.multiply(_OLDER_SHARES, shares[-1]))
            for last in orders[np.unique(ends.clip(max=len(orders) - 2))]:
                name = f"{-last:.0f}" if portfolio.ages.are_known else portfolio.months[int(last)]
                rows = known & (order <= last)
                yield _row("older", name, loans, rows, self._against_book(loans, rows))
        for period in portfolio.periods:
            if period.kind == "segment" and (halves := portfolio.halves(period, known)):
                earlier, later = (half.rows(loans) & approved for half in halves)
                now, before = (Rates.of(loans, rows, self._n_deciders) for rows in (later, earlier))
                yield _row("segment", period.name, loans, later, compare(now, before))

    def _against_book(self, groups: Groups, rows: Mask) -> Row:
        return compare(Rates.of(groups, rows, self._n_deciders), *self._of_deciders)

    def _ginis(self, period: Period) -> Row:
        """Give the Gini of the loans with an outcome, and the reference's for the same mix."""
        if not self._book.has_bad_rates:
            return {"gini": math.nan, "expected_gini": math.nan}
        groups, before = self._by_risk
        now = sums_of(groups, period.rows(groups), len(before))[:, 1:]
        with np.errstate(invalid="ignore"):
            shares = np.nan_to_num(before / before.sum(axis=1, keepdims=True))
        return {"gini": gini(now), "expected_gini": gini(shares * now.sum(axis=1, keepdims=True))}

    @cached_property
    def _by_risk(self) -> tuple[Groups, Floats]:
        """Give the loans with their risk's rank as `value`, and the reference's goods and bads."""
        book, groups = self._book, self._portfolio.loans
        risks = np.array([rule.risk or 0.0 for rule in book.deciders])[groups["value"]]
        if book.scale:  # a loan that a band decides has the risk of its score
            scored = self._portfolio.parts[SCORE]
            others = ~np.isin(groups["rule"], [band.id for band in book.bands])
            risks = np.append(risks[others], book.scale.risk(scored["value"]))
            groups = {name: np.append(groups[name][others], scored[name]) for name in scored}
        known_risks, weights, _squares = risk_distribution(book, book.samples[reference_of(book)])
        distinct, ranks = np.unique(np.append(risks, known_risks).round(12), return_inverse=True)
        before = np.zeros((len(distinct), 2))
        np.add.at(before, ranks[len(risks) :], weights)
        return groups | {"value": ranks[: len(risks)]}, before

    def _money(self, rows: Mask, period_rows: Mask, prefix: str = "") -> Row:
        """Until a period has outcomes, it is unknown what has gone bad, and not zero."""
        if "amounts" not in self._lent or (prefix and not self._book.has_decisions):
            return {}
        money = counts_of(self._lent, rows).money(prefix)
        if _n_loans(self._lent, period_rows):
            return money
        return money | {name: math.nan for name in money if name != f"{prefix}exposure"}


def _n_loans(groups: Groups, rows: Mask) -> int:
    return int(groups["rows"] @ (rows & (groups["outcome"] >= 0)))


def _row(kind: str, period: str, groups: Groups, rows: Mask, compared: Row) -> Row:
    return {"kind": kind, "period": period, "loans": _n_loans(groups, rows), **compared}


class Vintages:
    """A cohort is the approvals that were booked in one month. Each is judged by earlier cohorts.

    Every loan of a cohort counts, and is good unless it has gone bad. Without `months_to_bad`, the
    earlier cohorts' bad rate at the same age is unknown. Their rate today stands in, since it can
    only be higher.
    """

    def __init__(self, portfolio: Portfolio) -> None:
        self._loans = loans = portfolio.loans
        self._n_deciders = len(portfolio.book.deciders)
        self._is_bad = loans["so_far"] == 1
        self._bad_at = loans.get("months_to_bad", np.zeros(len(self._is_bad)))
        if n_blank := int(loans["rows"] @ (self._is_bad & np.isnan(self._bad_at))):
            raise RulekitError(
                f"The column of `months_to_bad=` is blank for {n_blank:,} bad loans. Fill it in, "
                "or leave that keyword out."
            )
        # A cohort with no outcome at all has not been reported on, and is no standard for others.
        rows = portfolio.is_approved & ~np.isnan(loans["age"]) & (loans["weights"] > 0)
        self._ages = np.unique(loans["age"][rows & (loans["so_far"] >= 0)])[::-1].astype(int)
        self._rows = rows & np.isin(loans["age"], self._ages)
        self._mature = portfolio.ages.mature

    def cohort_rows(self) -> Iterator[Row]:
        """Compare each cohort, from the oldest on, and then the young ones together."""
        ages, pairs, rows = self._loans["age"], {}, {}
        for age in self._ages:
            own = self._rows & (ages == age)
            now, before = self._rates(own, age), self._rates(self._rows & (ages > age), age)
            pairs[age] = now, before
            rows[age] = int(self._loans["rows"] @ own)
            row = {"kind": "cohort", "period": self._name(age), "age": age, "loans": rows[age]}
            rate = np.nansum(now.rates * now.weights) / now.weights.sum()
            yield row | compare(now, before) | ({} if before.weights.any() else {"bad_rate": rate})
        # Each cohort's difference from all before it is independent of the others', so they add up.
        later = self._ages[1:]
        young = later[later < self._mature] if self._mature else later[len(later) // 2 :]
        if len(young) > 1:
            sides = zip(*(pairs[age] for age in young), strict=True)
            now, before = (Rates(*np.hstack(side)) for side in sides)
            row = {"kind": "cohorts", "period": "", "age": young[0]}
            yield row | {"loans": sum(rows[age] for age in young)} | compare(now, before)

    def curves(self) -> pd.DataFrame:
        """Give the share of each `cohort` that was bad at each `age`, as far as that is known."""
        loans, points = self._loans, []
        for age in self._ages:
            own = self._rows & (loans["age"] == age)
            weights, bads = loans["weights"][own], self._is_bad[own]
            for at in range(age + 1) if "months_to_bad" in loans else [age]:
                rate = weights @ (bads & (self._bad_at[own] <= at)) / weights.sum()
                points.append((self._name(age), at, rate))
        return pd.DataFrame(points, columns=["cohort", "age", "bad_rate"])

    def _rates(self, rows: Mask, age: int) -> Rates:
        outcomes = (self._is_bad & (self._bad_at <= age)).astype(int)
        return Rates.of(self._loans | {"outcome": outcomes}, rows, self._n_deciders)

    def _name(self, age: int) -> str:
        """Name a cohort by its month of booking, or else by its age."""
        loans = self._loans
        if "months_on_book" in loans:
            return str(age)
        return str(loans["booked_on"][(loans["age"] == age).argmax()])
