"""The `note` that tells why an applicant got the default rule, or that a level is "any other"."""

import numpy as np
import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.near_matches import levels_by_near_key, near_key
from rulekit._utils.values import NUMERAL, Indices, Labels, Mask, Texts, as_labels, spell
from rulekit.book.steps import Suspects
from rulekit.model.schema import UNKNOWN_LEVEL, UNKNOWN_NUMBER, Column
from rulekit.scoring.input_checks import FRACTION_MARK
from rulekit.scoring.matching import Matcher
from rulekit.scoring.plan import DecisionPlan
from rulekit.text.wording import accepted_words


def note_words() -> dict[str, str]:
    """Give the template of each note, for Python and for the report's form."""
    return {
        "blank": _("{column} is blank."),
        "text": _('{column} is "{value}", not a number.'),
        "unseen_code": _('{column} is "{value}", a code that the book has not seen.'),
        "beyond": _("{column} is {value}, and the book accepts only {accepted}."),
        "fraction": _("{column} is {value}, and training had no such fraction. Check its units."),
        "not_derived": _(
            "{column} cannot be calculated: a part is blank, a code, unreadable or outside its "
            "accepted range, or a divisor is zero."
        ),
        "new_level": _('{column} is "{value}", a level that the book has not seen.'),
        "near_level": _(
            '{column} is "{value}", a level that the book has not seen (it knows "{near}").'
        ),
        "other": _('{column} is "{value}", which counts as any other level.'),
        "near_other": _('{column} is "{value}", which counts as any other level, not as "{near}".'),
        "gap": _("No rule covers this combination of values."),
    }


def note_fields(column: Column) -> dict[str, str]:
    """Give what the templates say of a column itself."""
    return {"column": column.title, "accepted": accepted_words(column)}


def notes_for(
    plan: DecisionPlan, table: pd.DataFrame, matcher: Matcher, default_rows: Indices
) -> Texts:
    """Give a note for every row of the table. Most are empty.

    The note of a row that got the default names only the cause, since it is also the reason that
    the applicant is given.
    """
    notes = np.empty(len(table), object)
    notes.fill("")  # this is several times quicker than np.full
    for name, cells in matcher.cells.items():
        column = plan.inputs[name].column
        if isinstance(cells, Labels) and column.pooled:
            _note_other_levels(notes, column, cells)
    if len(default_rows):
        notes[default_rows] = ""
        series = plan.schema.series_of(table)
        for name, is_cause in _unknown_columns(plan.suspects, matcher.take(default_rows)).items():
            if is_cause.any():
                rows = default_rows[is_cause]
                _append(notes, rows, _causes(plan.inputs[name].column, series[name].iloc[rows]))
        notes[default_rows[notes[default_rows] == ""]] = note_words()["gap"]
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
    blank_marks = column.blank_marks if column.screened else ()
    words, fields = note_words(), note_fields(column)

    def cause(value: str) -> str:
        if value == spell(UNKNOWN_NUMBER) and column.formula:
            key = "not_derived"
        elif value in blank_marks:
            key = "blank"
        elif value in unseen_codes:
            key = "unseen_code"
        elif value.endswith(FRACTION_MARK):
            key, value = "fraction", value.removesuffix(FRACTION_MARK)
        elif column.kind == "number":
            key = "beyond" if NUMERAL.fullmatch(value) else "text"
        else:
            key = "near_level" if value in near else "new_level"
        return words[key].format(**fields, value=value, near=near.get(value))

    blank = words["not_derived" if column.formula else "blank"].format(**fields)
    return np.array([*map(cause, cells.spellings), blank], object)[cells.codes]


def _note_other_levels(notes: Texts, column: Column, cells: Labels) -> None:
    """An open column takes any level, so a mistyped one would otherwise pass unnoticed."""
    if column.screened:
        near, message = {}, note_words()["other"]
        noted = set(cells.spellings).difference(column.known_levels, [UNKNOWN_LEVEL])
    else:
        near, message = _near_levels(column, cells), note_words()["near_other"]
        noted = set(near)
    rows = np.flatnonzero(cells.among(noted))
    if not len(rows):
        return
    words = [
        message.format(column=column.title, value=spelling, near=near.get(spelling))
        for spelling in cells.spellings
    ]
    _append(notes, rows, np.array(words, object)[cells.codes[rows]])


def _near_levels(column: Column, cells: Labels) -> dict[str, str]:
    """Map each spelling that is no level, but resembles one, to that level."""
    unlisted = set(cells.spellings).difference(column.known_levels)
    if column.kind == "number" or not unlisted:
        return {}
    level_by_key = levels_by_near_key(column.known_levels)
    return {
        spelling: level_by_key[key]
        for spelling in unlisted
        if (key := near_key(spelling)) in level_by_key
    }


def _append(notes: Texts, rows: Indices, more: Texts) -> None:
    notes[rows] = np.where(notes[rows] == "", more, notes[rows] + " " + more)
