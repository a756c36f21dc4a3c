"""The level of a screened column is read in SQL here, as `Column.read` reads it in Python."""

import itertools
from collections.abc import Iterator

from sqlglot import exp

from rulekit._utils.near_matches import REPLACEMENTS
from rulekit.model.schema import UNKNOWN_LEVEL, Column
from rulekit.scoring.sql.dialects import Dialect
from rulekit.scoring.sql.inputs import Cell, among
from rulekit.scoring.sql.stages import Stages, case, is_null

SCREEN = "screen"  # these stages are named so, with a number

_REPLACEMENTS_PER_STAGE = 10  # SQLite's parser cannot nest many more calls


def screen_level(stages: Stages, column: Column, read: Cell) -> Cell:
    """Add the working column in which a blank mark is NULL, and a refused level is unknown."""
    dialect, level = stages.dialect, read.cell
    stage_names = (f"{SCREEN}{number}" for number in itertools.count(1))
    unknown = dialect.literal(UNKNOWN_LEVEL)
    branches: list[tuple[exp.Expr, exp.Expr]] = [(is_null(level), exp.null())]
    if column.blank_marks:
        marks = [dialect.as_read(mark) for mark in column.blank_marks]
        branches.append((among(level, marks), exp.null()))
    if column.known_levels:
        known = [dialect.literal(each) for each in column.known_levels]
        branches.append((among(level, known), level))
    otherwise = unknown
    if column.pooled:
        key = _near_key(stages, stage_names, column, level)
        near_keys = [dialect.literal(each) for each in column.near_keys]
        branches.append((among(key, near_keys), unknown))
        otherwise = level
    screened = stages.add(next(stage_names), f"{column.name}_level", case(branches, otherwise))
    return Cell(screened, screened)


def _near_key(
    stages: Stages, stage_names: Iterator[str], column: Column, level: exp.Expr
) -> exp.Expr:
    dialect, key = stages.dialect, level
    replacements = _replacements(dialect, column)
    for start in range(0, len(replacements), _REPLACEMENTS_PER_STAGE):
        for old, new in replacements[start : start + _REPLACEMENTS_PER_STAGE]:
            key = _call("REPLACE", key, _characters(dialect, old), dialect.literal(new))
        key = stages.add(next(stage_names), f"{column.name}_key", key)
    # Every engine can trim spaces, and none is left, so the zeros are trimmed as spaces.
    zero, space = dialect.literal("0"), dialect.literal(" ")
    trimmed = _call("LTRIM", _call("REPLACE", _call("LOWER", key), zero, space))
    return _call("REPLACE", trimmed, space, zero)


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


def _characters(dialect: Dialect, text: str) -> exp.Expr:
    """Write a control character by its number, where the engine has no escape for it."""
    literal = dialect.literal(text)
    # Engines do not agree on the function's name, so standard SQL holds the character itself.
    if text < " " and text in dialect.write(literal) and not dialect.is_standard:
        return exp.Chr(expressions=[exp.convert(ord(text))])
    return literal


def _call(function: str, *arguments: exp.Expr) -> exp.Expr:
    return exp.Anonymous(this=function, expressions=[argument.copy() for argument in arguments])
