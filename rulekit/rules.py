"""Rules, the rule book, and the flattening of a tree's paths into them."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar, cast

import numpy as np
import pandas as pd

from rulekit._utils.formatting import listed
from rulekit._utils.language import Language, use_language
from rulekit._utils.values import Floats, Indices, is_spark, named_columns
from rulekit._utils.weights import read_weights
from rulekit.conditions import Condition
from rulekit.counts import TRAIN, Counts, Sample, add_up, count_groups
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.learning.infer_schema import describe_target
from rulekit.learning.paths import Path, settle
from rulekit.model.figures import figures_of, main_sample
from rulekit.model.integrity import DEFAULT_ID, check_book, check_size
from rulekit.model.regions import overlapping_pairs
from rulekit.nodes import Tree
from rulekit.profiles import Profile, profile_columns
from rulekit.provenance import Provenance, fingerprint
from rulekit.risk import (
    Cutoffs,
    Decision,
    guided_risks,
    in_order,
    portfolio_rate,
    short,
    tree_risks,
)
from rulekit.scale import Scale
from rulekit.schema import Label, Schema
from rulekit.scoring.adverse_reasons import reason_columns
from rulekit.scoring.deciding import as_frame, decide
from rulekit.scoring.matching import Matcher
from rulekit.text import listing
from rulekit.text.reasons import Effects, as_effects, default_reason, reworded

if TYPE_CHECKING:
    from rulekit.tree import C45Classifier

Frame = TypeVar("Frame")
Kind = Literal["tree", "list", "points"]

_BAD_ONLY = ["decision", "bads", "bad_rate", "bad_rate_low", "bad_rate_high", "capture", "risk"]


@dataclass(frozen=True)
class Rule:
    """IF all `conditions` hold THEN `outcome`. With no bad label there is no decision or risk.

    An override has no risk of its own, and a points rule has `points` in place of both. `effects`
    are how far each column moved the bad rate, from which the reason is worded. They are None if
    a person wrote the reason.
    """

    id: str
    conditions: tuple[Condition, ...]
    outcome: Label
    decision: Decision | None = None
    risk: float | None = None
    reason: str = ""
    points: int | None = field(default=None, kw_only=True)
    comment: str = field(default="", kw_only=True)
    effects: Effects | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Band(Rule):
    """The scores from `from_score` up to the next band's. The lowest band has no floor."""

    from_score: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True, repr=False)
class RuleBook:
    """Rules that give every applicant one answer. Make one with `learn`, `from_tree` or `load`.

    `overrides` are tried first, in order. Then, by `kind`, exactly one rule matches, or the first
    match wins, or the points of all matches add up to a score that falls in one of the `bands`.
    `samples` holds the counts on each table to which the book was applied, by name. `retired` ids
    belonged to deleted rules. `profiles` hold the spread of each used column, for `monitor`.
    """

    schema: Schema
    rules: tuple[Rule, ...]
    default: Rule
    _: KW_ONLY
    kind: Kind = "tree"
    overrides: tuple[Rule, ...] = ()
    bands: tuple[Band, ...] = ()
    scale: Scale | None = None
    cutoffs: Cutoffs | None = None
    signoff: Mapping[str, str] = field(default_factory=dict)
    retired: tuple[str, ...] = ()
    samples: Mapping[str, Sample] = field(default_factory=dict)
    profiles: Mapping[str, Profile] = field(default_factory=dict)
    lang: Language = "en"
    tree: Tree = ()
    provenance: Provenance = field(default_factory=Provenance)

    def __post_init__(self) -> None:
        check_book(self)

    @classmethod
    def from_tree(
        cls, tree: "C45Classifier", X: Any, y: Any, *, bad: object = None, sample_weight: Any = None
    ) -> "RuleBook":
        """Flatten a fitted classifier's paths into rules, and count them on X and y."""
        if not hasattr(tree, "nodes_"):
            raise RulekitError("from_tree needs a rulekit.C45Classifier that has been fitted.")
        table = tree._used_table(X)
        labels = (y if isinstance(y, pd.Series) else pd.Series(np.ravel(y))).reset_index(drop=True)
        weights = None
        if sample_weight is not None:
            weights = read_weights(pd.Series(np.asarray(sample_weight), name="sample_weight"))
        if len(labels) != len(table) or (weights is not None and len(weights) != len(table)):
            raise RulekitError(f"X has {len(table):,} rows, so y and any weights must have too.")
        classes = pd.Series(tree.classes_)
        target = describe_target("y" if labels.name is None else str(labels.name), classes, bad)
        by_outcome = np.eye(len(target.outcomes))[target.read(classes)]
        nodes = [replace(n, weights=tuple((n.weights @ by_outcome).tolist())) for n in tree.nodes_]
        settings = {
            name: value
            for name, value in tree.get_params().items()
            if isinstance(value, str | int | float)
        }
        outcomes, schema = target.read(labels), Schema(tree.columns_, target)
        used = [column for column in schema.columns if column.name in table]
        digest = fingerprint(used, named_columns(table), outcomes, weights)
        origin = Provenance(settings, digest, tuple(column.name for column in used))
        book = flatten(tuple(nodes), schema, table, outcomes, weights, origin)
        profiles = profile_columns(schema, book.used_columns, named_columns(table), weights)
        return replace(book, profiles=profiles)

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        """The overrides, the rules, any bands, and then the default."""
        return (*self.overrides, *self.rules, *self.bands, self.default)

    @property
    def deciders(self) -> tuple[Rule, ...]:
        """Those that can be an applicant's `rule`: all but points rules."""
        return (*self.overrides, *(self.bands or self.rules), self.default)

    @property
    def has_decisions(self) -> bool:
        return self.schema.target.bad is not None

    @property
    def has_bad_rates(self) -> bool:
        """False also for a book that follows a guide with no outcomes."""
        return self.has_decisions and self.schema.target.is_observed

    @property
    def awaiting_risk(self) -> tuple[str, ...]:
        """The edited rules whose risk is the portfolio's until they are counted."""
        counted = {name for sample in self.samples.values() for name in sample.by_rule}
        rules = self.rules if self.provenance.edited and self.has_decisions else ()
        return tuple(r.id for r in rules if r.risk == self.default.risk and r.id not in counted)

    @property
    def used_columns(self) -> tuple[str, ...]:
        """The columns that a table needs for `apply`."""
        used = {each.column for rule in self.all_rules for each in rule.conditions}
        columns = (*self.schema.columns, *self.schema.spare)
        return tuple(column.name for column in columns if column.name in used)

    @cached_property
    def main_sample(self) -> str:
        """The name of the sample whose figures are shown first."""
        return main_sample(self)

    @cached_property
    def overlap(self) -> tuple[str, str] | None:
        """Two rules of a tree book that one applicant could meet. Such a book cannot be applied."""
        if self.kind == "tree":
            for first, second in overlapping_pairs(self.schema, [r.conditions for r in self.rules]):
                return self.rules[first].id, self.rules[second].id
        return None

    def apply(self, table: Frame, *, reasons: bool = False, prefix: str = "") -> Frame:
        """Decide every row: `rule`, `decision`, `risk`, `reason` and `note`, on the same index.

        A points book adds `score`. A book with no bad label gives `outcome` in place of
        `decision` and `risk`. `reasons` adds `reason_1` to `reason_4`: the principal reasons of
        those not approved, the weightiest first. `prefix` goes before each of these names.

        A Spark DataFrame has no index, so it comes back with its own columns and then the
        answers, without `note`.
        """
        warn_of_uncounted_risks(self)
        if is_spark(table):
            from rulekit.scoring.sql.spark import apply_in_spark

            if reasons:
                raise RulekitError(
                    "In Spark there is `reason` only. For `reasons`, use mapInPandas."
                )
            return cast(Frame, apply_in_spark(self, table, prefix))
        answers = self._applied(cast(pd.DataFrame, table), reasons)
        return cast(Frame, answers.add_prefix(prefix) if prefix else answers)

    def _applied(self, table: pd.DataFrame, reasons: bool) -> pd.DataFrame:
        with use_language(self.lang):
            decided = decide(self, table)
            frame = as_frame(self, decided, table.index)
            return frame.assign(**reason_columns(self, table, decided)) if reasons else frame

    def to_frame(self, sample: str | None = None) -> pd.DataFrame:
        """One row per rule, with the default last, and its figures in training or in `sample`."""
        if sample not in (None, TRAIN) and sample not in self.samples:
            hint = suggestion(sample, self.samples)
            raise RulekitError(f'The book has no counts for a sample "{sample}". {hint}')
        with use_language(self.lang):
            words = {rule.id: listing.conditions_text(self, rule) for rule in self.all_rules}
        frame = pd.DataFrame(
            {
                "rule": rule.id,
                "conditions": words[rule.id],
                "points": rule.points,
                "outcome": rule.outcome,
                "decision": rule.decision,
                **asdict(figures_of(self, rule, sample)),
                "risk": math.nan if rule.risk is None else rule.risk,
                "reason": rule.reason,
            }
            for rule in self.all_rules
        )
        frame = frame.astype({"points": "Int64"}) if self.scale else frame.drop(columns="points")
        return frame if self.has_decisions else frame.drop(columns=_BAD_ONLY)

    def __str__(self) -> str:
        with use_language(self.lang):
            return listing.book_text(self)

    def __repr__(self) -> str:
        return f"<RuleBook: {len(self.rules)} {self.kind} rules for {self.schema.target.name!r}>"

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, float_format="{:.3f}".format, na_rep="")


def warn_of_uncounted_risks(book: RuleBook) -> None:
    if book.awaiting_risk:
        warn(
            f"The risk of {listed(book.awaiting_risk)} is only the portfolio's, until the "
            "edited rules are counted (`rulekit check --data`). Decisions are not affected."
        )


def flatten(
    tree: Tree,
    schema: Schema,
    table: pd.DataFrame,
    outcomes: Indices,
    weights: Floats | None,
    provenance: Provenance,
    chances: Floats | None = None,
) -> RuleBook:
    """One rule per leaf. Its figures come from applying it to the rows, never from the leaf.

    A guide's `chances` of going bad, by row, bear on the risks and on nothing that is counted.
    """
    tree, paths = settle(tree, schema)
    check_size(len(paths))
    conditions = [tuple(path.conditions.values()) for path in paths]
    positions = Matcher(schema, table, conditions).only_match(conditions)
    n_outcomes = schema.target.n_counted
    *counts, unmatched = count_groups(
        positions, len(paths) + 1, outcomes, n_outcomes, weights, schema.weights_are_counts
    )
    total = add_up([*counts, unmatched], n_outcomes)
    cutoffs = None
    if schema.target.bad is None:
        rules, default = _by_majority(tree, paths, counts, schema), default_rule(schema, total)
        order = sorted(range(len(rules)), key=lambda index: -counts[index].weight)
    else:
        portfolio = portfolio_rate(total, chances, weights)
        cutoffs = Cutoffs.starting_values(portfolio)
        if chances is None:
            risks = tree_risks(tree, paths, counts, total)
        else:
            risks = guided_risks(positions, chances, weights, counts, total)
        risks = in_order(risks, conditions, counts, total, schema)
        rules = _by_risk(paths, counts, risks, schema, cutoffs)
        default = default_rule(schema, total, portfolio)
        order = sorted(range(len(rules)), key=lambda index: -(rules[index].risk or 0))
    ids = dict(zip(order, rule_ids(len(rules)), strict=True))
    rule_at = {path.leaf: ids[index] for index, path in enumerate(paths)}
    by_rule = {ids[index]: counts[index] for index in order} | {DEFAULT_ID: unmatched}
    return RuleBook(
        schema,
        tuple(replace(rules[index], id=ids[index]) for index in order),
        default,
        cutoffs=cutoffs,
        samples={TRAIN: Sample(total, by_rule, int(np.count_nonzero(outcomes < 0)))},
        tree=tuple(replace(node, rule=rule_at.get(index)) for index, node in enumerate(tree)),
        provenance=provenance,
    )


def rule_ids(n_rules: int) -> list[str]:
    return [f"R{rank:0{max(2, len(str(n_rules)))}}" for rank in range(1, n_rules + 1)]


def default_rule(schema: Schema, total: Counts, portfolio: float = 0.0) -> Rule:
    outcomes = schema.target.outcomes
    if schema.target.bad is None:
        return Rule(
            DEFAULT_ID, (), outcomes[np.argmax(total.mass)], reason=default_reason(), effects=()
        )
    return Rule(
        DEFAULT_ID, (), outcomes[1], "refer", short(portfolio), default_reason(), effects=()
    )


def _by_risk(
    paths: list[Path], counts: list[Counts], risks: list[float], schema: Schema, cutoffs: Cutoffs
) -> list[Rule]:
    rules = []
    for path, counted, risk in zip(paths, counts, risks, strict=True):
        decision = cutoffs.for_rule(risk, counted)
        outcome = schema.target.outcomes[decision != "approve"]
        conditions, effects = tuple(path.conditions.values()), as_effects(path.effects)
        rule = Rule("", conditions, outcome, decision, risk, effects=effects)
        rules.append(reworded(rule, schema, cutoffs.approve))
    return rules


def _by_majority(tree: Tree, paths: list[Path], counts: list[Counts], schema: Schema) -> list[Rule]:
    rules = []
    for path, counted in zip(paths, counts, strict=True):
        mass = counted.mass if counted.weight else tree[path.leaf].weights
        outcome = schema.target.outcomes[np.argmax(mass)]
        rule = Rule("", tuple(path.conditions.values()), outcome, effects=())
        rules.append(reworded(rule, schema))
    return rules
