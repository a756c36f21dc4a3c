"""Finds each column's best split at a node, and chooses among those by C4.5's rule.

`Splitter` scores a whole block of columns at a time, and `SplitChooser` gives the verdicts.

A binary split is a cut after some *position* in some *arrangement* of the column's values. For an
ordered column, the arrangements are the ways to put the reserved codes (the blank and the special
codes) on either side. For unordered levels, they are the orders in which the levels are lined up.

Under the credit preset, a cut is a round number unless a finer one is better beyond chance, and
blanks take the riskier branch unless they are known to be safe. `Feature` has the marks for both.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from rulekit._utils.thresholds import midpoint, roundness
from rulekit._utils.values import Floats, Indices, Mask
from rulekit.induction.criteria import TOLERANCE, entropy, total_entropy, total_gini
from rulekit.induction.features import BLANK, Feature
from rulekit.induction.histograms import ColumnCounts
from rulekit.induction.rows import UNPLACED, Split, TrainingSet
from rulekit.model.nodes import Stop, Verdict
from rulekit.settings import TreeSettings

# C4.5 asks each side of a numeric cut for a tenth of the known rows per class, up to 25 rows.
_SIDE_SHARE = 0.1
_SIDE_CAP = 25
_BITS_PER_LEVEL = 0.7  # the penalty for choosing a grouping, as log2(cuts) is for choosing a cut
_PRIOR_ROWS = 5  # pulls a rare level towards the middle of the order
# The log-likelihood, in bits, by which a fine cut must beat a round one: a 5% chi-squared test.
_BITS_BEYOND_CHANCE = 3.84 / 2 / math.log(2)

_AVERAGE_GAIN_SLACK = 0.001
_MANY_LEVELS_SHARE = 0.3  # a column with this many levels per row is kept out of the average gain
# A leaf names the first of these that ruled out one of its columns.
_LIMITS: tuple[Stop, ...] = ("max_conditions", "max_leaf_nodes", "min_gain", "min_gain_ratio")


@dataclass(frozen=True)
class SplitCandidates:
    """The best split of each of some columns. Every array has shape (columns,).

    `gain` is net of the penalty that a column pays for having many splits to choose from.
    `build_split(i)` builds the split of the i-th column, which only a winner needs.
    """

    features: list[int]
    allowed: Mask
    gain: Floats
    split_information: Floats
    n_branches: Indices
    build_split: Callable[[int], Split]


class _Cuts(NamedTuple):
    """Every binary split of some columns.

    `left` has the counts left of each cut, with shape (classes, columns, arrangements, positions),
    and `can_cut` broadcasts to its last three axes. `total` has the counts of both sides together,
    with shape (classes, columns), and `min_side` the weight that each side needs in each column.
    """

    left: Floats
    total: Floats
    can_cut: Mask
    min_side: Floats
    build_split: Callable[[int, int, int], Split]  # of a column, an arrangement and a position


def uses_c45_rules(data: TrainingSet, settings: TreeSettings) -> bool:
    """Tell whether the gain ratio and C4.5's penalties apply.

    They guard against noise, which soft labels do not have.
    """
    return settings.criterion == "gain_ratio" and data.soft_labels is None


class Splitter:
    """Scores the splits of the node whose class counts are `node_counts`."""

    def __init__(
        self, data: TrainingSet, settings: TreeSettings, min_leaf_weight: float, node_counts: Floats
    ) -> None:
        self._data = data
        self._settings = settings
        self._min_leaf_weight = min_leaf_weight
        self._node_counts = node_counts
        self._node_weight = max(float(data.class_weighted(node_counts).sum()), TOLERANCE)
        self._uses_c45_rules = uses_c45_rules(data, settings)
        by_criterion = total_gini if settings.criterion == "gini" else total_entropy
        self._impurity = data.impurity or by_criterion

    def find_candidates(self, columns: ColumnCounts) -> SplitCandidates:
        features = [self._data.features[index] for index in columns.features]
        # Blanks that a column does not place count towards no branch.
        reserved = columns.reserved.copy()
        reserved[:, :, BLANK] *= [feature.places_blanks for feature in features]
        if features[0].kind != "levels":
            return self._threshold_candidates(columns, reserved)
        level_counts = np.concatenate([reserved, columns.counts], axis=-1)
        if self._settings.categorical_split == "binary":
            return self._grouping_candidates(columns, level_counts)
        return self._multiway_candidates(columns.features, level_counts)

    def _threshold_candidates(self, columns: ColumnCounts, reserved: Floats) -> SplitCandidates:
        """Cut the ordered values in two, with each reserved code on the side that gains more."""
        cumulative = np.cumsum(columns.counts, axis=-1)
        doubted = self._doubted_blanks(columns.features, reserved)
        goes_left = self._arrange_reserved(reserved, doubted)
        total = cumulative[..., -1] + reserved.sum(-1)
        left = cumulative[:, :, None, :]
        if reserved.any():
            # The axes are class (k), column (c), arrangement (a) and reserved code (r).
            left = left + np.einsum("kcr,car->kca", reserved, goes_left)[..., None]

        can_cut = columns.can_cut_after[:, None, :]
        if columns.is_round is not None:
            # A round number may lie among bins that are empty at this node.
            can_cut = np.logical_or.accumulate(can_cut, axis=-1)
        signs = np.array([self._data.features[index].monotone for index in columns.features])
        if signs.any():
            # A cut that only sets the reserved codes apart has no direction to constrain.
            has_values_above = (cumulative[..., -1:] - cumulative).sum(0)[:, None, :] > TOLERANCE
            goes_against = _rise(left, total) * signs[:, None, None] < 0
            can_cut = can_cut & ~(has_values_above & goes_against)
        has_no_values = columns.can_cut_after.sum(axis=1) == 0
        if has_no_values.any():
            # Only reserved codes can be divided here. Any number goes left, so the riskiest do too.
            riskiest_go_left = np.arange(goes_left.shape[1]) > reserved.shape[-1]
            can_cut = can_cut | (has_no_values[:, None] & riskiest_go_left)[..., None]
        if doubted.any():
            can_cut = can_cut & ~_favours_blanks(doubted, goes_left[..., BLANK], left, total)

        def build_split(i: int, arrangement: int, position: int) -> Split:
            is_present = reserved[:, i].any(0)
            branch_of_code = np.where(is_present, ~goes_left[i, arrangement], UNPLACED)
            return self._threshold_split(columns, i, position, branch_of_code)

        min_side = np.full(len(signs), self._min_leaf_weight, float)
        if self._uses_c45_rules:
            n_classes = max(self._data.n_classes, self._data.declared_classes)
            c45_minimum = np.minimum(_SIDE_SHARE * total.sum(0) / n_classes, _SIDE_CAP)
            min_side = np.maximum(min_side, c45_minimum)
        cuts = _Cuts(left, total, can_cut, min_side, build_split)
        return self._best_cuts(
            columns, cuts, lambda n_cuts: np.log2(np.where(has_no_values, 1, n_cuts.clip(1)))
        )

    def _doubted_blanks(self, indices: list[int], counts: Floats) -> Floats:
        """Count the blanks that may not take a safer branch, with shape (classes, columns)."""
        return counts[..., BLANK] * [self._data.features[index].doubts_blanks for index in indices]

    def _arrange_reserved(self, reserved: Floats, doubted: Floats) -> Mask:
        """Return which reserved codes go left, with shape (columns, arrangements, reserved codes).

        As with levels, only codes that are neighbours in risk need to be tried together.
        """
        _, n_columns, n_reserved = reserved.shape
        if not reserved.any():
            return np.zeros((n_columns, 1, n_reserved), bool)
        rank = np.argsort(self._order_by_share(reserved, -1, doubted), axis=-1)[:, None, :]
        safest_go_left = rank < np.arange(n_reserved + 1)[:, None]
        riskiest_go_left = ~safest_go_left[:, 1:-1]  # "none" and "all" are already there
        return np.concatenate([safest_go_left, riskiest_go_left], axis=1)

    def _threshold_split(
        self, columns: ColumnCounts, i: int, position: int, branch_of_code: Indices
    ) -> Split:
        """Build the split of the i-th column, in the gap between values at `position`."""
        index = columns.features[i]
        feature = self._data.features[index]
        later_values = np.flatnonzero(columns.can_cut_after[i, position + 1 :])
        if not len(later_values):
            # Every number goes left, and only reserved codes go right.
            return Split(index, branch_of_code, cut=feature.n_codes - 1)

        next_position = position + 1 + later_values[0]
        position = int(np.flatnonzero(columns.can_cut_after[i, : position + 1])[-1])
        bin_below, bin_above = columns.codes[i, [position, next_position]] - feature.first_bin
        last_left_bin = _edge_in_gap(feature, bin_below, bin_above)
        if feature.values is None:
            threshold = np.inf
        elif feature.kind == "exact":
            threshold = midpoint(feature.values[bin_below], feature.values[bin_above])
            last_left_bin = int(np.searchsorted(feature.values, threshold, "right")) - 1
        else:
            threshold = float(feature.values[last_left_bin])
        cut = last_left_bin + feature.first_bin
        return Split(index, branch_of_code, cut=cut, threshold=threshold)

    def _grouping_candidates(self, columns: ColumnCounts, level_counts: Floats) -> SplitCandidates:
        """Order the levels by one class's share and cut them in two, for each class in turn.

        `level_counts` has shape (classes, columns, codes). With two classes, one order is enough.
        """
        indices, n_classes = columns.features, len(level_counts)
        classes = range(n_classes) if n_classes > 2 else [-1]
        doubted = self._doubted_blanks(indices, level_counts)
        orders = np.stack([self._order_by_share(level_counts, k, doubted) for k in classes], axis=1)
        ordered_counts = np.take_along_axis(level_counts[:, :, None, :], orders[None], axis=-1)
        left, total = np.cumsum(ordered_counts, -1), level_counts.sum(-1)
        can_cut = ordered_counts.sum(0) > 0
        if doubted.any():
            can_cut &= ~_favours_blanks(doubted, np.zeros((len(indices), 1), bool), left, total)
        is_present = level_counts.sum(0) > 0

        def build_split(i: int, arrangement: int, position: int) -> Split:
            goes_right = np.argsort(orders[i, arrangement]) > position
            branch_of_code = np.where(is_present[i], goes_right, UNPLACED)
            n_codes = self._data.features[indices[i]].n_codes
            return Split(indices[i], branch_of_code[:n_codes])

        # Two levels have one grouping, so there is no choice to pay for.
        n_levels = is_present.sum(-1)
        penalty_bits = _BITS_PER_LEVEL * (n_levels - 1) * (n_levels > 2)
        cuts = _Cuts(
            left, total, can_cut, np.full(len(indices), self._min_leaf_weight), build_split
        )
        return self._best_cuts(columns, cuts, lambda _n_cuts: penalty_bits)

    def _multiway_candidates(self, indices: list[int], level_counts: Floats) -> SplitCandidates:
        """Give each level a branch, and the blanks a last one where the column places them."""
        features = [self._data.features[index] for index in indices]
        weighted = self._data.class_weighted(level_counts)
        decrease = self._impurity(weighted.sum(-1)) - self._impurity(weighted).sum(-1)
        n_branches = np.array([feature.n_bins + int(feature.places_blanks) for feature in features])

        def build_split(i: int) -> Split:
            n_levels = features[i].n_bins
            blank_branch = n_levels if features[i].places_blanks else UNPLACED
            branch_of_code = np.array([blank_branch, *range(n_levels)])
            return Split(indices[i], branch_of_code, n_branches=int(n_branches[i]))

        is_large_enough = level_counts.sum(0) >= self._min_leaf_weight - TOLERANCE
        return SplitCandidates(
            features=indices,
            allowed=is_large_enough.sum(-1) >= 2,
            gain=np.maximum(decrease, 0) / self._node_weight,
            split_information=self._split_information(weighted.sum(0).T),
            n_branches=n_branches,
            build_split=build_split,
        )

    def _best_cuts(
        self, columns: ColumnCounts, cuts: _Cuts, penalty_bits: Callable[[Indices], Floats]
    ) -> SplitCandidates:
        """Find each column's cut of least impurity or, if it has round cuts, one of those.

        `penalty_bits` gives what each column pays, from the number of cuts that it was allowed.
        """
        left, total, can_cut, min_side, build_split = cuts
        weighted = self._data.class_weighted
        right = total[..., None, None] - left
        minimum = min_side[:, None, None] - TOLERANCE
        allowed = can_cut & (left.sum(0) >= minimum) & (right.sum(0) >= minimum)
        impurity = self._impurity(weighted(left))
        impurity += self._impurity(weighted(right))
        impurity[~allowed] = np.inf
        by_position, each = impurity.min(axis=1), np.arange(len(impurity))

        def sides_at(position: Indices) -> tuple[Indices, Floats]:
            """Give the best arrangements, and their counts as (classes, sides, columns)."""
            arrangement = impurity[each, :, position].argmin(axis=1)
            sides = [side[:, each, arrangement, position] for side in (left, right)]
            return arrangement, np.stack(sides, axis=1)

        position, is_cut = self._lowest(by_position), allowed.any(axis=1)
        if columns.is_round is not None:
            of_round = np.where(columns.is_round, by_position, np.inf)
            rounded = self._lowest(of_round)
            bits = [total_entropy(sides_at(cut)[1]).sum(0) for cut in (rounded, position)]
            is_finer = (bits[0] - bits[1]) * self._data.loans_per_weight > _BITS_BEYOND_CHANCE
            position = np.where(is_finer | np.isinf(of_round[each, rounded]), position, rounded)
            is_cut &= columns.can_cut_after
        arrangement, sides = sides_at(position)
        decrease = self._impurity(weighted(total)) - by_position[each, position]
        n_cuts = np.count_nonzero(is_cut, axis=1)
        penalty = penalty_bits(n_cuts) / self._node_weight if self._uses_c45_rules else 0
        return SplitCandidates(
            features=columns.features,
            allowed=n_cuts > 0,
            gain=np.maximum(decrease, 0) / self._node_weight - penalty,
            split_information=self._split_information(weighted(sides).sum(0)),
            n_branches=np.full(len(n_cuts), 2),
            build_split=lambda i: build_split(i, arrangement[i], int(position[i])),
        )

    def _lowest(self, impurity: Floats) -> Indices:
        """Give each column's position of least impurity. The lowest position wins a tie."""
        least = impurity.min(axis=1, keepdims=True)
        position: Indices = (impurity <= least + TOLERANCE * self._node_weight).argmax(axis=1)
        return position

    def _order_by_share(self, counts: Floats, of_class: int, doubted: Floats) -> Indices:
        """Order each column's codes by one class's share, smoothed towards the node's share.

        Blanks that are `doubted` come last, with the riskiest.
        """
        prior_rows = _PRIOR_ROWS if self._uses_c45_rules else TOLERANCE
        node_share = self._node_counts[of_class] / self._node_counts.sum()
        smoothed = (counts[of_class] + prior_rows * node_share) / (counts.sum(0) + prior_rows)
        smoothed[doubted.any(axis=0), BLANK] = np.inf
        return np.argsort(smoothed, axis=-1, kind="stable")

    def _split_information(self, branch_weights: Floats) -> Floats:
        """Return the entropy of weights of shape (branches, columns).

        The unplaced rows count as one more branch.
        """
        unplaced = np.maximum(self._node_weight - branch_weights.sum(0), 0)
        return entropy(np.vstack([branch_weights, unplaced]))


def _edge_in_gap(feature: Feature, bin_below: int, bin_above: int) -> int:
    """Choose among the edges between two bins: the middle one or, if that matters, the roundest."""
    middle = int(bin_below + bin_above - 1) // 2
    is_round, edges = feature.is_round, feature.values
    if is_round is None or edges is None or bin_above - bin_below == 1:
        return middle
    return max(
        range(bin_below, bin_above),
        key=lambda edge: (is_round[edge], roundness(float(edges[edge])), -abs(edge - middle)),
    )


def _rise(left: Floats, total: Floats) -> Floats:
    """Give what has the sign of the last class's share on the right, less that on the left."""
    total = total[..., None, None]
    rise: Floats = total[-1] * left.sum(0) - left[-1] * total.sum(0)
    return rise


def _favours_blanks(blanks: Floats, go_left: Mask, left: Floats, total: Floats) -> Mask:
    """Mark the cuts where the blanks' branch is the safer, with the blanks or without them.

    Bad blanks could otherwise make the branch of the best values look like the riskier one.
    `blanks` has shape (classes, columns), and `go_left` (columns, arrangements).
    """
    signs = (np.where(go_left, -1, 1) * (blanks.sum(0) > 0)[:, None])[..., None]
    known_left = left - (blanks[..., None] * go_left)[..., None]
    least_rise = np.minimum(_rise(left, total) * signs, _rise(known_left, total - blanks) * signs)
    favours: Mask = least_rise < -TOLERANCE * total.sum(0)[:, None, None]
    return favours


@dataclass(slots=True)
class ColumnScore:
    """How good one usable column's best split is, and why it was or was not chosen."""

    feature: int
    gain: float  # net of the penalty
    split_information: float
    n_branches: int
    verdict: Verdict = "lost"

    @property
    def gain_ratio(self) -> float:
        return self.gain / self.split_information if self.split_information > TOLERANCE else 0.0


@dataclass
class SplitChoice:
    """The columns' scores at a node, and the chosen split with its gain or why there is none."""

    scores: list[ColumnScore] = field(default_factory=list)
    split: Split | None = None
    gain: float = 0.0
    stop: Stop | None = None


class SplitChooser:
    """Compares the columns' best splits at each node of one tree."""

    def __init__(self, data: TrainingSet, settings: TreeSettings, total_weight: float) -> None:
        self._settings = settings
        self._by_ratio = uses_c45_rules(data, settings)
        self._is_multiway = [
            settings.categorical_split == "multiway" and feature.kind == "levels"
            for feature in data.features
        ]
        has_many_levels = [
            is_multiway and feature.n_bins >= _MANY_LEVELS_SHARE * total_weight - TOLERANCE
            for is_multiway, feature in zip(self._is_multiway, data.features, strict=True)
        ]
        all_have_many = all(has_many_levels)
        self._is_in_average = [all_have_many or not has_many for has_many in has_many_levels]

    def choose_split(
        self,
        candidates: list[SplitCandidates],
        path_features: frozenset[int],
        max_branches: float,
        forced_feature: int | None = None,
    ) -> SplitChoice:
        """Choose among the candidates, or take the split of `forced_feature` whatever it gains.

        `path_features` are the columns tested on the way to this node, and `max_branches` is the
        most that still fit in the tree.
        """
        scores = self._score_columns(candidates, forced_feature)
        if forced_feature is None:
            winner = self._pick_best(scores, path_features, max_branches)
        else:
            winner = next((score for score in scores if score.feature == forced_feature), None)
        if winner is None:
            return SplitChoice(scores, stop=_reason_for_no_split(scores, candidates))
        winner.verdict = "won" if forced_feature is None else "forced"
        return SplitChoice(scores, split_of(candidates, winner.feature), winner.gain)

    def _score_columns(
        self, candidates: list[SplitCandidates], forced_feature: int | None
    ) -> list[ColumnScore]:
        """Return the usable columns' scores, in order of feature.

        As in C4.5, a multiway column is usable even without gain, and so lowers the average.
        """
        scores = []
        for block in candidates:
            gains, informations = block.gain.tolist(), block.split_information.tolist()
            for i in block.allowed.nonzero()[0].tolist():
                feature = block.features[i]
                if gains[i] > TOLERANCE or self._is_multiway[feature] or feature == forced_feature:
                    gain, n_branches = max(gains[i], 0), int(block.n_branches[i])
                    scores.append(ColumnScore(feature, gain, informations[i], n_branches))
        return sorted(scores, key=lambda score: score.feature)

    def _pick_best(
        self, scores: list[ColumnScore], path_features: frozenset[int], max_branches: float
    ) -> ColumnScore | None:
        """Mark the columns that break a limit or gain too little, and return the best of the rest.

        By C4.5's rule, that is the best gain ratio among the columns of at least average gain.
        Otherwise it is the best gain. The first column wins a tie.
        """
        path_is_full = len(path_features) >= (self._settings.max_conditions or math.inf)
        for score in scores:
            if path_is_full and score.feature not in path_features:
                score.verdict = "max_conditions"
            elif score.n_branches > max_branches:
                score.verdict = "max_leaf_nodes"
        scores = [score for score in scores if score.verdict == "lost"]

        required_gain = 0.0
        if self._by_ratio:
            gains = [score.gain for score in scores if self._is_in_average[score.feature]]
            if not gains:
                return None
            required_gain = sum(gains) / len(gains) - _AVERAGE_GAIN_SLACK

        winner, best_value = None, 0.0
        for score in scores:
            value = score.gain_ratio if self._by_ratio else score.gain
            if score.gain < required_gain:
                score.verdict = "below_average"
            elif score.gain < self._settings.min_gain - TOLERANCE:
                score.verdict = "min_gain"
            elif score.gain_ratio < self._settings.min_gain_ratio - TOLERANCE:
                score.verdict = "min_gain_ratio"
            elif value > best_value + TOLERANCE:
                winner, best_value = score, value
        return winner


def split_of(candidates: list[SplitCandidates], feature: int) -> Split:
    block = next(block for block in candidates if feature in block.features)
    return block.build_split(block.features.index(feature))


def _reason_for_no_split(scores: list[ColumnScore], candidates: list[SplitCandidates]) -> Stop:
    verdicts = {score.verdict for score in scores}
    for limit in _LIMITS:
        if limit in verdicts:
            return limit
    if candidates and not any(block.allowed.any() for block in candidates):
        return "min_samples_leaf"
    return "no_gain"
