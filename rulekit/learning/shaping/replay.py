"""Recorded steps are taken again here, on a tree that was learned from the same rows or others."""

import contextlib
from collections.abc import Sequence

import pandas as pd

from rulekit._utils.language import use_language
from rulekit.book.shaping import ShapingStep
from rulekit.errors import RulekitError, warn
from rulekit.learning.cutoffs import with_cutoffs_chosen_again
from rulekit.learning.shaping.branches import with_opposites
from rulekit.learning.shaping.shaper import Shaper, recorded
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.nodes import branch_conditions, descendants, path_to
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.parser import ConditionParser
from rulekit.text.written import when_text


def node_name(book: RuleBook, node: int) -> tuple[str, ...]:
    """Name a node by the conditions that lead to it."""
    return tuple(when_text([(condition,)], book.schema) for condition in path_to(book.tree, node))


def find_node(book: RuleBook, name: Sequence[str]) -> tuple[int, int]:
    """Follow a node's name as far as the tree allows. Give the node reached, and its depth."""
    node = 0
    for depth, text in enumerate(name):
        conditions = branch_conditions(book.tree, node)
        texts = [when_text([(condition,)], book.schema) for condition in conditions]
        if text in texts:
            branch = texts.index(text)
        else:
            wanted = _read_condition(book, text)
            column = book.schema[wanted.column]
            are_alike = [_is_alike(wanted, condition, column) for condition in conditions]
            if not any(are_alike):
                return node, depth
            branch = are_alike.index(True)
        node = book.tree[node].children[branch]
    return node, len(name)


def replay(book: RuleBook, train: pd.DataFrame, steps: Sequence[ShapingStep]) -> RuleBook:
    shaper = Shaper(book, train)
    for number, step in enumerate(steps, start=1):
        try:
            with use_language(book.lang):
                book = recorded(_take_again(shaper, book, step, number), step)
        except RulekitError as error:
            raise RulekitError(f"Step {number} of shaping: {error}") from error
    return with_cutoffs_chosen_again(book)


def _take_again(shaper: Shaper, book: RuleBook, step: ShapingStep, number: int) -> RuleBook:
    """Other rows give another tree, so the step first makes whatever it needs to find there."""
    node, depth = find_node(book, step.node)
    if depth < len(step.node):
        warn(
            f"Step {number} of shaping names a node that this tree lacks. So the branch "
            f"{step.node[depth]} was put in, and the tree was grown again from there."
        )
    while depth < len(step.node):
        book = _with_branch(shaper, book, node, _read_condition(book, step.node[depth]))
        node, new_depth = find_node(book, step.node)
        if new_depth <= depth:
            raise RulekitError(f"the branch {step.node[depth]} cannot follow those before it.")
        depth = new_depth

    conditions = branch_conditions(book.tree, node)
    if step.action == "prune" and not conditions:
        return book
    if step.action == "decide" and conditions:
        book = shaper.take(book, node, ShapingStep(action="prune"))
    if step.action == "move":
        return _move_again(shaper, book, node, step)
    return shaper.take(book, node, step)


def _move_again(shaper: Shaper, book: RuleBook, node: int, step: ShapingStep) -> RuleBook:
    conditions = branch_conditions(book.tree, node)
    if step.column is None or (conditions and conditions[0].column == step.column):
        return shaper.take(book, node, step)
    warn(
        f'A step of shaping moves a split on "{step.column}" that this tree lacks. So the split '
        "was put in, and the tree was grown again from there."
    )
    split = ShapingStep(
        action="split", column=step.column, at=step.at, groups=step.groups, blanks=step.blanks
    )
    return _regrown(shaper, shaper.take(book, node, split), node, _n_leaves(book, node))


def _with_branch(shaper: Shaper, book: RuleBook, node: int, condition: Condition) -> RuleBook:
    conditions = with_opposites(condition, shaper.column(condition.column))
    return _regrown(shaper, shaper.split_into(book, node, conditions), node, _n_leaves(book, node))


def _regrown(shaper: Shaper, book: RuleBook, node: int, n_leaves: int) -> RuleBook:
    """Share `n_leaves` among the node's branches. The last goes first, so that no index moves."""
    children = book.tree[node].children
    if (max_rules := n_leaves // len(children)) > 1:
        for child in reversed(children):
            with contextlib.suppress(RulekitError):  # a branch that cannot grow stays a leaf
                book = shaper.take(book, child, ShapingStep(action="grow", max_rules=max_rules))
    return book


def _n_leaves(book: RuleBook, node: int) -> int:
    return sum(not book.tree[index].children for index in descendants(book.tree, node))


def _read_condition(book: RuleBook, text: str) -> Condition:
    names = [column.name for column in book.schema.all_columns]
    parser = ConditionParser(names, book.schema.__getitem__)
    match parser.read(text, "Its node"):
        case [(condition,)] if condition.column in names:
            return condition
    raise RulekitError(f"each condition of a node must be on one column, and {text} is not.")


def _is_alike(wanted: Condition, branch: Condition, column: Column) -> bool:
    """A condition that was typed with no word on blanks matches wherever they go."""
    if wanted.column != branch.column or wanted.blank not in (None, branch.blank):
        return False
    if isinstance(wanted, Interval) and isinstance(branch, Interval):
        return (wanted.low, wanted.high) == (branch.low, branch.high)
    assert isinstance(wanted, Levels) and isinstance(branch, Levels)
    if column.has_other and wanted.complement != branch.complement:
        return False
    return all(wanted.has(level) == branch.has(level) for level in column.levels)
