"""A book is taken apart here into *contrasts*: two groups of loans that one column tells apart.

A tree has one for each split. A list or a points book has one for each end of each condition,
among the loans that meet the rule's other conditions.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from rulekit.book.data import Book
from rulekit.book.kinds import kind_of
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.nodes import branch_conditions, descendants, path_to
from rulekit.model.schema import Column
from rulekit.rules import Rule


@dataclass(frozen=True)
class Contrast:
    """The loans that meet the `context`, and either `first` or `second`.

    If it `is_cut`, `first` has lower values than `second`, and neither has blanks or codes.
    `earlier` are the rules of a list that take their loans away first. In a book with a score,
    `points` is what `second` gets more than `first`.
    """

    rules: tuple[str, ...]
    context: tuple[Condition, ...]
    first: Condition
    second: Condition
    is_cut: bool
    earlier: tuple[str, ...] = ()
    points: int | None = None


def contrasts_of(book: Book) -> Iterator[Contrast]:
    if book.tree:
        yield from _split_contrasts(book)
    elif kind_of(book).has_score:
        yield from _points_contrasts(book)
    else:
        yield from _rule_contrasts(book)


def _split_contrasts(book: Book) -> Iterator[Contrast]:
    tree = book.tree
    for index, node in enumerate(tree):
        if not node.children:
            continue
        branches, context = branch_conditions(tree, index), tuple(path_to(tree, index))
        column = book.schema[branches[0].column]
        rules = tuple(sorted(filter(None, (tree[each].rule for each in descendants(tree, index)))))
        ranges = sorted(filter(None, (_range_of(each, column) for each in branches)))
        for (low, cut), (other_cut, high) in itertools.pairwise(ranges):
            first, second = _between(low, cut, column), _between(other_cut, high, column)
            yield Contrast(rules, context, first, second, is_cut=True)
        if len(ranges) < 2 and len(branches) == 2:
            yield Contrast(rules, context, branches[0], branches[1], is_cut=False)


def _rule_contrasts(book: Book) -> Iterator[Contrast]:
    for position, rule in enumerate(book.rules):
        before = book.rules[:position] if kind_of(book).rules_are_ordered else ()
        earlier = tuple(each.id for each in before)
        for condition in rule.conditions:
            column, context = book.schema[condition.column], _others(rule, condition)
            span = _range_of(condition, column) or ()
            cuts = [end for end in span if math.isfinite(end[0])]
            for first, second in _neighbours(cuts, column):
                yield Contrast((rule.id,), context, first, second, is_cut=True, earlier=earlier)
            if isinstance(condition, Levels) and not column.ordered:
                first, second = condition.opposite(), condition
                yield Contrast((rule.id,), context, first, second, is_cut=False, earlier=earlier)


def _points_contrasts(book: Book) -> Iterator[Contrast]:
    """Rules that differ only in one column are taken together, since their points add up."""
    families: dict[tuple[str, frozenset[Condition]], list[tuple[Rule, Condition]]]
    families = defaultdict(list)
    for rule in book.rules:
        for condition in rule.conditions:
            key = condition.column, frozenset(_others(rule, condition))
            families[key].append((rule, condition))
    for (name, _context), members in families.items():
        column, context = book.schema[name], _others(*members[0])
        first: Condition
        second: Condition
        steps: dict[_Edge, dict[str, int]] = defaultdict(dict)  # each rule's step at each cut
        for rule, condition in members:
            if span := _range_of(condition, column):
                for end, sign in zip(span, (1, -1), strict=True):
                    if math.isfinite(end[0]):
                        steps[end][rule.id] = sign * (rule.points or 0)
            elif isinstance(condition, Levels) and not column.ordered:
                first, second = condition.opposite(), condition
                yield Contrast((rule.id,), context, first, second, is_cut=False, points=rule.points)
        cuts = sorted(steps)
        sides = _neighbours(cuts, column)
        for cut, (first, second) in zip(cuts, sides, strict=True):
            points = sum(steps[cut].values())
            yield Contrast(tuple(steps[cut]), context, first, second, is_cut=True, points=points)


# An edge is a number, or a level's rank, and whether that value itself lies below the edge.
_Edge = tuple[float, bool]
_LOWEST, _HIGHEST = (-math.inf, True), (math.inf, True)


def _range_of(condition: Condition, column: Column) -> tuple[_Edge, _Edge] | None:
    """Give the edges of the ordered values that a condition takes, if they are one range."""
    if isinstance(condition, Interval):
        if not condition.has_numbers:
            return None
        return (condition.low, not condition.low_closed), (condition.high, condition.high_closed)
    ranked = column.ranked_levels
    ranks = [rank for rank, level in enumerate(ranked) if condition.has(level)]
    if not ranks or ranks[-1] - ranks[0] >= len(ranks):
        return None
    low = _LOWEST if ranks[0] == 0 else (ranks[0] - 1, True)
    return low, _HIGHEST if ranks[-1] == len(ranked) - 1 else (ranks[-1], True)


def _between(low: _Edge, high: _Edge, column: Column) -> Condition:
    span = Interval(column.name, low[0], high[0], low_closed=not low[1], high_closed=high[1])
    if column.kind == "number":
        return span
    levels = (level for rank, level in enumerate(column.ranked_levels) if span.spans(rank))
    return Levels(column.name, frozenset(levels))


def _neighbours(cuts: list[_Edge], column: Column) -> Iterator[tuple[Condition, Condition]]:
    """Give the ranges on the two sides of each cut."""
    edges = [_LOWEST, *cuts, _HIGHEST]
    return itertools.pairwise(_between(*ends, column) for ends in itertools.pairwise(edges))


def _others(rule: Rule, condition: Condition) -> tuple[Condition, ...]:
    return tuple(other for other in rule.conditions if other != condition)
