"""Turn a book into the lines of the Edit sheet, and the cuts that those lines share.

A rule is a heading line, followed by one line for each condition, or two for a range. The default
rule has a line only for its loan terms.

A shared cut stands once, in a numbered table on the Fields sheet, and each of its lines has a
formula such as `=cut_3`. That name looks the cut up by its number, so it survives sorting and
deleting on both sheets.
"""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from rulekit._utils.values import spell
from rulekit.book.grid import grid_of
from rulekit.book.kinds import kind_of, scale_of
from rulekit.io.workbook.grammar import BLANKS, join_items, trim
from rulekit.model.conditions import Condition, Interval, Levels, thresholds_of
from rulekit.model.loan_terms import NO_TERMS, TermValue
from rulekit.model.nodes import Tree, descendants
from rulekit.model.schema import Column
from rulekit.rules import Band, Rule
from rulekit.scoring.rule_book import RuleBook
from rulekit.text.wording import ordered_levels

_BASE_ID = "BASE"
_PRIORITY_STEP = 10  # This leaves room to put a new rule between two others.


@dataclass(frozen=True)
class Line:
    """A row of the Edit sheet. `type`, `answer`, `test` and `blank` are keys in `grammar.py`.

    The type of a heading is override, rule, band or base. A band's `points` are its lowest score.
    In a rule with OR, `side` numbers the side that a condition is on.
    """

    id: str
    type: str = ""
    priority: int | None = None
    answer: str = ""
    points: int | None = None
    side: int | None = None
    field: str = ""
    test: str = ""
    value: str | float | None = None
    codes: str = ""
    blank: str = ""
    reason: str = ""
    comment: str = ""
    terms: Mapping[str, TermValue] = NO_TERMS


class SharedCut(NamedTuple):
    number: int
    column: str
    value: float
    rule_ids: tuple[str, ...]

    @property
    def name(self) -> str:
        return f"cut_{self.number}"


def lines_of(book: RuleBook) -> list[Line]:
    lines = _rule_lines(book, book.overrides, "override")
    if kind_of(book).has_score:
        lines.append(Line(_BASE_ID, type="base", points=scale_of(book).base))
    lines += _rule_lines(book, book.rules, "rule")
    lines += _rule_lines(book, book.bands, "band")
    if book.term_types:
        lines.append(Line(book.default.id, terms=book.default.terms))
    return lines


def _rule_lines(book: RuleBook, rules: tuple[Rule, ...], line_type: str) -> list[Line]:
    lines = []
    for place, rule in enumerate(rules, start=1):
        lines.append(_heading_line(book, rule, line_type, priority=_PRIORITY_STEP * place))
        for number, side in enumerate(rule.sides, start=1):
            for condition in side:
                for line in _condition_lines(rule.id, condition, book.schema[condition.column]):
                    lines.append(replace(line, side=number) if rule.alternatives else line)
    return lines


def _heading_line(book: RuleBook, rule: Rule, line_type: str, priority: int) -> Line:
    answer = (rule.decision or "") if book.has_decisions else spell(rule.outcome)
    line = Line(rule.id, type=line_type, answer=answer, terms=rule.terms)
    line = replace(line, reason=rule.reason, comment=rule.comment)
    if isinstance(rule, Band):
        return replace(line, points=rule.from_score)
    return replace(line, priority=priority, points=rule.points)


def _condition_lines(rule_id: str, condition: Condition, column: Column) -> list[Line]:
    blank = next(key for key, truth in BLANKS.items() if truth is condition.blank)
    line = Line(rule_id, field=column.name, blank=blank)
    if isinstance(condition, Levels):
        matches_no_value = not condition.levels and not condition.complement
        matches_every_value = not condition.levels and condition.complement
    else:
        matches_no_value = not condition.has_numbers and not condition.codes
        matches_every_value = condition.has_all_numbers and condition.codes == set(column.special)
        line = replace(line, codes=join_items(map(column.as_given, sorted(condition.codes))))

    if matches_no_value:
        is_blank = Line(rule_id, field=column.name, test="blank")
        if condition.blank:
            return [is_blank]
        # "Is blank" is true of a blank, so a second line makes the blank false or unknown.
        return [is_blank, replace(line, test="any")]
    if matches_every_value and condition.blank is False:
        return [Line(rule_id, field=column.name, test="not_blank")]
    if isinstance(condition, Interval):
        return [replace(line, test=test, value=value) for test, value in _interval_tests(condition)]
    if matches_every_value:
        return [replace(line, test="any")]
    test = "none_of" if condition.complement else "one_of"
    return [replace(line, test=test, value=join_items(ordered_levels(condition, column)))]


def _interval_tests(interval: Interval) -> list[tuple[str, float | None]]:
    """Give the one or two (test, value) pairs that together describe an interval."""
    if not interval.has_numbers:
        return [("code", None)]
    if interval.low == interval.high:
        return [("equal", interval.low)]
    tests: list[tuple[str, float | None]] = []
    if math.isfinite(interval.low):
        tests.append(("at_least" if interval.low_closed else "over", interval.low))
    if math.isfinite(interval.high):
        tests.append(("at_most" if interval.high_closed else "under", interval.high))
    return tests or [("any", None)]


def decision_names(book: RuleBook) -> dict[str, str]:
    """Give, by each rule's id, the name by which its heading refers to the Matrix sheet."""
    return {rule.id: f"decision_{number}" for number, rule in enumerate(book.rules, start=1)}


def cell_label(rule_id: str) -> str:
    """Give the text that stands to the right of a rule's decision on the Matrix sheet."""
    return f"({trim(rule_id)})"


def shared_cuts(book: RuleBook) -> list[SharedCut]:
    """List the cuts that two rules or more have, by column and value.

    In a tree, two nodes that happen to cut at the same value have a cut each, but a matrix's cut
    runs right across it. An override shares none, since a policy must not move with a learned rule.
    """
    nodes = {} if grid_of(book) else _nodes_of_cuts(book.tree)
    ids_by_cut: dict[tuple[str, float, int], list[str]] = {}
    for rule in book.rules:
        for condition in rule.conditions:
            for value in thresholds_of([condition]):
                node = nodes.get((rule.id, condition.column, value), 0)
                ids_by_cut.setdefault((condition.column, value, node), []).append(rule.id)
    shared = sorted((cut, ids) for cut, ids in ids_by_cut.items() if len(ids) > 1)
    return [
        SharedCut(number, column, value, tuple(ids))
        for number, ((column, value, _node), ids) in enumerate(shared, start=1)
    ]


def _nodes_of_cuts(tree: Tree) -> dict[tuple[str, str, float], int]:
    """Give the node that makes each cut on the way to a rule, by (rule id, column, value)."""
    nodes = {}
    for parent, node in enumerate(tree):
        for child in node.children:
            if condition := tree[child].condition:
                rule_ids = filter(None, (tree[index].rule for index in descendants(tree, child)))
                for rule_id, value in itertools.product(rule_ids, thresholds_of([condition])):
                    nodes[rule_id, condition.column, value] = parent
    return nodes
