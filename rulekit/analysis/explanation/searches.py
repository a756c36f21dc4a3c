"""Two searches for the cheapest choices, one for each column, that win an applicant approval.

An integer program serves any book. A best-first search serves a tree or a list that is too large
for the solver.
"""

import functools
import heapq
import itertools
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from rulekit._utils.values import Mask
from rulekit.book.data import Book
from rulekit.book.kinds import kind_of, scale_of
from rulekit.model.conditions import Condition
from rulekit.model.regions import mask_to_bits
from rulekit.rules import Rule, Side

Change = tuple[str, float | str]  # a column and its new value
Variable = int  # a variable's position in the program
LinearSum = dict[Variable, float]  # the coefficient of each variable in the sum
RuleVariables = Mapping[str, Variable]  # by the rule's id
# For some columns, by position, the set of allowed choices. The lowest bit is the cheapest choice.
Region = dict[int, int]

_TIME_LIMIT_SECONDS = 20
# The solver does not look at the clock while it simplifies a program, so the size is limited too.
MAX_TERMS = 300_000
_COST_SCALE = 1e4  # lifts small differences in cost above the solver's tolerance
_OPTIMAL, _INFEASIBLE = 0, 2  # statuses of scipy.optimize.milp
MAX_REGIONS = 200_000


class SearchLimitError(Exception):
    """The search reached its limit, so it is not known whether any change would be approved."""


@dataclass(frozen=True)
class Choices:
    """What may be done to one column, or to one group of linked columns. Exactly one is chosen.

    The first choice keeps the present values: its change is None and its cost is 0. Each mask has
    an entry for each choice, which tells whether it makes the condition true, or not false.
    """

    changes: list[Change | None]
    costs: list[float]
    true: dict[Condition, Mask]
    not_false: dict[Condition, Mask]


class BinaryProgram:
    """Variables that are 0 or 1, each with a cost, and limits on weighted sums of them."""

    def __init__(self) -> None:
        self._costs: list[float] = []
        self._constraints: list[tuple[LinearSum, float, float]] = []  # each with its limits
        self._n_terms = 0

    def add_variable(self, cost: float = 0) -> Variable:
        self._costs.append(cost)
        return len(self._costs) - 1

    def require(self, terms: LinearSum, *, low: float = -math.inf, high: float = math.inf) -> None:
        self._n_terms += len(terms)
        if self._n_terms > MAX_TERMS:
            raise SearchLimitError
        self._constraints.append((terms, low, high))

    def require_exactly_one(self, variables: list[Variable]) -> None:
        self.require(dict.fromkeys(variables, 1), low=1, high=1)

    def add_conjunction(self, parts: list[LinearSum]) -> Variable:
        """Add a variable that is 1 exactly when every part is. Each must add up to 0 or 1."""
        conjunction = self.add_variable()
        for part in parts:
            self.require(part | {conjunction: -1}, low=0)
        all_parts: LinearSum = dict(Counter(variable for part in parts for variable in part))
        self.require(all_parts | {conjunction: -1}, high=len(parts) - 1)
        return conjunction

    def add_disjunction(self, parts: list[Variable]) -> Variable:
        """Add a variable that is 1 exactly when any of the parts is."""
        disjunction = self.add_variable()
        for part in parts:
            self.require({disjunction: 1, part: -1}, low=0)
        self.require(dict.fromkeys(parts, 1.0) | {disjunction: -1}, low=0)
        return disjunction

    def add_rule(self, rule: Rule, sums: Mapping[Condition, LinearSum]) -> Variable:
        """Add a variable that is 1 when all the `sums` on one of the rule's sides are."""
        sides = [self.add_conjunction([sums[each] for each in side]) for side in rule.sides]
        return self.add_disjunction(sides) if rule.alternatives else sides[0]

    def solve(self) -> Mask | None:
        """Tell which variables are 1 in the cheapest solution, or return None if there is none."""
        from scipy import optimize, sparse

        costs = np.array([*self._costs, 0])  # one spare, as scipy refuses to have no variables
        sums, lows, highs = zip(*self._constraints, strict=True)
        matrix = sparse.lil_array((len(sums), len(costs)))
        for row, terms in enumerate(sums):
            matrix[row, list(terms)] = list(terms.values())
        result = optimize.milp(
            _COST_SCALE * costs,
            constraints=optimize.LinearConstraint(matrix, lows, highs),
            integrality=1,
            bounds=(0, 1),
            options={"mip_rel_gap": 0, "time_limit": _TIME_LIMIT_SECONDS},
        )
        if result.status == _INFEASIBLE:
            return None
        if result.status != _OPTIMAL:
            raise SearchLimitError
        return np.asarray(result.x) > 0.5


def choose_by_program(book: Book, columns: Sequence[Choices]) -> list[int] | None:
    """Give the position of the choice for each column, or None if no choices reach approval.

    Each column takes exactly one of its choices. Further variables say which rules those choices
    match, and constraints require that an approving rule decides.
    """
    program = BinaryProgram()
    variables = []
    # Each sum is 1 if the choice for the column makes the condition true, or not false.
    true: dict[Condition, LinearSum] = {}
    not_false: dict[Condition, LinearSum] = {}
    for column in columns:
        choices = [program.add_variable(cost) for cost in column.costs]
        program.require_exactly_one(choices)
        variables.append(choices)
        for sums, masks in ((true, column.true), (not_false, column.not_false)):
            for condition, mask in masks.items():
                sums[condition] = dict.fromkeys(itertools.compress(choices, mask), 1)

    rules = (*book.overrides, *book.rules)
    matches = {rule.id: program.add_rule(rule, true) for rule in rules}
    may_match = {rule.id: program.add_rule(rule, not_false) for rule in rules}
    _require_approval(program, book, matches=matches, may_match=may_match)
    is_chosen = program.solve()
    if is_chosen is None:
        return None
    return [int(is_chosen[choices].argmax()) for choices in variables]


def _require_approval(
    program: BinaryProgram, book: Book, *, matches: RuleVariables, may_match: RuleVariables
) -> None:
    """Require that an approving rule or band decides the applicant.

    A rule's variable in `matches` is 1 if the rule is true, and in `may_match` if it is true or
    unknown.
    """
    approving = [rule for rule in book.deciders if rule.decision == "approve"]
    decides = {rule.id: program.add_variable() for rule in approving}
    program.require_exactly_one(list(decides.values()))
    # A rule can decide only if it matches.
    for rule_id in decides.keys() & matches.keys():
        program.require({decides[rule_id]: 1, matches[rule_id]: -1}, high=0)

    def any_decides(rules: Iterable[Rule]) -> LinearSum:
        return {decides[rule.id]: 1 for rule in rules if rule.id in decides}

    # An ordered rule that is true or unknown keeps every later rule from deciding.
    for index, rule in enumerate(kind_of(book).ordered_rules(book)):
        program.require(any_decides(book.deciders[index + 1 :]) | {may_match[rule.id]: 1}, high=1)
    if kind_of(book).has_score:
        # A band can decide only if no points rule is unknown.
        for rule in book.rules:
            rule_is_unknown: LinearSum = {may_match[rule.id]: 1, matches[rule.id]: -1}
            program.require(any_decides(book.bands) | rule_is_unknown, high=1)
        _require_score_in_band(program, book, matches=matches, decides=decides)


def _require_score_in_band(
    program: BinaryProgram, book: Book, *, matches: RuleVariables, decides: RuleVariables
) -> None:
    """Require `floor <= points < ceiling` of the band that decides.

    For any other band, the same constraints relax to `lowest <= points <= highest`, which is
    always true.
    """
    points: LinearSum = {matches[rule.id]: rule.points or 0 for rule in book.rules}
    lowest = sum(min(rule_points, 0) for rule_points in points.values())
    highest = sum(max(rule_points, 0) for rule_points in points.values())
    cutoffs = [(band.from_score or 0) - scale_of(book).base for band in book.bands[1:]]
    floors, ceilings = [lowest, *cutoffs], [*cutoffs, highest + 1]
    for band, floor, ceiling in zip(book.bands, floors, ceilings, strict=True):
        if band.id in decides:
            program.require(points | {decides[band.id]: lowest - floor}, low=lowest)
            program.require(points | {decides[band.id]: highest - ceiling + 1}, high=highest)


def choose_best_first(book: Book, columns: Sequence[Choices]) -> list[int] | None:
    """Do as `choose_by_program` does, for a tree or a list.

    A *region* allows some of the choices for each column, so its cheapest point takes the cheapest
    of each. The search starts with a region for each approving rule, and always looks at the
    cheapest point of all. If an earlier rule stops that point, the rule is cut out of the region
    and the pieces go back into the queue. So the first point that nothing stops is the cheapest.

    A *blocker* is a side of an ordered rule. Unless it is false, no later rule can decide. Sets are
    held as the bits of an int, because the search does little but intersect them.
    """
    by_cost = [np.argsort(column.costs, kind="stable") for column in columns]
    costs = [sorted(column.costs) for column in columns]
    true, not_false = {}, {}  # each condition's column, and the set of choices that make it so
    for at, choices in enumerate(columns):
        for condition in choices.true:
            true[condition] = at, mask_to_bits(choices.true[condition][by_cost[at]])
            not_false[condition] = at, mask_to_bits(choices.not_false[condition][by_cost[at]])
    # Each entry is a cost, a number that settles ties, a region, and how many of the blockers come
    # before its approving rule.
    queue: list[tuple[float, int, Region, int]] = []
    blockers: list[Region] = []
    arrivals = itertools.count(1)

    def enqueue(region: Region, n_blockers: int) -> None:
        if all(region.values()):
            if (arrival := next(arrivals)) > MAX_REGIONS:
                raise SearchLimitError
            cost = sum(costs[column][_lowest(allowed)] for column, allowed in region.items())
            heapq.heappush(queue, (cost, arrival, region, n_blockers))

    @functools.cache
    def made_false(column: int, choice: int) -> int:
        """Give the set of blockers that this one choice makes false."""
        bit = 1 << choice
        return sum(1 << at for at, each in enumerate(blockers) if not each.get(column, bit) & bit)

    n_ordered = len(kind_of(book).ordered_rules(book))
    for position, rule in enumerate((*book.overrides, *book.rules)):
        for side in rule.sides if rule.decision == "approve" else ():
            enqueue(_region_of(side, true), len(blockers))
        if position < n_ordered:
            blockers += [_region_of(side, not_false) for side in rule.sides]

    while queue:
        _cost, _arrival, region, n_blockers = heapq.heappop(queue)
        point = [_lowest(region.get(column, 1)) for column in range(len(costs))]
        stopping = (1 << n_blockers) - 1
        for column, choice in enumerate(point):
            stopping &= ~made_false(column, choice)
        if not stopping:
            return [int(order[at]) for order, at in zip(by_cost, point, strict=True)]
        # What is left of the region without the first blocker falls into separate pieces.
        for column, blocked in blockers[_lowest(stopping)].items():
            allowed = region.get(column, (1 << len(costs[column])) - 1)
            enqueue(region | {column: allowed & ~blocked}, n_blockers)
            region = region | {column: allowed & blocked}
    return None


def _region_of(side: Side, sets: Mapping[Condition, tuple[int, int]]) -> Region:
    region: Region = {}
    for condition in side:
        column, allowed = sets[condition]
        region[column] = region.get(column, allowed) & allowed
    return region


def _lowest(members: int) -> int:
    """Give the position of the lowest bit that is set."""
    return (members & -members).bit_length() - 1
