"""The tree of a tree book is rebuilt here from its rules, after they were edited.

Rules form a tree if one column divides them into groups that share no value of it, and the same
holds within each group, down to single rules. Any such column will do, so the earlier tree is free
to choose among them. Rules are compared as regions (see `rulekit.model.regions`).
"""

import bisect
import functools
import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from rulekit.book.data import Book
from rulekit.book.kinds import kind_of
from rulekit.model.conditions import Condition, Interval, merge, no_numbers, three_valued_or
from rulekit.model.counts import Sample
from rulekit.model.nodes import Node, Tree, linked, parents_of
from rulekit.model.provenance import RuleEdit, TreeFault, TreeProblem
from rulekit.model.regions import Region, Space, meet, with_cells
from rulekit.rules import Rule


class _Branch(NamedTuple):
    """A node to be built, from the `rules` under it and the merged conditions of its `path`."""

    rules: Sequence[Rule]
    condition: Condition | None
    path: dict[str, Condition]


def rebuild_tree(old: Book, new: Book) -> Tree | TreeFault:
    """Give the tree whose paths are the rules of `new`, or else the reason why there is none.

    It has the shape and order of the tree of `old` as far as the rules allow. A node keeps its
    weights if it holds the same rows as before, and its candidates if its split is the same too.
    Other weights are zero until `with_counted_weights` fills them in.
    """
    return _TreeBuilder(old, new).build()


def has_edited_nodes(tree: Tree) -> bool:
    """Tell whether any split or leaf was set by a person, and not by the learner."""
    return any(not node.winner if node.children else node.stop == "edited" for node in tree)


def with_counted_weights(tree: Tree, sample: Sample) -> Tree:
    """Give each node the weights of the rules under it."""
    nodes = list(tree)
    for index, node in reversed(list(enumerate(tree))):
        if node.rule:
            parts = [tuple(sample.by_rule[node.rule].mass)]
        else:
            parts = [nodes[child].weights for child in node.children]
        nodes[index] = replace(node, weights=tuple(map(math.fsum, zip(*parts, strict=True))))
    return tuple(nodes)


class _TreeBuilder:
    def __init__(self, old: Book, new: Book) -> None:
        self._old, self._new = old, new
        self._same_columns = {
            column.name
            for column in set(old.schema.all_columns).intersection(new.schema.all_columns)
            if old.schema.with_parts(column.name) == new.schema.with_parts(column.name)
        }
        old_conditions = [each for rule in old.rules for each in rule.conditions]
        old_conditions += [node.condition for node in old.tree if node.condition]
        conditions = [each for rule in new.rules for each in rule.conditions]
        self._space = Space(new.schema, [*conditions, *filter(self._holds, old_conditions)])
        self._axis_of = {axis.column.name: index for index, axis in enumerate(self._space.axes)}
        self._regions = {rule.id: self._space.region(rule.conditions) for rule in new.rules}
        self._old_regions = {
            rule.id: self._space.region(filter(self._holds, rule.conditions)) for rule in old.rules
        }
        self._old_parent = parents_of(old.tree)
        self._old_leaf = {node.rule: index for index, node in enumerate(old.tree) if node.rule}
        self._homes = {rule.id: self._home(rule) for rule in new.rules}
        self._old_node_regions = self._regions_of_old_nodes()
        self._old_node_at = {region: index for index, region in self._old_node_regions.items()}

    def build(self) -> Tree | TreeFault:
        if empty := [rule_id for rule_id, region in self._regions.items() if not all(region)]:
            return self._fault("empty_rule", empty[:1])
        if pair := next(kind_of(self._new).overlaps(self._new), None):
            return self._fault("overlap", pair)
        nodes: list[Node] = []
        parents: list[int | None] = []
        stack: list[tuple[_Branch, int | None]] = [(_Branch(self._new.rules, None, {}), None)]
        while stack:
            branch, parent = stack.pop()
            region = self._space.region(branch.path.values())
            children = self._split(branch, region) if len(branch.rules) > 1 else []
            if isinstance(children, TreeFault):
                return children
            if not children and (fault := self._leaf_fault(branch, region)):
                return fault
            stack += [(child, len(nodes)) for child in reversed(children)]
            nodes.append(self._node(branch, region, children))
            parents.append(parent)
        return linked(nodes, parents)

    def _holds(self, old_condition: Condition) -> bool:
        """Tell whether a condition of the old book means the same in the new one."""
        if old_condition.column not in self._same_columns:
            return False
        column = self._new.schema[old_condition.column]
        if isinstance(old_condition, Interval) or column.pooled:
            return True
        return old_condition.levels.issubset(column.levels)

    def _home(self, rule: Rule) -> int:
        """Find the old leaf whose place a rule takes: its own, or the one it shares most with."""

        def n_shared_cells(old_id: str) -> int:
            shared = meet(self._regions[rule.id], self._old_regions[old_id])
            return math.prod(bits.bit_count() for bits in shared)

        if rule.id in self._old_leaf and n_shared_cells(rule.id):
            return self._old_leaf[rule.id]
        return self._old_leaf[max(self._old_leaf, key=n_shared_cells)] if self._old_leaf else 0

    def _regions_of_old_nodes(self) -> dict[int, Region]:
        regions = {0: self._space.everything} if self._old.tree else {}
        for index, node in enumerate(self._old.tree):
            parent = self._old_parent.get(index)
            if parent in regions and node.condition and self._holds(node.condition):
                regions[index] = meet(regions[parent], self._space.region([node.condition]))
        return regions

    def _node(self, branch: _Branch, region: Region, children: list[_Branch]) -> Node:
        """Make a node, with whatever is still true of the old node that held the same rows."""
        node = Node((0.0,) * len(self._new.schema.target.outcomes), branch.condition)
        if not children:
            node = replace(node, rule=branch.rules[0].id, stop="edited")
        if region not in self._old_node_at:
            return node
        old = self._old.tree[self._old_node_at[region]]
        old_parts = {self._old_node_regions.get(child) for child in old.children}
        if old_parts == {self._space.region(child.path.values()) for child in children}:
            node = replace(node, stop=old.stop, candidates=old.candidates)
        return replace(node, weights=old.weights)

    def _split(self, branch: _Branch, region: Region) -> list[_Branch] | TreeFault:
        old_children = self._old_fork(branch.rules)
        old_edges = [edge for child in old_children if (edge := self._old.tree[child].condition)]
        # The old split is tried first, with the rules of each old branch kept together.
        attempts = [(edge.column, old_children) for edge in old_edges[:1]]
        tested = [*old_edges, *branch.rules[0].conditions]
        attempts += [(name, ()) for name in dict.fromkeys(each.column for each in tested)]
        for name, keep_together in attempts:
            if name not in self._axis_of:
                continue
            index = self._axis_of[name]
            groups = self._groups(branch.rules, index, keep_together)
            if len(groups) == 1:
                continue
            missing = region[index] & self._space.known[index] & ~self._cells(branch.rules, index)
            if missing:
                return self._gap(with_cells(region, index, missing), name)
            return [self._child(branch, group, index, old_edges) for group in groups]
        return self._fault("no_split", [rule.id for rule in branch.rules])

    def _old_fork(self, rules: Sequence[Rule]) -> tuple[int, ...]:
        """Give the children of the lowest old node that is above the homes of all these rules."""
        if not self._old.tree:
            return ()
        homes = [self._homes[rule.id] for rule in rules]
        first, node = min(homes), max(homes)
        while node > first:  # in depth-first order, a subtree is a run that starts at its top
            node = self._old_parent[node]
        return self._old.tree[node].children

    def _groups(
        self, rules: Sequence[Rule], index: int, old_children: Sequence[int]
    ) -> list[list[Rule]]:
        """Divide rules into the most groups that share no cell of a column, and no old branch."""
        axis = self._space.axes[index]
        groups: dict[int, list[Rule]] = {}
        for rule in rules:
            bits, members = self._regions[rule.id][index], [rule]
            if old_children:  # each old branch counts as one more cell
                position = bisect.bisect(old_children, self._homes[rule.id])
                bits |= 1 << (len(axis.values) + position)
            while touching := [other for other in groups if other & bits]:
                for other in touching:
                    members = groups.pop(other) + members
                    bits = axis.without_holes(bits | other)
            groups[bits] = members
        are_ranges = all(bits & axis.numbers for bits in groups)

        def place(bits: int) -> tuple[int, int]:
            home = 0 if are_ranges else min(self._homes[rule.id] for rule in groups[bits])
            return home, bits & -bits  # x & -x keeps x's lowest bit

        return [groups[bits] for bits in sorted(groups, key=place)]

    def _cells(self, rules: Iterable[Rule], index: int) -> int:
        return functools.reduce(operator.or_, (self._regions[rule.id][index] for rule in rules))

    def _child(
        self, parent: _Branch, rules: list[Rule], index: int, old_edges: list[Condition]
    ) -> _Branch:
        axis = self._space.axes[index]
        name = axis.column.name
        conditions = [each for rule in rules for each in rule.conditions if each.column == name]
        earlier = parent.path.get(name)
        edge: Condition
        if axis.column.kind == "number":
            edge = _own_range(name, conditions, earlier)
        else:
            wordings = [*filter(self._holds, old_edges), *conditions]
            edge = self._own_levels(index, self._cells(rules, index), wordings)
        edge = replace(edge, blank=three_valued_or({each.blank for each in conditions}))
        return _Branch(rules, edge, parent.path | {name: merge(earlier, edge) if earlier else edge})

    def _own_levels(self, index: int, cells: int, wordings: list[Condition]) -> Condition:
        """State a branch's levels, as one of `wordings` does if any has just these."""
        axis = self._space.axes[index]
        name = axis.column.name
        for condition in dict.fromkeys(wordings):
            if condition.column == name and self._space.region([condition])[index] == cells:
                return condition
        return axis.condition(cells, self._space.everything[index])

    def _leaf_fault(self, leaf: _Branch, region: Region) -> TreeFault | None:
        """Check that a rule takes exactly those who reach its leaf, unknown values included."""
        [rule] = leaf.rules
        for condition in rule.conditions:
            name, index = condition.column, self._axis_of[condition.column]
            missing = region[index] & ~self._regions[rule.id][index]
            if known := missing & self._space.known[index]:
                return self._gap(with_cells(region, index, known), name)
            if name not in leaf.path:
                return self._fault("idle_condition", [rule.id], name)
            if missing:
                takers = [
                    other.id
                    for other in self._new.rules
                    if any(each.column == name and each.blank for each in other.conditions)
                ]
                return self._fault("blanks", [rule.id], name, suspects=takers)
        return None

    def _gap(self, gap: Region, column: str) -> TreeFault:
        owners = [key for key, region in self._old_regions.items() if all(meet(region, gap))]
        return self._fault("gap", [], column, suspects=owners)

    def _fault(
        self,
        problem: TreeProblem,
        rule_ids: Sequence[str],
        column: str = "",
        suspects: Sequence[str] = (),
    ) -> TreeFault:
        """Record a fault, with the edits of the rules that have it or that may have caused it."""
        involved = {*rule_ids, *suspects}
        edits = [edit for edit in _edits(self._old, self._new) if edit.rule in involved]
        if not edits and (earlier := self._old.provenance.tree_fault):
            edits = [edit for edit in earlier.edits if edit.rule in involved]
        return TreeFault(problem, tuple(sorted(rule_ids)), column, tuple(edits))


def _edits(old: Book, new: Book) -> list[RuleEdit]:
    before = {rule.id: set(rule.conditions) for rule in old.rules}
    after = {rule.id: set(rule.conditions) for rule in new.rules}
    edits = []
    for rule_id in dict.fromkeys(itertools.chain(before, after)):
        if rule_id not in after:
            edits.append(RuleEdit(rule_id, "deleted"))
        elif rule_id not in before:
            edits.append(RuleEdit(rule_id, "added"))
        elif changed := before[rule_id] ^ after[rule_id]:
            columns = sorted({condition.column for condition in changed})
            edits.append(RuleEdit(rule_id, "changed", tuple(columns)))
    return edits


def _own_range(name: str, conditions: list[Condition], earlier: Condition | None) -> Interval:
    """Give the range that spans the conditions, without the limits that the path has already."""
    intervals = [each for each in conditions if isinstance(each, Interval)]
    codes = frozenset(code for each in intervals for code in each.codes)
    ranges = [each for each in intervals if each.has_numbers]
    if not ranges:
        return no_numbers(name, codes=codes)
    low, low_open = min((each.low, not each.low_closed) for each in ranges)
    high, high_closed = max((each.high, each.high_closed) for each in ranges)
    if isinstance(earlier, Interval):
        if (low, low_open) == (earlier.low, not earlier.low_closed):
            low = -math.inf
        if (high, high_closed) == (earlier.high, earlier.high_closed):
            high = math.inf
    return Interval(name, low, high, not low_open, high_closed, codes)
