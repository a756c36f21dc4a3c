"""What every kind of book must say of itself."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, NamedTuple

from rulekit.counts import Counts, Sample
from rulekit.model.book import AnyBook, Book, Rule
from rulekit.model.figures import counts_of
from rulekit.model.regions import Space, Value, overlapping_pairs
from rulekit.model.steps import FirstMatch, Scorecard
from rulekit.risk import Cutoffs


class ColumnGap(NamedTuple):
    """A value that lies in none of its column's bins."""

    column: str
    value: Value


class BookKind(ABC):
    """A kind says how a book's own rules combine. Overrides and the default are alike in all."""

    # The rules are tried in order, so an earlier one can keep an applicant from a later one.
    rules_are_ordered: ClassVar[bool]
    # No applicant may match two rules.
    rules_are_exclusive: ClassVar[bool]
    # The rules add points to a score, and the book has a scale, and bands that decide.
    has_score: ClassVar[bool]
    # The book may keep the tree whose leaves its rules are.
    keeps_tree: ClassVar[bool]
    # Each rule is a bin of one column, and exactly one bin of each column must match.
    has_bins: ClassVar[bool] = False

    @abstractmethod
    def compile_rules(self, book: Book) -> FirstMatch | Scorecard:
        """Turn the book's own rules into their part of the decision plan."""

    @abstractmethod
    def risk_groups(self, book: Book, sample: Sample) -> list[tuple[float, Counts]]:
        """Give the risks and counts of the rows that no override or default decides."""

    @abstractmethod
    def next_risk_above(self, book: Book, risk: float) -> float:
        """Give the lowest risk over `risk` that the book can give an applicant."""

    @abstractmethod
    def with_cutoffs(self, book: AnyBook, cutoffs: Cutoffs) -> AnyBook:
        """Give the book with the decisions that these cut-offs make, and with no counts."""

    @abstractmethod
    def hit_policy(self, book: Book) -> str:
        """Tell a reader how the rules combine."""

    @abstractmethod
    def outline_groups(self, book: Book) -> list[tuple[str, tuple[Rule, ...]]]:
        """Give the headings, each with its rules, under which the diagram lists the book."""

    @abstractmethod
    def how_it_is_learned(self) -> list[str]:
        """Give the sentences for the report's method section."""

    def ordered_rules(self, book: Book) -> tuple[Rule, ...]:
        """Give the rules that are tried one by one. Each stops whoever it does not rule out."""
        if self.rules_are_ordered:
            return (*book.overrides, *book.rules)
        return book.overrides

    def overlaps(self, book: Book) -> Iterator[tuple[str, str]]:
        """Give the ids of every two rules that one applicant could match, where none may."""
        if self.rules_are_exclusive:
            conditions = [rule.conditions for rule in book.rules]
            for first, second in overlapping_pairs(book.schema, conditions):
                yield book.rules[first].id, book.rules[second].id

    def column_gaps(self, book: Book) -> Iterator[ColumnGap]:
        """Give the values that no bin takes, where the kind has bins."""
        return iter(())

    def has_gap(self, book: Book) -> bool:
        """Tell whether an applicant whose values are all known could match no rule."""
        if self.has_score or book.tree or not all(rule.conditions for rule in book.rules):
            return False
        conditions = [side for rule in (*book.overrides, *book.rules) for side in rule.sides]
        space = Space(book.schema, itertools.chain(*conditions))
        gaps = space.outside(space.known, [space.region(each) for each in conditions])
        return next(gaps, None) is not None


class OneRuleDecides(BookKind):
    """What the kinds share in which one rule gives an applicant both a decision and a risk."""

    has_score = False

    def risk_groups(self, book: Book, sample: Sample) -> list[tuple[float, Counts]]:
        return [(rule.risk or 0.0, sample.by_rule[rule.id]) for rule in book.rules]

    def next_risk_above(self, book: Book, risk: float) -> float:
        return min(
            (rule.risk for rule in book.rules if rule.risk and rule.risk > risk), default=1.0
        )

    def with_cutoffs(self, book: AnyBook, cutoffs: Cutoffs) -> AnyBook:
        rules = []
        for rule in book.rules:
            decision = cutoffs.for_rule(rule.risk or 0, counts_of(book, rule))
            outcome = book.schema.target.outcome_of(decision)
            pinned = rule.pinned and decision == rule.decision
            rules.append(replace(rule, decision=decision, outcome=outcome, pinned=pinned))
        return replace(book, rules=tuple(rules), cutoffs=cutoffs, samples={})
