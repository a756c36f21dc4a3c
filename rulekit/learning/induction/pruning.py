"""Ways to cut a grown tree back. Each changes the tree in place, and none recurses."""

import math
from collections.abc import Callable, Iterator
from statistics import NormalDist

import numpy as np

from rulekit._utils.values import Floats
from rulekit.learning.induction.criteria import TIE
from rulekit.learning.induction.features import Rows, TrainingSet
from rulekit.learning.induction.growth import Branch
from rulekit.learning.induction.settings import TreeSettings
from rulekit.learning.induction.splits import divide

_COLLAPSE_SLACK = 0.001
_PRUNE_SLACK = 0.1


def keep_best(top: Branch, data: TrainingSet, most_leaves: int) -> None:
    """Keep the subtree of at most `most_leaves` leaves whose splits gain the most in all."""
    # For each branch and number of leaves: the best gain, and the leaves that it gives each child.
    plans: dict[Branch, dict[int, tuple[float, tuple[int, ...]]]] = {}
    for branch in reversed(list(top.walk())):
        plan = {0: (branch.contest.gain * data.steered(branch.mass).sum(), tuple[int, ...]())}
        for child in branch.children:
            before, plan = plan, {}
            for spent, (gain, shares) in before.items():
                for share, (more, _) in plans[child].items():
                    rival = plan.get(spent + share, (-1.0,))[0]
                    if spent + share <= most_leaves and gain + more > rival + TIE:
                        plan[spent + share] = (gain + more, (*shares, share))
        plans[branch] = {1: (0.0, ())} | (plan if branch.children else {})
    allowance = {top: max(plans[top], key=lambda leaves: plans[top][leaves][0])}
    for branch in top.walk():
        if branch.children and allowance[branch] == 1:
            branch.make_leaf("max_leaf_nodes")
        allowance.update(zip(branch.children, plans[branch][allowance[branch]][1], strict=True))


def added_errors(weight: float, errors: float, confidence_factor: float) -> float:
    """How far the upper confidence limit on a leaf's errors lies above those it made."""
    if errors < 1:
        at_zero = weight * (1 - math.pow(confidence_factor, 1 / weight))
        return at_zero + errors * (added_errors(weight, 1, confidence_factor) - at_zero)
    if errors + 0.5 >= weight:
        return max(weight - errors, 0.0)
    z = NormalDist().inv_cdf(1 - confidence_factor)
    rate = (errors + 0.5) / weight
    spread = z * math.sqrt(rate * (1 - rate) / weight + z * z / (4 * weight * weight))
    return weight * (rate + z * z / (2 * weight) + spread) / (1 + z * z / weight) - errors


class Pruner:
    """C4.5's pruning on errors. Class weights say what each error costs."""

    def __init__(self, data: TrainingSet, settings: TreeSettings) -> None:
        self._data = data
        self._settings = settings
        self._fractional = settings.missing == "fractional"

    def collapse(self, top: Branch) -> None:
        """Remove subtrees that make no fewer training errors than their own root."""
        errors = _sum_over_leaves(top, lambda leaf: self._errors(leaf.mass))
        for branch in top.walk():
            if branch.children and errors[branch] >= self._errors(branch.mass) - _COLLAPSE_SLACK:
                branch.make_leaf("pruned")

    def prune_on_estimates(self, top: Branch, rows: Rows) -> None:
        """From the bottom, keep the best of a leaf, the subtree, and its heaviest child."""
        pending = [(top, rows, False)]
        while pending:
            branch, arrived, children_done = pending.pop()
            if not branch.children:
                continue
            if not children_done:
                pending.append((branch, arrived, True))
                pending.extend((child, part, False) for child, part in self._down(branch, arrived))
                continue
            heaviest = max(reversed(branch.children), key=lambda child: round(child.mass.sum(), 6))
            as_leaf = self._estimate(branch.mass)
            as_tree = sum(self._estimate(each.mass) for each in branch.walk() if not each.children)
            raised = math.inf
            if self._settings.subtree_raising:
                raised = sum(
                    self._estimate(self._data.mass(part))
                    for each, part in self._flow(heaviest, arrived)
                    if not each.children
                )
            if as_leaf <= min(as_tree, raised) + _PRUNE_SLACK + TIE:
                branch.make_leaf("pruned")
            elif raised <= as_tree + _PRUNE_SLACK + TIE:
                branch.contest, branch.children = heaviest.contest, heaviest.children
                for each, part in self._flow(branch, arrived):
                    each.mass = self._data.mass(part)
                pending.append((branch, arrived, False))

    def prune_on_holdout(self, top: Branch, held_out: Rows) -> None:
        """From the bottom, remove subtrees that get no more held-out rows right than a leaf."""
        answer = {top: 0}
        as_leaf = {}
        visited = list(self._flow(top, held_out, by_training_shares=True))
        for branch, arrived in visited:
            if branch.mass.any():
                answer[branch] = int(self._data.steered(branch.mass).argmax())
            answer.update(dict.fromkeys(branch.children, answer[branch]))
            as_leaf[branch] = self._data.steered(self._data.mass(arrived))[answer[branch]]
        right = dict(as_leaf)
        for branch, arrived in reversed(visited):
            if branch.children:
                as_tree = sum(right[child] for child in branch.children)
                as_tree += self._stranded(branch, arrived)[answer[branch]]
                if as_leaf[branch] >= as_tree - TIE:
                    branch.make_leaf("pruned")
                right[branch] = max(as_leaf[branch], as_tree)

    def _stranded(self, branch: Branch, rows: Rows) -> Floats:
        """The mass that no child takes, for which the node itself answers."""
        taken = sum(self._data.mass(part) for _, part in self._down(branch, rows, True))
        return self._data.steered(self._data.mass(rows) - taken)

    def _down(
        self, branch: Branch, rows: Rows, by_training_shares: bool = False
    ) -> list[tuple[Branch, Rows]]:
        if not branch.contest.split:
            return []
        sizes = np.array([child.mass.sum() for child in branch.children])
        shares = sizes if by_training_shares else None
        parts = divide(branch.contest.split, self._data, rows, self._fractional, shares)
        return [(child, part.rows) for child, part in zip(branch.children, parts, strict=True)]

    def _flow(
        self, top: Branch, rows: Rows, by_training_shares: bool = False
    ) -> Iterator[tuple[Branch, Rows]]:
        """Every branch with the rows that reach it, parents first."""
        pending = [(top, rows)]
        while pending:
            branch, arrived = pending.pop()
            yield branch, arrived
            pending.extend(self._down(branch, arrived, by_training_shares))

    def _errors(self, mass: Floats) -> float:
        steered = self._data.steered(mass)
        return float(steered.sum() - steered.max())

    def _estimate(self, mass: Floats) -> float:
        weight, errors = float(self._data.steered(mass).sum()), self._errors(mass)
        if weight < TIE:
            return 0.0
        return errors + added_errors(weight, errors, self._settings.confidence_factor)


def _sum_over_leaves(top: Branch, measure: Callable[[Branch], float]) -> dict[Branch, float]:
    sums: dict[Branch, float] = {}
    for branch in reversed(list(top.walk())):
        sums[branch] = sum(sums[c] for c in branch.children) if branch.children else measure(branch)
    return sums
