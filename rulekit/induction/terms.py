"""The candidate rules of a points book, on coded columns, and the search for promising ones.

A rule is a *term* of the logistic model: a conjunction of conditions, which is 1 for the rows that
it matches. As in gradient boosting, a candidate is scored by its Newton gain, the square of its
rows' summed residual over their summed curvature (the second derivative of the loss).
"""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulekit._utils.values import Floats, Mask
from rulekit.induction.features import BLANK
from rulekit.induction.histograms import sums_by_code
from rulekit.induction.rows import TrainingSet

_RESIDUAL, _CURVATURE, _WEIGHT = range(3)  # the sums along axis 0 of a histogram
_N_SUMS = 3
_CACHED_MASKS = 2_000
# These keep a division finite where there is no curvature.
_MIN_CURVATURE = 1e-9
_MIN_PARENT_CURVATURE = 1e-12


class CodedCondition(NamedTuple):
    """A condition on one feature, held as bytes so that it can be hashed."""

    feature: int
    flags: bytes  # a byte for each code of the feature, which is 1 where the condition holds

    @property
    def accepts(self) -> Mask:
        """Whether the condition holds for each code, with shape (codes,)."""
        return np.frombuffer(self.flags, bool)


Term = tuple[CodedCondition, ...]  # in order of feature, with at most one condition for each


def implies(inner: Term, outer: Term) -> bool:
    """Tell whether whatever matches `inner` also matches `outer`."""
    inner_accepts = {condition.feature: condition.accepts for condition in inner}
    for condition in outer:
        if condition.feature not in inner_accepts:
            return False
        if (inner_accepts[condition.feature] & ~condition.accepts).any():
            return False
    return True


class TermFinder:
    """Evaluates terms on the training rows, and proposes new ones."""

    def __init__(self, data: TrainingSet, max_conditions: int, min_weight: float) -> None:
        features = self._features = data.features
        self._max_conditions = max_conditions
        self._min_weight = min_weight
        self._weights = data.row_weights
        self._condition_mask = functools.lru_cache(_CACHED_MASKS)(self._evaluate)

        # These masks have shape (features, width).
        codes = np.arange(max(feature.n_codes for feature in features))
        self._is_usable = np.array(
            [(codes < f.n_codes) & ((codes != BLANK) | f.places_blanks) for f in features]
        )
        is_ordered_bin = np.array([(codes >= f.first_bin) & (f.kind != "levels") for f in features])
        self._has_order = np.asarray(is_ordered_bin.any(axis=1))[:, None]
        # The codes that are sorted and cut: the bins of an ordered feature, or else all the codes.
        self._is_sortable = np.where(
            self._has_order, is_ordered_bin & self._is_usable, self._is_usable
        )

    def mask(self, term: Term) -> Mask:
        """Mark the rows that match a term."""
        every_row = np.ones(len(self._weights), bool)
        return functools.reduce(np.logical_and, map(self._condition_mask, term), every_row)

    def related_terms(self, term: Term) -> Iterator[Term]:
        """Yield the terms near this one that are worth extending by a condition."""
        for condition in term:
            yield (condition,)
            if opposite := self._negate(condition):
                yield (opposite,)
        if 1 < len(term) < self._max_conditions:
            yield term

    def extensions(
        self,
        parent: Term,
        residual: Floats,
        curvature: Floats,
        n_best: int,
        extra_feature: int | None = None,
    ) -> Iterator[Term]:
        """Yield the parent with one more condition, on each of its `n_best` best features.

        `extra_feature` is tried as well. `residual` and `curvature` have shape (rows,).
        """
        rows = np.flatnonzero(self.mask(parent))
        by_row = np.array([each.take(rows) for each in (residual, curvature, self._weights)])
        histograms = sums_by_code(self._features, rows, by_row)  # (3, features, codes)
        totals = histograms[:, 0].sum(axis=1)  # any one feature's histogram holds all the rows

        # A condition is judged against the rest of its parent, by first taking away the Newton
        # step that the whole parent would make. It is also judged as a rule alone, from zero.
        parent_step = totals[_RESIDUAL] / max(totals[_CURVATURE], _MIN_PARENT_CURVATURE)
        baselines = [parent_step]
        if parent and parent_step != 0:
            baselines.append(0.0)

        for baseline in baselines:
            gains, accepts = self._best_conditions(
                histograms,
                baseline,
                parent_weight=totals[_WEIGHT],
                total_curvature=totals[_CURVATURE] if baseline else curvature.sum(),
            )
            for feature in self._best_features(parent, gains, n_best, extra_feature):
                n_codes = self._features[feature].n_codes
                conditions = [CodedCondition(feature, accepts[feature, :n_codes].tobytes())]
                if parent and baseline and (opposite := self._negate(conditions[0])):
                    conditions.append(opposite)
                for condition in conditions:
                    term = _add_condition(parent, condition)
                    if self._weights @ self.mask(term) >= self._min_weight:
                        yield term

    def adverse_form(self, term: Term, coefficient: float) -> tuple[Term, float]:
        """Negate a lone condition that lowers the risk, so that it takes points away.

        Only a rule that takes points away can be given as a reason.
        """
        if len(term) == 1 and coefficient < 0 and (opposite := self._negate(term[0])):
            return (opposite,), -coefficient
        return term, coefficient

    def with_unseen_numbers(self, term: Term, coefficient: float) -> Term:
        """Where a column had only codes and blanks, put any number on the riskier side."""
        conditions = []
        for condition in term:
            feature, accepts = self._features[condition.feature], condition.accepts.copy()
            if feature.kind == "binned" and feature.codes.max() < feature.first_bin:
                accepts[feature.first_bin :] = coefficient > 0
            conditions.append(CodedCondition(condition.feature, accepts.tobytes()))
        return tuple(conditions)

    def is_monotone(self, term: Term, coefficient: float) -> bool:
        """Tell whether a term with this coefficient obeys every monotone constraint."""
        for condition in term:
            feature = self._features[condition.feature]
            if feature.monotone:
                steps = np.diff(condition.accepts[feature.first_bin :].astype(int))
                if (steps * feature.monotone * coefficient < 0).any():
                    return False
        return True

    def _best_features(
        self, parent: Term, gains: Floats, n_best: int, extra_feature: int | None
    ) -> list[int]:
        """Return the `n_best` features by gain, and `extra_feature`, if they gain anything."""
        if len(parent) == self._max_conditions:
            # A full term can only narrow a condition that it has already.
            is_in_parent = np.zeros(len(gains), bool)
            is_in_parent[[condition.feature for condition in parent]] = True
            gains = np.where(is_in_parent, gains, 0)
        features = np.argsort(-gains, kind="stable")[:n_best].tolist()
        if extra_feature is not None and extra_feature not in features:
            features.append(extra_feature)
        return [feature for feature in features if gains[feature] > 0]

    def _best_conditions(
        self, histograms: Floats, baseline: float, parent_weight: float, total_curvature: float
    ) -> tuple[Floats, Mask]:
        """Return the gain of each feature's best condition, and the codes that it accepts.

        A condition accepts a run of codes from either end of the feature's order, and any reserved
        codes whose residual has the same sign. Unordered levels are sorted by their Newton step.
        The results have shapes (features,) and (features, codes).
        """
        sums = histograms.copy()
        sums[_RESIDUAL] -= baseline * sums[_CURVATURE]
        sums *= self._is_usable
        steps = np.where(
            sums[_WEIGHT] > 0, sums[_RESIDUAL] / (sums[_CURVATURE] + _MIN_CURVATURE), 0
        )
        sort_key = np.where(self._has_order, np.arange(steps.shape[1]), steps)
        is_sortable = self._is_sortable

        best_gains = np.zeros(len(self._features))
        best_accepts = np.zeros(sort_key.shape, bool)
        for direction in (1, -1):
            directed_key = np.where(is_sortable, direction * sort_key, np.inf)
            order = np.argsort(directed_key, axis=1, kind="stable")
            sorted_sums = np.take_along_axis(sums * is_sortable, order[None], axis=2)
            # A run of length 0 leaves a condition on the reserved codes alone.
            empty_run = np.zeros((_N_SUMS, len(self._features), 1))
            run_sums = np.concatenate([empty_run, sorted_sums.cumsum(axis=2)], axis=2)
            for sign in (1, -1):
                reserved = self._is_usable & ~is_sortable & (sign * steps > 0)
                reserved_sums = (sums * reserved).sum(axis=2, keepdims=True)
                residual, curvature, weight = run_sums + reserved_sums
                allowed = (
                    (weight >= self._min_weight)
                    & (parent_weight - weight >= self._min_weight / 2)
                    & (sign * residual > 0)
                )
                # The rows left out are refitted too, which lowers the effective curvature.
                net_curvature = curvature * (1 - curvature / total_curvature)
                run_gains = allowed * residual**2 / np.maximum(net_curvature, _MIN_CURVATURE)
                run_length, gains = run_gains.argmax(axis=1), run_gains.max(axis=1)
                in_run = is_sortable & (np.argsort(order, axis=1) < run_length[:, None])
                is_better = gains > best_gains
                best_gains[is_better] = gains[is_better]
                best_accepts[is_better] = (reserved | in_run)[is_better]
        return best_gains, best_accepts

    def _negate(self, condition: CodedCondition) -> CodedCondition | None:
        """Return the opposite condition, or None for a middle range, whose opposite is two."""
        feature = self._features[condition.feature]
        accepts = ~condition.accepts & self._is_usable[condition.feature, : feature.n_codes]
        bins = accepts[feature.first_bin :]
        if feature.kind != "levels" and bins[0] and bins[-1] and not bins.all():
            return None
        return CodedCondition(condition.feature, accepts.tobytes())

    def _evaluate(self, condition: CodedCondition) -> Mask:
        return condition.accepts.take(self._features[condition.feature].codes)


def _add_condition(term: Term, new: CodedCondition) -> Term:
    """Add a condition to a term, intersecting it with any that is on the same feature."""
    accepts = {condition.feature: condition.accepts for condition in term}
    accepts[new.feature] = new.accepts & accepts.get(new.feature, True)
    return tuple(CodedCondition(feature, accepts[feature].tobytes()) for feature in sorted(accepts))
