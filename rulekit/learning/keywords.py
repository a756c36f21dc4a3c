"""The keywords of `learn` are typed here, for type checkers and editors."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypedDict

Columns = str | Iterable[str] | None
Share = float | str | None  # such as 0.7 or "70%"
Bounds = Share | Mapping[str, Any] | Iterable[float | str]  # also "same", or {"term": "same"}


class LearnOptions(TypedDict, total=False):
    """The settings of `learn` as users may give them.

    A type checker cannot derive this list from `rulekit.settings`. A test keeps the two in step.
    """

    good: object
    mature: int | None
    months_on_book: str | None
    booked_on: str | None
    as_of: object
    policy: object
    derive: Mapping[str, str] | None
    exclude: Columns
    protected: Columns
    fixed: Columns
    keep: Columns
    top: Share
    categorical: Columns
    numeric: Columns
    open: Columns
    closed: Columns
    ordered: Mapping[str, Iterable[object]] | None
    special: Mapping[str, float | str | Iterable[float | str]] | None
    accepted_range: Mapping[str, Iterable[float | None] | None] | None
    monotone: Literal["auto", "none"] | Mapping[str, str] | None
    blanks: Literal["learn", "refer"] | Mapping[str, str] | None
    bins: Mapping[str, Iterable[object]] | None
    labels: Mapping[str, str] | None
    units: Mapping[str, str] | None
    value_labels: Mapping[str, Mapping[Any, str]] | None
    group: str | None
    weight: str | None
    weights_are_counts: bool
    class_weight: Literal["balanced"] | Mapping[Any, float] | None
    lang: Literal["en", "zh"]
    purpose: str | None
    seed: int

    kind: Literal["tree", "list", "points", "scorecard"]
    guide: object
    guide_high: Literal["risky", "safe"] | None
    min_lift: float | None
    max_declined: Share
    scale_score: float
    scale_odds: float
    scale_double: float
    matrix_rows: str | None
    matrix_columns: str | None
    matrix_by: str | None

    approval_rate: Share
    min_approval_rate: Bounds
    max_bad_rate: Bounds
    max_refer_rate: Bounds
    min_lent: Bounds
    refer_rate: Share
    gain: Share
    loss: Share
    exposure: str | None
    today: str | None
    loss_column: str | None
    loss_rate: Share
    reasons: object
    terms: Mapping[str, Mapping[Any, Any]] | None

    preset: Literal["credit", "textbook"]
    max_rules: int | None
    max_leaf_nodes: int | None
    max_conditions: int | None
    max_depth: int | None
    min_samples_leaf: Share
    min_samples_split: float | None
    min_gain: float
    min_gain_ratio: float
    criterion: Literal["gain_ratio", "gain", "gini"]
    categorical_split: Literal["binary", "multiway"]
    missing: Literal["branch", "fractional"]
    max_bins: int | None
    overgrow: int
    first_split: str | None
    shaping: Iterable[Mapping[str, Any]] | None
    pruning: Literal["collapse", "error", "holdout"] | None
    confidence_factor: float
    subtree_raising: bool
    pruning_share: float
