"""The goals that `rule_search` is given: a falling list, a list of knock-outs, and mined rules."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from rulekit._utils.values import Floats, Mask
from rulekit.induction.criteria import total_entropy
from rulekit.induction.menu import Conjunction, Menu
from rulekit.induction.rows import TrainingSet
from rulekit.induction.rule_search import Goal, RuleSearch

_GINI_PRICE = 1e-4  # of a condition, under a guide
_NOISE_PRICE = 0.03  # of a condition, on the outcomes, as a share of 1 / sqrt(n p (1 - p))
_KNOCKOUT_PRICE = 5  # in prices of a falling list's condition
_PURITY_PRICE = 2  # in bits
_STEPS_PER_RULE = 75
_MOST_STEPS = 1500
_KNOCKOUT_STEPS = 100  # for each hurdle
_MOST_ROW_STEPS = 15_000_000  # so a long table gets fewer steps
_FEWEST_STEPS = 20

_STEPS_PER_KNOCKOUT = 100
_CAPTURE_PRICE = 2e-4  # of a condition, as a share of all bads
_STIFFNESS = 0.3  # of the charge for missing the share to decline

_FALSE_DISCOVERY_RATE = 0.05  # the chance that mining noise gives any rule
_SHRINKAGE = 0.25  # as a share of the floor on hits: so many average rows are added to each rule
_MINING_PRICE = 0.03  # a condition must raise a mined rule's mean score by this share
_MINING_STEPS = 8  # for each rule


class ListLimits(NamedTuple):
    """`max_rules` leaves out "everyone else". With `min_lift`, the rules are knock-outs."""

    max_rules: int
    max_conditions: int
    min_weight: float
    min_lift: float | None
    max_declined: float | None


class Ranking(Goal):
    """A list is worth its Gini, with the rules ranked in their order.

    The last two values are each row's weight and its expected bads.
    """

    def worth(self, sums: Floats) -> Floats:
        weights, bads = sums[-2:]
        up_to = weights.cumsum(axis=1)
        total, all_bads = up_to[:, -1], bads.sum(axis=1)
        after_less_before = total[:, None] - 2 * up_to + weights
        return np.asarray((bads * after_less_before).sum(axis=1) / (all_bads * (total - all_bads)))


class KnockOuts(Ranking):
    """Besides its Gini, a list is worth the bads that it takes beyond a rate of `hurdle`.

    The values are each row's size, twice, then its real bads, its weight and its expected bads.
    Each rule's real bad rate must reach `least_rate`.
    """

    def __init__(self, values: Floats, price: float, limits: ListLimits, hurdle: float) -> None:
        size, _, bads = values[:3].sum(axis=1)
        super().__init__(values, price, limits.min_weight, [(limits.max_declined or 1) * size])
        self._least_rate = (limits.min_lift or 0) * bads / size
        self._hurdle = max(hurdle, self._least_rate)

    def faults(self, sums: Floats, rules: Sequence[Conjunction]) -> Floats:
        lifts_too_little = sums[2] < self._least_rate * sums[0]
        return np.asarray(super().faults(sums, rules) + lifts_too_little[:, :-1].sum(axis=1))

    def worth(self, sums: Floats) -> Floats:
        weights, bads = sums[-2:]
        excess = (bads - self._hurdle * weights)[:, :-1].sum(axis=1)
        return np.asarray(excess / bads.sum(axis=1) + super().worth(sums))


class Purity(Goal):
    """With no bad class, a list is worth its information. The later values are the classes'."""

    def worth(self, sums: Floats) -> Floats:
        return np.asarray(-total_entropy(sums[1:].clip(0)).sum(axis=1))


class _Capture(Goal):
    """A list is worth the bads that it takes, less a charge for missing its `share` of the rows.

    The values are each row's share, any costs that should add up to at most 1, and its gain. Hard
    caps would do, but a list that has filled one can no longer be changed one rule at a time.
    """

    def __init__(self, values: Floats, share: float, min_share: float) -> None:
        super().__init__(values, _CAPTURE_PRICE, min_share)
        self._share = share

    def worth(self, sums: Floats) -> Floats:
        taken = sums[:, :, :-1].sum(axis=2)
        misses = (taken[0] / self._share - 1) ** 2 + ((taken[1:-1] - 1).clip(0) ** 2).sum(axis=0)
        return np.asarray(taken[-1] - _STIFFNESS * self._share * misses)


class _Discovery(Goal):
    """One rule is worth the logarithm of its mean score, if its real outcomes rule out chance.

    The values are each row's loans, its wanted loans, its weight and its weighted score.
    """

    def __init__(
        self, values: Floats, min_hits: int, log_choices: Floats, max_conditions: int, among: Mask
    ) -> None:
        loans, _, weight, score = values @ among
        # A mean score that is near 1 already has little room to rise.
        super().__init__(values, _MINING_PRICE * min(1, weight / score - 1), min_hits)
        self._log_choices, self._max_conditions = log_choices, max_conditions
        self._mean, self._prior = score / weight, _SHRINKAGE * min_hits * weight / loans

    def worth(self, sums: Floats) -> Floats:
        weight, score = sums[2:, :, :-1].sum(axis=2)
        return np.asarray(np.log((score + self._prior * self._mean) / (weight + self._prior)))

    def faults(self, sums: Floats, rules: Sequence[Conjunction]) -> Floats:
        """Use the G test, with Bonferroni's correction for all the rules of the same shape."""
        if sums.shape[2] == 1:
            return np.zeros(len(rules))
        loans, wanted = sums[:2]
        wanted = (wanted - [0.5, -0.5]).clip(0, loans)  # the continuity correction
        counts = np.array([loans - wanted, wanted])
        bits = total_entropy(counts.sum(axis=2)) - total_entropy(counts).sum(axis=1)
        log_p = special.log_ndtr(-np.sqrt(2 * math.log(2) * bits.clip(0)))
        # The order of a rule's conditions makes no difference, hence the factorial.
        log_rules = [
            self._log_choices[list(rule)].sum() - math.lgamma(len(rule) + 1) for rule in rules
        ]
        excess = log_p + log_rules - math.log(_FALSE_DISCOVERY_RATE / self._max_conditions)
        return np.asarray(super().faults(sums, rules) + (excess > 0) * (1 + excess / 1000))


def list_menu(data: TrainingSet) -> Menu:
    shares = data.counts_by_row(data.all_rows()) / data.row_weights
    return Menu.of(data, shares[1:] if len(shares) == 2 else shares, is_whole=True)


def find_list(
    data: TrainingSet,
    menu: Menu,
    paths: Sequence[Conjunction],
    limits: ListLimits,
    *,
    n_real: int,
    by_risk: bool,
    seed: int,
) -> list[Conjunction]:
    """Search from a tree's `paths`. Any rows after the first `n_real` are made up."""
    if not menu.features or not limits.max_rules:
        return []
    n_steps = _KNOCKOUT_STEPS if limits.min_lift else _STEPS_PER_RULE * limits.max_rules
    n_steps = max(min(n_steps, _MOST_STEPS, _MOST_ROW_STEPS // len(data.classes)), _FEWEST_STEPS)
    search = RuleSearch(data.features, menu, limits.max_conditions)
    rules = [path[: limits.max_conditions] for path in paths[:-1] if path]
    for goal in _goals(data, limits, n_real, by_risk):
        rules = search.improve(goal, rules, max_rules=limits.max_rules, n_steps=n_steps, seed=seed)
    return rules


def _goals(data: TrainingSet, limits: ListLimits, n_real: int, by_risk: bool) -> list[Goal]:
    """Give the goals to pursue, each from the list that the one before it leaves."""
    weights, counts = data.row_weights, data.counts_by_row(data.all_rows())
    sizes = weights * (np.arange(len(weights)) < n_real)
    if not by_risk:
        return [Purity(np.array([sizes, *counts]), _PURITY_PRICE, limits.min_weight)]
    expected, price = counts[-1], _GINI_PRICE
    if data.soft_labels is None:
        rate = expected.sum() / weights.sum()
        price = _NOISE_PRICE / math.sqrt(data.loans.sum() * rate * (1 - rate))
    if not limits.min_lift:
        return [Ranking(np.array([sizes, weights, expected]), price, limits.min_weight)]

    hurdles = [0.0]
    if limits.max_declined and data.soft_labels is not None:
        # The riskiest loans go first, or broad and weak rules would use up the room under the cap.
        kept = 1 - limits.max_declined
        hurdles.insert(
            0, np.quantile(data.soft_labels, kept, weights=weights, method="inverted_cdf")
        )
    bads = sizes * (data.classes if data.n_classes > 1 else expected / weights)
    values = np.array([sizes, sizes, bads, weights, expected])
    return [KnockOuts(values, price * _KNOCKOUT_PRICE, limits, hurdle) for hurdle in hurdles]


def find_knockouts(
    data: TrainingSet,
    menu: Menu,
    costs: Floats,
    *,
    share: float,
    min_share: float,
    max_rules: int,
    max_conditions: int,
    seed: int,
) -> list[Conjunction]:
    """Find the rules that take most expected bads in about this `share` of the real rows.

    `costs` has the shape (n, real rows). Each should add up to at most 1. Later rows are made up.
    """
    assert data.soft_labels is not None
    weights, chances, n_real = data.row_weights, data.soft_labels, costs.shape[1]
    sizes = weights * (np.arange(len(weights)) < n_real) / weights[:n_real].sum()
    costs = np.pad(costs, ((0, 0), (0, len(weights) - n_real)))
    edge = np.quantile(chances, 1 - share, weights=weights, method="inverted_cdf")
    gains = weights * (chances - edge) / (weights @ chances)
    goal = _Capture(np.array([sizes, *costs, gains]), share, min(min_share, share / 2))
    n_steps = min(_STEPS_PER_KNOCKOUT * max_rules, _MOST_ROW_STEPS // len(weights))
    search = RuleSearch(data.features, menu, max_conditions)
    return search.improve(goal, [], max_rules=max_rules, n_steps=n_steps, seed=seed)


def mine_rules(
    data: TrainingSet,
    is_wanted: Mask,
    scores: Floats,
    *,
    min_hits: int,
    max_conditions: int,
    max_rules: int,
    seed: int,
) -> Iterator[tuple[dict[int, Mask], Mask]]:
    """Yield the rule with the highest mean score, then the best among the rows left, and so on.

    Each comes as the codes that it accepts in each feature, and the rows that it adds.
    """
    menu = Menu.of(data, scores[None], is_whole=False)
    if not menu.features:
        return
    search = RuleSearch(data.features, menu, max_conditions)
    loans, weights = data.loans, data.row_weights
    values = np.array([loans, loans * is_wanted, weights, weights * scores])
    # Levels were sorted by their scores, so any set of them could have been offered.
    log_choices = [
        max(each.n_bins - 1, 1) * math.log(2) if each.kind == "levels" else math.log(size or 1)
        for each, size in zip(data.features, menu.sizes, strict=True)
    ]
    by_condition = np.repeat(log_choices, menu.sizes) + math.log(len(menu.features))
    left = np.ones(len(scores), bool)
    for _ in range(max_rules):
        if loans @ left < 2 * min_hits or not 0 < is_wanted[left].mean() < 1:
            return
        goal = _Discovery(values, min_hits, by_condition, max_conditions, left)
        found = search.improve(
            goal, [()], max_rules=1, n_steps=_MINING_STEPS, seed=seed, among=left
        )
        if not found:
            return
        added = search.matches(found[0]) & left
        yield menu.by_feature(found[0]), added
        left = left & ~added
