"""Chooses the column that splits a node, by C4.5's rule and under the limits on gain and size."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from rulekit.induction.criteria import TOLERANCE
from rulekit.induction.features import TrainingSet
from rulekit.induction.settings import TreeSettings
from rulekit.induction.splits import Split
from rulekit.induction.splitter import SplitCandidates, uses_c45_rules
from rulekit.model.nodes import Stop, Verdict

_AVERAGE_GAIN_SLACK = 0.001
_MANY_LEVELS_SHARE = 0.3  # a column with this many levels per row is kept out of the average gain
# A leaf names the first of these that ruled out one of its columns.
_LIMITS: tuple[Stop, ...] = ("max_conditions", "max_leaf_nodes", "min_gain", "min_gain_ratio")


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
    """The split chosen at a node, its gain and every column's score; or why the node is a leaf."""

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
        scores, builders = self._score_columns(candidates, forced_feature)
        if forced_feature is None:
            winner = self._pick_best(self._rule_out_by_size(scores, path_features, max_branches))
        else:
            winner = next((score for score in scores if score.feature == forced_feature), None)
        if winner is None:
            return SplitChoice(stop=_reason_for_no_split(scores, candidates))
        winner.verdict = "won" if forced_feature is None else "forced"
        build_split, position = builders[winner.feature]
        return SplitChoice(scores, build_split(position), winner.gain)

    def every_split(
        self, candidates: list[SplitCandidates], path_features: frozenset[int]
    ) -> list[tuple[ColumnScore, Split]]:
        """Score the columns as `choose_split` does, and build the split of each."""
        scores, builders = self._score_columns(candidates, forced_feature=None)
        if winner := self._pick_best(self._rule_out_by_size(scores, path_features, math.inf)):
            winner.verdict = "won"
        splits = {feature: build(position) for feature, (build, position) in builders.items()}
        return [(score, splits[score.feature]) for score in scores]

    def _score_columns(
        self, candidates: list[SplitCandidates], forced_feature: int | None
    ) -> tuple[list[ColumnScore], dict[int, tuple[Callable[[int], Split], int]]]:
        """Return the usable columns' scores, in order of feature, and how to build their splits.

        As in C4.5, a multiway column is usable even without gain, and so lowers the average.
        """
        scores, builders = [], {}
        for block in candidates:
            gains = (block.gain - block.penalty).tolist()
            for i in block.allowed.nonzero()[0].tolist():
                feature = block.features[i]
                if gains[i] > TOLERANCE or self._is_multiway[feature] or feature == forced_feature:
                    gain, n_branches = max(gains[i], 0), int(block.n_branches[i])
                    split_information = block.split_information[i]
                    scores.append(ColumnScore(feature, gain, split_information, n_branches))
                    builders[feature] = (block.build_split, i)
        return sorted(scores, key=lambda score: score.feature), builders

    def _rule_out_by_size(
        self, scores: list[ColumnScore], path_features: frozenset[int], max_branches: float
    ) -> list[ColumnScore]:
        """Mark the columns that would make the path or the tree too large, and return the rest."""
        path_is_full = len(path_features) >= (self._settings.max_conditions or math.inf)
        eligible = []
        for score in scores:
            if path_is_full and score.feature not in path_features:
                score.verdict = "max_conditions"
            elif score.n_branches > max_branches:
                score.verdict = "max_leaf_nodes"
            else:
                eligible.append(score)
        return eligible

    def _pick_best(self, scores: list[ColumnScore]) -> ColumnScore | None:
        """Mark the columns that gain too little, and return the best of the rest.

        By C4.5's rule, that is the best gain ratio among the columns of at least average gain.
        Otherwise it is the best gain. The first column wins a tie.
        """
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


def _reason_for_no_split(scores: list[ColumnScore], candidates: list[SplitCandidates]) -> Stop:
    verdicts = {score.verdict for score in scores}
    for limit in _LIMITS:
        if limit in verdicts:
            return limit
    if candidates and not any(block.allowed.any() for block in candidates):
        return "min_samples_leaf"
    return "no_gain"
