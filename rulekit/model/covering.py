"""This module finds a short list of regions that gives everyone the same answer as a longer book.

The book is given as *parts*, which share no applicant: a tree's leaves, or what each rule of a list
takes. A region of the short list grows from one part, by losing its limits and by absorbing other
parts with the same answer. It may overlap any part that an earlier region took. Of every other part
it takes all or nothing, so its counts are exactly the sum of its parts' counts.

    parts:  a > 1: decline;   a <= 1 and b > 5: decline;   a <= 1 and b <= 5: approve
    list:   a > 1: decline;   b > 5: decline;              everyone else: approve

A set of parts is an integer in which bit i stands for part i.
"""

import functools
import itertools
import operator
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rulekit.model.regions import Region, Space, meet, with_cells

_MOST_SEEDS = 8  # so many parts are grown for each place in the list, and the best is kept


class Part(NamedTuple):
    """The applicants in `region` who are in none of the `blockers`.

    Parts with a lower `answer` are listed first, where they can be. One that `is_fixed` must have
    an answer of its own, and its region is listed as it is.
    """

    region: Region
    blockers: Sequence[Region]
    answer: tuple[int, ...]
    is_fixed: bool = False


class Cover(NamedTuple):
    """A region of the short list, with the positions of the parts that it takes."""

    region: Region
    parts: list[int]


def short_list(space: Space, domain: Region, parts: Sequence[Part]) -> list[Cover]:
    """Cover parts that together make up the `domain`. A part's region may overlap earlier parts."""
    return list(_Search(space, domain, parts).covers())


class _Search:
    def __init__(self, space: Space, domain: Region, parts: Sequence[Part]) -> None:
        self._space, self._domain, self._parts = space, domain, parts
        self._waiting = (1 << len(parts)) - 1
        self._by_answer: dict[tuple[int, ...], int] = defaultdict(int)
        self._by_cells: list[dict[int, int]] = [defaultdict(int) for _cells in domain]
        for position, part in enumerate(parts):
            self._by_answer[part.answer] |= 1 << position
            for index, cells in enumerate(part.region):
                self._by_cells[index][cells] |= 1 << position
        self._on_axis = functools.cache(self._compare_on_axis)
        self._reaches = functools.cache(self._holds_anyone_of)

    def covers(self) -> Iterator[Cover]:
        while self._waiting:
            # Some answer has a candidate, since the first waiting part overlaps no other.
            by_answer = (self._candidates(alike) for _, alike in sorted(self._by_answer.items()))
            best = min(next(filter(None, by_answer)), key=self._length)
            self._waiting &= ~sum(1 << position for position in best.parts)
            yield best

    def _length(self, cover: Cover) -> tuple[int, int]:
        """Prefer the fewest conditions, and then the most parts."""
        return sum(map(operator.ne, cover.region, self._domain)), -len(cover.parts)

    def _candidates(self, alike: int) -> list[Cover]:
        """Give the regions that could come next, for the parts that are `alike` in their answer."""
        seeds = (self._parts[position] for position in _positions(self._waiting & alike))
        grown = (region for seed in seeds if (region := self._grown(seed, alike)) is not None)
        return [
            Cover(region, list(_positions(self._compare(region)[1] & self._waiting & alike)))
            for region in itertools.islice(grown, _MOST_SEEDS)
        ]

    def _grown(self, seed: Part, alike: int) -> Region | None:
        region = self._settled(seed.region, alike)
        if region is None or seed.is_fixed:
            return region
        for widenings in (self._without_condition, self._with_neighbours, self._with_open_ends):
            for index, all_cells in enumerate(self._domain):
                if region[index] == all_cells:
                    continue
                for cells in widenings(region, index, alike):
                    wider = self._with_more(region, index, cells)
                    region = self._settled(wider, alike) or region
        return region

    def _without_condition(self, region: Region, index: int, alike: int) -> list[int]:
        return [self._domain[index]]

    def _with_neighbours(self, region: Region, index: int, alike: int) -> list[int]:
        """Give the cells of the like parts from which only this column keeps the region."""
        in_line, _inside = self._compare(with_cells(region, index, self._domain[index]))
        wanted = in_line & self._waiting & alike
        groups = self._by_cells[index].items()
        return [cells for cells, parts in groups if parts & wanted and cells & ~region[index]]

    def _with_open_ends(self, region: Region, index: int, alike: int) -> list[int]:
        """Give the lowest number and the highest, to turn "over 2 and at most 5" into "over 2"."""
        numbers = self._domain[index] & self._space.axes[index].numbers
        if not numbers & region[index]:
            return []
        return [numbers & -numbers, 1 << (numbers.bit_length() - 1)]

    def _settled(self, region: Region, alike: int) -> Region | None:
        """Widen a region until it cuts through no part. Give None if it takes an unlike one."""
        while True:
            meeting, inside = self._compare(region)
            meeting &= self._waiting
            if self._first_reached(region, meeting & ~alike):
                return None
            if not (cut := self._first_reached(region, meeting & ~inside & alike)):
                return region
            for index, cells in enumerate(cut.region):
                if cells & ~region[index]:
                    region = self._with_more(region, index, cells)

    def _with_more(self, region: Region, index: int, cells: int) -> Region:
        axis = self._space.axes[index]
        return with_cells(region, index, axis.without_holes(region[index] | cells))

    def _first_reached(self, region: Region, among: int) -> Part | None:
        """Of some parts whose regions overlap this one, find one that has an applicant in it."""
        for position in _positions(among):
            part = self._parts[position]
            if not part.blockers or self._reaches(meet(region, part.region), position):
                return part
        return None

    def _holds_anyone_of(self, region: Region, position: int) -> bool:
        return self._space.has_outside(region, self._parts[position].blockers)

    def _compare(self, region: Region) -> tuple[int, int]:
        """Give the parts whose regions overlap this one, and those whose regions lie inside it."""
        meeting = inside = -1  # every bit is set
        for meeting_here, inside_here in itertools.starmap(self._on_axis, enumerate(region)):
            meeting &= meeting_here
            inside &= inside_here
        return meeting, inside

    def _compare_on_axis(self, index: int, cells: int) -> tuple[int, int]:
        groups = self._by_cells[index].items()
        meeting = sum(parts for own, parts in groups if own & cells)
        return meeting, sum(parts for own, parts in groups if not own & ~cells)


def _positions(bits: int) -> Iterator[int]:
    while bits:
        lowest = bits & -bits
        yield lowest.bit_length() - 1
        bits ^= lowest
