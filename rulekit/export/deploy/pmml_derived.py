"""Numbers are worked out in PMML here: a derived column's, and those of a column with words."""

from collections.abc import Sequence

from rulekit._utils.arithmetic import SCALE, Operator
from rulekit._utils.values import spell
from rulekit.export.deploy.markup import Element, element
from rulekit.export.deploy.pmml_elements import apply, field_ref, number, number_field, text
from rulekit.model.schema import UNKNOWN_NUMBER, Column, Schema

# It has no square brackets, at which pypmml would cut it.
_NUMERAL = r"^(\+|-)?(\d+\.?\d*|\.\d+)((e|E)(\+|-)?\d+)?$"


def derived_field(column: Column, schema: Schema) -> Element:
    """Engines refuse to calculate with a missing value, so each test guards what is inside it."""
    assert column.formula is not None
    parts = schema.with_parts(column.name)[1:]
    divisors = []

    def operation(symbol: Operator, left: Element, right: Element) -> Element:
        if symbol == "/":
            divisors.append(right)
        return apply(symbol, left, right)

    unrounded = column.formula.translate(
        lambda name: field_ref(number_field(schema[name])), number, operation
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
    return element("DerivedField", value, name=column.name, optype="continuous", dataType="double")


def worded_field(column: Column) -> Element:
    """Turn each word into the text of its code, which the field's type then converts."""
    given = field_ref(column.name)
    is_numeral = apply("matches", given, text(_NUMERAL))
    value = apply("if", is_numeral, given, text(spell(UNKNOWN_NUMBER)))
    for word, code in column.words:
        value = apply("if", apply("equal", given, text(word)), text(spell(code)), value)
    value = apply("if", apply("isNotMissing", given), value)
    name = number_field(column)
    return element("DerivedField", value, name=name, optype="continuous", dataType="double")


def _is_quantity(part: Column) -> Element:
    is_present = apply("isNotMissing", field_ref(number_field(part)))
    if not part.special:
        return is_present
    return _and_then(is_present, apply("not", _is_among(number_field(part), part.special)))


def _is_unreadable(part: Column) -> Element:
    low, high = map(number, part.accepted_as_part)
    value = field_ref(number_field(part))
    is_unreadable = apply("or", apply("lessThan", value, low), apply("greaterThan", value, high))
    if part.unknown_codes:
        is_unreadable = apply(
            "or", is_unreadable, _is_among(number_field(part), part.unknown_codes)
        )
    return _and_then(_is_quantity(part), is_unreadable)


def _is_among(name: str, codes: Sequence[float]) -> Element:
    return apply("isIn", field_ref(name), *map(number, codes))


def _and_then(first: Element, second: Element) -> Element:
    """Unlike `and`, this evaluates the second test only where the first is true."""
    return apply("if", first, second, apply("equal", number(0), number(1)))
