"""One column cut into bins, and how much those bins say about the outcome."""

import itertools
import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from rulekit._utils.values import Floats, Indices, Labels, Numbers
from rulekit.conditions import Condition, Interval, Levels
from rulekit.counts import Counts, count_groups
from rulekit.learning import fitting
from rulekit.learning.induction.binning import round_edges
from rulekit.learning.induction.criteria import entropy, total_entropy, total_gini
from rulekit.learning.induction.settings import TreeSettings
from rulekit.learning.preparing import Prepared
from rulekit.nodes import Tree
from rulekit.schema import Column

Binning = Literal["tree", "frequency", "width"]

DEFAULT_BINS = 5
_LEAST_SHARE = 0.05
_SLACK = 0.03  # of a bin: how unequal the frequencies may be for the sake of round edges
_STAND_IN = 0.5  # rows added to both outcomes of a bin that lacks one, so that its WoE is finite


@dataclass(frozen=True)
class Bins:
    """The bins that hold rows. Blanks and each special code have their own."""

    column: Column
    conditions: list[Condition]
    counts: list[Counts]
    best_split: Condition | None

    @property
    def masses(self) -> Floats:
        """(outcomes, bins), in rows even where the weights are shares."""
        masses: Floats = np.array([each.mass for each in self.counts], float).T
        return masses * max(1.0, sum(each.n_rows for each in self.counts) / float(masses.sum()))

    @property
    def gain(self) -> float:
        masses = self.masses
        fall = total_entropy(masses.sum(1)) - total_entropy(masses).sum()
        return max(float(fall / masses.sum()), 0.0)

    @property
    def net_gain(self) -> float:
        """Less the gain that this many bins have on average by chance (Miller's correction)."""
        freedom = (len(self.counts) - 1) * (len(self.counts[0].rows) - 1)
        size = sum(each.effective_size for each in self.counts)
        return max(self.gain - freedom / (2 * size * math.log(2)), 0.0)

    @property
    def split_information(self) -> float:
        return float(entropy(self.masses.sum(0)))

    @property
    def gini_gain(self) -> float:
        masses = self.masses
        return max(float((total_gini(masses.sum(1)) - total_gini(masses).sum()) / masses.sum()), 0)

    @property
    def evidence(self) -> tuple[Floats, Floats]:
        """Each bin's WoE, ln(share of goods / share of bads), and its information value."""
        masses = self.masses
        goods, bads = (masses + _STAND_IN * ~masses.all(0)) / masses.sum(1, keepdims=True)
        woe = np.log(goods / bads)
        return woe, (goods - bads) * woe


def bin_column(
    prepared: Prepared, column: Column, binning: Binning = "tree", n_bins: int = DEFAULT_BINS
) -> Bins:
    cells = column.read(prepared.series[column.name])
    if isinstance(cells, Labels):
        tree = _own_tree(prepared, column, prepared.outcomes, 2)
        conditions, groups = _levels(column, cells)
    else:
        is_quantity = ~(cells.blank | np.isin(cells.values, column.special))
        tree = _own_tree(prepared, column, np.where(is_quantity, prepared.outcomes, -1), n_bins)
        if binning == "tree":
            cuts = (n.condition.high for n in tree if isinstance(n.condition, Interval))
            edges = sorted(filter(math.isfinite, cuts))
        elif binning == "frequency":
            edges = round_edges(
                cells.values, prepared.weights, n_bins, column.special, _SLACK
            ).tolist()
        else:
            edges = _equal_widths(cells.values[is_quantity], n_bins)
        conditions, groups = _ranges(column, cells, edges)
    schema = prepared.schema
    counts = count_groups(
        groups,
        len(conditions),
        prepared.outcomes,
        len(schema.target.outcomes),
        prepared.weights,
        schema.weights_are_counts,
    )
    held = [index for index, each in enumerate(counts) if each.weight]
    best = tree[1].condition if len(tree) > 1 else None
    return Bins(column, [conditions[i] for i in held], [counts[i] for i in held], best)


def keep_top(prepared: Prepared) -> Prepared:
    """Leave out all but the `top` columns by net gain, and those that the settings insist on."""
    settings, columns = prepared.settings, prepared.schema.columns
    if settings.top is None:
        return prepared
    n_kept = (
        math.ceil(settings.top * len(columns) - 1e-9) if settings.top < 1 else int(settings.top)
    )
    ranked = sorted(columns, key=lambda column: -bin_column(prepared, column).net_gain)
    weak = [each.name for each in ranked[n_kept:] if each.name not in settings.insisted]
    return replace(
        prepared,
        schema=replace(
            prepared.schema,
            columns=tuple(column for column in columns if column.name not in weak),
            spare=(*prepared.schema.spare, *(column for column in columns if column.name in weak)),
        ),
        left_out=prepared.left_out | dict.fromkeys(weak, "weak"),
    )


def _own_tree(prepared: Prepared, column: Column, outcomes: Indices, n_leaves: int) -> Tree:
    weights = prepared.row_weights
    if not (outcomes >= 0 if weights is None else weights[outcomes >= 0]).any():
        return ()
    settings = TreeSettings(
        criterion="gain",
        categorical_split="binary",
        missing="branch",
        max_bins=64,
        max_leaf_nodes=n_leaves,
        min_samples_leaf=min(_LEAST_SHARE, 0.5 / n_leaves),
    )
    n_outcomes = len(prepared.schema.target.outcomes)
    fetch = prepared.series.__getitem__
    coded = fitting.code_table([column], fetch, outcomes, n_outcomes, weights, settings)
    return fitting.fit_tree(coded, settings)


def _equal_widths(quantities: Floats, n_bins: int) -> list[float]:
    finite = quantities[np.isfinite(quantities)]
    if not len(finite):
        return []
    shares = np.arange(1, n_bins) / n_bins
    edges = finite.min() * (1 - shares) + finite.max() * shares
    return sorted({float(f"{edge:.12g}") for edge in edges})


def _ranges(column: Column, cells: Numbers, edges: list[float]) -> tuple[list[Condition], Indices]:
    name, nothing = column.name, Interval(column.name, math.inf, -math.inf)
    ends = itertools.pairwise([-math.inf, *edges, math.inf])
    conditions: list[Condition] = [Interval(name, low, high) for low, high in ends]
    groups = np.searchsorted(edges, cells.values)
    for code in column.special:
        groups[cells.values == code] = len(conditions)
        conditions.append(replace(nothing, codes=frozenset([code])))
    groups[cells.blank] = len(conditions)
    return [*conditions, replace(nothing, blank=True)], groups


def _levels(column: Column, cells: Labels) -> tuple[list[Condition], Indices]:
    name, n_levels = column.name, len(column.levels)
    conditions: list[Condition] = [Levels(name, frozenset([each])) for each in column.levels]
    conditions += [Levels(name, frozenset(column.levels), True), Levels(name, blank=True)]
    position = {level: index for index, level in enumerate(column.levels)}
    recoded = [position.get(each, n_levels) for each in cells.spellings] + [n_levels + 1]
    return conditions, np.array(recoded)[cells.codes]
