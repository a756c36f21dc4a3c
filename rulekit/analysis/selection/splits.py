"""The worked view of a tree: at each node, what every column offered and why one won."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import pandas as pd

from rulekit._utils.language import _
from rulekit.errors import RulekitError
from rulekit.nodes import Node, Tree
from rulekit.rules import RuleBook
from rulekit.schema import Column
from rulekit.text.wording import describe


@dataclass(frozen=True)
class WorkedTree:
    tree: Tree
    columns: Sequence[Column]
    criterion: str

    @classmethod
    def of(cls, source: Any) -> Self:
        if isinstance(source, RuleBook) and source.tree:
            criterion = str(source.provenance.settings.get("criterion", "gain_ratio"))
            if source.provenance.guide and criterion == "gain_ratio":
                criterion = "guided"
            return cls(source.tree, source.schema.columns, criterion)
        if hasattr(source, "nodes_"):
            return cls(source.nodes_, source.columns_, source.criterion)
        raise RulekitError(
            "Only an unedited tree book or a fitted C45Classifier has splits to show."
        )

    def node(self, index: int) -> Node:
        if not 0 <= index < len(self.tree):
            raise RulekitError(
                f"There is no node {index}: they run from 0 to {len(self.tree) - 1}."
            )
        return self.tree[index]

    def place(self, index: int) -> str:
        """The branch that leads to the node."""
        condition = self.node(index).condition
        if condition is None:
            return _("all rows")
        return describe(condition, next(c for c in self.columns if c.name == condition.column))

    def outcome(self, index: int) -> str:
        node = self.node(index)
        if not node.children:
            stopped = _("A leaf: {why}.", why=_stops()[node.stop or "pruned"])
            return f"{node.rule}. {stopped}" if node.rule else stopped
        winner = node.winner
        name = winner.column if winner else ""
        return _("Split on {column}.", column=name)

    def candidates(self, index: int) -> pd.DataFrame:
        node, by_ratio = self.node(index), self.criterion == "gain_ratio"
        verdicts = _verdicts(by_ratio)
        ranked = sorted(
            node.candidates,
            key=lambda each: (each != node.winner, -(each.gain_ratio if by_ratio else each.gain)),
        )
        rows = [
            (
                each.column,
                each.gain,
                each.split_information,
                each.gain_ratio,
                verdicts[each.verdict],
            )
            for each in ranked
        ]
        otherwise = _("No allowed split has any gain.") if node.children else self.outcome(index)
        offered = {each.column for each in ranked}
        unusable = [column.name for column in self.columns if column.name not in offered]
        rows += [(name, math.nan, math.nan, math.nan, otherwise) for name in unusable]
        names = ["column", "gain", "split_information", "gain_ratio", "verdict"]
        return pd.DataFrame(rows, columns=names).set_index("column")


def explain_split(source: Any, *, node: int = 0) -> pd.DataFrame:
    """By column: the `gain`, `split_information` and `gain_ratio` of its best split at one node.

    `source` is a tree book or a fitted `C45Classifier`, and node 0 is the root. `verdict` says why
    the column won or lost. Gains are net of C4.5's charge for choosing a cut.
    """
    return WorkedTree.of(source).candidates(node)


def _verdicts(by_ratio: bool) -> dict[str, str]:
    return {
        "won": _("Won: the best ratio among columns of at least average gain.")
        if by_ratio
        else _("Won: the best gain."),
        "forced": _("Won: named as the first split."),
        "won_later": _("Won: the subtree that grows from it gains the most."),
        "lost_later": _("The best split by itself, but its subtree gains less."),
        "lost": _("Its ratio is no better.") if by_ratio else _("Its gain is no better."),
        "below_average": _("Its gain is below the average."),
        "min_gain": _("Its gain is under min_gain."),
        "min_gain_ratio": _("Its ratio is under min_gain_ratio."),
        "max_conditions": _("The path already has its most columns."),
        "max_leaf_nodes": _("It would make too many rules."),
    }


def _stops() -> dict[str, str]:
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
        "pruned": _("pruning removed its splits"),
    }
