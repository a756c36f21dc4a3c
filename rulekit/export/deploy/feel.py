"""Values and tests are written here in FEEL, the expression language of DMN."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from decimal import Decimal

from rulekit._utils.arithmetic import DECIMALS, Formula, Operator
from rulekit._utils.near_matches import REPLACEMENTS
from rulekit._utils.values import spell
from rulekit.model.conditions import Interval
from rulekit.model.predicates import LevelTest, NumberTest, Test
from rulekit.model.schema import UNKNOWN_LEVEL, UNKNOWN_NUMBER, Column

# Keywords, and the one-word functions and types that an input of the same name would hide.
_RESERVED = frozenset(
    """abs after all and any append before between boolean ceiling coincides concatenate contains
    context count date decimal duration during else even every exp external false finishes flatten
    floor for function if in includes instance is item list log matches max mean median meets min
    mode modulo not now null number odd of or overlaps partial product remove replace return
    reverse satisfies some sort split sqrt starts stddev string sublist substring sum then time
    today true union""".split()  # noqa: SIM905
)
_TYPE_NAMES = {bool: "boolean", int: "number", float: "number", str: "string"}
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"})


def is_plain_name(name: str) -> bool:
    """Tell whether a column's name can be used, as it is, for a FEEL variable."""
    return bool(re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)) and name not in _RESERVED


def literal(value: object) -> str:
    if value is None:
        return "null"
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, int | float):
        return format(Decimal(spell(value)), "f")  # DMN 1.3 has no exponents
    return f'"{str(value).translate(_ESCAPES)}"'


def type_of(values: Iterable[object]) -> str:
    """Name the FEEL type that all the values have. Null belongs to every type."""
    names = {_TYPE_NAMES.get(type(value), "Any") for value in values if value is not None}
    return names.pop() if len(names) == 1 else "Any"


def _first_true(branches: Iterable[tuple[str, str]], otherwise: str) -> str:
    return "".join(f"if {test} then {value} else " for test, value in branches) + otherwise


def with_words_coded(variable: str, column: Column) -> str:
    """Read a column with words: each becomes its special code, and a numeral its number."""
    if not column.words:
        return variable
    is_numeral = f"matches({variable}, {literal('^-?[0-9]+([.][0-9]+)?$')})"
    branches = [(f"not({variable} instance of string)", variable)]
    branches += [(f"{variable} = {literal(word)}", literal(code)) for word, code in column.words]
    branches.append((is_numeral, f'number({variable}, ",", ".")'))
    return f"({_first_true(branches, variable)})"


def derived_expression(
    formula: Formula, parts: Sequence[Column], variable_of: Callable[[str], str]
) -> str:
    """Calculate a derived column as `schema.derive` does. Text in a part is caught elsewhere."""
    unreadable, blank = [], []
    for part in parts:
        variable = variable_of(part.name)
        is_code = _is_among(variable, part.special)
        blank.append(f"not({variable} instance of number)")
        faults = [_is_among(variable, part.unseen_codes)] if part.unseen_codes else []
        if part.special:
            blank.append(is_code)
        for sign, limit in zip("<>", part.accepted, strict=True):
            if math.isfinite(limit):
                faults.append(f"({variable} {sign} {literal(limit)} and not({is_code}))")
        if faults:
            unreadable.append(
                f"(if {variable} instance of number then {' or '.join(faults)} else false)"
            )

    zero_divisors = []

    def operation(symbol: Operator, left: str, right: str) -> str:
        if symbol == "/":
            zero_divisors.append(f"{right} = 0")
        return f"({left} {symbol} {right})"

    unrounded = formula.translate(variable_of, lambda number: f"({literal(number)})", operation)
    # Each test is reached only where those before it have left nothing to go wrong.
    branches = [(" or ".join(unreadable), literal(UNKNOWN_NUMBER))] if unreadable else []
    branches += [(test, "null") for test in (" or ".join(blank), *zero_divisors)]
    return _first_true(branches, f"decimal({unrounded}, {DECIMALS})")


def any_is_no_number(variables: Iterable[str]) -> str:
    """Write a test that is true if one of the inputs is neither a number nor a blank."""
    is_wrong = 'if each instance of string then each != "" else each != null'
    others = f"[{', '.join(variables)}]"
    return f"some each in {others} satisfies not(each instance of number) and ({is_wrong})"


def level_expression(variable: str, column: Column) -> str:
    """Read a category as `Column.read` does, which spells a number or a boolean as Python does.

    A blank is read as "", since Drools' validator misreads a null in a negated list.
    """
    # Drools can round a number from inside a context only after some arithmetic.
    whole = f"if {variable} = floor({variable} + 0) then floor({variable} + 0) else {variable}"
    level = (
        f"if {variable} instance of number then string({whole}) "
        f'else if {variable} instance of boolean then (if {variable} then "True" else "False") '
        f'else if {variable} = null then "" else {variable}'
    )
    if not column.screened:
        return level
    otherwise = literal(UNKNOWN_LEVEL)
    if column.pooled:
        key = "given"
        for old, new in REPLACEMENTS.items():
            key = f"replace({key}, {literal(old)}, {literal(new)})"
        key = f'replace(lower case({key}), "^0+", "")'
        is_other = f"given instance of string and not({_is_among(key, column.near_keys)})"
        otherwise = f"if {is_other} then given else {otherwise}"
    is_blank = _is_among("given", ["", *column.blank_marks])
    is_known = _is_among("given", column.spellings_of(column.known_levels))
    read = f'if {is_blank} then "" else if {is_known} then given else {otherwise}'
    return f"(for given in [{level}] return {read})[1]"


def _is_among(value: str, options: Iterable[object]) -> str:
    return f"list contains([{', '.join(map(literal, options))}], {value})"


def unary_tests(test: Test, column: Column) -> str:
    """Write a test as a cell of a decision table: a list of options, any of which may match."""
    if isinstance(test, LevelTest):
        return _level_tests(test, column)
    options = [*_range_tests(test), *map(literal, test.values)]
    if test.blank:
        options.append("null")
    return ", ".join(options)


def _level_tests(test: LevelTest, column: Column) -> str:
    options = [literal(spelling) for spelling in column.spellings_of(test.levels)]
    # A plain list names what passes, and a negated list names what fails.
    if test.blank != test.negated:
        options.append('""')
    if not test.negated:
        return ", ".join(options)
    if not options:
        return "-"  # matches anything
    return f"not({', '.join(options)})"


def _range_tests(test: NumberTest) -> list[str]:
    """Write the test's spans as ranges.

    A list of options can only say "or", so a span is cut at each code that it leaves out.
    """
    pieces = []
    for span in test.spans:
        rest = span
        for code in filter(span.spans, test.without):
            pieces.append(replace(rest, high=code, high_closed=False))
            rest = replace(rest, low=code, low_closed=False)
        pieces.append(rest)
    return [_range_test(piece) for piece in pieces if piece.has_numbers]


def _range_test(span: Interval) -> str:
    if span.has_all_numbers:
        return "? instance of number"
    if len(span.limits) == 1:
        [(symbol, end)] = span.limits.items()
        return f"{symbol} {literal(end)}"
    opening = "[" if span.low_closed else "("
    closing = "]" if span.high_closed else ")"
    return f"{opening}{literal(span.low)}..{literal(span.high)}{closing}"
