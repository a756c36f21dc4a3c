"""The page's requests are checked here, and a step's is turned into a call of the editor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal, assert_never

from pydantic import Field

from rulekit._utils.language import _
from rulekit.analysis.editor import Change, TreeEditor
from rulekit.errors import RulekitError, suggestion
from rulekit.io.tables.numbers import parse_number
from rulekit.learning.shaping.branches import value_branches
from rulekit.model.conditions import Condition, Levels
from rulekit.model.nodes import branch_conditions, path_to
from rulekit.model.schema import Column, Decision
from rulekit.scoring.rule_book import RuleBook

Groups = list[list[str | None]]  # None stands for "any other" level


@dataclass(frozen=True, kw_only=True)
class Form:
    """Each request names the revision of the book that its page shows."""

    revision: int

    def check(self, book: RuleBook) -> None:
        """Refuse a form that does not fit the book."""


@dataclass(frozen=True, kw_only=True)
class RuleForm(Form):
    when: str


@dataclass(frozen=True, kw_only=True)
class NodeForm(Form):
    node: Annotated[int, Field(ge=0)]
    column: str = ""

    def check(self, book: RuleBook) -> None:
        if self.node >= len(book.tree):
            raise RulekitError(f"There is no node {self.node}.")

    def column_in(self, book: RuleBook) -> Column:
        columns = {column.name: column for column in book.schema.all_columns}
        if self.column not in columns:
            hint = suggestion(self.column, columns)
            raise RulekitError(f'There is no column "{self.column}". {hint}')
        return columns[self.column]


@dataclass(frozen=True, kw_only=True)
class StepForm(NodeForm):
    """`at` has the cuts as they were typed."""

    action: Literal["split", "move", "prune", "grow", "decide"]
    at: list[str] | None = None
    groups: Groups | None = None
    blanks: Annotated[int, Field(ge=0)] | Literal["own"] | None = None
    max_rules: int = 4
    decision: Decision = "refer"
    reason: str = ""

    def make(self, editor: TreeEditor) -> Change:
        match self.action:
            case "split":
                return editor.split(self.node, self.column, **self._split_options(editor))
            case "move":
                groups = _with_rest(self._moved_groups(editor.book))
                at, blanks = self._at(editor.book), self._moved_blanks(editor.book)
                return editor.move(self.node, at=at, groups=groups, blanks=blanks)
            case "prune":
                return editor.prune(self.node)
            case "grow":
                return editor.grow(self.node, max_rules=self.max_rules)
            case "decide":
                return editor.decide(self.node, self.decision, reason=self.reason.strip())
            case _:
                assert_never(self.action)

    def cuts(self, book: RuleBook) -> dict[str, float]:
        """Give the number that each cut's text means. An empty field is no cut."""
        return {
            text: read_cut(text, self.column_in(book)) for text in self.at or () if text.strip()
        }

    def _split_options(self, editor: TreeEditor) -> dict[str, Any]:
        at = self._at(editor.book)
        if at == [] and self.blanks != "own":
            # Only the learner can set special codes against all numbers, which takes no cut.
            candidates = editor.candidates(self.node)
            if [] not in list(candidates["at"][candidates["column"] == self.column]):
                raise RulekitError(_("Type a cut, or click on the chart."))
            at = None
        if self.groups and len(self.groups) == 1:
            if self.blanks != "own" or None in self.groups[0]:
                raise RulekitError(_("Put some levels in another branch, or click on the chart."))
            return {"groups": self.groups, "blanks": 1}  # one group stands against the rest
        return {"at": at, "groups": _with_rest(self.groups), "blanks": self.blanks}

    def _at(self, book: RuleBook) -> list[float] | None:
        return None if self.at is None else sorted(self.cuts(book).values())

    def _moved_groups(self, book: RuleBook) -> Groups | None:
        """The page lists the levels that have loans here. Any other stays in its branch."""
        present, column = branch_conditions(book.tree, self.node), self.column_in(book)
        positions = value_branches(present)
        if self.groups is None or len(self.groups) != len(positions):
            return self.groups
        named = {level for group in self.groups for level in group}
        path = [each for each in path_to(book.tree, self.node) if each.column == self.column]
        levels = [*column.levels, None] if column.has_other else column.levels
        unnamed = [level for level in levels if level not in named]
        return [
            [*group, *(level for level in unnamed if _takes([*path, present[position]], level))]
            for group, position in zip(self.groups, positions, strict=True)
        ]

    def _moved_blanks(self, book: RuleBook) -> int | Literal["own"] | None:
        """The page numbers only the branches of values. Blanks that stay put are not named."""
        present = branch_conditions(book.tree, self.node)
        positions = value_branches(present)
        if self.blanks == branch_of_blanks(present):
            return None
        if isinstance(self.blanks, int) and self.blanks < len(positions):
            return positions[self.blanks]
        return self.blanks


def branch_of_blanks(branches: Sequence[Condition]) -> int | Literal["own"] | None:
    """Say which of the branches of values takes the blanks, or that they have their own."""
    for number, position in enumerate(value_branches(branches)):
        if branches[position].blank:
            return number
    return "own" if any(each.blank for each in branches) else None


def _takes(conditions: Sequence[Condition], level: str | None) -> bool:
    return all(
        each.complement if level is None else each.has(level)
        for each in conditions
        if isinstance(each, Levels)
    )


def _with_rest(groups: Groups | None) -> Groups | None:
    """To the editor, the group that takes any other level is an empty one."""
    return groups and [[] if None in group else group for group in groups]


def read_cut(text: str, column: Column) -> float:
    """Read a number as the rules print it, with a decimal point, or as a percentage."""
    number = parse_number(text.strip().removesuffix(column.unit))
    if not math.isfinite(number.with_point):
        raise RulekitError(_('"{text}" is not a number. Type one such as 1250.5.', text=text))
    return number.with_point
