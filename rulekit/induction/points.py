"""Learns a points book: a logistic model on a few rules, fitted to a guide's soft labels.

A rule is a *term* of the logistic model: a conjunction of conditions, which is 1 for the rows that
it matches. As in gradient boosting, a candidate is scored by its Newton gain, the square of its
rows' summed residual over their summed curvature (the second derivative of the loss).

Terms are taken from a pool of such candidates. A *move* adds one or, once the book
is full, exchanges one. Each move is chosen by its exact gain under a quadratic model of the loss,
and all coefficients are then fitted again.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulekit._utils.progress import track
from rulekit._utils.values import Floats, Indices, Mask
from rulekit.induction.features import BLANK
from rulekit.induction.histograms import sums_by_code
from rulekit.induction.rows import TrainingSet

_ADDITIONS_PER_ROUND = 4
_EXCHANGE_ROUNDS = 6
_EXCHANGES_PER_ROUND = 6
_CANDIDATES_PER_MOVE = 25
_MAX_REJECTIONS = 2  # a candidate that has failed this often is not tried again
_KEPT_IN_POOL = 60  # from one round to the next
_MIN_GAIN_PER_ROW = 2e-6  # of log loss

# How many features supply a candidate: for a rule of one condition, for a further condition on a
# known rule, and for the replacement of one of a rule's conditions.
_FEATURES_TO_START = 30
_FEATURES_TO_EXTEND = 3
_FEATURES_TO_REPLACE = 2

RIDGE = 1e-3
_COLLINEARITY_DAMPING = 1e-3  # the share of a candidate's curvature that always counts as new
_MAX_START_COEFFICIENT = 8
_MAX_NEWTON_STEPS = 50
_CONVERGED_STEP = 2e-3

_RESIDUAL, _CURVATURE, _WEIGHT = range(3)  # the sums along axis 0 of a histogram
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
    accepts = {condition.feature: condition.accepts for condition in inner}
    return all(
        each.feature in accepts and (accepts[each.feature] <= each.accepts).all() for each in outer
    )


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
        if len(parent) == self._max_conditions:  # it can only narrow a condition that it has
            gains = gains * np.isin(np.arange(len(gains)), [each.feature for each in parent])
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
            run_sums = np.insert(sorted_sums.cumsum(axis=2), 0, 0, axis=2)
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


Terms = TypeVar("Terms")


class Regression(Generic[Terms]):
    """A logistic regression of soft `labels` on some `columns`, one for each of its `terms`.

    Newton's method fits it from the coefficients `start`, until a step is under `tolerance`.
    The intercept comes first in `coefficients`, and in `design`, whose shape is (1 + terms, rows).
    For each row, `residual` is minus the derivative of the loss by the log-odds, and `curvature` is
    the second derivative.
    """

    def __init__(
        self,
        terms: Terms,
        columns: Iterable[Floats | Mask],
        labels: Floats,
        weights: Floats,
        *,
        start: Floats,
        tolerance: float,
    ) -> None:
        self.terms = terms
        self.design = design = np.array([np.ones(len(labels)), *columns], float)
        self.coefficients = start
        for _ in range(_MAX_NEWTON_STEPS):
            self.log_odds = self.coefficients @ design
            predicted = 1 / (1 + np.exp(-self.log_odds))
            self.residual = weights * (labels - predicted)
            self.curvature = weights * predicted * (1 - predicted)
            self.hessian = (design * self.curvature) @ design.T + RIDGE * np.eye(len(design))
            step = np.linalg.solve(self.hessian, design @ self.residual - RIDGE * self.coefficients)
            step_size = np.abs(step).max()
            if step_size < tolerance:
                break
            self.coefficients = self.coefficients + step / max(step_size, 1)  # or it may diverge


_Model = Regression[list[Term]]


@dataclass(frozen=True)
class _MoveEstimates:
    """What the quadratic model of the loss predicts for each candidate in the pool."""

    # (candidates, terms): the gain with each term dropped; or (candidates, 1), where none must be.
    gains: Floats
    coefficients: Floats  # (candidates,): the coefficient that each would get
    projections: Floats  # (candidates, 1 + terms): its regression on the present design

    @property
    def best_first(self) -> Indices:
        return np.argsort(-self.gains.max(axis=1), kind="stable")


def fit_points(
    data: TrainingSet, max_rules: int, max_conditions: int, min_weight: float
) -> Iterator[tuple[Term, float, Mask]]:
    """Learn up to `max_rules` rules, each of which matches rows of at least `min_weight`.

    Each comes with the log-odds of bad that it adds, and the training rows that it matches.
    """
    if not data.features:
        return
    finder = TermFinder(data, max_conditions, min_weight)
    model = _TermSelector(data, max_rules, finder).build()
    for term, log_odds in map(finder.adverse_form, model.terms, model.coefficients[1:]):
        yield finder.with_unseen_numbers(term, log_odds), float(log_odds), finder.mask(term)


class _TermSelector:
    """Selects the terms stepwise, in rounds that each begin by refreshing the pool."""

    def __init__(self, data: TrainingSet, max_rules: int, finder: TermFinder) -> None:
        assert data.soft_labels is not None
        self._labels = data.soft_labels
        self._max_rules = max_rules
        self._finder = finder
        self._weights = data.row_weights
        self._mean_label = float(np.average(self._labels, weights=self._weights))
        excess = self._weights * (self._labels - self._mean_label)
        # This is positive for a term whose rows are riskier than average.
        self._excess_risk = functools.cache(lambda term: float(excess @ finder.mask(term)))
        self._rejections = Counter[Term]()
        self._min_gain = _MIN_GAIN_PER_ROW * self._weights.sum()

    def build(self) -> _Model:
        model = self._fit([], start=np.log([self._mean_label / (1 - self._mean_label)]))
        pool: list[Term] = []
        n_rounds = math.ceil(self._max_rules / _ADDITIONS_PER_ROUND) + _EXCHANGE_ROUNDS
        for _ in track(range(n_rounds), "Choosing the rules"):
            pool = [
                term
                for term in dict.fromkeys([*pool, *self._propose_terms(model)])
                if term not in model.terms and self._rejections[term] < _MAX_REJECTIONS
            ]
            if not pool:
                break
            pool_masks = np.array([self._finder.mask(term) for term in pool], np.float32)
            model_before, rejections_before = model, self._rejections.total()
            n_moves = _EXCHANGES_PER_ROUND if self._is_full(model) else _ADDITIONS_PER_ROUND
            for _ in range(n_moves):
                estimates = self._estimate_moves(model, pool_masks)
                model = self._make_best_move(model, estimates, pool, pool_masks)
            if model is model_before and self._rejections.total() == rejections_before:
                break
            pool = [pool[index] for index in estimates.best_first[:_KEPT_IN_POOL]]
        return model

    def _is_full(self, model: _Model) -> bool:
        return len(model.terms) == self._max_rules

    def _propose_terms(self, model: _Model) -> Iterator[Term]:
        """Yield new terms for what the model leaves unexplained, then variants of its own terms."""
        finder = self._finder
        parents: list[Term] = [()]
        for term in model.terms:
            parents.extend(finder.related_terms(term))
        for parent in dict.fromkeys(parents):
            n_best = _FEATURES_TO_EXTEND if parent else _FEATURES_TO_START
            yield from finder.extensions(parent, model.residual, model.curvature, n_best)

        inverse = np.linalg.inv(model.hessian)
        for index, term in enumerate(model.terms, start=1):
            # A variant is sought on the residual that there would be without this term.
            contribution = (
                model.coefficients[index] / inverse[index, index] * (inverse[index] @ model.design)
            )
            residual = model.residual + model.curvature * contribution
            for position, condition in enumerate(term):
                shorter = (*term[:position], *term[position + 1 :])
                yield from finder.extensions(
                    shorter,
                    residual,
                    model.curvature,
                    n_best=_FEATURES_TO_REPLACE,
                    extra_feature=condition.feature,
                )
                if shorter:
                    yield shorter

    def _estimate_moves(self, model: _Model, pool_masks: NDArray[np.float32]) -> _MoveEstimates:
        """Estimate every move at once. `pool_masks` has shape (candidates, rows)."""
        row_values = np.vstack([model.design * model.curvature, model.residual]).astype(np.float32)
        sums = pool_masks @ row_values.T
        cross_curvature = sums[:, :-1].astype(float)  # (candidates, 1 + terms)
        residual = sums[:, -1].astype(float)
        curvature = cross_curvature[:, 0]  # the intercept's row of the design is all ones

        # Only the part of a candidate that the present terms do not explain can gain anything.
        inverse = np.linalg.inv(model.hessian)
        projections = cross_curvature @ inverse
        unexplained = np.maximum(curvature - (projections * cross_curvature).sum(1), 0)
        new_curvature = unexplained + _COLLINEARITY_DAMPING * curvature + RIDGE
        coefficients = residual / new_curvature
        gains = (residual**2 / new_curvature / 2)[:, None]

        if self._is_full(model):
            # Dropping a term, once the candidate is in, loses half of its Wald statistic.
            adjusted = model.coefficients - projections * coefficients[:, None]
            variances = inverse.diagonal() + projections**2 / new_curvature[:, None]
            gains = gains - (adjusted**2 / variances / 2)[:, 1:]
        return _MoveEstimates(gains, coefficients, projections)

    def _make_best_move(
        self,
        model: _Model,
        estimates: _MoveEstimates,
        pool: list[Term],
        pool_masks: NDArray[np.float32],
    ) -> _Model:
        """Return the model after the best move that works, or the same model if none does."""
        for candidate in estimates.best_first[:_CANDIDATES_PER_MOVE]:
            if estimates.gains[candidate].max() < self._min_gain:
                break
            terms, start = self._apply_move(model, estimates, candidate, pool[candidate])
            if self._is_sensible(terms, start):
                new_model = self._fit(terms, start)
                is_better = self._loss(new_model) < self._loss(model) - self._min_gain
                if is_better and self._is_sensible(terms, new_model.coefficients):
                    return new_model
            self._rejections[pool[candidate]] += 1
            pool_masks[candidate] = 0  # so that it is not tried again in this round
        return model

    def _apply_move(
        self, model: _Model, estimates: _MoveEstimates, candidate: int, new_term: Term
    ) -> tuple[list[Term], Floats]:
        """Return the terms once a candidate has joined them, and their estimated coefficients."""
        new_coefficient = estimates.coefficients[candidate]
        adjusted = model.coefficients - new_coefficient * estimates.projections[candidate]
        terms = [*model.terms, new_term]
        coefficients = np.append(adjusted, new_coefficient)
        if self._is_full(model):
            dropped = int(estimates.gains[candidate].argmax())
            del terms[dropped]
            coefficients = np.delete(coefficients, dropped + 1)

        # An older term whose sign the new one reverses has been superseded by it.
        has_right_sign = self._check_signs(terms, coefficients)
        if has_right_sign[-1]:
            terms = list(itertools.compress(terms, has_right_sign))
            coefficients = coefficients[[True, *has_right_sign]]
        return terms, coefficients

    def _fit(self, terms: list[Term], start: Floats) -> _Model:
        masks = map(self._finder.mask, terms)
        start = np.clip(start, -_MAX_START_COEFFICIENT, _MAX_START_COEFFICIENT)
        return Regression(
            terms, masks, self._labels, self._weights, start=start, tolerance=_CONVERGED_STEP
        )

    def _loss(self, model: _Model) -> float:
        by_row = np.logaddexp(0, model.log_odds) - self._labels * model.log_odds
        return float(self._weights @ by_row)

    def _check_signs(self, terms: list[Term], coefficients: Floats) -> list[bool]:
        """Tell, for each term, whether its coefficient has the sign of its rows' excess risk."""
        return [
            self._excess_risk(term) * coefficient > 0
            for term, coefficient in zip(terms, coefficients[1:], strict=True)
        ]

    def _is_sensible(self, terms: list[Term], coefficients: Floats) -> bool:
        """Tell whether a reader would accept these rules.

        Each must point the way of its own rows and of any monotone constraint, and none may lie
        within a rule that points the other way.
        """
        if not all(self._check_signs(terms, coefficients)):
            return False
        rules = list(map(self._finder.adverse_form, terms, coefficients[1:]))
        if not all(self._finder.is_monotone(term, coefficient) for term, coefficient in rules):
            return False
        return not any(
            inner_odds * outer_odds < 0 and implies(inner, outer)
            for (inner, inner_odds), (outer, outer_odds) in itertools.permutations(rules, 2)
        )
