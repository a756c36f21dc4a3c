"""From a learner's tree to one that gives every known value exactly one path."""

from dataclasses import dataclass, replace

from rulekit.conditions import Condition, Interval, Levels, merge
from rulekit.counts import ratio
from rulekit.nodes import Node, Tree
from rulekit.schema import Column, Schema

_SHORT_LIST = 4  # a longer list of levels is stated by what it leaves out, if that is shorter


@dataclass(frozen=True)
class Path:
    """The way to one leaf: a merged condition per column, and how far each moved the bad rate."""

    leaf: int
    conditions: dict[str, Condition]
    effects: dict[str, float]


def settle(tree: Tree, schema: Schema) -> tuple[Tree, list[Path]]:
    """Drop empty branches, and hand what no branch claims to the riskiest one.

    With no bad label, the heaviest branch stands in for the riskiest. The tree's class weights
    must be those of the schema's outcomes.
    """
    has_risk = schema.target.bad is not None
    nodes: list[Node] = []
    children_of: list[list[int]] = []
    paths = []
    pending: list[tuple[Node, int | None, Path]] = [(tree[0], None, Path(0, {}, {}))]
    while pending:
        node, parent, path = pending.pop()
        children = [tree[child] for child in node.children if tree[child].weight]
        if len(children) == 1:
            pending.append((replace(children[0], condition=node.condition), parent, path))
            continue
        index = len(nodes)
        nodes.append(node)
        children_of.append([])
        if parent is not None:
            children_of[parent].append(index)
        if not children:
            paths.append(replace(path, leaf=index))
            continue
        claims = [child.condition for child in children if child.condition]
        column = schema[claims[0].column]
        heir = children.index(max(children, key=_bad_rate if has_risk else lambda n: n.weight))
        for child, claim in reversed(
            list(zip(children, _complete(claims, heir, column), strict=True))
        ):
            before = path.conditions.get(column.name)
            merged = shortest(claim if before is None else merge(before, claim), column)
            effect = path.effects.get(column.name, 0.0) + _bad_rate(child) - _bad_rate(node)
            onward = Path(
                0, path.conditions | {column.name: merged}, path.effects | {column.name: effect}
            )
            pending.append((replace(child, condition=_edge(claim, merged)), index, onward))
    linked = zip(nodes, children_of, strict=True)
    return tuple(replace(node, children=tuple(children)) for node, children in linked), paths


def _bad_rate(node: Node) -> float:
    return ratio(node.weights[-1], node.weight)


def _complete(claims: list[Condition], heir: int, column: Column) -> list[Condition]:
    """The heir takes every known value that none of its siblings claims."""
    others = claims[:heir] + claims[heir + 1 :]
    settled = [
        replace(each, blank=bool(each.blank) if column.knows_blanks else None) for each in claims
    ]
    blank = not any(each.blank for each in others) if column.knows_blanks else None
    claim = claims[heir]
    if isinstance(claim, Interval):
        taken = [each.codes for each in others if isinstance(each, Interval)]
        codes = frozenset(column.special).difference(*taken)
        settled[heir] = replace(claim, codes=codes, blank=blank)
        return settled
    rest = Levels(column.name, complement=True)
    for each in others:
        assert isinstance(each, Levels)
        rest &= replace(each, complement=not each.complement)
    settled[heir] = replace(rest, blank=blank)
    return settled


def shortest(condition: Condition, column: Column) -> Condition:
    if isinstance(condition, Interval) or column.pooled:
        return condition
    inside = frozenset(filter(condition.has, column.levels))
    outside = frozenset(column.levels) - inside
    if len(inside) > max(_SHORT_LIST, len(outside)) and not column.ordered:
        return replace(condition, levels=outside, complement=True)
    return replace(condition, levels=inside, complement=False)


def _edge(claim: Condition, merged: Condition) -> Condition:
    """A branch's own cut, naming only the blanks, codes and levels that can arrive at it."""
    if isinstance(claim, Interval) and isinstance(merged, Interval):
        return replace(claim, codes=merged.codes, blank=merged.blank)
    return merged
