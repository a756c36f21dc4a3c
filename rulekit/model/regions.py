"""Rules as exact sets of applicants, so that claims about a book are proved and not sampled.

A book's conditions cut each column into a few cells, within which every condition gives one
answer. A region holds, for each column, the cells that it covers as the bits of an integer.
"""

import itertools
import math
import operator
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulekit._utils.thresholds import roundest
from rulekit._utils.values import Mask
from rulekit.conditions import Condition, Interval, Levels, is_true
from rulekit.errors import RulekitError
from rulekit.schema import Column, Schema

Region = tuple[int, ...]
Value = float | str | None

_MOST_STEPS = 300_000
_EDGES_TRIED = 8


@dataclass(frozen=True)
class Axis:
    """One value from each cell of a column. The first `n_ordered` rise; None is the blank."""

    column: Column
    values: tuple[Value, ...]
    n_ordered: int


class Space:
    """Every combination of known values, in the columns that the conditions name."""

    def __init__(self, schema: Schema, conditions: Iterable[Condition]) -> None:
        by_column: dict[str, list[Condition]] = {}
        for condition in conditions:
            by_column.setdefault(condition.column, []).append(condition)
        self.axes = [_axis(schema[name], found) for name, found in by_column.items()]
        self.everything: Region = tuple((1 << len(axis.values)) - 1 for axis in self.axes)
        self._steps = 0
        self._position = {name: index for index, name in enumerate(by_column)}
        self._cells = [axis.column.read(pd.Series(axis.values)) for axis in self.axes]

    def region(self, conditions: Iterable[Condition]) -> Region:
        """Where all of the conditions are true."""
        bits = list(self.everything)
        for condition in conditions:
            index = self._position[condition.column]
            bits[index] &= _bits(is_true(condition, self.axes[index].column, self._cells[index]))
        return tuple(bits)

    def open_region(self, conditions: Iterable[Condition]) -> Region:
        """Where none of the conditions is false."""
        return self.region(replace(each, blank=each.blank is not False) for each in conditions)

    @property
    def known(self) -> Region:
        """Everything but the blanks of columns that do not know blanks."""
        return tuple(
            bits >> (axis.values[-1:] == (None,) and not axis.column.knows_blanks)
            for bits, axis in zip(self.everything, self.axes, strict=True)
        )

    def example(self, region: Region) -> dict[str, Value]:
        """An applicant in the region, with whole numbers from zero up where it allows them."""
        found = {}
        for bits, axis in zip(region, self.axes, strict=True):
            values = [each for at, each in enumerate(axis.values) if bits >> at & 1]
            found[axis.column.name] = min(values, key=_oddness)
        return found

    def outside(self, region: Region, covers: Sequence[Region]) -> Iterator[Region]:
        """The parts of a region that no cover reaches."""
        pending = [(region, covers)] if all(region) else []
        while pending:
            self.spend()
            region, covers = pending.pop()
            covers = [met for cover in covers if all(met := meet(region, cover))]
            if not covers:
                yield region
            elif region not in covers:
                pending += [(half, covers) for half in halves(region, covers)]

    def spend(self) -> None:
        """Rules can be written that would take years to prove anything of."""
        self._steps += 1
        if self._steps > _MOST_STEPS:
            raise RulekitError("These rules are too entangled to check. Simplify them.")

    def rises(self, start: Region, end: Region, index: int) -> bool:
        """Whether raising one column, and changing nothing else, can lead from `start` to `end`."""
        ordered = (1 << self.axes[index].n_ordered) - 1
        first, last = start[index] & ordered, end[index] & ordered
        if not first or (first & -first).bit_length() >= last.bit_length():
            return False
        return all(a & b or i == index for i, (a, b) in enumerate(zip(start, end, strict=True)))


def meet(first: Region, second: Region) -> Region:
    """What two regions share. It is empty if any column has no cell left."""
    return tuple(map(operator.and_, first, second))


def with_cells(region: Region, index: int, bits: int) -> Region:
    return (*region[:index], bits, *region[index + 1 :])


def halves(region: Region, parts: Sequence[Region]) -> tuple[Region, Region]:
    """A region cut in two, along an edge of some of its parts that crosses few of the others."""
    by_axis = [Counter(bits) for bits in zip(*parts, strict=True)]
    index = min(range(len(region)), key=lambda each: by_axis[each][region[each]])
    seen = by_axis[index]
    edges = [bits for bits, _ in seen.most_common(_EDGES_TRIED + 1) if bits != region[index]]
    cut = min(
        edges, key=lambda edge: sum(n for bits, n in seen.items() if bits & edge and bits & ~edge)
    )
    return with_cells(region, index, region[index] & ~cut), with_cells(region, index, cut)


def overlapping_pairs(
    schema: Schema, rules: Sequence[Sequence[Condition]]
) -> Iterator[tuple[int, int]]:
    """The positions of every two rules that one applicant could meet."""
    space = Space(schema, itertools.chain(*rules))
    regions = [space.region(rule) for rule in rules]
    meets = [(1 << len(rules)) - 1] * len(rules)  # for each rule, the others as bits
    for index in range(len(space.axes)):
        holders: dict[int, int] = {}
        for rule, region in enumerate(regions):
            holders[region[index]] = holders.get(region[index], 0) | 1 << rule
        sharing = {a: sum(held for b, held in holders.items() if a & b) for a in holders}
        meets = [met & sharing[region[index]] for met, region in zip(meets, regions, strict=True)]
    for rule, met in enumerate(meets):
        yield from (
            (rule, other) for other in range(rule + 1, met.bit_length()) if met >> other & 1
        )


def _oddness(value: Value) -> int:
    return 3 if value is None else 0 if isinstance(value, str) else (value < 0) + bool(value % 1)


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _axis(column: Column, conditions: Sequence[Condition]) -> Axis:
    blank: list[Value] = [None] * (
        column.knows_blanks or any(each.blank is not None for each in conditions)
    )
    if column.kind == "number":
        intervals = [each for each in conditions if isinstance(each, Interval)]
        ends = {end for each in intervals for end in (each.low, each.high) if math.isfinite(end)}
        numbers = _numbers(sorted(ends), (*column.special, *column.unseen_codes))
        return Axis(column, (*numbers, *column.special, *blank), len(numbers))
    named = {level for each in conditions if isinstance(each, Levels) for level in each.levels}
    levels = [*column.levels, *sorted(named.difference(column.levels))]
    if column.pooled:
        others = (f"any other{'*' * stars}" for stars in itertools.count())
        levels.append(next(each for each in others if each not in levels))
    return Axis(column, (*levels, *blank), len(column.levels) * column.ordered)


def _numbers(ends: Sequence[float], special: Sequence[float]) -> list[float]:
    """Each end, and a round number from each gap around the ends."""
    found = []
    for below, above in itertools.pairwise([-math.inf, *ends, math.inf]):
        ceiling = min([above, *(code for code in special if below < code < above)])
        floor = below if math.isinf(below) else math.nextafter(below, math.inf)
        if floor < ceiling:
            found.append(roundest(floor, ceiling))
        if math.isfinite(above) and above not in special:
            found.append(above)
    return found
