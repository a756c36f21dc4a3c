"""Finds, by proof and not by trial, the places where a book breaks a monotone constraint.

A constraint says that, as one column moves towards its safe end and the others stay as they are,
an applicant's decision, risk and score never get worse.
"""

import itertools
import math
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rulekit.book.kinds import kind_of, scale_of
from rulekit.model.regions import Region, Space, Value, halves, meet, with_cells
from rulekit.model.schema import Column
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook

_Pair = tuple[int, int]  # two cells of one column, of which the first should fare no worse


@dataclass(frozen=True)
class Breach:
    """In `region`, the column's `better` value fares worse than its `worse` one, under `rules`."""

    column: Column
    better: Value
    worse: Value
    region: Region
    rules: tuple[str, ...]


def breaches(book: RuleBook, space: Space) -> Iterator[Breach]:
    for index, axis in enumerate(space.axes):
        if axis.column.monotone:
            # The column's cells, from the one that should be safest.
            cells = sorted(range(axis.n_ordered), reverse=axis.column.monotone == "down")
            search = _BreachSearch(book, space, index)
            yield from search.score_breaches(itertools.pairwise(cells))
            yield from search.decision_breaches(list(itertools.combinations(cells, 2)))


def breaches_between(
    book: RuleBook, space: Space, index: int, pairs: Iterable[_Pair]
) -> Iterator[Breach]:
    """Find where, on the column at `index`, a pair's first cell fares worse than its second."""
    search, pairs = _BreachSearch(book, space, index), list(pairs)
    yield from search.score_breaches(pairs)
    yield from search.decision_breaches(pairs)


class _ScoreRange(NamedTuple):
    """The scores from `low` up to, but without, `high`."""

    low: float
    high: float


class _Term(NamedTuple):
    region: Region
    points: int


@dataclass(frozen=True)
class _Route:
    """The applicants whom a rule decides: those in `region`, and in none of the `blockers`.

    For a band they must also have one of the `scores`. `risk` is None where it cannot be compared.
    """

    rule: Rule
    region: Region
    blockers: Sequence[Region]
    risk: float | None
    scores: _ScoreRange | None


class _BreachSearch:
    """Looks for breaches along the column at `index` of the space."""

    def __init__(self, book: RuleBook, space: Space, index: int) -> None:
        self._book, self._space, self._index = book, space, index
        self._axis = space.axes[index]
        self._terms = {
            rule.id: _Term(space.region(rule.conditions), rule.points)
            for rule in book.rules
            if rule.points is not None
        }

    def decision_breaches(self, pairs: Sequence[_Pair]) -> Iterator[Breach]:
        """Find two rules of which the harsher one takes the safer values, with an example each."""
        worse_cells: dict[int, int] = defaultdict(int)  # as a bit set, by the better cell
        for better, worse in pairs:
            worse_cells[better] |= 1 << worse
        routes = list(self._routes())
        for harsher in routes:
            rivals = 0
            for better, cells in worse_cells.items():
                if self._covers(harsher.region, better):
                    rivals |= cells
            others = self._for_any_value(harsher.region)
            for milder in routes:
                are_both_bands = harsher.scores and milder.scores  # left to score_breaches
                if are_both_bands or not milder.region[self._index] & rivals:
                    continue
                if _fares_worse(harsher, milder) and all(map(operator.and_, others, milder.region)):
                    yield from itertools.islice(self._examples(harsher, milder, pairs), 1)

    def score_breaches(self, pairs: Iterable[_Pair]) -> Iterator[Breach]:
        """Find pairs of ranges in which the safer value gets the lower total score."""
        if not self._terms:
            return
        for better, worse in pairs:
            # What each rule adds to the better value's score, less what it adds to the worse one's.
            differences = {}
            for rule_id, (region, points) in self._terms.items():
                sign = self._covers(region, better) - self._covers(region, worse)
                if sign:
                    differences[rule_id] = _Term(self._for_any_value(region), sign * points)
            negative = _ScoreRange(-math.inf, 0)
            parts = self._parts_with_sum(self._space.known, list(differences.values()), negative)
            for part in itertools.islice(parts, 1):
                ids = [name for name, term in differences.items() if all(meet(term.region, part))]
                yield self._breach(better, worse, part, tuple(ids))

    def _routes(self) -> Iterator[_Route]:
        book = self._book
        ordered_ids = {rule.id for rule in kind_of(book).ordered_rules(book)}
        floors = [-math.inf, *(band.from_score or 0 for band in book.bands[1:]), math.inf]
        band_scores = {
            band.id: _ScoreRange(floors[position], floors[position + 1])
            for position, band in enumerate(book.bands)
        }
        blockers: list[Region] = []
        for rule in book.deciders[:-1]:
            # An edited rule has the portfolio's risk until it is counted, and no constraint keeps
            # a policy rule's in order. A brief's risks are means, and only its decisions are.
            is_stand_in = book.provenance.edited and rule.risk == book.default.risk
            is_stand_in |= book.provenance.stands_for is not None
            for side in rule.sides:
                yield _Route(
                    rule,
                    region=self._space.region(side),
                    blockers=tuple(blockers),
                    risk=None if is_stand_in or rule in book.overrides else rule.risk,
                    scores=band_scores.get(rule.id),
                )
            if rule.id in ordered_ids:
                blockers += [self._space.open_region(side) for side in rule.sides]

    def _examples(
        self, harsher: _Route, milder: _Route, pairs: Sequence[_Pair]
    ) -> Iterator[Breach]:
        """Find applicants who reach `harsher` with a better value, and `milder` with a worse."""
        shared = meet(self._for_any_value(harsher.region), self._for_any_value(milder.region))
        tried = set()
        for better, worse in pairs:
            if not (self._covers(harsher.region, better) and self._covers(milder.region, worse)):
                continue
            ends = ((harsher, better), (milder, worse))
            blockers = frozenset(
                self._for_any_value(blocker)
                for route, cell in ends
                for blocker in route.blockers
                if self._covers(blocker, cell)
            )
            band = next(((route.scores, cell) for route, cell in ends if route.scores), None)
            if (blockers, band) in tried:
                continue
            tried.add((blockers, band))
            for unblocked in self._space.outside(shared, sorted(blockers)):
                parts = self._parts_in_band(unblocked, *band) if band else [unblocked]
                for part in parts:
                    yield self._breach(better, worse, part, (harsher.rule.id, milder.rule.id))

    def _parts_in_band(self, region: Region, scores: _ScoreRange, cell: int) -> Iterator[Region]:
        """Find the parts of a region that have one of the `scores` when the column is at `cell`."""
        base = scale_of(self._book).base
        terms = [
            _Term(self._for_any_value(term.region), term.points)
            for term in self._terms.values()
            if self._covers(term.region, cell)
        ]
        sums = _ScoreRange(scores.low - base, scores.high - base)
        return self._parts_with_sum(meet(region, self._space.known), terms, sums)

    def _parts_with_sum(
        self, region: Region, terms: list[_Term], sums: _ScoreRange
    ) -> Iterator[Region]:
        """Find the parts of a region in which the terms that apply add up to one of the `sums`.

        This is branch and bound. A part is halved until its bounds lie inside the range or outside.
        """
        stack = [(region, terms, 0)] if all(region) else []
        while stack:
            self._space.spend()
            part, terms, total = stack.pop()
            undecided = []
            for term in terms:
                overlap = meet(part, term.region)
                if overlap == part:
                    total += term.points
                elif all(overlap):
                    undecided.append(_Term(overlap, term.points))
            least = total + sum(min(term.points, 0) for term in undecided)
            most = total + sum(max(term.points, 0) for term in undecided)
            if sums.low <= least and most < sums.high:
                yield part
            elif least < sums.high and most >= sums.low:
                for half in halves(part, [term.region for term in undecided]):
                    stack.append((half, undecided, total))

    def _covers(self, region: Region, cell: int) -> bool:
        return bool(region[self._index] >> cell & 1)

    def _for_any_value(self, region: Region) -> Region:
        """Drop the region's condition on this column, and keep those on the others."""
        return with_cells(region, self._index, self._space.everything[self._index])

    def _breach(self, better: int, worse: int, region: Region, ids: tuple[str, ...]) -> Breach:
        values = self._axis.values
        return Breach(self._axis.column, values[better], values[worse], region, rules=ids)


def _fares_worse(first: _Route, second: _Route) -> bool:
    if first.rule.severity > second.rule.severity:
        return True
    return first.risk is not None and second.risk is not None and first.risk > second.risk
