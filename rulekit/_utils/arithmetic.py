"""A formula is arithmetic on columns and numbers, held as frozen data and never as code."""

import math
import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from rulekit._utils.values import Floats
from rulekit.errors import RulekitError

Operator = Literal["+", "-", "*", "/"]
T = TypeVar("T")

# A result is rounded to this many decimals, so that engines which calculate in decimals put it on
# the same side of a threshold as those which calculate in binary.
DECIMALS = 9
SCALE = 10.0**DECIMALS
MOST_OPERATORS = 20

OPERATIONS: dict[Operator, Callable[[Any, Any], Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
}


@dataclass(frozen=True)
class Formula:
    """A `column`, a `number`, or an `operator` with its two `operands`."""

    column: str | None = None
    number: float | None = None
    operator: Operator | None = None
    operands: tuple["Formula", ...] = ()

    def __post_init__(self) -> None:
        n_forms = sum(each is not None for each in (self.column, self.number, self.operator))
        if n_forms != 1 or len(self.operands) != (2 if self.operator else 0):
            raise RulekitError("A formula is a column, a number, or an operator with two operands.")
        if self.n_operators > MOST_OPERATORS:
            raise RulekitError(f"A formula has at most {MOST_OPERATORS} operators.")

    @property
    def n_operators(self) -> int:
        return 1 + sum(each.n_operators for each in self.operands) if self.operator else 0

    @property
    def parts(self) -> tuple[str, ...]:
        """The columns that it uses, each once."""
        if self.column is not None:
            return (self.column,)
        return tuple(dict.fromkeys(name for each in self.operands for name in each.parts))

    def translate(
        self,
        column: Callable[[str], T],
        number: Callable[[float], T],
        operation: Callable[[Operator, T, T], T],
    ) -> T:
        """Build the formula again from the leaves up, as each engine does in its own terms."""
        if self.column is not None:
            return column(self.column)
        if self.operator is None:
            return number(self.number or 0.0)
        left, right = (each.translate(column, number, operation) for each in self.operands)
        return operation(self.operator, left, right)

    def calculate(self, values: Mapping[str, Floats]) -> Floats:
        """Give the rounded result for each row. It is NaN where a part is, or a divisor is zero."""
        with np.errstate(all="ignore"):
            return np.asarray(np.rint(self._unrounded(values) * SCALE) / SCALE)

    def solve_for(self, name: str, result: float, values: Mapping[str, float]) -> float:
        """Find the value of one part that gives this result, or NaN if that is not simple."""
        if self.column == name:
            return result
        has_part = [name in each.parts for each in self.operands]
        if self.operator is None or has_part.count(True) != 1:
            return math.nan
        inner, other = self.operands if has_part[0] else reversed(self.operands)
        with np.errstate(all="ignore"):
            known = np.float64(other._unrounded(values))
            if self.operator == "+":
                needed = result - known
            elif self.operator == "*":
                needed = result / known
            elif self.operator == "-":
                needed = result + known if has_part[0] else known - result
            else:
                needed = result * known if has_part[0] else known / result
        return inner.solve_for(name, float(needed), values)

    def _unrounded(self, values: Mapping[str, Any]) -> Any:
        def operate(symbol: Operator, left: Any, right: Any) -> Any:
            if symbol == "/":
                right = np.where(right == 0, np.nan, right)
            return OPERATIONS[symbol](left, right)

        return self.translate(values.__getitem__, np.float64, operate)
