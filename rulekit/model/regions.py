"""This module treats rules as exact sets of applicants, to prove claims such as "there is no gap".

The limits and levels that a book's conditions name cut each column into a few *cells*. Every
condition gives one result throughout a cell, so a single value can stand for the whole cell.

A set of a column's cells is an integer in which bit i stands for cell i. A *region* is a tuple of
such bit sets, one for each column, and holds the applicants who are in a marked cell of every
column. For example, two rules that test age against 25 and 60, and test home, give these cells:

    age:   cell 0 is under 25, 1 is exactly 25, 2 is between, 3 is exactly 60, 4 is over 60
    home:  cell 0 is "own", 1 is "rent"

                                           age      home     (cell 0 is the rightmost bit)
    age is at most 25 AND home is rent    (0b00011, 0b10)
    age is over 60                        (0b10000, 0b11)
    their intersection, by bitwise AND    (0b00000, 0b10)

No cell of age is left, so the intersection is empty, and no applicant can match both rules. In
general, `all(region)` says whether a region holds anyone.
"""

import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from rulekit._utils.near_matches import near_key
from rulekit._utils.thresholds import roundest
from rulekit._utils.values import Mask, Numbers
from rulekit.errors import RulekitError
from rulekit.model.conditions import (
    Condition,
    Interval,
    Levels,
    is_true,
    levels_named_by,
    no_numbers,
    thresholds_of,
)
from rulekit.model.schema import NO_LIMITS, Column, Schema

Region = tuple[int, ...]
Value = float | str | None

_MAX_SEARCH_STEPS = 300_000
_MAX_CUTS_TRIED = 8


@dataclass(frozen=True)
class Axis:
    """The cells of one column, each given by one of its `values`.

    The first `n_ordered` values are in rising order. Special codes and unordered levels follow.
    If there is a cell for blanks, it is the last, and its value is None.
    """

    column: Column
    values: tuple[Value, ...]
    n_ordered: int
    thresholds: tuple[float, ...]

    @property
    def numbers(self) -> int:
        """The cells that hold quantities. A category has none."""
        return _lowest_bits(self.n_ordered) if self.column.kind == "number" else 0

    @property
    def blank(self) -> int:
        """The cell for blanks, as a bit set, which is empty if there is no such cell."""
        return 1 << (len(self.values) - 1) if None in self.values[-1:] else 0

    def without_holes(self, cells: int) -> int:
        """Add the numbers between those in a set of cells, since a condition has only one range."""
        numbers = cells & self.numbers
        return cells | ((1 << numbers.bit_length()) - (numbers & -numbers)) if numbers else cells

    def condition(self, cells: int, domain: int) -> Condition:
        """Give the condition that is true in just these cells, of those in `domain`."""
        name = self.column.name
        blank = bool(cells & self.blank) if domain & self.blank else None
        values = [value for cell, value in enumerate(self.values) if cells >> cell & 1]
        if self.column.kind == "category":
            levels = [value for value in self.values if isinstance(value, str)]
            # The last level's cell stands for "any other", which only a complement can hold.
            complement = self.column.has_other and levels[-1] in values
            named = frozenset(level for level in levels if (level in values) != complement)
            return Levels(name, named, complement, blank)
        codes = frozenset(code for code in self.column.special if code in values)
        numbers = [value for value in values if isinstance(value, float) and value not in codes]
        if not numbers:
            return no_numbers(name, codes=codes, blank=blank)
        others = domain & self.numbers & ~cells
        low, high = -math.inf, math.inf
        if others & ((cells & -cells) - 1):  # some lie below the lowest of the cells
            low = max(each for each in self.thresholds if each <= numbers[0])
        if others > cells & self.numbers:  # some lie above the highest
            high = min(each for each in self.thresholds if each >= numbers[-1])
        return Interval(name, low, high, low == numbers[0], high == numbers[-1], codes, blank)


class Space:
    """All possible applicants, with one axis for each column that the conditions name.

    `everything` is the region that holds all of them. Only conditions that were given to the
    constructor can be turned into regions, because any other might cut through a cell.
    The space reaches past the accepted ranges, where a policy rule may still decline.
    """

    def __init__(
        self, schema: Schema, conditions: Iterable[Condition], max_steps: int = _MAX_SEARCH_STEPS
    ) -> None:
        by_column: dict[str, list[Condition]] = defaultdict(list)
        for condition in conditions:
            by_column[condition.column].append(condition)
        self.axes = [_make_axis(schema[name], by_column[name]) for name in by_column]
        self.everything: Region = tuple(_lowest_bits(len(axis.values)) for axis in self.axes)
        self._schema = schema
        self._steps_left = max_steps
        self._axis_index = {name: index for index, name in enumerate(by_column)}
        self._cells = [axis.column.read(pd.Series(axis.values)) for axis in self.axes]

    def region(self, conditions: Iterable[Condition]) -> Region:
        """Return the region in which all of the conditions are true."""
        bit_sets = list(self.everything)
        for condition in conditions:
            index = self._axis_index[condition.column]
            true_cells = is_true(condition, self.axes[index].column, self._cells[index])
            bit_sets[index] &= mask_to_bits(true_cells)
        return tuple(bit_sets)

    def open_region(self, conditions: Iterable[Condition]) -> Region:
        """Return the region in which each of the conditions is true or unknown."""
        return self.region(
            replace(condition, blank=condition.blank is not False) for condition in conditions
        )

    @cached_property
    def known(self) -> Region:
        """The space without the numbers that are not accepted, or blanks that are not known."""
        bit_sets = []
        for axis, cells in zip(self.axes, self._cells, strict=True):
            column = self._schema[axis.column.name]
            is_unknown = cells.blank & (not column.knows_blanks)
            if isinstance(cells, Numbers):
                is_unknown |= column.is_beyond(cells.values)
            bit_sets.append(mask_to_bits(~is_unknown))
        return tuple(bit_sets)

    def example(self, region: Region) -> dict[str, Value]:
        """Return one applicant in the region, with the most natural values that it allows."""
        applicant = {}
        for bits, axis in zip(region, self.axes, strict=True):
            values = [value for cell, value in enumerate(axis.values) if bits & (1 << cell)]
            value = min(values, key=_awkwardness)
            if isinstance(value, float):
                value = axis.column.as_given(value)
            applicant[axis.column.name] = value
        return applicant

    def outside(self, region: Region, covers: Sequence[Region]) -> Iterator[Region]:
        """Yield the parts of `region` that lie in none of the regions in `covers`.

        The region is split in two again and again, until each part is either untouched by all
        of the covers or wholly inside one of them.
        """
        pending = [(region, covers)] if all(region) else []
        while pending:
            self.spend()
            part, candidates = pending.pop()
            intersections = (meet(part, cover) for cover in candidates)
            overlaps = [overlap for overlap in intersections if all(overlap)]
            if not overlaps:
                yield part
            elif part not in overlaps:
                pending += [(half, overlaps) for half in halves(part, overlaps)]

    def has_outside(self, region: Region, covers: Sequence[Region]) -> bool:
        """Say whether anyone in `region` lies in none of the `covers`."""
        return next(self.outside(region, covers), None) is not None

    def spend(self) -> None:
        """Count one step of a search, and stop after too many: some rules would take years."""
        self._steps_left -= 1
        if self._steps_left < 0:
            raise RulekitError("These rules are too entangled to analyse. Use fewer of them.")

    def rises(self, start: Region, end: Region, index: int) -> bool:
        """Say whether raising only the column at `index` can move someone from `start` to `end`."""
        ordered_cells = _lowest_bits(self.axes[index].n_ordered)
        start_cells, end_cells = start[index] & ordered_cells, end[index] & ordered_cells
        if not start_cells:
            return False
        lowest_start = (start_cells & -start_cells).bit_length()  # x & -x keeps x's lowest bit
        highest_end = end_cells.bit_length()
        if lowest_start >= highest_end:
            return False
        # No other column changes, so the two regions must share a cell of each.
        for axis_index, (start_bits, end_bits) in enumerate(zip(start, end, strict=True)):
            if axis_index != index and not start_bits & end_bits:
                return False
        return True


def meet(first: Region, second: Region) -> Region:
    """Intersect two regions. The result is empty if any column has no cell left."""
    return tuple(map(operator.and_, first, second))


def with_cells(region: Region, index: int, bits: int) -> Region:
    """Return a copy of the region in which the column at `index` has the cells in `bits`."""
    return (*region[:index], bits, *region[index + 1 :])


def halves(region: Region, parts: Sequence[Region]) -> tuple[Region, Region]:
    """Split a region in two along the boundary of one of `parts`, which are regions inside it.

    A part that the cut crosses has to be searched in both halves, so the cut crosses few of them.
    """
    # For each column, this counts how many parts have each set of cells.
    counts_by_axis = [Counter(bit_sets) for bit_sets in zip(*parts, strict=True)]
    # The column to cut is the one on which the fewest parts fill the whole region.
    index = min(range(len(region)), key=lambda axis: counts_by_axis[axis][region[axis]])
    part_counts = counts_by_axis[index]

    def n_parts_crossed(cut: int) -> int:
        return sum(count for bits, count in part_counts.items() if bits & cut and bits & ~cut)

    commonest = part_counts.most_common(_MAX_CUTS_TRIED + 1)  # one may be the region's own cells
    cuts = [bits for bits, _ in commonest if bits != region[index]]
    cut = min(cuts, key=n_parts_crossed)
    return with_cells(region, index, region[index] & ~cut), with_cells(region, index, cut)


def overlapping_pairs(
    schema: Schema, rules: Sequence[Sequence[Condition]]
) -> Iterator[tuple[int, int]]:
    """Yield the indices of every two rules that one applicant could match, the lower one first."""
    space = Space(schema, itertools.chain(*rules))
    regions = [space.region(conditions) for conditions in rules]
    # These bit sets hold rules, not cells: bit j of overlaps[i] says that rule i may overlap rule
    # j. Every pair starts as possible, and each column removes the pairs that share no cell of it.
    overlaps = [_lowest_bits(len(rules))] * len(rules)
    for index in range(len(space.axes)):
        rules_sharing = _rules_sharing_a_cell([region[index] for region in regions])
        for rule, region in enumerate(regions):
            overlaps[rule] &= rules_sharing[region[index]]
    for rule, others in enumerate(overlaps):
        for other in range(rule + 1, others.bit_length()):
            if (others >> other) & 1:
                yield rule, other


def _rules_sharing_a_cell(cells_by_rule: Sequence[int]) -> dict[int, int]:
    """Map each set of cells in one column to the bit set of the rules that have any of them.

    Many rules have the same cells, so this is much faster than comparing every two rules.
    """
    rules_by_cells: dict[int, int] = defaultdict(int)
    for rule, cells in enumerate(cells_by_rule):
        rules_by_cells[cells] |= 1 << rule
    rules_sharing = dict.fromkeys(rules_by_cells, 0)
    for cells in rules_by_cells:
        for other_cells, rules in rules_by_cells.items():
            if cells & other_cells:
                rules_sharing[cells] |= rules
    return rules_sharing


def _awkwardness(value: Value) -> int:
    """Rank a value as an example. Levels and whole numbers from zero up are the most natural."""
    if value is None:
        return 3
    if isinstance(value, str):
        return 0
    is_negative, is_fractional = value < 0, value % 1 != 0
    return int(is_negative) + int(is_fractional)


def _lowest_bits(count: int) -> int:
    """Return the bit set of the first `count` positions. For example, 3 gives 0b111."""
    return (1 << count) - 1


def mask_to_bits(mask: Mask) -> int:
    return int.from_bytes(np.packbits(mask, bitorder="little").tobytes(), "little")


def _make_axis(column: Column, conditions: Sequence[Condition]) -> Axis:
    """Cut a column into the cells that its conditions can tell apart."""
    values: list[Value]
    if column.kind == "number":
        numbers = _number_cells(column, conditions)
        values, n_ordered = [*numbers, *column.special], len(numbers)
    else:
        values = [*_level_cells(column, conditions)]
        n_ordered = len(column.ranked_levels)
    if column.knows_blanks or any(condition.blank is not None for condition in conditions):
        values.append(None)
    unlimited = replace(column, accepted_range=NO_LIMITS)
    return Axis(unlimited, tuple(values), n_ordered, tuple(thresholds_of(conditions)))


def _number_cells(column: Column, conditions: Sequence[Condition]) -> list[float]:
    """List, in order, each limit of the conditions and a round number from each gap around them.

    None of the numbers is a special code, because a code does not stand for its neighbours.
    """
    low, high = column.accepted
    codes = {*column.special, *column.unseen_codes}.difference(dict(column.words).values())
    numbers = []
    for below, above in itertools.pairwise([-math.inf, *thresholds_of(conditions), math.inf]):
        start = below if math.isinf(below) else math.nextafter(below, math.inf)
        in_gap = _round_number_in(start, above, codes)
        if in_gap and not low <= in_gap[0] <= high:  # an accepted number is the better example
            in_gap = _round_number_in(max(start, low), min(above, high), codes) or in_gap
        numbers += in_gap
        if math.isfinite(above) and above not in codes:
            numbers.append(above)
    return numbers


def _round_number_in(start: float, end: float, codes: set[float]) -> list[float]:
    """List one number from `start` to just under `end` that is no code, if there is one."""
    if start in codes:
        start = math.nextafter(start, math.inf)
    end = min([end, *(code for code in codes if start < code < end)])
    return [roundest(start, end)] if start < end else []


def _level_cells(column: Column, conditions: Sequence[Condition]) -> list[str]:
    """List the column's levels, those that only conditions name, and one for "any other"."""
    listed = dict.fromkeys([*column.ranked_levels, *column.levels])  # the ordered ones first
    levels = [*listed, *sorted(levels_named_by(conditions).difference(listed))]
    if column.pooled:
        any_other = "any other"
        taken_keys = set(map(near_key, levels))
        while near_key(any_other) in taken_keys:  # it must resemble no real level
            any_other += "*"
        levels.append(any_other)
    elif column.rare_levels:
        levels.append(column.rare_levels[0])
    return levels
