"""Values and tests in FEEL, the expression language of DMN."""

import math
import re
from dataclasses import replace
from decimal import Decimal

from rulekit._utils.values import spell
from rulekit.conditions import Interval
from rulekit.model.predicates import LevelTest, NumberTest, Test
from rulekit.schema import Column
from rulekit.scoring.plan import InputType

# Keywords, and the one-word functions and types that an input of the same name would hide.
_RESERVED = frozenset(
    """abs after all and any append before between boolean ceiling coincides concatenate contains
    context count date decimal duration during else even every exp external false finishes flatten
    floor for function if in includes instance is item list log matches max mean median meets min
    mode modulo not now null number odd of or overlaps partial product remove replace return
    reverse satisfies some sort split sqrt starts stddev string sublist substring sum then time
    today true union""".split()  # noqa: SIM905
)
_ESCAPES = {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}


def is_plain_name(name: str) -> bool:
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)) and name not in _RESERVED


def literal(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return format(Decimal(spell(value)), "f")  # DMN 1.3 has no exponents
    return '"' + "".join(_ESCAPES.get(each, each) for each in str(value)) + '"'


def input_expression(variable: str, kind: InputType) -> str:
    """An input as the tests expect it: a category as text, whatever its type."""
    if kind == "boolean":
        otherwise = f'if {variable} = false then "False" else {variable}'
        return f'if {variable} = true then "True" else {otherwise}'
    if kind == "code":
        whole = f"if {variable} = floor({variable}) then floor({variable}) else {variable}"
        return f"if {variable} instance of number then string({whole}) else {variable}"
    return variable


def unary_tests(test: Test, column: Column) -> str:
    if isinstance(test, LevelTest):
        return _levels(test, column)
    options = [*_ranges(test), *map(literal, test.values)]
    return ", ".join(options + ["null"] * test.blank)


def _levels(test: LevelTest, column: Column) -> str:
    listed = [
        *map(literal, column.spellings_of(test.levels)),
        *(["null", '""'] * (test.blank != test.negated)),
    ]
    if not test.negated:
        return ", ".join(listed)
    return f"not({', '.join(listed)})" if listed else "-"


def _ranges(test: NumberTest) -> list[str]:
    """A list of tests can only say "or", so the span is cut at each code that it leaves out."""
    if not test.span:
        return []
    pieces, rest = [], test.span
    for code in test.without:
        pieces.append(replace(rest, high=code, high_closed=False))
        rest = replace(rest, low=code, low_closed=False)
    return [_range(each) for each in (*pieces, rest) if each.has_numbers]


def _range(span: Interval) -> str:
    if span.has_all_numbers:
        return "? instance of number"
    if math.isinf(span.low):
        return f"{'<=' if span.high_closed else '<'} {literal(span.high)}"
    if math.isinf(span.high):
        return f"{'>=' if span.low_closed else '>'} {literal(span.low)}"
    opening, closing = "(["[span.low_closed], ")]"[span.high_closed]
    return f"{opening}{literal(span.low)}..{literal(span.high)}{closing}"
