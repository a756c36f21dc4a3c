"""Builders for the elements of PMML: predicates, derived fields, output fields and expressions."""

import re
from collections.abc import Iterable, Mapping, Sequence

from rulekit._utils.arithmetic import SCALE, Operator
from rulekit._utils.near_matches import REPLACEMENTS
from rulekit._utils.values import spell
from rulekit.export.deploy.markup import Element, element
from rulekit.model.predicates import LevelTest, NumberTest, Test, Tests
from rulekit.model.schema import UNKNOWN_LEVEL, UNKNOWN_NUMBER, Column, Schema
from rulekit.scoring.plan import DecisionPlan, Input

_OPERATORS = {">": "greaterThan", ">=": "greaterOrEqual", "<": "lessThan", "<=": "lessOrEqual"}
# Engines trim a constant's outer spaces, so texts are compared between two bars.
_BAR = "|"

# It has no square brackets, at which pypmml would cut it.
_NUMERAL = r"^(\+|-)?(\d+\.?\d*|\.\d+)((e|E)(\+|-)?\d+)?$"


def all_pass(tests: Tests, inputs: Mapping[str, Input]) -> Element:
    """Translate the plan's tests into one predicate."""
    return compound("and", [_predicate(test, inputs[test.column]) for test in tests])


def _predicate(test: Test, plan_input: Input) -> Element:
    if isinstance(test, LevelTest):
        options = _level_options(test, plan_input)
    else:
        options = _number_options(test, _tested_field(plan_input))
    if test.blank:
        options.append(compare(_tested_field(plan_input), "isMissing"))
    return compound("or", options)


def _level_options(test: LevelTest, plan_input: Input) -> list[Element]:
    name, levels = _tested_field(plan_input), list(test.levels)
    if plan_input.column.screened:
        levels = [_unknown_value(plan_input) if each == UNKNOWN_LEVEL else each for each in levels]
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


def _tested_field(plan_input: Input) -> str:
    """Name the field that predicates test. A screen derives one, though booleans need none."""
    column = plan_input.column
    is_derived = column.screened and plan_input.type != "boolean"
    return f"rulekit_level_{column.name}" if is_derived else _number_field(column)


def _number_field(column: Column) -> str:
    """Name the field that holds a column's numbers. One that has words needs a derived field."""
    return f"rulekit_number_{column.name}" if column.words else column.name


def _unknown_value(plan_input: Input) -> str:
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
        parts = [compare(name, _OPERATORS[sign], spell(end)) for sign, end in span.limits.items()]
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
    given = {} if value is None else {"value": value}
    return element("SimplePredicate", field=field, operator=operator, **given)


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
        **_typed(data_type),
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


def derived_fields(plan: DecisionPlan) -> list[Element]:
    """Give the fields that read an input as `Column.read` does, and those of derived columns."""
    inputs = plan.supplied.values()
    screened = [each for each in inputs if each.column.screened and each.type != "boolean"]
    worded = [each.column for each in inputs if each.column.words]
    return [
        *map(_screened_field, screened),
        *(_derived_field(_number_field(each), _coded_words(each)) for each in worded),
        *(_derived_field(each.name, _calculation(each, plan.schema)) for each in plan.derived),
    ]


def _derived_field(name: str, value: Element, data_type: str = "double") -> Element:
    return element("DerivedField", value, name=name, **_typed(data_type))


def _typed(data_type: str) -> dict[str, str]:
    optype = "categorical" if data_type == "string" else "continuous"
    return {"optype": optype, "dataType": data_type}


def _screened_field(plan_input: Input) -> Element:
    """In this field a refused level is unknown, and a mark for a blank is missing."""
    column, is_text = plan_input.column, plan_input.type == "text"
    level = _text_level(column) if is_text else _code_level(plan_input)
    if is_text and column.blank_marks:
        is_mark = _is_among_texts(_between_bars(column.name), column.blank_marks)
        level = apply("if", apply("not", is_mark), level)  # with no "else", it is missing
    level = apply("if", apply("isNotMissing", field_ref(column.name)), level)
    return _derived_field(_tested_field(plan_input), level, "string" if is_text else "double")


def _code_level(plan_input: Input) -> Element:
    column = plan_input.column
    if column.pooled:
        return field_ref(column.name)
    known = (number(float(level)) for level in column.known_levels)
    is_known = apply("isIn", field_ref(column.name), *known)
    return apply("if", is_known, field_ref(column.name), number(float(_unknown_value(plan_input))))


def _text_level(column: Column) -> Element:
    otherwise = text(UNKNOWN_LEVEL)
    if column.pooled:
        is_near = _is_among_texts(_near_key(_between_bars(column.name)), column.near_keys)
        otherwise = apply("if", is_near, text(UNKNOWN_LEVEL), field_ref(column.name))
    known = column.spellings_of(column.known_levels)
    if not known:
        return otherwise
    is_known = _is_among_texts(_between_bars(column.name), known)
    return apply("if", is_known, field_ref(column.name), otherwise)


def _near_key(level: Element) -> Element:
    """pypmml takes an empty constant for a missing one, so an empty group stands in for it."""
    for old, new in REPLACEMENTS.items():
        level = apply("replace", level, text(f"\\u{ord(old):04x}()"), text(new or "$1"))
    return apply("replace", apply("lowercase", level), text(f"^[{_BAR}]0+"), text(_BAR))


def _between_bars(name: str) -> Element:
    return apply("concat", text(_BAR), field_ref(name), text(_BAR))


def _is_among_texts(between_bars: Element, texts: Iterable[str]) -> Element:
    return apply("isIn", between_bars, *(text(_BAR + each + _BAR) for each in texts))


def _calculation(column: Column, schema: Schema) -> Element:
    """Engines refuse to calculate with a missing value, so each test guards what is inside it."""
    assert column.formula is not None
    parts = schema.with_parts(column.name)[1:]
    divisors = []

    def operation(symbol: Operator, left: Element, right: Element) -> Element:
        if symbol == "/":
            divisors.append(right)
        return apply(symbol, left, right)

    unrounded = column.formula.translate(
        lambda name: field_ref(_number_field(schema[name])), number, operation
    )
    # `round` would give an integer, which a large value overflows.
    value = apply("/", apply("rint", apply("*", unrounded, number(SCALE))), number(SCALE))
    # An `if` with no `else` gives a missing value.
    for divisor in reversed(divisors):
        value = apply("if", apply("notEqual", divisor, number(0)), value)
    for part in parts:
        value = apply("if", _is_quantity(part), value)
    for part in parts:
        value = apply("if", _is_unreadable(part), number(UNKNOWN_NUMBER), value)
    return value


def _coded_words(column: Column) -> Element:
    """Turn each word into the text of its code, which the field's type then converts."""
    given = field_ref(column.name)
    is_numeral = apply("matches", given, text(_NUMERAL))
    value = apply("if", is_numeral, given, text(spell(UNKNOWN_NUMBER)))
    for word, code in column.words:
        value = apply("if", apply("equal", given, text(word)), text(spell(code)), value)
    return apply("if", apply("isNotMissing", given), value)


def _is_quantity(part: Column) -> Element:
    is_present = apply("isNotMissing", field_ref(_number_field(part)))
    if not part.special:
        return is_present
    return _and_then(is_present, apply("not", _is_among(part, part.special)))


def _is_unreadable(part: Column) -> Element:
    low, high = map(number, part.accepted_as_part)
    value = field_ref(_number_field(part))
    is_unreadable = apply("or", apply("lessThan", value, low), apply("greaterThan", value, high))
    if part.unknown_codes:
        is_unreadable = apply("or", is_unreadable, _is_among(part, part.unknown_codes))
    return _and_then(_is_quantity(part), is_unreadable)


def _is_among(part: Column, codes: Sequence[float]) -> Element:
    return apply("isIn", field_ref(_number_field(part)), *map(number, codes))


def _and_then(first: Element, second: Element) -> Element:
    """Unlike `and`, this evaluates the second test only where the first is true."""
    return apply("if", first, second, apply("equal", number(0), number(1)))
