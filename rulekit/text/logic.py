"""AND, OR and NOT on conditions, in SQL's logic of true, false and unknown.

Any combination is kept as *sides* that are joined by OR, each of which has at most one condition
on a column. That is the form in which a rule holds it.
"""

import itertools
from dataclasses import replace

from rulekit.book.integrity import MOST_SIDES
from rulekit.errors import RulekitError
from rulekit.model.conditions import (
    Condition,
    Interval,
    Levels,
    merge,
    no_numbers,
    three_valued_not,
    three_valued_or,
)
from rulekit.model.schema import Column
from rulekit.rules import Side

Sides = list[Side]


class TooManySides(RulekitError):
    """A rule has more than `MOST_SIDES` sides, once its brackets are multiplied out."""


def both(first: Sides, second: Sides) -> Sides:
    if len(first) * len(second) > MOST_SIDES:
        raise TooManySides
    return list(dict.fromkeys(_merged(*pair) for pair in itertools.product(first, second)))


def either(first: Sides, second: Sides) -> Sides:
    """Two sides that each have one condition, on the same column, become one where they can."""
    sides = list(first)
    for side in second:
        for position, earlier in enumerate(sides):
            if len(side) == len(earlier) == 1 and (joined := _union(earlier[0], side[0])):
                sides[position] = (joined,)
                break
        else:
            if side not in sides:
                sides.append(side)
    if len(sides) > MOST_SIDES:
        raise TooManySides
    return sides


def opposite(condition: Condition, column: Column) -> Sides:
    """Give what is true where the condition is false, and unknown where it is unknown."""
    if isinstance(condition, Levels):
        return [(condition.opposite(),)]
    pieces = condition.outside() or [no_numbers(column.name)]
    first, *others = (replace(each, blank=three_valued_not(condition.blank)) for each in pieces)
    other_codes = frozenset(column.special) - condition.codes
    return [(replace(first, codes=other_codes),), *((piece,) for piece in others)]


def same_level(first: Column, second: Column, negated: bool) -> Sides:
    """Compare two closed categories, with a side for each level that either of them has.

    A level that only one has needs a side too, so that it is unknown beside a blank, as in SQL.
    """
    levels = dict.fromkeys([*first.known_levels, *second.known_levels])
    pairs = [(first, second)]
    if negated and len(levels) == 1:
        pairs.append((second, first))  # no other level's side is there to be unknown
    return [
        _merged(
            (Levels(one.name, frozenset([level])),),
            (Levels(other.name, frozenset([level]), complement=negated),),
        )
        for one, other in pairs
        for level in levels
    ]


def _merged(first: Side, second: Side) -> Side:
    by_column = {condition.column: condition for condition in first}
    for condition in second:
        earlier = by_column.get(condition.column)
        by_column[condition.column] = merge(earlier, condition) if earlier else condition
    return tuple(by_column.values())


def _union(first: Condition, second: Condition) -> Condition | None:
    """Give the one condition that is true where either is, or None if there is no such one."""
    if first.column != second.column:
        return None
    if isinstance(first, Levels) and isinstance(second, Levels):
        return (first.opposite() & second.opposite()).opposite()  # De Morgan's law
    assert isinstance(first, Interval) and isinstance(second, Interval)
    numbers = _joined_numbers(first, second)
    if numbers is None:
        return None
    blank = three_valued_or([first.blank, second.blank])
    return replace(numbers, codes=first.codes | second.codes, blank=blank)


def _joined_numbers(first: Interval, second: Interval) -> Interval | None:
    if not (first.has_numbers and second.has_numbers):
        return first if first.has_numbers else second
    lower, upper = sorted((first, second), key=lambda each: (each.low, not each.low_closed))
    touch = lower.high == upper.low and (lower.high_closed or upper.low_closed)
    if lower.high <= upper.low and not touch:
        return None
    high, high_closed = max((each.high, each.high_closed) for each in (first, second))
    return replace(lower, high=high, high_closed=high_closed)
