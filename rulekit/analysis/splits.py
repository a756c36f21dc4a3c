"""This module explains a tree's splits: each column's best split at a node, and why one won."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from rulekit._utils.language import _
from rulekit._utils.weights import weighted_by
from rulekit.errors import RulekitError
from rulekit.model.nodes import Node, Tree
from rulekit.model.schema import Column
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.edits import why_no_tree
from rulekit.text.wording import describe


@dataclass(frozen=True)
class WorkedTree:
    """This puts a fitted tree's nodes into words. `criterion` is what chose its splits."""

    tree: Tree
    columns: Sequence[Column]
    criterion: str
    spare: Sequence[Column] = ()  # an edit may split on these, though the learner never tried them
    is_weighted: bool = False

    @classmethod
    def of(cls, source: Any) -> Self:
        """Take the tree of a tree book or of a fitted `C45Classifier`."""
        if isinstance(source, RuleBook) and source.tree:
            criterion = str(source.provenance.settings.get("criterion", "gain_ratio"))
            if source.provenance.guide and criterion == "gain_ratio":
                criterion = "guided"
            schema = source.schema
            is_weighted = bool(weighted_by(schema))
            return cls(source.tree, schema.columns, criterion, schema.spare, is_weighted)
        if hasattr(source, "nodes_"):
            return cls(source.nodes_, source.columns_, source.criterion)
        if isinstance(source, RuleBook) and (explanation := why_no_tree(source)):
            raise RulekitError(explanation)
        raise RulekitError(
            "Only a book with a tree, or a fitted C45Classifier, has splits to show."
        )

    def node(self, index: int) -> Node:
        if not 0 <= index < len(self.tree):
            raise RulekitError(
                f"There is no node {index}: they run from 0 to {len(self.tree) - 1}."
            )
        return self.tree[index]

    def is_counted(self, index: int) -> bool:
        """An edit that changes a node's rows leaves it with no weight until the book is counted."""
        node = self.node(index)
        return node.weight > 0 or node.stop == "empty"

    def place(self, index: int) -> str:
        """Describe the branch that leads to the node."""
        condition = self.node(index).condition
        if condition is None:
            return _("all rows")
        columns = {column.name: column for column in (*self.columns, *self.spare)}
        return describe(condition, columns[condition.column])

    def outcome(self, index: int) -> str:
        """Say which column the node splits on or, for a leaf, its rule and why growth stopped."""
        node = self.node(index)
        if not node.children:
            stopped = _("A leaf: {why}.", why=_stop_reason_texts()[node.stop or "pruned"])
            return f"{node.rule}. {stopped}" if node.rule else stopped
        if node.winner:
            return _("Split on {column}.", column=node.winner.column)
        condition = self.node(node.children[0]).condition
        column = condition.column if condition else ""
        return _(
            "Split on {column}. No gains are kept for an edited split or a matrix.", column=column
        )

    def candidates(self, index: int) -> pd.DataFrame:
        """Give each column's best split at the node: the winner, and then the others by merit."""
        node, by_ratio = self.node(index), self.criterion == "gain_ratio"
        ranked = sorted(
            node.candidates, key=lambda split: -(split.gain_ratio if by_ratio else split.gain)
        )
        ranked.sort(key=lambda split: split != node.winner)
        verdicts = _verdict_texts(by_ratio)
        records = []
        for split in ranked:
            figures = (split.gain, split.split_information, split.gain_ratio)
            records.append((split.column, *figures, verdicts[split.verdict]))
        why_none = _("No allowed split has any gain.") if node.winner else self.outcome(index)
        if node.winner and node.winner.verdict == "by_hand":
            why_none = _("It was not compared.")
        columns_with_split = {split.column for split in ranked}
        for column in self.columns:
            if column.name not in columns_with_split:
                records.append((column.name, math.nan, math.nan, math.nan, why_none))
        names = ["column", "gain", "split_information", "gain_ratio", "verdict"]
        return pd.DataFrame(records, columns=names).set_index("column")


def explain_split(source: Any, *, node: int = 0) -> pd.DataFrame:
    """Give the `gain`, `split_information` and `gain_ratio` of each column's best split at a node.

    `source` is a tree book or a fitted `C45Classifier`, and node 0 is the root. `verdict` says why
    the column won or lost. Gains are net of C4.5's charge for choosing a cut.
    """
    return WorkedTree.of(source).candidates(node)


def _verdict_texts(by_ratio: bool) -> dict[str, str]:
    if by_ratio:
        won = _("Won: the best ratio among columns of at least average gain.")
        lost = _("Its ratio is no better.")
    else:
        won = _("Won: the best gain.")
        lost = _("Its gain is no better.")
    return {
        "won": won,
        "lost": lost,
        "forced": _("Won: named as the first split."),
        "by_hand": _("The analyst chose or kept it."),
        "won_later": _("Won: the subtree that grows from it gains the most."),
        "lost_later": _("The best split by itself, but its subtree gains less."),
        "below_average": _("Its gain is below the average."),
        "min_gain": _("Its gain is under min_gain."),
        "min_gain_ratio": _("Its ratio is under min_gain_ratio."),
        "max_conditions": _("The path already has its most columns."),
        "max_leaf_nodes": _("It would make too many rules."),
    }


def _stop_reason_texts() -> dict[str, str]:
    return {
        "empty": _("no training row came here"),
        "pure": _("all of its rows have one outcome"),
        "max_depth": _("the path has its most splits"),
        "max_leaf_nodes": _("the rules allowed gain more elsewhere"),
        "max_conditions": _("the path has its most columns"),
        "min_samples_split": _("it has too few rows to split"),
        "min_samples_leaf": _("a branch would have too few rows"),
        "min_gain": _("no split reaches min_gain"),
        "min_gain_ratio": _("no split reaches min_gain_ratio"),
        "no_gain": _("no split has any gain"),
        "by_hand": _("the analyst made it one"),
        "pruned": _("pruning removed its splits"),
        "edited": _("an edit made it one"),
    }
