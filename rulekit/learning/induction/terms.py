"""The candidate rules of a scorecard, on coded columns, and the search for promising ones."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rulekit._utils.values import Floats, Mask
from rulekit.learning.induction.features import BLANK, Feature, TrainingSet


class Test(NamedTuple):
    """A condition: `codes` has a byte for each code of the feature, which is 1 where it holds."""

    feature: int
    codes: bytes

    @property
    def table(self) -> Mask:
        return np.frombuffer(self.codes, bool)


Term = tuple[Test, ...]  # in order of feature, and at most one test for each


class TermFinder:
    def __init__(self, data: TrainingSet, most_conditions: int, least_weight: float) -> None:
        self._features, self._most, self._least = data.features, most_conditions, least_weight
        self._weights = np.ones(len(data.classes)) if data.weights is None else data.weights
        self._width = max(each.n_codes for each in data.features)
        codes = np.column_stack([each.codes for each in data.features]).astype(np.intp)
        self._keys = codes + np.arange(len(data.features)) * self._width
        places = np.arange(self._width)
        self._is_usable = np.array(
            [(places < f.n_codes) & ((places != BLANK) | f.places_blanks) for f in data.features]
        )
        self._is_ranked = np.array(
            [(places >= f.first_bin) & (f.kind != "levels") for f in data.features]
        )
        self._has_order = np.asarray(self._is_ranked.any(axis=1))
        self._test_mask = functools.lru_cache(2_000)(self._evaluate)

    def mask(self, term: Term) -> Mask:
        return functools.reduce(
            np.logical_and, map(self._test_mask, term), np.ones(len(self._keys), bool)
        )

    def relatives(self, term: Term) -> Iterator[Term]:
        """Rules near this one, that are worth extending by a condition."""
        for test in term:
            yield (test,)
            yield from [(opposite,) for opposite in [self._opposite(test)] if opposite]
        if 1 < len(term) < self._most:
            yield term

    def children(
        self, parent: Term, residual: Floats, curvature: Floats, most: int, also: int | None = None
    ) -> Iterator[Term]:
        """The parent with one more test, on its `most` promising features and on `also`."""
        rows = np.flatnonzero(self.mask(parent))
        keys, n_features = self._keys.take(rows, axis=0).ravel(), len(self._features)
        sums = (
            np.array(
                [
                    np.bincount(keys, each.take(rows).repeat(n_features), n_features * self._width)
                    for each in (residual, curvature, self._weights)
                ]
            )
            .astype(float)
            .reshape(3, n_features, self._width)
        )
        whole = sums[:, 0].sum(axis=1)
        # With a parent, a test is judged both as a rule alone and against the rest of its parent.
        for centre in dict.fromkeys([whole[0] / max(whole[1], 1e-12), *[0.0] * bool(parent)]):
            gains, tables = self._best_tests(
                sums, centre, whole, curvature.sum() if not centre else whole[1]
            )
            if len(parent) == self._most:
                gains[
                    [each not in {test.feature for test in parent} for each in range(n_features)]
                ] = 0
            for feature in dict.fromkeys(
                [*np.argsort(-gains, kind="stable")[:most].tolist(), also]
            ):
                if feature is not None and gains[feature] > 0:
                    test = Test(
                        feature, tables[feature, : self._features[feature].n_codes].tobytes()
                    )
                    for each in (test, self._opposite(test) if parent and centre else None):
                        yield from self._joined(parent, each) if each else ()

    def adverse_form(self, term: Term, coefficient: float) -> tuple[Term, float]:
        """A lone condition is turned so that it takes points, which makes it a reason."""
        if len(term) == 1 and coefficient < 0 and (opposite := self._opposite(term[0])):
            return (opposite,), -coefficient
        return term, coefficient

    def respects_order(self, term: Term, coefficient: float) -> bool:
        for test in term:
            feature = self._features[test.feature]
            steps = (
                np.diff(test.table[feature.first_bin :].astype(int))
                if feature.monotone
                else np.zeros(0)
            )
            if (steps * feature.monotone * coefficient < 0).any():
                return False
        return True

    def lies_within(self, inner: Term, outer: Term) -> bool:
        tables = {test.feature: test.table for test in inner}
        return all(t.feature in tables and not (tables[t.feature] & ~t.table).any() for t in outer)

    def _best_tests(
        self, sums: Floats, centre: float, whole: Floats, room: float
    ) -> tuple[Floats, Mask]:
        """Each feature's best test: a run from either end of its order, with any loose codes."""
        sums = np.array([sums[0] - centre * sums[1], sums[1], sums[2]]) * self._is_usable
        is_seen = sums[2] > 0
        leaning = np.where(is_seen, sums[0] / (sums[1] + 1e-9), 0)
        place = np.where(self._has_order[:, None], np.arange(self._width), leaning)
        in_line = np.where(
            self._has_order[:, None], self._is_ranked & self._is_usable, self._is_usable
        )
        best_gains, best_tables = np.zeros(len(place)), np.zeros(place.shape, bool)
        for direction in (1, -1):
            order = np.argsort(np.where(in_line, direction * place, np.inf), axis=1, kind="stable")
            lined_up = np.take_along_axis(sums * in_line, order[None], axis=2)
            # A run of length 0 leaves a test of the loose codes alone.
            running = np.concatenate(
                [np.zeros((3, len(place), 1)), lined_up.cumsum(axis=2)], axis=2
            )
            for sign in (1, -1):
                loose = self._is_usable & ~in_line & (sign * leaning > 0)
                slope, curve, weight = running + (sums * loose).sum(axis=2, keepdims=True)
                allowed = (
                    (weight >= self._least)
                    & (whole[2] - weight >= self._least / 2)
                    & (sign * slope > 0)
                )
                gains = allowed * slope**2 / np.maximum(curve * (1 - curve / room), 1e-9)
                length, gain = gains.argmax(axis=1), gains.max(axis=1)
                table = loose | (in_line & (np.argsort(order, axis=1) < length[:, None]))
                better = gain > best_gains
                best_gains[better], best_tables[better] = gain[better], table[better]
        return best_gains, best_tables

    def _joined(self, parent: Term, test: Test) -> Iterator[Term]:
        tables = {each.feature: each.table for each in parent}
        tables[test.feature] = test.table & tables.get(test.feature, True)
        term = tuple(Test(feature, tables[feature].tobytes()) for feature in sorted(tables))
        if self._weights @ self.mask(term) >= self._least:
            yield term

    def _opposite(self, test: Test) -> Test | None:
        """None for a range, whose opposite is no one condition."""
        feature = self._features[test.feature]
        table = ~test.table & self._is_usable[test.feature, : feature.n_codes]
        return None if _is_split_in_two(feature, table) else Test(test.feature, table.tobytes())

    def _evaluate(self, test: Test) -> Mask:
        return test.table.take(self._features[test.feature].codes)


def _is_split_in_two(feature: Feature, table: Mask) -> bool:
    ranked = table[feature.first_bin :]
    return feature.kind != "levels" and bool(ranked[0] and ranked[-1] and not ranked.all())
