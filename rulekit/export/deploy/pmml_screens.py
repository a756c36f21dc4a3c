"""The level of a screened column is read in PMML here, as `Column.read` reads it in Python."""

from collections.abc import Iterable

from rulekit._utils.near_matches import REPLACEMENTS
from rulekit.export.deploy.markup import Element, element
from rulekit.export.deploy.pmml_elements import (
    apply,
    field_ref,
    number,
    tested_field,
    text,
    unknown_value,
)
from rulekit.model.schema import UNKNOWN_LEVEL, Column
from rulekit.scoring.plan import Input

# Engines trim a constant's outer spaces, so texts are compared between two bars.
_BAR = "|"


def screened_fields(inputs: Iterable[Input]) -> list[Element]:
    """Give the fields in which a refused level is unknown."""
    return [
        _derived_field(each) for each in inputs if each.column.screened and each.type != "boolean"
    ]


def _derived_field(plan_input: Input) -> Element:
    column, is_text = plan_input.column, plan_input.type == "text"
    level = _text_level(column) if is_text else _code_level(plan_input)
    if is_text and column.blank_marks:
        is_mark = _is_among(_between_bars(column.name), column.blank_marks)
        level = apply("if", apply("not", is_mark), level)  # with no "else", it is missing
    return element(
        "DerivedField",
        apply("if", apply("isNotMissing", field_ref(column.name)), level),
        name=tested_field(plan_input),
        optype="categorical" if is_text else "continuous",
        dataType="string" if is_text else "double",
    )


def _code_level(plan_input: Input) -> Element:
    column = plan_input.column
    if column.pooled:
        return field_ref(column.name)
    known = (number(float(level)) for level in column.known_levels)
    is_known = apply("isIn", field_ref(column.name), *known)
    return apply("if", is_known, field_ref(column.name), number(float(unknown_value(plan_input))))


def _text_level(column: Column) -> Element:
    otherwise = text(UNKNOWN_LEVEL)
    if column.pooled:
        is_near = _is_among(_near_key(_between_bars(column.name)), column.near_keys)
        otherwise = apply("if", is_near, text(UNKNOWN_LEVEL), field_ref(column.name))
    known = column.spellings_of(column.known_levels)
    if not known:
        return otherwise
    is_known = _is_among(_between_bars(column.name), known)
    return apply("if", is_known, field_ref(column.name), otherwise)


def _near_key(level: Element) -> Element:
    """pypmml takes an empty constant for a missing one, so an empty group stands in for it."""
    for old, new in REPLACEMENTS.items():
        level = apply("replace", level, text(f"\\u{ord(old):04x}()"), text(new or "$1"))
    return apply("replace", apply("lowercase", level), text(f"^[{_BAR}]0+"), text(_BAR))


def _between_bars(name: str) -> Element:
    return apply("concat", text(_BAR), field_ref(name), text(_BAR))


def _is_among(between_bars: Element, texts: Iterable[str]) -> Element:
    return apply("isIn", between_bars, *(text(_BAR + each + _BAR) for each in texts))
