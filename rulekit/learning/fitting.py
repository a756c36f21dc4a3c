"""Connects tables to the induction package: columns go in as codes, and conditions come out."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rulekit._utils.threads import map_columns
from rulekit._utils.values import Cells, Floats, Indices, Labels, Numbers, spell
from rulekit.errors import RulekitError
from rulekit.induction.binning import (
    binned_feature,
    edges_within,
    exact_feature,
    find_bin_edges,
)
from rulekit.induction.build import build_tree
from rulekit.induction.criteria import TIE_DECIMALS, TOLERANCE, make_ranking_impurity
from rulekit.induction.features import BLANK, Feature, TrainingSet
from rulekit.induction.growth import TreeNode
from rulekit.induction.settings import TreeSettings
from rulekit.induction.split_choice import ColumnScore
from rulekit.induction.splits import UNPLACED, Split
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.nodes import Candidate, Node, Tree
from rulekit.model.schema import UNKNOWN_LEVEL, Column

_MAX_SOFT_LABEL_ROWS = 20_000
_MONOTONE_SIGNS = {"up": 1, "down": -1, None: 0}


@dataclass(frozen=True)
class CodedTable:
    """Training rows that are ready for induction.

    `columns` describe `data.features`, in the same order, and say which of them know blanks.
    """

    columns: tuple[Column, ...]
    data: TrainingSet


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
    total = len(classes) if weights is None else weights.sum()

    def code_column(column: Column) -> tuple[Column, Feature]:
        cells = column.read(fetch(column.name)).take(kept)
        feature = code_cells(column, cells, weights, settings.max_bins)
        # A level that the column refuses has the code of a blank, but teaches nothing of blanks.
        is_blank = cells.blank if isinstance(cells, Labels) else feature.codes == BLANK
        n_blanks = np.count_nonzero(is_blank) if weights is None else weights[is_blank].sum()
        return with_blanks_settled(column, feature, float(n_blanks), total, settings)

    coded = map_columns(code_column, columns, len(classes) * len(columns))
    features = [feature for _, feature in coded]
    data = TrainingSet(features, classes, n_classes, weights, weights_are_counts=weights_are_counts)
    return CodedTable(tuple(column for column, _ in coded), data)


def code_cells(
    column: Column, cells: Cells, weights: Floats | None, max_bins: int | None
) -> Feature:
    if isinstance(cells, Numbers):
        feature = _number_feature(column, cells, weights, max_bins)
    else:
        feature = _level_feature(column, cells)
    return replace(feature, monotone=_MONOTONE_SIGNS[column.monotone])


def with_blanks_settled(
    column: Column, feature: Feature, n_blanks: float, total: float, settings: TreeSettings
) -> tuple[Column, Feature]:
    """Say whether a column has enough blanks, of the `total` weight, to learn where they go."""
    knows_blanks = bool(n_blanks > 0 and n_blanks >= settings.blanks_floor(total) - TOLERANCE)
    places_blanks = knows_blanks and settings.missing == "branch"
    return replace(column, knows_blanks=knows_blanks), replace(feature, places_blanks=places_blanks)


def _number_feature(
    column: Column, cells: Numbers, weights: Floats | None, max_bins: int | None
) -> Feature:
    if cells.text is not None:
        raise RulekitError(f'Column "{column.name}" must hold numbers, but holds text too.')
    if column.cuts is not None:
        edges = edges_within(np.array(column.cuts, float), cells.values, column.special)
        return binned_feature(cells.values, edges, column.special)
    if max_bins is None:
        return exact_feature(cells.values, column.special)
    edges = find_bin_edges(cells.values, weights, max_bins, column.special)
    return binned_feature(cells.values, edges, column.special)


def level_bins(column: Column) -> list[tuple[str, ...]]:
    """Give the levels that each code stands for, from code 1: a group, or else a single level.

    In an ordered column, those outside the order come first, as a number's special codes do.
    """
    group_of = {level: group for group in column.groups for level in group}
    ranked = dict.fromkeys(group_of.get(level, (level,)) for level in column.ranked_levels)
    every = dict.fromkeys(group_of.get(level, (level,)) for level in column.levels)
    return [*(levels for levels in every if levels not in ranked), *ranked]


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
        raise RulekitError(f'class_weight is {setting!r}: give "balanced" or a weight per label.')
    given = {spell(label): weight for label, weight in setting.items()}
    known = [spell(label) for label in labels]
    if unknown := [label for label in given if label not in known]:
        raise RulekitError(
            f'class_weight names "{unknown[0]}", which is not one of the classes: '
            f"{', '.join(known)}."
        )
    return np.array([given.get(label, 1.0) for label in known], float)


def with_class_weights(
    table: CodedTable, setting: object, labels: Sequence[object], counts: Floats | None = None
) -> CodedTable:
    """Add class weights, scaled to leave the total weight as it is, so that only ratios matter.

    `counts` are the totals of the classes, for a table that does not hold its rows.
    """
    if counts is None:
        counts = table.data.class_counts(table.data.all_rows())
    class_weights = _class_weights_for(setting, labels, counts)
    are_valid = np.isfinite(class_weights).all() and (class_weights >= 0).all()
    if not are_valid or counts @ class_weights == 0:
        raise RulekitError("Class weights must be numbers from zero up, and not all zero.")
    scaled = class_weights * counts.sum() / (counts @ class_weights)
    return replace(table, data=replace(table.data, class_weights=scaled))


def with_soft_labels(table: CodedTable, soft_labels: Floats, settings: TreeSettings) -> CodedTable:
    """Make the table teach a guide's probabilities of bad, in place of the outcomes.

    Those hold no noise, so a sample serves for a long table.
    """
    data = replace(table.data, soft_labels=soft_labels)
    if len(soft_labels) > _MAX_SOFT_LABEL_ROWS:
        data = _importance_sample(data, soft_labels)
    assert data.soft_labels is not None
    return following(replace(table, data=data), data.soft_labels, data.weights, settings)


def following(
    table: CodedTable, soft_labels: Floats, weights: Floats | None, settings: TreeSettings
) -> CodedTable:
    """Have the search judge splits as suits a guide that has these probabilities."""
    data = replace(table.data, soft_labels=soft_labels)
    if settings.criterion == "gain_ratio":
        data = replace(data, impurity=make_ranking_impurity(soft_labels, weights))
    return replace(table, data=data)


def _importance_sample(data: TrainingSet, soft_labels: Floats) -> TrainingSet:
    """Draw a systematic sample of the rows, and weight it up to stand for all of them."""
    # Risky rows are few and tell the most, so they are drawn more often.
    importance = np.sqrt(soft_labels * (1 - soft_labels))
    draw_rates = np.minimum(importance * _MAX_SOFT_LABEL_ROWS / importance.sum(), 1)
    # A row is drawn whenever the running total of the rates passes a whole number.
    drawn = np.flatnonzero(np.diff(np.floor(np.cumsum(draw_rates)), prepend=0))
    sample = data.subset(drawn)
    weights = 1.0 if sample.weights is None else sample.weights
    return replace(sample, weights=weights / draw_rates[drawn])


def fit_tree(
    table: CodedTable, settings: TreeSettings, first_split: str | None = None, seed: int = 0
) -> Tree:
    """Learn a tree. `first_split` names a column that the root must test."""
    root = build_tree(table.data, settings, feature_named(table, first_split), seed)
    return checked_tree(root, table, first_split)


def feature_named(table: CodedTable, name: str | None) -> int | None:
    return None if name is None else [column.name for column in table.columns].index(name)


def checked_tree(root: TreeNode, table: CodedTable, first_split: str | None) -> Tree:
    """Freeze a grown tree, unless it lacks the first split that was asked for."""
    if first_split and not any(score.verdict == "forced" for score in root.choice.scores):
        raise RulekitError(
            f'The first split cannot be on "{first_split}": it has no split that meets the '
            "limits on size and direction, or pruning removed it. Relax those, or drop first_split."
        )
    return freeze_tree(root, table.columns)


def freeze_tree(root: TreeNode, columns: Sequence[Column]) -> Tree:
    """Convert the learner's linked nodes into the flat, immutable tree of a fitted model."""
    position = {node: index for index, node in enumerate(root.walk())}
    condition_to: dict[TreeNode, Condition] = {}
    frozen = []
    for node in position:
        split = node.choice.split
        if node.children and split:
            conditions = branch_conditions(split, columns[split.feature])
            condition_to.update(zip(node.children, conditions, strict=True))
        frozen.append(
            Node(
                weights=tuple(node.counts.tolist()),
                condition=condition_to.get(node),
                children=tuple(position[child] for child in node.children),
                stop=node.choice.stop,
                candidates=tuple(as_candidate(score, columns) for score in node.choice.scores),
            )
        )
    return tuple(frozen)


def as_candidate(score: ColumnScore, columns: Sequence[Column]) -> Candidate:
    return Candidate(
        column=columns[score.feature].name,
        gain=round(score.gain, TIE_DECIMALS),
        split_information=round(float(score.split_information), TIE_DECIMALS),
        verdict=score.verdict,
    )


def branch_conditions(split: Split, column: Column) -> list[Condition]:
    """Return the condition of each branch. A value that the node never saw meets none of them."""
    branch_of_code = split.branch_of_code.tolist()
    bins = level_bins(column)
    if column.kind == "category" and split.cut is not None:
        ranked_codes = range(len(branch_of_code), len(bins) + 1)
        branch_of_code += [int(code > split.cut) for code in ranked_codes]

    # The codes after the blank stand for a number's special values, or for a category's levels.
    indices_by_branch: list[set[int]] = [set() for _ in range(split.n_branches)]
    for index, branch in enumerate(branch_of_code[1:]):
        if branch != UNPLACED:
            indices_by_branch[branch].add(index)

    blank_branch = branch_of_code[BLANK]
    conditions: list[Condition] = []
    for branch, indices in enumerate(indices_by_branch):
        blank = None if blank_branch == UNPLACED else blank_branch == branch
        if column.kind == "number":
            low, high = (-np.inf, split.threshold) if branch == 0 else (split.threshold, np.inf)
            codes = frozenset(column.special[index] for index in indices)
            conditions.append(Interval(column.name, low, high, codes=codes, blank=blank))
        else:
            # The branch that takes the pooled levels is written as "none of" the other branches'.
            takes_pool = len(bins) in indices
            listed = set(range(len(bins))) - indices if takes_pool else indices
            levels = frozenset(level for index in listed for level in bins[index])
            conditions.append(Levels(column.name, levels, complement=takes_pool, blank=blank))
    return conditions
