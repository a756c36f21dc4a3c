"""Codes a table's columns as the integers that the learners search, and decodes what they find."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np
import pandas as pd

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Cells, Floats, Indices, Labels, Mask, Numbers, spell
from rulekit.errors import RulekitError
from rulekit.induction.criteria import TOLERANCE, make_ranking_impurity
from rulekit.induction.features import (
    BLANK,
    Feature,
    binned_feature,
    edges_within,
    exact_feature,
    find_bin_edges,
    find_round_edges,
)
from rulekit.induction.menu import coarsened
from rulekit.induction.rows import Rows, TrainingSet
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.counts import Counts
from rulekit.model.schema import UNKNOWN_LEVEL, Column
from rulekit.rules import shortest_form
from rulekit.settings import LearnSettings, TreeSettings
from rulekit.tree import CodedTable, level_bins

_MAX_SOFT_LABEL_ROWS = 30_000  # so the default guide needs no sample, which follows the rows' order
MONOTONE_SIGNS = {"up": 1, "down": -1, None: 0}


def code_table(
    columns: Sequence[Column],
    fetch: Callable[[str], pd.Series],
    classes: Indices,
    n_classes: int,
    weights: Floats | None,
    settings: TreeSettings,
    weights_are_counts: bool = False,
) -> CodedTable:
    """Turn the columns into integer codes. `fetch` returns a column's cells, given its name.

    Rows of class -1 or of weight 0 are left out.
    """
    is_usable = classes >= 0
    if weights is not None:
        is_usable = is_usable & (weights > 0)
    if not is_usable.any():
        raise RulekitError("No row has both an outcome and a weight above zero.")
    kept = slice(None) if is_usable.all() else np.flatnonzero(is_usable)  # a slice copies nothing
    classes = classes[kept].astype(np.min_scalar_type(n_classes))
    weights = None if weights is None else weights[kept]
    data = TrainingSet([], classes, n_classes, weights, weights_are_counts=weights_are_counts)
    totals = data.class_counts(data.all_rows())
    loans_per_weight = 1.0 if weights_are_counts else len(classes) / float(totals.sum())

    def code_column(column: Column) -> tuple[Column, Feature]:
        cells = column.read(fetch(column.name)).take(kept)
        feature = code_cells(column, cells, weights, settings)
        # A level that the column refuses has the code of a blank, but teaches nothing of blanks.
        rows = np.flatnonzero(cells.blank if isinstance(cells, Labels) else feature.codes == BLANK)
        blanks = data.class_counts(Rows(rows, None if weights is None else weights[rows]))
        return with_blanks_settled(column, feature, blanks, totals, loans_per_weight, settings)

    coded = map_columns(code_column, columns, len(classes) * len(columns))
    features = [feature for _, feature in coded]
    return CodedTable(
        tuple(column for column, _ in coded),
        replace(data, features=features, loans_per_weight=loans_per_weight),
    )


def code_cells(
    column: Column, cells: Cells, weights: Floats | None, settings: TreeSettings
) -> Feature:
    if isinstance(cells, Numbers):
        feature = _number_feature(column, cells, weights, settings)
    else:
        feature = _level_feature(column, cells)
    return replace(feature, monotone=MONOTONE_SIGNS[column.monotone])


def with_blanks_settled(
    column: Column,
    feature: Feature,
    blanks: Floats,
    totals: Floats,
    loans_per_weight: float,
    settings: TreeSettings,
) -> tuple[Column, Feature]:
    """Say whether a column has enough blanks to learn where they go, and whether they are safe.

    `blanks` and `totals` are the weights, by real outcome, of the blank rows and of all the rows.
    """
    n_blanks, floor = blanks.sum(), settings.blanks_floor(totals.sum())
    knows_blanks = bool(n_blanks > 0 and n_blanks >= floor - TOLERANCE)
    feature = replace(feature, places_blanks=knows_blanks and settings.missing == "branch")
    if _is_credit(settings) and settings.bad is not None:
        loans = Counts((0, 0), tuple(blanks * loans_per_weight))
        feature = replace(feature, doubts_blanks=not loans.interval[1] < totals[1] / totals.sum())
    return replace(column, knows_blanks=knows_blanks), feature


def _is_credit(settings: TreeSettings) -> TypeGuard[LearnSettings]:
    return isinstance(settings, LearnSettings) and settings.preset == "credit"


def _number_feature(
    column: Column, cells: Numbers, weights: Floats | None, settings: TreeSettings
) -> Feature:
    if cells.text is not None:
        raise RulekitError(f'Column "{column.name}" must hold numbers, but holds text too.')
    if column.cuts is not None:
        edges = edges_within(np.array(column.cuts, float), cells.values, column.special)
        return binned_feature(cells.values, edges, column.special)
    if settings.max_bins is None:
        return exact_feature(cells.values, column.special)
    if _is_credit(settings):
        edges, is_round = find_round_edges(cells.values, weights, settings.max_bins, column.special)
        return replace(binned_feature(cells.values, edges, column.special), is_round=is_round)
    edges = find_bin_edges(cells.values, weights, settings.max_bins, column.special)
    return binned_feature(cells.values, edges, column.special)


def _level_feature(column: Column, cells: Labels) -> Feature:
    """Code the `level_bins`. Any other value takes a last, pooled code, or else is a blank."""
    bins = level_bins(column)
    code_of_level = {level: code for code, levels in enumerate(bins, start=1) for level in levels}
    n_bins = len(bins) + int(column.has_other)
    unlisted_code = n_bins if column.has_other else BLANK
    if column.screened:
        code_of_level[UNKNOWN_LEVEL] = BLANK
    new_codes = [code_of_level.get(spelling, unlisted_code) for spelling in cells.spellings]
    new_codes.append(BLANK)  # a blank cell has code -1, so it looks up the last entry
    codes = np.array(new_codes, np.min_scalar_type(n_bins))[cells.codes]
    if not column.ordered:
        return Feature("levels", codes, n_bins)
    n_outside = sum(set(levels) <= set(column.outside_order) for levels in bins)
    return Feature("ordered", codes, n_bins - n_outside, n_special=n_outside)


def _class_weights_for(setting: object, labels: Sequence[object], counts: Floats) -> Floats:
    """Return one weight per class, from "balanced" or from a mapping of labels to weights."""
    if isinstance(setting, str) and setting == "balanced":
        return np.divide(1, counts, out=np.ones(len(counts)), where=counts > 0)
    if not isinstance(setting, dict):
        raise RulekitError(
            f'`class_weight=` is {setting!r}: give "balanced" or a weight per label.'
        )
    given = {spell(label): weight for label, weight in setting.items()}
    known = [spell(label) for label in labels]
    if unknown := [label for label in given if label not in known]:
        raise RulekitError(
            f'`class_weight=` names "{unknown[0]}", which is not one of the classes: '
            f"{', '.join(known)}."
        )
    return np.array([given.get(label, 1.0) for label in known], float)


def with_class_weights(
    table: CodedTable, setting: object, labels: Sequence[object], counts: Floats | None = None
) -> CodedTable:
    """Add any class weights, scaled to keep the total weight, so that only their ratios matter.

    `counts` are the totals of the classes, for a table that does not hold its rows.
    """
    if setting is None:
        return table
    if counts is None:
        counts = table.data.class_counts(table.data.all_rows())
    class_weights = _class_weights_for(setting, labels, counts)
    are_valid = np.isfinite(class_weights).all() and (class_weights >= 0).all()
    if not are_valid or counts @ class_weights == 0:
        raise RulekitError("Class weights must be numbers from zero up, and not all zero.")
    scaled = class_weights * counts.sum() / (counts @ class_weights)
    return replace(table, data=replace(table.data, class_weights=scaled))


def with_soft_labels(
    table: CodedTable, soft_labels: Floats, settings: TreeSettings, weights: Floats | None = None
) -> CodedTable:
    """Make the table teach a guide's probabilities of bad, in place of the outcomes.

    Those hold no noise, so a sample serves for a long table. `weights` are those of the labels,
    for a table that does not hold its rows.
    """
    data = importance_sample(replace(table.data, soft_labels=soft_labels), _MAX_SOFT_LABEL_ROWS)
    assert data.soft_labels is not None
    if settings.criterion == "gain_ratio":
        weights = data.weights if weights is None else weights
        data = replace(data, impurity=make_ranking_impurity(data.soft_labels, weights))
    return replace(table, data=data)


def importance_sample(data: TrainingSet, n_rows: int) -> TrainingSet:
    """Draw a systematic sample of the rows, and weight it up to stand for all of them."""
    soft_labels = data.soft_labels
    if soft_labels is None or len(soft_labels) <= n_rows:
        return data
    # Risky rows are few and tell the most, so they are drawn more often.
    importance = np.sqrt(soft_labels * (1 - soft_labels))
    draw_rates = np.minimum(importance * n_rows / importance.sum(), 1)
    # A row is drawn whenever the running total of the rates passes a whole number.
    drawn = np.flatnonzero(np.diff(np.floor(np.cumsum(draw_rates)), prepend=0))
    sample = data.subset(drawn)
    return replace(sample, weights=sample.row_weights / draw_rates[drawn])


def for_lists(coded: CodedTable) -> CodedTable:
    """Give the features as the search for a list of rules needs them."""
    # A blank that a rule leaves unknown is referred there, and never reaches the later rules.
    features = [
        replace(coarsened(feature), places_blanks=column.knows_blanks)
        for feature, column in zip(coded.data.features, coded.columns, strict=True)
    ]
    return replace(coded, data=replace(coded.data, features=features))


def decode_rule(coded: CodedTable, accepts_by_feature: Mapping[int, Mask]) -> tuple[Condition, ...]:
    """Give the conditions of a rule, from the codes that it accepts in each feature."""
    return tuple(
        decode_condition(accepts, coded.columns[index], coded.data.features[index])
        for index, accepts in accepts_by_feature.items()
    )


def decode_condition(accepts: Mask, column: Column, feature: Feature) -> Condition:
    """`accepts` has a flag for the blank, then for each level or code, then for each bin."""
    blank = bool(accepts[BLANK]) if column.knows_blanks else None
    if column.kind == "category":
        takes_other = column.has_other and bool(accepts[-1])
        flags = zip(level_bins(column), accepts[1:], strict=False)
        listed = frozenset(
            level for levels, is_accepted in flags if is_accepted != takes_other for level in levels
        )
        return shortest_form(Levels(column.name, listed, takes_other, blank), column)
    assert feature.values is not None
    edges = [-math.inf, *feature.values.tolist(), math.inf]
    bins = np.flatnonzero(accepts[feature.first_bin :])
    low, high = (edges[bins[0]], edges[bins[-1] + 1]) if len(bins) else (math.inf, -math.inf)
    code_flags = zip(column.special, accepts[1:], strict=False)
    codes = frozenset(code for code, is_accepted in code_flags if is_accepted)
    return Interval(column.name, low, high, codes=codes, blank=blank)
