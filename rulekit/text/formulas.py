"""Formulas and column names are written here, both for readers and for `io/policy` to read."""

import re

from rulekit._utils.arithmetic import Formula
from rulekit._utils.values import spell
from rulekit.model.schema import Column

KEYWORDS = ("AND", "OR", "NOT", "IN", "IS", "NULL", "BETWEEN", "TRUE", "FALSE")
PLAIN_NAME = re.compile(r"[^\W\d]\w*(?:\.\w+)*")

_PRECEDENCE = {"+": 1, "-": 1, "*": 2, "/": 2, None: 3}


def formula_text(formula: Formula, times: str = "*") -> str:
    """Write a formula with only the brackets that keep the order of its operations."""
    if formula.column is not None:
        return name_text(formula.column)
    if formula.operator is None:
        return spell(formula.number)
    left, right = formula.operands
    left_text, right_text = formula_text(left, times), formula_text(right, times)
    if _PRECEDENCE[left.operator] < _PRECEDENCE[formula.operator]:
        left_text = f"({left_text})"
    if _PRECEDENCE[right.operator] <= _PRECEDENCE[formula.operator]:
        right_text = f"({right_text})"
    return f"{left_text} {times if formula.operator == '*' else formula.operator} {right_text}"


def name_text(name: str) -> str:
    if PLAIN_NAME.fullmatch(name) and name.upper() not in KEYWORDS:
        return name
    return '"' + name.replace('"', '""') + '"'


def is_unnamed(column: Column) -> bool:
    """Tell whether a column came from arithmetic in a condition, and is called by its formula."""
    formula = column.formula
    return formula is not None and column.name.strip("()") == formula_text(formula).strip("()")
