"""The page's requests are checked here, and a step's is turned into a call of the editor."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Annotated, Any

from pydantic import Field

from rulekit._utils.language import _
from rulekit.analysis.editor import Change, TreeEditor
from rulekit.book.shaping import Action, Blanks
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
    """Each request names the revision of the book that its page shows, and what it asks about."""

    revision: int
    node: Annotated[int, Field(ge=0)] = 0
    column: str = ""
    when: str = ""

    def column_in(self, book: RuleBook) -> Column:
        columns = {column.name: column for column in book.schema.all_columns}
        if self.column not in columns:
            hint = suggestion(self.column, columns)
            raise RulekitError(f'There is no column "{self.column}". {hint}')
        return columns[self.column]


@dataclass(frozen=True, kw_only=True)
class StepForm(Form):
    """`at` has the cuts as they were typed, and `target` the keywords of `set_cutoffs`."""

    action: Action
    node: Annotated[int, Field(ge=0)] = field()  # with no default, so that no step hits the root
    at: list[str] | None = None
    groups: Groups | None = None
    blanks: Blanks = None
    max_rules: int = 4
    decision: Decision = "refer"
    reason: str = ""
    target: dict[str, str] = field(default_factory=dict)

    def make(self, editor: TreeEditor) -> Change:
        match self.action:
            case "split":
                return editor.split(self.node, self.column, **self._split_options(editor))
            case "move":
                return editor.move(self.node, **self._move_options(editor.book))
            case "prune":
                return editor.prune(self.node)
            case "grow":
                return editor.grow(self.node, max_rules=self.max_rules)
            case "decide":
                return editor.decide(self.node, self.decision, reason=self.reason.strip())
            case "cutoffs":
                target = {name: _read_aim(text) for name, text in self.target.items()}
                return editor.apply({"action": "cutoffs", "target": target})

    def cuts(self, book: RuleBook) -> dict[str, float]:
        """Give the number that each cut's text means. An empty field is no cut."""
        return {
            text: _read_cut(text, self.column_in(book)) for text in self.at or () if text.strip()
        }

    def _options(self, book: RuleBook, groups: Groups | None, blanks: Blanks) -> dict[str, Any]:
        """To the editor, the group that takes any other level is an empty one."""
        return {
            "at": None if self.at is None else sorted(self.cuts(book).values()),
            "groups": groups and [[] if None in group else group for group in groups],
            "blanks": blanks,
        }

    def _split_options(self, editor: TreeEditor) -> dict[str, Any]:
        options = self._options(editor.book, self.groups, self.blanks)
        if options["at"] == [] and self.blanks != "own":
            # Only the learner can set special codes against all numbers, which takes no cut.
            candidates = editor.candidates(self.node)
            if [] not in list(candidates["at"][candidates["column"] == self.column]):
                raise RulekitError(_("Type a cut, or click on the chart."))
            options["at"] = None
        if self.groups and len(self.groups) == 1:
            if self.blanks != "own" or None in self.groups[0]:
                raise RulekitError(_("Put some levels in another branch, or click on the chart."))
            options["blanks"] = 1  # one group stands against the rest
        return options

    def _move_options(self, book: RuleBook) -> dict[str, Any]:
        """The page has only the branches of values, and the levels that have loans here."""
        present, column = branch_conditions(book.tree, self.node), self.column_in(book)
        positions, groups, blanks = value_branches(present), self.groups, self.blanks
        if groups and len(groups) == len(positions):  # any other level stays in its branch
            named = {level for group in groups for level in group}
            path = [each for each in path_to(book.tree, self.node) if each.column == self.column]
            levels = [*column.levels, None] if column.has_other else column.levels
            unnamed = [level for level in levels if level not in named]
            groups = [
                [*group, *(level for level in unnamed if _takes([*path, present[position]], level))]
                for group, position in zip(groups, positions, strict=True)
            ]
        if blanks == branch_of_blanks(present):
            blanks = None
        elif isinstance(blanks, int) and blanks < len(positions):
            blanks = positions[blanks]
        return self._options(book, groups, blanks)


def branch_of_blanks(branches: Sequence[Condition]) -> Blanks:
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


def _read_aim(text: str) -> str | list[str] | None:
    """Limits by segment are typed as on the command line, with semicolons between them."""
    parts = [part.strip() for part in text.split(";") if part.strip()]
    return parts if len(parts) > 1 else next(iter(parts), None)


def _read_cut(text: str, column: Column) -> float:
    """Read a number as the rules print it, with a decimal point, or as a percentage."""
    number = parse_number(text.strip().removesuffix(column.unit))
    if not math.isfinite(number.with_point):
        raise RulekitError(_('"{text}" is not a number. Type one such as 1250.5.', text=text))
    return number.with_point
