"""This module finds the splits that point the wrong way: against a trend, or in the hold-out.

A book is first taken apart into *contrasts*: two groups of loans that one column tells apart. A
tree has one for each split. A list or a points book has one for each end of each condition, among
the loans that meet the rule's other conditions.
"""

import functools
import itertools
import json
import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rulekit._utils.formatting import listed, percent
from rulekit._utils.language import _
from rulekit._utils.values import Mask
from rulekit.analysis.decided import DecidedTable, as_condition, quantities
from rulekit.book.data import Book
from rulekit.book.kinds import kind_of
from rulekit.induction.features import find_bin_edges
from rulekit.learning.notes import Note
from rulekit.learning.trends import find_trend
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.counts import Counts, rates_differ
from rulekit.model.nodes import branch_conditions, descendants, path_to
from rulekit.model.predicates import true_tests
from rulekit.model.schema import Column, Direction, Schema
from rulekit.model.tally import with_known_outcome
from rulekit.rules import Rule
from rulekit.scoring.matching import Matcher
from rulekit.text.wording import predicate

Problem = Literal["trend", "reverses"]

_TREND_BINS = 10
_MOST_RULES_NAMED = 4
_SAME_RISK = 1e-9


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
    return _split_contrasts(book) if book.tree else _rule_contrasts(book)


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
    """Points rules that differ only in one column are taken together, since their points add up."""
    kind, ids = kind_of(book), tuple(rule.id for rule in book.rules)
    families: dict[object, list[tuple[Rule, Condition]]] = defaultdict(list)
    for rule in book.rules:
        for condition in rule.conditions:
            family = frozenset(_others(rule, condition)) if kind.has_score else rule.id
            families[condition.column, family].append((rule, condition))
    for members in families.values():
        rule, condition = members[0]
        column, context = book.schema[condition.column], _others(rule, condition)
        earlier = ids[: ids.index(rule.id)] if kind.rules_are_ordered else ()
        steps: dict[_Edge, dict[str, int]] = defaultdict(dict)  # each rule's points at each cut
        for rule, condition in members:
            for end, sign in zip(_range_of(condition, column) or (), (1, -1), strict=False):
                if math.isfinite(end[0]):
                    steps[end][rule.id] = sign * (rule.points or 0)
            if isinstance(condition, Levels) and not column.ordered:
                split = Contrast((rule.id,), context, condition.opposite(), condition, is_cut=False)
                yield replace(split, earlier=earlier, points=rule.points)
        cuts = sorted(steps)
        edges = [_LOWEST, *cuts, _HIGHEST]
        ranges = (_between(low, high, column) for low, high in itertools.pairwise(edges))
        for cut, sides in zip(cuts, itertools.pairwise(ranges), strict=True):
            points = sum(steps[cut].values()) if kind.has_score else None
            rules = tuple(steps[cut])
            yield Contrast(rules, context, *sides, is_cut=True, earlier=earlier, points=points)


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
    return as_condition(span, column)


def _others(rule: Rule, condition: Condition) -> tuple[Condition, ...]:
    return tuple(other for other in rule.conditions if other != condition)


@dataclass(frozen=True)
class WrongWay:
    """The book takes `riskier` to be riskier than `safer`, and one of two things speaks against it.

    The column's overall `trend` is the other way, or else the split `reverses` in the hold-out.
    `train` and `test` have the counts of the riskier side and then the safer.
    """

    problem: Problem
    rules: tuple[str, ...]
    riskier: Condition
    safer: Condition
    trend: Direction | None  # given only if the split goes against it
    train: tuple[Counts, Counts]
    test: tuple[Counts, ...]


class _Loans:
    """The loans of a sample that have an outcome, and that no policy rule decides."""

    def __init__(self, loans: DecidedTable) -> None:
        self._book, self._decisions, self._ledger = loans.book, loans.decisions, loans.passing
        self._matcher = Matcher(loans.decisions.cells, len(loans.table))

    def sides(self, contrast: Contrast) -> tuple[Mask, Mask]:
        among = self._where(contrast.context) & (self._ledger.outcomes >= 0)
        if contrast.earlier:
            is_earlier = np.array([rule.id in contrast.earlier for rule in self._book.deciders])
            among &= ~is_earlier[self._decisions.decider]
        return among & self._where([contrast.first]), among & self._where([contrast.second])

    def counts(self, rows: Mask) -> Counts:
        return with_known_outcome(self._ledger.count(np.flatnonzero(rows)))

    def mean_risk(self, rows: Mask) -> float:
        return float(np.average(self._decisions.risk[rows], weights=self._ledger.weights[rows]))

    def trend(self, column: Column) -> Direction | None:
        """Give the direction that learning would find, had the column been constrained."""
        values = quantities(column, self._matcher.cells[column.name])
        edges = find_bin_edges(values, self._ledger.sums.get("weights"), _TREND_BINS)
        bins = np.where(np.isnan(values), np.nan, np.searchsorted(edges, values))
        by_bin = sorted(self._ledger.count_by(bins).items())
        counts = np.array([with_known_outcome(each).mass for _bin, each in by_bin]).reshape(-1, 2)
        total = with_known_outcome(self._ledger.count())
        trend = find_trend(counts.T, np.divide(total.mass, np.maximum(total.rows, 1)))
        return trend.direction if trend else None

    def direction_at(self, cut: Contrast) -> Direction:
        """Give the way that risk goes across a cut, among all the loans."""
        below, above = map(self.counts, self.sides(replace(cut, context=(), earlier=())))
        return "up" if above.bad_rate > below.bad_rate else "down"

    def _where(self, conditions: Sequence[Condition]) -> Mask:
        return self._matcher.passes(true_tests(conditions, self._book.schema))


def find_wrong_ways(training: DecidedTable, holdout: DecidedTable | None) -> list[WrongWay]:
    book, train, test = training.book, _Loans(training), _Loans(holdout) if holdout else None
    trend_of = functools.cache(lambda name: train.trend(book.schema[name]))
    found = []
    for contrast in contrasts_of(book):
        column = book.schema[contrast.first.column]
        sides = train.sides(contrast)
        first, second = map(train.counts, sides)
        if not (first.weight and second.weight):
            continue
        if contrast.points is None:
            rise = train.mean_risk(sides[1]) - train.mean_risk(sides[0])
        else:
            rise = -contrast.points
        # Where the book and its own training loans disagree, the split has no one direction.
        if abs(rise) < _SAME_RISK or rise * (second.bad_rate - first.bad_rate) <= 0:
            continue
        trend = None
        if contrast.is_cut and not column.monotone:
            opposite: Direction = "down" if rise > 0 else "up"
            if trend_of(column.name) == opposite and train.direction_at(contrast) == opposite:
                trend = opposite

        riskier, safer = contrast.first, contrast.second
        if rise > 0:
            riskier, safer, first, second = safer, riskier, second, first
        swapped = replace(contrast, first=riskier, second=safer)
        later = tuple(map(test.counts, test.sides(swapped))) if test else ()
        reverses = (
            later and later[0].bad_rate < later[1].bad_rate and rates_differ(later[0], later[1])
        )
        if reverses or (trend and rates_differ(first, second)):
            problem: Problem = "reverses" if reverses else "trend"
            in_train = (first, second)
            found.append(WrongWay(problem, contrast.rules, riskier, safer, trend, in_train, later))
    return found


def direction_notes(found: Sequence[WrongWay], schema: Schema) -> Iterator[Note]:
    """Give one note for each column and problem. It has the figures of the largest such split."""
    groups = defaultdict(list)
    for each in found:
        groups[each.riskier.column, each.problem, each.trend].append(each)
    for (name, problem, _trend), splits in groups.items():
        column = schema[name]
        largest = max(splits, key=lambda each: each.train[0].weight + each.train[1].weight)
        # The two bins of a scorecard's column each give the same split.
        rules = [rule for each in splits if each.train == largest.train for rule in each.rules]
        others = [rule for each in splits if each.train != largest.train for rule in each.rules]
        sentences = [_headline(largest, column), *_figures(largest, rules, column)]
        if others:
            sentences.append(_("The same happens in {rules}.", rules=_named_rules(others)))
        sentences.append(_remedy(largest, column))
        yield Note(" ".join(sentences), serious=problem == "reverses")


def _headline(found: WrongWay, column: Column) -> str:
    if found.problem == "reverses":
        headline = _('A split on "{column}" reverses in the hold-out.')
    elif found.trend == "up":
        headline = _('A split goes against the trend: overall, risk rises with "{column}".')
    else:
        headline = _('A split goes against the trend: overall, risk falls as "{column}" rises.')
    return headline.format(column=column.name)


def _figures(found: WrongWay, rules: Sequence[str], column: Column) -> Iterator[str]:
    yield _(
        "In {rules}, {first} of training loans went bad where it is {riskier}, against {second} "
        "where it is {safer}.",
        rules=_named_rules(rules),
        riskier=_side_words(found.riskier, column),
        safer=_side_words(found.safer, column),
        first=percent(found.train[0].bad_rate),
        second=percent(found.train[1].bad_rate),
    )
    if found.test and found.test[0].weight and found.test[1].weight:
        riskier, safer = (percent(side.bad_rate) for side in found.test)
        yield _("The hold-out has {first} against {second}.", first=riskier, second=safer)


def _named_rules(rule_ids: Sequence[str]) -> str:
    ids = sorted(set(rule_ids))
    if len(ids) <= _MOST_RULES_NAMED:
        return listed(ids)
    named = ids[: _MOST_RULES_NAMED - 1]
    return _("{rules} and {n} more", rules=_(", ").join(named), n=len(ids) - len(named))


def _side_words(side: Condition, column: Column) -> str:
    """Say "yes" in place of "not no", where the levels that are meant are no more to list."""
    if isinstance(side, Levels) and side.complement and not column.has_other:
        meant = frozenset(column.levels) - side.levels
        if 0 < len(meant) <= len(side.levels):
            side = replace(side, levels=meant, complement=False)
    return predicate(side, column)


def _remedy(found: WrongWay, column: Column) -> str:
    """Name the setting that prevents the split, as it is written in settings.toml."""
    quoted_name = json.dumps(column.name, ensure_ascii=False)
    if found.trend is None:
        return _(
            "To prevent it, raise min_samples_leaf or set {setting}.",
            setting=f"exclude = [{quoted_name}]",
        )
    key = column.name if re.fullmatch(r"[A-Za-z0-9_-]+", column.name) else quoted_name
    return _("To prevent it, set {setting}.", setting=f'monotone = {{{key} = "{found.trend}"}}')
