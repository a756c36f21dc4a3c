"""Builders for the small elements of PMML: predicates, expressions and output fields."""

import math
import re
from collections.abc import Mapping, Sequence

from rulekit._utils.values import spell
from rulekit.export.deploy.markup import Element, element
from rulekit.model.predicates import LevelTest, NumberTest, Test, Tests
from rulekit.model.schema import UNKNOWN_LEVEL, Column
from rulekit.scoring.plan import Input


def all_pass(tests: Tests, inputs: Mapping[str, Input]) -> Element:
    """Translate the plan's tests into one predicate."""
    return compound("and", [_predicate(test, inputs[test.column]) for test in tests])


def _predicate(test: Test, plan_input: Input) -> Element:
    if isinstance(test, LevelTest):
        options = _level_options(test, plan_input)
    else:
        options = _number_options(test, tested_field(plan_input))
    if test.blank:
        options.append(compare(tested_field(plan_input), "isMissing"))
    return compound("or", options)


def _level_options(test: LevelTest, plan_input: Input) -> list[Element]:
    name, levels = tested_field(plan_input), list(test.levels)
    if plan_input.column.screened:
        levels = [unknown_value(plan_input) if each == UNKNOWN_LEVEL else each for each in levels]
        levels = list(filter(None, levels))
    if plan_input.type == "text":
        levels = plan_input.column.spellings_of(levels)
    elif plan_input.type == "boolean":
        levels = [level.lower() for level in levels]
    if not levels:
        return [compare(name, "isNotMissing")] if test.negated else []
    # Engines differ over quotes and backslashes in an array.
    fits_an_array = all(re.fullmatch(r'[^"\\]+', level) for level in levels)
    if len(levels) > 1 and plan_input.type == "text" and fits_an_array:
        quoted = " ".join(f'"{level}"' for level in levels)
        array = element("Array", quoted, type="string", n=str(len(levels)))
        operator = "isNotIn" if test.negated else "isIn"
        return [element("SimpleSetPredicate", array, field=name, booleanOperator=operator)]
    if test.negated:
        return [compound("and", [compare(name, "notEqual", level) for level in levels])]
    return [compare(name, "equal", level) for level in levels]


def tested_field(plan_input: Input) -> str:
    """Name the field that predicates test. A screen derives one, though booleans need none."""
    column = plan_input.column
    is_derived = column.screened and plan_input.type != "boolean"
    return f"rulekit_level_{column.name}" if is_derived else number_field(column)


def number_field(column: Column) -> str:
    """Name the field that holds a column's numbers. One that has words needs a derived field."""
    return f"rulekit_number_{column.name}" if column.words else column.name


def unknown_value(plan_input: Input) -> str:
    """Give a value of the input's own type that stands for a refused level, or "" for none."""
    column = plan_input.column
    if plan_input.type == "text":
        return UNKNOWN_LEVEL
    if plan_input.type == "boolean":
        return ""
    if column.pooled:
        # Of all numbers, only a new 0 resembles a blank or another level.
        return "" if "0" in column.known_levels else "0"
    return spell(-2 * max(abs(float(level)) for level in column.known_levels) - 1)


def _number_options(test: NumberTest, name: str) -> list[Element]:
    options = []
    for span in test.spans:
        parts = []
        if math.isfinite(span.low):
            operator = "greaterOrEqual" if span.low_closed else "greaterThan"
            parts.append(compare(name, operator, spell(span.low)))
        if math.isfinite(span.high):
            operator = "lessOrEqual" if span.high_closed else "lessThan"
            parts.append(compare(name, operator, spell(span.high)))
        parts += [compare(name, "notEqual", spell(code)) for code in test.without]
        options.append(compound("and", parts or [compare(name, "isNotMissing")]))
    return options + [compare(name, "equal", spell(code)) for code in test.values]


def compound(operator: str, parts: Sequence[Element]) -> Element:
    """PMML wants at least two parts in a compound predicate."""
    if len(parts) > 1:
        return element("CompoundPredicate", *parts, booleanOperator=operator)
    if parts:
        return parts[0]
    return element("True" if operator == "and" else "False")


def compare(field: str, operator: str, value: str | None = None) -> Element:
    if value is None:
        return element("SimplePredicate", field=field, operator=operator)
    return element("SimplePredicate", field=field, operator=operator, value=value)


def simple_rule(predicate: Element, score: str) -> Element:
    return element("SimpleRule", predicate, score=score)


def output_field(
    name: str, data_type: str, expression: Element | None = None, *, is_final: bool = True
) -> Element:
    """With no expression, the field holds what its model predicts."""
    return element(
        "OutputField",
        *([] if expression is None else [expression]),
        name=name,
        optype="categorical" if data_type == "string" else "continuous",
        dataType=data_type,
        feature="predictedValue" if expression is None else "transformedValue",
        isFinalResult=str(is_final).lower(),
    )


def lookup(field: str, values: Mapping[str, str], data_type: str = "string") -> Element:
    rows = (
        element("row", element("id", key), element("value", value)) for key, value in values.items()
    )
    key_column = element("FieldColumnPair", field=field, column="id")
    table = element("InlineTable", *rows)
    return element("MapValues", key_column, table, outputColumn="value", dataType=data_type)


def apply(function: str, *arguments: Element, **attributes: str) -> Element:
    return element("Apply", *arguments, function=function, **attributes)


def field_ref(field: str) -> Element:
    return element("FieldRef", field=field)


def text(value: str) -> Element:
    return element("Constant", value, dataType="string")


def number(value: float | None) -> Element:
    return element("Constant", spell(value), dataType="double")
