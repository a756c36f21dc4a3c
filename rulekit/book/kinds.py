"""The kinds of book: tree, list, points and scorecard. A class holds all that is particular to one.

Other code asks `kind_of(book)` for a trait or a method, and does not test a book's fields to guess
its kind.
"""

import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import ClassVar, assert_never

import numpy as np
from numpy.typing import ArrayLike

from rulekit._utils.formatting import number
from rulekit._utils.language import _
from rulekit._utils.values import Indices
from rulekit.book.data import AnyBook, Book, Kind
from rulekit.book.figures import bins_by_column, counts_of
from rulekit.book.grid import implied_approvals, matrix_axes
from rulekit.book.steps import CompiledRule, FirstMatch, Scorecard
from rulekit.errors import RulekitError
from rulekit.model.counts import Counts, Sample
from rulekit.model.regions import Space, Value, overlapping_pairs
from rulekit.model.risk import Cutoffs, Scale
from rulekit.model.schema import Decision, Target
from rulekit.rules import Band, Rule

# A cut-off that stands for a whole score comes back from the logarithm a hair off it.
_ROUNDING = 1e-6


class BookKind(ABC):
    """A kind says how a book's own rules combine. Overrides and the default are alike in all.

    Unless a kind has a score, one rule gives an applicant both a decision and a risk.
    """

    # The rules are tried in order, so an earlier one can keep an applicant from a later one.
    rules_are_ordered: ClassVar[bool] = False
    # No applicant may match two rules.
    rules_are_exclusive: ClassVar[bool] = False
    # The rules add points to a score, and the book has a scale, and bands that decide.
    has_score: ClassVar[bool] = False
    # The book may keep the tree whose leaves its rules are.
    keeps_tree: ClassVar[bool] = False
    # Each rule is a bin of one column, and exactly one bin of each column must match.
    has_bins: ClassVar[bool] = False

    @abstractmethod
    def compile_rules(self, book: Book) -> FirstMatch | Scorecard:
        """Turn the book's own rules into their part of the decision plan."""

    @abstractmethod
    def hit_policy(self, book: Book) -> str:
        """Tell a reader how the rules combine."""

    @abstractmethod
    def how_it_is_learned(self, book: Book) -> list[str]:
        """Give the sentences for the report's method section."""

    def risk_groups(self, book: Book, sample: Sample) -> list[tuple[float, Counts]]:
        """Give the risks and counts of the rows that no override or default decides."""
        return [(rule.risk or 0.0, sample.by_rule[rule.id]) for rule in book.rules]

    def next_risk_above(self, book: Book, risk: float) -> float:
        """Give the lowest risk over `risk` that the book can give an applicant."""
        higher = (rule.risk for rule in book.rules if rule.risk and rule.risk > risk)
        return min(higher, default=1.0)

    def with_cutoffs(self, book: AnyBook, cutoffs: Cutoffs) -> AnyBook:
        """Give the book with the decisions that these cut-offs make, and with no counts."""
        rules, implied = [], implied_approvals(book, cutoffs)
        for rule in book.rules:
            decision = cutoffs.for_rule(rule.risk or 0, counts_of(book, rule))
            if rule.decision and rule.is_held(book.schema):
                decision = rule.decision
            elif rule.id in implied:
                decision = "approve"
            outcome = book.schema.target.outcome_of(decision)
            pinned = rule.pinned and decision == rule.decision
            rules.append(replace(rule, decision=decision, outcome=outcome, pinned=pinned))
        return replace(book, rules=tuple(rules), cutoffs=cutoffs, samples={})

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

    def column_gaps(self, book: Book) -> Iterator[tuple[str, Value]]:
        """Give each column and value that no bin takes, where the kind has bins."""
        return iter(())

    def has_gap(self, book: Book) -> bool:
        """Tell whether an applicant whose values are all known could match no rule."""
        if self.has_score or book.tree or not all(rule.conditions for rule in book.rules):
            return False
        conditions = [side for rule in (*book.overrides, *book.rules) for side in rule.sides]
        space = Space(book.schema, itertools.chain(*conditions))
        gaps = space.outside(space.known, [space.region(each) for each in conditions])
        return next(gaps, None) is not None


class TreeKind(BookKind):
    rules_are_exclusive = True
    keeps_tree = True

    def compile_rules(self, book: Book) -> FirstMatch:
        """An applicant for whom no rule is true passes no step, and so gets the default."""
        if overlap := next(self.overlaps(book), None):
            raise RulekitError(
                f"Rules {' and '.join(overlap)} overlap, so some applicants would get two "
                "answers. `rulekit check` shows who. Change one of the rules."
            )
        compiled = tuple(CompiledRule.of(rule, book) for rule in book.rules)
        steps = tuple(step for rule in compiled for step in rule.match_steps())
        return FirstMatch(book.rules, steps, suspects=(compiled,))

    def hit_policy(self, book: Book) -> str:
        return _("Exactly one rule applies.")

    def how_it_is_learned(self, book: Book) -> list[str]:
        if matrix_axes(book):
            return [
                _(
                    "Each cell of the matrix became a rule. Its bad rate was smoothed towards the "
                    "one that its row, its column and any segment predict, and cells that would "
                    "break a direction were given the same risk."
                )
            ]
        grown = _(
            "A C4.5 decision tree was grown on the training sample, and each of its paths "
            "became a rule."
        )
        return [grown]


class ListKind(BookKind):
    rules_are_ordered = True

    def compile_rules(self, book: Book) -> FirstMatch:
        """An unknown rule stops an applicant, who might have been declined by it."""
        in_order = FirstMatch.in_order(book.rules, book)
        # Whoever the last rule cannot judge gets the default anyway, and needs no step for it.
        steps = [
            step for step in in_order.steps if step.is_match or step.rule is not book.rules[-1]
        ]
        return replace(in_order, steps=tuple(steps))

    def hit_policy(self, book: Book) -> str:
        return _("The first rule that applies decides.")

    def how_it_is_learned(self, book: Book) -> list[str]:
        simplified = _(
            "Conditions and rules that did not earn their place were dropped, and the rest put "
            "in order."
        )
        return [*TreeKind().how_it_is_learned(book), simplified]


class PointsKind(BookKind):
    has_score = True

    def compile_rules(self, book: Book) -> Scorecard:
        terms = tuple(CompiledRule.of(rule, book) for rule in book.rules)
        return Scorecard(terms, scale_of(book), book.bands)

    def risk_groups(self, book: Book, sample: Sample) -> list[tuple[float, Counts]]:
        return [(float(scale_of(book).risk(score)), counts) for score, counts in sample.by_score]

    def next_risk_above(self, book: Book, risk: float) -> float:
        scale = scale_of(book)
        return float(scale.risk(lowest_score_within(risk, scale) - 1))

    def with_cutoffs(self, book: AnyBook, cutoffs: Cutoffs) -> AnyBook:
        bands = bands_for(cutoffs, scale_of(book), book.schema.target)
        return replace(book, bands=bands, cutoffs=cutoffs, samples={})

    def hit_policy(self, book: Book) -> str:
        scale = scale_of(book)
        return self._hit_policy_message().format(
            base=scale.base,
            score=number(scale.score),
            odds=number(scale.odds),
            double=number(scale.double),
        )

    def _hit_policy_message(self) -> str:
        return _(
            "Start from {base} points, and add those of every rule that applies. The band of the "
            "total decides. At {score} points the odds are {odds} good to 1 bad, and they double "
            "every {double} points."
        )

    def how_it_is_learned(self, book: Book) -> list[str]:
        return [
            _("Rules were added and exchanged until their points followed the guide most closely.")
        ]


def scale_of(book: Book) -> Scale:
    """Give the scale of a book whose kind has a score."""
    assert book.scale is not None
    return book.scale


def band_positions(bands: tuple[Band, ...], scores: ArrayLike) -> Indices:
    """Give the position of each score's band. A score on a floor takes the band above it."""
    floors = [band.from_score or 0 for band in bands[1:]]
    return np.asarray(np.searchsorted(floors, scores, side="right"))


def bands_for(cutoffs: Cutoffs, scale: Scale, target: Target) -> tuple[Band, ...]:
    """B1 declines, B2 refers and B3 approves. B2 is left out if it would hold no whole score."""

    def band(band_id: str, decision: Decision, floor: int | None) -> Band:
        outcome, reason = target.outcome_of(decision), band_reason(decision)
        return Band(band_id, (), outcome, decision, reason=reason, effects=(), from_score=floor)

    approve_from = lowest_score_within(cutoffs.approve, scale)
    refer_from = math.floor(scale.score_at(cutoffs.decline) + _ROUNDING) + 1
    bands = [band("B1", "decline", None)]
    if refer_from < approve_from:
        bands.append(band("B2", "refer", refer_from))
    return (*bands, band("B3", "approve", approve_from))


def band_reason(decision: str | None) -> str:
    """Give a band's own reason, which is shown to an applicant who lost no points."""
    return _("The score is high enough.") if decision == "approve" else _("The score is too low.")


def lowest_score_within(risk: float, scale: Scale) -> int:
    return math.ceil(scale.score_at(risk) - _ROUNDING)


class ScorecardKind(PointsKind):
    has_bins = True

    def compile_rules(self, book: Book) -> Scorecard:
        """A value in two bins or in none would get points that nobody chose, so it is refused."""
        if overlap := next(self.overlaps(book), None):
            raise RulekitError(
                f"Bins {' and '.join(overlap)} overlap, so some applicants would get the points of "
                "both. `rulekit check` shows who. Change one of the bins."
            )
        for name, _value in self.column_gaps(book):
            raise RulekitError(
                f'Some values of "{name}" are in no bin, so they would get no points. '
                "`rulekit check` shows which. Widen a bin, or add one."
            )
        return super().compile_rules(book)

    def overlaps(self, book: Book) -> Iterator[tuple[str, str]]:
        for bins in bins_by_column(book).values():
            for first, second in overlapping_pairs(book.schema, [rule.conditions for rule in bins]):
                yield bins[first].id, bins[second].id

    def column_gaps(self, book: Book) -> Iterator[tuple[str, Value]]:
        """A blank that leaves a bin unknown is in no gap, because that applicant is referred."""
        for name, bins in bins_by_column(book).items():
            space = Space(book.schema, [rule.conditions[0] for rule in bins])
            covered = [space.open_region(rule.conditions) for rule in bins]
            for gap in space.outside(space.everything, covered):
                yield name, space.example(gap)[name]

    def _hit_policy_message(self) -> str:
        return _(
            "Start from {base} points, and add those of one bin in each column. The band of the "
            "total decides. At {score} points the odds are {odds} good to 1 bad, and they double "
            "every {double} points."
        )

    def how_it_is_learned(self, book: Book) -> list[str]:
        return [
            _(
                "Columns and cuts were added one at a time, to follow the guide most closely. A "
                "logistic regression of the outcome was then fitted on each column's weight of "
                "evidence (WoE). A bin's points are its WoE times its column's coefficient, scaled "
                "and rounded."
            )
        ]


def kind_named(name: Kind) -> BookKind:
    match name:
        case "tree":
            return TreeKind()
        case "list":
            return ListKind()
        case "points":
            return PointsKind()
        case "scorecard":
            return ScorecardKind()
        case _:
            assert_never(name)


def kind_of(book: Book) -> BookKind:
    return kind_named(book.kind)
