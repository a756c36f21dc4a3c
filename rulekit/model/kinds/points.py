"""In a points book every matching rule adds to a score, and the band of the score decides."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from rulekit._utils.formatting import number
from rulekit._utils.language import _
from rulekit._utils.values import Indices
from rulekit.counts import Counts, Sample
from rulekit.model.book import AnyBook, Band, Book, Rule
from rulekit.model.kinds.base import BookKind
from rulekit.model.steps import CompiledRule, Scorecard
from rulekit.risk import Cutoffs
from rulekit.scale import Scale
from rulekit.schema import Decision, Target

# A cut-off that stands for a whole score comes back from the logarithm a hair off it.
_ROUNDING = 1e-6


class PointsKind(BookKind):
    rules_are_ordered = False
    rules_are_exclusive = False
    has_score = True
    keeps_tree = False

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

    def outline_groups(self, book: Book) -> list[tuple[str, tuple[Rule, ...]]]:
        base = scale_of(book).base
        return [
            (_("Start from {base} points, and add every rule that applies", base=base), book.rules),
            (_("The band of the total decides"), book.bands),
        ]

    def how_it_is_learned(self) -> list[str]:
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
