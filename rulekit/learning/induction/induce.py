"""A whole induction: grow, cut back to size, and prune."""

import math

import numpy as np

from rulekit._utils.sampling import stratified_share
from rulekit.learning.induction.features import TrainingSet
from rulekit.learning.induction.growth import Branch, Grower
from rulekit.learning.induction.lookahead import look_ahead
from rulekit.learning.induction.pruning import Pruner, keep_best
from rulekit.learning.induction.settings import TreeSettings


def induce(
    data: TrainingSet, settings: TreeSettings, first_split: int | None = None, seed: int = 0
) -> Branch:
    rows, held_out = data.all_rows(), None
    if settings.pruning == "holdout":
        aside = stratified_share(data.classes, settings.pruning_share, seed)
        rows, held_out = rows.take(np.flatnonzero(~aside)), rows.take(np.flatnonzero(aside))
    most_leaves = settings.max_leaf_nodes
    grower = Grower(data, settings, rows)
    top = grower.grow((most_leaves or math.inf) * settings.overgrow, first_split)
    if most_leaves and settings.overgrow > 1:
        keep_best(top, data, most_leaves)
    if most_leaves and top.children and data.chances is not None:
        top = look_ahead(grower, data, top, most_leaves, first_split is not None)
    pruner = Pruner(data, settings)
    if settings.pruning:
        pruner.collapse(top)
    if settings.pruning == "error":
        pruner.prune_on_estimates(top, rows)
    if held_out:
        pruner.prune_on_holdout(top, held_out)
    return top
