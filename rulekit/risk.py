"""From a rule's counts to its stored risk, and from risk to a decision."""

import graphlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field

from rulekit._utils.validation import Percent
from rulekit._utils.values import Floats, Indices
from rulekit.conditions import Condition
from rulekit.counts import Counts, add_up
from rulekit.errors import RulekitError
from rulekit.learning.paths import Path
from rulekit.model.regions import Space
from rulekit.nodes import Tree
from rulekit.schema import Schema

Decision = Literal["approve", "refer", "decline"]
DECISIONS: tuple[Decision, ...] = ("approve", "refer", "decline")

# Each node gets imagined rows at its parent's risk: this many, or this share of a small table.
_PRIOR_ROWS, _PRIOR_SHARE = 20, 0.05
_GUIDE_PRIORS = 100  # a guide is trusted as much as this many times those rows
_DECLINE_ODDS = 3


@dataclass(frozen=True, kw_only=True)
class Policy:
    """What cut-offs are chosen for. `set_cutoffs` describes the fields."""

    approval_rate: Annotated[Percent, Field(gt=0, le=1)] | None = None
    max_bad_rate: Annotated[Percent, Field(gt=0, lt=1)] | None = None
    refer_rate: Annotated[Percent, Field(ge=0, lt=1)] | None = None
    gain: Annotated[Percent, Field(gt=0, le=1e15)] | None = None
    loss: Annotated[Percent, Field(gt=0, le=1e15)] | None = None

    def __post_init__(self) -> None:
        if (self.gain is None) != (self.loss is None):
            raise RulekitError("Profit needs both gain, on a good loan, and loss, on a bad one.")
        if (self.approval_rate or 0) + (self.refer_rate or 0) > 1 + 1e-9:
            raise RulekitError("approval_rate and refer_rate add up to more than everyone.")


@dataclass(frozen=True)
class Cutoffs:
    """Risks at or under `approve` are approved, and at or over `decline` are declined.

    `starting` marks values that follow from the portfolio's bad rate, which nobody chose.
    """

    approve: float
    decline: float
    starting: bool = False
    policy: Policy | None = None

    @classmethod
    def starting_values(cls, portfolio_rate: float) -> Self:
        odds = _DECLINE_ODDS * portfolio_rate
        return cls(short(portfolio_rate), short(odds / (1 - portfolio_rate + odds)), starting=True)

    def decide(self, risk: float) -> Decision:
        if risk <= self.approve:
            return "approve"
        return "decline" if risk >= self.decline else "refer"

    def for_rule(self, risk: float, counts: Counts | None) -> Decision:
        """A rule that no past loan was like is never approved."""
        decision = self.decide(risk)
        return "refer" if decision == "approve" and not (counts and counts.weight) else decision


def short(probability: float) -> float:
    """Six significant digits, which every format holds exactly."""
    return float(f"{probability:.6g}")


def portfolio_rate(total: Counts, chances: Floats | None, weights: Floats | None) -> float:
    """The bad rate or, with no outcomes, the guide's mean chance."""
    if len(total.rows) == 1 and chances is not None:
        return float(np.average(chances, weights=weights))
    if not 0 < total.bads < total.weight:
        raise RulekitError("A book needs both good and bad rows with a weight above zero.")
    return total.bad_rate


def tree_risks(
    tree: Tree, paths: Sequence[Path], counts: Sequence[Counts], total: Counts
) -> list[float]:
    """Each path's bad rate, smoothed down the tree."""
    prior = _prior(total)
    under = {path.leaf: counted for path, counted in zip(paths, counts, strict=True)}
    for index in reversed(range(len(tree))):
        if tree[index].children:
            under[index] = add_up(under[child] for child in tree[index].children)
    smoothed = {0: total.bad_rate}
    for index, node in enumerate(tree):
        for child in node.children:
            bads, weight = under[child].bads, under[child].weight
            smoothed[child] = (bads + prior * smoothed[index]) / (weight + prior)
    return [smoothed[path.leaf] for path in paths]


def guided_risks(
    positions: Indices,
    chances: Floats,
    weights: Floats | None,
    counts: Sequence[Counts],
    total: Counts,
) -> list[float]:
    """Each rule's bad rate, smoothed towards the guide's mean chance for its rows."""
    weights = np.ones(len(chances)) if weights is None else weights
    expected = np.bincount(positions, weights * chances, len(counts)).tolist()
    prior, risks = _GUIDE_PRIORS * _prior(total), []
    for bads, each in zip(expected, counts, strict=False):
        mean = bads / each.weight if each.weight else float(np.average(chances, weights=weights))
        risks.append(
            mean if len(each.rows) == 1 else (each.bads + prior * mean) / (each.weight + prior)
        )
    return risks


def in_order(
    risks: list[float],
    rules: Sequence[Sequence[Condition]],
    counts: Sequence[Counts],
    total: Counts,
    schema: Schema,
) -> list[float]:
    """The risks of rules that do not overlap, pooled where they break a monotone constraint."""
    if any(column.monotone for column in schema.columns):
        sizes = [each.weight + _prior(total) for each in counts]
        risks = _pool_violators(risks, sizes, _no_riskier(rules, schema))
    return [short(risk) for risk in risks]


def path_risk(groups: Sequence[Counts]) -> float:
    """The smoothed bad rate of the last of some ever narrower groups. The first is everyone."""
    prior, risk = _prior(groups[0]), groups[0].bad_rate
    for counts in groups[1:]:
        risk = (counts.bads + prior * risk) / (counts.weight + prior)
    return short(risk)


def _prior(total: Counts) -> float:
    # Weights that average under one are shares, and must not drown in the prior.
    row = min(1.0, total.weight / total.n_rows)
    return min(_PRIOR_ROWS * row, _PRIOR_SHARE * total.weight)


def _no_riskier(rules: Sequence[Sequence[Condition]], schema: Schema) -> dict[int, set[int]]:
    """For each rule, those whose risk may not exceed its own."""
    space = Space(schema, itertools.chain(*rules))
    regions = [space.region(conditions) for conditions in rules]
    below: dict[int, set[int]] = {rule: set() for rule in range(len(rules))}
    for index, axis in enumerate(space.axes):
        if axis.column.monotone:
            for start, end in itertools.permutations(range(len(rules)), 2):
                if space.rises(regions[start], regions[end], index):
                    safer, riskier = (start, end) if axis.column.monotone == "up" else (end, start)
                    below[riskier].add(safer)
    return below


def _pool_violators(
    risks: list[float], sizes: list[float], below: dict[int, set[int]]
) -> list[float]:
    """Pool-adjacent-violators on a partial order: rules out of order share their mean risk."""
    risks, sizes = list(risks), list(sizes)
    pool = list(range(len(risks)))
    for rule in graphlib.TopologicalSorter(below).static_order():
        while True:
            members = [each for each, head in enumerate(pool) if head == rule]
            lower = {pool[each] for member in members for each in below[member]} - {rule}
            worst = max(sorted(lower), key=risks.__getitem__, default=None)
            if worst is None or risks[worst] <= risks[rule]:
                break
            size = sizes[rule] + sizes[worst]
            risks[rule] = (risks[rule] * sizes[rule] + risks[worst] * sizes[worst]) / size
            sizes[rule] = size
            pool = [rule if head == worst else head for head in pool]
    return [risks[head] for head in pool]
