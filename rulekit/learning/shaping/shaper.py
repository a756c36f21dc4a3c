"""Takes the steps of shaping: a book goes in, and a new, counted book comes out.

`Shaper` takes one step. `replay` takes recorded steps again, on a tree that was learned from the
same rows or from others.
"""

import contextlib
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import pandas as pd

from rulekit._utils.language import use_language
from rulekit._utils.values import matched_names, named_columns
from rulekit.book.integrity import check_size
from rulekit.book.kinds import kind_of
from rulekit.book.shaping import Blanks, ShapingStep
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.learning.column_settings import with_column_figures
from rulekit.learning.cutoffs import with_cutoffs, with_cutoffs_chosen_again
from rulekit.learning.loan_terms import with_terms_carried
from rulekit.learning.pooling import loans_by_level, with_rare_text, without_rare_text
from rulekit.learning.shaping.branches import (
    Visit,
    asked_branches,
    is_possible,
    moved_branches,
    settle,
    with_blanks,
    with_opposites,
    with_reserved_values,
)
from rulekit.learning.shaping.loans import Loans, SplitSearch
from rulekit.model.conditions import Condition, Interval, Levels
from rulekit.model.counts import TRAIN
from rulekit.model.nodes import Node, Tree, branch_conditions, descendants, grafted, path_to
from rulekit.model.risk import Cutoffs, CutoffTarget
from rulekit.model.risk_estimates import bounded_risk
from rulekit.model.schema import Column
from rulekit.rules import Rule, as_effects
from rulekit.scoring.outcomes import read_outcomes
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.parser import ConditionParser
from rulekit.text.reasons import reworded
from rulekit.text.wording import describe
from rulekit.text.written import when_text

_NO_WEIGHTS = (0.0, 0.0)  # `settle` weighs every node


def require_shapeable(book: RuleBook) -> None:
    if not kind_of(book).keeps_tree:
        raise RulekitError(f'Only a tree can be shaped, and this book is of kind "{book.kind}".')
    if not book.has_bad_rates:
        raise RulekitError("Shaping goes by bad rates, so the book needs a target and a bad label.")
    if not book.tree:
        raise RulekitError(
            "The book's rules were edited so that they no longer form a tree. `rulekit check` "
            "says which edit ended it."
        )


class Shaper:
    """Takes steps on `book`, and on the books that they give. A node is an index in `book.tree`."""

    def __init__(self, book: RuleBook, train: pd.DataFrame) -> None:
        require_shapeable(book)
        self._start, self._train = book, train
        outcomes, weights = read_outcomes(book, TRAIN, train)
        categories = {column.name for column in book.schema.columns if column.kind == "category"}
        series = named_columns(train)
        series = {name: series[name][outcomes >= 0] for name in series.keys() & categories}
        self._known_weights = None if weights is None else weights[outcomes >= 0]
        self._loans_by_level = loans_by_level(book.schema, series, self._known_weights)
        self.loans = Loans(book, TRAIN, train, with_rare_text(book, self._loans_by_level))
        if not self.loans.at_root.any():
            raise RulekitError(
                "No training row passes the written rules, so none reaches the tree."
            )

    @cached_property
    def search(self) -> SplitSearch:
        return SplitSearch(self._start, self.loans)

    def take(self, book: RuleBook, node: int, step: ShapingStep) -> RuleBook:
        """Raise a RulekitError if the step makes no sense. The step is not recorded here."""
        if step.action == "cutoffs":
            return with_cutoffs(book, CutoffTarget(**step.target or {}), self._train)
        schema = with_rare_text(book, self._loans_by_level)
        book = book if schema == book.schema else replace(book, schema=schema)
        act = {
            "split": self._split,
            "move": self._move,
            "prune": self._prune,
            "grow": self._grow,
            "decide": self._decide,
        }[step.action]
        with use_language(book.lang):
            book = act(book, node, step)
        return without_rare_text(book, self._loans_by_level)

    def column(self, name: str) -> Column:
        """Give a column that a split may test."""
        schema, left_out = self.loans.schema, self._start.provenance.left_out
        names = [column.name for column in schema.columns]
        matches = matched_names([name], names)
        if len(matches) == 1 and matches[0] in names:
            return schema[matches[0]]
        if name in left_out:
            why = left_out[name].replace("_", " ")
            raise RulekitError(
                f'"{name}" was left out of learning ({why}), so no split may use it.'
            )
        raise RulekitError(f'The book has no column "{name}". {suggestion(name, names)}')

    def best_column(self, book: RuleBook, node: int) -> str:
        splits = self.search.splits(path_to(book.tree, node))
        if not splits:
            raise RulekitError(
                "No column splits this node with any gain and within `min_samples_leaf=`. Name a "
                "column, and give `at=` or `groups=`."
            )
        return next(iter(splits))

    def split_into(self, book: RuleBook, node: int, conditions: Sequence[Condition]) -> RuleBook:
        """Replace whatever is under a node with a leaf for each of the conditions."""
        conditions = [each for each in conditions if is_possible(each)]
        self._require_loans(book, node, conditions)
        children = tuple(range(1, len(conditions) + 1))
        subtree = (
            Node(_NO_WEIGHTS, children=children),
            *(Node(_NO_WEIGHTS, condition, stop="by_hand") for condition in conditions),
        )
        return self._with_tree(book, grafted(book.tree, node, subtree), node)

    def _split(self, book: RuleBook, node: int, step: ShapingStep) -> RuleBook:
        column = self.column(step.column or self.best_column(book, node))
        path = path_to(book.tree, node)
        conditions = asked_branches(step, column)
        if conditions is None:
            splits = self.search.splits(path)
            if column.name not in splits:
                raise RulekitError(
                    f'No split on "{column.name}" has any gain here within `min_samples_leaf=`. To '
                    f"split it anyway, give `{'at' if column.kind == 'number' else 'groups'}=`."
                )
            _candidate, conditions = splits[column.name]
        else:
            rows = self.loans.where(path)
            conditions = with_reserved_values(conditions, column, self.loans, rows)
        return self.split_into(book, node, self._with_blanks(book, node, conditions, step.blanks))

    def _move(self, book: RuleBook, node: int, step: ShapingStep) -> RuleBook:
        present = branch_conditions(book.tree, node)
        if not present:
            raise RulekitError("A leaf has no cut to move. Give the number of a node that splits.")
        if step.at is None and step.groups is None and step.blanks is None:
            raise RulekitError("Say what to move: give `at=`, `groups=` or `blanks=`.")
        if step.blanks == "own":
            raise RulekitError("A move adds no branch. To give the blanks their own, use split.")
        conditions = present
        column = book.schema[present[0].column]
        if asked := asked_branches(step, column):
            conditions = moved_branches(present, asked, column)
        conditions = self._with_blanks(book, node, conditions, step.blanks)
        self._require_loans(book, node, list(filter(is_possible, conditions)))

        draft = list(book.tree)
        draft[node] = replace(draft[node], candidates=())
        for child, condition in zip(draft[node].children, conditions, strict=True):
            draft[child] = replace(draft[child], condition=condition)
        return self._with_tree(book, tuple(draft), node)

    def _prune(self, book: RuleBook, node: int, _step: ShapingStep) -> RuleBook:
        if not book.tree[node].children:
            raise RulekitError("A leaf has nothing to prune. Give the number of the node above it.")
        leaf = Node(_NO_WEIGHTS, stop="by_hand")
        return self._with_tree(book, grafted(book.tree, node, (leaf,)), node)

    def _grow(self, book: RuleBook, node: int, step: ShapingStep) -> RuleBook:
        assert step.max_rules
        check_size(len(book.rules) + step.max_rules - 1)
        subtree = self.search.grow(path_to(book.tree, node), step.max_rules)
        if len(subtree) == 1:
            stop = subtree[0].stop
            causes = {"pure": "its loans all have one outcome", "no_gain": "no split has any gain"}
            cause = causes.get(str(stop), f"of the limit {stop}")
            raise RulekitError(f"The node cannot grow, because {cause}. Split it by hand.")
        return self._with_tree(book, grafted(book.tree, node, subtree), node)

    def _decide(self, book: RuleBook, node: int, step: ShapingStep) -> RuleBook:
        rule_id = book.tree[node].rule
        if rule_id is None:
            raise RulekitError("Only a leaf has a decision. Prune the node first, or name a rule.")
        assert step.decision
        [old] = [rule for rule in book.rules if rule.id == rule_id]
        outcome = book.schema.target.outcome_of(step.decision)
        new = replace(old, decision=step.decision, outcome=outcome, pinned=True)
        if step.reason and step.reason.strip():
            new = replace(new, reason=step.reason.strip(), effects=None)
        elif old.effects is None and (step.reason is not None or new.decision != old.decision):
            [leaf] = settle(book.tree, node, self.loans)[1].values()
            new = replace(new, effects=as_effects(leaf.path.effects))
        new = reworded(new, book.schema, book.default.risk)
        return self._counted(book, [new if rule is old else rule for rule in book.rules], book.tree)

    def _with_blanks(
        self, book: RuleBook, node: int, conditions: list[Condition], blanks: Blanks
    ) -> list[Condition]:
        if blanks is None:
            return conditions
        path, name = path_to(book.tree, node), conditions[0].column
        if not all(each.blank for each in path if each.column == name):
            raise RulekitError(f'No blank of "{name}" can reach this node.')
        if blanks != "auto":
            return with_blanks(conditions, blanks)
        unplaced = [replace(each, blank=None) for each in conditions]
        without_codes = replace(book.schema[name], special=())  # which stay where they are
        return with_reserved_values(unplaced, without_codes, self.loans, self.loans.where(path))

    def _require_loans(self, book: RuleBook, node: int, conditions: Sequence[Condition]) -> None:
        if len(conditions) < 2:
            raise RulekitError("A split needs two branches or more.")
        rows = self.loans.where(path_to(book.tree, node))
        for condition in conditions:
            if not self.loans.counts(rows, condition).weight:
                words = describe(condition, book.schema[condition.column])
                raise RulekitError(f"No training loan at this node would take the branch {words}.")

    def _with_tree(self, book: RuleBook, draft: Tree, top: int) -> RuleBook:
        """Make the book of a tree that has changed from the node `top` down."""
        tree, leaves = settle(draft, top, self.loans)
        kept = {rule.id: rule for rule in book.rules}
        new: dict[int, Rule] = {}
        for index, leaf in leaves.items():
            old = kept.get(leaf.node.rule or "")
            if old is None:
                new[index] = _leaf_rule(book, leaf, Rule("", (), "", effects=()))
            elif set(old.conditions) != set(leaf.path.side):
                kept[old.id] = _leaf_rule(book, leaf, old)

        nodes = list(tree)
        riskiest_first = sorted(new, key=lambda index: -(new[index].risk or 0))
        for index, rule_id in zip(riskiest_first, _unused_ids(book, len(new)), strict=True):
            kept[rule_id] = replace(new[index], id=rule_id)
            nodes[index] = replace(nodes[index], rule=rule_id)
        ids = {node.rule for node in nodes}
        rules = [rule for rule in kept.values() if rule.id in ids]
        return self._counted(book, sorted(rules, key=lambda rule: -(rule.risk or 0)), tuple(nodes))

    def _counted(self, book: RuleBook, rules: Sequence[Rule], tree: Tree) -> RuleBook:
        ids = {rule.id for rule in rules}
        retired = (*book.retired, *(rule.id for rule in book.rules if rule.id not in ids))
        shaped = replace(book, rules=tuple(rules), tree=tree, retired=retired, samples={})
        shaped = with_terms_carried(book, shaped)
        sample = self.loans.sample(shaped)
        if shaped.tested_columns != book.tested_columns:
            is_known = self.loans.outcomes >= 0
            series = {name: self.loans.series[name][is_known] for name in shaped.columns_in_use}
            shaped = with_column_figures(shaped, series, self._known_weights)
        return replace(shaped, samples={TRAIN: sample})


def _leaf_rule(book: RuleBook, leaf: Visit, old: Rule) -> Rule:
    """Fit a rule to its leaf. It keeps its id, and a written reason goes with its decision."""
    risk = bounded_risk(*leaf.lineage)
    cutoffs = book.cutoffs or Cutoffs.starting_values(book.default.risk or 0)
    decision = cutoffs.for_rule(risk, leaf.lineage[-1])
    rule = replace(old, conditions=leaf.path.side, decision=decision, risk=risk)
    is_by_hand = old.decision and (old.pinned or book.cutoffs is None)
    if is_by_hand or rule.is_held(book.schema):
        decision = old.decision or "refer"
    if old.effects is not None or decision != old.decision:
        rule = replace(rule, effects=as_effects(leaf.path.effects))
    rule = replace(rule, decision=decision, outcome=book.schema.target.outcome_of(decision))
    return reworded(rule, book.schema, book.default.risk)


def recorded(book: RuleBook, step: ShapingStep) -> RuleBook:
    """Add a step to the book's settings, from which `learn` can take it again."""
    settings = dict(book.provenance.settings)
    settings["shaping"] = [*settings.pop("shaping", ()), step.as_record()]
    return replace(book, provenance=replace(book.provenance, settings=settings))


def _unused_ids(book: RuleBook, n_ids: int) -> list[str]:
    """Go on from the highest number that any rule of the book has ever had."""
    used = [*(rule.id for rule in book.all_rules), *book.retired]
    numbers = [found[1] for each in used if (found := re.fullmatch(r"[Rr](\d+)", each.strip()))]
    first = max(map(int, numbers), default=0) + 1
    n_digits = min(map(len, numbers), default=2)
    return [f"R{number:0{n_digits}}" for number in range(first, first + n_ids)]


def find_node(book: RuleBook, name: Sequence[str]) -> tuple[int, int]:
    """Follow a step's `node` as far as the tree allows. Give the node reached, and its depth."""
    node = 0
    for depth, text in enumerate(name):
        conditions = branch_conditions(book.tree, node)
        matches = [when_text([(each,)], book.schema) == text for each in conditions]
        if not any(matches):
            wanted = _read_condition(book, text)
            matches = [_is_alike(wanted, each, book.schema[wanted.column]) for each in conditions]
        if not any(matches):
            return node, depth
        node = book.tree[node].children[matches.index(True)]
    return node, len(name)


def replay(book: RuleBook, train: pd.DataFrame, steps: Sequence[ShapingStep]) -> RuleBook:
    shaper = Shaper(book, train)
    for number, step in enumerate(steps, start=1):
        try:
            with use_language(book.lang):
                if step.action == "cutoffs" and number > 1:  # "same" means as the editor showed
                    book = with_cutoffs_chosen_again(book, train, is_draft=True)
                book = recorded(_take_again(shaper, book, step, number), step)
        except RulekitError as error:
            raise RulekitError(f"Step {number} of shaping: {error}") from error
    return with_cutoffs_chosen_again(book, train)


def _take_again(shaper: Shaper, book: RuleBook, step: ShapingStep, number: int) -> RuleBook:
    """Other rows give another tree, so the step first makes whatever it needs to find there."""
    node, depth = find_node(book, step.node)
    if depth < len(step.node):
        warn(
            f"Step {number} of shaping names a node that this tree lacks. So the branch "
            f"{step.node[depth]} was put in, and the tree was grown again from there."
        )
    while depth < len(step.node):
        wanted = _read_condition(book, step.node[depth])
        branches = with_opposites(wanted, shaper.column(wanted.column))
        book = _regrown(shaper, shaper.split_into(book, node, branches), node, before=book)
        node, new_depth = find_node(book, step.node)
        if new_depth <= depth:
            raise RulekitError(f"the branch {step.node[depth]} cannot follow those before it.")
        depth = new_depth

    conditions = branch_conditions(book.tree, node)
    if step.action == "prune" and not conditions:
        return book
    if step.action == "decide" and conditions:
        book = shaper.take(book, node, ShapingStep(action="prune"))
    tested = conditions[0].column if conditions else None
    if step.action != "move" or step.column in (None, tested):
        return shaper.take(book, node, step)
    warn(
        f'A step of shaping moves a split on "{step.column}" that this tree lacks. So the split '
        "was put in, and the tree was grown again from there."
    )
    return _regrown(shaper, shaper.take(book, node, replace(step, action="split")), node, book)


def _regrown(shaper: Shaper, book: RuleBook, node: int, before: RuleBook) -> RuleBook:
    """Grow the node's new branches, which share as many leaves as it had `before`."""
    n_leaves = sum(not before.tree[index].children for index in descendants(before.tree, node))
    children = book.tree[node].children
    if (max_rules := n_leaves // len(children)) > 1:
        for child in reversed(children):  # the last goes first, so that no index moves
            with contextlib.suppress(RulekitError):  # a branch that cannot grow stays a leaf
                book = shaper.take(book, child, ShapingStep(action="grow", max_rules=max_rules))
    return book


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
