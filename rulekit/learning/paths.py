"""A learner's tree is completed here, so that every known value has exactly one path."""

from dataclasses import dataclass, replace

from rulekit.model.conditions import Condition, Interval, Levels, merge
from rulekit.model.counts import ratio
from rulekit.model.nodes import Node, Tree
from rulekit.model.schema import Column, Schema

# A longer list of levels is stated by what it leaves out, if that is shorter.
_SHORT_LIST = 4


@dataclass(frozen=True)
class Path:
    """The way from the root to the node `leaf`.

    For each column on the way it has the merged condition, and how far it moved the bad rate.
    """

    leaf: int
    conditions: dict[str, Condition]
    effects: dict[str, float]


def complete_tree(tree: Tree, schema: Schema) -> tuple[Tree, list[Path]]:
    """Drop the empty branches, and send the values that no branch takes down the riskiest one.

    With no bad label, they go down the heaviest branch. The nodes' weights must be by the schema's
    outcomes. Gives the new tree, and the path to each of its leaves.
    """
    nodes: list[Node] = []
    children_of: list[list[int]] = []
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
        children_of.append([])
        if parent is not None:
            children_of[parent].append(index)
        if not children:
            paths.append(replace(path, leaf=index))
            continue
        for child, child_path in reversed(_branches(node, children, path, schema)):
            stack.append((child, index, child_path))
    linked = zip(nodes, children_of, strict=True)
    return tuple(replace(node, children=tuple(children)) for node, children in linked), paths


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
