"""From a tree's paths to a short ordered list, in the manner of C4.5rules.

Rows that answer every condition alike are one cell. A rule is a tuple of condition numbers.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.learning.induction.criteria import total_entropy

Conjunction = tuple[int, ...]

_LEAST_LIFT = 1.2  # so that a safe rule is never declined merely because it fits
_PRICE_SHARE = 0.01  # a condition must earn this share of the mean worth of a tree's split


@dataclass(frozen=True)
class Limits:
    least_weight: float
    least_lift: float | None = None
    most_declined: float | None = None


class ListMaker:
    def __init__(self, truth: Mask, masses: Floats, limits: Limits, by_risk: bool) -> None:
        """`truth` is (conditions, cells), and `masses` is (outcomes, cells)."""
        self._truth, self._masses, self._limits, self._by_risk = truth, masses, limits, by_risk
        self._total = masses.sum(axis=1)

    def make(self, paths: Sequence[Conjunction]) -> list[Conjunction]:
        """The list, less the "everyone else" that ends it."""
        leaves = np.array([self._masses @ self._mask(path) for path in paths]).T
        worth = float(total_entropy(self._total) - total_entropy(leaves).sum())
        price = _PRICE_SHARE * worth / max(len(paths) - 1, 1)
        order = np.argsort(-self._merit(leaves), kind="stable")
        rules = self._simplified([paths[index] for index in order[:-1]], price)
        return self._within_limits(self._tidied(rules))

    def _tidied(self, rules: list[Conjunction]) -> list[Conjunction]:
        """Riskier rules first, as far as that moves no row to another rule."""
        masks = {rule: self._mask(rule) for rule in rules}
        for _ in rules:
            remaining = np.ones(self._truth.shape[1], bool)
            for index in range(len(rules) - 1):
                first, second = (masks[each] & remaining for each in rules[index : index + 2])
                merits = self._merit(self._masses @ np.array([first, second]).T)
                if merits[1] > merits[0] and not (first & second).any():
                    rules[index], rules[index + 1] = rules[index + 1], rules[index]
                remaining &= ~masks[rules[index]]
        return rules

    def _simplified(self, rules: list[Conjunction], price: float) -> list[Conjunction]:
        """Make the best single change, until none is worth its price."""
        for _ in range(20 * len(rules)):
            changes = sorted(self._changes(rules, price), key=lambda change: change[0])
            if not changes or changes[0][0] >= -1e-9:
                break
            rules = changes[0][1]
        return rules

    def _changes(
        self, rules: list[Conjunction], price: float
    ) -> Iterator[tuple[float, list[Conjunction]]]:
        """Each way to drop a condition, drop a rule or move one, with its cost in bits."""
        n = len(rules)
        matches = np.array([*map(self._mask, rules), np.ones(self._truth.shape[1], bool)])
        first = matches.argmax(axis=0)
        taken = self._by_rule(first, np.arange(len(first)), n)
        before = total_entropy(taken).sum()

        def cost(after: Floats, conditions_saved: int) -> float:
            sizes = after.sum(axis=0)
            shortfall = (
                (sizes > 1e-9)
                & (sizes < self._limits.least_weight - 1e-6)
                & (sizes < taken.sum(axis=0) - 1e-9)
            )
            return (
                math.inf
                if shortfall.any()
                else float(total_entropy(np.maximum(after, 0)).sum() - before)
                - price * conditions_saved
            )

        def with_more(index: int, cells: Indices) -> Floats:
            lost = self._by_rule(first[cells], cells, n)
            after = taken - lost
            after[:, index] += lost.sum(axis=1)
            return after

        for index, rule in enumerate(rules):
            own = np.flatnonzero(first == index)
            after = taken + self._by_rule(
                matches[index + 1 :, own].argmax(axis=0) + index + 1, own, n
            )
            after[:, index] = 0
            yield cost(after, len(rule)), [*rules[:index], *rules[index + 1 :]]
            for shorter in itertools.combinations(rule, len(rule) - 1) if len(rule) > 1 else ():
                gained = np.flatnonzero(self._mask(shorter) & (first > index))
                yield (
                    cost(with_more(index, gained), 1),
                    [*rules[:index], shorter, *rules[index + 1 :]],
                )
            for place in range(index):
                gained = np.flatnonzero(matches[index] & (first >= place) & (first < index))
                if len(gained):
                    moved = [*rules[:place], rule, *rules[place:index], *rules[index + 1 :]]
                    yield cost(with_more(index, gained), 0) + 1e-6, moved

    def _within_limits(self, rules: list[Conjunction]) -> list[Conjunction]:
        """With a least lift or a most declined, only knock-out rules are kept."""
        limits, kept, declined = self._limits, [], 0.0
        remaining = np.ones(self._truth.shape[1], bool)
        for rule in rules:
            mass = self._masses @ (self._mask(rule) & remaining)
            weight = mass.sum()
            if not weight:
                continue
            rate, share = mass[-1] / weight, weight / self._total.sum()
            lift = rate * self._total.sum() / self._total[-1] if self._by_risk else math.inf
            if (limits.least_lift or limits.most_declined) and lift < (
                limits.least_lift or _LEAST_LIFT
            ):
                continue
            if limits.most_declined is not None and declined + share > limits.most_declined + 1e-12:
                continue
            kept.append(rule)
            declined += share
            remaining &= ~self._mask(rule)
        return kept

    def _merit(self, masses: Floats) -> Floats:
        """Riskier first or, with no bad label, purer first."""
        share = masses / np.maximum(masses.sum(axis=0), 1e-12)
        return np.asarray(share[-1] if self._by_risk else share.max(axis=0))

    def _by_rule(self, rules: Indices, cells: Indices, n_rules: int) -> Floats:
        return np.array(
            [np.bincount(rules, each[cells], n_rules + 1) for each in self._masses], float
        )

    def _mask(self, rule: Conjunction) -> Mask:
        return np.asarray(self._truth[list(rule)].all(axis=0))
