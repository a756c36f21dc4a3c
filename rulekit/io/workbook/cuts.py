"""A cut that several rules share stands once, in a numbered table on the Fields sheet.

On the Edit sheet, each of those rules has a formula such as `=cut_3`. That name looks the cut up by
its number, so it survives sorting and deleting on both sheets.
"""

import functools
import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from rulekit.io.workbook.cells import Cell, Mistakes, WorkbookFile
from rulekit.io.workbook.grammar import Words
from rulekit.io.workbook.tables import find_table
from rulekit.model.conditions import Condition, Interval
from rulekit.model.nodes import Tree, descendants
from rulekit.scoring.rule_book import RuleBook

_REFERENCE = re.compile(r"=\+?\s*cut_([0-9]+)\s*", re.IGNORECASE)


class SharedCut(NamedTuple):
    number: int
    column: str
    value: float
    rule_ids: tuple[str, ...]

    @property
    def name(self) -> str:
        return _name_of(self.number)


def _name_of(number: int) -> str:
    return f"cut_{number}"


def shared_cuts(book: RuleBook) -> list[SharedCut]:
    """List the cuts that two rules or more have, by column and value.

    In a tree, two nodes that happen to cut at the same value have a cut each. An override shares
    none, since a policy must not move with a learned rule.
    """
    nodes = _nodes_of_cuts(book.tree)
    ids_by_cut: dict[tuple[str, float, int], list[str]] = {}
    for rule in book.rules:
        for condition in rule.conditions:
            for value in _limits(condition):
                node = nodes.get((rule.id, condition.column, value), 0)
                ids_by_cut.setdefault((condition.column, value, node), []).append(rule.id)
    shared = sorted((cut, ids) for cut, ids in ids_by_cut.items() if len(ids) > 1)
    return [
        SharedCut(number, column, value, tuple(ids))
        for number, ((column, value, _node), ids) in enumerate(shared, start=1)
    ]


def _limits(condition: Condition | None) -> set[float]:
    if not isinstance(condition, Interval):
        return set()
    return {limit for limit in (condition.low, condition.high) if math.isfinite(limit)}


def _nodes_of_cuts(tree: Tree) -> dict[tuple[str, str, float], int]:
    """Give the node that makes each cut on the way to a rule, by (rule id, column, value)."""

    def cuts_under(child: int) -> Iterator[tuple[str, str, float]]:
        if condition := tree[child].condition:
            for value in _limits(condition):
                for index in descendants(tree, child):
                    if rule_id := tree[index].rule:
                        yield rule_id, condition.column, value

    return {
        cut: parent
        for parent, node in enumerate(tree)
        for child in node.children
        for cut in cuts_under(child)
    }


class CutReader:
    """Follow a reference to a cut, without trusting the result that the file has stored for it.

    A program that does not calculate leaves that result empty, or as it was before the cut moved.
    """

    def __init__(self, file: WorkbookFile, words: Words) -> None:
        self._file = file
        self._words = words

    def follow(self, cell: Cell) -> Cell:
        """Give the cell of the cut to which a cell refers, or else the cell itself."""
        reference = _REFERENCE.fullmatch(cell.formula)
        if not reference or "cuts" not in self._words:
            return cell
        number = int(reference[1])
        cut = self._cells.get(number)
        if cut is None or _name_of(number) not in self._file.workbook.defined_names:
            sheet_name = self._words["sheet"]["fields"]
            return Cell(
                cell.address,
                fault=f'the sheet "{sheet_name}" has no cut {number}. Type a number here.',
            )
        if cut.number is None:
            return Cell(cut.address, fault=cut.fault or "a shared cut must be a number.")
        return cut

    @functools.cached_property
    def _cells(self) -> dict[float | None, Cell]:
        # A mistake matters only in a cut that a rule still refers to.
        rows = find_table(self._file, self._words, "cuts").filled_rows(Mistakes())
        # Of two rows with one number, the formulas find the first.
        return {row["number"].number: row["value"] for row in reversed(rows)}
