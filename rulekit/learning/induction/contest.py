"""Which column splits a node: C4.5's rule, under the limits on gain and size."""

from collections.abc import Callable
from dataclasses import dataclass, field

from rulekit.learning.induction.criteria import TIE
from rulekit.learning.induction.features import TrainingSet
from rulekit.learning.induction.search import Offers
from rulekit.learning.induction.settings import TreeSettings
from rulekit.learning.induction.splits import Split
from rulekit.nodes import Stop, Verdict

_AVERAGE_SLACK = 0.001
_WIDE_SHARE = 0.3  # a column with this many levels per training row is kept out of the average
_LIMITS: tuple[Stop, ...] = ("max_conditions", "max_leaf_nodes", "min_gain", "min_gain_ratio")


@dataclass(slots=True)
class Entry:
    """A usable column's best split."""

    feature: int
    gain: float
    split_information: float
    n_branches: int
    verdict: Verdict = "lost"

    @property
    def ratio(self) -> float:
        return self.gain / self.split_information if self.split_information > TIE else 0.0


@dataclass
class Contest:
    """Either `split` and its `gain`, or why there is none."""

    entries: list[Entry] = field(default_factory=list)
    split: Split | None = None
    gain: float = 0.0
    stop: Stop | None = None


class Judge:
    def __init__(self, data: TrainingSet, settings: TreeSettings, total: float) -> None:
        self._settings = settings
        self._by_ratio = settings.criterion == "gain_ratio" and data.chances is None
        multiway = settings.categorical_split == "multiway"
        self._divides_by_level = [multiway and each.kind == "levels" for each in data.features]
        wide = [
            by_level and each.n_bins >= _WIDE_SHARE * total - TIE
            for by_level, each in zip(self._divides_by_level, data.features, strict=True)
        ]
        self._in_average = [all(wide) or not each for each in wide]

    def hold(
        self, offers: list[Offers], used: frozenset[int], room: float, forced: int | None = None
    ) -> Contest:
        """`used` are the columns on the path here, and `room` is the most branches that fit."""
        entries, builders = self._entries(offers, forced)
        if forced is not None:
            winner = next((each for each in entries if each.feature == forced), None)
        else:
            winner = self._choose(entries, used, room)
        if winner is None:
            verdicts = {each.verdict for each in entries}
            possible = any(each.allowed.any() for each in offers)
            otherwise: Stop = "no_gain" if possible or not offers else "min_samples_leaf"
            return Contest(stop=next((each for each in _LIMITS if each in verdicts), otherwise))
        winner.verdict = "won" if forced is None else "forced"
        build, position = builders[winner.feature]
        return Contest(entries, build(position), winner.gain)

    def _entries(
        self, offers: list[Offers], forced: int | None
    ) -> tuple[list[Entry], dict[int, tuple[Callable[[int], Split], int]]]:
        entries, builders = [], {}
        for block in offers:
            gains, informations = (block.gain - block.charge).tolist(), block.split_information
            for i in block.allowed.nonzero()[0].tolist():
                feature = block.features[i]
                if gains[i] > TIE or self._divides_by_level[feature] or feature == forced:
                    branches = int(block.n_branches[i])
                    entries.append(Entry(feature, max(gains[i], 0), informations[i], branches))
                    builders[feature] = (block.split, i)
        return sorted(entries, key=lambda entry: entry.feature), builders

    def _choose(self, entries: list[Entry], used: frozenset[int], room: float) -> Entry | None:
        settings = self._settings
        path_is_full = len(used) == settings.max_conditions
        for entry in entries:
            if path_is_full and entry.feature not in used:
                entry.verdict = "max_conditions"
            elif entry.n_branches > room:
                entry.verdict = "max_leaf_nodes"
        running = [each for each in entries if each.verdict == "lost"]
        by_ratio = self._by_ratio
        gains = [each.gain for each in running if self._in_average[each.feature]]
        if by_ratio and not gains:
            return None
        least = sum(gains) / len(gains) - _AVERAGE_SLACK if by_ratio else 0.0
        winner, best = None, 0.0
        for entry in running:
            score = entry.ratio if by_ratio else entry.gain
            if entry.gain < least:
                entry.verdict = "below_average"
            elif entry.gain < settings.min_gain - TIE:
                entry.verdict = "min_gain"
            elif entry.ratio < settings.min_gain_ratio - TIE:
                entry.verdict = "min_gain_ratio"
            elif score > best + TIE:
                winner, best = entry, score
        return winner
