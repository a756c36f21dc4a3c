"""The search for an ordered list of short rules, in which the first that matches takes a row.

A `Goal` says what a list is worth. The search is simulated annealing: a step takes one rule out,
or starts a new one from a random condition, and puts it where it is worth most. It then replaces
each of its conditions by the best of the menu. To first order, what a row gains by changing rules
is linear in its values, so all conditions are scored at once, and the best few are checked exactly.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.induction.features import Feature
from rulekit.induction.menu import Conjunction, Menu, MenuSums

_N_CHECKED = 4  # conditions, each the best of its feature
_RESTART_SHARE = 0.7  # of the steps
_FAMILIAR_SHARE = 0.5  # of the restarts, which begin from a condition that the list has already
_FORCED_SHARE = 0.7  # of the restarts beside one other rule; fewer beside more, where it is slow
_TEMPERATURE = 4.0  # at the start, in prices of a condition
_PENALTY = 1e6  # for a broken limit, in prices of a condition
_SLOPE_STEP = 1e-6
_CACHED_CELLS = 50_000_000
_TINY = 1e-6


class Goal:
    """What a list is worth, and the limits that it must keep. A subclass may change either.

    `values` has the shape (n, rows). The methods take their sums by rule for several lists at once,
    in the shape (n, lists, rules + 1), where the last is for the rows that no rule takes.

    The first value is a row's size, and each rule's must add up to `min_size`. The next ones, one
    for each of the `caps`, may add up to no more than that over all the rules. So a cap can limit
    the loans or the money declined, in all or in a segment. By default, a list is worth the sum of
    the last value over the rows that it takes. Each condition costs its menu's price times `price`.
    """

    def __init__(
        self, values: Floats, price: float, min_size: float, caps: Sequence[float] = ()
    ) -> None:
        self.values, self.price, self.min_size = values, price, min_size
        self.caps = np.array(caps, float)

    def worth(self, sums: Floats) -> Floats:
        return np.asarray(sums[-1, :, :-1].sum(axis=1))

    def faults(self, sums: Floats, rules: Sequence[Conjunction]) -> Floats:
        """Count the limits that each list breaks. `rules` has the rule on trial in each."""
        n_too_small: Floats = (sums[0] < self.min_size * (1 - _TINY)).sum(axis=1)
        if not len(self.caps):
            return n_too_small
        capped = sums[1 : 1 + len(self.caps)]
        excess = (capped[:, :, :-1].sum(axis=2) - self.caps[:, None]).clip(0)
        # A cap's fault grows with the excess, so that a list far beyond it can find its way back.
        over = np.sign(excess) + excess / np.abs(capped).sum(axis=2).clip(_TINY)
        return np.asarray(n_too_small + over.sum(axis=0))


@dataclass
class _Trial:
    """A rule at a place among the others, with the list's sums, of shape (n, rules + 1)."""

    goal: Goal
    score: float
    rule: Conjunction
    place: int
    sums: Floats

    @functools.cached_property
    def slopes(self) -> Floats:
        """The gain for each unit of each value that the rule takes from each other one, in prices.

        They are found by differences.
        """
        sums = self.sums
        scales = np.abs(sums).sum(axis=1, keepdims=True).clip(_TINY)
        step = _SLOPE_STEP * scales * np.ones_like(sums)
        nudged = sums.ravel() + np.eye(sums.size + 1, sums.size) * step.ravel()
        worths = self.goal.worth(nudged.reshape(-1, *sums.shape).swapaxes(0, 1))
        slopes = (worths[:-1] - worths[-1]).reshape(sums.shape) / step / self.goal.price
        return np.asarray(slopes[:, [self.place]] - slopes[:, 1:])


class _Others(NamedTuple):
    """The rest of the list: each row's first match in it, its sums, its price and its score."""

    owners: Indices
    sums: Floats
    price: float
    score: float


class RuleSearch:
    """Searches the rows of `features` for rules of at most `max_conditions` from a `menu`."""

    def __init__(self, features: Sequence[Feature], menu: Menu, max_conditions: int) -> None:
        self._features, self._menu, self._max_conditions = features, menu, max_conditions
        self._sum_by_condition = MenuSums(menu, features)
        self._every_row = np.ones(len(features[0].codes), bool)
        n_cached = max(_CACHED_CELLS // len(self._every_row), 100)
        self.matches = functools.lru_cache(n_cached)(self._evaluate)
        self._price = functools.cache(lambda rule: sum(menu.prices[each] for each in rule))

    def improve(
        self,
        goal: Goal,
        start: Sequence[Conjunction],
        *,
        max_rules: int,
        n_steps: int,
        seed: int,
        among: Mask | None = None,
    ) -> list[Conjunction]:
        """Give the best list that is found from `start`. If none keeps the limits, it is empty.

        The same `seed` gives the same list. Only the rows `among` these count.
        """
        self._goal, self._among = goal, self._every_row if among is None else among
        self._values = goal.values * self._among
        random = np.random.default_rng(seed)
        score, rules = self._polished(list(start[:max_rules]))
        best = max((self._others([]).score, []), (score, rules))
        for step in range(n_steps):
            new_score, new_rules = self._step(rules, max_rules, random)
            slack = _TEMPERATURE * (1 - step / n_steps) * random.exponential()
            if new_score > score - slack:
                score, rules = new_score, new_rules
                best = max(best, (score, rules))
        return max(best, self._polished(best[1]))[1]

    def _step(
        self, rules: list[Conjunction], max_rules: int, random: np.random.Generator
    ) -> tuple[float, list[Conjunction]]:
        """Give a list that is near this one, with its score."""
        kept, place = list(rules), int(random.integers(min(len(rules) + 2, max_rules)))
        rule = kept.pop(place) if place < len(rules) else ()
        if rule and random.random() > _RESTART_SHARE:
            shorter = tuple(random.permutation(rule).tolist())[1:]
            return self._with_best_form(kept, shorter or rule)
        # Two rules can block each other, so at times a new one is forced in, and the rest adapt.
        if kept and random.random() < _FORCED_SHARE / len(kept) ** 2:
            forced = {self._random_condition(rules, random) for _ in range(self._max_conditions)}
            return self._polished([tuple(sorted(forced)), *kept])
        return self._with_best_form(kept, (self._random_condition(rules, random),))

    def _polished(self, rules: list[Conjunction]) -> tuple[float, list[Conjunction]]:
        """Improve or drop each rule in turn."""
        score = self._others(rules).score
        for rule in rules[::-1]:
            kept = list(rules)
            kept.remove(rule)
            score, rules = self._with_best_form(kept, rule)
        return score, rules

    def _random_condition(self, rules: list[Conjunction], random: np.random.Generator) -> int:
        if rules and random.random() < _FAMILIAR_SHARE:
            familiar = [condition for rule in rules for condition in rule]
            return familiar[random.integers(len(familiar))]
        feature = self._menu.features[random.integers(len(self._menu.features))]
        return int(self._menu.starts[feature] + random.integers(self._menu.sizes[feature]))

    def _with_best_form(
        self, rules: list[Conjunction], rule: Conjunction
    ) -> tuple[float, list[Conjunction]]:
        """Give a score and a list: these rules, with one that is grown from `rule` if it pays."""
        others = self._others(rules)
        trial = self._best_place(others, rule)
        for replaced in (None, *rule, None)[: self._max_conditions + 1]:
            parent = tuple(condition for condition in trial.rule if condition != replaced)
            if len(parent) < self._max_conditions:
                trial = self._best_extension(others, trial, parent)
        if trial.rule != rule:
            trial = self._best_place(others, trial.rule)
        if trial.score <= others.score + _TINY:
            return others.score, rules
        return trial.score, [*rules[: trial.place], trial.rule, *rules[trial.place :]]

    def _others(self, rules: list[Conjunction]) -> _Others:
        # The first rule has the highest number here, so that a maximum finds it.
        numbers = np.arange(len(rules), 0, -1, dtype=np.min_scalar_type(len(rules)))
        first = np.zeros(len(self._every_row), numbers.dtype)
        for number, rule in zip(numbers, rules, strict=True):
            np.maximum(first, self.matches(rule) * number, out=first)
        owners = len(rules) - first.astype(np.intp)
        sums = np.array([np.bincount(owners, each, len(rules) + 1) for each in self._values], float)
        price = sum(map(self._price, rules))
        return _Others(owners, sums, price, float(self._scores(sums[:, None], [()])[0]) - price)

    def _best_place(self, others: _Others, rule: Conjunction) -> _Trial:
        taken = self._taken(others, np.flatnonzero(self.matches(rule) & self._among))
        places = np.arange(others.sums.shape[1])
        return self._best_trial(others, [rule] * len(places), places, taken[:, None])

    def _best_extension(self, others: _Others, trial: _Trial, parent: Conjunction) -> _Trial:
        """Give the best of the rule on trial, of `parent`, and of `parent` with a new condition."""
        goal, place = self._goal, trial.place
        rows = np.flatnonzero(self.matches(parent) & self._among & (others.owners >= place))
        owners, values = others.owners.take(rows), self._values.take(rows, axis=1)
        gains = (trial.slopes.take(owners, axis=1) * values).sum(axis=0)
        is_new = owners == len(others.sums.T) - 1
        capped = slice(1, 1 + len(goal.caps))
        by_row = np.column_stack([gains, values[0], *(values[capped] * is_new)])
        sums = self._sum_by_condition(rows, by_row)

        room = goal.caps - others.sums[capped, :-1].sum(axis=1)
        fits = (sums[:, 1] >= goal.min_size * (1 - _TINY)) & (sums[:, 2:] <= room).all(axis=1)
        estimates = np.where(fits, sums[:, 0] - self._menu.prices, -np.inf)
        # Only what promises more than the rule on trial is checked, unless that breaks a limit.
        to_beat = -np.inf
        if not goal.faults(trial.sums[:, None], [trial.rule])[0]:
            extra_price = self._price(trial.rule) - self._price(parent)
            to_beat = gains @ self.matches(trial.rule).take(rows) - extra_price + _TINY
        conditions = self._menu_best(estimates, to_beat)
        rules = [(*parent, condition) for condition in conditions if condition not in trial.rule]
        taken = [self._taken(others, rows[self.matches(rule[-1:]).take(rows)]) for rule in rules]
        if parent and parent != trial.rule and gains.sum() > to_beat:
            rules.append(parent)
            taken.append(self._taken(others, rows))
        if not rules:
            return trial
        best = self._best_trial(others, rules, np.full(len(rules), place), np.stack(taken, axis=1))
        return best if best.score > trial.score + _TINY else trial

    def _menu_best(self, estimates: Floats, to_beat: float) -> list[int]:
        """Give the best condition of each of the best few features."""
        menu = self._menu
        starts, sizes = menu.starts[menu.features], menu.sizes[menu.features]
        highest = np.maximum.reduceat(estimates, starts)
        return [
            int(starts[each] + estimates[starts[each] : starts[each] + sizes[each]].argmax())
            for each in np.argsort(-highest, kind="stable")[:_N_CHECKED]
            if highest[each] > to_beat
        ]

    def _taken(self, others: _Others, rows: Indices) -> Floats:
        """Add up some rows by the rule that has them now, in the shape (n, rules + 1)."""
        owners, width = others.owners.take(rows), others.sums.shape[1]
        return np.array([np.bincount(owners, each.take(rows), width) for each in self._values])

    def _best_trial(
        self, others: _Others, rules: list[Conjunction], places: Indices, taken: Floats
    ) -> _Trial:
        """Score rules exactly, each at its place. `taken` has the shape (n, rules, others + 1)."""
        width, place_of = others.sums.shape[1], places[:, None]
        taken = taken * (np.arange(width) >= place_of)
        sums = np.empty((len(taken), len(rules), width + 1))
        is_new = np.arange(width + 1) == place_of
        sums[:, is_new] = taken.sum(axis=2)
        sums[:, ~is_new] = (others.sums[:, None] - taken).reshape(len(taken), -1)
        scores = self._scores(sums, rules) - list(map(self._price, rules))
        best = int(scores.argmax())
        score = scores[best] - others.price
        return _Trial(self._goal, score, rules[best], int(places[best]), sums[:, best])

    def _scores(self, sums: Floats, rules: Sequence[Conjunction]) -> Floats:
        goal = self._goal
        return goal.worth(sums) / goal.price - _PENALTY * goal.faults(sums, rules)

    def _evaluate(self, rule: Conjunction) -> Mask:
        if len(rule) != 1:
            masks = (self.matches((condition,)) for condition in rule)
            return functools.reduce(np.logical_and, masks, self._every_row)
        feature = self._features[self._menu.feature_of[rule[0]]]
        return self._menu.accepts(rule[0]).take(feature.codes)
