"""The settings of a tree: its criterion, its kinds of split and its limits."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

Criterion = Literal["gain_ratio", "gain", "gini"]
Positive = Annotated[int, Field(ge=1)]
RowsOrShare = Annotated[float, Field(gt=0)]

_BLANKS_TO_LEARN_FROM = 20


@dataclass(frozen=True, kw_only=True)
class TreeSettings:
    """How a tree is grown and pruned. The defaults are textbook C4.5.

    `rulekit.C45Classifier` documents each field. The methods turn limits that may be shares into
    weights, given the `total` weight of the training rows.
    """

    criterion: Criterion = "gain_ratio"
    categorical_split: Literal["multiway", "binary"] = "multiway"
    missing: Literal["fractional", "branch"] = "fractional"
    max_bins: Annotated[int, Field(ge=2, le=10_000)] | None = None
    max_depth: Positive | None = None
    max_leaf_nodes: Positive | None = None
    max_conditions: Positive | None = None
    min_samples_leaf: RowsOrShare = 2
    min_samples_split: RowsOrShare | None = None
    min_gain: Annotated[float, Field(ge=0)] = 0.0
    min_gain_ratio: Annotated[float, Field(ge=0)] = 0.0
    overgrow: Positive = 1
    pruning: Literal["collapse", "error", "holdout"] | None = None
    confidence_factor: Annotated[float, Field(gt=0, le=0.5)] = 0.25
    subtree_raising: bool = True
    pruning_share: Annotated[float, Field(gt=0, lt=1)] = 1 / 3

    def leaf_floor(self, total: float) -> float:
        """Return the least weight that a leaf may have."""
        return _as_weight(self.min_samples_leaf, total)

    def split_floor(self, total: float) -> float:
        """Return the least weight that a node needs in order to be split."""
        return _as_weight(self.min_samples_split or 0, total)

    def blanks_floor(self, total: float) -> float:
        """Return how many blanks a column needs in training for the tree to learn where they go."""
        return min(_BLANKS_TO_LEARN_FROM, self.leaf_floor(total))


def _as_weight(count_or_share: float, total: float) -> float:
    return count_or_share * total if count_or_share < 1 else count_or_share
