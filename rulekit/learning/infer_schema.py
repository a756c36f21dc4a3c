"""A first description of a table's columns, outcome and weights, from their types and values."""

from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from rulekit._utils.values import (
    NUMERAL,
    as_labels,
    fold,
    has_number_dtype,
    is_number,
    sorted_levels,
    spell,
)
from rulekit.errors import RulekitError, quoted
from rulekit.schema import Column, Label, Target

_MOSTLY = 0.9


def describe_column(name: str, series: pd.Series, categorical: bool = False) -> Column:
    """A number if its cells are numbers, otherwise a category with its levels."""
    if not categorical and _holds_numbers(name, series):
        return Column(name, "number")
    levels = as_labels(series).spellings
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(name, "category", levels, ordered=bool(series.dtype.ordered))
    return Column(name, "category", sorted_levels(levels))


def _holds_numbers(name: str, series: pd.Series) -> bool:
    if not types.is_object_dtype(series.dtype):
        return has_number_dtype(series)
    if types.infer_dtype(series) == "string":
        return False
    present = series[~as_labels(series).blank]
    numbers = present.map(is_number).to_numpy(bool)
    if numbers.all():
        return True
    if numbers.mean() >= _MOSTLY:
        row, stray = next(iter(present[~numbers].items()))
        raise RulekitError(
            f'Row {row}, column "{name}": "{stray}" is not a number, unlike {numbers.sum():,} '
            "other values. Correct the cell, or declare the column categorical."
        )
    return False


def describe_target(name: str, series: pd.Series, bad: object = None) -> Target:
    """The labels that occur, with `bad` matched to one of them by its spelling."""
    found = {spell(each): _plain(each) for each in series.dropna().unique() if spell(each)}
    labels = tuple(found[each] for each in sorted_levels(found))
    if not labels:
        raise RulekitError(f'Column "{name}" is blank in every row, so there is nothing to learn.')
    if bad is None:
        return Target(name, labels)
    named = []
    for wanted in map(spell, bad if isinstance(bad, list | tuple) else [bad]):
        matches = [each for each in found if each == wanted] or [
            each for each in found if _same_label(each, wanted)
        ]
        if len(matches) != 1:
            raise RulekitError(
                f'The bad label "{wanted}" never occurs in column "{name}". '
                f"Its labels are {quoted(sorted_levels(found))}."
            )
        named += matches
    first, *rest = (found[each] for each in dict.fromkeys(named))
    if len(labels) == 1 + len(rest):
        raise RulekitError(
            f'Every row of column "{name}" is {quoted(named)}. A book needs good rows too.'
        )
    return Target(name, labels, first, tuple(rest))


def _same_label(first: str, second: str) -> bool:
    if NUMERAL.fullmatch(first) and NUMERAL.fullmatch(second):
        return float(first) == float(second)
    return fold(first) == fold(second)


def _plain(value: Any) -> Label:
    """A label as JSON holds it."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    spelt = spell(value)
    if is_number(value) and np.isfinite(float(spelt)):
        return int(spelt) if spelt.lstrip("-").isdigit() else float(spelt)
    return spelt
