"""Learns a points book: a logistic model on a few rules, fitted to a guide's soft labels.

Rules (see `terms`) are taken from a pool of candidates. A *move* adds one or, once the book
is full, exchanges one. Each move is chosen by its exact gain under a quadratic model of the loss,
and all coefficients are then fitted again.
"""

import functools
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from rulekit._utils.progress import track
from rulekit._utils.values import Floats, Mask
from rulekit.induction.rows import TrainingSet
from rulekit.induction.terms import Term, TermFinder, implies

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
            pool = [pool[index] for index in _best_first(estimates)[:_KEPT_IN_POOL]]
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
        for candidate in _best_first(estimates)[:_CANDIDATES_PER_MOVE]:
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
        for (inner, inner_odds), (outer, outer_odds) in itertools.permutations(rules, 2):
            if inner_odds * outer_odds < 0 and implies(inner, outer):
                return False
        return True


def _best_first(estimates: _MoveEstimates) -> list[int]:
    """Return the candidates' positions in the pool, from the highest estimated gain down."""
    order: list[int] = np.argsort(-estimates.gains.max(axis=1), kind="stable").tolist()
    return order
