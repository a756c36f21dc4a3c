"""A table's cells read in SQL as `values` reads them in Python, and tests on them."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from sqlglot import exp

from rulekit._utils.values import spell
from rulekit.conditions import Interval
from rulekit.errors import RulekitError
from rulekit.model.predicates import LevelTest, NumberTest, Test
from rulekit.schema import Target
from rulekit.scoring.plan import is_spelt_number
from rulekit.scoring.sql.stages import Stages, binary, case, is_null, joined

CELLS, NUMBERS = "cells", "numbers"


@dataclass(frozen=True)
class Cell:
    """`cell` is NULL for a blank. `value` is also NULL for text where a number should be."""

    cell: exp.Expr
    value: exp.Expr


def read_number(stages: Stages, name: str) -> Cell:
    dialect, column = stages.dialect, stages.source(name)
    cell = dialect.fill(dialect.cell or dialect.text, column)
    if dialect.cell in (None, "{x}"):
        cell = binary(exp.Nullif, cell, dialect.literal(""))
    cell = stages.add(CELLS, f"{name}_cell", case(_nan_as_blank(stages, column), cell))
    return Cell(cell, stages.add(NUMBERS, name, dialect.fill(dialect.number, cell)))


def read_level(
    stages: Stages, name: str, levels: Collection[str], others: Collection[tuple[str, str]] = ()
) -> Cell:
    """A typed column is spelt as the book spells it: True for a boolean, and 1 for 1.0."""
    dialect, column = stages.dialect, stages.source(name)
    text, literal = dialect.fill(dialect.text, column), dialect.literal
    branches = _nan_as_blank(stages, column)
    has_numbers = any(map(is_spelt_number, levels))
    if {"True", "False"} & set(levels) and not ({"0", "1"} & set(levels)):
        typed = [dialect.fill(dialect.is_boolean, column)] if dialect.is_boolean else []
        for level, spellings in (("True", ("true", "1")), ("False", ("false", "0"))):
            is_spelt = among(exp.Paren(this=text), [literal(each) for each in spellings])
            branches.append((joined(exp.And, [*typed, is_spelt]), literal(level)))
    if has_numbers and dialect.is_fraction:
        number = exp.cast(text, "DOUBLE")
        spelt = [(literal(float(e)), literal(e)) for e in levels if is_spelt_number(e)]
        branches.append((dialect.fill(dialect.is_fraction, column), case(spelt, text, number)))
    for level in dict.fromkeys(level for _, level in others):
        spellings_there = [dialect.as_read(a) for a, b in others if b == level]
        branches.append((among(text, spellings_there), literal(level)))
    if dialect.name == "tsql" and (padded := [each for each in levels if each.endswith(" ")]):
        raise RulekitError(
            f'SQL Server cannot tell the level "{padded[0]}" of "{name}" from one without the '
            "space at its end. Trim the data, and learn the book again."
        )
    cell = stages.add(CELLS, name, case(branches, binary(exp.Nullif, text, literal(""))))
    return Cell(cell, cell)


def read_outcome(stages: Stages, target: Target) -> exp.Expr:
    return read_level(stages, target.name, [spell(each) for each in target.labels]).cell


def read_amount(stages: Stages, name: str) -> exp.Expr:
    """NULL unless it is a finite number from zero up."""
    value, literal = read_number(stages, name).value, stages.dialect.literal
    limits = [binary(exp.GTE, value, literal(0)), binary(exp.LT, value, literal(1e300))]
    return stages.add("amounts", f"{name}_amount", case([(joined(exp.And, limits), value)]))


def passes(stages: Stages, test: Test, read: Cell) -> exp.Expr:
    """True if the cell passes. Otherwise it may be NULL, so it must never be negated."""
    if isinstance(test, LevelTest):
        options = _levels(stages, test, read)
    else:
        options = _numbers(stages, test, read)
    if len(options) == 1:
        return options[0]
    options = [exp.Paren(this=each) if isinstance(each, exp.And) else each for each in options]
    return exp.Paren(this=joined(exp.Or, options))


def among(value: exp.Expr, listed: Sequence[exp.Expr], negated: bool = False) -> exp.Expr:
    if len(listed) == 1:
        return binary(exp.NEQ if negated else exp.EQ, value, listed[0])
    found = exp.In(this=value.copy(), expressions=list(listed))
    return exp.Not(this=exp.Paren(this=found)) if negated else found


def is_filled(value: exp.Expr) -> exp.Expr:
    return exp.Not(this=exp.Paren(this=is_null(value)))


def _nan_as_blank(stages: Stages, column: exp.Expr) -> list[tuple[exp.Expr, exp.Expr]]:
    """Most engines take NaN to be greater than every number."""
    is_nan = stages.dialect.is_nan
    return [(stages.dialect.fill(is_nan, column), exp.null())] if is_nan else []


def _levels(stages: Stages, test: LevelTest, read: Cell) -> list[exp.Expr]:
    options = []
    if test.levels:
        levels = [stages.dialect.literal(each) for each in test.levels]
        options.append(among(read.value, levels, test.negated))
    elif test.negated:
        options.append(is_filled(read.value))
    return options + [is_null(read.cell)] * test.blank


def _numbers(stages: Stages, test: NumberTest, read: Cell) -> list[exp.Expr]:
    literal, options = stages.dialect.literal, []
    if test.span:
        parts = _limits(stages, test.span, read.value)
        if test.without:
            parts.append(among(read.value, [literal(each) for each in test.without], True))
        options.append(joined(exp.And, parts or [is_filled(read.value)]))
    if test.values:
        options.append(among(read.value, [literal(each) for each in test.values]))
    if test.text and not test.blank:
        options.append(joined(exp.And, [is_null(read.value), is_filled(read.cell)]))
    elif test.blank:
        options.append(is_null(read.value if test.text else read.cell))
    return options


def _limits(stages: Stages, span: Interval, value: exp.Expr) -> list[exp.Expr]:
    ends = (
        (span.low, exp.GTE if span.low_closed else exp.GT),
        (span.high, exp.LTE if span.high_closed else exp.LT),
    )
    return [binary(k, value, stages.dialect.literal(end)) for end, k in ends if math.isfinite(end)]
