"""A tree that a step has changed is made whole here: every known value gets exactly one path."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from rulekit._utils.values import Mask
from rulekit.induction.criteria import TIE_DECIMALS, entropy, information_gain
from rulekit.learning.shaping.branches import is_possible
from rulekit.learning.shaping.loans import Loans
from rulekit.model.conditions import Condition, Interval
from rulekit.model.counts import Counts
from rulekit.model.nodes import Candidate, Node, Tree
from rulekit.rules import Path, cover_all_values, follow_branch


class Leaf(NamedTuple):
    """A leaf's path, and the counts of each node on it, from the root down."""

    path: Path
    lineage: tuple[Counts, ...]


class _Visit(NamedTuple):
    """A waiting node. `source` is its index in the draft, and `parent` is one in the result."""

    source: int
    node: Node
    parent: int | None
    path: Path
    rows: Mask
    lineage: tuple[Counts, ...]
    is_changed: bool


def settle(draft: Tree, top: int, loans: Loans) -> tuple[Tree, list[Leaf]]:
    """Weigh every node, and complete the splits from the node `top` down.

    A value that no branch takes goes down the riskiest, and a branch that no value can reach is
    dropped. Gives the new tree, and the leaves under `top`.
    """
    nodes: list[Node] = []
    children_of: list[list[int]] = []
    leaves = []
    total = loans.counts(loans.at_root)
    root = _weighed(draft[0], total)
    stack = [_Visit(0, root, None, Path(0, {}, {}), loans.at_root, (total,), is_changed=top == 0)]
    while stack:
        visit = stack.pop()
        children = _visit_children(draft, top, visit, loans, parent=len(nodes))
        if len(children) == 1:  # a split with one branch left is no split
            node = replace(children[0].node, condition=visit.node.condition)
            stack.append(visit._replace(source=children[0].source, node=node))
            continue
        node = visit.node
        if children and visit.is_changed and not _is_measured(draft[visit.source], node):
            node = replace(node, candidates=(_measured([child.node for child in children]),))
        if visit.parent is not None:
            children_of[visit.parent].append(len(nodes))
        if not children and visit.is_changed:
            leaves.append(Leaf(replace(visit.path, leaf=len(nodes)), visit.lineage))
        nodes.append(node)
        children_of.append([])
        stack += reversed(children)
    linked = zip(nodes, children_of, strict=True)
    return tuple(replace(node, children=tuple(each)) for node, each in linked), leaves


def _visit_children(
    draft: Tree, top: int, visit: _Visit, loans: Loans, parent: int
) -> list[_Visit]:
    sources = draft[visit.source].children
    conditions = [condition for each in sources if (condition := draft[each].condition)]
    if conditions and visit.is_changed:
        conditions = _completed(conditions, visit, loans)
    children = []
    for source, condition in zip(sources, conditions, strict=True):
        rows = loans.where([condition], visit.rows)
        counts = loans.counts(rows)
        child = replace(_weighed(draft[source], counts), condition=condition)
        labelled, path = follow_branch(visit.path, visit.node, child, loans.schema)
        if visit.is_changed and not is_possible(path.conditions[condition.column]):
            continue
        children.append(
            _Visit(
                source,
                labelled if visit.is_changed else child,
                parent,
                path,
                rows,
                lineage=(*visit.lineage, counts),
                is_changed=visit.is_changed or source == top,
            )
        )
    return children


def _completed(conditions: list[Condition], visit: _Visit, loans: Loans) -> list[Condition]:
    rates = [loans.counts(loans.where([each], visit.rows)).bad_rate for each in conditions]
    riskiest = int(np.argmax(np.nan_to_num(rates, nan=-1)))
    column = loans.schema[conditions[0].column]
    # An analyst may place blanks that training had too few of.
    earlier = visit.path.conditions.get(column.name)
    if any(each and each.blank for each in (*conditions, earlier)):
        column = replace(column, knows_blanks=True)
    return cover_all_values(_stretched(conditions, riskiest), riskiest, column)


def _stretched(conditions: Sequence[Condition], riskiest: int) -> list[Condition]:
    """Take the outer limits off a split's ranges, since a moved cut may let more numbers in."""
    intervals = [each for each in conditions if isinstance(each, Interval)]
    if not intervals:
        return list(conditions)
    ranges = [index for index, each in enumerate(intervals) if each.has_numbers]
    if not ranges:
        intervals[riskiest] = replace(intervals[riskiest], low=-math.inf, high=math.inf)
        return [*intervals]
    ranges.sort(key=lambda index: intervals[index].low)
    intervals[ranges[0]] = replace(intervals[ranges[0]], low=-math.inf)
    intervals[ranges[-1]] = replace(intervals[ranges[-1]], high=math.inf)
    return [*intervals]


def _weighed(node: Node, counts: Counts) -> Node:
    return replace(node, weights=tuple(map(float, counts.mass)))


def _is_measured(before: Node, after: Node) -> bool:
    """Tell whether a node's candidates are those of the rows that reach it now."""
    return bool(before.candidates) and bool(np.allclose(before.weights, after.weights))


def _measured(children: Sequence[Node]) -> Candidate:
    """Measure a split that the analyst made or kept, as the learner measures its own."""
    counts = np.array([child.weights for child in children]).T
    assert children[0].condition
    return Candidate(
        children[0].condition.column,
        gain=round(information_gain(counts), TIE_DECIMALS),
        split_information=round(float(entropy(counts.sum(axis=0))), TIE_DECIMALS),
        verdict="by_hand",
    )
