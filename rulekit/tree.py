"""The C4.5 learner, which `learn`, `C45Classifier` and shaping all call.

`learn_tree` takes a table whose columns are coded as integers (see `learning/coding.py`), and goes
through three steps, each of which is a function below:

1. `grow` splits one leaf after another, for as long as the pre-pruning limits allow.
2. `prune` removes the subtrees that do not pay for themselves.
3. `to_nodes` turns each split into conditions on a column. `rules.py` makes rules of those.

The arithmetic is in `induction/`: `splitter.py` has the gain ratio and the choice of a split, and
`growth.py` the limits that stop a node from being split.
"""

import heapq
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from rulekit._utils.pickled_names import finder_for
from rulekit._utils.weights import split_counts, stratified_share
from rulekit.errors import RulekitError
from rulekit.induction.criteria import TIE_DECIMALS
from rulekit.induction.features import BLANK
from rulekit.induction.growth import Memory, OpenNode, TreeGrower, TreeNode, total_gain
from rulekit.induction.lookahead import MOST_LEAVES, look_ahead
from rulekit.induction.pruning import Pruner, prune_to_size
from rulekit.induction.rows import UNPLACED, Rows, Split, TrainingSet
from rulekit.induction.splitter import ColumnScore, uses_c45_rules
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.nodes import Candidate, Node, Tree
from rulekit.model.schema import Column
from rulekit.settings import LearnSettings, TreeSettings

if not TYPE_CHECKING:
    __getattr__ = finder_for(__name__)


@dataclass(frozen=True)
class CodedTable:
    """The training rows. `columns` describe `data.features`, in the same order.

    With a `memory`, the trees that are learned from this table share their work.
    """

    columns: tuple[Column, ...]
    data: TrainingSet
    memory: Memory | None = None

    def feature_named(self, name: str | None) -> int | None:
        return None if name is None else [column.name for column in self.columns].index(name)


def learn_tree(
    table: CodedTable,
    settings: TreeSettings,
    first_split: str | None = None,
    seed: int = 0,
    *,
    looks_ahead: bool = True,
) -> Tree:
    """Learn a tree whose root tests the column `first_split`, if one is named.

    `seed` draws the rows that hold-out pruning sets aside. A tree that follows a guide is sharper,
    and slower to learn, if it `looks_ahead`.
    """
    data, rows, held_out = table.data, table.data.all_rows(), None
    if settings.pruning == "holdout":
        data, rows, held_out = _set_aside(data, settings.pruning_share, seed)
    grower = TreeGrower(data, settings, data.weight_of(rows), table.memory)
    max_leaves, first = settings.max_leaf_nodes, table.feature_named(first_split)

    if looks_ahead and data.soft_labels is not None and max_leaves and max_leaves <= MOST_LEAVES:
        root = look_ahead(grower, rows, max_leaves, first)
    else:
        root = grow(grower, grower.root(rows), max_leaves, first, chance_gain(data, settings))
    prune(root, Pruner(data, settings), rows, held_out)
    return to_nodes(root, table.columns, first_split)


def _set_aside(data: TrainingSet, share: float, seed: int) -> tuple[TrainingSet, Rows, Rows]:
    """Return the data, its rows to grow on, and the `share` of its loans to prune on."""
    if data.weights_are_counts:
        copies, counts = split_counts(data.loans)
        data = replace(data.subset(copies), weights=counts)
    is_held_out = stratified_share(data.classes, share, seed, data.groups)
    rows = data.all_rows()
    return data, rows.take(np.flatnonzero(~is_held_out)), rows.take(np.flatnonzero(is_held_out))


def chance_gain(data: TrainingSet, settings: TreeSettings) -> float:
    """Give the total gain that a credit tree's splits must reach on the mean, to be beyond chance.

    C4.5 charges a split for choosing its cut, but not its column, so among many columns one nearly
    always gains. This is the rest of its cost in bits: to name the column, and one to split at all.
    """
    is_credit = isinstance(settings, LearnSettings) and settings.preset == "credit"
    if not is_credit or not uses_c45_rules(data, settings):
        return 0.0
    return (math.log2(len(data.features) or 1) + 1) / data.loans_per_weight


def grow(
    grower: TreeGrower,
    top: OpenNode,
    max_leaves: int | None,
    first_split: int | None = None,
    least_mean_gain: float = 0.0,
) -> TreeNode:
    """Grow a tree from the node `top`, best first: the leaf that gains the most is split next.

    It grows to `overgrow` times `max_leaves` leaves, and is then cut back to its best subtree.
    """
    final_size = max_leaves or math.inf
    spare_leaves = final_size * grower.settings.overgrow - 1
    queue: list[tuple[float, int, TreeNode, OpenNode]] = []
    arrivals = itertools.count()  # of leaves that gain equally, the earliest is split first

    def enqueue(leaf: TreeNode, open_node: OpenNode, forced_feature: int | None = None) -> None:
        # A split with more branches than the finished tree has leaves could only be pruned away.
        max_branches = min(spare_leaves + 1, final_size)
        leaf.choice = grower.choose_split(open_node, max_branches, forced_feature)
        if leaf.choice.split:
            gain = round(total_gain(grower.data, leaf.choice, leaf.counts), TIE_DECIMALS)
            heapq.heappush(queue, (-gain, next(arrivals), leaf, open_node))

    root = TreeNode(top.counts)
    enqueue(root, top, first_split)
    while queue:
        _, _, node, open_node = heapq.heappop(queue)
        assert node.choice.split
        n_added = node.choice.split.n_branches - 1
        if n_added > spare_leaves:
            enqueue(node, open_node)  # the split no longer fits, but one with fewer branches may
            continue
        spare_leaves -= n_added
        for open_child in grower.split_node(open_node, node.choice.split):
            child = TreeNode(open_child.counts)
            node.children.append(child)
            enqueue(child, open_child)
    if max_leaves and grower.settings.overgrow > 1:
        prune_to_size(root, grower.data, max_leaves, least_mean_gain)
    return root


def prune(root: TreeNode, pruner: Pruner, rows: Rows, held_out: Rows | None = None) -> None:
    """Cut back, in place, a tree that was grown on `rows`, as the `pruning` setting asks."""
    if pruner.settings.pruning:
        pruner.collapse(root)
    if pruner.settings.pruning == "error":
        pruner.prune_on_estimates(root, rows)
    if held_out:
        pruner.prune_on_holdout(root, held_out)


def to_nodes(root: TreeNode, columns: Sequence[Column], first_split: str | None = None) -> Tree:
    """Convert linked nodes into the flat, immutable tree of a model, if it has `first_split`."""
    if first_split and not any(score.verdict == "forced" for score in root.choice.scores):
        raise RulekitError(
            f'The first split cannot be on "{first_split}": it has no split that meets the '
            "limits on size and direction, or pruning removed it. Relax those limits, or drop "
            "`first_split=`."
        )
    position = {node: index for index, node in enumerate(root.walk())}
    condition_to: dict[TreeNode, Condition] = {}
    nodes = []
    for node in position:
        split = node.choice.split
        scores = node.choice.scores if split else []
        if node.children and split:
            conditions = split_conditions(split, columns[split.feature])
            condition_to.update(zip(node.children, conditions, strict=True))
        nodes.append(
            Node(
                weights=tuple(node.counts.tolist()),
                condition=condition_to.get(node),
                children=tuple(position[child] for child in node.children),
                stop=node.choice.stop,
                candidates=tuple(as_candidate(score, columns) for score in scores),
            )
        )
    return tuple(nodes)


def as_candidate(score: ColumnScore, columns: Sequence[Column]) -> Candidate:
    return Candidate(
        column=columns[score.feature].name,
        gain=round(score.gain, TIE_DECIMALS),
        split_information=round(score.split_information, TIE_DECIMALS),
        verdict=score.verdict,
    )


def split_conditions(split: Split, column: Column) -> list[Condition]:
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


def level_bins(column: Column) -> list[tuple[str, ...]]:
    """Give the levels that each code stands for, from code 1: a group, or else a single level.

    In an ordered column, those outside the order come first, as a number's special codes do.
    """
    group_of = {level: group for group in column.groups for level in group}
    ranked = dict.fromkeys(group_of.get(level, (level,)) for level in column.ranked_levels)
    every = dict.fromkeys(group_of.get(level, (level,)) for level in column.levels)
    return [*(levels for levels in every if levels not in ranked), *ranked]
