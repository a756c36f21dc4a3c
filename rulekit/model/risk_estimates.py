"""A rule's stored risk is estimated here, by smoothing its bad rate towards a wider group's."""

import graphlib
import itertools
import statistics
from collections.abc import Iterator, Mapping, Sequence

from rulekit._utils.values import Floats
from rulekit.errors import RulekitError
from rulekit.model.conditions import Condition
from rulekit.model.counts import Counts, add_up
from rulekit.model.nodes import Tree
from rulekit.model.regions import Space
from rulekit.model.risk import path_risk, prior_weight, short, smoothed
from rulekit.model.schema import Column, Schema

# A guide's chances hold little noise, so their prior weighs this many times as much.
_GUIDE_PRIOR_FACTOR = 100
_INSIDE_Z = 1.95  # a little inside the 95% interval, so that rounding takes no risk out of it


def portfolio_rate(total: Counts, mean_chance: float | None) -> float:
    """Give the bad rate of all the rows or, with no outcomes, the guide's mean chance."""
    if not _has_outcomes(total) and mean_chance is not None:
        return mean_chance
    if not 0 < total.bads < total.weight:
        raise RulekitError("A book needs both good and bad rows with a weight above zero.")
    return total.bad_rate


def tree_risks(
    tree: Tree, leaves: Sequence[int], counts: Sequence[Counts], total: Counts
) -> list[float]:
    """Give each leaf's bad rate, with every node on the way smoothed towards its parent."""
    prior = prior_weight(total)
    node_counts = dict(zip(leaves, counts, strict=True))
    for index in reversed(range(len(tree))):
        if tree[index].children:
            node_counts[index] = add_up(node_counts[child] for child in tree[index].children)
    risks = {0: total.bad_rate}
    for index, node in enumerate(tree):
        for child in node.children:
            risks[child] = smoothed(node_counts[child], risks[index], prior)
    return [risks[leaf] for leaf in leaves]


def guided_risks(expected_bads: Floats, *, counts: Sequence[Counts], total: Counts) -> list[float]:
    """Give each rule's bad rate, smoothed towards the guide's mean chance for its rows.

    `expected_bads` has the sum of the chances for each rule, and last for the rows that none takes.
    """
    prior = _GUIDE_PRIOR_FACTOR * prior_weight(total)
    risks = []
    for expected, rule_counts in zip(expected_bads.tolist(), counts, strict=False):
        if rule_counts.weight:
            mean = expected / rule_counts.weight
        else:
            mean = float(expected_bads.sum()) / total.weight
        risks.append(smoothed(rule_counts, mean, prior) if _has_outcomes(total) else mean)
    return risks


def enforce_monotonic(
    risks: list[float],
    rules: Sequence[Sequence[Condition]],
    schema: Schema,
    *,
    counts: Sequence[Counts],
    total: Counts,
    within_intervals: bool = False,
) -> list[float]:
    """Pool the risks that break a monotone constraint, and round all. No two rules may overlap."""
    safer: dict[int, set[int]] = {rule: set() for rule in range(len(rules))}
    if any(column.monotone for column in schema.columns):
        sizes = [rule_counts.weight + prior_weight(total) for rule_counts in counts]
        for _column, safer_rule, riskier_rule in rules_in_order(rules, schema):
            safer[riskier_rule].add(safer_rule)
        risks = pool_adjacent_violators(risks, sizes, safer)
    if within_intervals and _has_outcomes(total):
        risks = kept_within_intervals(risks, counts, safer)
    return [short(risk) for risk in risks]


def kept_within_intervals(
    risks: Sequence[float], counts: Sequence[Counts], safer: Mapping[int, set[int]]
) -> list[float]:
    """Move each risk into the 95% interval of its rule's bad rate, as far as their order allows.

    The risks obey the order in `safer`. So do the floors and the ceilings, since a rule takes
    on the floor of each safer rule and the ceiling of each riskier one. So their medians do too.
    """
    intervals = [each.wilson(_INSIDE_Z) if each.weight else (0, 1) for each in counts]
    floors, ceilings = (list(ends) for ends in zip(*intervals, strict=True))
    safest_first = list(graphlib.TopologicalSorter(safer).static_order())
    for rule in safest_first:
        floors[rule] = max(floors[other] for other in (rule, *safer[rule]))
    for rule in reversed(safest_first):
        for other in safer[rule]:
            ceilings[other] = min(ceilings[other], ceilings[rule])
    return [statistics.median(three) for three in zip(risks, floors, ceilings, strict=True)]


def bounded_risk(*groups: Counts) -> float:
    """Give the `path_risk` of the last group, kept within the 95% interval of its bad rate."""
    [risk] = kept_within_intervals([path_risk(groups)], groups[-1:], {0: set()})
    return short(risk)


def _has_outcomes(total: Counts) -> bool:
    return len(total.rows) > 1


def rules_in_order(
    rules: Sequence[Sequence[Condition]], schema: Schema
) -> Iterator[tuple[Column, int, int]]:
    """Yield each monotone column with each two rules that it puts in order, the safer first."""
    space = Space(schema, itertools.chain(*rules))
    regions = [space.region(conditions) for conditions in rules]
    for index, axis in enumerate(space.axes):
        if not axis.column.monotone:
            continue
        for low, high in itertools.permutations(range(len(rules)), 2):
            if space.rises(regions[low], regions[high], index):
                if axis.column.monotone == "up":
                    yield axis.column, low, high
                else:
                    yield axis.column, high, low


def pool_adjacent_violators(
    risks: list[float], sizes: list[float], safer: dict[int, set[int]]
) -> list[float]:
    """Make rules that are out of order share their mean risk, going from the safest up.

    This is isotonic regression's usual algorithm, on the partial order in `safer`. A pool is named
    by one of its rules, which holds the pool's risk and size.
    """
    risks, sizes = list(risks), list(sizes)
    pool_of = list(range(len(risks)))
    members = [[rule] for rule in pool_of]
    for rule in graphlib.TopologicalSorter(safer).static_order():
        while True:
            safer_pools = {pool_of[other] for member in members[rule] for other in safer[member]}
            too_risky = [pool for pool in safer_pools if risks[pool] > risks[rule]]
            if not too_risky:
                break
            worst = max(sorted(too_risky), key=risks.__getitem__)
            size = sizes[rule] + sizes[worst]
            risks[rule] = (risks[rule] * sizes[rule] + risks[worst] * sizes[worst]) / size
            sizes[rule] = size
            members[rule] += members[worst]
            for member in members[worst]:
                pool_of[member] = rule
    return [risks[pool] for pool in pool_of]
