"""The Edit sheet, read back into rules. A row's place on the sheet means nothing."""

import functools
import math
from dataclasses import dataclass, field, replace
from typing import cast

from rulekit._utils.language import use_language
from rulekit._utils.values import fold, printable, spell
from rulekit.conditions import Condition, Interval, Levels, merge
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.io.workbook import grammar
from rulekit.io.workbook.cells import Cell, Mistakes, Row
from rulekit.io.workbook.fields import by_word
from rulekit.io.workbook.grammar import Words, escape, split, squeeze
from rulekit.model.book import DEFAULT_ID
from rulekit.model.kinds import kind_of
from rulekit.model.kinds.points import scale_of
from rulekit.rules import Band, Rule, RuleBook
from rulekit.scale import MOST_POINTS
from rulekit.schema import Column, Decision, Schema
from rulekit.text.reasons import reworded

_OF_HEADING = ("type", "priority", "answer", "points")
_OF_CONDITION = ("field", "test", "value", "codes", "blank")


@dataclass
class _Entry:
    """The rows that share an id."""

    heading: Row
    type: str | None
    conditions: list[Condition] = field(default_factory=list)
    has_conditions: bool = False
    comments: list[str] = field(default_factory=list)


class RuleReader:
    def __init__(
        self,
        base: RuleBook,
        schema: Schema,
        columns: dict[str, Column],
        words: Words,
        mistakes: Mistakes,
    ) -> None:
        self._base, self._schema, self._columns = base, schema, columns
        self._words, self._mistakes = words, mistakes
        self._old = {fold(squeeze(rule.id)): rule for rule in base.all_rules}
        self._found: dict[str, list[tuple[float, Rule]]] = {kind: [] for kind in words["type"]}
        intervals = (c for r in base.all_rules for c in r.conditions if isinstance(c, Interval))
        ends = {(each.column, end) for each in intervals for end in (each.low, each.high)}
        # A spreadsheet keeps 15 digits, so a limit that agrees that far is the one written.
        self._exact = {(name, f"{end:.15g}"): end for name, end in ends}

    def read(self, rows: list[Row]) -> None:
        entries: dict[str, _Entry] = {}
        for row in (row for row in rows if _has(row, _OF_HEADING)):
            if (key := fold(row["id"].text)) in entries:
                self._mistakes.add(
                    row["id"],
                    f"{row['id'].text} already has its type and decision at "
                    f"{entries[key].heading['id'].address}.",
                )
            elif key:
                entries[key] = _Entry(row, self._choice(row, "type", "type"))
        for row in rows:
            self._attach(row, entries.get(fold(row["id"].text)))
        for entry in entries.values():
            if entry.type:
                self._add(entry, entry.type)

    def draft(self) -> RuleBook:
        found = {
            kind: [rule for _, rule in sorted(rules, key=lambda pair: (pair[0], pair[1].id))]
            for kind, rules in self._found.items()
        }
        scale, bands = self._base.scale, cast(list[Band], found.get("band", []))
        if kind_of(self._base).has_score:
            if len(found["base"]) != 1 or not bands or bands[0].from_score is not None:
                raise RulekitError(
                    f'The sheet "{self._words["sheet"]["edit"]}" needs one row of type base, and '
                    "a lowest band whose points are empty."
                )
            scale = replace(scale_of(self._base), base=found["base"][0].points or 0)
        return replace(
            self._base,
            schema=self._schema,
            overrides=tuple(found["override"]),
            rules=tuple(found["rule"]),
            bands=tuple(bands),
            scale=scale,
            samples={},
            tree=(),
        )

    def _attach(self, row: Row, entry: _Entry | None) -> None:
        name, is_condition = row["id"].text, _has(row, _OF_CONDITION)
        condition = self._condition(row) if is_condition else None
        if not name and not _has(row, (*_OF_HEADING, *_OF_CONDITION, "reason")):
            warn(f"{row['comment'].address}: this comment has no rule id, so it was not kept.")
        elif not name:
            self._mistakes.add(row["id"], "every row needs the id of its rule.")
        elif entry is None:
            self._mistakes.add(
                row["id"],
                f"{name} has no row with its type and decision. Add one, or delete all of its "
                "rows.",
            )
        else:
            entry.has_conditions |= is_condition
            entry.conditions += [condition] if condition else []
            entry.comments += [row["comment"].raw] if row["comment"].text else []
            if row["reason"].text and not _has(row, _OF_HEADING):
                self._mistakes.add(row["reason"], "a reason belongs in the row with the decision.")

    def _add(self, entry: _Entry, kind: str) -> None:
        row, base = entry.heading, self._base
        old = self._old.get(fold(row["id"].text))
        name = old.id if old else row["id"].text
        if fold(name) in map(fold, (DEFAULT_ID, *base.retired)):
            self._mistakes.add(
                row["id"], f"the id {name} is taken, or was a deleted rule's. Choose a new one."
            )
        if kind in ("band", "base") and entry.has_conditions:
            self._mistakes.add(row["id"], "a band or the base cannot have conditions.")
        if kind == "override" and not entry.has_conditions:
            self._mistakes.add(row["id"], "an override needs a condition, or it decides everyone.")
        rule = Rule(name, _merged(entry.conditions, old), base.default.outcome)
        is_points = kind_of(base).has_score and kind in ("rule", "base")
        rule = self._with_points(rule, row) if is_points else self._with_answer(rule, row)
        if kind == "rule" and base.has_decisions and not is_points:
            is_same = old and old.conditions == rule.conditions and old.risk is not None
            rule = replace(rule, risk=old.risk if old and is_same else base.default.risk)
        if kind == "band":
            floor = self._whole(row["points"]) if row["points"].text else None
            rule = Band(**vars(rule), from_score=floor)
        elif kind == "override" and kind_of(base).has_score and row["points"].text:
            self._mistakes.add(row["points"], "an override has a decision, and no points.")
        rule = self._with_words(rule, entry, old)
        self._found[kind].append((self._order(row, kind, rule), rule))

    def _order(self, row: Row, kind: str, rule: Rule) -> float:
        cell, order = row["priority"], row["priority"].number
        matters = kind == "override" or (kind == "rule" and kind_of(self._base).rules_are_ordered)
        if isinstance(rule, Band):
            cell, order = row["points"], -math.inf if rule.from_score is None else rule.from_score
        elif order is None and (matters or cell.text):
            self._mistakes.add(cell, "a priority is a number. The lowest is tried first.")
        if order is not None and (matters or kind == "band"):
            for other in (each for place, each in self._found[kind] if place == order):
                self._mistakes.add(
                    cell, f"{other.id} has the same number here, so their order is not clear."
                )
        return math.inf if order is None else order

    def _with_answer(self, rule: Rule, row: Row) -> Rule:
        decides, outcomes = self._base.has_decisions, self._schema.target.outcomes
        answer = self._choice(row, "answer", "decision" if decides else "known outcome")
        if decides:
            return replace(
                rule, decision=cast(Decision, answer), outcome=outcomes[answer != "approve"]
            )
        return replace(rule, outcome=next((o for o in outcomes if spell(o) == answer), outcomes[0]))

    def _with_points(self, rule: Rule, row: Row) -> Rule:
        if row["answer"].text:
            self._mistakes.add(row["answer"], "only bands and overrides decide. Leave this empty.")
        points = self._whole(row["points"])
        return replace(rule, points=points, outcome=self._schema.target.outcomes[points < 0])

    def _with_words(self, rule: Rule, entry: _Entry, old: Rule | None) -> Rule:
        comment = "\n".join(entry.comments)
        rule = replace(rule, reason=entry.heading["reason"].text, comment=comment)
        if old is None:
            return rule
        if comment == printable(old.comment):
            rule = replace(rule, comment=old.comment)
        if rule.reason != squeeze(old.reason):
            return rule
        rule = replace(rule, reason=old.reason, effects=old.effects)
        is_same = (rule.conditions, rule.outcome) == (old.conditions, old.outcome)
        if is_same or old.effects is None:
            return rule
        # What the edit brought in has no measured effect, so the reason names it.
        kept = {each.column for each in rule.conditions if each in old.conditions}
        rule = replace(rule, effects=tuple(each for each in old.effects if each[0] in kept))
        with use_language(self._base.lang):
            return reworded(rule, self._schema, self._base.default.risk)

    def _condition(self, row: Row) -> Condition | None:
        sheet = self._words["sheet"]["fields"]
        name = self._mistakes.choice(
            row["field"], {n: n for n in self._columns}, f'field on the sheet "{sheet}"'
        )
        if name is None:
            self._mistakes.found[row["field"].address] += " A new field needs a row there first."
        tests = by_word(self._words, "test") | grammar.SYMBOLS
        test = self._mistakes.choice(row["test"], tests, "test")
        blank = grammar.BLANKS[
            (row["blank"].text and self._choice(row, "blank", "choice")) or "refer"
        ]
        if name is None or test is None:
            return None
        column = self._columns[name]
        allowed = grammar.FAILS if column.kind == "number" else grammar.LEVEL_TESTS
        if test not in allowed:
            options = ", ".join(self._words["test"][each] for each in allowed)
            self._mistakes.add(
                row["test"], f'"{name}" is a {column.kind}, so choose from: {options}.'
            )
            return None
        needs_value = test in (*grammar.COMPARISONS, "one_of", "none_of")
        if needs_value != bool(row["value"].text):
            self._mistakes.add(
                row["value"],
                "this test needs a value." if needs_value else "this test takes no value.",
            )
        blank = {"blank": True, "not_blank": False}.get(test, blank)
        codes = self._items(
            row["codes"],
            {spell(code): spell(code) for code in column.special},
            "special code",
            name,
        )
        if column.kind == "category":
            levels = self._items(
                row["value"], {escape(each): each for each in column.levels}, "level", name
            )
            return Levels(name, levels, test in ("none_of", "any", "not_blank"), blank)
        value = row["value"].number
        if value is None and needs_value:
            self._mistakes.add(row["value"], f'"{row["value"].text}" is not a number.')
        value = self._exact.get((name, f"{value or 0:.15g}"), value or 0)
        return grammar.interval_of(column, test, value, frozenset(map(float, codes)), blank)

    def _items(self, cell: Cell, known: dict[str, str], noun: str, name: str) -> frozenset[str]:
        items = split(cell.text)
        for item in (each for each in items if each not in known):
            self._mistakes.add(
                cell,
                f'"{item}" is not a {noun} of "{name}". {suggestion(item, known)} Put ; between '
                f'several, and add a new one on the sheet "{self._words["sheet"]["fields"]}" '
                "first.",
            )
        return frozenset(known[each] for each in items if each in known)

    def _whole(self, cell: Cell) -> int:
        if cell.number is None or cell.number % 1 or abs(cell.number) > MOST_POINTS:
            self._mistakes.add(cell, "this needs a whole number of points.")
            return 0
        return int(cell.number)

    def _choice(self, row: Row, key: str, noun: str) -> str | None:
        return self._mistakes.choice(row[key], by_word(self._words, key), noun)


def _has(row: Row, keys: tuple[str, ...]) -> bool:
    return any(row[key].text for key in keys if key in row)


def _merged(conditions: list[Condition], old: Rule | None) -> tuple[Condition, ...]:
    """One for each column, in the order that the rule had."""
    before = [each.column for each in old.conditions] if old else []
    names = {each.column for each in conditions}
    in_order = [*(name for name in before if name in names), *sorted(names.difference(before))]
    return tuple(
        functools.reduce(merge, (c for c in conditions if c.column == name)) for name in in_order
    )
