"""Finds the grid that the rules of a decision matrix form.

A matrix is an ordinary tree book with one rule for each cell. Only the names of its axes come from
its settings. The bands and the cells are read from the rules, so a grid cannot disagree with them.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rulekit.book.data import Book
from rulekit.book.figures import counts_of
from rulekit.model.conditions import Condition, Interval
from rulekit.model.regions import Space, overlapping_pairs
from rulekit.model.risk import Cutoffs
from rulekit.model.risk_estimates import rules_in_order
from rulekit.model.schema import Column
from rulekit.rules import Rule
from rulekit.settings import MATRIX_AXES


@dataclass(frozen=True)
class Grid:
    """The bands of each axis, in the order in which they are shown, and the rule of each cell.

    A matrix with no segments has the one segment None.
    """

    rows: Sequence[Condition]
    columns: Sequence[Condition]
    segments: Sequence[Condition | None]
    cells: Mapping[frozenset[Condition], Rule]

    def rule_at(self, *bands: Condition | None) -> Rule:
        return self.cells[frozenset(filter(None, bands))]


def matrix_axes(book: Book) -> list[str]:
    """Name the columns of the rows, the columns and any segments. Other books have none."""
    names = map(book.provenance.settings.get, MATRIX_AXES)
    return [name for name in names if name and book.kind == "tree"]


def grid_of(book: Book) -> Grid | None:
    """Give the grid, unless the book is no matrix, or was edited so that its rules form none."""
    names = matrix_axes(book)
    if not names or any(
        {each.column for each in rule.conditions} != set(names) for rule in book.rules
    ):
        return None
    risks: dict[Condition, float] = defaultdict(float)
    for rule in book.rules:
        for band in rule.conditions:
            risks[band] += rule.risk or 0
    in_order = sorted(risks, key=lambda band: _place(band, book.schema[band.column], risks[band]))
    rows, columns, *segments = axes = [[b for b in in_order if b.column == name] for name in names]
    cells = {frozenset(rule.conditions): rule for rule in book.rules}
    if not len(book.rules) == len(cells) == math.prod(map(len, axes)):
        return None
    if any(overlapping_pairs(book.schema, [rule.conditions for rule in book.rules])):
        return None
    return Grid(rows, columns, segments[0] if segments else [None], cells)


def _place(band: Condition, column: Column, risk: float) -> tuple[float, ...]:
    """Bands with an order come first, and then the others from the safest, and then the blanks."""
    if isinstance(band, Interval):
        ranks = [band.low] if band.has_numbers else []
    else:
        ranks = [rank for rank, level in enumerate(column.ranked_levels) if band.has(level)]
    return band.is_only_blanks, min(ranks, default=math.inf), risk


def implied_approvals(book: Book, cutoffs: Cutoffs) -> set[str]:
    """Give the ids of a matrix's empty cells that are no riskier than an approved cell with loans.

    No other rule without loans is approved. To refer these would treat a better applicant worse.
    """
    rules = book.rules if matrix_axes(book) else ()
    is_safe = [cutoffs.decide(rule.risk or 0) == "approve" for rule in rules]
    approved = {
        index
        for index, rule in enumerate(rules)
        if cutoffs.for_rule(rule.risk or 0, counts_of(book, rule)) == "approve"
    }
    if len(approved) == sum(is_safe):
        return set()
    pairs = list(rules_in_order([rule.conditions for rule in rules], book.schema))
    implied: set[int] = set()
    while more := {safer for _, safer, riskier in pairs if riskier in approved} - approved:
        approved |= more
        implied |= more
    return {rules[index].id for index in implied if is_safe[index]}


def taken_by_policy(book: Book) -> set[str]:
    """Give the ids of the cells whose applicants all stop at a policy rule."""
    space = Space(book.schema, book.all_conditions)
    stops = [space.open_region(side) for rule in book.overrides for side in rule.sides]
    return {
        rule.id
        for rule in book.rules
        if not space.has_outside(space.region(rule.conditions), stops)
    }
