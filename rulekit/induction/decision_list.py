"""Simplifies a tree's paths into a short ordered list of rules, in the manner of C4.5rules.

A rule is a tuple of condition numbers, and a row is decided by the first rule that it matches.
Rows that answer every condition alike are merged into one *cell* beforehand, to save time.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.induction.criteria import TOLERANCE, total_entropy

Conjunction = tuple[int, ...]

_DEFAULT_MIN_LIFT = 1.2  # so that a safe rule is never declined merely because it fits
_PRICE_SHARE = 0.01  # a condition must earn this share of the mean gain of the tree's splits
_MOVE_COST = 1e-6  # in bits, so that a rule is moved only for a real gain
_MAX_EDITS_PER_RULE = 20
_ROUNDING_ERROR = 1e-9
_TINY = 1e-12


class _Edit(NamedTuple):
    """A changed list, and the change's cost in bits. A negative cost is an improvement."""

    cost: float
    rules: list[Conjunction]


class ListBuilder:
    """Builds the list for one set of rows.

    `truth` says which conditions hold in which cells, with shape (conditions, cells), and `counts`
    has shape (classes, cells). With `by_risk` the last class is the bad one, and riskier rules go
    first; otherwise purer rules do. A rule must decide rows of at least `min_weight`.
    """

    def __init__(self, truth: Mask, counts: Floats, min_weight: float, by_risk: bool) -> None:
        self._truth = truth
        self._counts = counts
        self._min_weight = min_weight
        self._by_risk = by_risk
        self._class_totals = counts.sum(axis=1)
        self._n_cells = truth.shape[1]

    def build(
        self, paths: Sequence[Conjunction], min_lift: float | None, max_declined: float | None
    ) -> list[Conjunction]:
        """Return the list, without the "everyone else" rule that ends it.

        With `min_lift`, or the share of rows `max_declined`, only knock-out rules are kept.
        """
        leaf_counts = np.array([self._counts @ self._matches(path) for path in paths]).T
        tree_gain = float(total_entropy(self._class_totals) - total_entropy(leaf_counts).sum())
        condition_price = _PRICE_SHARE * tree_gain / max(len(paths) - 1, 1)
        order = np.argsort(-self._priority(leaf_counts), kind="stable")
        rules = [paths[index] for index in order[:-1]]  # the last path becomes "everyone else"
        rules = self._simplify(rules, condition_price)
        self._sort_by_priority(rules)
        return self._apply_limits(rules, min_lift, max_declined)

    def _simplify(self, rules: list[Conjunction], condition_price: float) -> list[Conjunction]:
        """Make the best single edit, again and again, until none is an improvement."""
        for _ in range(_MAX_EDITS_PER_RULE * len(rules)):
            edits = self._possible_edits(rules, condition_price)
            best = min(edits, key=lambda edit: edit.cost, default=None)
            if best is None or best.cost >= -_ROUNDING_ERROR:
                break
            rules = best.rules
        return rules

    def _possible_edits(self, rules: list[Conjunction], condition_price: float) -> Iterator[_Edit]:
        """Yield each way to drop a rule, drop a condition, or move a rule up.

        An edit costs the entropy that it adds, less the price of the conditions that it saves.
        """
        everyone_else = np.ones(self._n_cells, bool)
        matches = np.array([*map(self._matches, rules), everyone_else])  # (rules + 1, cells)
        first_match = matches.argmax(axis=0)
        counts = self._count_by_rule(np.arange(self._n_cells), first_match, len(rules))
        entropy_before = total_entropy(counts).sum()

        def cost(new_counts: Floats, conditions_saved: int) -> float:
            if self._shrinks_a_rule_too_far(counts, new_counts):
                return math.inf
            added_entropy = float(total_entropy(np.maximum(new_counts, 0)).sum() - entropy_before)
            return added_entropy - condition_price * conditions_saved

        def counts_if_dropped(index: int) -> Floats:
            cells = np.flatnonzero(first_match == index)
            next_match = matches[index + 1 :, cells].argmax(axis=0) + index + 1
            new_counts = counts + self._count_by_rule(cells, next_match, len(rules))
            new_counts[:, index] = 0
            return new_counts

        def counts_if_taking(index: int, is_taken: Mask) -> Floats:
            cells = np.flatnonzero(is_taken)
            taken = self._count_by_rule(cells, first_match[cells], len(rules))
            new_counts = counts - taken
            new_counts[:, index] += taken.sum(axis=1)
            return new_counts

        for index, rule in enumerate(rules):
            earlier, later = rules[:index], rules[index + 1 :]
            yield _Edit(cost(counts_if_dropped(index), len(rule)), [*earlier, *later])

            if len(rule) > 1:
                for shorter in itertools.combinations(rule, len(rule) - 1):
                    is_taken = self._matches(shorter) & (first_match > index)
                    new_counts = counts_if_taking(index, is_taken)
                    yield _Edit(cost(new_counts, 1), [*earlier, shorter, *later])

            for place in range(index):
                is_taken = matches[index] & (first_match >= place) & (first_match < index)
                if is_taken.any():
                    moved = [*earlier[:place], rule, *earlier[place:], *later]
                    yield _Edit(cost(counts_if_taking(index, is_taken), 0) + _MOVE_COST, moved)

    def _shrinks_a_rule_too_far(self, old_counts: Floats, new_counts: Floats) -> bool:
        """Tell whether a rule loses rows and ends up under the minimum weight, but not empty."""
        weights = new_counts.sum(axis=0)
        too_small = (weights > _ROUNDING_ERROR) & (weights < self._min_weight - TOLERANCE)
        has_shrunk = weights < old_counts.sum(axis=0) - _ROUNDING_ERROR
        return bool((too_small & has_shrunk).any())

    def _sort_by_priority(self, rules: list[Conjunction]) -> None:
        """Bubble-sort the rules in place, as far as that moves no row to another rule."""
        matches = {rule: self._matches(rule) for rule in rules}
        for _ in range(len(rules)):
            undecided = np.ones(self._n_cells, bool)
            for index in range(len(rules) - 1):
                upper = matches[rules[index]] & undecided
                lower = matches[rules[index + 1]] & undecided
                priorities = self._priority(self._counts @ np.array([upper, lower]).T)
                if priorities[1] > priorities[0] and not (upper & lower).any():
                    rules[index], rules[index + 1] = rules[index + 1], rules[index]
                undecided &= ~matches[rules[index]]

    def _apply_limits(
        self, rules: list[Conjunction], min_lift: float | None, max_declined: float | None
    ) -> list[Conjunction]:
        """Drop the rules that decide no rows, lift too little or would decline too many."""
        if max_declined and not min_lift:
            min_lift = _DEFAULT_MIN_LIFT
        kept, declined = [], 0.0
        undecided = np.ones(self._n_cells, bool)
        for rule in rules:
            counts = self._counts @ (self._matches(rule) & undecided)
            if not counts.sum():
                continue
            if min_lift and self._by_risk and self._lift(counts) < min_lift:
                continue
            share = counts.sum() / self._class_totals.sum()
            if max_declined is not None and declined + share > max_declined + _TINY:
                continue
            kept.append(rule)
            declined += share
            undecided &= ~self._matches(rule)
        return kept

    def _lift(self, counts: Floats) -> float:
        bad_rate = counts[-1] / counts.sum()
        return float(bad_rate * self._class_totals.sum() / self._class_totals[-1])

    def _priority(self, counts: Floats) -> Floats:
        """Return each rule's bad rate or, with no bad class, its purity."""
        shares = counts / np.maximum(counts.sum(axis=0), _TINY)
        return np.asarray(shares[-1] if self._by_risk else shares.max(axis=0))

    def _count_by_rule(self, cells: Indices, rule_of_cell: Indices, n_rules: int) -> Floats:
        """Add up some cells' counts, with shape (classes, rules + 1) to hold "everyone else"."""
        return np.array(
            [np.bincount(rule_of_cell, weights[cells], n_rules + 1) for weights in self._counts],
            float,
        )

    def _matches(self, rule: Conjunction) -> Mask:
        """Mark the cells in which all of a rule's conditions hold."""
        return np.asarray(self._truth[list(rule)].all(axis=0))
