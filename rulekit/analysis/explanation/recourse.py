"""The smallest change that wins an applicant approval, as an integer programme over the rules."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd

from rulekit._utils.values import Floats, as_numbers
from rulekit.conditions import Condition, Interval, Levels, is_true, is_unknown
from rulekit.errors import RulekitError
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.rules import Rule, RuleBook
from rulekit.schema import Column
from rulekit.scoring.deciding import decide

Sum = dict[int, float]  # a weight for each of some variables

_OTHER_LEVEL = 0.5  # as far as half of a number's typical range
_MOST_SECONDS = 60


def smallest_change(
    book: RuleBook, applicant: pd.DataFrame, fixed: Collection[str]
) -> dict[str, float | str] | None:
    """New values for the fewest columns and, among those, the nearest. None if none would do.

    A value never becomes a blank or a special code.
    """
    rules = (*book.overrides, *book.rules)
    programme, options = _Programme(), {}
    true: dict[Condition, Sum] = {}
    not_false: dict[Condition, Sum] = {}
    for name in book.used_columns:
        column = book.schema[name]
        conditions = {each for rule in rules for each in rule.conditions if each.column == name}
        offers = {} if name in fixed else _offers(book, column, conditions, applicant[name])
        # Distances add up to under one, so that fewer columns always win.
        costs = [
            0,
            *(1 + (1 - 1 / (1 + each)) / len(book.used_columns) for each in offers.values()),
        ]
        chosen = [programme.variable(cost) for cost in costs]
        programme.require(dict.fromkeys(chosen, 1), 1, 1)
        options[name] = dict(zip(chosen[1:], offers, strict=True))
        cells = [column.read(applicant[name]), column.read(pd.Series(list(offers), dtype=object))]
        for each in conditions:
            holds = np.concatenate([is_true(each, column, part) for part in cells])
            unknown = np.concatenate([is_unknown(each, column, part) for part in cells])
            true[each] = dict.fromkeys(np.compress(holds, chosen).tolist(), 1)
            not_false[each] = dict.fromkeys(np.compress(holds | unknown, chosen).tolist(), 1)
    matches = {r.id: programme.all_of([true[c] for c in r.conditions]) for r in rules}
    stops = {r.id: programme.all_of([not_false[c] for c in r.conditions]) for r in rules}
    _require_approval(book, programme, matches, stops)
    solution = programme.solve()
    if solution is None:
        return None
    return {
        name: value
        for name, offered in options.items()
        for variable, value in offered.items()
        if solution[variable] > 0.5
    }


def approved_range(book: RuleBook, approved: pd.DataFrame, name: str) -> Interval:
    """How far an approved applicant's number could move, all else equal, and stay approved."""
    column, value = book.schema[name], float(approved[name].iloc[0])
    own = (c for rule in book.all_rules for c in rule.conditions if c.column == name)
    limits = {end for each in own if isinstance(each, Interval) for end in (each.low, each.high)}
    ends = [-math.inf, *sorted(filter(math.isfinite, limits)), math.inf]
    pieces = [
        (piece, point)
        for low, high in itertools.pairwise(ends)
        for piece, point in (
            (Interval(name, low, high, False, False), math.nextafter(high, low)),
            (Interval(name, high, high, True, True), high),
        )
        if math.isfinite(point) and point not in (*column.special, *column.unseen_codes)
    ]
    tried = approved.iloc[[0] * len(pieces)].assign(**{name: [point for _, point in pieces]})
    passes = [book.deciders[at].decision == "approve" for at in decide(book.plan, tried).decider]
    first = last = next(at for at, (piece, _) in enumerate(pieces) if piece.spans(value))
    while first > 0 and passes[first - 1]:
        first -= 1
    while last + 1 < len(pieces) and passes[last + 1]:
        last += 1
    top = pieces[last][0]
    return replace(pieces[first][0], high=top.high, high_closed=top.high_closed)


def _require_approval(
    book: RuleBook, programme: "_Programme", matches: Mapping[str, int], stops: Mapping[str, int]
) -> None:
    wins = {rule.id: programme.variable() for rule in book.deciders if rule.decision == "approve"}
    programme.require(dict.fromkeys(wins.values(), 1), 1, 1)
    for name in wins.keys() & matches.keys():
        programme.require({wins[name]: 1, matches[name]: -1}, high=0)

    def any_of(rules: tuple[Rule, ...]) -> Sum:
        return {wins[rule.id]: 1 for rule in rules if rule.id in wins}

    for index, rule in enumerate(kind_of(book).ordered_rules(book)):
        programme.require(any_of(book.deciders[index + 1 :]) | {stops[rule.id]: 1}, high=1)
    if kind_of(book).has_score:
        for rule in book.rules:  # none may be unknown
            programme.require(
                any_of(book.bands) | {stops[rule.id]: 1, matches[rule.id]: -1}, high=1
            )
        points: Sum = {matches[rule.id]: rule.points or 0 for rule in book.rules}
        lowest = sum(min(each, 0) for each in points.values())
        highest = sum(max(each, 0) for each in points.values())
        floors = [(band.from_score or 0) - scale_of(book).base for band in book.bands[1:]]
        ends = zip(book.bands, [lowest, *floors], [*floors, highest + 1], strict=True)
        for band, floor, ceiling in ends:
            if band.id in wins:
                programme.require(points | {wins[band.id]: lowest - floor}, low=lowest)
                programme.require(points | {wins[band.id]: highest - ceiling + 1}, high=highest)


def _offers(
    book: RuleBook, column: Column, conditions: Collection[Condition], cell: pd.Series
) -> dict[Any, float]:
    """The values worth trying, each with its distance from the applicant's."""
    if column.kind == "category":
        named = {level for c in conditions if isinstance(c, Levels) for level in c.levels}
        levels = [*column.levels, *sorted(named.difference(column.levels))]
        own = next((i for i, each in enumerate(levels) if each == str(cell.iloc[0])), None)
        if column.ordered and own is not None:
            return {each: abs(i - own) / len(levels) for i, each in enumerate(levels)}
        return {each: _OTHER_LEVEL * (1 + i * 1e-3) for i, each in enumerate(levels)}
    limits = {end for c in conditions if isinstance(c, Interval) for end in (c.low, c.high)}
    ends = sorted(filter(math.isfinite, limits)) or [0.0]
    low, high = column.typical or (ends[0], ends[-1])
    width, value = high - low or abs(high) or 1, float(as_numbers(cell).values[0])
    profile, codes = book.profiles.get(column.name), (*column.special, *column.unseen_codes)
    is_whole = profile.is_whole if profile else value.is_integer() and not any(e % 1 for e in ends)
    found = {}
    for end in map(Decimal, map(repr, ends)):
        places = min(int(end.normalize().as_tuple().exponent), math.floor(math.log10(width)) - 2)
        step, start = (1, round(end)) if is_whole else (Decimal(1).scaleb(places), end)
        for near in (float(start + side * step) for side in (0, 1, -1)):
            if math.isfinite(value) and value not in codes:
                found[near] = abs(near - value) / width
            else:
                found[near] = _OTHER_LEVEL + 1e-3 * (abs(near - float(end)) / width + (near < 0))
    return {near: distance for near, distance in found.items() if near not in codes}


class _Programme:
    """Variables that are 0 or 1, and limits on sums of them."""

    def __init__(self) -> None:
        self._costs: list[float] = []
        self._limits: list[tuple[Sum, float, float]] = []

    def variable(self, cost: float = 0) -> int:
        self._costs.append(cost)
        return len(self._costs) - 1

    def require(self, terms: Sum, low: float = -math.inf, high: float = math.inf) -> None:
        self._limits.append((terms, low, high))

    def all_of(self, parts: list[Sum]) -> int:
        """A variable that is 1 just when each of the sums is."""
        every = self.variable()
        for part in parts:
            self.require(part | {every: -1}, low=0)
        together = {variable: 1.0 for part in parts for variable in part}
        self.require(together | {every: -1}, high=len(parts) - 1)
        return every

    def solve(self) -> Floats | None:
        from scipy import optimize, sparse

        terms, lows, highs = zip(*self._limits, strict=True)
        matrix = sparse.lil_array((len(terms), len(self._costs) + 1))
        for row, each in enumerate(terms):
            matrix[row, list(each)] = list(each.values())
        found = optimize.milp(
            1e4 * np.array([*self._costs, 0]),  # so that small distances beat its tolerance
            constraints=optimize.LinearConstraint(matrix, lows, highs),
            integrality=1,
            bounds=(0, 1),
            options={"mip_rel_gap": 0, "time_limit": _MOST_SECONDS},
        )
        if found.status not in (0, 2):
            raise RulekitError("These rules are too entangled to find the smallest change.")
        return np.asarray(found.x) if found.status == 0 else None
