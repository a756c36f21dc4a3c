"""This module defines a rule, and converts a tree into if-then rules, one for each path.

`tree_to_rules` is the converter. It completes the tree, so that every known value has one path,
merges each path's conditions, has the rules counted on the training rows, and gives each rule its
risk, decision and id. Coverage and confidence follow from those counts: see `book/figures.py`.
A `RuleBook` holds the rules, and applies them: see `scoring/rule_book.py`.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from rulekit._utils.pickled_names import finder_for
from rulekit._utils.values import Floats, Indices
from rulekit.model.conditions import Condition, Interval, Levels, merge
from rulekit.model.counts import Counts, Sample, add_up, ratio
from rulekit.model.loan_terms import NO_TERMS, CheckedTerms
from rulekit.model.nodes import Node, Tree, linked
from rulekit.model.risk import DECISIONS, Cutoffs
from rulekit.model.risk_estimates import enforce_monotonic, guided_risks, portfolio_rate, tree_risks
from rulekit.model.schema import Column, Decision, Label, Schema

if not TYPE_CHECKING:
    __getattr__ = finder_for(__name__)

Side = tuple[Condition, ...]  # conditions that are joined by AND
Effects = tuple[tuple[str, float], ...]

DEFAULT_ID = "DEFAULT"

# A longer list of levels is stated by what it leaves out, if that is shorter.
_SHORT_LIST = 4


@dataclass(frozen=True)
class Rule:
    """IF all `conditions` hold THEN `outcome`. With no bad label there is no decision or risk.

    A points rule has `points` in place of a decision and a risk. `effects` say how far each column
    moved the bad rate, and the reason is worded from them. They are None if a person wrote it.

    An override may have `alternatives`, each of which follows an OR. It is then true if any of its
    `sides` is, and otherwise unknown if any is unknown. If it has no `risk`, its book gives it one.

    A rule is `pinned` if its decision was set by a step of shaping, which later steps respect.
    `terms` are what an applicant is given with the decision, such as {"limit": 5000}.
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
    alternatives: tuple[Side, ...] = field(default=(), kw_only=True)
    pinned: bool = field(default=False, kw_only=True)
    terms: CheckedTerms = field(default=NO_TERMS, kw_only=True)

    @property
    def sides(self) -> tuple[Side, ...]:
        return (self.conditions, *self.alternatives)

    @property
    def all_conditions(self) -> Side:
        return tuple(condition for side in self.sides for condition in side)

    @property
    def severity(self) -> int:
        """The position of the rule's decision in `DECISIONS`. A rule with none refers."""
        return DECISIONS.index(self.decision or "refer")

    def is_held(self, schema: Schema) -> bool:
        """Tell whether the rule takes only blanks that the book has not learned.

        Cut-offs leave the decision of such a rule as it is.
        """
        blanks = (each.column for each in self.conditions if each.is_only_blanks)
        return self.decision is not None and any(not schema[name].knows_blanks for name in blanks)

    def one_per_side(self) -> tuple[Self, ...]:
        """Give a copy of the rule for each of its sides, with that side's conditions alone."""
        if not self.alternatives:
            return (self,)
        return tuple(replace(self, conditions=side, alternatives=()) for side in self.sides)


@dataclass(frozen=True)
class Band(Rule):
    """A band decides the scores from `from_score` up to the next band. The lowest has no floor."""

    from_score: int | None = field(default=None, kw_only=True)


@dataclass(frozen=True)
class Path:
    """The way from the root to the node `leaf`.

    For each column on the way it has the merged condition, and how far it moved the bad rate.
    """

    leaf: int
    conditions: dict[str, Condition]
    effects: dict[str, float]

    @property
    def side(self) -> Side:
        return tuple(self.conditions.values())


class RuleCounts(NamedTuple):
    """The counts of each rule, and last of the rows that none takes.

    With a guide, `expected_bads` has the sum of its chances of going bad for each of the same.
    """

    counts: list[Counts]
    no_outcome: int
    expected_bads: Floats | None


class FlatTree(NamedTuple):
    """A tree's rules, which are not yet in words. The leaves of `tree` name them by id.

    `portfolio` is the risk of all the rows. It is None if no label is bad.
    """

    rules: tuple[Rule, ...]
    tree: Tree
    train: Sample
    portfolio: float | None


def tree_to_rules(
    tree: Tree,
    schema: Schema,
    count: Callable[[list[Side]], RuleCounts],
    within_intervals: bool = False,
) -> FlatTree:
    """Make one rule for each leaf, the riskiest first or, with no bad label, the largest.

    `count` applies the rules' conditions to the training rows, wherever those are. No figure is
    copied from the nodes, which may hold fractions of rows. `within_intervals` keeps each risk
    in the 95% interval of its rule's own bad rate.
    """
    tree, paths = complete_tree(tree, schema)
    counted = count([path.side for path in paths])
    *counts, unmatched = counted.counts
    total = add_up(counted.counts)

    if schema.target.bad is None:
        portfolio = None
        rules = _majority_rules(tree, paths, counts, schema)
        order = sorted(range(len(rules)), key=lambda index: -counts[index].weight)
    else:
        portfolio, risks = _risks(tree, paths, counted, schema, within_intervals)
        rules = _deciding_rules(paths, counts, risks, schema, Cutoffs.starting_values(portfolio))
        order = sorted(range(len(rules)), key=lambda index: -risks[index])

    ids = dict(zip(order, rule_ids(len(rules)), strict=True))
    id_of_leaf = {path.leaf: ids[index] for index, path in enumerate(paths)}
    by_rule = {ids[index]: counts[index] for index in order} | {DEFAULT_ID: unmatched}
    return FlatTree(
        rules=tuple(replace(rules[index], id=ids[index]) for index in order),
        tree=tuple(replace(node, rule=id_of_leaf.get(index)) for index, node in enumerate(tree)),
        train=Sample(total, by_rule, no_outcome=counted.no_outcome),
        portfolio=portfolio,
    )


def rule_ids(n_rules: int) -> list[str]:
    """Give R01, R02 and so on, with enough digits for the ids to sort as text."""
    n_digits = max(2, len(str(n_rules)))
    return [f"R{rank:0{n_digits}}" for rank in range(1, n_rules + 1)]


def severities(rules: Iterable[Rule]) -> Indices:
    return np.array([rule.severity for rule in rules], np.intp)


def as_effects(shifts: Mapping[str, float]) -> Effects:
    """Round each column's effect on the bad rate for storing. Adding 0.0 turns -0.0 into 0.0."""
    return tuple((name, round(shift, 4) + 0.0) for name, shift in shifts.items())


def _risks(
    tree: Tree, paths: list[Path], counted: RuleCounts, schema: Schema, within_intervals: bool
) -> tuple[float, list[float]]:
    """Give the risk of the portfolio, and that of each path."""
    counts, total = counted.counts[:-1], add_up(counted.counts)
    expected_bads = counted.expected_bads
    if expected_bads is None:
        portfolio = portfolio_rate(total, None)
        risks = tree_risks(tree, [path.leaf for path in paths], counts, total)
    else:
        portfolio = portfolio_rate(total, float(expected_bads.sum()) / total.weight)
        risks = guided_risks(expected_bads, counts=counts, total=total)
    sides = [path.side for path in paths]
    return portfolio, enforce_monotonic(
        risks, sides, schema, counts=counts, total=total, within_intervals=within_intervals
    )


def _deciding_rules(
    paths: list[Path], counts: list[Counts], risks: list[float], schema: Schema, cutoffs: Cutoffs
) -> list[Rule]:
    rules = []
    for path, rule_counts, risk in zip(paths, counts, risks, strict=True):
        decision = cutoffs.for_rule(risk, rule_counts)
        outcome = schema.target.outcome_of(decision)
        rules.append(Rule("", path.side, outcome, decision, risk, effects=as_effects(path.effects)))
    return rules


def _majority_rules(
    tree: Tree, paths: list[Path], counts: list[Counts], schema: Schema
) -> list[Rule]:
    rules = []
    for path, rule_counts in zip(paths, counts, strict=True):
        class_weights = rule_counts.mass if rule_counts.weight else tree[path.leaf].weights
        outcome = schema.target.outcomes[np.argmax(class_weights)]
        rules.append(Rule("", path.side, outcome, effects=()))
    return rules


def complete_tree(tree: Tree, schema: Schema) -> tuple[Tree, list[Path]]:
    """Drop the empty branches, and send the values that no branch takes down the riskiest one.

    With no bad label, they go down the heaviest branch. The nodes' weights must be by the schema's
    outcomes. Gives the new tree, and the path to each of its leaves.
    """
    nodes: list[Node] = []
    parents: list[int | None] = []
    paths = []
    stack: list[tuple[Node, int | None, Path]] = [(tree[0], None, Path(0, {}, {}))]
    while stack:
        node, parent, path = stack.pop()
        children = [tree[child] for child in node.children if tree[child].weight]
        if len(children) == 1:  # a split with one branch left is no split
            stack.append((replace(children[0], condition=node.condition), parent, path))
            continue
        index = len(nodes)
        nodes.append(node)
        parents.append(parent)
        if not children:
            paths.append(replace(path, leaf=index))
            continue
        for child, child_path in reversed(_branches(node, children, path, schema)):
            stack.append((child, index, child_path))
    return linked(nodes, parents), paths


def _branches(
    node: Node, children: list[Node], path: Path, schema: Schema
) -> list[tuple[Node, Path]]:
    """Give each child with its completed condition, and the path that leads to it."""
    conditions = [child.condition for child in children if child.condition]
    column = schema[conditions[0].column]
    if schema.target.bad is None:
        catch_all = max(children, key=lambda child: child.weight)
    else:
        catch_all = max(children, key=_bad_rate)
    conditions = cover_all_values(conditions, children.index(catch_all), column)
    return [
        follow_branch(path, node, replace(child, condition=condition), schema)
        for child, condition in zip(children, conditions, strict=True)
    ]


def follow_branch(path: Path, node: Node, child: Node, schema: Schema) -> tuple[Node, Path]:
    """Give a child of the node where `path` ends, as its branch is shown, and the longer path."""
    assert child.condition
    name = child.condition.column
    earlier = path.conditions.get(name)
    merged = child.condition if earlier is None else merge(earlier, child.condition)
    merged = shortest_form(merged, schema[name])
    effect = path.effects.get(name, 0.0)
    if child.weight:
        effect = effect + _bad_rate(child) - _bad_rate(node)
    longer = Path(0, path.conditions | {name: merged}, path.effects | {name: effect})
    return replace(child, condition=_edge_label(child.condition, merged)), longer


def _bad_rate(node: Node) -> float:
    return ratio(node.weights[-1], node.weight)


def cover_all_values(
    conditions: list[Condition], catch_all: int, column: Column
) -> list[Condition]:
    """Widen the condition at `catch_all` to every known value that the others do not take."""
    others = conditions[:catch_all] + conditions[catch_all + 1 :]
    if column.knows_blanks:
        completed = [replace(condition, blank=bool(condition.blank)) for condition in conditions]
        takes_blanks = not any(other.blank for other in others)
    else:
        completed = [replace(condition, blank=None) for condition in conditions]
        takes_blanks = None
    widened = conditions[catch_all]
    if isinstance(widened, Interval):
        taken_codes = [other.codes for other in others if isinstance(other, Interval)]
        widened = replace(widened, codes=frozenset(column.special).difference(*taken_codes))
    else:
        widened = Levels(column.name, complement=True)
        for other in others:
            assert isinstance(other, Levels)
            widened &= other.opposite()
    completed[catch_all] = replace(widened, blank=takes_blanks)
    return completed


def shortest_form(condition: Condition, column: Column) -> Condition:
    """State a set of levels by those that it has or by those that it lacks, whichever is short."""
    if isinstance(condition, Interval) or column.has_other:
        return condition
    inside = frozenset(filter(condition.has, column.levels))
    outside = frozenset(column.levels) - inside
    if len(inside) > max(_SHORT_LIST, len(outside)) and not column.ordered:
        return replace(condition, levels=outside, complement=True)
    return replace(condition, levels=inside, complement=False)


def _edge_label(condition: Condition, merged: Condition) -> Condition:
    """A branch shows its own cut, and only the blanks, codes and levels that can reach it."""
    if isinstance(condition, Interval) and isinstance(merged, Interval):
        return replace(condition, codes=merged.codes, blank=merged.blank)
    return merged
