"""Read the Edit sheet back into rules, with their loan terms.

A rule is all the rows that share an id, and a row's place on the sheet means nothing. One of them
is the heading, whose `line_type` is override, rule, band or base.
"""

import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from typing import cast

from rulekit._utils.language import use_language
from rulekit._utils.values import fold, printable, spell
from rulekit.book.kinds import kind_of, scale_of
from rulekit.errors import RulekitError, suggestion, warn
from rulekit.io.workbook import grammar
from rulekit.io.workbook.cells import Cell, Row, SheetTable
from rulekit.io.workbook.grammar import escape, split_items, trim
from rulekit.io.workbook.record import Record
from rulekit.model.conditions import Condition, Interval, Levels, merge, thresholds_of
from rulekit.model.loan_terms import (
    NO_TERMS,
    LoanTerms,
    TermValue,
    term_name,
    term_types,
    term_value,
)
from rulekit.model.reason_codes import ReasonCode
from rulekit.model.risk import MOST_POINTS
from rulekit.model.schema import Column, Decision, Schema
from rulekit.rules import DEFAULT_ID, Band, Rule, Side
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.reasons import reworded

_ARITHMETIC = re.compile(r"[-+*/×÷()=]")
_HOW_TO_DERIVE = (
    "A formula cannot be added in the workbook. Build the book again with a derived column, as in "
    '`derive={"ltv": "Amount / Price"}`, and it will be a field here.'
)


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


class RuleReader:
    """Call `read`, raise any mistakes that it noted, and only then call `draft_book`.

    `schema` and `columns` are as the Fields sheet now has them.
    """

    def __init__(
        self, table: SheetTable, record: Record, schema: Schema, columns: dict[str, Column]
    ) -> None:
        self._original = record.book
        self._kind = kind_of(record.book)
        self._words = record.words
        self._schema = schema
        self._terms = _TermReader(table, record)
        self._conditions = _ConditionReader(record, columns)
        self._old_rules = {fold(trim(rule.id)): rule for rule in record.book.all_rules}
        self._default = replace(record.book.default, terms=NO_TERMS)
        # The rules of each line type, each after the number by which it is sorted.
        self._rules_by_type: dict[str, list[tuple[float, Rule]]] = defaultdict(list)

    def read(self, rows: list[Row]) -> None:
        self._read_default([row for row in rows if _is_default(row)])
        rows = [row for row in rows if not _is_default(row)]
        groups = self._find_headings(rows)
        for row in rows:
            self._add_row(row, groups.get(fold(row["id"].text)))
        for group in groups.values():
            if group.line_type:
                rule = self._read_rule(group, group.line_type)
                order = self._read_order(group.heading, group.line_type, rule)
                self._rules_by_type[group.line_type].append((order, rule))
        self._terms.check_types()

    @property
    def rule_ids(self) -> list[str]:
        entries = itertools.chain(*self._rules_by_type.values())
        return [*(rule.id for _order, rule in entries), DEFAULT_ID]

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
        entries = sorted(self._rules_by_type[line_type], key=lambda entry: (entry[0], entry[1].id))
        return tuple(rule for _order, rule in entries)

    def _read_default(self, rows: list[Row]) -> None:
        """Read the default rule's terms, which are all that can be changed of it."""
        for row in rows[1:]:
            row["id"].refuse(f"{DEFAULT_ID} already has a row at {rows[0]['id'].address}.")
        if rows:
            terms = self._terms.read(rows[0], self._original.default)
            self._default = replace(self._default, terms=terms)
            if rows[0]["comment"].text:
                warn(f"{rows[0]['comment'].address}: a comment on {DEFAULT_ID} is not kept.")

    def _find_headings(self, rows: list[Row]) -> dict[str, _RuleRows]:
        """Start a group for each heading, under its id with the letter case folded."""
        groups: dict[str, _RuleRows] = {}
        for row in rows:
            if not _fills_any(row, grammar.HEADING_COLUMNS):
                continue
            key = fold(row["id"].text)
            if key in groups:
                first = groups[key].heading["id"].address
                row["id"].refuse(f"{row['id'].text} already has its type and decision at {first}.")
            elif key:
                groups[key] = _RuleRows(row, self._read_type(row["type"]))
        return groups

    def _read_type(self, cell: Cell) -> str | None:
        """A policy rule's key was once its word, and scripts may still type that."""
        is_key = cell.text.lower() == "override"
        return "override" if is_key else cell.choose(self._words["type"], "type")

    def _add_row(self, row: Row, group: _RuleRows | None) -> None:
        """Add a row's condition and comment to the group that has its id."""
        rule_id = row["id"].text
        is_heading = _fills_any(row, grammar.HEADING_COLUMNS)
        is_condition = _fills_any(row, grammar.CONDITION_COLUMNS)
        condition = self._conditions.read(row) if is_condition else None
        if not is_heading:
            self._terms.refuse(row, "a term belongs in the row with the decision.")
        has_text = row["reason"].text or self._terms.filled_cells(row)
        if not (rule_id or is_heading or is_condition or has_text):
            warn(f"{row['comment'].address}: this comment has no rule id, so it was not kept.")
        elif not rule_id:
            row["id"].refuse("every row needs the id of its rule.")
        elif group is None:
            row["id"].refuse(
                f"{rule_id} has no row with its type and decision. Add one, or delete its rows."
            )
        else:
            if is_condition:
                group.has_conditions = True
            if condition:
                group.sides.setdefault(_read_side(row["side"]), []).append(condition)
            if row["comment"].text:
                group.comments.append(row["comment"].raw)
            if row["reason"].text and not is_heading:
                row["reason"].refuse("a reason belongs in the row with the decision.")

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
            rule = self._with_answer(rule, row["answer"])
            if line_type in ("rule", "override") and self._original.has_decisions:
                rule = replace(rule, risk=self._risk(rule, old), pinned=bool(old and old.pinned))
        if line_type == "band":
            from_score = _read_points(row["points"]) if row["points"].text else None
            rule = Band(**vars(rule), from_score=from_score)
        elif line_type == "override" and self._kind.has_score and row["points"].text:
            row["points"].refuse("a policy rule has a decision, and no points.")
        if rule.points is None:
            rule = replace(rule, terms=self._terms.read(row, old))
        else:
            self._terms.refuse(row, "this row only adds points. Give the term to a band.")
        return self._with_reason_and_comment(rule, group, old)

    def _check_group(self, group: _RuleRows, line_type: str, rule_id: str) -> None:
        cell = group.heading["id"]
        taken_ids = map(fold, (DEFAULT_ID, *self._original.retired))
        if fold(rule_id) in taken_ids:
            cell.refuse(f"the id {rule_id} is taken, or was a deleted rule's. Choose a new one.")
        if line_type in ("band", "base") and group.has_conditions:
            cell.refuse("a band or the base cannot have conditions.")
        if line_type != "override" and len(group.sides) > 1:
            cell.refuse("only a policy rule may have several Or groups.")
        if line_type == "override" and not group.has_conditions:
            cell.refuse("a policy rule needs a condition, or it decides everyone.")

    def _read_order(self, row: Row, line_type: str, rule: Rule) -> float:
        """Give the number by which a rule is sorted: its priority, or a band's lowest score."""
        if isinstance(rule, Band):
            from_score = -math.inf if rule.from_score is None else rule.from_score
            self._check_no_tie(row["points"], line_type, from_score)
            return from_score
        cell = row["priority"]
        is_listed = line_type == "rule" and self._kind.rules_are_ordered
        is_ordered = is_listed or line_type == "override"
        if cell.number is None:
            if is_ordered or cell.text:
                cell.refuse("a priority is a number. The lowest is tried first.")
            return math.inf
        if is_ordered:
            self._check_no_tie(cell, line_type, cell.number)
        return cell.number

    def _check_no_tie(self, cell: Cell, line_type: str, order: float) -> None:
        for other_order, other in self._rules_by_type[line_type]:
            if other_order == order:
                cell.refuse(f"{other.id} has the same number here, so their order is not clear.")

    def _with_answer(self, rule: Rule, cell: Cell) -> Rule:
        target = self._schema.target
        if self._original.has_decisions:
            decision = cast(Decision, cell.choose(self._words["answer"], "decision"))
            return replace(rule, decision=decision, outcome=target.outcome_of(decision))
        outcomes = {spell(outcome): outcome for outcome in target.outcomes}
        answer = cell.choose(self._words["answer"], "known outcome")
        return rule if answer is None else replace(rule, outcome=outcomes[answer])

    def _with_points(self, rule: Rule, row: Row) -> Rule:
        if row["answer"].text:
            row["answer"].refuse("only bands and policy rules decide. Leave this empty.")
        points = _read_points(row["points"])
        good, bad = self._schema.target.outcomes
        return replace(rule, points=points, outcome=bad if points < 0 else good)

    def _risk(self, rule: Rule, old: Rule | None) -> float | None:
        """Keep the risk if the conditions are unchanged, or else use the portfolio's."""
        if old and old.sides == rule.sides and old.risk is not None:
            return old.risk
        return self._original.default.risk

    def _with_reason_and_comment(self, rule: Rule, group: _RuleRows, old: Rule | None) -> Rule:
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
        portfolio = None if group.line_type == "override" else self._original.default.risk
        with use_language(self._original.lang):
            return reworded(replace(rule, effects=effects), self._schema, portfolio)


def _fills_any(row: Row, keys: tuple[str, ...]) -> bool:
    return any(row[key].text for key in keys)


def _is_default(row: Row) -> bool:
    """Tell whether a row is the default rule's, which holds nothing but terms."""
    has_its_id = fold(row["id"].text) == fold(DEFAULT_ID)
    return has_its_id and not _fills_any(
        row, (*grammar.HEADING_COLUMNS, *grammar.CONDITION_COLUMNS, "reason")
    )


def _read_side(cell: Cell) -> float:
    """Read a condition's "Or group". An empty cell is group 1."""
    if cell.text and cell.number is None:
        cell.refuse("an Or group is a number, such as 1 or 2.")
    return 1 if cell.number is None else cell.number


def _read_points(cell: Cell) -> int:
    if cell.number is None or cell.number % 1 != 0 or abs(cell.number) > MOST_POINTS:
        cell.refuse("this needs a whole number of points.")
        return 0
    return int(cell.number)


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


class _TermReader:
    """Read the loan terms from their columns, each of which is headed by a term's name."""

    def __init__(self, table: SheetTable, record: Record) -> None:
        self._headings = table.terms
        self._unnamed = record.words["term"]["unnamed"]
        self._typed: list[tuple[str, TermValue, Cell]] = []
        reason, comment = (record.words["edit"][key] for key in ("reason", "comment"))
        self._where_terms_go = f'The terms are the columns between "{reason}" and "{comment}".'
        for heading in table.others:
            if heading.text in record.book.term_types:
                heading.refuse(f"this term's column was moved. {self._where_terms_go}")

    def filled_cells(self, row: Row) -> list[Cell]:
        return [row[key] for key in self._headings if row[key].text]

    def refuse(self, row: Row, message: str) -> None:
        """Note a mistake for each term in a row that may have none."""
        for cell in self.filled_cells(row):
            cell.refuse(message)

    def read(self, row: Row, old: Rule | None) -> LoanTerms:
        values = {}
        for key, heading in self._headings.items():
            if row[key].text and (name := self._read_name(heading)):
                old_value = old.terms.get(name) if old else None
                if (value := self._read_value(name, row[key], old_value)) is not None:
                    values[name] = value
                    self._typed.append((name, value, row[key]))
        return LoanTerms(values)

    def check_types(self) -> None:
        """After the last `read`, note each value that is not of its term's commoner type."""
        counts = Counter((name, isinstance(value, str)) for name, value, _cell in self._typed)
        for name, value, cell in self._typed:
            is_text = counts[name, True] > counts[name, False]
            if isinstance(value, str) != is_text:
                cell.refuse(
                    f'"{name}" is {"text" if is_text else "a number"} in other rules, and '
                    f'"{cell.text}" is not. Give the term one type.',
                )

    def _read_name(self, heading: Cell) -> str | None:
        if heading.text in ("", self._unnamed):
            heading.refuse("this column has terms. Type their name here, as in limit.")
            return None
        if sum(fold(other.text) == fold(heading.text) for other in self._headings.values()) > 1:
            heading.refuse(f'two columns have the term "{heading.text}".')
        try:
            return term_name(heading.text)
        except RulekitError as error:
            heading.refuse(f"{error} {self._where_terms_go}")
            return None

    def _read_value(self, name: str, cell: Cell, old: TermValue | None) -> TermValue | None:
        if isinstance(old, str) and cell.value == old:
            return old
        try:
            value = term_value(name, cell.text if isinstance(cell.value, str) else cell.value)
            term_types([LoanTerms({name: value})])
        except RulekitError as error:
            cell.refuse(str(error))
            return None
        return value


class _ConditionReader:
    """`columns` are the fields as they now stand on the Fields sheet, by name."""

    def __init__(self, record: Record, columns: dict[str, Column]) -> None:
        self._columns = columns
        self._words = record.words
        self._fields_sheet = f'the sheet "{record.words["sheet"]["fields"]}"'
        # A spreadsheet keeps 15 digits, so a limit that agrees so far was not edited.
        self._exact_limits = {
            (condition.column, f"{limit:.15g}"): limit
            for rule in record.book.all_rules
            for condition in rule.all_conditions
            for limit in thresholds_of([condition])
        }

    def read(self, row: Row) -> Condition | None:
        """Note the row's mistakes, and give its condition if its field and test make sense."""
        column = self._read_field(row["field"])
        tests = self._words["test"]
        test = grammar.SYMBOLS.get(row["test"].text) or row["test"].choose(tests, "test")
        choice = row["blank"].text and row["blank"].choose(self._words["blank"], "choice")
        blank = grammar.BLANKS[choice or "refer"]
        if column is None or test is None:
            return None
        allowed = grammar.NUMBER_TESTS if column.kind == "number" else grammar.LEVEL_TESTS
        if test not in allowed:
            options = ", ".join(tests[key] for key in allowed)
            row["test"].refuse(f'"{column.name}" is a {column.kind}, so choose from: {options}.')
            return None
        needs_value = test in grammar.TESTS_WITH_VALUE
        if needs_value and not row["value"].text:
            row["value"].refuse("this test needs a value.")
        elif row["value"].text and not needs_value:
            row["value"].refuse("this test takes no value.")
        if test in ("blank", "not_blank"):
            blank = test == "blank"

        known_codes = {escape(spell(column.as_given(code))): spell(code) for code in column.special}
        codes = self._read_items(row["codes"], known_codes, "special code", column)
        if column.kind == "category":
            known_levels = {escape(level): level for level in column.levels}
            levels = self._read_items(row["value"], known_levels, "level", column)
            complement = test in ("none_of", "any", "not_blank")
            return Levels(column.name, levels, complement=complement, blank=blank)
        limit = self._read_limit(row["value"], column, needs_value)
        return _make_interval(column, test, limit, frozenset(map(float, codes)), blank)

    def _read_field(self, cell: Cell) -> Column | None:
        advice = "A new field needs a row there first."
        if _ARITHMETIC.search(cell.text):
            advice = f"{_HOW_TO_DERIVE} A column of the data needs only a row on that sheet."
        names = {name: name for name in self._columns}
        name = cell.choose(names, f"field on {self._fields_sheet}", advice)
        return None if name is None else self._columns[name]

    def _read_limit(self, cell: Cell, column: Column, is_needed: bool) -> float:
        if cell.number is None and is_needed:
            problem = f'"{cell.text}" is not a number.'
            terms = {fold(term.strip()) for term in _ARITHMETIC.split(cell.text)}
            if terms.intersection(map(fold, self._columns)):
                problem += f" {_HOW_TO_DERIVE}"
            cell.refuse(problem)
        limit = cell.number or 0
        return self._exact_limits.get((column.name, f"{limit:.15g}"), limit)

    def _read_items(
        self, cell: Cell, known: dict[str, str], noun: str, column: Column
    ) -> frozenset[str]:
        """Read a list of levels or codes. `known` maps each allowed item to what it stands for."""
        items = split_items(cell.text)
        for item in items:
            if item not in known:
                cell.refuse(
                    f'"{item}" is not a {noun} of "{column.name}". {suggestion(item, known)} '
                    f"Put ; between several, and add a new one on {self._fields_sheet} first."
                )
        return frozenset(known[item] for item in items if item in known)


def _make_interval(
    column: Column, test: str, limit: float, codes: frozenset[float], blank: bool | None
) -> Interval:
    passes_below, passes_at, passes_above = (
        digit == "0" for digit in grammar.FAILURE_PATTERNS[test]
    )
    if test in grammar.COMPARISONS:
        low = -math.inf if passes_below else limit
        high = math.inf if passes_above else limit
    elif passes_at:  # Every number passes.
        low, high = -math.inf, math.inf
    else:  # No number passes.
        low, high = math.inf, -math.inf
    if test == "blank":
        codes = frozenset()
    elif test == "not_blank":
        codes = frozenset(column.special)
    return Interval(
        column.name,
        low,
        high,
        low_closed=passes_at,
        high_closed=passes_at,
        codes=codes,
        blank=blank,
    )
