"""Each column's best split at one node, for a block of columns at a time."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from rulekit._utils.thresholds import midpoint
from rulekit._utils.values import Floats, Indices, Mask
from rulekit.learning.induction.criteria import TIE, entropy, total_impurity
from rulekit.learning.induction.features import BLANK, TrainingSet
from rulekit.learning.induction.settings import TreeSettings
from rulekit.learning.induction.splits import UNPLACED, Split
from rulekit.learning.induction.tallies import Tally

_MOST_SIDE_FLOOR = 25  # C4.5's cap on the rows that it asks of each side of a numeric cut
_BITS_PER_LEVEL = 0.7  # the charge for choosing a grouping, as log2(cuts) is for choosing a cut
_PRIOR_ROWS = 5  # pulls a rare level towards the middle of the order


@dataclass(frozen=True)
class Offers:
    """One entry per column. `split(i)` builds the i-th split, which only the winner needs."""

    features: list[int]
    allowed: Mask
    gain: Floats
    charge: Floats
    split_information: Floats
    n_branches: Indices
    split: Callable[[int], Split]


@dataclass(frozen=True)
class _Best:
    """Each column's best way in two: a position, and which placing of the loose groups."""

    position: Indices
    placing: Indices
    n_cuts: Indices
    gain: Floats
    split_information: Floats


class Search:
    """Scores splits at the node whose class weights are `mass`."""

    def __init__(
        self, data: TrainingSet, settings: TreeSettings, floor: float, mass: Floats
    ) -> None:
        self._data = data
        self._settings = settings
        self._floor = floor
        self._mass = mass
        self._weight = max(float(data.steered(mass).sum()), TIE)
        # Charges for the search guard against noise, which chances do not have.
        self._is_c45 = settings.criterion == "gain_ratio" and data.chances is None

    def offers(self, tally: Tally) -> Offers:
        members = [self._data.features[each] for each in tally.features]
        low = tally.low.copy()
        low[:, :, BLANK] *= [member.places_blanks for member in members]
        if members[0].kind != "levels":
            return self._cuts(tally, low)
        levels = np.concatenate([low, tally.mass], axis=-1)
        if self._settings.categorical_split == "binary":
            return self._groupings(tally.features, levels)
        return self._multiway(tally.features, levels)

    def _cuts(self, tally: Tally, loose: Floats) -> Offers:
        """Cut the ordered values, with the blank and each special code on the better side."""
        running = np.cumsum(tally.mass, axis=-1)
        sides = self._placings(loose)
        placed = running[..., -1] + loose.sum(-1)
        left = running[:, :, None, :]
        if loose.any():
            left = left + np.einsum("kcg,cog->kco", loose, sides)[..., None]
        floor = np.full(len(tally.features), self._floor, float)
        if self._is_c45:
            classes = max(self._data.n_classes, self._data.declared_classes)
            floor = np.maximum(floor, np.minimum(0.1 * placed.sum(0) / classes, _MOST_SIDE_FLOOR))
        possible = tally.ends_run[:, None, :]
        signs = np.array([self._data.features[each].monotone for each in tally.features])
        if signs.any():
            parts_numbers = (running[..., -1:] - running).sum(0)[:, None, :] > TIE
            possible = possible & ~(parts_numbers & _against(signs, left, placed))
        best = self._best(left, placed, possible, floor)

        def split(i: int) -> Split:
            table = np.where(loose[:, i].any(0), ~sides[i, best.placing[i]], UNPLACED)
            return self._cut(tally, i, int(best.position[i]), table)

        return self._in_two(tally.features, best, np.log2(np.maximum(best.n_cuts, 1)), split)

    def _placings(self, loose: Floats) -> Mask:
        """(columns, placings, groups): which loose groups join the lower side.

        As with levels, only groups that are neighbours in risk need to be tried together.
        """
        n_groups = loose.shape[-1]
        if not loose.any():
            return np.zeros((loose.shape[1], 1, n_groups), bool)
        rank = np.argsort(self._order(loose, -1), axis=-1)[:, None, :]
        lowest = rank < np.arange(n_groups + 1)[:, None]
        return np.concatenate([lowest, ~lowest[:, 1:-1]], axis=1)

    def _cut(self, tally: Tally, i: int, position: int, table: Indices) -> Split:
        index = tally.features[i]
        feature = self._data.features[index]
        later = np.flatnonzero(tally.ends_run[i, position + 1 :])
        if not len(later):
            return Split(index, table, cut=feature.n_codes - 1)
        below, above = tally.codes[i, [position, position + 1 + later[0]]] - feature.first_bin
        last_bin, threshold = (below + above - 1) // 2, np.inf
        if feature.values is not None and feature.kind == "exact":
            threshold = midpoint(feature.values[below], feature.values[above])
            last_bin = np.searchsorted(feature.values, threshold, "right") - 1
        elif feature.values is not None:
            threshold = float(feature.values[last_bin])
        return Split(index, table, cut=int(last_bin) + feature.first_bin, threshold=threshold)

    def _groupings(self, features: list[int], levels: Floats) -> Offers:
        """Order the levels by one class's share and cut them in two, for each class in turn."""
        n_classes = len(levels)
        classes = range(n_classes) if n_classes > 2 else [-1]
        orders = np.stack([self._order(levels, each) for each in classes], axis=1)
        lined_up = np.take_along_axis(levels[:, :, None, :], orders[None], axis=-1)
        floor = np.full(len(features), self._floor)
        best = self._best(np.cumsum(lined_up, -1), levels.sum(-1), lined_up.sum(0) > 0, floor)
        seen = levels.sum(0) > 0

        def split(i: int) -> Split:
            second = np.argsort(orders[i, best.placing[i]]) > best.position[i]
            table = np.where(seen[i], second, UNPLACED)
            return Split(features[i], table[: self._data.features[features[i]].n_codes])

        # Two levels have one grouping, so there is no choice to pay for.
        n_levels = seen.sum(-1)
        return self._in_two(
            features, best, _BITS_PER_LEVEL * (n_levels - 1) * (n_levels > 2), split
        )

    def _multiway(self, features: list[int], levels: Floats) -> Offers:
        members = [self._data.features[each] for each in features]
        steered = self._data.steered(levels)
        fall = self._impurity(steered.sum(-1)) - self._impurity(steered).sum(-1)
        n_branches = np.array([each.n_bins + each.places_blanks for each in members])

        def split(i: int) -> Split:
            blank = members[i].n_bins if members[i].places_blanks else UNPLACED
            table = np.array([blank, *range(members[i].n_bins)])
            return Split(features[i], table, int(n_branches[i]))

        allowed = (levels.sum(0) >= self._floor - TIE).sum(-1) >= 2
        gain = np.maximum(fall, 0) / self._weight
        information = self._split_information(steered.sum(0).T)
        return Offers(features, allowed, gain, np.zeros(len(gain)), information, n_branches, split)

    def _best(self, left: Floats, placed: Floats, possible: Mask, floor: Floats) -> _Best:
        """`left` is (classes, columns, placings, positions), and `placed` is both sides' mass."""
        right = placed[..., None, None] - left
        least = floor[:, None, None] - TIE
        allowed = possible & (left.sum(0) >= least) & (right.sum(0) >= least)
        left, right, placed = (self._data.steered(each) for each in (left, right, placed))
        remaining = self._impurity(left)
        remaining += self._impurity(right)
        remaining[~allowed] = np.inf
        by_position = remaining.min(axis=1)
        tied = by_position <= by_position.min(axis=1, keepdims=True) + TIE * self._weight
        columns, position = np.arange(len(floor)), tied.argmax(axis=1)
        placing = remaining[columns, :, position].argmin(axis=1)
        fall = self._impurity(placed) - by_position[columns, position]
        sizes = np.array([side[:, columns, placing, position].sum(0) for side in (left, right)])
        n_cuts = np.count_nonzero(allowed.any(axis=1), axis=1)
        gain = np.maximum(fall, 0) / self._weight
        return _Best(position, placing, n_cuts, gain, self._split_information(sizes))

    def _in_two(
        self, features: list[int], best: _Best, bits: Floats, split: Callable[[int], Split]
    ) -> Offers:
        charge = bits * self._is_c45 / self._weight
        two = np.full(len(features), 2)
        return Offers(
            features, best.n_cuts > 0, best.gain, charge, best.split_information, two, split
        )

    def _order(self, groups: Floats, of_class: int) -> Indices:
        prior = _PRIOR_ROWS if self._is_c45 else TIE
        share = self._mass[of_class] / self._mass.sum()
        smoothed = (groups[of_class] + prior * share) / (groups.sum(0) + prior)
        return np.argsort(smoothed, axis=-1, kind="stable")

    def _impurity(self, mass: Floats) -> Floats:
        if self._data.impurity:
            return self._data.impurity(mass)
        return total_impurity(self._settings.criterion, mass)

    def _split_information(self, sizes: Floats) -> Floats:
        """`sizes` is (branches, columns); the unplaced rows count as one more branch."""
        unplaced = np.maximum(self._weight - sizes.sum(0), 0)
        return entropy(np.vstack([sizes, unplaced]))


def _against(signs: Indices, left: Floats, placed: Floats) -> Mask:
    """Where the last class's share moves from left to right against a column's sign."""
    whole = placed[..., None, None]
    rise = whole[-1] * left.sum(0) - left[-1] * whole.sum(0)
    wrong: Mask = rise * signs[:, None, None] < 0
    return wrong
