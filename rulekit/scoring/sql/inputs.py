"""This module reads a table's cells in SQL, and translates the decision plan's tests on them.

A cell must be read just as `rulekit._utils.values` reads it in Python, whatever its SQL type.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from sqlglot import exp

from rulekit._utils.values import spell
from rulekit.errors import RulekitError
from rulekit.model.conditions import Interval
from rulekit.model.predicates import LevelTest, NumberTest, Test, Tests, can_all_pass
from rulekit.model.schema import Target
from rulekit.scoring.plan import is_spelt_number
from rulekit.scoring.sql.dialects import Dialect
from rulekit.scoring.sql.stages import Stages, binary, case, is_null, joined

# The names of the first two stages. One settles what is blank, and the next parses numbers.
CELLS, NUMBERS = "cells", "numbers"

_MAX_AMOUNT = 1e300  # this keeps infinity out, which not every engine can write

_Branch = tuple[exp.Expr, exp.Expr]  # the WHEN and the THEN of a CASE


@dataclass(frozen=True)
class Cell:
    """References to the two working columns that hold one input, once it has been read.

    `cell` is NULL for a blank. `value` is NULL for a blank too, and also for text where a number
    should be. For a category, the two are the same column.
    """

    cell: exp.Expr
    value: exp.Expr

    def is_text(self) -> exp.Expr:
        """Test for text where a number should be."""
        return joined(exp.And, [is_null(self.value), _is_not_null(self.cell)])


def read_number(stages: Stages, name: str, words: Iterable[tuple[str, float]] = ()) -> Cell:
    """Add the working columns that read the table's column `name`, with any words, as a number."""
    dialect, column = stages.dialect, stages.source(name)
    if name in dialect.exact_numbers or name in dialect.decimal_numbers:
        # By way of its text, a 4-byte 0.1 is read as 0.1.
        typed = column if name in dialect.exact_numbers else dialect.fill(dialect.text, column)
        nan = exp.cast(dialect.literal("NaN"), "DOUBLE")
        number = stages.add(CELLS, name, binary(exp.Nullif, exp.cast(typed, "DOUBLE"), nan))
        return Cell(number, number)
    given = with_words_coded(dialect, column, words) if words else column
    prepared = dialect.fill(dialect.cell or dialect.text, given)
    may_be_text = dialect.cell in (None, "{x}")
    if may_be_text:
        prepared = empty_as_null(dialect, prepared)
    cell = stages.add(CELLS, f"{name}_cell", case(nan_branches(dialect, column), prepared))
    value = stages.add(NUMBERS, name, dialect.fill(dialect.number, cell))
    return Cell(cell, value)


def with_words_coded(
    dialect: Dialect, column: exp.Expr, words: Iterable[tuple[str, float]]
) -> exp.Expr:
    """Read a column as text in which each word has become the numeral of its special code."""
    text = dialect.fill(dialect.text, column)
    coded = spelling_branches(dialect, text, [(word, spell(code)) for word, code in words])
    return case(coded, empty_as_null(dialect, column if dialect.cell == "{x}" else text))


def read_level(
    stages: Stages, name: str, levels: Collection[str], others: Collection[tuple[str, str]] = ()
) -> Cell:
    """Add the working column that reads the table's column `name` as the text of a level.

    A typed value is spelt as the book spells it: True for a boolean, and 1 for 1.0. `others` pairs
    each alternative spelling with the level that it counts as.
    """
    dialect, column = stages.dialect, stages.source(name)
    text = dialect.fill(dialect.text, column)
    branches = [
        *nan_branches(dialect, column),
        *_boolean_branches(dialect, column, text, levels),
        *_fraction_branches(dialect, column, text, levels),
        *spelling_branches(dialect, text, others),
    ]
    if dialect.name == "tsql":
        _refuse_trailing_spaces(name, levels)
    cell = stages.add(CELLS, name, case(branches, default=empty_as_null(dialect, text)))
    return Cell(cell, cell)


def read_outcome(stages: Stages, target: Target) -> exp.Expr:
    return read_level(
        stages, target.name, [spell(label) for label in (*target.labels, *target.undecided)]
    ).cell


def read_amount(stages: Stages, name: str) -> exp.Expr:
    """Read a column of weights or amounts. It is NULL unless it is a finite number from zero up."""
    value, literal = read_number(stages, name).value, stages.dialect.literal
    limits = [binary(exp.GTE, value, literal(0)), binary(exp.LT, value, literal(_MAX_AMOUNT))]
    return stages.add("amounts", f"{name}_amount", case([(joined(exp.And, limits), value)]))


def passes(stages: Stages, test: Test, read: Cell) -> exp.Expr:
    """Translate a test into SQL that is true where the cell passes.

    Where the cell fails, the result may be NULL and not false, so it must never be negated.
    """
    if isinstance(test, LevelTest):
        options = _level_options(stages.dialect, test, read)
    else:
        options = _number_options(stages.dialect, test, read)
    if len(options) == 1:
        return options[0]
    bracketed = [
        exp.Paren(this=option) if isinstance(option, exp.And) else option for option in options
    ]
    return exp.Paren(this=joined(exp.Or, bracketed))


def passes_all(stages: Stages, tests: Tests, cells: Mapping[str, Cell]) -> exp.Expr:
    """Translate tests into SQL that is true where a row passes them all. Never negate it."""
    one, zero = stages.dialect.literal(1), stages.dialect.literal(0)
    if not can_all_pass(tests):
        return binary(exp.EQ, one, zero)
    if not tests:
        return binary(exp.EQ, one, one)
    return joined(exp.And, [passes(stages, test, cells[test.column]) for test in tests])


def among(value: exp.Expr, listed: Sequence[exp.Expr], negated: bool = False) -> exp.Expr:
    """Build `value IN (...)` or its negation. With only one item, it is = or <>."""
    if len(listed) == 1:
        return binary(exp.NEQ if negated else exp.EQ, value, listed[0])
    is_listed = exp.In(this=value.copy(), expressions=list(listed))
    return exp.Not(this=exp.Paren(this=is_listed)) if negated else is_listed


def outside(dialect: Dialect, value: exp.Expr, ends: tuple[float, float]) -> exp.Expr:
    """Test for a number outside a range, at least one of whose ends is finite."""
    tests = [
        binary(operator, value, dialect.literal(end))
        for operator, end in zip((exp.LT, exp.GT), ends, strict=True)
        if math.isfinite(end)
    ]
    return exp.Paren(this=joined(exp.Or, tests))


def _is_not_null(value: exp.Expr) -> exp.Expr:
    return exp.Not(this=exp.Paren(this=is_null(value)))


def empty_as_null(dialect: Dialect, text: exp.Expr) -> exp.Expr:
    return binary(exp.Nullif, text, dialect.literal(""))


def nan_branches(dialect: Dialect, column: exp.Expr) -> list[_Branch]:
    """Read NaN as a blank. Most engines would take it to be greater than every number."""
    if not dialect.is_nan:
        return []
    return [(dialect.fill(dialect.is_nan, column), exp.null())]


def _boolean_branches(
    dialect: Dialect, column: exp.Expr, text: exp.Expr, levels: Collection[str]
) -> list[_Branch]:
    """Read a boolean column as True and False, unless 0 or 1 is a level in its own right."""
    if {"True", "False"}.isdisjoint(levels) or not {"0", "1"}.isdisjoint(levels):
        return []
    type_checks = [dialect.fill(dialect.is_boolean, column)] if dialect.is_boolean else []
    branches = []
    for level, spellings in (("True", ("true", "1")), ("False", ("false", "0"))):
        is_spelt = among(exp.Paren(this=text), list(map(dialect.literal, spellings)))
        branches.append((joined(exp.And, [*type_checks, is_spelt]), dialect.literal(level)))
    return branches


def _fraction_branches(
    dialect: Dialect, column: exp.Expr, text: exp.Expr, levels: Collection[str]
) -> list[_Branch]:
    """Match a float or decimal column to numeric levels by value, so that 1.0 is the level 1."""
    numeric_levels = [level for level in levels if is_spelt_number(level)]
    if not numeric_levels or not dialect.is_fraction:
        return []
    by_value = [(dialect.literal(float(level)), dialect.literal(level)) for level in numeric_levels]
    respelt = case(by_value, default=text, of=exp.cast(text, "DOUBLE"))
    return [(dialect.fill(dialect.is_fraction, column), respelt)]


def spelling_branches(
    dialect: Dialect, text: exp.Expr, spellings: Collection[tuple[str, str]]
) -> list[_Branch]:
    """Read each alternative spelling as its level."""
    spellings_by_level: dict[str, list[exp.Expr]] = {}
    for spelling, level in spellings:
        spellings_by_level.setdefault(level, []).append(dialect.as_read(spelling))
    return [
        (among(text, alternatives), dialect.literal(level))
        for level, alternatives in spellings_by_level.items()
    ]


def _refuse_trailing_spaces(name: str, levels: Collection[str]) -> None:
    for level in levels:
        if level.endswith(" "):
            raise RulekitError(
                f'SQL Server cannot tell the level "{level}" of "{name}" from one without the '
                "space at its end. Trim the data, and learn the book again."
            )


def _level_options(dialect: Dialect, test: LevelTest, read: Cell) -> list[exp.Expr]:
    """List the ways in which a level can pass the test. Any one of them is enough."""
    options = []
    if test.levels:
        levels = [dialect.literal(level) for level in test.levels]
        options.append(among(read.value, levels, negated=test.negated))
    elif test.negated:
        options.append(_is_not_null(read.value))
    if test.blank:
        options.append(is_null(read.cell))
    return options


def _number_options(dialect: Dialect, test: NumberTest, read: Cell) -> list[exp.Expr]:
    """List the ways in which a number can pass the test. Any one of them is enough."""
    options = []
    for span in test.spans:
        comparisons = _limit_comparisons(dialect, span, read.value)
        if test.without:
            excluded = [dialect.literal(code) for code in test.without]
            comparisons.append(among(read.value, excluded, negated=True))
        options.append(joined(exp.And, comparisons or [_is_not_null(read.value)]))
    if test.values:
        options.append(among(read.value, [dialect.literal(code) for code in test.values]))
    if test.text and test.blank:
        options.append(is_null(read.value))
    elif test.text:
        options.append(read.is_text())
    elif test.blank:
        options.append(is_null(read.cell))
    return options


def _limit_comparisons(dialect: Dialect, span: Interval, value: exp.Expr) -> list[exp.Expr]:
    comparisons = []
    if math.isfinite(span.low):
        above = exp.GTE if span.low_closed else exp.GT
        comparisons.append(binary(above, value, dialect.literal(span.low)))
    if math.isfinite(span.high):
        below = exp.LTE if span.high_closed else exp.LT
        comparisons.append(binary(below, value, dialect.literal(span.high)))
    return comparisons
