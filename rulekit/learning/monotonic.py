"""Where a book breaks a monotone constraint."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.model.regions import Region, Space, Value, halves, meet, with_cells
from rulekit.risk import DECISIONS
from rulekit.rules import Rule, RuleBook
from rulekit.schema import Column


@dataclass(frozen=True)
class Breach:
    """In `region`, the `better` value of the column fares worse than the `worse` one."""

    column: Column
    better: Value
    worse: Value
    region: Region
    rules: tuple[str, ...]


def breaches(book: RuleBook, space: Space) -> Iterator[Breach]:
    for index, axis in enumerate(space.axes):
        if axis.column.monotone:
            cells = list(range(axis.n_ordered))  # from the value that should be safest
            line = _Line(book, space, index, cells if axis.column.monotone == "up" else cells[::-1])
            if kind_of(book).has_score:
                yield from line.points_breaches()
            yield from line.rule_breaches()


@dataclass(frozen=True)
class _Outcome:
    """A way to a decision: `region`, less where any of the `earlier` rules is open."""

    rule: Rule
    region: Region
    earlier: Sequence[Region]
    risk: float | None
    scores: tuple[float, float] | None = None


class _Line:
    """The book as one column moves and the others stay."""

    def __init__(self, book: RuleBook, space: Space, index: int, cells: list[int]) -> None:
        self._book, self._space, self._index, self._cells = book, space, index, cells
        self._terms = [(r, space.region(r.conditions)) for r in book.rules if r.points is not None]

    def rule_breaches(self) -> Iterator[Breach]:
        outcomes = list(self._outcomes())
        rising = self._space.axes[self._index].column.monotone == "up"
        for safe, risky in itertools.permutations(outcomes, 2):
            ends = (safe.region, risky.region) if rising else (risky.region, safe.region)
            is_wrong = _fares_worse(safe, risky) and not (safe.scores and risky.scores)
            if is_wrong and self._space.rises(*ends, self._index):
                yield from itertools.islice(self._witnesses(safe, risky), 1)

    def points_breaches(self) -> Iterator[Breach]:
        """Where a step the safe way loses points in all."""
        for better, worse in itertools.pairwise(self._cells):
            changes = [
                (rule, self._flat(region), (rule.points or 0) * step)
                for rule, region in self._terms
                if (step := self._has(region, better) - self._has(region, worse))
            ]
            terms = [(region, points) for _, region, points in changes]
            for region in itertools.islice(
                self._summing(self._space.known, terms, -float("inf"), 0), 1
            ):
                ids = tuple(rule.id for rule, part, _ in changes if all(meet(part, region)))
                yield self._breach(better, worse, region, ids)

    def _outcomes(self) -> Iterator[_Outcome]:
        book, space = self._book, self._space
        ordered_rules = set(kind_of(book).ordered_rules(book))
        earlier: list[Region] = []
        for rule in book.deciders[:-1]:
            is_counted = rule.risk != book.default.risk or not book.provenance.edited
            scores = None
            if rule in book.bands:
                floors = [
                    -float("inf"),
                    *(band.from_score or 0 for band in book.bands[1:]),
                    float("inf"),
                ]
                at = book.bands.index(rule)
                scores = floors[at], floors[at + 1]
            region = space.region(rule.conditions)
            yield _Outcome(rule, region, tuple(earlier), rule.risk if is_counted else None, scores)
            if rule in ordered_rules:
                earlier.append(space.open_region(rule.conditions))

    def _witnesses(self, safe: _Outcome, risky: _Outcome) -> Iterator[Breach]:
        shared = meet(self._flat(safe.region), self._flat(risky.region))
        tried = set()
        for better, worse in itertools.combinations(self._cells, 2):
            if not (self._has(safe.region, better) and self._has(risky.region, worse)):
                continue
            ends = ((safe, better), (risky, worse))
            stoppers = frozenset(
                self._flat(each)
                for end, cell in ends
                for each in end.earlier
                if self._has(each, cell)
            )
            banded = next(((end.scores, cell) for end, cell in ends if end.scores), None)
            if (stoppers, banded) in tried:
                continue
            tried.add((stoppers, banded))
            for part in self._space.outside(shared, sorted(stoppers)):
                for region in self._in_band(part, *banded) if banded else [part]:
                    yield self._breach(better, worse, region, (safe.rule.id, risky.rule.id))

    def _in_band(self, region: Region, scores: tuple[float, float], cell: int) -> Iterator[Region]:
        base = scale_of(self._book).base
        terms = [
            (self._flat(part), r.points or 0) for r, part in self._terms if self._has(part, cell)
        ]
        return self._summing(
            meet(region, self._space.known), terms, scores[0] - base, scores[1] - base
        )

    def _summing(
        self, region: Region, terms: list[tuple[Region, int]], low: float, high: float
    ) -> Iterator[Region]:
        """Parts of a region in which the terms that apply add up to from `low` to under `high`."""
        pending = [(region, terms, 0)] if all(region) else []
        while pending:
            self._space.spend()
            region, terms, total = pending.pop()
            terms = [(met, points) for part, points in terms if all(met := meet(region, part))]
            total += sum(points for part, points in terms if part == region)
            terms = [(part, points) for part, points in terms if part != region]
            least = total + sum(min(points, 0) for _, points in terms)
            most = total + sum(max(points, 0) for _, points in terms)
            if low <= least and most < high:
                yield region
            elif least < high and most >= low:
                pending += [
                    (half, terms, total) for half in halves(region, [part for part, _ in terms])
                ]

    def _has(self, region: Region, cell: int) -> int:
        return region[self._index] >> cell & 1

    def _flat(self, region: Region) -> Region:
        """With this column's own condition lifted."""
        return with_cells(region, self._index, self._space.everything[self._index])

    def _breach(self, better: int, worse: int, region: Region, ids: tuple[str, ...]) -> Breach:
        axis = self._space.axes[self._index]
        return Breach(axis.column, axis.values[better], axis.values[worse], region, ids)


def _fares_worse(first: _Outcome, second: _Outcome) -> bool:
    """A risk that only stands in until its rule is counted is not compared."""
    a, b = (DECISIONS.index(each.rule.decision or "refer") for each in (first, second))
    return a > b or (
        first.risk is not None and second.risk is not None and first.risk > second.risk
    )
