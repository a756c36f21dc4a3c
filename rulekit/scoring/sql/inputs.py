"""This module reads a table's cells in SQL, and translates the decision plan's tests on them.

A cell must be read just as `Column.read` reads it in Python, whatever its SQL type.
"""

import itertools
import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from sqlglot import exp

from rulekit._utils.arithmetic import SCALE, Formula, Operator
from rulekit._utils.near_matches import REPLACEMENTS
from rulekit._utils.values import spell
from rulekit.errors import RulekitError
from rulekit.model.predicates import LevelTest, Test, Tests, can_all_pass
from rulekit.model.schema import UNKNOWN_LEVEL, UNKNOWN_NUMBER, Column, Schema, Target
from rulekit.scoring.plan import Input, is_spelt_number
from rulekit.scoring.sql.dialects import Dialect, fill
from rulekit.scoring.sql.stages import CELLS, NUMBERS, Stages, among, case, joined

_MAX_AMOUNT = 1e300  # this keeps infinity out, which not every engine can write

_Branch = tuple[str, str]  # the WHEN and the THEN of a CASE

_NEW_VALUE_AS_TEXT = "CAST({x} AS VARCHAR(400))"  # the largest double has 309 digits
# Text with a letter is not cast, which most engines would refuse. SQLite casts any text to 0.
_TEXT_AS_NUMBER = (
    "CASE WHEN LOWER(REPLACE({x}, 'e', '')) = UPPER(REPLACE({x}, 'e', '')) THEN "
    "CASE WHEN {x} LIKE '%0%' OR CAST({x} AS DOUBLE PRECISION) <> 0 "
    "THEN CAST({x} AS DOUBLE PRECISION) END END"
)

SCREEN = "screen"  # these stages are named so, with a number
_REPLACEMENTS_PER_STAGE = 10  # SQLite's parser cannot nest many more calls
_LONGEST_POSTGRES_NAME = 63  # bytes


class Cell(NamedTuple):
    """References to the two working columns that hold one input, once it has been read.

    `cell` is NULL for a blank. `value` is NULL for a blank too, and also for text where a number
    should be. For a category, the two are the same column.
    """

    cell: str
    value: str

    def is_text(self) -> str:
        """Test for text where a number should be."""
        return f"{self.value} IS NULL AND NOT ({self.cell} IS NULL)"


Cells = Mapping[str, Cell]


def read_columns(stages: Stages, schema: Schema, inputs: Mapping[str, Input]) -> dict[str, Cell]:
    """Add the working columns that read the inputs, and calculate the derived ones."""
    supplied = {name: each for name, each in inputs.items() if each.column.formula is None}
    _refuse_like_names(supplied, stages)
    cells = {name: _read_input(stages, each) for name, each in supplied.items()}
    for name, each in inputs.items():
        if formula := each.column.formula:
            cells[name] = _derive(stages, name, formula, schema.with_parts(name)[1:], cells)
    return cells


def _read_input(stages: Stages, plan_input: Input) -> Cell:
    column = plan_input.column
    if stages.dialect.is_standard:
        cell = _read_typed(stages, plan_input)
    elif column.kind == "number":
        cell = read_number(stages, column.name, column.words)
    else:
        cell = read_level(stages, column.name, plan_input.known_levels, column.spellings)
    return _screen_level(stages, column, cell) if column.screened else cell


def _refuse_like_names(names: Iterable[str], stages: Stages) -> None:
    """PostgreSQL cuts long names short, and the other engines ignore letter case."""
    dialect = stages.dialect
    seen: dict[bytes, str] = {}
    for name in names:
        in_table = stages.name_in_table(name)
        key = (in_table if dialect.name == "postgres" else in_table.lower()).encode()
        if dialect.name in ("postgres", "standard"):
            key = key[:_LONGEST_POSTGRES_NAME]
        other = seen.setdefault(key, name)
        if other == name:
            continue
        if stages.name_in_table(other) == in_table:
            raise RulekitError(
                f'"{other}" and "{name}" would both be read from the column "{in_table}". '
                "Map each to a column of its own."
            )
        raise RulekitError(
            f'{dialect.name} SQL cannot tell the columns "{stages.name_in_table(other)}" and '
            f'"{in_table}" apart. Rename one, and learn the book again, or map it with `columns=`.'
        )


def read_number(stages: Stages, name: str, words: Iterable[tuple[str, float]] = ()) -> Cell:
    """Add the working columns that read the table's column `name`, with any words, as a number."""
    dialect, column = stages.dialect, stages.source(name)
    if dialect.is_number(name):
        # By way of its text, a 4-byte 0.1 is read as 0.1.
        typed = column if name in dialect.exact_numbers else dialect.as_text(column)
        nan = dialect.cast(dialect.literal("NaN"))
        number = stages.add(CELLS, name, f"NULLIF({dialect.cast(typed)}, {nan})")
        return Cell(number, number)
    given = _with_words_coded(dialect, column, words) if words else column
    prepared = fill(dialect.cell or dialect.text, given)
    may_be_text = dialect.cell in (None, "{x}")
    if may_be_text:
        prepared = _empty_as_null(dialect, prepared)
    cell = stages.add(CELLS, f"{name}_cell", case(_nan_branches(dialect, column), prepared))
    value = stages.add(NUMBERS, name, fill(dialect.number, cell))
    return Cell(cell, value)


def _with_words_coded(dialect: Dialect, column: str, words: Iterable[tuple[str, float]]) -> str:
    """Read a column as text in which each word has become the numeral of its special code."""
    text = dialect.as_text(column)
    coded = _spelling_branches(dialect, text, [(word, spell(code)) for word, code in words])
    return case(coded, _empty_as_null(dialect, column if dialect.cell == "{x}" else text))


def read_level(
    stages: Stages, name: str, levels: Collection[str], others: Collection[tuple[str, str]] = ()
) -> Cell:
    """Add the working column that reads the table's column `name` as the text of a level.

    A typed value is spelt as the book spells it: True for a boolean, and 1 for 1.0. `others` pairs
    each alternative spelling with the level that it counts as.
    """
    dialect, column = stages.dialect, stages.source(name)
    text = dialect.as_text(column)
    branches = [
        *_nan_branches(dialect, column),
        *_boolean_branches(dialect, column, text, levels),
        *_fraction_branches(dialect, column, text, levels),
        *_spelling_branches(dialect, text, others),
    ]
    for level in levels:
        if dialect.name == "tsql" and level.endswith(" "):
            raise RulekitError(
                f'SQL Server cannot tell the level "{level}" of "{name}" from one without the '
                "space at its end. Trim the data, and learn the book again."
            )
    cell = stages.add(CELLS, name, case(branches, default=_empty_as_null(dialect, text)))
    return Cell(cell, cell)


def read_outcome(stages: Stages, target: Target) -> str:
    labels = [spell(label) for label in (*target.labels, *target.undecided)]
    return read_level(stages, target.name, labels).cell


def read_amount(stages: Stages, name: str) -> str:
    """Read a column of weights or amounts. It is NULL unless it is a finite number from zero up."""
    value = read_number(stages, name).value
    is_amount = f"{value} >= 0 AND {value} < {_MAX_AMOUNT}"
    return stages.add("amounts", f"{name}_amount", case([(is_amount, value)]))


def _empty_as_null(dialect: Dialect, text: str) -> str:
    return f"NULLIF({text}, {dialect.literal('')})"


def _nan_branches(dialect: Dialect, column: str) -> list[_Branch]:
    """Read NaN as a blank. Most engines would take it to be greater than every number."""
    return [(fill(dialect.is_nan, column), "NULL")] if dialect.is_nan else []


def _boolean_branches(
    dialect: Dialect, column: str, text: str, levels: Collection[str]
) -> list[_Branch]:
    """Read a boolean column as True and False, unless 0 or 1 is a level in its own right."""
    if {"True", "False"}.isdisjoint(levels) or not {"0", "1"}.isdisjoint(levels):
        return []
    type_checks = [fill(dialect.is_boolean, column)] if dialect.is_boolean else []
    branches = []
    for level, spellings in (("True", ("true", "1")), ("False", ("false", "0"))):
        is_spelt = among(f"({text})", map(dialect.literal, spellings))
        branches.append((joined("AND", [*type_checks, is_spelt]), dialect.literal(level)))
    return branches


def _fraction_branches(
    dialect: Dialect, column: str, text: str, levels: Collection[str]
) -> list[_Branch]:
    """Match a float or decimal column to numeric levels by value, so that 1.0 is the level 1."""
    numeric_levels = [level for level in levels if is_spelt_number(level)]
    if not numeric_levels or not dialect.is_fraction:
        return []
    by_value = [(dialect.literal(float(level)), dialect.literal(level)) for level in numeric_levels]
    respelt = case(by_value, default=text, of=dialect.cast(text))
    return [(fill(dialect.is_fraction, column), respelt)]


def _spelling_branches(
    dialect: Dialect, text: str, spellings: Collection[tuple[str, str]]
) -> list[_Branch]:
    """Read each alternative spelling as its level."""
    spellings_by_level: dict[str, list[str]] = {}
    for spelling, level in spellings:
        spellings_by_level.setdefault(level, []).append(dialect.as_read(spelling))
    return [
        (among(text, alternatives), dialect.literal(level))
        for level, alternatives in spellings_by_level.items()
    ]


def _read_typed(stages: Stages, plan_input: Input) -> Cell:
    """Standard SQL cannot ask a column's type, so it takes each input to have its usual one."""
    dialect, name = stages.dialect, plan_input.column.name
    column = stages.source(name)
    if plan_input.type == "number":
        cell = stages.add(CELLS, f"{name}_cell", case(_nan_branches(dialect, column), column))
        return Cell(cell, stages.add(NUMBERS, name, fill(dialect.number, cell)))
    if plan_input.type == "worded":
        coded = _with_words_coded(dialect, column, plan_input.column.words)
        cell = stages.add(CELLS, f"{name}_cell", coded)
        return Cell(cell, stages.add(NUMBERS, name, fill(_TEXT_AS_NUMBER, cell)))
    if plan_input.type == "text":
        spellings = _spelling_branches(dialect, column, plan_input.column.spellings)
        value = case(spellings, _empty_as_null(dialect, column))
    else:
        branches = _nan_branches(dialect, column) if plan_input.type == "code" else []
        for stored, level in _levels_by_stored_value(plan_input).items():
            branches.append((f"{column} = {dialect.literal(stored)}", dialect.literal(level)))
        value = case(branches, fill(_NEW_VALUE_AS_TEXT, column))
    read = stages.add(CELLS, name, value)
    return Cell(read, read)


def _levels_by_stored_value(plan_input: Input) -> dict[float, str]:
    if plan_input.type == "boolean":
        return {True: "True", False: "False"}
    levels = {level: level for level in plan_input.known_levels}
    levels |= dict(plan_input.column.spellings)
    return {float(text): level for text, level in levels.items() if is_spelt_number(text)}


def _screen_level(stages: Stages, column: Column, read: Cell) -> Cell:
    """Add the working column in which a blank mark is NULL, and a refused level is unknown."""
    dialect, level = stages.dialect, read.cell
    stage_names = (f"{SCREEN}{number}" for number in itertools.count(1))
    unknown = dialect.literal(UNKNOWN_LEVEL)
    branches = [(f"{level} IS NULL", "NULL")]
    if column.blank_marks:
        branches.append((among(level, map(dialect.as_read, column.blank_marks)), "NULL"))
    if column.known_levels:
        branches.append((among(level, map(dialect.literal, column.known_levels)), level))
    otherwise = unknown
    if column.pooled:
        key = _near_key(stages, stage_names, column, level)
        branches.append((among(key, map(dialect.literal, column.near_keys)), unknown))
        otherwise = level
    screened = stages.add(next(stage_names), f"{column.name}_level", case(branches, otherwise))
    return Cell(screened, screened)


def _near_key(stages: Stages, stage_names: Iterator[str], column: Column, level: str) -> str:
    dialect, key = stages.dialect, level
    replacements = _replacements(dialect, column)
    for start in range(0, len(replacements), _REPLACEMENTS_PER_STAGE):
        for old, new in replacements[start : start + _REPLACEMENTS_PER_STAGE]:
            key = f"REPLACE({key}, {_characters(dialect, old)}, {dialect.literal(new)})"
        key = stages.add(next(stage_names), f"{column.name}_key", key)
    # Every engine can trim spaces, and none is left, so the zeros are trimmed as spaces.
    zero, space = dialect.literal("0"), dialect.literal(" ")
    return f"REPLACE(LTRIM(REPLACE(LOWER({key}), {zero}, {space})), {space}, {zero})"


def _replacements(dialect: Dialect, column: Column) -> list[tuple[str, str]]:
    """LOWER may know only ASCII, so the other letters that could match are replaced one by one."""
    replacements = dict(REPLACEMENTS)
    if dialect.name == "tsql":
        replacements = {" |": "", **replacements}  # its text has a bar after a trailing space
    for letter in sorted(set("".join(column.near_keys))):
        capital = letter.upper()
        if not letter.isascii() and capital != letter and capital.lower() == letter:
            replacements.setdefault(capital, letter)
    return list(replacements.items())


def _characters(dialect: Dialect, text: str) -> str:
    """Write a control character by its number, where the engine has no escape for it."""
    literal = dialect.literal(text)
    # Engines do not agree on the function's name, so standard SQL holds the character itself.
    if text < " " and text in literal and not dialect.is_standard:
        return dialect.write(exp.Chr(expressions=[exp.convert(ord(text))]))
    return literal


def _derive(
    stages: Stages, name: str, formula: Formula, parts: Sequence[Column], cells: Cells
) -> Cell:
    """Add the working column of a derived one. `cells` are its parts, already read as doubles."""
    dialect, literal = stages.dialect, stages.dialect.literal
    unreadable, coded = [], []
    for part in parts:
        value = cells[part.name].value
        is_beyond = outside(dialect, value, part.accepted_as_part)
        if part.special:
            coded.append(among(value, map(literal, part.special)))
            is_beyond += f" AND {among(value, map(literal, part.special), negated=True)}"
        unreadable += [f"({cells[part.name].is_text()})", f"({is_beyond})"]
        if part.unseen_codes:
            unreadable.append(among(value, map(literal, part.unseen_codes)))

    def operation(symbol: Operator, left: str, right: str) -> str:
        return f"({left} / NULLIF({right}, 0))" if symbol == "/" else f"({left} {symbol} {right})"

    def double(number: float) -> str:
        """Without the cast, some engines would divide two constants as integers."""
        return dialect.cast(literal(number))

    unrounded = formula.translate(lambda part: cells[part].value, double, operation)
    # PostgreSQL rounds a double only to a whole number, and SQL Server wants the places stated.
    places = ", 0" if dialect.name == "tsql" else ""
    rounded = f"ROUND({unrounded} * {double(SCALE)}{places}) / {double(SCALE)}"
    branches = [(joined("OR", unreadable), literal(UNKNOWN_NUMBER))]
    if coded:
        branches.append((joined("OR", coded), "NULL"))
    result = stages.add("derived", name, case(branches, rounded))
    return Cell(result, result)


def outside(dialect: Dialect, value: str, ends: tuple[float, float]) -> str:
    """Test for a number outside a range, at least one of whose ends is finite."""
    limits = [(sign, end) for sign, end in zip("<>", ends, strict=True) if math.isfinite(end)]
    return f"({' OR '.join(f'{value} {sign} {dialect.literal(end)}' for sign, end in limits)})"


def passes_all(stages: Stages, tests: Tests, cells: Cells) -> str:
    """Translate tests into SQL that is true where a row passes them all.

    Where the row fails, the result may be NULL and not false, so it must never be negated.
    """
    if not can_all_pass(tests):
        return "1 = 0"
    passed = [_passes(stages.dialect, test, cells[test.column]) for test in tests]
    return joined("AND", passed or ["1 = 1"])


def _passes(dialect: Dialect, test: Test, read: Cell) -> str:
    """A cell passes by any one of the options, each of which lists what must all be true."""
    literal, value = dialect.literal, read.value
    is_known, is_blank = f"NOT ({value} IS NULL)", f"{read.cell} IS NULL"
    options = []
    if isinstance(test, LevelTest):
        if test.levels:
            options.append([among(value, map(literal, test.levels), test.negated)])
        elif test.negated:
            options.append([is_known])
    else:
        for span in test.spans:
            limits = [f"{value} {sign} {literal(end)}" for sign, end in span.limits.items()]
            if test.without:
                limits.append(among(value, map(literal, test.without), negated=True))
            options.append(limits or [is_known])
        if test.values:
            options.append([among(value, map(literal, test.values))])
        if test.text and test.blank:
            is_blank = f"{value} IS NULL"
        elif test.text:
            options.append([f"{value} IS NULL", f"NOT ({is_blank})"])
    if test.blank:
        options.append([is_blank])
    if len(options) == 1:
        return " AND ".join(options[0])
    bracketed = [f"({' AND '.join(each)})" if each[1:] else each[0] for each in options]
    return f"({joined('OR', bracketed)})"
