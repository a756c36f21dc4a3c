"""Read the Edit sheet back into rules.

A rule is all the rows that share an id, and a row's place on the sheet means nothing. One of them
is the heading, whose `line_type` is override, rule, band or base.
"""

import functools
import itertools
import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple, cast

from rulekit._utils.language import use_language
from rulekit._utils.values import fold, printable, spell
from rulekit.book.kinds import kind_of, scale_of
from rulekit.errors import RulekitError, warn
from rulekit.io.workbook.cells import Cell, Mistakes, Row
from rulekit.io.workbook.conditions import ConditionReader
from rulekit.io.workbook.grammar import (
    CONDITION_COLUMNS,
    HEADING_COLUMNS,
    Words,
    keys_by_word,
    trim,
)
from rulekit.io.workbook.loan_terms import TermReader
from rulekit.model.conditions import Condition, merge
from rulekit.model.loan_terms import NO_TERMS
from rulekit.model.reason_codes import ReasonCode
from rulekit.model.risk import MOST_POINTS
from rulekit.model.schema import Column, Decision, Schema
from rulekit.rules import DEFAULT_ID, Band, Rule, Side
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import reworded


@dataclass
class _RuleRows:
    """What the rows that share an id say. `line_type` is None if the heading's type is wrong.

    `has_conditions` also counts those that could not be read, so one mistake does not cause two.
    """

    heading: Row
    line_type: str | None
    sides: dict[float, list[Condition]] = field(default_factory=dict)
    has_conditions: bool = False
    comments: list[str] = field(default_factory=list)


class _SortableRule(NamedTuple):
    order: float
    rule: Rule


class RuleReader:
    """Call `read`, raise any mistakes that it noted, and only then call `draft_book`.

    `original` is the book as it was written to the workbook. `schema` and `columns` are as the
    Fields sheet now has them.
    """

    def __init__(
        self,
        original: RuleBook,
        schema: Schema,
        columns: dict[str, Column],
        words: Words,
        mistakes: Mistakes,
        term_reader: TermReader,
    ) -> None:
        self._term_reader = term_reader
        self._default = replace(original.default, terms=NO_TERMS)
        self._original = original
        self._kind = kind_of(original)
        self._schema = schema
        self._words = words
        self._mistakes = mistakes
        self._condition_reader = ConditionReader(original, columns, words, mistakes)
        self._old_rules = {fold(trim(rule.id)): rule for rule in original.all_rules}
        self._rules_by_type: dict[str, list[_SortableRule]] = {key: [] for key in words["type"]}

    def read(self, rows: list[Row]) -> None:
        default_rows = [row for row in rows if self._has_only_default_terms(row)]
        self._read_default(default_rows)
        rows = [row for row in rows if not self._has_only_default_terms(row)]
        groups = self._find_headings(rows)
        for row in rows:
            self._add_row(row, groups.get(fold(row["id"].text)))
        for group in groups.values():
            if group.line_type:
                rule = self._read_rule(group, group.line_type)
                order = self._read_order(group.heading, group.line_type, rule)
                self._rules_by_type[group.line_type].append(_SortableRule(order, rule))
        self._term_reader.check_types()

    @property
    def rule_ids(self) -> list[str]:
        entries = itertools.chain(*self._rules_by_type.values())
        return [*(entry.rule.id for entry in entries), DEFAULT_ID]

    def draft_book(self, reason_codes: tuple[ReasonCode, ...]) -> RuleBook:
        """Give the book as the sheets have it. `revise` then restores the counts that hold."""
        scale = self._original.scale
        bands = cast(tuple[Band, ...], self._sorted_rules("band"))
        if self._kind.has_score:
            bases = self._sorted_rules("base")
            if len(bases) != 1 or not bands or bands[0].from_score is not None:
                raise RulekitError(
                    f'The sheet "{self._words["sheet"]["edit"]}" needs one row of type base, and '
                    "a lowest band whose points are empty."
                )
            scale = replace(scale_of(self._original), base=bases[0].points or 0)
        return replace(
            self._original,
            schema=self._schema,
            overrides=self._sorted_rules("override"),
            rules=self._sorted_rules("rule"),
            bands=bands,
            default=self._default,
            scale=scale,
            reason_codes=reason_codes,
            signoff={},
            samples={},
            tree=(),
        )

    def _sorted_rules(self, line_type: str) -> tuple[Rule, ...]:
        entries = self._rules_by_type.get(line_type, [])
        entries = sorted(entries, key=lambda entry: (entry.order, entry.rule.id))
        return tuple(entry.rule for entry in entries)

    def _has_only_default_terms(self, row: Row) -> bool:
        is_default = fold(row["id"].text) == fold(DEFAULT_ID)
        return is_default and not _fills_any(row, (*HEADING_COLUMNS, *CONDITION_COLUMNS, "reason"))

    def _read_default(self, rows: list[Row]) -> None:
        """Read the default rule's terms, which are all that can be changed of it."""
        for row in rows[1:]:
            self._mistakes.add(
                row["id"], f"{DEFAULT_ID} already has a row at {rows[0]['id'].address}."
            )
        if rows:
            terms = self._term_reader.read(rows[0], self._original.default)
            self._default = replace(self._default, terms=terms)
            if rows[0]["comment"].text:
                warn(f"{rows[0]['comment'].address}: a comment on {DEFAULT_ID} is not kept.")

    def _find_headings(self, rows: list[Row]) -> dict[str, _RuleRows]:
        """Start a group for each heading, under its id with the letter case folded."""
        groups: dict[str, _RuleRows] = {}
        for row in rows:
            if not _fills_any(row, HEADING_COLUMNS):
                continue
            key = fold(row["id"].text)
            if key in groups:
                self._mistakes.add(
                    row["id"],
                    f"{row['id'].text} already has its type and decision at "
                    f"{groups[key].heading['id'].address}.",
                )
            elif key:
                groups[key] = _RuleRows(row, self._read_word(row, "type", noun="type"))
        return groups

    def _add_row(self, row: Row, group: _RuleRows | None) -> None:
        """Add a row's condition and comment to the group that has its id."""
        rule_id = row["id"].text
        is_heading = _fills_any(row, HEADING_COLUMNS)
        is_condition = _fills_any(row, CONDITION_COLUMNS)
        condition = self._condition_reader.read(row) if is_condition else None
        if not is_heading:
            self._term_reader.refuse(row, "a term belongs in the row with the decision.")
        has_text = row["reason"].text or self._term_reader.filled_cells(row)
        if not (rule_id or is_heading or is_condition or has_text):
            warn(f"{row['comment'].address}: this comment has no rule id, so it was not kept.")
        elif not rule_id:
            self._mistakes.add(row["id"], "every row needs the id of its rule.")
        elif group is None:
            self._mistakes.add(
                row["id"],
                f"{rule_id} has no row with its type and decision. Add one, or delete all of its "
                "rows.",
            )
        else:
            if is_condition:
                group.has_conditions = True
            if condition:
                group.sides.setdefault(self._read_side(row), []).append(condition)
            if row["comment"].text:
                group.comments.append(row["comment"].raw)
            if row["reason"].text and not is_heading:
                self._mistakes.add(row["reason"], "a reason belongs in the row with the decision.")

    def _read_side(self, row: Row) -> float:
        """Read a condition's "Or group". An empty cell is group 1."""
        if "side" not in row or not row["side"].text:
            return 1
        number = row["side"].number
        if number is None:
            self._mistakes.add(row["side"], "an Or group is a number, such as 1 or 2.")
        return number or 0

    def _read_rule(self, group: _RuleRows, line_type: str) -> Rule:
        row = group.heading
        old = self._old_rules.get(fold(row["id"].text))
        rule_id = old.id if old else row["id"].text
        self._check_group(group, line_type, rule_id)
        old_sides = itertools.chain(old.sides if old else (), itertools.repeat(()))
        sides = [_merge_by_column(group.sides[key], next(old_sides)) for key in sorted(group.sides)]
        first, *others = sides or [()]
        rule = Rule(rule_id, first, self._original.default.outcome, alternatives=tuple(others))
        if self._kind.has_score and line_type in ("rule", "base"):
            rule = self._with_points(rule, row)
        else:
            rule = self._with_answer(rule, row)
            if line_type in ("rule", "override") and self._original.has_decisions:
                rule = replace(self._with_risk(rule, old), pinned=bool(old and old.pinned))
        if line_type == "band":
            from_score = self._read_points(row["points"]) if row["points"].text else None
            rule = Band(**vars(rule), from_score=from_score)
        elif line_type == "override" and self._kind.has_score and row["points"].text:
            self._mistakes.add(row["points"], "an override has a decision, and no points.")
        if rule.points is None:
            rule = replace(rule, terms=self._term_reader.read(row, old))
        else:
            self._term_reader.refuse(row, "this row only adds points. Give the term to a band.")
        portfolio = None if line_type == "override" else self._original.default.risk
        return self._with_reason_and_comment(rule, group, old, portfolio)

    def _check_group(self, group: _RuleRows, line_type: str, rule_id: str) -> None:
        cell = group.heading["id"]
        taken_ids = map(fold, (DEFAULT_ID, *self._original.retired))
        if fold(rule_id) in taken_ids:
            self._mistakes.add(
                cell, f"the id {rule_id} is taken, or was a deleted rule's. Choose a new one."
            )
        if line_type in ("band", "base") and group.has_conditions:
            self._mistakes.add(cell, "a band or the base cannot have conditions.")
        if line_type != "override" and len(group.sides) > 1:
            self._mistakes.add(cell, "only an override may have several Or groups.")
        if line_type == "override" and not group.has_conditions:
            self._mistakes.add(cell, "an override needs a condition, or it decides everyone.")

    def _read_order(self, row: Row, line_type: str, rule: Rule) -> float:
        """Give the number by which a rule is sorted: its priority, or a band's lowest score."""
        if isinstance(rule, Band):
            from_score = -math.inf if rule.from_score is None else rule.from_score
            self._check_no_tie(row["points"], line_type, from_score)
            return from_score
        cell = row["priority"]
        is_ordered = line_type == "override" or (
            line_type == "rule" and self._kind.rules_are_ordered
        )
        if cell.number is None:
            if is_ordered or cell.text:
                self._mistakes.add(cell, "a priority is a number. The lowest is tried first.")
            return math.inf
        if is_ordered:
            self._check_no_tie(cell, line_type, cell.number)
        return cell.number

    def _check_no_tie(self, cell: Cell, line_type: str, order: float) -> None:
        for other in self._rules_by_type[line_type]:
            if other.order == order:
                self._mistakes.add(
                    cell, f"{other.rule.id} has the same number here, so their order is not clear."
                )

    def _with_answer(self, rule: Rule, row: Row) -> Rule:
        target = self._schema.target
        if self._original.has_decisions:
            decision = cast(Decision, self._read_word(row, "answer", noun="decision"))
            return replace(rule, decision=decision, outcome=target.outcome_of(decision))
        answer = self._read_word(row, "answer", noun="known outcome")
        for outcome in target.outcomes:
            if spell(outcome) == answer:
                return replace(rule, outcome=outcome)
        return replace(rule, outcome=target.outcomes[0])  # The mistake is noted, so any will do.

    def _with_points(self, rule: Rule, row: Row) -> Rule:
        if row["answer"].text:
            self._mistakes.add(row["answer"], "only bands and overrides decide. Leave this empty.")
        points = self._read_points(row["points"])
        good, bad = self._schema.target.outcomes
        return replace(rule, points=points, outcome=bad if points < 0 else good)

    def _with_risk(self, rule: Rule, old: Rule | None) -> Rule:
        """Keep the risk if the conditions are unchanged, or else use the portfolio's."""
        if old and old.sides == rule.sides and old.risk is not None:
            return replace(rule, risk=old.risk)
        return replace(rule, risk=self._original.default.risk)

    def _with_reason_and_comment(
        self, rule: Rule, group: _RuleRows, old: Rule | None, portfolio: float | None
    ) -> Rule:
        """Take the typed texts. One that was not edited gets back its exact old spelling.

        A reason that rulekit worded, and that nobody typed over, is reworded if its rule changed.
        """
        comment = "\n".join(group.comments)
        rule = replace(rule, reason=group.heading["reason"].text, comment=comment)
        if old is None:
            return rule
        if comment == printable(old.comment):
            rule = replace(rule, comment=old.comment)
        if rule.reason != trim(old.reason):
            return rule
        rule = replace(rule, reason=old.reason, effects=old.effects)
        is_unchanged = rule.sides == old.sides and rule.outcome == old.outcome
        if old.effects is None and old.reason and rule.sides != old.sides:
            warn(f"The conditions of {rule.id} changed. Check the reason written for it.")
        if is_unchanged or old.effects is None:
            return rule
        # A new or changed condition has no measured effect, and the reason names any such one.
        kept = {condition.column for condition in rule.conditions if condition in old.conditions}
        effects = tuple((name, effect) for name, effect in old.effects if name in kept)
        rule = replace(rule, effects=effects)
        with use_language(self._original.lang):
            return reworded(rule, self._schema, portfolio)

    def _read_points(self, cell: Cell) -> int:
        if cell.number is None or cell.number % 1 != 0 or abs(cell.number) > MOST_POINTS:
            self._mistakes.add(cell, "this needs a whole number of points.")
            return 0
        return int(cell.number)

    def _read_word(self, row: Row, key: str, noun: str) -> str | None:
        return self._mistakes.read_choice(row[key], keys_by_word(self._words, key), noun)


def _fills_any(row: Row, keys: tuple[str, ...]) -> bool:
    return any(row[key].text for key in keys if key in row)


def _merge_by_column(conditions: list[Condition], old_side: Side) -> Side:
    """Merge the conditions into one for each column.

    The columns keep the order that they had in the old rule, and new ones follow by name.
    """
    by_column: dict[str, list[Condition]] = {}
    for condition in conditions:
        by_column.setdefault(condition.column, []).append(condition)
    old_names = [condition.column for condition in old_side]
    names = [name for name in old_names if name in by_column]
    names += sorted(name for name in by_column if name not in old_names)
    return tuple(functools.reduce(merge, by_column[name]) for name in names)
