"""Applicants made from a book, to try every edge of its rules on another engine."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from rulekit.conditions import Interval
from rulekit.model.kinds import kind_of
from rulekit.model.regions import Region, Space, Value
from rulekit.rules import Rule, RuleBook
from rulekit.schema import Column
from rulekit.scoring.plan import inputs_of


def edge_applicants(book: RuleBook, at_least: int = 0, seed: int = 0) -> pd.DataFrame:
    """For each rule, an applicant who meets it, and then that one with each awkward value in turn.

    Those are each threshold and its neighbours, codes, blanks, and new and respelt levels. Random
    mixtures of them follow, up to `at_least` rows.
    """
    rules = (*book.overrides, *book.rules)
    space = Space(book.schema, (each for rule in rules for each in rule.conditions))
    random = np.random.default_rng(seed)
    rows: list[dict[str, Value]] = []
    ordered_rules = set(kind_of(book).ordered_rules(book))
    stoppers: list[Region] = []
    for rule in rules:
        region = space.region(rule.conditions)
        reached = next(space.outside(region, stoppers), region)
        if rule in ordered_rules:
            stoppers.append(space.open_region(rule.conditions))
        if all(reached):
            rows.append(inside := _draw(space, reached, random))
            for name in (each.column for each in rule.conditions):
                rows += [inside | {name: value} for value in _edges(book.schema[name], [rule])]
    edges = {axis.column.name: _edges(axis.column, rules) for axis in space.axes}
    while len(rows) < at_least:
        row = _draw(space, space.everything, random)
        for name, values in edges.items():
            if random.random() < 1.5 / len(edges):
                row[name] = values[random.integers(len(values))]
        rows.append(row)
    kinds = {name: float if book.schema[name].kind == "number" else object for name in edges}
    return pd.DataFrame(rows, range(len(rows)), list(book.used_columns), object).astype(kinds)


def as_stored(book: RuleBook, applicants: pd.DataFrame) -> pd.DataFrame:
    """With booleans and codes in the types that systems give them, which cannot hold any text."""
    typed: dict[object, pd.Series] = {}
    for name, column in applicants.items():
        kind = inputs_of(book)[str(name)].type
        if kind == "boolean":
            typed[name] = column.map({"True": True, "False": False}).astype("boolean")
        elif kind == "code":
            codes = {each: float(each) for each in inputs_of(book)[str(name)].levels}
            never_seen = math.floor(max(codes.values())) + 1
            typed[name] = (
                column.map(codes).fillna(never_seen).where(column.notna()).convert_dtypes()
            )
    return applicants.assign(**{str(name): column for name, column in typed.items()})


def _draw(space: Space, region: Region, random: np.random.Generator) -> dict[str, Value]:
    """Blank only where it must be, or where the book knows blanks."""
    row = {}
    for axis, bits, known in zip(space.axes, region, space.known, strict=True):
        cells = [each for at, each in enumerate(axis.values) if (bits & known or bits) >> at & 1]
        row[axis.column.name] = cells[random.integers(len(cells))] if cells else None
    return row


def _edges(column: Column, rules: Sequence[Rule]) -> list[Value]:
    conditions = [each for rule in rules for each in rule.conditions if each.column == column.name]
    if column.kind == "category":
        named = sorted(
            {level for c in conditions if not isinstance(c, Interval) for level in c.levels}
        )
        levels = list(dict.fromkeys([*named[:12], *column.levels[:12]]))
        first = next(iter(levels), "x")
        respelt = [first.swapcase(), f"{first} ", first[:1] + "*", "?" * len(first)]
        others = [each for level in levels for each in column.spellings_of([level])[1:3]]
        return [None, *dict.fromkeys([*levels, *others, *respelt, "never seen"])]
    ends = {end for c in conditions if isinstance(c, Interval) for end in (c.low, c.high)}
    near = [each for end in sorted(filter(math.isfinite, ends)) for each in _around(end)]
    return [None, *near, *column.special, *column.unseen_codes, 0.0]


def _around(threshold: float) -> list[float]:
    """Neighbours as close as a spreadsheet's 15 digits can safely tell apart."""
    step = abs(threshold) * 1e-12 or 1e-12
    return [float(f"{threshold - step:.14g}"), threshold, float(f"{threshold + step:.14g}")]
