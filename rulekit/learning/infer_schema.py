"""The kind of each column, and the labels of the outcome, are inferred from a table here."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from rulekit._utils.values import (
    NUMERAL,
    as_labels,
    as_numbers,
    fold,
    has_number_dtype,
    is_number,
    sorted_levels,
    spell,
)
from rulekit.errors import RulekitError, TextAmongNumbersError, quoted
from rulekit.learning.settings import Settings
from rulekit.model.schema import Column, Label, Target

# With this share of numbers in a column, its other cells are taken for mistakes.
_MOSTLY_NUMBERS = 0.9


def infer_column(name: str, series: pd.Series, categorical: bool = False) -> Column:
    """A column is numeric if its cells are numbers. Otherwise it is a category, with levels."""
    if not categorical and _holds_numbers(name, series):
        return Column(name, "number")
    levels = as_labels(series).spellings
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(name, "category", levels, ordered=bool(series.dtype.ordered))
    return Column(name, "category", sorted_levels(levels))


def declared_numbers(name: str, series: pd.Series, settings: Settings) -> pd.Series:
    """Convert a column that is named as numeric, or that has only numbers and its special words.

    In a column that the settings name, any other text is an error.
    """
    words = settings.words_of(name)
    is_code = name in settings.categorical or name in settings.ordered
    if is_code or not (words or name in settings.numeric):
        return series
    numbers = as_numbers(series, words)
    if name not in settings.numeric and name not in settings.special:
        is_word = np.isin(numbers.values, list(dict(words).values()))
        if numbers.text is not None or not is_word.any() or (is_word | numbers.blank).all():
            return series
    elif numbers.text is not None:
        row, stray = next(iter(series[numbers.text].items()))
        raise RulekitError(
            f'Row {row}, column "{name}": "{stray}" is not a number. Correct the cell, list it in '
            "special, or do not declare the column numeric."
        )
    return pd.Series(numbers.values, series.index, name=name)


def _holds_numbers(name: str, series: pd.Series) -> bool:
    if not types.is_object_dtype(series.dtype):
        return has_number_dtype(series)
    if types.infer_dtype(series) == "string":
        return False
    present = series[~as_labels(series).blank]
    numbers = present.map(is_number).to_numpy(bool)
    if numbers.all():
        return True
    if numbers.mean() >= _MOSTLY_NUMBERS:
        row, stray = next(iter(present[~numbers].items()))
        raise TextAmongNumbersError(
            f'Row {row}, column "{name}": "{stray}" is not a number, unlike {numbers.sum():,} '
            "other values. Correct the cell, list it in special, or declare the column "
            "categorical.",
            name,
            str(stray),
        )
    return False


def infer_target(name: str, series: pd.Series, bad: object = None, good: object = None) -> Target:
    """List the labels that occur, and find among them the one or several that `bad` names.

    If `good` names the good ones, the loans with any other label have no outcome yet.
    """
    label_of = {
        spell(value): _as_label(value) for value in series.dropna().unique() if spell(value)
    }
    spellings = sorted_levels(label_of)
    labels = tuple(label_of[spelling] for spelling in spellings)
    if not labels:
        raise RulekitError(f'Column "{name}" is blank in every row, so there is nothing to learn.')
    if bad is None:
        return Target(name, labels)
    given = bad if isinstance(bad, list | tuple) else [bad]
    bad_spellings = [_find_label(spell(label), spellings, name, "bad") for label in given]
    first, *others = (label_of[spelling] for spelling in dict.fromkeys(bad_spellings))
    if len(labels) == 1 + len(others):
        raise RulekitError(
            f'Every row of column "{name}" is {quoted(bad_spellings)}. A book needs good rows too.'
        )
    if good is None:
        return Target(name, labels, bad=first, also_bad=tuple(others))
    given = good if isinstance(good, list | tuple) else [good]
    good_spellings = [_find_label(spell(label), spellings, name, "good") for label in given]
    if in_both := set(good_spellings).intersection(bad_spellings):
        raise RulekitError(f"{quoted(sorted(in_both))} cannot be both good and bad.")
    decided = {*good_spellings, *bad_spellings}
    return Target(
        name,
        labels=tuple(label_of[each] for each in spellings if each in decided),
        bad=first,
        also_bad=tuple(others),
        undecided=tuple(label_of[each] for each in spellings if each not in decided),
    )


def _find_label(wanted: str, spellings: tuple[str, ...], column: str, noun: str) -> str:
    """Find the label that is spelt as wanted or, failing that, the only one that means the same."""
    if wanted in spellings:
        return wanted
    matches = [spelling for spelling in spellings if _same_label(spelling, wanted)]
    if len(matches) != 1:
        raise RulekitError(
            f'The {noun} label "{wanted}" never occurs in column "{column}". '
            f"Its labels are {quoted(spellings)}."
        )
    return matches[0]


def _same_label(first: str, second: str) -> bool:
    if NUMERAL.fullmatch(first) and NUMERAL.fullmatch(second):
        return float(first) == float(second)
    return fold(first) == fold(second)


def _as_label(value: Any) -> Label:
    """Convert a label to the type in which JSON holds it."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    spelt = spell(value)
    if is_number(value) and np.isfinite(float(spelt)):
        return int(spelt) if spelt.lstrip("-").isdigit() else float(spelt)
    return spelt
