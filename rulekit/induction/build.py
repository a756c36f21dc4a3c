"""Builds a tree from start to finish: grows it, cuts it back to size, and prunes it."""

import math
from dataclasses import replace

import numpy as np

from rulekit._utils.sampling import stratified_share
from rulekit._utils.weights import split_counts
from rulekit.induction.features import TrainingSet
from rulekit.induction.growth import TreeGrower, TreeNode
from rulekit.induction.lookahead import look_ahead
from rulekit.induction.pruning import Pruner, prune_to_size
from rulekit.induction.settings import TreeSettings


def build_tree(
    data: TrainingSet, settings: TreeSettings, first_split: int | None = None, seed: int = 0
) -> TreeNode:
    """Learn a tree and return its root.

    `first_split` is a feature that the root must test. `seed` draws the rows that hold-out pruning
    sets aside.
    """
    rows, held_out = data.all_rows(), None
    if settings.pruning == "holdout":
        if data.weights_are_counts:
            copies, counts = split_counts(data.loans)
            data = replace(data.subset(copies), weights=counts)
            rows = data.all_rows()
        is_held_out = stratified_share(data.classes, settings.pruning_share, seed, data.groups)
        held_out = rows.take(np.flatnonzero(is_held_out))
        rows = rows.take(np.flatnonzero(~is_held_out))

    max_leaves = settings.max_leaf_nodes
    grower = TreeGrower(data, settings, rows)
    root = grow_to_size(grower, data, max_leaves, settings.overgrow, first_split)
    if max_leaves and root.children and data.soft_labels is not None:
        root = look_ahead(grower, data, root, max_leaves, keep_root_split=first_split is not None)

    pruner = Pruner(data, settings)
    if settings.pruning:
        pruner.collapse(root)
    if settings.pruning == "error":
        pruner.prune_on_estimates(root, rows)
    if held_out:
        pruner.prune_on_holdout(root, held_out)
    return root


def grow_to_size(
    grower: TreeGrower,
    data: TrainingSet,
    max_leaves: int | None,
    overgrow: int,
    first_split: int | None = None,
) -> TreeNode:
    """Grow `overgrow` times as many leaves as are wanted, and keep the best subtree."""
    # A split with more branches than the finished tree has leaves could only be pruned away.
    size = max_leaves or math.inf
    root = grower.grow(size * overgrow, first_split, widest=size)
    if max_leaves and overgrow > 1:
        prune_to_size(root, data, max_leaves)
    return root
