"""The `note` that tells why an applicant got the default rule, or that a level looks mistyped."""

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.values import (
    Indices,
    Labels,
    Mask,
    Texts,
    as_labels,
    fold,
    named_columns,
    spell,
)
from rulekit.model.steps import Suspects
from rulekit.schema import Column
from rulekit.scoring.matching import Matcher
from rulekit.scoring.plan import DecisionPlan


def notes_for(
    plan: DecisionPlan, table: pd.DataFrame, matcher: Matcher, default_rows: Indices
) -> Texts:
    """Give a note for every row of the table. Most are empty."""
    notes = np.full(len(table), "", object)
    for name, cells in matcher.cells.items():
        column = plan.inputs[name].column
        if column.pooled and isinstance(cells, Labels):
            _note_near_misses(notes, column, cells)
    if not len(default_rows):
        return notes
    series = named_columns(table)
    is_explained = np.zeros(len(default_rows), bool)
    for name, is_cause in _unknown_columns(plan.suspects, matcher.take(default_rows)).items():
        if is_cause.any():
            rows = default_rows[is_cause]
            _append(notes, rows, _causes(plan.inputs[name].column, series[name].iloc[rows]))
            is_explained |= is_cause
    gap = np.array(_("No rule covers this combination of values."), object)
    _append(notes, default_rows[~is_explained], gap)
    return notes


def _unknown_columns(suspects: Suspects, matcher: Matcher) -> dict[str, Mask]:
    """Find, for each column, the rows that got the default because its value is unknown."""
    is_cause = {name: np.zeros(matcher.n_rows, bool) for name in matcher.cells}
    is_explained = np.zeros(matcher.n_rows, bool)
    for group in suspects:
        is_waiting = ~is_explained
        for rule in group:
            is_possible = is_waiting & matcher.passes(rule.not_false)
            for test in rule.unknown:
                is_unknown = is_possible & matcher.passes([test])
                is_cause[test.column] |= is_unknown
                is_explained |= is_unknown
    return is_cause


def _causes(column: Column, series: pd.Series) -> Texts:
    """Say of each cell why its value is unknown."""
    cells = as_labels(series)
    near = _near_levels(column, cells)
    unseen_codes = set(map(spell, column.unseen_codes))

    def cause(value: str) -> str:
        if value in unseen_codes:
            words = _('{column} is "{value}", a code that the book has not seen.')
        elif column.kind == "number":
            words = _('{column} is "{value}", not a number.')
        elif value in near:
            words = _(
                '{column} is "{value}", a level that the book has not seen (it knows "{near}").'
            )
        else:
            words = _('{column} is "{value}", a level that the book has not seen.')
        return words.format(column=column.title, value=value, near=near.get(value))

    blank = _("{column} is blank.", column=column.title)
    return np.array([*map(cause, cells.spellings), blank], object)[cells.codes]


def _note_near_misses(notes: Texts, column: Column, cells: Labels) -> None:
    """A pooled column takes any level, so a mistyped one would otherwise pass unnoticed."""
    near = _near_levels(column, cells)
    rows = np.flatnonzero(cells.among(near))
    if not len(rows):
        return
    message = _('{column} is "{value}", which counts as any other level, not as "{near}".')
    words = [
        message.format(column=column.title, value=spelling, near=near.get(spelling))
        for spelling in cells.spellings
    ]
    _append(notes, rows, np.array(words, object)[cells.codes[rows]])


def _near_levels(column: Column, cells: Labels) -> dict[str, str]:
    """Map each spelling that differs from a level only in case or outer spaces to that level."""
    known = set(column.levels)
    by_folded = {fold(level): level for level in column.levels}
    return {
        spelling: by_folded[fold(spelling)]
        for spelling in cells.spellings
        if spelling not in known and fold(spelling) in by_folded
    }


def _append(notes: Texts, rows: Indices, more: Texts) -> None:
    notes[rows] = np.where(notes[rows] == "", more, notes[rows] + " " + more)
