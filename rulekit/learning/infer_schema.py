"""Infers from a table each column's kind, its evident special codes, and the outcome's labels."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from rulekit._utils.formatting import listed
from rulekit._utils.language import _
from rulekit._utils.values import (
    NUMERAL,
    Floats,
    Indices,
    as_labels,
    as_numbers,
    fold,
    has_number_dtype,
    is_number,
    sorted_levels,
    spell,
)
from rulekit.errors import RulekitError, TextAmongNumbersError, keyword, quoted, warn
from rulekit.learning.settings import Settings
from rulekit.model.schema import Column, Label, Target

Codes = dict[str, tuple[float, ...]]
# Some of a column's different values in rising order, and the number of loans with each.
End = tuple[Floats, Floats]

# With this share of numbers in a column, its other cells are taken for mistakes.
_MOSTLY_NUMBERS = 0.9
_MOST_CLASSES = 100

# Only so many of a column's lowest and highest values are looked at.
N_LOWEST, N_HIGHEST = 16, 6
_LOW_CODE = re.compile(r"-(1|7+|8+|9+\d?)")
_HIGH_CODE = re.compile(r"9+[5-9]")
_FEWEST_LOANS = 5  # with any of the codes at one end
_FEWEST_BESIDE_MINUS_ONE = 12  # different values; a short scale may well start at -1
_MINUS_ONE_TIMES = 5  # as common as 1, 2 or 3
_HIGH_GAP_STEPS = 10
_NUMBER_TYPES = ("integer", "floating", "mixed-integer-float", "decimal")


def infer_column(name: str, series: pd.Series, categorical: bool = False) -> Column:
    """A column is numeric if its cells are numbers. Otherwise it is a category, with levels."""
    if not categorical and holds_numbers(name, series):
        return Column(name, "number")
    return category_of(name, series, as_labels(series).spellings)


def category_of(name: str, series: pd.Series, levels: tuple[str, ...]) -> Column:
    if isinstance(series.dtype, pd.CategoricalDtype):
        return Column(name, "category", levels, ordered=bool(series.dtype.ordered))
    return Column(name, "category", sorted_levels(levels))


def is_declared_category(name: str, settings: Settings) -> bool:
    return name in settings.categorical or name in settings.ordered


def declared_numbers(name: str, series: pd.Series, settings: Settings) -> pd.Series:
    """Convert a column that is named as numeric, or that has only numbers and its special words.

    In a column that the settings name, any other text is an error.
    """
    words = settings.words_of(name)
    if is_declared_category(name, settings) or not (words or name in settings.numeric):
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
            "`special=`, or do not declare the column numeric."
        )
    return pd.Series(numbers.values, series.index, name=name)


def holds_numbers(name: str, series: pd.Series) -> bool:
    """Tell whether a column is numeric, and refuse one that is but for a few cells."""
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
            "other values. Correct the cell, list it in `special=`, or name the column in "
            "`categorical=`.",
            name,
            str(stray),
        )
    return False


def infer_outcomes(
    series: dict[str, pd.Series], settings: Settings, n_rows: int
) -> tuple[Target, Indices]:
    if settings.target is None:
        name = settings.guide_column or "the guide"
        return Target(name, ("bad", "good"), "bad", is_observed=False), np.zeros(n_rows, np.intp)
    target = infer_target(settings.target, series[settings.target], settings.bad, settings.good)
    if len(target.labels) > _MOST_CLASSES:
        raise RulekitError(
            f'Column "{target.name}" has {len(target.labels):,} different values. An outcome has '
            f"a few labels, such as good and bad, and at most {_MOST_CLASSES}."
        )
    return target, target.read(series[target.name])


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

    def find(given: object, noun: str) -> list[str]:
        wanted = given if isinstance(given, list | tuple) else [given]
        return [_find_label(spell(label), spellings, name, noun) for label in wanted]

    bad_spellings = find(bad, "bad")
    first, *others = (label_of[spelling] for spelling in dict.fromkeys(bad_spellings))
    if len(labels) == 1 + len(others):
        raise RulekitError(
            f'Every row of column "{name}" is {quoted(bad_spellings)}. A book needs good rows too.'
        )
    if good is None:
        return Target(name, labels, bad=first, also_bad=tuple(others))
    good_spellings = find(good, "good")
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


def is_low_code(value: float) -> bool:
    return bool(_LOW_CODE.fullmatch(spell(value)))


def is_high_code(value: float) -> bool:
    return bool(_HIGH_CODE.fullmatch(spell(value)))


def _low_codes(values: Floats, loans: Floats) -> list[float]:
    """Pick the codes from a column's lowest values, in rising order, given the loans of each.

    Every negative value must look like a code, so -2, -1, 0, 1 is a scale.
    """
    is_negative = values < 0
    codes, others = values[is_negative], values[~is_negative]
    if loans[is_negative].sum() < _FEWEST_LOANS or not len(others):
        return []
    if not all(map(is_low_code, codes)):
        return []
    if codes.tolist() == [-1]:
        is_evident = len(others) >= _FEWEST_BESIDE_MINUS_ONE and (
            loans[0] > _MINUS_ONE_TIMES * loans[values > 0][:3].max()
        )
    else:  # -7, 0, 7, 14 counts days by the week
        is_evident = codes[-1] == -1 or (others % codes[-1]).any()
    return codes.tolist() if is_evident else []


def _high_codes(values: Floats, loans: Floats) -> list[float]:
    """Pick those of the highest values that lie far above the rest, unlike 99 beside 19 and 49."""
    first = len(values)
    while first and is_high_code(values[first - 1]):
        first -= 1
    for start in range(max(first, 2), len(values)):
        highest, step = values[start - 1], np.median(np.diff(values[:start]))
        if values[start] - highest > max(highest, _HIGH_GAP_STEPS * step):
            return values[start:].tolist() if loans[start:].sum() >= _FEWEST_LOANS else []
    return []


def ends_in_memory(
    series: Mapping[str, pd.Series], names: Iterable[str], counts: Floats
) -> tuple[dict[str, End], dict[str, End]]:
    """Give the lowest and the highest values of each column whose extremes look like codes.

    `counts` are the loans that each row stands for.
    """
    lowest, highest = {}, {}
    for name in names:
        if types.infer_dtype(series[name]) not in _NUMBER_TYPES:
            continue
        values = as_numbers(series[name]).values
        if is_low_code(np.fmin.reduce(values)) or is_high_code(np.fmax.reduce(values)):
            by_value = pd.Series(counts, values).groupby(level=0).sum()
            values, loans = by_value.index.to_numpy(float), np.asarray(by_value, float)
            lowest[name] = values[:N_LOWEST], loans[:N_LOWEST]
            highest[name] = values[-N_HIGHEST:], loans[-N_HIGHEST:]
    return lowest, highest


def with_evident_codes(
    settings: Settings,
    names: Iterable[str],
    find_ends: Callable[[list[str]], tuple[dict[str, End], dict[str, End]]],
) -> tuple[Settings, Codes]:
    """Add to `special` the numbers that are plainly codes, such as -9 or 999, and give them too.

    `find_ends` does what `ends_in_memory` does, wherever the rows are.
    """
    if settings.preset != "credit":
        return settings, {}
    described = {*settings.numeric, *settings.categorical, *settings.ordered, settings.group}
    open_to_doubt = [name for name in names if name not in described | settings.not_inputs]
    lowest, highest = find_ends(open_to_doubt)
    special, added = dict(settings.special), {}
    for name in open_to_doubt:
        codes = _low_codes(*lowest[name]) if name in lowest else []
        codes += _high_codes(*highest[name]) if name in highest else []
        declared = special.get(name, ())
        if new := tuple(code for code in codes if code not in (*declared, *special.get("*", ()))):
            special[name], added[name] = (*declared, *new), new
    if added:
        warn(codes_message(added))
    return replace(settings, special=special), added


def codes_message(codes: Mapping[str, tuple[float, ...]]) -> str:
    values = sorted_levels({spell(code) for each in codes.values() for code in each})
    return _(
        "Took {codes} for special codes in {columns}, so no learned range includes them. If they "
        "are real amounts, set {setting}.",
        codes=listed(values),
        columns=quoted(codes, 3),
        setting=keyword("numeric", list(codes)[:1]),
    )
