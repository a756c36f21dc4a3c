"""`TreeEditor` lets an analyst shape a tree book step by step, with undo."""

import contextlib
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from rulekit._utils.language import _, use_language
from rulekit._utils.validation import validated
from rulekit._utils.values import as_pandas, fold
from rulekit.analysis import editor_tables
from rulekit.analysis.holdout import refuse_overlap
from rulekit.analysis.recount import recount
from rulekit.book.shaping import Blanks, ShapingStep
from rulekit.errors import RulekitError, RulekitWarning, suggestion, warn
from rulekit.learning.cutoffs import with_cutoffs_chosen_again
from rulekit.learning.shaping.flags import broken_limits, side_effects
from rulekit.learning.shaping.loans import Loans
from rulekit.learning.shaping.shaper import (
    Shaper,
    find_node,
    node_name,
    recorded,
    require_shapeable,
)
from rulekit.model.counts import TEST, TRAIN, Sample
from rulekit.model.nodes import branch_conditions, path_to
from rulekit.model.schema import Decision
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.edits import step_text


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
        table = self.figures.to_string(index=False, float_format=editor_tables.format_figure)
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
        return editor_tables.figures_table({"start": self._start, "now": self.book})

    def nodes(self) -> pd.DataFrame:
        """Give a row for each node, parents first, with its conditions, figures and flags."""
        with use_language(self.book.lang):
            return editor_tables.nodes_table(self.book)

    def candidates(self, node: int | str) -> pd.DataFrame:
        """Rank the columns as splits of a node: the learner's own choice, and then by gain."""
        splits = self._search.splits(path_to(self.book.tree, self._index(node)))
        with use_language(self.book.lang):
            return editor_tables.candidates_table(self._shaper.loans.schema, splits)

    def distribution(self, node: int | str, column: str) -> pd.DataFrame:
        """Give the loans and the bad rate of a node along a column, in ranges or by level."""
        index = self._index(node)
        is_tested = any(each.column == column for each in branch_conditions(self.book.tree, index))
        described = self.book.schema[column] if is_tested else self._shaper.column(column)
        with use_language(self.book.lang):
            return editor_tables.distribution_table(
                self.book, index, described, train=self._shaper.loans, test=self._test
            )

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
        in_view = checked.holdout_in_view or self._test is not None
        return self._commit(index, replace(checked, holdout_in_view=in_view))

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
                figures=editor_tables.figures_table({"before": undone.book, "after": self.book}),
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
        record = {
            "action": action,
            "node": node_name(self.book, index),
            "holdout_in_view": self._test is not None,
            **options,
        }
        return self._commit(index, validated(ShapingStep, record, "option"))

    def _commit(self, index: int, step: ShapingStep) -> Change:
        before = self.book
        with caught_warnings() as cautions:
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
                flags=(*unasked, *cautions, *(flag.text for flag in flags)),
                figures=editor_tables.figures_table({"before": before, "after": after}),
            )
        for caution in cautions:
            warn(caution)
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


@contextlib.contextmanager
def caught_warnings() -> Iterator[list[str]]:
    """Give a list that holds, once the block has ended, what rulekit warned of in it."""
    texts: list[str] = []
    with warnings.catch_warnings(record=True, action="always", category=RulekitWarning) as caught:
        yield texts
    texts += dict.fromkeys(str(each.message) for each in caught if each.category is RulekitWarning)


def _touched_ids(before: RuleBook, after: RuleBook) -> tuple[str, ...]:
    unchanged = set(before.rules)
    return tuple(rule.id for rule in after.rules if rule not in unchanged)
