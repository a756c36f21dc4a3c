"""Cuts one column into bins, and measures how much those bins say about the outcome."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rulekit._utils.values import Floats, Indices, Labels, Numbers
from rulekit.induction.criteria import entropy, information_gain, total_gini
from rulekit.induction.features import find_bin_edges
from rulekit.learning.coding import code_table
from rulekit.learning.preparing import Prepared
from rulekit.model.conditions import Condition, Interval, Levels, no_numbers, only_blanks
from rulekit.model.counts import Counts, woe_and_iv
from rulekit.model.nodes import Tree
from rulekit.model.schema import Column
from rulekit.model.tally import count_groups
from rulekit.settings import TreeSettings
from rulekit.tree import learn_tree, level_bins

Binning = Literal["tree", "frequency", "width"]

DEFAULT_BINS = 5
_MIN_BIN_SHARE = 0.05  # of the rows, in a bin that a tree makes
_SMALL_BIN_ROWS = 3
_TREE_MAX_BINS = 64  # the fine bins among whose edges that tree chooses
_EDGE_SLACK = 0.03  # of a bin: how unequal the frequencies may be for the sake of round edges
_ROUNDING_ERROR = 1e-9


@dataclass(frozen=True)
class Bins:
    """The bins of a column that hold any rows. Blanks and each special code have their own.

    `best_split` is the first branch of the column's best split in two, if it has one.
    """

    column: Column
    conditions: list[Condition]
    counts: list[Counts]
    best_split: Condition | None

    @property
    def class_counts(self) -> Floats:
        """The weights, with shape (outcomes, bins), scaled up to rows where they are shares."""
        weights: Floats = np.array([counts.mass for counts in self.counts], float).T
        n_rows = sum(counts.n_rows for counts in self.counts)
        return weights * max(1.0, n_rows / float(weights.sum()))

    @property
    def gain(self) -> float:
        """The information gain of the bins, in bits."""
        return information_gain(self.class_counts)

    @property
    def net_gain(self) -> float:
        """The gain, less what this many bins gain on average by chance (Miller's correction)."""
        n_bins, n_outcomes = len(self.counts), len(self.counts[0].rows)
        degrees_of_freedom = (n_bins - 1) * (n_outcomes - 1)
        sample_size = sum(counts.effective_size for counts in self.counts)
        return max(self.gain - degrees_of_freedom / (2 * sample_size * math.log(2)), 0.0)

    @property
    def split_information(self) -> float:
        return float(entropy(self.class_counts.sum(0)))

    @property
    def gini_gain(self) -> float:
        """The decrease in Gini impurity."""
        return information_gain(self.class_counts, total_gini)

    @property
    def woe_and_iv(self) -> tuple[Floats, Floats]:
        """Each bin's weight of evidence, ln(share of goods / share of bads), and its part of IV."""
        counts = self.class_counts
        return woe_and_iv(counts, counts.sum(1), sum(each.n_rows for each in self.counts))


def bin_column(
    prepared: Prepared,
    column: Column,
    binning: Binning = "tree",
    n_bins: int = DEFAULT_BINS,
    *,
    allow_small: bool = False,
) -> Bins:
    """Cut a number into up to `n_bins` ranges, or give each level of a category its own bin.

    The column's own cuts or groups, if it has any, are its bins whatever is asked for here.
    With `allow_small`, a tree may make a bin of only a few rows.
    """
    cells = column.read(prepared.series[column.name])
    if isinstance(cells, Labels):
        tree = _fit_one_column(prepared, column, prepared.outcomes, 2, allow_small)
        conditions, bin_of_row = _level_bins(column, cells)
    else:
        is_quantity = ~(cells.blank | np.isin(cells.values, column.special))
        outcomes = np.where(is_quantity, prepared.outcomes, -1)  # -1 leaves a row out
        tree = _fit_one_column(prepared, column, outcomes, n_bins, allow_small)
        if column.cuts is not None:
            edges = list(column.cuts)
        elif binning == "tree":
            ends = [node.condition.high for node in tree if isinstance(node.condition, Interval)]
            edges = sorted(filter(math.isfinite, ends))
        elif binning == "frequency":
            edges = find_bin_edges(
                cells.values, prepared.weights, n_bins, column.special, slack=_EDGE_SLACK
            ).tolist()
        else:
            edges = _equal_width_edges(cells.values[is_quantity], n_bins)
        conditions, bin_of_row = _range_bins(column, cells, edges)

    schema = prepared.schema
    counts = count_groups(
        bin_of_row,
        len(conditions),
        prepared.outcomes,
        len(schema.target.outcomes),
        prepared.weights,
        schema.weights_are_counts,
    )
    occupied = [index for index, bin_counts in enumerate(counts) if bin_counts.weight]
    return Bins(
        column,
        conditions=[conditions[index] for index in occupied],
        counts=[counts[index] for index in occupied],
        best_split=tree[1].condition if len(tree) > 1 else None,
    )


def keep_top(prepared: Prepared) -> Prepared:
    """Keep only the `top` columns by net gain, and those that the settings insist on."""
    settings, columns = prepared.settings, prepared.schema.columns
    if settings.top is None:
        return prepared
    if settings.top < 1:
        n_kept = math.ceil(settings.top * len(columns) - _ROUNDING_ERROR)
    else:
        n_kept = int(settings.top)
    ranked = sorted(columns, key=lambda column: -bin_column(prepared, column).net_gain)
    weak = [column.name for column in ranked[n_kept:] if column.name not in settings.always_kept]
    return without_weak(prepared, weak)


def without_weak(prepared: Prepared, weak: list[str]) -> Prepared:
    """Leave these columns out of learning. They stay as spares, for rules written by hand."""
    columns = prepared.schema.columns
    schema = replace(
        prepared.schema,
        columns=tuple(column for column in columns if column.name not in weak),
        spare=(*prepared.schema.spare, *(column for column in columns if column.name in weak)),
    )
    return replace(
        prepared, schema=schema, left_out=prepared.left_out | dict.fromkeys(weak, "weak")
    )


def _fit_one_column(
    prepared: Prepared, column: Column, outcomes: Indices, max_leaves: int, allow_small: bool
) -> Tree:
    """Fit a tree on this column alone. It has no nodes if there are no rows to learn from."""
    weights = prepared.row_weights
    has_outcome = outcomes >= 0
    has_rows = has_outcome.any() if weights is None else weights[has_outcome].any()
    if not has_rows:
        return ()
    settings = TreeSettings(
        criterion="gain",
        categorical_split="binary",
        missing="branch",
        max_bins=_TREE_MAX_BINS,
        max_leaf_nodes=max_leaves,
        min_samples_leaf=_SMALL_BIN_ROWS if allow_small else min(_MIN_BIN_SHARE, 0.5 / max_leaves),
    )
    n_classes = len(prepared.schema.target.outcomes)
    coded = code_table(
        [column], prepared.series.__getitem__, outcomes, n_classes, weights, settings
    )
    # Where nearly every row has one value, as in a rare flag, the few others still get a bin.
    sizes = np.bincount(coded.data.features[0].codes, coded.data.weights)
    if rare_share := 1 - sizes.max() / sizes.sum():
        floor = min(settings.leaf_floor(sizes.sum()) / sizes.sum(), rare_share / 2)
        settings = replace(settings, min_samples_leaf=floor)
    return learn_tree(coded, settings)


def _equal_width_edges(quantities: Floats, n_bins: int) -> list[float]:
    finite = quantities[np.isfinite(quantities)]
    if not len(finite):
        return []
    shares = np.arange(1, n_bins) / n_bins
    edges = finite.min() * (1 - shares) + finite.max() * shares
    return sorted({float(f"{edge:.12g}") for edge in edges})  # 12 digits hide rounding errors


def _range_bins(
    column: Column, cells: Numbers, edges: list[float]
) -> tuple[list[Condition], Indices]:
    """Return the bins (the ranges, each special code, then the blanks), and each row's bin."""
    ranges = itertools.pairwise([-math.inf, *edges, math.inf])
    conditions: list[Condition] = [Interval(column.name, low, high) for low, high in ranges]
    bin_of_row = np.searchsorted(edges, cells.values)
    for code in column.special:
        bin_of_row[cells.values == code] = len(conditions)
        conditions.append(no_numbers(column.name, codes=[code]))
    bin_of_row[cells.blank] = len(conditions)
    conditions.append(only_blanks(column))
    return conditions, bin_of_row


def _level_bins(column: Column, cells: Labels) -> tuple[list[Condition], Indices]:
    """Return the bins (each level or group, any other, then the blanks), and each row's bin."""
    name = column.name
    groups = level_bins(column)
    conditions: list[Condition] = [Levels(name, frozenset(group)) for group in groups]
    other_bin, blank_bin = len(conditions), len(conditions) + 1
    conditions.append(Levels(name, frozenset(column.levels), complement=True))
    conditions.append(only_blanks(column))
    bin_of_level = {level: index for index, group in enumerate(groups) for level in group}
    bin_of_code = [bin_of_level.get(spelling, other_bin) for spelling in cells.spellings]
    bin_of_code.append(blank_bin)  # a blank cell has code -1, so it looks up the last entry
    return conditions, np.array(bin_of_code)[cells.codes]
