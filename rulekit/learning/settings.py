"""The settings of `learn` are checked together here, and a preset fills in those not given.

`rulekit.settings` declares each of them.
"""

import itertools
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import PlainValidator

from rulekit._utils.validation import validated
from rulekit.book.kinds import kind_named
from rulekit.book.shaping import ShapingStep
from rulekit.errors import RulekitError, warn
from rulekit.learning.loan_terms import Schedule, checked_schedule
from rulekit.learning.manual_bins import ManualBins, checked_bins
from rulekit.model.ages import Ages
from rulekit.model.risk import CutoffTarget
from rulekit.model.schema import Direction, word_code
from rulekit.settings import (
    _SCORED,
    BACKTEST_SETTINGS,
    JOB_SETTINGS,
    LEARN_SETTINGS,
    MATRIX_AXES,
    MATRIX_SETTINGS,
    RANKING_SETTINGS,
    LearnSettings,
    TreeSettings,
    WrittenRule,
)

_CREDIT_PRESET = {
    name: each.credit
    for name, each in LEARN_SETTINGS.items()
    if each.credit is not None and name != "max_leaf_nodes"  # which follows max_rules
}
_MOST_POINTS_CONDITIONS = 3
_SCORECARD_BINS = 60
_TAKE_PATTERNS = ("monotone", "blanks")
_NEED_BAD_LABEL = (
    *("policy", "good", "reasons", "protected", "exposure", "matrix_rows"),
    *(each.name for each in fields(CutoffTarget)),
)
_OF_MATRIX = {*MATRIX_SETTINGS, *MATRIX_AXES, "preset", "kind"}
# No column may be named in both settings of a pair.
_CLASHING_SETTINGS = (
    *itertools.product(
        ("exclude", "protected", "target", "weight", "guide", "loss_column", "today"),
        ("keep", "ordered", "special", "monotone", "bins", "first_split", *MATRIX_AXES),
    ),
    *itertools.combinations(MATRIX_AXES, 2),
    *itertools.product(("target",), ("weight", "guide", "protected", "exposure", "loss_column")),
    ("target", "group"),
    ("exposure", "loss_column"),
    ("categorical", "numeric"),
    ("ordered", "numeric"),
    ("categorical", "special"),
    ("ordered", "special"),
    *itertools.product(("open",), ("closed", "ordered", "exclude", "protected", "target")),
)


@dataclass(frozen=True, kw_only=True)
class Settings(LearnSettings, CutoffTarget):
    """The checked settings of `learn`. Any policy and reasons have been read from their files."""

    bins: Annotated[ManualBins, PlainValidator(checked_bins)] = field(default_factory=dict)
    terms: Annotated[Schedule, PlainValidator(checked_schedule)] = field(default_factory=dict)
    shaping: tuple[ShapingStep, ...] = ()

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        """Check the options that a user gave, and fill in the rest from the preset."""
        given = _given_options(options)
        if "max_leaf_nodes" in given:
            leaves = given.pop("max_leaf_nodes")
            if given.setdefault("max_rules", leaves) != leaves:
                raise RulekitError("`max_rules=` and `max_leaf_nodes=` are one limit: give one.")
        settings = validated(cls, _preset_for(given) | given)
        _refuse_contradictions(settings)
        _refuse_missing_outcomes(settings)
        if settings.ages.columns and not settings.mature:
            raise RulekitError("To leave young loans out by their age, give `mature=` too.")
        _refuse_unusable_in_matrix(settings, given)
        _refuse_unusable(settings, given)
        others = {"*": "auto" if settings.preset == "credit" else "none"}
        monotone = others | dict(settings.monotone)
        return replace(settings, max_leaf_nodes=settings.max_rules, monotone=monotone)  # type: ignore[arg-type]

    @classmethod
    def for_policy(cls, options: Mapping[str, Any]) -> Self:
        """Check the options of a back-test, which learns nothing, and so needs no outcome."""
        settings = validated(cls, _given_options(options))
        if not settings.policy:
            raise RulekitError("The policy has no rules.")
        if (settings.target is None) != (settings.bad is None):
            raise RulekitError("Give both `target=` and `bad=` or, to count only hits, neither.")
        _refuse_contradictions(settings)
        return settings

    def as_policy_record(self) -> dict[str, Any]:
        """Give, as `as_record` does, only the settings that a back-test has."""
        record = self.as_record()
        return {name: value for name, value in record.items() if name in BACKTEST_SETTINGS}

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
            unused.update(("scale_score", "scale_odds", "scale_double"))
        if self.matrix_axes:
            unused.update(LEARN_SETTINGS.keys() - _OF_MATRIX)
        unused.update(name for name, user in PRUNING_THAT_USES.items() if user != self.pruning)
        names = [setting.name for setting in fields(self) if setting.name not in unused]
        record = {name: as_plain_data(getattr(self, name)) for name in names}
        # A None that replaces a preset's value means "no limit", so it must be kept.
        return {
            name: value
            for name, value in record.items()
            if value not in (None, [], {}) or name in _CREDIT_PRESET
        }

    def uses(self, name: str) -> bool:
        """Tell whether this kind of book takes the setting."""
        kinds = LEARN_SETTINGS[name].kinds
        return not kinds or self.kind in kinds

    def named_columns(self) -> dict[str, list[str]]:
        """Give the columns that each setting names."""
        named = {}
        for name, declared in LEARN_SETTINGS.items():
            if declared.names_columns:
                value = getattr(self, name)
                named[name] = [value] if isinstance(value, str) else list(value or ())
        for name in ("special", "accepted_range", "value_labels"):
            named[name] = [column for column in named[name] if column != "*"]
        for name in _TAKE_PATTERNS:
            named[name] = [column for column in named[name] if "*" not in column]
        named["guide"] = [self.guide] if self.guide_column else []
        named["group"] = [self.group_column] if self.group_column else []
        return named

    def require_matches(self, columns: Collection[str]) -> None:
        """Refuse a pattern that matches none of the table's columns, as it must be mistyped."""
        for name in _TAKE_PATTERNS:
            for pattern in getattr(self, name):
                if not any(_matches(column, pattern) for column in columns):
                    message = f'`{name}=` has "{pattern}", which matches no column.'
                    near = [each for each in columns if _matches(each.lower(), pattern.lower())]
                    if near:
                        message += f' Letter case matters, as in "{near[0]}".'
                    raise RulekitError(message)

    def direction_of(self, name: str) -> Direction | None:
        """Give the direction that the user has set for a column, if any."""
        direction = _choice_for(name, self.monotone)
        return direction if direction in ("up", "down") else None  # type: ignore[return-value]

    def follows_trend(self, name: str) -> bool:
        return _choice_for(name, self.monotone) == "auto"

    def refers_blanks(self, name: str) -> bool:
        """Tell whether a policy rule is to refer the blanks. A matrix has cells for that."""
        return _choice_for(name, self.blanks) == "refer" and name not in self.matrix_axes

    def learns_blanks(self, name: str) -> bool:
        return _choice_for(name, self.blanks) == "learn"

    @property
    def matrix_axes(self) -> list[str]:
        """The columns of a matrix's rows, its columns and any segments. Other books have none."""
        return [name for axis in MATRIX_AXES if (name := getattr(self, axis))]

    def for_reading(self) -> dict[str, Any]:
        """Give the keywords with which `read_table` reads the columns as these settings mean."""
        return {
            "categorical": [*self.categorical, *self.ordered],
            "numeric": self.numeric,
            "special": self.special,
            "exclude": [name for name in self.kept_out if name not in self.derive],
        }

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
        described = (*self.ordered, *filter(self.direction_of, self.monotone), *self.bins)
        return {*self.keep, *described, *self.derive, self.first_split, *self.matrix_axes}

    @property
    def ages(self) -> Ages:
        return Ages.of(vars(self))

    @property
    def group_column(self) -> str | None:
        return None if self.group == "none" else self.group

    @property
    def not_inputs(self) -> set[str | None]:
        """The columns that have another role, and so describe no applicant."""
        roles = {self.target, self.weight, self.loss_column, self.guide_column, self.today}
        return roles | {self.months_on_book, self.booked_on}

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
        """Whether there is a guide on any table. A book with a score always has one."""
        return not _is_one_of(self.guide, None, "auto", "none") or kind_named(self.kind).has_score

    @property
    def has_own_guide(self) -> bool:
        """Whether the user brought a model or scores, and did not leave the guide to rulekit."""
        return not _is_one_of(self.guide, None, "auto", "none", "boosted")

    @property
    def guide_column(self) -> str | None:
        return self.guide if isinstance(self.guide, str) and self.has_own_guide else None


def _is_one_of(guide: object, *words: str | None) -> bool:
    """A guide may be an array, which cannot be compared with a word."""
    return isinstance(guide, str | None) and guide in words


def _matches(name: str, pattern: str) -> bool:
    return bool(re.fullmatch(".*".join(map(re.escape, pattern.split("*"))), name, re.DOTALL))


def _choice_for(name: str, choices: Mapping[str, str]) -> str | None:
    """Give what is set for a column by its own name, or else by the longest pattern for it."""
    patterns = sorted((each for each in choices if _matches(name, each)), key=len)
    return choices.get(name) or (choices[patterns[-1]] if patterns else None)


def _given_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Take numpy's numbers as Python's, and None as an empty list or mapping."""
    if misplaced := sorted(options.keys() & {*JOB_SETTINGS, "config"}):
        raise RulekitError(f"`{misplaced[0]}=` is not a setting here, but of `rulekit.build`.")
    may_be_empty = [name for name, each in LEARN_SETTINGS.items() if each.default in ((), {})]
    may_be_empty.append("guide")
    return {
        name: value.item() if isinstance(value, np.generic) else value
        for name, value in options.items()
        if value is not None or name not in may_be_empty
    }


def _preset_for(given: Mapping[str, Any]) -> dict[str, Any]:
    if given.get("matrix_rows"):
        return _CREDIT_PRESET | {"guide": "none"}
    if given.get("kind") == "points":
        return _CREDIT_PRESET | {"max_conditions": _MOST_POINTS_CONDITIONS}
    if given.get("kind") == "scorecard":
        return _CREDIT_PRESET | {"max_rules": _SCORECARD_BINS, "max_conditions": 1}
    return _CREDIT_PRESET if given.get("preset", "credit") == "credit" else {}


def _refuse_contradictions(settings: Settings) -> None:
    named = settings.named_columns()
    for first, second in _CLASHING_SETTINGS:
        if in_both := [column for column in named[first] if column in named[second]]:
            raise RulekitError(
                f'"{in_both[0]}" is named in both `{first}=` and `{second}=`. Drop one.'
            )
    if settings.target and settings.bad is None:
        for name in _NEED_BAD_LABEL:
            if getattr(settings, name) not in (None, (), {}):
                raise RulekitError(f"`{name}=` needs a bad label: set `bad=`.")
        for name in _TAKE_PATTERNS:
            if {"up", "down", "refer"} & set(getattr(settings, name).values()):
                raise RulekitError(f"`{name}=` needs a bad label: set `bad=`.")
    if settings.loss_column and settings.loss_rate:
        raise RulekitError("`loss_column=` and `loss_rate=` both say what a loan lost. Give one.")
    if (settings.loss_column or settings.loss_rate) and not (settings.exposure and settings.target):
        raise RulekitError("A loss needs outcomes and amounts: set `target=` and `exposure=`.")
    if settings.cutoff_target and settings.is_knockout_list:
        raise RulekitError(
            "A knock-out list has no cut-offs. Drop `min_lift=` and `max_declined=`, or the "
            "settings for cut-offs."
        )
    if settings.weights_are_counts and settings.weight is None:
        raise RulekitError("`weights_are_counts=` needs a weight column: set `weight=`.")
    for column, (low, high) in settings.accepted_range.items():
        if low is not None and high is not None and low > high:
            raise RulekitError(f'`accepted_range=` must give the lower limit of "{column}" first.')
    for column, levels in settings.ordered.items():
        if len(levels) < 2 or len(set(levels)) < len(levels):
            raise RulekitError(f'`ordered=` must list two or more levels of "{column}", each once.')


def _refuse_missing_outcomes(settings: Settings) -> None:
    if settings.target is None and not settings.has_own_guide:
        raise RulekitError(
            "Name the outcome column with `target=`, or a score to explain with `guide=`."
        )
    needs_bad_label = settings.is_guided or settings.is_knockout_list
    if settings.target and settings.bad is None and needs_bad_label:
        raise RulekitError(
            "A guide, a points book, a scorecard and knock-out rules need a bad label: set `bad=`."
        )
    for name in ("top", "min_lift", "class_weight"):
        if settings.target is None and getattr(settings, name):
            raise RulekitError(f"`{name}=` needs outcomes: set `target=`.")


def _refuse_unusable_in_matrix(settings: Settings, given: Mapping[str, Any]) -> None:
    if not settings.matrix_axes:
        return
    if not (settings.matrix_rows and settings.matrix_columns):
        raise RulekitError("A matrix needs both `matrix_rows=` and `matrix_columns=`.")
    if (settings.kind, settings.preset) != ("tree", "credit"):
        raise RulekitError("A matrix takes no other `kind=` or `preset=`.")
    for name, value in given.items():
        if name not in _OF_MATRIX and not _is_one_of(value, None, "none"):
            raise RulekitError(f"`{name}=` has no effect on a matrix, whose bands `bins=` sets.")
    if others := [name for name in settings.bins if name not in settings.matrix_axes]:
        raise RulekitError(f'`bins=` names "{others[0]}", which is no axis of the matrix.')


def _refuse_unusable(settings: Settings, given: Mapping[str, Any]) -> None:
    """Refuse the settings that this book would ignore, or could not be learned with."""
    if given.get("guide_high") and not settings.has_own_guide:
        raise RulekitError("`guide_high=` is only for a guide of your own.")
    for name, value in given.items():
        if not settings.uses(name) and value:
            kinds = " or ".join(f'`kind="{kind}"`' for kind in LEARN_SETTINGS[name].kinds)
            raise RulekitError(f"`{name}=` is only for {kinds}.")
    if settings.kind == "scorecard" and settings.has_own_guide:
        raise RulekitError(
            'A scorecard is fitted to the outcomes. To follow your guide, use `kind="points"`.'
        )
    if kind_named(settings.kind).has_score and _is_one_of(settings.guide, "none"):
        raise RulekitError(f'`kind="{settings.kind}"` needs a guide. Drop `guide="none"`.')
    is_binned = settings.max_bins and settings.missing == "branch"
    if kind_named(settings.kind).has_score and not is_binned:
        raise RulekitError(f'`kind="{settings.kind}"` needs `max_bins=` and `missing="branch"`.')
    has_long_rules = (settings.max_conditions or math.inf) > _MOST_POINTS_CONDITIONS
    if settings.kind == "points" and has_long_rules:
        raise RulekitError("A points rule has at most 3 conditions. Lower `max_conditions=`.")


def as_plain_data(value: Any, none: str | None = None) -> Any:
    """Give a setting's value as JSON or TOML can hold it, with `none` in place of each None."""
    if isinstance(value, WrittenRule | ShapingStep):
        return value.as_record()
    if isinstance(value, Mapping):
        return {key: as_plain_data(item, none) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return [as_plain_data(item, none) for item in value]
    return none if value is None else value


PRUNING_THAT_USES = {
    "confidence_factor": "error",
    "subtree_raising": "error",
    "pruning_share": "holdout",
}


def warn_of_idle_settings(settings: TreeSettings, given: Mapping[str, Any]) -> None:
    """Warn of each setting that the user has `given`, but that the others leave with no effect."""
    for name, value in given.items():
        if value is not None and (cause := _why_idle(name, settings)):
            warn(f"`{name}=` has no effect {cause}.")


def warn_of_settings_idle_in_ranking(given: Mapping[str, Any]) -> None:
    for name, value in given.items():
        if value is not None and name not in RANKING_SETTINGS:
            warn(f"`{name}=` has no effect on a ranking, which judges each column alone.")


def _why_idle(name: str, settings: TreeSettings) -> str | None:
    kind = settings.kind if isinstance(settings, LearnSettings) else "tree"
    if name in ("criterion", "categorical_split", "overgrow") and kind in _SCORED:
        return f'with `kind="{kind}"`, which grows no tree'
    if name == "max_conditions" and kind == "scorecard":
        return "in a scorecard, whose bins have one condition each"
    if name in PRUNING_THAT_USES and settings.pruning != PRUNING_THAT_USES[name]:
        return f'without `pruning="{PRUNING_THAT_USES[name]}"`'
    if name == "overgrow" and settings.overgrow > 1 and settings.max_leaf_nodes is None:
        limit = "max_rules" if isinstance(settings, LearnSettings) else "max_leaf_nodes"
        return f"without `{limit}=`"
    return None
