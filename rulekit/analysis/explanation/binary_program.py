"""This module builds a 0-1 integer linear program, and solves it with scipy."""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from rulekit._utils.values import Mask
from rulekit.analysis.explanation.choices import SearchLimitError

Variable = int  # a variable's position in the program
LinearSum = dict[Variable, float]  # the coefficient of each variable in the sum

_TIME_LIMIT_SECONDS = 20
# The solver does not look at the clock while it simplifies a program, so the size is limited too.
MAX_TERMS = 300_000
_COST_SCALE = 1e4  # lifts small differences in cost above the solver's tolerance
_OPTIMAL, _INFEASIBLE = 0, 2  # statuses of scipy.optimize.milp


class _Constraint(NamedTuple):
    terms: LinearSum
    low: float
    high: float


class BinaryProgram:
    """Variables that are 0 or 1, each with a cost, and limits on weighted sums of them."""

    def __init__(self) -> None:
        self._costs: list[float] = []
        self._constraints: list[_Constraint] = []
        self._n_terms = 0

    def add_variable(self, cost: float = 0) -> Variable:
        self._costs.append(cost)
        return len(self._costs) - 1

    def require(self, terms: LinearSum, *, low: float = -math.inf, high: float = math.inf) -> None:
        self._n_terms += len(terms)
        if self._n_terms > MAX_TERMS:
            raise SearchLimitError
        self._constraints.append(_Constraint(terms, low, high))

    def require_exactly_one(self, variables: list[Variable]) -> None:
        self.require(dict.fromkeys(variables, 1), low=1, high=1)

    def add_conjunction(self, parts: list[LinearSum]) -> Variable:
        """Add a variable that is 1 exactly when every part is.

        Each part must add up to 0 or 1.
        """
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
