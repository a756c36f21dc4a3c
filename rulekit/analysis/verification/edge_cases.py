"""This module makes up applicants who try every edge of a book's rules, to test another engine."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from rulekit.analysis.verification.checks import Reach, tried_before
from rulekit.model.conditions import Condition, levels_named_by, thresholds_of
from rulekit.model.regions import Region, Space, Value
from rulekit.model.schema import Column
from rulekit.scoring.plan import inputs_of
from rulekit.scoring.rule_book import RuleBook

Applicant = dict[str, Value]

_EDGE_VALUES_PER_RANDOM_ROW = 1.5  # on average
_PART_VALUES = (3, 7, 40, 1100)
_SHARE_MOVED = 0.5
_MAX_LEVELS = 12  # of those that the rules name, and again of the column's own


def edge_applicants(book: RuleBook, at_least: int = 0, seed: int = 0) -> pd.DataFrame:
    """Make an applicant who meets each rule, and copies of them with each edge value in turn.

    The edge values are each threshold or limit with its neighbours, special codes, blanks, and new
    and misspelt levels. Random mixtures of them follow, until there are `at_least` rows.
    """
    conditions, reach, rng = book.all_conditions, Reach(book), np.random.default_rng(seed)
    space, rows = reach.space, list(_applicants_for_rules(book, reach, rng))
    tested = (axis.column.name for axis in space.axes)
    edge_values = {name: _edge_values(book.schema[name], conditions) for name in tested}
    while len(rows) < at_least:
        row = _draw_applicant(space, space.everything, rng)
        for name, values in edge_values.items():
            if rng.random() < _EDGE_VALUES_PER_RANDOM_ROW / len(edge_values):
                row[name] = values[rng.integers(len(values))]
        rows.append(row)
    rows = [_with_parts(book, row, rng) for row in rows]
    table = pd.DataFrame(rows, range(len(rows)), list(book.used_columns), dtype=object)
    for name in book.used_columns:
        column = book.schema[name]
        if column.kind == "number":
            table[name] = table[name].astype(float)
        if column.words:
            table[name] = table[name].map(column.as_given).astype(object)
    return table


def as_stored(book: RuleBook, applicants: pd.DataFrame) -> pd.DataFrame:
    """Convert booleans, numeric codes and numbers with words to the types that systems store.

    An unknown level becomes a blank among booleans, and a number that was never seen among codes.
    """
    inputs = inputs_of(book)
    converted: dict[str, pd.Series] = {}
    for label, cells in applicants.items():
        name = str(label)
        if inputs[name].type == "boolean":
            converted[name] = cells.map({"True": True, "False": False}).astype("boolean")
        elif inputs[name].type == "worded":
            converted[name] = cells.map(_as_plain_text, na_action="ignore")
        elif inputs[name].type == "code":
            codes = {level: float(level) for level in inputs[name].known_levels}
            unseen_code = math.floor(max(codes.values())) + 1
            numbers = cells.map(codes).fillna(unseen_code)
            converted[name] = numbers.where(cells.notna()).convert_dtypes()
    return applicants.assign(**converted)


def _as_plain_text(value: float | str) -> str:
    return value if isinstance(value, str) else np.format_float_positional(value, trim="-")


def _applicants_for_rules(
    book: RuleBook, reach: Reach, rng: np.random.Generator
) -> Iterator[Applicant]:
    for rule in (*book.overrides, *book.rules):
        stopped = reach.stopped_by(tried_before(book, rule))
        for side, region in zip(rule.sides, reach.regions(rule), strict=True):
            # Prefer an applicant who gets past the earlier rules, and so really tries this one.
            region = next(reach.space.outside(region, stopped), region)
            if all(region):  # or else the conditions contradict each other
                yield (applicant := _draw_applicant(reach.space, region, rng))
                for condition in side:
                    for value in _edge_values(book.schema[condition.column], side):
                        yield applicant | {condition.column: value}


def _with_parts(book: RuleBook, applicant: Applicant, rng: np.random.Generator) -> Applicant:
    """Set the parts of each derived column so that, where they can, they give its drawn value.

    A blank is made by a blank part, a zero or a code, in turn at random.
    """
    row = dict(applicant)
    for name, wanted in applicant.items():
        formula = book.schema[name].formula
        if formula is None:
            continue
        # A part that has no conditions of its own can move without undoing another edge.
        free_parts = [part for part in formula.parts if part not in row]
        row |= {part: float(rng.choice(_usual_values(book.schema[part]))) for part in free_parts}
        movable = free_parts or formula.parts
        part = book.schema[movable[rng.integers(len(movable))]]
        if isinstance(wanted, float):
            values = {each: float(row[each] or 0) for each in formula.parts}
            solution = formula.solve_for(part.name, wanted, values)
            if math.isfinite(solution) and (free_parts or rng.random() < _SHARE_MOVED):
                row[part.name] = float(f"{solution:.14g}")
        else:
            odd_values = [None, 0.0, *part.special, *part.unseen_codes, *_range_edges(part)]
            row[part.name] = odd_values[rng.integers(len(odd_values))]
    return row


def _draw_applicant(space: Space, region: Region, rng: np.random.Generator) -> Applicant:
    """Draw from a region. A value is blank only if it must be, or if the column knows blanks."""
    applicant = {}
    for axis, region_bits, known_bits in zip(space.axes, region, space.known, strict=True):
        bits = (region_bits & known_bits) or region_bits
        values = [value for index, value in enumerate(axis.values) if (bits >> index) & 1]
        applicant[axis.column.name] = values[rng.integers(len(values))] if values else None
    return applicant


def _edge_values(column: Column, conditions: Sequence[Condition]) -> list[Value]:
    """List the values of one column on which engines are most likely to disagree."""
    own = [condition for condition in conditions if condition.column == column.name]
    if column.kind == "category":
        return [None, *_edge_levels(column, sorted(levels_named_by(own)))]
    numbers = [value for threshold in thresholds_of(own) for value in _with_neighbours(threshold)]
    return [None, *numbers, *_range_edges(column), *column.special, *column.unseen_codes, 0.0]


def _range_edges(column: Column) -> list[float]:
    ends = filter(math.isfinite, column.accepted)
    return [value for end in ends for value in _with_neighbours(end)]


def _usual_values(part: Column) -> list[float]:
    low, high = part.accepted_as_part
    return [value for value in _PART_VALUES if low <= value <= high] or [low, high]


def _edge_levels(column: Column, named_levels: list[str]) -> list[str]:
    levels = list(dict.fromkeys([*named_levels[:_MAX_LEVELS], *column.levels[:_MAX_LEVELS]]))
    other_spellings = [text for level in levels for text in column.spellings_of([level])[1:3]]
    # These catch an engine that ignores case or trailing spaces, or that reads wildcards.
    first = levels[0] if levels else "x"
    near_misses = [first.swapcase(), f"{first} ", first[:1] + "*", "?" * len(first)]
    if column.screened:
        # These try the screen: rare levels, marks for a blank, and each way of nearly matching.
        levels += [*column.rare_levels[:2], *column.rare_levels[-2:]]
        near_misses += ["NULL", "n/a", " ", "N/A ", "#REF!"]
        near_misses += ["0" + first, first + ".0", f"\u00a0{first}\t"]
        near_misses += [level.upper().lstrip("0") or level for level in levels]
    return list(dict.fromkeys([*levels, *other_spellings, *near_misses, "never seen"]))


def _with_neighbours(threshold: float) -> list[float]:
    """Add the closest neighbours that a spreadsheet's 15 digits can safely tell apart."""
    step = abs(threshold) * 1e-12 or 1e-12
    return [float(f"{threshold - step:.14g}"), threshold, float(f"{threshold + step:.14g}")]
