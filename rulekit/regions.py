"""Rules as exact sets of applicants, so that claims about a book are proved and not sampled.

A book's conditions cut each column into a few cells, within which every condition gives one
answer. A region holds, for each column, the cells that it covers as the bits of an integer.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rulekit.conditions import Condition, Interval, Levels, is_true
from rulekit.induction.thresholds import roundest
from rulekit.schema import Column, Schema
from rulekit.values import Mask

Region = tuple[int, ...]
Value = float | str | None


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
        self._position = {name: index for index, name in enumerate(by_column)}
        self._cells = [axis.column.read(pd.Series(axis.values)) for axis in self.axes]

    def region(self, conditions: Iterable[Condition]) -> Region:
        """Where all of the conditions are true."""
        bits = list(self.everything)
        for condition in conditions:
            index = self._position[condition.column]
            bits[index] &= _bits(is_true(condition, self.axes[index].column, self._cells[index]))
        return tuple(bits)

    def rises(self, start: Region, end: Region, index: int) -> bool:
        """Whether raising one column, and changing nothing else, can lead from `start` to `end`."""
        ordered = (1 << self.axes[index].n_ordered) - 1
        first, last = start[index] & ordered, end[index] & ordered
        if not first or (first & -first).bit_length() >= last.bit_length():
            return False
        return all(a & b or i == index for i, (a, b) in enumerate(zip(start, end, strict=True)))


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


def _bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _axis(column: Column, conditions: Sequence[Condition]) -> Axis:
    blank: list[Value] = [None] * (column.knows_blanks or any(each.blank for each in conditions))
    if column.kind == "number":
        intervals = [each for each in conditions if isinstance(each, Interval)]
        ends = {end for each in intervals for end in (each.low, each.high) if math.isfinite(end)}
        numbers = _numbers(sorted(ends), column.special)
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
