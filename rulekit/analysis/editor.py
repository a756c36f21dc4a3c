"""`TreeEditor` lets an analyst shape a tree book step by step, with undo."""

import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rulekit._utils.language import _, use_language
from rulekit._utils.validation import validated
from rulekit._utils.values import Mask, Numbers, as_pandas, fold
from rulekit.analysis.holdout import refuse_overlap
from rulekit.analysis.metrics import compute_metrics, counts_by_decision
from rulekit.analysis.recount import recount
from rulekit.book.shaping import Blanks, ShapingStep
from rulekit.errors import RulekitError, keeping_warnings, suggestion, warn
from rulekit.induction.features import find_bin_edges
from rulekit.learning.cutoffs import with_cutoffs_chosen_again
from rulekit.learning.shaping.branches import cuts_of, levels_in
from rulekit.learning.shaping.flags import broken_limits, side_effects
from rulekit.learning.shaping.loans import Loans
from rulekit.learning.shaping.shaper import Shaper, find_node, recorded, require_shapeable
from rulekit.model.conditions import (
    Condition,
    Interval,
    Levels,
    merge_by_column,
    no_numbers,
    only_blanks,
)
from rulekit.model.counts import TEST, TRAIN, Counts, Sample, add_up, ratio
from rulekit.model.nodes import branch_conditions, depths, descendants, parents_of, path_to
from rulekit.model.schema import Column, Decision
from rulekit.rules import shortest_form
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.edits import step_text
from rulekit.text.wording import describe, ordered_levels, predicate, special_code
from rulekit.text.written import when_text

_MOST_RANGES = 24


@dataclass(frozen=True, eq=False, repr=False)
class Change:
    """What one step did. `figures` has each sample `before` and `after` it.

    `rules` are the ids of those that it made or changed. `flags` name the limits that they break,
    and anything that the step did unasked.
    """

    text: str
    rules: tuple[str, ...]
    flags: tuple[str, ...]
    figures: pd.DataFrame

    def __repr__(self) -> str:
        table = self.figures.to_string(
            index=False, float_format=lambda n: f"{n:,.0f}" if abs(n) >= 100 else f"{n:.3f}"
        )
        return "\n".join([self.text, table, *(f"⚑ {flag}" for flag in self.flags)])


class NoChangeError(RulekitError):
    """The step would leave the book as it is."""


class _Done(NamedTuple):
    step: ShapingStep
    book: RuleBook
    change: Change


class TreeEditor:
    """Shape a tree book by hand, on its training rows, and see what that does on a hold-out.

    >>> import rulekit
    >>> loans = pd.DataFrame({"debt": range(40), "status": [0] * 30 + [1] * 10})
    >>> editor = TreeEditor(rulekit.learn(loans, target="status", bad=1), train=loans)
    >>> print(editor.move(0, at=25).text)
    At the root: cut on debt moved to 25.

    A node is a leaf's rule id, or its number in `nodes()` and the diagram; 0 is the root. A step
    may renumber the nodes after it. Each step returns a `Change`. One that breaks a limit of the
    book's settings is taken and flagged. One that makes no sense raises a RulekitError, and
    changes nothing. The book records its steps, so that `learn` can take them again.
    """

    def __init__(
        self, book: RuleBook, *, train: pd.DataFrame, test: pd.DataFrame | None = None
    ) -> None:
        require_book(book)
        require_shapeable(book)
        train, test = as_pandas(train), as_pandas(test)
        refuse_overlap(book, train, test)
        if book.awaiting_risk:
            book = recount(book, train)
        self._shaper, self._train = Shaper(book, train), train
        self._search = self._shaper.search  # the rows are binned now, so that no step waits for it
        self._test = None if test is None else Loans(book, TEST, test, self._shaper.loans.schema)
        if self._test:
            self._test.read(column.name for column in book.schema.columns)
        self._earlier_samples = book.samples
        self._start = self._with_samples(book, self._shaper.loans.sample(book))
        self._done: list[_Done] = []
        self._undone: list[_Done] = []
        if TRAIN in book.samples and self._start.samples[TRAIN].total != book.samples[TRAIN].total:
            warn(
                "train is not the table that the book was learned from. Rules that no step "
                "touches keep the risks that they had there."
            )

    @property
    def book(self) -> RuleBook:
        """The book as it stands: whole, and counted on the training rows and the hold-out."""
        return self._done[-1].book if self._done else self._start

    @property
    def start(self) -> RuleBook:
        """The book that the editor began with, counted likewise."""
        return self._start

    @property
    def changes(self) -> tuple[Change, ...]:
        return tuple(done.change for done in self._done)

    @property
    def steps(self) -> list[dict[str, Any]]:
        """This editor's steps as plain data, for `apply` or for `learn(shaping=)`."""
        return [done.step.as_record() for done in self._done]

    @property
    def undone(self) -> list[dict[str, Any]]:
        """The steps that `redo` would take, the next one first."""
        return [done.step.as_record() for done in reversed(self._undone)]

    @property
    def can_undo(self) -> bool:
        return bool(self._done)

    @property
    def can_redo(self) -> bool:
        return bool(self._undone)

    def figures(self) -> pd.DataFrame:
        """Give the approval rate, its bad rate, Gini and any money, at the `start` and `now`."""
        return _figures_table(start=self._start, now=self.book)

    def nodes(self) -> pd.DataFrame:
        """Give a row for each node, parents first, with its conditions, figures and flags."""
        with use_language(self.book.lang):
            return _nodes_table(self.book)

    def candidates(self, node: int | str) -> pd.DataFrame:
        """Rank the columns as splits of a node: the learner's own choice, and then by gain."""
        splits = self._search.splits(path_to(self.book.tree, self._index(node)))
        rows = []
        for best, branches in splits.values():
            column = self._shaper.loans.schema[best.column]
            with use_language(self.book.lang):
                words = " | ".join(predicate(each, column) for each in branches)
            groups = [levels_in(each, column) for each in branches if isinstance(each, Levels)]
            figures = (best.gain, best.gain_ratio, best.verdict)
            rows.append((column.name, words, cuts_of(branches), groups, *figures))
        names = ["column", "split", "at", "groups", "gain", "gain_ratio", "verdict"]
        return pd.DataFrame(rows, columns=names)

    def distribution(self, node: int | str, column: str) -> pd.DataFrame:
        """Give the loans and the bad rate of a node along a column, in ranges or by level."""
        tree, index, train = self.book.tree, self._index(node), self._shaper.loans
        present = branch_conditions(tree, index)
        is_tested = any(each.column == column for each in present)
        described = self.book.schema[column] if is_tested else self._shaper.column(column)
        branches = [each for each in present if each.column == described.name]
        samples = {"": train, "test_": self._test} if self._test else {"": train}
        rows = {prefix: loans.where(path_to(tree, index)) for prefix, loans in samples.items()}
        with use_language(self.book.lang):
            bins = list(_bins(described, train, rows[""], cuts_of(branches)))
        records = []
        for record, condition in bins:
            in_bin = train.where([condition], rows[""])
            taken = (n for n, each in enumerate(branches) if train.where([each], in_bin).any())
            record["branch"] = next(taken, -1)
            for prefix, loans in samples.items():
                counts = loans.counts(rows[prefix], condition)
                record |= _figures(counts, loans.counts(rows[prefix]), prefix)
            records.append(record)
        first = ["kind", "label", "low", "high", "level", "branch", "rows", "share", "bad_rate"]
        table = pd.DataFrame(records, columns=list(dict.fromkeys([*first, *records[0]])))
        return table[table["rows"] > 0].reset_index(drop=True)

    def split(
        self,
        node: int | str,
        column: str | None = None,
        *,
        at: float | Iterable[float] | None = None,
        groups: Sequence[Iterable[object]] | None = None,
        blanks: Blanks = None,
    ) -> Change:
        """Split a node, in place of whatever is under it. With no column, the best is taken.

        A number is cut `at` one value or several, and a value on a cut takes the lower branch. A
        category goes into `groups` of levels: one group stands against the rest, and with more,
        unnamed levels take the empty group if there is one, or else the riskiest. With neither, the
        column's best split is taken. `blanks` is the branch that takes them, counting from 0, or
        "own". By default blanks and special codes join the branch whose bad rate is nearest theirs.
        """
        if column is None and (at is not None or groups is not None):
            raise RulekitError("Name the column that `at=` or `groups=` is for.")
        if column is None:
            column = self._shaper.best_column(self.book, self._index(node))
        name = self._shaper.column(column).name
        return self._take(node, "split", column=name, at=at, groups=groups, blanks=blanks)

    def move(
        self,
        node: int | str,
        *,
        at: float | Iterable[float] | None = None,
        groups: Sequence[Iterable[object]] | None = None,
        blanks: Blanks = None,
    ) -> Change:
        """Move a node's cuts, regroup its levels or redirect its blanks, and keep what is under it.

        The rules under it keep their ids. A branch that no value can now reach is dropped.
        `blanks="auto"` places the blanks as `split` does by default.
        """
        conditions = branch_conditions(self.book.tree, self._index(node))
        column = conditions[0].column if conditions else None
        return self._take(node, "move", column=column, at=at, groups=groups, blanks=blanks)

    def prune(self, node: int | str) -> Change:
        """Make a node a leaf. `prune(0)` leaves an empty root to start from."""
        return self._take(node, "prune")

    def grow(self, node: int | str, *, max_rules: int = 4) -> Change:
        """Let the learner grow a node into at most that many rules, within the book's limits."""
        return self._take(node, "grow", max_rules=max_rules)

    def decide(self, node: int | str, decision: Decision, *, reason: str | None = None) -> Change:
        """Set a leaf's decision, whatever the cut-offs say, and optionally its reason.

        A written reason goes when its decision does. `reason=""` also restores the usual one.
        """
        return self._take(node, "decide", decision=decision, reason=reason)

    def apply(self, step: Mapping[str, Any]) -> Change:
        """Take a step that `steps` gave, from this editor or another."""
        checked = validated(ShapingStep, dict(step), "option")
        index, depth = find_node(self.book, checked.node)
        if depth < len(checked.node):
            raise RulekitError(f"The tree has no branch {checked.node[depth]} where the step is.")
        return self._commit(index, checked)

    def undo(self) -> Change:
        """Restore the book exactly as it was before the last step."""
        if not self._done:
            raise RulekitError("There is no step to undo.")
        undone = self._done.pop()
        self._undone.append(undone)
        with use_language(self.book.lang):
            return Change(
                _("Undone: {step}", step=undone.change.text),
                rules=_touched_ids(undone.book, self.book),
                flags=(),
                figures=_figures_table(before=undone.book, after=self.book),
            )

    def redo(self) -> Change:
        if not self._undone:
            raise RulekitError("There is no step to redo.")
        self._done.append(self._undone.pop())
        return self._done[-1].change

    def __copy__(self) -> Self:
        """A copy shares the rows and has its own history, so a step can be tried on it."""
        other = object.__new__(type(self))
        vars(other).update(vars(self), _done=list(self._done), _undone=list(self._undone))
        return other

    def __repr__(self) -> str:
        return f"<TreeEditor: {len(self.book.rules)} rules after {len(self._done)} steps>"

    def _index(self, node: int | str) -> int:
        tree = self.book.tree
        if isinstance(node, str) and (number := re.fullmatch(r"#(\d+)", node.strip())):
            node = int(number[1])  # as the diagram writes it
        if isinstance(node, str):
            ids = {each.rule: index for index, each in enumerate(tree) if each.rule}
            for rule_id, index in ids.items():
                if fold(rule_id) == fold(node):
                    return index
            raise RulekitError(f'No leaf of the tree is the rule "{node}". {suggestion(node, ids)}')
        is_whole = isinstance(node, int | np.integer) and not isinstance(node, bool)
        if not (is_whole and 0 <= node < len(tree)):
            raise RulekitError(f"There is no node {node!r}. They are 0 to {len(tree) - 1}.")
        return int(node)

    def _take(self, node: int | str, action: str, **options: Any) -> Change:
        index = self._index(node)
        path = [when_text([(each,)], self.book.schema) for each in path_to(self.book.tree, index)]
        record = {"action": action, "node": path, **options}
        return self._commit(index, validated(ShapingStep, record, "option"))

    def _commit(self, index: int, step: ShapingStep) -> Change:
        before = self.book
        step = replace(step, holdout_in_view=step.holdout_in_view or self._test is not None)
        with keeping_warnings() as cautions:
            shaped = recorded(self._shaper.take(before, index, step), step)
            after = with_cutoffs_chosen_again(shaped, self._train, is_draft=True)
        if not _touched_ids(before, shaped) and shaped.cutoffs == before.cutoffs:
            raise NoChangeError("The book is like that already, so the step would change nothing.")
        after = self._with_samples(after, after.samples[TRAIN])
        touched = _touched_ids(before, after)
        with use_language(after.lang):
            flags = [flag for flag in broken_limits(after) if set(flag.rules) & set(touched)]
            unasked = side_effects(before, after, index, step)
            change = Change(
                step_text(step),
                rules=touched,
                flags=(*unasked, *dict.fromkeys(cautions), *(flag.text for flag in flags)),
                figures=_figures_table(before=before, after=after),
            )
        self._done.append(_Done(step, after, change))
        self._undone.clear()
        return change

    def _with_samples(self, book: RuleBook, train: Sample) -> RuleBook:
        """Add the hold-out's counts, and keep what the first book knew of the same rows."""
        samples = {TRAIN: train}
        if self._test:
            samples[TEST] = self._test.sample(book)
        for name, sample in samples.items():
            earlier = self._earlier_samples.get(name)
            if earlier and earlier.total == sample.total:
                is_unshaped = book.samples is self._earlier_samples  # each step makes new ones
                is_same = is_unshaped and earlier.by_rule == sample.by_rule
                samples[name] = replace(
                    sample,
                    origin=earlier.origin,
                    boosted_gini=earlier.boosted_gini,
                    fidelity=earlier.fidelity if is_same else None,
                )
        return replace(book, samples=samples)


def _touched_ids(before: RuleBook, after: RuleBook) -> tuple[str, ...]:
    unchanged = set(before.rules)
    return tuple(rule.id for rule in after.rules if rule not in unchanged)


def _figures_table(**books: RuleBook) -> pd.DataFrame:
    """Give a row for each sample and each of the named books."""
    records = []
    for sample_name, (name, book) in itertools.product((TRAIN, TEST), books.items()):
        if sample := book.samples.get(sample_name):
            metrics = compute_metrics(book, sample)
            approved = add_up([sample.total.emptied(), counts_by_decision(book, sample)["approve"]])
            record = {
                "sample": sample_name,
                "book": name,
                "rules": len(book.rules),
                "approval_rate": metrics.approval_rate,
                "refer_rate": metrics.refer_rate,
                "approved_bad_rate": metrics.approved_bad_rate,
                "gini": metrics.gini,
            }
            records.append(record | approved.money("approved_"))
    return pd.DataFrame(records).drop(columns="approved_bad_rate_by_amount", errors="ignore")


def _nodes_table(book: RuleBook) -> pd.DataFrame:
    """A node's figures are the sums of its rules', so they agree with the report's."""
    tree, flags = book.tree, broken_limits(book)
    rules = {rule.id: rule for rule in book.rules}
    parents = parents_of(tree)
    records = []
    for index, (node, depth) in enumerate(zip(tree, depths(tree), strict=True)):
        rule, branches = rules.get(node.rule or ""), branch_conditions(tree, index)
        ids = [rule_id for each in descendants(tree, index) if (rule_id := tree[each].rule)]
        own, merged = node.condition, merge_by_column(path_to(tree, index))
        side = tuple(shortest_form(each, book.schema[each.column]) for each in merged)
        record = {
            "node": index,
            "parent": parents.get(index, -1),
            "depth": depth,
            "rule": node.rule or "",
            "decision": rule.decision if rule else "",
            "column": branches[0].column if branches else "",
            "branch": describe(own, book.schema[own.column]) if own else "",
            "when": when_text([side], book.schema),
            "risk": rule.risk if rule else math.nan,
        }
        for prefix, name in (("", TRAIN), ("test_", TEST)):
            if sample := book.samples.get(name):
                counts = add_up(sample.by_rule[rule_id] for rule_id in ids)
                record |= _figures(counts, sample.total, prefix) | counts.money(prefix)
        record["flags"] = " ".join(flag.text for flag in flags if node.rule in flag.rules)
        records.append(record)
    return pd.DataFrame(records)


def _figures(counts: Counts, total: Counts, prefix: str) -> dict[str, float]:
    return {
        f"{prefix}rows": counts.n_rows,
        f"{prefix}share": ratio(counts.weight, total.weight),
        f"{prefix}bads": counts.rows[-1],
        f"{prefix}bad_rate": counts.bad_rate,
    }


def _bins(
    column: Column, train: Loans, rows: Mask, cuts: Sequence[float]
) -> Iterator[tuple[dict[str, Any], Condition]]:
    """Describe each bin, and give its condition. The node's own `cuts` are among the edges."""

    def row(kind: str, label: str, **values: Any) -> dict[str, Any]:
        return {
            "kind": kind,
            "label": label,
            "low": math.nan,
            "high": math.nan,
            "level": "",
        } | values

    cells, name = train.cells(column.name), column.name
    if isinstance(cells, Numbers):
        weights = None if train.weights is None else train.weights[rows]
        found = find_bin_edges(cells.values[rows], weights, _MOST_RANGES, column.special)
        edges = np.union1d(found, cuts).tolist()
        for low, high in itertools.pairwise([-math.inf, *edges, math.inf]):
            interval = Interval(name, low, high)
            label = predicate(interval, replace(column, special=()))
            yield row("range", label, low=low, high=high), interval
        for code in column.special:
            yield row("code", special_code(code, column)), no_numbers(name, codes=[code])
    else:
        named = Levels(name, frozenset(column.levels))
        for level in ordered_levels(named, column):
            label = dict(column.value_labels).get(level, level)
            yield row("level", label, level=level), Levels(name, frozenset([level]))
        if column.has_other:
            yield row("other", _("any other")), replace(named, complement=True)
    yield row("blank", _("blank")), only_blanks(column)
