"""A few rules whose log-odds add up to follow a guide's chances.

Rules are added, and later exchanged, from a pool of candidates. Each move is chosen by its exact
gain under a quadratic model of the loss, and all coefficients are then fitted again.
"""

import functools
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from rulekit._utils.progress import track
from rulekit._utils.values import Floats, Mask
from rulekit.learning.induction.features import TrainingSet
from rulekit.learning.induction.terms import Term, TermFinder

_ADDED_PER_ROUND = 4
_EXCHANGE_ROUNDS = 6
_EXCHANGES_PER_ROUND = 6
_MOVES_TRIED = 25
_MOST_REFUSALS = 2
_KEPT_IN_POOL = 60
_RIDGE = 1e-3
_LEAST_GAIN = 2e-6  # of log loss per row


@dataclass(frozen=True)
class Fit:
    """`coefficients` start with the intercept, and `design` is (1 + terms, rows)."""

    terms: list[Term]
    coefficients: Floats
    design: Floats
    loss: float
    residual: Floats
    curvature: Floats


def fit_scorecard(
    data: TrainingSet, most_rules: int, most_conditions: int, least_weight: float
) -> list[tuple[Term, float, Mask]]:
    """Each rule, the log-odds that it adds, and the rows that it matches."""
    if not data.features:
        return []
    finder = TermFinder(data, most_conditions, least_weight)
    fit = _Builder(data, most_rules, finder).run()
    rules = (
        finder.adverse_form(*pair) for pair in zip(fit.terms, fit.coefficients[1:], strict=True)
    )
    return [(term, float(size), finder.mask(term)) for term, size in rules]


class _Builder:
    def __init__(self, data: TrainingSet, most_rules: int, finder: TermFinder) -> None:
        assert data.chances is not None
        self._chances, self._most, self._finder = data.chances, most_rules, finder
        self._weights = np.ones(len(data.chances)) if data.weights is None else data.weights
        self._mean = float(np.average(self._chances, weights=self._weights))
        excess = self._weights * (self._chances - self._mean)
        self._leaning = functools.cache(lambda term: float(excess @ finder.mask(term)))
        self._refusals = Counter[Term]()
        self._least_gain = _LEAST_GAIN * self._weights.sum()

    def run(self) -> Fit:
        fit = self._fitted([], np.log([self._mean / (1 - self._mean)]))
        pool: list[Term] = []
        n_rounds = -(-self._most // _ADDED_PER_ROUND) + _EXCHANGE_ROUNDS
        for _ in track(range(n_rounds), "Choosing the rules"):
            pool = [
                each
                for each in dict.fromkeys([*pool, *self._candidates(fit)])
                if each not in fit.terms
            ]
            pool = [each for each in pool if self._refusals[each] < _MOST_REFUSALS]
            if not pool:
                break
            matrix = np.array([self._finder.mask(each) for each in pool], np.float32)
            before, is_full = (fit, self._refusals.total()), len(fit.terms) == self._most
            for _ in range(_EXCHANGES_PER_ROUND if is_full else _ADDED_PER_ROUND):
                moved, promise = self._moved(fit, pool, matrix)
                fit = moved or fit
            if fit is before[0] and self._refusals.total() == before[1]:
                break
            pool = [pool[index] for index in np.argsort(-promise, kind="stable")[:_KEPT_IN_POOL]]
        return fit

    def _candidates(self, fit: Fit) -> Iterator[Term]:
        """New rules for what is left over, and other forms of each rule for what it explains."""
        parents = dict.fromkeys(
            [(), *(each for term in fit.terms for each in self._finder.relatives(term))]
        )
        for parent in parents:
            yield from self._finder.children(
                parent, fit.residual, fit.curvature, 3 if parent else 30
            )
        inverse = np.linalg.inv(self._gram(fit.design, fit.curvature))
        for index, term in enumerate(fit.terms, start=1):
            own_part = (
                fit.coefficients[index] / inverse[index, index] * (inverse[index] @ fit.design)
            )
            without = fit.residual + fit.curvature * own_part
            for at in range(len(term)):
                parent = (*term[:at], *term[at + 1 :])
                yield from self._finder.children(
                    parent, without, fit.curvature, 2, term[at].feature
                )
                yield from [parent] * bool(parent)

    def _moved(
        self, fit: Fit, pool: list[Term], matrix: NDArray[np.float32]
    ) -> tuple[Fit | None, Floats]:
        """The fit after the best move that makes sense, and how much each candidate promised."""
        sums = matrix @ np.vstack([fit.design * fit.curvature, fit.residual]).astype(np.float32).T
        shared, slope = sums[:, :-1].astype(float), sums[:, -1].astype(float)
        inverse = np.linalg.inv(self._gram(fit.design, fit.curvature))
        explained = shared @ inverse
        novelty = (
            np.maximum(shared[:, 0] - (explained * shared).sum(1), 0) + 1e-3 * shared[:, 0] + _RIDGE
        )
        gains = (slope**2 / novelty / 2)[:, None]
        if is_full := len(fit.terms) == self._most:
            joined = fit.coefficients - explained * (slope / novelty)[:, None]
            spread = inverse.diagonal() + explained**2 / novelty[:, None]
            gains = gains - (joined**2 / spread / 2)[:, 1:]
        for new in np.argsort(-gains.max(axis=1), kind="stable")[:_MOVES_TRIED].tolist():
            old = int(gains[new].argmax())
            if gains[new, old] < self._least_gain:
                break
            size = slope[new] / novelty[new]
            terms, start = (
                [*fit.terms, pool[new]],
                np.append(fit.coefficients - size * explained[new], size),
            )
            if is_full:
                del terms[old]
                start = np.delete(start, old + 1)
            # An older rule that the new one turns round has been superseded by it.
            kept = [
                self._leaning(term) * size > 0 for term, size in zip(terms, start[1:], strict=True)
            ]
            if kept[-1]:
                terms, start = list(itertools.compress(terms, kept)), start[[True, *kept]]
            if self._makes_sense(terms, start):
                moved = self._fitted(terms, start)
                if moved.loss < fit.loss - self._least_gain and self._makes_sense(
                    terms, moved.coefficients
                ):
                    return moved, gains.max(axis=1)
            self._refusals[pool[new]] += 1
            matrix[new] = 0  # so that it is not tried again in this round
        return None, gains.max(axis=1)

    def _fitted(self, terms: list[Term], start: Floats) -> Fit:
        """Newton's method, with steps cut short, since a full one can diverge."""
        design = np.array([np.ones(len(self._chances)), *map(self._finder.mask, terms)], float)
        coefficients = np.clip(start, -8, 8)
        for _ in range(25):
            log_odds = coefficients @ design
            fitted = 1 / (1 + np.exp(-log_odds))
            residual = self._weights * (self._chances - fitted)
            curvature = self._weights * fitted * (1 - fitted)
            change = np.linalg.solve(
                self._gram(design, curvature), design @ residual - _RIDGE * coefficients
            )
            largest = np.abs(change).max()
            if largest < 2e-3:
                break
            coefficients = coefficients + change / max(largest, 1)
        loss = float(self._weights @ (np.logaddexp(0, log_odds) - self._chances * log_odds))
        return Fit(terms, coefficients, design, loss, residual, curvature)

    def _makes_sense(self, terms: list[Term], coefficients: Floats) -> bool:
        """Each rule points the way of its own rows and of any constraint, and contradicts none."""
        rules = [
            self._finder.adverse_form(*pair) for pair in zip(terms, coefficients[1:], strict=True)
        ]
        leanings = np.array([self._leaning(term) for term in terms])
        return (
            bool((leanings * coefficients[1:] > 0).all())
            and all(self._finder.respects_order(term, size) for term, size in rules)
            and not any(
                a * b < 0 and self._finder.lies_within(x, y) for x, a in rules for y, b in rules
            )
        )

    @staticmethod
    def _gram(design: Floats, curvature: Floats) -> Floats:
        gram: Floats = (design * curvature) @ design.T + _RIDGE * np.eye(len(design))
        return gram
