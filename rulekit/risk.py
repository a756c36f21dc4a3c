"""From a rule's counts to its stored risk, and from risk to a decision."""

import graphlib
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from rulekit.conditions import Condition
from rulekit.counts import Counts
from rulekit.regions import Space
from rulekit.schema import Schema

Decision = Literal["approve", "refer", "decline"]
DECISIONS: tuple[Decision, ...] = ("approve", "refer", "decline")

_PRIOR_ROWS = 2  # imagined rows at the portfolio's rate, so that no risk is 0 or 1
_DECLINE_ODDS = 3


@dataclass(frozen=True)
class Cutoffs:
    """Risks at or under `approve` are approved, and at or over `decline` are declined.

    `starting` marks values that follow from the portfolio's bad rate, which nobody chose.
    """

    approve: float
    decline: float
    starting: bool = False

    @classmethod
    def starting_values(cls, portfolio_rate: float) -> Self:
        odds = _DECLINE_ODDS * portfolio_rate
        return cls(short(portfolio_rate), short(odds / (1 - portfolio_rate + odds)), starting=True)

    def decide(self, risk: float) -> Decision:
        if risk <= self.approve:
            return "approve"
        return "decline" if risk >= self.decline else "refer"


def short(probability: float) -> float:
    """Six significant digits, which every format holds exactly."""
    return float(f"{probability:.6g}")


def rule_risks(
    rules: Sequence[Sequence[Condition]], counts: Sequence[Counts], total: Counts, schema: Schema
) -> list[float]:
    """Smoothed bad rates of rules that do not overlap, in order under any monotone constraint."""
    # Weights that average under one are shares, and must not drown in the prior.
    prior = _PRIOR_ROWS * min(1.0, total.weight / total.n_rows)
    sizes = [each.weight + prior for each in counts]
    risks = [(each.bads + prior * total.bad_rate) / (each.weight + prior) for each in counts]
    if any(column.monotone for column in schema.columns):
        risks = _pool_violators(risks, sizes, _no_riskier(rules, schema))
    return [short(risk) for risk in risks]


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
