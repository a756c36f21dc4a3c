"""This module finds the logical faults of a book, each with an example applicant who shows it.

The checks work on regions (see `rulekit.model.regions`), so they are proofs and not samples. A
region is empty if any of its columns has no cell left, so `all(region)` means that it is not.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit.book.grid import matrix_axes
from rulekit.book.kinds import kind_of
from rulekit.learning.monotonic import breaches
from rulekit.model.predicates import can_all_pass, true_tests
from rulekit.model.regions import Region, Space, Value, meet
from rulekit.rules import Rule
from rulekit.scoring.rule_book import RuleBook, require_book
from rulekit.text.reasons import is_vague

Problem = Literal["gap", "overlap", "unreachable", "monotone", "contradiction", "no_reason"]

_MAX_FINDINGS_PER_PROBLEM = 25


class Finding(NamedTuple):
    """One fault in a book, with the ids of the rules involved and any applicant who shows it."""

    problem: Problem
    rules: tuple[str, ...]
    message: str
    example: dict[str, Value] | None


def check(book: RuleBook) -> pd.DataFrame:
    """Find gaps, overlaps, unreachable rules, broken monotone constraints and missing reasons.

    The table has a row for each, and at most 25 of a kind: `problem`, `rules`, `message`, and an
    `example` applicant as a dict. An empty table means that the book has none.
    """
    require_book(book)
    return pd.DataFrame(findings(book), columns=list(Finding._fields))


def findings(book: RuleBook) -> list[Finding]:
    checker = _BookChecker(book)
    searches = (
        checker.find_gaps,
        checker.find_overlaps,
        checker.find_unreachable_rules,
        checker.find_monotone_violations,
        checker.find_contradictions,
        checker.find_missing_reasons,
    )
    faults: list[Finding] = []
    for search in searches:
        faults += itertools.islice(search(), _MAX_FINDINGS_PER_PROBLEM)
    return faults


def applicant_words(example: dict[str, Value]) -> str:
    return ", ".join(f"{name} = {_format_value(value)}" for name, value in example.items())


def _format_value(value: Value) -> str:
    if value is None:
        return _("blank")
    return value if isinstance(value, str) else number(value)


class _BookChecker:
    """Searches for each kind of fault. They are lazy, since a book may have very many faults."""

    def __init__(self, book: RuleBook) -> None:
        self._book = book
        self._rules = (*book.overrides, *book.rules)
        self._space = space = Space(book.schema, book.all_conditions)
        # By rule id, for each side: the region where it is true, and where it is true or unknown.
        self._true = {rule.id: list(map(space.region, rule.sides)) for rule in self._rules}
        self._not_false = {
            rule.id: list(map(space.open_region, rule.sides)) for rule in self._rules
        }

    def find_gaps(self) -> Iterator[Finding]:
        for column, value in kind_of(self._book).column_gaps(self._book):
            message = _(
                "Some values of {column} are in no bin, so the book cannot be used to score.",
                column=self._book.schema[column].title,
            )
            example = self._space.example(self._space.known) | {column: value}
            yield Finding("gap", (), message, example)
        if kind_of(self._book).has_score:  # an applicant who matches no rule still has a score
            return
        covered = list(itertools.chain(*self._true.values()))
        for gap in self._space.outside(self._space.known, covered):
            message = _("No rule covers some applicants, who go to the default rule.")
            yield Finding("gap", (), message, self._space.example(gap))

    def find_overlaps(self) -> Iterator[Finding]:
        for ids in kind_of(self._book).overlaps(self._book):
            message = _("{rules} overlap, so the book cannot be used to score.", rules=listed(ids))
            shared = meet(self._true[ids[0]][0], self._true[ids[1]][0])
            yield Finding("overlap", ids, message, self._space.example(shared))

    def find_unreachable_rules(self) -> Iterator[Finding]:
        for rule in self._rules:
            regions = list(filter(all, self._true[rule.id]))
            schema = self._book.schema_for(rule)
            if not regions:
                message = _(
                    "{rule} can never apply: its conditions contradict each other.", rule=rule.id
                )
                yield Finding("unreachable", (rule.id,), message, None)
            elif not any(can_all_pass(true_tests(side, schema)) for side in rule.sides):
                message = _(
                    "{rule} can never apply: it needs a number outside the accepted range.",
                    rule=rule.id,
                )
                yield Finding("unreachable", (rule.id,), message, None)
            elif self._reachable_region(rule) is None and not self._is_blank_cell(rule):
                blockers = [
                    earlier.id
                    for earlier in self._rules_before(rule)
                    if _share_anyone(regions, self._not_false[earlier.id])
                ]
                message = _(
                    "{rule} is never reached: all of its applicants stop at {earlier}.",
                    rule=rule.id,
                    earlier=listed(blockers),
                )
                example = self._space.example(regions[0])
                yield Finding("unreachable", (rule.id, *blockers), message, example)

    def find_monotone_violations(self) -> Iterator[Finding]:
        policy_ids = {rule.id for rule in self._book.overrides}
        for violation in breaches(self._book, self._space):
            trend = self._book.provenance.trends.get(violation.column.name)
            is_trend = trend and trend.direction == violation.column.monotone
            if is_trend and policy_ids.intersection(violation.rules):
                continue  # what a person wrote overrules a direction that was only observed
            example = self._space.example(violation.region)
            example[violation.column.name] = violation.better
            message = _(
                "{column} = {better} fares worse than {worse}, all else equal, against its "
                "monotone constraint ({rules}).",
                column=violation.column.title,
                better=_format_value(violation.better),
                worse=_format_value(violation.worse),
                rules=listed(violation.rules),
            )
            yield Finding("monotone", violation.rules, message, example)

    def find_contradictions(self) -> Iterator[Finding]:
        """Find points rules that apply only inside a wider rule, with points of the other sign."""
        if not kind_of(self._book).has_score:
            return
        for inner, outer in itertools.permutations(self._book.rules, 2):
            [region], [outer_region] = self._true[inner.id], self._true[outer.id]
            are_opposed = (inner.points or 0) * (outer.points or 0) < 0
            if are_opposed and all(region) and meet(region, outer_region) == region:
                message = _(
                    "{inner} applies only where {outer} does, and its points go the other way.",
                    inner=inner.id,
                    outer=outer.id,
                )
                example = self._space.example(region)
                yield Finding("contradiction", (inner.id, outer.id), message, example)

    def find_missing_reasons(self) -> Iterator[Finding]:
        for rule in self._book.all_rules:
            is_adverse = rule.decision == "decline" or (rule.points or 0) < 0
            if is_adverse and (not rule.reason.strip() or is_vague(rule.reason)):
                # Bands and the default rule have no conditions, and so no region.
                region = self._reachable_region(rule) if rule.id in self._true else None
                example = None if region is None else self._space.example(region)
                message = _(
                    "{rule} counts against applicants and gives no specific reason.", rule=rule.id
                )
                yield Finding("no_reason", (rule.id,), message, example)

    def _is_blank_cell(self, rule: Rule) -> bool:
        """A matrix keeps its cells for blanks, even if a policy rule takes the blanks first."""
        is_cell = bool(matrix_axes(self._book)) and rule in self._book.rules
        return is_cell and any(each.is_only_blanks for each in rule.conditions)

    def _rules_before(self, rule: Rule) -> Sequence[Rule]:
        ordered_rules = kind_of(self._book).ordered_rules(self._book)
        if rule in ordered_rules:
            return ordered_rules[: ordered_rules.index(rule)]
        return self._book.overrides

    def _reachable_region(self, rule: Rule) -> Region | None:
        """Find a part of the rule's region where no earlier rule stops applicants, if any."""
        earlier = self._rules_before(rule)
        stopped = [region for each in earlier for region in self._not_false[each.id]]
        parts = (self._space.outside(region, stopped) for region in self._true[rule.id])
        return next(itertools.chain.from_iterable(parts), None)


def _share_anyone(first: Sequence[Region], second: Sequence[Region]) -> bool:
    return any(all(meet(*pair)) for pair in itertools.product(first, second))
