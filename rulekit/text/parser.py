"""A written condition becomes the sides of a rule here. Its text is parsed, and never run.

AND, OR and NOT follow SQL's logic of true, false and unknown. Any combination is kept as *sides*
that are joined by OR, each of which has at most one condition on a column, as a rule holds it.
"""

import difflib
import functools
import math
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import NamedTuple

from sqlglot import exp

from rulekit._utils.arithmetic import MOST_OPERATORS, OPERATIONS, Formula, Operator
from rulekit._utils.near_matches import levels_by_near_key, near_key
from rulekit._utils.values import fold, spell
from rulekit.book.integrity import MOST_SIDES
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.model.conditions import (
    Condition,
    Interval,
    Levels,
    merge_by_column,
    no_numbers,
    three_valued_not,
    three_valued_or,
)
from rulekit.model.schema import Column
from rulekit.rules import Side
from rulekit.text.tokens import Source
from rulekit.text.wording import formula_text

Constant = float | str | bool
Sides = list[Side]

_OPERATORS: dict[type[exp.Expr], Operator] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
}
_COMPARISONS: dict[type[exp.Expr], str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}
_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_MISTYPED_SIMILARITY = 0.75


class Limit(NamedTuple):
    """A number with which a column is compared. `value` is 0.35 for 35%."""

    place: str
    column: str
    value: float
    has_percent_sign: bool


class Threshold(NamedTuple):
    """A plain number in an inequality, or the rank of one of some ordered `levels`.

    It is typed at `span` in the text of a `Source`.
    """

    column: str
    symbol: str
    value: float
    span: tuple[int, int]
    levels: tuple[str, ...] = ()
    is_negated: bool = False  # by a NOT


class _TooManySides(RulekitError):
    """A rule has more than `MOST_SIDES` sides, once its brackets are multiplied out."""


class ConditionParser:
    """Reads conditions and formulas on the columns that are called `names`.

    `describe` gives the column of one of those names. `columns` collects each column that has been
    used, and each that has been derived, whether by `define` or by arithmetic in a condition.
    `undeclared` are special codes, by column, that the writer did not declare. A range takes them
    for plain numbers, so that a rule catches what it would in SQL.
    """

    def __init__(
        self,
        names: Collection[str],
        describe: Callable[[str], Column],
        undeclared: Mapping[str, Iterable[float]] | None = None,
    ) -> None:
        self._undeclared = undeclared or {}
        self._names = names
        self._describe = describe
        self._source = Source("", "")
        self.columns: dict[str, Column] = {}
        self.limits: list[Limit] = []
        self.thresholds: list[Threshold] = []

    def define(self, name: str, text: str) -> Column:
        """Derive a column, which later formulas and conditions may then name."""
        self._source = Source(text, f'The formula for "{name}"')
        if name in self._names:
            raise self._source.error("the table has a column of that name. Choose another.")
        formula = self._formula(self._source.parse())
        if not formula.parts:
            raise self._source.error("it must use a column.")
        self.columns[name] = Column(name, "number", formula=formula)
        return self.columns[name]

    def read(self, text: str, place: str) -> Sides:
        """Give the sides of a condition. `place` names it in messages."""
        self._source = Source(text, place)
        try:
            return self._sides(self._source.parse(), negated=False)
        except _TooManySides:
            raise self._source.error(
                f"it has over {MOST_SIDES} alternatives once its brackets are multiplied out. "
                "Write it as several rules."
            ) from None

    def _sides(self, node: exp.Expr, negated: bool) -> Sides:
        """NOT is carried down to the comparisons, by De Morgan's laws."""
        node = node.unnest()
        if isinstance(node, exp.Not):
            return self._sides(node.this, not negated)
        if isinstance(node, exp.And | exp.Or):
            is_and = isinstance(node, exp.Or if negated else exp.And)
            join = _both if is_and else _either
            parts = node.flatten(unnest=False)
            return functools.reduce(join, (self._sides(part, negated) for part in parts))
        if isinstance(node, exp.NEQ) or node.args.get("negate"):
            negated = not negated
        if isinstance(node, exp.EQ | exp.NEQ) and (pair := self._two_categories(node)):
            return _same_level(*pair, negated)
        n_earlier = len(self.thresholds)
        sides = self._test(node)
        if not negated:
            return sides
        own = self.thresholds[n_earlier:]
        self.thresholds[n_earlier:] = [each._replace(is_negated=True) for each in own]
        negations = (functools.reduce(_either, map(self._opposite, side)) for side in sides)
        return functools.reduce(_both, negations)

    def _two_categories(self, node: exp.Binary) -> tuple[Column, Column] | None:
        """Give the categories that are compared, if they are two whose levels can be listed."""
        names = [each for each in (node.left.unnest(), node.right.unnest()) if self._is_name(each)]
        columns = [self._column(each) for each in names if isinstance(each, exp.Column)]
        if [column.kind for column in columns] != ["category", "category"]:
            return None
        first, second = columns
        levels, other_levels = set(first.known_levels), set(second.known_levels)
        if levels.isdisjoint(other_levels):
            problem = f'"{first.name}" and "{second.name}" have no level in common.'
            raise self._source.error(problem, node)
        if first.pooled or second.pooled or len(levels | other_levels) > MOST_SIDES:
            raise self._source.error(
                f"two categories can be compared only if they have at most {MOST_SIDES} levels in "
                "all, and take no new ones. Add a column to the data that says yes where they are "
                "the same and no where they differ, and test that.",
                node,
            )
        return first, second

    def _is_name(self, node: exp.Expr) -> bool:
        return isinstance(node, exp.Column) and len(self._matching_names(node.name)) == 1

    def _opposite(self, condition: Condition) -> Sides:
        """Give what is true where the condition is false, and unknown where it is unknown."""
        if isinstance(condition, Levels):
            return [(condition.opposite(),)]
        column, blank = self.columns[condition.column], three_valued_not(condition.blank)
        pieces = condition.outside() or [no_numbers(column.name)]
        first, *others = (replace(each, blank=blank) for each in pieces)
        other_codes = frozenset(column.special) - condition.codes
        return [(replace(first, codes=other_codes),), *((piece,) for piece in others)]

    def _test(self, node: exp.Expr) -> Sides:
        """Read a test with no AND, OR or NOT. For <> this gives =, and the caller negates it."""
        if symbol := _COMPARISONS.get(type(node)):
            return self._comparison(node.this, "=" if symbol == "<>" else symbol, node.expression)
        if isinstance(node, exp.Between):
            at_least = self._comparison(node.this, ">=", node.args["low"])
            sides = _both(at_least, self._comparison(node.this, "<=", node.args["high"]))
            if sides == [(no_numbers(sides[0][0].column),)]:
                raise self._source.error("BETWEEN takes the lower end first.", node.args["low"])
            return sides
        if isinstance(node, exp.In) and not node.args.get("field"):
            return self._among(self._subject(node.this), node.expressions)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null):
            [(nothing,)] = self._among(self._subject(node.this), [])
            return [(replace(nothing, blank=True),)]
        if isinstance(node, exp.Column):
            column = self._column(node)
            if column.kind == "category" and set(column.levels) <= {"True", "False"}:
                return self._among(column, [exp.true()])
        if isinstance(node, exp.Is):
            raise self._source.error(
                "IS goes with NULL, for a blank. Otherwise write = or <>.", node
            )
        advice = " For several values, use IN." if isinstance(node, exp.Literal) else ""
        raise self._source.error(f"this is not a comparison, such as Debt > 900.{advice}", node)

    def _comparison(self, left: exp.Expr, symbol: str, right: exp.Expr) -> Sides:
        if type(left) in _COMPARISONS or type(right) in _COMPARISONS:
            raise self._source.error("write a range as two comparisons with AND, or BETWEEN.", left)
        if not left.find(exp.Column) and right.find(exp.Column):
            left, symbol, right = right, _MIRRORED[symbol], left
        if right.find(exp.Column):
            return self._comparison_of_columns(left, symbol, right)
        column = self._subject(left)
        if symbol == "=":
            return self._among(column, [right])
        if column.kind == "category":
            return [(self._range_of_levels(column, symbol, right),)]
        limit = self._number(column, right)
        if span := self._source.span_of_constant(right):
            self.thresholds.append(Threshold(column.name, symbol, limit, span))
        if symbol.startswith("<"):
            numbers = Interval(column.name, high=limit, high_closed=symbol == "<=")
        else:
            numbers = Interval(column.name, low=limit, low_closed=symbol == ">=")
        spanned = filter(numbers.spans, self._undeclared.get(column.name, ()))
        return [(replace(numbers, codes=frozenset(spanned).intersection(column.special)),)]

    def _comparison_of_columns(self, left: exp.Expr, symbol: str, right: exp.Expr) -> Sides:
        """Two numbers are compared by their difference."""
        first, second = left.unnest(), right.unnest()
        if isinstance(first, exp.Column) and self._column(first).kind == "category":
            problem = "a category is compared with its levels. Put a level in single quotes."
            if self._is_name(second):
                problem = "a category can be compared only with another, by = or <>."
            raise self._source.error(problem, second)
        difference = exp.Sub(this=left.copy(), expression=right.copy())
        return self._comparison(difference, symbol, exp.Literal.number(0))

    def _among(self, column: Column, items: Iterable[exp.Expr]) -> Sides:
        name = column.name
        if column.kind == "category":
            return [(Levels(name, frozenset(self._level(column, item) for item in items)),)]
        code_of: dict[Constant, float] = dict(column.words)
        numbers = [
            code_of.get(self._constant(item)) or self._number(column, item) for item in items
        ]
        codes = frozenset(numbers).intersection(column.special)
        sides: Sides = [(no_numbers(name, codes=codes),)]
        for number in numbers:
            if number not in codes:
                sides = _either(sides, [(Interval(name, number, number, low_closed=True),)])
        return sides

    def _range_of_levels(self, column: Column, symbol: str, node: exp.Expr) -> Levels:
        if not column.ordered:
            raise self._source.error(
                f'"{column.name}" is a category with no order. Use IN, or give the order of its '
                "levels in `ordered=`. If it is a number, name it in `numeric=`.",
                node,
            )
        level = spell(self._constant(node))
        if level not in column.levels:
            hint = suggestion(level, column.levels)
            raise self._source.error(f"'{level}' is not a level of \"{column.name}\". {hint}", node)
        ranked = column.ranked_levels
        if level not in ranked:
            problem = f"'{level}' has no place in the order of \"{column.name}\"."
            raise self._source.error(problem, node)
        n_below = ranked.index(level)
        if span := self._source.span_of_constant(node):
            self.thresholds.append(Threshold(column.name, symbol, n_below, span, ranked))
        if symbol in ("<=", ">"):
            n_below += 1
        levels = ranked[:n_below] if symbol.startswith("<") else ranked[n_below:]
        return Levels(column.name, frozenset(levels))

    def _level(self, column: Column, node: exp.Expr) -> str:
        """A level that the data lacks may be meant, unless it is like one that the data has."""
        level, known = spell(self._constant(node)), column.known_levels
        if level in known:
            return level
        if not level:
            raise self._source.error("an empty text is a blank. Write IS NULL.", node)
        near = levels_by_near_key(known).get(near_key(level))
        alike = [near] if near else difflib.get_close_matches(level, known, 1, _MISTYPED_SIMILARITY)
        is_code = any(character.isdigit() for character in level)  # codes are alike by nature
        problem = f"'{level}' is not a level of \"{column.name}\"."
        if near or (alike and not is_code):
            raise self._source.error(f"{problem} Did you mean '{alike[0]}'?", node)
        if not column.pooled:
            warn(f"{self._source.place}: {problem} {suggestion(level, known)}")
        return level

    def _number(self, column: Column, node: exp.Expr) -> float:
        value = self._constant(node)
        if not isinstance(value, float):
            raise self._source.error(f'"{column.name}" is a number, and this is not one.', node)
        source = self._source
        self.limits.append(Limit(source.place, column.name, value, source.is_percentage(node)))
        return value

    def _constant(self, node: exp.Expr) -> Constant:
        node = node.unnest()
        if isinstance(node, exp.Boolean):
            return bool(node.this)
        if isinstance(node, exp.Literal) and node.is_string:
            return str(node.this)
        if isinstance(node, exp.Null):
            raise self._source.error("nothing equals NULL. Write IS NULL.", node.parent)
        if column := node.find(exp.Column):
            raise self._source.error(
                "a constant is needed here. Put a level in single quotes.", column
            )
        return self._formula(node).number or 0.0

    def _subject(self, node: exp.Expr) -> Column:
        """Give the column that a test is on, deriving one if the test is on arithmetic."""
        node = node.unnest()
        if isinstance(node, exp.Column):
            return self._column(node)
        formula = self._formula(node)
        if not formula.parts:
            raise self._source.error("a comparison needs a column.", node)
        for column in self.columns.values():
            if column.formula == formula:
                return column
        name = formula_text(formula)
        while name in self._names or name in self.columns:
            name = f"({name})"
        self.columns[name] = Column(name, "number", formula=formula)
        return self.columns[name]

    def _formula(self, node: exp.Expr) -> Formula:
        if len(list(node.find_all(*_OPERATORS))) > MOST_OPERATORS:
            raise self._source.error(f"a formula has at most {MOST_OPERATORS} operators.", node)
        node = node.unnest()
        if isinstance(node, exp.Column):
            column = self._column(node)
            if column.kind != "number":
                problem = f'"{column.name}" is a category, so it cannot be calculated with.'
                raise self._source.error(problem, node)
            return column.formula or Formula(column=column.name)
        if isinstance(node, exp.Literal) and not node.is_string:
            return self._finite(Decimal(node.this), node)
        if isinstance(node, exp.Neg):
            return self._operation("*", Formula(number=-1.0), self._formula(node.this), node)
        if operator := _OPERATORS.get(type(node)):
            left, right = self._formula(node.this), self._formula(node.expression)
            return self._operation(operator, left, right, node)
        raise self._source.error("a number or a numeric column is needed here.", node)

    def _operation(
        self, operator: Operator, left: Formula, right: Formula, at: exp.Expr
    ) -> Formula:
        if operator == "/" and right.number == 0:
            raise self._source.error("this divides by zero.", at)
        if left.number is None or right.number is None:
            try:
                return Formula(operator=operator, operands=(left, right))
            except RulekitError as error:
                raise self._source.error(str(error), at) from None
        # Constants are worked out in decimals, so that 3 * 0.1 is the 0.3 that was meant.
        exact = OPERATIONS[operator](Decimal(repr(left.number)), Decimal(repr(right.number)))
        return self._finite(exact, at)

    def _finite(self, number: Decimal, at: exp.Expr) -> Formula:
        if not math.isfinite(float(number)):
            raise self._source.error("this number is too large.", at)
        return Formula(number=float(number) + 0.0)  # adding 0.0 turns -0.0 into 0.0

    def _matching_names(self, typed: str) -> list[str]:
        """A name may be typed in another letter case, if that fits only one column."""
        names = list(dict.fromkeys([*self._names, *self.columns]))
        return [typed] if typed in names else [name for name in names if fold(name) == fold(typed)]

    def _column(self, node: exp.Column) -> Column:
        matches = self._matching_names(node.name)
        if len(matches) != 1:
            hint = suggestion(node.name, [*self._names, *self.columns])
            raise self._source.error(f'there is no column "{node.name}". {hint}', node)
        [name] = matches
        if name not in self.columns:
            try:
                self.columns[name] = self._describe(name)
            except RulekitError as error:
                raise self._source.error(str(error), node) from None
        return self.columns[name]


def _both(first: Sides, second: Sides) -> Sides:
    if len(first) * len(second) > MOST_SIDES:
        raise _TooManySides
    return list(dict.fromkeys(merge_by_column(one + other) for one in first for other in second))


def _either(first: Sides, second: Sides) -> Sides:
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
        raise _TooManySides
    return sides


def _same_level(first: Column, second: Column, negated: bool) -> Sides:
    """Compare two closed categories, with a side for each level that either of them has.

    A level that only one has needs a side too, so that it is unknown beside a blank, as in SQL.
    """
    levels = dict.fromkeys(frozenset([each]) for each in first.known_levels + second.known_levels)
    pairs = [(first, second)]
    if negated and len(levels) == 1:
        pairs.append((second, first))  # no other level's side is there to be unknown
    return [
        merge_by_column([Levels(one.name, level), Levels(other.name, level, complement=negated)])
        for one, other in pairs
        for level in levels
    ]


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
