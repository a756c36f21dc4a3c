"""Every option of `learn`, and the presets that fill in those not given."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field

from rulekit._utils.language import Language
from rulekit._utils.validation import from_percent, validated
from rulekit._utils.values import spell
from rulekit.errors import RulekitError
from rulekit.learning.induction.settings import Positive, RowsOrShare, TreeSettings
from rulekit.risk import Policy
from rulekit.schema import Direction


def _one_or_many(value: Any) -> Any:
    return (value,) if np.isscalar(value) else value


def _from_percent(value: Any) -> Any:
    # One would be a count, so all of the columns is a hair under it.
    share = from_percent(value)
    return value if share is value else min(share, math.nextafter(1, 0))


Spelt = Annotated[str, BeforeValidator(lambda value: spell(value) if np.isscalar(value) else value)]
Names = Annotated[tuple[Spelt, ...], BeforeValidator(_one_or_many)]
Share = Annotated[float, BeforeValidator(_from_percent), Field(gt=0, lt=1)]
Codes = Annotated[tuple[float, ...], BeforeValidator(_one_or_many)]

_CREDIT_PRESET = {
    "categorical_split": "binary",
    "missing": "branch",
    "max_bins": 64,
    "max_rules": 20,
    "max_conditions": 5,
    "overgrow": 4,
}


@dataclass(frozen=True, kw_only=True)
class Settings(TreeSettings, Policy):
    """docs/settings.md describes each field."""

    target: Spelt | None = None
    bad: Spelt | Annotated[tuple[Spelt, ...], Field(min_length=1)] | None = None
    kind: Literal["tree", "list", "points"] = "tree"
    guide: Any = None
    guide_high: Literal["risky", "safe"] | None = None
    min_lift: Annotated[float, Field(gt=1)] | None = None
    max_declined: Share | None = None
    scale_score: Annotated[float, Field(ge=-1e5, le=1e5)] = 600
    scale_odds: Annotated[float, Field(gt=0, le=1e6)] = 50
    scale_double: Annotated[float, Field(ge=1, le=1000)] = 20
    preset: Literal["credit", "textbook"] = "credit"
    max_rules: Positive | None = None
    exclude: Names = ()
    keep: Names = ()
    protected: Names = ()
    fixed: Names = ()
    exposure: Spelt | None = None
    lang: Language = "en"
    purpose: str | None = None
    top: Annotated[float, BeforeValidator(_from_percent), Field(gt=0)] | None = None
    categorical: Names = ()
    ordered: Mapping[Spelt, Names] = field(default_factory=dict)
    special: Mapping[Spelt, Codes] = field(default_factory=dict)
    monotone: Mapping[Spelt, Direction] = field(default_factory=dict)
    labels: Mapping[Spelt, str] = field(default_factory=dict)
    units: Mapping[Spelt, str] = field(default_factory=dict)
    value_labels: Mapping[Spelt, Mapping[Spelt, str]] = field(default_factory=dict)
    first_split: Spelt | None = None
    weight: Spelt | None = None
    weights_are_counts: bool = False
    class_weight: Literal["balanced"] | Mapping[Spelt, Annotated[float, Field(gt=0)]] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    # None leaves it to the preset, which may need the number of rows.
    min_samples_leaf: Annotated[RowsOrShare, BeforeValidator(_from_percent)] | None = None  # type: ignore[assignment]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Check the options, and fill in the rest from the preset."""
        chosen = {
            name: value.item() if isinstance(value, np.generic) else value
            for name, value in options.items()
            if value is not None or name not in _COLLECTIONS
        }
        if "max_leaf_nodes" in chosen:
            leaves = chosen.pop("max_leaf_nodes")
            if chosen.setdefault("max_rules", leaves) != leaves:
                raise RulekitError("max_rules and max_leaf_nodes are one limit: give only one.")
        preset = _CREDIT_PRESET if chosen.get("preset", "credit") == "credit" else {}
        if chosen.get("kind") == "points":
            preset = _CREDIT_PRESET | {"max_conditions": 3}
        settings = validated(cls, preset | chosen)
        settings._refuse_contradictions()
        settings._refuse_strays(chosen)
        return replace(settings, max_leaf_nodes=settings.max_rules)

    def sized_for(self, total: float) -> Self:
        """With the preset's least leaf size for this many rows, unless one was given."""
        if self.min_samples_leaf is not None:
            return self
        floor = max(2, total / 100, min(20, total / 20)) if self.preset == "credit" else 2
        return replace(self, min_samples_leaf=math.ceil(floor - 1e-9))

    @property
    def insisted(self) -> set[str | None]:
        """Columns that are used even if they look like identifiers, or rank low."""
        return {*self.keep, *self.ordered, *self.monotone, self.first_split}

    def as_record(self) -> dict[str, Any]:
        """The settings in force, as plain data that `learn` takes back."""
        record = {each.name: _plain(getattr(self, each.name)) for each in fields(self)}
        del record["max_leaf_nodes"]
        if not isinstance(self.guide, str):
            del record["guide"]
        if self.kind != "points":
            del record["scale_score"], record["scale_odds"], record["scale_double"]
        if self.pruning != "error":
            del record["confidence_factor"], record["subtree_raising"]
        if self.pruning != "holdout":
            del record["pruning_share"]
        return {
            name: value
            for name, value in record.items()
            if value not in (None, [], {}) or name in _CREDIT_PRESET
        }

    def named_columns(self) -> dict[str, list[str]]:
        """The columns that each setting names."""
        named = {name: list(getattr(self, name)) for name in _COLLECTIONS}
        for name in ("special", "value_labels"):
            named[name] = [column for column in named[name] if column != "*"]
        for name in ("target", "weight", "first_split", "exposure"):
            named[name] = [column for column in [getattr(self, name)] if column is not None]
        named["guide"] = [self.guide] if self.guide_column else []
        return named

    @property
    def policy(self) -> Policy | None:
        policy = Policy(**{each.name: getattr(self, each.name) for each in fields(Policy)})
        return None if policy == Policy() else policy

    @property
    def kept_out(self) -> tuple[str, ...]:
        return (*self.exclude, *self.protected)

    @property
    def is_guided(self) -> bool:
        return self.guide is not None or self.kind == "points"

    @property
    def guide_column(self) -> str | None:
        return self.guide if isinstance(self.guide, str) and self.guide != "boosted" else None

    def _refuse_strays(self, chosen: Mapping[str, Any]) -> None:
        """Settings that would be ignored, or that lack what they need."""
        is_outside = self.guide is not None and not (
            isinstance(self.guide, str) and self.guide == "boosted"
        )
        if self.target is None and not is_outside:
            raise RulekitError(
                "Name the outcome column with target, or a score to explain with guide."
            )
        if (
            self.target
            and self.bad is None
            and (self.is_guided or self.min_lift or self.max_declined)
        ):
            raise RulekitError(
                "A guide, a points book and knock-out rules need a bad label: set bad."
            )
        if self.target is None and (self.top or self.min_lift or self.class_weight):
            raise RulekitError("top, min_lift and class_weight need outcomes: set target.")
        needs = {"guide_high": (is_outside, "a guide of your own")}
        needs |= dict.fromkeys(("min_lift", "max_declined"), (self.kind == "list", 'kind "list"'))
        needs |= dict.fromkeys(
            ("scale_score", "scale_odds", "scale_double"), (self.kind == "points", 'kind "points"')
        )
        for name in (
            "max_depth",
            "first_split",
            "pruning",
            "class_weight",
            "min_gain",
            "min_gain_ratio",
            "min_samples_split",
        ):
            needs[name] = (self.kind != "points", "a tree or a list")
        for name, (is_met, what) in needs.items():
            if chosen.get(name) and not is_met:
                raise RulekitError(f"{name} is only for {what}.")
        if self.kind == "points" and not (
            self.max_bins and self.missing == "branch" and (self.max_conditions or 9) <= 3
        ):
            raise RulekitError(
                'A points book needs max_bins, missing "branch", and at most 3 conditions.'
            )

    def _refuse_contradictions(self) -> None:
        named = self.named_columns()
        as_inputs = ("keep", "ordered", "special", "monotone", "first_split")
        clashes = [
            *(
                (first, second)
                for first in ("exclude", "protected", "target", "weight", "guide")
                for second in as_inputs
            ),
            ("target", "weight"),
            ("target", "guide"),
            ("target", "protected"),
            ("target", "exposure"),
            ("categorical", "special"),
            ("ordered", "special"),
        ]
        for first, second in clashes:
            if both := [name for name in named[first] if name in named[second]]:
                raise RulekitError(f'"{both[0]}" is named in both {first} and {second}. Drop one.')
        if self.monotone and self.bad is None and self.target:
            raise RulekitError("monotone keeps risk in order, so it needs a bad label: set bad.")
        if (self.policy or self.protected or self.exposure) and self.target and self.bad is None:
            raise RulekitError("Cut-offs, exposure and protected need a bad label: set bad.")
        if self.policy and (self.min_lift or self.max_declined):
            raise RulekitError(
                "A knock-out list has no cut-offs. Drop min_lift and max_declined, or the cut-offs."
            )
        if self.weights_are_counts and self.weight is None:
            raise RulekitError("weights_are_counts is set, but no weight column is named.")
        for name, levels in self.ordered.items():
            if len(set(levels)) < max(len(levels), 2):
                raise RulekitError(f'ordered must list two or more levels of "{name}", each once.')


_COLLECTIONS = (
    *("exclude", "protected", "fixed", "keep", "categorical", "ordered", "special"),
    *("monotone", "labels", "units", "value_labels"),
)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value] if isinstance(value, tuple) else value
