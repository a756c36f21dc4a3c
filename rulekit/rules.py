"""Rules, the rule book, and the flattening of a tree's paths into them."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
import pandas as pd

from rulekit import listing
from rulekit.conditions import Condition
from rulekit.counts import TRAIN, Counts, Sample, add_up, count_groups
from rulekit.describing import describe_target, read_weights
from rulekit.errors import RulekitError, suggestion
from rulekit.figures import figures_of
from rulekit.integrity import DEFAULT_ID, check_book, check_size
from rulekit.matching import Matcher
from rulekit.nodes import Tree
from rulekit.paths import Path, settle
from rulekit.provenance import Provenance, fingerprint
from rulekit.regions import overlapping_pairs
from rulekit.risk import Cutoffs, Decision, rule_risks, short
from rulekit.schema import Label, Schema
from rulekit.values import Floats, Indices
from rulekit.wording import describe_all, plain_reason

if TYPE_CHECKING:
    from rulekit.tree import C45Classifier

DEFAULT_REASON = "A value is blank, new or unreadable, so no rule can decide."
_UNSEEN_REASON = "No past loan was like this one."
_BAD_ONLY = ["decision", "bads", "bad_rate", "bad_rate_low", "bad_rate_high", "capture", "risk"]


@dataclass(frozen=True)
class Rule:
    """IF all `conditions` hold THEN `outcome`. With no bad label there is no decision or risk."""

    id: str
    conditions: tuple[Condition, ...]
    outcome: Label
    decision: Decision | None = None
    risk: float | None = None
    reason: str = ""


@dataclass(frozen=True, repr=False)
class RuleBook:
    """Rules that give every applicant one answer. Make one with `learn`, `from_tree` or `load`.

    `samples` holds the rules' counts on each table to which they were applied, by name.
    """

    schema: Schema
    rules: tuple[Rule, ...]
    default: Rule
    kind: Literal["tree"] = "tree"
    cutoffs: Cutoffs | None = None
    samples: Mapping[str, Sample] = field(default_factory=dict)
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
        origin = Provenance(settings, fingerprint([*(table[name] for name in table), labels]))
        schema = Schema(tree.columns_, target)
        return flatten(tuple(nodes), schema, table, target.read(labels), weights, origin)

    @property
    def all_rules(self) -> tuple[Rule, ...]:
        """The rules, and then the default."""
        return (*self.rules, self.default)

    @property
    def has_decisions(self) -> bool:
        return self.schema.target.bad is not None

    @property
    def used_columns(self) -> tuple[str, ...]:
        """The columns that a table needs for `apply`."""
        used = {each.column for rule in self.all_rules for each in rule.conditions}
        return tuple(column.name for column in self.schema.columns if column.name in used)

    def apply(self, table: pd.DataFrame) -> pd.DataFrame:
        """Decide every row: `rule`, `decision`, `risk`, `reason` and `note`, on the same index.

        A book with no bad label gives `outcome` in place of `decision` and `risk`.
        """
        matcher, positions = self._match(table)
        fields = ("decision", "risk") if self.has_decisions else ("outcome",)
        result = {}
        for name in ("id", *fields, "reason"):
            values = [getattr(rule, name) for rule in self.all_rules]
            has_text = any(isinstance(value, str) for value in values)
            column = np.array(values, object if has_text else None).take(positions)
            result["rule" if name == "id" else name] = column
        result["note"] = matcher.notes(self._conditions, positions == len(self.rules))
        return pd.DataFrame(
            {
                name: pd.Series(values, table.index, values.dtype, copy=False)
                for name, values in result.items()
            },
            copy=False,
        )

    def to_frame(self, sample: str = TRAIN) -> pd.DataFrame:
        """One row per rule, with its figures in one sample, and the default last."""
        if sample != TRAIN and sample not in self.samples:
            hint = suggestion(sample, self.samples)
            raise RulekitError(f'The book has no counts for a sample "{sample}". {hint}')
        frame = pd.DataFrame(
            {
                "rule": rule.id,
                "conditions": " AND ".join(describe_all(rule.conditions, self.schema)),
                "outcome": rule.outcome,
                "decision": rule.decision,
                **asdict(figures_of(self, rule, sample)),
                "risk": rule.risk,
                "reason": rule.reason,
            }
            for rule in self.all_rules
        )
        return frame if self.has_decisions else frame.drop(columns=_BAD_ONLY)

    def __str__(self) -> str:
        return listing.book_text(self)

    def __repr__(self) -> str:
        return f"<RuleBook: {len(self.rules)} {self.kind} rules for {self.schema.target.name!r}>"

    def _repr_html_(self) -> str:
        return self.to_frame().to_html(index=False, float_format="{:.3f}".format, na_rep="")

    @property
    def _conditions(self) -> list[tuple[Condition, ...]]:
        return [rule.conditions for rule in self.rules]

    @cached_property
    def _overlap(self) -> tuple[int, int] | None:
        return next(overlapping_pairs(self.schema, self._conditions), None)

    def _match(self, table: pd.DataFrame) -> tuple[Matcher, Indices]:
        if self._overlap:
            first, second = (self.rules[index].id for index in self._overlap)
            raise RulekitError(
                f"Rules {first} and {second} overlap, so some applicants would get two answers. "
                "Change one of them."
            )
        matcher = Matcher(self.schema, table, self._conditions)
        return matcher, matcher.only_match(self._conditions)


def count_sample(
    book: RuleBook, table: pd.DataFrame, outcomes: Indices, weights: Floats | None
) -> Sample:
    """Apply the book to rows with known outcomes, and count what each rule decides."""
    counts = _count(book.schema, book._match(table)[1], len(book.all_rules), outcomes, weights)
    return _sample(dict(zip((rule.id for rule in book.all_rules), counts, strict=True)), outcomes)


def flatten(
    tree: Tree,
    schema: Schema,
    table: pd.DataFrame,
    outcomes: Indices,
    weights: Floats | None,
    provenance: Provenance,
) -> RuleBook:
    """One rule per leaf. Its figures come from applying it to the rows, never from the leaf."""
    tree, paths = settle(tree, schema)
    check_size(len(paths))
    conditions = [tuple(path.conditions.values()) for path in paths]
    positions = Matcher(schema, table, conditions).only_match(conditions)
    *counts, unmatched = _count(schema, positions, len(paths) + 1, outcomes, weights)
    total = add_up([*counts, unmatched], len(schema.target.outcomes))
    cutoffs = None
    if schema.target.bad is None:
        rules, default = _by_majority(tree, paths, counts, total, schema)
        order = sorted(range(len(rules)), key=lambda index: -counts[index].weight)
    else:
        if not 0 < total.bads < total.weight:
            raise RulekitError("A book needs both good and bad rows with a weight above zero.")
        cutoffs = Cutoffs.starting_values(total.bad_rate)
        risks = rule_risks(tree, paths, counts, total, schema)
        rules, default = _by_risk(paths, counts, risks, total, schema, cutoffs)
        order = sorted(range(len(rules)), key=lambda index: -(rules[index].risk or 0))
    width = max(2, len(str(len(rules))))
    ids = {index: f"R{rank:0{width}}" for rank, index in enumerate(order, start=1)}
    rule_at = {path.leaf: ids[index] for index, path in enumerate(paths)}
    by_rule = {ids[index]: counts[index] for index in order} | {DEFAULT_ID: unmatched}
    return RuleBook(
        schema,
        tuple(replace(rules[index], id=ids[index]) for index in order),
        default,
        cutoffs=cutoffs,
        samples={TRAIN: _sample(by_rule, outcomes)},
        tree=tuple(replace(node, rule=rule_at.get(index)) for index, node in enumerate(tree)),
        provenance=provenance,
    )


def _by_risk(
    paths: list[Path],
    counts: list[Counts],
    risks: list[float],
    total: Counts,
    schema: Schema,
    cutoffs: Cutoffs,
) -> tuple[list[Rule], Rule]:
    rules = []
    for path, counted, risk in zip(paths, counts, risks, strict=True):
        decision = cutoffs.decide(risk)
        reason = plain_reason(path.conditions, path.effects, schema, decision != "approve")
        if decision == "approve" and not counted.weight:
            decision, reason = "refer", _UNSEEN_REASON
        outcome = schema.target.outcomes[decision != "approve"]
        rules.append(Rule("", tuple(path.conditions.values()), outcome, decision, risk, reason))
    bad = schema.target.outcomes[1]
    return rules, Rule(DEFAULT_ID, (), bad, "refer", short(total.bad_rate), DEFAULT_REASON)


def _by_majority(
    tree: Tree, paths: list[Path], counts: list[Counts], total: Counts, schema: Schema
) -> tuple[list[Rule], Rule]:
    outcomes = schema.target.outcomes
    rules = []
    for path, counted in zip(paths, counts, strict=True):
        conditions = tuple(path.conditions.values())
        outcome = outcomes[np.argmax(counted.mass if counted.weight else tree[path.leaf].weights)]
        rules.append(
            Rule("", conditions, outcome, reason="; ".join(describe_all(conditions, schema)))
        )
    return rules, Rule(DEFAULT_ID, (), outcomes[np.argmax(total.mass)], reason=DEFAULT_REASON)


def _count(
    schema: Schema, positions: Indices, n_rules: int, outcomes: Indices, weights: Floats | None
) -> list[Counts]:
    n_outcomes = len(schema.target.outcomes)
    return count_groups(
        positions, n_rules, outcomes, n_outcomes, weights, schema.weights_are_counts
    )


def _sample(by_rule: dict[str, Counts], outcomes: Indices) -> Sample:
    total = add_up(by_rule.values(), len(by_rule[DEFAULT_ID].rows))
    return Sample(total, by_rule, int(np.count_nonzero(outcomes < 0)))
