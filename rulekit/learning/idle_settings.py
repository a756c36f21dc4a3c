"""Warns of each setting that was given but has no effect, because of the others."""

from collections.abc import Iterable, Mapping
from dataclasses import fields
from typing import Any

from rulekit.book.kinds import kind_named
from rulekit.errors import warn
from rulekit.induction.settings import TreeSettings
from rulekit.learning.settings import Settings
from rulekit.model.risk import CutoffTarget

_NOT_FOR_POINTS = ("criterion", "categorical_split", "overgrow")
_PRUNING_THAT_USES = {
    "confidence_factor": "error",
    "subtree_raising": "error",
    "pruning_share": "holdout",
}
# These bear on a ranking too: on which levels are pooled, and on the search for leaks.
_TREE_SETTINGS_OF_RANKING = ("min_samples_leaf", "max_bins", "missing")
_NOT_FOR_RANKING = {
    *(each.name for each in fields(TreeSettings) if each.name not in _TREE_SETTINGS_OF_RANKING),
    *(each.name for each in fields(CutoffTarget)),
    *("kind", "max_rules", "min_lift", "max_declined", "top", "class_weight", "guide_high"),
    *("scale_score", "scale_odds", "scale_double", "fixed", "purpose", "seed"),
    *("exposure", "loss_rate", "shaping"),
}


def warn_of_idle_settings(settings: TreeSettings, given: Mapping[str, Any]) -> None:
    """`given` has the settings that the user chose, as opposed to those left at a default."""
    for name in _chosen(given):
        if cause := _why_idle(name, settings):
            warn(f"{name} has no effect {cause}.")


def warn_of_settings_idle_in_ranking(given: Mapping[str, Any]) -> None:
    for name in _chosen(given):
        if name in _NOT_FOR_RANKING:
            warn(f"{name} has no effect on a ranking, which judges each column alone.")


def _chosen(given: Mapping[str, Any]) -> Iterable[str]:
    return (name for name, value in given.items() if value is not None)


def _why_idle(name: str, settings: TreeSettings) -> str | None:
    kind = settings.kind if isinstance(settings, Settings) else "tree"
    if name in _NOT_FOR_POINTS and kind_named(kind).has_score:
        return f'with kind "{kind}", which grows no tree'
    if name == "max_conditions" and kind_named(kind).has_bins:
        return "in a scorecard, whose bins have one condition each"
    if name in _PRUNING_THAT_USES and settings.pruning != _PRUNING_THAT_USES[name]:
        return f'unless pruning is "{_PRUNING_THAT_USES[name]}"'
    if name == "overgrow" and settings.overgrow > 1 and settings.max_leaf_nodes is None:
        limit = "max_rules" if isinstance(settings, Settings) else "max_leaf_nodes"
        return f"without {limit}"
    return None
