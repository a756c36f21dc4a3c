"""This module finds the cheapest approval in a tree or a list that is too large for the solver.

A *region* allows some of the choices for each column, so its cheapest point takes the cheapest of
each. The search starts with a region for each approving rule, and always looks at the cheapest
point of all. If an earlier rule stops that point, the rule is cut out of the region and the pieces
go back into the queue. The first point that nothing stops is therefore the cheapest there is.

Sets are held as the bits of an int, because the search does little but intersect them.
"""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from rulekit._utils.values import Mask
from rulekit.analysis.explanation.choices import Choices, SearchLimitError
from rulekit.book.data import Book
from rulekit.book.kinds import kind_of
from rulekit.model.conditions import Condition
from rulekit.rules import Side

MAX_REGIONS = 200_000

# For some columns, by position, the set of allowed choices. The lowest bit is the cheapest choice.
Region = dict[int, int]


class _Queued(NamedTuple):
    cost: float
    arrival: int  # settles a tie
    region: Region
    n_blockers: int  # how many of the blockers come before the approving rule


def choose_best_first(book: Book, columns: Sequence[Choices]) -> list[int] | None:
    """Give the position of the choice for each column, or None if no choices reach approval."""
    return _Search(book, columns).run()


class _Search:
    """A *blocker* is a side of an ordered rule. Unless it is false, no later rule can decide."""

    def __init__(self, book: Book, columns: Sequence[Choices]) -> None:
        self._by_cost = [np.argsort(column.costs, kind="stable") for column in columns]
        self._costs = [sorted(column.costs) for column in columns]
        self._queue: list[_Queued] = []
        self._n_regions = 0
        self._blockers: list[Region] = []
        self._ruled_out: dict[tuple[int, int], int] = {}

        true = self._as_sets([column.true for column in columns])
        not_false = self._as_sets([column.not_false for column in columns])
        n_ordered = len(kind_of(book).ordered_rules(book))
        for position, rule in enumerate((*book.overrides, *book.rules)):
            if rule.decision == "approve":
                for side in rule.sides:
                    self._enqueue(_region_of(side, true), len(self._blockers))
            if position < n_ordered:
                self._blockers += [_region_of(side, not_false) for side in rule.sides]

    def run(self) -> list[int] | None:
        while self._queue:
            _cost, _arrival, region, n_blockers = heapq.heappop(self._queue)
            point = [_lowest(region.get(column, 1)) for column in range(len(self._costs))]
            stopping = (1 << n_blockers) - 1
            for column, choice in enumerate(point):
                stopping &= ~self._blockers_ruled_out(column, choice)
            if not stopping:
                return [int(order[at]) for order, at in zip(self._by_cost, point, strict=True)]
            for piece in self._pieces_outside(region, self._blockers[_lowest(stopping)]):
                self._enqueue(piece, n_blockers)
        return None

    def _as_sets(self, masks: list[dict[Condition, Mask]]) -> dict[Condition, tuple[int, int]]:
        """Give each condition's column, and the set of choices that its mask holds."""
        sets = {}
        for column, by_condition in enumerate(masks):
            for condition, mask in by_condition.items():
                packed = np.packbits(mask[self._by_cost[column]], bitorder="little")
                sets[condition] = (column, int.from_bytes(packed.tobytes(), "little"))
        return sets

    def _enqueue(self, region: Region, n_blockers: int) -> None:
        if not all(region.values()):
            return
        self._n_regions += 1
        if self._n_regions > MAX_REGIONS:
            raise SearchLimitError
        cost = sum(self._costs[column][_lowest(allowed)] for column, allowed in region.items())
        heapq.heappush(self._queue, _Queued(cost, self._n_regions, region, n_blockers))

    def _blockers_ruled_out(self, column: int, choice: int) -> int:
        """Give the set of blockers that this one choice makes false."""
        if (column, choice) not in self._ruled_out:
            self._ruled_out[column, choice] = sum(
                1 << position
                for position, blocker in enumerate(self._blockers)
                if column in blocker and not blocker[column] & (1 << choice)
            )
        return self._ruled_out[column, choice]

    def _pieces_outside(self, region: Region, blocker: Region) -> Iterator[Region]:
        """Divide what is left of a region without the blocker into pieces that do not overlap."""
        inside = dict(region)
        for column, blocked in blocker.items():
            allowed = inside.get(column, (1 << len(self._costs[column])) - 1)
            yield inside | {column: allowed & ~blocked}
            inside[column] = allowed & blocked


def _region_of(side: Side, sets: Mapping[Condition, tuple[int, int]]) -> Region:
    region: Region = {}
    for condition in side:
        column, allowed = sets[condition]
        region[column] = region.get(column, allowed) & allowed
    return region


def _lowest(members: int) -> int:
    """Give the position of the lowest bit that is set."""
    return (members & -members).bit_length() - 1
