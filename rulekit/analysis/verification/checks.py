"""This module finds the logical faults of a book, each with an example applicant who shows it.

The checks work on regions (see `rulekit.model.regions`), so they are proofs and not samples. A
region is empty if any of its columns has no cell left, so `all(region)` means that it is not.
"""

import functools
import itertools
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import pandas as pd

from rulekit._utils.formatting import listed, number
from rulekit._utils.language import _
from rulekit.book.grid import matrix_axes
from rulekit.book.kinds import kind_of
from rulekit.learning.monotonic import breaches
from rulekit.model.conditions import Condition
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
    """The searches are lazy, since a book may have very many faults."""
    reach = Reach(book)
    searches = (_gaps, _overlaps, _unreachable, _breaches, _contradictions, _missing_reasons)
    found = (itertools.islice(each(book, reach), _MAX_FINDINGS_PER_PROBLEM) for each in searches)
    return list(itertools.chain(*found))


def applicant_words(example: dict[str, Value]) -> str:
    return ", ".join(f"{name} = {_format_value(value)}" for name, value in example.items())


def _format_value(value: Value) -> str:
    if value is None:
        return _("blank")
    return value if isinstance(value, str) else number(value)


class Reach:
    """Finds who gets to each rule of a book, among those who meet the `given` conditions."""

    def __init__(self, book: RuleBook, *given: Condition) -> None:
        self.space = space = Space(book.schema, [*book.all_conditions, *given])
        self._book = book
        self._true = functools.cache(lambda side: space.region([*side, *given]))
        self._not_false = functools.cache(space.open_region)

    def regions(self, rule: Rule) -> list[Region]:
        """Give the region in which each side of the rule is true."""
        return list(map(self._true, rule.sides))

    def stopped_by(self, rules: Sequence[Rule]) -> list[Region]:
        """A rule stops the applicants for whom it is true or unknown."""
        return [self._not_false(side) for rule in rules for side in rule.sides]

    def reached_part(self, rule: Rule) -> Region | None:
        """Find a part of the rule's region where no earlier rule stops applicants, if any."""
        stopped = self.stopped_by(tried_before(self._book, rule))
        parts = (self.space.outside(region, stopped) for region in self.regions(rule))
        return next(itertools.chain.from_iterable(parts), None)


def tried_before(book: RuleBook, rule: Rule) -> tuple[Rule, ...]:
    in_order = kind_of(book).ordered_rules(book)
    return in_order[: in_order.index(rule)] if rule in in_order else in_order


def _gaps(book: RuleBook, reach: Reach) -> Iterator[Finding]:
    space = reach.space
    for column, value in kind_of(book).column_gaps(book):
        message = _(
            "Some values of {column} are in no bin, so the book cannot be used to score.",
            column=book.schema[column].title,
        )
        yield Finding("gap", (), message, space.example(space.known) | {column: value})
    if kind_of(book).has_score:  # an applicant who matches no rule still has a score
        return
    covered = [region for rule in (*book.overrides, *book.rules) for region in reach.regions(rule)]
    for gap in space.outside(space.known, covered):
        message = _("No rule covers some applicants, who go to the default rule.")
        yield Finding("gap", (), message, space.example(gap))


def _overlaps(book: RuleBook, reach: Reach) -> Iterator[Finding]:
    regions = {rule.id: reach.regions(rule)[0] for rule in book.rules}
    for ids in kind_of(book).overlaps(book):
        message = _("{rules} overlap, so the book cannot be used to score.", rules=listed(ids))
        yield Finding(
            "overlap", ids, message, reach.space.example(meet(*map(regions.__getitem__, ids)))
        )


def _unreachable(book: RuleBook, reach: Reach) -> Iterator[Finding]:
    for rule in (*book.overrides, *book.rules):
        regions, schema = list(filter(all, reach.regions(rule))), book.schema_for(rule)
        if not regions:
            message = _("{rule} can never apply: its conditions contradict each other.")
            yield Finding("unreachable", (rule.id,), message.format(rule=rule.id), None)
        elif not any(can_all_pass(true_tests(side, schema)) for side in rule.sides):
            message = _("{rule} can never apply: it needs a number outside the accepted range.")
            yield Finding("unreachable", (rule.id,), message.format(rule=rule.id), None)
        elif reach.reached_part(rule) is None and not _is_blank_cell(book, rule):
            earlier = tried_before(book, rule)
            ids = [each.id for each in earlier if _share_anyone(regions, reach.stopped_by([each]))]
            message = _("{rule} is never reached: all of its applicants stop at {earlier}.")
            message = message.format(rule=rule.id, earlier=listed(ids))
            yield Finding("unreachable", (rule.id, *ids), message, reach.space.example(regions[0]))


def _is_blank_cell(book: RuleBook, rule: Rule) -> bool:
    """A matrix keeps its cells for blanks, even if a policy rule takes the blanks first."""
    is_cell = bool(matrix_axes(book)) and rule in book.rules
    return is_cell and any(each.is_only_blanks for each in rule.conditions)


def _share_anyone(first: Sequence[Region], second: Sequence[Region]) -> bool:
    return any(all(meet(*pair)) for pair in itertools.product(first, second))


def _breaches(book: RuleBook, reach: Reach) -> Iterator[Finding]:
    policy_ids = {rule.id for rule in book.overrides}
    for breach in breaches(book, reach.space):
        column, trend = breach.column, book.provenance.trends.get(breach.column.name)
        if trend and trend.direction == column.monotone and policy_ids.intersection(breach.rules):
            continue  # what a person wrote overrules a direction that was only observed
        message = _(
            "{column} = {better} fares worse than {worse}, all else equal, against its "
            "monotone constraint ({rules}).",
            column=column.title,
            better=_format_value(breach.better),
            worse=_format_value(breach.worse),
            rules=listed(breach.rules),
        )
        example = reach.space.example(breach.region) | {column.name: breach.better}
        yield Finding("monotone", breach.rules, message, example)


def _contradictions(book: RuleBook, reach: Reach) -> Iterator[Finding]:
    """Find points rules that apply only inside a wider rule, with points of the other sign."""
    scored = [(rule, reach.regions(rule)[0]) for rule in book.rules if rule.points]
    for (inner, region), (outer, wider) in itertools.permutations(scored, 2):
        are_opposed = (inner.points or 0) * (outer.points or 0) < 0
        if are_opposed and all(region) and meet(region, wider) == region:
            message = _("{inner} applies only where {outer} does, and its points go the other way.")
            ids, message = (inner.id, outer.id), message.format(inner=inner.id, outer=outer.id)
            yield Finding("contradiction", ids, message, reach.space.example(region))


def _missing_reasons(book: RuleBook, reach: Reach) -> Iterator[Finding]:
    for rule in book.all_rules:
        is_adverse = rule.decision == "decline" or (rule.points or 0) < 0
        if is_adverse and (not rule.reason.strip() or is_vague(rule.reason)):
            # Bands and the default rule have no conditions, and so no region.
            region = None if rule in (*book.bands, book.default) else reach.reached_part(rule)
            example = None if region is None else reach.space.example(region)
            message = _("{rule} counts against applicants and gives no specific reason.")
            yield Finding("no_reason", (rule.id,), message.format(rule=rule.id), example)
