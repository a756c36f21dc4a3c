"""Works out the branches of a tree that an analyst is shaping.

First the cuts, groups and blanks that a step asks for become conditions. Then `settle` makes the
changed tree whole, so that every known value has exactly one path.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from rulekit._utils.values import Mask, fold
from rulekit.book.shaping import ShapingStep
from rulekit.errors import RulekitError, suggestion
from rulekit.induction.criteria import TIE_DECIMALS, entropy, information_gain
from rulekit.learning.shaping.loans import Loans
from rulekit.model.conditions import Condition, Interval, Levels, no_numbers, three_valued_not
from rulekit.model.counts import Counts
from rulekit.model.nodes import Candidate, Node, Tree, branch_conditions, descendants, linked
from rulekit.model.schema import Column
from rulekit.rules import Path, cover_all_values, follow_branch


def asked_branches(step: ShapingStep, column: Column) -> list[Condition] | None:
    """Give the branches for the step's `at` or `groups`, or None if it has neither."""
    if step.at is not None and column.kind != "number":
        raise RulekitError(f'"{column.name}" is a category, so give `groups=` in place of `at=`.')
    if step.groups is not None and column.kind == "number":
        raise RulekitError(f'"{column.name}" is a number, so give `at=` in place of `groups=`.')
    if step.at is not None:
        if len(set(step.at)) < len(step.at):
            raise RulekitError("`at=` has the same cut twice.")
        limits = itertools.pairwise([-math.inf, *sorted(step.at), math.inf])
        return [Interval(column.name, low, high) for low, high in limits]
    if step.groups is not None:
        return _groups(step.groups, column)
    return None


def _groups(typed: Sequence[Sequence[str]], column: Column) -> list[Condition]:
    groups = [frozenset(_level(each, column) for each in group) for group in typed]
    for first, second in itertools.combinations(groups, 2):
        if shared := first & second:
            raise RulekitError(f'The level "{min(shared)}" is in two groups.')
    if len(groups) == 1:
        groups.append(frozenset())
    rest = Levels(column.name, frozenset().union(*groups), complement=True)
    return [Levels(column.name, group) if group else rest for group in groups]


def _level(typed: str, column: Column) -> str:
    if typed in column.levels:
        return typed
    alike = [level for level in column.levels if fold(level) == fold(typed)]
    if len(alike) == 1:
        return alike[0]
    if typed in column.rare_levels:
        raise RulekitError(f'"{typed}" is too rare a level of "{column.name}" to be named.')
    hint = suggestion(typed, column.levels)
    raise RulekitError(f'"{column.name}" has no level "{typed}". {hint}')


def moved_branches(
    present: Sequence[Condition], asked: Sequence[Condition], column: Column
) -> list[Condition]:
    """Give the present branches the cuts or levels that were asked for, and nothing else."""
    with_values = value_branches(present)
    if len(asked) != len(with_values):
        raise RulekitError(
            f"The node has {len(with_values)} branches of values, and that would make "
            f"{len(asked)}. To change their number, use split."
        )
    moved = list(present)
    if column.kind == "category":
        asked = _in_order_of([present[index] for index in with_values], asked, column)
    for index, new in zip(with_values, asked, strict=True):
        old = present[index]
        if isinstance(old, Interval) and isinstance(new, Interval):
            moved[index] = replace(old, low=new.low, high=new.high)
        else:
            moved[index] = replace(new, blank=old.blank)
    return moved


def value_branches(branches: Sequence[Condition]) -> list[int]:
    """Give the positions of the branches that `at` or `groups` describe, in that order."""
    lows = [each.low if isinstance(each, Interval) else 0 for each in branches]
    with_values = [index for index, condition in enumerate(branches) if _has_values(condition)]
    return sorted(with_values, key=lows.__getitem__)


def _in_order_of(
    present: Sequence[Condition], asked: Sequence[Condition], column: Column
) -> Sequence[Condition]:
    """Keep the groups in their order, unless another leaves more branches some of their levels.

    Otherwise, to name the other side of a split would swap the rules under its branches.
    """
    from scipy.optimize import linear_sum_assignment

    levels = [set(levels_in(condition, column)) for condition in asked]
    overlaps = [[not new.isdisjoint(levels_in(old, column)) for new in levels] for old in present]
    stays_in_place = np.eye(len(asked)) / (len(asked) + 1)  # only breaks ties
    _branches, groups = linear_sum_assignment(stays_in_place + overlaps, maximize=True)
    return [asked[group] for group in groups]


def levels_in(condition: Condition, column: Column) -> list[str]:
    assert isinstance(condition, Levels)
    return [level for level in column.levels if condition.has(level)]


def unnamed_levels(
    step: ShapingStep, branches: Sequence[Condition], column: Column
) -> tuple[list[str], list[str]]:
    """Give the levels that several groups left out, and the named ones whose branch they joined."""
    if step.groups is None or len(step.groups) == 1:
        return [], []
    named = {_level(typed, column) for group in step.groups for typed in group}
    for levels in (set(levels_in(branch, column)) for branch in branches):
        if levels - named:
            return sorted(levels - named), sorted(levels & named)
    return [], []


def _has_values(condition: Condition) -> bool:
    """Tell whether a branch takes any number or level, and not only blanks or special codes."""
    if isinstance(condition, Interval):
        return condition.has_numbers
    return condition.complement or bool(condition.levels)


def is_possible(condition: Condition) -> bool:
    has_codes = isinstance(condition, Interval) and bool(condition.codes)
    return _has_values(condition) or has_codes or bool(condition.blank)


def with_blanks(branches: Sequence[Condition], blanks: int | Literal["own"]) -> list[Condition]:
    """Send the blanks down the branch of that number, or down a new and last one."""
    if blanks != "own" and blanks >= len(branches):
        raise RulekitError(f"`blanks=` is {blanks}, but the branches are 0 to {len(branches) - 1}.")
    placed = [replace(each, blank=index == blanks) for index, each in enumerate(branches)]
    if blanks != "own":
        return placed
    name = branches[0].column
    nothing = no_numbers(name) if isinstance(branches[0], Interval) else Levels(name)
    return [*placed, replace(nothing, blank=True)]


def with_reserved_values(
    branches: Sequence[Condition], column: Column, loans: Loans, rows: Mask
) -> list[Condition]:
    """Send blanks and each special code down the branch whose bad rate is nearest their own.

    Any that no loan at the node has is left unplaced, and will take the riskiest branch.
    """
    rates = [loans.counts(rows, each).bad_rate for each in branches]

    def nearest_to(reserved: Mask) -> int | None:
        counts = loans.counts(rows & reserved)
        filled = [index for index, rate in enumerate(rates) if not math.isnan(rate)]
        if not (counts.weight and filled):
            return None
        return min(filled, key=lambda index: abs(rates[index] - counts.bad_rate))

    placed = list(branches)
    for code in column.special:
        only_code = no_numbers(column.name, codes=[code])
        if (index := nearest_to(loans.where([only_code]))) is not None:
            interval = placed[index]
            assert isinstance(interval, Interval)
            placed[index] = replace(interval, codes=interval.codes | {code})
    if column.knows_blanks and (index := nearest_to(loans.cells(column.name).blank)) is not None:
        return with_blanks(placed, index)
    return placed


def with_opposites(condition: Condition, column: Column) -> list[Condition]:
    """Give a split that has this condition as one of its branches."""
    if isinstance(condition, Levels):
        return [condition, condition.opposite()]
    others = condition.outside() or [no_numbers(column.name)]
    other_codes = frozenset(column.special) - condition.codes
    others[0] = replace(others[0], codes=other_codes, blank=three_valued_not(condition.blank))
    return [*sorted([condition, *others], key=lambda interval: interval.low)]


def cuts_of(branches: Sequence[Condition]) -> list[float]:
    highs = (each.high for each in branches if isinstance(each, Interval) and each.has_numbers)
    return sorted(highs)[:-1]


class Visit(NamedTuple):
    """A node as it is reached. `source` is its index in the draft, and `parent` one in the result.

    `lineage` has the counts of each node on its `path`, from the root down.
    """

    source: int
    node: Node
    parent: int | None
    path: Path
    rows: Mask
    lineage: tuple[Counts, ...]


def settle(draft: Tree, top: int, loans: Loans) -> tuple[Tree, dict[int, Visit]]:
    """Weigh every node, and complete the splits from the node `top` down.

    A value that no branch takes goes down the riskiest, and a branch that no value can reach is
    dropped. Gives the new tree, and the leaves under `top` by their index in it.
    """
    changed = set(descendants(draft, top))
    nodes: list[Node] = []
    parents, leaves = [], {}
    total = loans.counts(loans.at_root)
    stack = [Visit(0, _weighed(draft[0], total), None, Path(0, {}, {}), loans.at_root, (total,))]
    while stack:
        visit = stack.pop()
        node, before, is_changed = visit.node, draft[visit.source], visit.source in changed
        children = list(_children(draft, visit, loans, len(nodes), is_changed))
        if len(children) == 1:  # a split with one branch left is no split
            node = replace(children[0].node, condition=node.condition)
            stack.append(visit._replace(source=children[0].source, node=node))
            continue
        if is_changed and not children:
            leaves[len(nodes)] = visit
        elif is_changed and not (before.candidates and np.allclose(before.weights, node.weights)):
            # It has no candidates, or those of other rows than reach it now.
            node = replace(node, candidates=(_measured([child.node for child in children]),))
        nodes.append(node)
        parents.append(visit.parent)
        stack += reversed(children)
    return linked(nodes, parents), leaves


def _children(
    draft: Tree, visit: Visit, loans: Loans, parent: int, is_changed: bool
) -> Iterator[Visit]:
    conditions = branch_conditions(draft, visit.source)
    if conditions and is_changed:
        conditions = _completed(conditions, visit, loans)
    for source, condition in zip(draft[visit.source].children, conditions, strict=True):
        rows = loans.where([condition], visit.rows)
        counts = loans.counts(rows)
        child = replace(_weighed(draft[source], counts), condition=condition)
        labelled, path = follow_branch(visit.path, visit.node, child, loans.schema)
        if not is_changed or is_possible(path.conditions[condition.column]):
            node = labelled if is_changed else child
            yield Visit(source, node, parent, path, rows, (*visit.lineage, counts))


def _completed(conditions: list[Condition], visit: Visit, loans: Loans) -> list[Condition]:
    rates = [loans.counts(visit.rows, each).bad_rate for each in conditions]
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
    ranges = value_branches(intervals) or [riskiest]
    intervals[ranges[0]] = replace(intervals[ranges[0]], low=-math.inf)
    intervals[ranges[-1]] = replace(intervals[ranges[-1]], high=math.inf)
    return [*intervals]


def _weighed(node: Node, counts: Counts) -> Node:
    return replace(node, weights=tuple(map(float, counts.mass)))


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
