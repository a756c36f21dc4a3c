"""Finds short rules one after another, each among the rows that those before it leave.

A beam search adds up to three conditions. It ranks rules by the mean of the rows' *scores*, which
may be smoothed by a guide, and keeps only those whose true outcomes rule out chance, given how
many rules of their length it could have found.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy import stats

from rulekit._utils.values import Floats, Indices, Mask
from rulekit.induction.criteria import TOLERANCE
from rulekit.induction.features import BLANK, Feature
from rulekit.induction.rows import TrainingSet

_BEAM_BY_STRENGTH, _BEAM_BY_QUALITY = 10, 3  # how many rules go on to get another condition
_FALSE_DISCOVERY_RATE = 0.05  # the chance that a search of noise gives any rule
_SHRINKAGE = 0.25  # as a share of the floor on hits: so many average rows are added to each rule
_MIN_GAIN = 0.02  # a further condition must raise the rule's quality by this share


@dataclass(frozen=True, eq=False)
class Candidate:
    """A rule, with a flag for each code of each feature that it tests.

    `quality` is the mean score of its rows, shrunk towards that of all rows, and `strength` weighs
    that against their number. `log_choices` is the logarithm of how many rules of this shape there
    were to choose from. Most candidates are dropped before anyone asks for their `rows`.
    """

    accepts: dict[int, Mask]
    find_rows: Callable[[], Indices]
    quality: float
    strength: float = 0
    log_choices: float = 0

    @cached_property
    def rows(self) -> Indices:
        return self.find_rows()


def mine_rules(
    data: TrainingSet,
    is_wanted: Mask,
    scores: Floats,
    *,
    min_hits: int,
    max_conditions: int,
    max_rules: int,
) -> Iterator[Candidate]:
    """Yield rules that catch the rows which are wanted, the best first. Shapes are (n_rows,)."""
    rows = np.arange(len(scores))
    for _ in range(max_rules):
        if data.loans[rows].sum() < 2 * min_hits or not 0 < is_wanted[rows].mean() < 1:
            return
        best = _Search(data, is_wanted, scores, rows, min_hits).best(max_conditions)
        if best is None:
            return
        yield best
        rows = np.setdiff1d(rows, best.rows, assume_unique=True)


class _Search:
    def __init__(
        self, data: TrainingSet, is_wanted: Mask, scores: Floats, rows: Indices, min_hits: int
    ) -> None:
        self._features, self._rows, self._min_hits = data.features, rows, min_hits
        self._loans = data.loans
        self._wanted_loans = self._loans * is_wanted
        self._n_loans = float(self._loans[rows].sum())
        self._weights = data.row_weights
        self._weighted_scores = scores * self._weights
        self._n_wanted = float(self._wanted_loans[rows].sum())
        self._mean_score = float(self._weighted_scores[rows].sum() / self._weights[rows].sum())
        self._prior_weight = (
            _SHRINKAGE * min_hits * float(self._weights[rows].sum()) / self._n_loans
        )

    def best(self, max_conditions: int) -> Candidate | None:
        beam = [Candidate({}, lambda: self._rows, self._mean_score)]
        best: Candidate | None = None
        for _ in range(max_conditions):
            extensions = [extension for parent in beam for extension in self._extensions(parent)]
            by_quality = sorted(extensions, key=lambda extension: -extension.quality)
            needed = best.quality * (1 + _MIN_GAIN) if best else self._mean_score
            better = (each for each in by_quality if each.quality > needed)
            best = next(
                (each for each in better if self._is_significant(each, max_conditions)), best
            )
            # The beam has mostly large rules, which leave the most room for another condition.
            by_strength = sorted(extensions, key=lambda extension: -extension.strength)
            beam = _distinct(by_strength, _BEAM_BY_STRENGTH)
            beam += _distinct(by_quality, _BEAM_BY_QUALITY)
        return best

    def _extensions(self, parent: Candidate) -> Iterator[Candidate]:
        """Add each feature's condition of highest quality, and that of highest strength."""
        by_row = [each[parent.rows] for each in (self._loans, self._weights, self._weighted_scores)]
        n_loans = by_row[0].sum()
        # The order of a rule's conditions makes no difference, hence the division.
        n_features = (len(self._features) - len(parent.accepts)) / (len(parent.accepts) + 1)
        for index, feature in enumerate(self._features):
            if index in parent.accepts:
                continue
            codes, n_codes = feature.codes[parent.rows], feature.n_codes
            sums = np.array([np.bincount(codes, each, n_codes) for each in by_row])
            code_rows, code_weights, code_scores = sums
            means = code_scores / np.maximum(code_weights, 1e-12)
            options, log_choices = _options(feature, means, code_rows)
            n_rows, weight, total = sums @ options.T
            is_allowed = (n_rows >= self._min_hits) & (n_rows < n_loans - TOLERANCE)
            if not is_allowed.any():
                continue
            prior = self._prior_weight
            quality = (total + prior * self._mean_score) / (weight + prior)
            strength = (quality - self._mean_score) * np.sqrt(weight)
            bests = (np.where(is_allowed, each, -np.inf).argmax() for each in (quality, strength))
            for option in dict.fromkeys(bests):
                if quality[option] > parent.quality:
                    yield Candidate(
                        parent.accepts | {index: options[option]},
                        partial(_rows_accepted, parent.rows, feature, options[option]),
                        quality[option],
                        strength[option],
                        parent.log_choices + math.log(n_features) + log_choices,
                    )

    def _is_significant(self, rule: Candidate, max_conditions: int) -> bool:
        """Use the hypergeometric test, with Bonferroni's correction for the rules of its shape."""
        n_hits, n_caught = self._loans[rule.rows].sum(), self._wanted_loans[rule.rows].sum()
        p_value = stats.hypergeom.sf(
            *np.rint([n_caught - 1, self._n_loans, self._n_wanted, n_hits])
        )
        return bool(p_value < _FALSE_DISCOVERY_RATE / max_conditions * math.exp(-rule.log_choices))


def _rows_accepted(rows: Indices, feature: Feature, accepts: Mask) -> Indices:
    return rows[accepts[feature.codes[rows]]]


def _distinct(rules: list[Candidate], most: int) -> list[Candidate]:
    """Take the first rules, with one for each set of features."""
    first: dict[frozenset[int], Candidate] = {}
    for rule in rules:
        first.setdefault(frozenset(rule.accepts), rule)
    return list(first.values())[:most]


def _options(feature: Feature, means: Floats, sizes: Floats) -> tuple[Mask, float]:
    """Give a feature's conditions, of shape (options, codes), and the log of how many it has.

    A number or an ordered level is cut once. Other levels are taken from the highest mean down.
    """
    codes = np.arange(len(means))
    is_blank = codes == BLANK
    if feature.kind == "levels":
        present = np.flatnonzero(~is_blank & (sizes > 0))
        rank = np.full(len(means), len(means))
        rank[present[np.argsort(-means[present], kind="stable")]] = np.arange(len(present))
        options = rank < np.arange(1, len(present) + 1)[:, None]
        log_choices = max(len(present) - 1, 1) * math.log(2)
    else:
        is_value = codes >= feature.first_bin
        is_above = codes >= np.arange(feature.first_bin + 1, len(means))[:, None]
        special = codes == np.arange(1, feature.first_bin)[:, None]
        options = np.vstack([is_above, is_value & ~is_above, special])
        log_choices = math.log(max(len(options), 1))
    if feature.places_blanks:
        return np.vstack([options, options | is_blank, is_blank]), log_choices + math.log(2)
    return options, log_choices
