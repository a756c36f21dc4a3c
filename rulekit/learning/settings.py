"""The settings of `learn` are checked here, and a preset fills in those that were not given."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, field, fields, replace
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, PlainValidator

from rulekit._utils.language import Language
from rulekit._utils.validation import Codes, Names, Text, from_percent, validated
from rulekit.book.data import Kind
from rulekit.book.kinds import kind_named
from rulekit.book.shaping import ShapingStep
from rulekit.errors import RulekitError
from rulekit.induction.settings import Positive, RowsOrShare, TreeSettings
from rulekit.io.policy_files import WrittenRule, read_policy, with_column_settings
from rulekit.io.reason_files import Reasons, read_reasons
from rulekit.learning.loan_terms import Schedule, checked_schedule
from rulekit.learning.manual_bins import ManualBins, checked_bins
from rulekit.model.risk import CutoffTarget
from rulekit.model.schema import NO_LIMITS, Direction, Limits, word_code


def _share_from_percent(value: Any) -> Any:
    """The number 1 would mean a count of one, so "100%" becomes the float just under it."""
    share = from_percent(value)
    return value if share is value else min(share, math.nextafter(1, 0))


def _as_limits(value: Any) -> Any:
    """Take "none" for None, which may stand for one limit or for both."""
    ends = value if isinstance(value, list | tuple) else [value]
    limits = [None if end in (None, "none", math.inf, -math.inf) else end for end in ends]
    return NO_LIMITS if limits == [None] else list(map(from_percent, limits))


Share = Annotated[float, BeforeValidator(_share_from_percent), Field(gt=0, lt=1)]

_CREDIT_PRESET = {
    "categorical_split": "binary",
    "missing": "branch",
    "max_bins": 64,
    "max_rules": 20,
    "max_conditions": 5,
    "overgrow": 4,
}
_MOST_POINTS_CONDITIONS = 3
_SCORECARD_BINS = 60

# These settings hold any number of columns, as a list or as the keys of a mapping.
_MANY_COLUMNS = (
    "exclude",
    "protected",
    "fixed",
    "keep",
    "categorical",
    "numeric",
    "open",
    "closed",
    "ordered",
    "special",
    "accepted_range",
    "monotone",
    "bins",
    "labels",
    "units",
    "value_labels",
)
_BACKTEST_SETTINGS = (
    *("target", "bad", "good", "policy", "derive", "exposure", "categorical", "numeric"),
    *("ordered", "special", "weight", "weights_are_counts", "lang", "loss_column", "loss_rate"),
    "accepted_range",
)
_ONE_COLUMN = ("target", "weight", "first_split", "exposure", "loss_column")
# No column may be named in both settings of a pair.
_CLASHING_SETTINGS = (
    *itertools.product(
        ("exclude", "protected", "target", "weight", "guide", "loss_column"),
        ("keep", "ordered", "special", "monotone", "bins", "first_split"),
    ),
    *itertools.product(("target",), ("weight", "guide", "protected", "exposure", "loss_column")),
    ("target", "group"),
    ("exposure", "loss_column"),
    ("categorical", "numeric"),
    ("ordered", "numeric"),
    ("categorical", "special"),
    ("ordered", "special"),
    *itertools.product(("open",), ("closed", "ordered", "exclude", "protected", "target")),
)
_SCALE_SETTINGS = ("scale_score", "scale_odds", "scale_double")
_TREE_SETTINGS = (
    "max_depth",
    "first_split",
    "pruning",
    "class_weight",
    "min_gain",
    "min_gain_ratio",
    "min_samples_split",
)
# Each row has some settings, the kinds of book that use them, and those kinds in words.
_SETTINGS_OF_KINDS: tuple[tuple[tuple[str, ...], tuple[Kind, ...], str], ...] = (
    (("min_lift", "max_declined"), ("list",), 'kind "list"'),
    (_SCALE_SETTINGS, ("points", "scorecard"), 'kind "points" or "scorecard"'),
    (("shaping",), ("tree",), 'kind "tree"'),
    (_TREE_SETTINGS, ("tree", "list"), "a tree or a list"),
)


@dataclass(frozen=True, kw_only=True)
class Settings(TreeSettings, CutoffTarget):
    """The docstring of `learn` describes each field. book.json records them in this order."""

    target: Text | None = None
    bad: Text | Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    good: Text | Annotated[tuple[Text, ...], Field(min_length=1)] | None = None
    policy: tuple[WrittenRule, ...] = ()
    derive: Mapping[Text, str] = field(default_factory=dict)
    kind: Kind = "tree"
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
    exposure: Text | None = None
    loss_column: Text | None = None
    loss_rate: Annotated[float, BeforeValidator(from_percent), Field(gt=0, le=1)] | None = None
    lang: Language = "en"
    purpose: str | None = None
    top: Annotated[float, BeforeValidator(_share_from_percent), Field(gt=0)] | None = None
    categorical: Names = ()
    numeric: Names = ()
    open: Names = ()
    closed: Names = ()
    ordered: Mapping[Text, Names] = field(default_factory=dict)
    special: Mapping[Text, Codes] = field(default_factory=dict)
    accepted_range: Mapping[Text, Annotated[Limits, BeforeValidator(_as_limits)]] = field(
        default_factory=dict
    )
    monotone: Mapping[Text, Direction] = field(default_factory=dict)
    bins: Annotated[ManualBins, PlainValidator(checked_bins)] = field(default_factory=dict)
    labels: Mapping[Text, str] = field(default_factory=dict)
    units: Mapping[Text, str] = field(default_factory=dict)
    value_labels: Mapping[Text, Mapping[Text, str]] = field(default_factory=dict)
    first_split: Text | None = None
    group: Text | None = None
    weight: Text | None = None
    weights_are_counts: bool = False
    class_weight: Literal["balanced"] | Mapping[Text, Annotated[float, Field(gt=0)]] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    reasons: Annotated[Reasons, PlainValidator(read_reasons)] = field(default_factory=dict)
    terms: Annotated[Schedule, PlainValidator(checked_schedule)] = field(default_factory=dict)
    shaping: tuple[ShapingStep, ...] = ()
    # None leaves it to the preset, which needs the number of rows.
    min_samples_leaf: Annotated[RowsOrShare, BeforeValidator(_share_from_percent)] | None = None  # type: ignore[assignment]

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Check the options that a user gave, and fill in the rest from the preset."""
        given = _given_options(options)
        if "max_leaf_nodes" in given:
            leaves = given.pop("max_leaf_nodes")
            if given.setdefault("max_rules", leaves) != leaves:
                raise RulekitError("max_rules and max_leaf_nodes are one limit: give only one.")
        settings = validated(cls, _preset_for(given) | given)
        _refuse_contradictions(settings)
        _refuse_missing_outcomes(settings)
        _refuse_unusable(settings, given)
        return replace(settings, max_leaf_nodes=settings.max_rules)

    @classmethod
    def for_policy(cls, options: Mapping[str, Any]) -> Self:
        """Check the options of a back-test, which learns nothing, and so needs no outcome."""
        settings = validated(cls, _given_options(options))
        if not settings.policy:
            raise RulekitError("The policy has no rules.")
        if (settings.target is None) != (settings.bad is None):
            raise RulekitError("Give both target and bad or, to count only the hits, neither.")
        _refuse_contradictions(settings)
        return settings

    def as_policy_record(self) -> dict[str, Any]:
        """Give, as `as_record` does, only the settings that a back-test has."""
        return {
            name: value for name, value in self.as_record().items() if name in _BACKTEST_SETTINGS
        }

    def sized_for(self, total: float) -> Self:
        """Fill in the preset's least leaf size for this many rows, unless one was given."""
        if self.min_samples_leaf is not None:
            return self
        floor = max(2, total / 100, min(20, total / 20)) if self.preset == "credit" else 2
        return replace(self, min_samples_leaf=math.ceil(floor - 1e-9))

    def as_record(self) -> dict[str, Any]:
        """Give the settings that are in force, as plain data that `learn` takes back."""
        unused = {"max_leaf_nodes"}
        if not isinstance(self.guide, str):
            unused.add("guide")
        if not self.uses("scale_score"):
            unused.update(_SCALE_SETTINGS)
        if self.pruning != "error":
            unused.update(("confidence_factor", "subtree_raising"))
        if self.pruning != "holdout":
            unused.add("pruning_share")
        names = [setting.name for setting in fields(self) if setting.name not in unused]
        record = {name: _as_plain_data(getattr(self, name)) for name in names}
        # A None that replaces a preset's value means "no limit", so it must be kept.
        return {
            name: value
            for name, value in record.items()
            if value not in (None, [], {}) or name in _CREDIT_PRESET
        }

    def uses(self, name: str) -> bool:
        """Tell whether this kind of book takes the setting."""
        return all(self.kind in kinds for names, kinds, _ in _SETTINGS_OF_KINDS if name in names)

    def named_columns(self) -> dict[str, list[str]]:
        """Give the columns that each setting names."""
        named = {name: list(getattr(self, name)) for name in _MANY_COLUMNS}
        for name in ("special", "accepted_range", "value_labels"):
            named[name] = [column for column in named[name] if column != "*"]
        for name in _ONE_COLUMN:
            column = getattr(self, name)
            named[name] = [] if column is None else [column]
        named["guide"] = [self.guide] if self.guide_column else []
        named["group"] = [self.group_column] if self.group_column else []
        return named

    def codes_of(self, name: str) -> tuple[float, ...]:
        """Give the special codes that are set for a column, and those that stand for its words."""
        given = self._special_of(name)
        return tuple(sorted(word_code(each) if isinstance(each, str) else each for each in given))

    def words_of(self, name: str) -> tuple[tuple[str, float], ...]:
        words = sorted(each for each in self._special_of(name) if isinstance(each, str))
        return tuple((word, word_code(word)) for word in words)

    def _special_of(self, name: str) -> set[float | str]:
        return {*self.special.get("*", ()), *self.special.get(name, ())}

    @property
    def always_kept(self) -> set[str | None]:
        """The columns that are used even if they look like identifiers, or rank low."""
        described = (*self.ordered, *self.monotone, *self.bins, *self.derive)
        return {*self.keep, *described, self.first_split}

    @property
    def group_column(self) -> str | None:
        return None if self.group == "none" else self.group

    @property
    def kept_out(self) -> tuple[str, ...]:
        return (*self.exclude, *self.protected)

    @property
    def cutoff_target(self) -> CutoffTarget | None:
        policy = CutoffTarget(
            **{setting.name: getattr(self, setting.name) for setting in fields(CutoffTarget)}
        )
        return None if policy == CutoffTarget() else policy

    @property
    def is_knockout_list(self) -> bool:
        return bool(self.min_lift or self.max_declined)

    @property
    def is_guided(self) -> bool:
        """A book with a score always has a guide: the boosted model, unless one is given."""
        return self.guide is not None or kind_named(self.kind).has_score

    @property
    def has_own_guide(self) -> bool:
        """Whether the user brought a model or scores, and did not leave the guide to rulekit."""
        is_boosted = isinstance(self.guide, str) and self.guide == "boosted"
        return self.guide is not None and not is_boosted

    @property
    def guide_column(self) -> str | None:
        return self.guide if isinstance(self.guide, str) and self.has_own_guide else None


def default_settings() -> dict[str, Any]:
    """Give the value of each setting when only the outcome is named."""
    defaults = {
        setting.name: None if setting.default is MISSING else setting.default
        for setting in fields(Settings)
    }
    return defaults | _CREDIT_PRESET | {"max_leaf_nodes": _CREDIT_PRESET["max_rules"]}


def _given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Drop the options that are empty, and read a policy, with its settings for columns."""
    given = {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in options.items()
        if value is not None or name not in (*_MANY_COLUMNS, "policy", "derive", "shaping", "terms")
    }
    if "policy" in given:
        given["policy"], carried = read_policy(given["policy"])
        given = with_column_settings(given, carried)
    return given


def _preset_for(given: Mapping[str, Any]) -> dict[str, Any]:
    if given.get("kind") == "points":
        return _CREDIT_PRESET | {"max_conditions": _MOST_POINTS_CONDITIONS}
    if given.get("kind") == "scorecard":
        return _CREDIT_PRESET | {"max_rules": _SCORECARD_BINS, "max_conditions": 1}
    return _CREDIT_PRESET if given.get("preset", "credit") == "credit" else {}


def _refuse_contradictions(settings: Settings) -> None:
    named = settings.named_columns()
    for first, second in _CLASHING_SETTINGS:
        if in_both := [column for column in named[first] if column in named[second]]:
            raise RulekitError(f'"{in_both[0]}" is named in both {first} and {second}. Drop one.')
    if settings.target and settings.bad is None:
        if settings.policy or settings.good is not None:
            raise RulekitError("policy and good need a bad label: set bad.")
        if settings.reasons:
            raise RulekitError("Reason codes explain decisions, so they need a bad label: set bad.")
        if settings.monotone:
            raise RulekitError("monotone keeps risk in order, so it needs a bad label: set bad.")
        if settings.cutoff_target or settings.protected or settings.exposure:
            raise RulekitError("Cut-offs, exposure and protected need a bad label: set bad.")
    if settings.loss_column and settings.loss_rate:
        raise RulekitError("loss_column and loss_rate both say what a bad loan lost. Give one.")
    if (settings.loss_column or settings.loss_rate) and not (settings.exposure and settings.target):
        raise RulekitError("A loss needs the outcomes and the amounts: set target and exposure.")
    if settings.cutoff_target and settings.is_knockout_list:
        raise RulekitError(
            "A knock-out list has no cut-offs. Drop min_lift and max_declined, or the cut-offs."
        )
    if settings.weights_are_counts and settings.weight is None:
        raise RulekitError("weights_are_counts is set, but no weight column is named.")
    for column, (low, high) in settings.accepted_range.items():
        if low is not None and high is not None and low > high:
            raise RulekitError(f'accepted_range must give the lower limit of "{column}" first.')
    for column, levels in settings.ordered.items():
        if len(levels) < 2 or len(set(levels)) < len(levels):
            raise RulekitError(f'ordered must list two or more levels of "{column}", each once.')


def _refuse_missing_outcomes(settings: Settings) -> None:
    if settings.target is None and not settings.has_own_guide:
        raise RulekitError("Name the outcome column with target, or a score to explain with guide.")
    needs_bad_label = settings.is_guided or settings.is_knockout_list
    if settings.target and settings.bad is None and needs_bad_label:
        raise RulekitError(
            "A guide, a points book, a scorecard and knock-out rules need a bad label: set bad."
        )
    if settings.target is None and (settings.top or settings.min_lift or settings.class_weight):
        raise RulekitError("top, min_lift and class_weight need outcomes: set target.")


def _refuse_unusable(settings: Settings, given: Mapping[str, Any]) -> None:
    """Refuse the settings that this book would ignore, or could not be learned with."""
    if given.get("guide_high") and not settings.has_own_guide:
        raise RulekitError("guide_high is only for a guide of your own.")
    for names, kinds, words in _SETTINGS_OF_KINDS:
        for name in names:
            if given.get(name) and settings.kind not in kinds:
                raise RulekitError(f"{name} is only for {words}.")
    if settings.kind == "scorecard":
        if settings.has_own_guide:
            raise RulekitError(
                'A scorecard is fitted to the outcomes. To follow your guide, use kind "points".'
            )
        if not (settings.max_bins and settings.missing == "branch"):
            raise RulekitError('A scorecard needs max_bins, and missing "branch".')
    if settings.kind == "points":
        has_short_rules = (settings.max_conditions or math.inf) <= _MOST_POINTS_CONDITIONS
        if not (settings.max_bins and settings.missing == "branch" and has_short_rules):
            raise RulekitError(
                'A points book needs max_bins, missing "branch", and at most 3 conditions.'
            )


def _as_plain_data(value: Any) -> Any:
    if isinstance(value, WrittenRule | ShapingStep):
        return value.as_record()
    if isinstance(value, Mapping):
        return {key: _as_plain_data(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_as_plain_data(item) for item in value]
    return value
